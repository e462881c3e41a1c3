import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedline.errors import BadRecordError, FeedlineError
from feedline.sources.recognition import find_layout, open_source
from tests.sources.still_files import boxes_of, check_reads_or_refuses, jpeg, notes_of, write

ROW, BOX = "1 0.5 0.5 0.2 0.4\n", ("dog", 40, 15, 60, 35)
NAMES = "names: [cat, dog]\n"
PAIR = {"train/images/a.jpg": None, "train/labels/a.txt": ROW}


def dataset(root, rows=ROW, config="train: train/images\n" + NAMES, **more):
    return write(root, {"data.yaml": config, **PAIR, "train/labels/a.txt": rows, **more})


@pytest.mark.parametrize(("split", "images", "boxes"), [("train", 48, 107), ("val", 16, 38)])
def test_cones_has_its_known_counts(real_data, split, images, boxes):
    source = open_source(real_data / "cones", split)
    assert (len(source), source.box_counts.sum()) == (images, boxes)
    assert (source.classes, source.notes) == (["cone", "cube"], [])


@pytest.mark.parametrize(
    "config",
    [
        "train: train/images\nnames: {1: dog, 0: cat}",
        "train: train/images\nnames: {'0': cat, '1': dog}",
        "\ufefftrain: train\\images\r\nnc: 2\r\nnames: ['cat ', dog]\r\n",
        "train: [train/images]\n" + NAMES,
        "train: ./train/\n" + NAMES,
        "train: .\n" + NAMES,
        "train: ../train/images\ntest: ../test/images\n" + NAMES,
        "train: list.txt\ntest:\n" + NAMES,
        "path: /content/other\ntrain: train/images\n" + NAMES,
        "path: ../datasets/other\ntrain: train/images\n" + NAMES,
        "train: C:\\Users\\me\\data\\train\\images\n" + NAMES,
        NAMES,
    ],
)
def test_every_way_to_write_data_yaml_gives_the_same_boxes(tmp_path, config):
    dataset(tmp_path, config=config, **{"list.txt": "./train/images/a.jpg\r\n\r\n"})
    source = open_source(tmp_path)
    assert (boxes_of(source), source.notes) == ({"train/images/a.jpg": [BOX]}, [])


def test_the_yaml_file_may_have_any_name_and_lie_elsewhere(tmp_path):
    write(tmp_path / "pets", PAIR)
    write(tmp_path, {"configs/mine.cfg": "path: ../pets\ntrain: train/images\n" + NAMES})
    assert boxes_of(open_source(tmp_path / "configs/mine.cfg")) == {"train/images/a.jpg": [BOX]}


def test_a_split_may_be_several_folders(tmp_path):
    more = {"more/images/b.jpg": None, "more/labels/b.txt": ROW}
    dataset(tmp_path, config="train: [train/images, more/images]\n" + NAMES, **more)
    assert list(boxes_of(open_source(tmp_path)).values()) == [[BOX], [BOX]]


def test_a_list_takes_only_its_own_images_and_reports_absent_ones(tmp_path):
    more = {"train/images/b.jpg": None, "train/labels/b.txt": ROW}
    more["train.txt"] = "/old/place/train/images/a.jpg\ntrain/images/gone.jpg\n"
    source = open_source(dataset(tmp_path, config="train: train.txt\n" + NAMES, **more))
    assert boxes_of(source) == {"train/images/a.jpg": [BOX]}
    assert notes_of(source) == [("images that are named but absent left out", "train.txt", 2)]


def test_the_export_next_door_is_not_taken_for_this_one(tmp_path):
    write(tmp_path, ["train/images/other.jpg"])
    dataset(tmp_path / "mine", config="train: ../train/images\n" + NAMES)
    assert list(open_source(tmp_path / "mine").ids) == ["train/images/a.jpg"]


@pytest.mark.parametrize(
    ("image", "label", "names", "splits"),
    [
        ("a.jpg", "a.txt", "classes.txt", []),
        ("images/a.JPG", "labels/a.txt", "labels/classes.txt", []),
        ("Images/é.jpg", "Labels/e\u0301.txt", "classes.txt", []),
        ("images/train/a.b.jpg", "labels/train/a.b.txt", "classes.txt", ["train"]),
        ("train/a.jpg", "train/a.txt", "obj.names", ["train"]),
    ],
)
def test_without_yaml_the_names_come_from_a_text_file(tmp_path, image, label, names, splits):
    source = open_source(write(tmp_path, {image: None, label: ROW, names: "\ufeffcat\r\ndog\r\n"}))
    assert (boxes_of(source), source.notes) == ({image: [BOX]}, [])
    assert source.splits(tmp_path) == splits


def test_without_any_names_classes_are_their_numbers(tmp_path):
    assert open_source(write(tmp_path, PAIR)).classes == ["0", "1"]


def test_names_that_yaml_once_took_for_other_things_stay_text(tmp_path):
    dataset(tmp_path, config="names: [no, on, 007, 5]")
    assert open_source(tmp_path).classes == ["no", "on", "007", "5"]


@pytest.mark.parametrize(
    "rows",
    [
        "\ufeff1 0.5 0.5 0.2 0.4\r\n",
        "\n\n 1\t0.5\t0.5  0.2\t0.4 \n\n",
        "1,0.5,0.5,0.2,0.4",
        "1, 0.5, 0.5, 0.2, 0.4\r",
        "# a dog\n1.0 .5 5e-1 0.2 0.4",
        "1 0.4 0.3 0.6 0.5 0.5 0.7",
        "1 0.4,0.3 0.6,0.5 0.5,0.7",
    ],
)
def test_every_way_to_write_a_row_gives_the_same_box(tmp_path, rows):
    assert boxes_of(open_source(dataset(tmp_path, rows))) == {"train/images/a.jpg": [BOX]}


def test_polygons_and_boxes_may_share_a_file_and_overhang_is_clipped(tmp_path):
    source = open_source(dataset(tmp_path, ROW + "0 0.5 -0.0002 1.0004 0.2 0.9 0.4"))
    assert boxes_of(source) == {"train/images/a.jpg": [BOX, ("cat", 50, 0, 100, 20)]}


def test_keypoints_are_not_taken_for_a_polygon(tmp_path):
    dataset(tmp_path, "1 0.5 0.5 0.2 0.4 0.9 0.9 0.1 0.1", NAMES + "kpt_shape: [2, 2]")
    assert boxes_of(open_source(tmp_path)) == {"train/images/a.jpg": [BOX]}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1 50 25 20 20", "pixel coordinates"),
        ("1 nan 0.5 0.2 0.4", "not a fraction"),
        ("2 0.5 0.5 0.2 0.4", "no class 2"),
        ("-1 0.5 0.5 0.2 0.4", "no class -1"),
        ("0.5 0.5 0.5 0.2 0.4", "no class 0.5"),
        ("1 0,5 0,5 0,2 0,4", "decimal commas"),
        ("1 0,0 0,0 0,1 0,1", "decimal commas"),
        ("1 0.5 0.5 0.2", "has 4 numbers"),
        ("1 0.5 0.5 0.2 0.4 -0.7", "neither a confidence nor a track id"),
        ("1 0.5 0.5 0.2 0.4 0.9 0.1 0.2", "has 8 numbers"),
        ("dog 0.5 0.5 0.2 0.4", "not a row of numbers"),
    ],
)
def test_a_wrong_row_is_an_error_with_file_and_line(tmp_path, row, message):
    with pytest.raises(FeedlineError, match=rf"a\.txt, line 3: .*{message}"):
        open_source(dataset(tmp_path, f"{ROW}\n{row}\n"))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("names: {0: cat, 2: dog}", "no class 1"),
        ("nc: 3\n" + NAMES, "`nc` is 3"),
        ("names: cat", "must be a list"),
        ("train: gone/images\n" + NAMES, "names gone/images"),
        ("train: [train/images, gone]\n" + NAMES, "names gone"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "aliases expand",
        ),
    ],
)
def test_a_wrong_data_yaml_names_the_cause(tmp_path, config, message):
    with pytest.raises(FeedlineError, match=rf"data\.yaml.*{message}"):
        open_source(dataset(tmp_path, config=config))


def test_an_empty_or_absent_label_file_is_an_image_without_boxes(tmp_path):
    more = {"train/images/b.jpg": None, "train/labels/b.txt": "", "train/images/c.jpg": None}
    source = open_source(dataset(tmp_path, **more))
    assert source.box_counts.tolist() == [1, 0, 0]
    assert (source[2].boxes.shape, source[2].labels.shape) == ((0, 4), (0,))


def test_no_box_at_all_is_an_error(tmp_path):
    with pytest.raises(FeedlineError, match="none of them has a box"):
        open_source(dataset(tmp_path, ""))


def test_an_absent_split_is_an_error_only_when_asked_for(tmp_path):
    config = "train: train/images\nval: ../valid/images\n" + NAMES
    dataset(tmp_path, config=config, **{"images/unrelated.jpg": None})
    assert find_layout(tmp_path).splits(tmp_path) == ["train"]
    with pytest.raises(FeedlineError, match='no split "val"'):
        open_source(tmp_path, "val")


def test_what_is_left_out_is_reported_with_its_line(tmp_path):
    rows = ROW + ROW + "0 0.5 0.5 0 0.4\n0 0.5 0.5 -0.2 0.4\n0 1.3 0.5 0.2 0.2\n"
    source = open_source(dataset(tmp_path, rows, **{"train/labels/orphan.txt": ROW}))
    assert boxes_of(source) == {"train/images/a.jpg": [BOX]}
    assert notes_of(source) == [
        ("boxes with swapped corners left out", "a.txt", 4),
        ("boxes without area left out", "a.txt", 3),
        ("boxes without area left out", "a.txt", 5),
        ("label files without an image left out", "orphan.txt", None),
        ("repeated boxes taken once", "a.txt", 2),
    ]


def test_fractions_are_of_the_upright_image(tmp_path):
    dataset(tmp_path, **{"train/images/a.jpg": jpeg(50, 100, orientation=6)})
    assert boxes_of(open_source(tmp_path)) == {"train/images/a.jpg": [BOX]}


def test_a_broken_image_is_a_bad_record_only_when_fetched(tmp_path):
    source = open_source(dataset(tmp_path, **{"train/images/b.jpg": "<html>404</html>"}))
    assert len(source[0].boxes) == 1
    with pytest.raises(BadRecordError, match=r"b\.jpg"):
        source[1]


def test_an_oversized_label_file_is_refused_unread(tmp_path):
    os.truncate(dataset(tmp_path) / "train/labels/a.txt", 1 << 36)
    with pytest.raises(FeedlineError, match="up to 16 MB"):
        open_source(tmp_path)


WORDS = st.sampled_from(["0", "1", "0.5", "1.2", "-.1", "1e999", "nan", ",", "\n", "0 .5 .5", "#"])


@given(st.binary() | st.lists(WORDS, max_size=12).map(" ".join))
def test_any_label_file_is_read_or_refused(rows):
    check_reads_or_refuses({"a.jpg": None, "a.txt": rows}, "yolo")


VALUES = [
    "[]",
    "[a, b]",
    "{0: a}",
    "[[a]]",
    "1",
    "null",
    "train",
    '"\\0"',
    "''",
    "a/../..b",
    "true",
]
KEYS = st.sampled_from(["train", "val", "names", "nc", "path", "kpt_shape", "1"])


@given(
    st.binary()
    | st.dictionaries(KEYS, st.sampled_from(VALUES)).map(
        lambda config: "".join(f"{key}: {value}\n" for key, value in config.items())
    )
)
def test_any_data_yaml_is_read_or_refused(config):
    check_reads_or_refuses({"data.yaml": config, **PAIR}, "yolo")


def test_a_data_yaml_that_links_to_nothing_is_not_passed_over(tmp_path):
    write(tmp_path, PAIR).joinpath("data.yaml").symlink_to("gone")
    with pytest.raises(FeedlineError, match=r"data.yaml is not a file"):
        open_source(tmp_path)
