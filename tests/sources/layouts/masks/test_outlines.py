import base64
import io
import json
import pickle

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as oracle
from pycocotools.coco import COCO

from feedline.errors import FeedlineError
from feedline.sources.recognition import open_source
from tests.sources.still_files import boxes_of, coco_content, jpeg, notes_of, write

SQUARE = [10, 5, 30, 5, 30, 35, 10, 35]


def as_masks(path, split=None):
    return open_source(path, split, kind="masks")


def painted(*boxes):
    mask = np.zeros((50, 100), np.uint8)
    for label, x0, y0, x1, y1 in boxes:
        mask[y0:y1, x0:x1] = label
    return mask


def coco(root, *annotations, image=None):
    content = coco_content()
    content["categories"].append({"id": 5, "name": "dog"})
    content["annotations"] = [content["annotations"][0] | each for each in annotations]
    return write(root, {"a.jpg": image, "a.json": json.dumps(content)})


def labelme(*shapes):
    shapes = [
        {"label": label, "shape_type": kind, "points": points, **dict(*more)}
        for label, kind, points, *more in shapes
    ]
    size = {"imageHeight": 50, "imageWidth": 100}
    return json.dumps({"shapes": shapes, "imagePath": "..\\a.jpg", **size})


@pytest.mark.parametrize("split", ["train", "val"])
def test_real_outlines_cover_what_pycocotools_says(real_data, split):
    truth = COCO(real_data / f"coco-people/annotations/instances_{split}2017.json")
    source = pickle.loads(pickle.dumps(as_masks(real_data / "coco-people", split)))
    assert len(source) == len(truth.imgs)
    for record in source:
        wanted, objects = np.zeros_like(record.mask), truth.imgToAnns[int(record.id[-16:-4])]
        for each in sorted(objects, key=lambda each: (-each["iscrowd"], -each["area"])):
            name = truth.cats[each["category_id"]]["name"]
            wanted[truth.annToMask(each) > 0] = source.classes.index(name)
        assert np.array_equal(record.mask, wanted)


def test_both_run_length_codes_keep_holes(tmp_path):
    ring = painted((1, 0, 0, 60, 40), (0, 20, 10, 30, 20))
    text = oracle.encode(np.asfortranarray(ring))["counts"].decode()
    numbers = np.diff([0, *np.flatnonzero(np.diff(ring.T.ravel(), prepend=0)), ring.size]).tolist()
    for counts in (text, numbers):
        coco(tmp_path, {"segmentation": {"counts": counts, "size": [50, 100]}})
        assert np.array_equal(as_masks(tmp_path)[0].mask, ring)


def test_small_objects_lie_on_large_ones_and_a_bare_box_is_ignored(tmp_path):
    large = {"segmentation": [[0, 0, 50, 0, 50, 50, 0, 50]], "category_id": 5}
    bare = {"segmentation": [], "bbox": [40, 0, 20, 10]}
    source = as_masks(coco(tmp_path, {"segmentation": [SQUARE]}, large, bare))
    assert source.classes == ["background", "cat", "dog"]
    wanted = painted((255, 40, 0, 60, 10), (2, 0, 0, 50, 50), (1, 10, 5, 30, 35))
    assert np.array_equal(source[0].mask, wanted)
    assert "without an outline" in source.notes[0].kind


def test_outlines_on_the_stored_image_turn_with_it(tmp_path):
    coco(tmp_path, {"segmentation": [SQUARE]}, image=jpeg(orientation=6))
    assert np.array_equal(as_masks(tmp_path)[0].mask, np.rot90(painted((1, 10, 5, 30, 35)), -1))


def test_outlines_change_the_annotations_of_masks_only(tmp_path):
    def digests(folder, polygon):
        path = coco(tmp_path / folder, {"segmentation": [polygon]})
        return [[a.tolist() for a in s.annotations()] for s in (open_source(path), as_masks(path))]

    first, moved, other = digests("a", SQUARE), digests("b", SQUARE), digests("c", SQUARE[:6])
    assert first == moved
    assert first[0] == other[0]
    assert first[1] != other[1]


@pytest.mark.parametrize(
    ("outline", "message"),
    [
        (None, "no outlines"),
        ([[1, 2, 3, 4, 5]], "pairs of numbers"),
        ([[1, 2, 3, 4, 5, 1e9]], "far outside"),
        ({"counts": [5, 5]}, "does not cover 100 × 50"),
        ({"counts": [5000], "size": [100, 50]}, "its mask's size"),
        ({"counts": "~"}, "not a run-length code"),
    ],
)
def test_unusable_outlines_are_refused(tmp_path, outline, message):
    with pytest.raises(FeedlineError, match=message):
        as_masks(coco(tmp_path, {"segmentation": outline}))


def test_yolo_polygons_are_fractions(tmp_path):
    rows = "1 .1 .1 .3 .1 .3 .7 .1 .7\n0 .8 .5 .2 .2"
    source = as_masks(write(tmp_path, {"a.jpg": None, "a.txt": rows, "classes.txt": "cat\ndog"}))
    assert source.classes == ["background", "cat", "dog"]
    assert np.array_equal(source[0].mask, painted((2, 10, 5, 30, 35), (255, 70, 20, 90, 30)))


def test_labelme_shapes_are_boxes_and_masks(tmp_path):
    Image.new("1", (4, 2), 1).save(stream := io.BytesIO(), "PNG")
    text = labelme(
        ("cat", "rectangle", [[30, 35], [10, 5]], {"group_id": 1}),
        ("cat", "polygon", [[0, 40], [5, 40], [5, 45], [0, 45]], {"group_id": 1}),
        ("_background_", "rectangle", [[15, 10], [20, 15]]),
        ("__ignore__", "rectangle", [[90, 0], [100, 5]]),
        ("dog", "circle", [[70, 25], [76, 33]]),
        ("cat", "mask", [[40, 1], [43, 2]], {"mask": base64.b64encode(stream.getvalue()).decode()}),
        ("dog", "line", [[1, 1], [9, 9]]),
    )
    write(tmp_path, {"a.jpg": None, "a.json": text, "b.jpg": None})
    boxes = [("cat", 0, 5, 30, 45), ("_background_", 15, 10, 20, 15), ("dog", 60, 15, 80, 35)]
    assert boxes_of(open_source(tmp_path)) == {"a.jpg": [*boxes, ("cat", 40, 1, 44, 3)]}
    source = as_masks(tmp_path)
    assert source.classes == ["background", "cat", "dog"]
    assert [name for _, name, _ in notes_of(source)] == ["b.jpg", "a.json"]
    cats = (1, 10, 5, 30, 35), (1, 0, 40, 5, 45), (1, 40, 1, 44, 3)
    wanted = painted(*cats, (0, 15, 10, 20, 15), (255, 90, 0, 100, 5))
    radius = np.hypot(*(np.mgrid[:50, :100] + 0.5 - [[[25]], [[70]]]))
    wanted[radius < 10] = 2
    assert np.array_equal(*(mask[abs(radius - 10) > 0.25] for mask in (source[0].mask, wanted)))


def test_labelme_validation_keeps_the_training_numbers(tmp_path):
    for split, name in (("train", "dog"), ("val", "cat")):
        text = labelme((name, "rectangle", [[1, 1], [9, 9]]))
        write(tmp_path, {f"{split}/a.jpg": None, f"{split}/a.json": text})
    assert open_source(tmp_path, "val").classes == ["dog", "cat"]
    assert as_masks(tmp_path, "val").classes == ["background", "dog", "cat"]


def test_an_unknown_labelme_shape_is_named(tmp_path):
    write(tmp_path, {"a.jpg": None, "a.json": labelme(("cat", "cuboid", [[1, 1], [9, 9]]))})
    with pytest.raises(FeedlineError, match=r'a\.json: shapes\[0\].*"cuboid"'):
        open_source(tmp_path)
