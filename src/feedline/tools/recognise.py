"""Telling data from a plan, and the task from the data."""

import contextlib
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from feedline.errors import FeedlineError
from feedline.plan.tasks import TASKS, data_name, recipe_of
from feedline.sources.files.listing import IMAGE_SUFFIXES, clean_name, subfolders, wrapped
from feedline.sources.files.memory import remembering
from feedline.sources.layouts.boxes.yolo_config import read_yaml
from feedline.sources.layouts.classes.folders import ClassFolders
from feedline.sources.layouts.shards.layout import ShardLayout
from feedline.sources.layouts.tables.roles import fitting_kind
from feedline.sources.layouts.videos.folders import VideoFolders
from feedline.sources.layouts.videos.layout import Videos
from feedline.sources.recognition import (
    LAYOUTS,
    explanation,
    find_layout,
    needed_options,
    open_split,
    splits_of,
    training_split,
)
from feedline.sources.recognition.accounts import account
from feedline.sources.source import Kind, Layout
from feedline.storage.path import absolute, default_name, enter
from feedline.storage.patterns import is_pattern

log = logging.getLogger("feedline")

UNBALANCED = 10  #: data counts as such when its largest class is over this many times its smallest

_TAKEN_AS: dict[type, str] = {
    Videos: "videos without labels, for `inpaint`",
    ClassFolders: "single pictures, for `classify`",
}

#: Keys of a plan, each with its value and a comment. Stages are lists of such.
Commented = dict[str, tuple[Any, str]]


class Dataset(NamedTuple):
    """What can be told of a dataset without opening it."""

    path: Path
    task: str
    layout: type[Layout[Any]]
    splits: list[str]
    given: Commented  #: by the user, or for the whole of a table

    @property
    def name(self) -> str:
        """The folder's, since annotation files are all called alike."""
        folder = self.path if enter(self.path).is_dir() else self.path.parent
        return clean_name(default_name(folder)).replace(":", "-") or "data"

    @property
    def why(self) -> str:
        """What it was recognised as, and by which files."""
        return explanation(self.layout, self.path, _values(self.given))

    def open(self, split: str | None) -> tuple[Layout[Any], Commented]:
        """The source, and the keys that a plan would have to spell out for it."""
        needed = {} if self.given else needed_options(self.layout, self.path, split)
        keys = needed | self.given
        source = open_split(self.layout, self.path, split, "train", _values(keys))
        if isinstance(source, ShardLayout) and not source.is_labelled:
            raise FeedlineError(f"{self.path}: {source.no_labels}")
        return source, keys


def is_data(path: Path) -> bool:
    """Whether `path` is a dataset rather than a plan. YOLO's data is a YAML file too."""
    if is_pattern(path := enter(absolute(path))):
        return True
    if not path.exists():
        raise FeedlineError(f"{path} does not exist.")
    if path.is_dir():
        return True
    if path.suffix.lower() in (".yaml", ".yml"):
        keys = read_yaml(path)
        return isinstance(keys, dict) and "stages" not in keys and ("names" in keys or "nc" in keys)
    return any(layout.recognises(path) for layout in LAYOUTS)


def recognise(
    path: Path, task: str | None = None, options: Mapping[str, Any] | None = None
) -> Dataset:
    """The dataset at `path`, as data for `task` and with a source's `options`, if given."""
    path, options = absolute(path), options or {}
    task = data_name(task) if task else None
    if task and recipe_of(task).kind is None:
        raise FeedlineError(f'"{task}" has labels of its own, so its data must be given in a plan.')
    with remembering():
        layout = find_layout(path, None, recipe_of(task).kind if task else None, options)
        if layout is ClassFolders and not task and _is_like_davis(enter(path)):
            layout = Videos
        elif not task and layout in _TAKEN_AS and _has_video_classes(path, layout):
            log.warning(
                "%s is taken as %s, but it could be videos with classes. To learn those, give "
                "`--task classify_video`.",
                *(path, _TAKEN_AS[layout]),
            )
        if not task and "label" in options.get("columns", {}) and layout.kind != "boxes":
            layout = _fitting_layout(path, options)
        task = task or next(name for name in TASKS if recipe_of(name).kind == layout.kind)
        given = {key: (value, "") for key, value in options.items()}
        if "columns" in layout.options:
            given |= _columns(layout, path, options)
        return Dataset(path, task, layout, splits_of(layout, path, _values(given)), given)


def _fitting_layout(path: Path, options: Mapping[str, Any]) -> type[Layout[Any]]:
    """By what the columns that the user has named hold."""
    kinds: tuple[Kind, ...] = ("labels", "multilabel")
    if isinstance(options["columns"]["label"], str):
        source = _training_source(find_layout(path, None, "labels", options), path, options)
        return find_layout(path, None, fitting_kind(source.classes)[0], options)
    for kind in kinds:  # one 1 in each row, or several
        with contextlib.suppress(FeedlineError):
            _training_source(layout := find_layout(path, None, kind, options), path, options)
            return layout
    return find_layout(path, None, "values", options)


def _training_source(
    layout: type[Layout[Any]], path: Path, options: Mapping[str, Any]
) -> Layout[Any]:
    split = training_split(splits_of(layout, path, options), path)
    return open_split(layout, path, split, "train", options)


def _columns(layout: type[Layout[Any]], path: Path, options: Mapping[str, Any]) -> Commented:
    """Those that a plan should name. One of them may hold the splits."""
    if not options:
        return needed_options(layout, path, None)
    unused = getattr(_training_source(layout, path, options), "unused_columns", {})
    roles = ("fold",) if splits_of(layout, path, options) else ("fold", "split")
    columns = {**options.get("columns", {}), **{r: unused[r] for r in roles if r in unused}}
    return {"columns": (columns, "")} if columns else {}


def _values(keys: Commented) -> dict[str, Any]:
    return {key: value for key, (value, _) in keys.items()}


def format_of(layout: type) -> str | None:
    """The layout's name in a plan. The user's own dataset has none."""
    return layout.format if issubclass(layout, Layout) else None


def _has_video_classes(path: Path, taken_as: type[Layout[Any]]) -> bool:
    if taken_as is ClassFolders:  # whose classes may hold a folder of frames for each video
        found = account(VideoFolders, enter(path), {})
        return bool(
            found and VideoFolders.has_several(found.root) and Videos.is_evident(found.root)
        )
    with contextlib.suppress(FeedlineError):
        layout = find_layout(path, None, "video_labels")
        return len(_training_source(layout, path, {}).classes) > 1
    return False


def _is_like_davis(path: Path) -> bool:
    """Frame folders look like classes, except under the name that video datasets give them."""
    tops = [top for at in wrapped(path, IMAGE_SUFFIXES) for top in (at, at / "train")]
    return any(subfolders(top / "JPEGImages") for top in tops)
