"""Bounds on the best makespan, and the bisection that both approximations share."""

from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from mesowatt_framework.policies.planners.problem import Listing, Moldable, Problem, Way

Result = TypeVar("Result")

_CLOSE_ENOUGH = 1.01


def lower_bound(problem: Problem) -> float:
    return sum(task.best_time for task in problem.tasks) / (problem.cores + problem.gpus)


def upper_bound(problem: Problem) -> int:
    return sum(task.worst_time for task in problem.tasks)


def least_accepted(problem: Problem, test: Callable[[float], Result | None]) -> tuple[Result, float, int]:
    """What `test` gave for the last λ that it accepted, that λ, and the number of guesses."""
    # A microsecond is the least, so that tasks of no length cannot keep the interval open.
    low, high = max(2 * lower_bound(problem) / 3, 1.0), max(upper_bound(problem), 1.0)
    best, iterations = None, 0
    while high / low > _CLOSE_ENOUGH:
        guess = low + (high - low) / 2
        iterations += 1
        if (result := test(guess)) is None:
            low = guess
        else:
            high, best = guess, result
    if best is None:
        best = test(high)
    assert best is not None, "the upper bound leaves time to run the tasks one after another"
    return best, high, iterations


class Split(NamedTuple):
    """Which side the tasks could take if each must end within some time."""

    on_gpus: list[int]
    on_cores: Listing
    either: Listing  # first those that save the most work for their time on a GPU


class Relaxation:
    """The problem with only the totals kept: work on the cores, and time on the GPUs."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._leanest = [_leanest_ways(task) for task in problem.tasks]

    def split(self, within: float) -> Split:
        """`within` must be at least every task's best time."""
        tasks, split = self._problem.tasks, Split([], [], [])
        for index, task in enumerate(tasks):
            if way := task.narrowest(within):
                side = split.either if task.gpu_time <= within else split.on_cores
                side.append((self._leanest[index][way.cores], index))
            else:
                split.on_gpus.append(index)
        split.either.sort(key=lambda each: -tasks[each[1]].per_gpu_time(each[0].work))
        return split

    def bound(self) -> int:
        """The strong lower bound: the least time that holds the totals, if one task may be cut in two."""
        least = max(task.best_time for task in self._problem.tasks)
        return bisect_left(range(upper_bound(self._problem) + 1), True, least, key=self._holds)

    def _holds(self, within: int) -> bool:
        tasks, cores, gpus = self._problem
        split = self.split(within)
        gpu_time_left = gpus * within - sum(tasks[index].gpu_time for index in split.on_gpus)
        if gpu_time_left < 0:
            return False
        work: float = sum(way.work for way, _ in split.on_cores)
        for way, index in split.either:
            gpu_time = tasks[index].gpu_time
            if gpu_time > gpu_time_left:
                work += way.work * (gpu_time - gpu_time_left) / gpu_time
            gpu_time_left = max(gpu_time_left - gpu_time, 0)
        return work <= cores * within


def _leanest_ways(task: Moldable) -> dict[int, Way]:
    """By the cores of each useful way: the one with the least work, among it and the faster ones."""
    leanest: dict[int, Way] = {}
    best = None
    for way in reversed(task.useful):
        best = leanest[way.cores] = best if best and best.work < way.work else way
    return leanest
