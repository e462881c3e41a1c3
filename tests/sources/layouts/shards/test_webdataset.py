import io
import json
import pickle
import shutil
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import webdataset
from PIL import Image

import feedline as fl
from feedline.errors import LeakWarning
from feedline.storage import tree
from feedline.storage.files import read_bytes
from tests.sources.shard_files import picture, write_shard, write_shards, write_tar

PNG = picture(0)


def contents(source):
    return [(r.id, source.classes[r.label], read_bytes(r.file)) for r in source]


def plan(*train, **keys):
    train = [each if isinstance(each, dict) else str(each) for each in train]
    stages = [{"epochs": 2, "size": 16}]
    return fl.Plan(task="classify", batch_size=4, train=train, stages=stages, **keys)


@pytest.mark.parametrize("suffix", ["tar", "tar.gz"])
def test_shards_of_the_webdataset_package_read_as_it_reads_them(tmp_path, suffix):
    files = [str(tmp_path / f"{number}.{suffix}") for number in range(2)]
    for number, file in enumerate(files):
        with webdataset.TarWriter(file) as writer:
            for seed, key in enumerate(["b", "é/a", "v1.0/" + "long" * 40], 3 * number):
                writer.write({"__key__": key, "png": picture(seed), "cls": seed, "seg.png": PNG})
    expected = []
    for file in files:
        with open(file, "rb") as stream:
            members = webdataset.tariterators.tar_file_expander([{"url": file, "stream": stream}])
            expected += [
                (f"{Path(file).name}/{s['__key__']}", s["cls"].decode(), s["png"])
                for s in webdataset.tariterators.group_by_keys(members)
            ]
    assert len(expected) == 6
    assert contents(fl.open_source(tmp_path)) == expected


@pytest.mark.parametrize(
    ("name", "count", "is_labelled"),
    [("sample.tgz", 90, True), ("captions.tar", 7, False), ("image{1..2}.tar", 7, False)],
)
def test_shards_of_other_writers_are_read(real_data, name, count, is_labelled):
    source = fl.open_source(real_data / "archives" / name)
    assert (source.format, len(source), source.is_labelled) == ("webdataset", count, is_labelled)
    for record in source:
        shard, _, key = record.id.partition("/")
        with tarfile.open(real_data / "archives" / shard) as tar:
            image = tar.extractfile(f"{key}.{'png' if is_labelled else 'jpg'}").read()
            label = int(tar.extractfile(f"{key}.cls").read()) if is_labelled else None
        assert (read_bytes(record.file), record.label) == (image, label)
        assert record.image.shape[:2] == Image.open(io.BytesIO(image)).size[::-1]


def test_ids_begin_under_the_last_folder_before_the_pattern(tmp_path):
    for seed, name in enumerate(("b/10.tar", "b/9.tar", "a/9.tar")):
        write_shard(tmp_path / "set" / name, [seed, 2])
    everything = ["a/9.tar/2", "a/9.tar/1", "b/10.tar/2", "b/10.tar/1", "b/9.tar/2", "b/9.tar/1"]
    for path, ids in {
        "set": everything,
        "set/*/*.tar": everything,
        "set/b/{9..10}.tar": ["10.tar/2", "10.tar/1", "9.tar/2", "9.tar/1"],
        "set/a/9.tar": ["9.tar/2", "9.tar/1"],
    }.items():
        found = pickle.loads(pickle.dumps(fl.open_source(tmp_path / path))).ids
        assert (list(found), found[:], found[-1]) == (ids, ids, ids[-1])
    with fl.Loader(plan(tmp_path / "set/b/*.tar", val=[tmp_path / "set/a/9.tar"])) as loader:
        assert sorted(loader.ids(0)) == ["b:10.tar/1", "b:10.tar/2", "b:9.tar/1", "b:9.tar/2"]


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_shards_in_a_zip_are_the_same(tmp_path, method):
    folder = write_shards(tmp_path / "set")
    with zipfile.ZipFile(tmp_path / "set.zip", "w", method) as archive:
        for file in folder.iterdir():
            archive.write(file, f"set/{file.name}")
    expected = contents(fl.open_source(folder))
    assert contents(fl.open_source(tmp_path / "set.zip")) == expected
    assert contents(fl.open_source(tmp_path / "set.zip/train-{00..02}.tar")) == expected


def test_one_tar_reads_the_same_alone_and_in_a_folder(tmp_path):
    for name in ("alone/0.tar", "among/0.tar"):
        keys = ["./top/b/1", "./top/a/1", "./top/a/2"]
        members = [(f"{k}.{e}", d) for k in keys for e, d in (("PNG", PNG), ("cls", "1\n"))]
        write_tar(tmp_path / name, [("./top/b/._1.PNG", "x"), ("./top/README", "x"), *members])
    expected = [(f"0.tar/{key[2:]}", "1", PNG) for key in keys]
    assert contents(fl.open_source(tmp_path / "alone/0.tar")) == expected
    assert contents(fl.open_source(tmp_path / "among")) == expected


def test_class_numbers_are_the_same_in_every_split(tmp_path):
    for split, labels in {"train": ["10", "2"], "val": ["3"]}.items():
        members = [(f"{n}.{e}", d) for n in labels for e, d in (("png", PNG), ("cls", n))]
        write_tar(tmp_path / f"{split}.tar", members)
    train, val = (fl.open_source(tmp_path, split) for split in ("train", "val"))
    assert train.classes == val.classes == [str(number) for number in range(11)]
    assert (train.labels.tolist(), val.labels.tolist()) == ([10, 2], [3])


@pytest.mark.parametrize("label", ["txt", ".txt", "kind"])
def test_named_classes_keep_the_numbers_of_the_training_split(tmp_path, label):
    for shard, name in {"train-0": "dog", "train-1": "cat", "val-0": "dog", "val-1": "ant"}.items():
        members = [("0.json", json.dumps({"kind": name})), ("0.png", PNG), ("0.txt", f"{name}\n")]
        write_tar(tmp_path / f"{shard}.tar", members)
    train, val = (fl.open_source(tmp_path, s, columns={"label": label}) for s in ("train", "val"))
    assert (train.classes, train.labels.tolist()) == (["cat", "dog"], [1, 0])
    assert (val.classes, val.labels.tolist()) == (["cat", "dog", "ant"], [1, 2])


def test_records_without_an_image_or_a_class_are_noted(tmp_path):
    members = [("a.cls", "0"), ("b.png", PNG), ("c.png", PNG), ("c.cls", "-1")]
    members += [("d.png", b"old"), ("d.cls", "0"), ("d.png", PNG), ("d.cls", "1")]
    write_tar(tmp_path / "0.tar", members)
    write_tar(tmp_path / "1.tar", [])
    write_tar(tmp_path / "2.tar", [("e.png", PNG), ("e.cls", "0")])
    source = fl.open_source(tmp_path)
    assert contents(source) == [("0.tar/d", "1", PNG), ("2.tar/e", "0", PNG)]
    assert {note.file[-1]: note.kind for note in source.notes} == {
        "a": "records without an image left out",
        "b": "records without a class left out",
        "c": "records without a class left out",
        "d": "records replaced by a later one with their key",
    }
    assert len(fl.open_source(tmp_path, columns={"label": None})) == 4


def test_columns_choose_among_images(tmp_path):
    write_tar(tmp_path / "0.tar", [("0.left.png", PNG), ("0.right.png", b"right"), ("0.cls", "0")])
    source = fl.open_source(tmp_path, columns={"file": "right.png"})
    assert contents(source) == [("0.tar/0", "0", b"right")]


@pytest.mark.parametrize(
    ("members", "columns", "message"),
    [
        ("0.png 0.jpg", None, r"several images \(png, jpg\)"),
        ("0.left.png 0.cls", None, r"members are \.left\.png, \.cls.*columns: \{file"),
        ("0.png", {"file": "jpg"}, r"has a \.jpg; their members are \.png"),
        ("0.png 1.png 0.cls 1.cls", None, r"0\.png, 0\.cls do not follow each other"),
        ("0.png 0.json", {"label": "knd"}, 'did you mean "kind"'),
        ("0.png 0.json", {"label": "box"}, r'"box" is \[1, 2\]'),
        ("0.png", {"group": "x"}, "columns must look like"),
    ],
)
def test_what_would_need_a_guess_is_refused(tmp_path, members, columns, message):
    text = json.dumps({"kind": "cat", "box": [1, 2]})
    write_tar(tmp_path / "0.tar", [(name, text) for name in members.split()])
    with pytest.raises(fl.FeedlineError, match=message):
        fl.open_source(tmp_path, **({"columns": columns} if columns else {}))


def test_a_plan_is_told_that_its_shards_have_no_classes(tmp_path):
    write_tar(tmp_path / "0.tar", [("0.png", PNG), ("0.txt", "A red square.")])
    with pytest.raises(fl.FeedlineError, match=r"no classes.*columns: \{label: txt\}"):
        fl.Loader(plan(tmp_path))


SHAPE = {"label": "cat", "points": [[1, 1], [5, 5]], "shape_type": "rectangle"}
LABELME = {"shapes": [SHAPE], "imagePath": "0.png", "imageHeight": 8, "imageWidth": 8}


@pytest.mark.parametrize(
    ("members", "format"),
    [
        ({"cat/a_png.rf.1.png": PNG, "dog/a_png.rf.2.png": PNG}, "folders"),
        ({"cat/0.png": PNG, "dog/1.png": PNG}, "folders"),
        ({"0.png": PNG, "0.txt": "0 0.5 0.5 0.2 0.2", "classes.txt": "cat"}, "yolo"),
        ({"0.png": PNG, "0.json": json.dumps(LABELME)}, "labelme"),
        ({"a/0.png": PNG, "a/0.cls": "1", "b/0.png": PNG, "b/0.cls": "1"}, "webdataset"),
        ({"0.png": PNG, "0.json": '{"url": ""}', "0.txt": "A red square."}, "webdataset"),
    ],
)
def test_one_tar_may_be_in_any_layout(tmp_path, members, format):
    assert fl.open_source(write_tar(tmp_path / "0.tar", members.items())).format == format


def test_splits_within_one_shard_are_not_mixed(tmp_path):
    folder = write_shards(tmp_path / "set")
    write_tar(tmp_path / "all.tar", [(file.name, file.read_bytes()) for file in folder.iterdir()])
    with pytest.raises(fl.FeedlineError, match="holds the splits train, val"):
        fl.open_source(tmp_path / "all.tar")


def test_shards_in_a_recognised_folder_are_not_entered(tmp_path):
    for name in ("cat", "dog"):
        write_shard(tmp_path / name / "more.tar", [1])
        (tmp_path / name / "0.png").write_bytes(PNG)
    assert list(fl.open_source(write_shards(tmp_path)).ids) == ["cat/0.png", "dog/0.png"]


def test_batches_hold_the_shards_pixels_and_no_shard_is_mounted(tmp_path, monkeypatch):
    monkeypatch.setattr(tree, "open_archive", None)
    keys = plan(write_shards(tmp_path / "set", val=2))
    with fl.Loader(keys, workers=1) as loader:
        served = {i: int(n) for b in loader for i, n in zip(b.ids, b.labels, strict=True)}
    assert served == {f"set:train-0{n // 4}.tar/{4 - n % 4}": n % 3 for n in range(12)}
    with fl.Loader(keys, split="val", workers=0) as loader:
        assert sum(len(batch.ids) for batch in loader) == 8
    image = fl.open_source(tmp_path / "set")[5].image
    assert np.array_equal(image, Image.open(io.BytesIO(picture(5))))


@pytest.mark.parametrize("change", ["nothing", "file names", "annotations"])
def test_a_state_fits_moved_shards_but_not_changed_ones(tmp_path, change):
    loader = fl.Loader(plan(write_shards(tmp_path / "a/set")), workers=0)
    loader.step = 1
    folder = shutil.copytree(tmp_path / "a/set", tmp_path / "b/set")
    if change == "nothing":
        (moved := fl.Loader(plan(folder), workers=0)).load_state_dict(loader.state_dict())
        assert np.array_equal(moved.batch(1).images, loader.batch(1).images)
        return
    if change == "file names":
        (folder / "train-02.tar").rename(folder / "train-03.tar")
    else:
        write_shard(folder / "train-02.tar", range(4))
    with pytest.raises(fl.FeedlineError, match=f"its {change} changed"):
        fl.Loader(plan(folder), workers=0).load_state_dict(loader.state_dict())


@pytest.mark.parametrize("val", ["train-01.tar", "../copy/*.tar"])
def test_a_training_shard_among_the_validation_shards_is_a_leak(tmp_path, val):
    folder = write_shards(tmp_path / "set")
    write_shard(tmp_path / "copy/0.tar", range(4, 8))
    with pytest.warns(LeakWarning, match="4 of 4 validation files"):
        fl.Loader(plan(folder, val=[folder / val]))


@pytest.mark.filterwarnings("error::feedline.errors.LeakWarning")
def test_a_holdout_and_shards_that_only_look_alike_are_no_leak(tmp_path):
    for split, seeds in {
        "train": range(4),
        "val": range(21, 25),
    }.items():  # equal sizes and classes
        write_shard(tmp_path / split / "0.tar", seeds)
    with fl.Loader(plan({"path": tmp_path, "holdout": 1}), split="val", workers=0) as loader:
        assert sum(len(batch.ids) for batch in loader) == 5
    fl.Loader(plan({"path": tmp_path, "holdout": 1}))
