"""Tables of videos and their classes, as CSV or Parquet."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from feedline.sources.layouts.tables.finding import contradicting_table
from feedline.sources.layouts.tables.layouts import CsvTable, OfParquet
from feedline.sources.layouts.videos.finder import VideoFinder
from feedline.sources.layouts.videos.folders import VideoFolders
from feedline.sources.layouts.videos.labelled import LabelledVideos


class CsvVideos(LabelledVideos, CsvTable):
    looks_like = "a table of videos and their classes, beside the video files or folders of frames"
    finder = VideoFinder

    @classmethod
    def recognises_with(cls, path: Path, options: Mapping[str, Any]) -> bool:
        if path.is_file() or options.keys() & set(cls.options):
            return super().recognises_with(path, options)
        if not cls.label_files(path):
            return False
        if VideoFolders.has_several(path):  # as for images, a table only describes class folders
            return bool(contradicting_table(path, VideoFolders.class_of(path)))
        return bool(cls._survey(path, "labels"))

    @classmethod
    def is_evident(cls, path: Path) -> bool:
        """A table that was itself given, and names no images. In a folder it may be a stray."""
        if not path.is_file() or CsvTable._survey(path, "labels"):
            return False
        return bool(cls._survey(path, "labels"))


class ParquetVideos(OfParquet, CsvVideos):
    pass
