"""Every image under a folder. A text file of the same name holds its captions."""

import os
import re
from functools import partial
from pathlib import Path

from feedline.errors import FeedlineError
from feedline.sources.files.listing import (
    IMAGE_SUFFIXES,
    has_images,
    nested_split_of,
    nested_splits,
    scanned,
    split_folders,
    stem,
    subfolders,
    walk,
)
from feedline.sources.files.memory import remembered
from feedline.sources.files.text import MAX_LABEL_BYTES, read_lines
from feedline.sources.indexing.captions import WithCaptions, pack_captions
from feedline.sources.indexing.index import Watch, stored_index
from feedline.sources.indexing.packed import PackedLayout, pack, record_id
from feedline.sources.layouts.masks.pairs import hints_at_masks, pairing
from feedline.sources.source import Note
from feedline.storage.index import Index

_TEXTS, _LISTS = (".txt", ".caption"), (".json", ".jsonl", ".csv", ".tsv", ".token")
_ROW_OF_NUMBERS = re.compile(r"([-+.\deE]+[\s,]+){4,}[-+.\deE]+")  # such as a box of YOLO's
_ABOUT_CAPTIONS = re.compile(r"(?i)caption|metadata|token")


class ImageFolder(WithCaptions, PackedLayout):
    format = "images"
    looks_like = "a folder of images at any depth, with any captions in NAME.txt beside them"

    def __init__(self, path: Path, split: str | None) -> None:
        self._attach(stored_index(("images", path, split), partial(_scan, path, split)))

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return path.is_dir() and has_images(path)

    @classmethod
    def splits(cls, path: Path) -> list[str]:
        return list(_split_folders(path)) or nested_splits(path, IMAGE_SUFFIXES)


@remembered
def _split_folders(path: Path) -> dict[str, Path]:
    """A train/ that is the only split among several other folders holds pictures of trains."""
    splits = {s: f for s, f in split_folders(path, has_images).items() if has_images(f)}
    is_class = list(splits) == ["train"] and sum(map(has_images, subfolders(path)[:32])) > 2
    return {} if is_class else splits


def _scan(path: Path, split: str | None, watch: Watch) -> Index:
    tops = {folder.name: name for name, folder in _split_folders(path).items()}
    masks, prefix = _masks(path), os.path.join(path, "")
    images, texts, others, notes = [], dict[str, str](), [], []
    for name in walk(path, (*IMAGE_SUFFIXES, *_TEXTS, *_LISTS), watch):
        file = prefix + name
        if not name.lower().endswith(IMAGE_SUFFIXES):
            if name.lower().endswith(_TEXTS):
                texts[stem(file)] = max(file, texts.get(stem(file), ""))
            others += [file] * bool(_ABOUT_CAPTIONS.search(name.rpartition("/")[2]))
            continue
        own = split and (tops.get(name.partition("/")[0]) if tops else nested_split_of(name))
        if own == split and file in masks:
            notes.append(Note("masks of other images left out", file))
        elif own == split:
            images.append(file)
        elif not own and split == "train":
            notes.append(Note("images outside any split left out", file))
    if not images:
        raise FeedlineError(f"{path} has no images{f' in its split {split}' if split else ''}.")
    images.sort(key=partial(record_id, str(path)))
    beside = [texts.get(stem(image)) or texts.get(image) for image in images]
    if not any(beside):
        how = "captions are read from NAME.txt beside each image, COCO's JSON, CSV or Parquet"
        notes += [Note("files that may hold captions passed over", f, detail=how) for f in others]
        return pack(path, images, (), notes)
    captions = pack_captions(scanned("Reading captions", partial(_captions, watch), beside))
    return pack(path, images, (), notes, **captions)


def _masks(path: Path) -> set[str]:
    if not hints_at_masks(path):
        return set()
    pairs = pairing(path)
    if pairs.facts["doubt"]:
        raise FeedlineError(
            f"{path} seems to hold masks among its images. Give the images' folder as the path."
        )
    return set(pairs.strings("masks")) if pairs.facts["plain"] else set()


def _captions(watch: Watch, file: str | None) -> list[str]:
    if file is None:
        return []
    watch(file)
    lines = [line for _, line in read_lines(file, MAX_LABEL_BYTES)]
    return [] if all(map(_ROW_OF_NUMBERS.fullmatch, lines)) else lines
