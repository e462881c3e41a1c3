"""Tables of images and their labels, as CSV or Parquet."""

from typing import Any

from feedline.sources.layouts.tables.embedded import (
    ParquetImages,
    ParquetTaggedImages,
    ParquetValuedImages,
)
from feedline.sources.layouts.tables.layouts import (
    CsvBoxes,
    CsvTable,
    CsvTags,
    CsvValues,
    ParquetBoxes,
    ParquetTable,
    ParquetTags,
    ParquetValues,
)
from feedline.sources.source import Layout

LAYOUTS: list[type[Layout[Any]]] = [
    *(CsvBoxes, CsvValues, CsvTags, CsvTable),
    *(ParquetValuedImages, ParquetTaggedImages, ParquetImages),
    *(ParquetBoxes, ParquetValues, ParquetTags, ParquetTable),
]
