"""One folder per class, with or without a folder per split above them."""

import os
from functools import partial
from pathlib import Path

import numpy as np

from feedline.errors import FeedlineError
from feedline.sources.index import Index, Watch, stored_index
from feedline.sources.listing import IMAGE_SUFFIXES, clean_name, split_folders, subfolders, walk
from feedline.sources.record import Record
from feedline.sources.source import Layout, Note


class ClassFolders(Layout[Record]):
    kind = "labels"
    looks_like = "a folder of images per class, with or without train/ and val/ above them"

    def __init__(self, path: Path, split: str | None) -> None:
        self._root = str(path)
        self._index = stored_index(("folders", path, split), partial(_scan, path, split))
        self._files = self._index.strings("files")
        self.ids = self._index.strings("ids")
        self.classes = self._index.facts["classes"]
        self.notes = [Note(*note) for note in self._index.facts["notes"]]
        self.labels = self._index["labels"]

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return any(map(_has_images, subfolders(path)))

    @classmethod
    def splits(cls, path: Path) -> list[str]:
        return list(split_folders(path))

    def __getitem__(self, index: int) -> Record:
        label = int(self._index["labels"][index])
        return Record(self.ids[index], file=self.file(index), label=label)

    def file(self, index: int) -> str:
        return f"{self._root}{os.sep}{self._files[index]}"


def _has_images(folder: Path, watch: Watch | None = None) -> bool:
    return any(walk(folder, IMAGE_SUFFIXES, watch))


def _scan(path: Path, split: str | None, watch: Watch) -> Index:
    watch(path)
    splits = split_folders(path)
    folder = splits[split] if split else path
    prefix = f"{folder.name}/" if split else ""
    rows, notes = [], []
    for file in walk(folder, IMAGE_SUFFIXES, watch):
        name, inside, _ = file.partition("/")
        if inside:
            rows.append((clean_name(prefix + file), prefix + file, clean_name(name)))
        else:
            notes.append(Note("images outside any class folder left out", str(folder / file)))
    if not rows:
        raise FeedlineError(f"{folder} has no class folders with images in them.")
    rows.sort()
    classes = sorted({name for _, _, name in rows})
    if split not in (None, "train") and "train" in splits:
        # Labels keep the training split's numbers. What only this split has comes after them.
        watch(splits["train"])
        known = [clean_name(f.name) for f in subfolders(splits["train"]) if _has_images(f, watch)]
        classes = known + sorted(set(classes) - set(known))
    numbers = {name: number for number, name in enumerate(classes)}
    return Index(
        {"classes": classes, "notes": sorted(notes)},
        ids=[row[0] for row in rows],
        files=[row[1] for row in rows],
        labels=np.array([numbers[row[2]] for row in rows], np.int32),
    )
