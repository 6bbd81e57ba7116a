"""From a Mesos TaskInfo to a job of one task."""

import shlex

from mesowatt_core import events
from mesowatt_core.cluster import AgentSpec
from mesowatt_core.ids import first_task_id
from mesowatt_core.jobs import JobSpec
from mesowatt_core.messages.agent import KILL_GRACE_US
from mesowatt_core.messages.common import Launch, Task
from mesowatt_core.resources import Resources, scalars
from mesowatt_core.units import FOREVER_US, MILLI, SECOND_US, micros, milli, show_milli
from mesowatt_master.mesos import schema
from mesowatt_master.mesos.durations import emulated_duration_us
from mesowatt_master.mesos.records import Agent, ApiState, Subscription
from mesowatt_master.mesos.resources import FIRST_PORT, LAST_PORT, Holding, port_bits, port_ranges

_LARGEST = 1e9  # of a draw or a duration, so that sums stay within the protocol's integers
_LONGEST_GRACE_US = 10**6 * SECOND_US  # about what a system call can wait


class Invalid(Exception):
    """Why a task gets TASK_ERROR."""


def translate(
    api: ApiState, info: schema.TaskInfo, by: Subscription, agent: Agent, left: Holding, taken: set[str]
) -> tuple[events.MesosTask, JobSpec, Launch, Holding]:
    """`left` is what remains of the offers, and `taken` has the job names that this call has used so far."""
    command = _checked_command(info, by, agent)
    amounts, ports = _asked(info.resources, by.role)
    holding = _holding(amounts, ports, api.master.agents[agent.name].spec, agent, left)
    labels = {label.key: label.value for label in info.labels.labels} if info.labels else {}
    text = _shell_text(command, info.container)
    watts = amounts.get("watts") or (milli(_number(labels, "watts")) if "watts" in labels else None)
    # A real command ends when it ends, so only a label declares its duration.
    duration_us = emulated_duration_us(text) if agent.emulated else FOREVER_US
    if "duration" in labels:
        duration_us = micros(_number(labels, "duration"))
    grace_us, limit_us = grace_of(info.kill_policy), _microseconds(info.max_completion_time)
    if (grace_us or 0) < 0 or (limit_us or 0) < 0:
        raise Invalid("Task's 'kill_policy.grace_period' and 'max_completion_time' must be non-negative")

    record = api.master.frameworks[by.name]
    job = _new_name(api, info.task_id.value, record.entries, taken)
    image = info.container.image if info.container else ""
    spec = JobSpec(
        name=job,
        kind=info.name or job,
        cpus=amounts.get("cpus", 0),
        mem=amounts.get("mem", 0),
        other=holding.scalars.other,
        gpus=amounts.get("gpus", 0) // MILLI,
        submit_us=api.now_us,
        duration_us=duration_us,
        watts=watts,
        image=image,
        cmd=text,
        user=by.framework.user,
        labels=labels,
    )
    task = Task(agent.name, holding.scalars, duration_us, watts=watts)
    launch = Launch(job, spec.kind, [task], submit_us=api.now_us)
    if not agent.emulated:
        task.environment = _environment(info, command, by)
        launch.image, launch.cmd = (
            image,
            f'export MESOS_SANDBOX="$PWD"; {"" if command.shell else "exec "}{text}',
        )
        if "\0" in "".join([text, image, *task.environment]):
            raise Invalid("Task's command, image or environment contains a null character")
    line = events.MesosTask(
        t=api.t,
        task=first_task_id(record.escaped_name, job, 1),
        framework=by.name,
        job=job,
        mesos_id=info.task_id.value,
        name=info.name,
        host=agent.name,
        resources={name: amount / MILLI for name, amount in amounts.items()},
        grace=(KILL_GRACE_US if grace_us is None else grace_us) / SECOND_US,
        ports=tuple(port for first, last in port_ranges(ports) for port in range(first, last + 1)),
        labels=labels,
        max_completion_time=None if limit_us is None else limit_us / SECOND_US,
        health_check=info.health_check is not None,
    )
    return line, spec, launch, holding


def grace_of(policy: schema.KillPolicy | None) -> int | None:
    grace_us = _microseconds(policy.grace_period if policy else None)
    return grace_us and min(grace_us, _LONGEST_GRACE_US)


def _microseconds(duration: schema.Duration | None) -> int | None:
    return None if duration is None else duration.nanoseconds // 1000


def _number(labels: dict[str, str], key: str) -> float:
    try:
        if 0 <= (number := float(labels[key])) <= _LARGEST:
            return number
    except ValueError:
        pass
    raise Invalid(f"The label '{key}' must be a number from 0 to {_LARGEST:g}, not {labels[key][:40]!r}")


def _new_name(api: ApiState, task_id: str, used: set[str], taken: set[str]) -> str:
    """Mesos lets an id be used again once its task has ended, but a job's name stays taken."""
    name = task_id
    while name in used or name in taken:
        api.reuses[task_id] += 1
        name = f"{task_id}#{api.reuses[task_id] + 1}"
    return name


def _checked_command(info: schema.TaskInfo, by: Subscription, agent: Agent) -> schema.Command:
    if problem := schema.problem_with_id(info.task_id.value):
        raise Invalid(f"Task ID is invalid: {problem}")
    if info.task_id.value in by.framework.tasks:
        raise Invalid(f"Task has duplicate ID: {info.task_id.value}")
    if info.agent_id.value != agent.id:
        raise Invalid(
            f"Task uses invalid agent {info.agent_id.value[:255]} while agent {agent.id} is expected"
        )
    if (info.command is None) == (info.executor is None):
        raise Invalid("Task should have at least one (but not both) of CommandInfo or ExecutorInfo present")
    if info.command is None:
        raise Invalid("Custom executors are not supported: give the task a 'command'")
    if info.check is not None:
        raise Invalid("A task's 'check' is not supported")
    if not agent.emulated:
        if info.health_check is not None:
            raise Invalid("Health checks are not supported for real tasks")
        if not info.command.value:
            raise Invalid("Task's command has no 'value', which a real task needs")
        if info.command.uris or (info.container and info.container.volumes):
            raise Invalid("Fetching 'uris' and mounting volumes are not supported for real tasks")
    return info.command


def _shell_text(command: schema.Command, container: schema.Container | None) -> str:
    """Without a shell, `arguments` is all of argv, whose first word only names the program that `value` finds.

    Mesos's Docker containerizer differs: `value` is the entry point, which gets every argument.
    """
    if command.shell:
        return command.value or ""
    first = 0 if container and container.docker and not container.mesos else 1
    return shlex.join([command.value, *command.arguments[first:]] if command.value else command.arguments)


def _environment(info: schema.TaskInfo, command: schema.Command, by: Subscription) -> tuple[str, ...]:
    settings = {
        "MESOS_FRAMEWORK_ID": by.framework.id,
        "MESOS_EXECUTOR_ID": info.task_id.value,
        "MESOS_SLAVE_ID": info.agent_id.value,
    }
    for variable in command.environment.variables if command.environment else ():
        if variable.value is None or not variable.name or "=" in variable.name:
            raise Invalid(f"Environment variable {variable.name[:80]!r} needs a plain name and a 'value'")
        settings[variable.name] = variable.value
    return tuple(f"{name}={value}" for name, value in settings.items())


def _asked(resources: list[schema.Resource], role: str) -> tuple[dict[str, int], int]:
    """The scalars by name, and the ports."""
    amounts: dict[str, int] = {}
    ports = 0
    for each in resources:
        name = each.name[:80]
        if each.role != "*" or each.reservation is not None or each.reservations:
            raise Invalid(f"Task uses reserved '{name}', and reservations are not supported")
        if each.disk or each.revocable is not None or each.shared is not None:
            raise Invalid(
                f"Task uses '{name}' as a volume, or as revocable or shared, which is not supported"
            )
        if each.allocation_info and each.allocation_info.role not in (None, role):
            raise Invalid(f"Task's '{name}' is allocated to another role than the offer's, '{role}'")
        if each.type == "RANGES" and name == "ports" and each.ranges:
            ranges = [(one.begin, one.end) for one in each.ranges.range]
            if not all(FIRST_PORT <= first <= last <= LAST_PORT for first, last in ranges):
                raise Invalid(f"Task uses ports outside [{FIRST_PORT}-{LAST_PORT}], or an inverted range")
            ports |= port_bits(ranges)
        elif each.type == "SCALAR" and name != "ports" and each.scalar:
            value = each.scalar.value
            if not 0 <= value <= _LARGEST * MILLI or (value and not milli(value)):
                raise Invalid(f"Task uses invalid resources: '{name}' must be 0, or a finite 0.001 or more")
            amounts[each.name] = amounts.get(each.name, 0) + milli(value)
        else:
            raise Invalid(f"Task uses invalid resources: '{name}' has no value of the type that was offered")
    if amounts.get("gpus", 0) % MILLI:
        raise Invalid("Task uses invalid resources: the 'gpus' resource must be an unsigned integer")
    return {name: amount for name, amount in amounts.items() if amount}, ports


def _holding(amounts: dict[str, int], ports: int, spec: AgentSpec, agent: Agent, left: Holding) -> Holding:
    there = left.amounts()
    held = amounts | {"cpus": _held_cpus(amounts.get("cpus", 0), spec)}
    for name, amount in held.items():
        if amount > there.get(name, 0):
            raise Invalid(
                f"Task uses more resources than available: it would hold {show_milli(amount)} {name[:80]}, "
                f"and the offer has {show_milli(there.get(name, 0))} left"
            )
    if ports & ~left.ports:
        raise Invalid(
            f"Task uses port {port_ranges(ports & ~left.ports)[0][0]}, which the offer does not have"
        )
    gpus, devices = held.pop("gpus", 0), []
    for share in left.scalars.gpus if gpus else ():
        devices.append(MILLI if gpus and share == MILLI else 0)
        gpus -= devices[-1]
    disk = 0 if agent.has_disk else held.pop("disk", 0)
    cpus, mem, watts = (held.pop(name, 0) for name in ("cpus", "mem", "watts"))
    counted = Resources(cpus, mem * spec.consumable_mem, watts, tuple(devices), scalars(held))
    if not counted:
        raise Invalid("Task uses no resources" + " but ports or disk" * bool(ports or disk))
    return Holding(counted, ports, disk)


def _held_cpus(asked: int, spec: AgentSpec) -> int:
    """An agent that hands out whole cores, or all of itself, does so for every framework."""
    if spec.exclusive:
        return max(asked, spec.cpus)
    step = spec.cpu_step or 1
    return max(asked, min(-(-asked // step) * step, spec.cpus))
