"""Choosing the layout that accounts for the files.

The layouts that can serve are tried by the rule of the wanted kind: first those that take the
source's keys, and then all. Class folders and videos fit almost any folder, so they come last.
"""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from feedline.errors import FeedlineError, ReadError, suggest
from feedline.sources.files.listing import glance
from feedline.sources.layouts import tables
from feedline.sources.layouts.classes.folders import ClassFolders
from feedline.sources.layouts.masks.files import MaskFiles
from feedline.sources.layouts.masks.names import names_classes
from feedline.sources.layouts.videos.layout import Videos
from feedline.sources.layouts.videos.sequences import VIDEO_SUFFIXES
from feedline.sources.recognition.accounts import Account, account
from feedline.sources.recognition.by_folders import by_folders
from feedline.sources.recognition.refusals import absent, require_frames, unrecognised
from feedline.sources.recognition.table import LAYOUTS, Layouts, needs_a_task
from feedline.sources.source import Kind
from feedline.storage.patterns import expand, is_pattern

Options = Mapping[str, Any]
_Rule = Callable[[Path, Layouts, Kind | None, Options], Account | None]
_TELLING_KEYS = {"images", "columns", "where"}  # of a source, which only some layouts take


def choose(path: Path, format: str | None, kind: Kind | None, options: Options) -> Account:
    """The layout that `format` names, or else the one of this `kind` that fits the files."""
    layouts = _serving(path, kind)
    if format is not None:
        return _named(format, path, layouts, options)
    if kind is None:
        layouts = [each for each in layouts if not needs_a_task(each, path)]
    rule, keys = _RULES.get(kind, _most_labelled), options.keys() & _TELLING_KEYS
    taking = [each for each in layouts if keys <= set(each.options)]
    if keys and (found := rule(path, taking, kind, options)):
        return found
    found = rule(path, layouts, kind, {} if keys else options)
    if found := _or_unannotated(found, path, layouts, kind, options):
        return found
    if kind == "masks" and path.is_dir():  # `images` and `masks` may yet say where they are
        return Account(MaskFiles, path, path)
    if is_pattern(path):
        expand(path)  # says so if no file matches
    raise unrecognised(path, layouts, kind)


def _serving(path: Path, kind: Kind | None) -> Layouts:
    layouts = [each for each in LAYOUTS if kind in (None, each.kind)]
    if is_pattern(path):
        if not (layouts := [each for each in layouts if each.reads_patterns]):
            raise FeedlineError(
                f"{path} is a pattern, which names shards, and those hold no {kind}. Give the "
                "dataset's folder."
            )
    elif not path.exists():
        raise absent(path)
    return layouts


def _named(format: str, path: Path, layouts: Layouts, options: Options) -> Account:
    if not (named := [each for each in layouts if each.format == format]):
        formats = dict.fromkeys(each.format for each in layouts)
        raise FeedlineError(
            f'format "{format}" cannot be used here; {suggest(format, formats, "formats")}'
        )
    found = list(filter(None, (account(each, path, options) for each in named)))
    evident = (each for each in found if found[1:] and each.layout.is_evident(each.root))
    first = next((each for each in named if each.kind == "labels"), named[0])
    return next(evident, found[0] if found else Account(first, path, path))


def _accounts(
    path: Path, layouts: Layouts, kind: Kind | None, options: Options
) -> Iterator[Account]:
    """Of the layouts that go by annotations. Those that need a wrapper opened come last."""
    inner = []
    for layout in layouts:
        if layout in (ClassFolders, Videos) or not (found := account(layout, path, options)):
            continue
        if not (kind or layout.is_evident(found.root)):
            continue
        if found.root == path:
            yield found
        else:
            inner.append(found)
    yield from inner


def _first(path: Path, layouts: Layouts, kind: Kind | None, options: Options) -> Account | None:
    return next(_accounts(path, layouts, kind, options), None)


def _first_substantial(
    path: Path, layouts: Layouts, kind: Kind | None, options: Options
) -> Account | None:
    """The first that the keys ask for, or that knows a fair share of the images."""
    is_asked = bool(options.keys() & _TELLING_KEYS)
    found = filter(None, (account(each, path, options) for each in layouts))
    return next((each for each in found if is_asked or each.is_substantial), None)


def _most_labelled(
    path: Path, layouts: Layouts, kind: Kind | None, options: Options
) -> Account | None:
    """The first that fits, unless a later one has labels for far more of the images."""
    accounts = _accounts(path, layouts, kind, options)
    best = next(accounts, None)
    while best and (best.share < 3 / 4 or best.layout in tables.LAYOUTS):
        if not (rival := next(accounts, None)):
            break
        if rival.layout.reads_patterns:  # shards have no labels for loose images
            continue
        ours, theirs = best.explained, rival.explained
        if best.layout in tables.LAYOUTS and rival.layout not in tables.LAYOUTS:
            best = best if _gives_classes(best) else rival
        elif min(len(ours - theirs), len(theirs - ours)) >= len(best.images) / 4 > 0:
            raise FeedlineError(
                f"Some images in {path} have labels as {best.layout.format} ({best.evidence}) and "
                f"others as {rival.layout.format} ({rival.evidence}). Give each kind's folder as "
                "a source of its own, or choose one in a plan with `format`."
            )
        elif best.is_outdone_by(rival):
            best = rival
    return best


#: For the kinds that `_most_labelled` cannot judge, since it counts images that have labels.
_RULES: dict[Kind | None, _Rule] = {"images": _first_substantial, "video_labels": _first}


def _gives_classes(table: Account) -> bool:
    """Unlike a table of colours, or of the boxes around the masks or shapes beside it."""
    if table.layout.kind != "labels" or any(map(names_classes, table.label_files or ())):
        return False
    try:
        table.layout(table.root, "train" if table.layout.splits(table.root) else None)
    except ReadError:
        raise
    except FeedlineError:
        return False
    return True


def _or_unannotated(
    found: Account | None, path: Path, layouts: Layouts, kind: Kind | None, options: Options
) -> Account | None:
    """`found`, unless it is too weak to stand against class folders or videos."""
    has_keys = bool(options.keys() & _TELLING_KEYS)
    has_videos = Videos in layouts and not has_keys and any(glance(path, VIDEO_SUFFIXES))
    if has_videos and found and found.label_files and not found.explained:
        found = None
    if ClassFolders in layouts and not (found and (kind or found.is_substantial)):
        found = by_folders(path, found, kind, has_videos)
    if not found and Videos in layouts and (found := account(Videos, path, options)) and not kind:
        require_frames(found)
    return found
