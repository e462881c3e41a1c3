"""Depth maps, stored as a zip of OpenEXR files."""

import errno
import io
import zipfile
from functools import partial
from pathlib import PurePosixPath
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.errors import BadRecordError, FeedlineError
from feedline.media.image import require_enough_bytes, require_sane_size
from feedline.storage.files import confirmed, open_file


def openexr(file: str) -> ModuleType:
    """The reader, or a message that `file` needs it."""
    try:
        import OpenEXR
    except ImportError:
        raise FeedlineError(
            f"{file} holds depth maps, which need the extra feedline[exr]: pip install OpenEXR"
        ) from None
    return OpenEXR


def read_depth(archive: str, frame: int) -> NDArray[Any]:
    """[h, w], channel Z in its stored float type; 0 where it is not positive and finite."""
    name = f"{frame:05d}.exr"
    reader = openexr(archive)
    data = confirmed(partial(_member, name), archive)
    try:
        for part in reader.File(io.BytesIO(data), header_only=True).parts:
            (x0, y0), (x1, y1) = (corner.tolist() for corner in part.header["dataWindow"])
            require_sane_size(y1 - y0 + 1, x1 - x0 + 1, archive)
            require_enough_bytes(y1 - y0 + 1, x1 - x0 + 1, data, archive)
        depth = reader.File(io.BytesIO(data), separate_channels=True).channels()["Z"].pixels
    except (MemoryError, BadRecordError):
        raise
    except Exception as error:
        raise BadRecordError(archive, f"{name} is not an OpenEXR file with a channel Z") from error
    return np.where(np.isfinite(depth) & (depth > 0), depth, 0)


def _member(name: str, archive: str) -> bytes:
    try:
        with open_file(archive) as stream, zipfile.ZipFile(stream) as members:
            # Zipping a folder puts its name in front of every member's.
            found = next((m for m in members.namelist() if PurePosixPath(m).name == name), name)
            return members.read(found)
    except (MemoryError, FeedlineError):
        raise
    except Exception as error:
        # A damaged offset fails a seek, and damaged bzip2 data is an `OSError` without a number.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        raise BadRecordError(archive, f"{name} cannot be unpacked ({error})") from error
