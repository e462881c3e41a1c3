"""Small generated datasets in ordinary layouts, each with a plan that mixes them."""

import shutil
from importlib import import_module
from pathlib import Path

from feedline.errors import FeedlineError, suggest
from feedline.system.atomic import writing

#: Each is a module here, with the text of its `PLAN` and a function `write(folder)`.
DEMOS = ("classify", "detect", "inpaint", "views")


def write_demo(task: str, out: Path) -> Path:
    """Write the task's demo under `out`, unless it is there already, and give its plan."""
    if task not in DEMOS:
        raise FeedlineError(f'There is no demo "{task}"; {suggest(task, DEMOS, "demos")}')
    folder = out / task
    if not (folder / "plan.yaml").exists():
        if folder.exists():
            raise FeedlineError(f"{folder} holds something else; choose another --out.")
        demo, partial = import_module(f"feedline.tasks.{task}.demo"), out / f".{task}.partial"
        shutil.rmtree(partial, ignore_errors=True)
        try:
            with writing(folder):
                partial.mkdir(parents=True)
                demo.write(partial)
                (partial / "plan.yaml").write_text(demo.PLAN, "utf-8")
                partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return folder / "plan.yaml"
