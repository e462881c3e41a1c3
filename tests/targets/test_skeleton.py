import json
from dataclasses import asdict

import pytest

import feedline as fl
from feedline.targets.skeleton import COCO_SIGMAS, Skeleton


@pytest.mark.parametrize(
    "pair",
    [
        *(("left_eye", "right_eye"), ("Left Eye", "Right Eye"), ("lefteye", "righteye")),
        *(("LShoulder", "RShoulder"), ("L_F_Paw", "R_F_Paw"), ("earL", "earR"), ("左眼", "右眼")),
        *(("wing-l", "wing-r"), ("topLeft", "topRight"), ("left_thumb2", "right_thumb2")),
    ],
)
def test_names_that_differ_in_their_side_change_places(pair):
    assert Skeleton.of([pair[0], "tail", pair[1]]).flip == (2, 1, 0)


@pytest.mark.parametrize("names", [["lip", "rip"], ["left_eye", "right_ear"], ["l1", "r2"]])
def test_other_names_swap_nothing(names):
    assert Skeleton.of(names).flip is None


def test_cocos_sigmas_follow_the_names_and_not_the_count():
    names = [name.replace("left_", "L ").replace("right_", "R ") for name in COCO_SIGMAS][::-1]
    assert Skeleton.of(names).oks_sigmas == tuple(COCO_SIGMAS.values())[::-1]
    assert Skeleton.of(17).oks_sigmas == tuple(COCO_SIGMAS.values())
    assert set(Skeleton.of(["neck", *names[1:]]).oks_sigmas) == {0.067}


def test_points_without_names_are_matched_by_their_number():
    named, plain = Skeleton.of(["head", "tail"]), Skeleton.of(2, flip=[1, 0])
    assert plain.joined(named) == named.joined(plain) == Skeleton(("head", "tail"), flip=(1, 0))
    with pytest.raises(fl.FeedlineError, match="2 keypoints do not go with objects with 3"):
        named.joined(Skeleton.of(3))


def test_sources_must_agree_on_a_point_that_they_share():
    one, other = (Skeleton.of("abc", flip=flip) for flip in ([1, 0, 2], [2, 1, 0]))
    with pytest.raises(fl.FeedlineError, match='mirror image of the keypoint "a"'):
        one.joined(other)
    with pytest.raises(fl.FeedlineError, match='"d" is not among a, b, c'):
        one.places_of(Skeleton.of("ad"))


def test_a_skeleton_survives_json():
    skeleton = Skeleton.of(COCO_SIGMAS)
    assert len(skeleton.edges) == 19
    assert Skeleton.of_dict(json.loads(json.dumps(asdict(skeleton)))) == skeleton
