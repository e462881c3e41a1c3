import json
import pickle
import shutil
import sys
import zipfile

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import feedline as fl
from feedline.errors import BadRecordError, FeedlineError
from feedline.loader.opening.data import open_data
from feedline.sources.layouts.tables.unlabelled import is_table, open_rows
from feedline.storage import parquet as stored
from feedline.storage.files import read_bytes
from feedline.storage.state import opening
from tests.loader.tiny_plans import loader_of, plan_of, rest_of
from tests.sources.still_files import jpeg, settle, write

NAMES = ["tulip", "rose", "daisy"]
IMAGE = pa.struct({"bytes": pa.binary(), "path": pa.string()})
# As `datasets` 3.6 and 5.2 write them, and with pages of the second version.
OLD = {"compression": "snappy", "use_dictionary": True}
NEW = {"compression": "none", "use_dictionary": False}
MANNERS = [
    OLD,
    NEW,
    NEW | {"use_dictionary": True},
    NEW | {"data_page_version": "2.0", "data_page_size": 1, "write_batch_size": 1},
]
PICTURES = [jpeg(20 + number) for number in (0, 1, 1, 2, 0, 3, 4, 5, 6, 7, 8, 9)]


def shard(file, manner=NEW, images=PICTURES, features=None, **columns):
    columns = columns or {"label": [number % 3 for number in range(len(images))]}
    cells = pa.array([data and {"bytes": data, "path": "x.jpg"} for data in images], IMAGE)
    table = pa.table({"image": cells, **columns})
    features = {"label": {"names": NAMES, "_type": "ClassLabel"}} if features is None else features
    if features:
        table = table.replace_schema_metadata(
            {"huggingface": json.dumps({"info": {"features": features}})}
        )
    file.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(table, file, row_group_size=5, **manner)
    return file


def contents(source):
    return {record.id: read_bytes(record.file) for record in source}


@pytest.mark.parametrize("manner", MANNERS)
def test_rows_keep_their_numbers_bytes_and_classes(tmp_path, manner):
    images, labels = [*PICTURES[:3], None, *PICTURES[4:]], [2, -1, 0, 0, 1, None, *[1] * 6]
    file = shard(tmp_path / "a.parquet", manner, images, label=labels)
    source, rows = pickle.loads(pickle.dumps(fl.open_source(file))), [0, 2, 4, *range(6, 12)]
    assert list(contents(source).items()) == [(f"a.parquet/{n}", images[n]) for n in rows]
    assert (source.classes, source.labels.tolist()) == (NAMES, [labels[n] for n in rows])
    assert [note.detail for note in source.notes] == ["row 1", "row 3", "row 5"]
    is_verbatim = manner["compression"] == "none"
    assert {record.file.place.packing is None for record in source} == {is_verbatim}


@pytest.mark.parametrize("manner", [OLD, NEW])
def test_a_folder_a_pattern_an_archive_and_a_bucket_give_the_same(tmp_path, manner, bucket):
    for number in range(2):
        shard(tmp_path / f"data/train-0000{number}-of-00002.parquet", manner, PICTURES[number::2])
    data = tmp_path / "data"
    with zipfile.ZipFile(tmp_path / "stored.zip", "w") as archive:
        for file in data.iterdir():
            archive.write(file, file.name)
    packed = [shutil.make_archive(tmp_path / "all", kind, data) for kind in ("zip", "tar")]
    expected = {f"train-0000{n % 2}-of-00002.parquet/{n // 2}": PICTURES[n] for n in range(12)}
    for path in (data, data / "train-*", archive.filename, *packed, bucket.upload(data)):
        assert contents(fl.open_source(path)) == expected


def test_the_row_groups_of_files_in_a_compressed_archive_all_stay_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path / "cache"))
    for number in range(2):
        shard(tmp_path / f"data/{number}.parquet", OLD)
    archive = shutil.make_archive(tmp_path / "all", "zip", tmp_path / "data")
    settle(tmp_path)
    assert list(contents(fl.open_source(archive)).values()) == 2 * PICTURES
    monkeypatch.delattr(stored.RowGroup, "_unpacked")
    assert list(contents(fl.open_source(archive)).values()) == 2 * PICTURES


def test_a_verbatim_image_costs_one_request_for_just_its_bytes(tmp_path, bucket):
    source = fl.open_source(bucket.upload(shard(tmp_path / "a.parquet")))
    bucket.proxy.forget()
    assert read_bytes(source.file(7)) == PICTURES[7]
    assert [request.length for request in bucket.proxy.requests()] == [len(PICTURES[7])]


def test_a_compressed_row_group_is_unpacked_once(tmp_path, monkeypatch, caplog):
    source, unpacked = fl.open_source(shard(tmp_path / "a.parquet", OLD)), []
    read = stored.ParquetFile.contents
    monkeypatch.setattr(
        stored.ParquetFile, "contents", lambda *a: unpacked.append(a[2]) or read(*a)
    )
    for row in [0, 5, 10, 1, 6, 11, 2, 7] * 2:
        assert read_bytes(source.file(row)) == PICTURES[row]
    assert (unpacked, caplog.text) == ([0, 1, 2], "")


def test_what_will_not_fit_unpacked_is_still_read_but_with_a_warning(tmp_path, caplog):
    with opening(disk_cache=0):
        assert (
            list(contents(fl.open_source(shard(tmp_path / "b.parquet", NEW))).values()) == PICTURES
        )
        assert not caplog.text
        assert (
            list(contents(fl.open_source(shard(tmp_path / "a.parquet", OLD))).values()) == PICTURES
        )
    assert 'Raise `disk_cache`, or write the files with compression="none"' in caplog.text


def test_batches_depend_neither_on_compression_nor_on_workers(tmp_path):
    old, new = (
        shard(tmp_path / f"{n}/data/a.parquet", manner) for n, manner in enumerate([OLD, NEW])
    )
    with fl.Loader(plan_of([old]), workers=2, cache=0) as loader:
        for one, other in zip(loader, loader_of([new]), strict=True):
            assert one.ids == other.ids
            assert one.images.equal(other.images)


def test_adding_a_file_scans_only_that_one(tmp_path, monkeypatch):
    shard(tmp_path / "0.parquet")
    assert len(fl.open_source(settle(tmp_path))) == 12
    scanned, values = [], stored.ParquetFile.values
    monkeypatch.setattr(stored.ParquetFile, "values", lambda *a: scanned.append(1) or values(*a))
    shard(tmp_path / "1.parquet")
    assert (len(fl.open_source(tmp_path)), scanned) == (24, [1])


def test_plain_bytes_without_metadata_have_their_numbers_as_classes(tmp_path):
    for split, labels in (("train", [10, 2, -1]), ("validation", [10, 10, 10])):
        table = pa.table({"jpg": PICTURES[:3], "id": [4, 5, 6], "digit": labels})
        parquet.write_table(table, tmp_path / f"{split}-00000-of-00001.parquet")
    train, val = fl.open_source(tmp_path), fl.open_source(tmp_path, "val")
    assert train.classes == val.classes == ["2", "10"]
    assert (train.labels.tolist(), val.labels.tolist()) == ([1, 0], [1, 1, 1])


@pytest.mark.parametrize("kind", ["Sequence", "List"])
def test_a_list_of_class_numbers_is_several_labels(tmp_path, kind):
    features = {"labels": {"feature": {"names": NAMES, "_type": "ClassLabel"}, "_type": kind}}
    file = shard(
        tmp_path / "a.parquet", NEW, PICTURES[:4], features, labels=[[2, 0], [], None, [1]]
    )
    source = fl.open_source(file)
    assert (source.kind, source.classes) == ("multilabel", NAMES)
    assert [record.targets.tolist() for record in source] == [[1, 0, 1], [0, 0, 0], [0, 1, 0]]


def test_the_keys_of_a_table_apply(tmp_path):
    numbers = np.arange(12)
    parts = ["train"] * 10 + ["val"] * 2
    file = shard(tmp_path / "a.parquet", age=np.float32(numbers / 10), who=numbers // 2, part=parts)
    columns = {"label": "age", "group": "who", "split": "part"}
    keys = {"path": file, "columns": columns, "where": {"who": [0, 1, 5]}, "folds": 2}
    data = open_data(plan_of([keys], task="regress"))
    found = [
        [round(s.draw(n, 0).targets[0] * 10) for n in range(len(s))] for s in data.train + data.val
    ]
    assert (sorted(found[:2]), found[2]) == ([[0, 1], [2, 3]], [10, 11])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"text": ["a cat"] * 12}, "none of its columns .* `columns: {label: NAME}`"),
        ({"fine_label": [7] * 12, "coarse_label": [0] * 12}, "fine_label, coarse_label; name them"),
        ({"label": [-1] * 12, "guess": [1] * 12}, 'no row has a label in the column "label"'),
    ],
)
def test_without_labels_it_opens_but_does_not_train(tmp_path, columns, message):
    file = shard(tmp_path / "a.parquet", features={}, **columns)
    source = fl.open_source(file)
    assert (len(source), source[0].label, source[0].image.shape) == (12, None, (50, 20, 3))
    with pytest.raises(FeedlineError, match=message):
        loader_of([file])
    assert len(rest_of(loader_of([{"path": file, "columns": {"label": [*columns][-1]}}]))) == 6


def test_every_row_with_an_image_is_predicted_on(tmp_path):
    shard(tmp_path / "test-0.parquet", OLD, PICTURES[:2], label=[-1, 1])
    assert is_table(tmp_path)
    assert list(contents(open_rows(tmp_path / "test-*")).values()) == PICTURES[:2]


def test_images_that_were_saved_as_paths_are_read_from_their_files(tmp_path):
    cells = pa.array([{"bytes": None, "path": "/home/me/pets/1.jpg"}], IMAGE)
    parquet.write_table(pa.table({"image": cells, "label": ["cat"]}), tmp_path / "a.parquet")
    assert list(fl.open_source(write(tmp_path, ["pets/1.jpg"]) / "a.parquet").ids) == ["pets/1.jpg"]


def test_the_column_of_images_is_named_where_there_are_two(tmp_path):
    table = pa.table({"left": PICTURES[:1], "right": PICTURES[1:2]})
    parquet.write_table(table, file := tmp_path / "a.parquet")
    with pytest.raises(FeedlineError, match="left, right; name them"):
        fl.open_source(file)
    found = [contents(fl.open_source(file, columns={"file": name})) for name in ("left", "right")]
    assert [each["a.parquet/0"] for each in found] == PICTURES[:2]


def test_an_empty_file_and_columns_of_any_type_do_no_harm(tmp_path):
    others = {
        "embedding": [[0.5, 1.5]],
        "objects": [{"bbox": [[1, 2, 3, 4]]}],
        "taken": pa.array([0], pa.timestamp("s")),
        "nothing": [None],
        "raw": pa.array([b"\xff"], pa.binary(1)),
        "pairs": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())),
    }
    images = pa.array(PICTURES[:1], pa.large_binary())
    table = pa.table({"image": images, "label": pa.array(["cat"]).dictionary_encode(), **others})
    parquet.write_table(table[:0], tmp_path / "0.parquet")
    parquet.write_table(table, tmp_path / "1.parquet")
    for path in (tmp_path, tmp_path / "1.parquet"):
        source = fl.open_source(path)
        assert (contents(source), source.classes) == ({"1.parquet/0": PICTURES[0]}, ["cat"])


def test_a_split_whose_labels_are_all_hidden_is_not_offered(tmp_path):
    shard(tmp_path / "train-00000-of-00001.parquet")
    shard(tmp_path / "test-00000-of-00001.parquet", label=[-1] * 12)
    assert not open_data(plan_of([tmp_path])).hints
    assert len(fl.open_source(tmp_path, "test")) == 12


def test_a_file_that_is_cut_short_or_unlike_the_others_is_named(tmp_path):
    shard(tmp_path / "0.parquet")
    (tmp_path / "1.parquet").write_bytes((tmp_path / "0.parquet").read_bytes()[:-9])
    for path in (tmp_path, tmp_path / "1.parquet"):
        with pytest.raises(FeedlineError, match=r"1\.parquet cannot be read as Parquet"):
            fl.open_source(path)
    shard(tmp_path / "1.parquet", kind=[0] * 12)
    with pytest.raises(FeedlineError, match=r'1\.parquet has no column "label"'):
        fl.open_source(tmp_path)


def test_a_row_group_that_is_damaged_on_the_way_is_fetched_again(tmp_path, bucket):
    source = fl.open_source(bucket.upload(shard(tmp_path / "a.parquet", OLD)))
    bucket.proxy.fail("damage")
    assert read_bytes(source.file(0)) == PICTURES[0]
    bucket.proxy.fail("damage", times=None)
    with pytest.raises(BadRecordError, match=r"a\.parquet/7"):
        read_bytes(source.file(7))


def test_the_extra_is_named_when_pyarrow_is_absent(tmp_path, monkeypatch):
    shard(tmp_path / "a.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(FeedlineError, match=r"feedline\[parquet\]: pip install pyarrow"):
        fl.open_source(tmp_path)


def test_a_pattern_of_tables_without_images_names_the_cure(tmp_path):
    parquet.write_table(pa.table({"file": ["1.jpg"], "label": ["cat"]}), tmp_path / "a.parquet")
    with pytest.raises(FeedlineError, match="give that one table as the path"):
        fl.open_source(write(tmp_path, ["far/1.jpg"]) / "*.parquet")
    assert len(fl.open_source(tmp_path / "a.parquet", images=tmp_path / "far")) == 1


def test_a_task_that_needs_numbers_is_refused_without_them(tmp_path):
    with pytest.raises(FeedlineError, match="looks like a label"):
        fl.open_source(shard(tmp_path / "a.parquet", features={}, text=["a"] * 12), task="regress")
