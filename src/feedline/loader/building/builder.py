"""What a loader serves: a stream of draws, and the means to make a batch of them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from feedline.order.passes import Passes
from feedline.order.stream import Draw, TrainingStream, ValidationStream
from feedline.order.timeline import Length, Timeline
from feedline.plan.stage import SourceShare, StageKeys, shares_and_length
from feedline.storage.read_ahead import ReadAhead


class BatchBuffer(Protocol):
    """Where a batch is made: in a worker's shared buffer, or in the caller's own memory."""

    def allocate(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]: ...

    def mark(self, draw: Draw) -> None:
        """Say which record is in hand, in case it kills or hangs the process."""


class LocalBuffer:
    def allocate(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        return np.empty(shape, dtype)

    def mark(self, draw: Draw) -> None:
        pass


class BadRecord(NamedTuple):
    """A bad record that was met while making a batch."""

    source: int
    record: int
    message: str


class BatchResult(NamedTuple):
    batch: Any  #: None if a rank's validation batch has no sound record
    bad: Sequence[BadRecord] = ()
    unused: Sequence[tuple[int, str]] = ()  #: keys of a dataset's items, each after its source


class BatchBuilder(ABC):
    """Pure and picklable: any process that holds it makes the same batches."""

    seed: int
    stages: Sequence[StageKeys]  #: filled in
    sources: Sequence[SourceShare]
    classes: list[str]
    stream: TrainingStream | ValidationStream

    @abstractmethod
    def make(
        self, step: int, draws: Sequence[Draw], buffer: BatchBuffer, ahead: ReadAhead | None = None
    ) -> BatchResult: ...

    @abstractmethod
    def id(self, source: int, record: int) -> str: ...

    def ids(self, step: int, draws: Sequence[Draw]) -> list[str]:
        return [self.id(draw.source, draw.record) for draw in draws]

    def files(self, step: int, draws: Sequence[Draw]) -> Iterator[Iterable[str]]:
        """For each draw, the files that its sample is expected to read whole."""
        return iter(())

    def read_ahead(self, rank: int, world_size: int, workers: int) -> ReadAhead:
        """For one of a rank's `workers`, to give to `make`."""

        def files_of(step: int, first: int) -> Iterator[Iterable[str]]:
            return self.files(step, self.stream.draws(step, rank, world_size)[first:])

        return ReadAhead(files_of, threads=max(16, min(64, 256 // workers)))

    def batch_bytes(self, world_size: int) -> int:
        """Room for one rank's largest batch, or 0 if that has to be found out."""
        return 0

    def describe_source(self, source: int, served: int) -> dict[str, Any]:
        """Whatever decides the first `served` samples of a source, for the loader's state."""
        return {"length": self.sources[source].length}

    def describe_stage(self, stage: int) -> dict[str, Any]:
        """Whatever decides a stage's batches, apart from the order of its records."""
        return {"flags": self.stages[stage].flags}


def training_stream(
    passes: Sequence[Passes], sources: Sequence[SourceShare], stages: Sequence[StageKeys]
) -> TrainingStream:
    shares, lengths = zip(*(shares_and_length(stage, sources) for stage in stages), strict=True)
    return TrainingStream(passes, Timeline(list[Length](lengths)), shares)
