"""Optical flow in Middlebury's `.flo` format."""

import struct

import numpy as np
from numpy.typing import NDArray

from feedline.errors import BadRecordError
from feedline.storage.files import read_bytes

_HEADER = struct.Struct("<fii")  # magic, width, height
_MAGIC = 202021.25
_LARGEST = 1e9  # a component beyond it means unknown


def read_flow(file: str) -> NDArray[np.float32]:
    """[h, w, 2]: (u, v), right and down, in the file's own pixels. Unknown vectors are 0."""
    data = read_bytes(file)
    magic, width, height = _HEADER.unpack_from(data.ljust(_HEADER.size, b"\0"))
    if magic != _MAGIC:
        raise BadRecordError(file, "it is not a Middlebury .flo file")
    if min(width, height) < 1 or len(data) != _HEADER.size + 8 * width * height:
        raise BadRecordError(
            file, f"its {len(data):,} bytes do not hold {width} × {height} vectors, as it claims"
        )
    flow = np.frombuffer(data, "<f4", offset=_HEADER.size).reshape(height, width, 2)
    if flow.min() >= -_LARGEST and flow.max() <= _LARGEST:
        return flow
    return np.where((np.abs(flow) <= _LARGEST).all(axis=2, keepdims=True), flow, np.float32(0))
