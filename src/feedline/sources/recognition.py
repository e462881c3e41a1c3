"""The table of layouts, and opening a path as one of them."""

import os
from pathlib import Path
from typing import Any

from feedline.errors import FeedlineError, ReadError, listing, suggest
from feedline.sources.files.listing import files_in, glance, split_in, split_name, subfolders
from feedline.sources.layouts.boxes.coco import Coco
from feedline.sources.layouts.boxes.labelme import LabelMe
from feedline.sources.layouts.boxes.voc import Voc
from feedline.sources.layouts.boxes.yolo import Yolo
from feedline.sources.layouts.classes.csv_table import CsvTable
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
from feedline.sources.layouts.videos.layout import Videos
from feedline.sources.layouts.videos.sequences import VIDEO_SUFFIXES
from feedline.sources.source import Kind, Layout
from feedline.storage import tree
from feedline.storage.path import absolute, enter
from feedline.storage.state import opening

# Recognition tries them in this order, so the less particular ones come last.
LAYOUTS: list[type[Layout[Any]]] = [
    *(Coco, Yolo, Voc, Lyra, Nerf, Colmap, RealEstate, CsvTable, LabelMe),
    *(VocMasks, MaskFiles, CocoMasks, YoloMasks, LabelMeMasks, ClassFolders, Videos),
]
_FOLDER_KEYS = {"images", "masks"}


def open_source(
    path: str | os.PathLike[str],
    split: str | None = None,
    *,
    format: str | None = None,
    kind: Kind | None = None,
    **options: Any,
) -> Layout[Any]:
    """Among the layouts of `kind`, if that is given. Keys that only one kind takes imply it."""
    with opening():
        path = enter(absolute(path))
        if kind is None and options.keys() & {"images", "classes"}:
            kind = "masks"
        elif kind is None and format is None and "columns" in options and CsvTable.recognises(path):
            kind = "labels"
        return open_split(find_layout(path, format, kind), path, split, "train", options)


def entered(options: dict[str, Any]) -> dict[str, Any]:
    """A source's keys, with the folders that they name ready to be read."""
    named = options.keys() & {*_FOLDER_KEYS, "flow"}
    return options | {key: enter(absolute(options[key])) for key in named if options[key]}


def find_layout(
    path: Path, format: str | None = None, kind: Kind | None = None
) -> type[Layout[Any]]:
    """The layout that `format` names, or else the first of this `kind` that fits the files."""
    if not (path := enter(path)).exists():
        try:
            if tree.is_local(str(path)):
                path.stat()
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError as error:
            raise FeedlineError(f"{path} cannot be opened: {error.strerror}.") from error
        raise FeedlineError(f"{path} does not exist.")
    layouts = [each for each in LAYOUTS if kind in (None, each.kind)]
    if format is not None:
        if not (named := [each for each in layouts if each.format == format]):
            formats = dict.fromkeys(each.format for each in layouts)
            raise FeedlineError(
                f'format "{format}" cannot be used here; {suggest(format, formats, "formats")}'
            )
        return next((each for each in named if named[1:] and each.recognises(path)), named[0])
    for layout in layouts:
        if kind is None and issubclass(layout, OutlineLayout):  # the same files are boxes
            continue
        if not layout.recognises(path) or not (kind or layout.is_evident(path)):
            continue
        if layout is CsvTable and kind is None and (other := _rather_than_table(path)):
            return other
        if layout is Videos and kind is None and (images := _images_folder(path)):
            raise FeedlineError(
                f"{path} has {images.relative_to(path)}/, but no classes or boxes were found for "
                "it. Check that the labels are there, and named like their images. If its folders "
                "are the classes, or it holds a video's frames, give it as the path."
            )
        return layout
    if kind == "masks" and path.is_dir():  # `images` and `masks` may yet say where they are
        return MaskFiles
    known = "".join(dict.fromkeys(f"\n  {each.format}: {each.looks_like}" for each in layouts))
    raise FeedlineError(f"{path} is in none of the layouts that can be used here:{known}")


def _rather_than_table(path: Path) -> type[Layout[Any]] | None:
    """Shapes or masks, beside a table that gives no image a class, such as one of colours."""
    for other in (LabelMe, VocMasks, MaskFiles):
        if other.recognises(path) and other.is_evident(path):
            if any(map(names_classes, files_in(path, (".csv",)))):  # its 0 is no image 0.jpg
                return other
            try:
                open_split(CsvTable, path, None, "train", {})
            except ReadError:
                raise
            except FeedlineError:
                return other
    return None


def _images_folder(path: Path) -> Path | None:
    """Any pictures can pass for frames, but those in images/ are stills that lack their labels."""
    if any(glance(path, VIDEO_SUFFIXES)):
        return None
    tops = (path, *(folder for folder in subfolders(path) if split_in(folder.name)))
    return next((f for top in tops for f in subfolders(top) if f.name.lower() == "images"), None)


def open_split(
    layout: type[Layout[Any]], path: Path, split: str | None, default: str, options: dict[str, Any]
) -> Layout[Any]:
    """Open `split`. If that is None: `default`, or the whole of a dataset without splits."""
    path, options = enter(path), entered(options)
    placed = layout.kind == "masks" and bool(options.keys() & _FOLDER_KEYS)
    if placed and not issubclass(layout, MaskFiles):  # outlines that happen to lie there too
        layout = MaskFiles
    for option in options.keys() - set(layout.options):
        raise FeedlineError(f'"{option}" does not apply to {path}, which is {layout.looks_like}.')
    splits = layout.splits_with(path, options)
    if placed and split is None and len(splits) == 1:  # the folders of one split, whichever it is
        return layout(path, splits[0], **options)
    if split is None and not splits:
        return layout(path, None, **options)
    wanted = split_name(str(split or default))
    if wanted in splits:
        return layout(path, wanted, **options)
    if placed and len(splits) < 2:
        cure = (
            "The folders in `images` and `masks` hold no such split. Give validation a source of "
            "its own under `val:`, with its folders and without `split`, or set `val: []`."
        )
    elif not splits:
        cure = "It has no splits; leave `split` out to take it whole."
    elif wanted == "val" and "test" in splits:
        cure = "Validate on `split: test`, or give the training source a `holdout`."
    else:
        cure = f"Its splits are {listing(splits)}; name one with `split`."
    raise FeedlineError(f'{path} has no split "{split or default}". {cure}')
