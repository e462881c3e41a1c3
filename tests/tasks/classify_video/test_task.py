import csv
import json
import os

import numpy as np
import pytest
import torch
from sklearn import metrics
from torch import nn

import feedline as fl
from feedline.tasks.classify_video.clips import VideoClip
from feedline.tools.demo import write_demo
from feedline.tools.evaluate import evaluate_model
from tests.cli.running import TINY, feedline, write_plan
from tests.tasks.video_sets import CLASSES, write_classes
from tests.training.processes import run_ranks

CLIP = {"frames": 2, "stride": 2, "val_clips": 4}
WEIGHTS = torch.tensor([[-4.0, 6, 9], [1, -9, 2], [3, 2, -12]])


class ByColour(nn.Module):
    """Its answer changes along a video, with the blue of the frames."""

    mean, std = 0, 1

    def __init__(self, num_classes):
        super().__init__()
        self.weights = nn.Parameter(WEIGHTS.clone())

    def forward(self, clips):
        return clips.mean((1, 3, 4)) @ self.weights.T


def rows_of(file):
    with file.open(newline="") as stream:
        return list(csv.DictReader(stream))


def evaluate_to(plan, out):
    figures = evaluate_model(fl.Plan.load(plan), csv=out / "rows.csv", workers=0, device="cpu")
    (out / f"{os.environ.get('RANK', 0)}.json").write_text(json.dumps(figures))


@pytest.mark.parametrize("ranks", [1, 3])
def test_every_sound_video_counts_once_with_the_mean_of_its_clips(tmp_path, ranks):
    videos = write_classes(tmp_path / "data", (30, 25, 2, 13))
    (tmp_path / "data/sit/1/00024.png").write_bytes(b"only its last clip meets this")
    (tmp_path / "data/run/9.mp4").write_bytes(b"broken")
    del videos["sit/1"]
    keys = {"task": "classify_video", "batch_size": 7, "model": f"{__name__}:ByColour"}
    stage = {"steps": 1, "size": [24, 32], "transforms": [{"clip": CLIP}]}
    write_classes(tmp_path / "other", (4,))
    plan = write_plan(tmp_path / "plan.yaml", **keys, train="other", val="data", stages=stage)
    if ranks > 1:
        run_ranks(ranks, evaluate_to, plan, tmp_path, logs=tmp_path)
    else:
        evaluate_to(plan, tmp_path)

    def scores_of(frames):
        chosen = [VideoClip(**CLIP)(frames, piece, None).frames for piece in range(4)]
        return (torch.tensor(frames[chosen].mean((1, 2, 3)) / 255) @ WEIGHTS.double().T).softmax(1)

    clips = torch.stack([scores_of(frames) for frames in videos.values()]).numpy()
    truth, scores = [CLASSES.index(id_.partition("/")[0]) for id_ in videos], clips.mean(1)
    assert (clips.argmax(2) != scores.argmax(1)[:, None]).any()
    wanted = {
        "loss": metrics.log_loss(np.repeat(truth, 4), clips.reshape(-1, 3)),
        "accuracy": metrics.accuracy_score(truth, scores.argmax(1)),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, scores.argmax(1)),
        "macro_f1": metrics.f1_score(truth, scores.argmax(1), average="macro"),
        "auc": metrics.roc_auc_score(truth, scores, multi_class="ovr"),
        **{"top5": 1, "samples": 11, "skipped": 2},
    }
    for rank in range(ranks):
        assert json.loads((tmp_path / f"{rank}.json").read_text()) == pytest.approx(wanted, 1e-5)
    rows = {row["id"].partition(":")[2]: row for row in rows_of(tmp_path / "rows.csv")}
    assert {id_ for id_, row in rows.items() if not row["label"]} == {"sit/1", "run/9.mp4"}
    written = [[float(rows[id_][name]) for name in CLASSES] for id_ in videos]
    assert np.allclose(written, scores, atol=1e-5)
    assert [rows[id_]["label"] for id_ in videos] == [CLASSES[n] for n in scores.argmax(1)]
    assert [rows[id_]["truth"] for id_ in videos] == [CLASSES[n] for n in truth]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    videos = write_classes(root / "data/val")
    write_classes(root / "data/train", (22, 21, 20, 19))
    stage = {"epochs": 30, "size": 16, "transforms": [{"clip": CLIP}]}
    keys = {"batch_size": 12, "model": TINY, "optimizer": {"lr": 0.02}, "val_every": 30}
    plan = fl.Plan(task="classify_video", train=root / "data", stages=stage, **keys)
    return root, videos, fl.train(plan, root / "run", workers=0, device="cpu")


def test_it_learns(trained):
    assert (trained[2]["accuracy"], trained[2]["samples"]) == (1, 9)


def test_predict_gives_each_video_the_scores_that_eval_does(trained, tmp_path):
    root, videos, _ = trained
    run, val = root / "run", root / "data/val"
    assert feedline("eval", run, "--csv", tmp_path / "eval.csv", "--workers", 0).status == 0
    flags = "--csv", tmp_path / "predict.csv", "--out", tmp_path / "out", "--workers", 0
    lines = feedline("predict", run, val, *flags).lines
    assert [line["file"] for line in lines] == [str(val / id_) for id_ in videos]
    assert len(list((tmp_path / "out").rglob("*.jpg"))) == 9
    tables = rows_of(tmp_path / "eval.csv"), rows_of(tmp_path / "predict.csv")
    for line, evaluated, predicted in zip(lines, *tables, strict=True):
        assert line["label"] == evaluated["label"] == predicted["label"]
        assert len(line["clips"]) == 4
        for row in (evaluated, predicted):
            assert line["top"] == pytest.approx({n: float(row[n]) for n in CLASSES}, abs=1e-5)


def test_predict_takes_files_frame_folders_tables_and_arrays(trained, tmp_path):
    root, videos, _ = trained
    model, val = fl.load_model(root / "run", device="cpu"), root / "data/val"
    (tmp_path / "bad.mp4").write_bytes(b"broken")
    given = [val / "sit/0.mkv", tmp_path / "bad.mp4", val / "run/1", videos["run/1"]]
    file, bad, folder, array = model.predict(given)
    assert (file["label"], folder["label"]) == ("sit", "run")
    assert "cannot be decoded" in bad["error"]
    assert array["top"] == pytest.approx(folder["top"], abs=1e-5)
    assert [each["label"] for each in model.predict(videos["jump/1"])] == ["jump"]
    (tmp_path / "test.csv").write_text("video\nsit/0\nlost\njump/1\nsit/0\n")
    found = model.predict(tmp_path / "test.csv", images=val)
    assert [(each["id"], each.get("label")) for each in found] == [
        *(("sit/0", "sit"), ("jump/1", "jump"), ("sit/0", "sit"), ("lost", None))
    ]
    with pytest.raises(fl.FeedlineError, match="is a picture"):
        model.predict(val / "run/1/00000.png")


def test_the_export_scores_a_clip_as_predict_does(trained, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    root, videos, _ = trained
    assert feedline("export", root / "run", "--out", tmp_path / "m.onnx").status == 0
    frames = videos["run/0.mkv"][:, :16, :16]
    [found] = fl.load_model(root / "run", device="cpu").predict(frames)
    clips = frames[[clip["frame_indices"] for clip in found["clips"]]].transpose(0, 1, 4, 2, 3)
    [scores] = runtime.InferenceSession(tmp_path / "m.onnx").run(["scores"], {"images": clips})
    assert scores.mean(0) == pytest.approx([found["top"][name] for name in CLASSES], abs=1e-4)


def test_init_check_and_show_know_the_classes(trained, tmp_path):
    plan = tmp_path / "plan.yaml"
    outcome = feedline("init", trained[0] / "data", "--task", "classify_video", "--out", plan)
    assert outcome.status == 0
    assert "12 videos in train, 3 classes" in plan.read_text()
    report = json.loads(feedline("check", trained[0] / "run/plan.yaml", "--json").out)
    assert report["errors"] == 0
    counts = [source["classes"] for source in report["sources"]]
    assert counts == [dict.fromkeys(CLASSES, 4), dict.fromkeys(CLASSES, 3)]
    assert feedline("show", plan, "--out", tmp_path / "batch.png").status == 0


def test_the_report_shows_the_videos_that_were_mistaken(trained, tmp_path):
    source = {"path": trained[0] / "data", "name": "sports"}
    keys = {"stages": {"steps": 1, "size": 16}, "model": f"{__name__}:ByColour", "batch_size": 2}
    figures = fl.train(fl.Plan(task="classify_video", train=source, **keys), tmp_path, workers=0)
    wrong = round(9 * (1 - figures["accuracy"]))
    page = (tmp_path / "report.html").read_text().partition("Worst mistakes")[2]
    assert 0 < min(wrong, 6) == page.count("<small>sports:val/")


def test_the_demo_validates_on_both_its_sources(tmp_path):
    val = fl.Loader(write_demo("classify_video", tmp_path), split="val", workers=0)
    figures = fl.Trainer(ByColour(3), val=val, device="cpu").evaluate()
    assert (figures["films/samples"], figures["frames/samples"]) == (24, 6)
