"""Turns the slots that a policy chose into tasks, or into an error that says why they will not do."""

from collections.abc import Sequence
from operator import attrgetter, index, itemgetter

from msgspec.structs import replace

from mesowatt_core.errors import PolicyError
from mesowatt_core.jobs import JobSpec, Phase
from mesowatt_core.messages.common import Task
from mesowatt_core.power import demand_of
from mesowatt_core.resources import Resources
from mesowatt_core.units import FOREVER_US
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
    if job.phases:
        return _with_phases(Task(host.name, need, duration_us, units, watts, cores), job, host)
    if watts and units > 1:
        watts *= units
    elif not host.exact and watts is None and need.cpus > job.cpus * units:
        watts = _watts_used(need, job.cpus * units, host)
    return Task(host.name, need, duration_us, units, watts, cores)


def resumed(task: Task, done: float) -> Task:
    """The task of a job that goes on from a checkpoint, with that share of its work behind it."""
    if not done:
        return task
    left_us = round(task.duration_us * (1 - done))
    phases, wanted_us = [], left_us
    for phase in reversed(task.phases):
        if wanted_us > 0:
            phases.append(phase if phase.duration_us <= wanted_us else replace(phase, duration_us=wanted_us))
            wanted_us -= phase.duration_us
    return replace(task, duration_us=left_us, phases=tuple(reversed(phases)))


def stretched(task: Task, factor: float) -> Task:
    """The task with that many times its work."""
    if factor == 1.0 or task.duration_us == FOREVER_US:
        return task
    duration_us = min(round(task.duration_us * factor), FOREVER_US - 1)
    return replace(task, duration_us=duration_us, phases=_fitted(task.phases, duration_us))


def _fitted(phases: tuple[Phase, ...], duration_us: int) -> tuple[Phase, ...]:
    """The phases in the same proportions, adding up to exactly that time."""
    total_us = sum([phase.duration_us for phase in phases])
    if total_us == duration_us:
        return phases
    if not total_us:
        return ()
    fitted, so_far_us, last_us = [], 0, 0
    for phase in phases:
        so_far_us += phase.duration_us
        end_us = so_far_us * duration_us // total_us
        fitted.append(Phase(end_us - last_us, phase.watts, phase.cpu_use))
        last_us = end_us
    return tuple(fitted)


def _with_phases(task: Task, job: JobSpec, host: Host) -> Task:
    """The task comes with the duration of its class, and with that class's peak for one unit."""
    phases, units, held = _fitted(job.phases, task.duration_us), task.units, task.resources
    peak, used_cpus = task.watts, job.cpus * units
    if peak is not None and job.watts is None:  # only its class gives watts, which are those of full use
        phases = tuple(Phase(each.duration_us, round(peak * units * _use_in(each))) for each in phases)
    elif (peak is not None and peak * units != job.watts) or used_cpus < held.cpus:
        scale = (peak or 0) * units / (job.watts or 1)
        share = (
            used_cpus / held.cpus if held.cpus else 1.0
        )  # CPUs that it holds and does not use draw nothing
        phases = tuple(
            Phase(each.duration_us, None, _use_in(each) * share)
            if each.watts is None
            else Phase(each.duration_us, round(each.watts * scale))
            for each in phases
        )
    stated = [each.watts for each in phases if each.watts is not None]
    if stated and len(stated) < len(phases):
        most = max(_use_in(each) for each in phases if each.watts is None)
        stated.append(demand_of(host.spec, Resources(round(held.cpus * most), gpus=held.gpus)))
    task.phases, task.watts = phases, max(stated, default=None)
    return task


def _use_in(phase: Phase) -> float:
    return 1.0 if phase.cpu_use is None else phase.cpu_use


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
