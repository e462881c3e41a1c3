import multiprocessing
import os
import pickle
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedline.media.cache import SMALLEST, PixelCache
from feedline.order.hashing import key_of
from feedline.system.memory import SharedBlock


def new_cache(size=SMALLEST):
    return PixelCache(SharedBlock(size))


def picture(number, rows=None):
    """Its contents and, by default, its size follow from its number."""
    return np.full((rows or 1 + number % 7 * 9, 40, 3), number % 251, np.uint8)


def fill(cache, numbers):
    for number in numbers:
        cache.put(key_of(number), picture(number, 40))


def held(cache, numbers):
    return [number for number in numbers if cache.get(key_of(number)) is not None]


@pytest.mark.parametrize(
    "array",
    [
        np.arange(7, dtype=np.int64),
        np.arange(120, dtype=np.float32).reshape(2, 3, 4, 5),
        np.arange(60, dtype=np.uint8).reshape(4, 5, 3)[:, ::-2],
    ],
)
def test_an_array_comes_back_as_it_was_and_cannot_be_changed(array):
    cache = new_cache()
    cache.put(1, array)
    found = pickle.loads(pickle.dumps(cache)).get(1)
    np.testing.assert_array_equal(found, array, strict=True)
    assert not found.flags.writeable
    assert cache.get(2) is None


@pytest.mark.skipif(sys.platform != "linux", reason="needs a memfd")
def test_a_large_array_is_intact_beside_its_neighbours_however_it_was_written(monkeypatch):
    cache, rng, write = new_cache(1 << 20), np.random.default_rng(0), os.pwrite
    arrays = {key: rng.integers(0, 256, (99, 101, 3), np.uint8) for key in range(1, 6)}

    def interrupted(descriptor, data, offset):
        monkeypatch.setattr(os, "pwrite", write)
        assert cache.put(3, arrays[3])  # as another worker would, meanwhile
        return write(descriptor, data[:5000], offset)

    def refused(descriptor, data, offset):
        raise OSError

    for key, how in ((1, write), (2, interrupted), (4, refused), (5, write)):
        monkeypatch.setattr(os, "pwrite", how)
        assert cache.put(key, arrays[key])
    assert all(np.array_equal(cache.get(key), array) for key, array in arrays.items())


def test_the_cache_fills_once_and_keeps_what_it_has():
    cache = new_cache()
    cache.begin(1)
    cache.put(key_of("huge"), np.zeros(SMALLEST, np.uint8))
    fill(cache, range(40))
    assert held(cache, ["huge", *range(40)]) == list(range(SMALLEST // picture(0, 40).nbytes))
    assert not cache.has_room(picture(0, 40).nbytes)


def test_what_a_new_stage_has_not_used_makes_way():
    cache = new_cache()
    cache.begin(1)
    fill(cache, range(13))
    cache.begin(2)
    assert held(cache, [3, 8]) == [3, 8]
    fill(cache, range(100, 120))
    cache.begin(1)  # from a worker that lags behind
    fill(cache, range(200, 220))
    assert held(cache, range(300)) == [3, 8, *range(100, 111)]


@given(st.lists(st.tuples(st.sampled_from("ppppggb"), st.integers(1, 60)), min_size=30))
def test_what_was_fetched_stays_intact_until_the_next_stage(actions):
    cache, fetched = new_cache(), {}
    for action, number in actions:
        if action == "b":
            cache.begin(number)
            fetched = {}
        elif action == "p":
            cache.put(key_of(number), picture(number))
        elif (found := cache.get(key_of(number))) is not None:
            fetched[number] = found
        assert all(np.array_equal(array, picture(n)) for n, array in fetched.items())


def churn(cache, seed):
    hits = 0
    for turn, number in enumerate(np.random.default_rng(seed).integers(0, 200, 4000).tolist()):
        cache.begin(1 + turn // 200)
        generation = cache.generation
        if (found := cache.get(key_of(number))) is None:
            cache.put(key_of(number), picture(number))
        else:
            hits += 1
            assert np.array_equal(found, picture(number)) or cache.generation != generation
    assert hits > 200


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_writers_in_several_processes_never_mix_up_their_pixels():
    cache, context = new_cache(4 * SMALLEST), multiprocessing.get_context("fork")
    processes = [context.Process(target=churn, args=(cache, seed)) for seed in range(3)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0, 0]
