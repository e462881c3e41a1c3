"""The commands that train and evaluate."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from feedline.cli.figures import figures_text
from feedline.cli.options import (
    AsJson,
    Best,
    Cache,
    Device,
    ModelPath,
    Overrides,
    TrustCode,
    Workers,
)
from feedline.cli.plans import load_plan
from feedline.errors import FeedlineError
from feedline.system.ranks import rank_and_world_size


def train(
    plan: Annotated[
        Path,
        Argument(
            metavar="PLAN_OR_DATA",
            help="A plan file, a dataset, or the folder of a run to resume.",
            show_default=False,
        ),
    ],
    out: Annotated[
        Path | None, Option(help="The run's folder. By default, runs/ and the plan's name.")
    ] = None,
    overrides: Overrides = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Delete the run that is in the folder, and start afresh.")
    ] = False,
    workers: Workers = None,
    cache: Cache = None,
    timeout: Annotated[float, Option(help="Seconds after which a record counts as hung.")] = 600,
    device: Device = None,
) -> None:
    """Train a plan, or a dataset with the plan that `init` writes. The same command resumes."""
    import torch

    from feedline.report.run_files import PLAN
    from feedline.tools.init import plan_for
    from feedline.training import run
    from feedline.training.checkpoints.run_folder import is_run

    if is_run(given := plan.expanduser()) and (given / PLAN).is_file():
        plan, out = given / PLAN, out or given
    out = (out or Path("runs", plan.resolve().stem)).expanduser()
    try:
        with plan_for(plan, out, device, overwrite) as file:
            figures = run.train(
                load_plan(file, overrides),
                out,
                workers=workers,
                cache=cache,
                device=device,
                overwrite=overwrite,
                timeout=timeout,
            )
    except torch.OutOfMemoryError as error:
        raise FeedlineError(
            f"{error}\nAdd `--set micro_batch=N` to send only N samples through the model at once; "
            "the run goes on with the same batches."
        ) from error
    _finished(out, figures)


def evaluate(
    model: ModelPath,
    best: Best = False,
    as_json: AsJson = False,
    data: Annotated[Path | None, Option(help="Other data to evaluate on.")] = None,
    split: Annotated[str | None, Option(help="The split of --data. By default, val.")] = None,
    trust_code: TrustCode = False,
    workers: Workers = None,
    device: Device = None,
) -> None:
    """Measure a model on its run's validation data, or on other data."""
    from feedline.tools.evaluate import evaluate_model
    from feedline.training.checkpoints.run_folder import to_json

    figures = evaluate_model(
        model,
        best=best,
        data=data,
        split=split,
        trust_code=trust_code,
        workers=workers,
        device=device,
    )
    if rank_and_world_size()[0] == 0:
        print(to_json(figures) if as_json else figures_text(figures))


def demo(
    task: Annotated[str, Option(help="classify, detect, segment, inpaint or views.")] = "classify",
    out: Annotated[Path, Option(help="Where the data, the plan and the run go.")] = Path(
        "feedline-demo"
    ),
    workers: Workers = None,
    device: Device = None,
) -> None:
    """Write small datasets and train a two-stage plan that mixes them."""
    from feedline.tools.demo import write_demo
    from feedline.training import run

    plan = write_demo(task, out)
    _finished(
        plan.with_name("run"),
        run.train(plan, plan.with_name("run"), workers=workers, device=device),
    )
    print(f"The plan is {plan}, with its data beside it.")


def _finished(out: Path, figures: dict[str, float]) -> None:
    if rank_and_world_size()[0] == 0:
        print(figures_text(figures))
        print(f"The run is finished. Its model, metrics and report are in {out}")
