"""Datasets with a label file per image: their splits, and which image each file is about.

Label files go by their path under the dataset's folder, and images by their id.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from feedline.sources.files.listing import (
    IMAGE_FOLDERS,
    IMAGE_SUFFIXES,
    Roots,
    glance,
    nested_splits,
    split_in,
    subfolders,
    walk,
)
from feedline.sources.files.split_files import bare_name
from feedline.sources.files.text import MAX_TABLE_BYTES, read_lines
from feedline.sources.indexing.index import Watch
from feedline.sources.layouts.boxes.packer import ABSENT_IMAGE
from feedline.sources.source import Note
from feedline.storage.concurrency import concurrently

_ROLES = {*IMAGE_FOLDERS, "annotations", "annotation", "labels", "xml", "xmls", "json", "jsons"}
_MASKS = re.compile(r"(^|/)(segmentation(class|object)\w*|masks?)/", re.IGNORECASE)


class Files(NamedTuple):
    """Those of one split."""

    labels: list[str]
    images: list[str]  #: that the label files may be about
    own: list[str]  #: those of `images` that are in the split even without a label file


def folder_splits(root: Path, suffix: str) -> list[str]:
    """The splits of train/Annotations/ or of Annotations/train/. One among others is a class."""
    if not any(glance(root, (suffix,))):
        return []

    def holders(folders: list[Path]) -> list[Path]:
        held = concurrently(lambda folder: any(glance(folder, (suffix,))), folders)
        return [folder for folder, holds in zip(folders, held, strict=True) if holds]

    level = [root]
    for _ in range(2):
        level = [folder for above in level[:64] for folder in subfolders(above)]
        named = holders([folder for folder in level if split_in(folder.name)])
        splits = sorted({split_in(folder.name) or "" for folder in named})
        if len(splits) > 1 or (splits and len(named) == len(holders(level))):
            return splits
    return nested_splits(root, (suffix,))


def numbering_split(split: str | None, splits: list[str], roots: Roots | None) -> str | None:
    """The split whose class numbers `split` keeps. `images` may hold just the one split's."""
    return "train" if split not in (None, "train") and "train" in splits and not roots else None


def files_of_split(
    root: Path,
    roots: Roots | None,
    suffix: str,
    split: str | None,
    list_file: Path | None,
    notes: list[Note],
    watch: Watch,
) -> Files:
    found = sorted(walk(root, (suffix,) if roots else (suffix, *IMAGE_SUFFIXES), watch))
    labels = [file for file in found if file.lower().endswith(suffix)]
    images = [file for file in found if not file.lower().endswith(suffix)]
    for name, folder in (roots or {}).items():
        images += sorted(name + file for file in walk(folder, IMAGE_SUFFIXES, watch))
    masks = {image for image in images if _MASKS.search(image)}
    if masks and (suffix == ".xml" or not set(map(_folder, labels)) & set(map(_folder, masks))):
        images = [image for image in images if image not in masks]
    if list_file:
        watch(list_file)
        return _listed(list_file, labels, images, split, notes)
    if not split:
        return Files(labels, images, images)
    # An entry of `images` may be the split's folder itself.
    whole = split_in(roots[""].name) if roots and "" in roots else None
    splits = {image: split_in(_folder(image)) or whole for image in images}
    return Files(
        [file for file in labels if split_in(_folder(file)) == split],
        [image for image in images if splits[image] in (split, None)],
        [image for image in images if (splits[image] or split_in(image)) == split],
    )


def _listed(
    list_file: Path, labels: list[str], images: list[str], split: str | None, notes: list[Note]
) -> Files:
    """The files that the list names, and the images that no other label file owns."""
    lines = [(n, text.replace("\\", "/")) for n, text in read_lines(list_file, MAX_TABLE_BYTES)]
    places = {_place(file)[-1:] for file in (*labels, *images)}
    places = places & {_place(text)[-1:] for _, text in lines} - {()}

    def named(text: str, namesakes: list[str]) -> list[str]:
        if not (place := _place(text)):
            own = [file for file in namesakes if split_in(_folder(file)) == split]
            return own or namesakes
        shared = {file: _shared_end(place, _place(file)) for file in namesakes}
        if most := max(shared.values(), default=0):
            return [file for file in namesakes if shared[file] == most]
        # Its folders are from another machine, unless the list's folders are the dataset's.
        return [file for file in namesakes if not (places and _place(file))]

    by_name = _grouped(labels, bare_name), _grouped(images, bare_name)
    chosen = set()
    for line, text in lines:
        found = [f for each in by_name for f in named(text, each.get(bare_name(text), []))]
        if not found:
            notes.append(Note(ABSENT_IMAGE, str(list_file), line, text))
        chosen.update(found)
    return Files(
        [file for file in labels if file in chosen],
        [file for file in images if file in chosen or bare_name(file) not in by_name[0]],
        [file for file in images if file in chosen],
    )


def match(stated: Mapping[str, str], images: list[str]) -> dict[str, str]:
    """Each label file's image: by its own name, nearest first, then by the name it has `stated`."""

    def beside(file: str) -> Hashable:
        return _folder(file), bare_name(file)

    def mirrored(file: str) -> Hashable:
        return _place(file), bare_name(file)

    def alike(file: str) -> Hashable:
        return _place(file)[-1:], bare_name(file)

    def declared(file: str) -> Hashable:
        return bare_name(stated[file])

    # Where folders such as clip1/ are on both sides, a namesake in another one is another image.
    both = {_place(f)[-1:] for f in stated} & {_place(f)[-1:] for f in images} - {()}

    def may_pair(file: str, image: str) -> bool:
        ends = {_place(file)[-1:], _place(image)[-1:]}
        return len(ends) == 1 or () in ends or both.isdisjoint(ends)

    image_of: dict[str, str] = {}
    rules: list[tuple[Callable[[str], Hashable], Callable[[str], Hashable]]]
    rules = [(key, key) for key in (beside, mirrored, alike, bare_name)]
    rules.append((declared, bare_name))
    for label_key, image_key in rules:
        if not (waiting := [file for file in stated if file not in image_of]):
            break
        taken, found = set(image_of.values()), {}
        free = _grouped((image for image in images if image not in taken), image_key)
        for file in waiting:
            fitting = [image for image in free.get(label_key(file), []) if may_pair(file, image)]
            named = [image for image in fitting if image.rpartition("/")[2] == stated[file]]
            if len(choices := named or fitting) == 1:
                found[file] = choices[0]
        claims = Counter(found.values())
        for file, image in found.items():
            # Of two copies of one annotation, as in xml/ and Annotations/, the first counts.
            if image not in taken and (claims[image] == 1 or label_key in (beside, mirrored)):
                image_of[file] = image
                taken.add(image)
    return image_of


def unlabelled(images: list[str], matched: Iterable[str], labels: Iterable[str]) -> list[str]:
    """The images without a label file that lie among those with one."""
    taken = set(matched)
    if not (rest := [image for image in images if image not in taken]):
        return []
    folders, owners = set(map(_folder, taken)), _grouped(labels, bare_name)
    places = {_place(image) for image in taken}

    def is_owned(image: str) -> bool:
        files = owners.get(bare_name(image), [])
        return any(_place(f) == _place(image) or _place(f) not in places for f in files)

    return [image for image in rest if _folder(image) in folders and not is_owned(image)]


def _grouped(files: Iterable[str], key: Callable[[str], Hashable]) -> dict[Hashable, list[str]]:
    groups = defaultdict(list)
    for file in files:
        groups[key(file)].append(file)
    return groups


def _folder(file: str) -> str:
    return file.rpartition("/")[0]


def _place(file: str) -> tuple[str, ...]:
    """Its folders, without those that only say what kind of file it is."""
    return _without_roles(_folder(file))


@lru_cache(maxsize=64)
def _without_roles(folder: str) -> tuple[str, ...]:
    return tuple(part for part in folder.split("/") if part.lower() not in {*_ROLES, "", "."})


def _shared_end(one: tuple[str, ...], other: tuple[str, ...]) -> int:
    return sum(takewhile(bool, (a == b for a, b in zip(one[::-1], other[::-1], strict=False))))
