import signal

import pytest

from feedline.system.signals import StopRequest


def test_the_first_signal_counts_and_only_a_later_ctrl_c_interrupts(monkeypatch):
    stop, now = StopRequest(), [0]
    monkeypatch.setattr("feedline.system.signals.time.monotonic", lambda: now[0])
    with stop.listening():
        for number in (signal.SIGINT, signal.SIGINT, signal.SIGTERM):
            signal.raise_signal(number)
        now[0] = 3
        signal.raise_signal(signal.SIGTERM)
        assert stop.signal == signal.SIGINT
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
