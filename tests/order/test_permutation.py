from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from feedline.order.hashing import fold, key_of
from feedline.order.permutation import permute

UNLIKELY = 1e-4  # the keys are fixed, so a test that passes once always does


def test_fold_is_splitmix64():
    # The reference implementation's first outputs from the state 0.
    expected = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]
    assert [fold(0, n) for n in range(3)] == expected


def test_keys_keep_their_parts_apart():
    parts = [(1, 23), (12, 3), (23, 1), ("a", "b"), ("ab",), ("ab", ""), ("\udc80",)]
    assert len({key_of(*each) for each in parts}) == len(parts)


@given(st.integers(1, 700), st.integers(0, 2**64 - 1))
def test_every_key_gives_a_permutation(length, key):
    assert sorted(permute(index, length, key) for index in range(length)) == list(range(length))


def test_a_length_that_no_memory_could_hold_is_permuted():
    values = {permute(index, 10**15, 7) for index in range(1000)}
    assert len(values) == 1000
    assert stats.kstest([value / 10**15 for value in values], "uniform").pvalue > UNLIKELY


def test_all_orders_of_a_few_records_are_equally_likely():
    orders = Counter(tuple(permute(i, 4, key_of(k)) for i in range(4)) for k in range(4800))
    assert len(orders) == 24
    assert stats.chisquare(list(orders.values())).pvalue > UNLIKELY


@pytest.mark.parametrize("length", [65, 81, 200])
def test_each_place_and_each_gap_between_neighbours_is_equally_likely(length):
    keys = [key_of(number) for number in range(4000)]
    first, second, below = (np.array([permute(i, length, k) for k in keys]) for i in (0, 1, 9))
    assert stats.chisquare(np.bincount(first, minlength=length)).pvalue > UNLIKELY
    for other in (second, below):
        gaps = np.bincount((other - first) % length, minlength=length)[1:]
        assert stats.chisquare(gaps).pvalue > UNLIKELY
