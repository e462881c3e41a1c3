"""Datasets as people and their tools leave them."""

import json

import pytest

from feedline.errors import FeedlineError
from feedline.sources.recognition import explanation, find_layout, open_source, splits_of
from tests.sources.recognition.datasets import (
    ROW,
    XML,
    classes_in,
    coco_json,
    labelme_json,
    transforms_json,
)
from tests.sources.still_files import boxes_of, classes_of, jpeg, voc_xml, write

BOX = ("cat", 10, 5, 30, 35)
ABSENT = "images that are named but absent left out"


def pictures(*names):
    return dict.fromkeys(names)


def yolo(*stems, row=ROW):
    return {f"{s}.jpg": None for s in stems} | {f"{s}.txt": row for s in stems}


def splits(path):
    """{split: ids}"""
    found = splits_of(find_layout(path), path)
    return {split: list(open_source(path, split).ids) for split in found}


def kinds(source):
    return [note.kind for note in source.notes]


@pytest.mark.parametrize(
    ("train", "other", "split"),
    [
        ("seg_train/seg_train/", "seg_test/seg_test/", "test"),
        ("pets/train/", "pets/val/", "val"),
        ("training_set/data/", "validation/", "val"),
        ("images/train/", "images/val/", "val"),
    ],
)
def test_splits_never_become_classes(tmp_path, train, other, split):
    write(tmp_path, classes_in(train, count=3) | classes_in(other, ["dog"]))
    assert {s: len(ids) for s, ids in splits(tmp_path).items()} == {"train": 6, split: 2}
    source = open_source(tmp_path, split)
    assert (source.classes, source.labels.tolist()) == (["cat", "dog"], [1, 1])


def test_splits_may_lie_inside_classes_or_other_folders(tmp_path):
    names = [f"{name}/{split}/a" for name in ("cat", "dog") for split in ("train", "val")]
    expected = {s: [f"cat/{s}/a.jpg", f"dog/{s}/a.jpg"] for s in ("train", "val")}
    assert splits(write(tmp_path / "classes", [f"{name}.jpg" for name in names])) == expected
    assert splits(write(tmp_path / "boxes", yolo(*names))) == expected


@pytest.mark.parametrize(
    "names",
    [["bullet_train", "test_tube"], ["valid", "invalid"], ["test_positive", "test_negative"]],
)
def test_a_class_may_have_the_word_of_a_split(tmp_path, names):
    assert open_source(write(tmp_path, classes_in("", names))).classes == sorted(names)


@pytest.mark.parametrize("line", ["valid = data/test.txt\n", 'valid="test.txt"  # held out\r'])
def test_darknets_data_file_says_which_list_validates(tmp_path, line):
    files = {"obj.names": "cat", "train.txt": "data/obj/a.jpg\n\n", "test.txt": "data/obj/b.jpg"}
    files["obj.data"] = f"classes = 1\r{line}train = data/train.txt\n"
    write(tmp_path, files | yolo("obj/a", "obj/b"))
    assert splits(tmp_path) == {"train": ["obj/a.jpg"], "val": ["obj/b.jpg"], "test": ["obj/b.jpg"]}


def test_unsorted_validation_images_take_their_classes_from_a_file_beside_them(tmp_path):
    files = pictures("train/n1/images/a.jpg", "train/n2/images/b.jpg", "test/images/t.jpg")
    files |= {"train/n1/n1_boxes.txt": "a.jpg\t0\t1\t9\t9\n", "wnids.txt": "n1\nn2\n"}
    files |= pictures("val/images/v.jpg", "val/images/w.jpg", "val/images/x.jpg")
    write(tmp_path, files | {"val/key.txt": "v.jpg\tn2\t0\t1\t9\t9\nw.jpg\tn1\t0\t1\t9\t9\n"})
    source = open_source(tmp_path, "val")
    assert classes_of(source) == {"val/images/v.jpg": "n2", "val/images/w.jpg": "n1"}
    assert (list(splits(tmp_path)), kinds(source)) == (
        ["train", "val"],
        ["images without a class left out"],
    )


def test_a_class_in_such_a_file_may_have_spaces(tmp_path):
    files = classes_in("train/", ["big", "big dog"]) | pictures("val/v.jpg", "val/w.jpg")
    write(tmp_path, files | {"val/key.txt": "v.jpg\tbig dog\nw\tbig 1 2 3 4\n"})
    assert classes_of(open_source(tmp_path, "val")) == {"val/v.jpg": "big dog", "val/w.jpg": "big"}


def test_without_a_train_split_trainval_is_trained_on(tmp_path):
    files = {f"annotations/{s}.json": coco_json([f"{s}.jpg"]) for s in ("trainval", "test")}
    write(tmp_path, files | pictures("images/trainval.jpg", "images/test.jpg"))
    assert list(open_source(tmp_path).ids) == ["images/trainval.jpg"]


YAML = {"data.yaml": "train: train\nval: val\nnames: [cat]"}
NO_BOXES = json.dumps(json.loads(coco_json(["b.jpg"])) | {"annotations": []})


@pytest.mark.parametrize(
    "files",
    [
        YAML | yolo("train/a") | {"val/.keep": ""},
        YAML | yolo("train/a") | pictures("val/b.jpg"),
        {"train.json": coco_json(["a.jpg"]), "val.json": NO_BOXES} | pictures("a.jpg", "b.jpg"),
        classes_in("train/") | pictures("val/a.jpg", "test/test/a.jpg"),
        {"train/a.mp4": "", "train/b.mp4": "", "val/.keep": ""},
    ],
)
def test_an_empty_or_unlabelled_split_is_passed_over_with_a_note(tmp_path, files):
    assert list(splits(write(tmp_path, files))) == ["train"]
    assert kinds(open_source(tmp_path)) == ["splits without labels passed over"]


def test_a_table_of_test_images_without_labels_is_no_split(tmp_path):
    files = {"train.csv": "name,site,target\na,x,0\nb,y,1\n", "test.csv": "name,site\nc,x\n"}
    write(tmp_path, files | pictures("train/a.jpg", "train/b.jpg", "test/c.jpg"))
    assert list(splits(tmp_path)) == ["train"]


FRAMES = pictures(*(f"{top}/{n}.jpg" for top in ("day", "night") for n in range(2)))
KITTI = "Car 0.00 0 1.5 10.0 20.0 40.0 60.0 1.5 1.6 3.9 1.0 1.7 20.0 1.5\n"
UNREAD = {
    "KITTI": {"training/image_2/0.png": None, "training/label_2/0.txt": KITTI},
    "MOT": {f"train/{s}/img1/1.jpg": None for s in "ab"}
    | {f"train/{s}/gt/gt.txt": "1,1,912,484,97,109,0,7,1\n" for s in "ab"},
    "CVAT": FRAMES | {"all.xml": '<annotations><image name="day/0.jpg" subset="day"/>'},
    "Label Studio": pictures("upload/0.jpg") | {"p.json": '[{"rectanglelabels": ["car"]}]'},
    "VGG": FRAMES | {"via.json": '{"0.jpg": {"regions": [{"shape_attributes": {}}]}}'},
    "DOTA": {"images/0.png": None, "labelTxt/0.txt": "1 1 9 1 9 9 1 9 ship 0\n"},
    "rows of numbers": FRAMES | {f"{top}/0.txt": "car 10 20 30 40" for top in ("day", "night")},
    "a list of images and boxes": FRAMES | {"truth.txt": "day/0.jpg\n1\n44 33 12 14 0\n"},
}


@pytest.mark.parametrize("format", UNREAD)
def test_annotations_that_are_not_read_are_refused_by_name(tmp_path, format):
    file = next(name for name, content in UNREAD[format].items() if content)
    for kind in (None, "boxes"):
        with pytest.raises(FeedlineError, match=rf"{file}.*\({format}.* not read"):
            open_source(write(tmp_path, UNREAD[format]), kind=kind)


def test_annotations_that_agree_with_class_folders_get_a_note(tmp_path):
    sidecars = {f"{c}/0.json": labelme_json(c) for c in ("cat", "dog")}
    source = open_source(write(tmp_path, classes_in("") | sidecars))
    assert (source.format, kinds(source)) == (
        "folders",
        ["kinds of other annotation files passed over"],
    )


@pytest.mark.parametrize(
    "files",
    [
        pictures("train/cat.0.jpg", "train/dog.1.jpg"),
        {"1.jpg": jpeg(100, 50), "2.jpg": jpeg(50, 100)},
        pictures("train_images/ab.jpg", "train_images/cd.jpg", "test_images/ef.jpg"),
        pictures("1.jpg", "2.jpg") | {"labels.txt": "1.jpg cat\n2.jpg dog\n"},
    ],
)
def test_loose_photos_are_a_video_only_if_the_task_says_so(tmp_path, files):
    with pytest.raises(FeedlineError, match=r"no classes were found.*--task inpaint"):
        open_source(write(tmp_path, files))
    assert find_layout(tmp_path, kind="videos").format == "videos"


def test_numbered_frames_of_one_size_are_a_video(tmp_path):
    assert open_source(write(tmp_path, ["f9.jpg", "f10.jpg"])).kind == "videos"


@pytest.mark.parametrize(
    ("file", "text"),
    [("classes.txt", "{}\n{}\n"), ("_darknet.labels", "{}\n{}"), ("data.yaml", "names: [{}, {}]")],
)
def test_each_file_of_class_names_applies_to_its_own_folder(tmp_path, file, text):
    names = {f"x/{file}": text.format("cat", "dog"), f"y/{file}": text.format("dog", "fox")}
    source = open_source(write(tmp_path, names | yolo("x/a", "y/more/b")))
    assert [boxes[0][0] for boxes in boxes_of(source).values()] == ["cat", "dog"]
    assert source.classes == ["cat", "dog", "fox"]


def test_lists_tell_namesakes_apart_by_their_folders(tmp_path):
    files = {"ImageSets/Main/train.txt": "clip1/1\nclip3/1\n", "ImageSets/Main/val.txt": "clip2/1"}
    for clip in ("clip1", "clip2"):
        files |= {f"JPEGImages/{clip}/1.jpg": None, f"Annotations/{clip}/1.xml": XML}
    expected = {"train": ["JPEGImages/clip1/1.jpg"], "val": ["JPEGImages/clip2/1.jpg"]}
    assert splits(write(tmp_path, files)) == expected
    assert kinds(open_source(tmp_path)) == [ABSENT]


ELSEWHERE = voc_xml(("dog", 1, 1, 5, 5), filename="1.jpg")


@pytest.mark.parametrize(
    "files",
    [
        {"a.json": coco_json(["1.jpg", "b/1.jpg", "2.jpg"])} | pictures("1.jpg", "2.jpg"),
        {"a.json": coco_json(["a/1.jpg", "b/1.jpg", "2.jpg"])} | pictures("1.jpg", "2.jpg"),
        {"a.json": coco_json(["b/1.jpg", "b/2.jpg"])} | pictures("1.jpg", "b/2.jpg"),
        {"xml/a/2.xml": XML, "xml/b/1.xml": ELSEWHERE} | pictures("img/a/1.jpg", "img/a/2.jpg"),
        {"train.txt": "a/1.jpg\nb/1.jpg\n2.jpg"} | yolo("1", "2"),
    ],
)
def test_an_annotation_never_lands_on_a_namesake(tmp_path, files):
    source = open_source(write(tmp_path, files))
    exact = files.get("a.json", "").count('"1.jpg"')
    assert source.box_counts.sum() == 1 + exact
    assert len(source.notes) >= 1


@pytest.mark.parametrize(
    "files",
    [
        {"notes.json": '{"categories": [{"id": 0}]}', "images/a.jpg": None, "labels/a.txt": ROW},
        {"data.yaml": "train: [images/a.jpg]", "images/a.jpg": None, "labels/a.txt": ROW},
        {"images/a.jpg": None, "annotations/a.txt": ROW},
        yolo("images/a", row=f"# by hand\n{ROW}"),
        {"images/a.jpg": None, "coco/export.json": coco_json(["a.jpg"])},
        {"images/a.jpg": None, "person_keypoints_all.json": coco_json(["a.jpg"])},
        {"images/a.jpg": None, "images/a.xml": XML, "data.yaml": "remote: none"},
    ],
)
def test_whatever_a_reader_can_read_is_recognised(tmp_path, files):
    source = open_source(write(tmp_path, files))
    assert (list(source.ids), source.box_counts.tolist()) == (["images/a.jpg"], [1])


def test_the_layout_with_labels_for_the_images_wins_and_else_the_first(tmp_path):
    write(tmp_path, yolo(*"abcd") | {"some.json": coco_json(["a.jpg"])})
    assert explanation(find_layout(tmp_path), tmp_path) == "yolo: a.txt and more like it"
    write(tmp_path, {"some.json": coco_json([f"{name}.jpg" for name in "abcd"])})
    source = open_source(tmp_path)
    assert (source.format, kinds(source)) == (
        "coco",
        ["kinds of other annotation files passed over"],
    )


@pytest.mark.parametrize(
    ("files", "format"),
    [
        (classes_in("", ["raw"], 9) | {"b.json": coco_json(["p1.jpg", "p2.jpg"])}, "coco"),
        (
            classes_in("", ["raw"], 9)
            | {f"xml/x{n}.xml": voc_xml(BOX, filename=f"p{n}.jpg") for n in "12"},
            "voc",
        ),
        (
            classes_in("") | {"b.csv": "file,xmin,ymin,xmax,ymax,class\n0.jpg,1,1,5,5,cat"},
            "folders",
        ),
    ],
)
def test_many_images_without_labels_do_not_hide_the_layout(tmp_path, files, format):
    write(tmp_path, files | pictures("pets/p1.jpg", "pets/p2.jpg"))
    assert open_source(tmp_path).format == format


def test_a_few_label_files_are_recognised_among_very_many_images(tmp_path):
    files = classes_in("", ["images"], 900) | {"labels/5.txt": ROW}
    assert open_source(write(tmp_path, files)).box_counts.sum() == 1


TURN = "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>"


@pytest.mark.parametrize(
    ("file", "text", "box"),
    [
        ("a.json", coco_json(["a.jpg"], attributes={"rotation": 90.0}), (5, 10, 35, 30)),
        ("a.json", coco_json(["a.jpg"], attributes={"occluded": True}), BOX[1:]),
        ("a.json", coco_json(["a.jpg"], bbox_mode=0), (10, 5, 20, 30)),
        ("a.xml", voc_xml(("cat", 11, 6, 30, 35, TURN)), (5, 10, 35, 30)),
    ],
)
def test_fields_that_move_a_box_are_honoured(tmp_path, file, text, box):
    source = open_source(write(tmp_path, {"a.jpg": None, file: text}))
    assert boxes_of(source) == {"a.jpg": [("cat", *box)]}


@pytest.mark.parametrize(
    "text", [coco_json(["a.jpg"], ignore=1), labelme_json(difficult=True)], ids=["coco", "labelme"]
)
def test_a_flagged_box_is_a_region_to_ignore(tmp_path, text):
    source = open_source(write(tmp_path, {"a.jpg": None, "a.json": text}))
    assert (boxes_of(source), source.truth(0).crowd.tolist()) == ({"a.jpg": []}, [True])


def test_a_flagged_outline_is_ignored_in_a_mask(tmp_path):
    text = coco_json(["a.jpg"], ignore=1, segmentation=[[0, 0, 9, 0, 9, 9, 0, 9]])
    source = open_source(write(tmp_path, {"a.jpg": None, "a.json": text}), kind="masks")
    assert source[0].mask[[4, 20], [4, 20]].tolist() == [255, 0]


@pytest.mark.parametrize("sixth", ["0.87", "12"])
def test_a_sixth_number_is_passed_over_with_a_note(tmp_path, sixth):
    source = open_source(write(tmp_path, yolo("a", row=f"{ROW.strip()} {sixth}")))
    assert boxes_of(source) == {"a.jpg": [("0", 40, 15, 60, 35)]}
    assert ["confidence" in kind for kind in kinds(source)] == [True]


@pytest.mark.parametrize("fields", [{"bbox": []}, {"bbox": None}, {"segmentation": []}, None])
def test_one_empty_entry_does_not_refuse_a_file(tmp_path, fields):
    content = json.loads(coco_json(["a.jpg"]))
    content["annotations"].append({"image_id": 0, "category_id": 1} | fields if fields else {})
    source = open_source(write(tmp_path, {"a.jpg": None, "a.json": json.dumps(content)}))
    assert (boxes_of(source), len(source.notes)) == ({"a.jpg": [BOX]}, 1)


def test_tables_of_boxes_of_one_hot_columns_and_of_several_folders_are_recognised(tmp_path):
    images = pictures("images_1/a.jpg", "images_2/b.jpg")
    tables = {
        "boxes": "filename,class,xmin,ymin,xmax,ymax\na.jpg,cat,1,2,9,9\nb.jpg,dog,1,2,9,9\n",
        "labels": "filename, cat, dog\na.jpg, 1, 0\nb.jpg, 0, 1\n",
    }
    for kind, text in tables.items():
        source = open_source(write(tmp_path / f"of {kind}", images | {"_table.csv": text}))
        assert (source.kind, source.classes, list(source.ids)) == (kind, ["cat", "dog"], [*images])


def colmap_model(folder, names):
    poses = "".join(f"{n + 1} 1 0 0 0 {n} 0 0 1 {name}\n\n" for n, name in enumerate(names))
    files = {"cameras": "1 PINHOLE 100 50 90 90 50 25\n", "images": poses, "points3D": ""}
    return {f"{folder}/{name}.txt": text for name, text in files.items()}


VIEWS = ["0.jpg", "1.jpg", "2.jpg"]


@pytest.mark.parametrize(
    ("images", "files"),
    [
        ("images", colmap_model("colmap/sparse/0", VIEWS) | pictures("images_2/0.jpg")),
        ("images", colmap_model("sparse/0", VIEWS[:1]) | colmap_model("sparse/1", VIEWS)),
        ("input", colmap_model("distorted/sparse/0", VIEWS)),
        ("rgb", {"transforms.json": transforms_json([f"./..\\can\\rgb/{v}" for v in VIEWS])}),
        ("images", {"transforms.json": transforms_json([f"/home/me/in/{v}" for v in VIEWS])}),
    ],
)
def test_scenes_are_read_as_their_tools_leave_them(tmp_path, images, files):
    pytest.importorskip("pycolmap")
    (scene,) = open_source(write(tmp_path, files | {f"{images}/{view}": None for view in VIEWS}))
    assert len(scene) == 3
