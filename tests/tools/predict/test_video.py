from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline.sources.layouts.videos.sequences import video_file
from feedline.tools.predict.video import writing_video
from tests.cli.running import feedline
from tests.media.video_files import decode_whole, moving_frames, psnr, write_video


def times_of(file):
    """In 25ths of a second: each frame's start, and the video's end."""
    with av.open(str(file)) as container:
        starts = [frame.pts * frame.time_base * 25 for frame in container.decode(video=0)]
        return [*starts, Fraction(container.duration * 25, av.time_base)]


def copy_of(file):
    video, out = video_file(str(file)), file.with_name("copy.mp4")
    with writing_video(out, str(file)) as add:
        for number in range(len(video)):
            add(number, video.frames([number])[0])
    return out


@pytest.mark.parametrize(
    ("name", "codec", "times"),
    [
        ("varying.mp4", "libx264", [0, 1, 2, 7, 8, 20, 21, 22]),
        ("late.mkv", "libx264", [50, 51, 52, 57, 58, 70, 71, 72]),
        ("reordered.avi", "libx264", range(8)),
        ("late.ts", "mpeg2video", range(50, 58)),
        ("untimed.h264", "libx264", range(8)),
    ],
)
def test_each_frame_is_shown_when_it_was(tmp_path, name, codec, times):
    file = write_video(tmp_path / name, moving_frames(8), codec, times=times)
    assert times_of(copy := copy_of(file)) == [t - times[0] for t in (*times, times[-1] + 1)]
    assert psnr(list(decode_whole(copy)), list(decode_whole(file))) > 30


def test_a_turned_video_of_odd_size_comes_out_upright_with_the_drawing(classifier, tmp_path):
    frames = moving_frames(4, 101, 151)
    file = write_video(tmp_path / "a.mov", frames, pix_fmt="yuv444p", rotation=90)
    lines = feedline("predict", classifier / "run", file, "--out", tmp_path / "out").lines
    assert {line["video"] for line in lines} == {str(tmp_path / "out/a.predicted.mp4")}
    made = np.stack(list(decode_whole(lines[0]["video"])))
    assert made.shape == (4, 152, 102, 3)
    made, upright = made[:, :151, :101], np.rot90(frames, axes=(1, 2))
    assert psnr(made[:, 40:], upright[:, 40:]) > 27
    drawn = np.stack([Image.open(line["pictures"][0]) for line in lines])
    assert psnr(made[:, :15], drawn[:, :15]) > psnr(made[:, :15], upright[:, :15]) + 10


def test_without_frames_each_video_gives_one_file(classifier, tmp_path):
    files = [write_video(tmp_path / f"{n}/a.mp4", moving_frames(n)) for n in (2, 3)]
    options = "--out", tmp_path / "out", "--no-frames"
    assert feedline("predict", classifier / "run", *files, files[1], *options).status == 0
    made = {file.name: len(list(decode_whole(file))) for file in (tmp_path / "out").iterdir()}
    assert made == {"a.predicted.mp4": 2, "a-2.predicted.mp4": 3}


def test_an_inpainter_s_clips_become_one_video(tmp_path):
    file = write_video(tmp_path / "data/a.mp4", moving_frames(5), times=[0, 1, 4, 5, 6])
    stages = {"steps": 1, "size": [24, 32], "transforms": [{"clip": {"frames": 3}}, "holes"]}
    plan = fl.Plan(task="inpaint", train=file.parent, stages=stages, batch_size=1)
    fl.train(plan, tmp_path / "run", workers=0)
    options = "--out", tmp_path / "out", "--workers", 0
    lines = feedline("predict", tmp_path / "run", file, *options).lines
    assert times_of(lines[-1]["video"]) == times_of(file)
    frames = np.stack([Image.open(each) for line in lines for each in line["pictures"]])
    assert psnr(list(decode_whole(lines[-1]["video"])), frames) > 22
