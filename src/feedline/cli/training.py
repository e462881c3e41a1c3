"""The commands that train and evaluate."""

from pathlib import Path
from typing import Annotated

from typer import Option

from feedline.cli.figures import figures_text
from feedline.cli.options import (
    AsJson,
    Best,
    Cache,
    Device,
    Overrides,
    PlanOrData,
    RunFolder,
    Workers,
)
from feedline.cli.plans import load_plan
from feedline.errors import FeedlineError
from feedline.system.ranks import rank_and_world_size


def train(
    plan: PlanOrData,
    out: Annotated[
        Path | None, Option(help="The run's folder. By default, runs/ and the plan's name.")
    ] = None,
    overrides: Overrides = None,
    workers: Workers = None,
    cache: Cache = None,
    device: Device = None,
) -> None:
    """Train a plan, or a dataset with the plan that `init` writes. The same command resumes."""
    import torch

    from feedline.tools.init import plan_for
    from feedline.train import run

    out = (out or Path("runs", plan.resolve().stem)).expanduser()
    loaded = load_plan(plan_for(plan, out, device), overrides)
    try:
        figures = run.train(loaded, out, workers=workers, cache=cache, device=device)
    except torch.OutOfMemoryError as error:
        raise FeedlineError(
            f"{error}\nAdd `--set micro_batch=N` to send only N samples through the model at once; "
            "the run goes on with the same batches."
        ) from error
    _finished(out, figures)


def evaluate(
    run: RunFolder,
    best: Best = False,
    as_json: AsJson = False,
    data: Annotated[Path | None, Option(help="Other data to evaluate on.")] = None,
    split: Annotated[str | None, Option(help="The split of --data. By default, val.")] = None,
    workers: Workers = None,
    device: Device = None,
) -> None:
    """Measure a run's model on the validation data."""
    from feedline.train.run import evaluate_run
    from feedline.train.run_folder import to_json

    figures = evaluate_run(run, best=best, data=data, split=split, workers=workers, device=device)
    if rank_and_world_size()[0] == 0:
        print(to_json(figures) if as_json else figures_text(figures))


def demo(
    task: Annotated[str, Option(help="classify, detect, inpaint or views.")] = "classify",
    out: Annotated[Path, Option(help="Where the data, the plan and the run go.")] = Path(
        "feedline-demo"
    ),
    workers: Workers = None,
    device: Device = None,
) -> None:
    """Write small datasets and train a two-stage plan that mixes them."""
    from feedline.tools.demo import write_demo
    from feedline.train import run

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
