"""Tables of images and their labels, as CSV or Parquet."""

from typing import Any

from feedline.sources.layouts.tables.embedded import (
    ParquetCaptionedImages,
    ParquetImages,
    ParquetTaggedImages,
    ParquetValuedImages,
)
from feedline.sources.layouts.tables.layouts import (
    CsvBoxes,
    CsvImages,
    CsvTable,
    CsvTags,
    CsvValues,
    ParquetBoxes,
    ParquetNamedImages,
    ParquetTable,
    ParquetTags,
    ParquetValues,
)
from feedline.sources.source import Layout

LAYOUTS: list[type[Layout[Any]]] = [
    *(CsvBoxes, CsvValues, CsvTags, CsvTable),
    *(ParquetValuedImages, ParquetTaggedImages, ParquetImages),
    *(ParquetBoxes, ParquetValues, ParquetTags, ParquetTable),
    *(CsvImages, ParquetCaptionedImages, ParquetNamedImages),
]
