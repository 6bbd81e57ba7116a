"""What the translator knows beyond the master's own records, and the step that it is making."""

from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import count
from uuid import NAMESPACE_OID, uuid5

from msgspec import Struct

from mesowatt_core import events
from mesowatt_core.machine import LOCAL, Message, Step
from mesowatt_core.units import SECOND_US
from mesowatt_master.mesos.resources import Holding, Json
from mesowatt_master.state import MasterState

MESOS_VERSION = "1.11.0"  # whose behaviour this follows
MOST_COMPLETED_TASKS, MOST_COMPLETED_FRAMEWORKS = 1000, 50  # that /state lists
PEER_PREFIX = "mesos "  # of the names under which the master knows subscriptions
AGENT_PORT = 5051  # some clients insist on one; nothing listens there

# What frameworks that are not partition-aware are told is TASK_LOST.
_FINER_THAN_LOST = {"TASK_DROPPED", "TASK_UNREACHABLE", "TASK_GONE", "TASK_UNKNOWN"}


class StreamEvent(Message):
    """One record for an HTTP stream, whose id is the peer's name."""

    body: Json


class EndOfStream(Message):
    pass


HEARTBEAT = StreamEvent({"type": "HEARTBEAT"})


class Setup(Struct, frozen=True):
    run_id: str
    host: str  # where clients find the API
    port: int
    kept_names: tuple[str, ...] = ()  # of our own frameworks that are yet to subscribe


@dataclass(slots=True, eq=False)
class Agent:
    id: str
    name: str
    spare: Holding  # the ports and disk that are in no offer and no task
    has_disk: bool  # the master counts its disk
    emulated: bool
    tasks: dict["Task", None] = field(default_factory=dict)  # that hold resources here
    attributes: list[Json] | None = None  # worked out for its first offer

    def give_back(self, holding: Holding) -> None:
        self.spare += Holding(ports=holding.ports, disk=holding.disk)


@dataclass(slots=True, eq=False)
class Framework:
    id: str
    name: str = ""
    user: str = ""
    hostname: str = ""
    webui_url: str = ""
    roles: tuple[str, ...] = ()
    capabilities: tuple[str, ...] = ()
    failover_s: float = 0.0
    checkpoint: bool = False
    registered_us: int = 0
    stream: str | None = None  # None while it is away
    streams: int = 0  # how many it has had, by which a timer knows that it has returned since
    removed: bool = False
    # The latest in its stream of the updates that it has acknowledged, and when it did so:
    read_up_to: int = 0
    read_at_us: int | None = None
    suppressed: set[str] = field(default_factory=set)
    subscriptions: dict[str, "Subscription"] = field(default_factory=dict)  # by role
    offers: dict[str, "Offer"] = field(default_factory=dict)
    tasks: dict[str, "Task"] = field(default_factory=dict)  # until their last update is acknowledged
    completed: deque["Task"] = field(default_factory=lambda: deque(maxlen=MOST_COMPLETED_TASKS))

    def seen_as(self, state: str) -> str:
        aware = "PARTITION_AWARE" in self.capabilities
        return "TASK_LOST" if state in _FINER_THAN_LOST and not aware else state


@dataclass(slots=True, eq=False)
class Subscription:
    """A framework in one role. To the master, which gives each framework one role, this is the framework."""

    name: str  # in the trace
    framework: Framework
    role: str

    @property
    def peer(self) -> str:
        return PEER_PREFIX + self.name


@dataclass(slots=True, eq=False)
class Offer:
    id: str
    number: int  # the master's id
    subscription: Subscription
    agent: Agent
    holding: Holding


@dataclass(slots=True, eq=False)
class Status:
    state: str
    at_us: int
    source: str = "SOURCE_EXECUTOR"
    reason: str = ""
    message: str = ""
    healthy: bool = False  # it passed its health check; nothing is said otherwise


@dataclass(slots=True, eq=False)
class Task:
    line: events.MesosTask
    framework: Framework
    role: str
    agent: Agent
    extras: Holding  # its ports and disk
    statuses: list[Status] = field(default_factory=list)  # all that its agent has had to say
    acknowledged: int = 0  # how many of them; the next is the one that is being sent
    wait_us: int = 0  # before that is sent again
    retry_us: int = 0
    place: int = 0  # of that update's first copy, among all that were sent
    state: str = "TASK_STAGING"  # the newest
    cause: str = ""  # why its job was ended before it, as the trace says
    started: bool = False
    preempted: bool = False  # asked to stop, though it may yet finish first
    ended: bool = False  # it holds nothing any more
    unreachable_us: int | None = None
    forgotten: bool = False  # its framework will hear no more of it

    @property
    def id(self) -> str:
        return self.line.mesos_id

    @property
    def unacknowledged(self) -> Status | None:
        return self.statuses[self.acknowledged] if self.acknowledged < len(self.statuses) else None


class ApiState:
    master: MasterState  # only to be read, and not there while the trace is replayed

    def __init__(self, setup: Setup, speed: float) -> None:
        self.run_id, self.host, self.port = setup.run_id, setup.host, setup.port
        self.kept_names = setup.kept_names
        self.speed = speed
        self.now_us = 0
        self.wall_start = 0.0
        self.replaying = True
        self.restarts = 0
        self.started_us = 0  # when this master did
        self.first_master_id = self.master_id = self._id_of_master()
        self.step = Step()
        self.to_master: list[tuple[str, list[Message]]] = []
        self.agents: dict[str, Agent] = {}  # by name
        self.agents_by_id: dict[str, Agent] = {}
        self.awaited: set[Agent] = set()  # they have not returned since the master restarted
        self.frameworks: dict[str, Framework] = {}  # by id, while they are not removed
        self.removed: set[str] = set()
        self.completed: deque[Framework] = deque(maxlen=MOST_COMPLETED_FRAMEWORKS)
        self.streams: dict[str, Framework] = {}
        self.subscriptions: dict[str, Subscription] = {}  # by name
        self.tasks: dict[str, Task] = {}  # by their id in the trace, until they have ended and are forgotten
        self.jobs: dict[tuple[str, str], Task] = {}  # by subscription and job, until the job has ended
        self.weights: dict[str, float] = {}
        self.ends: Counter[str] = Counter()  # by state
        self.reuses: Counter[str] = Counter()  # by task id
        self.timers: list[tuple[int, int, Callable[[], None]]] = []
        self._ticket = count()

    def note_restart(self) -> None:
        """A new master has a new id, so that no offer id of the last one stands for an offer again."""
        self.restarts += 1
        self.master_id = self._id_of_master()

    def _id_of_master(self) -> str:
        return str(uuid5(NAMESPACE_OID, f"{self.run_id}/{self.restarts}"))

    @property
    def t(self) -> float:
        return self.now_us / SECOND_US

    def wall_time(self, time_us: int) -> float:
        return self.wall_start + time_us / SECOND_US / self.speed

    def wall_us(self, seconds: float) -> int:
        """How much of the run passes in these seconds of the wall clock."""
        return round(seconds * self.speed * SECOND_US)

    def write(self, line: events.Event) -> None:
        self.step.events.append(line)

    def send(self, framework: Framework, kind: str, payload: Json) -> None:
        """A framework that is away misses it."""
        if framework.stream is not None:
            self.step.send(framework.stream, StreamEvent({"type": kind, kind.lower(): payload}))

    def end_stream(self, stream: str, error: str = "") -> None:
        if error:
            self.step.send(stream, StreamEvent({"type": "ERROR", "error": {"message": error}}))
        self.step.send(stream, EndOfStream())

    def ask(self, *messages: Message, by: Subscription | None = None) -> None:
        self.to_master.append((by.peer if by else LOCAL, list(messages)))

    def at(self, time_us: int, action: Callable[[], None]) -> None:
        """Timers are never cancelled: an action checks that it is still wanted."""
        heappush(self.timers, (time_us, next(self._ticket), action))

    def run_timers(self) -> None:
        while self.timers and self.timers[0][0] <= self.now_us:
            heappop(self.timers)[2]()
