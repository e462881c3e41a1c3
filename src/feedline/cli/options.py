"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

PlanFile = Annotated[Path, Argument(metavar="PLAN", help="A plan file.", show_default=False)]
PlanOrData = Annotated[
    Path, Argument(metavar="PLAN_OR_DATA", help="A plan file, or a dataset.", show_default=False)
]
ModelPath = Annotated[
    Path, Argument(metavar="MODEL", help="A run's folder, or a model file.", show_default=False)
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
Device = Annotated[str | None, Option(help="cpu, cuda or mps. By default, the best there is.")]
Best = Annotated[bool, Option("--best", help="Use the best model, not the last.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
