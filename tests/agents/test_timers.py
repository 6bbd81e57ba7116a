from random import Random

from mesowatt_agents.timers import Timed, Timers


def due(timers):
    """The next time, and whose timers go off then."""
    due_us = timers.next_us()
    return due_us, [subject for subject in dict.fromkeys(timers.pop()) if subject.due_us == due_us]


def test_timers_of_one_time_go_off_in_the_order_that_they_were_set():
    timers, (first, second, moved, cancelled) = Timers(), [Timed() for _ in range(4)]
    for subject, due_us in [(cancelled, 1), (moved, 2), (first, 5), (second, 5), (moved, 9)]:
        timers.add(subject, due_us)
    cancelled.due_us = None
    assert due(timers) == (5, [first, second])
    assert due(timers) == (9, [moved])
    assert timers.next_us() is None


def test_timers_that_keep_moving_do_not_pile_up():
    random, timers, subjects = Random(0), Timers(), [Timed() for _ in range(10)]
    for _ in range(2000):
        for subject in subjects:
            timers.add(subject, random.randrange(10**9))
    assert len(timers.times_us) < 2000
    expected = [(subject.due_us, [subject]) for subject in sorted(subjects, key=lambda each: each.due_us)]
    assert [due(timers) for _ in subjects] == expected
    assert timers.next_us() is None
