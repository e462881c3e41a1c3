"""The data of any task on single images."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from math import prod
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from feedline.errors import FeedlineError, listing
from feedline.geometry.affine import Size
from feedline.geometry.picture_layer import PictureLayer
from feedline.geometry.tile import IMAGES
from feedline.geometry.view import Context, Targets, Transform, View
from feedline.loader.recipes.batch import Batch
from feedline.loader.recipes.recipe import Defaults, Recipe, Rows, Sample
from feedline.media.cache import PixelCache
from feedline.media.picture import Decoded, ImageFile, MediaStore, Picture
from feedline.order.hashing import key_of
from feedline.sources.record import Record
from feedline.sources.user_dataset import UserDataset, as_pixels, wanting
from feedline.targets.original import Original
from feedline.targets.pixels import PixelTarget
from feedline.targets.target import Target
from feedline.transforms import table
from feedline.transforms.mixing import Cutmix, Mixup
from feedline.transforms.spatial import Letterbox


class ImageRecipe(Recipe):
    """Pictures with labels of the kinds in `targets`. A subclass needs only that and `batch`."""

    batch: ClassVar[type[Batch]] = Batch  #: a dataclass with a field for each key of the targets
    #: Whether validation batches have `originals`, which lead back to each image's own pixels.
    keeps_originals: ClassVar[bool] = False
    #: Whether its pictures must be shown large, for what is drawn on them.
    is_detailed: ClassVar[bool] = True
    #: Transforms of its own, by name, besides the usual ones or in their place.
    own_transforms: ClassVar[Mapping[str, type]] = {}
    fit: ClassVar[Transform] = Letterbox()

    def __init_subclass__(cls) -> None:
        """Pictures may be mixed in the ways that all of the targets say how to follow."""
        _check_targets(cls)
        mixes = {
            name: transform
            for name, (transform, way) in table.MIXES.items()
            if all(getattr(kind, way) is not getattr(Target, way) for kind in cls.targets)
        }
        usual = table.CROPS | table.TURNS | table.COLOURS | table.FOR_STILLS | mixes
        cls.transforms = {**usual, **cls.own_transforms}

    def defaults(self, model: str | None) -> Defaults:
        return Defaults((224, 224), ["letterbox"], ["letterbox"])

    def draw_sample(self, picture: Image.Image, batch: Any, at: int, classes: Sequence[str]) -> str:
        """Draw on `picture`, which is `batch.images[at]` at another scale, and give a caption."""
        return ""

    def draw_prediction(
        self, picture: Image.Image, prediction: Mapping[str, Any], classes: Sequence[str]
    ) -> None:
        """Draw what the task's `predict` gave on `picture`, which is the image as it was."""

    def truth(self, sample: Sample, targets: Targets) -> Any:
        """What an original holds of the labels. By default their values, by key."""
        return {key: value for each in targets.values() for key, value in each.values().items()}

    def targets_of(self, sample: Sample, cache: PixelCache | None = None) -> dict[str, Any]:
        """The record's labels under the plan's classes, each by its first key."""
        if not sample.subset.source.is_labelled:
            blanks = {kind.names()[0]: kind.blank() for kind in self.targets}
            return {name: target for name, target in blanks.items() if target is not None}
        record, numbers = sample.record, sample.subset.class_numbers
        return {
            kind.names()[0]: kind.of(record, cache).renumbered(numbers) for kind in self.targets
        }

    def view(self, sample: Sample, store: MediaStore, context: Context) -> View:
        record = sample.record
        picture: Picture = (
            ImageFile(record.file, store, not sample.training, sample.subset.range)
            if record.file
            else Decoded(record.image)
        )
        size, targets = picture.header.size, self.targets_of(sample, store.cache)
        if self.keeps_originals and not sample.training:
            targets["original"] = Original(size, self.truth(sample, targets))
        if isinstance(sample.subset.source, UserDataset):  # a layout has clipped its labels
            targets = _clipped(targets, size, sample.subset.id(sample.index))
        return _view(picture, targets, context)

    def verify(self, sample: Sample, store: MediaStore) -> None:
        """Raise `BadRecordError` if the record is bad."""
        self.targets_of(sample, store.cache)
        if sample.record.file:
            ImageFile(sample.record.file, store).verify()

    def to_record(self, view: View, id_: str) -> Record:
        own = _labels(view, self.targets).values()
        values = {key: copy.copy(value) for each in own for key, value in each.values().items()}
        return Record(id_, view.render(), **values)

    def from_record(self, record: Record, before: View, classes: int) -> View:
        where = f"After a transform of yours, {record.id}"
        picture = Decoded(as_pixels(record.image, where))
        size, targets = picture.header.size, {}
        in_place = size == before.size
        for name, old in _labels(before, self.targets).items():
            with wanting(type(old), where):
                targets[name] = new = old.edited(*[getattr(record, key) for key in old.names()])
            for label in (each for each in new.classes() if not 0 <= each < classes):
                raise FeedlineError(f"{where} has label {label}, of {classes} classes.")
            in_place = in_place and old.is_where(new)
        targets = _clipped(targets, size, where)
        if in_place and "original" in before.targets:
            targets["original"] = before.targets["original"]
        return _view(picture, targets, before.context)._replace(mosaic=before.mosaic)

    def render(self, view: View, rows: Rows) -> dict[str, NDArray[Any]]:
        tile, painted = view.tiles[0], {}
        for name, layer in tile.layers.items():
            painted[name] = out = rows(name, *layer.form(view.size))
            if name == IMAGES and _is_worth_keeping(view):
                key = key_of(repr((tile.matrix, tile.window, view.size)))
                layer.picture.paint_once(key, view.paint, out)  # type: ignore[attr-defined]
            else:
                view.paint(out, name)
        return painted

    def collate(
        self,
        targets: Sequence[Targets],
        arrays: Mapping[str, NDArray[Any]],
        transforms: Sequence[Transform],
        classes: int,
        **common: Any,
    ) -> Batch:
        mixed = any(isinstance(transform, Mixup | Cutmix) for transform in transforms)
        declared = dict.fromkeys(field.name for field in fields(self.batch))
        values = declared | dict(arrays)
        for kind in self.targets:
            if (name := kind.names()[0]) in targets[0]:
                values |= kind.collate([each[name] for each in targets], classes, mixed)
        tensors = {name: _as_tensors(value) for name, value in values.items()}
        tensors[IMAGES] = tensors[IMAGES].movedim(-1, -3)
        if self.keeps_originals:
            tensors["originals"] = [each.get("original") for each in targets]
        if missing := [f"`{name}`" for name in tensors if name not in declared]:
            raise FeedlineError(
                f"{self.batch.__name__} has no field {listing(missing)}. Set "
                f"{type(self).__name__}.batch to a subclass of feedline.Batch that declares "
                "what it lacks, under `@dataclass(kw_only=True, eq=False)`."
            )
        return self.batch(**tensors | common)

    def sample_bytes(self, size: Size, transforms: Sequence[Transform]) -> int:
        painted = [kind for kind in self.targets if issubclass(kind, PixelTarget)]
        return prod(size) * (3 + sum(np.dtype(kind.dtype).itemsize for kind in painted))


def _check_targets(recipe: type[ImageRecipe]) -> None:
    kinds, where = recipe.targets, f"{recipe.__name__}.targets"
    if not isinstance(kinds, Sequence) or not all(
        isinstance(kind, type) and issubclass(kind, Target) for kind in kinds
    ):
        raise FeedlineError(f"{where} must be a tuple of subclasses of feedline.Target.")
    taken = {"id", "file", "image", "unused", "original", "originals"}
    taken |= {field.name for field in fields(Batch)} - {"crops"}
    for kind in kinds:
        if not is_dataclass(kind) or not kind.names():
            raise FeedlineError(
                f"{where}: {kind.__name__} must be a `@dataclass` with a field that has no default."
            )
        for key in sorted(taken.intersection(kind.names())):
            raise FeedlineError(f'{where}: "{key}" is in use; rename {kind.__name__}\'s field.')
        taken.update(kind.names())


def _view(picture: Picture, targets: dict[str, Any], context: Context) -> View:
    layers: dict[str, Any] = {IMAGES: PictureLayer(picture)}
    others = {}
    for name, target in targets.items():
        if isinstance(target, PixelTarget):
            layers[target.field or name] = target
        else:
            others[name] = target
    return View.of(picture.header.size, layers, others, context)


def _is_worth_keeping(view: View) -> bool:
    """At their full size, validation's photos would crowd training's out of the cache."""
    tile = view.tiles[0]
    if not getattr(tile.layers[IMAGES].picture, "exact", False):  # type: ignore[attr-defined]
        return False
    is_plain = len(view.tiles) == 1 and not view.effects and not tile.recolours
    return is_plain and prod(tile.size) > 4 * prod(view.size)


def _labels(view: View, kinds: Sequence[type[Target]]) -> dict[str, Any]:
    """The view's targets of these kinds, with those that are layers as painted so far."""
    found = {}
    for kind in kinds:
        name = kind.names()[0]
        if issubclass(kind, PixelTarget) and (field := kind.field or name) in view.layers:
            found[name] = view.layers[field].holding(view.render(field))
        elif name in view.targets:
            found[name] = view.targets[name]
    return found


def _clipped(targets: Targets, size: Size, where: str) -> dict[str, Any]:
    """The labels that the user's code gave, as they lie on a picture of `size`."""
    placed = {}
    for name, target in targets.items():
        if isinstance(target, PixelTarget) and not target.spans(size):
            raise FeedlineError(
                f'{where} has a "{name}" of {list(target.array.shape)} for an image of '
                f"{list(size)}; it may differ in size, but not in shape."
            )
        with wanting(type(target), where):
            placed[name] = target.on_picture(size)
    return placed


def _as_tensors(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_tensors(each) for each in value]
    return torch.from_numpy(value) if isinstance(value, np.ndarray) else value
