"""Turns the slots that a policy chose into tasks, or into an error that says why they will not do."""

from collections.abc import Sequence
from operator import attrgetter, index, itemgetter

from msgspec.structs import replace

from mesowatt_core.errors import PolicyError
from mesowatt_core.jobs import JobSpec
from mesowatt_core.messages.common import Task
from mesowatt_core.power import demand_of
from mesowatt_core.resources import Resources
from mesowatt_framework.state.host import Host, Run, Slot, goes_by_likeness
from mesowatt_framework.state.queue import Entry

_host_of, _name_of = itemgetter(0), attrgetter("name")


def runs_in(entry: Entry, job: JobSpec, slots: Sequence[Slot]) -> list[Run]:
    """Neighbouring slots that make equal tasks are one run."""
    if isinstance(slots, str):
        raise PolicyError(f"asked to launch on the name {slots!r}: give the Host, view.pool.hosts[name]")
    if len(slots) == 1:  # most jobs have one plain slot, and need no search for runs
        host, units, devices, cores = slots[0]
        if units is job.units and not (devices or cores):
            return [(task_on(entry, job, host, units), [host])]
    runs: list[Run] = []
    hosts: list[Host] = []  # of the last run
    alike = len(slots) > 1 and goes_by_likeness(job)
    like, free, last_units, held = None, None, 0, 0
    for host, units, devices, cores in slots:
        if host.free is not free or host.like is not like or units is not last_units or devices or cores:
            if type(units) is not int or devices or cores:  # a policy may work in numpy's integers
                units, devices, cores = index(units), tuple(map(index, devices)), tuple(map(index, cores))
            task = task_on(entry, job, host, units, devices, cores)
            if not runs or replace(task, host=hosts[0].name) != runs[-1][0]:
                hosts = []
                runs.append((task, hosts))
            like, free, last_units = host.like if alike and not (devices or cores) else None, host.free, units
        hosts.append(host)
        held += units
    if held != job.units or len(set(hosts if len(runs) == 1 else map(_host_of, slots))) < len(slots):
        raise PolicyError(
            f"asked to launch {entry.next_name!r}, which has {job.units} units, in slots that hold {held}"
            " or name an agent twice"
        )
    for task, hosts in runs:
        if len(hosts) > 1:
            task.more_hosts = tuple(map(_name_of, hosts[1:]))
    return runs


def task_on(
    entry: Entry,
    job: JobSpec,
    host: Host,
    units: int,
    devices: tuple[int, ...] = (),
    cores: tuple[int, ...] = (),
) -> Task:
    if not 0 < units <= host.room(job):
        problem = host.why_not(job) if 0 < units <= job.units else f"cannot put {units} units there"
        raise PolicyError(f"asked to launch {entry.next_name!r} on {host.name!r}, but it {problem}")
    need = _need_on_devices(entry, job, host, units, devices) if devices else host.need(job, units)
    return task_holding(need, job, host, units, cores)


def task_holding(need: Resources, job: JobSpec, host: Host, units: int, cores: tuple[int, ...] = ()) -> Task:
    watts, duration_us = job.watts, job.duration_us
    if job.class_to_watts or job.class_to_duration:
        watts = host.drawn_watts(job)
        duration_us = job.class_to_duration.get(host.spec.power_class, duration_us)
    assert duration_us is not None, "the default duration is filled in before a run"
    if watts and units > 1:
        watts *= units
    elif not host.exact and watts is None and need.cpus > job.cpus * units:
        watts = _watts_used(need, job.cpus * units, host)
    return Task(host.name, need, duration_us, units, watts, cores)


def resumed(task: Task, done: float) -> Task:
    """The task of a job that goes on from a checkpoint, with that share of its work behind it."""
    return replace(task, duration_us=round(task.duration_us * (1 - done)))


def _watts_used(held: Resources, cpus: int, host: Host) -> int | None:
    """CPUs that a task holds and does not use draw nothing. Curves and sockets do not add up by task."""
    adds_up = held.cpus == host.total.cpus or not (host.spec.power_curve or host.spec.device_power)
    return demand_of(host.spec, Resources(cpus, gpus=held.gpus)) if host.spec.watts and adds_up else None


def _need_on_devices(
    entry: Entry, job: JobSpec, host: Host, units: int, devices: tuple[int, ...]
) -> Resources:
    if len(devices) == job.gpus * units and all(0 <= device < host.spec.gpus for device in devices):
        need = host.need(job, units, devices)
        if host.free.covers(need):
            return need
    raise PolicyError(
        f"asked to launch {entry.next_name!r} on GPUs {list(devices)} of {host.name!r}, where it does not fit"
    )
