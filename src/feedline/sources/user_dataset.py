"""The user's own dataset as a source of a plan."""

import contextlib
import operator
from collections.abc import Mapping, Sequence, Sized
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from feedline.errors import FeedlineError
from feedline.media.image import Pixels, to_rgb
from feedline.order.hashing import key_of
from feedline.sources.record import Record
from feedline.sources.source import Source
from feedline.system.seeding import SeededDataset, own_generators


class UserDataset(Source[Record]):
    """Items are `(image, label)` or a dict of a record's fields. Ids are the items' numbers."""

    def __init__(self, dataset: Any, reference: str) -> None:
        self._dataset = SeededDataset(dataset)
        self._reference = reference
        if getattr(dataset, "classes", None) is None:
            raise FeedlineError(f'"{reference}" needs a `classes` attribute: the names, in order.')
        self.classes = [str(name) for name in dataset.classes]
        self.ids = Numbers(len(dataset))
        targets = getattr(dataset, "targets", None)  # as torchvision's datasets call their labels
        if isinstance(targets, Sized) and len(targets) == len(dataset):
            with contextlib.suppress(TypeError):  # they are something else, such as boxes
                self.labels = np.array([operator.index(label) for label in dataset.targets])
            if self.labels is not None:
                self._check(self.labels, f'The `targets` of "{reference}"')

    def __getitem__(self, index: int) -> Record:
        with own_generators():
            return self.draw(index, key_of("item", index))

    def draw(self, index: int, key: int) -> Record:
        where = f'Item {index} of "{self._reference}"'
        item = self._dataset.item(index, key)
        if isinstance(item, tuple | list) and len(item) == 2:
            image, target = item
            item = {
                "image": image,
                **(target if isinstance(target, Mapping) else {"label": target}),
            }
        if not isinstance(item, Mapping) or "image" not in item:
            raise FeedlineError(f'{where} must be (image, label) or a dict with an "image".')
        record = Record(str(index), as_pixels(item["image"], where))
        try:
            if "boxes" in item:
                record.boxes, record.labels = _boxes(item["boxes"], item["labels"])
                labels = record.labels
            else:
                record.label = operator.index(item["label"])
                labels = np.array([record.label])
        except (KeyError, TypeError, ValueError) as error:
            raise FeedlineError(
                f'{where} needs an integer "label", or xyxy "boxes" [n, 4] with integer "labels" '
                f"[n] ({error})."
            ) from error
        self._check(labels, where)
        return record

    def file(self, index: int) -> None:
        return None

    def _check(self, labels: NDArray[np.integer], where: str) -> None:
        for label in labels[(labels < 0) | (labels >= len(self.classes))]:
            raise FeedlineError(
                f"{where}: there is no class {label}. Labels count from 0 through the dataset's "
                f"{len(self.classes)} `classes`."
            )


def _boxes(given: Any, labels: Any) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    if (form := getattr(getattr(given, "format", None), "name", "XYXY")) != "XYXY":
        raise ValueError(f"the boxes are {form}")  # torchvision's BoundingBoxes say so themselves
    boxes, labels = np.asarray(given).astype(np.float32), np.asarray(labels)
    if not (boxes.size or labels.size):
        return np.empty((0, 4), np.float32), np.empty(0, np.int64)
    if labels.ndim != 1 or boxes.shape != (len(labels), 4):
        raise ValueError(f"they are {list(boxes.shape)} and {list(labels.shape)}")
    if not np.isfinite(boxes).all() or (boxes[:, 2:] < boxes[:, :2]).any():
        raise ValueError("a box is not finite, or ends before it begins")
    if (labels % 1).any():
        raise ValueError("a label is not a whole number")
    return boxes, labels.astype(np.int64)


class Numbers(Sequence[str]):
    """The ids "0", "1", …, without storing them."""

    def __init__(self, length: int) -> None:
        self._numbers = range(length)

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, at: Any) -> Any:
        found = self._numbers[at]
        return str(found) if isinstance(found, int) else [str(number) for number in found]


def as_pixels(image: Any, where: str) -> Pixels:
    """A Pillow image, a uint8 array [H, W, 3] or [H, W], or a uint8 tensor [C, H, W], as RGB."""
    if isinstance(image, Image.Image):
        return np.array(to_rgb(image))
    pixels = np.asarray(image)
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    elif pixels.ndim == 3 and not isinstance(image, np.ndarray) and len(pixels) in (1, 3):
        pixels = pixels.transpose(1, 2, 0)
    if (
        pixels.dtype != np.uint8
        or pixels.ndim != 3
        or pixels.shape[2] not in (1, 3)
        or not pixels.size
    ):
        raise FeedlineError(
            f"{where} has an image of {pixels.dtype} {list(np.shape(image))}. Give a Pillow image "
            "or uint8 [H, W, 3]; feedline converts and normalises it later."
        )
    return np.ascontiguousarray(pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels)
