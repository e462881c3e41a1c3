"""Opening video files and folders of frames, each remembered per process until it changes."""

import re
from functools import lru_cache, partial

from feedline.errors import BadRecordError
from feedline.media.frames import ImageFrames
from feedline.media.video import VideoFrames
from feedline.media.video_index import VideoIndex, index_video
from feedline.sources.files.listing import IMAGE_SUFFIXES, clean_name
from feedline.sources.indexing.index import Watch, stored_index
from feedline.storage.files import file_key
from feedline.storage.index import Index
from feedline.storage.tree import entries

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts"),
    *(".wmv", ".flv", ".3gp", ".ogv", ".mxf", ".y4m"),
)
REMEMBERED = 256  # entries per memo; a forgotten one costs a listing, or the read of a small index
_DIGITS = re.compile(r"([0-9]+)")


def natural(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts 2.jpg before 10.jpg."""
    parts = _DIGITS.split(clean_name(name))
    return [int(part) if at % 2 else part.lower() for at, part in enumerate(parts)], name


def natural_files(folder: str, suffixes: tuple[str, ...]) -> list[str]:
    """The paths of the visible files with these suffixes directly in `folder`, in natural order."""
    return _natural_files(folder, file_key(folder), suffixes)


def frame_folder(folder: str) -> ImageFrames:
    return _frame_folder(folder, file_key(folder))


def video_file(file: str) -> VideoFrames:
    """The first call for a file decodes all of it. Raises `BadRecordError` if that fails."""
    video = _video_file(file, file_key(file))
    if isinstance(video, str):
        raise BadRecordError(file, video)
    return video


@lru_cache(REMEMBERED)
def _natural_files(folder: str, key: int, suffixes: tuple[str, ...]) -> list[str]:
    found = (entry for entry in entries(folder) if entry.name.lower().endswith(suffixes))
    return [entry.path for entry in sorted(found, key=lambda entry: natural(entry.name))]


@lru_cache(REMEMBERED)
def _frame_folder(folder: str, key: int) -> ImageFrames:
    if not (files := natural_files(folder, IMAGE_SUFFIXES)):
        raise BadRecordError(folder, "it has no frames")
    return ImageFrames(files)


@lru_cache(REMEMBERED)
def _video_file(file: str, key: int) -> VideoFrames | str:
    """The video, or what is wrong with it."""
    import av

    index = stored_index(("video", file, av.__version__), partial(_scan, file))
    if "fault" in index.facts:
        return str(index.facts["fault"])
    arrays = (index[name] for name in ("packets", "checksums", "starts"))
    return VideoFrames(file, key, VideoIndex._make([*index.facts["shape"], *arrays]))


def _scan(file: str, watch: Watch) -> Index:
    watch(file)
    try:
        *shape, packets, checksums, starts = index_video(file)
    except BadRecordError as error:
        return Index({"fault": error.reason})
    return Index({"shape": shape}, packets=packets, checksums=checksums, starts=starts)
