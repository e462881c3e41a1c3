"""Same batch, always; nothing dropped, nothing favoured; instant resume."""

import contextlib
import json
from collections import Counter
from hashlib import sha256

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import feedline as fl
from feedline.loader.loader import builder_of
from feedline.media.cache import SMALLEST
from tests.loader.tiny_plans import assert_make_up, ids_of, plan_of, rest_of, write_photos

pytestmark = pytest.mark.filterwarnings("ignore::feedline.errors.LeakWarning")

TRANSFORMS = [
    "random_resized_crop",
    "flip",
    "resize",
    "center_crop",
    "letterbox",
    "mixup",
    "cutmix",
]
TRANSFORMS += ["color_jitter", "hsv", "random_erase", "trivial_augment", f"{__name__}:speckle"]


def speckle(record, rng):
    import random

    import torch

    record.image[0, 0] = rng.integers(256), random.randrange(256), int(torch.randint(256, ()))
    return record


class Numbered:
    """Each item is its id, and the seed that it was made with."""

    def __init__(self, name, length):
        self.name, self.length, self.reads = name, length, 0

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        self.reads += 1
        return f"{self.name}:{index}", fl.sample_seed()


@st.composite
def mixtures(draw, most_records, most_steps):
    """The arguments of a loader over datasets."""
    sizes = draw(st.lists(st.integers(1, most_records), min_size=1, max_size=3))
    repeats = st.sampled_from([1, 3, 0.5])
    data = {n: (Numbered(n, size), draw(repeats)) for n, size in zip("abc", sizes, strict=False)}
    mix = st.dictionaries(st.sampled_from(list(data)), st.sampled_from([1, 2, 0.1]), min_size=1)
    stage = st.fixed_dictionaries(
        {"steps": st.integers(1, most_steps)},
        optional={"mix": mix, "batch_size": st.integers(4, 9)},
    )
    stages, seed = draw(st.lists(stage, min_size=1, max_size=3)), draw(st.integers(0, 2**70))
    return {"data": data, "stages": stages, "seed": seed, "batch_size": 6, "collate_fn": list}


@given(mixtures(10**9, 10**8), st.integers(1, 4), st.data())
def test_ranks_resume_far_into_any_mixture_and_read_one_batch_only(arguments, world_size, data):
    whole = fl.Loader(**arguments, workers=0)
    whole.step = step = data.draw(st.integers(0, whole.steps - 1))
    state, items = json.loads(json.dumps(whole.state_dict())), []
    for rank in range(world_size):
        loader = fl.Loader(**arguments, workers=0, rank=rank, world_size=world_size)
        loader.load_state_dict(state)
        assert loader.state_dict() == state
        items += next(iter(loader))
    assert sum(dataset.reads for dataset, _ in arguments["data"].values()) == len(items)
    assert items == whole.batch(step)
    assert [id_ for id_, _ in items] == whole.ids(step)


@given(mixtures(80, 12))
def test_records_of_a_source_are_served_equally_often_at_every_step(arguments):
    loader, served = fl.Loader(**arguments, workers=0), Counter()
    for step in range(loader.steps):
        served.update(loader.ids(step))
        for name, (dataset, _) in arguments["data"].items():
            counts = [served[f"{name}:{index}"] for index in range(len(dataset))]
            assert max(counts) - min(counts) <= 1


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Two sources, each with a file that cannot be decoded."""
    root = tmp_path_factory.mktemp("photos")
    write_photos(root / "pets", cat=9, dog=4)
    write_photos(root / "farm", cow=5, dog=2)
    (root / "pets/cat/3.jpg").write_bytes((root / "pets/cat/3.jpg").read_bytes()[:-60])
    (root / "farm/cow/1.jpg").write_text("<html>Not found</html>")
    return root


STAGES = st.fixed_dictionaries(
    {
        "steps": st.integers(1, 3),
        "size": st.sampled_from([5, 16, [12, 40], {"min": 8, "max": 24, "step": 8, "every": 1}]),
        "transforms": st.lists(st.sampled_from(TRANSFORMS), min_size=1, max_size=4),
    },
    optional={"mix": st.just({"farm": 2, "pets": 1}), "batch_size": st.integers(3, 7)},
)


@settings(max_examples=25)
@given(
    stages=st.lists(STAGES, min_size=1, max_size=2),
    seed=st.integers(0, 99),
    balance=st.sampled_from([0, 0.5]),
    ranks=st.sampled_from([[0], [2], [0, 0, 0], [1, 0]]),
    cache=st.sampled_from([SMALLEST, "4MB", 0]),
    resume=st.floats(0, 0.99),
)
def test_pixels_do_not_depend_on_workers_ranks_cache_or_resuming(
    photos, stages, seed, balance, ranks, cache, resume
):
    train = [{"path": photos / "pets", "balance": balance}, photos / "farm"]
    plan = plan_of(train, *stages, seed=seed)
    with fl.Loader(plan, workers=0, cache=0) as plain:
        expected = rest_of(plain)
        assert [plain.ids(batch.step) for batch in expected] == [each.ids for each in expected]
        plain.step = start = int(resume * plain.steps)
        state = plain.state_dict()
    with contextlib.ExitStack() as stack:
        loaders = [
            stack.enter_context(
                fl.Loader(plan, workers=workers, cache=cache, rank=rank, world_size=len(ranks))
            )
            for rank, workers in enumerate(ranks)
        ]
        for _ in ("cold", "warm"):
            for loader in loaders:
                loader.load_state_dict(state)
            for whole, *slices in zip(expected[start:], *map(rest_of, loaders), strict=True):
                assert_make_up(slices, whole)


@pytest.mark.parametrize("cache", [0, "4MB"])
def test_an_edited_file_is_not_served_from_an_earlier_loaders_cache(tmp_path, cache):
    plan = plan_of(write_photos(tmp_path / "pets", cat=4))
    with fl.Loader(plan, workers=0, cache=cache) as first:
        before = first.batch(0)
        (tmp_path / "pets/cat/0.jpg").write_bytes((tmp_path / "pets/cat/1.jpg").read_bytes())
        meanwhile, after = first.batch(0), fl.Loader(plan, workers=0, cache=cache).batch(0)
    assert not before.images.equal(after.images)
    assert_make_up([after], fl.Loader(plan, workers=0, cache=0).batch(0))
    assert_make_up([meanwhile], before if cache else after)  # a cached sample asks the disk nothing


# What follows is the order of every release. If one of these tests fails, mend the code.


def digest(value):
    return sha256(json.dumps(value).encode()).hexdigest()[:16]


def test_the_order_of_datasets_never_changes():
    data = {"real": Numbered("real", 1_281_167), "synthetic": (Numbered("synthetic", 50), 3)}
    stages = [{"epochs": 2}, {"steps": 10**7, "mix": {"real": 0.7, "synthetic": 0.3}}]
    loader = fl.Loader(data, batch_size=4, seed=42, stages=stages, workers=0, collate_fn=list)
    assert loader.batch(0) == [
        ("real:1280555", 3847570570),
        ("real:969311", 346971049),
        ("real:1141877", 2980859400),
        ("real:550860", 886162041),
    ]
    assert loader.ids(10**7) == ["real:1056381", "synthetic:16", "real:356911", "real:1155611"]
    assert (
        digest([loader.batch(step) for step in range(0, loader.steps, 99_991)])
        == "f26b390a75e03e33"
    )
    lone = fl.Loader(range(10), batch_size=10, workers=0)
    assert [lone.batch(step).tolist() for step in (0, 1)] == [
        [5, 6, 4, 2, 1, 3, 9, 0, 7, 8],
        [9, 8, 0, 4, 2, 7, 5, 6, 1, 3],
    ]


def test_the_order_of_a_plan_never_changes(photos):
    train = [
        {"path": photos / "pets", "balance": 0.5, "holdout": 3},
        {"path": photos / "farm", "repeat": 1.5},
    ]
    late = {"steps": 40, "mix": {"pets": 1, "farm": 3}, "batch_size": 5}
    plan = plan_of(train, {"epochs": 3}, late, seed=7)
    assert ids_of(fl.Loader(plan, split="val", workers=0)) == ["pets:cat/0.jpg", "pets:dog/3.jpg"]
    loader = fl.Loader(plan, workers=0)
    assert loader.ids(0) == ["farm:dog/0.jpg", "pets:cat/1.jpg", "farm:cow/2.jpg", "pets:dog/1.jpg"]
    ids = [id_ for step in range(loader.steps) for id_ in loader.ids(step)]
    builder = builder_of(loader)
    drawn = [
        builder.id(*draw[:2]) for step in range(loader.steps) for draw in builder.stream.draws(step)
    ]
    replacements = [id_ for id_, own in zip(ids, drawn, strict=True) if own == "farm:cow/1.jpg"]
    assert replacements[:3] == ["farm:cow/3.jpg", "farm:cow/4.jpg", "farm:cow/0.jpg"]
    assert digest(ids) == "613934d0a6db799e"
    assert digest([builder.stream.partner(1, key)[:2] for key in range(99)]) == "51cf749669ba1305"
