"""From datasets to a plan that trains well as it stands."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from feedline.errors import FeedlineError
from feedline.loader.transfer import find_device
from feedline.plan.plan import Plan
from feedline.system.atomic import writing
from feedline.tools.init.choices import CHOICES, Setting
from feedline.tools.init.survey import survey
from feedline.tools.init.text import plan_text
from feedline.tools.recognise import is_data

log = logging.getLogger("feedline")

RUN_PLAN = "init.yaml"  #: in the folder of a run that was started from bare data


def write_plan(
    paths: Sequence[Path],
    out: Path,
    task: str | None = None,
    device: str | None = None,
    pretrained: bool = True,
) -> None:
    """Write a plan for the datasets at `paths`, unless there is a file at `out`."""
    out = out.expanduser()
    if os.path.lexists(out):
        raise FeedlineError(f"{out} exists already; name another file with --out, or remove it.")
    text = _draft(paths, out, task, device, pretrained)
    with writing(out):
        out.parent.mkdir(parents=True, exist_ok=True)
        with out.open("x", encoding="utf-8") as stream:
            stream.write(text)


def plan_for(given: Path, run: Path, device: str | None = None) -> Path:
    """`given` if it is a plan. For data, the plan in the run's folder, which is written once."""
    if not is_data(given):
        return given
    file = run.expanduser() / RUN_PLAN
    if not file.exists():
        text = _draft([given], file, None, device, pretrained=True)
        # Ranks may all get here. They write the same text, and none may read half of it.
        own = file.with_name(f".{RUN_PLAN}.{os.getpid()}")
        with writing(file):
            file.parent.mkdir(parents=True, exist_ok=True)
            own.write_text(text, "utf-8")
            own.replace(file)
        log.info("The plan is %s.", file)
    if given.expanduser().resolve() not in [
        s.path and s.path.resolve() for s in Plan.load(file).train
    ]:
        raise FeedlineError(f"{run} is a run on other data; name another folder with --out.")
    return file


def _draft(
    paths: Sequence[Path], out: Path, task: str | None, device: str | None, pretrained: bool
) -> str:
    data = survey(paths, task)
    for entry in data.entries:
        log.info("%s: %s", entry.name, entry.summary)
    setting = Setting(gpu=find_device(device).type != "cpu", pretrained=pretrained)
    return plan_text(data, CHOICES[data.task](data, setting), setting, out.absolute().parent)
