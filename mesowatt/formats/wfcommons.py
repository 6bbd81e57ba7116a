"""WfCommons' workflows. Since WfFormat 1.5, a task's specification and its execution are listed apart."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

from mesowatt.formats import limits
from mesowatt.formats import values as v
from mesowatt.formats.dependencies import check_dependencies
from mesowatt.formats.files import Source
from mesowatt_core.cluster import AgentSpec, Cluster
from mesowatt_core.jobs import JobSpec, Phase, Workload
from mesowatt_core.units import MILLI, SECOND_US, micros, milli

Table = dict[str, Any]
_SERIAL = re.compile(r"[_-](ID\d{1,20}|\d{5,20})$")  # as in mProject_ID0000001
_JOULES_PER_KWH = 3.6e6


def read_workload(source: Source) -> Workload:
    with v.in_file(source.path):
        workflow = v.field(v.keyed(source.json), "workflow", v.keyed)
        if "specification" in workflow:
            execution = _optional(workflow, v.keyed, "execution") or {}
            tasks = _by_name(v.field(workflow, "specification", v.keyed), "tasks", "id")
            for name, run in _by_name(execution, "tasks", "id").items() if "tasks" in execution else ():
                if name not in tasks:
                    raise v.Invalid(f"execution: task {v.shown(name)} is not in the specification")
                tasks[name] = run | tasks[name]
        else:
            execution = workflow
            tasks = _by_name(workflow, "jobs" if "jobs" in workflow else "tasks", "name")
        jobs = _linked(tasks)
        cluster = _read_machines(_optional(execution, v.listed, "machines") or [])
    return Workload(jobs=tuple(jobs), cluster=cluster, epoch_s=_epoch_s(execution.get("executedAt"), source))


def _optional(table: Table, read: Callable[[Any], Any], *keys: str) -> Any:
    """The value of a key that the versions spell differently."""
    return next((v.field(table, key, read) for key in keys if table.get(key) is not None), None)


def _by_name(section: Table, key: str, name_key: str) -> dict[str, Table]:
    listed = v.field(section, key, v.listed)
    if len(listed) > limits.ENTRIES:
        raise v.Invalid(f"more than the limit of {limits.ENTRIES:,} tasks")
    tasks: dict[str, Table] = {}
    for position, task in enumerate(listed, 1):
        with v.within(v.entry_place("task", position, task)):
            name = v.field(v.keyed(task), name_key, v.name)
            if tasks.setdefault(name, task) is not task:
                raise v.Invalid(f"{name_key}: {v.shown(name)} is given twice")
    return tasks


def _linked(tasks: dict[str, Table]) -> list[JobSpec]:
    """An edge counts whichever of its ends lists it."""
    if not tasks:
        raise v.Invalid("the workflow has no tasks")
    jobs = {}
    for name, task in tasks.items():
        with v.within(f"task {v.shown(name)}"):
            jobs[name] = _read_task(name, task)
    for name, task in tasks.items():
        with v.within(f"task {v.shown(name)}"):
            for child in _optional(task, v.names, "children") or ():
                if child not in jobs:
                    raise v.Invalid(f"children: {v.shown(child)} is not in the workflow")
                jobs[child].after[name] = "ok"
    check_dependencies(list(jobs.values()))
    return list(jobs.values())


def _read_task(name: str, task: Table) -> JobSpec:
    run_s = _optional(task, lambda value: v.number(value, limits.SECONDS), "runtimeInSeconds", "runtime")
    duration_us = None if run_s is None else micros(run_s)
    cpus = _optional(task, v.amount, "coreCount", "cores") or MILLI
    watts = _optional(task, v.number, "avgPowerInW", "avgPower")
    if not watts and duration_us and (kwh := _optional(task, v.number, "energyInKWh", "energy")):
        watts = v.number(kwh * _JOULES_PER_KWH * SECOND_US / duration_us)
    percent = _optional(task, v.number, "avgCPU")  # of one core, so it may be above 100
    use = 1 if watts or percent is None else min(percent / 100 * MILLI / cpus, 1)
    return JobSpec(
        name=name,
        kind=_optional(task, v.text, "category") or _SERIAL.sub("", _optional(task, v.text, "name") or name),
        cpus=cpus,
        mem=_mem(task),
        duration_us=duration_us,
        watts=milli(watts) if watts else None,
        phases=(Phase(duration_us, cpu_use=use),) if duration_us and use < 1 else (),
        priority=_optional(task, v.signed, "priority") or 0.0,
        after=dict.fromkeys(_optional(task, v.names, "parents") or (), "ok"),
    )


def _mem(table: Table) -> int:
    """Before 1.4 it is in kilobytes."""
    size = _optional(table, lambda value: v.number(value, limits.AMOUNT * 2**20), "memoryInBytes")
    return milli((size or 1024 * (_optional(table, v.number, "memory") or 0)) / 2**20)


def _read_machines(machines: list[Any]) -> Cluster | None:
    """None unless they all say how many cores they have. Memory counts if they all state it."""
    if len(machines) > limits.AGENTS:
        raise v.Invalid(f"more than the limit of {limits.AGENTS:,} agents")
    sizes: dict[str, tuple[int, int]] = {}
    for position, machine in enumerate(machines, 1):
        with v.within(f"machine {position}"):
            cpu = _optional(v.keyed(machine), v.keyed, "cpu") or {}
            cpus = _optional(cpu, v.amount, "coreCount", "count") or 0
            sizes.setdefault(v.field(machine, "nodeName", v.name), (cpus, _mem(machine)))
    if not sizes or not all(cpus for cpus, _ in sizes.values()):
        return None
    has_memory = all(mem for _, mem in sizes.values())
    specs = (
        AgentSpec(name=name, cpus=cpus, mem=mem * has_memory, rank=rank)
        for rank, (name, (cpus, mem)) in enumerate(sizes.items())
    )
    return Cluster(agents=tuple(specs), format="wfcommons")


def _epoch_s(executed_at: Any, source: Source) -> float | None:
    with suppress(TypeError, ValueError, OverflowError):  # published files spell it in many other ways
        moment = datetime.fromisoformat(executed_at)
        return moment.replace(tzinfo=moment.tzinfo or source.zone).timestamp()
    return None
