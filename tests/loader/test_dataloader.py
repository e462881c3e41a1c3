"""A loader in the place of torch's DataLoader."""

import copy
import inspect
import weakref

import pytest
import torch
from torch.utils.data import DataLoader, default_collate, get_worker_info

import feedline as fl
from tests.loader.tiny_plans import write_photos
from tests.loader.toys import Mapped

STAGES = [{"epochs": 2}, {"steps": 7, "batch_size": 8}]  # epochs of 10, 10, 5 and 2 steps


@pytest.mark.parametrize("owner", [lambda loader: loader, lambda loader: loader.sampler])
def test_set_epoch_moves_on_to_an_epochs_first_step_and_never_back(owner):
    loader = fl.Loader(range(40), batch_size=4, stages=STAGES, workers=0)
    loader.step, steps = 3, []
    for epoch in (0, 1, 0, 2, 3, 4, 99):
        owner(loader).set_epoch(epoch)
        steps.append(loader.step)
    assert steps == [3, 10, 10, 20, 25, 27, 27]


def test_set_epoch_does_nothing_in_validation():
    loader = fl.Loader(range(6), batch_size=4, split="val", workers=0)
    loader.set_epoch(3)
    assert (loader.step, torch.cat(list(loader)).tolist()) == (0, list(range(6)))


@pytest.mark.parametrize("epoch", [-1, 1.5, "1", None])
def test_an_epoch_must_be_a_whole_number(epoch):
    with pytest.raises(fl.FeedlineError, match="epoch is"):
        fl.Loader(range(4)).set_epoch(epoch)


def test_zipped_loaders_keep_together_with_set_epoch(caplog):
    long, short = (fl.Loader(range(n), batch_size=4, workers=0) for n in (40, 28))
    for epoch in range(3):
        long.set_epoch(epoch), short.set_epoch(epoch)
        wanted = [(long.batch(10 * epoch + n), short.batch(7 * epoch + n)) for n in range(7)]
        torch.testing.assert_close(list(zip(long, short, strict=False)), wanted)
    assert "set_epoch" not in caplog.text


def test_a_loop_that_goes_on_after_another_is_told_of_set_epoch_once(caplog):
    loader = fl.Loader(range(40), batch_size=4, workers=0)
    loader.step = 2
    assert [len(list(loader)), len(list(loader))] == [8, 10]
    assert "set_epoch" not in caplog.text
    served = [next(iter(loader)) for _ in range(3)]
    torch.testing.assert_close(served, [loader.batch(step) for step in (20, 21, 22)])
    assert caplog.text.count("set_epoch") == 1


def test_the_dataset_and_the_global_batch_size_are_attributes():
    dataset = range(40)
    loader = fl.Loader(dataset, batch_size_per_rank=2, stages=STAGES, rank=1, world_size=2)
    assert loader.dataset is dataset
    assert (loader.batch_size, len(loader.sampler)) == (4, 20)
    loader.set_epoch(2)
    assert loader.batch_size == 8
    assert loader.collate_fn([1, 2]).tolist() == [1, 2]
    assert list(fl.Loader({"a": [1, 2], "b": ([3], 5)}).dataset) == [1, 2, 3]


def test_the_samplers_of_validation_count_every_record_once():
    ranks = [fl.Loader(range(9), batch_size=4, split="val", rank=r, world_size=2) for r in (0, 1)]
    assert [len(loader.sampler) for loader in ranks] == [5, 4]


def test_a_plans_dataset_has_its_records(tmp_path):
    write_photos(tmp_path / "pets", cat=2, dog=1)
    (tmp_path / "plan.yaml").write_text("{task: classify, train: [pets], stages: [{epochs: 1}]}")
    dataset = fl.Loader(tmp_path / "plan.yaml").dataset
    assert [dataset[index].label for index in range(len(dataset))] == [0, 0, 1]


def test_a_program_may_set_the_attributes_itself():
    loader = fl.Loader(range(8), batch_size=4, workers=0)
    loader.dataset, loader.batch_size, loader.sampler = "own", 2, None
    assert (loader.dataset, loader.batch_size, loader.sampler) == ("own", 2, None)
    assert [len(batch) for batch in loader] == [4, 4]


def test_the_attributes_neither_keep_a_loader_alive_nor_stay_with_a_copys_original():
    loader = fl.Loader(range(8), batch_size=4, workers=0)
    loader.sampler.set_epoch(1)
    twin = copy.deepcopy(loader)
    twin.sampler.set_epoch(2)
    assert (loader.step, twin.step) == (2, 4)
    reference = weakref.ref(loader)
    del loader
    assert reference() is None


@pytest.mark.parametrize("name", ["sampler", "batch_sampler"])
def test_asking_a_sampler_for_indices_is_explained(name):
    with pytest.raises(fl.FeedlineError, match="has no indices"):
        list(getattr(fl.Loader(range(8)), name))


def test_num_workers_and_shuffle_are_understood():
    dataset = Mapped(lambda index: (index, get_worker_info().num_workers), 8)
    with fl.Loader(dataset, batch_size=8, num_workers=3, shuffle=True, sampler=None) as loader:
        indices, workers = next(iter(loader))
    assert torch.equal(indices, fl.Loader(range(8), batch_size=8).batch(0))
    assert workers.tolist() == [3] * 8
    assert fl.Loader(range(3), split="val", shuffle=False).batch(0).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"shuffle": False}, 'split="val"'),
        ({"shuffle": True, "split": "val"}, "never shuffles"),
        ({"sampler": range(4)}, "Subset"),
        ({"pin_memory": True}, "device="),
        ({"prefetch_factor": 4}, "`prefetch`"),
        ({"generator": torch.Generator()}, "`seed`"),
        ({"num_workers": -1}, "num_workers is -1"),
        ({"num_workers": 1, "workers": 2}, "not both"),
    ],
)
def test_other_arguments_name_their_counterparts(settings, message):
    with pytest.raises(fl.FeedlineError, match=message):
        fl.Loader(range(4), **settings)


def test_every_argument_of_dataloaders_is_known_and_no_other():
    theirs, ours = (set(inspect.signature(kind).parameters) for kind in (DataLoader, fl.Loader))
    for name in theirs - ours - {"dataset"}:
        with pytest.raises(fl.FeedlineError, match=f"has no `{name}`"):
            fl.Loader(range(4), **{name: True})
    with pytest.raises(TypeError, match="wokers"):
        fl.Loader(range(4), wokers=None)


def test_get_worker_info_describes_the_worker():
    def describe(index):
        info = get_worker_info()
        return info and (info.id, info.num_workers, info.dataset is dataset, info.seed)

    dataset = Mapped(describe)
    with fl.Loader(dataset, batch_size=2, workers=2, collate_fn=set) as loader:
        seen = sorted(set().union(*loader))
        assert loader.batch(0) == {None}
    assert [each[:3] for each in seen] == [(0, 2, True), (1, 2, True)]
    assert seen[0][3] != seen[1][3]


def test_default_collate_in_a_worker_keeps_out_of_dev_shm():
    def collate(items):
        return default_collate(items).is_shared(), get_worker_info().id

    with fl.Loader(torch.ones(8, 2), batch_size=4, workers=1, collate_fn=collate) as loader:
        assert list(loader) == [(False, 0)] * 2
