"""The 2-approximation of Bleuse et al. (2017): fill the GPUs greedily, then list-schedule the cores."""

from mesowatt_framework.policies.planners.bounds import least_accepted
from mesowatt_framework.policies.planners.problem import Plan, Problem, Step

_LABEL = "computation"


def plan_within_2(problem: Problem) -> Plan:
    return Plan(*least_accepted(problem, lambda guess: _try(problem, guess)))


def _try(problem: Problem, guess: float) -> list[Step] | None:
    tasks = problem.tasks
    on_cores = {index: way for index, task in enumerate(tasks) if (way := task.narrowest(guess))}
    on_gpu = {
        index: task.on_gpu for index, task in enumerate(tasks) if task.on_gpu and task.gpu_time <= guess
    }
    if len(on_cores.keys() | on_gpu.keys()) < len(tasks):
        return None
    gain = {index: tasks[index].per_gpu_time(way.time) for index, way in on_cores.items() if index in on_gpu}
    gpu_only = sorted((index for index in on_gpu if index not in gain), key=lambda index: -on_gpu[index].time)

    timeline, gpu_time, left_over = problem.timeline(), 0, []
    for index in gpu_only + sorted(gain, key=lambda index: -gain[index]):
        if gpu_time <= problem.gpus * guess:
            gpu_time += timeline.add(index, on_gpu[index], _LABEL).way.time
        elif index in gain:
            left_over.append(index)
        else:
            return None

    # The order among tasks of equal width changes the result, so it is the published program's.
    listed = [index for index in on_cores if index not in gain] + sorted(left_over, key=gain.__getitem__)
    for index in sorted(listed, key=lambda index: on_cores[index].cores)[::-1]:
        if timeline.add(index, on_cores[index], _LABEL).end > 2 * guess:
            return None
    return timeline.steps
