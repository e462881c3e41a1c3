"""Saying why a path cannot be read as a dataset, and what to do about it."""

from collections.abc import Sequence
from pathlib import Path

from feedline.errors import FeedlineError, listing
from feedline.sources.files.listing import (
    IMAGE_SUFFIXES,
    about_images,
    glance,
    has_images,
    split_in,
    subfolders,
    wrapped,
)
from feedline.sources.layouts.boxes.yolo import Yolo
from feedline.sources.layouts.scenes.colmap import Colmap
from feedline.sources.layouts.videos.layout import Videos
from feedline.sources.layouts.videos.sequences import VIDEO_SUFFIXES
from feedline.sources.recognition.accounts import Account
from feedline.sources.recognition.other_files import OtherFile, other_files
from feedline.sources.recognition.table import Layouts
from feedline.sources.source import Kind
from feedline.storage import tree


def absent(path: Path) -> FeedlineError:
    try:
        if tree.is_local(str(path)):
            path.stat()
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError as error:
        return FeedlineError(f"{path} cannot be opened: {error.strerror}.")
    return FeedlineError(f"{path} does not exist.")


def unrecognised(path: Path, layouts: Layouts, kind: Kind | None) -> FeedlineError:
    known = "".join(dict.fromkeys(f"\n  {each.format}: {each.looks_like}" for each in layouts))
    others = [each for each in other_files(path) if each.locates]
    hint = _whole_of(path, layouts) or (f" {not_read(path, others)}" if others else "")
    if not hint and kind == "labels" and path.is_dir() and any(glance(path, VIDEO_SUFFIXES)):
        hint = " It holds videos; to learn their classes, give `--task classify_video`."
    return FeedlineError(
        f"{path} is in none of the layouts that can be used here.{hint} They are:{known}"
    )


def require_frames(found: Account) -> None:
    """Any pictures can pass for frames, so without a task they have to look like them."""
    path = found.path
    if not path.is_dir() or any(glance(path, VIDEO_SUFFIXES)):
        return
    as_frames = "To train on them without labels, give `--task unlabelled` or `--task inpaint`."
    others = other_files(path)
    if located := [each for each in others if each.locates]:
        raise FeedlineError(f"{path}: {not_read(path, located)} {as_frames}")
    levels = wrapped(path, IMAGE_SUFFIXES)
    tops = [*levels, *(f for level in levels for f in subfolders(level) if split_in(f.name))]
    if images := next((f for t in tops for f in subfolders(t) if f.name.lower() == "images"), None):
        raise FeedlineError(
            f"{path} has {images.relative_to(path)}/, but no classes or boxes were found for "
            "it. Check that the labels are there, and named like their images. If its folders "
            "are the classes, or it holds a video's frames, give it as the path."
        )
    folders = subfolders(found.root)
    are_parts = folders[1:] and all(about_images(folder.name) for folder in folders)
    if others or are_parts or not Videos.is_evident(found.root):
        unread = f" {_names(path, others)} cannot be read as labels." if others else ""
        raise FeedlineError(
            f"{path} has images, but no classes were found for them.{unread} Sort them into a "
            f"folder per class, or list them in a CSV file of `file,label`. {as_frames}"
        )


def not_read(path: Path, others: Sequence[OtherFile]) -> str:
    return (
        f"The annotations in {_names(path, others)} ({others[0].format}) are not read. Export "
        "them as COCO, YOLO or Pascal VOC, or read them in a `dataset` of your own."
    )


def _names(path: Path, others: Sequence[OtherFile]) -> str:
    return listing([each.file.relative_to(path).as_posix() for each in others][:3])


def _whole_of(path: Path, layouts: Layouts) -> str:
    """Where `path` is a part of a dataset, such as its sparse/0, a sentence that names that."""
    if path.is_dir() and not has_images(path):
        for above in list(path.parents)[:3]:
            if not {"sparse", "labels"} & set(path.relative_to(above).parts):
                continue
            if any(each in (Colmap, Yolo) and each.recognises(above) for each in layouts):
                whole = above.parent if above.name == "colmap" else above
                return f" It seems to be a part of {whole}; give that as the path."
    return ""
