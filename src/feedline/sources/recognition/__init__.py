"""Opening a path as the layout that accounts for its files."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from feedline.errors import FeedlineError, listing
from feedline.sources.files.listing import Roots, clean_name, split_name
from feedline.sources.files.memory import remembered, remembering
from feedline.sources.files.split_files import dataset_root
from feedline.sources.layouts.classes.folders import ClassFolders
from feedline.sources.layouts.masks.files import MaskFiles
from feedline.sources.recognition.accounts import Account, account
from feedline.sources.recognition.choice import Options, choose
from feedline.sources.recognition.other_files import other_files
from feedline.sources.recognition.table import LAYOUTS
from feedline.sources.source import Kind, Layout, Note
from feedline.storage.archives.archive import SUFFIXES
from feedline.storage.path import absolute, default_name, enter
from feedline.storage.state import current
from feedline.storage.urls import can_list, is_url

__all__ = [
    *("LAYOUTS", "entered", "explanation", "find_layout", "open_source", "open_split"),
    *("needed_options", "splits_of", "training_split"),
]


def open_source(
    path: str | os.PathLike[str],
    split: str | None = None,
    *,
    format: str | None = None,
    kind: Kind | None = None,
    **options: Any,
) -> Layout[Any]:
    """Among the layouts of `kind`, if that is given. Keys that only one kind takes imply it."""
    with remembering():
        path, keys = enter(absolute(path)), entered(options)
        if kind is None and ("classes" in keys or ("images" in keys and _are_masks(path, keys))):
            kind = "masks"
        elif kind is None and keys.keys() & {"columns", "where"}:
            takers = [each for each in LAYOUTS if "columns" in each.options]
            has_labels = any(t.kind == "labels" and account(t, path, keys) for t in takers)
            kind = "labels" if has_labels else None
        return open_split(find_layout(path, format, kind, keys), path, split, "train", keys)


def find_layout(
    path: Path, format: str | None = None, kind: Kind | None = None, options: Options | None = None
) -> type[Layout[Any]]:
    """The layout that `format` names, or else the one of this `kind` that fits the files."""
    with remembering():
        if options:
            return choose(enter(path), format, kind, entered(options)).layout
        return _plain_choice(enter(path), format, kind).layout


def splits_of(layout: type[Layout[Any]], path: Path, options: Options | None = None) -> list[str]:
    """Those that have labels."""
    with remembering():
        keys = entered(options or {})
        layout, root = _placed(layout, enter(path), keys)
        splits = layout.splits_with(root, keys)
        if "images" in keys and layout.format == "yolo":  # its own folders of images may be empty
            return splits
        return [s for s in splits if s == "train" or layout.has_labels(root, s)]


def training_split(splits: list[str], path: Path) -> str | None:
    """Of a dataset's `splits_of`, the one to train on. That is never the test split."""
    found = next((split for split in ("train", "trainval", "val") if split in splits), None)
    if splits and not found:
        raise FeedlineError(
            f"{path} has no training split, only {listing(splits)}. Give the folder or annotation "
            "file to train on as the path."
        )
    return found


def explanation(layout: type[Layout[Any]], path: Path, options: Options | None = None) -> str:
    """What was recognised and why, as "yolo: labels/a.txt and more like it"."""
    with remembering():
        path = enter(path)
        found = Account(layout, path, _placed(layout, path, entered(options or {}))[1])
        inside = f", in {found.root.relative_to(path).as_posix()}/" if found.root != path else ""
        return f"{layout.format}: {found.evidence}{inside}"


def needed_options(
    layout: type[Layout[Any]], path: Path, split: str | None
) -> dict[str, tuple[Any, str]]:
    """As the layout's method, for a path that may be an archive or a wrapper."""
    with remembering():
        return layout.needed_options(_placed(layout, enter(path), {})[1], split)


def open_split(
    layout: type[Layout[Any]], path: Path, split: str | None, default: str, options: Options
) -> Layout[Any]:
    """Open `split`. If that is None: `default`, or the whole of a dataset without splits."""
    with remembering():
        path, options = enter(path), entered(options)
        _extend_local_copy(path, options)
        layout, root = _placed(layout, path, options)
        for option in options.keys() - set(layout.options):
            raise FeedlineError(
                f'"{option}" does not apply to {path}, which is {layout.looks_like}.'
            )
        splits = layout.splits_with(root, options)
        placed = issubclass(layout, MaskFiles) and bool(options.keys() & {"images", "masks"})
        wanted: str | None = split_name(str(split or default))
        if split is None and len(splits) <= placed:  # placed: one split's folders, whichever it is
            wanted = next(iter(splits), None)
        elif wanted == "train" and "trainval" in splits and not {"train", "val"} & set(splits):
            wanted = "trainval"
        elif wanted not in splits:
            cure = _cure(splits, wanted, placed)
            raise FeedlineError(f'{path} has no split "{split or default}". {cure}')
        source = layout(root, wanted, **options)
        is_main = wanted in (None, "train", "trainval") and not options.keys() & {"images", "masks"}
        if is_main and (notes := _passed_over(Account(layout, path, root), splits)):
            source.notes = [*source.notes, *notes]
        return source


def entered(options: Options) -> dict[str, Any]:
    """A source's keys, with the folders that they name ready to be read."""
    keys = {key: value for key, value in options.items() if value is not None}
    keys |= {key: enter(absolute(keys[key])) for key in ("masks", "flow") if key in keys}
    if "images" in keys and not isinstance(keys["images"], Mapping):
        keys["images"] = _roots(keys["images"])
    return keys


def _extend_local_copy(path: Path, options: Options) -> None:
    """`local_copy` is for all of a source's files, also those that do not lie under its path."""
    if not is_url(str(path)) and current().is_copied(str(path)):
        named = [options[key] for key in ("masks", "flow") if key in options]
        for folder in (dataset_root(path), *options.get("images", {}).values(), *named):
            if not is_url(str(folder)):
                enter(folder, local_copy=True)


def _roots(images: Any) -> Roots:
    given = [absolute(each) for each in (images if isinstance(images, list | tuple) else [images])]
    names = [f"{clean_name(default_name(each))}/" for each in given] if given[1:] else [""]
    if not given or len(set(names)) < len(names):
        raise FeedlineError(
            "The entries of `images` need different names, since their images' ids begin with "
            "them. Name the folder that holds them all instead."
        )
    return dict(zip(names, map(_entry, given), strict=True))


def _entry(folder: Path) -> Path:
    if not can_list(str(folder)):  # a web server cannot be asked about a folder
        return enter(folder) if any(p.lower().endswith(SUFFIXES) for p in folder.parts) else folder
    if not (folder := enter(folder)).is_dir() and "*" not in folder.name:
        raise FeedlineError(f"{folder} is not a folder or an archive, as `images` must be.")
    return folder


@remembered
def _plain_choice(path: Path, format: str | None, kind: Kind | None) -> Account:
    return choose(path, format, kind, {})


def _are_masks(path: Path, options: Options) -> bool:
    """Whether a source with `images` has mask files, rather than annotations about them."""
    others = (each for each in LAYOUTS if "images" in each.options and each.kind != "masks")
    return MaskFiles.recognises_with(path, options) or not any(
        account(each, path, options) for each in others
    )


def _placed(
    layout: type[Layout[Any]], path: Path, options: Options
) -> tuple[type[Layout[Any]], Path]:
    """The layout and its root. Mask files that the keys name count before any outlines."""
    if layout.kind == "masks" and not issubclass(layout, MaskFiles):
        named = "images" in options and MaskFiles.recognises_with(path, options)
        layout = MaskFiles if named or "masks" in options else layout
    if issubclass(layout, MaskFiles) and options.keys() & {"images", "masks"}:
        return layout, path
    found = account(layout, path, options)
    return layout, found.root if found else path


def _passed_over(found: Account, splits: list[str]) -> list[Note]:
    layout, path = found.layout, found.path
    notes = [
        Note("splits without labels passed over", str(path), detail=split)
        for split in splits
        if split == "val" and not layout.has_labels(found.root, split)
    ]
    if layout is ClassFolders:
        notes += ClassFolders.notes_on(found.root)
    if layout.kind == "images":
        if found.share < 1:
            kind = "sets of images that no annotation names passed over"
            notes.append(Note(kind, str(path), detail="`format: images` takes them all"))
    elif layout is ClassFolders or found.label_files:
        others = {each.format: each for each in other_files(path, found.label_files or ())[::-1]}
        kind = "kinds of other annotation files passed over"
        notes += [Note(kind, str(o.file), detail=o.format) for o in others.values() if o.locates]
    return notes


def _cure(splits: list[str], wanted: str | None, placed: bool) -> str:
    if placed and len(splits) < 2:
        return (
            "The folders in `images` and `masks` hold no such split. Give validation a source of "
            "its own under `val:`, with its folders and without `split`, or set `val: []`."
        )
    if not splits:
        return "It has no splits; leave `split` out to take it whole."
    if wanted == "val" and "test" in splits:
        return "Validate on `split: test`, or give the training source a `holdout`."
    return f"Its splits are {listing(splits)}; name one with `split`."
