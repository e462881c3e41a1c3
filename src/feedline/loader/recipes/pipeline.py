"""Running a stage's transforms over one record."""

from collections.abc import Callable, Sequence
from typing import Any

from numpy.random import Generator

from feedline.geometry.affine import Size
from feedline.geometry.view import Transform, View
from feedline.loader.recipes.recipe import Recipe, Sample
from feedline.media.picture import MediaStore


class Pipeline:
    """The `Context` of one record's view. `partners` draws further records from the mixture."""

    def __init__(
        self,
        recipe: Recipe,
        size: Size,
        classes: int,
        store: MediaStore,
        sample: Sample,
        partners: Callable[[], Sample],
    ) -> None:
        self.size = size
        self._recipe, self._classes, self._store = recipe, classes, store
        self._sample, self._partners = sample, partners
        self._done: list[Transform] = []

    def run(self, transforms: Sequence[Any], rng: Generator) -> View:
        sample = self._sample
        if self._recipe.chooser:
            choose, *transforms = transforms
            piece = None if sample.training else sample.piece
            sample = sample._replace(choice=choose(sample.record, piece, rng))
            self._done.append(choose)  # a partner's frames are chosen too
        view = self._recipe.view(sample, self._store, self)
        for transform in transforms:
            view = transform(view, rng)
            self._done.append(transform)
        return view

    def at_size(self, size: Size) -> "Pipeline":
        """The context of the same record's crops of another `size`."""
        return Pipeline(
            self._recipe, size, self._classes, self._store, self._sample, self._partners
        )

    def fit(self, view: View, rng: Generator) -> View:
        return view if view.size == self.size else self._recipe.fit(view, rng)

    def partner(self, rng: Generator) -> View:
        return self._next().run(self._done, rng)

    def raw_partner(self) -> View:
        other = self._next()
        return self._recipe.view(other._sample, self._store, other)

    def to_record(self, view: View) -> Any:
        return self._recipe.to_record(view, self._sample.record.id)

    def from_record(self, record: Any, before: View) -> View:
        return self._recipe.from_record(record, before, self._classes)

    def _next(self) -> "Pipeline":
        shared = self._recipe, self.size, self._classes, self._store
        return Pipeline(*shared, self._partners(), self._partners)
