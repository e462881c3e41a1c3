"""Finding the videos that a table names."""

from itertools import islice

from feedline.sources.files.finder import Finder
from feedline.sources.files.listing import IMAGE_SUFFIXES
from feedline.sources.layouts.videos.sequences import VIDEO_SUFFIXES
from feedline.storage import tree

_LOOKED_AT = 64  # names in a folder


class VideoFinder(Finder):
    """Its images are video files and folders of frames."""

    suffixes = VIDEO_SUFFIXES
    usual_suffixes = (".mp4", ".avi", ".webm", ".mov", ".mkv")
    noun = "video"

    def accepts(self, found: str) -> bool:
        """Not a folder of videos, which a column of classes may well name."""
        if super().accepts(found):
            return True
        inside = tree.entries(found) if tree.is_folder(found) else ()
        names = [entry.name.lower() for entry in islice(inside, _LOOKED_AT)]
        has_frames = any(name.endswith(IMAGE_SUFFIXES) for name in names)
        return has_frames and not any(name.endswith(VIDEO_SUFFIXES) for name in names)
