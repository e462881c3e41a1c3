"""What the tasks on single images share."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np

from feedline.errors import FeedlineError
from feedline.media.picture import Decoded, ImageFile, Picture, Store
from feedline.recipes.recipe import Recipe, Rows
from feedline.sources.record import Record
from feedline.sources.user_dataset import as_pixels
from feedline.transforms.affine import Size
from feedline.transforms.colour import ColorJitter, Hsv
from feedline.transforms.erase import RandomErase
from feedline.transforms.geometry import CenterCrop, Flip, Letterbox, RandomResizedCrop, Resize
from feedline.transforms.trivial_augment import TrivialAugment
from feedline.transforms.view import View


class StillRecipe(Recipe):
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

    def verify(self, record: Record, store: Store) -> None:
        picture_of(record, store).verify()

    def to_record(self, view: View, original: Record) -> Record:
        return Record(original.id, view.render(), **self.record_fields(view.marks))

    def from_record(self, record: Record, before: View) -> View:
        picture = Decoded(as_pixels(record.image, f"After a transform of yours, {record.id}"))
        marks = self.changed_marks(record, picture.header.size, before)
        return View.of(picture, marks, before.context)

    def render(self, view: View, rows: Rows) -> None:
        view.paint(rows("images", (*view.size, 3), np.uint8))

    @abstractmethod
    def record_fields(self, marks: Any) -> dict[str, Any]:
        """The marks as fields of a `Record`."""

    @abstractmethod
    def changed_marks(self, record: Record, size: Size, before: View) -> Any:
        """The marks of a record of `size` that the user's transform made of `before`."""


def picture_of(record: Record, store: Store) -> Picture:
    return ImageFile(record.file, store) if record.file else Decoded(record.image)


def require_classes(id_: str, labels: Iterable[int], classes: int) -> None:
    for label in labels:
        if not 0 <= label < classes:
            raise FeedlineError(
                f"After a transform of yours, {id_} has label {label}, of {classes} classes."
            )
