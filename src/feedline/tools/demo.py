"""Small generated datasets in ordinary layouts, each with a plan that mixes them."""

import shutil
from pathlib import Path

from feedline.errors import FeedlineError, suggest
from feedline.plan.tasks import TASKS
from feedline.system.atomic import writing
from feedline.training.task import new_task


def write_demo(task: str, out: Path) -> Path:
    """Write the task's demo under `out`, unless it is there already, and give its plan."""
    if task not in TASKS:
        raise FeedlineError(f'There is no demo "{task}"; {suggest(task, TASKS, "demos")}')
    folder = out / task
    if not (folder / "plan.yaml").exists():
        if folder.exists():
            raise FeedlineError(f"{folder} holds something else; choose another --out.")
        partial = out / f".{task}.partial"
        shutil.rmtree(partial, ignore_errors=True)
        try:
            with writing(folder):
                partial.mkdir(parents=True)
                (partial / "plan.yaml").write_text(new_task(task).write_demo(partial), "utf-8")
                partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return folder / "plan.yaml"
