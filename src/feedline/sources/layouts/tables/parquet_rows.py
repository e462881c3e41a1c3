"""The rows of a Parquet file as text, like those of a CSV."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from feedline.sources.indexing.packed import class_name
from feedline.sources.layouts.tables.cells import Row, cleaned
from feedline.storage.parquet import ParquetFile, open_parquet

START_GROUPS, START_ROWS = 2, 4096


class ParquetRows:
    """The names of the columns come first. Rows are numbered from 0.

    A class number becomes its name where the metadata has one. Bytes and nested values are empty.
    """

    def __init__(self, file: str, start: bool) -> None:
        self._file, self._start = file, start
        with open_parquet(file) as parquet:
            self.first = cleaned(parquet.schema.names)
            self.declared: Mapping[str, Sequence[str]] | None = declared_classes(parquet)
            self.images = image_leaves(parquet)

    def __iter__(self) -> Iterator[Row]:
        yield -1, list(self.first)
        with open_parquet(self._file) as parquet:
            groups = range(parquet.metadata.num_row_groups)
            places = range(len(self.first))
            rows = text_rows(parquet, places, groups[:START_GROUPS] if self._start else groups)
            yield from enumerate(islice(rows, START_ROWS if self._start else None))


def declared_classes(parquet: ParquetFile) -> dict[str, list[str]]:
    """By column, from the features that Hugging Face's `datasets` stores."""
    try:
        features = json.loads(parquet.schema.metadata[b"huggingface"])["info"]["features"].items()
    except (TypeError, KeyError, ValueError, AttributeError):
        return {}
    declared = {}
    for column, feature in features:
        inner = feature[0] if isinstance(feature, list) and feature else feature
        inner = inner.get("feature", inner) if isinstance(inner, dict) else None
        if isinstance(inner, dict) and isinstance(inner.get("names"), list):
            declared[cleaned([column])[0]] = [class_name(name) for name in inner["names"]]
    return declared


def image_leaves(parquet: ParquetFile) -> dict[int, str]:
    """For the place of each column that holds files, where in it their bytes are."""
    leaves = {}
    for place, field in enumerate(parquet.schema):
        if _is_binary(field.type):
            leaves[place] = field.name
        elif _is_binary(_child(field.type, "bytes")):
            leaf, groups = f"{field.name}.bytes", range(parquet.metadata.num_row_groups)
            # `datasets` writes only the paths of images that it was given as files.
            if not (groups and all(_is_all_null(parquet.chunk(leaf, group)) for group in groups)):
                leaves[place] = leaf
    return leaves


def text_rows(parquet: ParquetFile, places: Sequence[int], groups: range) -> Iterator[list[str]]:
    """The cells of the columns at these `places`."""
    fields, declared = [parquet.schema.field(place) for place in places], declared_classes(parquet)
    leaves = [_text_leaf(field) for field in fields]
    for batch in parquet.batches(list(dict.fromkeys(filter(None, leaves))), groups):
        columns = [
            _texts(batch.column(field.name), declared.get(cleaned([field.name])[0]))
            if leaf
            else [""] * len(batch)
            for field, leaf in zip(fields, leaves, strict=True)
        ]
        yield from map(list, zip(*columns, strict=True)) if columns else [[]] * len(batch)


def _text_leaf(field: Any) -> str | None:
    """What to read of a column for its text."""
    if _child(field.type, "path") is not None:
        return f"{field.name}.path"
    inner = field.type.value_type if _is_list(field.type) else field.type
    if _is_list(field.type) and str(inner) in ("halffloat", "float", "double"):  # an embedding
        return None
    return None if inner.num_fields or _is_binary(inner) or _is_extension(inner) else field.name


def _texts(column: Any, classes: Sequence[str] | None) -> list[str]:
    if _is_list(column.type):
        items = iter(_texts(column.flatten(), classes))
        return [
            "" if length is None else json.dumps(list(islice(items, length)), ensure_ascii=False)
            for length in column.value_lengths().to_pylist()
        ]
    column = column.flatten()[0] if column.type.num_fields else column
    cells = [cell or "" for cell in column.cast("large_string").to_pylist()]
    if classes is None:
        return cells
    names = {str(number): name for number, name in enumerate(classes)} | {"-1": ""}
    return [names.get(cell, cell) for cell in cells]


def _child(kind: Any, name: str) -> Any:
    """The type of a struct's field, or None."""
    is_there = str(kind).startswith("struct<") and kind.get_field_index(name) >= 0
    return kind.field(name).type if is_there else None


def _is_binary(kind: Any) -> bool:
    if str(kind).startswith("dictionary<"):
        kind = kind.value_type
    return str(kind) in ("binary", "large_binary", "binary_view")


def _is_list(kind: Any) -> bool:
    return str(kind).startswith(("list<", "large_list<", "fixed_size_list<"))


def _is_extension(kind: Any) -> bool:
    return str(kind).startswith(("extension<", "fixed_size_binary"))


def _is_all_null(chunk: Any) -> bool:
    return bool(chunk.statistics) and chunk.statistics.null_count == chunk.num_values
