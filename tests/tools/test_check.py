import io
import json

import pytest
from PIL import Image

from feedline.tasks.classify.task import Classify
from feedline.tasks.detect.task import Detect
from feedline.tools.check.rehearsal import figures_of
from tests.cli.running import TINY, feedline, picture, write_boxes, write_classes, write_plan
from tests.media.video_files import moving_frames, write_frames, write_video
from tests.sources.still_files import jpeg, write
from tests.training.parts import HERE


def checked(path, *arguments, workers=0):
    done = feedline("check", path, "--json", "--workers", workers, *arguments)
    (report,) = done.lines
    assert done.status == bool(report["errors"])
    return report


def found(report, level, root):
    return {
        (f["file"] and f["file"].removeprefix(f"{root}/"), f["line"], f["kind"])
        for f in report["findings"]
        if f["level"] == level
    }


def classify_plan(folder, **keys):
    usual = {"task": "classify", "train": "data", "stages": {"epochs": 1, "size": 32}}
    return write_plan(folder / "plan.yaml", **usual | {"model": TINY} | keys)


@pytest.mark.parametrize("workers", [0, 2])
def test_every_bad_or_missing_file_of_every_split_is_an_error(tmp_path, workers):
    write_classes(tmp_path, ("train", "val", "test"))
    cut = picture(0)[:-200]
    write(tmp_path, {"train/no/cut.png": cut, "val/no/empty.jpg": "", "test/no/x.jpg": "<html>"})
    (tmp_path / "val/no/gone.jpg").symlink_to("nowhere")
    report = checked(tmp_path, workers=workers)
    assert found(report, "error", tmp_path) == {
        ("train/no/cut.png", None, "bad records"),
        ("val/no/empty.jpg", None, "bad records"),
        ("test/no/x.jpg", None, "bad records"),
        ("val/no/gone.jpg", None, "missing files"),
    }
    assert {s["split"]: s["bad"] for s in report["sources"]} == {"train": 1, "val": 2, "test": 1}


def test_copies_are_found_by_their_pixels(tmp_path):
    stream = io.BytesIO()
    Image.open(io.BytesIO(picture(99))).save(stream, "BMP")
    copies = {"train/no/a.png": picture(99), "val/no/b.bmp": stream.getvalue()}
    write(write_classes(tmp_path), copies | {"train/[green]/c.png": picture(99)})
    assert found(checked(tmp_path), "warning", tmp_path) == {
        ("val/no/b.bmp", None, "val records that are ALSO TRAINING RECORDS"),
        ("train/no/a.png", None, "images that are in two classes"),
    }


def test_what_was_left_out_is_listed_by_file_and_line(tmp_path):
    rows = "0 0.5 0.5 0.25 0.5\n0 0.5 0.5 0.25 0.5\n\n1 0.5 0.5 0 0.5\n"
    write(write_boxes(tmp_path), {"train/labels/0.txt": rows, "valid/labels/9.txt": rows})
    report = checked(tmp_path / "data.yaml")
    assert report["errors"] == 0
    assert {each[:2] for each in found(report, "warning", tmp_path)} == {
        ("train/labels/0.txt", 2),
        ("train/labels/0.txt", 4),
        ("valid/labels/9.txt", None),
    }
    train = report["sources"][0]
    assert (train["boxes"], train["classes"]) == (4, {"cat": 2, "dog": 2})
    sizes = [train[key]["median"] for key in ("width", "height", "box_width", "box_height")]
    assert sizes == [128, 96, 32, 48]
    assert (
        f"{tmp_path}/train/labels/0.txt, line 4" in feedline("check", tmp_path, "--workers", 0).out
    )


def test_a_split_that_cannot_be_opened_does_not_hide_the_others(tmp_path):
    write(
        write_boxes(tmp_path), {"train/labels/1.txt": "\n0 64 48 32 48", "valid/images/0.png": ""}
    )
    assert found(checked(tmp_path), "error", tmp_path) == {
        ("train/labels/1.txt", 2, "sources that cannot be opened"),
        ("valid/images/0.png", None, "bad records"),
    }


def test_classes_that_are_alike_rare_or_on_one_side_only_are_named(tmp_path):
    names = [*(f"train/cat/{n}" for n in range(11)), "train/Cat/0", "val/cat/0", "val/owl/0"]
    report = checked(write(tmp_path, {f"{name}.png": picture(n) for n, name in enumerate(names)}))
    messages = {finding["kind"]: finding["message"] for finding in report["findings"]}
    assert "rename:" in messages["look-alike classes"]
    assert '"owl"' in messages["splits with classes of their own"]
    assert "11 training examples" in messages["imbalances of classes"]
    assert "Cat" in messages["sets of classes without validation examples"]
    assert report["errors"] == 1


def test_names_are_printed_as_text(tmp_path):
    write(write_classes(tmp_path), {"train/no/[bold]\x1b[2J.jpg": ""})
    out = feedline("check", tmp_path, "--workers", 0).out
    assert all(text in out for text in ("<b>red", "[green]", "[bold]\\x1b[2J.jpg"))


def test_a_plan_gets_its_stages_shares_and_passes(tmp_path):
    write_classes(tmp_path / "data")
    write(tmp_path / "more", {f"no/{n}.jpg": jpeg(50 + n) for n in range(4)})
    stages = [{"epochs": 2, "size": 32}, {"name": "end", "steps": 6, "mix": {"more": 1}}]
    plan = classify_plan(tmp_path, train=["data", "more"], stages=stages, batch_size=4)
    first, last = checked(plan)["stages"]
    assert [(s["first_step"], s["steps"], s["epochs"]) for s in (first, last)] == [
        (0, 8, 2),
        (8, 6, 6),
    ]
    assert first["sources"]["data"] == {"share": 0.75, "passes": 2}
    assert last["sources"] == {"data": {"share": 0, "passes": 0}, "more": {"share": 1, "passes": 6}}
    assert "8.0 times" in feedline("check", plan, "--workers", 0).out


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"model": "resnet19", "optimizer": "adma"}, ["resnet19", "adma"]),
        ({"schedule": "cosin"}, ["cosin"]),
        ({"stages": {"epochs": 1, "size": 32, "flags": {"smoothing": 0.1}}}, ["smoothing"]),
        ({"train": "nowhere"}, ["nowhere"]),
        ({"monitor": "macro-f1"}, ['did you mean "macro_f1"']),
        ({"monitor": "data/accuracy"}, ["not measured"]),
        ({"model": f"{HERE}:build", "stages": {"epochs": 1, "size": 2}}, ["[2, 3, 2, 2]"]),
    ],
)
def test_mistakes_that_only_a_run_would_meet_are_errors(tmp_path, keys, words):
    write_classes(tmp_path / "data")
    messages = [f["message"] for f in checked(classify_plan(tmp_path, **keys))["findings"]]
    assert len(messages) == len(words)
    assert all(word in message for word, message in zip(words, messages, strict=True))


@pytest.mark.parametrize("monitor", ["ap/dog", "b/ap/dog", "a/ap50", "loss_iou", "b/loss_class"])
def test_a_monitor_may_be_of_one_class_source_or_term(tmp_path, monitor):
    write_boxes(tmp_path / "data")
    val = [{"path": "data", "name": name} for name in "ab"]
    plan = classify_plan(tmp_path, task="detect", model="yolox-nano", val=val, monitor=monitor)
    assert checked(plan)["errors"] == 0


@pytest.mark.parametrize(("run", "kind"), [("classifier", Classify), ("detector", Detect)])
def test_every_figure_that_a_run_measures_passes_as_a_monitor(request, run, kind):
    folder, task = request.getfixturevalue(run) / "run", kind()
    task.classes = ["cat", "dog"]
    measured = json.loads((folder / "validation.json").read_text())["figures"]
    others = {name for name in measured.keys() - figures_of(task) if not name.startswith("loss_")}
    assert others == {"kind", "step", "epoch", "stage"}


def test_a_size_that_suits_neither_the_detector_nor_the_boxes_is_found(tmp_path):
    write_boxes(tmp_path / "data")
    stages = {"epochs": 1, "size": 12}
    report = checked(classify_plan(tmp_path, task="detect", model="yolox-nano", stages=stages))
    assert [(f["level"], f["kind"]) for f in report["findings"]] == [
        ("warning", "sizes too small for the boxes"),
        ("error", "mistakes in the plan"),
    ]


def test_every_frame_and_mask_of_a_video_is_read(tmp_path):
    for seed, name in enumerate("ab"):
        write_frames(tmp_path / "data" / name, moving_frames(10, seed=seed))
    write_video(tmp_path / "data/c.mp4", moving_frames(10, seed=2))
    for name in "abc":
        write_frames(tmp_path / "masks" / name, moving_frames(10)[..., 0])
    write(tmp_path, {"data/a/00009.png": "", "masks/b/00008.png": ""})
    train = {"path": "data", "masks": "masks"}
    report = checked(classify_plan(tmp_path, task="inpaint", model="inpainter", train=train))
    assert {file for file, *_ in found(report, "error", tmp_path)} == {
        "data/a/00009.png",
        "masks/b/00008.png",
    }
    assert report["sources"][0]["frames"]["max"] == 10


def test_what_is_neither_plan_nor_data_is_the_users_mistake(tmp_path):
    for path in (tmp_path, tmp_path / "absent", classify_plan(tmp_path, epochs=3)):
        done = feedline("check", path)
        assert (done.status, done.out) == (2, "")
        assert str(path) in done.err


@pytest.mark.parametrize(
    ("name", "counts"), [("cones", [(48, 107), (16, 38)]), ("coco", [(12, 70), (15, 78)])]
)
def test_real_datasets_are_sound_and_have_their_known_counts(real_data, name, counts):
    report = checked(real_data / name)
    assert report["errors"] == 0
    assert [(source["records"], source["boxes"]) for source in report["sources"]] == counts
