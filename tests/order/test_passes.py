from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from feedline.order.hashing import key_of
from feedline.order.passes import BalancedPasses, Passes

LENGTH = 1000


def one_pass(seed, name, number):
    passes = Passes(seed, name, LENGTH)
    return [passes.at(number * LENGTH + index) for index in range(LENGTH)]


def test_passes_seeds_and_names_are_unrelated():
    keys = [(seed, name, number) for seed in (0, 1, 2) for name in "ab" for number in (0, 1, 2)]
    served = [one_pass(*key) for key in keys]
    orders = [np.arange(LENGTH), *(np.array([record for record, _ in each]) for each in served)]
    pairs = list(combinations(orders, 2))
    scores = [np.corrcoef(one, other)[0, 1] * np.sqrt(LENGTH - 1) for one, other in pairs]
    assert stats.kstest(scores, "norm").pvalue > 1e-4
    assert max(map(abs, scores)) < 4.5
    # Unrelated orders agree in one place, and share one pair of neighbours, on average.
    assert max((one == other).sum() for one, other in pairs) < 9
    neighbours = [set((order[:-1] * LENGTH + order[1:]).tolist()) for order in orders]
    assert max(len(one & other) for one, other in combinations(neighbours, 2)) < 9
    sample_keys = [key for each in served for _, key in each]
    assert len(set(sample_keys)) == len(sample_keys)
    assert stats.kstest([key / 2**64 for key in sample_keys], "uniform").pvalue > 1e-4


@given(st.lists(st.integers(0, 4), min_size=1, max_size=60), st.floats(0, 1), st.integers(0, 300))
def test_balance_favours_no_record_within_its_class(labels, balance, served):
    passes = BalancedPasses(0, "a", np.array(labels), balance)
    draws = [passes.at(position) for position in range(served)]
    counts, sizes = Counter(record for record, _ in draws), Counter(labels)
    total = sum(size ** (1 - balance) for size in sizes.values())
    for label, size in sizes.items():
        own = [counts[record] for record, each in enumerate(labels) if each == label]
        assert max(own) - min(own) <= 1
        assert abs(sum(own) - served * size ** (1 - balance) / total) < len(sizes)
    assert len({key for _, key in draws}) == served


@pytest.mark.parametrize(
    ("passes", "shares"),
    [
        (Passes(0, "a", 4), [1, 1, 1, 1]),
        (BalancedPasses(0, "a", np.array([0, 2, 0, 0]), 1), [1, 3, 1, 1]),
    ],
)
def test_a_record_is_picked_as_often_as_it_is_served(passes, shares):
    counts = np.bincount([passes.pick(key_of(number)) for number in range(3000)])
    assert stats.chisquare(counts, 3000 * np.array(shares) / sum(shares)).pvalue > 1e-4
