import shutil
from collections import Counter

import numpy as np
import pytest

from feedline.errors import FeedlineError
from feedline.loader.opening.data import open_data, open_for_validation
from feedline.order.holdout import held_out
from feedline.plan.source import SourceKeys
from tests.loader.tiny_plans import plan_of
from tests.sources.still_files import write

HEADER = "image,patient_id,target,kfold,age,tags\n"
ROWS = [
    f"{n}.jpg,p{n // 3},{int(n % 6 == 0)},{n % 3 + 1},{n * n / 7},{'rare' if n < 5 else 'a b'}\n"
    for n in range(60)
]
GROUPED = {"label": "target", "group": "patient_id"}


@pytest.fixture
def table(tmp_path):
    files = dict.fromkeys(f"skin/{n}.jpg" for n in range(60))
    return write(tmp_path, files | {"skin/a.csv": HEADER + "".join(ROWS)}) / "skin/a.csv"


def sides(path, task="classify", **keys):
    """The numbers of the images that train, and of those that validate."""
    data = open_data(plan_of([{"path": path, **keys}], task=task))
    return [
        {int(id_.rpartition("/")[2].removesuffix(".jpg")) for id_ in subset.source_ids()}
        for subset in (*data.train, *data.val)
    ]


def test_every_record_of_class_folders_validates_in_exactly_one_fold(tmp_path):
    write(tmp_path, [f"{'ab'[n % 2]}/{n}.jpg" for n in range(12)])
    found = [sides(tmp_path, folds=3, fold=fold) for fold in range(3)]
    assert sorted(n for _, val in found for n in val) == list(range(12))
    assert all(train == set(range(12)) - val for train, val in found)
    assert all(Counter(n % 2 for n in val) == {0: 2, 1: 2} for _, val in found)


def test_folds_keep_each_patient_whole_and_the_classes_even(table):
    found = [sides(table, columns=GROUPED, folds=5, fold=fold) for fold in range(5)]
    assert sorted(n for _, val in found for n in val) == list(range(60))
    for train, val in found:
        assert {n // 3 for n in train}.isdisjoint(n // 3 for n in val)
        assert (len(val), sum(n % 6 == 0 for n in val)) == (12, 2)


def test_a_holdout_keeps_each_patient_whole(table):
    train, val = sides(table, columns=GROUPED, holdout=0.2)
    assert {n // 3 for n in train}.isdisjoint(n // 3 for n in val)
    assert (len(val), sum(n % 6 == 0 for n in val)) == (12, 2)


def test_a_holdout_without_groups_goes_by_ids_and_classes_alone(table):
    numbers = np.array(sorted(range(60), key=str))
    held = held_out([f"{n}.jpg" for n in numbers], (numbers % 6 == 0).astype(int), 12)
    assert sides(table, holdout=0.2)[1] == set(numbers[held])


@pytest.mark.parametrize("keys", [{"folds": 4, "fold": 1}, {"holdout": 0.3}])
def test_neither_the_order_of_rows_nor_their_place_matters(table, tmp_path, keys):
    moved = shutil.copytree(table.parent, tmp_path / "moved")
    (moved / "a.csv").write_text(HEADER + "".join(ROWS[::-1]))
    packed = shutil.make_archive(tmp_path / "packed", "zip", moved)
    for columns in (GROUPED, None):
        assert sides(table, columns=columns, **keys) == sides(packed, columns=columns, **keys)


def test_numbers_and_rare_labels_are_spread_too(table):
    for fold in range(5):
        _, val = sides(table, "multilabel", columns={"label": "tags"}, folds=5, fold=fold)
        assert sum(n < 5 for n in val) == 1
    _, val = sides(table, "regress", columns={"label": "age"}, folds=3)
    assert Counter(n // 6 for n in val) == dict.fromkeys(range(10), 2)


def test_a_fold_column_is_read_only_when_it_is_named(table):
    assert sides(table) == [set(range(60))]
    assert sides(table, columns={"fold": "kfold"}, fold=3)[1] == set(range(2, 60, 3))


@pytest.mark.parametrize(
    ("keys", "message", "cure"),
    [
        ({"columns": {"fold": "kfold"}}, "one of the values .*: 1, 2, 3", {"fold": 1}),
        (
            {"columns": {"fold": "kfold"}, "folds": 5, "fold": 1},
            "leave `folds` out",
            {"folds": None},
        ),
        ({"columns": GROUPED, "folds": 21}, "only 20 groups", {"folds": 20}),
        ({"folds": 61}, "only 60 records", {"folds": 60}),
        ({"folds": 5, "fold": 5}, "from 0 to 4", {"fold": 4}),
        ({"fold": 1}, "`fold` needs `folds`", {"folds": 2}),
        ({"folds": 5, "holdout": 0.1}, "either `holdout` or folds", {"holdout": None}),
        (
            {"columns": {"fold": "age"}},
            "line 3: its fold is .* `where`",
            {"where": {"age": [0, 7]}},
        ),
        (
            {"columns": GROUPED, "where": {"patient_id": "p0"}, "holdout": 1},
            "one group",
            {"where": None},
        ),
    ],
)
def test_folds_that_cannot_be_made_are_refused_with_a_cure(table, keys, message, cure):
    with pytest.raises(FeedlineError, match=message):
        sides(table, **keys)
    assert len(sides(table, **keys | cure)) == 2


def test_columns_that_look_like_a_group_or_a_fold_are_pointed_out_until_they_are_used(table):
    def hints(**keys):
        return " ".join(open_data(plan_of([{"path": table, **keys}])).hints)

    assert "add `group: patient_id`" in hints(folds=5)
    assert "add `fold: kfold`" in hints(holdout=0.1)
    assert "patient_id" not in hints(folds=5, columns=GROUPED)
    assert not hints()


def test_a_split_column_gives_the_validation_data_once_it_is_named(tmp_path):
    rows = "file,label,set\n1.jpg,a,train\n2.jpg,b,Train\n3.jpg,b,valid\n4.jpg,,test\n"
    write(tmp_path, {"a.csv": rows} | dict.fromkeys(f"{n}.jpg" for n in range(1, 5)))
    assert sides(tmp_path) == [{1, 2, 3}]
    assert "add `split: set`" in open_data(plan_of([tmp_path])).hints[0]
    assert sides(tmp_path, columns={"split": "set"}) == [{1, 2}, {3}]


def test_another_table_is_validated_by_the_plans_label_column(table):
    plan = plan_of([{"path": table, "columns": {"label": "kfold", "group": "patient_id"}}])
    other = write(table.parent, {"b.csv": "image,target,kfold\n1.jpg,1,3\n"}) / "b.csv"
    [val] = open_for_validation(plan, SourceKeys(path=other), ["1", "2", "3"]).val
    assert val.labels.tolist() == [2]


def test_each_part_of_a_table_brings_its_own_validation_rows(tmp_path):
    rows = "file,label,set\n1.jpg,a,train\n2.jpg,b,train\n3.jpg,a,val\n4.jpg,b,val\n"
    write(tmp_path, {"a.csv": rows} | dict.fromkeys(f"{n}.jpg" for n in range(1, 5)))
    keys = {"path": tmp_path, "columns": {"split": "set"}}
    data = open_data(plan_of([keys | {"name": name, "where": {"label": name}} for name in "ab"]))
    assert [subset.id(0) for subset in data.val] == ["a:3.jpg", "b:4.jpg"]
