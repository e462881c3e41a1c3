"""From what the user gave to the images, videos and arrays in it."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from feedline.errors import BadRecordError, FeedlineError
from feedline.media.image import Pixels
from feedline.sources.files.listing import IMAGE_SUFFIXES, walk
from feedline.sources.layouts.videos.sequences import VIDEO_SUFFIXES, natural, video_file
from feedline.sources.user_dataset import as_pixels
from feedline.storage import tree
from feedline.storage.path import StoragePath, absolute, enter
from feedline.storage.patterns import is_pattern

_MEDIA = IMAGE_SUFFIXES + VIDEO_SUFFIXES


class Input(NamedTuple):
    """An image file, a video file or an array."""

    file: str | None
    name: str = ""  #: under what was given
    frames: int | None = None  #: of a video
    array: Pixels | None = None
    id: str | None = None  #: of a table's row or a shard's record
    fault: str | None = None

    @property
    def length(self) -> int:
        return 0 if self.fault else self.frames or 1


def located(given: str | os.PathLike[str]) -> Path:
    """Ready to be read. A path on a mounted disk stays as it was written."""
    path = absolute(given)
    if not (path.name.lower().endswith(_MEDIA) and path.is_file()):
        path = enter(path)
    if not (path.exists() or is_pattern(path)):
        raise FeedlineError(f"{path if not tree.is_local(str(path)) else given} does not exist.")
    return StoragePath(given).expanduser() if tree.is_local(str(path)) else path


def expand(given: Any, number: int, options: dict[str, Any]) -> Iterator[Input]:
    """`given` is a `located` path or an image. `options` are the keys of a table or of shards."""
    if not isinstance(given, Path):
        yield Input(None, array=as_pixels(given, f"Input {number}"))
    elif not given.is_dir():
        yield _file(str(given), given.name)
    elif names := sorted(walk(given, _MEDIA), key=natural):
        yield from (_file(str(given / name), name) for name in names)
    else:
        raise FeedlineError(f"{given} has no images or videos.")


def _file(file: str, name: str) -> Input:
    if tree.is_local(file) and not os.access(file, os.R_OK):
        return Input(file, fault="it cannot be read")
    try:
        is_video = file.lower().endswith(VIDEO_SUFFIXES)
        return Input(file, name, len(video_file(file)) if is_video else None)
    except BadRecordError as error:
        return Input(file, fault=error.reason)
