import threading
import time

import pytest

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
