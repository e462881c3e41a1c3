import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedline.transforms.clip import Clip
from tests.transforms.blank_sequences import Blank, chosen


def clips(clip, length, count=200):
    return {tuple(chosen(clip, Blank(length), seed).frames) for seed in range(count)}


def test_consecutive_clips_start_anywhere_that_they_fit():
    assert clips(Clip(3, stride=2), 7) == {(0, 2, 4), (1, 3, 5), (2, 4, 6)}


def test_random_clips_are_any_distinct_frames_in_order():
    assert clips(Clip(3, "random"), 4) == {(0, 1, 2), (0, 1, 3), (0, 2, 3), (1, 2, 3)}


@pytest.mark.parametrize("sampling", ["consecutive", "random"])
def test_a_short_video_is_played_forth_and_back(sampling):
    assert clips(Clip(7, sampling), 3, 5) == {(0, 1, 2, 1, 0, 1, 2)}
    assert clips(Clip(3, sampling), 1, 5) == {(0, 0, 0)}


@given(st.integers(1, 40), st.integers(1, 9))
def test_the_pieces_count_every_frame_once(length, frames):
    pieces = range(-(-length // frames))
    cuts = [chosen(Clip(frames, stride=3), Blank(length), piece=p) for p in pieces]
    assert {len(cut.frames) for cut in cuts} == {frames}
    counted = [at for cut in cuts for at, counts in zip(*cut, strict=True) if counts]
    assert counted == list(range(length))
