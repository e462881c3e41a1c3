"""Records packed in many large files."""

from typing import Any

from feedline.sources.layouts.shards.webdataset import WebDataset, WebDatasetImages
from feedline.sources.source import Layout

LAYOUTS: list[type[Layout[Any]]] = [WebDataset, WebDatasetImages]
