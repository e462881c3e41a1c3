"""Batches from a plan."""

import contextlib
import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import count
from math import prod
from typing import Any, TypeVar

from numpy.random import Generator

from feedline.errors import BadRecordError, FeedlineError, suggest
from feedline.geometry.affine import Size
from feedline.loader.building.arrays import Arrays
from feedline.loader.building.builder import (
    BadRecord,
    BatchBuffer,
    BatchBuilder,
    BatchResult,
    LocalBuffer,
    training_stream,
)
from feedline.loader.building.foresight import files_of_sample
from feedline.loader.building.pieces import Pieces
from feedline.loader.building.sample import Draws, new_generator, seed_generator
from feedline.loader.file_sizes import FileSizes
from feedline.loader.opening.data import Data
from feedline.loader.recipes.crops import Group, copy_first_crop, paint_crops, pop_crops
from feedline.loader.recipes.images import ImageRecipe
from feedline.loader.recipes.pipeline import Pipeline
from feedline.loader.recipes.recipe import Sample
from feedline.media.header import knowing
from feedline.media.picture import MediaStore
from feedline.order.hashing import key_of
from feedline.order.passes import BalancedPasses, Passes
from feedline.order.stream import Draw, TrainingStream, ValidationStream
from feedline.order.timeline import Span
from feedline.plan.messages import at
from feedline.plan.plan import Plan, Stage, resolved
from feedline.plan.stage import CropKeys, SourceShare, StageKeys
from feedline.plan.transform_list import name_and_settings
from feedline.storage.files import confirm_bytes
from feedline.storage.read_ahead import ReadAhead
from feedline.storage.reader import ReadAgainError, Reader
from feedline.system.seeding import own_generators

T = TypeVar("T")

# Files may have changed since an earlier loader of this process noted their versions. Ranks count
# alike, and so share what they note.
_OPENINGS = count()


class PlanBatchBuilder(BatchBuilder):
    def __init__(self, plan: Plan, data: Data, training: bool) -> None:
        done = resolved(plan)
        if not training and not data.val:
            cure = " ".join(data.hints) or "Add `val:`, or give a training source a `holdout`."
            raise FeedlineError(f"{done.origin}: there is no validation data. {cure}")
        self.plan, self.data, self.seed, self.classes = plan, data, plan.seed, data.classes
        self.store = MediaStore()
        self._salt = next(_OPENINGS)
        self._subsets = data.train if training else data.val
        self._stages = done.stages if training else [done.validation]
        with at(done.origin):
            self.recipe = done.recipe.for_sources([*data.train, *data.val])
            sized = [self.recipe.keeps_size(stage.transforms, training) for stage in self._stages]
        self._keeps_size = any(sized)
        self.stages = [stage.keys for stage in self._stages]
        if training:
            self.sources = [
                SourceShare(subset.name, len(subset), keys.repeat, keys.weight)
                for subset, keys in zip(self._subsets, plan.train, strict=True)
            ]
            self._generations = [  # of the cache
                key_of(number, repr(keys), repr(self.sources))
                for number, keys in enumerate(self.stages)
            ]
            passes = [
                BalancedPasses(plan.seed, subset.name, labels, keys.balance)
                if keys.balance and (labels := subset.labels) is not None
                else Passes(plan.seed, subset.name, len(subset))
                for subset, keys in zip(self._subsets, plan.train, strict=True)
            ]
            with at(done.origin):
                self.stream = training_stream(passes, self.sources, self.stages)
            with data.storage.in_use():
                self.file_sizes = list(map(FileSizes, self._subsets, passes))
        else:
            self.sources = [SourceShare(subset.name, len(subset)) for subset in self._subsets]
            pieces = self.recipe.pieces(self._stages[0].transforms)
            with data.storage.in_use():
                self._pieces = [Pieces(subset, pieces) for subset in self._subsets]
            lengths = [len(each) for each in self._pieces]
            batch_size = None if self._keeps_size else done.validation.keys.batch_size
            self.stream = ValidationStream(lengths, batch_size)

    def make(
        self, step: int, draws: Sequence[Draw], buffer: BatchBuffer, ahead: ReadAhead | None = None
    ) -> BatchResult:
        number = self.stream.timeline.stage(step)
        stage = self._stages[number]
        if self.store.cache and isinstance(self.stream, TrainingStream):
            self.store.cache.begin(self._generations[number])
        arrays = Arrays(buffer, len(draws))
        size = stage.size(self.seed, step)
        # In validation a record's crops must not depend on the batch that it falls in.
        sized_at = step if isinstance(self.stream, TrainingStream) else 0
        groups = [
            Group.of(name, count, each.size(self.seed, sized_at), each.transforms)
            for name, count, each in stage.crops
        ]
        render = partial(self._render, stage, size, groups, new_generator(), arrays)
        ids, targets, bad, unused = [], [], list[BadRecord](), set[tuple[int, str]]()
        with own_generators(), self._reading(ahead) as reader:
            for position, draw in enumerate(draws):
                reader.begin_sample(position)
                if made := self._attempt(draw, number, buffer, render, bad):
                    ids.append(made[0].subset.id(made[0].index))
                    targets.append(made[1])
                    if keys := getattr(made[0].record, "unused", ()):
                        unused.update((draw.source, key) for key in keys)
                    arrays.keep()
                elif self._has_bad_piece_before(draw, buffer, render):
                    bad.pop()  # a record is reported and skipped once, by whichever rank
        if not ids:
            return BatchResult(None, bad)
        kept = arrays.kept()
        crops = pop_crops(groups, kept)
        batch = self.recipe.collate(
            targets,
            kept,
            stage.transforms,
            len(self.classes),
            ids=ids,
            step=step,
            epoch=self.stream.timeline.epoch(step),
            stage=stage.keys.name,
            flags=copy.deepcopy(stage.keys.flags),
        )
        if crops or batch.crops is None:
            batch.crops = crops
        return BatchResult(batch, bad, sorted(unused))

    def id(self, source: int, record: int) -> str:
        return self._subsets[source].id(record)

    def ids(self, step: int, draws: Sequence[Draw]) -> list[str]:
        """As the batch would have them, which takes a look at each file the first time."""
        recipe = self.recipe
        if not isinstance(recipe, ImageRecipe):  # a sample reads only some of its record's files
            batch = self.make(step, draws, LocalBuffer()).batch
            return batch.ids if batch else []

        def verify(sample: Sample, records: Draws, key: int) -> None:
            recipe.verify(sample, self.store)

        ids = []
        for draw in draws:
            found: tuple[Sample, None] | None = None
            subset = self._subsets[draw.source]
            if subset.file(draw.record) or getattr(subset.source, "names_files", False):
                # Making the batch will report any error.
                with contextlib.suppress(FeedlineError), self._reading(None):
                    if not (found := self._attempt(draw, 0, LocalBuffer(), verify, [])):
                        continue
            ids.append(self.id(draw.source, found[0].index if found else draw.record))
        return ids

    def files(self, step: int, draws: Sequence[Draw]) -> Iterator[Iterable[str]]:
        stage, rng = self.stream.timeline.stage(step), new_generator()
        for draw in draws:
            draw, records = self._records(draw, stage, LocalBuffer())
            seed_generator(rng, draw.key)
            yield files_of_sample(self.recipe, self._stages[stage].transforms, records, rng)

    def span_of(self, stage: str) -> Span:
        names = [str(keys.name) for keys in self.stages]
        if stage not in names:
            raise FeedlineError(f'There is no stage "{stage}"; {suggest(stage, names, "stages")}')
        return self.stream.timeline.spans[names.index(stage)]

    def batch_bytes(self, world_size: int) -> int:
        def sample_bytes(stage: Stage) -> int:
            crops = sum(3 * count * prod(each.largest_size) for _, count, each in stage.crops)
            return self.recipe.sample_bytes(stage.largest_size, stage.transforms) + crops

        return max(
            -(-span.batch_size // world_size) * sample_bytes(stage)
            for stage, span in zip(self._stages, self.stream.timeline.spans, strict=True)
        )

    def describe_source(self, source: int, served: int) -> dict[str, Any]:
        subset, keys = self._subsets[source], self.plan.train[source]
        settings = keys.model_dump(mode="json", include={"balance", "scene_scale", "gap", "range"})
        return {
            "length": len(subset),
            **subset.digests,
            "file sizes": self.file_sizes[source].marks(served),
            **{key: value for key, value in settings.items() if value},
            **({"args": keys.args} if keys.dataset else {}),
        }

    def describe_stage(self, stage: int) -> dict[str, Any]:
        keys = self.stages[stage]
        crops = [  # a list, since the order of the groups decides their random draws
            {"name": name, "count": group.count, **_size_and_transforms(group)}
            for name, group in (keys.crops or {}).items()
        ]
        return {
            "task": resolved(self.plan).data,
            **({"crops": crops} if crops else _size_and_transforms(keys)),
            "flags": keys.flags,
        }

    @contextlib.contextmanager
    def _reading(self, ahead: ReadAhead | None) -> Iterator[Reader]:
        reader = Reader(self.data.storage, self.store.keys, self._salt, ahead)
        with reader.in_use(), knowing(self.store.verified):
            yield reader

    def _records(self, draw: Draw, stage: int, buffer: BatchBuffer) -> tuple[Draw, Draws]:
        """The draw with its record and key, which validation's lack, and its sample's records."""
        if isinstance(stream := self.stream, TrainingStream):
            partner = partial(stream.partner, stage)
            return draw, Draws(
                draw, self._subsets, buffer, lambda s, key: stream.sources[s].pick(key), partner
            )
        source, subset = draw.source, self._subsets[draw.source]
        record, piece = self._pieces[source].locate(draw.record)
        draw = Draw(source, record, key_of("val", subset.source.ids[subset.locate(record)]))

        def neighbour(key: int) -> Draw:
            return Draw(source, key % len(subset), key)

        return draw, Draws(draw, self._subsets, buffer, None, neighbour, piece)

    def _attempt(
        self,
        draw: Draw,
        stage: int,
        buffer: BatchBuffer,
        work: Callable[[Sample, Draws, int], T],
        bad: list[BadRecord],
    ) -> tuple[Sample, T] | None:
        """Do `work` on the sample until it meets no bad record, and add those it met to `bad`."""
        draw, records = self._records(draw, stage, buffer)
        while True:
            try:
                sample = records.own()
                result = sample and (sample, work(sample, records, draw.key))
            except ReadAgainError:
                continue
            except BadRecordError as error:
                with contextlib.suppress(ReadAgainError):
                    confirm_bytes()
                    self._blame(error, records)
            except Exception as error:
                error.add_note(f"while loading {self.id(draw.source, draw.record)}")
                raise
            else:
                bad += records.bad
                return result

    def _blame(self, error: BadRecordError, records: Draws) -> None:
        if self.plan.on_error == "stop" and isinstance(self.stream, TrainingStream):
            raise FeedlineError(
                f"{error}. Mend the file, or set `on_error: replace` to train on."
            ) from None
        records.blame(error)

    def _has_bad_piece_before(
        self, draw: Draw, buffer: BatchBuffer, work: Callable[[Sample, Draws, int], Any]
    ) -> bool:
        _, piece = self._pieces[draw.source].locate(draw.record)
        earlier = (draw._replace(record=draw.record - back) for back in range(1, piece + 1))
        return any(self._attempt(each, 0, buffer, work, []) is None for each in earlier)

    def _render(
        self,
        stage: Stage,
        size: Size,
        groups: Sequence[Group],
        rng: Generator,
        arrays: Arrays,
        sample: Sample,
        records: Draws,
        key: int,
    ) -> Any:
        """Paint the sample into the batch, and give its targets."""
        cache = self.store.cache
        generation = cache and cache.generation
        rows = arrays.begin()

        def pipeline_of(sample: Sample) -> Pipeline:
            classes = len(self.classes)
            return Pipeline(self.recipe, size, classes, self.store, sample, records.partner)

        if groups:  # validation's are made as training's are, beside its usual picture
            seed_generator(rng, key)
            targets = paint_crops(pipeline_of(sample._replace(training=True)), groups, rng, rows)
        if groups and sample.training:
            copy_first_crop(groups[0], rows)
        else:
            seed_generator(rng, key)
            pipeline = pipeline_of(sample)
            view = pipeline.run(stage.transforms, rng)
            view = view if self._keeps_size else pipeline.fit(view, rng)
            self.recipe.render(view, rows)
            targets = view.targets
        if cache and cache.generation != generation:  # what was read may have been replaced
            again = records.own()
            assert again is not None
            return self._render(stage, size, groups, rng, arrays, again, records, key)
        return targets


def _size_and_transforms(keys: StageKeys | CropKeys) -> dict[str, Any]:
    return {
        "size": keys.model_dump(include={"size"})["size"],
        "transforms": [
            {name: settings} if settings else name
            for name, settings in map(name_and_settings, keys.transforms or [])
        ],
    }
