"""One folder per class, with or without a folder per split above them."""

import os
from functools import partial
from pathlib import Path

from feedline.errors import FeedlineError
from feedline.sources.files.listing import (
    IMAGE_FOLDERS,
    IMAGE_SUFFIXES,
    clean_name,
    split_folders,
    subfolders,
    walk,
)
from feedline.sources.indexing.index import Watch, stored_index
from feedline.sources.indexing.packed import LabelLayout, pack_labels
from feedline.sources.source import Note
from feedline.storage.index import Index

_MASK_FOLDERS = {"masks", "annotations", "labels"}


class ClassFolders(LabelLayout):
    format = "folders"
    looks_like = "a folder of images per class, with or without train/ and val/ above them"

    def __init__(self, path: Path, split: str | None) -> None:
        self._attach(stored_index(("folders", path, split), partial(_scan, path, split)))

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return any(map(_holds_classes, _splits(path).values() or [path]))

    @classmethod
    def splits(cls, path: Path) -> list[str]:
        return list(_splits(path))


def _splits(path: Path) -> dict[str, Path]:
    """Beside bus/ and car/, a train/ that holds no folders is a class."""
    splits = split_folders(path)
    is_nested = any(_has_images(f) for split in splits.values() for f in subfolders(split))
    others = (folder for folder in subfolders(path) if folder not in splits.values())
    return splits if is_nested or not any(map(_has_images, others)) else {}


def _holds_classes(top: Path) -> bool:
    """An images/ is not a class if it is alone or beside masks/: its labels are somewhere else."""
    names = {folder: folder.name.lower() for folder in subfolders(top)}
    if IMAGE_FOLDERS.intersection(names.values()) and _MASK_FOLDERS.intersection(names.values()):
        return False
    return any(name not in IMAGE_FOLDERS and _has_images(f) for f, name in names.items())


def _has_images(folder: Path, watch: Watch | None = None) -> bool:
    return any(walk(folder, IMAGE_SUFFIXES, watch))


def _scan(path: Path, split: str | None, watch: Watch) -> Index:
    watch(path)
    splits = _splits(path)
    folder = splits[split] if split else path
    class_of, notes, known = {}, [], []
    for file in walk(folder, IMAGE_SUFFIXES, watch):
        name, inside, _ = file.partition("/")
        if inside:
            class_of[os.path.join(folder, file)] = clean_name(name)
        else:
            notes.append(Note("images outside any class folder left out", str(folder / file)))
    if not class_of:
        cure = " Sort its images into them, or set `val: []` and a `holdout`."
        raise FeedlineError(
            f"{folder} has no class folders with images in them.{cure if split == 'val' else ''}"
        )
    if split not in (None, "train") and "train" in splits:
        watch(splits["train"])
        known = [clean_name(f.name) for f in subfolders(splits["train"]) if _has_images(f, watch)]
    return pack_labels(path, class_of, known, notes)
