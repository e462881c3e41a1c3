"""Which values and colours a set of mask files holds."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from feedline.errors import BadRecordError, FeedlineError
from feedline.media.class_mask import GREY, JPEG_NOISE, decode_mask, packed, palette_colours, runs
from feedline.sources.files.listing import with_progress
from feedline.storage.concurrency import THREADS, on_threads
from feedline.storage.files import read_part

WHITE = 255 * GREY
NONE = -1  #: the value of a colour that is no grey, and the colour of a value over 255
_MOST = 1024  # shades kept of each file, the most frequent

Shade = tuple[int, int]  #: (value or palette index, 0xRRGGBB)


@dataclass
class Survey:
    pixels: Counter[Shade] = field(default_factory=Counter)
    solid: set[Shade] = field(default_factory=set)  #: those that fill 2 × 2 pixels somewhere
    indexed: set[Shade] = field(default_factory=set)  #: those that come from a palette
    palettes: set[tuple[int, ...]] = field(default_factory=set)
    lossy: bool = False  #: whether there is a JPEG that is not black and white

    def add(self, other: "Survey") -> None:
        self.pixels.update(other.pixels)
        self.solid |= other.solid
        self.indexed |= other.indexed
        self.palettes |= other.palettes
        self.lossy |= other.lossy

    def facts(self) -> dict[str, Any]:
        rows = [[*s, n, s in self.solid, s in self.indexed] for s, n in self.pixels.items()]
        return {"shades": rows, "palettes": sorted(self.palettes), "lossy": self.lossy}

    @classmethod
    def from_facts(cls, facts: dict[str, Any]) -> "Survey":
        rows = facts["shades"]
        return cls(
            Counter({(value, colour): count for value, colour, count, _, _ in rows}),
            {(value, colour) for value, colour, _, solid, _ in rows if solid},
            {(value, colour) for value, colour, _, _, indexed in rows if indexed},
            set(map(tuple, facts["palettes"])),
            facts["lossy"],
        )

    def strays(self) -> set[Shade]:
        """Shades that only occur in traces, as they do along smoothed edges."""
        few = self.pixels.total() / 200
        return {shade for shade, n in self.pixels.items() if n < few and shade not in self.solid}

    def is_binary(self) -> bool:
        # Two indices of one palette that are both black are two classes.
        twins = any(
            sum(p[v : v + 1] == (colour,) for v, c in self.indexed if c == colour) > 1
            for p in (self.palettes if len(self.indexed) <= 4 else ())
            for colour in (0, WHITE)
        )
        colours = {colour for _, colour in self.pixels}
        plain = not self.lossy and not twins and len(self.indexed) <= 4
        return plain and WHITE in colours and colours <= {0, WHITE}

    def palettes_differ(self) -> bool:
        if all(colour % GREY == 0 for _, colour in self.indexed):  # greys beside palettes of greys
            values = {colour: value for value, colour in self.indexed}
            if any(values.get(c, v) != v for v, c in self.pixels.keys() - self.indexed):
                return True
        return any(p[v : v + 1] not in ((), (c,)) for p in self.palettes for v, c in self.indexed)


def survey(files: Sequence[str]) -> Survey:
    """Files that cannot be decoded are passed over: they are bad records once they are read."""
    whole = Survey()
    # Decoding gains from a few threads on any disk, and waiting from more.
    threads = THREADS if _are_slow(files[:8]) else 4
    surveys = on_threads(_survey_one, files, threads)
    for each in with_progress("Reading masks", surveys, len(files)):
        whole.add(each)
    return whole


def _are_slow(files: Sequence[str]) -> bool:
    began, worked = time.perf_counter(), time.thread_time()
    for file in files:
        with contextlib.suppress(FeedlineError):
            read_part(file, 0, 1)
    return time.perf_counter() - began - (time.thread_time() - worked) > 0.002 * len(files)


def _survey_one(file: str) -> Survey:
    with contextlib.suppress(BadRecordError):
        pixels, palette, lossy = decode_mask(file)
        if lossy and (two := _black_and_white(pixels)) is not None:
            pixels, lossy = two, False
        keys = packed(pixels) if pixels.ndim == 3 else pixels
        colours = None if palette is None else palette_colours(palette)

        def shades(found: Iterable[int]) -> list[Shade]:
            if pixels.ndim == 3:
                return [(NONE if key % GREY else key // GREY, key) for key in found]
            if colours is not None:
                return [(key, colours[key] if key < len(colours) else 0) for key in found]
            return [(key, key * GREY if 0 <= key < 256 else NONE) for key in found]

        found, lengths = runs(keys)
        distinct, places = np.unique(found, return_inverse=True)
        counts = np.bincount(places, lengths).astype(np.int64)
        kept = np.argsort(-counts, kind="stable")[:_MOST]
        level = keys[:, 1:] == keys[:, :-1]
        square = level[1:] & level[:-1] & (keys[1:, 1:] == keys[:-1, 1:])
        square[:, 1:] &= ~square[:, :-1].copy()  # one of each run will do
        seen = shades(distinct[kept].tolist())
        return Survey(
            Counter(dict(zip(seen, counts[kept].tolist(), strict=True))),
            set(shades(np.unique(keys[1:, 1:][square]).tolist())) & set(seen),
            set() if colours is None else set(seen),
            set() if colours is None else {tuple(colours)},
            lossy,
        )
    return Survey()


def _black_and_white(rgb: Any) -> Any:
    """A JPEG as 0 and 255, or None if some patch of it is neither."""
    red, green, blue = cv2.split(rgb)
    low, high = cv2.min(cv2.min(red, green), blue), cv2.max(cv2.max(red, green), blue)
    between = (high > JPEG_NOISE) & (low < 255 - JPEG_NOISE)
    if cv2.erode(between.view(np.uint8), np.ones((5, 5), np.uint8), borderValue=(0,)).any():
        return None
    if high.any() and high.max() <= JPEG_NOISE:  # small class numbers, which would all be black
        return None
    return (green > 127) * np.uint8(255)
