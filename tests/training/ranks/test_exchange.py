"""Freezing, thawing and unused parameters on two real ranks."""

import os
import signal

import pytest
import torch

from feedline.report.page import Report
from tests.tasks.value_sets import keys_of
from tests.training import parts
from tests.training.parts import assert_identical, lines, thawing_keys, train, weights
from tests.training.processes import run_ranks


@pytest.fixture(scope="module")
def plans(colours):
    gaps = thawing_keys(colours, gaps=True) | {"batch_size": 4}
    return {
        "thawing": thawing_keys(colours),
        "gaps": gaps | {"clip_grad": 0.5},
        "micro": gaps | {"micro_batch": 1},
        "sync_bn": thawing_keys(colours, norm=True) | {"sync_bn": True},
        "multilabel": keys_of("multilabel", loss="focal", batch_size=15),
        "regress": keys_of("regress", batch_size=15),
        "norm": thawing_keys(colours, norm=True),
    }


def jobs(plans, root):
    Report.update = lambda self, final: None  # which takes longer than these runs
    for name, keys in plans.items():
        train(keys, root / name)
    for step in (1, 2, 3, 5):  # each run stops after that step
        parts.Watched.watch = parts.signal_at(
            step if os.environ["RANK"] == "1" else -1, signal.SIGTERM
        )
        with pytest.raises(SystemExit):
            train(plans["norm"], root / "stopped")
    train(plans["norm"], root / "stopped")


@pytest.fixture(scope="module")
def two(plans, tmp_path_factory):
    root = tmp_path_factory.mktemp("two")
    run_ranks(2, jobs, plans, root, logs=root)
    return root


@pytest.mark.parametrize("name", ["thawing", "gaps", "micro", "sync_bn", "multilabel", "regress"])
def test_two_ranks_give_the_weights_and_figures_of_one(plans, two, tmp_path, name):
    figures = train(plans[name], tmp_path)
    torch.testing.assert_close(weights(two / name), weights(tmp_path), rtol=1e-4, atol=1e-6)
    line = lines(two / name, "val")[-1]
    assert {figure: line[figure] for figure in figures} == pytest.approx(figures, rel=1e-3)


def test_those_batches_leave_a_layer_unused_on_no_rank_on_one_and_on_both(plans, monkeypatch):
    seen = set()

    def watch(batch, training):
        images = parts.Watched.inputs(torch.nn.Identity(), batch.images)
        if training:
            seen.add(int(parts.is_red(images).view(2, -1).any(1).sum()))

    monkeypatch.setattr(parts.Watched, "watch", staticmethod(watch))
    train(plans["gaps"])
    assert seen == {0, 1, 2}


def test_a_run_stopped_at_and_around_the_changes_ends_the_same(two):
    assert_identical(weights(two / "stopped"), weights(two / "norm"))
