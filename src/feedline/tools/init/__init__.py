"""From datasets to a plan that trains well as it stands."""

import contextlib
import logging
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from feedline.errors import FeedlineError
from feedline.loader.workers.transfer import find_device
from feedline.plan.plan import Plan
from feedline.report.run_files import PLAN
from feedline.sources.files.memory import remembering
from feedline.system.atomic import replacing, writing
from feedline.system.usercode import is_reference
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
    options: Mapping[str, Any] | None = None,
) -> None:
    """Write a plan for the datasets at `paths`, unless `out` exists. `options` are for each."""
    out = out.expanduser()
    if os.path.lexists(out):
        raise FeedlineError(f"{out} exists already; name another file with --out, or remove it.")
    _save(_draft(paths, out, task, device, pretrained, options or {}).encode(), out)


@contextlib.contextmanager
def plan_for(
    given: Path,
    run: Path,
    device: str | None = None,
    overwrite: bool = False,
    task: str | None = None,
) -> Iterator[Path]:
    """`given` if it is a plan. For data, the plan in the run's folder, which is written once.

    If the work within fails and has not replaced the folder's run, that run gets its plan back.
    """
    file = run.expanduser() / RUN_PLAN
    if not (is_bare := is_data(given)) and task and (own := Plan.load(given).task) != task:
        raise FeedlineError(f"--task is for a dataset, but {given} is a plan, for {own}.")
    if is_bare and task and is_reference(task):
        raise FeedlineError(
            f'--task names a built-in task. For "{task}", write a plan with `feedline init`, and '
            "give that as its `task`."
        )
    if found := _plan_of(given, file, overwrite, task) if is_bare else given:
        yield found
        return
    require_ours(file.parent, overwrite)
    earlier, saved = file.read_bytes() if file.exists() else None, _saves(file.parent)
    _save(_draft([given], file, task, device, pretrained=True, options={}).encode(), file)
    log.info("The plan is %s.", file)
    try:
        yield file
    except BaseException:
        if saved and saved == _saves(file.parent):
            if earlier is None:
                file.unlink(missing_ok=True)
            else:
                _save(earlier, file)
        raise


def _plan_of(data: Path, file: Path, overwrite: bool, task: str | None) -> Path | None:
    """The plan of the run that is in `file`'s folder, if that run is to go on."""
    is_others = not file.exists() and checkpoint_files(file.parent)  # begun from a plan
    if (earlier := file.with_name(PLAN) if is_others else file).exists():
        plan = Plan.load(earlier)
        sources = [source.path and source.path.resolve() for source in plan.train]
        has_data = data.expanduser().resolve() in sources
        if has_data and task in (None, plan.task) and not (overwrite and is_others):
            return earlier
        if not overwrite:
            what = f"of the task {plan.task}" if has_data else "on other data"
            raise FeedlineError(f"{file.parent} is a run {what}; name another folder with --out.")
    return None


def _saves(run: Path) -> dict[Path, int]:
    return {file: file.stat().st_mtime_ns for file in checkpoint_files(run)}


def _save(text: bytes, file: Path) -> None:
    with writing(file):
        file.parent.mkdir(parents=True, exist_ok=True)
    with replacing(file, shared=True) as stream:  # ranks may all get here, with the same text
        stream.write(text)


def _draft(
    paths: Sequence[Path],
    out: Path,
    task: str | None,
    device: str | None,
    pretrained: bool,
    options: Mapping[str, Any],
) -> str:
    with remembering():
        data = survey(paths, task, options)
        for entry in data.entries:
            log.info("%s: %s\n  Recognised as %s.", entry.name, entry.summary, entry.dataset.why)
            for kind, count in Counter(note.kind for note in entry.source.notes).items():
                log.warning("%s %s; `feedline check` lists them.", f"{count:,}", kind)
    setting = Setting(gpu=find_device(device).type != "cpu", pretrained=pretrained)
    choice = new_task(data.task).suggest_plan(data, setting)
    return plan_text(data, choice, setting, out.absolute().parent)
