import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from feedline.order import folds
from feedline.order.folds import folds_of, parts_of_groups
from feedline.order.hashing import key_of

IDS = np.array([f"{number}.jpg" for number in range(200)])
some_labels = st.lists(st.integers(0, 5), min_size=7, max_size=200).map(np.array)


def keys(groups):
    return np.array([key_of("group", group) for group in groups], np.uint64)


def patients(count=400):
    """From 1 to 60 pictures each, and a class that few of them have."""
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(count), rng.geometric(0.1, count).clip(1, 60))
    is_ill = (rng.random(count) < 0.2)[groups] & (rng.random(len(groups)) < 0.2)
    return keys(groups), is_ill.astype(np.int64)


@given(some_labels, st.integers(2, 7))
def test_folds_differ_by_at_most_one_record_in_all_and_in_each_class(labels, count):
    chosen = folds_of(IDS[: len(labels)], labels, count)
    for members in (chosen, *(chosen[labels == label] for label in set(labels))):
        assert np.ptp(np.bincount(members, minlength=count)) <= 1


@given(some_labels, st.randoms())
def test_neither_the_order_of_records_nor_the_numbers_of_classes_matter(labels, random):
    order = np.array(random.sample(range(len(labels)), len(labels)))
    ids, groups = IDS[: len(labels)], keys(random.randrange(30) for _ in labels)
    others = 5 - labels[order]
    assert (folds_of(ids, labels, 3)[order] == folds_of(ids[order], others, 3)).all()
    parts = parts_of_groups(groups, labels, [1, 1, 1])
    assert (parts[order] == parts_of_groups(groups[order], others, [1, 1, 1])).all()


@given(
    st.lists(st.integers(0, 12), min_size=1), st.lists(st.integers(1, 99), min_size=2, max_size=5)
)
def test_groups_stay_whole_and_no_part_is_empty(groups, shares):
    groups = np.array([*groups, *range(len(shares))])
    parts = parts_of_groups(keys(groups), groups % 3, shares)
    assert len(set(zip(groups, parts, strict=True))) == len(set(groups))
    assert set(parts) == set(range(len(shares)))


def test_a_rare_class_is_spread_evenly_over_uneven_groups():
    groups, labels = patients()
    for shares in ([1] * 5, [9, 1]):
        parts = parts_of_groups(groups, labels, shares)
        for label in (0, 1):
            counts = np.bincount(parts[labels == label])
            assert np.abs(counts - counts.sum() * np.divide(shares, sum(shares))).max() <= 2


def test_very_many_groups_are_bundled_but_never_divided(monkeypatch):
    monkeypatch.setattr(folds, "MOST_GROUPS", 100)
    groups, labels = patients()
    parts = parts_of_groups(groups, labels, [1] * 5)
    assert len(set(zip(groups, parts, strict=True))) == 400
    assert np.ptp(np.bincount(parts)) < 0.02 * len(parts)


def test_folds_never_change():
    """Stored runs resume on them."""
    labels = np.arange(12) % 2
    assert folds_of(IDS[:12], labels, 3).tolist() == [0, 0, 2, 2, 2, 0, 0, 1, 1, 1, 1, 2]
    assert parts_of_groups(keys(np.arange(12) // 2), labels, [1, 1, 1]).tolist() == [
        2,
        2,
        0,
        0,
        1,
        1,
        0,
        0,
        2,
        2,
        1,
        1,
    ]
