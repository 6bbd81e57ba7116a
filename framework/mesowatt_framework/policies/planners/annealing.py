"""Anneals a partition of the tasks into groups: one for each GPU, and the rest blocks of cores.

Given a target makespan, each block takes the fewest cores on which its tasks end in time. A step moves or swaps
a few tasks between two groups, so its cost does not grow with the plan. Whenever the blocks fit the machine and
the GPUs end in time, that is the best plan so far, and the target is lowered.
"""

from functools import lru_cache
from math import inf, log
from random import Random

from mesowatt_framework.policies.planners.blocks import Members, Packer
from mesowatt_framework.policies.planners.bounds import Relaxation
from mesowatt_framework.policies.planners.problem import Plan, Problem, Timeline

Score = tuple[float, int]
"""A group's energy, in cores, and how many of the machine's cores it takes: more than all, if it is too long."""

_NOTHING: Score = (0.0, 0)
_LOWER_BY = 0.002
_SLACK = 0.5  # what idle time within the target is worth, against a whole core
_GATHERED_SLACK = 0.2  # more for slack that is in one place, where it may free a core
_OVERRUN = 3.0  # what a GPU's time beyond the target costs, against the same work on cores
_EFFORT_PER_STEP = 25  # of the packer, so that large blocks use up the steps sooner


class Annealing:
    def __init__(
        self, problem: Problem, relaxation: Relaxation, bound: int, plan: Plan, random: Random
    ) -> None:
        self._problem = problem
        self._bound = bound
        self._plan, self._makespan = plan, plan.makespan
        self._random = random.random
        self._gpu_times = [task.gpu_time for task in problem.tasks]
        self._groups = _groups_of(problem, plan)
        self._spent = 0  # by earlier packers

        # What a GPU is worth in cores: the work that it saves for the first task that it has no room for.
        on_gpus, _, either = relaxation.split(self._makespan)
        taken = sum(map(len, self._groups[: problem.gpus])) - len(on_gpus)
        gains = [problem.tasks[index].per_gpu_time(way.work) for way, index in either] or [1.0]
        self._gpu_worth = min(max(gains[max(0, min(taken, len(gains) - 1))], 0.1), problem.cores + 1)
        self._aim_lower()

    def run(self, steps: int, hot: float, cold: float) -> Plan:
        for step in range(steps):
            while self._cores_taken <= self._problem.cores and self._makespan > self._bound:
                self._keep()
            done = max(step, (self._spent + self._packer.effort) // _EFFORT_PER_STEP) / steps
            if done >= 1 or self._makespan <= self._bound:
                break
            self._step(hot * (cold / hot) ** done)
        return self._plan

    def _step(self, temperature: float) -> None:
        random, groups, scores, gpus = self._random, self._groups, self._scores, self._problem.gpus
        # The last group is always empty, and a task that goes there opens a block.
        source = int(random() * (gpus if gpus and random() < 0.3 else len(groups) - 1))
        sink = int(random() * len(groups))
        if source == sink or not groups[source]:
            return
        left, grown = self._exchanged(groups[source], groups[sink], may_empty=source >= gpus)
        allowed = scores[source][0] + scores[sink][0] - temperature * log(1 - random())
        grown_score = self._gpu_score(grown) if sink < gpus else None
        left_score = self._gpu_score(left) if source < gpus else None
        if (grown_score or _NOTHING)[0] + (left_score or _NOTHING)[0] > allowed:
            return  # and no block had to be packed
        grown_score = grown_score or self._block_score(grown)
        left_score = left_score or self._block_score(left)
        if grown_score[0] + left_score[0] > allowed:
            return
        self._cores_taken += grown_score[1] + left_score[1] - scores[source][1] - scores[sink][1]
        groups[source], scores[source], groups[sink], scores[sink] = left, left_score, grown, grown_score
        if groups[-1]:
            groups.append(())
            scores.append(_NOTHING)
        if source >= gpus and not left:
            del groups[source], scores[source]

    def _exchanged(self, source: Members, sink: Members, may_empty: bool) -> tuple[Members, Members]:
        """One task goes over, and two, one or none come back; or all go over."""
        random, left, grown = self._random, list(source), list(sink)
        going, kind = [left.pop(int(random() * len(left)))], random()
        if kind > 0.9 and may_empty:
            going, left = going + left, []
        for _ in range(min((kind < 0.7) + (kind < 0.2), len(grown))):
            left.append(grown.pop(int(random() * len(grown))))
        return tuple(sorted(left)), tuple(sorted(grown + going))

    def _gpu_score(self, members: Members) -> Score:
        length = sum(map(self._gpu_times.__getitem__, members))
        load = length / self._target
        energy = self._gpu_worth * (_SLACK * load + (_OVERRUN * (load - 1) if load > 1 else 0))
        return energy, 0 if length < self._makespan else self._problem.cores + 1

    def _pack(self, members: Members) -> Score:
        if not members:
            return _NOTHING
        if block := self._packer.pack(members):
            slack = 1 - block.length / self._target
            return block.cores * (1 - _SLACK * slack) - _GATHERED_SLACK * slack * slack, block.cores
        if not all(self._problem.tasks[index].on_cores for index in members):
            return inf, self._problem.cores + 1
        # Dearer than any block, and the more so the more it holds, so that steps take it apart.
        return (self._problem.cores + 1.0) * (len(members) + 1), self._problem.cores + 1

    def _keep(self) -> None:
        problem, steps, first_core = self._problem, [], 0
        for number, members in enumerate(self._groups[:-1]):
            if number < problem.gpus:
                timeline, listing = Timeline([], [number]), problem.on_gpus(members)
            else:
                block = self._packer.pack(members)
                assert block is not None
                cores = range(first_core, first_core := first_core + block.cores)
                timeline, listing = Timeline(cores, []), block.listing
            steps += [timeline.add(index, way) for way, index in listing]
        self._plan = Plan(steps)
        self._makespan = self._plan.makespan
        self._spent += self._packer.effort + len(steps) * _EFFORT_PER_STEP // 4
        self._aim_lower()

    def _aim_lower(self) -> None:
        tasks, cores, gpus = self._problem
        self._target = max(int(self._makespan * (1 - _LOWER_BY)), self._bound, 1)
        self._packer = Packer(tasks, cores, self._target)
        self._block_score = lru_cache(1 << 16)(self._pack)
        self._scores = [
            *map(self._gpu_score, self._groups[:gpus]),
            *map(self._block_score, self._groups[gpus:]),
        ]
        self._cores_taken = sum(taken for _, taken in self._scores)


def _groups_of(problem: Problem, plan: Plan) -> list[Members]:
    """Cores that a task uses together fall in one block."""
    block_of = list(range(problem.cores))
    for step in plan.steps:
        if len(joined := {block_of[core] for core in step.on if step.way.cores}) > 1:
            first = min(joined)
            block_of = [first if block in joined else block for block in block_of]
    groups: list[list[int]] = [[] for _ in range(problem.gpus + problem.cores)]
    for step in sorted(plan.steps):
        groups[problem.gpus + block_of[step.on[0]] if step.way.cores else step.on[0]].append(step.task)
    return [*(tuple(group) for at, group in enumerate(groups) if group or at < problem.gpus), ()]
