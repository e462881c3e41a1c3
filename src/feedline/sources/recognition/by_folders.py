"""Whether the names of a dataset's folders are its classes."""

from pathlib import Path

from feedline.errors import FeedlineError
from feedline.sources.files.listing import IMAGE_SUFFIXES, glance
from feedline.sources.layouts import tables
from feedline.sources.layouts.classes.folders import ClassFolders
from feedline.sources.layouts.tables.finding import contradicting_table
from feedline.sources.layouts.videos.sequences import VIDEO_SUFFIXES
from feedline.sources.recognition.accounts import Account, account
from feedline.sources.recognition.other_files import SEQUENCES, other_files
from feedline.sources.recognition.refusals import not_read
from feedline.sources.source import Kind

_TASKS = {"boxes": "detect", "masks": "segment", "multilabel": "multilabel", "values": "regress"}


def by_folders(
    path: Path, rival: Account | None, kind: Kind | None, has_videos: bool
) -> Account | None:
    """Class folders, unless something tells that their names are not the labels."""
    found = account(ClassFolders, path, {})
    if not found or ((rival or has_videos) and not ClassFolders.has_several(found.root)):
        return rival
    if has_videos and not rival and _are_beside_videos(path):
        return None
    others = [each for each in other_files(path) if each.locates and not each.agrees]
    if others and not (rival or kind):  # a table of boxes does not claim class folders by itself
        rival = account(tables.CsvBoxes, path, {})
    if rival and rival.label_files and (rival.explained or rival.layout not in tables.LAYOUTS):
        raise FeedlineError(
            f"{path} has folders that could be classes, and labels as {rival.layout.format} for "
            f"some of its images ({rival.evidence}). Say which are meant with `--task classify` or "
            f"`--task {_TASKS.get(rival.layout.kind, 'classify')}`, or in a plan with `format`."
        )
    if inner := ClassFolders.inner_datasets(found.root):
        raise FeedlineError(
            f"{inner[0]} has splits of its own, so it is not a class. Give it as the path."
        )
    if others and not ClassFolders.has_several(found.root):
        return None
    are_sequences = any(each.format == SEQUENCES for each in others)
    if are_sequences or (others and not kind):
        cure = "in a plan with `format: folders`" if are_sequences else "with `--task classify`"
        raise FeedlineError(
            f"{path}: {not_read(path, others)} If the folders' names are the classes, say so "
            f"{cure}."
        )
    if not kind and (table := contradicting_table(found.root, ClassFolders.class_of(found.root))):
        raise FeedlineError(
            f"{table} gives the images other classes than their folders do. Give it as the path, "
            "saved as CSV, or take the folders with `--task classify`."
        )
    if not kind and (doubt := ClassFolders.doubt(found.root)):
        raise FeedlineError(
            f"{doubt}. If it is a class, say so with `--task classify`. If not, give the folder "
            "that has just the classes as the path, or a table of them, or drop it in a plan with "
            "`rename: {NAME: null}`."
        )
    return found


def _are_beside_videos(path: Path) -> bool:
    """Whether the pictures are a few that lie apart from the videos."""
    images, videos = (list(glance(path, each)) for each in (IMAGE_SUFFIXES, VIDEO_SUFFIXES))
    folders = {video.rpartition("/")[0] for video in videos}
    return len(images) < len(videos) and folders.isdisjoint(i.rpartition("/")[0] for i in images)
