"""The options that several commands share."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from feedline.plan.tasks import TASKS

PlanFile = Annotated[Path, Argument(metavar="PLAN", help="A plan file.", show_default=False)]
PlanOrData = Annotated[
    str, Argument(metavar="PLAN_OR_DATA", help="A plan file, or a dataset.", show_default=False)
]
ModelPath = Annotated[
    Path, Argument(metavar="MODEL", help="A run's folder, or a model file.", show_default=False)
]
TaskName = Annotated[
    str | None,
    Option(help=f"For a dataset: one of {', '.join(TASKS)}. By default, what it suits."),
]
TrustCode = Annotated[
    bool, Option("--trust-code", help="Let the model file import the code that it names.")
]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a key of the plan, as in optimizer.lr=1e-4."),
]
Workers = Annotated[
    int | None, Option(min=0, help="Worker processes per rank. By default, the cores.")
]
Cache = Annotated[
    str | None, Option(help="Memory for decoded images, such as 8GB, or 0. By default, a quarter.")
]
DiskCache = Annotated[
    str | None,
    Option(help="Disk for remote and unpacked data, such as 200GB, or 0. By default, up to 50GB."),
]
DeepRange = Annotated[
    tuple[float, float] | None,
    Option("--range", metavar="LOW HIGH", help="Of deep pixels. By default, as in training."),
]
Csv = Annotated[Path | None, Option(metavar="FILE", help="Also write a row for each picture.")]
Device = Annotated[str | None, Option(help="cpu, cuda or mps. By default, the best there is.")]
Best = Annotated[bool, Option("--best", help="Use the best model, not the last.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def typed(text: str) -> Path:
    """An argument that names data. It is taken as text, since `Path` would mangle a URL."""
    from feedline.storage.path import StoragePath, absolute
    from feedline.storage.urls import scheme_of

    return absolute(text) if scheme_of(text) else StoragePath(text).expanduser()


def reading_data(
    disk_cache: str | None, timeout: float | None = None
) -> AbstractContextManager[object]:
    """All that is opened within has one view of storage, and this bound on the disk cache."""
    from feedline.loader.workers.store import parse_bytes
    from feedline.storage.state import opening

    return opening(parse_bytes(disk_cache, "--disk-cache"), timeout)
