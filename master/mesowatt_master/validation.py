"""What makes a launch valid, and what it takes from the offers."""

from math import inf

from mesowatt_core.messages.common import Launch, State, Task
from mesowatt_core.resources import NOTHING, minus
from mesowatt_core.units import MILLI
from mesowatt_master.records import FrameworkRecord, OfferRecord, Run

CLOSED = (State.FINISHED, State.FAILED, State.UNPLACED)  # a job in one of these never runs again


def problem_with(launch: Launch, framework: FrameworkRecord, offered: dict[str, OfferRecord]) -> str:
    """Empty if the launch may go ahead on what is left of the offers."""
    if not launch.job or not launch.tasks:
        return "it has no name or no tasks"
    if launch.job in framework.live:
        return "that job is already running"
    completed = framework.completed.get(launch.job)
    if completed and completed.state in CLOSED:
        return f"that job is already {completed.state}"
    if launch.attempt <= (completed.attempt if completed else 0):
        return f"attempt {launch.attempt} is not new"
    if not (0.0 < launch.exponent < inf and 0.0 <= launch.contention < inf and 0 <= (launch.burst or 0) <= 1):
        return "its exponent, contention or burst is out of range"
    if (launch.checkpoint_us or launch.contention_by_kind) and not all(
        0 <= each < inf for each in (launch.checkpoint_us or 0, *launch.contention_by_kind.values())
    ):
        return "its checkpoint or a contention is out of range"
    task = launch.tasks[0]
    need = task.resources
    # Most launches are one task that asks only for CPUs and memory. Those that pass here would pass below.
    if (
        len(launch.tasks) == 1
        and not (task.more_hosts or task.cores or need.gpus or need.other or need.watts or task.phases)
        and (offer := offered.get(task.host))
        and 0 < need.cpus <= offer.resources.cpus
        and 0 <= need.mem <= offer.resources.mem
        and task.duration_us >= 0
        and task.units > 0
        and (task.watts or 0) >= 0
    ):
        return ""
    for task in launch.tasks:
        if task.phases and not _phases_are_sound(task):
            return "its phases are out of range, or do not add up to its duration"
        covering = None  # the last amount that was found to be enough; neighbours mostly have the same
        cores = task.cores
        for host in (task.host,) + task.more_hosts:  # noqa: RUF005 - unpacking costs three times as much
            offer = offered.get(host)
            if offer is None:
                return f"no offer of {host!r} was named"
            if offer.resources is not covering:
                if covering is None and not _is_sound(task):
                    return "it asks for nothing, or for a negative amount"
                covering = offer.resources
                if covering is not task.resources and not covering.covers(task.resources):
                    return f"it needs {task.resources} and the offer of {host!r} has {covering} left"
            if cores and not _cores_are_free(cores, offer):
                return f"cores {list(cores)} of {host!r} are taken, repeated or not there"
    if task.more_hosts or len(launch.tasks) > 1:
        hosts: list[str] = []
        for task in launch.tasks:
            hosts.append(task.host)
            hosts += task.more_hosts
        if len(set(hosts)) < len(hosts):
            return "it has two tasks on one agent"
    return ""


def take(launch: Launch, offered: dict[str, OfferRecord]) -> list[Run]:
    """Take a valid launch out of the offers. One that is used up is left with NOTHING itself."""
    runs = []
    for task in launch.tasks:
        offer, need = offered[task.host], task.resources
        before, agents = offer.resources, [offer.agent]
        offer.resources = after = NOTHING if before == need else minus(before, need)
        for host in task.more_hosts:
            offer = offered[host]
            if offer.resources is not before and offer.resources != before:
                before = offer.resources
                after = NOTHING if before == need else minus(before, need)
            offer.resources = after
            agents.append(offer.agent)
        runs.append((task, agents))
    return runs


def _is_sound(task: Task) -> bool:
    need = task.resources
    if need.cpus < 0 or need.mem < 0 or need.watts < 0 or task.duration_us < 0 or (task.watts or 0) < 0:
        return False
    if need.gpus and min(need.gpus) < 0:
        return False
    if need.other and (
        min(amount for _, amount in need.other) <= 0 or len(dict(need.other)) < len(need.other)
    ):
        return False
    return task.units > 0 and (need.cpus > 0 or bool(need))


def _phases_are_sound(task: Task) -> bool:
    """No phase may draw more than the task says, since a budget goes by that."""
    peak = task.watts or 0
    return sum(phase.duration_us for phase in task.phases) == task.duration_us and all(
        phase.duration_us >= 0 and 0 <= (phase.watts or 0) <= peak and 0 <= (phase.cpu_use or 0) <= 1
        for phase in task.phases
    )


def _cores_are_free(cores: tuple[int, ...], offer: OfferRecord) -> bool:
    exist = min(cores) >= 0 and max(cores) * MILLI < offer.agent.spec.cpus
    return exist and len(set(cores)) == len(cores) and offer.agent.cores.isdisjoint(cores)
