"""Which shards a path names, and the split of each."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from feedline.errors import FeedlineError, listing
from feedline.sources.files.listing import SPLITS, clean_name, split_in, split_name, walk
from feedline.sources.files.memory import remembered
from feedline.storage import tree
from feedline.storage.archives.zips import seekable
from feedline.storage.concurrency import concurrently
from feedline.storage.patterns import expand, pattern_folder
from feedline.storage.place import Place

log = logging.getLogger("feedline")

_NUMBERED = re.compile(r"(?P<prefix>.+)-[0-9]{5}-of-(?P<count>[0-9]{5})\b")  # by Hugging Face
_DIGITS = re.compile(r"[0-9]+")


class Shard(NamedTuple):
    name: str  #: begins its records' ids
    address: str
    place: Place  #: of the whole file, with its version and length
    modified: float


def find_shards(path: Path, split: str | None, suffixes: tuple[str, ...]) -> list[Shard]:
    """Those of `split`, or all if that is None, by name."""
    folder, names = _names(path, suffixes)
    if split is not None:
        names = _by_split(path, folder, names)[split]
    if folder == path:
        _check_numbered(path, names)
    prefix = f"{str(folder).rstrip('/')}/"
    return sorted(concurrently(lambda name: shard_at(name, prefix + name), names))


def shard_splits(path: Path, suffixes: tuple[str, ...]) -> list[str]:
    return list(_by_split(path, *_names(path, suffixes)))


@remembered
def _names(path: Path, suffixes: tuple[str, ...]) -> tuple[Path, list[str]]:
    """The folder that ids begin under, and the shards' paths in it."""
    if folder := pattern_folder(path):
        names = expand(path)
        # `train-*` may also match what lies beside the shards. Odd suffixes need a `format`.
        return folder, [name for name in names if name.lower().endswith(suffixes)] or names
    if not path.is_dir():
        return path.parent, [path.name]
    if not (names := list(walk(path, suffixes))):
        raise FeedlineError(f"{path} holds no shards: no file's name ends in {listing(suffixes)}.")
    return path, names


def shard_at(name: str, address: str) -> Shard:
    place, found = tree.pinned(address), tree.stat(address)
    if not (place and found):
        raise FeedlineError(f"{address} is not a file, so it cannot be a shard.")
    return Shard(clean_name(name), address, seekable(place), found.modified)


def _by_split(path: Path, folder: Path, names: Sequence[str]) -> dict[str, list[str]]:
    """Empty if the shards are one whole, as are those that a pattern picks out of one split."""
    groups: dict[str, list[str]] = {}
    for name in names:  # thousands of names come down to a few without their numbers
        groups.setdefault(_DIGITS.sub(lambda digits: "0" * len(digits[0]), name), []).append(name)
    own = {name: word for name, *_ in groups.values() if (word := _own_split(name))}
    splits: dict[str | None, list[str]] = {}
    for group in groups.values():
        *folders, file = group[0].split("/")
        split = next(filter(None, map(split_in, folders)), None)
        if not split and (word := own.get(group[0])):
            # `validation_matched` is the validation split only if there is no other.
            usual = split_in(word)
            is_alone = [split_in(each) for each in set(own.values())].count(usual) == 1
            split = usual if usual and is_alone else split_name(word)
        splits.setdefault(split or split_in(file), []).extend(group)
    if len(splits) == 1 and not (folder == path and splits.keys() <= SPLITS.keys()):
        return {}
    if None in splits:
        raise FeedlineError(
            f"{path} has shards of the splits {listing(filter(None, splits))}, but also some whose "
            f"split is not in their name ({listing(sorted(splits[None]), 3)}). Name each split's "
            f'shards with a pattern, such as "{folder / "train-*"}".'
        )
    return {split: splits[split] for split in sorted(filter(None, splits))}


def _own_split(name: str) -> str | None:
    found = _NUMBERED.match(name.rpartition("/")[2])
    return found["prefix"] if found else None


def _check_numbered(folder: Path, names: Sequence[str]) -> None:
    """Hugging Face's names tell when a download is incomplete, or has several configurations."""
    files: dict[tuple[str, int], list[str]] = {}
    for name in sorted(names):
        if found := _NUMBERED.match(name.rpartition("/")[2]):
            files.setdefault((found["prefix"], int(found["count"])), []).append(name)
    for (prefix, count), there in files.items():
        if len(there) < count:
            log.warning("%s has only %d of the %d shards of %s.", folder, len(there), count, prefix)
    tops = {name.rpartition("/")[0] for there in files.values() for name in there}
    if len(tops) > 1 and len({prefix for prefix, _ in files}) == 1:
        raise FeedlineError(
            f"{folder} holds several datasets ({listing(sorted(tops))}). Give one of them as the "
            f'path, or "{folder / "*"}/…" to join them.'
        )
