import io
import json

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco

import feedline as fl
from tests.sources.still_files import write
from tests.tasks.box_files import png, write_scenes
from tests.tasks.object_files import coco_file, write_marked, write_outlined

BLACK = png(np.zeros((20, 40, 3), np.uint8))
FIGURE = {"id": 1, "name": "figure", "keypoints": ["left", "right"]}


def open_coco(root, task, *objects, categories=(FIGURE,), image=BLACK):
    annotations = [{"image_id": 0, "category_id": 1} | each for each in objects]
    content = coco_file([(20, 40)], annotations, categories)
    return fl.open_source(write(root, {"0.png": image, "labels.json": content}), task=task)


def open_yolo(root, settings, *rows):
    files = {"0.png": BLACK, "0.txt": "\n".join(rows), "data.yaml": f"names: [a, b]\n{settings}"}
    return fl.open_source(write(root, files), task="pose")


def open_labelme(root, *shapes):
    """A shape is a label, a group, and a point or a box."""
    shapes = [
        {"label": label, "group_id": group, "points": np.reshape(at, (-1, 2)).tolist()}
        | {"shape_type": "point" if len(at) == 2 else "rectangle"}
        for label, group, *at in shapes
    ]
    content = json.dumps({"imagePath": "0.png", "shapes": shapes})
    return fl.open_source(write(root, {"0.png": BLACK, "0.json": content}), task="pose")


def test_objects_with_one_box_are_repeats_only_if_their_outlines_are_equal_too(tmp_path):
    halves = [[0, 0, 10, 0, 10, 10], [0, 0, 0, 10, 10, 10]]
    objects = [{"bbox": [0, 0, 10, 10], "segmentation": [half]} for half in (*halves, halves[0])]
    source = open_coco(tmp_path, "instances", *objects)
    assert source[0].masks[:, 1, 8].tolist() == [True, False]
    assert [note.kind for note in source.notes] == ["repeated boxes taken once"]


def test_crowds_and_objects_without_an_outline_are_only_regions_to_ignore(tmp_path):
    runs = {"size": [20, 40], "counts": [45, 5, 750]}
    source = open_coco(
        tmp_path,
        "instances",
        {"bbox": [20, 0, 10, 10]},
        {"segmentation": runs, "iscrowd": 1},
        {"segmentation": [[0, 0, 4, 0, 4, 4, 0, 4], [8, 0, 12, 0, 12, 4, 8, 4]]},
    )
    assert (source[0].boxes.tolist(), source[0].masks.sum()) == ([[0, 0, 12, 4]], 32)
    truth = source.truth(0)
    assert truth.crowd.tolist() == [False, True, True]
    assert truth.areas.tolist() == coco.area(truth.masks).tolist() == [32, 100, 5]
    assert truth.boxes[2].tolist() == [2, 5, 3, 10]
    assert "without an outline" in source.notes[0].kind


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_labels_on_the_picture_as_it_is_stored_turn_with_it(tmp_path, orientation):
    pixels, exif, file = np.zeros((20, 40, 3), np.uint8), Image.Exif(), io.BytesIO()
    pixels[2:6, 10:30], pixels[3, 12], pixels[4, 25], exif[0x112] = 99, 201, 202, orientation
    Image.fromarray(pixels).save(file, "PNG", exif=exif)
    entry = {
        "segmentation": [[10, 2, 30, 2, 30, 6, 10, 6]],
        "keypoints": [12.5, 3.5, 2, 25.5, 4.5, 2],
    }
    masked, posed = (
        open_coco(tmp_path, task, entry, image=file.getvalue())[0] for task in ("instances", "pose")
    )
    assert masked.image.shape == (40, 20, 3)
    assert np.array_equal(masked.masks[0], masked.image[..., 0] > 0)
    marks = [posed.image[int(y), int(x), 0] for x, y, _ in posed.keypoints[0]]
    assert marks == ([202, 201] if orientation in (5, 7) else [201, 202])


def test_a_point_outside_its_picture_is_in_the_truth_but_not_trained_on(tmp_path):
    source = open_coco(tmp_path, "pose", {"bbox": [0, 0, 10, 10], "keypoints": [41, 5, 1, 7, 8, 0]})
    assert not source[0].keypoints.any()
    assert source.truth(0).keypoints.tolist() == [[[41, 5, 1], [0, 0, 0]]]
    assert source.truth(0).areas.tolist() == [53]


def test_the_points_of_categories_are_joined_by_name(tmp_path):
    categories = [FIGURE, {"id": 2, "name": "fish", "keypoints": ["tail", "right"]}]
    objects = [{"category_id": n, "keypoints": [n, 2, 2, 8, 9, 1]} for n in (1, 2)]
    source = open_coco(tmp_path, "pose", *objects, categories=categories)
    assert source.skeleton.names == ("left", "right", "tail")
    assert source[0].keypoints[..., 0].tolist() == [[1, 8, 0], [0, 8, 2]]
    assert source[0].boxes.tolist() == [[1, 2, 8, 9], [2, 2, 8, 9]]


@pytest.mark.parametrize(
    ("keypoints", "message"),
    [
        ([1, 2, 2], r"annotations\[0\].*3 numbers, but its category has 2 points"),
        ([1, 2, 0.9, 3, 4, 2], "visibility is 0.9"),
        ([1, float("nan"), 2, 3, 4, 2], "not finite"),
        ([0] * 6, "has boxes, but no keypoints"),
    ],
)
def test_cocos_points_that_cannot_be_meant_are_refused(tmp_path, keypoints, message):
    with pytest.raises(fl.FeedlineError, match=message):
        open_coco(tmp_path, "pose", {"bbox": [0, 0, 9, 9], "keypoints": keypoints})


def test_numbers_may_be_written_as_text(tmp_path):
    entry = {"segmentation": {"size": ["20", "40"], "counts": ["45", "5", "750"]}}
    entry["keypoints"] = ["2", "6", "2", "0", "0", "0"]
    categories = [FIGURE | {"skeleton": [["1", "2"]]}]
    source = open_coco(tmp_path, "pose", entry, categories=categories)
    assert (source.skeleton.edges, source[0].keypoints[0, 0].tolist()) == (((0, 1),), [2, 6, 2])
    assert source[0].boxes.tolist() == [[2, 5, 3, 10]]


def test_each_task_takes_its_own_of_cocos_files(tmp_path):
    write_outlined(write_marked(tmp_path))
    assert fl.open_source(tmp_path, task="pose").classes == ["figure"]


def test_yolos_points_have_two_or_three_numbers(tmp_path):
    box = "0 0.5 0.5 0.5 0.5"
    pairs = open_yolo(tmp_path / "a", "kpt_shape: [3, 2]", f"{box} 0.5 0.25 0 0 -1 -1", box)
    assert pairs[0].keypoints.tolist() == [[[20, 5, 2], [0] * 3, [0] * 3], [[0] * 3] * 3]
    settings = "kpt_shape: [2, 3]\nkpt_names: {0: [left, right], 1: [right, left]}"
    rows = (f"{label} 0.5 0.5 0.5 0.5 0.5 0.25 1 0.25 0.5 2.000" for label in "01")
    triples = open_yolo(tmp_path / "b", settings, *rows)
    assert triples[0].keypoints.tolist() == [[[20, 5, 1], [10, 10, 2]], [[10, 10, 2], [20, 5, 1]]]
    assert triples.skeleton.flip == (1, 0)


@pytest.mark.parametrize(
    ("settings", "points", "message"),
    [
        ("", "0.5 0.5", r"write `kpt_shape: \[POINTS, 3\]`"),
        ("kpt_shape: 2", "0.5 0.5", "`kpt_shape` is 2, but must be"),
        ("kpt_shape: [1, 3]", "0.5 0.5", r"0.txt, line 1: the row has 7 numbers.*needs 8"),
        ("kpt_shape: [1, 2]", "20 10", "20 is not a fraction"),
        ("kpt_shape: [1, 2]\nflip_idx: [1]", "0.5 0.5", "data.yaml: `flip_idx` must hold"),
        ("kpt_shape: [1, 2]\nkpt_names: [a, b]", "0.5 0.5", "a list of 1 names"),
    ],
)
def test_yolos_points_that_cannot_be_meant_are_refused(tmp_path, settings, points, message):
    with pytest.raises(fl.FeedlineError, match=message):
        open_yolo(tmp_path, settings, f"0 0.5 0.4 0.3 0.2 {points}")
    assert len(fl.open_source(tmp_path, task="detect")[0].boxes) == 1


def test_labelmes_points_go_with_their_group_or_the_box_around_them(tmp_path):
    boxes = ("cat", 1, 0, 0, 20, 10), ("cat", 2, 10, 0, 30, 10)
    points = ("p10", 2, 15, 5), ("p10", 1, 16, 5), ("p2", None, 25, 5), ("p2", None, 35, 15)
    source = open_labelme(tmp_path, *boxes, *points)
    assert (source.classes, source.skeleton.names) == (["cat"], ("p2", "p10"))
    assert source[0].keypoints[..., 0].tolist() == [[0, 16], [25, 15]]
    assert [note.kind for note in source.notes] == ["points outside any object left out"]
    with pytest.raises(fl.FeedlineError, match=r'"p2" at \(15, 5\) fits several objects'):
        open_labelme(tmp_path, *boxes, ("p2", None, 15, 5))
    with pytest.raises(fl.FeedlineError, match="comes twice in one object"):
        open_labelme(tmp_path, boxes[0], ("p", None, 1, 5), ("p", None, 2, 5))


@pytest.mark.parametrize("format", ["coco", "yolo"])
def test_boxes_alone_are_refused_for_instances(tmp_path, format):
    with pytest.raises(fl.FeedlineError, match=r"no outlines.*`task: detect`"):
        fl.open_source(write_scenes(tmp_path, format), task="instances")
