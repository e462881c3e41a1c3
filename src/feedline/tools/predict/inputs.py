"""From what the user gave to the images, videos and arrays in it."""

import logging
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from feedline.errors import BadRecordError, FeedlineError, listing
from feedline.media.deep import Range, is_deep_grey, to_bytes
from feedline.media.image import Pixels
from feedline.sources.files.listing import IMAGE_SUFFIXES, walk
from feedline.sources.layouts.shards.webdataset import WebDataset
from feedline.sources.layouts.tables.image_table import WITHOUT_IMAGE, WITHOUT_VIDEO
from feedline.sources.layouts.tables.unlabelled import is_table, open_rows
from feedline.sources.layouts.videos.sequences import VIDEO_SUFFIXES, natural, video_file
from feedline.sources.source import Source
from feedline.sources.user_dataset import as_pixels
from feedline.storage import tree
from feedline.storage.path import StoragePath, absolute, enter
from feedline.storage.patterns import is_pattern

log = logging.getLogger("feedline")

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
    def place(self) -> dict[str, Any]:
        """What a result says of where it came from."""
        place = {"file": self.file and str(self.file), "id": self.id}
        return {key: value for key, value in place.items() if value is not None}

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


def expand(
    given: Any, number: int, range: Range | None, options: dict[str, Any]
) -> Iterator[Input]:
    """`given` is a `located` path or an image. `options` are a table's `images` and `columns`."""
    if not isinstance(given, Path):
        if range and isinstance(given, Image.Image) and is_deep_grey(given):
            given = to_bytes(np.asarray(given), range)
        yield Input(None, array=as_pixels(given, f"Input {number}"))
        return
    is_media = given.name.lower().endswith(_MEDIA) and not given.is_dir()
    if given.is_dir() and not options and (names := sorted(walk(given, _MEDIA), key=natural)):
        yield from (_file(str(given / name), name) for name in names)
    elif not is_media and (source := _records(absolute(given), **options)) is not None:
        yield from inputs_of(source)
    elif options:
        raise FeedlineError(f"`{listing(options)}` is for tables or shards; {given} is neither.")
    elif is_pattern(given):
        raise FeedlineError(f"{given} names no shards. For images, give their folder.")
    elif not given.is_dir():
        yield _file(str(given), given.name)
    else:
        raise FeedlineError(f"{given} has no images or videos.")


def _records(path: Path, images: Any = None, columns: Any = None) -> Source[Any] | None:
    """All of a table or of shards, whatever their labels."""
    if is_table(path):
        return open_rows(path, images, columns)
    if images or not WebDataset.recognises_with(path, {"columns": columns} if columns else {}):
        return None
    return WebDataset(path, None, {**(columns or {}), "label": None})


def inputs_of(source: Source[Any], noun: str = "image") -> Iterator[Input]:
    yield from (Input(source.file(at), id_, id=id_) for at, id_ in enumerate(source.ids))
    for kind, file, line, detail in source.notes:
        if kind in (WITHOUT_IMAGE, WITHOUT_VIDEO):
            where = f"{file}, line {line}" if line else file
            yield Input(detail, id=detail, fault=f"no {noun} was found for it ({where})")
    for kind, count in Counter(note.kind for note in source.notes).items():
        if kind not in (WITHOUT_IMAGE, WITHOUT_VIDEO):
            log.warning("%s: %s.", kind.capitalize(), f"{count:,}")


def _file(file: str, name: str) -> Input:
    if tree.is_local(file) and not os.access(file, os.R_OK):
        return Input(file, fault="it cannot be read")
    try:
        is_video = file.lower().endswith(VIDEO_SUFFIXES)
        return Input(file, name, len(video_file(file)) if is_video else None)
    except BadRecordError as error:
        return Input(file, fault=error.reason)
