"""Which stage and epoch a step belongs to."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import ceil


@dataclass(frozen=True)
class Span:
    """One stage's place among the steps and epochs of the whole plan."""

    first_step: int
    first_epoch: int
    steps: int | None  #: None if the stage never ends
    epoch_steps: int
    batch_size: int

    @property
    def epochs(self) -> int | None:
        return None if self.steps is None else -(-self.steps // self.epoch_steps)


@dataclass(frozen=True)
class Length:
    """How long a stage is: so many `epochs` or `steps`, or endless with neither."""

    records: Fraction  #: in one epoch
    batch_size: int
    epochs: int | None = None
    steps: int | None = None


class Timeline:
    """Stages laid end to end. The step just past the end still counts as the last stage's."""

    def __init__(self, lengths: Sequence[Length]) -> None:
        self.spans: list[Span] = []
        step = epoch = 0
        for length in lengths:
            epoch_steps = ceil(length.records / length.batch_size)
            steps = length.epochs * epoch_steps if length.epochs else length.steps
            span = Span(step, epoch, steps, epoch_steps, length.batch_size)
            self.spans.append(span)
            step, epoch = step + (steps or 0), epoch + (span.epochs or 0)
        endless = self.spans[-1].steps is None
        self.steps = None if endless else step
        self.epochs = None if endless else epoch
        self._first_steps = [span.first_step for span in self.spans]

    def has(self, step: int) -> bool:
        return step >= 0 and (self.steps is None or step < self.steps)

    def stage(self, step: int) -> int:
        return bisect_right(self._first_steps, step) - 1

    def span(self, step: int) -> Span:
        return self.spans[self.stage(step)]

    def epoch(self, step: int) -> int:
        """The epoch of `step`; past the end, the number of epochs."""
        if self.epochs is not None and not self.has(step):
            return self.epochs
        span = self.span(step)
        return span.first_epoch + (step - span.first_step) // span.epoch_steps

    def epoch_range(self, step: int) -> range:
        """The steps of the epoch that holds `step`; none past the end."""
        if not self.has(step):
            return range(step, step)
        span = self.span(step)
        start = step - (step - span.first_step) % span.epoch_steps
        stop = start + span.epoch_steps
        return range(start, stop if span.steps is None else min(stop, span.first_step + span.steps))
