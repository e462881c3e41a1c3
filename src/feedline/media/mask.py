"""Masks of holes, stored as images."""

import numpy as np
from numpy.typing import NDArray

from feedline.media.image import loaded, parse_header
from feedline.storage.files import read_bytes


def read_mask(file: str) -> NDArray[np.bool_]:
    """[h, w], true where the value or palette index is not zero, and not wholly transparent."""
    data = read_bytes(file)
    parse_header(data, file)  # refuses a huge image before it is decoded
    with loaded(data, file) as image:
        set_ = np.atleast_3d(np.asarray(image) != 0)
        if image.mode in ("LA", "RGBA"):
            return set_[..., :-1].any(axis=2) & set_[..., -1]
        return set_.any(axis=2)  # type: ignore[return-value]
