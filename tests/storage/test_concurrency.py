import sys
import threading
import time
from itertools import count

import pytest

from feedline.storage import concurrency
from feedline.storage.concurrency import WaitMeter, concurrently


def test_calls_that_wait_are_made_many_at_once_and_answered_in_order():
    meeting = threading.Barrier(4, timeout=20)

    def work(number):
        time.sleep(0.005)
        if 40 <= number < 44:
            meeting.wait()
        return number

    assert list(concurrently(work, range(60), threads=8)) == list(range(60))


def test_an_error_comes_in_its_turn_and_endless_items_are_not_used_up():
    def work(number):
        time.sleep(0.005)
        return 1 / (30 - number)

    items, results = iter(range(10**9)), []
    with pytest.raises(ZeroDivisionError):
        results.extend(concurrently(work, items, threads=4))
    assert len(results) == 30
    assert next(items) < 50


def test_a_few_long_waits_among_quick_calls_are_not_a_slow_disk():
    meter = WaitMeter()
    assert not any(meter.is_slow(0.5 if call % 50 == 0 else 2e-5) for call in range(1000))
    assert any(meter.is_slow(0.001) for _ in range(20))


@pytest.mark.parametrize(
    ("blocked", "preempted", "is_slow"), [(0, 1, False), (1, 1, True), (1, 0, True), (0, 0, True)]
)
def test_waiting_for_a_core_is_not_a_slow_disk(monkeypatch, blocked, preempted, is_slow):
    blocks, preemptions = count(0, blocked), count(0, preempted)
    monkeypatch.setattr(concurrency, "_switches", lambda: (next(blocks), next(preemptions)))

    def work(_):
        time.sleep(0.005)
        return threading.current_thread() is not threading.main_thread()

    assert any(concurrently(work, range(12))) == is_slow


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts a thread's switches")
def test_a_call_that_blocks_counts_in_full():
    stopwatch = concurrency.Stopwatch()
    time.sleep(0.005)
    assert stopwatch.seconds() >= 0.005
