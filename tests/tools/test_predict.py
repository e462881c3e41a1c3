import shutil
import sys

import numpy as np
import pytest
import torch
from PIL import Image

import feedline as fl
from feedline.models.file import read_model, save_model
from feedline.tasks.detect.task import Detect
from tests.cli.running import COLOURS, feedline, picture
from tests.media.video_files import moving_frames, write_frames, write_video
from tests.sources.scene_files import make_scene, write_nerf
from tests.sources.still_files import write


def altered(run, file, **card):
    weights, own = read_model(run / "model.safetensors")
    save_model(file, weights, own._replace(**card))
    return file


def test_the_model_file_alone_gives_the_figures_of_eval(classifier, tmp_path):
    file = shutil.copy(classifier / "run/model.safetensors", tmp_path)
    lines = feedline("predict", file, classifier / "data/val").lines
    truth = [line["file"].split("/")[-2] for line in lines]
    (figures,) = feedline("eval", classifier / "run", "--json", "--workers", 0).lines
    assert len(lines) == figures["samples"]
    pairs = list(zip(lines, truth, strict=True))
    assert np.mean([line["label"] == name for line, name in pairs]) == figures["accuracy"] == 1
    loss = -np.mean([np.log(line["top"][name]) for line, name in pairs])
    assert loss == pytest.approx(figures["loss"], abs=1e-3)


def test_paths_arrays_and_pillow_images_give_the_same(classifier):
    model = fl.load_model(classifier / "run", best=True, device="cpu")
    assert (model.classes, model.module.training) == (sorted(COLOURS), False)
    file = classifier / "data/val/no/0.png"
    image = Image.open(file)
    pixels = np.asarray(image)
    (wanted,) = model.predict(str(file))
    assert wanted["file"] == str(file)
    given = [(image, 1), (pixels, 1), (np.stack([pixels] * 2), 2), ([file, pixels], 2), ([], 0)]
    for inputs, count in given:
        tops = [each["top"] for each in model.predict(inputs)]
        assert tops == [pytest.approx(wanted["top"], abs=1e-3)] * count
    with pytest.raises(fl.FeedlineError, match="uint8"):
        model.predict(pixels / 255)


def test_a_large_jpeg_gives_the_same_by_its_path_and_opened(classifier, tmp_path):
    model = fl.load_model(classifier / "run", device="cpu")
    noise = np.random.default_rng(0).integers(0, 256, (150, 200, 3), np.uint8)
    Image.fromarray(noise).save(file := tmp_path / "a.jpg")
    (by_path,), (opened,) = model.predict(file), model.predict(Image.open(file))
    assert by_path["top"] == opened["top"]


@pytest.mark.parametrize("workers", [0, 1])
def test_bad_files_are_reported_in_their_place_and_the_rest_go_on(classifier, tmp_path, workers):
    good = {f"{n}.png": picture(n, COLOURS["no"]) for n in (2, 10)}
    write(tmp_path, good | {"1.jpg": "", "3.mp4": "junk", "11.png": picture(0)[:-200], "a.txt": ""})
    (tmp_path / "4.png").symlink_to("nowhere")
    done = feedline("predict", classifier / "run", tmp_path, "--workers", workers)
    assert done.status == 1
    assert [(line["file"].split("/")[-1], line.get("label")) for line in done.lines] == [
        *[("1.jpg", None), ("2.png", "no"), ("3.mp4", None)],
        *[("4.png", None), ("10.png", "no"), ("11.png", None)],
    ]
    assert done.lines[0]["error"] == "it is empty"


def test_a_video_goes_frame_by_frame_and_pictures_overwrite_nothing(classifier, tmp_path):
    colours = [*COLOURS.values()] * 2
    write_video(tmp_path / "a.mp4", np.uint8([np.full((48, 64, 3), c) + 15 for c in colours]))
    write(tmp_path, {"b.png": picture(0), "b.jpg": picture(1)})
    lines = feedline("predict", classifier / "run", tmp_path, "--out", tmp_path).lines
    assert [(line["frame"], line["label"]) for line in lines[:6]] == list(enumerate([*COLOURS] * 2))
    files = [file for line in lines for file in line["pictures"]]
    assert len(set(files)) == 8
    assert Image.open(files[-1]).size == (56, 40)
    assert (tmp_path / "b.jpg").read_bytes() == picture(1)


def test_boxes_are_those_of_validation_in_the_files_own_pixels(detector):
    model = fl.load_model(detector / "run", device="cpu")
    found = model.predict(detector / "data/valid/images", threshold=0)
    task = Detect()
    task.classes, task.threshold = model.classes, 0
    batch = fl.Loader(detector / "run/plan.yaml", split="val", workers=0).batch(0)
    with torch.no_grad():
        wanted = task.predict(model.module, batch)
    assert [{key: each[key] for key in wanted[0]} for each in found] == wanted
    assert found[0]["boxes"] != found[1]["boxes"]
    assert np.max(found[0]["boxes"], axis=0)[2:].tolist() == [128, 96]
    assert model.predict(detector / "data/valid/images/0.png", threshold=1)[0]["boxes"] == []


@pytest.mark.parametrize(
    "card",
    [{"model": "theirs:build"}, {"task": "theirs:Task"}, {"transforms": [{"theirs:same": {}}]}],
)
def test_a_model_file_runs_code_only_when_it_is_trusted(classifier, tmp_path, monkeypatch, card):
    monkeypatch.setattr(sys, "path", list(sys.path))
    sys.modules.pop("theirs", None)
    (tmp_path / "theirs.py").write_text(
        "import functools, timm\n"
        "from feedline.tasks.classify.task import Classify as Task\n"
        "build = functools.partial(timm.create_model, 'resnet10t')\n"
        "same = lambda record, rng: record\n"
    )
    file = altered(classifier / "run", tmp_path / "m.safetensors", **card)
    image = classifier / "data/val/no/0.png"
    for refused in (feedline("predict", file, image), feedline("export", file)):
        assert refused.status == 2
        assert "--trust-code" in refused.err
    assert "theirs" not in sys.modules
    assert feedline("predict", file, image, "--trust-code").lines[0]["label"] == "no"


@pytest.mark.parametrize(
    ("card", "words"),
    [
        ({"model": None}, "does not say"),
        ({"model": ["x:y"]}, "damaged"),
        ({"classes": 3}, "damaged"),
        ({"mean": None}, "damaged"),
        ({"classes": ["one"]}, "no longer fit"),
        ({"size": [10**6, 10**6]}, "16384"),
    ],
)
def test_a_model_file_that_cannot_be_used_says_why(classifier, tmp_path, card, words):
    with pytest.raises(fl.FeedlineError, match=words):
        fl.load_model(altered(classifier / "run", tmp_path / "m.safetensors", **card))


def test_mistakes_come_before_any_result(classifier, tmp_path):
    run, image = classifier / "run", classifier / "data/val/no/0.png"
    for arguments, words in [
        ((run, image, tmp_path / "absent.jpg"), "does not exist"),
        ((run, image, tmp_path), "no images"),
        ((tmp_path, image), "no model file"),
        ((run, image, "--masks", tmp_path), "does not apply"),
        ((run, image, "--threshold", 0.5), "for detectors"),
    ]:
        done = feedline("predict", *arguments)
        assert (done.status, done.out) == (2, "")
        assert words in done.err


def test_an_inpainter_changes_the_holes_of_every_frame_and_nothing_else(tmp_path):
    frames, holes = moving_frames(7), np.zeros((7, 48, 64), np.uint8)
    holes[:, 10:20, 30:50] = 255
    for name in "ab":
        write_frames(tmp_path / "data" / name, frames)
        write_frames(tmp_path / "masks" / name, holes)
    stages = {"steps": 1, "size": [48, 64], "transforms": [{"clip": {"frames": 3}}, "holes"]}
    plan = fl.Plan(task="inpaint", train=tmp_path / "data", stages=stages, batch_size=1)
    fl.train(plan, tmp_path / "run", workers=0)
    write(tmp_path, {"data/b/00006.png": ""})
    options = ["--masks", tmp_path / "masks", "--out", tmp_path / "out", "--workers", 0]
    done = feedline("predict", tmp_path / "run", tmp_path / "data", *options)
    assert [line["frame_indices"] for line in done.lines[:3]] == [[0, 1, 2], [3, 4, 5], [6]]
    assert done.lines[-1] == {"file": str(tmp_path / "data/b/00006.png"), "error": "it is empty"}
    assert done.status == 1
    made = np.stack([Image.open(f) for f in sorted((tmp_path / "out/a.predicted").iterdir())])
    assert np.array_equal(made[holes == 0], frames[holes == 0])
    assert not np.array_equal(made, frames)


def test_views_are_those_that_eval_measures(tmp_path):
    for seed, key in enumerate(("train/a", "val/b")):
        write_nerf(tmp_path / "data", make_scene(seed=seed), key)
    stages = {"steps": 1, "size": 32, "transforms": {"views": {"inputs": 3, "targets": 1}}}
    plan = fl.Plan(task="views", train=tmp_path / "data", stages=stages, batch_size=1)
    figures = fl.train(plan, tmp_path / "run", workers=0, device="cpu")
    _, found = fl.load_model(tmp_path / "run", device="cpu").predict(tmp_path / "data")
    assert found["frames"].shape == (1, 32, 32, 3)
    assert found["psnr"] == pytest.approx(figures["psnr"], abs=1e-3)
