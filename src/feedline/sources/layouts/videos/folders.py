"""One folder of videos per class, with or without a folder per split above or below them."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from feedline.errors import FeedlineError
from feedline.sources.files.listing import (
    IMAGE_SUFFIXES,
    PLAIN_WORDS,
    clean_name,
    glance,
    nested_split_of,
    nested_splits,
    split_folders,
    split_in,
    stem,
    subfolders,
    words,
)
from feedline.sources.files.memory import remembered
from feedline.sources.indexing.index import Watch, stored_index
from feedline.sources.indexing.packed import pack_labels
from feedline.sources.layouts.videos.labelled import LabelledVideos
from feedline.sources.layouts.videos.layout import find_videos
from feedline.sources.layouts.videos.sequences import VIDEO_SUFFIXES
from feedline.sources.source import Note
from feedline.storage.index import Index

#: The words of folders that hold videos of any class, as videos/ and part_1/ do.
_NO_CLASS = {
    *PLAIN_WORDS,
    *("video", "videos", "clips", "frames", "rawframes", "jpeg"),
    *("unknown", "unlabeled", "unlabelled", "unsorted", "all"),
}


class VideoFolders(LabelledVideos):
    format = "folders"
    looks_like = "a folder of videos or of frame folders per class, with or without train/ and val/"

    def __init__(self, path: Path, split: str | None) -> None:
        arguments = (path, split, _top(path, split), _top(path, _main_split(path)))
        self._attach(stored_index(("video folders", *arguments), partial(_scan, *arguments)))

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return bool(_classes(_top(path, _main_split(path))))

    @classmethod
    def root_among(cls, levels: Sequence[Path]) -> Path:
        return max(levels, key=lambda at: (len(_splits(at)), cls.has_several(at)))

    @classmethod
    def splits(cls, path: Path) -> list[str]:
        return list(_splits(path)) or nested_splits(path, VIDEO_SUFFIXES + IMAGE_SUFFIXES)

    @classmethod
    def has_labels(cls, path: Path, split: str) -> bool:
        return bool(_classes(_top(path, split)))

    @classmethod
    def is_evident(cls, path: Path) -> bool:
        """Videos without labels are often kept in several folders too."""
        return False

    @classmethod
    def has_several(cls, path: Path) -> bool:
        """Whether it has two classes or more."""
        return len(_classes(_top(path, _main_split(path)))) > 1

    @classmethod
    def class_of(cls, path: Path) -> dict[str, str]:
        """For some of the training videos, by their names with and without a suffix."""
        found: dict[str, set[str]] = {}
        for video in _some_videos(_top(path, _main_split(path))):
            name = clean_name(video.rpartition("/")[2])
            for spelling in {name, stem(name) or name}:
                found.setdefault(spelling, set()).add(video.partition("/")[0])
        return {name: min(classes) for name, classes in found.items() if len(classes) == 1}


def _some_videos(top: Path) -> Iterator[str]:
    """Files and folders of frames that lie in some folder under `top`."""
    folders = (image.rpartition("/")[0] for image in glance(top, IMAGE_SUFFIXES))
    return (video for video in (*glance(top, VIDEO_SUFFIXES), *set(folders)) if "/" in video)


@remembered
def _classes(top: Path) -> set[str]:
    """Some of them. None if all of its folders are called like parts of a dataset."""
    names = {video.partition("/")[0] for video in _some_videos(top)}
    return set() if all(map(_is_no_class, names)) else names


def _is_no_class(name: str) -> bool:
    return bool(found := words(name)) and all(w in _NO_CLASS or split_in(w) for w in found)


@remembered
def _splits(path: Path) -> dict[str, Path]:
    """Beside bus/ and car/, a train/ whose videos lie in no further folder is a class."""
    splits = split_folders(path, lambda folder: any(_some_videos(folder)))
    return splits if any(any(_some_videos(folder)) for folder in splits.values()) else {}


def _main_split(path: Path) -> str | None:
    splits = _splits(path)
    return next((split for split in ("train", "trainval", *splits) if split in splits), None)


@remembered
def _top(path: Path, split: str | None) -> Path:
    """The folder that the split's classes are in, which may be train/videos/."""
    folder = _splits(path).get(split or "", path)
    while folder != path and len(inner := subfolders(folder)) == 1:
        if not (_is_no_class(inner[0].name) and _classes(inner[0])):
            break
        folder = inner[0]
    return folder


def _scan(path: Path, split: str | None, top: Path, training: Path, watch: Watch) -> Index:
    watch(path)
    class_of, notes, known = {}, list[Note](), set()
    found = find_videos(top, [], notes, watch)
    stems = {video.with_suffix("") for video, is_folder in found.items() if not is_folder}
    for video, is_folder in found.items():
        name, _, rest = video.relative_to(top).as_posix().partition("/")
        if not rest:
            kind = "folders of loose images" if is_folder else "videos outside any class folder"
            notes.append(Note(f"{kind} left out", str(video)))
            continue
        known.add(clean_name(name))
        if is_folder and video in stems:
            notes.append(Note("frames of a video file beside them left out", str(video)))
        elif split and top == path and (own := nested_split_of(rest)) != split:
            if split == "train" and not own:
                notes.append(Note("videos outside any split left out", str(video)))
        else:
            class_of[str(video)] = clean_name(name)
    if not class_of:
        raise FeedlineError(f"{top} has no class folders with videos or folders of frames in them.")
    if top != training:
        watch(training)
        held = (f for f in subfolders(training) if any(glance(f, VIDEO_SUFFIXES)) or subfolders(f))
        known = {clean_name(folder.name) for folder in held}
    for file in () if split else glance(path, (".txt",)):
        if "test" in file.rpartition("/")[2].lower():
            detail = "its videos are trained on too; to keep them out, use a table"
            notes.append(Note("lists of test videos passed over", str(path / file), detail=detail))
    return pack_labels(path, class_of, sorted(known), notes)
