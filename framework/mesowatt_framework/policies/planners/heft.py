"""HEFT-like baselines: each task in turn goes where it would end first."""

from typing import Literal

from mesowatt_framework.policies.planners.problem import Plan, Problem

Order = Literal["lpt", "spt", "ratio"]
Mode = Literal["seq", "par"]


def plan_earliest_end(problem: Problem, order: Order, mode: Mode) -> Plan:
    tasks = problem.tasks
    urgency = [
        task.per_gpu_time(task.best_cpu_time) if order == "ratio" else task.best_time for task in tasks
    ]
    listed = sorted(range(len(tasks)), key=lambda index: -urgency[index])
    timeline = problem.timeline()
    for index in reversed(listed) if order == "spt" else listed:
        task = tasks[index]
        on_cores = task.on_cores[:1] if mode == "seq" else task.on_cores[-1:]
        timeline.add(index, min(filter(None, (*on_cores, task.on_gpu)), key=timeline.end_of))
    return Plan(timeline.steps)
