import os
import pickle

import numpy as np
import pytest
from PIL import Image

from feedline.errors import BadRecordError, FeedlineError
from feedline.media.cache import PixelCache
from feedline.sources.layouts.classes.folders import ClassFolders
from feedline.sources.layouts.videos import sequences
from feedline.sources.layouts.videos.layout import Videos
from feedline.sources.recognition import find_layout, open_source
from feedline.system.memory import SharedBlock
from tests.media.video_files import moving_frames, write_flo, write_frames, write_video

FRAMES = moving_frames(4)


def open_videos(path, split=None, **options):
    return open_source(path, split, format="videos", **options)


def test_video_files_are_recognised_with_their_splits(tmp_path):
    for name in ("Train/b.MP4", "Train/trip [1]/a: é.mkv", "valid/c.avi"):
        write_video(tmp_path / name, FRAMES)
    (tmp_path / "Train" / "._b.mp4").write_text("clutter")
    write_frames(tmp_path / "Train", FRAMES[:1], "cover.jpg")
    source = pickle.loads(pickle.dumps(open_videos(tmp_path)))
    assert list(source.ids) == ["Train/b.MP4", "Train/trip [1]/a: é.mkv"]
    assert [(len(record), record.size) for record in source] == [(4, (48, 64))] * 2
    assert [note.file for note in source.notes] == [str(tmp_path / "Train")]
    assert open_videos(tmp_path, "val")[0].file == str(tmp_path / "valid" / "c.avi")
    assert list(open_source(tmp_path / "valid").ids) == ["c.avi"]
    assert list(open_source(tmp_path / "valid" / "c.avi").ids) == ["c.avi"]


def test_frame_folders_are_videos_only_when_videos_are_wanted(tmp_path):
    frames = moving_frames(11)
    write_frames(tmp_path / "walk", frames, "{}.png")
    assert find_layout(tmp_path) is ClassFolders
    assert find_layout(tmp_path, kind="videos") is Videos
    assert np.array_equal(open_videos(tmp_path)[0].frames(range(11)), frames)  # 2 before 10
    assert list(open_videos(tmp_path / "walk").ids) == ["walk"]


def test_davis_has_a_video_called_train_and_masks_as_palette_indices(tmp_path):
    indices = np.zeros((48, 64), np.uint8)
    indices[5:9, 7:20] = 2
    for name in ("bear", "train"):
        write_frames(tmp_path / "JPEGImages" / name, FRAMES, "{:05d}.jpg")
        (tmp_path / "Annotations" / name).mkdir(parents=True)
        for at in range(4):
            mask = Image.fromarray(np.roll(indices, at, 0))
            mask.putpalette([255, 255, 255, 9, 9, 9, 0, 0, 0])
            mask.save(tmp_path / "Annotations" / name / f"{at:05d}.png")
    source = open_videos(tmp_path, masks=tmp_path / "Annotations")
    assert list(source.ids) == ["JPEGImages/bear", "JPEGImages/train"]
    cache = PixelCache(SharedBlock(1 << 20))
    for _ in range(2):
        expected = [np.roll(indices, at, 0) > 0 for at in (3, 0)]
        assert np.array_equal(source[1].masks([3, 0], cache), expected)


@pytest.mark.parametrize("mode", ["1", "L", "RGB", "RGBA", "I;16"])
def test_any_value_but_zero_is_a_hole(tmp_path, mode):
    write_video(tmp_path / "a.mp4", FRAMES[:1])
    (tmp_path / "masks" / "a").mkdir(parents=True)
    mask = Image.fromarray(np.array([[0, 255 if mode == "1" else 1]], np.uint8)).convert(mode)
    mask.save(tmp_path / "masks" / "a" / "0.png")
    (record,) = open_videos(tmp_path, masks=tmp_path / "masks")
    assert record.masks([0])[0].tolist() == [[False, True]]


def test_masks_are_matched_by_name_or_refused_when_their_count_differs(tmp_path):
    write_frames(tmp_path / "v" / "a", FRAMES[:2], "{}0.png")
    write_video(tmp_path / "v" / "b.mp4", FRAMES)
    for name in "ab":
        write_frames(tmp_path / "m" / name, np.eye(11, dtype=np.uint8)[:, None], "{:02d}.png")
    folder, video = open_videos(tmp_path / "v", masks=tmp_path / "m")
    assert folder.masks([1])[0].argmax() == 10
    with pytest.raises(FeedlineError, match="11 masks for the 4 frames"):
        video.masks([0])
    with pytest.raises(FeedlineError, match="`flow` must name a folder"):
        open_videos(tmp_path / "v", flow=tmp_path / "elsewhere")


def test_flow_files_follow_the_frame_and_the_ends_take_the_nearest(tmp_path):
    write_video(tmp_path / "train" / "a.mp4", FRAMES)
    for direction, sign in (("forward", 1), ("backward", -1)):
        for at in range(3):
            file = tmp_path / "flow" / "a" / f"{direction}_flo" / f"{at:05d}.flo"
            write_flo(file, np.full((6, 8, 2), sign * (at + 1)))
    (record,) = open_videos(tmp_path, flow=tmp_path / "flow")
    assert (record.has_flow, record.has_masks) == (True, False)
    assert [flow[0, 0, 0] for flow in record.flow(range(4), "forward")] == [1, 2, 3, 3]
    assert [flow[0, 0, 0] for flow in record.flow(range(4), "backward")] == [-1, -1, -2, -3]
    file.unlink()
    with pytest.raises(FeedlineError, match=r"2 \.flo files for the 4 frames"):
        record.flow([0], "backward")


def test_a_video_is_indexed_once_and_again_after_an_edit(tmp_path, monkeypatch):
    os.utime(write_video(tmp_path / "a.mp4", FRAMES), (0, 0))
    source = open_videos(tmp_path)
    expected = source[0].frames([3])
    with monkeypatch.context() as patch:
        sequences._video_file.cache_clear()
        patch.setattr(sequences, "index_video", lambda file: pytest.fail("indexed twice"))
        assert np.array_equal(source[0].frames([3]), expected)
    write_video(tmp_path / "a.mp4", FRAMES[:2])
    assert len(source[0]) == 2


def test_a_bad_video_is_a_record_until_it_is_read(tmp_path):
    (tmp_path / "a.mp4").write_text("<html>")
    record = open_source(tmp_path)[0]
    with pytest.raises(BadRecordError, match=r"a\.mp4"):
        len(record)
