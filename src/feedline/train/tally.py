"""Reading each step's loss a little late, so that the loop never waits for the device."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

import torch
from torch import Tensor

from feedline.tasks.task import loss_figures, means
from feedline.train.learner import Outcome


class Moment(NamedTuple):
    """What the host knows of a step as soon as it is queued."""

    step: int
    epoch: int
    stage: str | None
    lr: float
    waited: float  #: seconds, for the batch
    seconds: float  #: since the step before


class Reading(NamedTuple):
    moment: Moment
    terms: dict[str, list[float]]  #: each (sum, count)
    samples: int

    @property
    def loss(self) -> float:
        return sum(total / (count or 1) for total, count in self.terms.values())


class Readings:
    """A queue of outcomes. Its lag is fixed, so that all ranks act on one at the same step."""

    def __init__(self, device: torch.device) -> None:
        self._lag = 0 if device.type == "cpu" else 2
        self._queue: deque[tuple[Moment, list[str], Tensor, torch.cuda.Event | None]] = deque()

    def add(self, moment: Moment, outcome: Outcome) -> None:
        totals, copied = outcome.totals, None
        if totals.is_cuda:
            totals = totals.to("cpu", non_blocking=True)
            copied = torch.cuda.current_stream().record_event()
        self._queue.append((moment, outcome.names, totals, copied))

    def due(self, everything: bool = False) -> Iterator[Reading]:
        while len(self._queue) > (0 if everything else self._lag):
            moment, names, totals, copied = self._queue.popleft()
            if copied:
                copied.synchronize()
            *pairs, (samples, _) = totals.tolist()
            yield Reading(moment, dict(zip(names, pairs, strict=True)), int(samples))


@dataclass
class Tally:
    """Readings added up, for a line of the log or for an epoch."""

    terms: dict[str, list[float]] = field(default_factory=dict)
    samples: int = 0
    waited: float = 0.0
    seconds: float = 0.0
    worst_loss: float = -inf
    worst_step: int = 0

    def add(self, reading: Reading) -> None:
        for name, (total, count) in reading.terms.items():
            before = self.terms.get(name, (0.0, 0.0))
            self.terms[name] = [before[0] + total, before[1] + count]
        self.samples += reading.samples
        self.waited += reading.moment.waited
        self.seconds += reading.moment.seconds
        if (loss := reading.loss) > self.worst_loss:
            self.worst_loss, self.worst_step = loss, reading.moment.step

    def figures(self) -> dict[str, float]:
        return loss_figures(means([self.terms])) | {
            "samples": self.samples,
            "samples_per_second": self.samples / max(self.seconds, 1e-9),
            "data_wait": self.waited / max(self.seconds, 1e-9),
        }
