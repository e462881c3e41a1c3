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
        store: MediaStore,
        sample: Sample,
        partners: Callable[[], Sample],
    ) -> None:
        self.size = size
        self._recipe, self._store, self._sample, self._partners = recipe, store, sample, partners
        self._done: list[Transform] = []

    def run(self, transforms: Sequence[Transform], rng: Generator) -> View:
        view = self._recipe.view(self._sample, self._store, self)
        for transform in transforms:
            view = transform(view, rng)
            self._done.append(transform)
        return view

    def fit(self, view: View, rng: Generator) -> View:
        return view if view.size == self.size else self._recipe.fit(view, rng)

    def partner(self, rng: Generator) -> View:
        return self._next().run(self._done, rng)

    def raw_partner(self) -> View:
        other = self._next()
        return self._recipe.view(other._sample, self._store, other)

    def to_record(self, view: View) -> Any:
        return self._recipe.to_record(view, self._sample.record)

    def from_record(self, record: Any, before: View) -> View:
        return self._recipe.from_record(record, before)

    def _next(self) -> "Pipeline":
        return Pipeline(self._recipe, self.size, self._store, self._partners(), self._partners)
