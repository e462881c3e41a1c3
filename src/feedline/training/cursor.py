"""Where training stands and how far it has to go, for a feedline loader or any other iterable."""

from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, NamedTuple

from feedline.errors import FeedlineError
from feedline.loader.loader import Loader, builder_of, sampled_bad_ids
from feedline.loader.state import step_of
from feedline.order.stream import TrainingStream
from feedline.plan.stage import StageKeys
from feedline.training.ranks.group import Group

_NO_STAGE = StageKeys.model_construct()


class Position(NamedTuple):
    """How far the schedule has come, not counting stages that hold the rate."""

    steps: int
    epochs: float
    epochs_per_step: float  #: 0 if the epoch's length is not known


class IterableCursor:
    """Each pass over the iterable is an epoch, and only an epoch's start can be returned to."""

    seed: int | None = None
    epochs: int | None = None
    resumes_anywhere = False
    stages: Sequence[StageKeys] = ()

    def __init__(self, data: Iterable[Any] | None) -> None:
        self.step = self.epoch = 0
        self._data = data
        self._done = 0  # steps of this epoch
        self._length = _length(data)

    def batches(self, other: Iterable[Any] | None) -> Iterator[Any]:
        data = self._data if other is None else other
        if data is None:
            raise FeedlineError("The trainer has no training data.")
        self._done, self._length = 0, _length(data) or self._length
        for batch in data:
            self.step, self._done = self.step + 1, self._done + 1
            yield batch
        if not self._done:
            raise FeedlineError(
                "The training data gave no batches. A generator lasts one epoch only."
            )
        self.epoch, self._done, self._length = self.epoch + 1, 0, self._done

    def return_to(self, step: int) -> None:
        """Take back a batch that was not trained on."""
        self.step, self._done = step, max(0, self._done - (self.step - step))

    @property
    def between_epochs(self) -> bool:
        return not self._done

    def stage_at(self, step: int) -> StageKeys:
        return _NO_STAGE

    def held_stages(self) -> dict[str, int]:
        return {}

    def position(self, step: int) -> Position:
        """For `step`, counted from the present one."""
        per_step = 1 / self._length if self._length else 0.0
        return Position(step, self.epoch + (self._done + step - self.step) * per_step, per_step)

    def scheduled_epochs(self, epochs: int | None) -> float | None:
        return epochs

    def steps(self, epochs: int | None) -> int | None:
        return (
            self.step - self._done + (epochs - self.epoch) * self._length
            if epochs and self._length
            else None
        )

    def state(self) -> dict[str, Any]:
        return {"step": self.step, "epoch": self.epoch, "length": self._length}

    def bad_records(self, group: Group) -> list[str] | None:
        return None

    def restore(self, state: dict[str, Any], bad: list[str] | None) -> None:
        if "epoch" not in state:
            raise FeedlineError("It was trained from a feedline loader, which this data is not.")
        self.step, self.epoch = state["step"], state["epoch"]
        self._length = self._length or state["length"]


class LoaderCursor:
    """The loader's step is the position, so setting that is all there is to resuming."""

    resumes_anywhere = True

    def __init__(self, loader: Loader) -> None:
        self._loader, self._builder = loader, builder_of(loader)
        if not isinstance(self._builder.stream, TrainingStream):
            raise FeedlineError('A loader with split="val" cannot be trained on; pass it as `val`.')
        self._timeline = self._builder.stream.timeline
        self.seed: int | None = self._builder.seed
        self.epochs, self.stages = loader.epochs, self._builder.stages
        self._bad: list[str] | None = None if loader.step else []  # before this trainer, if known
        loader.set_epoch(loader.epoch)  # moves nothing, but spares the advice to call it

    @property
    def step(self) -> int:
        return self._loader.step

    @property
    def epoch(self) -> int:
        return self._loader.epoch

    def return_to(self, step: int) -> None:
        self._loader.step = step

    @property
    def between_epochs(self) -> bool:
        return self._timeline.epoch_range(self.step).start == self.step

    def stage_at(self, step: int) -> StageKeys:
        return self._builder.stages[self._timeline.stage(step)]

    def held_stages(self) -> dict[str, int]:
        """The first step of each stage with `hold_lr`."""
        stages = zip(self._builder.stages, self._timeline.spans, strict=True)
        return {str(stage.name): span.first_step for stage, span in stages if stage.hold_lr}

    def batches(self, other: Iterable[Any] | None) -> Iterator[Any]:
        return iter(self._loader if other is None else other)

    def position(self, step: int) -> Position:
        steps, epochs = 0, 0.0
        for stage, span in zip(self._builder.stages, self._timeline.spans, strict=True):
            if not stage.hold_lr and step > span.first_step:
                done = min(step - span.first_step, span.steps or step)
                steps, epochs = steps + done, epochs + done / span.epoch_steps
        return Position(steps, epochs, 1 / self._timeline.span(step).epoch_steps)

    def scheduled_epochs(self, epochs: int | None) -> float | None:
        """A plan's schedule spans the plan, even if `fit` is told to stop sooner."""
        return (
            epochs if self._timeline.steps is None else self.position(self._timeline.steps).epochs
        )

    def steps(self, epochs: int | None) -> int | None:
        for span in self._timeline.spans:
            if epochs and (span.epochs is None or epochs < span.first_epoch + span.epochs):
                return span.first_step + (epochs - span.first_epoch) * span.epoch_steps
        return self._timeline.steps

    def state(self) -> dict[str, Any]:
        return self._loader.state_dict()

    def bad_records(self, group: Group) -> list[str] | None:
        """Those whose files may be mended before a resume. All ranks must call this together."""
        met = group.gather(sampled_bad_ids(self._loader))
        return None if self._bad is None else sorted(set(self._bad).union(*met))

    def restore(self, state: dict[str, Any], bad: list[str] | None) -> None:
        if "stream" not in state:
            raise FeedlineError("It was not trained from a feedline loader, which this data is.")
        self._loader.step, self._bad = step_of(state, self._builder, bad), bad


TrainingCursor = IterableCursor | LoaderCursor


def _length(data: Iterable[Any] | None) -> int | None:
    try:
        return len(data) if isinstance(data, Sized) else None
    except TypeError:  # a DataLoader over an IterableDataset
        return None
