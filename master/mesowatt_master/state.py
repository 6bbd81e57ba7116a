"""The state that the master's parts share: its records, its timers and the step being made."""

from collections.abc import Callable, Iterator
from heapq import heappop, heappush
from itertools import count

from mesowatt_core.events import RunWarning
from mesowatt_core.ids import parts_named
from mesowatt_core.machine import Message, Step
from mesowatt_core.units import SECOND_US
from mesowatt_master.config import MasterConfig
from mesowatt_master.power.books import PowerBooks
from mesowatt_master.records import AgentRecord, Attempt, FrameworkRecord, Link, TaskRecord

_AWAITED_TIMES_ASIDE = 6  # 1 + 2 + ... + 32 s, which is about as long as jobs wait for an absent agent


class MasterState:
    def __init__(self, config: MasterConfig) -> None:
        self.config = config
        self.started = False  # until then the clock stands at 0, and nothing is traced or offered
        self.now_us = 0
        self.t = 0.0  # the same in seconds, for the trace
        self.live = config.speed is not None
        self.due_us = 0  # when the oldest of this step's ends and timers was due
        self.step = Step()
        self.warnings: dict[str, None] = dict.fromkeys(config.warnings)  # each is written once
        self.agents: dict[str, AgentRecord] = {}  # in the order of offers, once started
        self.absent: dict[AgentRecord, None] = {}  # those that are not CONNECTED
        self.aside: dict[
            AgentRecord, None
        ] = {}  # those that are not offered, since tasks failed to start there
        self.links: dict[str, Link] = {}  # by peer
        self.provider: Link | None = None  # the group that hosts instances
        self.frameworks: dict[str, FrameworkRecord] = {}
        self.subscribers: dict[str, FrameworkRecord] = {}  # by peer
        self.attempts: dict[str, Attempt] = {}  # by id: those with a task that has not ended
        self.finite_tasks = 0  # how many of their tasks will end
        self.some_must_wake = False  # an agent has joined that boots or sleeps
        self.wide = False  # an attempt of several tasks has been launched
        self.abandoned: dict[str, str] = {}  # the host of each task that was given up for lost
        self.power = PowerBooks()
        self.serial = 0  # of the last command to agents
        self.timers: list[tuple[int, int, Callable[[], None]]] = []
        self._ticket = count()

    def set_time(self, now_us: int) -> None:
        self.now_us, self.t = now_us, now_us / SECOND_US

    def task_records(self) -> Iterator[TaskRecord]:
        return (record for attempt in self.attempts.values() for record in attempt.task_records())

    def find_task(self, task_id: str) -> TaskRecord | None:
        """None if it has ended."""
        first_id, parts = parts_named(task_id)
        attempt = self.attempts.get(first_id)
        if attempt is None or not parts or parts[0] >= len(attempt.agents):
            return None
        record = attempt.record(parts[0])
        return None if record.ended else record

    def warn(self, message: str) -> None:
        """Before the run has started, it is kept for the top of the trace."""
        if message not in self.warnings:
            self.warnings[message] = None
            if self.started:
                self.step.events.append(RunWarning(self.t, message))

    def next_serial(self) -> int:
        self.serial += 1
        return self.serial

    def tell(self, framework: FrameworkRecord, message: Message) -> None:
        """A framework that is away learns what it missed when it returns."""
        if framework.peer is not None:
            self.step.send(framework.peer, message)

    def at(self, time_us: int, action: Callable[[], None] = lambda: None) -> None:
        """Timers are never cancelled: an action checks that it is still wanted."""
        heappush(self.timers, (time_us, next(self._ticket), action))

    def run_timers(self) -> None:
        while self.timers and self.timers[0][0] <= self.now_us:
            time_us, _, action = heappop(self.timers)
            self.due_us = min(self.due_us, time_us)
            action()

    @property
    def awaits_agents(self) -> bool:
        """Whether an agent that is away, set aside or not yet rid of stale tasks may still be of use."""
        if any(agent.link and agent.times_aside <= _AWAITED_TIMES_ASIDE for agent in self.aside):
            return True
        wait_us = max(self.config.agent_wait_us, self.config.unreachable_after_us)
        return any(agent.link or self.now_us < agent.absent_since_us + wait_us for agent in self.absent)
