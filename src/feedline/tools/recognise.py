"""Telling data from a plan, and the task from the data."""

from pathlib import Path
from typing import Any, NamedTuple

from feedline.errors import FeedlineError
from feedline.plan.tasks import TASKS, data_name, recipe_of
from feedline.sources.files.listing import clean_name, subfolders
from feedline.storage.path import absolute
from feedline.sources.layouts.classes.folders import ClassFolders
from feedline.sources.layouts.videos.layout import Videos
from feedline.sources.recognition import LAYOUTS, find_layout, open_split
from feedline.sources.source import Layout
from feedline.system.yamlfile import read_yaml

UNBALANCED = 10  #: data counts as such when its largest class is over this many times its smallest


class Dataset(NamedTuple):
    """What can be told of a dataset without opening it."""

    path: Path
    task: str
    layout: type[Layout[Any]]
    splits: list[str]

    @property
    def name(self) -> str:
        """The folder's, since annotation files are all called alike."""
        folder = self.path if self.path.is_dir() else self.path.parent
        return clean_name(folder.name).replace(":", "-") or "data"

    def open(self, split: str | None) -> tuple[Layout[Any], dict[str, tuple[Any, str]]]:
        """The source, and the keys that a plan would have to spell out for it, with comments."""
        needed = self.layout.needed_options(self.path, split)
        options = {key: value for key, (value, _) in needed.items()}
        return open_split(self.layout, self.path, split, "train", options), needed


def is_data(path: Path) -> bool:
    """Whether `path` is a dataset rather than a plan. YOLO's data is a YAML file too."""
    path = absolute(path)
    if not path.exists():
        raise FeedlineError(f"{path} does not exist.")
    if path.is_dir():
        return True
    if path.suffix.lower() in (".yaml", ".yml"):
        keys = read_yaml(path)
        return isinstance(keys, dict) and "stages" not in keys and ("names" in keys or "nc" in keys)
    return any(layout.recognises(path) for layout in LAYOUTS)


def recognise(path: Path, task: str | None = None) -> Dataset:
    """The dataset at `path`, as data for `task` if that is given."""
    path = absolute(path)
    task = data_name(task) if task else None
    if task and recipe_of(task).kind is None:
        raise FeedlineError(f'"{task}" has labels of its own, so its data must be given in a plan.')
    layout = find_layout(path, kind=recipe_of(task).kind if task else None)
    if layout is ClassFolders and not task and _is_like_davis(path):
        layout = Videos
    task = task or next(name for name in TASKS if recipe_of(name).kind == layout.kind)
    return Dataset(path, task, layout, layout.splits(path))


def format_of(layout: type) -> str | None:
    """The layout's name in a plan. The user's own dataset has none."""
    return layout.format if issubclass(layout, Layout) else None


def _is_like_davis(path: Path) -> bool:
    """Frame folders look like classes, except under the name that video datasets give them."""
    return any(subfolders(top / "JPEGImages") for top in (path, path / "train"))
