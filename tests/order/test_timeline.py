from fractions import Fraction

from feedline.order.timeline import Length, Timeline


def test_each_stage_begins_an_epoch_and_both_count_through_the_plan():
    ten = Fraction(10)
    timeline = Timeline([Length(ten, 4, epochs=2), Length(ten, 5, steps=3), Length(ten, 64, 1)])
    assert (timeline.steps, timeline.epochs) == (10, 5)
    assert [timeline.stage(step) for step in range(11)] == [0, 0, 0, 0, 0, 0, 1, 1, 1, 2, 2]
    assert [timeline.epoch(step) for step in range(11)] == [0, 0, 0, 1, 1, 1, 2, 2, 3, 4, 5]
    ranges = [list(timeline.epoch_range(step)) for step in (4, 6, 8, 9, 10)]
    assert ranges == [[3, 4, 5], [6, 7], [8], [9], []]


def test_a_stage_without_a_length_never_ends():
    timeline = Timeline([Length(Fraction(21, 2), 5)])
    assert (timeline.steps, timeline.epochs) == (None, None)
    assert timeline.epoch(3 * 10**12 + 2) == 10**12
    assert not timeline.has(-1)
