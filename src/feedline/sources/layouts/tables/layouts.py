"""The layouts of tables that name image files: one for each format and kind of label."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from feedline.errors import FeedlineError, ReadError
from feedline.sources.files.finder import Finder
from feedline.sources.files.listing import IMAGE_SUFFIXES, Roots, glance
from feedline.sources.files.split_files import dataset_root, file_of_split
from feedline.sources.indexing.captions import WithCaptions
from feedline.sources.indexing.index import stored_index
from feedline.sources.indexing.packed import LabelLayout, PackedLayout
from feedline.sources.layouts.boxes.layout import BoxLayout
from feedline.sources.layouts.tables import finding
from feedline.sources.layouts.tables.boxes import scan_boxes
from feedline.sources.layouts.tables.image_table import Request
from feedline.sources.layouts.tables.keys import Columns, parse_where
from feedline.sources.layouts.tables.records import Assigned, WithClasses, WithValues
from feedline.sources.layouts.tables.scan import scan
from feedline.sources.layouts.tables.survey import (
    Survey,
    needed_columns,
    needed_roles,
    survey_files,
)
from feedline.sources.layouts.tables.table import CSV_SUFFIXES, PARQUET_SUFFIXES
from feedline.sources.source import Kind


class _TableLayout(Assigned, PackedLayout):
    format = "csv"
    suffixes: ClassVar[tuple[str, ...]] = CSV_SUFFIXES
    options = ("columns", "where", "images")
    finder: ClassVar[type[Finder]] = Finder

    def __init__(
        self,
        path: Path,
        split: str | None,
        columns: Any = None,
        where: Any = None,
        images: Roots | None = None,
    ) -> None:
        chosen, options = Columns.parse(columns), {"columns": columns, "where": where}
        if chosen.split:
            file = self._main(path, chosen)
        else:
            file = file_of_split(self._tables(path, chosen), path, split)
        rows = parse_where(where), images, chosen.split and split
        request = Request(file, dataset_root(path), chosen, *rows, self.finder)
        follows = split != "train" and "train" in self.splits_with(path, options)
        known = type(self)(path, "train", images=images, **options).classes if follows else []
        read = scan_boxes if self.kind == "boxes" else partial(scan, self._label_kind())
        self._attach(
            stored_index(("table", self.kind, request, known), partial(read, request, known))
        )

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return cls.recognises_with(path, {})

    @classmethod
    def recognises_with(cls, path: Path, options: Mapping[str, Any]) -> bool:
        if path.is_file():
            return cls._is_own_file(path)
        if not cls._tables(path, Columns()):
            return False
        is_told = bool(options.keys() & set(cls.options))
        return is_told or (any(glance(path, IMAGE_SUFFIXES)) and not cls._only_describes(path))

    @classmethod
    def splits(cls, path: Path) -> list[str]:
        return cls.splits_with(path, {})

    @classmethod
    def splits_with(cls, path: Path, options: Mapping[str, Any]) -> list[str]:
        if (columns := Columns.parse(options.get("columns"))).split:
            where = parse_where(options.get("where"))
            return finding.splits_in_column(cls._main(path, columns), columns, where)
        return [split for split in cls._tables(path, columns) if split]

    @classmethod
    def label_files(cls, path: Path) -> Sequence[Path]:
        return [file for files in cls._tables(path, Columns()).values() for file in files]

    @classmethod
    def is_evident(cls, path: Path) -> bool:
        return cls._survey(path, "labels").get("fits", "labels") == cls.kind

    @classmethod
    def needed_options(cls, path: Path, split: str | None) -> dict[str, tuple[Any, str]]:
        return needed_columns(cls._survey(path, cls._label_kind()), len(cls.label_files(path)) == 1)

    @classmethod
    def _label_kind(cls) -> Kind:
        """A video's class is written as an image's is."""
        return "labels" if cls.kind == "video_labels" else cls.kind

    @classmethod
    def _is_own_file(cls, file: Path) -> bool:
        is_own = file.suffix.lower() in cls.suffixes
        return is_own and (cls.format == "csv" or finding.names_files(file))

    @classmethod
    def _only_describes(cls, path: Path) -> bool:
        """Images that their folders give a class."""
        return False

    @classmethod
    def _tables(cls, path: Path, columns: Columns) -> finding.Tables:
        accept = finding.has_boxes if cls.kind == "boxes" else finding.may_have_labels
        return finding.tables_of(path, cls.suffixes, accept, columns)

    @classmethod
    def _main(cls, path: Path, columns: Columns) -> Path:
        tables = cls._tables(path, columns)
        return file_of_split(
            tables, path, "train" if "train" in tables else next(iter(tables), None)
        )

    @classmethod
    def _survey(cls, path: Path, kind: Kind) -> Survey:
        """Empty for a table that cannot be read, which opening it will explain."""
        try:
            file = cls._main(path, Columns())
            return survey_files(kind, Request(file, dataset_root(path), finder=cls.finder))
        except ReadError:
            raise
        except FeedlineError:
            return {}


class CsvTable(_TableLayout, LabelLayout):
    looks_like = "a table of images and their classes, beside a folder of the images"

    @classmethod
    def _only_describes(cls, path: Path) -> bool:
        return finding.is_sorted(path)


class CsvTags(WithClasses, _TableLayout):
    looks_like = "a table that gives each image any number of classes"

    @classmethod
    def is_evident(cls, path: Path) -> bool:
        return not finding.is_sorted(path) and super().is_evident(path)


class CsvValues(WithValues, _TableLayout):
    looks_like = "a table of images and numbers"

    @classmethod
    def is_evident(cls, path: Path) -> bool:
        return not finding.is_sorted(path) and super().is_evident(path)


class CsvBoxes(_TableLayout, BoxLayout):
    looks_like = "a table with a row for each box, in columns such as xmin, ymin, xmax and ymax"

    @classmethod
    def is_evident(cls, path: Path) -> bool:
        """Not beside class folders or a table of classes, to which it only adds."""
        if not all(map(finding.has_boxes, cls.label_files(path))):
            return False
        others = finding.tables_of(path, cls.suffixes, finding.may_have_labels, Columns())
        plain = [f for files in others.values() for f in files if not finding.has_boxes(f)]
        if finding.is_sorted(path) or any("fits" in CsvTable._survey(f, "labels") for f in plain):
            return False
        return cls._survey(path, "boxes").get("fits", "boxes") == "boxes"


class CsvImages(WithCaptions, _TableLayout):
    looks_like = "a table of images, with any captions in a column"

    @classmethod
    def needed_options(cls, path: Path, split: str | None) -> dict[str, tuple[Any, str]]:
        return needed_roles(cls._survey(path, "labels"), len(cls.label_files(path)) == 1)


class OfParquet:
    format: ClassVar[str] = "parquet"
    suffixes: ClassVar[tuple[str, ...]] = PARQUET_SUFFIXES


class ParquetTable(OfParquet, CsvTable):
    pass


class ParquetTags(OfParquet, CsvTags):
    pass


class ParquetValues(OfParquet, CsvValues):
    pass


class ParquetNamedImages(OfParquet, CsvImages):
    pass


class ParquetBoxes(OfParquet, CsvBoxes):
    pass
