"""Paths in any storage, and entering the one that a user names."""

import os
import re
from collections.abc import Generator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from feedline.errors import FeedlineError, listing
from feedline.storage import tree
from feedline.storage.archives.archive import SUFFIXES
from feedline.storage.patterns import naming_folder, pattern_folder
from feedline.storage.state import current
from feedline.storage.urls import SCHEMES, is_url, scheme_of, url_address

if TYPE_CHECKING:
    _SystemPath = Path
else:
    _SystemPath = type(Path())  # Python 3.11 cannot subclass `Path` itself
_URL = re.compile(rf"({'|'.join(SCHEMES)}):[/\\]+")


class StoragePath(_SystemPath):
    """A `Path` that may be a URL or lead into an archive. Only the methods here know that."""

    def __str__(self) -> str:
        text = super().__str__()
        if not (found := _URL.match(text)):  # pathlib leaves a URL one slash of its two
            return text
        return f"{found[1]}://{text[found.end() :]}".replace(os.sep, "/")

    def exists(self, **_: Any) -> bool:
        return tree.stat(str(self)) is not None

    def is_dir(self, **_: Any) -> bool:
        return tree.is_folder(str(self))

    def is_file(self, **_: Any) -> bool:
        return tree.is_file(str(self))

    def is_absolute(self) -> bool:
        return is_url(str(self)) or super().is_absolute()

    def absolute(self) -> Self:
        return self if self.is_absolute() else super().absolute()

    def resolve(self, strict: bool = False) -> Self:
        return type(self)(url_address(str(self))) if is_url(str(self)) else super().resolve(strict)

    def iterdir(self) -> Generator[Self, None, None]:
        """Without hidden files."""
        return (self / entry.name for entry in tree.entries(str(self)))

    def glob(self, pattern: str, **_: Any) -> Generator[Self, None, None]:
        """Without hidden files, and without `**`."""
        first, _slash, rest = pattern.partition("/")
        for entry in tree.entries(str(self)) if self.is_dir() else ():
            if fnmatchcase(entry.name, first):
                yield from (self / entry.name).glob(rest) if rest else [self / entry.name]


def absolute(path: str | os.PathLike[str], folder: Path | None = None) -> Path:
    """`path` as seen from `folder`. Links stay, unless a ".." has to be followed through them."""
    if scheme := scheme_of(text := os.fspath(path)):
        if scheme not in SCHEMES:
            known = listing(f"{each}://" for each in SCHEMES)
            raise FeedlineError(f"{scheme}:// cannot be read; a URL begins with one of {known}.")
        return StoragePath(url_address(text))
    # Not `Path.expanduser`, which raises on "~nobody".
    whole = StoragePath(folder or Path.cwd()) / os.path.expanduser(text)  # noqa: PTH111
    return whole.resolve() if ".." in whole.parts else whole


def enter(path: Path, local_copy: bool = False) -> Path:
    """The absolute `path` of a dataset, ready to be read: an archive on the way is now a folder.

    The result names the archive's lone top folder, whether or not `path` does.
    """
    path = StoragePath(path)
    if folder := pattern_folder(path):
        if tree.inside(str(folder)):
            return enter(folder, local_copy) / path.relative_to(folder)
        _note_dataset(str(folder), local_copy)
        return path
    nearest = next((each for each in [path, *_above(path)] if each.exists()), path)
    address = str(path)
    _note_dataset(root := str(nearest) if nearest.is_file() else address, local_copy)
    tree.mount(root)
    if not (found := tree.inside(address)):
        return path
    archive, rest = found
    _note_dataset(archive.container.file, local_copy)
    return StoragePath(archive.address, archive.whole_path(rest))


def default_name(path: Path) -> str:
    """Its last part, without an archive's suffix. For a pattern or Parquet, its folder's."""
    path = naming_folder(path) or path
    suffix = next((each for each in SUFFIXES if path.name.lower().endswith(each)), "")
    is_archive = suffix and not os.path.isdir(path)  # noqa: PTH112  (Path's may raise)
    return path.name[: -len(suffix)] or path.name if is_archive else path.name


def _note_dataset(root: str, local_copy: bool) -> None:
    storage = current()
    storage.datasets[root] = local_copy or storage.datasets.get(root, False)
    if storage.is_copied(root):  # so that it does not make way while only others are being read
        storage.disk_cache.use(root)


def _above(path: Path) -> list[Path]:
    """Where an archive without a usual suffix could be. A server's folders are not asked for."""
    return [] if is_url(str(path)) else list(path.parents)
