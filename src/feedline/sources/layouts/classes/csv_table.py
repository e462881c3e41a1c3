"""A table of images and their classes, beside a folder of the images."""

from array import array
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from feedline.errors import FeedlineError, listing, suggest
from feedline.sources.files.finder import Finder
from feedline.sources.files.listing import (
    IMAGE_SUFFIXES,
    about_images,
    clean_name,
    glance,
    split_folders,
    split_in,
    subfolders,
    words,
)
from feedline.sources.files.split_files import dataset_root, file_of_split, split_files
from feedline.sources.files.text import sample
from feedline.sources.indexing.index import Watch, stored_index
from feedline.sources.indexing.packed import (
    LabelLayout,
    class_name,
    class_order,
    odd_file,
    pack_ids,
    record_id,
)
from feedline.sources.layouts.classes.csv_rows import CsvRows
from feedline.sources.source import Note
from feedline.storage.index import Index
from feedline.storage.string_column import StringColumn, sorted_strings

Columns = Mapping[str, str] | Sequence[str]

_SUFFIXES = (".csv", ".tsv")
_FILE_WORDS = {"id", "file", "filename", "filepath", "path", "image", "img"}
_LABEL_WORDS = {"label", "labels", "class", "classname", "category", "target"}
_CURE = "name them with `columns: {file: NAME, label: NAME}`"


class CsvTable(LabelLayout):
    format = "csv"
    looks_like = "a CSV file of images and their classes, beside a folder of the images"
    options = ("columns",)

    def __init__(self, path: Path, split: str | None, columns: Columns | None = None) -> None:
        files, root, chosen = _files(path), dataset_root(path), _chosen(columns)
        file = file_of_split(files, path, split)
        follows = split != "train" and "train" in files
        known = CsvTable(path, "train", columns).classes if follows else []
        scan = partial(_scan, file, root, chosen, known)
        self._attach(stored_index(("csv", root, file, chosen, known), scan))

    @classmethod
    def recognises(cls, path: Path) -> bool:
        if path.is_file():
            return path.suffix.lower() in _SUFFIXES
        return bool(_files(path) and any(glance(path, IMAGE_SUFFIXES)) and not _is_sorted(path))

    @classmethod
    def splits(cls, path: Path) -> list[str]:
        return [split for split in _files(path) if split]


def _files(path: Path) -> dict[str | None, list[Path]]:
    return split_files(path, _SUFFIXES, _has_labels)


def _has_labels(file: Path) -> bool:
    """Not Kaggle's sample submission or its list of test images, nor a table of boxes."""
    start = sample(file)[:4096]
    is_other = "submission" in file.name.lower() or "xmin" in start
    return not is_other and any(delimiter in start for delimiter in ",;\t")


def _is_sorted(path: Path) -> bool:
    """Whether the images are in class folders, beside which a table only describes them."""
    folders = subfolders(split_folders(path).get("train", path))
    named = (f for f in folders if not about_images(f.name) and not split_in(f.name))
    return len(list(islice((f for f in named if any(glance(f, IMAGE_SUFFIXES))), 2))) == 2


def _chosen(columns: Columns | None) -> dict[str, str]:
    if isinstance(columns, list | tuple) and len(columns) == 2:
        columns = {"file": columns[0], "label": columns[1]}
    if columns is None or (isinstance(columns, Mapping) and set(columns) <= {"file", "label"}):
        return {role: str(name) for role, name in (columns or {}).items()}
    raise FeedlineError(f"columns must look like {{file: NAME, label: NAME}}, not {columns}.")


def _scan(
    file: Path, root: Path, chosen: dict[str, str], known: Sequence[str], watch: Watch
) -> Index:
    watch(file)
    table = _Table(file, root, chosen, watch)
    ids, odd_files, labels = StringColumn(), StringColumn(), array("i")
    repeats: dict[int, tuple[int, int]] = {}  # by line: the class there, and the one above
    previous, seen = None, dict[str, int]()
    for entry in sorted_strings(table.entries()):
        id_, _, rest = entry.partition("\0")
        label, odd = int(rest[8:16], 16), rest[16:]
        if id_ != previous:
            previous, seen = id_, {}
        if odd in seen:  # by file, since two whose accents are spelt differently share an id
            repeats[int(rest[:8], 16)] = (label, seen[odd])
            continue
        seen[odd] = label
        ids.append(id_)
        odd_files.append(odd)
        labels.append(label)
    if not labels:
        raise FeedlineError(f'{file} gives no image a class in its column "{table.label_column}".')
    table.note_repeats(repeats)
    classes = class_order(table.classes, known)
    numbers = {name: number for number, name in enumerate(classes)}
    renumbered = np.array([numbers[name] for name in table.classes], np.int32)[np.asarray(labels)]
    return pack_ids(root, ids, odd_files, classes, table.notes, labels=renumbered)


class _Table:
    """What a table's columns mean, and what its rows say. No object is kept for a sound row."""

    def __init__(self, file: Path, root: Path, chosen: dict[str, str], watch: Watch) -> None:
        self.classes: dict[str, int] = {}  #: numbered as they come
        self.notes: list[Note] = []
        self._file, self._root = file, str(root)
        self._finder = finder = Finder(watch)
        self._rows = rows = CsvRows(file)
        names, samples = rows.first, rows.samples()
        folders = {}  # of the columns that name images
        columns = [_column(chosen["file"], names, file)] if "file" in chosen else range(len(names))
        for column in columns:
            if folder := finder.image_folder(file, root, samples[column]):
                folders[column] = folder
        if not folders:
            raise FeedlineError(
                f"No column of {file} ({listing(names)}) names images under {root}; "
                "put them beside the file, in images/, or in a folder named after the split."
            )
        self._has_header = not any(finder.image(names[c], f) for c, f in folders.items())
        if not self._has_header:
            names = [str(number + 1) for number in range(len(names))]
        with_suffix = [c for c, cell in enumerate(rows.last) if c in folders and "." in cell]
        image = _one_of(with_suffix or list(folders), _FILE_WORDS, names, f"{file}: the images")
        if "label" in chosen:
            label = _column(chosen["label"], names, file)
        else:
            others = [column for column, name in enumerate(names) if name and column != image]
            label = _one_of(others, _LABEL_WORDS, names, f"{file}: the classes")
        self.label_column = names[label]
        self._image, self._label, self._folder = image, label, folders[image]

    def entries(self) -> Iterator[str]:
        """For each row with an image and a class, text that sorts by id and then by line.

        After the id come a NUL, the line and the class in 8 hex digits each, and the `odd_file`.
        """
        for line, written, name in self._cells():
            if not (found := self._finder.image(written, self._folder)):
                self._note("rows without an image left out", line, written)
            elif not name:
                self._note("rows without a class left out", line, written)
            else:
                id_ = record_id(self._root, found)
                label = self.classes.setdefault(name, len(self.classes))
                yield f"{id_}\0{line:08x}{label:08x}{odd_file(self._root, id_, found)}"
        del self._finder  # its listings are as large as the index that is about to be made

    def note_repeats(self, repeats: Mapping[int, tuple[int, int]]) -> None:
        for line, written, name in self._cells() if repeats else ():
            if line not in repeats:
                continue
            here, above = repeats[line]
            if here != above:
                raise FeedlineError(
                    f'{self._file}, line {line}: {written} is "{name}" here and '
                    f'"{list(self.classes)[above]}" above; an image can have only one class.'
                )
            self._note("repeated rows taken once", line, written)

    def _cells(self) -> Iterator[tuple[int, str, str]]:
        """Each row's line, image and class."""
        width = len(self._rows.first)
        for line, cells in islice(self._rows, self._has_header, None):
            if len(cells) != width:
                if any(map(str.strip, cells[width:])):
                    raise FeedlineError(
                        f"{self._file}, line {line}: there are {len(cells)} cells for {width} "
                        "columns; put a cell that contains the separator in quotes."
                    )
                cells.extend([""] * (width - len(cells)))
            yield line, clean_name(cells[self._image].strip()), class_name(cells[self._label])

    def _note(self, kind: str, line: int, written: str) -> None:
        self.notes.append(Note(kind, str(self._file), line, written))


def _column(name: str, names: list[str], file: Path) -> int:
    """The place of the column with this name, or with this number from 1."""
    numbers = [str(number + 1) for number in range(len(names))]
    for choices in (names, numbers):
        if clean_name(name) in choices:
            return choices.index(clean_name(name))
    raise FeedlineError(f'{file} has no column "{name}"; {suggest(name, names, "columns")}')


def _one_of(columns: list[int], telling: set[str], names: list[str], what: str) -> int:
    """The only one of `columns`, or else the only one with a `telling` word in its name."""
    likely = [column for column in columns if telling.intersection(words(names[column]))]
    for choices in (columns, likely):
        if len(choices) == 1:
            return choices[0]
    doubt = listing(names[column] for column in likely or columns or range(len(names)))
    raise FeedlineError(f"{what} could be in any of the columns {doubt}; {_CURE}.")
