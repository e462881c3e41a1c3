"""Batches from any map-style dataset, or from a mixture of them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

from pydantic import TypeAdapter

from feedline.errors import FeedlineError, listing
from feedline.loader.building.builder import BatchBuffer, BatchBuilder, BatchResult, training_stream
from feedline.loader.building.collate import collate_on
from feedline.order.hashing import key_of
from feedline.order.passes import Passes
from feedline.order.stream import Draw, ValidationStream
from feedline.plan.messages import at, noting, refuse
from feedline.plan.stage import SourceShare, StageKeys, inherit
from feedline.sources.files.listing import clean_name
from feedline.sources.source import Source
from feedline.storage.read_ahead import ReadAhead
from feedline.system.seeding import PrivateGenerators, SeededDataset, own_generators
from feedline.transforms.settings import Positive

LONE_NAME = "data"  #: of a dataset that is given without one


class DatasetBatchBuilder(BatchBuilder):
    def __init__(
        self,
        datasets: Any,
        training: bool,
        batch_size: int,
        seed: int,
        stages: Sequence[Any] | None,
        collate: Callable[[list[Any]], Any] | None,
    ) -> None:
        if not (collate is None or callable(collate)):
            raise FeedlineError(f"collate_fn is {collate!r}, but must be a function.")
        self.seed = seed
        self.collate = collate
        self._collate_generators = PrivateGenerators(collate)
        self._datasets: list[SeededDataset] = []
        self.sources: list[SourceShare] = []
        named = datasets if isinstance(datasets, Mapping) else {LONE_NAME: datasets}
        for name, entry in named.items():
            with at(f'the dataset "{name}"'):
                dataset, repeat = entry if _has_repeat(entry) else (entry, 1)
                if isinstance(dataset, Source) and not collate:
                    raise FeedlineError(
                        "its records are not batches yet. Name its path under `train:` in a plan, "
                        "or give a `collate_fn`."
                    )
                self._datasets.append(SeededDataset(dataset))
                if not len(dataset):
                    raise FeedlineError("it is empty.")
                repeat = TypeAdapter(Positive).validate_python(repeat)
                self.sources.append(SourceShare(clean_name(str(name)), len(dataset), repeat))
        if not self.sources:
            raise FeedlineError("The loader was given no dataset.")
        classes = getattr(self._datasets[0].dataset, "classes", None)
        self.classes = [str(name) for name in classes] if isinstance(classes, Iterable) else []
        names = [source.name for source in self.sources]
        if training:
            self.stages = inherit(_stage_keys(stages), names, batch_size=batch_size)
            passes = [Passes(seed, source.name, source.length) for source in self.sources]
            self.stream = training_stream(passes, self.sources, self.stages)
        else:
            self.stages = [StageKeys(name="val", epochs=1, flags={}, batch_size=batch_size)]
            self.stream = ValidationStream([source.length for source in self.sources], batch_size)

    @property
    def datasets(self) -> list[Any]:
        return [seeded.dataset for seeded in self._datasets]

    def make(
        self, step: int, draws: Sequence[Draw], buffer: BatchBuffer, ahead: ReadAhead | None = None
    ) -> BatchResult:
        if not draws:  # the last validation batch may not reach every rank
            return BatchResult(None)
        items = []
        with own_generators():
            for draw in draws:
                buffer.mark(draw)
                key = draw.key or key_of("val", self.id(draw.source, draw.record))
                try:
                    items.append(self._datasets[draw.source].item(draw.record, key))
                except Exception as error:
                    error.add_note(f"while loading {self.id(draw.source, draw.record)}")
                    raise
            try:
                with self._collate_generators.seeded(key_of("collate", key)):
                    return BatchResult(
                        self.collate(items) if self.collate else collate_on(buffer, items)
                    )
            except Exception as error:
                error.add_note(f"while collating step {step}: {listing(self.ids(step, draws))}")
                raise

    def id(self, source: int, record: int) -> str:
        return f"{self.sources[source].name}:{record}"


def _has_repeat(entry: Any) -> bool:
    is_pair = isinstance(entry, tuple | list) and len(entry) == 2
    return is_pair and isinstance(entry[1], Real) and hasattr(entry[0], "__len__")


def _stage_keys(stages: Sequence[Any] | None) -> list[StageKeys]:
    if not stages:
        return [StageKeys.model_construct()]  # without a length, and so endless
    checked, mistakes = [], list[str]()
    for number, stage in enumerate(stages if isinstance(stages, list | tuple) else [stages]):
        with noting(mistakes), at(f"stages[{number}]"):
            checked.append(StageKeys.model_validate(stage))
            if checked[-1].crops:
                raise FeedlineError(
                    "`crops` needs a plan, in which a source may be a `dataset` of your own."
                )
            if checked[-1].size or checked[-1].transforms:
                raise FeedlineError(
                    "`size` and `transforms` need a plan. With datasets of your own, give one per "
                    "kind of augmentation and switch between them with `mix`."
                )
    refuse(mistakes)
    return checked
