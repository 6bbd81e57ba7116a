"""How far some work has got, at a speed that may change."""

from math import log1p, sqrt
from random import Random

from msgspec import Struct


class Progress(Struct, gc=False):
    """Of one task, or of a coupled job as a whole. Work is microseconds at speed 1."""

    work: float  # what was left at `since_us`
    speed: float = 0.0  # 0 until it starts
    since_us: int = 0

    @property
    def due_us(self) -> int:
        """When it ends, if the speed holds."""
        return self.since_us + round(self.work / self.speed)

    def left_at(self, time_us: int) -> float:
        """The work that is left then, if the speed holds."""
        return max(0.0, self.work - max(0, time_us - self.since_us) * self.speed)

    def run_at(self, speed: float, now_us: int) -> int:
        """Go on at this speed from now. Returns the new `due_us`."""
        if self.speed:
            self.work = max(0.0, self.work - (now_us - self.since_us) * self.speed)
        self.speed, self.since_us = speed, now_us
        return now_us + round(self.work / speed)


def run_time_factor(variation: float, seed: int, framework: str, job: str) -> float:
    """Log-normal, with mean 1 and standard deviation `variation`. It depends on nothing that a policy does."""
    variance = log1p(variation**2)
    return Random(f"run time {seed} {framework!r} {job!r}").lognormvariate(-variance / 2, sqrt(variance))
