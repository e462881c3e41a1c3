"""Finding the files that annotations name, often by a path from another machine."""

import os
import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby, takewhile
from pathlib import Path
from typing import ClassVar, TypeVar

from feedline.errors import FeedlineError
from feedline.sources.files.listing import (
    IMAGE_SUFFIXES,
    Roots,
    about_images,
    clean_name,
    split_in,
    stem,
    subfolders,
    words,
)
from feedline.sources.indexing.index import Watch
from feedline.storage import tree
from feedline.storage.concurrency import concurrently
from feedline.storage.path import StoragePath, absolute
from feedline.storage.string_column import StringColumn
from feedline.storage.tree import entries
from feedline.storage.urls import can_list

T = TypeVar("T")

MOST_FOLDERS = 100  # looked into, on each level, for an annotation file's images


class Finder:
    """Looks names up in listings of their folders, each of which is read and watched once.

    Over HTTP, where nothing can be listed, it asks for one image and takes the rest as written.
    """

    suffixes: ClassVar[tuple[str, ...]] = IMAGE_SUFFIXES  #: of the files that count as images
    usual_suffixes: ClassVar[tuple[str, ...]] = (".jpg", ".png", ".jpeg")  #: tried over HTTP
    noun: ClassVar[str] = "image"

    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._listings: dict[tuple[str, str], _Listing] = {}
        self._unlisted: dict[Path, bool] = {}
        self._spellings: dict[Path, tuple[int, str]] = {}  # parts to drop, and a suffix to add

    def find(self, written: str, bases: Sequence[Path]) -> str | None:
        """The file or folder that `written` names under one of `bases`.

        Slashes may lean either way, and the last part may differ in case or lack an image's
        suffix. Leading parts that do not exist here are dropped.
        """
        for folder, name in _readings(written, bases):
            for base in bases:
                if self._is_unlisted(base):
                    if (file := base / folder.lstrip("/") / name).is_file():
                        return str(file)
                elif found := self._listing(str(base), folder).find(name):
                    return found
        return None

    def image(self, written: str, folder: Path) -> str | None:
        """As `find`, except that clip2/1.jpg is absent if there is a clip2/ that lacks it."""
        if self._is_unlisted(folder):
            return self._as_written(written, folder)
        for inner, name in _readings(written, [folder]):
            listed = self._listing(str(folder), inner)
            if found := listed.find(name):
                return found if self.accepts(found) else None
            if listed.exists and inner[:1] not in "/." and not about_images(inner.split("/")[-1]):
                break
        return None

    def accepts(self, found: str) -> bool:
        """Whether what lies at this address is an image."""
        return found.lower().endswith(self.suffixes)

    def image_in(self, written: str, folders: Sequence[Path]) -> str | None:
        """The image in whichever of `folders` has it."""
        if len(folders) == 1:
            return self.image(written, folders[0])
        found = list(dict.fromkeys(filter(None, (self.image(written, f) for f in folders))))
        if found[1:]:
            most = max(_shared_end(written, file) for file in found)
            found = [file for file in found if _shared_end(written, file) == most]
        if found[1:] and not can_list(found[0]):  # taken as written, in each of the folders
            found = [file for file in found if tree.is_file(file)]
        if found[1:]:
            raise FeedlineError(
                f'"{written}" could be {found[0]} or {found[1]}; write it with its folder, or '
                "name just one of the folders with the source's `images`."
            )
        return found[0] if found else None

    def images(self, names: Sequence[str], folders: Sequence[Path]) -> list[str | None]:
        """The image of each name. None for one that is absent, even if it has a namesake."""
        inner = {name.replace("\\", "/").rpartition("/")[0]: name for name in names}
        for _ in concurrently(lambda name: self.image_in(name, folders), inner.values()):
            pass  # their folders are listed now, many at once
        return without_namesakes(names, [self.image_in(name, folders) for name in names])

    def image_folders(
        self,
        annotations: Path,
        root: Path,
        names: Sequence[str],
        images: Roots | None = None,
        split: str | None = None,
    ) -> list[Path]:
        """Where the images with these `names` are: up to two levels under `root`, or `images`.

        `split` replaces the one that the name of the `annotations` or their folder tells.
        """
        inside = annotations.parent.is_relative_to(root)
        own = split or split_in(annotations.stem)
        own = own or (inside and split_in(str(annotations.parent.relative_to(root)))) or "train"
        if not images:
            return self._folders_under(root, annotations, names, own)
        splits = {top: split_in(name or top.name) for name, top in images.items()}
        tops = [top for top, s in splits.items() if s in (None, own) or own not in splits.values()]
        found = {top: self._folders_under(top, annotations, names, own) for top in tops}
        # `names` are a sample, which may have missed one of the entries.
        return [f for top in tops for f in found[top] or [top]] if any(found.values()) else []

    def _folders_under(
        self, root: Path, annotations: Path, names: Sequence[str], own: str
    ) -> list[Path]:
        if self._is_unlisted(root):
            usual = ("", "images", annotations.stem.rpartition("_")[2], own)
            guesses = [annotations.parent] if annotations.parent.is_relative_to(root) else []
            guesses += [root / top / name for top in usual[:2] for name in usual[::-1]]
            asked = ((f, name) for name in names[:: len(names) // 3 + 1] for f in guesses)
            return next(([f] for f, name in dict.fromkeys(asked) if self.image(name, f)), [])
        self._watch(root)
        children = subfolders(root)[:MOST_FOLDERS]
        list(concurrently(self._watch, children))
        below = [f for inner in concurrently(subfolders, children) for f in inner][:MOST_FOLDERS]
        splits = {f: split_in(str(f.relative_to(root))) for f in [root, *children, *below]}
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

        def held(folder: Path) -> dict[str, str]:
            return {name: file for name in names if (file := self.image(name, folder))}

        # Splits often number their images alike, so another split's are a last resort.
        folders = [f for f, split in splits.items() if split in (None, own) or not has_own]
        for _, group in groupby(sorted(folders, key=rank), rank):
            equals = list(group)
            hits = dict(zip(equals, concurrently(held, equals), strict=True))
            best, *others = sorted(hits, key=lambda folder: -len(hits[folder]))
            if not hits[best]:
                continue
            for other in others:
                if hits[other].keys() == hits[best].keys() and hits[other] != hits[best]:
                    raise FeedlineError(
                        f"{annotations} names images that are in both {best} and {other}; "
                        "name the folder you mean with the source's `images`."
                    )
            parts = [f for f in others if hits[f] or _are_parts(f, best)]
            # Some names may have their folder in front, and others not.
            holders = {StoragePath(file).parent for file in hits[best].values()} - {best}
            if len(holders) == 1 and len(held(inner := holders.pop())) > len(hits[best]):
                return [inner]
            return [best, *(f for f in parts if hits[f].keys().isdisjoint(hits[best]))]
        return []

    def _is_unlisted(self, base: Path) -> bool:
        if base not in self._unlisted:
            self._unlisted[base] = not (can_list(str(base)) or tree.inside(str(base)))
        return self._unlisted[base]

    def _as_written(self, written: str, base: Path) -> str | None:
        if not (parts := _parts(written)):
            return None
        is_bare = not parts[-1].lower().endswith(self.suffixes)

        def spelt(dropped: int, suffix: str) -> str:
            return "/".join([str(base), *(parts[dropped:] or parts[-1:])]) + suffix * is_bare

        if base not in self._spellings:
            suffixes = self.usual_suffixes if is_bare else self.usual_suffixes[:1]
            ways = ((dropped, suffix) for dropped in range(len(parts)) for suffix in suffixes)
            if not (way := next((way for way in ways if tree.is_file(spelt(*way))), None)):
                return None
            self._spellings[base] = way
        return spelt(*self._spellings[base])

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
            return _Listing("", (), self.suffixes)
        path = str(absolute(path))
        return _Listing(path, (entry.name for entry in entries(path)), self.suffixes)


class _Listing:
    """The names in a folder: a hash table in arrays, since a dict takes 500 bytes for each file.

    Names that differ only in case, accents or an image's suffix share a bucket.
    """

    def __init__(
        self, folder: str, names: Iterable[str], suffixes: tuple[str, ...] = IMAGE_SUFFIXES
    ) -> None:
        self.exists, self._suffixes = bool(folder), suffixes
        self._prefix = os.path.join(folder, "")
        self._names = StringColumn(names)
        self._first = array("i", [-1]) * (len(self._names) + 1)  # of each bucket
        self._next = array("i")  # in the bucket of each name
        for number, name in enumerate(self._names):
            bucket = hash(self._bare(_folded(name))) % len(self._first)
            self._next.append(self._first[bucket])
            self._first[bucket] = number

    def find(self, name: str) -> str | None:
        """The path of the file with that name, or else with it in any case, or with that stem."""
        folded = _folded(name)
        near = self._bucket(self._bare(folded))
        if name in near:
            return self._prefix + name
        keys = {name, self._bare(name), folded, self._bare(_folded(folded))}
        for key in keys - {self._bare(folded)}:
            near += self._bucket(key)
        exact = {each: each for each in sorted(near)}
        loose = {_folded(each): each for each in exact}
        stems = {stem(key): each for key, each in loose.items() if key.endswith(self._suffixes)}
        spellings = stems | loose | exact
        found = spellings.get(name) or spellings.get(folded)
        return found and self._prefix + found

    def _bare(self, name: str) -> str:
        return stem(name) if name.endswith(self._suffixes) else name

    def _bucket(self, key: str) -> list[str]:
        names, number = [], self._first[hash(key) % len(self._first)]
        while number >= 0:
            names.append(self._names[number])
            number = self._next[number]
        return names


def _folded(name: str) -> str:
    return clean_name(name).casefold()


def meant(found: str, spellings: Collection[str]) -> set[str]:
    """Of the paths that all led to the image `found`, those that mean it and not a namesake."""
    shared = {written: _shared_end(written, found) for written in spellings}
    if whole := {written for written, count in shared.items() if count == len(_parts(written))}:
        return whole
    best = {written for written, count in shared.items() if count == max(shared.values())}
    return best if len({tuple(_parts(written)[:-1]) for written in best}) == 1 else set()


def without_namesakes(names: Sequence[str], files: Sequence[str | None]) -> list[str | None]:
    """`files`, which `names` led to, with None for each that its name cannot have `meant`."""
    if len(set(files)) == len(files):
        return list(files)
    spellings = defaultdict(set)
    for name, file in zip(names, files, strict=True):
        spellings[file].add(name)
    shared = ((file, each) for file, each in spellings.items() if file and len(each) > 1)
    wrong = {name for file, each in shared for name in each - meant(file, each)}
    return [None if name in wrong else file for name, file in zip(names, files, strict=True)]


def _shared_end(written: str, file: str) -> int:
    """How many of their last parts agree, counting the name, which is taken to."""
    folders = zip(_parts(written)[-2::-1], _parts(file)[-2::-1], strict=False)
    return 1 + len(list(takewhile(lambda pair: _folded(pair[0]) == _folded(pair[1]), folders)))


def _are_parts(one: Path, other: Path) -> bool:
    """As images_part_1/ and images_part_2/ are."""
    alike = one.parent == other.parent and words(one.name) == words(other.name)
    return alike and bool(re.search(r"\d", one.name))


def spread(names: Sequence[T]) -> Sequence[T]:
    """Some of `names`, from all over the list."""
    return names[:: spread_step(len(names))]


def spread_step(count: int) -> int:
    return max(1, count // 50)


def _parts(path: str) -> list[str]:
    return [part for part in path.strip().replace("\\", "/").split("/") if part not in ("", ".")]


def _readings(written: str, bases: Sequence[Path]) -> Iterator[tuple[str, str]]:
    """(folder, name) for the path as written, and then for ever shorter ends of it."""
    path = written.strip().replace("\\", "/")
    path = os.path.expanduser(path) if path.startswith("~/") else path  # noqa: PTH111
    if not (parts := _parts(path)[-64:]):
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
