"""The commands that train and evaluate."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from feedline.cli.figures import figures_text
from feedline.cli.options import (
    AsJson,
    Best,
    Cache,
    Csv,
    DeepRange,
    Device,
    DiskCache,
    Overrides,
    TaskName,
    TrustCode,
    Workers,
    reading_data,
    typed,
)
from feedline.cli.plans import load_plan
from feedline.errors import FeedlineError
from feedline.plan.tasks import TASKS
from feedline.system.ranks import rank_and_world_size

log = logging.getLogger("feedline")


def train(
    given: Annotated[
        str,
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
    disk_cache: DiskCache = None,
    timeout: Annotated[float, Option(help="Seconds after which a record counts as hung.")] = 600,
    device: Device = None,
    task: TaskName = None,
) -> None:
    """Train a plan, or a dataset with the plan that `init` writes. The same command resumes."""
    import torch

    from feedline.report.run_files import PLAN
    from feedline.storage.path import default_name
    from feedline.tools.init import plan_for
    from feedline.training import run
    from feedline.training.checkpoints.run_folder import is_run

    plan = typed(given)
    if is_run(folder := Path(plan)) and (folder / PLAN).is_file():
        plan, out = folder / PLAN, out or folder
    out = (out or Path("runs", Path(default_name(plan.resolve())).stem)).expanduser()
    try:
        with (
            reading_data(disk_cache, timeout),
            plan_for(plan, out, device, overwrite, task) as file,
        ):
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
    model: Annotated[
        Path,
        Argument(
            metavar="MODEL_OR_PLAN",
            help="A run's folder, a model file, or a plan whose model is measured untrained.",
            show_default=False,
        ),
    ],
    best: Best = False,
    as_json: AsJson = False,
    csv: Csv = None,
    data: Annotated[str | None, Option(metavar="PATH", help="Other data to evaluate on.")] = None,
    split: Annotated[str | None, Option(help="The split of --data. By default, val.")] = None,
    range: DeepRange = None,
    overrides: Overrides = None,
    trust_code: TrustCode = False,
    workers: Workers = None,
    disk_cache: DiskCache = None,
    device: Device = None,
) -> None:
    """Measure a model on its validation data, or on other data."""
    from feedline.tools.evaluate import evaluate_model
    from feedline.training.checkpoints.run_folder import is_run, to_json

    is_plan = model.suffix.lower() in (".yaml", ".yml", ".json") and not model.expanduser().is_dir()
    if is_plan and best:
        raise FeedlineError(f"--best chooses within a run's folder, but {model} is a plan.")
    if overrides and not is_plan:
        raise FeedlineError(f"--set changes a plan, but {model} is none.")
    if is_plan and is_run(model.expanduser().parent) and rank_and_world_size()[0] == 0:
        log.warning(
            "This is the model before training. For the trained one: feedline eval %s", model.parent
        )
    with reading_data(disk_cache):
        figures = evaluate_model(
            load_plan(model, overrides) if is_plan else model,
            best=best,
            data=typed(data) if data else None,
            split=split,
            range=range,
            csv=csv and csv.expanduser(),
            trust_code=trust_code,
            workers=workers,
            device=device,
        )
    if rank_and_world_size()[0] == 0:
        print(to_json(figures) if as_json else figures_text(figures))


def demo(
    task: Annotated[str, Option(help=f"One of {', '.join(TASKS)}.")] = "classify",
    out: Annotated[Path, Option(help="Where the data, the plan and the run go.")] = Path(
        "feedline-demo"
    ),
    workers: Workers = None,
    device: Device = None,
) -> None:
    """Write a small dataset and a plan, and train it."""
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
