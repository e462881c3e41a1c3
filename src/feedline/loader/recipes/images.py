"""What the tasks on single images share."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from math import prod
from typing import Any, ClassVar

import numpy as np

from feedline.errors import FeedlineError
from feedline.geometry.affine import Size
from feedline.geometry.view import View
from feedline.loader.recipes.recipe import Recipe, Rows
from feedline.media.picture import Decoded, ImageFile, MediaStore, Picture
from feedline.order.hashing import key_of
from feedline.sources.record import Record
from feedline.sources.user_dataset import as_pixels
from feedline.transforms.colour import ColorJitter, Hsv
from feedline.transforms.erase import RandomErase
from feedline.transforms.spatial import CenterCrop, Flip, Letterbox, RandomResizedCrop, Resize
from feedline.transforms.trivial_augment import TrivialAugment


class ImageRecipe(Recipe):
    transforms: ClassVar[Mapping[str, type]] = {
        "resize": Resize,
        "center_crop": CenterCrop,
        "random_resized_crop": RandomResizedCrop,
        "letterbox": Letterbox,
        "flip": Flip,
        "hsv": Hsv,
        "color_jitter": ColorJitter,
        "random_erase": RandomErase,
        "trivial_augment": TrivialAugment,
    }

    def verify(self, record: Record, store: MediaStore) -> None:
        picture_of(record, store).verify()

    def to_record(self, view: View, original: Record) -> Record:
        return Record(original.id, view.render(), **self.record_fields(view.marks))

    def from_record(self, record: Record, before: View) -> View:
        picture = Decoded(as_pixels(record.image, f"After a transform of yours, {record.id}"))
        marks = self.changed_marks(record, picture.header.size, before)
        return View.of(picture, marks, before.context)

    def render(self, view: View, rows: Rows) -> None:
        out = rows("images", (*view.size, 3), np.uint8)
        picture, matrix, window, recolours = view.tiles[0]
        is_plain = len(view.tiles) == 1 and not view.effects and not recolours
        is_large = prod(picture.header.size) > 4 * prod(view.size)
        if isinstance(picture, ImageFile) and picture.exact and is_plain and is_large:
            # At their full size, validation's photos would crowd training's out of the cache.
            picture.paint_once(key_of(repr((matrix, window, view.size))), view.paint, out)
        else:
            view.paint(out)

    @abstractmethod
    def record_fields(self, marks: Any) -> dict[str, Any]:
        """The marks as fields of a `Record`."""

    @abstractmethod
    def changed_marks(self, record: Record, size: Size, before: View) -> Any:
        """The marks of a record of `size` that the user's transform made of `before`."""


def picture_of(record: Record, store: MediaStore, exact: bool = False) -> Picture:
    return ImageFile(record.file, store, exact) if record.file else Decoded(record.image)


def require_classes(id_: str, labels: Iterable[int], classes: int) -> None:
    for label in labels:
        if not 0 <= label < classes:
            raise FeedlineError(
                f"After a transform of yours, {id_} has label {label}, of {classes} classes."
            )
