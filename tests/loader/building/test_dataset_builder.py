import os
import pickle
import random
from collections import Counter
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, Dataset, IterableDataset, Subset, default_collate
from torchvision import tv_tensors
from torchvision.transforms import v2

import feedline as fl
from tests.loader.tiny_plans import write_photos
from tests.loader.toys import Mapped, Noisy, same

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it asks the internet for news
PIXELS = np.random.default_rng(0).integers(0, 256, (48, 48, 3), np.uint8)


def test_batches_do_not_depend_on_workers_or_ranks():
    alone = fl.Loader(Noisy(), batch_size=7, workers=0)
    ranks = [fl.Loader(Noisy(), batch_size=7, workers=r, rank=r, world_size=3) for r in range(3)]
    for batch, *parts in zip(alone, *ranks, strict=True):
        assert same(batch, {key: torch.cat([part[key] for part in parts]) for key in batch})
    assert [loader.loss_scale for loader in ranks] == [9 / 7, 6 / 7, 6 / 7]


def test_every_generator_sample_pass_and_seed_has_its_own_numbers():
    loaders = [fl.Loader(Noisy(), batch_size=40, seed=seed) for seed in (0, 1)]
    numbers = torch.cat([loader.batch(step)["numbers"] for loader in loaders for step in (0, 1)])
    assert numbers.unique().numel() == 160 * 4
    assert (torch.corrcoef(numbers.T) - torch.eye(4)).abs().max() < 0.3


def test_the_callers_generators_and_threads_are_left_alone():
    def draw():
        return random.random(), np.random.randn(), torch.rand(1).item(), torch.get_num_threads()  # noqa: NPY002

    def after(work):
        random.seed(1), np.random.seed(1), torch.manual_seed(1), draw()  # noqa: NPY002
        work()
        return draw()

    for workers in (0, 1):
        assert after(partial(list, fl.Loader(Noisy(), workers=workers))) == after(list)
    with pytest.raises(fl.FeedlineError, match="only in a dataset"):
        fl.sample_seed()


@pytest.mark.parametrize("workers", [0, 1])
def test_the_callers_autocast_does_not_reach_the_dataset(workers):
    loader = fl.Loader(Mapped(lambda index: torch.eye(2) @ torch.eye(2)), workers=workers)
    with torch.autocast("cpu"):
        assert next(iter(loader)).dtype == torch.float32


def test_repeats_decide_training_and_never_reach_validation():
    datasets = {"a": range(6), "b": (range(100, 104), 3), "c": (range(200, 204), np.float32(0.5))}
    served = Counter(torch.cat(list(fl.Loader(datasets, batch_size=5, workers=0))).tolist())
    assert [served[n] for n in (*range(6), *range(100, 104))] == [1] * 6 + [3] * 4
    assert served.total() == 20
    val = fl.Loader(datasets, batch_size=5, workers=2, split="val")
    for _ in range(2):
        assert torch.cat(list(val)).tolist() == [*range(6), *range(100, 104), *range(200, 204)]


def test_stages_switch_datasets_and_flags_and_end():
    stages = [{"epochs": 2, "mix": {"a": 1}}, {"steps": 1, "mix": {"b": 1}, "flags": {"l1": True}}]
    loader = fl.Loader({"a": [0] * 4, "b": [1] * 4}, batch_size=2, stages=stages, workers=1)
    seen = [(loader.flags, [batch.sum().item() for batch in loader]) for _ in range(loader.epochs)]
    assert seen == [({}, [0, 0]), ({}, [0, 0]), ({"l1": True}, [2])]
    assert list(loader) == []


def test_batch_size_per_rank_waits_for_the_world_size(monkeypatch):
    loader = fl.Loader(range(48), batch_size_per_rank=4, workers=0)
    monkeypatch.setenv("RANK", "2")
    monkeypatch.setenv("WORLD_SIZE", "3")
    whole = fl.Loader(range(48), batch_size=12, rank=0, world_size=1)
    assert [batch.tolist() for batch in loader] == [whole.batch(s)[8:].tolist() for s in range(4)]


def test_validation_has_the_same_numbers_whatever_the_seed_or_batch_size():
    one, other = (
        torch.cat([b["numbers"] for b in fl.Loader(Noisy(), split="val", workers=0, **settings)])
        for settings in ({"batch_size": 7}, {"batch_size": 40, "seed": 3})
    )
    assert torch.equal(one, other)


@pytest.mark.parametrize("workers", [0, 1])
def test_the_default_collation_is_torchs(workers):
    def item(index):
        large = torch.full((3, 64, 64), index)
        return {
            "plain": (large.bfloat16(), large.numpy(), large.permute(1, 2, 0), large > 3),
            "image": tv_tensors.Image(large.byte()),
            "mixed": large.float() if index % 2 else large,
            "small": [index, 0.5, np.float32(2), torch.empty(0, 4)],
        }

    loader = fl.Loader(Mapped(item, 24), batch_size=4, split="val", workers=workers)
    for step, batch in enumerate(loader):
        wanted = default_collate([item(4 * step + n) for n in range(4)])
        torch.testing.assert_close(batch, wanted, rtol=0, atol=0, check_stride=True)
        assert type(batch["image"]) is type(wanted["image"])


def test_items_that_cannot_be_stacked_are_named():
    loader = fl.Loader(Mapped(lambda n: torch.ones(9000 + n)), batch_size=2, split="val", workers=1)
    with pytest.raises(RuntimeError, match=r"(?s)equal size.*collating step 0: data:0, data:1"):
        list(loader)


def _assert_pure_and_varied(dataset):
    with fl.Loader(dataset, batch_size=8, workers=2) as loader:
        batches = [*loader, *loader]
    for step in (3, 0, 2, 1):
        assert torch.equal(batches[step], loader.batch(step))
    assert len(torch.cat(batches).flatten(1).unique(dim=0)) == 32


def test_torchvision_transforms_are_a_function_of_the_sample():
    augment = v2.Compose(
        [v2.RandomResizedCrop(24), v2.ColorJitter(0.3, 0.3), v2.ToImage(), v2.RandomErasing()]
    )
    _assert_pure_and_varied(Mapped(lambda index: augment(Image.fromarray(PIXELS))))


class Augmented(Mapped):
    def __getitem__(self, index):
        return self.function(image=PIXELS)["image"]


@pytest.mark.parametrize("held", ["attribute", "wrapped", "closure", "partial"])
def test_albumentations_transforms_are_a_function_of_the_sample(held):
    import albumentations as a

    colour = a.OneOf([a.GaussNoise(), a.RandomBrightnessContrast(), a.ISONoise()], p=1)
    augment = a.Compose([a.RandomCrop(24, 24), a.Affine(rotate=(-20, 20)), colour])
    datasets = {
        "attribute": Augmented(augment),
        "wrapped": Subset(ConcatDataset([Augmented(augment, 1)] * 300), range(16)),
        "closure": Mapped(lambda index: augment(image=PIXELS)["image"]),
        "partial": Augmented(partial(augment)),
    }
    _assert_pure_and_varied(datasets[held])


def test_the_transforms_of_an_albumentations_pipeline_stay_independent():
    import albumentations as a

    flips = Augmented(a.Compose([a.HorizontalFlip(), a.VerticalFlip()]))
    assert len(fl.Loader(flips, batch_size=64).batch(0).flatten(1).unique(dim=0)) == 4


def test_anything_with_set_random_seed_is_seeded():
    class Own(Mapped):
        def set_random_seed(self, seed):
            self.rng = np.random.default_rng(seed)

        def __getitem__(self, index):
            return self.rng.random(2)

    _assert_pure_and_varied(Own(None))


GENERATORS = {
    "Generator": (lambda: np.random.default_rng(0), lambda rng: rng.random()),
    "Philox": (lambda: np.random.Generator(np.random.Philox(0)), lambda rng: rng.random()),
    "RandomState": (lambda: np.random.RandomState(0), lambda rng: rng.randn()),
    "PCG RandomState": (lambda: np.random.RandomState(np.random.PCG64(0)), lambda rng: rng.randn()),
    "Random": (lambda: random.Random(0), lambda rng: rng.gauss()),
    "torch": (torch.Generator, lambda rng: torch.rand(1, generator=rng).item()),
}
each_generator = pytest.mark.parametrize(("make", "draw"), GENERATORS.values(), ids=GENERATORS)


@each_generator
def test_a_datasets_own_generator_is_seeded_for_each_sample(make, draw):
    rng = make()
    _assert_pure_and_varied(Mapped(lambda index: np.array([draw(rng)])))


@each_generator
def test_a_generator_that_the_program_shares_with_a_dataset_is_left_as_it_was(make, draw):
    rng, twin = make(), make()
    draw(rng), draw(twin)
    fl.Loader(Mapped(lambda index: draw(rng))).batch(0)
    assert [draw(rng) for _ in range(3)] == [draw(twin) for _ in range(3)]


class Drawing(Mapped):
    def __getitem__(self, index):
        return np.array([self.function()])


@pytest.mark.parametrize("make", [np.random.default_rng, random.Random])
def test_generators_are_found_through_wrappers_and_bound_methods(make):
    parts = ConcatDataset([Drawing(make(0).random, 1) for _ in range(300)])
    _assert_pure_and_varied(Subset(parts, np.arange(0, 256, 16)))


def test_generators_that_began_alike_have_numbers_of_their_own():
    rngs = [(make(), draw) for make, draw in GENERATORS.values() for _ in range(2)]
    dataset = Mapped(lambda index: np.array([draw(rng) for rng, draw in rngs]))
    numbers = fl.Loader(dataset, batch_size=400).batch(0)
    assert (torch.corrcoef(numbers.T) - torch.eye(len(rngs))).abs().max() < 0.2


def test_holding_the_global_generators_or_the_systems_changes_nothing():
    dataset = Noisy()
    dataset.held = (random.choice, np.random.rand, torch.default_generator, random.SystemRandom())
    assert same(fl.Loader(dataset).batch(0), fl.Loader(Noisy()).batch(0))


def test_a_spawned_workers_copy_of_a_generator_is_seeded_alike():
    loader = fl.Loader(Drawing(np.random.default_rng(0).random))
    wanted = loader.batch(3)
    assert torch.equal(pickle.loads(pickle.dumps(loader)).batch(3), wanted)


def test_a_collate_fns_own_generator_is_seeded_for_each_batch():
    rng = np.random.default_rng(0)
    with fl.Loader(range(8), batch_size=2, workers=2, collate_fn=lambda _: rng.random()) as loader:
        batches = list(loader)
    assert batches == [loader.batch(step) for step in range(4)]
    assert len(set(batches)) == 4


class Batched:
    def __len__(self):
        return 16

    def __getitems__(self, indices):
        return [torch.rand(1) + 10 * index + 1000 * len(indices) for index in indices]


class TorchBatched(Batched, Dataset):
    pass


@pytest.mark.parametrize("dataset", [Batched(), TorchBatched(), Subset(Batched(), range(16))])
def test_getitems_stands_in_for_getitem_with_one_index_at_a_time(dataset):
    plain = Mapped(lambda index: torch.rand(1) + 10 * index + 1000)
    assert torch.equal(fl.Loader(dataset).batch(1), fl.Loader(plain).batch(1))


def test_getitem_is_preferred_to_getitems():
    class Both(Mapped, Batched):
        pass

    assert fl.Loader(Both(int, 3), split="val").batch(0).tolist() == [0, 1, 2]


@pytest.mark.parametrize("batch", [{"index": [0]}, ([0], [1]), None])
def test_getitems_that_returns_no_list_of_items_is_explained(batch):
    class Collating(Batched):
        def __getitems__(self, indices):
            return batch

    with pytest.raises(fl.FeedlineError, match="one item for each index"):
        fl.Loader(Collating()).batch(0)


class Stream(IterableDataset):
    def __len__(self):
        return 3

    def __iter__(self):
        return iter(range(3))


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (iter([1]), {}, "__len__ and __getitem__"),
        (Stream(), {}, "__len__ and __getitem__"),
        (Noisy, {}, "must be an object"),
        ({}, {}, "no dataset"),
        ({"a": []}, {}, '"a".*empty'),
        ({"a": ([1], 0)}, {}, '"a"'),
        ({"a": [1]}, {"stages": [{"epochs": 1, "mix": {"b": 1}}]}, 'names "b"'),
        ([1], {"stages": [{"epochs": 1, "size": 8}]}, "need a plan"),
        ([1], {"stages": [{"epoch": 1}]}, "epochs"),
    ],
)
def test_mistakes_are_explained(data, settings, message):
    with pytest.raises(fl.FeedlineError, match=message):
        fl.Loader(data, **settings)


def test_a_validation_batch_that_does_not_reach_this_rank_is_none():
    loader = fl.Loader(range(5), split="val", batch_size=4, rank=1, world_size=2, workers=0)
    assert (loader.batch(0).tolist(), loader.batch(1), loader.ids(1)) == ([2, 3], None, [])


@pytest.mark.parametrize("data", [{"a": "data/a"}, {"a": ("data/a", 3)}, {"task": "classify"}])
def test_a_path_or_a_plans_keys_are_not_served_letter_by_letter(data):
    with pytest.raises(fl.FeedlineError, match=r"is text, not a dataset.*fl\.Plan"):
        fl.Loader(data)


def test_stages_are_written_as_in_a_plan():
    name = "e\u0301te\u0301"  # as macOS spells it
    loader = fl.Loader({name: range(4)}, batch_size=2, stages={"epochs": 3, "mix": {name: 1}})
    assert loader.steps == 6


@pytest.mark.parametrize("argument", ["stages", "collate_fn", "device"])
def test_an_argument_of_the_wrong_kind_is_named(argument):
    with pytest.raises(fl.FeedlineError, match=argument):
        fl.Loader(range(4), **{argument: 0.5})


def test_a_repeat_may_be_given_in_a_list():
    assert len(fl.Loader({"a": [range(4), 3]}, batch_size=2)) == 6


def test_an_opened_source_needs_a_collate_fn(tmp_path):
    source = fl.open_source(write_photos(tmp_path / "pets", cat=2, dog=1))
    with pytest.raises(fl.FeedlineError, match="under `train:` in a plan, or give a `collate_fn`"):
        fl.Loader(source)
    loader = fl.Loader(source, split="val", collate_fn=lambda records: [r.label for r in records])
    assert loader.batch(0) == [0, 0, 1]
