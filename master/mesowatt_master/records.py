"""What the master knows of each agent, framework, offer, attempt and task, and the states of each."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from operator import attrgetter

from msgspec import Struct

from mesowatt_core.cluster import AgentSpec
from mesowatt_core.ids import escape, later_task_id
from mesowatt_core.messages.agent import KILL_GRACE_US
from mesowatt_core.messages.common import Launch, State, Task
from mesowatt_core.messages.scheduler import Subscribe
from mesowatt_core.power import Load
from mesowatt_core.progress import Progress
from mesowatt_core.resources import NOTHING, Resources
from mesowatt_master.completed import CompletedJobs
from mesowatt_master.offer_rules import OfferRules


class Presence(Enum):
    """An agent's. The transitions are in `agents`."""

    CONNECTED = auto()  # the only state in which it is offered
    DISCONNECTED = auto()  # its tasks are taken to run on
    UNREACHABLE = auto()  # away for so long that frameworks may give its tasks up
    CLEARING = auto()  # back, but still running tasks that were given up
    REMOVED = auto()  # an instance that has ended


class Standing(Enum):
    """A framework's. The transitions are in `frameworks`."""

    ACTIVE = auto()
    WAITING = auto()  # it has jobs queued, and can start none until the master sends it something
    AWAY = auto()  # its stream is gone, and its jobs run on
    DONE = auto()
    REMOVED = auto()  # it stayed away too long


class Stage(Enum):
    """An attempt's. The transitions are in `jobs`."""

    HELD = auto()  # accepted, but not yet sent to agents
    DISPATCHED = auto()
    STOPPING = auto()  # it is pre-empted, and ends when its tasks have
    CANCELLED = auto()  # ended while it was held
    ENDED = auto()  # it may still have tasks, which are being killed


# Looking up an enum's member is slow, and these are needed for every offer or task.
CONNECTED = Presence.CONNECTED
ACTIVE, WAITING = Standing.ACTIVE, Standing.WAITING
DISPATCHED, STOPPING, ENDED = Stage.DISPATCHED, Stage.STOPPING, Stage.ENDED
OVER = (Stage.ENDED, Stage.CANCELLED)
_LISTENING = (ACTIVE, WAITING)
_GONE = (Standing.DONE, Standing.REMOVED)


@dataclass(slots=True, eq=False, repr=False)
class Link:
    """The stream of one group of agents."""

    peer: str
    incarnation: str  # differs each time the group's process starts
    next_seq: int  # of the report that is expected next
    executor: str
    measured: bool
    owed_seq: int  # the last of the reports that piled up while it was away
    agents: dict["AgentRecord", None] = field(default_factory=dict)


@dataclass(slots=True, eq=False, repr=False)
class AgentRecord:
    spec: AgentSpec
    index: int = 0  # its place in the order of offers
    presence: Presence = Presence.DISCONNECTED
    link: Link | None = None  # set while it is CONNECTED or CLEARING
    incarnation: str = ""
    aside_until_us: int | None = None  # while it is set aside
    times_aside: int = 0  # since a task last finished there
    absent_since_us: int = 0  # its timeouts count from here: when it was last heard, or the master restarted
    last_heard_us: int = 0  # its draw is estimated from here, if it never says what it drew
    given_up_us: int = 0  # when it last became UNREACHABLE
    free: Resources = NOTHING  # neither offered nor used
    tasks: dict[str, "Attempt"] = field(default_factory=dict)  # those that have a task here, by their `id`
    strays: set[str] = field(default_factory=set)  # tasks that were given up for lost, and still run
    cores: set[int] = field(default_factory=set)  # those that launches have named
    offers: dict[int, "OfferRecord"] = field(default_factory=dict)
    # What each framework refused here, and until when:
    filters: dict["FrameworkRecord", tuple[Resources, int]] = field(default_factory=dict)
    watts: int | None = None  # its last known draw
    least_watts: int | None = None  # the lowest draw that its meter has read
    # On its own clock, by which a repeated report is told from a new one:
    reported_us: int = 0  # its latest news of any kind
    drawn_us: int = 0  # its latest change of draw
    capped_us: int = 0  # its latest change of cap
    load: Load = field(default_factory=Load)  # kept only under a budget
    below_peak: int = 0  # the part of that load's demand which its tasks' present phases leave unused
    cap_watts: int | None = None  # the cap last asked for
    cap_serial: int = 0  # of the command that asked for it
    cap_bound: int = 0  # the highest cap that may be in force
    asleep: bool = False
    ready_us: int = 0  # when it has booted or woken
    idle_until_us: int | None = None  # when an instance ends if it gets no task
    name: str = field(init=False)
    always_ready: bool = field(init=False)  # it never boots or sleeps

    def __post_init__(self) -> None:
        self.name = self.spec.name
        self.always_ready = self.spec.sleep_after_us is None and not self.spec.instance_type

    def task_records(self) -> list["TaskRecord"]:
        return [attempt.record(attempt.part_on(self)) for attempt in self.tasks.values()]


@dataclass(slots=True, eq=False, repr=False)
class FrameworkRecord:
    name: str
    info: Subscribe
    joined_us: int = 0
    peer: str | None = None  # None while it is away
    standing: Standing = Standing.AWAY
    subscriptions: int = 0  # how many it has made, by which a timer knows that it has returned since
    suppressed: bool = False  # it wants no offers until it sends Revive
    outside: OfferRules | None = None  # set if it is a Mesos framework
    turn_due: bool = True  # whether more is free since it last saw the whole pool
    turn: int = 0  # the number of its last turn, if it remembers offers
    least_cpus: int = 0  # its next turn is of no use unless some agent has this much free
    refusing_until_us: int = 0  # when the last of its timed filters ends
    held: Resources = NOTHING  # running plus offered; kept only while the cluster is shared
    allocations: int = 0  # offers made to it, which break ties between equal shares
    offers: dict[int, "OfferRecord"] = field(default_factory=dict)
    filtering: set[AgentRecord] = field(default_factory=set)  # the agents on which it may have a filter
    last_offer_id: int = 0
    last_accept: int = 0  # the serials of its last Accept and RequestInstance, so that repeats are ignored
    last_request: int = 0
    next_seq: int = 1  # of the report that is expected next
    last_remark: tuple[int, float] = (-1, 0)  # the time and number of its last report of switches or figures
    live: dict[str, "Attempt"] = field(default_factory=dict)  # by job
    completed: CompletedJobs = field(default_factory=CompletedJobs)
    entries: set[str] = field(default_factory=set)  # the names that it has submitted
    released: set[str] = field(default_factory=set)  # those of them whose dependencies are met
    limits: set[str] = field(default_factory=set)  # by name
    unplaced_up_to: dict[str, int] = field(default_factory=dict)
    submitted: int = 0
    finished: int = 0
    failed: int = 0
    unplaced: int = 0
    escaped_name: str = field(init=False)

    def __post_init__(self) -> None:
        self.escaped_name = escape(self.name)

    @property
    def role(self) -> str:
        return self.info.role or self.name

    @property
    def wants_offers(self) -> bool:
        return self.standing in _LISTENING and not self.suppressed

    @property
    def has_jobs_waiting(self) -> bool:
        if self.outside:
            return True  # it does not show its queue
        return self.submitted > self.finished + self.failed + self.unplaced + len(self.live)

    @property
    def ended(self) -> bool:
        return self.standing in _GONE

    def stop_waiting(self) -> None:
        if self.standing is WAITING:
            self.standing = ACTIVE


by_index = attrgetter("index")


def can_be_offered(agent: AgentRecord) -> bool:
    return (
        bool(agent.free.cpus or agent.free) and agent.presence is CONNECTED and agent.aside_until_us is None
    )


# Structs from here on, since they are made for every job or offer and a dataclass takes five times as long.


class OfferRecord(Struct, eq=False):
    id: int
    framework: FrameworkRecord
    agent: AgentRecord
    resources: Resources


class Gang(Struct, eq=False):
    """A coupled attempt on several groups. Each group goes by the id of its first task."""

    progress: Progress
    unheard: int  # how many tasks belong to groups that have not said how fast they could go
    speeds: dict[str, float] = {}  # how fast each group could go
    copies: dict[str, Progress] = {}  # what each takes the progress to be


class Preemption(Struct):
    by: str  # the job that it makes room for
    at_us: int


Run = tuple[Task, list[AgentRecord]]
"""Equal tasks, one on each of the agents."""


class Attempt(Struct, eq=False):
    """The one record of all its tasks. A task has not ended while the attempt is among its agent's `tasks`."""

    id: str  # that of its first task
    framework: FrameworkRecord
    launch: Launch
    runs: list[Run]
    agents: list[AgentRecord]  # by part
    launched_us: int
    losses: int  # of earlier attempts
    unstarted: int  # how many of its tasks have yet to start
    unended: int
    started_us: int | None  # when it started or is expected to; None while it waits for the budget
    stage: Stage = Stage.HELD
    gang: Gang | None = None
    started: set[int] | None = None  # the parts that have, where they did not all start at once
    grace_us: int = KILL_GRACE_US  # between SIGTERM and SIGKILL, if it is killed
    speeds: dict[int, list[Progress]] | None = None  # by part: see `progress`
    stopped_us: int | None = (
        None  # when the first of its tasks stopped short, and later work counts for nothing
    )
    preemption: Preemption | None = None
    _parts: dict[AgentRecord, int] | None = None  # these two are worked out if they are needed
    _tasks: list[Task] | None = None

    def part_on(self, agent: AgentRecord) -> int:
        if agent is self.agents[0]:
            return 0
        if self._parts is None:
            self._parts = {each: part for part, each in enumerate(self.agents)}
        return self._parts[agent]

    def task(self, part: int) -> Task:
        """Its run, so the host may be another's."""
        if self._tasks is None:
            self._tasks = [task for task, agents in self.runs for _ in agents]
        return self._tasks[part]

    def has_started(self, part: int) -> bool:
        return not self.unstarted or (self.started is not None and part in self.started)

    def record(self, part: int) -> "TaskRecord":
        return TaskRecord(self, part, self.agents[part])

    def task_records(self) -> Iterator["TaskRecord"]:
        """Of the tasks that have not ended."""
        return (
            TaskRecord(self, part, agent) for part, agent in enumerate(self.agents) if self.id in agent.tasks
        )

    @property
    def dispatched(self) -> bool:
        """Whether agents were ever told of it."""
        return self.stage is DISPATCHED or self.stage is ENDED or self.stage is STOPPING

    @property
    def over(self) -> bool:
        """Whether it is not to go on, so that any task that it still has must be killed."""
        return self.stage in OVER or self.stage is STOPPING


class TaskRecord(Struct, eq=False):
    """One task of an attempt, for the code that goes task by task. It holds no state, and is not kept."""

    attempt: Attempt
    part: int
    agent: AgentRecord

    @property
    def id(self) -> str:
        return later_task_id(self.attempt.id, self.part)

    @property
    def task(self) -> Task:
        return self.attempt.task(self.part)

    @property
    def state(self) -> State:
        return State.RUNNING if self.attempt.has_started(self.part) else State.STAGING

    @property
    def ended(self) -> bool:
        return self.attempt.id not in self.agent.tasks
