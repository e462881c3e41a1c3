import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedline.errors import FeedlineError
from feedline.sources.recognition import open_source
from tests.sources.still_files import boxes_of, check_reads_or_refuses, coco_content, write

BOX = ("cat", 10, 5, 30, 35)


def opened(root, content, images=("a.jpg",)):
    write(root, images)
    return open_source(write(root, {"boxes.json": json.dumps(content)}))


@pytest.mark.parametrize(
    ("split", "counts"), [("train", (12, 70, 1, 80)), ("val", (15, 78, 0, 80))]
)
def test_coco_has_its_known_counts_and_the_files_boxes(real_data, split, counts):
    source = open_source(real_data / "coco", split)
    crowds = sum(source.truth(n).crowd.sum() for n in range(len(source)))
    assert (len(source), source.box_counts.sum(), crowds, len(source.classes)) == counts
    content = json.loads((real_data / f"coco/annotations/instances_{split}2017.json").read_text())
    names = {category["id"]: category["name"] for category in content["categories"]}
    for n, id in enumerate(source.ids):
        wanted = [a for a in content["annotations"] if a["image_id"] == int(id[-16:-4])]
        wanted.sort(key=lambda a: a["iscrowd"])
        boxes, labels, _, areas = source.truth(n)
        boxes[:, 2:] -= boxes[:, :2]
        assert np.allclose(boxes.ravel(), [v for a in wanted for v in a["bbox"]], atol=0.02)
        assert [source.classes[k] for k in labels] == [names[a["category_id"]] for a in wanted]
        assert areas.tolist() == [a["area"] for a in wanted]


@pytest.mark.parametrize(
    ("file", "name", "image"),
    [
        ("annotations/instances_train2017.json", "a.jpg", "train2017/a.jpg"),
        ("annotations/instances_train2017.json", "a.jpg", "images/train2017/a.jpg"),
        ("train/_annotations.coco.json", "a.jpg", "train/a.jpg"),
        ("train/labels.json", "a.jpg", "train/data/a.jpg"),
        ("annotations/train.json", "a.jpg", "train/images/a.jpg"),
        ("annotations/instances_default.json", "day 1\\a.jpg", "images/day 1/a.jpg"),
        ("result.json", "C:\\old\\images\\a.jpg", "images/a.jpg"),
        ("result.json", "é.jpg", "photos/e\u0301.JPG"),
    ],
)
def test_images_are_found_wherever_tools_put_them(tmp_path, file, name, image):
    text = "\ufeff" + json.dumps(coco_content([name]), indent=1).replace("\n", "\r\n")
    write(tmp_path, {file: text, image: None, "val2017/a.jpg": None})
    for path in (tmp_path, tmp_path / file):
        source = open_source(path)
        assert [source.file(0)] == [str(tmp_path / image)]
        assert list(boxes_of(source).values()) == [[BOX]]


def test_files_for_other_tasks_are_passed_over_and_a_doubt_is_an_error(tmp_path):
    text = json.dumps(coco_content())
    names = ("instances_val2017", "person_keypoints_val2017")
    write(tmp_path, {"val2017/a.jpg": None} | {f"annotations/{n}.json": text for n in names})
    assert len(open_source(tmp_path, "val")) == 1
    write(tmp_path, {"annotations/instances_val2014.json": text})
    with pytest.raises(FeedlineError, match="several annotation files"):
        open_source(tmp_path, "val")


def test_images_in_two_equally_likely_folders_are_an_error(tmp_path):
    with pytest.raises(FeedlineError, match="in both"):
        opened(tmp_path, coco_content(), ["day/a.jpg", "night/a.jpg"])


def test_ids_may_be_text_have_gaps_start_at_0_and_repeat(tmp_path):
    content = {
        "images": [{"id": "x1", "file_name": "a.jpg"}, {"id": "7", "file_name": "b.jpg"}],
        "categories": [{"id": 10, "name": "ant"}, {"id": 0, "name": "cat"}, {"id": 9, "name": 5}],
        "annotations": [
            {"id": 0, "image_id": "x1", "category_id": "0", "bbox": [10, 5, 20, 30]},
            {"id": 0, "image_id": 7.0, "category_id": 10, "bbox": ["90", -1, 20, 11]},
        ],
    }
    source = opened(tmp_path, content, ["a.jpg", "b.jpg"])
    assert source.classes == ["cat", "5", "ant"]
    assert boxes_of(source) == {"a.jpg": [BOX], "b.jpg": [("ant", 90, 0, 100, 10)]}
    assert source.truth(0).areas.tolist() == [600]


def test_a_crowd_is_in_the_truth_but_not_in_the_record(tmp_path):
    content = coco_content()
    crowd = {"image_id": 0, "category_id": 1, "bbox": [0, 0, 9, 9], "iscrowd": 1, "area": 40.5}
    content["annotations"].insert(0, crowd)
    source = opened(tmp_path, content)
    assert (boxes_of(source), source.box_counts.tolist()) == ({"a.jpg": [BOX]}, [1])
    boxes, _, flags, areas = source.truth(0)
    assert boxes.tolist() == [[10, 5, 30, 35], [0, 0, 9, 9]]
    assert (flags.tolist(), areas.tolist()) == ([False, True], [600, 40.5])


@pytest.mark.parametrize("heading", ["pets", "cat"])
def test_a_mere_supercategory_is_not_a_class(tmp_path, heading):
    content = coco_content()
    content["categories"] = [
        {"id": 0, "name": heading, "supercategory": "none"},
        {"id": 1, "name": "cat", "supercategory": heading},
        {"id": 2, "name": "unseen", "supercategory": heading},
        {"id": 3, "name": "person", "supercategory": "person"},
    ]
    assert opened(tmp_path, content).classes == ["cat", "unseen", "person"]


def test_what_is_left_out_is_reported(tmp_path):
    content = coco_content(["a.jpg", "gone.jpg"])
    for image, bbox in [(99, [1, 1, 5, 5]), (0, [1, 1, 0, 5]), (0, [9, 9, -5, 5])]:
        content["annotations"].append({"image_id": image, "category_id": 1, "bbox": bbox})
    source = opened(tmp_path, content)
    assert boxes_of(source) == {"a.jpg": [BOX]}
    assert {note.file for note in source.notes} == {str(tmp_path / "boxes.json")}
    assert [(note.kind, note.detail) for note in source.notes] == [
        ("boxes of unknown images left out", "image_id 99"),
        ("boxes with swapped corners left out", "cat in a.jpg"),
        ("boxes without area left out", "cat in a.jpg"),
        ("images that are named but absent left out", "gone.jpg"),
    ]


@pytest.mark.parametrize(
    ("key", "entry", "message"),
    [
        ("annotations", {"image_id": 0, "category_id": 1}, 'has no "bbox"'),
        ("annotations", {"image_id": 0, "category_id": 1, "bbox": [1]}, "x, y, width, height"),
        ("annotations", {"image_id": 0, "category_id": 8}, "category_id 8"),
        ("images", {"id": 0, "file_name": "b.jpg"}, "also that of a.jpg"),
        ("categories", {"id": 1, "name": "dog"}, 'also that of "cat"'),
        ("categories", {"id": 2, "name": None}, "name is empty"),
        ("categories", "dog", "must be an object"),
    ],
)
def test_an_unusable_entry_is_an_error_with_its_place(tmp_path, key, entry, message):
    content = coco_content()
    content[key].append(entry)
    with pytest.raises(FeedlineError, match=rf"boxes\.json: {key}\[1\] .*{message}"):
        opened(tmp_path, content)


@pytest.mark.parametrize(
    ("text", "message"), [('{"images": [\n1,,', "line 2, column 3"), ("[" * 100_000, "as JSON")]
)
def test_broken_json_is_an_error(tmp_path, text, message):
    with pytest.raises(FeedlineError, match=message):
        open_source(write(tmp_path, {"a.json": text}) / "a.json", format="coco")


@pytest.mark.parametrize("outline", [[], [[1, 2.5], [3]], {"counts": [1]}, [{"counts": "a]"}]])
def test_outlines_change_neither_the_boxes_nor_the_place_of_an_error(tmp_path, outline):
    content = coco_content()
    content["annotations"][0]["segmentation"] = outline
    assert boxes_of(opened(tmp_path, content)) == {"a.jpg": [BOX]}
    text = json.dumps(content, indent=1) + "?"
    with pytest.raises(FeedlineError, match=f"line {len(text.splitlines())}, column 2"):
        open_source(write(tmp_path, {"boxes.json": text}))


def test_a_damaged_file_is_still_recognised_and_blamed(tmp_path):
    write(tmp_path, {"a.jpg": None, "boxes.json": "// mine\n" + json.dumps(coco_content())})
    with pytest.raises(FeedlineError, match=r"boxes\.json, line 1, column 1"):
        open_source(tmp_path)


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)
FIELDS = [(key, field) for key, (entry,) in coco_content().items() for field in entry]


@given(
    st.sampled_from([*FIELDS, ("annotations", "area"), ("annotations", "iscrowd")]),
    SCALARS | st.lists(st.floats() | st.integers(), min_size=4, max_size=4),
)
def test_any_value_in_any_field_is_read_or_refused(place, value):
    content = coco_content()
    content[place[0]][0][place[1]] = value
    check_reads_or_refuses({"a.jpg": None, "a.json": json.dumps(content)}, "coco")


@given(st.binary(), st.integers(0, 200))
def test_any_bytes_are_read_or_refused(data, at):
    text = json.dumps(coco_content()).encode()
    check_reads_or_refuses({"a.jpg": None, "a.json": text[:at] + data + text[at:]}, "coco")
