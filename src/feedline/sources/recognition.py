"""The table of layouts, and opening a path as one of them."""

import os
from pathlib import Path
from typing import Any

from feedline.errors import FeedlineError, listing, suggest
from feedline.sources.files.listing import absolute, glance, split_in, split_name, subfolders
from feedline.sources.layouts.boxes.coco import Coco
from feedline.sources.layouts.boxes.voc import Voc
from feedline.sources.layouts.boxes.yolo import Yolo
from feedline.sources.layouts.classes.csv_table import CsvTable
from feedline.sources.layouts.classes.folders import ClassFolders
from feedline.sources.layouts.scenes.colmap import Colmap
from feedline.sources.layouts.scenes.lyra import Lyra
from feedline.sources.layouts.scenes.nerf import Nerf
from feedline.sources.layouts.scenes.realestate import RealEstate
from feedline.sources.layouts.videos.layout import Videos
from feedline.sources.layouts.videos.sequences import VIDEO_SUFFIXES
from feedline.sources.source import Kind, Layout

# Recognition tries them in this order, so the less particular ones come last.
LAYOUTS: dict[str, type[Layout[Any]]] = {
    "coco": Coco,
    "yolo": Yolo,
    "voc": Voc,
    "lyra": Lyra,
    "nerf": Nerf,
    "colmap": Colmap,
    "realestate10k": RealEstate,
    "csv": CsvTable,
    "folders": ClassFolders,
    "videos": Videos,
}


def open_source(
    path: str | os.PathLike[str],
    split: str | None = None,
    *,
    format: str | None = None,
    **options: Any,
) -> Layout[Any]:
    """Open a dataset as it lies on disk: `len(source)`, `source.classes`, `source[0]`.

    The layout is recognised from the files unless `format` names it. Without `split`, a dataset
    that has splits gives its training split, and any other is taken whole.
    """
    path = absolute(path)
    return open_split(find_layout(path, format), path, split, "train", options)


def find_layout(
    path: Path, format: str | None = None, kind: Kind | None = None
) -> type[Layout[Any]]:
    """The layout that `format` names, or else the first of this `kind` that fits the files."""
    try:
        path.stat()
    except FileNotFoundError:
        raise FeedlineError(f"{path} does not exist.") from None
    except OSError as error:
        raise FeedlineError(f"{path} cannot be opened: {error.strerror}.") from error
    layouts = {name: each for name, each in LAYOUTS.items() if kind in (None, each.kind)}
    if format is not None:
        if format not in layouts:
            raise FeedlineError(
                f'format "{format}" cannot be used here; {suggest(format, layouts, "formats")}'
            )
        return layouts[format]
    for layout in layouts.values():
        if not layout.recognises(path):
            continue
        if layout is Videos and kind is None and (images := _images_folder(path)):
            raise FeedlineError(
                f"{path} has {images.relative_to(path)}/, but no classes or boxes were found for "
                "it. Check that the labels are there, and named like their images. If its folders "
                "are the classes, or it holds a video's frames, give it as the path."
            )
        return layout
    known = "".join(f"\n  {name}: {layout.looks_like}" for name, layout in layouts.items())
    raise FeedlineError(f"{path} is in none of the layouts that can be used here:{known}")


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
    for option in options.keys() - set(layout.options):
        raise FeedlineError(f'"{option}" does not apply to {path}, which is {layout.looks_like}.')
    splits = layout.splits(path)
    if split is None and not splits:
        return layout(path, None, **options)
    wanted = split_name(str(split or default))
    if wanted in splits:
        return layout(path, wanted, **options)
    if not splits:
        cure = "It has no splits; leave `split` out to take it whole."
    elif wanted == "val" and "test" in splits:
        cure = "Validate on `split: test`, or give the training source a `holdout`."
    else:
        cure = f"Its splits are {listing(splits)}; name one with `split`."
    raise FeedlineError(f'{path} has no split "{split or default}". {cure}')
