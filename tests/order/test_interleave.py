import math

from hypothesis import given
from hypothesis import strategies as st

from feedline.order import interleave
from feedline.order.interleave import Interleave

SHARES = st.lists(st.fractions(0, 9, max_denominator=6), min_size=1, max_size=9).filter(any)


@given(SHARES, st.integers(0, 10**12))
def test_a_count_is_nearer_its_share_than_the_number_of_sources(shares, start):
    mix = Interleave(shares)
    for prefix in [*range(20), *range(start, start + 20)]:
        for count, share in zip(mix.counts(prefix), shares, strict=True):
            assert abs(count - prefix * share / sum(shares)) < sum(map(bool, shares))
            assert share or not count


@given(SHARES, st.integers(0, 10**9))
def test_counts_are_exact_when_every_share_is_whole(shares, rounds):
    mix = Interleave(shares)
    prefix = rounds * sum(mix.shares)
    assert mix.counts(prefix) == [prefix * share / sum(shares) for share in shares]


@given(SHARES, st.integers(0, 10**12))
def test_dealing_positions_one_by_one_gives_the_counts(shares, start):
    mix = Interleave(shares)
    counts = mix.counts(start)
    for position in range(start, start + 50):
        lane, earlier = mix.at(position)
        assert earlier == counts[lane]
        counts[lane] += 1
    assert counts == mix.counts(start + 50)


def test_an_empty_lane_changes_nothing_for_the_others():
    plain, padded = Interleave([3, 1, 2]), Interleave([0, 3, 0, 1, 0, 2])
    assert [2 * plain.at(n)[0] + 1 for n in range(30)] == [padded.at(n)[0] for n in range(30)]


def test_the_common_divisor_of_many_shares_is_found_once(monkeypatch):
    calls = []
    monkeypatch.setattr(interleave, "gcd", lambda *shares: calls.append(1) or math.gcd(*shares))
    assert Interleave([6, 0, 9] * 100).shares == [2, 0, 3] * 100
    assert len(calls) == 1
