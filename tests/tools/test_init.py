import json
import os
import shutil

import pytest
import timm
import torch
from PIL import Image

import feedline as fl
from feedline.loader.opening.data import open_data
from feedline.plan.plan import resolved
from feedline.tools import init
from feedline.tools.init import choices
from feedline.transforms.spatial import CenterCrop
from tests.cli.running import TINY, feedline, picture, write_boxes, write_classes
from tests.media.video_files import moving_frames, write_frames, write_video
from tests.sources.scene_files import make_scene, write_nerf
from tests.sources.still_files import write


def written(folder, *arguments):
    file = folder / "plans" / "plan.yaml"
    done = feedline("init", *arguments, "--out", file, "--device", "cpu")
    assert done.status == 0, done.err
    return fl.Plan.load(file)


def videos(root):
    root.mkdir()
    for n in range(3):
        write_video(root / f"{n}.mp4", moving_frames(6, seed=n))
    return root


def davis(root):
    for folder in ("JPEGImages", "Annotations"):
        for n in range(2):
            write_frames(root / folder / f"v{n}", moving_frames(6, seed=n))
    return root


def photos(root):
    for number in range(4):
        (folder := root / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (300, 200), (number, 0, 0)).save(folder / f"{number}.png")
    return root


def boxed_photos(root, boxes=1):
    files = {"classes.txt": "cat"}
    for number in range(4):
        files[f"{number}.png"] = picture(number, size=(240, 320))
        files[f"{number}.txt"] = "".join(f"0 {0.2 + n / 99} 0.5 0.2 0.2\n" for n in range(boxes))
    return write(root, files)


def scenes(root):
    for n in range(2):
        write_nerf(root, make_scene(seed=n), f"room{n}")
    return root


@pytest.mark.parametrize(
    ("make", "task"),
    [
        (write_classes, "classify"),
        (write_boxes, "detect"),
        (videos, "inpaint"),
        (davis, "inpaint"),
        (scenes, "views"),
    ],
)
def test_the_plan_has_the_datas_task_two_stages_and_passes_check(tmp_path, make, task):
    plan = written(tmp_path, make(tmp_path / "data"))
    assert (plan.task, len(plan.stages)) == (task, 2)
    assert open_data(plan).val
    done = feedline("check", tmp_path / "plans/plan.yaml", "--json", "--workers", 0)
    assert (done.status, done.lines[0]["findings"]) == (0, [])


def test_frame_folders_are_videos_when_the_task_says_so(tmp_path):
    frames = davis(tmp_path / "data") / "JPEGImages"
    assert written(tmp_path, frames, "--task", "inpaint").task == "inpaint"


@pytest.mark.parametrize(
    ("splits", "train", "val"),
    [(("train", "val"), 15, 15), (("",), 12, 3), (("train", "test"), 12, 3), (("val",), 12, 3)],
)
def test_there_is_a_holdout_exactly_when_there_is_no_validation_split(tmp_path, splits, train, val):
    data = open_data(written(tmp_path, write_classes(tmp_path / "data", splits, each=5)))
    assert [len(part) for part in (*data.train, *data.val)] == [train, val]
    assert not data.leaked_files


@pytest.mark.parametrize(
    "name", ["2024", "a: b #c", "null", "[x], {y}", 'it\'s "é"', "a\nb", "1e3", " pad "]
)
def test_any_name_survives_and_the_plan_moves_with_its_data(tmp_path, name):
    root = tmp_path / "here"
    write(root / name, {f"{label}\nx: 1/{n}.png": picture(n) for label in "ab" for n in range(2)})
    assert feedline("init", root / name, "--out", root / "plan.yaml").status == 0
    shutil.move(root, tmp_path / "there")
    plan = fl.Plan.load(tmp_path / "there/plan.yaml")
    assert plan.train[0].path == tmp_path / "there" / name


def test_a_folder_called_tilde_is_not_the_home_folder(tmp_path):
    data = write_classes(tmp_path / "plans" / "~")
    assert written(tmp_path, data).train[0].path == data


def test_datasets_of_one_name_get_names_of_their_own(tmp_path):
    paths = [write_boxes(tmp_path / folder / "pets") / "data.yaml" for folder in "ab"]
    assert [source.title for source in written(tmp_path, *paths).train] == ["pets", "pets-2"]


def test_rare_classes_are_balanced(tmp_path):
    files = {f"common/{n}.png": picture(n) for n in range(11)} | {"rare/0.png": picture(0)}
    assert written(tmp_path, write(tmp_path / "data", files)).train[0].balance == 0.5


def test_a_gpu_gets_a_larger_model(tmp_path, monkeypatch):
    data = write_boxes(tmp_path / "data")
    on_cpu = written(tmp_path / "cpu", data)
    monkeypatch.setattr(init, "find_device", lambda _: torch.device("cuda"))
    on_gpu = written(tmp_path / "gpu", data, "--no-pretrained")
    assert (on_cpu.model.name, on_cpu.model.pretrained) == ("yolox-nano", True)
    assert (on_gpu.model.name, on_gpu.model.pretrained) == ("yolox-s", False)


def test_nothing_is_overwritten_or_left_behind(tmp_path):
    classes, boxes = write_classes(tmp_path / "classes"), write_boxes(tmp_path / "boxes")
    out = tmp_path / "plan.yaml"
    mixed = feedline("init", classes, boxes, "--out", out)
    assert (mixed.status, out.exists()) == (2, False)
    assert "one task" in mixed.err
    out.write_text("mine")
    again = feedline("init", classes, "--out", out)
    assert (again.status, out.read_text()) == (2, "mine")
    assert "--out" in again.err


def test_train_takes_bare_data_and_the_same_command_resumes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_classes(tmp_path / "pets")
    settings = ["--set", f"model={json.dumps(TINY)}", "--set", "stages.0.epochs=1", "--workers", 0]
    for epochs in (1, 2):
        done = feedline("train", "pets", *settings, "--set", f"stages.1.epochs={epochs}")
        assert done.status == 0, done.err
    lines = map(json.loads, (tmp_path / "runs/pets/metrics.jsonl").read_text().splitlines())
    assert [line["epoch"] for line in lines if line["kind"] == "val"] == [0, 1, 2]
    assert sorted(os.listdir(tmp_path)) == ["pets", "runs"]  # noqa: PTH208
    other = feedline("train", write_classes(tmp_path / "b"), "--out", "runs/pets", *settings)
    assert other.status == 2
    assert "other data" in other.err


@pytest.mark.parametrize(("size", "crop_pct"), [(224, 0.95), (160, 0.8)])
def test_a_classifier_gets_its_published_size_and_crop(tmp_path, monkeypatch, size, crop_pct):
    published = timm.models.PretrainedCfg(input_size=(3, size, size), crop_pct=crop_pct)
    monkeypatch.setattr(timm, "get_pretrained_cfg", {"resnet18": published}.get)
    monkeypatch.setattr(choices, "find_spec", lambda _: None)
    validation = resolved(written(tmp_path, photos(tmp_path / "data"))).validation
    assert validation.largest_size == (size, size)
    assert validation.transforms[0] == CenterCrop(crop_pct)


@pytest.mark.parametrize(
    ("make", "best", "otherwise"),
    [(photos, "dinov2-small", "resnet18"), (boxed_photos, "detr-resnet-50", "yolox-nano")],
)
def test_few_photos_get_a_model_from_transformers_if_it_is_installed(
    tmp_path, monkeypatch, make, best, otherwise
):
    data = make(tmp_path / "data")
    model = written(tmp_path / "with", data).model
    assert (model.name, model.pretrained) == (f"transformers/facebook/{best}", True)
    scratch = written(tmp_path / "scratch", data, "--no-pretrained")
    assert (scratch.model.name, scratch.stages[0].freeze) == (otherwise, None)
    monkeypatch.setattr(choices, "find_spec", lambda _: None)
    assert written(tmp_path / "without", data).model.name == otherwise
    assert "feedline[transformers]" in (tmp_path / "without/plans/plan.yaml").read_text()


def test_crowded_pictures_do_not_get_detr(tmp_path):
    assert written(tmp_path, boxed_photos(tmp_path / "data", 60)).model.name == "yolox-nano"


def test_flags_name_a_tables_label_group_and_images_and_its_folds_are_seen(tmp_path):
    rows = [f"i{n},{'ab'[n % 2]},{'xyz'[n % 3]},p{n // 2},{n // 2 % 3}\n" for n in range(24)]
    files = {f"photos/i{n}.jpg": None for n in range(24)}
    write(tmp_path, {"meta/all.csv": "image,dx,site,patient,fold\n" + "".join(rows), **files})
    table, plan = tmp_path / "meta/all.csv", tmp_path / "plan.yaml"
    usual = (table, "--images", tmp_path / "photos")
    assert "--label" in feedline("init", *usual, "--out", plan).err
    named = (*usual, "--label", "dx", "--group", "patient")
    assert feedline("init", *named, "--out", plan, "--no-pretrained").status == 0
    (source,) = fl.Plan.load(plan).train
    assert source.columns == {"label": "dx", "group": "patient", "fold": "fold"}
    assert (source.images, source.fold, source.holdout) == (tmp_path / "photos", 0, None)
    for arguments in (named, [plan]):
        (report,) = feedline("check", *arguments, "--json", "--workers", 0).lines
        assert (report["errors"], list(report["sources"][0]["classes"])) == (0, ["a", "b"])
        assert "csv: " in report["recognised"][0]


def test_a_tables_own_split_column_takes_the_place_of_a_holdout(tmp_path):
    rows = [f"{n}.jpg,{'ab'[n % 2]},{'val' if n < 4 else 'train'}\n" for n in range(12)]
    files = {f"data/{n}.jpg": None for n in range(12)}
    write(tmp_path, {"data/all.csv": "file,label,split\n" + "".join(rows), **files})
    assert feedline("init", tmp_path / "data", "--out", tmp_path / "plan.yaml").status == 0
    data = open_data(fl.Plan.load(tmp_path / "plan.yaml"))
    assert [len(subset) for subset in (*data.train, *data.val)] == [8, 4]


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        ("kind", "classify"),
        ("size", "regress"),
        ("a b", "classify"),
        ("a c", "multilabel"),
        ("a size", "regress"),
    ],
)
def test_the_task_follows_from_the_columns_that_are_named(tmp_path, labels, task):
    rows = [
        f"{n}.jpg,{'xy'[n % 2]},{n / 7},{n % 2},{1 - n % 2},{int(n % 3 > 0)}\n" for n in range(30)
    ]
    files = {f"data/{n}.jpg": None for n in range(30)}
    write(tmp_path, {"data/all.csv": "file,kind,size,a,b,c\n" + "".join(rows), **files})
    flags = [f"--label={label}" for label in labels.split()]
    assert feedline("init", tmp_path / "data", *flags, "--out", tmp_path / "plan.yaml").status == 0
    assert fl.Plan.load(tmp_path / "plan.yaml").task == task


def test_shards_without_labels_get_no_plan(tmp_path):
    write(tmp_path / "loose", ["0001.jpg", "0002.jpg"])
    shutil.make_archive(tmp_path / "shard-0", "tar", tmp_path / "loose")
    done = feedline(
        "init", tmp_path / "shard-*.tar", "--task", "classify", "--out", tmp_path / "plan.yaml"
    )
    assert (done.status, "have no classes" in done.err) == (2, True)
