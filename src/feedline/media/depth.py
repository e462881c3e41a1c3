"""Depth maps, stored as a zip of OpenEXR files."""

import io
import zipfile
from functools import partial
from pathlib import PurePosixPath
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.errors import BadRecordError, FeedlineError
from feedline.media.files import retrying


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
    data = retrying(partial(_member, name), archive)
    try:
        depth = reader.File(io.BytesIO(data), separate_channels=True).channels()["Z"].pixels
    except MemoryError:
        raise
    except Exception as error:
        raise BadRecordError(archive, f"{name} is not an OpenEXR file with a channel Z") from error
    return np.where(np.isfinite(depth) & (depth > 0), depth, 0)


def _member(name: str, archive: str) -> bytes:
    try:
        with zipfile.ZipFile(archive) as members:
            # Zipping a folder puts its name in front of every member's.
            found = next((m for m in members.namelist() if PurePosixPath(m).name == name), name)
            return members.read(found)
    except (OSError, MemoryError):
        raise
    except Exception as error:
        raise BadRecordError(archive, f"{name} cannot be unpacked ({error})") from error
