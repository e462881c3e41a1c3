from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from feedline.order import passes
from feedline.order.hashing import key_of
from feedline.order.passes import Passes
from feedline.order.stream import TrainingStream, ValidationStream, rank_slice
from feedline.order.timeline import Length, Timeline


def stream_of(sizes, stages, seed=0):
    """Each stage is (batch size, steps, shares)."""
    sources = [Passes(seed, f"source{number}", size) for number, size in enumerate(sizes)]
    lengths = [Length(Fraction(sum(sizes)), batch, steps=steps) for batch, steps, _ in stages]
    return TrainingStream(sources, Timeline(lengths), [shares for _, _, shares in stages])


@st.composite
def streams(draw, most_records, most_steps):
    sizes = draw(st.lists(st.integers(1, most_records), min_size=1, max_size=4))
    shares = st.lists(st.integers(0, 7), min_size=len(sizes), max_size=len(sizes)).filter(any)
    stage = st.tuples(st.integers(1, 24), st.integers(1, most_steps), shares)
    return stream_of(sizes, draw(st.lists(stage, min_size=1, max_size=4)), draw(st.integers()))


@given(streams(10**9, 10**8), st.integers(1, 24), st.data())
def test_the_ranks_slices_make_up_the_batch_at_any_step(stream, world_size, data):
    step = data.draw(st.integers(0, stream.timeline.steps - 1))
    whole = stream.draws(step)
    assert len(whole) == stream.timeline.span(step).batch_size
    assert [d for rank in range(world_size) for d in stream.draws(step, rank, world_size)] == whole


@given(streams(100, 12))
def test_no_record_is_ever_served_twice_more_than_another(stream):
    counts = [np.zeros(source.length, int) for source in stream.sources]
    keys = []
    for step in range(stream.timeline.steps):
        assert stream.served(step) == [each.sum() for each in counts]
        for source, record, key in stream.draws(step):
            counts[source][record] += 1
            keys.append(key)
        assert all(np.ptp(each) <= 1 for each in counts)
    assert len(set(keys)) == len(keys)


@given(streams(10**9, 10**8), st.data())
def test_a_source_carries_on_where_it_stood_however_far_in(stream, data):
    firsts = [span.first_step for span in stream.timeline.spans]
    step = data.draw(st.sampled_from(firsts) | st.integers(0, stream.timeline.steps - 1))
    served = stream.served(step)
    for source, record, key in stream.draws(step):
        assert (record, key) == stream.sources[source].at(served[source])
        served[source] += 1
    assert served == stream.served(step + 1)


@pytest.mark.parametrize("step", [1, 10_000_000])
def test_any_step_takes_one_look_at_a_permutation_per_sample(step, monkeypatch):
    looks, permute = [], passes.permute
    monkeypatch.setattr(passes, "permute", lambda *args: looks.append(args) or permute(*args))
    stream_of([10**6, 77], [(8, 9_000_000, [1, 2]), (8, 9_000_000, [3, 1])]).draws(step)
    assert len(looks) == 8


def test_the_first_slices_are_the_longer_ones():
    slices = [rank_slice(10, rank, 4) for rank in range(4)]
    assert slices == [range(3), range(3, 6), range(6, 8), range(8, 10)]


def test_partners_follow_the_stages_mixture():
    stream = stream_of([2, 50, 3], [(4, 1, [1, 1, 1]), (4, 1, [2, 0, 9])])
    partners = [stream.partner(1, key_of(number)) for number in range(2200)]
    counts = np.bincount([source + record for source, record, _ in partners])
    assert stats.chisquare(counts, [200, 200, 600, 600, 600]).pvalue > 1e-4


@given(st.lists(st.integers(1, 30), min_size=1, max_size=3), st.integers(1, 9), st.integers(1, 12))
def test_validation_serves_each_record_once_on_any_number_of_ranks(sizes, batch_size, world_size):
    stream = ValidationStream(sizes, batch_size)
    batches = [
        stream.draws(step, rank, world_size)
        for rank in range(world_size)
        for step in stream.steps(rank, world_size)
    ]
    assert all(batches)
    served = sorted(draw[:2] for batch in batches for draw in batch)
    assert served == [(source, n) for source, size in enumerate(sizes) for n in range(size)]
