"""The user's own dataset as a source of a plan."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from feedline.errors import FeedlineError
from feedline.media.image import Pixels
from feedline.sources.record import Record
from feedline.sources.source import Source
from feedline.system.seeding import SeededDataset


class UserDataset(Source[Record]):
    """Items are `(image, label)` or a dict of a record's fields. Ids are the items' numbers."""

    def __init__(self, dataset: Any, reference: str) -> None:
        self._dataset = SeededDataset(dataset)
        self._reference = reference
        if getattr(dataset, "classes", None) is None:
            raise FeedlineError(f'"{reference}" needs a `classes` attribute: the names, in order.')
        self.classes = [str(name) for name in dataset.classes]
        self.ids = Numbers(len(dataset))
        targets = getattr(dataset, "targets", ())  # as torchvision's datasets call their labels
        if len(targets) == len(dataset) > 0 and np.ndim(targets[0]) == 0:
            labels = np.asarray(targets)
            self.labels = labels if labels.dtype.kind in "iu" else None

    def __getitem__(self, index: int) -> Record:
        return self._record(index, self._dataset.dataset[index])

    def draw(self, index: int, key: int) -> Record:
        return self._record(index, self._dataset.item(index, key))

    def file(self, index: int) -> None:
        return None

    def _record(self, index: int, item: Any) -> Record:
        where = f'Item {index} of "{self._reference}"'
        if isinstance(item, tuple | list) and len(item) == 2:
            item = {"image": item[0], "label": item[1]}
        if not isinstance(item, Mapping) or "image" not in item:
            raise FeedlineError(f'{where} must be (image, label) or a dict with an "image".')
        record = Record(str(index), as_pixels(item["image"], where))
        try:
            if "boxes" in item:
                record.boxes = np.array(np.asarray(item["boxes"]), np.float32).reshape(-1, 4)
                record.labels = np.array(np.asarray(item["labels"]), np.int64).reshape(
                    len(record.boxes)
                )
                labels = record.labels.tolist()
            else:
                record.label = int(item["label"])
                labels = [record.label]
        except (KeyError, TypeError, ValueError) as error:
            raise FeedlineError(
                f'{where} needs an integer "label", or "boxes" [n, 4] with "labels" [n] ({error}).'
            ) from error
        for label in labels:
            if not 0 <= label < len(self.classes):
                raise FeedlineError(f"{where} has label {label}, of {len(self.classes)} classes.")
        return record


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
        return np.array(image.convert("RGB"))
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
