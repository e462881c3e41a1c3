"""What the columns of Parquet that holds images are for. The start of one file stands for all."""

from collections.abc import Collection
from itertools import islice

from feedline.errors import FeedlineError, listing
from feedline.sources.files.listing import words
from feedline.sources.layouts.tables.cells import cleaned
from feedline.sources.layouts.tables.keys import Columns, place_of
from feedline.sources.layouts.tables.parquet_rows import ParquetRows
from feedline.sources.layouts.tables.roles import (
    FILE_WORDS,
    DoubtError,
    is_label_name,
    label_columns,
    one_of,
    unused_roles,
)
from feedline.sources.layouts.tables.survey import Survey, about_labels
from feedline.sources.source import Kind

_NOT_LABELS = {*FILE_WORDS, "url", "key", "index", "idx", "caption", "text", "prompt"}


class FileStart:
    def __init__(self, file: str) -> None:
        table = ParquetRows(file, start=True)
        self.file, self.names, self.images = file, table.first, table.images
        self.declared = table.declared or {}
        rows = [cells for _, cells in islice(table, 1, None)]
        self.head = [cleaned(row[place] for row in rows) for place in range(len(self.names))]

    def leaf(self, given: str | None) -> str:
        """Where the bytes of the images are."""
        names, images = self.names, self.images
        if not images:
            raise FeedlineError(
                f"{self.file} holds no images. If a column names their files, give that one table "
                "as the path, and their folder as `images`."
            )
        if given is None:
            return images[one_of([*images], FILE_WORDS, names, f"{self.file}: the images")]
        if (place := place_of(given, names, self.file)) not in images:
            held = listing(names[place] for place in images)
            raise FeedlineError(f'{self.file} has images in {held}, but not in "{given}".')
        return images[place]

    def named(self, name: str) -> str:
        """The name of a column that may have been given by its number."""
        return self.names[place_of(name, self.names, self.file)]

    def cells(self, name: str) -> list[str]:
        return self.head[self.names.index(name)] if name in self.names else []

    def labels(self, kind: Kind, taken: Collection[str | None]) -> tuple[str, ...]:
        """Columns with declared classes go before any others."""
        free = [
            n for n, name in enumerate(self.names) if name not in taken and n not in self.images
        ]
        declared = [n for n in free if self.names[n] in self.declared and kind != "values"]
        if not (others := declared or [*filter(self._may_be_label, free)]):
            raise DoubtError(
                f"none of its columns ({listing(self.names)}) looks like a label; name one with "
                "`columns: {label: NAME}`."
            )
        places = label_columns(kind, self.names, self.head, others, self.file)
        return tuple(self.names[place] for place in places)

    def unused(self, columns: Columns, used: Collection[str]) -> dict[str, str]:
        head = [[] if name in used else self.cells(name) for name in self.names]
        return unused_roles(self.names, head, columns)

    def survey(self, kind: Kind) -> Survey:
        found = self.unused(Columns(), ())
        try:
            names = self.labels(kind, [found.get("split"), found.get("fold")])
        except DoubtError:
            return found
        return self.unused(Columns(), names) | about_labels(kind, names, [*map(self.cells, names)])

    def _may_be_label(self, place: int) -> bool:
        name = self.names[place]
        return is_label_name(name) or (
            any(self.head[place]) and _NOT_LABELS.isdisjoint(words(name))
        )
