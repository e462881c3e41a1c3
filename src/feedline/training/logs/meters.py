"""Reading each step's loss a little late, so that the loop never waits for the device."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

import torch
from torch import Tensor

from feedline.training.step import Outcome
from feedline.training.task import loss_figures, means


class StepFacts(NamedTuple):
    """What the host knows of a step as soon as it is queued."""

    step: int
    epoch: int
    stage: str | None
    lr: float
    waited: float  #: seconds, for the batch
    seconds: float  #: since the step before


class StepLoss(NamedTuple):
    facts: StepFacts
    terms: dict[str, list[float]]  #: each (sum, count)
    samples: int

    @property
    def total(self) -> float:
        return sum(total / (count or 1) for total, count in self.terms.values())


class LossQueue:
    """A queue of outcomes. Its lag is fixed, so that all ranks act on one at the same step."""

    def __init__(self, device: torch.device) -> None:
        self._lag = 0 if device.type == "cpu" else 2
        self._queue: deque[tuple[StepFacts, list[str], Tensor, torch.cuda.Event | None]] = deque()

    def add(self, facts: StepFacts, outcome: Outcome) -> None:
        totals, copied = outcome.totals, None
        if totals.is_cuda:
            totals = totals.to("cpu", non_blocking=True)
            copied = torch.cuda.current_stream().record_event()
        self._queue.append((facts, outcome.names, totals, copied))

    def due(self, everything: bool = False) -> Iterator[StepLoss]:
        while len(self._queue) > (0 if everything else self._lag):
            facts, names, totals, copied = self._queue.popleft()
            if copied:
                copied.synchronize()
            *pairs, (samples, _) = totals.tolist()
            yield StepLoss(facts, dict(zip(names, pairs, strict=True)), int(samples))


@dataclass
class LossMeter:
    """Readings added up, for a line of the log or for an epoch."""

    terms: dict[str, list[float]] = field(default_factory=dict)
    samples: int = 0
    waited: float = 0.0
    seconds: float = 0.0
    worst_loss: float = -inf
    worst_step: int = 0

    def add(self, loss: StepLoss) -> None:
        for name, (total, count) in loss.terms.items():
            before = self.terms.get(name, (0.0, 0.0))
            self.terms[name] = [before[0] + total, before[1] + count]
        self.samples += loss.samples
        self.waited += loss.facts.waited
        self.seconds += loss.facts.seconds
        if loss.total > self.worst_loss:
            self.worst_loss, self.worst_step = loss.total, loss.facts.step

    def figures(self) -> dict[str, float]:
        return loss_figures(means([self.terms])) | {
            "samples": self.samples,
            "samples_per_second": self.samples / max(self.seconds, 1e-9),
            "data_wait": self.waited / max(self.seconds, 1e-9),
        }
