"""Seeded rounds of damaged JPEGs and PNGs and of odd resampling, through a build of the C code.

`sanitize.py` runs this in a process of its own, which a memory error ends.
"""

import json
import random
import sys
import warnings
import zlib
from collections import Counter
from importlib import import_module
from pathlib import Path

import numpy as np

import feedline.geometry
import feedline.media
from tests.fuzzing.guarded import guarded, guarded_copy
from tests.fuzzing.mutations import mutated
from tests.media.jpeg_files import SEEDS, drifting, lossless, noisy

MOST_PIXELS = 1 << 20
NUMBERS = [0, 1e-300, 1e-9, 0.5, 1, 2, 3, 1e3, 1e8, 4.99e8, 5e8, float("inf"), float("nan")]


def seeds():
    noise = np.random.default_rng(0).integers(0, 256, (19, 35, 3), np.uint8)
    made = [lossless(noise[..., :1]), lossless(noise, interleaved=False), drifting()]
    made += [noisy(size=(27, 91), restart_marker_blocks=blocks) for blocks in (0, 1, 7)]
    return [file.read_bytes() for file in sorted(SEEDS.glob("*.jpg"))] + made


def jpeg_round(jpeg, data, rng):
    """What became of `data`."""
    header, scale = jpeg.read_header(data), rng.choice([1, 2, 4, 8])
    fits = header and 0 < header.height * header.width <= MOST_PIXELS
    sides = (header.height, header.width) if fits else (27, 43)
    shape = (*(-(-side // scale) for side in sides), 3)
    (y0, y1), (x0, x1) = (sorted(rng.choices(range(side + 1), k=2)) for side in shape[:2])

    # The C code alone, without the checks that Python makes first.
    source, decode = guarded_copy(np.frombuffer(data, np.uint8)), jpeg.compiled_decode
    whole, part = guarded(shape), guarded(shape, at_end=rng.random() < 0.5)
    is_sound = decode(source, whole, scale, (0, 0, shape[1], shape[0]), False)
    if decode(source, part, scale, (x0, y0, x1, y1), jpeg.OWN_HUFFMAN) and is_sound:
        assert np.array_equal(part[y0:y1, x0:x1], whole[y0:y1, x0:x1])
    entries = (
        jpeg._compiled.walk(source, part, scale, (x0, y0, x1, y1)) if jpeg.OWN_HUFFMAN else None
    )
    if entries is not None:
        assert is_sound or decode(source, whole, scale, (0, 0, shape[1], shape[0]), True)
        wanted = whole[y0:y1, x0:x1]
        assert np.array_equal(part[y0:y1, x0:x1], wanted)
        part[...] = 0
        assert decode(source, part, scale, (x0, y0, x1, y1), True, entries)
        assert np.array_equal(part[y0:y1, x0:x1], wanted)
    if entries:  # wrong ones may give wrong pixels, and nothing worse
        decode(source, part, scale, (x0, y0, x1, y1), True, wrong_entries(entries, rng))
        other = guarded_copy(np.frombuffer(mutated(data, rng) or b"?", np.uint8))
        decode(other, part, scale, (x0, y0, x1, y1), True, entries)
    if not fits:
        return "without a usable header"

    outcome = "read"
    for jpeg.compiled_decode in (None, decode):
        try:
            pixels = jpeg.decode(data, header, scale)
        except MemoryError:
            raise
        except Exception:  # which `image.decode` reports as a bad record
            outcome = "refused"
        else:
            assert pixels.shape == shape
    return outcome


def wrong_entries(entries, rng):
    wrong = bytearray(rng.choice([entries, entries, entries, rng.randbytes(len(entries))]))
    for _ in range(rng.randint(0, 3)):
        wrong[rng.randrange(len(wrong))] ^= 1 << rng.randrange(8)
    if rng.random() < 0.1:
        del wrong[rng.randint(1, len(wrong)) :]
    return guarded_copy(np.frombuffer(wrong, np.uint8), at_end=rng.random() < 0.5)


def kernel_round(kernels, rng):
    def number():
        usual = rng.random() < 0.8
        return rng.uniform(-4, 4) if usual else rng.choice(NUMBERS) * rng.choice([-1, 1])

    source, target = (
        guarded((rng.choice([1, 2, 3, 20]), rng.randint(1, 70), 3), at_end=rng.random() < 0.5)
        for _ in range(2)
    )
    source, simd = source[:: rng.choice([1, 1, -1])], rng.choice([0, 1, 2, 2])
    kernels.shift_hsv(target, *(rng.randint(-(1 << 15), (1 << 15) - 1) for _ in range(3)))
    kernels.average(source, target)
    try:
        if rng.random() < 0.5:
            kernels.resize(source, target, *(number() for _ in range(4)), simd)
        else:
            reach = rng.choice([0, 0, 5, 4.9e8])
            window = (-reach, -reach, source.shape[1] + reach, source.shape[0] + reach)
            kernels.warp(source, target, tuple(number() for _ in range(6)), window, simd)
    except ValueError:
        return "refused"
    return "done"


def png_round(png, rng):
    """A sound stream must be read, and its rows of filter 0 must come back unchanged."""
    step, width, height = rng.choice([1, 3]), rng.randint(1, 40), rng.randint(1, 12)
    rows = np.repeat(rng.choices(range(4), k=height * (1 + step * width)), rng.randint(1, 30))
    rows = rows[: height * (1 + step * width)].astype(np.uint8).reshape(height, -1)
    rows[:, 0] = rng.choices(range(5), k=height) if rng.random() < 0.5 else 0
    packer = zlib.compressobj(rng.choice([0, 1, 9]), strategy=rng.choice([0, zlib.Z_FIXED]))
    stream = bytearray(packer.compress(rows.tobytes()) + packer.flush())
    for _ in range(changes := rng.choice([0, 1, 1, 4])):
        stream[rng.randrange(len(stream))] ^= 1 << rng.randrange(8)
    cut = rng.random() < 0.1
    source = guarded_copy(
        np.frombuffer(stream[: rng.randint(1, len(stream)) if cut else None], "u1")
    )
    out = guarded(rows.shape, at_end=rng.random() < 0.5)
    is_read = png.decode(source, out, rows.shape[1], step)
    if not (changes or cut):
        assert is_read
        assert rows[:, 0].any() or np.array_equal(out, rows)
    if step == 3:
        colours = out[:, 1:].reshape(height, width, 3)
        png.map_colours(colours, rng.randbytes(rng.randint(0, 20)), guarded((height, width)))
    return "read" if is_read else "refused"


def outline_round(outline, rng):
    numbers = [rng.uniform(-30, 60) for _ in range(2 * rng.randint(1, 8))]
    if rng.random() < 0.1:
        numbers[0] = rng.choice([0, 1e4, 1e8, float("inf"), float("nan")]) * rng.choice([-1, 1])
    points = guarded_copy(np.array(numbers).view(np.uint8))
    try:
        outline.fill(points, rng.randint(-1, 40), rng.randint(-1, 40))
    except ValueError:
        return "refused"
    return "filled"


def main(build, rounds):
    for package in (feedline.media, feedline.geometry):
        package.__path__.insert(0, str(build))
    jpeg, kernels = map(import_module, ("feedline.media.jpeg", "feedline.geometry._kernels"))
    png, outline = map(import_module, ("feedline.media._png", "feedline.media._outline"))
    assert Path(outline.__file__).parent == build
    assert {Path(each.__file__).parent for each in (jpeg._compiled, kernels, png)} == {build}
    warnings.simplefilter("ignore")
    counts, files = Counter(), seeds()
    with (build / "last.jpg").open("wb", buffering=0) as last:
        for number in range(rounds):
            rng = random.Random(number)
            data = mutated(files[number % len(files)], rng)
            last.seek(0), last.write(data), last.truncate()
            outcome = jpeg_round(jpeg, data, rng)
            counts[f"JPEGs {outcome}"] += 1
            counts[f"resamples {kernel_round(kernels, rng)}"] += 1
            counts[f"PNG streams {png_round(png, rng)}"] += 1
            counts[f"outlines {outline_round(outline, rng)}"] += 1
    print(json.dumps(counts, indent=1, sort_keys=True))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
