"""What a task drew of its agent's energy above idle, divided as the view `job_energy` divides it.

Nobody knows beforehand which tasks will be asked about, and to keep every agent's history would slow every run. A
modelled agent with no curve needs none: each task draws its demand, less its part of any shortfall. A history is kept
only of an agent that is measured, or that has been out of touch and so may have run other tasks than the trace shows.
"""

from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise
from math import inf

from mesowatt_core import events


class Shares:
    """Of one agent. The arrays hold threes: from when, until when, and how much."""

    __slots__ = ("draws", "kept_from", "shortfalls", "spec", "tasks")

    def __init__(self, spec: events.AgentRegistered) -> None:
        self.spec = spec
        self.kept_from = inf
        self.shortfalls = array("d")  # before `kept_from`: the share of their demand that its tasks lacked
        self.draws = array("d")  # these two: after it
        self.tasks = array("d")

    def weight(self, task: events.TaskLaunched) -> float:
        if task.demand is not None:
            return task.demand
        spec, table = self.spec, self.spec.device_power
        per_gpu = table.get("gpu_max_watts", 0) - table.get("gpu_idle_watts", 0)
        for_cpus = (spec.cpus if spec.watts is None else spec.watts) - spec.gpus * per_gpu
        return (for_cpus * task.cpus / spec.cpus if spec.cpus else 0) + sum(task.gpu_shares) * per_gpu

    def note_draw(self, line: events.Power, watts: float, until: float) -> None:
        above_idle = max(0, watts - self.spec.idle_watts)
        if self.kept_from < inf:
            self.draws.extend((line.at, until, above_idle))
        elif line.demand:
            self.shortfalls.extend((line.at, until, 1 - above_idle / line.demand))

    def is_known_from(self, t: float) -> bool:
        return self.kept_from <= t or not (self.spec.power_curve or self.spec.device_power)

    def joules_by(self) -> Callable[[float], float]:
        """What a task of weight 1 would have drawn up to each time."""
        lacked = _integral(list(threes(self.shortfalls)))
        divided = _integral(list(self._divided()))
        return lambda t: min(t, self.kept_from) - lacked(t) + divided(t)

    def _divided(self) -> Iterator[tuple[float, float, float]]:
        changes: dict[float, list[int]] = defaultdict(lambda: [0, 0])  # in millionths, which add up exactly
        for column, flat in enumerate((self.draws, self.tasks)):
            for since, until, amount in threes(flat):
                changes[since][column] += round(amount * 1e6)
                changes[until][column] -= round(amount * 1e6)
        watts = weight = 0
        for since, until in pairwise(sorted(changes)):
            watts, weight = watts + changes[since][0], weight + changes[since][1]
            if watts and weight:
                yield since, until, watts / weight


def threes(flat: "array[float]") -> Iterator[tuple[float, float, float]]:
    return zip(flat[::3], flat[1::3], flat[2::3], strict=True)


def _integral(steps: list[tuple[float, float, float]]) -> Callable[[float], float]:
    starts = [since for since, _, _ in steps]
    before = [0.0, *accumulate((until - since) * level for since, until, level in steps)]

    def up_to(t: float) -> float:
        if (at := bisect_right(starts, t) - 1) < 0:
            return 0.0
        since, until, level = steps[at]
        return before[at] + level * (min(t, until) - since)

    return up_to
