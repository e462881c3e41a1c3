import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedline.tasks.classify_video.clips import VideoClip


def validated(length, **settings):
    clip = VideoClip(**settings)
    return [clip(range(length), piece, None).frames for piece in range(clip.val_clips)]


def test_validation_clips_run_evenly_from_the_first_frame_to_the_last():
    assert validated(25, frames=3, stride=2) == [[0, 2, 4], [10, 12, 14], [20, 22, 24]]
    assert validated(25, frames=3, stride=2, val_clips=1) == [[10, 12, 14]]
    assert validated(40, frames=2, sampling="segments", val_clips=2) == [[5, 25], [15, 35]]


def test_a_short_video_is_spread_over_the_clip():
    assert validated(3, frames=6, val_clips=1) == [[0, 0, 1, 1, 2, 2]]
    assert validated(8, frames=4, stride=5, val_clips=1) == [[1, 3, 5, 7]]


@given(
    st.integers(1, 60),
    st.integers(1, 9),
    st.sampled_from([{}, {"stride": 4}, {"sampling": "segments"}, {"sampling": "random"}]),
    st.sampled_from([None, 0, 1, 2]),
    st.integers(0, 1000),
)
def test_frames_exist_and_never_run_backwards(length, frames, how, piece, seed):
    chosen = VideoClip(frames, **how)(range(length), piece, np.random.default_rng(seed)).frames
    assert len(chosen) == frames
    assert chosen == sorted(chosen)
    assert set(chosen) <= set(range(length))
    if length <= frames:
        assert set(chosen) == set(range(length))


@pytest.mark.parametrize("sampling", ["consecutive", "segments", "random"])
def test_training_reaches_every_frame(sampling):
    clip, rng = VideoClip(4, sampling), np.random.default_rng(0)
    drawn = np.array([clip(range(20), None, rng).frames for _ in range(300)])
    assert set(drawn.flat) == set(range(20))
    if sampling == "segments":
        assert (drawn // 5 == np.arange(4)).all()
