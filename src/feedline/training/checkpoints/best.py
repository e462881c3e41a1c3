"""Which validation was the best so far."""

import math
from collections.abc import Collection
from dataclasses import dataclass

from feedline.errors import FeedlineError, suggest
from feedline.report.wording import is_best_low


@dataclass
class Best:
    monitor: str | None = None
    value: float | None = None
    step: int | None = None  #: the steps that had been trained by then
    stale: int = 0  #: validations since
    data: str | None = None  #: a digest of the validation data, where that is known

    def measure_on(self, data: str | None) -> bool:
        """Forget a value that was measured on other data, and say whether there was one."""
        forget = self.value is not None and self.data not in (None, data) and data is not None
        if forget:
            self.value, self.stale = None, 0
        self.data = data or self.data
        return forget

    def note(self, figures: dict[str, float], monitor: str, step: int) -> None:
        require_measured(monitor, figures)
        if monitor != self.monitor:  # a resumed run may name another
            self.monitor, self.value = monitor, None
        value = figures[monitor]
        sign = -1 if is_best_low(monitor) else 1
        if math.isfinite(value) and (self.value is None or sign * value > sign * self.value):
            self.value, self.step, self.stale = value, step, 0
        else:
            self.stale += 1


def require_measured(monitor: str, figures: Collection[str]) -> None:
    if monitor not in figures:
        choices = suggest(monitor, figures, "validation figures")
        raise FeedlineError(f'monitor is "{monitor}", which is not measured; {choices}')
