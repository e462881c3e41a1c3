from math import inf

from feedline.report.history import History, Spike
from tests.report.runs import train_line, write_log


def test_a_spike_stands_out_from_its_own_stage_and_time(tmp_path):
    lines = [
        train_line(9, 8, worst=20),  # a run begins high
        train_line(19, 4, worst=6),
        *(train_line(step, 1) for step in range(29, 80, 10)),
        train_line(89, 1.2, worst=3),
        train_line(99, 5, worst=5.5, stage="with another term"),
        train_line(109, None, stage="with another term"),
    ]
    write_log(tmp_path, lines)
    history = History(tmp_path)
    assert history.spikes(9) == [Spike(106, inf, 5), Spike(86, 3, 1), Spike(96, 5.5, 5)]
    assert history.stages() == [(0, "first"), (90, "with another term")]
