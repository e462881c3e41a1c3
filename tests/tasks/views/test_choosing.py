import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedline.errors import FeedlineError
from feedline.tasks.views.choosing import ChooseViews
from tests.transforms.blank_sequences import Blank, chosen

few = st.integers(1, 5)


def gaps(views, scene):
    drawn = (chosen(views, scene, seed) for seed in range(60))
    return {shots.frames[shots.inputs - 1] - shots.frames[0] for shots in drawn}


def test_the_gap_is_drawn_from_its_range_cut_to_the_scene_and_widened_for_the_inputs():
    assert gaps(ChooseViews(gap=(3, 5)), Blank(30)) == {3, 4, 5}
    assert gaps(ChooseViews(gap=(3, 50)), Blank(5)) == {3, 4}
    assert gaps(ChooseViews(gap=(20, 50)), Blank(5)) == {4}
    assert gaps(ChooseViews(inputs=5, gap=(1, 2)), Blank(30)) == {4}
    assert gaps(ChooseViews(gap=(3, 5)), Blank(30, gap=(9, 10))) == {9, 10}


@given(st.integers(1, 30), st.integers(2, 5), few, st.integers(1, 3), st.booleans(), few)
def test_targets_lie_between_the_inputs_and_repeat_none_if_there_is_room(
    length, inputs, targets, cameras, dynamic, seed
):
    views = ChooseViews(inputs, targets, (4, 12), cameras, dynamic)
    frames, rig, count, _ = chosen(views, Blank(length, cameras=3), seed)
    assert (count, len(frames), len(rig)) == (inputs * cameras, count + targets, count + targets)
    assert frames[:count] == sorted(frames[:inputs]) * cameras
    assert len(set(rig[:count])) == cameras
    assert len(set(frames[:inputs])) == min(inputs, length)
    first, last = frames[0], frames[inputs - 1]
    assert all(0 <= first <= frame <= last < length for frame in frames[count:])
    room = last - first + 1 - inputs
    if room > 0:
        assert not set(frames[count:]) & set(frames[:count])
        distinct = len(set(zip(frames[count:], rig[count:], strict=True)))
        assert distinct == min(targets, 3 if dynamic else room * cameras)
    if dynamic:
        assert len(set(frames[count:])) == 1


def test_a_single_input_comes_before_its_targets():
    first, *targets = chosen(ChooseViews(inputs=1, gap=(4, 4)), Blank(20)).frames
    assert all(0 < target - first <= 4 for target in targets)


def test_more_cameras_than_a_scene_has_is_an_error():
    with pytest.raises(FeedlineError, match="asks for 2 cameras, but blank has 1"):
        chosen(ChooseViews(cameras=2), Blank(9))
