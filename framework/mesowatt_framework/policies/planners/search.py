"""Our own planner: a greedy plan for each of many λ, then annealing from the best."""

from random import Random

from mesowatt_framework.policies.planners.annealing import Annealing
from mesowatt_framework.policies.planners.blocks import widest_first
from mesowatt_framework.policies.planners.bounds import Relaxation
from mesowatt_framework.policies.planners.problem import Plan, Problem

_GUESSES = [1 + step / 100 for step in range(40)]  # as multiples of the strong bound

# Each round has a share of the steps, and cools between two temperatures, which are in cores. Plans with many
# tasks to a core gain from the cold rounds, and those with wide tasks from the hot one.
_ROUNDS = ((0.2, 0.02, 0.002), (0.6, 0.1, 0.02), (0.2, 0.02, 0.002))


def improve(problem: Problem, start: Plan, steps: int, random: Random) -> Plan:
    """Never worse than `start`."""
    relaxation = Relaxation(problem)
    bound = relaxation.bound()
    best = start
    for guess in _GUESSES:
        if best.makespan > bound * guess:
            best = min(best, _greedy(problem, relaxation, bound * guess), key=lambda plan: plan.makespan)
    for share, hot, cold in _ROUNDS:
        if best.makespan > bound:
            best = Annealing(problem, relaxation, bound, best, random).run(round(steps * share), hot, cold)
    return Plan([step._replace(label="") for step in best.steps])


def _greedy(problem: Problem, relaxation: Relaxation, guess: float) -> Plan:
    """Fill the GPUs with the tasks that gain most there, and list-schedule both sides."""
    tasks = problem.tasks
    on_gpus, listing, either = relaxation.split(guess)
    gpu_time_left = problem.gpus * guess - sum(tasks[index].gpu_time for index in on_gpus)
    for way, index in either:
        if tasks[index].gpu_time <= gpu_time_left:
            gpu_time_left -= tasks[index].gpu_time
            on_gpus.append(index)
        else:
            listing.append((way, index))
    timeline = problem.timeline()
    for way, index in widest_first(listing + problem.on_gpus(on_gpus)):
        timeline.add(index, way)
    return Plan(timeline.steps)
