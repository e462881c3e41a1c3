import io
import shutil
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from PIL import Image

import feedline as fl
from tests.cli.running import COLOURS, feedline, picture
from tests.media.video_files import moving_frames, write_video
from tests.sources.still_files import write
from tests.tasks.value_sets import HERE
from tests.tools.test_evaluate import figures, rows_of
from tests.tools.test_predict import altered

NAMES = list(COLOURS)
PICTURES = [picture(0, colour) for colour in COLOURS.values()]


def write_tar(file, members):
    with tarfile.open(file, "w") as tar:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))


def test_an_archive_gives_what_its_folder_does_wherever_it_lies(classifier, website, tmp_path):
    folder = shutil.copytree(classifier / "data/val/no", tmp_path / "photos")
    write_video(folder / "clip.mp4", moving_frames(2))
    model = fl.load_model(classifier / "run", device="cpu")
    wanted = [each["top"] for each in model.predict(folder)]
    zipped, tarred = (shutil.make_archive(folder, k, tmp_path, "photos") for k in ("zip", "gztar"))
    for given in (zipped, tarred, f"{zipped}/photos"):
        assert [each["top"] for each in model.predict(given)] == wanted
    url = website.upload(Path(zipped))
    options = "--out", tmp_path / "out", "--workers", 1
    done = feedline("predict", classifier / "run", f"{url}?key=a//secret", *options)
    assert [line["top"] for line in done.lines] == [pytest.approx(t, abs=1e-5) for t in wanted]
    assert done.lines[0]["file"] == f"{url}/photos/0.png"
    assert "secret" not in done.out + done.err
    assert (tmp_path / "out/clip.predicted.mp4").is_file()


def test_shards_need_no_labels(classifier, bucket, tmp_path):
    for number, data in enumerate(PICTURES):
        write_tar(tmp_path / f"{number}.tar", {"a.png": data} | ({"a.cls": b"7"} if number else {}))
    model = fl.load_model(classifier / "run", device="cpu")
    for given in (tmp_path, tmp_path / "*.tar", f"{bucket.upload(tmp_path)}/{{0..2}}.tar"):
        found = [(each["id"], each["label"]) for each in model.predict(given)]
        assert found == [(f"{number}.tar/a", name) for number, name in enumerate(NAMES)]


def test_parquet_needs_no_labels(classifier, tmp_path):
    table = pyarrow.table({"image": [{"bytes": data, "path": None} for data in PICTURES]})
    pyarrow.parquet.write_table(table, tmp_path / "test.parquet")
    for given in (tmp_path, tmp_path / "test.parquet"):
        assert [
            line["label"] for line in feedline("predict", classifier / "run", given).lines
        ] == NAMES


def test_a_table_of_bare_ids_gives_a_row_for_each_of_its_own(classifier, tmp_path):
    files = {f"elsewhere/{key}.png": data for key, data in zip("cab", PICTURES, strict=True)}
    rows = "site,key\nx,c\nx,a\nx,b\nx,bad\nx,absent\n"
    write(tmp_path, files | {"elsewhere/bad.png": "junk", "kaggle/test.csv": rows})
    given = classifier / "run", tmp_path / "kaggle/test.csv"
    options = "--images", tmp_path / "elsewhere", "--column", "key", "--csv"
    done = feedline("predict", *given, *options, tmp_path / "a.csv")
    assert done.status == 1
    assert "line 6" in done.lines[-1]["error"]
    found = rows_of(tmp_path / "a.csv")
    assert [(row["file"], row["label"]) for row in found] == [
        *zip("cab", NAMES, strict=True), ("bad", ""), ("absent", ""),
    ]  # fmt: skip
    assert {name: float(found[0][name]) for name in NAMES} == pytest.approx(done.lines[0]["top"])
    assert "would replace" in feedline("predict", *given, *options, given[1]).err
    assert given[1].read_text() == rows


def test_names_stay_text_in_a_table(classifier, tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"@bad.png": "", "=a.png": PICTURES[0]}))
    write_video(tmp_path / "b.mp4", moving_frames(2))
    model = altered(classifier / "run", tmp_path / "m.safetensors", classes=["=1+1", "file", "-1"])
    feedline("predict", model, "@bad.png", "=a.png", "b.mp4", "--csv", "a.csv")
    rows = rows_of(tmp_path / "a.csv")
    assert list(rows[0]) == ["file", "frame", "label", "'=1+1", "score/file", "-1"]
    places = [(row["file"], row["frame"]) for row in rows]
    assert places == [("'@bad.png", ""), ("'=a.png", ""), ("b.mp4", "0"), ("b.mp4", "1")]
    assert rows[1]["label"] == "'=1+1"


def test_no_name_leads_a_picture_out_of_its_folder(classifier, tmp_path):
    write(tmp_path, {"a/b/up.png": PICTURES[0], "a/b/c/whole.png": PICTURES[1]})
    table = tmp_path / "a/b/c/test.csv"
    table.write_text(f"file\n../up.png\n{table.with_name('whole.png')}\n")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("good.png", "../up.png", "..\\back.png", f"{tmp_path}/whole.png"):
            archive.writestr(name, PICTURES[0])
    before, out = set(tmp_path.rglob("*")), tmp_path / "a/out"
    done = feedline("predict", classifier / "run", table, tmp_path / "a.zip", "--out", out)
    assert len([line for line in done.lines if "pictures" in line]) >= 3
    assert all(file.is_relative_to(out) for file in set(tmp_path.rglob("*")) - before)


def test_deep_pixels_are_mapped_as_in_training_even_by_the_model_file_alone(tmp_path):
    for name, value in (("cold", 1000), ("warm", 1204)):
        (tmp_path / "data" / name).mkdir(parents=True)
        Image.fromarray(np.full((8, 8), value, np.uint16)).save(tmp_path / f"data/{name}/a.png")
    source = {"path": tmp_path / "data", "range": [1000, 1255]}
    keys = {"model": f"{HERE}:linear", "stages": {"steps": 1, "size": 8}, "batch_size": 2}
    fl.train(fl.Plan(task="classify", train=source, **keys), tmp_path / "run", workers=0)
    alone, warm = (
        altered(tmp_path / "run", tmp_path / "m.safetensors"),
        tmp_path / "data/warm/a.png",
    )
    model = fl.load_model(alone, trust_code=True)
    (wanted,) = model.predict(np.full((8, 8), 204, np.uint8))
    assert [model.predict(each)[0]["top"] for each in (warm, Image.open(warm))] == [
        wanted["top"]
    ] * 2
    figures(alone, "--data", tmp_path / "data", "--trust-code", "--csv", tmp_path / "a.csv")
    assert float(rows_of(tmp_path / "a.csv")[1]["warm"]) == pytest.approx(wanted["top"]["warm"])

    altered(tmp_path / "run", alone, ranges=[(0, 4095), None])
    given = "predict", alone, warm, "--trust-code", "--out", tmp_path / "out"
    assert "[0, 4095], none. Say which" in feedline(*given).err
    assert "lower number first" in feedline(*given, "--range", 9, 1).err
    (line,) = feedline(*given, "--range", 1000, 1255).lines
    assert line["top"] == wanted["top"]
