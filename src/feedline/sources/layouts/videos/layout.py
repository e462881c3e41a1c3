"""Video files and folders of frames, with or without a folder per split above them."""

import contextlib
import os
import re
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np

from feedline.errors import BadRecordError, FeedlineError
from feedline.media.image import read_header
from feedline.sources.files.listing import (
    IMAGE_SUFFIXES,
    clean_name,
    glance,
    nested_split_of,
    nested_splits,
    split_folders,
    subfolders,
    walk,
)
from feedline.sources.indexing.index import Watch, stored_index
from feedline.sources.layouts.videos.record import VideoRecord
from feedline.sources.layouts.videos.sequences import VIDEO_SUFFIXES
from feedline.sources.source import Layout, Note
from feedline.storage.concurrency import concurrently
from feedline.storage.index import Index
from feedline.storage.path import absolute

_SUFFIXES = VIDEO_SUFFIXES + IMAGE_SUFFIXES


class Videos(Layout[VideoRecord]):
    kind = "videos"
    format = "videos"
    looks_like = "a folder of video files or of frame folders, with or without train/ and val/"
    options = ("masks", "flow")

    def __init__(
        self,
        path: Path,
        split: str | None,
        masks: str | Path | None = None,
        flow: str | Path | None = None,
    ) -> None:
        given = {"masks": masks, "flow": flow}
        beside = {name: absolute(at) for name, at in given.items() if at}
        scan = partial(_scan, path, split, beside)
        self._index = stored_index(("videos", path, split, beside), scan)
        self._columns = [self._index.strings(name) for name in ("files", "masks", "flow")]
        self.ids = self._index.strings("ids")
        self.notes = [Note(*note) for note in self._index.facts["notes"]]

    @classmethod
    def recognises(cls, path: Path) -> bool:
        if path.is_dir():
            return any(walk(path, _SUFFIXES))
        return path.suffix.lower() in VIDEO_SUFFIXES

    @classmethod
    def splits(cls, path: Path) -> list[str]:
        return list(_split_folders(path)) or nested_splits(path, VIDEO_SUFFIXES)

    @classmethod
    def has_labels(cls, path: Path, split: str) -> bool:
        return cls.recognises(_split_folders(path).get(split, path))

    @classmethod
    def is_evident(cls, path: Path) -> bool:
        """Loose pictures are frames if those of each folder are numbered alike, and of one size."""
        if not path.is_dir() or any(glance(path, VIDEO_SUFFIXES)):
            return True
        folders: dict[str, list[str]] = {}
        for file in glance(path, IMAGE_SUFFIXES):
            folders.setdefault(file.rpartition("/")[0], []).append(file)
        if any("jpegimages/" in folder.lower() for folder in folders):
            return True
        some = sorted(folders.values(), key=len)[::-1][:4]
        return all(_are_frames(path, files) for files in some if files[1:] or files == some[0])

    def __getitem__(self, index: int) -> VideoRecord:
        file, masks, flow = (column[index] for column in self._columns)
        return VideoRecord(self.ids[index], file, self._index["is_folder"][index], masks, flow)

    def file(self, index: int) -> str:
        return self._columns[0][index]


def _are_frames(root: Path, files: list[str]) -> bool:
    def size(file: str) -> tuple[int, int] | None:
        with contextlib.suppress(BadRecordError):
            return read_header(str(root / file)).size
        return None

    if len(files) < 2 or len({re.sub(r"\d+", "0", file) for file in files}) > 1:
        return False
    if re.match(r"(IMG|DSC[NF]?|PXL|DJI)_?\d", files[0].rpartition("/")[2]):  # a camera's photos
        return False
    return len(set(concurrently(size, files[:: len(files) // 16 + 1])) - {None}) <= 1


def _pictures(folder: Path) -> Path:
    """DAVIS and YouTube-VOS keep their frames here, and masks beside it."""
    return next((f for f in subfolders(folder) if f.name.lower() == "jpegimages"), folder)


def _split_folders(path: Path) -> dict[str, Path]:
    """DAVIS has a video named `train`, so a folder of frames with other neighbours is no split."""
    splits = split_folders(folder := _pictures(path), _holds_videos)
    if len(splits) == 1 and len(subfolders(folder)) > 1:
        (only,) = splits.values()
        if not _holds_videos(only):
            return {}
    return splits


def _holds_videos(folder: Path) -> bool:
    return bool(subfolders(folder)) or any(glance(folder, VIDEO_SUFFIXES))


def _scan(path: Path, split: str | None, beside: dict[str, Path], watch: Watch) -> Index:
    watch(path)
    notes: list[Note] = []
    if path.is_dir():
        watch(folder := _split_folders(path).get(split or "", path))
        found = find_videos(_pictures(folder), list(beside.values()), notes, watch)
        if split and folder == path:
            splits = {at: nested_split_of(at.relative_to(path).as_posix()) for at in found}
            found = {at: is_folder for at, is_folder in found.items() if splits[at] == split}
    else:
        found = {path: False}
    if not found:
        raise FeedlineError(f"{path} has no video files and no folders of frames.")
    names = {
        file: file.name if file == path else file.relative_to(path).as_posix() for file in found
    }
    files = sorted(found, key=lambda file: clean_name(names[file]))
    columns = {"masks": [""] * len(files), "flow": [""] * len(files)}
    for option, root in beside.items():
        stems = (names[f] if found[f] else names[f].removesuffix(f.suffix) for f in files)
        find = partial(_beside, root, option=option, watch=watch)
        columns[option] = list(concurrently(find, stems))
    return Index(
        {"notes": sorted(notes)},
        ids=[clean_name(names[file]) for file in files],
        files=[str(file) for file in files],
        is_folder=np.array([found[file] for file in files]),
        **columns,
    )


def find_videos(
    folder: Path, others: list[Path], notes: list[Note], watch: Watch
) -> dict[Path, bool]:
    """Every video under `folder`, and whether it is a folder of frames."""
    videos, pictured = set(), set()
    for name in walk(folder, _SUFFIXES, watch):
        if name.lower().endswith(VIDEO_SUFFIXES):
            videos.add(name)
        else:
            pictured.add(name.rpartition("/")[0])
    found = {folder / name: False for name in videos} | {folder / name: True for name in pictured}
    others = [other for other in others if not folder.is_relative_to(other)]
    found = {at: kind for at, kind in found.items() if not any(map(at.is_relative_to, others))}
    for holder in found.keys() & {parent for at in found for parent in at.parents}:
        del found[holder]  # a cover picture or thumbnails
        notes.append(Note("folders whose images lie among videos, and were left out", str(holder)))
    return found


def _beside(root: Path, video: str, option: str, watch: Watch) -> str:
    """The video's folder under `root`, which may repeat any last part of the video's path."""
    parts = PurePosixPath(video).parts
    plain = [part for part in parts if part.lower() != "jpegimages"]
    for tail in (plain[skip:] for skip in range(len(plain))):
        watch(folder := root.joinpath(*tail))
        if folder.is_dir():
            return os.fspath(folder)
    raise FeedlineError(
        f"{root / parts[-1]} does not exist; `{option}` must name a folder that has one for "
        "each video."
    )
