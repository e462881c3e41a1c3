import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from feedline.order.holdout import held_out

IDS = [f"{number}.jpg" for number in range(200)]


@given(st.lists(st.integers(0, 5), min_size=2, max_size=200), st.data())
def test_a_holdout_has_its_size_and_is_spread_over_the_classes(labels, data):
    labels = np.array(labels)
    sizes = np.bincount(labels)
    count = data.draw(st.integers(0, len(labels) - np.count_nonzero(sizes)))
    mask = held_out(IDS[: len(labels)], labels, count)
    held = np.bincount(labels[mask], minlength=len(sizes))
    assert mask.sum() == count
    assert set(labels[~mask]) == set(labels)
    assert np.abs(held - sizes * count / len(labels)).max() <= np.count_nonzero(sizes)


def test_equal_classes_give_equally():
    labels = np.arange(200) % 4
    assert np.bincount(labels[held_out(IDS, labels, 20)]).tolist() == [5, 5, 5, 5]


def test_a_holdout_goes_by_ids_and_so_survives_new_records():
    def chosen(ids, count):
        return set(np.array(ids)[held_out(ids, None, count)])

    assert chosen(IDS, 20) == chosen(IDS[::-1], 20)
    assert chosen(IDS, 20) < chosen(IDS, 30)
    assert chosen(IDS, 20) & set(IDS[:150]) <= chosen(IDS[:150], 20)
