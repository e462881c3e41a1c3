"""Several real processes on loopback. Each launch runs many jobs, which the tests then look at."""

import json
import os
import signal
from pathlib import Path

import pytest
import torch
from timm.layers import BatchNormAct2d

import feedline as fl
from feedline.report.page import Report
from feedline.tools.evaluate import evaluate_model
from tests.sources.scene_files import make_scene, write_nerf
from tests.training import parts
from tests.training.parts import HERE, assert_identical, lines, plan_keys, train, weights
from tests.training.processes import run_ranks

EXACT = ["uneven", "micro", "two_counts", "sync_bn", "few"]
TASKS = ["classify", "detect", "own_detector", "inpaint", "views"]


def fused_norm(num_classes):
    model = parts.build(num_classes, norm=True)
    model.insert(2, BatchNormAct2d(4))
    return model


class BrightFinder(torch.nn.Linear):
    """Boxes what is bright, or else the whole picture. All of its scores tie."""

    mean, std = 0, 1

    def __init__(self, num_classes):
        super().__init__(1, 1, bias=False)

    def forward(self, images, targets=None):
        if targets is not None:
            return {"size": self.weight.square().sum()}
        return [self._find(image) for image in images]

    def _find(self, image):
        bright = image.amax(0) > 0.45
        ys, xs = (bright if bright.any() else ~bright).nonzero().T
        box = torch.stack([xs.min(), ys.min(), xs.max() - 2, ys.max()]).float()
        return {"boxes": box.expand(2, 4), "scores": torch.ones(2), "labels": torch.arange(2)}


@pytest.fixture(scope="module")
def plans(colours, boxes, tmp_path_factory):
    scenes = tmp_path_factory.mktemp("scenes")
    for seed in range(3):
        write_nerf(scenes / "nerf", make_scene(4, 16, 16, seed), key=str(seed))
        (scenes / "videos").mkdir(exist_ok=True)
        (scenes / "videos" / str(seed)).symlink_to(scenes / "nerf" / str(seed) / "images")

    def sequences(task, folder, transform):
        stage = {"steps": 2, "size": 16, "transforms": [transform]}
        source = {"path": str(scenes / folder), "holdout": 1}
        return {"task": task, "batch_size": 4, "train": [source], "stages": [stage]}

    weighted = {"epochs": 2, "size": 8, "flags": {"class_weights": [1, 2, 5]}}
    return {
        "uneven": plan_keys(colours, task=f"{HERE}:Watched", ema=0.9),
        "micro": plan_keys(colours, micro_batch=1, clip_grad=0.2, stages=[weighted]),
        "two_counts": plan_keys(colours, task=f"{HERE}:TwoCounts", micro_batch=2),
        "sync_bn": plan_keys(colours, model=f"{__name__}:fused_norm", sync_bn=True),
        "few": plan_keys(colours, train=[{"path": str(colours), "holdout": 1}], val=[]),
        "classify": plan_keys(colours, noisy=True, task=f"{HERE}:Watched", ema=0.9),
        "detect": parts.detect_keys(boxes, micro_batch=1, stages=[{"steps": 2, "size": 64}]),
        "own_detector": parts.detect_keys(boxes, model=f"{__name__}:BrightFinder"),
        "inpaint": sequences("inpaint", "videos", {"clip": {"frames": 3}}),
        "views": sequences("views", "nerf", {"views": {"inputs": 2, "targets": 1, "gap": [2, 3]}}),
    }


def jobs(plans, root, count):
    Report.update = lambda self, final: None  # which takes longer than these runs
    out, rank, ids, found = root / str(count), int(os.environ["RANK"]), [], {}

    def stopped(name, run, who, step, number):
        parts.Watched.watch = parts.signal_at(step if rank == who else -1, number)
        with pytest.raises(SystemExit) as stop:
            train(plans[name], run)
        parts.Watched.watch = parts.signal_at(-1)
        return stop.value.code, parts.checkpoint_steps(run)[-1]

    parts.Watched.watch = staticmethod(
        lambda batch, training: ids.append(batch.ids) if training else None
    )
    found["figures"] = {name: train(plans[name], out / name) for name in EXACT}
    found["ids"] = ids.copy()
    if count == 2:
        found["figures"] |= {name: train(plans[name], out / name) for name in TASKS}
        found["stops"] = [
            stopped("classify", out / "stopped", 1, 1, signal.SIGUSR1),
            stopped("classify", out / "stopped", 1, None, signal.SIGTERM),
            stopped("classify", out / "stopped", 0, 7, signal.SIGINT),
            stopped("uneven", root / "2 then 3", 0, 4, signal.SIGTERM),
        ]
        train(plans["classify"], out / "stopped")
        with pytest.raises(fl.FeedlineError, match="seed was 0"):
            train(plans["classify"] | {"seed": 1}, out / "stopped")
        parts.Watched.watch = staticmethod(
            lambda batch, _: torch.nan if (batch.step, rank) == (4, 1) else 1
        )
        with pytest.raises(fl.FeedlineError) as diverged:
            train(plans["uneven"], out / "diverged")
        found["diverged"] = str(diverged.value)
    if count == 3:
        train(plans["uneven"], root / "2 then 3")
    if count != 2:
        found["again"] = {
            name: evaluate_model(root / "2" / name, workers=0, device="cpu") for name in TASKS
        }
    (out / f"rank{rank}.json").write_text(json.dumps(found))


@pytest.fixture(scope="module")
def root(plans, tmp_path_factory):
    root = tmp_path_factory.mktemp("ranks")
    for count in (2, 1, 3):
        (root / str(count)).mkdir()
        run_ranks(count, jobs, plans, root, count, logs=root / str(count))
    return root


def found(root, count, key):
    """By rank."""
    files = (root / str(count) / f"rank{rank}.json" for rank in range(count))
    return [json.loads(file.read_text())[key] for file in files]


def assert_close_runs(ours: Path, theirs: Path):
    torch.testing.assert_close(weights(ours), weights(theirs), rtol=1e-4, atol=1e-5)
    for line, expected in zip(lines(ours), lines(theirs), strict=True):
        assert (line.pop("kind"), line.pop("stage")) == (
            expected.pop("kind"),
            expected.pop("stage"),
        )
        assert line == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("count", "sizes"), [(2, [4, 3]), (3, [3, 2, 2])])
def test_ranks_slice_the_same_batches(root, count, sizes):
    steps = list(zip(*found(root, count, "ids"), strict=True))
    assert [list(map(len, slices)) for slices in steps] == [sizes] * 12
    joined = [[id_ for each in slices for id_ in each] for slices in steps]
    assert [joined] == found(root, 1, "ids")


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("name", EXACT)
def test_ranks_reach_the_weights_and_figures_of_one(root, name, count):
    assert_close_runs(root / str(count) / name, root / "1" / name)
    first, *others = found(root, count, "figures")
    assert all(other[name] == first[name] for other in others)


def test_ranks_that_get_no_validation_record_take_part(root):
    assert [figures["few"]["samples"] for figures in found(root, 3, "figures")] == [1, 1, 1]


def test_a_run_resumes_on_another_number_of_ranks(root):
    assert_close_runs(root / "2 then 3", root / "1/uneven")


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("task", TASKS)
def test_every_task_trains_on_two_ranks_and_measures_the_same_on_others(root, task, count):
    figures = found(root, 2, "figures")[0][task]
    assert figures["loss"] > 0
    assert task != "own_detector" or 0.1 < figures["ap"] < 0.9
    for again in found(root, count, "again"):
        assert again[task] == pytest.approx(figures, rel=1e-4)


def test_a_signal_to_one_rank_stops_all_at_one_step_and_costs_nothing(root):
    assert found(root, 2, "stops") == [[[138, 2], [143, 3], [130, 8], [143, 5]]] * 2
    assert_identical(weights(root / "2/stopped"), weights(root / "2/classify"))
    assert lines(root / "2/stopped") == lines(root / "2/classify")


def test_one_ranks_loss_that_is_not_finite_stops_all(root):
    first, second = found(root, 2, "diverged")
    assert first == second
    assert "at step 4" in first
    assert ", ".join(found(root, 1, "ids")[0][4]) in first


def test_rank_0_alone_speaks(root):
    assert "Stage finish begins" in (root / "2/rank0.log").read_text()
    assert (root / "2/rank1.log").read_text() == ""
