import multiprocessing
import os
import zlib

import av
import numpy as np
import psutil
import pytest
from PIL import Image

from feedline.errors import BadRecordError, FeedlineError
from feedline.media import open_decoders, video_index
from feedline.media.cache import PixelCache
from feedline.media.video import VideoFrames
from feedline.media.video_decoder import Decoder
from feedline.media.video_index import index_video
from feedline.sources.layouts.videos.sequences import video_file
from feedline.storage import retrying
from feedline.system.memory import SharedBlock
from tests.media.video_files import decode_whole, moving_frames, psnr, write_video


def x264(params):
    return {"options": {"x264-params": f"scenecut=0:keyint=12:{params}"}}


B_FRAMES = x264("bframes=3:b-adapt=0")
MPEG = {"options": {"g": "12", "bf": "2"}}
GENERATED = {
    "b-frames.mp4": B_FRAMES,
    "b-frames.mkv": B_FRAMES,
    "b-frames.avi": B_FRAMES,
    "b-frames.ts": B_FRAMES,
    "b-frames.flv": B_FRAMES,
    "open-gop.mp4": x264("bframes=3:b-adapt=0:open-gop=1"),
    "interlaced.mp4": x264("bframes=2:interlaced=1"),
    "variable-rate.mp4": B_FRAMES | {"times": [at + at * at // 7 for at in range(40)]},
    "late-start.mkv": B_FRAMES | {"times": range(500, 540)},
    "edit-list.mp4": B_FRAMES | {"times": range(-5, 35)},
    "ten-bit.mp4": B_FRAMES | {"pix_fmt": "yuv420p10le"},
    "hevc.mp4": {"codec": "libx265", "options": {"x265-params": "keyint=12:log-level=none"}},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"g": "12", "cpu-used": "8"}},
    "mpeg4.avi": MPEG | {"codec": "mpeg4"},
    "mpeg2.mpg": MPEG | {"codec": "mpeg2video"},
}


def generated(folder, name="b-frames.mp4"):
    return str(write_video(folder / name, moving_frames(40), **GENERATED[name]))


def draws(length, count):
    rng = np.random.default_rng(0)
    yield [length - 1, 0, 0, length - 2]
    for _ in range(count):
        first = rng.integers(length - 8)
        yield range(first, first + 4)
        yield range(first + 4, first + 8)
        yield rng.integers(length, size=3)


def forbid(monkeypatch, owner, name):
    monkeypatch.setattr(owner, name, lambda *_, **__: pytest.fail(f"{name} was called"))


@pytest.mark.parametrize("name", GENERATED)
def test_any_frames_equal_those_of_a_whole_decoding(tmp_path, monkeypatch, name):
    file = generated(tmp_path, name)
    whole, video = np.stack(list(decode_whole(file))), video_file(file)
    forbid(monkeypatch, Decoder, "_from_the_start")
    assert len(video) == len(whole) >= 35
    for indices in [*draws(len(whole), 10), *([at] for at in range(len(whole)))]:
        assert np.array_equal(video.frames(indices), whole[list(indices)])


@pytest.mark.parametrize(
    ("name", "length"), [("box.mp4", 455), ("cup.mp4", 217), ("tree.avi", 68), ("bunny.mp4", 132)]
)
def test_real_videos_are_read_exactly_and_scaled_well(real_data, monkeypatch, name, length):
    file = str(real_data / "videos" / name)
    whole, video = [zlib.crc32(f.tobytes()) for f in decode_whole(file)], video_file(file)
    forbid(monkeypatch, Decoder, "_from_the_start")
    assert len(video) == len(whole) == length
    for indices in draws(length, 2):
        assert [zlib.crc32(f) for f in video.frames(indices)] == [whole[at] for at in indices]
    full = Image.fromarray(video.frames([3])[0])
    for height, width in [(240, 432), (61, 97), (256, 256)]:
        expected = full.resize((width, height), Image.BILINEAR)
        assert psnr(video.read([3], (height, width))[0], expected) > 35


def test_a_key_frame_that_is_no_true_start_still_gives_exact_frames(tmp_path):
    file = str(write_video(tmp_path / "a.mp4", moving_frames(40), **x264("bframes=0")))
    index = index_video(file)
    with av.open(file) as container:
        packet = list(container.demux(video=0))[17]
    starts = np.array([index.starts[0], [17, 17, packet.pos, packet.pts, packet.dts]])
    video = VideoFrames(file, 1, index._replace(starts=starts))
    whole = np.stack(list(decode_whole(file)))
    for indices in draws(40, 5):
        assert np.array_equal(video.frames(indices), whole[list(indices)])


def test_reads_start_at_a_key_frame_or_where_the_last_one_stopped(tmp_path, monkeypatch):
    video = video_file(str(write_video(tmp_path / "a.mp4", moving_frames(40), **x264("bframes=0"))))
    fed, builder = [], Decoder._feed
    monkeypatch.setattr(Decoder, "_feed", lambda s, keep: fed.append(s._next) or builder(s, keep))
    for indices in ([14], [17, 16], [37], [1]):
        video.frames(indices)
    assert fed == [12, 13, 14, 15, 16, 17, 36, 37, 0, 1]


def test_a_video_with_few_key_frames_is_kept_open_at_several_places(tmp_path, monkeypatch):
    while open_decoders._idle:  # those of other tests would leave no room
        open_decoders._idle.popitem()[0].close()
    settings = x264("bframes=0:keyint=100")
    video = video_file(str(write_video(tmp_path / "a.mp4", moving_frames(80), **settings)))
    video.frames([60])
    video.frames([20])
    forbid(monkeypatch, Decoder, "_seek")
    whole = list(decode_whole(tmp_path / "a.mp4"))
    for at in (62, 22, 70):
        assert np.array_equal(video.frames([at])[0], whole[at])
    assert sorted(decoder.position for decoder in open_decoders._idle) == [23, 71]


def test_unwanted_frames_that_nothing_refers_to_are_not_decoded(tmp_path, monkeypatch):
    video, decoded, builder = video_file(generated(tmp_path)), set(), Decoder._feed

    def spy(decoder, keep):
        more = builder(decoder, keep)
        decoded.update(frame.pts for frame in decoder._ready)
        return more

    monkeypatch.setattr(Decoder, "_feed", spy)
    video.frames([11])
    assert 0 < len(decoded) < 10


@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
@pytest.mark.parametrize("mirror", [False, True])
def test_frames_are_upright(tmp_path, rotation, mirror):
    settings = {"pix_fmt": "yuv444p", "rotation": rotation, "mirror": mirror}
    file = write_video(tmp_path / "a.mp4", moving_frames(3), **settings)
    expected = np.rot90(np.stack(list(decode_whole(file))), rotation // 90, axes=(1, 2))
    expected = expected[:, :, ::-1] if mirror else expected
    video = video_file(str(file))
    assert video.size == expected.shape[1:3]
    assert np.array_equal(video.frames([2, 0]), expected[[2, 0]])
    smaller = Image.fromarray(expected[1]).resize((40, 44), Image.BILINEAR)
    assert psnr(video.read([1], (44, 40))[0], smaller) > 35


@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv420p10le"])
@pytest.mark.parametrize("bt709", [False, True])
@pytest.mark.parametrize("full_range", [False, True])
def test_colours_are_right(tmp_path, pix_fmt, bt709, full_range):
    colours = np.array([(220, 30, 40), (20, 200, 60), (240, 240, 240), (12, 12, 12)], np.uint8)
    frames = np.broadcast_to(colours[:, None, None], (4, 32, 32, 3))
    settings = {"pix_fmt": pix_fmt, "bt709": bt709, "full_range": full_range}
    file = write_video(tmp_path / "a.mp4", frames, options={"qp": "0"}, **settings)
    for size in [(32, 32), (20, 24)]:
        read = np.stack(video_file(str(file)).read(range(4), size))
        assert np.abs(read[:, 8, 8].astype(int) - colours).max() <= 3


@pytest.mark.parametrize("size", [(101, 135), (40, 77), (33, 50)])
def test_scaling_maps_the_frame_onto_the_output_also_at_odd_sizes(tmp_path, size):
    frames = np.zeros((2, 101, 135, 3), np.uint8)
    frames[:, 70:90, 100:124] = 255
    video = video_file(str(write_video(tmp_path / "a.mkv", frames, "ffv1")))
    assert video.size == (101, 135)
    weights = video.read([1], size)[0][..., 1].astype(float)
    centre = [np.average(axis + 0.5, weights=weights) for axis in np.indices(size)]
    assert centre == pytest.approx([80 / 101 * size[0], 112 / 135 * size[1]], abs=0.05)


@pytest.mark.parametrize("room", [1 << 16, 1 << 22])
def test_the_cache_changes_no_byte(tmp_path, room):
    video, cache = video_file(generated(tmp_path)), PixelCache(SharedBlock(room))
    for indices in draws(40, 8):
        for size in [(30, 41), (41, 30)]:
            assert np.array_equal(video.read(indices, size, cache), video.read(indices, size))


def test_a_warm_cache_serves_its_own_bytes_without_the_file(tmp_path, monkeypatch):
    file, cache = generated(tmp_path), PixelCache(SharedBlock(1 << 22))
    video_file(file).read([20], (30, 40), cache)
    forbid(monkeypatch, av, "open")
    forbid(monkeypatch, Decoder, "decode")
    for frame in video_file(file).read([20, 13], (30, 40), cache):  # 13 lay on the way
        assert np.shares_memory(frame, np.frombuffer(cache.block.buffer, np.uint8))


def test_open_files_are_bounded(tmp_path):
    data = write_video(tmp_path / "a.mp4", moving_frames(2)).read_bytes()
    for at in range(open_decoders.MOST_OPEN + 5):
        (tmp_path / f"{at}.mp4").write_bytes(data)
        video_file(str(tmp_path / f"{at}.mp4")).frames([1])
    held = [each for each in psutil.Process().open_files() if each.path.endswith(".mp4")]
    assert len(held) == open_decoders.MOST_OPEN


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_does_not_share_the_parents_files(tmp_path):
    video = video_file(generated(tmp_path))
    expected = video.frames([30, 3])

    def child():
        assert not open_decoders._idle
        assert np.array_equal(video.frames([30, 3]), expected)

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == 0
    assert np.array_equal(video.frames([30, 3]), expected)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: b"",
        lambda data: b"<html>Not found</html>",
        lambda data: b"ffconcat version 1.0\nfile whole.mp4\n",
        lambda data: data[:-400],
        lambda data: data[:-600] + b"\xff" * 600,
    ],
)
def test_damage_anywhere_makes_a_bad_record_before_any_frame_is_asked_for(tmp_path, spoil):
    first = {"movflags": "faststart"}
    whole = write_video(tmp_path / "whole.mp4", moving_frames(40), container_options=first)
    (tmp_path / "a.mp4").write_bytes(spoil(whole.read_bytes()))
    with pytest.raises(BadRecordError, match=r"a\.mp4"):
        video_file(str(tmp_path / "a.mp4"))


def test_a_failed_read_is_retried_and_is_no_bad_record(tmp_path, monkeypatch):
    monkeypatch.setattr(retrying, "RETRY_WAITS", (0, 0))
    video = video_file(generated(tmp_path))
    (tmp_path / "b-frames.mp4").unlink()
    for read in (lambda: video.frames([0]), lambda: index_video(str(tmp_path / "b-frames.mp4"))):
        with pytest.raises(FeedlineError, match="could not be read in 3 tries"):
            read()


def claiming_512_mb(folder):
    file = write_video(
        folder / "a.mov", moving_frames(30), "mjpeg", pix_fmt="yuvj420p", full_range=True
    )
    data = bytearray(file.read_bytes())
    data[data.rindex(b"stsz") + 40] |= 0x20  # the top byte of the seventh frame's size
    file.write_bytes(data)
    return str(file)


def test_a_frame_that_claims_512_mb_makes_a_bad_record(tmp_path):
    with pytest.raises(BadRecordError, match="absurd size"):
        index_video(claiming_512_mb(tmp_path))


def test_a_real_lack_of_memory_is_not_laid_on_the_file(tmp_path, monkeypatch):
    def empty(*arguments):
        raise MemoryError

    file = claiming_512_mb(tmp_path)
    monkeypatch.setattr(np, "empty", empty)
    with pytest.raises(MemoryError):
        index_video(file)


@pytest.mark.parametrize(
    ("matrix", "name"), [("YCgCo", "YCgCo"), ("bt2020c", "BT.2020-CL"), ("ICtCp", "ICtCp")]
)
def test_colours_that_cannot_be_converted_make_a_bad_record(tmp_path, monkeypatch, matrix, name):
    file = str(write_video(tmp_path / "a.mkv", moving_frames(3), **x264(f"colormatrix={matrix}")))
    with pytest.raises(BadRecordError, match=f"matrix {name}.*encode it as BT.709"):
        index_video(file)
    monkeypatch.setattr(video_index, "to_rgb", lambda *arguments: None)  # as in an older index
    with pytest.raises(BadRecordError, match=name):
        VideoFrames(file, 1, index_video(file)).frames([0])


@pytest.mark.parametrize("name", ["box", "cup", "tree", "bunny"])
def test_validation_gets_the_whole_frame_resized(real_data, name):
    video = video_file(str(next(real_data.glob(f"videos/{name}.*"))))
    cache = PixelCache(SharedBlock(1 << 24))
    for _ in ("decoded", "cached"):
        small = video.read_exactly([7, 3, 7], (60, 108), cache)
        for pixels, whole in zip(small, video.frames([7, 3, 7]), strict=True):
            wanted = np.asarray(Image.fromarray(whole).resize((108, 60), Image.Resampling.BILINEAR))
            assert np.mean((pixels - wanted.astype(float)) ** 2) < 255**2 / 10**4.8
