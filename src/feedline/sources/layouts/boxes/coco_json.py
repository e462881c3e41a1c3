"""What all of COCO's JSON files share: lists of entries, and the images that they name."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from feedline.errors import FeedlineError, listing
from feedline.sources.files.finder import Finder, spread
from feedline.sources.files.listing import Roots
from feedline.sources.files.text import read_text

MAX_BYTES = 4 << 30
_OUTLINE = re.compile(r'"segmentation"\s*:\s*\[[^"}]*\]')


def load_lists(
    file: Path, keys: Sequence[str], what: str, outlines: bool = False
) -> list[list[Any]]:
    """The list under each of `keys`, in a file of `what`. Polygons are read only if asked for."""
    text = read_text(file, MAX_BYTES)
    try:
        content = json.loads(text) if outlines else _parse(text)
    except json.JSONDecodeError as error:
        raise FeedlineError(
            f"{file}, line {error.lineno}, column {error.colno}: this is not JSON ({error.msg})."
        ) from None
    except (ValueError, RecursionError) as error:
        raise FeedlineError(f"{file} cannot be read as JSON ({error}).") from None
    for key in keys:
        if not isinstance(content, dict) or not isinstance(content.get(key), list):
            raise FeedlineError(f'{file} is not a COCO file of {what}: it has no list "{key}".')
    return [content[key] for key in keys]


def _parse(text: str) -> Any:
    """Outlines are most of a file, and parsing them would take most of the time and memory."""
    try:
        return json.loads(_OUTLINE.sub('"segmentation":0', text))
    except json.JSONDecodeError:
        return json.loads(text)  # to fail at the right line and column


def id_key(id: object) -> str:
    """1, 1.0 and "1" are one id."""
    return str(int(id) if isinstance(id, float) and id.is_integer() else id)


def image_files(
    images: list[Any], file: Path, root: Path, roots: Roots | None, finder: Finder
) -> tuple[list[str], list[str | None]]:
    """For each entry of "images", its name as written, and its address unless it is absent."""
    with entries_of(images, "images", file) as each:
        names = [str(entry["file_name"]) for entry in each]
    if not (folders := finder.image_folders(file, root, spread(names), roots)):
        raise FeedlineError(
            f"None of the images of {file} ({listing(names, 2) or 'it lists none'}) is under "
            f"{listing(roots.values()) if roots else root}; name their folder with the source's "
            "`images`."
        )
    named: dict[str, str] = {}
    with entries_of(images, "images", file) as each:
        for name, entry in zip(names, each, strict=True):
            if named.setdefault(id := id_key(entry["id"]), name) != name:
                raise ValueError(f"its id {id} is also that of {named[id]}")
    return names, list(finder.images(names, folders))


@contextmanager
def entries_of(entries: list[Any], key: str, file: Path) -> Iterator[Iterator[dict[str, Any]]]:
    """Iterate over `entries`, and blame the current one for a missing or unusable field."""
    at = 0

    def each() -> Iterator[dict[str, Any]]:
        nonlocal at
        for entry in entries:
            if not isinstance(entry, dict):
                raise ValueError("it must be an object")
            yield entry
            at += 1

    try:
        yield each()
    except FeedlineError:
        raise
    except KeyError as error:
        raise FeedlineError(f'{file}: {key}[{at}] has no "{error.args[0]}".') from None
    except (ValueError, TypeError, OverflowError) as error:
        raise FeedlineError(f"{file}: {key}[{at}] cannot be used: {error}.") from None
