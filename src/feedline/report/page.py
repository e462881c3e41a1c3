"""A run's `report.html`."""

from pathlib import Path

from feedline.loader.plan_feed import PlanFeed


class Report:
    def __init__(self, folder: Path, feed: PlanFeed | None) -> None:
        self._folder, self._feed = folder, feed

    def update(self, final: bool) -> None:
        """Bring the page up to date. Called after each checkpoint, and once when training stops."""
