"""Step functions of time, kept as a list of rising times and a list of the values from each."""

from bisect import bisect_left
from typing import TypeVar

Value = TypeVar("Value")


def step_at(times: list[int], values: list[Value], time_us: int) -> int:
    """The index of the step that begins then, which is split off if need be. The time must lie within `times`."""
    at = bisect_left(times, time_us)
    if times[at] != time_us:
        times.insert(at, time_us)
        values.insert(at, values[at - 1])
    return at
