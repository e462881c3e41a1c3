"""Paths that name many files, with `*` or `{first..last}`."""

import os
import re
from collections.abc import Callable
from functools import cache, partial
from itertools import chain, product
from pathlib import Path

from feedline.errors import FeedlineError, ReadError, listing
from feedline.storage import tree
from feedline.storage.concurrency import concurrently
from feedline.storage.urls import is_url

_RANGE = re.compile(r"\{([0-9]+)\.\.([0-9]+)\}")
_PATTERN = re.compile(rf"\*|{_RANGE.pattern}")
_Entries = dict[str, tree.Entry]
MOST_NAMES = 10_000_000  # in a range; more is taken for a typo


def is_pattern(path: Path) -> bool:
    """A path that exists is never one."""
    return pattern_folder(path) is not None


def pattern_folder(path: Path) -> Path | None:
    """The last folder before any pattern, if `path` is one."""
    return _folder(path, _exists)


def naming_folder(path: Path) -> Path | None:
    """The folder that names a pattern or a Parquet file. No server or archive is asked."""
    if folder := _folder(path, os.path.lexists):
        return folder
    is_parquet = path.suffix.lower() == ".parquet" and not os.path.isdir(path)  # noqa: PTH112
    return path.parent if is_parquet else None


def expand(path: Path) -> list[str]:
    """The paths under `pattern_folder` that match, `/`-separated. There is at least one."""
    folder = pattern_folder(path)
    assert folder is not None
    spellings = _spellings("/".join(path.relative_to(folder).parts), path)
    match = partial(_matches, str(folder).rstrip("/"), cache(_names))
    found = [match(spellings[0]), *concurrently(match, spellings[1:])]  # the first one lists
    missing = [spelling for spelling, names in zip(spellings, found, strict=True) if not names]
    if len(missing) == len(spellings):
        raise FeedlineError(f"No file matches {path}.")
    if missing:
        raise FeedlineError(
            f"The range {path} lacks {len(missing):,} of its {len(spellings):,} files: "
            f"{listing(missing, 5)}. Put them there, or narrow the range."
        )
    return list(dict.fromkeys(chain.from_iterable(found)))


def _folder(path: Path, exists: Callable[[Path], bool]) -> Path | None:
    if not _PATTERN.search(str(path)):
        return None
    steps = (*reversed(path.parents), path)
    return next((s.parent for s in steps if _PATTERN.search(s.name) and not exists(s)), None)


def _exists(path: Path) -> bool:
    if is_url(str(path)):  # by the listing that a pattern needs anyway
        return path.name in (_names(str(path.parent)) or ())
    return tree.stat(str(path)) is not None


def _spellings(text: str, path: Path) -> list[str]:
    """`text` with each number of its ranges, padded as a shell does it."""
    pieces = _RANGE.split(text)
    choices, total = [[pieces[0]]], 1
    for first, last, after in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        if not 0 < (total := total * (int(last) - int(first) + 1)) <= MOST_NAMES:
            problem = "runs backwards" if total <= 0 else f"names over {MOST_NAMES:,} files"
            raise FeedlineError(f"The range {{{first}..{last}}} in {path} {problem}.")
        is_padded = any(end[0] == "0" and end != "0" for end in (first, last))
        width = max(len(first), len(last)) if is_padded else 0
        choices.append([f"{n:0{width}}{after}" for n in range(int(first), int(last) + 1)])
    return ["".join(each) for each in product(*choices)]


def _matches(folder: str, names_in: Callable[[str], _Entries | None], spelling: str) -> list[str]:
    if "*" not in spelling:
        above, _, name = f"{folder}/{spelling}".rpartition("/")
        names = names_in(above)
        is_there = tree.stat(f"{above}/{name}") if names is None else name in names
        return [spelling] if is_there else []
    start, _, _ = spelling[: spelling.index("*")].rpartition("/")
    part, _, rest = spelling[len(start) :].lstrip("/").partition("/")
    above, prefix = (f"{folder}/{start}", f"{start}/") if start else (folder, "")
    if (names := names_in(above)) is None and (is_url(above) or tree.is_folder(above)):
        names = _entries(above)  # which says why it cannot
    regex = re.compile(".*".join(map(re.escape, part.split("*"))), re.DOTALL)
    found = {prefix + name: entry for name, entry in (names or {}).items() if regex.fullmatch(name)}
    if not rest:
        return list(found)
    folders = (each for each, entry in found.items() if entry.is_dir())
    return [f"{f}/{name}" for f in folders for name in _matches(f"{folder}/{f}", names_in, rest)]


def _names(folder: str) -> _Entries | None:
    """None if it cannot be listed, as over HTTP or in a bucket that allows only reading."""
    try:
        return _entries(folder)
    except FeedlineError as error:
        if isinstance(error, ReadError) and isinstance(error.__cause__, OSError):
            raise  # an outage, which has had its retries
        return None


def _entries(folder: str) -> _Entries:
    # The slash leads into it if it is an archive.
    return {entry.name: entry for entry in tree.entries(f"{folder}/")}
