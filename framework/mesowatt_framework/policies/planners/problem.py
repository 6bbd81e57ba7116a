"""The problem that planners solve, and the plans that they give. Times are microseconds."""

from bisect import bisect_left, insort
from collections.abc import Iterable, Sequence
from math import inf
from typing import NamedTuple


class Way(NamedTuple):
    """One way to run a task: on so many cores, or with 0 cores on one GPU."""

    cores: int
    time: int
    shape: int | None = None  # which of its job's shapes this is

    @property
    def work(self) -> int:
        return self.cores * self.time


Listing = list[tuple[Way, int]]
"""Tasks, by their numbers, each with the way that it is to run."""


class Moldable:
    """A task, which has at least one way."""

    def __init__(self, ways: Iterable[Way]) -> None:
        quickest: dict[int, Way] = {}
        for way in sorted(ways, key=lambda way: way[:2]):
            quickest.setdefault(way.cores, way)
        self.on_gpu = quickest.pop(0, None)
        self.on_cores = list(quickest.values())  # by rising cores
        self.useful: list[Way] = []  # those that are faster than every narrower one
        for way in self.on_cores:
            if not self.useful or way.time < self.useful[-1].time:
                self.useful.append(way)
        self._negated_times = [-way.time for way in self.useful]
        self.gpu_time = self.on_gpu.time if self.on_gpu else inf
        self.best_cpu_time = self.useful[-1].time if self.useful else inf
        self.best_time = int(min(self.gpu_time, self.best_cpu_time))
        self.worst_time = max(way.time for way in (*self.on_cores, self.on_gpu) if way)

    def narrowest(self, within: float) -> Way | None:
        """The way on the fewest cores that takes no longer than this: the paper's γ."""
        found = bisect_left(self._negated_times, -within)
        return self.useful[found] if found < len(self.useful) else None

    def fastest(self, cores: int) -> Way:
        """The fastest way on at most so many cores, which must be enough for some way."""
        return self.useful[bisect_left(self.useful, (cores + 1,)) - 1]

    def per_gpu_time(self, amount: float) -> float:
        return amount / self.gpu_time if 0 < self.gpu_time < inf else (0 if self.gpu_time else inf)


class Problem(NamedTuple):
    tasks: Sequence[Moldable]
    cores: int
    gpus: int

    def on_gpus(self, tasks: Iterable[int]) -> Listing:
        return [(way, index) for index in tasks if (way := self.tasks[index].on_gpu)]

    def timeline(self) -> "Timeline":
        return Timeline(range(self.cores), range(self.gpus))


class Step(NamedTuple):
    """A task's place in a plan."""

    task: int
    way: Way
    start: int
    on: tuple[int, ...]  # the cores, or the one GPU
    label: str = ""

    @property
    def end(self) -> int:
        return self.start + self.way.time


class Plan(NamedTuple):
    steps: list[Step]
    guess: float | None = None  # the λ that an approximation accepted
    iterations: int = 0  # how many guesses it tested

    @property
    def makespan(self) -> int:
        return max(step.end for step in self.steps)


class Timeline:
    """List scheduling: each task gets the cores or the GPU that come free first, and gaps are never filled."""

    def __init__(self, cores: Iterable[int], gpus: Iterable[int]) -> None:
        self.steps: list[Step] = []
        self._cores = [(0, core) for core in cores]  # (free from, number), sorted
        self._gpus = [(0, gpu) for gpu in gpus]

    def end_of(self, way: Way) -> int:
        return (self._cores[way.cores - 1] if way.cores else self._gpus[0])[0] + way.time

    def add(self, task: int, way: Way, label: str = "") -> Step:
        end = self.end_of(way)
        free, count = (self._cores, way.cores) if way.cores else (self._gpus, 1)
        taken = sorted([number for _, number in free[:count]])
        del free[:count]
        for number in taken:
            insort(free, (end, number))
        self.steps.append(Step(task, way, end - way.time, tuple(taken), label))
        return self.steps[-1]
