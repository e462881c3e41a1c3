"""What the trainer needs to know about a task."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import fsum
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from torch import Tensor, nn

from feedline.errors import FeedlineError
from feedline.geometry.affine import Size
from feedline.models.normalisation import normalised
from feedline.plan.tasks import task_class

if TYPE_CHECKING:
    from feedline.loader.recipes.recipe import Recipe
    from feedline.models.provider import Provider
    from feedline.tools.init.choices import Choice, Setting
    from feedline.tools.init.survey import Survey

Criterion = Callable[[Any, Any], Tensor]  #: `f(output, target)`, a mean over samples
Metric = Callable[[Any, Any], float]  #: `f(scores, truth)`, of NumPy arrays for a whole validation

#: Named (sum, count) pairs. A figure is its sum over its count, each added up over all ranks.
Sums = Mapping[str, tuple[Tensor, Tensor | float]]


class Summary(NamedTuple):
    """The outcome of an evaluation."""

    figures: dict[str, float]
    details: dict[str, Any]  #: for the report; anything that JSON can hold


class Task:
    """What is learnt. A subclass needs only `loss`, and is made without arguments."""

    #: The built-in task whose batches this one trains on, or a recipe for batches of its own.
    data: ClassVar["str | Recipe"] = "classify"
    #: The validation figure that decides what is best. Losses and errors are best when low.
    monitor: ClassVar[str] = "loss"
    #: The flags that a stage may give, with their types. None allows any.
    flags: ClassVar[Mapping[str, Any] | None] = None
    #: Whether all of `loss`'s terms have the same count. If not, `micro_batch` costs an extra
    #: forward pass, to learn the counts before the gradients are added together.
    shared_count: ClassVar[bool] = False
    #: Where the models that a plan names come from, besides those of the task that `data` names.
    model_providers: ClassVar[Sequence["Provider"]] = ()
    #: All that validation can measure besides the loss, so that `check` can judge a `monitor`. A
    #: name that ends in / stands for one of each class. It is not inherited.
    figure_names: ClassVar[Sequence[str] | None] = None

    #: The names of the classes, and each one's number of training records where that is known.
    classes: Sequence[str] = ()
    class_counts: Sequence[int] = ()
    #: Those of a saved model's validation, as a plan lists them.
    val_transforms: Sequence[Any] = ()

    def loss(self, model: nn.Module, batch: Any) -> Sums:
        """The terms of the loss, which is the total of each one's sum / count."""
        raise FeedlineError(f"{type(self).__name__} must define loss(self, model, batch).")

    def metrics(self, model: nn.Module, batch: Any) -> Sums:
        """Further figures for validation."""
        return {}

    def predict(self, model: nn.Module, batch: Any) -> list[dict[str, Any]]:
        """One result per sample, of things that JSON can hold, and masks as uint8 [H, W]."""
        raise FeedlineError(f"{type(self).__name__} must define predict(self, model, batch).")

    def defaults(self, model: str | None, batch_size: int) -> dict[str, Any]:
        """Training keys, and `model`, as in a plan, for a plan that leaves them out."""
        return {}

    def model_args(self, recipe: "Recipe") -> dict[str, Any]:
        """What the data settles of its model besides the classes, as `args` that JSON can hold."""
        return {}

    def observe(self, model: nn.Module, batch: Any) -> Any:
        """What `summarise` needs of one validation batch, on the host and picklable."""
        return as_floats(self.loss(model, batch)), as_floats(self.metrics(model, batch))

    def summarise(self, observations: Sequence[Any]) -> Summary:
        """The figures over all ranks' observations, which come in no particular order."""
        losses, metrics = zip(*observations, strict=True)
        return Summary(loss_figures(means(losses)) | means(metrics), {})

    def use_loss(self, loss: Criterion | Mapping[str, Any]) -> None:
        """Take the user's function, or the keys under a plan's `loss:`."""
        raise FeedlineError(
            f"`loss` cannot be chosen: {type(self).__name__} brings its own. To change it, "
            "override `loss` in a subclass."
        )

    def use_metrics(self, metrics: Mapping[str, Metric | None]) -> None:
        """Take the user's functions by name, and None for those of `figure_names` asked for."""
        if any(metrics.values()):
            raise FeedlineError(
                f"{type(self).__name__} keeps no scores for a function of yours to measure. "
                "Override `metrics` in a subclass."
            )

    @classmethod
    def prepare_model(
        cls, model: nn.Module, classes: int, targets: Iterable[Mapping[str, Any]] = ()
    ) -> None:
        """Add what the task keeps in a model, as buffers named `feedline_*`.

        Called once it is built, and before training with some training records' `targets`, by key.
        """

    def table_rows(self, model: nn.Module, batch: Any, truth: bool) -> list[dict[str, Any]]:
        """A flat row for each sample, as `--csv` writes it, and with `truth` its own label too."""
        raise FeedlineError(f"The predictions of {type(self).__name__} do not fit into a table.")

    def join_predictions(self, clips: Sequence[dict[str, Any]]) -> dict[str, Any]:
        """The prediction for a labelled video, from those that `predict` gave for its clips."""
        return {"clips": list(clips)}

    def join_rows(self, clips: Sequence[dict[str, Any]]) -> dict[str, Any]:
        """The row of a labelled video, from those that `table_rows` gave for its clips."""
        raise FeedlineError(f"{type(self).__name__} must define join_rows(self, clips) for --csv.")

    def to_onnx(self, model: nn.Module, size: Size, threshold: float | None) -> Any:
        """`model` as an ONNX `ModelProto` that takes uint8 `images`, or None if there is no way."""
        return None

    def suggest_plan(self, data: "Survey", setting: "Setting") -> "Choice":
        """What `feedline init` writes for this data and machine."""
        raise FeedlineError(f"`init` has no plan for {type(self).__name__}; write one yourself.")

    def write_demo(self, folder: Path) -> str:
        """Write the data of `feedline demo` into `folder`, and give the text of its plan."""
        raise FeedlineError(f"{type(self).__name__} has no demo.")

    @staticmethod
    def inputs(model: nn.Module, images: Tensor) -> Tensor:
        """uint8 [..., 3, H, W] as floats, normalised by the model's `mean` and `std`."""
        return normalised(model, images)


def new_task(name: str, folder: Path | None = None) -> Task:
    found = task_class(name, folder)
    if not (isinstance(found, type) and issubclass(found, Task)):
        raise FeedlineError(f'"{name}" must be a subclass of feedline.Task.')
    return found()


def as_floats(sums: Sums) -> dict[str, tuple[float, float]]:
    return {name: (float(total), float(count)) for name, (total, count) in sums.items()}


def means(batches: Sequence[Mapping[str, Sequence[float]]]) -> dict[str, float]:
    """Each name's total sum over its total count, whatever the order of the batches."""
    pairs = defaultdict(list)
    for batch in batches:
        for name, pair in batch.items():
            pairs[name].append(pair)
    return {
        name: _total(p[0] for p in ps) / (_total(p[1] for p in ps) or 1)
        for name, ps in pairs.items()
    }


def loss_figures(terms: Mapping[str, float]) -> dict[str, float]:
    """`loss`, and `loss_<name>` for each term if there are several."""
    parts = {f"loss_{name}": value for name, value in terms.items()} if len(terms) > 1 else {}
    return {"loss": sum(terms.values()), **parts}


def _total(values: Any) -> float:
    try:
        return fsum(values)
    except (ValueError, OverflowError):  # infinities of both signs
        return float("nan")
