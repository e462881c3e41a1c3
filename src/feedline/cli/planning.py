"""The commands that come before training."""

import contextlib
import json
import shlex
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from feedline.cli.findings import report_text
from feedline.cli.options import (
    AsJson,
    Cache,
    Device,
    DiskCache,
    Overrides,
    PlanFile,
    PlanOrData,
    TaskName,
    Workers,
    reading_data,
    typed,
)
from feedline.cli.plans import load_plan
from feedline.cli.tables import plain, table
from feedline.errors import FeedlineError

Labels = Annotated[
    list[str] | None,
    Option("--label", metavar="COLUMN", help="A table's column of labels. Repeat it for several."),
]
Group = Annotated[
    str | None,
    Option(metavar="COLUMN", help="A table's column of patients or the like, each kept whole."),
]
Images = Annotated[
    list[str] | None,
    Option(metavar="PATH", help="Where the images are, if not beside their annotations."),
]


def init(
    data: Annotated[list[str], Argument(help="One or more datasets.", show_default=False)],
    out: Annotated[Path, Option(help="The plan to write.")] = Path("plan.yaml"),
    task: TaskName = None,
    labels: Labels = None,
    group: Group = None,
    images: Images = None,
    pretrained: Annotated[bool, Option(help="Start from published weights.")] = True,
    device: Device = None,
    disk_cache: DiskCache = None,
) -> None:
    """Recognise the data and write a plan for it."""
    from feedline.tools.init import write_plan

    with reading_data(disk_cache), _naming_flags():
        options = _source_options(labels, group, images)
        write_plan([typed(each) for each in data], out, task, device, pretrained, options)
    file = plain(shlex.quote(str(out)))
    print(f"Wrote {file}. Next:\n  feedline check {file}\n  feedline train {file}")


def check(
    plan: PlanOrData,
    as_json: AsJson = False,
    overrides: Overrides = None,
    task: TaskName = None,
    labels: Labels = None,
    group: Group = None,
    images: Images = None,
    workers: Workers = None,
    disk_cache: DiskCache = None,
) -> None:
    """Find what is wrong with a plan or its data. Exits with 1 on errors."""
    from feedline.tools.check import check_dataset, check_plan
    from feedline.tools.recognise import is_data, recognise

    options = _source_options(labels, group, images)
    with reading_data(disk_cache):
        if is_data(given := typed(plan)):
            if overrides:
                raise FeedlineError(f"--set changes a plan, but {given} is data.")
            with _naming_flags():
                report = check_dataset(recognise(given, task, options), workers)
        elif task or options:
            flag = "task" if task else "images" if images else "label" if labels else "group"
            raise FeedlineError(
                f"--{flag} is for data, but {given} is a plan, which names its own."
            )
        else:
            report = check_plan(load_plan(given, overrides), workers)
    print(json.dumps(report.as_dict()) if as_json else report_text(report))
    if report.count("error"):
        raise Exit(1)


def bench(
    plan: PlanFile,
    stage: Annotated[str | None, Option(help="By default, the first.")] = None,
    seconds: Annotated[float, Option(min=0, help="Spent on each figure.")] = 3,
    as_json: AsJson = False,
    overrides: Overrides = None,
    workers: Annotated[int | None, Option(min=0, help="Try only this many workers.")] = None,
    cache: Cache = None,
    device: Device = None,
    disk_cache: DiskCache = None,
) -> None:
    """Time the loader and the model apart, and say which one to fix."""
    from feedline.tools import bench as timing

    with reading_data(disk_cache):
        found = timing.bench(load_plan(plan, overrides), stage, seconds, workers, cache, device)
    if as_json:
        print(json.dumps(asdict(found) | {"advice": found.advice}))
        return
    rates = {f"model, on {found.device}": found.model}
    rates |= {f"loader, --workers {n}, no cache": rate for n, rate in found.loader.items()}
    rates |= {"loader, from the cache": found.cached} if found.cached else {}
    whole = sum(found.milliseconds.values())
    parts = [[name, f"{ms:.2f}", f"{ms / whole:.0%}"] for name, ms in found.milliseconds.items()]
    print(
        table(
            [[f"stage {found.stage}", "samples/s"], *([n, f"{r:,.1f}"] for n, r in rates.items())]
        ),
        table([["one worker, no cache", "ms/sample", "share"], *parts]),
        "\n".join(found.advice),
        sep="\n\n",
    )


def schema() -> None:
    """Print the JSON Schema of plans, for an editor."""
    from feedline.tools.schema import plan_schema

    print(json.dumps(plan_schema(), indent=2))


def _source_options(
    labels: list[str] | None, group: str | None, images: list[str] | None
) -> dict[str, Any]:
    columns = {"label": labels[0] if labels and len(labels) == 1 else labels, "group": group}
    options = {"columns": {role: name for role, name in columns.items() if name}, "images": images}
    return {key: value for key, value in options.items() if value}


@contextlib.contextmanager
def _naming_flags() -> Iterator[None]:
    """A message's cure is a key of the plan, and there is no plan yet."""
    from feedline.sources.layouts.tables.roles import DoubtError

    try:
        yield
    except DoubtError as error:
        raise FeedlineError(f"{error} Without a plan, name the labels with --label.") from None
