"""One image and its annotations."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from feedline.media.cache import PixelCache
from feedline.media.image import read_image
from feedline.media.object_masks import ObjectMasks, paste


class StoredMask(Protocol):
    """A mask that is still in a file, or still outlines."""

    def read(self, cache: PixelCache | None) -> NDArray[np.uint8]:
        """[h, w], upright: the source's class numbers, and 255 to ignore. Not to be written to."""


class Record:
    """A still image with its annotations, which are its other `fields`.

    Give either `image` or the `file` to read it from; a file is decoded on first use.
    """

    label: int | None = None
    boxes: NDArray[np.float32] | None = None  #: [n, 4], xyxy in pixels of the upright image
    labels: NDArray[np.int64] | None = None  #: [n]
    keypoints: NDArray[np.float32] | None = None  #: [n, K, 3]: x, y and COCO's visibility
    stored_masks: ObjectMasks | None = None  #: the objects' outlines, until `masks` is assigned
    outlined: NDArray[np.bool] | None = None  #: [n], where only some objects have an outline
    captions: list[str] | None = None
    stored_mask: StoredMask | None = None  #: where the mask is, until `mask` is assigned
    unused: tuple[str, ...] = ()  #: the keys of a dataset's item that the task has no use for
    _mask: NDArray[np.uint8] | None = None
    _masks: NDArray[np.bool] | None = None

    def __init__(
        self,
        id: str,
        image: NDArray[np.uint8] | None = None,
        *,
        file: str | None = None,
        **fields: Any,
    ) -> None:
        self.id = id  #: the path under the source
        self.file = file  #: where the pixels are, until `image` is assigned
        self._image = image
        for name, value in fields.items():
            setattr(self, name, value)

    @property
    def image(self) -> NDArray[np.uint8]:
        """[H, W, 3], RGB, upright."""
        if self._image is None:
            assert self.file is not None
            self._image = read_image(self.file)
        return self._image

    @image.setter
    def image(self, image: NDArray[np.uint8]) -> None:
        self._image, self.file = image, None

    @property
    def mask(self) -> NDArray[np.uint8] | None:
        """[h, w] at the size it is stored, spanning the image: class numbers, and 255 to ignore."""
        if self._mask is None and self.stored_mask is not None:
            self._mask = np.array(self.stored_mask.read(None))
        return self._mask

    @mask.setter
    def mask(self, mask: NDArray[np.uint8] | None) -> None:
        self._mask, self.stored_mask = mask, None

    @property
    def masks(self) -> NDArray[np.bool] | None:
        """[n, H, W], one for each of `labels`."""
        if self._masks is None and self.stored_masks is not None and self.labels is not None:
            cutouts = map(self.stored_masks.cutout, range(len(self.labels)))
            blank = np.zeros((len(self.labels), *self.stored_masks.size), np.bool)
            self._masks = paste(cutouts, blank)
        return self._masks

    @masks.setter
    def masks(self, masks: NDArray[np.bool] | None) -> None:
        self._masks, self.stored_masks = masks, None

    def __repr__(self) -> str:
        return f"Record({self.id!r})"
