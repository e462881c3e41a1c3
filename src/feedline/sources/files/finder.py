"""Finding the files that annotations name, often by a path from another machine."""

import os
import unicodedata
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from feedline.errors import FeedlineError
from feedline.sources.files.listing import (
    IMAGE_SUFFIXES,
    about_images,
    clean_name,
    split_in,
    stem,
    subfolders,
)
from feedline.sources.indexing.index import Watch
from feedline.storage import tree
from feedline.storage.path import absolute
from feedline.storage.string_column import StringColumn
from feedline.storage.tree import entries

MOST_FOLDERS = 100  # looked into, on each level, for an annotation file's images


class Finder:
    """Looks names up in listings of their folders, each of which is read and watched once."""

    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._listings: dict[tuple[str, str], _Listing] = {}

    def find(self, written: str, bases: Sequence[Path]) -> str | None:
        """The file or folder that `written` names under one of `bases`.

        Slashes may lean either way, and the last part may differ in case or lack an image's
        suffix. Leading parts that do not exist here are dropped.
        """
        for folder, name in _readings(written, bases):
            for base in bases:
                if found := self._listing(str(base), folder).find(name):
                    return found
        return None

    def image(self, written: str, folder: Path) -> str | None:
        found = self.find(written, [folder])
        return found if found and found.lower().endswith(IMAGE_SUFFIXES) else None

    def image_folder(self, annotations: Path, root: Path, names: Sequence[str]) -> Path | None:
        """The folder, up to two levels under `root`, that has images with these `names`."""
        self._watch(root)
        children = subfolders(root)[:MOST_FOLDERS]
        for child in children:
            self._watch(child)
        below = [folder for child in children for folder in subfolders(child)][:MOST_FOLDERS]
        splits = {f: split_in(str(f.relative_to(root))) for f in [root, *children, *below]}
        own = split_in(annotations.stem) or splits.get(annotations.parent) or "train"
        has_own = own in splits.values()

        def rank(folder: Path) -> tuple[bool, ...]:
            return (
                splits[folder] != own,
                folder != annotations.parent,
                not annotations.stem.endswith(folder.name),  # instances_val2017.json, val2017/
                folder.name.lower() != "images",
                not about_images(folder.name),
                folder != root,
            )

        # Splits often number their images alike, so another split's are a last resort.
        folders = [f for f, split in splits.items() if split in (None, own) or not has_own]
        for _, equals in groupby(sorted(folders, key=rank), rank):
            hits = {f: {self.image(name, f) for name in names} - {None} for f in equals}
            best, *others = sorted(hits, key=lambda folder: -len(hits[folder]))
            if not hits[best]:
                continue
            for other in others:
                if len(hits[other]) == len(hits[best]) and hits[other] != hits[best]:
                    raise FeedlineError(
                        f"{annotations} names images that are in both {best} and {other}; "
                        "call the folder you mean images/, or put the file in it."
                    )
            return best
        return None

    def _listing(self, base: str, folder: str) -> "_Listing":
        if (base, folder) not in self._listings:
            self._listings[base, folder] = self._list(base, folder)
        return self._listings[base, folder]

    def _list(self, base: str, folder: str) -> "_Listing":
        for spelling in (folder, clean_name(folder), unicodedata.normalize("NFD", folder)):
            path = os.path.join(base, spelling)
            self._watch(path)
            if tree.is_folder(path):
                break
        else:
            return _Listing("", ())
        path = str(absolute(path))
        return _Listing(path, (entry.name for entry in entries(path)))


class _Listing:
    """The names in a folder: a hash table in arrays, since a dict takes 500 bytes for each file.

    Names that differ only in case, accents or an image's suffix share a bucket.
    """

    def __init__(self, folder: str, names: Iterable[str]) -> None:
        self._prefix = os.path.join(folder, "")
        self._names = StringColumn(names)
        self._first = array("i", [-1]) * (len(self._names) + 1)  # of each bucket
        self._next = array("i")  # in the bucket of each name
        for number, name in enumerate(self._names):
            bucket = hash(_bare(_folded(name))) % len(self._first)
            self._next.append(self._first[bucket])
            self._first[bucket] = number

    def find(self, name: str) -> str | None:
        """The path of the file with that name, or else with it in any case, or with that stem."""
        folded = _folded(name)
        near = self._bucket(_bare(folded))
        if name in near:
            return self._prefix + name
        for key in {name, _bare(name), folded, _bare(_folded(folded))} - {_bare(folded)}:
            near += self._bucket(key)
        exact = {each: each for each in sorted(near)}
        loose = {_folded(each): each for each in exact}
        stems = {stem(key): each for key, each in loose.items() if key.endswith(IMAGE_SUFFIXES)}
        spellings = stems | loose | exact
        found = spellings.get(name) or spellings.get(folded)
        return found and self._prefix + found

    def _bucket(self, key: str) -> list[str]:
        names, number = [], self._first[hash(key) % len(self._first)]
        while number >= 0:
            names.append(self._names[number])
            number = self._next[number]
        return names


def _folded(name: str) -> str:
    return clean_name(name).casefold()


def _bare(name: str) -> str:
    return stem(name) if name.endswith(IMAGE_SUFFIXES) else name


def spread(names: Sequence[str]) -> Sequence[str]:
    """Some of `names`, from all over the list."""
    return names[:: spread_step(len(names))]


def spread_step(count: int) -> int:
    return max(1, count // 50)


def _readings(written: str, bases: Sequence[Path]) -> Iterator[tuple[str, str]]:
    """(folder, name) for the path as written, and then for ever shorter ends of it."""
    path = written.strip().replace("\\", "/")
    path = os.path.expanduser(path) if path.startswith("~/") else path  # noqa: PTH111
    parts = [part for part in path.split("/") if part not in ("", ".")][-64:]
    if not parts:
        return
    *folders, name = parts
    if folders[:1] == [".."]:  # Roboflow's ../train/images lies beside the file that says so
        yield "/".join(folders[1:]), name
    if path.startswith("/"):
        yield "/" + "/".join(folders), name
    for start in range(len(folders)):
        yield "/".join(folders[start:]), name
    # An absent valid/images is not the images/ that happens to be here.
    if name.lower() != "images" or not folders or folders[-1] in (base.name for base in bases):
        yield "", name
