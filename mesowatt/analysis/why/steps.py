"""The cause of a wait, as it changes over time."""

from bisect import bisect_right
from collections.abc import Iterator
from math import inf
from typing import NamedTuple


class Cause(NamedTuple):
    code: str
    detail: str = ""
    blockers: tuple[str, ...] = ()


class Stretch(NamedTuple):
    start: float
    end: float
    cause: Cause


NO_ROOM = Cause("resources")


class Steps:
    """A step function, which is None until its first change. Changes come in order of time."""

    __slots__ = ("_sums", "causes", "times")

    def __init__(self) -> None:
        self.times: list[float] = [-inf]
        self.causes: list[Cause | None] = [None]
        self._sums: dict[str, list[float]] | None = None  # by code: its seconds before each step

    def set(self, t: float, cause: Cause | None) -> None:
        if t <= self.times[-1]:
            t = self.times.pop()
            self.causes.pop()
        if cause != self.causes[-1]:
            self.times.append(t)
            self.causes.append(cause)
        self._sums = None

    def between(self, start: float, end: float) -> Iterator[tuple[float, float, Cause | None]]:
        times, at = self.times, bisect_right(self.times, start) - 1
        while start < end:
            stop = min(end, times[at + 1]) if at + 1 < len(times) else end
            yield start, stop, self.causes[at]
            start, at = stop, at + 1

    def seconds_between(self, start: float, end: float) -> Iterator[tuple[str, float]]:
        """`between`, summed by code, at a cost that does not grow with the steps."""
        if self._sums is None:
            self._sums = {cause.code: [0.0] for cause in self.causes if cause}
            for code, sums in self._sums.items():
                for cause, since, until in zip(self.causes, self.times, self.times[1:], strict=False):
                    sums.append(sums[-1] + (until - since if cause and cause.code == code else 0))
        for code in self._sums:
            yield code, self._seconds_before(end, code) - self._seconds_before(start, code)

    def _seconds_before(self, t: float, code: str) -> float:
        assert self._sums
        at = bisect_right(self.times, t) - 1
        cause = self.causes[at]
        return self._sums[code][at] + (t - self.times[at] if cause and cause.code == code else 0)
