"""The 3/2-approximation of Bleuse et al. (2017): an integer program sorts the tasks into seven sets.

For a guess λ the cores have a lower shelf of height λ and an upper one of λ/2. Set 0 is small tasks on one
core, set 1 is paired on one core, set 2 spans both shelves, set 3 is on the lower and set 4 on the upper.
Sets 5 and 6 are the long and the short tasks on GPUs.
"""

from collections.abc import Iterator
from heapq import heapify, heapreplace
from math import inf
from typing import NamedTuple

from mesowatt_framework.policies.planners.bounds import least_accepted
from mesowatt_framework.policies.planners.problem import Moldable, Plan, Problem, Step, Way

# Rows of the program, after the one for each task.
_LOWER, _UPPER, _PAIRED, _BALANCE, _GPU_TIME, _LONG_ON_GPUS = range(6)

# Only tidying the last answer is cut short, and by nodes, not seconds, so that runs repeat.
_NODES_TO_TIDY = 500

_SOLVER_OPTIONS: dict[str, float | str] = {
    "output_flag": False,
    "presolve": "off",
    "mip_rel_gap": 0.0,
    "mip_abs_gap": 0.0,
    "mip_feasibility_tolerance": 1e-9,
}


class Choice(NamedTuple):
    task: int
    set: int
    way: Way


def fits_the_shelves(task: Moldable) -> bool:
    """Only tasks on one core are stacked freely, so those that need more might fit under no λ at all."""
    return not task.on_cores or task.on_cores[0].cores == 1


def plan_within_3_2(problem: Problem) -> Plan:
    """Only for tasks of which `fits_the_shelves` holds."""
    chosen, guess, iterations = least_accepted(problem, lambda guess: _solve(problem, guess, tidy=False))
    chosen = min(_solve(problem, guess, tidy=True) or chosen, chosen, key=_work)
    sets: list[list[Choice]] = [[] for _ in range(7)]
    for choice in sorted(chosen, key=lambda choice: -choice.way.time):
        sets[choice.set].append(choice)
    gpus = problem.timeline()
    for choice in sets[5] + sets[6]:
        gpus.add(choice.task, choice.way, f"set{choice.set}")
    return Plan(_Shelves(problem.cores).lay_out(sets) + gpus.steps, guess, iterations)


def _open_sets(task: Moldable, guess: float) -> Iterator[tuple[int, Way]]:
    if (way := task.narrowest(guess / 2)) is not None:
        yield (0 if way.cores == 1 else 4), way
    if (way := task.narrowest(guess)) and way.time > guess / 2:
        yield (1 if way.cores == 1 and way.time <= 3 * guess / 4 else 3), way
    if (way := task.narrowest(3 * guess / 2)) and way.time > guess:
        yield 2, way
    if task.on_gpu and task.gpu_time <= guess:
        yield (5 if task.gpu_time > guess / 2 else 6), task.on_gpu


def _uses(choice: Choice, guess: float) -> dict[int, float]:
    cores, gpu_time = choice.way.cores, choice.way.time / guess
    by_set: tuple[dict[int, float], ...] = (
        {},
        {_PAIRED: -1},
        {_LOWER: cores, _UPPER: cores},
        {_LOWER: cores},
        {_UPPER: cores},
        {_GPU_TIME: gpu_time, _LONG_ON_GPUS: 1},
        {_GPU_TIME: gpu_time},
    )
    return by_set[choice.set]


def _work(chosen: list[Choice]) -> int:
    return sum(choice.way.work for choice in chosen)


def _solve(problem: Problem, guess: float, tidy: bool) -> list[Choice] | None:
    """Sets whose work on the cores is at most mλ: the first found, or with `tidy` those with the least."""
    import highspy

    tasks, cores, gpus = problem
    if any(task.best_time > guess for task in tasks):
        return None
    choices = [Choice(index, *each) for index, task in enumerate(tasks) for each in _open_sets(task, guess)]
    solver = highspy.Highs()  # type: ignore[no-untyped-call]
    goal = {"mip_max_nodes": _NODES_TO_TIDY} if tidy else {"objective_target": float(cores)}
    for name, value in (_SOLVER_OPTIONS | goal | {"objective_bound": cores + 1e-9}).items():
        solver.setOptionValue(name, value)
    limits = [(-inf, cores), (-inf, cores), (0, 0), (0, 1), (-inf, gpus), (-inf, gpus)]
    for low, high in limits + [(1, 1)] * len(tasks):
        solver.addRow(low, high, 0, [], [])
    columns = [
        (each.way.work / guess, 1, _uses(each, guess) | {len(limits) + each.task: 1}) for each in choices
    ]
    columns.append((0, cores, {_LOWER: 1, _PAIRED: 1, _BALANCE: 1}))  # set 1's share of each shelf
    columns.append((0, cores, {_UPPER: 1, _PAIRED: 1, _BALANCE: -1}))
    for column, (cost, most, rows) in enumerate(columns):
        solver.addCol(cost, 0, most, len(rows), list(rows), list(rows.values()))
        solver.changeColIntegrality(column, highspy.HighsVarType.kInteger)
    solver.run()
    if solver.getInfo().primal_solution_status != highspy.kSolutionStatusFeasible:
        return None
    chosen = [each for each, x in zip(choices, solver.getSolution().col_value, strict=False) if x > 0.5]
    return chosen if _work(chosen) <= cores * guess else None


class _Shelves:
    """Hands out the cores from 0 upward. Each set comes longest first."""

    def __init__(self, cores: int) -> None:
        self._free_from = [0] * cores
        self._steps: list[Step] = []

    def lay_out(self, sets: list[list[Choice]]) -> list[Step]:
        pairs, odd = divmod(len(sets[1]), 2)
        for core in range(pairs):
            self._put(sets[1][core], core)
            self._put(sets[1][-1 - core], core)
        first_shared = self._side_by_side(sets[2], pairs)
        self._side_by_side(sets[1][pairs : pairs + odd] + sets[3], first_shared)

        # Small tasks go under the upper shelf, so what that will add counts as load already.
        above = [0] * first_shared + [each.way.time for each in sets[4] for _ in range(each.way.cores)]
        above += [0] * (len(self._free_from) - len(above))
        loads = [(below + above[core], core) for core, below in enumerate(self._free_from)]
        heapify(loads)
        for choice in sets[0]:
            load, core = loads[0]
            self._put(choice, core)
            heapreplace(loads, (load + choice.way.time, core))
        self._side_by_side(sets[4], first_shared)
        return self._steps

    def _side_by_side(self, choices: list[Choice], core: int) -> int:
        for choice in choices:
            self._put(choice, core)
            core += choice.way.cores
        return core

    def _put(self, choice: Choice, first: int) -> None:
        cores = tuple(range(first, first + choice.way.cores))
        start = max(self._free_from[core] for core in cores)
        for core in cores:
            self._free_from[core] = start + choice.way.time
        self._steps.append(Step(choice.task, choice.way, start, cores, f"set{choice.set}"))
