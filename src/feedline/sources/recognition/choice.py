"""The table of layouts, and choosing the one that accounts for the files."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from feedline.errors import FeedlineError, ReadError, listing, suggest
from feedline.sources.files.listing import (
    IMAGE_SUFFIXES,
    about_images,
    glance,
    has_images,
    split_in,
    subfolders,
    wrapped,
)
from feedline.sources.layouts import shards, tables
from feedline.sources.layouts.boxes import objects
from feedline.sources.layouts.boxes.coco import Coco
from feedline.sources.layouts.boxes.labelme import LabelMe
from feedline.sources.layouts.boxes.voc import Voc
from feedline.sources.layouts.boxes.yolo import Yolo
from feedline.sources.layouts.classes.folders import ClassFolders
from feedline.sources.layouts.masks.files import MaskFiles, VocMasks
from feedline.sources.layouts.masks.names import names_classes
from feedline.sources.layouts.masks.outlines import (
    CocoMasks,
    LabelMeMasks,
    OutlineLayout,
    YoloMasks,
)
from feedline.sources.layouts.scenes.colmap import Colmap
from feedline.sources.layouts.scenes.lyra import Lyra
from feedline.sources.layouts.scenes.nerf import Nerf
from feedline.sources.layouts.scenes.realestate import RealEstate
from feedline.sources.layouts.tables.finding import contradicting_table
from feedline.sources.layouts.unlabelled.annotated import CocoImages, VocImages, YoloImages
from feedline.sources.layouts.unlabelled.coco_captions import CocoCaptions
from feedline.sources.layouts.unlabelled.folder import ImageFolder
from feedline.sources.layouts.videos.folders import VideoFolders
from feedline.sources.layouts.videos.layout import Videos
from feedline.sources.layouts.videos.sequences import VIDEO_SUFFIXES
from feedline.sources.layouts.videos.tables import CsvVideos, ParquetVideos
from feedline.sources.recognition.accounts import Account, account
from feedline.sources.recognition.other_files import SEQUENCES, OtherFile, other_files
from feedline.sources.source import Kind, Layout
from feedline.storage import tree
from feedline.storage.patterns import expand, is_pattern

Layouts = Sequence[type[Layout[Any]]]
# Of those that account for the same images, the first is taken.
LAYOUTS: list[type[Layout[Any]]] = [
    *(Coco, Yolo, Voc, Lyra, Nerf, Colmap, RealEstate),
    *(CocoCaptions, CocoImages, YoloImages, VocImages),
    *tables.LAYOUTS,
    *(LabelMe, VocMasks, MaskFiles, CocoMasks, YoloMasks, LabelMeMasks),
    *objects.LAYOUTS,
    *shards.LAYOUTS,
    *(ClassFolders, Videos, ImageFolder),
    *(CsvVideos, ParquetVideos, VideoFolders),
]
_TELLING_KEYS = {"images", "columns", "where"}
_TASKS = {"boxes": "detect", "masks": "segment", "multilabel": "multilabel", "values": "regress"}


def choose(
    path: Path, format: str | None, kind: Kind | None, options: Mapping[str, Any]
) -> Account:
    """The layout that `format` names, or else the one of this `kind` that fits the files."""
    layouts = [each for each in LAYOUTS if kind in (None, each.kind)]
    if is_pattern(path):
        if not (layouts := [each for each in layouts if each.reads_patterns]):
            raise FeedlineError(
                f"{path} is a pattern, which names shards, and those hold no {kind}. Give the "
                "dataset's folder."
            )
    elif not path.exists():
        raise _absent(path)
    if format is not None:
        return _named(format, path, layouts, kind, options)
    if kind is None:  # their files are boxes too, and any dataset has pictures
        layouts = [
            e
            for e in layouts
            if not issubclass(e, OutlineLayout | objects.ObjectLayout) and e.kind != "images"
        ]
    elif kind == "images" and (found := _of_pictures(path, layouts, options)):
        return found
    if kind is None and path.is_dir():  # videos without labels are often kept in folders too
        layouts = [each for each in layouts if each.kind != "video_labels"]
    if keys := options.keys() & _TELLING_KEYS:
        taking = [each for each in layouts if keys <= set(each.options)]
        if found := _by_labels(path, taking, kind, options):
            return found
    if kind == "video_labels":  # `_by_labels` would count their frames as images
        for found in _accounts(path, layouts, kind, {}):
            return found
    found = _by_labels(path, layouts, kind, {} if keys else options)
    has_videos = Videos in layouts and not keys and any(glance(path, VIDEO_SUFFIXES))
    if has_videos and found and found.label_files and not found.explained:
        found = None
    if ClassFolders in layouts and not (found and (kind or found.is_substantial)):
        found = _by_folders(path, found, kind, has_videos)
    if not found and Videos in layouts and (found := account(Videos, path, options)) and not kind:
        _require_frames(found)
    if found:
        return found
    if kind == "masks" and path.is_dir():  # `images` and `masks` may yet say where they are
        return Account(MaskFiles, path, path)
    if is_pattern(path):
        expand(path)  # says so if no file matches
    known = "".join(dict.fromkeys(f"\n  {each.format}: {each.looks_like}" for each in layouts))
    others = [each for each in other_files(path) if each.locates]
    hint = _whole_of(path, layouts) or (f" {_unread(path, others)}" if others else "")
    raise FeedlineError(
        f"{path} is in none of the layouts that can be used here.{hint} They are:{known}"
    )


def _named(
    format: str, path: Path, layouts: Layouts, kind: Kind | None, options: Mapping[str, Any]
) -> Account:
    if not (named := [each for each in layouts if each.format == format]):
        formats = dict.fromkeys(each.format for each in layouts)
        raise FeedlineError(
            f'format "{format}" cannot be used here; {suggest(format, formats, "formats")}'
        )
    found = list(filter(None, (account(each, path, options) for each in named)))
    evident = (each for each in found if found[1:] and each.layout.is_evident(each.root))
    first = next((each for each in named if each.kind == "labels"), named[0])
    return next(evident, found[0] if found else Account(first, path, path))


def _accounts(
    path: Path, layouts: Layouts, kind: Kind | None, options: Mapping[str, Any]
) -> Iterator[Account]:
    """Of the layouts that go by annotations. Those that need a wrapper opened come last."""
    inner = []
    for layout in layouts:
        if layout in (ClassFolders, Videos) or not (found := account(layout, path, options)):
            continue
        if not (kind or layout.is_evident(found.root)):
            continue
        if found.root == path:
            yield found
        else:
            inner.append(found)
    yield from inner


def _by_labels(
    path: Path, layouts: Layouts, kind: Kind | None, options: Mapping[str, Any]
) -> Account | None:
    """The first that fits, unless a later one has labels for far more of the images."""
    accounts = _accounts(path, layouts, kind, options)
    best = next(accounts, None)
    while best and (best.share < 3 / 4 or best.layout in tables.LAYOUTS):
        if not (rival := next(accounts, None)):
            break
        if rival.layout.reads_patterns:  # shards have no labels for loose images
            continue
        ours, theirs = best.explained, rival.explained
        if best.layout in tables.LAYOUTS and rival.layout not in tables.LAYOUTS:
            best = best if _gives_classes(best) else rival
        elif min(len(ours - theirs), len(theirs - ours)) >= len(best.images) / 4 > 0:
            raise FeedlineError(
                f"Some images in {path} have labels as {best.layout.format} ({best.evidence}) and "
                f"others as {rival.layout.format} ({rival.evidence}). Give each kind's folder as "
                "a source of its own, or choose one in a plan with `format`."
            )
        elif best.is_outdone_by(rival):
            best = rival
    return best


def _of_pictures(path: Path, layouts: Layouts, options: Mapping[str, Any]) -> Account | None:
    """The first that knows a fair share of the pictures. That is the plain folder at the latest."""
    keys = options.keys() & _TELLING_KEYS
    taking = [each for each in layouts if keys <= set(each.options)] or layouts
    found = filter(None, (account(each, path, options) for each in taking))
    return next((each for each in found if keys or each.is_substantial), None)


def _gives_classes(table: Account) -> bool:
    """Unlike a table of colours, or of the boxes around the masks or shapes beside it."""
    if table.layout.kind != "labels" or any(map(names_classes, table.label_files or ())):
        return False
    try:
        table.layout(table.root, "train" if table.layout.splits(table.root) else None)
    except ReadError:
        raise
    except FeedlineError:
        return False
    return True


def _by_folders(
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
            f"{path}: {_unread(path, others)} If the folders' names are the classes, say so {cure}."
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


def _require_frames(found: Account) -> None:
    """Any pictures can pass for frames, so without a task they have to look like them."""
    path = found.path
    if not path.is_dir() or any(glance(path, VIDEO_SUFFIXES)):
        return
    as_frames = "To train on them without labels, give `--task unlabelled` or `--task inpaint`."
    others = other_files(path)
    if located := [each for each in others if each.locates]:
        raise FeedlineError(f"{path}: {_unread(path, located)} {as_frames}")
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


def _unread(path: Path, others: Sequence[OtherFile]) -> str:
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


def _absent(path: Path) -> FeedlineError:
    try:
        if tree.is_local(str(path)):
            path.stat()
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError as error:
        return FeedlineError(f"{path} cannot be opened: {error.strerror}.")
    return FeedlineError(f"{path} does not exist.")
