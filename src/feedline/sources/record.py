"""One image and its annotations."""

import numpy as np
from numpy.typing import NDArray

from feedline.media.image import read_image


class Record:
    """A still image with a class (`label`) or with boxes (`boxes` and `labels`).

    Give either `image` or the `file` to read it from; a file is decoded on first use.
    """

    def __init__(
        self,
        id: str,
        image: NDArray[np.uint8] | None = None,
        *,
        file: str | None = None,
        label: int | None = None,
        boxes: NDArray[np.float32] | None = None,
        labels: NDArray[np.int64] | None = None,
    ) -> None:
        self.id = id  #: the path under the source
        self.file = file  #: where the pixels are, until `image` is assigned
        self.label = label
        self.boxes = boxes  #: [n, 4], xyxy in pixels of the upright image
        self.labels = labels  #: [n]
        self._image = image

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

    def __repr__(self) -> str:
        return f"Record({self.id!r})"
