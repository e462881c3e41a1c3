import pytest

import feedline as fl
from feedline.tools.recognise import recognise
from tests.sources.layouts.videos.test_folders import classes_by_id, opened, write


def table(file, *lines):
    file.write_text("\n".join(lines))
    return file


@pytest.mark.parametrize("header", [[], ["video,label"]])
def test_rows_name_files_or_frame_folders_with_or_without_a_suffix(tmp_path, header):
    write(tmp_path, "videos/a.mkv", "videos/b.mkv", "videos/c")
    file = table(tmp_path / "labels.csv", *header, "c,dog", "a.mkv,cat", "b,dog", "lost.mkv,cat")
    for path in (file, tmp_path):
        source = opened(path)
        wanted = {"videos/a.mkv": "cat", "videos/b.mkv": "dog", "videos/c": "dog"}
        assert classes_by_id(source) == wanted
        assert [len(record) for record in source] == [2, 2, 2]
        assert [(n.kind, n.detail) for n in source.notes] == [
            ("rows without a video left out", "lost.mkv")
        ]


def test_a_class_that_names_a_folder_is_not_taken_for_a_video(tmp_path):
    write(tmp_path, "cat/a.mkv", "dog/b")
    file = table(tmp_path / "all.csv", "what,which", "cat,cat/a", "dog,dog/b")
    assert classes_by_id(opened(file)) == {"cat/a.mkv": "cat", "dog/b": "dog"}


def test_a_table_beside_folders_counts_if_they_are_not_its_classes(tmp_path):
    write(tmp_path, "ann/a.mkv", "ann/b.mkv", "bob/c.mkv", "bob/d.mkv")
    table(tmp_path / "info.csv", "file,seconds", "ann/a.mkv,1", "ann/b.mkv,2", "bob/c.mkv,3")
    assert opened(tmp_path).classes == ["ann", "bob"]
    rows = ["ann/a.mkv,cat", "ann/b.mkv,dog", "bob/c.mkv,cat", "bob/d.mkv,dog"]
    table(tmp_path / "info.csv", "file,label", *rows)
    assert opened(tmp_path).classes == ["cat", "dog"]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_keys_of_tables_apply(tmp_path, suffix):
    write(tmp_path / "elsewhere", *(f"{n}.mkv" for n in range(9)))
    rows = [f"v{n},{n}.mkv,{'xy'[n % 2]},p{n // 2},{'no' if n == 8 else 'yes'}" for n in range(9)]
    (tmp_path / "meta").mkdir()
    file = table(tmp_path / "meta/all.csv", "name,clip,action,person,checked", *rows)
    if suffix == "parquet":
        from pyarrow import csv, parquet

        parquet.write_table(csv.read_csv(file), file := file.with_suffix(".parquet"))
    source = {
        "path": file,
        "images": tmp_path / "elsewhere",
        "columns": {"file": "clip", "label": "action", "group": "person"},
        "where": {"checked": "yes"},
        "folds": 4,
    }
    held = set()
    for fold in range(4):
        stage = {"steps": 1, "size": 8}
        plan = fl.Plan(task="classify_video", train=source | {"fold": fold}, stages=stage)
        [batch] = fl.Loader(plan, split="val", workers=0, cache=0)
        numbers = [int(id_.partition(":")[2][0]) for id_ in batch.ids]
        assert batch.labels.tolist() == [n % 2 for n in numbers]
        held.add(frozenset(numbers))
    assert held == {frozenset({n, n + 1}) for n in range(0, 8, 2)}


def test_a_table_of_videos_tells_its_task(tmp_path):
    write(tmp_path, "a.mkv", "b.mkv")
    file = table(tmp_path / "labels.csv", "video,label", "a.mkv,cat", "b.mkv,dog")
    assert recognise(file).task == "classify_video"
    assert recognise(tmp_path).task == "inpaint"
    with pytest.raises(fl.FeedlineError, match=r"names videos, not images.*classify_video"):
        fl.open_source(file, task="classify")
