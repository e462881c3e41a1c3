import json
import os

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from sklearn import metrics
from torch.nn import functional

import feedline as fl
from feedline.loader.recipes.batch import take
from feedline.report.page import Report
from feedline.tasks.segment.windows import Window, in_windows
from tests.cli.running import feedline, write_plan
from tests.tasks.segment_files import NAMES, ByColour, plan_of, write_pairs
from tests.training.parts import weights
from tests.training.processes import run_ranks

TINY = {"name": "smp/unet", "args": {"encoder": "test_resnet", "decoder_channels": [8] * 5}}
BY_COLOUR = {"name": "tests.tasks.segment_files:ByColour", "args": {"noise": 0.3}}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Its masks have half the size of their pictures, and some ignored and wrong pixels."""
    root = write_pairs(tmp_path_factory.mktemp("pairs"), count=5, mask_scale=2)
    for file in root.glob("*/masks/*.png"):
        mask = np.array(Image.open(file))
        mask[:7], mask[-9:, :20] = 255, int(file.stem) % 3
        Image.fromarray(mask).save(file)
    return root


@pytest.mark.parametrize("keys", [{}, {"val_transforms": "resize"}, {"val_window": {}}], ids=str)
def test_the_figures_are_scikit_learns_at_the_masks_own_size(data, keys):
    val, model, task = (
        fl.Loader(plan_of(data, **keys), split="val", workers=0),
        ByColour(),
        fl.tasks.Segment(),
    )
    figures = fl.Trainer(model, val=val, device="cpu").evaluate()
    task.classes = NAMES
    with torch.no_grad():
        guesses = [each["mask"] for batch in val for each in task.predict(model, batch)]
    truths = [np.array(Image.open(file)) for file in sorted(data.glob("val/masks/*.png"))]
    assert [each.shape for each in guesses] == [each.shape for each in truths]
    truth, guess = (np.concatenate([m.ravel() for m in masks]) for masks in (truths, guesses))
    truth, guess = truth[truth != 255], guess[truth != 255]
    each = metrics.jaccard_score(truth, guess, average=None)
    expected = {
        "miou": each.mean(),
        "pixel_accuracy": metrics.accuracy_score(truth, guess),
        "dice": metrics.f1_score(truth, guess, average="macro"),
        **{f"iou/{name}": iou for name, iou in zip(NAMES, each, strict=True)},
        "samples": 5,
    }
    assert {name: figures[name] for name in expected} == pytest.approx(expected, abs=1e-12)
    assert 0.85 < figures["miou"] < 0.99


def test_what_validation_crops_away_is_not_predicted(data):
    batch = fl.Loader(plan_of(data, val_transforms="center_crop"), split="val").batch(0)
    task = fl.tasks.Segment()
    task.classes = NAMES
    mask = task.predict(ByColour(), batch)[0]["mask"]
    assert np.flatnonzero((mask != 255).all(0)).tolist() == list(range(8, 56))


@pytest.mark.parametrize("size", [(20, 90), (32, 32), (33, 100), (70, 45)])
def test_windows_cover_the_picture_and_overlap(size):
    image, seen = torch.randint(0, 256, (3, *size), dtype=torch.uint8), []

    def run(windows):
        seen.extend(windows)
        return windows.float()

    torch.testing.assert_close(in_windows(run, image, Window((32, 32), 0.25)), image.float())
    assert {each.shape for each in seen} == {(3, 32, 32)}
    assert len(seen) == np.prod([1 + -(-max(side - 32, 0) // 24) for side in size])


def test_windows_are_at_the_scale_of_training_and_the_plan_keeps_them(data, tmp_path):
    crop = {"random_crop": {"short_side": 48}}
    plan = plan_of(data, [crop], size=32, val_window={"overlap": 0.5}, model=BY_COLOUR)
    fl.train(plan, tmp_path, workers=0)
    again = fl.Loader(fl.Plan.load(tmp_path / "plan.yaml"), split="val", workers=0)
    assert [batch.images.shape[2:] for batch in again][:2] == [(48, 64), (48, 80)]
    assert again.batch(0).window == Window((32, 32), 0.5)
    model = fl.load_model(tmp_path, trust_code=True)
    assert [r["mask"].shape for r in model.predict(data / "val/images")][:2] == [
        (96, 128),
        (96, 160),
    ]
    changed = fl.Plan.load(tmp_path / "plan.yaml", ["val_window.overlap=0.1"])
    assert fl.Loader(changed, split="val").batch(0).window.overlap == 0.1
    with pytest.raises(fl.FeedlineError, match="say at which `short_side`"):
        plan_of(data, [{"random_crop": {"scale": 0.25}}], val_window={})
    with pytest.raises(fl.FeedlineError, match="val_window: this task cannot"):
        plan_of(data, task="classify", val_window={})


def loss_of(task, batch):
    return sum(total / count for total, count in task.loss(ByColour(noise=0.5), batch).values())


def test_the_loss_is_torchs_cross_entropy_plus_dice_however_the_batch_is_split(data):
    batch, task = fl.Loader(plan_of(data, ["letterbox"]), workers=0).batch(0), fl.tasks.Segment()
    task.classes, batch.flags = NAMES, {"class_weights": [1, 2, 3], "label_smoothing": 0.1}
    logits, truth = ByColour(noise=0.5)(batch.images / 255), batch.masks.long()
    settings = {"ignore_index": 255, "label_smoothing": 0.1}
    plain = functional.cross_entropy(logits, truth, torch.tensor([1.0, 2, 3]), **settings)
    torch.testing.assert_close(loss_of(task, batch), plain)
    dice = [
        torch.stack(
            [
                2
                * chances[n][mask == n].sum()
                / (chances[n][mask != 255].sum() + (mask == n).sum())
                for n in mask[mask != 255].unique()
            ]
        ).mean()
        for chances, mask in zip(logits.softmax(1), truth, strict=True)
    ]
    task.use_loss({"name": "cross_entropy", "dice": 2})
    torch.testing.assert_close(loss_of(task, batch), plain + 2 * (1 - torch.stack(dice).mean()))
    halves = [task.loss(ByColour(noise=0.5), take(batch, s)) for s in (slice(1), slice(1, 4))]
    for name, pair in task.loss(ByColour(noise=0.5), batch).items():
        torch.testing.assert_close(tuple(map(torch.add, *(h[name] for h in halves))), pair)
    batch.masks[:] = 255
    assert [float(total) for total, _ in task.loss(ByColour(), batch).values()] == [0, 0]


def on_ranks(data, out):
    Report.update = lambda self, final: None
    keys = {"loss": {"dice": 1}, "val_window": {}, "val_every": 99, "optimizer": "sgd"}
    plan = plan_of(data, ["random_crop"], model=BY_COLOUR, micro_batch=1, **keys)
    figures = fl.train(plan, out, workers=0, device="cpu")
    fl.train(plan_of(data, model=TINY, stages={"steps": 2, "size": 64}), workers=0, device="cpu")
    (out / f"{os.environ.get('RANK')}.json").write_text(json.dumps(figures))


def test_three_ranks_reach_the_weights_and_figures_of_one(data, tmp_path):
    for count in (1, 3):
        run_ranks(count, on_ranks, data, tmp_path / str(count), logs=tmp_path)
    torch.testing.assert_close(weights(tmp_path / "3"), weights(tmp_path / "1"))
    one, three = (json.loads((tmp_path / name).read_text()) for name in ("1/0.json", "3/2.json"))
    assert three == pytest.approx(one, rel=1e-4)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model": "smp/unett"}, 'did you mean "smp/unet"'),
        ({"model": "resnet18"}, "not a model for the task segment; those are smp/unet"),
        ({"model": {"name": "smp/fpn", "args": {"encoder": "mit_b0"}}}, "commercial"),
        ({"model": {"name": "smp/fpn", "args": {"encoder": "resnet188"}}}, "timm has no model"),
        ({"model": {"name": "smp/fpn", "args": {"encoder_name": "x"}}}, "as `encoder`"),
        ({"model": "smp/fpn", "size": 48}, "cannot take RGB images of size .48, 48."),
        ({"model": "tests.training.parts:build"}, r"must return logits \[batch, 3 classes, H, W"),
        ({"model": TINY, "loss": {"name": "cross_entropy", "dices": 1}}, 'did you mean "dice"'),
        ({"model": TINY, "loss": "lovasz"}, "cross_entropy"),
    ],
)
def test_a_mistake_in_the_model_or_the_loss_is_named(data, keys, message):
    with pytest.raises(fl.FeedlineError, match=message):
        fl.train(plan_of(data, **keys), workers=0, device="cpu")


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    stages = {"steps": 40, "size": [96, 128], "transforms": ["resize", "flip"]}
    keys = {"task": "segment", "train": str(data), "batch_size": 4, "stages": stages}
    write_plan(folder / "p.yaml", **keys, model=TINY, optimizer={"lr": 0.02}, val_every=99)
    outcome = feedline("train", folder / "p.yaml", "--out", folder / "run", "--workers=0")
    assert (outcome.status, "incomplete" in outcome.err) == (0, False), outcome.err
    return folder / "run"


def test_a_run_learns_and_its_report_shows_its_worst_pictures(run):
    figures = feedline("eval", run, "--json", "--workers=0").lines[0]
    page = (run / "report.html").read_text()
    assert figures["miou"] > 0.7
    assert all(words in page for words in ("Mean IoU", "Confusion", "of the pixels are wrong"))
    assert page.count("<img") == 4 + 5


def test_predict_writes_an_overlay_and_the_mask_that_onnx_gives(data, run, tmp_path):
    photo = data / "val/images/0.png"
    [line] = feedline("predict", run, photo, "--out", tmp_path).lines
    overlay, mask = map(Image.open, line["pictures"])
    assert (overlay.size, mask.size, mask.mode) == ((128, 96), (128, 96), "L")
    assert line["shares"]["red"] == pytest.approx((np.asarray(mask) == 0).mean())
    assert feedline("export", run).status == 0
    images = np.asarray(Image.open(photo)).transpose(2, 0, 1)[None].repeat(3, 0)
    masks, scores = onnxruntime.InferenceSession(run / "model.onnx").run(None, {"images": images})
    assert (masks.dtype, scores.shape) == (np.uint8, (3, 3, 96, 128))
    assert (masks != np.asarray(mask)).mean() < 1e-3


def test_init_check_and_show_need_no_hand_written_plan(real_data, tmp_path):
    plan = tmp_path / "plan.yaml"
    assert feedline("init", real_data / "dubai", "--out", plan).status == 0
    grey = "--set=train.0.rename={9B9B9B: null}"
    report = feedline("check", plan, "--json", grey).lines[0]
    assert (report["task"], report["errors"]) == ("segment", 0)
    assert len(report["sources"][0]["classes"]) == 5
    assert 0.001 < report["sources"][0]["ignored"] < 0.05
    assert feedline("show", plan, "--split=val", "--out", tmp_path / "val.png").status == 0


def test_other_data_keeps_its_own_names_and_otherwise_takes_the_plans(tmp_path):
    values = dict(zip(NAMES, (2, 1, 0), strict=True))
    own, named = write_pairs(tmp_path / "own", names=NAMES[::-1]), write_pairs(tmp_path / "named")
    bare = write_pairs(tmp_path / "bare", names=NAMES[::-1])
    (bare / "classes.txt").unlink()
    model = {"name": BY_COLOUR["name"]}
    plan = plan_of({"path": own, "classes": values}, model=model, stages={"steps": 1, "size": 96})
    fl.train(plan, tmp_path / "run", workers=0)
    for data in (own, named, bare):
        outcome = feedline("eval", tmp_path / "run", "--data", data, "--json", "--workers=0")
        assert outcome.lines[0]["miou"] > 0.95
