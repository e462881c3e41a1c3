"""From datasets to a plan that trains well as it stands."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from feedline.errors import FeedlineError
from feedline.loader.workers.transfer import find_device
from feedline.plan.plan import Plan
from feedline.report.run_files import PLAN
from feedline.system.atomic import replacing, writing
from feedline.tools.init.choices import Setting
from feedline.tools.init.survey import survey
from feedline.tools.init.text import plan_text
from feedline.tools.recognise import is_data
from feedline.training.checkpoints.run_folder import checkpoint_files, require_ours
from feedline.training.task import new_task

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
    _save(_draft(paths, out, task, device, pretrained), out)


def plan_for(given: Path, run: Path, device: str | None = None, overwrite: bool = False) -> Path:
    """`given` if it is a plan. For data, the plan in the run's folder, which is written once."""
    if not is_data(given):
        return given
    file = run.expanduser() / RUN_PLAN
    is_others = not file.exists() and checkpoint_files(file.parent)  # begun from a plan
    if (earlier := file.with_name(PLAN) if is_others else file).exists():
        sources = [source.path and source.path.resolve() for source in Plan.load(earlier).train]
        if given.expanduser().resolve() in sources and not (overwrite and is_others):
            return earlier
        if not overwrite:
            raise FeedlineError(f"{run} is a run on other data; name another folder with --out.")
    require_ours(file.parent, overwrite)
    _save(_draft([given], file, None, device, pretrained=True), file)
    log.info("The plan is %s.", file)
    return file


def _save(text: str, file: Path) -> None:
    with writing(file):
        file.parent.mkdir(parents=True, exist_ok=True)
    with replacing(file, shared=True) as stream:  # ranks may all get here, with the same text
        stream.write(text.encode())


def _draft(
    paths: Sequence[Path], out: Path, task: str | None, device: str | None, pretrained: bool
) -> str:
    data = survey(paths, task)
    for entry in data.entries:
        log.info("%s: %s", entry.name, entry.summary)
    setting = Setting(gpu=find_device(device).type != "cpu", pretrained=pretrained)
    choice = new_task(data.task).suggest_plan(data, setting)
    return plan_text(data, choice, setting, out.absolute().parent)
