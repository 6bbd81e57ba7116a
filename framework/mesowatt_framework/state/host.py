"""One agent as a framework sees it, the jobs that run there, and the only place that says whether a job fits.

Indexes and caches elsewhere take short cuts around `Host.room`. They learn what sets a job apart from
`constraints` and `special_needs`, so a new field that bears on fitting is added in this file alone.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, Protocol

from msgspec import Struct

from mesowatt_core.cluster import AgentSpec
from mesowatt_core.ids import later_task_id
from mesowatt_core.jobs import JobSpec
from mesowatt_core.messages.common import State, Task
from mesowatt_core.progress import Progress
from mesowatt_core.resources import NOTHING, Resources, Scalars
from mesowatt_core.units import FOREVER_US, MILLI, show_milli
from mesowatt_framework.state.queue import Entry

# Equal tasks share one object, which is faster. `typed` keeps one policy's numpy integers out of other tasks.
_shared_need = lru_cache(1024, typed=True)(Resources)


def constraints(job: JobSpec, partitioned: bool = True) -> tuple[object, ...]:
    """What limits the job to some agents, however much is free. Hashable, and empty if nothing does."""
    models, partitions = job.gpus and job.gpu_models, partitioned and job.partitions
    return (job.host, models, partitions) if job.host or models or partitions else ()


def special_needs(job: JobSpec) -> tuple[object, ...]:
    """All that decides where the job fits besides its units, CPUs, memory and watts. Empty for a plain job."""
    limits, jointly = constraints(job), is_joint(job) and job.name
    if limits or jointly or job.other or job.gpus or job.one_unit_per_host:
        return (limits, jointly, job.other, job.gpus, job.gpu_share, job.one_unit_per_host)
    return ()


class Share(NamedTuple):
    """Some equal units of one job, on one agent."""

    part: JobSpec
    host: "Host"
    units: int
    need: Resources


Plan = list[Share]  # in the order of the jobs, and of their parts


def is_joint(job: JobSpec) -> bool:
    """Whether it has units of several sizes, or starts together with other jobs."""
    return bool(job.parts or job.group)


def goes_by_likeness(job: JobSpec) -> bool:
    """Whether it has the same room and needs on all agents of one `Host.like` that have the same free."""
    return not (job.host or job.parts or job.group)


class JointPlanner(Protocol):
    """See `joint.py`."""

    def parts(self, job: JobSpec) -> list[JobSpec]: ...
    def plan(self, job: JobSpec) -> Plan | None: ...
    def room(self, job: JobSpec, host: "Host") -> int: ...


class FitRules(Struct):
    """The settings of a run that bear on fitting. All hosts share one."""

    watts_as_resource: bool = False
    class_map_watts: bool = False
    partitioned: bool = False  # some agent is in a partition
    gave_back: bool = False  # some offer was rescinded or given up, so the pool may lack what is free
    joint: JointPlanner | None = None  # where the workload has jobs that are placed jointly
    wide: bool = False  # a job of several tasks has been launched


class Host:
    """Amounts are thousandths. Policies read these fields and never change them."""

    __slots__ = (
        "_others_cap",
        "_others_demand",
        "_pending",
        "_rules",
        "_slot",
        "_unusual",
        "asleep",
        "cap",
        "draw",
        "exact",
        "free",
        "index",
        "jobs",
        "like",
        "name",
        "nothing",
        "offers",
        "own_cap",
        "ready_us",
        "spec",
        "total",
    )

    def __init__(self, spec: AgentSpec, rules: FitRules, index: int = -1, ready_us: int = 0) -> None:
        self.name = spec.name
        self.spec = spec
        self.index = index  # its place in the pool
        self.ready_us = ready_us  # when it has booted or woken; while a wake is held up, the earliest
        # These are kept up to date only in a framework that is watching.
        self.asleep = self._pending = False  # it is not asleep from when a wake or a launch is asked for
        self.cap = self.own_cap = self._others_cap = 1.0  # shares of its peak: in force, and the policy's own
        self.draw: int | None = None  # idle included
        self._others_demand = 0
        self.total = spec.total
        self.nothing = Resources(gpus=(0,) * spec.gpus) if spec.gpus else NOTHING
        self.free = self.nothing  # what is on offer; `gpus` has every device
        self.offers: dict[int, Resources] = {}
        self.jobs: dict[str, RunningJob] = {}  # this framework's with a task here, by their first task's id
        self.like = self  # the first of the neighbouring agents that differ from it only in name
        self._rules = rules
        self._slot: Slot | None = None  # its last in a wide job; the next is mostly the same
        # False where a task is given whole cores or the whole agent, or memory is not counted.
        self.exact = spec.consumable_mem and not (
            spec.exclusive or spec.exclusive_partitions or spec.cpu_step
        )
        self._unusual = not self.exact or rules.joint is not None  # spares `room` two tests

    def __repr__(self) -> str:
        return f"<{self.name}: {self.free}>"

    @property
    def tasks(self) -> dict[str, "RunningJob"]:
        """This framework's, by task id."""
        if not self._rules.wide:
            return self.jobs
        return {job.task_id(job.part_on(self)): job for job in self.jobs.values()}

    def is_ready(self, now_us: int) -> bool:
        """Whether a task would start at once: it is not asleep, waking or booting."""
        return not (self.asleep or self._pending) and self.ready_us <= now_us

    def allows(self, job: JobSpec) -> bool:
        """Whether the job's pin, GPU models and partitions let it run here."""
        return not self._objection(job)

    def fits(self, job: JobSpec) -> bool:
        """Whether all of the job's units fit in what is on offer."""
        return self.room(job) == job.units

    def room(self, job: JobSpec, free: Resources | None = None) -> int:
        """How many of the job's units fit in what is on offer, or in `free`."""
        if self._unusual:
            if free is None and self._rules.joint and (job.parts or job.group):
                return self._rules.joint.room(job, self)
            if free is None:
                free = self.free
            if not self.exact and (free := self._in_whole_steps(job, free)) is NOTHING:
                return 0
        elif free is None:
            free = self.free
        if job.cpus > free.cpus or job.mem > free.mem:
            return 0
        # `constraints`, written out because this is the framework's busiest function.
        if (job.host or job.gpu_models or job.partitions) and self._objection(job):
            return 0
        room = 1 if job.one_unit_per_host else job.units
        if room > 1:
            if job.cpus * room > free.cpus:
                room = free.cpus // job.cpus
            if job.mem * room > free.mem:
                room = free.mem // job.mem
        if self._rules.watts_as_resource or job.gpus or job.other:
            return self._room_in_the_rest(job, free, room)
        return room

    def reserved_watts(self, job: JobSpec) -> int:
        """What one unit reserves here. A job that gives no watts reserves its CPUs' share of the agent's."""
        if not self._rules.watts_as_resource:
            return 0
        watts = self.drawn_watts(job) if self._rules.class_map_watts else job.watts
        if watts is None or (job.phases and any(phase.watts is None for phase in job.phases)):
            return max(watts or 0, self.total.watts * job.cpus // self.total.cpus if self.total.cpus else 0)
        return watts

    def drawn_watts(self, job: JobSpec) -> int | None:
        """What one unit draws here at full supply, if the job says."""
        return job.class_to_watts.get(self.spec.power_class, job.watts)

    def need(
        self, job: JobSpec, units: int = 1, devices: tuple[int, ...] = (), free: Resources | None = None
    ) -> Resources:
        """What that many units take here. `devices` names one device for each GPU of each unit.

        By default they are the fullest that still have room in the offer (or `free`), lowest number first.
        """
        cpus, mem = job.cpus * units, job.mem * units
        if not self.exact:
            cpus, mem = self._held_cpus(job, cpus), mem if self.spec.consumable_mem else 0
        if not (job.gpus or job.other or self._rules.watts_as_resource):
            return _shared_need(cpus, mem)
        gpus: tuple[int, ...] = ()
        if job.gpus:
            taken = [0] * self.spec.gpus
            for device in devices or _tightest(job, units, self.free if free is None else free):
                taken[device] += job.gpu_share
            gpus = tuple(taken)
        other = job.other and _times(job.other, units)
        watts = self.reserved_watts(job) * units if self._rules.watts_as_resource else 0
        return Resources(cpus, mem, watts, gpus, other)

    def why_not(self, job: JobSpec, free: Resources | None = None) -> str:
        """Why no more of the job's units fit, in words that follow its name."""
        if objection := self._objection(job):
            return objection
        if free is None and (job.parts or job.group):
            return "has parts that start together, and they do not fit that way"
        free = self.free if free is None else free
        if (least := self._held_cpus(job, job.cpus)) > free.cpus >= job.cpus:
            return f"would hold {show_milli(least)} CPUs and {self.name} has {show_milli(free.cpus)}"
        room = self.room(job, free)
        units = room + 1
        amounts = [
            ("CPUs", job.cpus, free.cpus),
            ("MiB of memory", job.mem, free.mem),
            ("W", self.reserved_watts(job), free.watts),
            *((name, amount, free.amount(name)) for name, amount in job.other),
        ]
        for name, need, have in amounts:
            if need * units > have:
                need = need * job.units if room else need
                return f"needs {show_milli(need)} {name} and {self.name} has {show_milli(have)}"
        if job.gpus and not (room and job.one_unit_per_host):
            left = ", ".join(map(show_milli, free.gpus)) or "none"
            wanted = show_milli(job.gpus * job.gpu_share * (job.units if room else 1))
            return f"needs {wanted} GPU{'s' * (job.gpus * job.gpu_share > MILLI)} and {self.name} has {left}"
        return f"needs {job.units} agents"

    def _is_exclusive_to(self, job: JobSpec) -> bool:
        if job.partitions and (exclusive := self.spec.exclusive_partitions):
            # Of several, it runs in the first that the agent is in.
            return next((name for name in job.partitions if name in self.spec.partitions), "") in exclusive
        return self.spec.exclusive

    def _held_cpus(self, job: JobSpec, cpus: int) -> int:
        if self._is_exclusive_to(job):
            return self.total.cpus
        step = self.spec.cpu_step or 1
        return min(-(-cpus // step) * step, self.total.cpus)

    def _in_whole_steps(self, job: JobSpec, free: Resources) -> Resources:
        """The part of `free` that the job can be given."""
        if free.cpus >= self.total.cpus:
            return free
        if self._is_exclusive_to(job):
            return NOTHING
        odd = free.cpus % (self.spec.cpu_step or 1)
        return free - Resources(odd) if odd else free

    def _room_in_the_rest(self, job: JobSpec, free: Resources, room: int) -> int:
        """How many of `room` units the watts, GPUs and further resources allow."""
        if watts := self.reserved_watts(job):
            room = min(room, free.watts // watts)
        if job.gpus:
            room = min(room, sum([left // job.gpu_share for left in free.gpus]) // job.gpus)
        for name, amount in job.other:
            room = min(room, free.amount(name) // amount)
        return room

    def _objection(self, job: JobSpec) -> str:
        if not self.name.startswith(job.host):
            return f"is pinned to hosts whose name starts with {job.host!r}"
        if job.gpus and job.gpu_models and self.spec.gpu_model not in job.gpu_models:
            return f"needs a GPU of model {' or '.join(dict.fromkeys(job.gpu_models))}"
        limited = job.partitions and self._rules.partitioned and not self.spec.instance_type
        if limited and not any(partition in self.spec.partitions for partition in job.partitions):
            return f"must run in partition {' or '.join(job.partitions)}"
        return ""


Run = tuple[Task, list[Host]]
"""Equal tasks, one on each of the agents."""


class Slot(NamedTuple):
    """Where some of a job's units go."""

    host: Host
    units: int = 1
    devices: tuple[int, ...] = ()  # one for each GPU of each unit; by default the fullest that fit
    cores: tuple[int, ...] = ()  # only recorded, and kept from being given twice


class Clock(Protocol):
    now_us: int


class RunningJob(Struct, eq=False):
    """An attempt at a job, from its launch. In `view.ended` it has an `outcome`."""

    name: str
    entry: Entry
    attempt: int
    launched_us: int
    first_task_id: str
    _clock: Clock
    size: int = 0  # how many of its tasks have not ended
    whole: list[Run] | None = None  # its runs, while it has all the tasks that it was launched with
    outcome: State | None = None  # finished, failed, killed, preempted, lost, dropped or unplaced
    requeued: bool = False  # the job waits again
    ended_us: int | None = None
    preempting: bool = False  # `view.preempt` has been called, and its resources are soon free
    done: float = 0.0  # the share of the job's work that earlier attempts left in checkpoints
    progress: Progress | None = None  # as the master last told; until then, at full speed since the launch
    _parts: dict[int, tuple[Host, Task]] | None = None  # these two are worked out if they are needed
    _numbers: dict[Host, int] | None = None

    def __repr__(self) -> str:
        return f"<{self.name}: attempt {self.attempt}>"

    @property
    def parts(self) -> dict[int, tuple[Host, Task]]:
        """The tasks that have not ended, by number."""
        if self._parts is None:
            pairs = [pair for run, hosts in self.whole or () for pair in zip(hosts, run.apart(), strict=True)]
            self._parts = dict(enumerate(pairs))
        return self._parts

    @property
    def runs(self) -> list[Run]:
        """The same, which for a wide job is far cheaper this way."""
        return self.whole or [(task, [host]) for host, task in self.parts.values()]

    @property
    def numbers(self) -> Sequence[int]:
        """The keys of `parts`."""
        return range(self.size) if self.whole else [*self.parts]

    @property
    def remaining_us(self) -> int:
        """The work that is left, as microseconds at full speed. Of a wide job, that of the task that ends last."""
        if self.outcome is State.FINISHED:
            return 0
        if self.entry.job.duration_us == FOREVER_US:
            return FOREVER_US
        return round(self._progress().left_at(self._clock.now_us if self.ended_us is None else self.ended_us))

    @property
    def speed(self) -> float:
        """The share of its full speed that it has now. 0 while it waits for a boot or for the budget."""
        progress = self._progress()
        return progress.speed if progress.since_us <= self._clock.now_us else 0.0

    @property
    def expected_end_us(self) -> int:
        """When it ends if its speed holds. One that waits for the budget is taken to start now, at full speed."""
        progress, now_us = self._progress(), self._clock.now_us
        return min(FOREVER_US, max(now_us, progress.due_us) if progress.speed else now_us + self.remaining_us)

    def _progress(self) -> Progress:
        return self.progress or Progress(
            max((task.duration_us for task, _ in self.runs), default=0), 1.0, self.launched_us
        )

    def task_id(self, part: int) -> str:
        return later_task_id(self.first_task_id, part) if part else self.first_task_id

    def part_on(self, host: Host) -> int:
        if self.whole and host is self.whole[0][1][0]:
            return 0
        if self._numbers is None:
            self._numbers = dict(
                zip([each for _, hosts in self.runs for each in hosts], self.numbers, strict=True)
            )
        return self._numbers[host]

    def add_part(self, part: int, host: Host, task: Task) -> None:
        """For a job that is taken over task by task."""
        self.parts[part] = (host, task)
        self.size += 1
        host.jobs[self.first_task_id] = self

    def end_part(self, part: int) -> None:
        if ended := self.parts.pop(part, None):
            self.whole = None
            self.size -= 1
            del ended[0].jobs[self.first_task_id]

    def end(self) -> None:
        """Leave the hosts. `parts` stays, so that a policy can see where the job was."""
        first_id = self.first_task_id
        for _, hosts in self.whole or self.runs:
            for host in hosts:
                del host.jobs[first_id]


def _times(amounts: Scalars, units: int) -> Scalars:
    return tuple([(name, amount * units) for name, amount in amounts])


def _tightest(job: JobSpec, units: int, free: Resources) -> list[int]:
    by_free = sorted(range(len(free.gpus)), key=free.gpus.__getitem__)
    places = [device for device in by_free for _ in range(min(free.gpus[device] // job.gpu_share, units))]
    return places[: job.gpus * units]
