"""Runs whose data vanishes or hangs, as the command on one rank and on two."""

import json
import os
import shutil
import signal
import time

import pytest
import torch
import torch.distributed as dist

import feedline as fl
from feedline.report.page import Report
from feedline.storage import retrying
from feedline.system import waiting
from feedline.training.checkpoints import checkpointer
from tests.training import parts
from tests.training.parts import assert_identical, checkpoint_steps, lines, train, weights
from tests.training.processes import PATIENCE, command, run_ranks, start_ranks


def keys_for(data):
    return parts.plan_keys(data, noisy=True, optimizer="adamw", ema=0.9)


def hasty(*arguments):
    """The command, with all of its waits cut short."""
    retrying.RETRY_WAITS, retrying.OUTAGE_WAITS, waiting.NOTICE_AFTER = (), (0.1,), 0.5
    Report.update = lambda self, final: None
    command(*arguments)


def start(count, folder, *options):
    arguments = "train", folder / "plan.yaml", "--out", folder / "run", "--device=cpu", *options
    return start_ranks(count, hasty, *arguments, logs=folder)


def prepare(colours, folder):
    shutil.copytree(colours, folder / "data")
    (folder / "plan.yaml").write_text(json.dumps(keys_for(folder / "data")))
    return folder


@pytest.fixture(scope="module", params=[1, 2], ids=["one rank", "two ranks"])
def count(request):
    return request.param


@pytest.fixture(scope="module")
def whole(colours, count, tmp_path_factory):
    folder = prepare(colours, tmp_path_factory.mktemp("whole"))
    assert [rank.wait() for rank in start(count, folder, "--workers=0")] == [0] * count
    return folder / "run"


class Fault:
    """Takes a file away: the last rank's last of step 2, or of validation."""

    def __init__(self, folder, split, hangs):
        loader = fl.Loader(folder / "plan.yaml", split=split, workers=0)
        self.step = 2 if split == "train" else 3
        name = loader.ids(2 if split == "train" else 0)[-1].partition(":")[2]
        self.file = folder / "data" / name
        self._away = self.file.rename(folder / "away")
        os.mkfifo(self.file) if hangs else self.file.symlink_to("gone")

    def mend(self):
        self.file.unlink()
        self._away.rename(self.file)


def assert_saved_and_resumes(folder, fault, count, whole):
    assert checkpoint_steps(folder / "run")[-1] == fault.step
    fault.mend()
    ranks = start(count, folder, "--workers=0")
    assert [rank.wait() for rank in ranks] == [0] * count, ranks[0].log.read_text()
    assert_identical(weights(folder / "run"), weights(whole))
    assert lines(folder / "run") == lines(whole)


@pytest.mark.parametrize(
    ("split", "hangs", "workers"),
    [("train", False, 1), ("val", False, 0), ("train", True, 0), ("val", True, 1)],
)
def test_data_that_vanishes_or_hangs_costs_no_step_and_is_named_once(
    colours, count, whole, tmp_path, split, hangs, workers
):
    fault = Fault(prepare(colours, tmp_path), split, hangs)
    ranks = start(count, tmp_path, f"--workers={workers}", *["--timeout=3"] * hangs)
    statuses = [rank.wait() for rank in ranks]
    log = "".join(rank.log.read_text() for rank in ranks)
    assert statuses == [2] * count, log
    [error] = [line for line in log.splitlines() if line.startswith("Error: ")]
    assert str(fault.file) in error
    assert ("has hung for 3 s" if hangs else "could not be read") in error
    assert "Traceback" not in log
    assert_saved_and_resumes(tmp_path, fault, count, whole)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_signal_to_any_rank_ends_a_read_that_hangs(colours, count, whole, tmp_path, workers):
    fault = Fault(prepare(colours, tmp_path), "train", hangs=True)
    ranks, deadline = start(count, tmp_path, f"--workers={workers}"), time.monotonic() + PATIENCE
    log = ranks[-1].log
    while not (log.exists() and f"Waiting for {fault.file}" in log.read_text()):
        assert time.monotonic() < deadline
        assert ranks[-1].poll() is None
        time.sleep(0.05)
    os.kill(ranks[0].pid, signal.SIGTERM)
    assert [rank.wait() for rank in ranks] == [143] * count
    assert_saved_and_resumes(tmp_path, fault, count, whole)


def test_the_other_ranks_have_no_traceback_when_one_fails(colours, tmp_path):
    keys = keys_for(colours) | {"task": f"{__name__}:FailsOnRankOne"}
    (tmp_path / "plan.yaml").write_text(json.dumps(keys))
    first, second = start(2, tmp_path, "--workers=0")
    assert (first.wait(), second.wait()) == (2, 1)
    assert "ZeroDivisionError" in second.log.read_text()
    assert "Error: Rank 0 lost another rank" in first.log.read_text()
    assert "Traceback" not in first.log.read_text()


class FailsOnRankOne(parts.TwoCounts):
    def loss(self, model, batch):
        return super().loss(model, batch) if (batch.step, dist.get_rank()) != (4, 1) else 1 / 0


class Failing:
    """A dataset with a bug that shows at its `limit`-th item."""

    def __init__(self, limit):
        self.left = limit

    def __len__(self):
        return 40

    def __getitem__(self, index):
        self.left -= 1
        if self.left < 0:
            raise KeyError("a bug")
        return torch.ones(2), 0


def meet_bugs(out, without_gloo):
    rank = int(os.environ["RANK"])
    if without_gloo:

        def refuse(**_):
            raise RuntimeError("connectFullMesh failed")

        dist.new_group = refuse
    loader = fl.Loader(Failing(6 if rank else 99), batch_size=4, workers=0)
    trainer = fl.Trainer(torch.nn.Linear(2, 2), loader, out=out, device="cpu")
    with pytest.raises(KeyError if rank else fl.FeedlineError, match="a bug"):
        trainer.fit(1)
    assert (loader.step, checkpoint_steps(out)) == (3, [3])
    uneven = [(torch.ones(1, 2), torch.tensor([0]))] * (2 + rank)
    with pytest.raises(fl.FeedlineError, match="At step 2 some ranks' data has ended"):
        fl.Trainer(torch.nn.Linear(2, 2), uneven, device="cpu").fit(1)


@pytest.mark.parametrize("without_gloo", [False, True])
def test_an_error_in_one_ranks_own_dataset_is_raised_after_saving(tmp_path, without_gloo):
    run_ranks(2, meet_bugs, tmp_path / "run", without_gloo, logs=tmp_path)


@pytest.mark.parametrize(("every", "saved"), [(None, [1, 2]), (3, [])])
def test_time_brings_a_checkpoint_unless_steps_are_given(
    colours, tmp_path, monkeypatch, every, saved
):
    monkeypatch.setattr(checkpointer, "SAVE_EVERY", 0)
    monkeypatch.setattr(parts.Watched, "watch", staticmethod(lambda b, _: 1 / (2 - b.step)))
    keys = parts.plan_keys(colours, task=f"{parts.HERE}:Watched", checkpoint_every=every)
    with pytest.raises(ZeroDivisionError):
        train(keys, tmp_path)
    assert checkpoint_steps(tmp_path) == saved
