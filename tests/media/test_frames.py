import numpy as np
import pytest
from PIL import Image

from feedline.errors import BadRecordError
from feedline.media.cache import PixelCache
from feedline.media.frames import ImageFrames
from feedline.system.memory import SharedBlock
from tests.media.video_files import moving_frames, psnr, write_frames


def folder_of(tmp_path, frames):
    return ImageFrames(sorted(map(str, write_frames(tmp_path, frames).iterdir())))


@pytest.mark.parametrize("size", [(240, 432), (150, 200), (75, 101), (38, 50), (500, 700)])
def test_scaled_frames_are_close_to_pillows(real_data, size):
    scores = []
    for file in sorted((real_data / "chessboard" / "images").iterdir())[:3]:
        expected = Image.open(file).convert("RGB").resize(size[::-1], Image.BILINEAR)
        scores.append(psnr(ImageFrames([str(file)]).read([0], size)[0], expected))
    assert min(scores) > 35


def test_frames_come_in_the_order_asked_for(tmp_path):
    frames = moving_frames(4)
    sequence = folder_of(tmp_path, frames)
    assert np.array_equal(sequence.frames([2, -1, 2, 0]), frames[[2, 3, 2, 0]])
    assert sequence.frames([]).shape == (0, 48, 64, 3)
    with pytest.raises(IndexError, match="4 frames"):
        sequence.frames([4])


def test_the_cache_changes_no_byte_and_follows_an_edit(tmp_path):
    sequence, cache = folder_of(tmp_path, moving_frames(2)), PixelCache(SharedBlock(1 << 20))
    for seed in (1, 2):
        write_frames(tmp_path, moving_frames(2, seed=seed))
        for _ in range(2):
            read = sequence.read([1], (20, 30), cache)
            assert np.array_equal(read, sequence.read([1], (20, 30)))
    assert np.shares_memory(read[0], np.frombuffer(cache.block.buffer, np.uint8))


def test_the_bad_file_is_the_frame(tmp_path):
    sequence = folder_of(tmp_path, moving_frames(3))
    (tmp_path / "00001.png").write_bytes(b"<html>")
    assert len(sequence.frames([0, 2])) == 2
    with pytest.raises(BadRecordError) as caught:
        sequence.frames([1])
    assert caught.value.file == str(tmp_path / "00001.png")
