"""Tar shards in which the members of a record follow each other and share a key."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from feedline.errors import FeedlineError, listing, suggest
from feedline.sources.files.listing import IMAGE_SUFFIXES, glance, split_in, subfolders
from feedline.sources.indexing.captions import WithCaptions
from feedline.sources.indexing.packed import class_order
from feedline.sources.layouts.shards.finding import Shard, shard_at
from feedline.sources.layouts.shards.joining import join, renumber, select
from feedline.sources.layouts.shards.layout import ShardLayout
from feedline.sources.layouts.shards.samples import (
    IMAGES,
    Columns,
    index_samples,
    key_and_extension,
)
from feedline.sources.source import Note
from feedline.storage import tree
from feedline.storage.archives.archive import SUFFIXES, Archive
from feedline.storage.archives.scanning import THREADS
from feedline.storage.archives.tars import TarMember, TarScan, tar_body
from feedline.storage.concurrency import concurrently
from feedline.storage.files import read_bytes
from feedline.storage.index import Index
from feedline.storage.place import Place, PlacedFile
from feedline.storage.state import current

_CLASS_NUMBER = re.compile(r"0|[1-9][0-9]{0,4}")  # larger ones are ids, and so are names


class WebDataset(ShardLayout):
    kind = "labels"
    format = "webdataset"
    looks_like = "tar shards of KEY.jpg and KEY.cls, as a folder, a * pattern or a {0..9} range"
    options = ("columns",)
    suffixes = tuple(suffix for suffix in SUFFIXES if suffix != ".zip")

    def __init__(self, path: Path, split: str | None, columns: Any = None) -> None:
        chosen = Columns.parse(columns, captioned=self.kind == "images")
        follows = chosen.label and split not in (None, "train") and "train" in self.splits(path)
        known = WebDataset(path, "train", columns).classes if follows else []
        # A tar that is alone has all the requests to itself.
        scan = partial(_scan, chosen, THREADS if _lone_tar(path) else 2)
        self._open(path, split, chosen, scan, partial(_combine, path, chosen, known), known)

    @classmethod
    def recognises(cls, path: Path) -> bool:
        """One tar only if it has classes, or is nothing but keys: it may hold any other layout."""
        if not _lone_tar(path):
            return super().recognises(path)
        names = glance(path, IMAGE_SUFFIXES)
        flat = {"/" not in name and key_and_extension(name)[1].lower() in IMAGES for name in names}
        return flat == {True} or cls.has_classes(path)

    @classmethod
    def recognises_with(cls, path: Path, options: Mapping[str, Any]) -> bool:
        return bool("columns" in options and _lone_tar(path)) or cls.recognises(path)

    @classmethod
    def has_classes(cls, path: Path) -> bool:
        """Whether it is one tar whose images have a .cls, so that its folders are not classes."""
        if not _lone_tar(path):
            return False
        keys = {key_and_extension(name)[0] for name in glance(path, (".cls",))}
        return any(key_and_extension(name)[0] in keys for name in glance(path, IMAGE_SUFFIXES))

    @classmethod
    def splits(cls, path: Path) -> list[str]:
        return [] if _lone_tar(path) else super().splits(path)

    @classmethod
    def _find(cls, path: Path, split: str | None) -> list[Shard]:
        if not (archive := _lone_tar(path)):
            return super()._find(path, split)
        splits = sorted({split for each in subfolders(path) if (split := split_in(each.name))})
        if len(splits) > 1:
            raise FeedlineError(
                f"{archive.address} is one shard, but holds the splits {listing(splits)}. "
                "Give each split shards of its own; if it is a tar of shards, unpack it."
            )
        return [shard_at(Path(archive.address).name, archive.address)]

    @property
    def no_labels(self) -> str:
        found = self._index.facts["extensions"]
        cures = {
            "txt": " If each .txt is a class's name, say `columns: {label: txt}`.",
            "json": " If a key of the .json is the class, say `columns: {label: KEY}`.",
        }
        return (
            f"the shards have no classes: their members are {_dotted(found)}, and none is .cls."
            f"{''.join(cures.get(extension, '') for extension in found)} To train on captions "
            "or without labels, use the task `unlabelled`. If a tar holds a dataset of another "
            "kind, such as class folders, give that tar as the path."
        )

    def shard_place(self, shard: int) -> Place:
        compression = self._index.facts["compressed"].get(str(shard), "")
        return tar_body(self.shard_files[shard], super().shard_place(shard), compression)

    def _suffix(self, index: int) -> str:
        return f".{self._index.facts['suffixes'][self._index['suffixes'][index]]}"


class WebDatasetImages(WithCaptions, WebDataset):
    looks_like = "tar shards of KEY.jpg, with any captions in KEY.txt"

    @classmethod
    def recognises(cls, path: Path) -> bool:
        """One tar of images is otherwise read as the folder that it was made from."""
        return cls.has_classes(path) if _lone_tar(path) else super().recognises(path)


def _lone_tar(path: Path) -> Archive | None:
    """The tar that `path` names, which entering it has mounted."""
    archive, rest = tree.inside(str(path)) or (None, "")
    is_tar = archive and archive.members.index.facts["kind"] == "tar"
    return archive if archive and is_tar and rest in ("", archive.top) else None


def _scan(columns: Columns, threads: int, shard: Shard) -> Index:
    archive = current().archives.get(shard.address)
    if archive and (members := _mounted_members(archive, columns)):
        index = index_samples(shard.address, members, columns)
        index.facts["compression"] = archive.members.index.facts["compression"]
        return index
    scan = TarScan(shard.address, shard.place, columns.wants, threads=threads)
    index = index_samples(shard.address, scan, columns)
    index.facts["compression"] = scan.compression
    return index


def _mounted_members(archive: Archive, columns: Columns) -> Iterator[TarMember] | None:
    """Without going through the tar again. None if it has links, whose order only a scan tells."""
    members = archive.members
    offsets, sizes = members.index["offsets"].tolist(), members.index["sizes"].tolist()
    rows = [row for row in range(len(offsets)) if not members.is_folder(row)]
    if members.index.facts["kind"] != "tar" or len({offsets[row] for row in rows}) < len(rows):
        return None

    def member(row: int) -> TarMember:
        name, data = members.names[row], None
        if columns.wants(name, sizes[row]):
            data = read_bytes(PlacedFile.at(f"{archive.address}/{name}", archive.member_place(row)))
        return TarMember(name, offsets[row], sizes[row], data)

    return concurrently(member, sorted(rows, key=offsets.__getitem__))


def _combine(
    path: Path, columns: Columns, known: Sequence[str], shards: list[Shard], parts: list[Index]
) -> Index:
    def gathered(fact: str) -> list[str]:
        return list(dict.fromkeys(name for part in parts for name in part.facts[fact]))

    extensions, suffixes, names = map(gathered, ("extensions", "suffixes", "labels"))
    if not suffixes:
        wanted = f"a .{columns.file}" if columns.file else "an image, such as KEY.jpg"
        raise FeedlineError(
            f"No record in {path} has {wanted}; their members are {_dotted(extensions)}. Name the "
            "image with `columns: {file: EXTENSION}`: all after the first dot of its name."
        )
    is_found = names or (columns.caption and any(len(part["captions"]) for part in parts))
    role, name = ("caption", columns.caption) if columns.caption else ("label", columns.label)
    if not is_found and name and name != ("txt" if columns.caption else "cls"):
        choices = suggest(name, [*extensions, *gathered("json keys")], "members and keys")
        raise FeedlineError(f'No record in {path} has the {role} "{name}"; {choices}')
    classes = _classes(names, known) if names else []
    numbers = {name: number for number, name in enumerate(classes)}
    for at, (shard, part) in enumerate(zip(shards, parts, strict=True)):
        renumber(part, "suffixes", part.facts["suffixes"], suffixes)
        renumber(part, "labels", part.facts["labels"], numbers)
        if names and len(lacking := np.flatnonzero(part["labels"] < 0)):
            keys = part.strings("keys")
            files = (f"{shard.address}/{keys[record]}" for record in lacking.tolist())
            notes = (Note("records without a class left out", file) for file in files)
            parts[at] = select(part, part["labels"] >= 0, notes)
    facts = {"classes": classes, "suffixes": suffixes, "extensions": extensions[:24]}
    compressed = {str(n): way for n, part in enumerate(parts) if (way := part.facts["compression"])}
    return join(shards, parts, facts | {"compressed": compressed}, () if names else ["labels"])


def _classes(names: Sequence[str], known: Sequence[str]) -> list[str]:
    """Numbers are their own class numbers, whichever of them a split happens to have."""
    if all(map(_CLASS_NUMBER.fullmatch, (*known, *names))):
        return [str(number) for number in range(max(map(int, (*known, *names))) + 1)]
    return class_order(names, known)


def _dotted(extensions: Iterable[str]) -> str:
    return listing((f".{extension}" for extension in extensions), 8) or "none"
