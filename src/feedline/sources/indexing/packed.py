"""What the layouts of still images share: records that live in an index."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from feedline.sources.files.listing import Roots, clean_name
from feedline.sources.record import Record
from feedline.sources.source import Layout, Note
from feedline.storage.index import Column, Index
from feedline.storage.string_column import StringColumn

_ONE = (str, Path)  # a root that is not `Roots`


class IndexedLayout(Layout[Record]):
    """Its records live in an index. A pickled copy holds that and nothing taken out of it."""

    def _attach(self, index: Index) -> None:
        self._index = index

    def __getstate__(self) -> Index:
        return self._index

    def __setstate__(self, index: Index) -> None:
        self._attach(index)

    @cached_property
    def notes(self) -> Sequence[Note]:  # type: ignore[override]
        return [Note(*json.loads(note)) for note in self._index.strings("notes")]


class PackedLayout(IndexedLayout):
    """Reads what `pack` made."""

    def _attach(self, index: Index) -> None:
        super()._attach(index)
        self._files = index.strings("files")
        self._prefix = index.facts["prefix"]
        self._prefixes = index.facts.get("prefixes")
        self.ids = index.strings("ids")
        self.classes = index.facts["classes"]

    def file(self, index: int) -> str:
        if odd := self._files[index]:
            return odd
        if not self._prefixes:
            return self._prefix + self.ids[index]
        name, _, rest = self.ids[index].partition("/")
        return self._prefixes[f"{name}/"] + rest


class LabelLayout(PackedLayout):
    """Images with one class each. Reads what `pack_labels` made."""

    kind = "labels"

    def _attach(self, index: Index) -> None:
        super()._attach(index)
        self.labels: NDArray[np.integer] = index["labels"]

    def __getitem__(self, index: int) -> Record:
        return Record(self.ids[index], file=self.file(index), label=int(self.labels[index]))


def record_id(root: Path | str | Roots, file: str) -> str:
    name = ""
    if not isinstance(root, _ONE):
        holders = [each for each in root.items() if file.startswith(f"{each[1]}{os.sep}")]
        name, root = (holders or [*root.items()])[0]
    inside = file.removeprefix(f"{root}{os.sep}")
    inside = inside if inside != file else os.path.relpath(file, root)
    return name + clean_name(inside).replace(os.sep, "/")


def address_of(root: Path | str | Roots, id_: str) -> str:
    """Where the image with this id is, unless its name is spelt otherwise there."""
    if isinstance(root, _ONE):
        return f"{root}{os.sep}{id_}"
    name = "" if "" in root else id_[: id_.index("/") + 1]
    return f"{root[name]}{os.sep}{id_.removeprefix(name)}"


def class_name(written: object) -> str:
    """A name as an annotation gives it, with spaces of any kind and number made plain."""
    return clean_name(" ".join(str(written).split()))


def class_order(names: Iterable[str], known: Sequence[str]) -> list[str]:
    """`known`, the training split's classes, keep their numbers; other names follow, sorted."""
    return [*known, *sorted(set(names) - set(known))]


def packed_notes(notes: Iterable[Note]) -> list[str]:
    return [json.dumps(note) for note in notes]


def pack(
    root: Path | Roots,
    files: Sequence[str],
    classes: Sequence[str],
    notes: Iterable[Note],
    **columns: Column,
) -> Index:
    """An index of `files`, which are absolute and in the order of their `record_id`."""
    top = _as_text(root)
    ids = StringColumn(record_id(top, file) for file in files)
    odd = StringColumn(odd_file(top, id_, file) for id_, file in zip(ids, files, strict=True))
    return pack_ids(root, ids, odd, classes, notes, **columns)


def _as_text(root: Path | Roots) -> str | Roots:
    """Spelling out a path for each of many files takes longer than all else that is done there."""
    return str(root) if isinstance(root, Path) else root


def odd_file(root: Path | str | Roots, id_: str, file: str) -> str:
    """`file`, or nothing if its id tells where it is, as nearly every id does."""
    return "" if file == address_of(root, id_) else file


def pack_ids(
    root: Path | Roots,
    ids: StringColumn,
    odd_files: StringColumn,
    classes: Sequence[str],
    notes: Iterable[Note],
    **columns: Column,
) -> Index:
    """An index of records with these sorted `ids`, and the `odd_file` of each."""
    roots = root if isinstance(root, Mapping) else {"": root}
    prefixes = {name: f"{folder}{os.sep}" for name, folder in roots.items()}
    return Index(
        {"classes": list(classes), "prefix": prefixes.pop("", ""), "prefixes": prefixes},
        ids=ids,
        files=odd_files,
        notes=packed_notes(sorted(notes, key=lambda n: (n.kind, n.file, n.line or 0))),
        **columns,
    )


def pack_labels(
    root: Path | Roots, class_of: dict[str, str], known: Sequence[str], notes: Iterable[Note]
) -> Index:
    """An index of the files in `class_of`, numbering the classes by `class_order`."""
    files = sorted(class_of, key=partial(record_id, _as_text(root)))
    classes = class_order(class_of.values(), known)
    numbers = {name: number for number, name in enumerate(classes)}
    labels = np.array([numbers[class_of[file]] for file in files], np.int32)
    return pack(root, files, classes, notes, labels=labels)
