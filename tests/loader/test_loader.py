import logging
from collections import Counter
from itertools import islice

import numpy as np
import pytest
import torch

import feedline as fl
from tests.loader.tiny_plans import (
    assert_make_up,
    ids_of,
    loader_of,
    plan_of,
    rest_of,
    write_photos,
)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    write_photos(root / "pets/train", cat=6, dog=4)
    write_photos(root / "pets/val", cat=3, dog=2)
    write_photos(root / "farm", cow=2)
    return root


def sources_of(batches):
    return Counter(id_.partition(":")[0] for id_ in ids_of(batches))


def test_a_batch_has_the_documented_fields(root):
    loader = loader_of(root / "pets", {"name": "main", "epochs": 2, "size": [6, 10]})
    batch = loader.batch(4)
    assert (batch.images.dtype, batch.images.shape) == (torch.uint8, (4, 3, 6, 10))
    assert (batch.step, batch.epoch, batch.stage, batch.flags) == (4, 1, "main", {})
    assert batch.labels.dtype == torch.int64
    assert torch.equal(batch.targets, batch.labels)
    for id_, label in zip(batch.ids, batch.labels, strict=True):
        assert id_.startswith(f"pets:train/{loader.classes[label]}/")
    assert (loader.ids(4), loader.step) == (batch.ids, 0)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_stage_switches_everything_on_its_first_step(root, workers):
    late = {"name": "late", "epochs": 2, "size": 6, "batch_size": 3, "mix": {"farm": 1}}
    late |= {"transforms": ["mixup"], "flags": {"l1": True}}
    plan = plan_of([root / "pets", root / "farm"], {"steps": 4}, late)
    with fl.Loader(plan, workers=workers, cache=0) as loader:
        assert (loader.steps, loader.epochs, len(loader)) == (6, 4, 3)
        batches = rest_of(loader)
    assert [batch.epoch for batch in batches] == [0, 0, 0, 1, 2, 3]
    assert [(b.stage, b.images.shape, b.targets.shape, b.flags) for b in batches] == [
        *[("stage0", (4, 3, 8, 8), (4,), {})] * 4,
        *[("late", (3, 3, 6, 6), (3, 3), {"l1": True})] * 2,
    ]
    assert (sources_of(batches[:3]), sources_of(batches[4:])) == (
        {"pets": 10, "farm": 2},
        {"farm": 6},
    )


@pytest.mark.parametrize(
    ("pets", "farm", "mix", "shares", "epoch"),
    [
        ({}, {"repeat": 3}, None, (10, 6), 4),
        ({"holdout": 4}, {}, None, (6, 2), 2),
        ({"repeat": 0.3}, {"repeat": "1/3"}, None, (9, 2), 1),
        ({"weight": 0.1}, {"weight": 0.3, "repeat": 2}, None, (1, 3), 4),
        ({"weight": 1}, {"weight": 0}, None, (1, 0), 3),
        ({"weight": 9}, {"weight": 1}, {"pets": 2, "farm": 5}, (2, 5), 3),
    ],
)
def test_shares_and_epochs_follow_repeat_weight_and_mix(root, pets, farm, mix, shares, epoch):
    train = [{"path": root / "pets"} | pets, {"path": root / "farm"} | farm]
    loader = loader_of(train, {"steps": 99, "mix": mix})
    served = Counter(id_[:4] for step in range(sum(shares)) for id_ in loader.ids(step))
    assert (served["pets"], served["farm"]) == (4 * shares[0], 4 * shares[1])
    assert len(loader) == epoch


def test_full_balance_serves_each_class_equally(root):
    batch = loader_of({"path": root / "pets", "balance": 1}, batch_size=24).batch(0)
    assert batch.labels.bincount().tolist() == [12, 12]


def test_a_sample_looks_the_same_whatever_else_is_in_the_plan(root):
    def pictures(loader):
        batch = loader.batch(0)
        return dict(zip(batch.ids, batch.images, strict=True))

    alone = pictures(loader_of(root / "pets", batch_size=10))
    mixed = pictures(loader_of([root / "farm", root / "pets"], batch_size=12))
    reseeded = pictures(loader_of(root / "pets", batch_size=10, seed=1))
    assert all(image.equal(mixed[id_]) for id_, image in alone.items())
    assert not any(image.equal(reseeded[id_]) for id_, image in alone.items())


@pytest.mark.parametrize("workers", [0, 1])
def test_the_step_counts_batches_handed_over(root, workers):
    plan = plan_of(root / "pets", {"epochs": 1}, {"epochs": 1, "name": "b", "flags": {"x": [1]}})
    with fl.Loader(plan, workers=workers, cache=0) as loader:
        assert [batch.step for batch in islice(loader, 2)] == [0, 1]
        assert (loader.step, loader.epoch, loader.stage, len(loader)) == (2, 0, "stage0", 3)
        assert [batch.step for batch in loader] == [2]
        loader.flags["x"].clear()
        assert (loader.step, loader.epoch, loader.stage, loader.flags) == (3, 1, "b", {"x": [1]})
        assert [batch.step for batch in loader] == [3, 4, 5]
        assert (list(loader), loader.step, loader.epoch) == ([], 6, 2)
        loader.close()
        loader.step = np.int64(1)
        for batch in list(loader):
            assert_make_up([batch], loader.batch(batch.step))
        assert loader.step == 3


@pytest.mark.parametrize("world_size", [1, 3, 7])
def test_validation_serves_each_record_once_and_always_starts_over(root, world_size):
    val = [{"path": root / "pets", "repeat": 5}, {"path": root / "farm", "weight": 2}]
    keys = {"val": val, "val_size": 5, "val_transforms": ["random_resized_crop"]}
    train, stage = [root / "pets", root / "farm"], {"epochs": 1, "flags": {"x": 1}}
    other = loader_of(train, stage, split="val", seed=9, **keys | {"batch_size": 64}).batch(0)
    images, served = dict(zip(other.ids, other.images, strict=True)), []
    for rank in range(world_size):
        plan = plan_of(train, stage, **keys)
        loader = fl.Loader(plan, split="val", workers=0, rank=rank, world_size=world_size)
        next(iter(loader), None)
        batches = list(loader)
        assert len(batches) == len(loader)
        assert all(batch.flags == {} and batch.images.shape[2:] == (5, 5) for batch in batches)
        served += [pair for batch in batches for pair in zip(batch.ids, batch.images, strict=True)]
    assert sorted(id_ for id_, _ in served) == sorted(images)
    assert len(images) == 7
    assert all(image.equal(images[id_]) for id_, image in served)


def test_rank_and_world_size_are_read_at_first_use(root, monkeypatch):
    whole = loader_of(root / "pets").ids(0)
    loader = loader_of(root / "pets")
    per_rank = fl.Loader(range(100), batch_size_per_rank=5, workers=0)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "3")
    assert loader.ids(0) == whole[2:3]
    assert (len(per_rank.batch(0)), len(per_rank)) == (5, 7)


def test_loss_scale_makes_the_mean_over_uneven_ranks_exact():
    stages = [{"steps": 1, "batch_size": 7}, {"steps": 1, "batch_size": 5}]
    whole = fl.Loader(range(50), stages=stages, workers=0)
    ranks = [fl.Loader(range(50), stages=stages, workers=0, rank=r, world_size=3) for r in range(3)]
    for step in (0, 1):
        losses = [next(iter(each)).double().mean().item() * each.loss_scale for each in ranks]
        assert np.mean(losses) == pytest.approx(whole.batch(step).double().mean().item())


def test_without_stages_epochs_never_run_out():
    loader = fl.Loader(range(10), batch_size=4, workers=0)
    loader.step = 3 * 10**9 + 1
    assert (loader.steps, loader.epochs, loader.epoch, len(list(loader))) == (None, None, 10**9, 2)


def test_rank_0_logs_the_sources_and_then_the_ranks_as_it_opens(root, caplog):
    plan = plan_of([root / "pets", root / "farm"], {"epochs": 1}, {"epochs": 1, "batch_size": 6})
    with caplog.at_level(logging.INFO, "feedline"):
        fl.Loader(plan, rank=1, world_size=2)
        loader = fl.Loader(plan, workers=3, world_size=2)
        opening = caplog.messages
        loader.ids(0)
    assert caplog.messages == opening
    assert [line.partition(", opened in")[0] for line in opening] == [
        "Source pets: 10 training and 5 validation records, share 83%",
        "Source farm: 2 training and 0 validation records, share 17%",
        "Ranks: 2, with 3 workers each. Batch size: 4 (2 per rank) then 6 (3 per rank)",
    ]


def test_nothing_is_written_into_the_datasets_folder(root):
    before = sorted(root.rglob("*"))
    with fl.Loader(plan_of(root / "pets"), workers=0, cache="1MB") as loader:
        rest_of(loader)
    assert sorted(root.rglob("*")) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"split": "test"}, 'a loader serves "train" or "val"'),
        ({"workers": -1}, "workers is -1"),
        ({"workers": "2"}, "workers is '2', but must be a whole number"),
        ({"cache": "lots"}, 'such as "8GB"'),
        ({"rank": 2, "world_size": 2}, "must be below world_size"),
        ({"rank": 0, "world_size": 5}, "too few for 5 ranks"),
        ({"batch_size": 8}, "keys of the plan"),
        ({"timeout": 0}, "timeout is 0"),
        ({"data": range(9), "seed": 0.5}, "seed is 0.5"),
        ({"data": range(9), "batch_size": 2, "batch_size_per_rank": 2}, "not both"),
    ],
)
def test_a_wrong_argument_is_a_value_error(root, arguments, message):
    with pytest.raises(ValueError, match=message):
        fl.Loader(**{"data": plan_of(root / "pets")} | arguments)


@pytest.mark.parametrize(
    ("step", "message"), [(-1, "from 0 to 5"), (7, "no step 7"), (1.0, "whole number")]
)
def test_a_step_outside_the_plan_is_refused(root, step, message):
    loader = loader_of(root / "pets")
    for use in (loader.batch, loader.ids, lambda step: setattr(loader, "step", step)):
        with pytest.raises(fl.FeedlineError, match=message):
            use(step)
