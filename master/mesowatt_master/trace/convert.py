"""Between the core's integers and the trace's lines, which are in users' units."""

from collections.abc import Sequence
from itertools import groupby, islice
from operator import attrgetter

from msgspec.structs import asdict, replace

from mesowatt_core import events
from mesowatt_core.cluster import AgentSpec, DevicePower
from mesowatt_core.ids import later_task_id
from mesowatt_core.jobs import JobSpec, equal_parts
from mesowatt_core.messages.common import Task
from mesowatt_core.messages.scheduler import Subscribe
from mesowatt_core.power import mean_demand
from mesowatt_core.resources import Resources, Scalars, scalars
from mesowatt_core.units import FOREVER_US, MILLI, SECOND_US, micros, milli
from mesowatt_core.wide import MOST_COLOCATED, OFFERS_LINES, ranges_of
from mesowatt_master.records import AgentRecord, Attempt, Link
from mesowatt_master.state import MasterState

_MOST_NAMED = 32  # agents in a line of offers, in a run with wide jobs
_NO_FURTHER: dict[str, float] = {}
_power_model_of = attrgetter("spec.cpus", "spec.gpus", "spec.watts", "spec.device_power")


def agent_line(t: float, spec: AgentSpec, link: Link) -> events.AgentRegistered:
    table = asdict(spec.device_power) if spec.device_power else {}
    return events.AgentRegistered(
        t=t,
        host=spec.name,
        cpus=spec.cpus / MILLI,
        mem=spec.mem / MILLI,
        power="measured" if link.measured else "unknown" if spec.watts is None else "modelled",
        power_class=spec.power_class,
        watts=_units(spec.watts),
        idle_watts=spec.idle_watts / MILLI,
        power_curve=tuple(watts / MILLI for watts in spec.power_curve),
        device_power={key: value / MILLI if key.endswith("watts") else value for key, value in table.items()},
        sleep_after=_seconds(spec.sleep_after_us),
        sleep_watts=spec.sleep_watts / MILLI,
        wake_time=spec.wake_time_us / SECOND_US,
        gpus=spec.gpus,
        gpu_model=spec.gpu_model,
        resources=_named(spec.other),
        attributes=spec.attributes,
        partitions=spec.partitions,
        price_per_hour=spec.price_per_hour,
        instance_type=spec.instance_type,
        executor=link.executor,
        exclusive=spec.exclusive,
        exclusive_partitions=spec.exclusive_partitions,
        cpu_step=spec.cpu_step / MILLI or events.ZERO,
        consumable_mem=spec.consumable_mem,
    )


def agent_from(line: events.AgentRegistered) -> AgentSpec:
    table = {
        key: milli(value) if key.endswith("watts") else int(value) for key, value in line.device_power.items()
    }
    return AgentSpec(
        name=line.host,
        cpus=milli(line.cpus),
        mem=milli(line.mem),
        power_class=line.power_class,
        watts=None if line.watts is None else milli(line.watts),
        idle_watts=milli(line.idle_watts),
        power_curve=tuple(map(milli, line.power_curve)),
        device_power=DevicePower(**table) if table else None,
        sleep_after_us=None if line.sleep_after is None else micros(line.sleep_after),
        sleep_watts=milli(line.sleep_watts),
        wake_time_us=micros(line.wake_time),
        gpus=int(line.gpus),
        gpu_model=line.gpu_model,
        other=_scalars(line.resources),
        attributes=line.attributes,
        partitions=line.partitions,
        price_per_hour=line.price_per_hour,
        instance_type=line.instance_type,
        exclusive=line.exclusive,
        exclusive_partitions=line.exclusive_partitions,
        cpu_step=milli(line.cpu_step),
        consumable_mem=line.consumable_mem,
    )


def framework_lines(t: float, info: Subscribe) -> list[events.Event]:
    registered = events.FrameworkRegistered(
        t=t,
        framework=info.name,
        policy=info.policy,
        role=info.role or info.name,
        weight=info.weight,
        watts_as_resource=info.watts_as_resource,
        class_map_watts=info.class_map_watts,
        capper=info.capper,
        epoch=info.epoch_s,
        fingerprint=info.fingerprint,
    )
    return [registered, *(events.JobsSkipped(t, info.name, **asdict(skipped)) for skipped in info.skipped)]


# These run for every job, and keywords would double their cost.


def submitted_line(t: float, framework: str, job: JobSpec, by_class: bool = False) -> events.JobsSubmitted:
    line = events.JobsSubmitted(
        t,
        framework,
        job.name,
        job.kind or job.name,
        job.submit_us / SECOND_US,
        job.cpus / MILLI,
        job.mem / MILLI,
        job.count,
        job.numbered,
        job.units,
        None if job.watts is None else job.watts / MILLI,
        job.gpus * job.gpu_share / MILLI if job.gpus else events.ZERO,
        job.gpu_models if job.gpus else (),
        _named(job.other) if job.other else _NO_FURTHER,
        _seconds(job.duration_us),
        _seconds(job.estimate_us),
        None if job.recorded_wait_us is None else job.recorded_wait_us / SECOND_US,
        job.one_unit_per_host,
        job.partitions,
        job.host,
        job.cmd,
        job.image,
        job.coupled and job.units > 1,
        job.group,
        job.timed_out,
        (),  # these three: see `_with_parts`
        (),
        (),
        job.user,
        job.account,
        job.qos,
    )
    if (
        job.labels
        or job.priority
        or job.after
        or job.deadline_us is not None
        or job.checkpoint_us is not None
    ):
        line.labels, line.priority, line.after = job.labels, job.priority or events.ZERO, job.after
        line.deadline, line.checkpoint = _seconds(job.deadline_us), _seconds(job.checkpoint_us)
        line.think_time = job.think_us / SECOND_US or events.ZERO
    if job.exponent != line.exponent:
        line.exponent = job.exponent
    if job.contention or job.contention_by_kind or job.burst is not None:
        line.burst, line.contends = job.burst, bool(job.contention or job.contention_by_kind)
    if by_class and job.class_to_watts:
        line.class_watts = {name: watts / MILLI for name, watts in job.class_to_watts.items()}
    return _with_parts(line, job) if job.parts else line


def launched_line(master: MasterState, attempt: Attempt) -> events.TaskLaunched:
    """For an attempt of one task. Call it before the task joins its agent."""
    launch, agent = attempt.launch, attempt.agents[0]
    task, beside = launch.tasks[0], agent.tasks
    if master.wide and beside:
        colocated = [
            later_task_id(each.id, each.part_on(agent)) for each in islice(beside.values(), MOST_COLOCATED)
        ]
    else:
        colocated = [*beside] if len(beside) <= MOST_COLOCATED else [*islice(beside, MOST_COLOCATED)]
    held = task.resources
    line = events.TaskLaunched(
        master.t,
        attempt.id,
        launch.job,
        launch.kind,
        attempt.framework.name,
        task.host,
        launch.submit_us / SECOND_US,
        held.cpus / MILLI,
        held.mem / MILLI,
        colocated,
        len(beside),
        None if task.duration_us == FOREVER_US else task.duration_us / SECOND_US,
        held.watts / MILLI if held.watts else events.ZERO,
        None if task.watts is None else task.watts / MILLI,
        task.units,
        launch.attempt,
        0,
        1,
        tuple([share / MILLI for share in held.gpus]) if held.gpus else (),
        _named(held.other) if held.other else _NO_FURTHER,
        task.cores,
        launch.shape,
        launch.label,
        None if launch.due_us is None else launch.due_us / SECOND_US,
    )
    if task.phases:
        _add_phases(line, task, agent.spec)
    return line


def _add_phases(line: events.TaskLaunched | events.TaskRun, task: Task, agent: AgentSpec) -> None:
    line.phases, line.peak = len(task.phases), line.demand
    if agent.watts is not None or task.watts is not None:
        line.demand = round(mean_demand(agent, task.resources, task.phases)) / MILLI


def wide_line(t: float, attempt: Attempt) -> events.TasksLaunched:
    launch, runs = attempt.launch, []
    for task, agents in attempt.runs:
        held = task.resources
        run = events.TaskRun(
            ranges_of([agent.index for agent in agents]),
            held.cpus / MILLI,
            held.mem / MILLI,
            None if task.duration_us == FOREVER_US else task.duration_us / SECOND_US,
            held.watts / MILLI if held.watts else events.ZERO,
            None if task.watts is None else task.watts / MILLI,
            task.units,
            tuple([share / MILLI for share in held.gpus]) if held.gpus else (),
            _named(held.other) if held.other else _NO_FURTHER,
            task.cores,
        )
        if not task.phases:
            runs.append(run)
            continue
        for _, group in groupby(agents, _power_model_of):
            alike = list(group)
            runs.append(replace(run, agent_ranges=ranges_of([agent.index for agent in alike])))
            _add_phases(runs[-1], task, alike[0].spec)
    return events.TasksLaunched(
        t, attempt.id, launch.job, launch.kind, attempt.framework.name, launch.submit_us / SECOND_US,
        len(attempt.agents), runs, launch.attempt, launch.shape, launch.label,
        None if launch.due_us is None else launch.due_us / SECOND_US,
    )  # fmt: skip


def offers_line(master: MasterState, state: str, framework: str, hosts: list[str]) -> events.Event:
    if len(hosts) <= _MOST_NAMED or not master.wide:
        return OFFERS_LINES[state](master.t, framework, hosts)
    agents = master.agents
    return events.OffersChanged(master.t, framework, state, ranges_of([agents[host].index for host in hosts]))


def _with_parts(line: events.JobsSubmitted, job: JobSpec) -> events.JobsSubmitted:
    parts = equal_parts(job)
    units = sum(part.units for part in parts)
    return replace(
        line,
        units=units,
        cpus=sum(part.units * part.cpus for part in parts) / units / MILLI,
        mem=sum(part.units * part.mem for part in parts) / units / MILLI,
        gpus=sum(part.units * part.gpus for part in parts) * job.gpu_share / units / MILLI,
        coupled=job.coupled,
        part_units=tuple(part.units for part in parts),
        part_cpus=tuple(part.cpus / MILLI for part in parts),
        part_mem=tuple(part.mem / MILLI for part in parts),
        part_gpus=tuple(part.gpus * job.gpu_share / MILLI for part in parts if any(p.gpus for p in parts)),
    )


def task_from(line: events.TaskLaunched | events.TaskRun, agents: Sequence[AgentRecord]) -> Task:
    gpus, watts = tuple(map(milli, line.gpu_shares)), line.peak if line.phases else line.demand
    return Task(
        host=agents[0].name,
        more_hosts=tuple(agent.name for agent in agents[1:]),
        resources=Resources(
            milli(line.cpus), milli(line.mem), milli(line.watts), gpus, _scalars(line.resources)
        ),
        duration_us=FOREVER_US if line.duration is None else micros(line.duration),
        units=line.units,
        watts=None if watts is None else milli(watts),
        cores=line.cores,
    )


def _units(amount: int | None) -> float | None:
    return None if amount is None else amount / MILLI


def _seconds(time_us: int | None) -> float | None:
    return None if time_us is None or time_us == FOREVER_US else time_us / SECOND_US


def _named(other: Scalars) -> dict[str, float]:
    return {name: amount / MILLI for name, amount in other}


def _scalars(named: dict[str, float]) -> Scalars:
    return scalars({name: milli(amount) for name, amount in named.items()})
