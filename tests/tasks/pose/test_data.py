import json
import logging

import cv2
import numpy as np
import pytest
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import Params

import feedline as fl
from feedline.loader.opening.data import open_for_validation
from feedline.plan.source import SourceKeys
from tests.tasks import object_files
from tests.tasks.object_files import (
    CROP,
    FORMATS,
    ORDERS,
    POINTS,
    TURN,
    batches,
    marked_scene,
    order_name,
    write_marked,
    write_outlined,
)

HERE = "tests.tasks.pose.test_data"


def plan_of(*arguments, **keys):
    return object_files.plan_of("pose", *arguments, **keys)


def own(**attributes):
    return {"dataset": "tests.tasks.object_files:Marked", "name": "own", "args": attributes}


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return write_marked(tmp_path_factory.mktemp("coco"))


def spots(image):
    """The centre and colour of each spot that is whole, and has no other near it."""
    pixels = image.numpy().astype(float)
    level, excess = pixels.min(0), pixels - pixels.min(0)
    count, regions, stats, _ = cv2.connectedComponentsWithStats((excess.max(0) > 2).view(np.uint8))
    found = []
    for region in range(1, count):
        x, y, width, height, _ = stats[region]
        is_inside = min(x, y) > 0 and x + width < level.shape[1] and y + height < level.shape[0]
        around = level[max(y - 2, 0) : y + height + 2, max(x - 2, 0) : x + width + 2]
        weights = excess * (regions == region)
        masses = weights.sum((1, 2))
        is_single = np.sort(masses)[1] == 0 and 0.5 < width / height < 2
        peaks = cv2.connectedComponents((weights.max(0) > 0.7 * weights.max()).view(np.uint8))[0]
        if is_inside and np.ptp(around) < 2 and is_single and peaks == 2 and weights.max() > 80:
            rows, columns = np.indices(level.shape) + 0.5
            centre = [(weights * each).sum() / masses.sum() for each in (columns, rows)]
            found.append((np.array(centre), masses.argmax()))
    return found


def check_points_lie_on_their_marks(made, order=(0, 1, 2)):
    """Gives how many hands lie on the spot of their own side, and how many on the other's."""
    sides = [0, 0]
    for batch in made:
        for image, points in zip(batch.images, batch.keypoints, strict=True):
            assert (points.dtype, points.shape[1:]) == (torch.float32, (3, 3))
            points = points.numpy()[:, list(order)]
            visible = points[..., 2] > 0
            assert not points[~visible].any()
            for x, y, _ in points[visible]:  # none on the padding, or where a spot was cut off
                row, column = (min(int(at), 127) for at in (y, x))
                patch = image[:, max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2]
                assert np.ptp(patch.numpy(), axis=0).max() > 30
            for centre, colour in spots(image):
                distances = np.where(visible, np.hypot(*(points[..., :2] - centre).T).T, np.inf)
                assert distances.min() < 0.25
                point = distances.argmin() % 3
                assert (point == 0) == (colour == 0)
                sides[int(point != colour)] += point != 0
            # The figure faces us in any mirror: from its nose, the left hand comes first clockwise.
            for nose, left, right in points[visible.all(1), :, :2]:
                assert np.linalg.det([left - nose, right - nose]) > 0
    assert sum(sides) >= 5
    return sides


@pytest.mark.parametrize("transforms", ORDERS, ids=order_name)
def test_points_lie_on_their_marks_and_change_sides_in_a_mirror(scenes, transforms):
    kept, swapped = check_points_lie_on_their_marks(batches(plan_of(scenes, transforms), 4)[1])
    assert kept
    assert bool(swapped) == bool({"flip", "vflip", "mixup"} & set(map(str, transforms)))


@pytest.mark.parametrize("format", [*FORMATS[1:], "names", "flip_idx"])
def test_every_source_gives_points_on_their_marks(tmp_path, format):
    datasets = {"names": own(keypoint_names=POINTS), "flip_idx": own(flip_idx=[0, 2, 1])}
    source = datasets.get(format) or write_marked(tmp_path, format)
    made = batches(plan_of(source, [TURN, "flip"]))[1]
    order = (1, 0, 2) if format == "labelme" else (0, 1, 2)
    assert all(check_points_lie_on_their_marks(made, order))


def test_a_point_that_was_cut_off_does_not_come_back(scenes):
    shrink = {"affine": {"scale": [0.4, 0.4], "degrees": 0, "translate": 0}}
    cut, shrunk = (batches(plan_of(scenes, [CROP, *more]))[1] for more in ([], [shrink]))
    seen = [torch.cat([p for b in made for p in b.keypoints])[..., 2] for made in (cut, shrunk)]
    assert torch.equal(*seen)
    assert seen[0].unique().tolist() == [0, 2]


def test_without_sides_nothing_is_swapped_and_the_log_says_so(scenes, tmp_path, caplog):
    with caplog.at_level(logging.INFO, "feedline"):
        batches(plan_of(scenes))
        assert "swapped" not in caplog.text
        source = write_marked(tmp_path, names=["a", "b", "c"])
        [batch] = batches(plan_of(source, [{"flip": {"p": 1}}]), 1)[1]
    assert "Nothing is swapped in a mirror" in caplog.text
    assert "a sigma of 0.067" in caplog.text
    for image, [points] in zip(batch.images, batch.keypoints, strict=True):
        assert [image[:, int(y), int(x)].argmax() for x, y, _ in points] == [0, 1, 2]


def test_the_points_of_several_sources_are_joined_by_name(scenes, tmp_path, caplog):
    other = write_marked(tmp_path / "other", names=["tail", "right_hand", "left_hand"])
    sources = [{"path": scenes, "name": "a"}, {"path": other, "name": "b", "sigmas": [1, 2, 3]}]
    plan = plan_of(sources, val=sources[1:])
    batches(plan, 1)
    assert 'Source a has no keypoint "tail"' in caplog.text
    [batch] = batches(plan, 1, split="val")[1]
    assert batch.skeleton.names == (*POINTS, "tail")
    assert batch.skeleton.oks_sigmas == (0.067, 3, 2, 1)
    assert batch.skeleton.flip == (0, 2, 1, 3)
    for at, original in enumerate(batch.originals):
        [truth], [points] = original.truth.keypoints, batch.keypoints[at].numpy()
        assert truth[:, 2].tolist() == points[:, 2].tolist() == [0, 2, 2, 2]
        np.testing.assert_allclose(truth[:0:-1, :2], marked_scene(at)[2])
        np.testing.assert_allclose(original.points(points[1:, :2]), truth[1:, :2], atol=1e-3)


def test_a_turned_box_is_tight_where_the_object_has_an_outline(tmp_path):
    root = write_outlined(tmp_path)
    content = json.loads((root / "instances.json").read_text())
    for each in content["annotations"]:
        each["keypoints"] = [*each["bbox"][:2], 1]
    (root / "instances.json").write_text(json.dumps(content))
    for transforms, like in ([TURN], "instances"), (["flip", "letterbox"], "detect"):
        ours, theirs = (
            batches(object_files.plan_of(task, root, transforms))[1] for task in ("pose", like)
        )
        for one, other in zip(ours, theirs, strict=True):
            assert torch.equal(torch.cat(one.boxes), torch.cat(other.boxes))
            assert list(map(len, one.keypoints)) == list(map(len, one.boxes))


def shifted(record, rng):
    record.image = record.image[:, 20:]
    record.boxes[:, ::2] -= 20
    record.keypoints[..., 0] -= 20
    return record


def with_fewer_points(record, rng):
    record.keypoints = record.keypoints[:, 1:]
    return record


def test_a_transform_of_the_users_gets_and_gives_keypoints(scenes):
    made = batches(plan_of(scenes, [TURN, f"{HERE}:shifted", "flip"]))[1]
    assert all(check_points_lie_on_their_marks(made))
    with pytest.raises(fl.FeedlineError, match="have 2 points, and had 3"):
        batches(plan_of(scenes, [f"{HERE}:with_fewer_points"]))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (own(keypoint_names=["a", "b"]), "have 3 keypoints, but its dataset has 2"),
        (own(flip_idx=[0, 1, 1]), "each number from 0 to 2 once"),
        (own(skeleton=[[1, 3]]), "links a point 3"),
        (own() | {"sigmas": [1, 2]}, r"has 3 keypoints \(0, 1, 2\), but 2 `sigmas`"),
    ],
)
def test_a_description_that_does_not_fit_the_points_is_refused(source, message):
    with pytest.raises(fl.FeedlineError, match=message):
        batches(plan_of(source))


def test_other_data_is_measured_with_the_plans_sigmas(scenes, tmp_path):
    plan, other = plan_of({"path": scenes, "sigmas": 0.2}), SourceKeys(path=write_marked(tmp_path))
    assert open_for_validation(plan, other, ["figure"]).val[0].sigmas == 0.2


def test_names_that_differ_only_in_their_spelling_are_pointed_out(tmp_path, caplog):
    batches(plan_of(write_marked(tmp_path, names=["left_eye", "nose", "Left Eye"])), 1)
    assert '"left_eye" and "Left Eye" are probably one' in caplog.text


def test_sigmas_are_refused_where_there_are_no_keypoints(scenes):
    with pytest.raises(fl.FeedlineError, match="`sigmas` applies to keypoints"):
        batches(object_files.plan_of("detect", {"path": scenes, "sigmas": 0.1}))


def test_cocos_people_are_read_as_pycocotools_reads_them(real_data):
    root = real_data / "coco-people"
    oracle = COCO(root / "annotations/person_keypoints_val2017.json")
    ids = {f"coco-people:val2017/{e['file_name']}": n for n, e in oracle.imgs.items()}
    [batch] = batches(plan_of(root, batch_size=17, size=64), 1, split="val")[1]
    assert batch.skeleton.names == tuple(oracle.cats[1]["keypoints"])
    assert np.add(batch.skeleton.edges, 1).tolist() == oracle.cats[1]["skeleton"]
    assert batch.skeleton.flip == (0, *(n + step for n in range(1, 17, 2) for step in (1, 0)))
    np.testing.assert_allclose(batch.skeleton.oks_sigmas, Params("keypoints").kpt_oks_sigmas)
    for id_, original in zip(batch.ids, batch.originals, strict=True):
        people = sorted(oracle.imgToAnns[ids[id_]], key=lambda each: each["iscrowd"])
        truth = original.truth
        assert truth.keypoints.reshape(-1, 51).tolist() == [each["keypoints"] for each in people]
        assert truth.areas.tolist() == [each["area"] for each in people]
    assert sum(map(len, batch.keypoints)) > 20
