"""Which tables a path holds, and which split each is."""

from collections.abc import Callable, Mapping, Sequence
from itertools import islice, product
from pathlib import Path

from feedline.errors import FeedlineError, ReadError
from feedline.sources.files.listing import (
    IMAGE_SUFFIXES,
    about_images,
    glance,
    split_folders,
    split_in,
    subfolders,
    words,
)
from feedline.sources.files.memory import remembered
from feedline.sources.files.split_files import bare_name, split_files
from feedline.sources.files.text import sample
from feedline.sources.indexing.index import Watch, stored_index
from feedline.sources.layouts.tables.boxes import box_columns
from feedline.sources.layouts.tables.keys import Columns, Where, place_of
from feedline.sources.layouts.tables.parquet_rows import ParquetRows
from feedline.sources.layouts.tables.roles import FILE_WORDS, LABEL_WORDS, is_label_name
from feedline.sources.layouts.tables.selection import Selection
from feedline.sources.layouts.tables.table import CSV_SUFFIXES, Table, open_table
from feedline.storage.index import Index

Tables = dict[str | None, list[Path]]


def tables_of(
    path: Path, suffixes: tuple[str, ...], accept: Callable[[Path], bool], columns: Columns
) -> Tables:
    """Without those that only list images to predict on."""
    found = split_files(path, suffixes, accept)
    if len(main := found.get("train") or found.get(None) or []) != 1:
        return found
    return {
        split: files
        for split, files in found.items()
        if files is main or not all(_is_unlabelled(f, main[0], split, columns) for f in files)
    }


def may_have_labels(file: Path) -> bool:
    """Not Kaggle's sample submission or its list of test images, nor a table of boxes."""
    if "submission" in file.name.lower():
        return False
    if file.suffix.lower() not in CSV_SUFFIXES:
        return names_files(file)
    start = sample(file)[:4096]
    return "xmin" not in start and any(delimiter in start for delimiter in ",;\t")


def has_boxes(file: Path) -> bool:
    table = start_of(file)
    return bool(table and "submission" not in file.name.lower() and box_columns(table.first))


def names_files(file: Path) -> bool:
    """Whether it is Parquet that does not hold the images itself."""
    return isinstance(table := start_of(file), ParquetRows) and not table.images


@remembered
def start_of(file: Path) -> Table | None:
    """None for what is no table, which opening it will explain."""
    try:
        return open_table(file, start=True)
    except ReadError:
        raise
    except FeedlineError:
        return None


def is_sorted(path: Path) -> bool:
    """Whether the images are in class folders, beside which a table only describes them."""
    folders = subfolders(split_folders(path).get("train", path))
    named = (f for f in folders if not about_images(f.name) and not split_in(f.name))
    return len(list(islice((f for f in named if any(glance(f, IMAGE_SUFFIXES))), 2))) == 2


def contradicting_table(path: Path, folder_of: Mapping[str, str]) -> Path | None:
    """A table or list whose classes differ inside each of the images' folders."""
    found = split_files(path, (*CSV_SUFFIXES, ".txt"), lambda f: "submission" not in f.name.lower())
    for file in (found.get("train") or found.get(None) or [])[:8]:
        if file.suffix.lower() in CSV_SUFFIXES:
            rows = [cells for _, cells in islice(start_of(file) or (), 1000)]
        else:
            rows = [line.split() for line in sample(file).splitlines()[:1000]]
        names = [name.strip().lower() for name in rows[0]] if rows else []
        named = [place for place, name in enumerate(names) if name in LABEL_WORDS]
        is_of_labels = is_label_name(file.stem) or split_in(file.stem) == "train"
        if not named and len(names) == 2 and is_of_labels:
            named = [1] if 2 * len({cells[-1] for cells in rows[1:] if cells}) < len(rows) else []
        images = [p for p, name in enumerate(names) if not p or FILE_WORDS & set(words(name))]
        seen: dict[tuple[int, int, str], set[str]] = {}
        for cells in (cells for cells in rows[1:] if len(cells) == len(names)):
            for image, label in product(images, named):
                if folder := folder_of.get(bare_name(cells[image].strip())):
                    seen.setdefault((image, label, folder), set()).add(cells[label])
        if seen and all(len(labels) > 1 for labels in seen.values()):
            return file
    return None


def splits_in_column(file: Path, columns: Columns, where: Where) -> list[str]:
    """Those with a labelled row."""

    def scan(watch: Watch) -> Index:
        watch(file)
        table = open_table(file)
        selection, labels = (
            Selection(table.first, file, columns, where, None),
            _labels(table, columns, file),
        )
        rows = (
            cells + [""] * (len(table.first) - len(cells)) for _, cells in islice(table, 1, None)
        )
        splits = {
            selection.split_of(cells)
            for cells in rows
            if selection.takes(cells) and (not labels or any(cells[n].strip() for n in labels))
        }
        if not splits:
            raise selection.nothing_taken()
        return Index({"splits": sorted(splits - {""})})

    return stored_index(("table splits", file, columns, where), scan).facts["splits"]


def _labels(table: Table, columns: Columns, file: Path) -> Sequence[int]:
    """The places of the label columns, as far as their names tell."""
    if columns.label:
        return [place_of(name, table.first, file) for name in columns.label]
    return [place for place, name in enumerate(table.first) if is_label_name(name)]


def _is_unlabelled(file: Path, main: Path, split: str | None, columns: Columns) -> bool:
    if not ((table := start_of(file)) and (other := start_of(main))):
        return False
    if table.first != other.first and set(table.first) < set(other.first):
        lacking = set(other.first) - set(table.first)
        if columns.label:
            return lacking >= set(columns.label)
        is_plain = split == "test" or any(name.lower() in LABEL_WORDS for name in lacking)
        return is_plain and not any(map(is_label_name, table.first))
    if table.first != other.first:
        return False
    labels = _labels(table, columns, file) or range(1, len(table.first))
    return not any(
        cell.strip()
        for _, cells in islice(table, 1, None)
        for n in labels
        for cell in cells[n : n + 1]
    )
