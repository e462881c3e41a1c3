import itertools
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from feedline.errors import BadRecordError
from feedline.media import image, jpeg
from feedline.media.cache import PixelCache
from feedline.media.faults import Faults
from feedline.media.frames import ImageFrames
from feedline.media.header import VerifiedHeaders
from feedline.media.picture import ImageFile, MediaStore
from feedline.system.memory import SharedBlock


def top():
    return (0, 0, 64, 8)


@pytest.fixture
def photo(tmp_path):
    file = tmp_path / "photo.jpg"
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (96, 64, 3), np.uint8)).save(file)
    return file


@pytest.fixture
def regions(monkeypatch):
    """The region of each decode, or None for a whole one."""
    seen, decode = [], image.decode_jpeg

    def spy(data, header, file, scale, region, entries):
        seen.append(region)
        return decode(data, header, file, scale, region, entries)

    monkeypatch.setattr(image, "decode_jpeg", spy)
    return seen


def store(cache=False):
    pixels = PixelCache(SharedBlock(1 << 20)) if cache else None
    return MediaStore(pixels, VerifiedHeaders(SharedBlock(VerifiedHeaders.BYTES)))


def test_a_file_is_decoded_in_part_and_is_checked_once(photo, regions, monkeypatch):
    shared, wanted = store(), np.asarray(Image.open(photo))[:8]
    assert np.array_equal(ImageFile(str(photo), shared).pixels(1, top)[:8], wanted)
    monkeypatch.delattr(jpeg, "check")
    assert np.array_equal(ImageFile(str(photo), shared).pixels(1, top)[:8], wanted)
    assert regions == [top(), top()]


def test_a_cached_file_is_decoded_once(photo, regions):
    shared = store(cache=True)
    for _ in range(3):
        pixels = ImageFile(str(photo), shared).pixels(1, top)
    assert regions == [None]
    assert np.array_equal(pixels, np.asarray(Image.open(photo)))


@pytest.mark.parametrize(
    ("write", "at_once", "kept"),
    [(0.02, False, [40, 0]), (0.16, True, [40, 0]), (0.16, False, [7, 20])],
)
def test_slow_fresh_memory_fills_the_cache_over_several_passes(
    photo, regions, monkeypatch, write, at_once, kept
):
    """A decode takes 0.1 s, and `write` more if it is kept: a sixth are, and then five eighths."""
    cpu, visits = itertools.count(0, write), itertools.count()
    clock = SimpleNamespace(
        thread_time=cpu.__next__,
        monotonic=lambda: 0.1 * next(visits) + write * regions.count(None),
        monotonic_ns=lambda: 0,
    )
    monkeypatch.setattr("feedline.media.cache.time", clock)
    files = [shutil.copy(photo, photo.with_stem(str(number))) for number in range(40)]
    shared, wanted, wholes = store(cache=True), np.asarray(Image.open(photo))[:8], []
    shared.fills_at_once = at_once
    for _ in kept:
        for file in files:
            assert np.array_equal(ImageFile(str(file), shared).pixels(1, top)[:8], wanted)
        wholes.append(regions.count(None) - sum(wholes))
    assert wholes == pytest.approx(kept, abs=1)


@pytest.mark.parametrize("cache", [False, True])
def test_damage_below_the_region_is_found_even_if_the_file_was_sound_before(photo, cache):
    shared = store(cache)
    ImageFile(str(photo), shared).pixels(1, top)
    photo.write_bytes(photo.read_bytes()[:-400])
    for _ in range(2):
        with pytest.raises(BadRecordError, match="cut short"):
            ImageFile(str(photo), shared).pixels(1, top)
        with pytest.raises(BadRecordError, match="cut short"):
            ImageFile(str(photo), shared).verify()


def test_verifying_a_file_takes_no_room_in_the_cache(photo):
    shared = store(cache=True)
    ImageFile(str(photo), shared).verify()
    assert not np.frombuffer(shared.cache.block.buffer, np.uint8).any()


@pytest.mark.parametrize("progressive", [False, True])
def test_verifying_finds_the_same_files_bad_as_decoding_at_any_scale(photo, progressive):
    def is_bad(work, *arguments):
        try:
            work(ImageFile(str(photo), MediaStore()), *arguments)
        except BadRecordError:
            return True
        return False

    Image.open(photo).copy().save(photo, progressive=progressive)
    data, verdicts = photo.read_bytes(), set()
    for at in range(700, len(data), 197):
        for damaged in (data[:at], data[:at] + b"\x5a\x33" + data[at + 2 :]):
            photo.write_bytes(damaged)
            decodes = (is_bad(ImageFile.pixels, scale, top) for scale in (1, 2, 4, 8))
            verdicts.add((is_bad(ImageFile.verify), *decodes))
    assert verdicts == {(True,) * 5, (False,) * 5}


def test_a_bad_file_is_decoded_once_on_a_machine_and_again_when_mended(photo, regions):
    block, verified = SharedBlock(Faults.BYTES), photo.read_bytes()
    photo.write_bytes(verified[:-400])
    messages = set()
    for scale in (1, 1, 2):
        with pytest.raises(BadRecordError, match="cut short") as caught:
            ImageFile(str(photo), MediaStore(faults=Faults(block))).pixels(scale, top)
        messages.add(str(caught.value))
    assert (len(regions), len(messages)) == (1, 1)
    photo.write_bytes(verified)
    pixels = ImageFile(str(photo), MediaStore(faults=Faults(block))).pixels(1, top)
    assert np.array_equal(pixels[:8], np.asarray(Image.open(photo))[:8])


def test_a_bad_frame_is_decoded_once_and_again_when_mended(photo, regions):
    frames, verified = ImageFrames([str(photo)]), photo.read_bytes()
    photo.write_bytes(verified[:-400])
    for _ in range(3):
        with pytest.raises(BadRecordError, match="cut short"):
            frames.frames([0])
    assert len(regions) == 1
    photo.write_bytes(verified)
    assert np.array_equal(frames.frames([0])[0], np.asarray(Image.open(photo)))


def test_a_fault_is_not_laid_on_another_file_of_the_same_slot():
    faults, ran = Faults(), []
    with pytest.raises(BadRecordError), faults.remembering(5, "a"):
        raise BadRecordError("a", "it is bad")
    with faults.remembering(5 + (1 << 40), "b"):
        ran.append(None)
    assert ran == [None]
