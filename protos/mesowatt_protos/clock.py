"""The run's clock, as the master keeps it and as its peers follow it."""

import time
from collections import deque
from collections.abc import Callable

from mesowatt_core.units import SECOND_US

TRUSTED_S = 10.0  # clocks that differ by 100 parts in a million drift 1 ms apart in this long


class Clock:
    """Stands at 0 until it hears a time. It never goes back, and is never behind a time that it has heard.

    A time is old by some unknown delay when it is heard, so of the recent ones, that which puts the clock
    furthest ahead is the best. Forgetting older ones keeps a fast local clock from running away.
    """

    def __init__(self, speed: float = 1.0, read_s: Callable[[], float] = time.perf_counter) -> None:
        self.speed = speed
        self._read_s = read_s
        self._heard: deque[tuple[float, int]] = deque()  # local and run times, the best first
        self._now_us = 0

    @property
    def started(self) -> bool:
        return bool(self._heard)

    def hear(self, time_us: int, speed: float) -> None:
        self.speed = speed
        local_s, heard = self._read_s(), self._heard
        while heard and heard[0][0] < local_s - TRUSTED_S:
            heard.popleft()
        while heard and self._carried_to(local_s, *heard[-1]) <= time_us:
            heard.pop()
        heard.append((local_s, time_us))

    def now_us(self) -> int:
        if self._heard:
            self._now_us = max(self._now_us, self._carried_to(self._read_s(), *self._heard[0]))
        return self._now_us

    def wall_s_until(self, time_us: int) -> float:
        return (time_us - self.now_us()) / (self.speed * SECOND_US)

    def _carried_to(self, local_s: float, then_s: float, then_us: int) -> int:
        return then_us + int((local_s - then_s) * self.speed * SECOND_US)
