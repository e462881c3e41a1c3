"""Which of the images that lie under a path a layout has labels for."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from feedline.sources.files.listing import IMAGE_SUFFIXES, glance, split_in, stem, wrapped
from feedline.sources.files.split_files import bare_name
from feedline.sources.files.text import is_whole, sample
from feedline.sources.layouts.videos.sequences import VIDEO_SUFFIXES
from feedline.sources.source import Layout
from feedline.storage.patterns import is_pattern

_MANY = 200  # label files, which are no strays and of which a glance sees only some
_FEW = 16  # files that are read to see which images they name
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
_SEPARATORS = re.compile(r"""[\r\n\t,;"<>/\\]+""")


@dataclass
class Account:
    """What a layout makes of a path. It goes by a glance, so it is quick on a huge dataset."""

    layout: type[Layout[Any]]
    path: Path
    root: Path  #: `path`, or the folder that it wraps

    @cached_property
    def label_files(self) -> list[Path] | None:
        files = self.layout.label_files(self.root)
        return None if files is None else list(files)

    @cached_property
    def images(self) -> set[str]:
        """Those that want labels, by their path."""
        found = set(() if is_pattern(self.path) else glance(self.path, IMAGE_SUFFIXES))
        return {image for image in found if _split(image) != "test"} or found

    @cached_property
    def explained(self) -> set[str]:
        if self.label_files is None or len(self.label_files) >= _MANY or not self.images:
            return self.images
        stems, splits = set(map(bare_name, self.images)), set()
        places = {self.path / stem(image) for image in self.images}
        beside = {file.with_suffix("") for file in self.label_files} & places
        names = {bare_name(f.name) for f in self.label_files if f.with_suffix("") not in beside}
        naming = [file for file in self.label_files if bare_name(file.name) not in stems]
        if len(naming) > _FEW:
            return self.images
        for file in naming:
            if file.suffix != ".parquet" and is_whole(text := sample(file)):
                cells = _SEPARATORS.split(_ESCAPE.sub(lambda found: chr(int(found[1], 16)), text))
                names |= {bare_name(cell.strip()) for cell in cells}
            else:  # too long to look through, so taken to name all of its split
                splits.add(split_in(f"{file.name}/{file.parent.name}"))
        names = {name.casefold() for name in names}
        return {
            image
            for image in self.images
            if bare_name(image).casefold() in names
            or self.path / stem(image) in beside
            or (splits and not splits.isdisjoint((None, _split(image) or next(iter(splits)))))
        }

    @property
    def share(self) -> float:
        return len(self.explained) / len(self.images) if self.images else 1

    @property
    def is_substantial(self) -> bool:
        """Whether it has labels for a fair share of the images, or for all of one folder."""
        places = Counter(image.rpartition("/")[0] for image in self.explained)
        rest = {image.rpartition("/")[0] for image in self.images - self.explained}
        return self.share > 1 / 3 or any(n > 1 and at not in rest for at, n in places.items())

    def is_outdone_by(self, rival: "Account") -> bool:
        """Whether that has labels for far more. An image and its mask count once."""
        if rival.label_files is None:
            ours, theirs = (set(map(bare_name, each.explained)) for each in (self, rival))
            return 4 * len(ours) < len(theirs)
        return 3 * len(self.explained) < len(rival.explained)

    @property
    def evidence(self) -> str:
        """The files that it goes by, in words."""
        if not (files := self.label_files) or self.path.is_file():
            return self.layout.looks_like
        first = files[0].relative_to(self.path).as_posix()
        return f"{first} and more like it" if files[1:] else first


def account(layout: type[Layout[Any]], path: Path, options: Mapping[str, Any]) -> Account | None:
    """None if the layout recognises neither `path` nor a folder that it wraps."""
    levels = [path] if is_pattern(path) else wrapped(path, IMAGE_SUFFIXES + VIDEO_SUFFIXES)
    levels = [level for level in levels if layout.recognises_with(level, options)]
    return Account(layout, path, layout.root_among(levels)) if levels else None


def _split(image: str) -> str | None:
    """By the innermost folder that tells, since a wrapper may be called test/."""
    return split_in("/".join(image.split("/")[-2::-1]))
