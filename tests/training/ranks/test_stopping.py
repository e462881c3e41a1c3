"""The command, stopped from outside."""

import contextlib
import json
import signal
import subprocess
import sys
import time

import psutil
import pytest
import torch

from benchmarks.kills import kill_and_compare
from tests.training.parts import checkpoint_steps, plan_keys, train, weights
from tests.training.processes import PATIENCE, command, family, free_port, living, start_ranks


def keys_for(colours, steps):
    stages = [{"steps": steps, "size": 8}]
    return plan_keys(colours, stages=stages, schedule="constant", val_every=10**6)


@pytest.fixture
def arguments(colours, tmp_path):
    """Of a run that goes on until it is stopped."""
    (tmp_path / "plan.yaml").write_text(json.dumps(keys_for(colours, 10**6)))
    return ["train", tmp_path / "plan.yaml", "--out", tmp_path / "run", "--device=cpu"]


@contextlib.contextmanager
def once_training(started, run):
    """Gives all of their processes, of which none may be left in the end."""
    deadline, everyone = time.monotonic() + PATIENCE, []
    try:
        while not checkpoint_steps(run):
            assert all(each.poll() is None for each in started)
            assert time.monotonic() < deadline
            time.sleep(0.01)
        everyone = [process for each in started for process in family(each.pid)]
        yield everyone
        assert not living(everyone)
    finally:
        for process in [*living(everyone), *started]:
            process.kill()


def assert_trained_as_one_rank(colours, run):
    step = checkpoint_steps(run)[-1]
    train(keys_for(colours, step), run.with_name("alone"))
    torch.testing.assert_close(weights(run), weights(run.with_name("alone")), rtol=1e-3, atol=1e-4)
    return step


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGINT])
def test_a_signal_to_every_process_at_once(colours, arguments, tmp_path, number):
    ranks = start_ranks(2, command, *arguments, "--workers=1", logs=tmp_path)
    with once_training(ranks, tmp_path / "run") as everyone:
        assert len(everyone) >= 4
        for process in everyone:
            process.send_signal(number)
        assert [rank.wait() for rank in ranks] == [128 + number] * 2
    step = assert_trained_as_one_rank(colours, tmp_path / "run")
    assert (
        ranks[0]
        .log.read_text()
        .endswith(f"Stopped at step {step}. Run the same command to go on.\n")
    )
    assert ranks[1].log.read_text() == ""
    if number == signal.SIGTERM:
        shorter = [*arguments, f"--set=stages.0.steps={step + 1}", "--workers=0"]
        for _ in ("finishing", "finished"):
            assert [rank.wait() for rank in start_ranks(2, command, *shorter, logs=tmp_path)] == [
                0,
                0,
            ]
            assert checkpoint_steps(tmp_path / "run")[-1] == step + 1


def test_two_launchers_train_together_and_the_death_of_one_stops_both(colours, arguments, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    with (tmp_path / "log").open("w") as log:
        launchers = [
            subprocess.Popen(
                [*torchrun, f"--node-rank={node}", "-m", "feedline", *arguments, "--workers=0"],
                stdout=log,
                stderr=log,
            )
            for node in range(2)
        ]
    with once_training(launchers, tmp_path / "run") as everyone:
        launchers[1].send_signal(signal.SIGUSR1)  # which torchrun neither catches nor passes on
        assert [each.wait(PATIENCE) for each in launchers] == [1, -signal.SIGUSR1]
        psutil.wait_procs(living(everyone), timeout=5)
    step = assert_trained_as_one_rank(colours, tmp_path / "run")
    assert f"Stopped at step {step}." in (tmp_path / "log").read_text()


def test_a_run_that_is_killed_again_and_again_ends_bit_identical(tmp_path):
    outcome = kill_and_compare(tmp_path, kills=3)
    assert (outcome.same_models, outcome.same_metrics) == (True, True)
