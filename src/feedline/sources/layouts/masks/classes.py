"""What a mask's values and colours mean: by the `classes` key, or by what the masks hold."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from feedline.errors import FeedlineError, listing
from feedline.media.class_mask import GREY, IGNORE, JPEG_NOISE, channels
from feedline.sources.indexing.packed import class_name
from feedline.sources.layouts.masks.names import Name
from feedline.sources.layouts.masks.survey import NONE, WHITE, Survey

_VOID = ("void", "unlabeled", "unlabelled", "ignore", "__ignore__", "unknown")
_SMOOTHED = 16  # more stray greys than this are edges, and not small objects


class Classes(NamedTuple):
    """Names, and the arguments of a `ClassMap`."""

    names: list[str]
    values: list[tuple[int, int]]
    colours: list[tuple[int, int]]
    binary: bool = False


def parse_classes(given: Any) -> Classes:
    """The `classes` key. A list of names stands for the values from 0."""
    if not isinstance(given, Mapping | list | tuple) or not 0 < len(given) <= IGNORE:
        raise FeedlineError(
            f'`classes` must have 1 to {IGNORE} classes, as in {{road: 7, water: "#E2A929"}}'
        )
    items = given.items() if isinstance(given, Mapping) else ((e, n) for n, e in enumerate(given))
    names: list[str] = []
    values: dict[int, int] = {}
    colours: dict[int, int] = {}
    for label, (written, shades) in enumerate(items):
        name = class_name(written)
        if not isinstance(written, str | int | float) or not name or name in names:
            raise FeedlineError(f"`classes` needs a different name for each class, not {written!r}")
        names.append(name)
        for shade in (shades or [None]) if isinstance(shades, list | tuple) else [shades]:
            if isinstance(shade, str) and re.fullmatch("#[0-9a-fA-F]{6}", shade):
                owner = colours.setdefault(int(shade[1:], 16), label)
            elif hasattr(shade, "__index__") and not isinstance(shade, bool) and abs(shade) < 2**31:
                owner = values.setdefault(int(shade), label)
            else:
                raise FeedlineError(
                    f'`classes` gives "{name}" {"nothing" if shade is None else repr(shade)}; it '
                    'needs a whole number, a colour in quotes such as "#E2A929", or a list of those'
                )
            if owner != label:
                raise FeedlineError(
                    f'`classes` gives {shade} to both "{names[owner]}" and "{name}"; a list is '
                    'several values, and a colour is written "#E2A929"'
                )
    return Classes(names, list(values.items()), list(colours.items()))


def why_unclear(found: Survey) -> str | None:
    """Why the masks' values cannot be taken for class numbers."""
    if found.is_binary():
        return None
    if found.lossy:
        return "are JPEGs of more than black and white"
    if any(value == NONE and colour != NONE for value, colour in found.pixels):
        return "are in colour"
    if any(colour == NONE for _, colour in found.pixels):
        return "have values outside 0 to 255"
    if found.palettes_differ():
        return "have palettes that differ between files"
    strays = found.strays()
    if len(strays) > _SMOOTHED and len(strays) > 4 * (len(found.pixels) - len(strays)):
        return "have smoothed edges"
    greys = {value: n for (value, colour), n in found.pixels.items() if colour == value * GREY}
    if IGNORE in greys and len(greys) == len(found.pixels) > 2:  # white may be meant as a class
        rest = sorted(greys.keys() - {0, IGNORE})
        if rest[0] >= 32 and 8 * len(rest) < rest[-1]:
            return "have greys that are spread out up to white, and so are hardly class numbers"
        if 10 * sum(map(greys.__getitem__, rest)) < min(greys.get(0, 0), greys[IGNORE]):
            return "are black and white but for a few pixels"
    return None


def found_classes(found: Survey, names: list[Name], origin: Path | str | None) -> Classes:
    """The classes of masks whose values are class numbers. `origin` gave the `names`."""
    if found.is_binary():
        two = [row.name for row in sorted(names, key=lambda row: row.value or row.colour or 0)]
        if len(two) > 2 and origin == "`classes`":
            raise FeedlineError(f"The masks are black and white, but `classes` names {len(two)}.")
        if all(row.value is None and row.colour is None for row in names):
            two = ["background", *two] if len(two) == 1 else two
            two.sort(key=lambda name: name.lower() != "background")
        two = two if len(two) == len(set(two)) == 2 else ["background", "foreground"]
        return Classes(two, [], [(0, 0), (WHITE, 1)], binary=True)
    used = {value for value, _ in found.pixels} - {IGNORE}
    named = _by_value(found, names)
    if absent := named and sorted(used - named.keys() - ({0} if names[0].value else set())):
        raise FeedlineError(
            f"The masks hold the value {listing(absent, 8)}, which {origin} does not name: it has "
            f"{listing((f'{v} for {name}' for v, name in named.items()), 8)}. Add the names (is "
            "the background missing?), or map the values yourself, as in `classes: {road: 1}`."
        )
    count = max([0, *used, *(value for value in named if value < IGNORE)]) + 1
    classes = [named.get(value, str(value)) for value in range(count)]
    if len(names) > IGNORE + 1 or len(set(classes)) < count:
        raise FeedlineError(
            f"{origin} must have up to {IGNORE} different names; correct it, or give `classes`."
        )
    return Classes(classes, [(value, value) for value in range(count)], [])


def _by_value(found: Survey, names: list[Name]) -> dict[int, str]:
    if all(row.value is not None for row in names):
        return {row.value or 0: row.name for row in names}
    if all(row.colour is None for row in names):
        return dict(enumerate(row.name for row in names))
    shades = {(value, colour) for value, colour in found.pixels if value != IGNORE}
    if shades <= set(enumerate(row.colour for row in names)):
        return dict(enumerate(row.name for row in names))
    by_colour = {row.colour: row.name for row in names}
    agrees = all(colour in by_colour for _, colour in shades)
    return {value: by_colour[colour] for value, colour in sorted(shades)} if agrees else {}


def proposal(found: Survey, names: list[Name]) -> tuple[dict[str, int | str], str]:
    """A `classes` key for masks that need one, most frequent first, and a comment on it."""
    strays, total = found.strays(), found.pixels.total()
    in_colour = found.palettes or any(v == NONE and c != NONE for v, c in found.pixels)
    counts: Counter[int] = Counter()
    for (value, colour), count in found.pixels.items():
        if (value, colour) not in strays:
            counts[colour if in_colour else value] += count
    kept = sorted(counts, key=lambda key: (-counts[key], key))
    if found.lossy:
        kept = _apart([key for key in kept if counts[key] > total / 1000], 1 if in_colour else GREY)
    known = {(row.colour if in_colour else row.value): row.name for row in names}
    agrees = set(kept) - {0} <= known.keys() and len(set(known.values())) == len(known)
    known = known if agrees else {}
    # Black is a background where there is much of it, and otherwise what nobody labelled.
    void = [k for k in kept if known.get(k, "").lower() in _VOID]
    void += [0] if in_colour and 0 in kept and 0 not in known and counts[0] < total / 100 else []
    if in_colour and "background" not in known.values():
        known.setdefault(0, "background")
    mapping: dict[str, int | str] = {}
    for key in [key for key in kept if key not in void][:IGNORE]:
        code = f"{key:06X}" if in_colour else str(key)
        mapping[known.get(key, code)] = f"#{code}" if in_colour else key
    comment = "delete those to ignore" if agrees else "rename them, and delete those to ignore"
    left = [known[key] if key else "black" for key in void]
    if rest := total - sum(counts[key] for key in kept):
        left.append(
            f"stray shades ({100 * rest / total:.2g}% of pixels)" if not found.lossy else "noise"
        )
    return mapping, f"found in the masks; {comment}" + (
        f". Left out: {listing(left)}" if left else ""
    )


def _apart(keys: list[int], to_colour: int) -> list[int]:
    """Without those that are a JPEG's noise around an earlier one."""
    kept: list[int] = []
    for key in keys:
        rgb = channels(key * to_colour)
        if all(abs(rgb - channels(other * to_colour)).max() > JPEG_NOISE // 2 for other in kept):
            kept.append(key)
    return kept
