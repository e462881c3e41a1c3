"""The user's own dataset as a source of a plan."""

import contextlib
import operator
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from feedline.errors import BadRecordError, FeedlineError, listing
from feedline.media.image import Pixels, to_rgb
from feedline.order.hashing import key_of
from feedline.sources.record import Record
from feedline.sources.source import Source
from feedline.storage.items import file_of
from feedline.system.seeding import SeededDataset, own_generators
from feedline.targets.target import Target


class UserDataset(Source[Record]):
    """Items are `(image, target)` or dicts with the keys of `kinds`. Ids are the items' numbers.

    An image may be a path, a URL or encoded bytes, and is then decoded like a layout's file.
    """

    def __init__(self, dataset: Any, reference: str, kinds: Sequence[type[Target]]) -> None:
        self._dataset = SeededDataset(dataset)
        self._reference, self._kinds = reference, kinds
        self._keys = [key for kind in kinds for key in kind.names()]
        classes = getattr(dataset, "classes", None)
        if classes is None and any(kind.has_classes for kind in kinds):
            raise FeedlineError(f'"{reference}" needs a `classes` attribute: the names, in order.')
        self.classes = [] if classes is None else [str(name) for name in classes]
        self.ids = Numbers(len(dataset))
        targets = getattr(dataset, "targets", None)  # as torchvision's datasets call their labels
        has_one = self.classes and "targets" not in self._keys
        if has_one and isinstance(targets, Sized) and len(targets) == len(dataset):
            with contextlib.suppress(TypeError):  # they are something else, such as boxes
                self.labels = np.array([operator.index(label) for label in dataset.targets])
            if self.labels is not None:
                self._check(self.labels, f'The `targets` of "{reference}"')

    @property
    def dataset(self) -> Any:
        return self._dataset.dataset

    def __getitem__(self, index: int) -> Record:
        with own_generators():
            return self.draw(index, key_of("item", index))

    def draw(self, index: int, key: int) -> Record:
        where = self._where(index)
        item = self._item(index, key)
        if file := file_of(item["image"], where):
            record, item = Record(str(index), file=file), {**item, "image": file}
        else:
            record = Record(str(index), as_pixels(item["image"], where))
        for kind in self._kinds:
            with wanting(kind, where):
                target = kind.of_item(item)
            self._check(np.array(target.classes()), where)
            for name, value in target.values().items():
                setattr(record, name, value)
        record.unused = tuple(str(key) for key in item if key not in ("image", *self._keys))
        return record

    @cached_property
    def names_files(self) -> bool:
        """Whether its items hold paths or encoded bytes, going by the first."""
        try:
            return self[0].file is not None
        except BadRecordError:  # of a mask's file
            return True

    def file(self, index: int) -> None:
        return None

    def files(self, index: int, key: int) -> Sequence[str]:
        if not self.names_files:
            return []
        item = self._item(index, key)
        given = (item.get(name) for name in ("image", "mask"))
        files = (file_of(each, "") for each in given if isinstance(each, str | os.PathLike))
        return [file for file in files if file]

    def _where(self, index: int) -> str:
        return f'Item {index} of "{self._reference}"'

    def _item(self, index: int, key: int) -> Mapping[str, Any]:
        item = self._dataset.item(index, key)
        if not isinstance(item, tuple | list | Mapping):
            item = {"image": item}
        elif isinstance(item, tuple | list) and len(item) == 2:
            image, target = item
            item = {"image": image}
            item |= target if isinstance(target, Mapping) else dict.fromkeys(self._keys[:1], target)
        if not isinstance(item, Mapping) or "image" not in item:
            raise FeedlineError(
                f'{self._where(index)} must be (image, label) or a dict with an "image".'
            )
        return item

    def _check(self, labels: NDArray[np.integer], where: str) -> None:
        for label in labels[(labels < 0) | (labels >= len(self.classes))]:
            raise FeedlineError(
                f"{where}: there is no class {label}. Labels count from 0 through the dataset's "
                f"{len(self.classes)} `classes`."
            )


def unused_message(keys: Iterable[str]) -> str:
    quoted = listing(f'"{key}"' for key in keys)
    return f"its items have {quoted}, which the task does not use and batches will not have."


@contextlib.contextmanager
def wanting(kind: type[Target], where: str) -> Iterator[None]:
    """Say what the kind needs, if what the user's code gave is not that."""
    try:
        yield
    except FeedlineError:
        raise
    except (KeyError, AttributeError, TypeError, ValueError) as error:
        needs = kind.needs or listing(f'"{key}"' for key in kind.names())
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        raise FeedlineError(f"{where} needs {needs} ({reason}).") from error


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
