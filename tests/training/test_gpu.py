import contextlib
import math

import pytest
import torch
import torch.distributed as dist

import feedline as fl
from feedline.loader.loader import builder_of
from feedline.training.run import plan_model
from tests.training import parts
from tests.training.parts import HERE, detect_keys, plan_keys, train, weights
from tests.training.processes import run_ranks

pytestmark = pytest.mark.gpu


@contextlib.contextmanager
def no_waiting():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("micro_batch", [None, 2])
@pytest.mark.parametrize("task", ["classify", "detect", "two counts"])
def test_a_step_never_waits_for_the_device(colours, boxes, task, micro_batch, precision):
    stage = {"epochs": 4, "size": 64}
    flags = {"label_smoothing": 0.1, "class_weights": "balanced"}
    keys = {
        "classify": plan_keys(
            colours, model="resnet18", optimizer="adamw", stages=[stage | {"flags": flags}]
        ),
        "detect": detect_keys(boxes, stages=[stage]),
        "two counts": plan_keys(colours, noisy=True, task=f"{HERE}:TwoCounts", stages=[stage]),
    }[task]
    plan = fl.Plan(**keys, ema=True, clip_grad=1, micro_batch=micro_batch, precision=precision)
    with fl.Loader(plan, workers=2, device="cuda") as loader:
        trainer = fl.Trainer(plan_model(builder_of(loader)).model, loader)
        trainer.train_epoch()  # constants go to the device once
        with no_waiting():
            losses = [trainer.train_epoch()["loss"] for _ in range(3)]
    assert all(map(math.isfinite, losses))


def test_sgd_recovers_from_an_overflow_in_its_first_fp16_step():
    torch.manual_seed(0)
    model, inputs = torch.nn.Linear(4, 1).cuda(), torch.randn(64, 4)
    data = [(inputs, 10 * inputs[:, :1])] * 150
    keys = {"optimizer": "sgd", "lr": 0.02, "loss": torch.nn.MSELoss(), "precision": "fp16"}
    litter = [torch.full((4,), math.nan, device="cuda") for _ in range(4096)]
    del litter  # what an uninitialised momentum would be made of
    trainer = fl.Trainer(model, data, **keys)
    trainer.train_epoch()
    assert trainer.evaluate(data[:1])["loss"] < 0.01


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_run_resumes_on_cuda(colours, tmp_path, monkeypatch, precision):
    keys = plan_keys(colours, noisy=True, task=f"{HERE}:Watched", optimizer="adamw", ema=0.9)
    keys["precision"] = precision
    train(keys, tmp_path / "whole", device="cuda")
    with monkeypatch.context() as patch:
        patch.setattr(parts.Watched, "watch", parts.signal_at(0))
        with pytest.raises(SystemExit, match="143"):
            train(keys, tmp_path / "parts", device="cuda")
    assert 0 < parts.checkpoint_steps(tmp_path / "parts")[-1] < 12
    train(keys, tmp_path / "parts", device="cuda")
    torch.testing.assert_close(
        weights(tmp_path / "parts"), weights(tmp_path / "whole"), rtol=1e-3, atol=1e-4
    )


def test_compiling_changes_nothing_but_rounding(colours, tmp_path):
    for compiled in (False, True):
        keys = plan_keys(colours, compile=compiled, precision="fp32")
        train(keys, tmp_path / str(compiled), device="cuda")
    torch.testing.assert_close(
        weights(tmp_path / "True"), weights(tmp_path / "False"), rtol=1e-2, atol=2e-3
    )


def train_on_one_gpu(keys, out):
    torch.backends.cudnn.allow_tf32 = False
    train(keys, out, device="cuda:0")
    if dist.is_initialized():
        assert dist.get_backend() == "gloo"


def test_two_ranks_share_a_gpu_through_gloo_and_equal_one(colours, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    model = {"name": f"{HERE}:build", "norm": True}
    keys = plan_keys(colours, model=model, sync_bn=True, precision="fp32")
    for count in (1, 2):
        run_ranks(count, train_on_one_gpu, keys, tmp_path / str(count), logs=tmp_path, on_gpu=True)
    torch.testing.assert_close(
        weights(tmp_path / "2"), weights(tmp_path / "1"), rtol=1e-3, atol=1e-4
    )
