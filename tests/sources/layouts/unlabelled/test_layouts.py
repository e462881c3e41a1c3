import io
import json
import pickle
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import feedline as fl
from tests.sources.shard_files import picture, write_tar
from tests.sources.still_files import coco_content, jpeg, notes_of, settle, voc_xml, write


def opened(path, split=None, **keys):
    return fl.open_source(path, split, task="unlabelled", **keys)


def captions_of(path, split=None, **keys):
    source = pickle.loads(pickle.dumps(opened(path, split, **keys)))
    assert not source.classes
    return {record.id: record.captions for record in source}


def test_a_folder_its_zip_and_its_tar_give_every_image_and_the_lines_beside_it(tmp_path):
    files = {"a.jpg": None, "a.txt": "\ufeffA  cat.\r\n\r\nEin Kätzchen\r\n", "x/y/b.jpg": None}
    root = write(tmp_path / "photos", files | {"x/c.jpg": None, "x/c.jpg.txt": "Sea", "d.txt": "?"})
    expected = {"a.jpg": ["A cat.", "Ein Kätzchen"], "x/c.jpg": ["Sea"], "x/y/b.jpg": []}
    packed = [shutil.make_archive(root, kind, tmp_path, "photos") for kind in ("zip", "tar")]
    assert [captions_of(path) for path in (root, *packed)] == [expected] * 3


@pytest.mark.parametrize("place", ["{}", "{}/cats", "images/{}", "all/{}_images", "day1/{}"])
def test_validation_and_test_images_are_not_trained_on(tmp_path, place):
    write(tmp_path, [f"{place.format(split)}/{split}.jpg" for split in ("train", "val", "test")])
    for split in ("train", "val"):
        (id_,) = captions_of(tmp_path, None if split == "train" else split)
        assert id_.endswith(f"/{split}.jpg")


def test_a_folder_of_trains_among_other_things_is_no_split(tmp_path):
    assert len(opened(write(tmp_path, ["bus/a.jpg", "car/a.jpg", "train/a.jpg"]))) == 3


def test_what_is_left_out_is_noted(tmp_path):
    Image.new("L", (100, 50)).save(mask := io.BytesIO(), "PNG")
    files = dict.fromkeys(["train/images/a.jpg", "val/images/b.jpg", "extra/c.jpg"])
    files |= {"train/masks/a.png": mask.getvalue(), "train/metadata.jsonl": "{}"}
    source = opened(write(tmp_path, files))
    assert list(source.ids) == ["train/images/a.jpg"]
    assert [name for _, name, _ in notes_of(source)] == ["metadata.jsonl", "c.jpg", "a.png"]


def test_an_edited_caption_is_read_again_and_changes_the_digest(tmp_path):
    before = opened(settle(write(tmp_path, {"a.jpg": None, "a.txt": "old"})))
    after = opened(write(tmp_path, {"a.txt": "new"}))
    assert after[0].captions == ["new"]
    assert before.annotations()[0] != after.annotations()[0]


def test_rows_of_boxes_are_no_captions(tmp_path):
    write(tmp_path, {"a.jpg": None, "a.txt": "0 0.5 0.5 0.2 0.2", "b.jpg": None})
    assert captions_of(tmp_path) == {"a.jpg": [], "b.jpg": []}


def test_a_dataset_of_boxes_keeps_its_splits_unless_all_is_asked_for(tmp_path):
    files = {f"JPEGImages/{name}.jpg": None for name in "abc"}
    files |= {f"Annotations/{n}.xml": voc_xml(("cat", 1, 1, 9, 9), filename=n) for n in "ab"}
    write(tmp_path, files | {"ImageSets/Main/train.txt": "a", "ImageSets/Main/val.txt": "b"})
    assert captions_of(tmp_path) == {"JPEGImages/a.jpg": []}
    assert captions_of(tmp_path, "val") == {"JPEGImages/b.jpg": []}
    assert any("format: images" in note.detail for note in opened(tmp_path).notes)
    assert len(opened(tmp_path, format="images")) == 3


def test_cocos_captions_go_before_its_boxes(tmp_path):
    content = coco_content(["a.jpg", "b.jpg", "gone.jpg"])
    files = {"train2017/a.jpg": None, "train2017/b.jpg": None}
    write(tmp_path, files | {"annotations/instances_train2017.json": json.dumps(content)})
    assert captions_of(tmp_path) == {"train2017/a.jpg": [], "train2017/b.jpg": []}
    texts = [(1, "one "), (2, "lost"), (1, "two"), (7, "nobody's")]
    content = {
        "images": content["images"],
        "annotations": [{"image_id": image, "caption": text} for image, text in texts],
    }
    write(tmp_path, {"annotations/captions_train2017.json": json.dumps(content)})
    assert captions_of(tmp_path) == {"train2017/a.jpg": [], "train2017/b.jpg": ["one", "two"]}
    assert [note.detail for note in opened(tmp_path).notes] == ["image_id 7", "gone.jpg"]
    assert fl.open_source(tmp_path).classes == ["cat"]


def test_a_tables_rows_and_lists_are_an_images_captions(tmp_path):
    rows = "file,caption,text\nb.jpg,\"one, two\",x\na.jpg,[music],y\nb.jpg,\"['it', 'is']\",z\n"
    write(tmp_path, {"a.jpg": None, "b.jpg": None, "c.jpg": None, "t.csv": rows + "c.jpg,,\n"})
    expected = {"a.jpg": ["[music]"], "b.jpg": ["one, two", "it", "is"], "c.jpg": []}
    assert captions_of(tmp_path) == captions_of(tmp_path / "t.csv") == expected
    assert captions_of(tmp_path, columns={"caption": "text"})["b.jpg"] == ["x", "z"]
    assert captions_of(tmp_path, where={"text": "y"}) == {"a.jpg": ["[music]"]}


@pytest.mark.parametrize(
    ("header", "task", "columns", "message"),
    [
        ("text,prompt", "unlabelled", None, "any of the columns text, prompt"),
        ("text,label", "unlabelled", {"label": "label"}, "does not apply to unlabelled"),
        ("text,label", "unlabelled", {"caption": "txet"}, 'no column "txet"'),
        ("text,label", "classify", {"caption": "text"}, "only for the task `unlabelled`"),
    ],
)
def test_a_doubtful_or_wrong_column_is_refused(tmp_path, header, task, columns, message):
    write(tmp_path, {"a.jpg": None, "t.csv": f"file,{header}\na.jpg,x,y\n"})
    with pytest.raises(fl.FeedlineError, match=message):
        fl.open_source(tmp_path / "t.csv", task=task, columns=columns)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"text": ["one", None]}, [["one"], []]),
        ({"captions": [["a", "é"], []], "label": [0, 1]}, [["a", "é"], []]),
        ({"label": [0, 1]}, [[], []]),
    ],
)
def test_parquet_gives_its_images_and_captions(tmp_path, columns, expected):
    pq.write_table(pa.table({"image": [jpeg()] * 2, **columns}), tmp_path / "train-0.parquet")
    assert list(captions_of(tmp_path).values()) == expected
    assert opened(tmp_path)[1].image.shape == (50, 100, 3)


def test_shards_give_a_text_member_or_a_key_of_the_json(tmp_path):
    about = json.dumps({"caption": "from json", "alt": ["x", "y"]})
    first = [("a.json", about), ("a.png", picture(0)), ("a.txt", "from txt"), ("b.png", picture(1))]
    write_tar(tmp_path / "0.tar", first)
    second = [("c.json", about), ("c.png", picture(2)), ("d.png", picture(3)), ("d.txt", b"\xff")]
    write_tar(tmp_path / "1.tar", second)
    assert list(captions_of(tmp_path).values()) == [["from txt"], [], ["from json"], []]
    assert notes_of(opened(tmp_path)) == [("captions that cannot be read left out", "d", None)]
    assert captions_of(tmp_path / "*.tar", columns={"caption": "alt"})["1.tar/c"] == ["x", "y"]
    with pytest.raises(fl.FeedlineError, match='has the caption "title"'):
        opened(tmp_path, columns={"caption": "title"})


def test_real_captions(real_data):
    both = [captions_of(real_data / "coco-people", split) for split in ("train", "val")]
    assert [len(each) for each in both] == [12, 17]
    assert sum(len(texts) for each in both for texts in each.values()) == 145
    shard = captions_of(real_data / "archives/captions.tar")
    assert [bool(texts) for texts in shard.values()] == [True] * 7
    assert len(opened(real_data / "archives/image*.tar")) == 7
    sizes = {name: len(opened(real_data / name)) for name in ("flowers", "bccd", "cones", "dubai")}
    assert sizes == {"flowers": 210, "bccd": 205, "cones": 48, "dubai": 54}
