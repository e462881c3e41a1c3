"""Each table is read as a CSV and as Parquet, and must give the same."""

import io
import pickle
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import csv, parquet

import feedline as fl
from feedline.errors import FeedlineError
from feedline.sources.layouts.tables.roles import fitting_kind
from feedline.sources.layouts.tables.unlabelled import is_table, open_rows
from feedline.storage.files import read_bytes
from tests.sources.still_files import boxes_of, classes_of, jpeg, notes_of, write

IMAGES = ["1.jpg", "2.jpg", "3.jpg"]


@pytest.fixture(params=["csv", "parquet"])
def dataset(request, tmp_path):
    def written(tables, images=IMAGES):
        write(tmp_path, images)
        for name, text in ({"a": tables} if isinstance(tables, str) else tables).items():
            if request.param == "csv":
                write(tmp_path, {f"{name}.csv": text})
            else:
                table = csv.read_csv(io.BytesIO(text.encode()))
                parquet.write_table(table, tmp_path / f"{name}.parquet")
        return tmp_path

    written.suffix = request.param
    return written


def targets_of(source):
    return {
        record.id: {name: x for name, x in zip(source.classes, record.targets, strict=True) if x}
        for record in pickle.loads(pickle.dumps(source))
    }


def test_one_hot_columns_are_classes_in_every_split(dataset):
    tables = {
        "train/_classes": "filename,fox,class_b,cat\n1.jpg,0,0,1\n2.jpg,1,0,0\n3.jpg,0,1,0\n",
        "valid/_classes": "filename,cat,fox\n1.jpg,1,0\n2.jpg,0,0\n",
    }
    root = dataset(tables, [f"{split}/{name}" for split in ("train", "valid") for name in IMAGES])
    train, val = fl.open_source(root), fl.open_source(root, "val")
    assert train.classes == val.classes == ["fox", "class_b", "cat"]
    assert (train.labels.tolist(), classes_of(val)) == ([2, 0, 1], {"valid/1.jpg": "cat"})
    assert [note.kind for note in val.notes] == ["rows without a class left out"]


@pytest.mark.parametrize(
    ("table", "columns"),
    [
        ("file,tags\n1,cat sofa\n2,[]\n3,sofa\n", None),
        ("file,tags\n1,sofa | cat\n2,|\n3,sofa\n", {"separator": "|"}),
        ("file,tags\n1,\"['cat', 'sofa']\"\n2,[]\n3,['sofa']\n", None),
        ("file,tags\n1,cat\n3,sofa\n1,sofa\n2,[]\n1,cat\n", None),
        ("file,cat,sofa\n1,1,1\n2,0,0\n3,0,1\n", None),
        ("file,cat,age,sofa\n1,True,4,1.0\n2,False,5,0\n3,False,6,1\n", {"label": ["cat", "sofa"]}),
    ],
)
def test_every_way_to_write_several_labels_gives_the_same(dataset, table, columns):
    columns = {"file": "file"} | (columns or {})
    source = fl.open_source(dataset(table), task="multilabel", columns=columns)
    assert (source.classes, source.labels, source.notes) == (["cat", "sofa"], None, [])
    assert targets_of(source) == {"1.jpg": {"cat": 1, "sofa": 1}, "2.jpg": {}, "3.jpg": {"sofa": 1}}


def test_numbers_are_read_in_the_order_asked_and_a_row_that_lacks_one_is_reported(dataset):
    root = dataset("file,age,weight\n3.jpg,-1,2.5\n2.jpg,7,NA\n1.jpg,1e2,0.25\n")
    source = fl.open_source(root, task="regress", columns={"label": ["weight", "age"]})
    assert source.classes == ["weight", "age"]
    assert [record.targets.tolist() for record in source] == [[0.25, 100], [2.5, -1]]
    assert [(n.kind, n.detail) for n in source.notes] == [
        ("rows without a number left out", "2.jpg")
    ]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([f"{n * 1.37:.2f}" for n in range(12)], "values"),
        (["a", "b", "c", "a b", "a c", "a b c"], "multilabel"),
        (["golden retriever", "pug", "flat coated retriever"], "labels"),
    ],
)
def test_without_a_task_the_label_column_tells_it(dataset, cells, kind):
    rows = "".join(f"{n}.jpg,{cell}\n" for n, cell in enumerate(cells))
    root = dataset(f"file,answer\n{rows}", [f"{n}.jpg" for n in range(len(cells))])
    assert fl.open_source(root).kind == kind
    assert len(fl.open_source(root, task="classify").classes) == len(cells)


@pytest.mark.parametrize(
    ("cells", "fits"),
    [
        (["No Finding", "Mass", "Edema", "Mass|Edema"], ("multilabel", "|")),
        (["0", "0.33", "0.67", "1"], ("labels", None)),
        ([*map(str, range(100))], ("labels", None)),
        ([f"{n},5" for n in range(20)], ("values", None)),
        (["joker", *(f"{n} of {suit}" for n in range(9) for suit in "abcd")], ("labels", None)),
        (["other", *(f"{state} {fruit}" for state in "ab" for fruit in "cdefg")], ("labels", None)),
        (["tench, Tinca tinca", "crane", "goldfish, Carassius auratus"], ("labels", None)),
    ],
)
def test_class_names_are_told_from_numbers_and_from_several_labels(cells, fits):
    assert fitting_kind(cells) == fits


@pytest.mark.parametrize(
    ("table", "keys", "message", "cure"),
    [
        (
            "file,a,b\n1.jpg,1,1\n",
            {"task": "classify"},
            "a 1, b 1.*`task: multilabel`",
            {"task": "multilabel"},
        ),
        (
            "file,y\n1.jpg,a\n1.jpg,b\n",
            {},
            "only one class.*`task: multilabel`",
            {"task": "multilabel"},
        ),
        (
            "file,a,b\n1.jpg,1,7\n",
            {"task": "multilabel", "columns": {"label": ["a", "b"]}},
            '"b" is 7.*`task: regress`',
            {"task": "regress"},
        ),
        (
            "file,y\n1.jpg,a|b\n",
            {"task": "multilabel"},
            r'separator: "\|"',
            {"columns": {"separator": "|"}},
        ),
        ("file,y\n1.jpg,a|b\n", {"task": "multilabel"}, 'or " "', {"columns": {"separator": " "}}),
        (
            "file,y,by\n1.jpg,2,me\n1.jpg,3,you\n",
            {"task": "regress"},
            "3 here and 2 above.*`where`",
            {"where": {"by": "me"}},
        ),
        (
            "file,y\n1.jpg,a\n",
            {"columns": {"lable": "y"}},
            'did you mean "label"',
            {"columns": {"label": "y"}},
        ),
        (
            "file,label,site\n1.jpg,a,head\n",
            {"where": {"site": "Head"}},
            '"site" has head',
            {"where": {"site": "head"}},
        ),
    ],
)
def test_the_cure_that_a_message_names_works(dataset, table, keys, message, cure):
    with pytest.raises(FeedlineError, match=message):
        fl.open_source(dataset(table), **keys)
    assert list(fl.open_source(dataset(table), **keys | cure).ids) == ["1.jpg"]


@pytest.mark.parametrize(
    ("task", "cell", "message"),
    [
        ("regress", '"1,5"', '"y" is 1,5; write a plain number'),
        ("regress", "12 kg", "no unit"),
        ("regress", "cat", "gives no image a label"),
        ("multilabel", "0 1 0", "give each class a column"),
    ],
)
def test_a_cell_that_cannot_be_meant_is_refused(dataset, task, cell, message):
    with pytest.raises(FeedlineError, match=message):
        fl.open_source(dataset(f"file,y\n1.jpg,{cell}\n"), task=task)


@pytest.mark.parametrize(
    ("where", "numbers"),
    [
        ({"site": ["torso", "head"]}, "12"),
        ({"site": None}, "3"),
        ({"age": 40}, "13"),
        ({"age": 40, "ok": True}, "1"),
    ],
)
def test_where_keeps_rows_by_text_number_or_truth(dataset, where, numbers):
    rows = "1.jpg,a,torso,40.0,True\n2.jpg,b,head,4,True\n3.jpg,c,,40,False\n"
    source = fl.open_source(dataset(f"file,label,site,age,ok\n{rows}"), where=where)
    assert list(source.ids) == [f"{number}.jpg" for number in numbers]
    assert (len(source.classes), source.notes) == (len(numbers), [])


def test_a_value_of_where_that_no_row_has_is_reported(dataset):
    source = fl.open_source(dataset("file,label\n1.jpg,a\n"), where={"label": ["a", "bb"]})
    assert [note.detail for note in source.notes] == ["label: bb"]


def test_rows_that_a_slip_may_have_left_out_are_reported(dataset):
    rows = "1.jpg,a,head,train\n2.jpg,a,Head.,train\n3.jpg,a,head,trian\n"
    root = dataset(f"file,label,site,set\n{rows}")
    source = fl.open_source(root, where={"site": "head"}, columns={"split": "set"})
    assert (len(source), [note.detail for note in source.notes]) == (1, ['"trian"', "site: Head."])


def test_a_group_is_one_however_its_number_is_spelt(dataset):
    root = dataset("file,label,who\n1.jpg,a,7\n2.jpg,a,7.0\n3.jpg,a,70\n")
    groups = fl.open_source(root, columns={"group": "who"}).groups
    assert groups[0] == groups[1] != groups[2]


@pytest.mark.parametrize(
    ("task", "table", "message"),
    [
        ("classify", "Details,,Values,\nfile,a,b,c\n1.jpg,0,1,0\n", "two rows of headers"),
        ("classify", "file,label\n", "has one row, which names no image"),
        ("multilabel", "file,tags\n1.jpg,\n", "gives no image a label"),
        ("detect", "file,label,a,b,c,d\n1.jpg,cat,1,2,3,4\n", "Call them xmin, ymin"),
    ],
)
def test_a_table_of_the_wrong_shape_names_the_cause(tmp_path, task, table, message):
    with pytest.raises(FeedlineError, match=message):
        fl.open_source(write(tmp_path, {"a.csv": table, "1.jpg": None}) / "a.csv", task=task)


def test_a_split_column_finds_each_splits_own_images(dataset):
    table = "id,label,set\n1,b,train\n2,a,train\n1,b,validation\n1,,test\n"
    root = dataset(table, ["train/1.jpg", "train/2.jpg", "val/1.jpg", "test/1.jpg"])
    val = fl.open_source(root, "val", columns={"split": "set"})
    assert (list(val.ids), val.classes, val[0].label) == (["val/1.jpg"], ["a", "b"], 1)
    assert val.splits_with(root, {"columns": {"split": "set"}}) == ["train", "val"]


def test_images_in_two_folders_are_all_found(dataset):
    files = [f"images_part_{1 + n // 2}/im{n}.jpg" for n in range(4)]
    root = dataset("image_id,label\nim0,a\nim1,a\nim2,b\nim3,b\n", files)
    assert list(fl.open_source(root).ids) == files


def test_images_may_lie_elsewhere_in_folders_archives_and_buckets(
    dataset, tmp_path_factory, bucket
):
    table, far = (
        dataset("id,label\nx,a\ny,b\n", []) / f"a.{dataset.suffix}",
        tmp_path_factory.mktemp("far"),
    )
    write(far, {"one/x.jpg": jpeg(10), "two/y.jpg": jpeg(20)})
    with pytest.raises(FeedlineError, match="source's `images`"):
        fl.open_source(table)
    assert list(fl.open_source(table, images=far / "one").ids) == ["x.jpg"]
    packed = shutil.make_archive(far / "two", "zip", far, "two")
    for images in ([far / "one", far / "two"], [bucket.upload(far / "one"), packed]):
        source = fl.open_source(table, images=images)
        assert classes_of(source) == {"one/x.jpg": "a", "two/y.jpg": "b"}
        assert [record.image.shape[1] for record in source] == [10, 20]


def test_a_table_and_its_images_are_read_over_http(dataset, website):
    url = website.upload(dataset("id,label\n1,a\n2,b\n", ["images/1.jpg", "images/2.jpg"]), "pets")
    source = fl.open_source(f"{url}/a.{dataset.suffix}")
    assert classes_of(source) == {"images/1.jpg": "a", "images/2.jpg": "b"}
    assert read_bytes(source.file(1)) == jpeg()


def test_an_absent_image_does_not_take_its_namesake(dataset):
    table = "file,label\nold/1.jpg,a\n1.jpg,b\nx/2.jpg,a\ny/2.jpg,b\n3.jpg,a\n"
    source = fl.open_source(dataset(table))
    assert classes_of(source) == {"1.jpg": "b", "3.jpg": "a"}
    assert sorted(note.detail for note in source.notes) == ["old/1.jpg", "x/2.jpg", "y/2.jpg"]


@pytest.mark.parametrize("test", ["id,site\n8,x\n", "id,site,target\n8,x,\n"])
def test_a_test_table_without_labels_is_no_split(dataset, test):
    tables = {"train": "id,site,target\n1,x,0\n2,y,1\n", "test": test}
    root = dataset(tables, ["train/1.jpg", "train/2.jpg", "test/8.jpg"])
    source = fl.open_source(root)
    assert (source.splits(root), source.classes) == (["train"], ["0", "1"])


def test_init_is_offered_the_columns_that_assign_rows(dataset):
    rows = "".join(
        f"{n}.jpg,p{n // 2},x,{n % 2},{'train' if n < 3 else 'val'}\n" for n in (1, 2, 3)
    )
    root = dataset(f"file,Patient ID,breed,fold,subset\n{rows}")
    layout = type(fl.open_source(root, columns={"label": "breed"}))
    columns, comment = layout.needed_options(root, None)["columns"]
    assert columns == {"file": "file", "label": "breed", "fold": "fold", "split": "subset"}
    assert "`group: Patient ID`" in comment
    assert len(fl.open_source(root, columns=columns | {"group": "Patient ID"})) == 2


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("filename,width,height,class,xmin,ymin,xmax,ymax", "{},100,50,{},10,5,40,25"),
        ("image,label,x1,y1,x2,y2", "{},{},10,5,40,25"),
        ("image,animal,Y_min,X_min,Y_max,X_max", "{},{},5,10,25,40"),
        ("image,label,x,y,width,height", "{},{},10,5,30,20"),
        ("image,label,width,height,x,y,w,h", "{},{},100,50,10,5,30,20"),
        ("image,label,bbox_x,bbox_y,bbox_width,bbox_height", "{},{},10,5,30,20"),
    ],
)
def test_every_way_to_write_boxes_gives_the_same(dataset, header, row):
    rows = [row.format(*cells) for cells in (("2.jpg", "dog"), ("1.jpg", "cat"), ("2.jpg", "cat"))]
    source, box = fl.open_source(dataset("\n".join([header, *rows]))), (10, 5, 40, 25)
    assert boxes_of(source) == {"1.jpg": [("cat", *box)], "2.jpg": [("dog", *box), ("cat", *box)]}


def test_boxes_may_lack_a_class_and_a_row_may_lack_a_box(dataset):
    table = "patientId,x,y,width,height,clip\n3,1,2,3,4,a\n2,,,,,b\n1,5,6,7,8,a\n3,2,2,2,2,a\n"
    source = fl.open_source(dataset(table), task="detect", columns={"file": 1, "group": "clip"})
    assert [len(boxes) for boxes in boxes_of(source).values()] == [1, 0, 2]
    assert source.classes == ["object"]
    assert source.groups[0] == source.groups[2] != source.groups[1]
    with pytest.raises(FeedlineError, match=r"its box is 1 \| 2 \|  \| 4"):
        fl.open_source(dataset("file,x1,y1,x2,y2\n1.jpg,1,2,,4\n"))


def test_boxes_without_a_header_are_not_taken_for_classes(tmp_path):
    row = "1.jpg,10,5,40,25,cat\n"
    with pytest.raises(FeedlineError, match="seems to hold boxes") as refusal:
        fl.open_source(write(tmp_path, {"a.csv": row, "1.jpg": None}))
    header = str(refusal.value).rstrip(".").rpartition(" ")[2]
    source = fl.open_source(write(tmp_path, {"a.csv": f"{header}\n{row}"}))
    assert boxes_of(source) == {"1.jpg": [("cat", 10, 5, 40, 25)]}


def test_boxes_that_only_add_to_classes_need_the_task(dataset):
    root = dataset("bbox_x1,bbox_y1,bbox_x2,bbox_y2,class,fname\n9,9,20,20,car,1.jpg\n")
    assert classes_of(fl.open_source(root)) == {"1.jpg": "car"}
    assert boxes_of(fl.open_source(root, task="detect")) == {"1.jpg": [("car", 9, 9, 20, 20)]}


@pytest.mark.parametrize(
    ("name", "text"),
    [("test", "id\nb\nz\na\n"), ("sample_submission", "id,target\nb,0\nz,0\na,0\n")],
)
def test_rows_to_predict_on_keep_their_order_and_spelling(dataset, name, text):
    root = dataset({name: text}, ["train/a.jpg", "test/a.jpg", "test/b.png"])
    file = root / f"{name}.{dataset.suffix}"
    assert is_table(file)
    assert not is_table(root / "test")
    rows = open_rows(file)
    assert list(rows.ids) == ["b", "a"]
    assert [rows.file(0), rows.file(1)] == [str(root / "test/b.png"), str(root / "test/a.jpg")]
    assert [(note.kind, note.detail) for note in rows.notes] == [
        ("rows without an image left out", "z")
    ]
    assert open_rows(file, images=[root / "train"]).file(0) == str(root / "train/a.jpg")


def test_an_empty_cell_of_a_csv_is_an_image_without_any_of_the_classes(tmp_path):
    root = write(tmp_path, {"a.csv": "file,tags\n1.jpg,10 2\n2.jpg,\n"} | dict.fromkeys(IMAGES))
    source = fl.open_source(root, task="multilabel")
    assert (source.classes, notes_of(source)) == (["2", "10"], [])
    assert targets_of(source) == {"1.jpg": {"2": 1, "10": 1}, "2.jpg": {}}


@given(
    st.sampled_from(["classify", "multilabel", "regress", "detect"]),
    st.lists(st.sampled_from([*'01,,,\n" |[]', "\n1.jpg,", "1e99", "nan", "-"]), max_size=25),
    st.sampled_from([None, {"label": ["x", "y"]}, {"group": "x", "fold": "y", "split": "w"}]),
)
def test_any_cells_are_read_or_refused(tmp_path, task, pieces, columns):
    write(
        tmp_path, {"a.csv": "file,label,x,y,w,h\n2.jpg," + "".join(pieces)} | dict.fromkeys(IMAGES)
    )
    try:
        source = fl.open_source(tmp_path / "a.csv", task=task, columns=columns)
    except FeedlineError as error:
        assert "a.csv" in str(error) or "columns.label" in str(error)  # noqa: PT017
    else:
        assert [record.id for record in source] == sorted(set(source.ids))


@pytest.mark.parametrize("keys", [{}, {"where": {"scene": "park"}}])
def test_a_column_that_may_be_the_label_is_never_ruled_out(dataset, keys):
    with pytest.raises(FeedlineError, match="scene, weather; name them"):
        fl.open_source(dataset("file,scene,weather\n1.jpg,park,rain\n"), **keys)
    root = dataset("file,scene_id,weather\n1.jpg,park,rain\n")
    assert fl.open_source(root).classes == ["rain"]
