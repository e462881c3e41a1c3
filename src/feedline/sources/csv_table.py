"""A table of images and their classes, beside a folder of the images."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

from feedline.errors import FeedlineError, listing, suggest
from feedline.sources.finder import Finder, spread
from feedline.sources.index import Index, Watch, stored_index
from feedline.sources.listing import (
    IMAGE_SUFFIXES,
    about_images,
    clean_name,
    glance,
    split_folders,
    split_in,
    subfolders,
    words,
)
from feedline.sources.packed import LabelLayout, class_name, pack_labels
from feedline.sources.source import Note
from feedline.sources.split_files import dataset_root, file_of_split, split_files
from feedline.sources.text import MAX_TABLE_BYTES, read_text, sample

Row = tuple[int, list[str]]  #: the line's number and its cells
Columns = Mapping[str, str] | Sequence[str]

_SUFFIXES = (".csv", ".tsv")
_FILE_WORDS = {"id", "file", "filename", "filepath", "path", "image", "img"}
_LABEL_WORDS = {"label", "labels", "class", "classname", "category", "target"}
_CURE = "name them with `columns: {file: NAME, label: NAME}`"


class CsvTable(LabelLayout):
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
    finder = Finder(watch)
    rows = _read_rows(file)
    names = rows[0][1]
    folders = {}  # of the columns that name images
    for column in [_column(chosen["file"], names, file)] if "file" in chosen else range(len(names)):
        cells = [cells[column] for _, cells in rows if column < len(cells)]
        if folder := finder.image_folder(file, root, spread(cells)):
            folders[column] = folder
    if not folders:
        raise FeedlineError(
            f"No column of {file} ({listing(names)}) names images under {root}; "
            "put them beside the file, in images/, or in a folder named after the split."
        )
    has_header = not any(finder.image(names[c], folder) for c, folder in folders.items())
    if not has_header:
        names = [str(number + 1) for number in range(len(names))]
    with_suffix = [c for c, cell in enumerate(rows[-1][1]) if c in folders and "." in cell]
    image = _one_of(with_suffix or list(folders), _FILE_WORDS, names, f"{file}: the images")
    if "label" in chosen:
        label = _column(chosen["label"], names, file)
    else:
        others = [column for column, name in enumerate(names) if name and column != image]
        label = _one_of(others, _LABEL_WORDS, names, f"{file}: the classes")

    class_of: dict[str, str] = {}
    notes = []
    for line, cells in rows[has_header:]:
        if any(cells[len(names) :]):
            raise FeedlineError(
                f"{file}, line {line}: there are {len(cells)} cells for {len(names)} columns; "
                "put a cell that contains the separator in quotes."
            )
        written, name = (cells[at] if at < len(cells) else "" for at in (image, label))
        name = class_name(name)
        if not (found := finder.image(written, folders[image])):
            notes.append(Note("rows without an image left out", str(file), line, written))
        elif not name:
            notes.append(Note("rows without a class left out", str(file), line, written))
        elif found not in class_of:
            class_of[found] = name
        elif class_of[found] == name:
            notes.append(Note("repeated rows taken once", str(file), line, written))
        else:
            raise FeedlineError(
                f'{file}, line {line}: {written} is "{name}" here and "{class_of[found]}" above; '
                "an image can have only one class."
            )
    if not class_of:
        raise FeedlineError(f'{file} gives no image a class in its column "{names[label]}".')
    return pack_labels(root, class_of, known, notes)


def _read_rows(file: Path) -> list[Row]:
    """The rows that are not blank, from the first with two cells: a title may be above it."""
    text = read_text(file, MAX_TABLE_BYTES)
    start = text[: 1 << 16].splitlines()[:50]
    delimiter = max("\t;,", key=lambda mark: sum(mark in line for line in start))
    rows = list(_rows(text, delimiter, file))
    for first, (_, cells) in enumerate(rows):
        if sum(map(bool, cells)) > 1:
            return rows[first:]
    raise FeedlineError(
        f"{file} needs a column of images and one of classes, "
        "separated by commas, semicolons or tabs."
    )


def _rows(text: str, delimiter: str, file: Path) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            cells = [clean_name(cell.strip()) for cell in row]
            if reader.line_num > line and text.count('"') % 2:
                raise csv.Error("a quote is never closed")
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise FeedlineError(f"{file}, line {line}: this is not CSV ({error}).") from None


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
