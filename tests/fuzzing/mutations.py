"""Seeded damage to a JPEG. Each mutation changes a bytearray in place."""

import re
import struct

FRAMES = [0xC0, 0xC1, 0xC2, 0xC3, 0xC5, 0xC7, 0xC9, 0xCA, 0xCB]
SIDES = [0, 1, 2, 7, 8, 9, 15, 16, 17, 27, 43, 64, 255, 4000]
BYTES = [0, 1, 2, 3, 4, 8, 12, 16, 0x11, 0x12, 0x21, 0x22, 0x31, 0x44, 0x7F, 0x80, 0xFE, 0xFF]
_FRAME, _SEGMENT = rb"\xff[\xc0-\xc3\xc5-\xc7\xc9-\xcb]", rb"\xff[\xc0-\xcf\xda-\xfe]"


def _segment(data, rng, marker=_SEGMENT):
    """The start and end of a segment, at random."""
    start = rng.choice([found.start() for found in re.finditer(marker, data)] or [0])
    return start, start + 2 + int.from_bytes(data[start + 2 : start + 4])


def _put(data, at, values):
    data[at : at + len(values)] = values


def frame_type(data, rng):
    _put(data, _segment(data, rng, _FRAME)[0] + 1, [rng.choice(FRAMES)])


def size(data, rng):
    at = _segment(data, rng, _FRAME)[0] + rng.choice([5, 7])
    _put(data, at, struct.pack(">H", rng.choice(SIDES)))


def frame_field(data, rng):
    """The precision, the number of components, or a component's name, sampling or table."""
    _put(data, _segment(data, rng, _FRAME)[0] + rng.choice([4, *range(9, 19)]), [rng.choice(BYTES)])


def scan_field(data, rng):
    _put(data, rng.randrange(*_segment(data, rng, rb"\xff\xda")), [rng.choice(BYTES)])


def header_byte(data, rng):
    _put(data, rng.randrange(*_segment(data, rng)), [rng.choice([*BYTES, rng.randrange(256)])])


def segment_dropped(data, rng):
    del data[slice(*_segment(data, rng))]


def segment_repeated(data, rng):
    at = _segment(data, rng)[0]
    data[at:at] = data[slice(*_segment(data, rng))]


def restart_interval(data, rng):
    at = _segment(data, rng, rb"\xff\xda")[0]
    data[at:at] = b"\xff\xdd\0\4" + struct.pack(">H", rng.choice(SIDES))


def coded_bytes(data, rng):
    at = _segment(data, rng, rb"\xff\xda")[1]
    _put(data, rng.randint(min(at, len(data)), len(data)), rng.randbytes(rng.randint(1, 4)))


def stray_marker(data, rng):
    _put(data, rng.randint(0, len(data)), [0xFF, rng.choice([0, 0xFF, *range(0xD0, 0xDB)])])


def cut(data, rng):
    data[rng.randint(0, len(data)) :] = rng.choice([b"", b"\xff\xd9"])


MUTATIONS = [
    *(frame_type, size, size, frame_field, scan_field, header_byte, header_byte, segment_dropped),
    *(segment_repeated, restart_interval, coded_bytes, coded_bytes, stray_marker, cut),
]


def mutated(seed, rng):
    """`seed` after up to three mutations, or none."""
    data = bytearray(seed)
    for mutation in rng.choices(MUTATIONS, k=rng.choice([0, 1, 1, 1, 1, 1, 2, 2, 3])):
        mutation(data, rng)
    return bytes(data)
