"""The audit of sleep: no task runs on an agent that is asleep, or starts before it has woken."""

from bisect import bisect_left
from collections import defaultdict

from mesowatt.analysis.audit.invariants import Broken, Invariant
from mesowatt_core import events


class SleepAudit:
    """An agent's lines about tasks and about power may come in either order, so each side waits for the other."""

    EVENTS = frozenset({events.TaskLaunched, events.TaskStarted, events.TaskEnded})

    def __init__(self, slack: float) -> None:
        self._slack = slack
        self._host_of: dict[str, str] = {}
        self._running: dict[str, dict[str, float]] = defaultdict(dict)  # by host: when each task started
        self._must_end_by: dict[str, float] = {}  # by task: when its agent fell asleep
        self._asleep_since: dict[str, float] = {}
        self._unready: dict[
            str, list[tuple[float, float]]
        ] = {}  # by host: from each sleep until it has woken
        self._starts: list[tuple[events.TaskStarted, str, int]] = []  # on agents that have slept

    def see(self, event: events.Event, line: int) -> None:
        if isinstance(event, events.TaskLaunched):
            self._host_of[event.task] = event.host
        elif isinstance(event, events.TaskStarted):
            host = self._host_of[event.task]
            self._running[host][event.task] = event.at
            if host in self._unready:
                self._starts.append((event, host, line))
        elif isinstance(event, events.TaskEnded):
            host = self._host_of.pop(event.task)
            self._running[host].pop(event.task, None)
            asleep = self._must_end_by.pop(event.task, event.at)
            if event.state == "finished" and event.at > asleep + self._slack:
                raise Broken(Invariant.MISPLACED, f"{host} fell asleep at {asleep}, while {event.task} ran")

    def on_power(self, power: events.Power, agent: events.AgentRegistered) -> None:
        host = power.host
        if not power.energy:  # it is not the agent's own word, so what came before may be incomplete
            self._asleep_since.pop(host, None)
            if spans := self._unready.get(host):  # an agent that restarts while it wakes is ready at once
                spans[-1] = (spans[-1][0], min(spans[-1][1], power.at))
        if power.asleep and not (power.lost or power.down):
            self._unready.setdefault(host, [])
            self._asleep_since.setdefault(host, power.at)
            for task, start in self._running[host].items():
                if start < power.at:
                    self._must_end_by.setdefault(task, power.at)
        elif (since := self._asleep_since.pop(host, None)) is not None:
            self._unready[host].append((since, round(power.at + agent.wake_time, 6)))

    def finish(self) -> None:
        for started, host, line in self._starts:
            spans = self._unready[host]
            if (before := bisect_left(spans, (started.at - self._slack,))) and (
                ready := spans[before - 1][1]
            ) > started.at + self._slack:
                detail = f"{started.task} starts at {started.at}, and {host} is not awake until {ready}"
                raise Broken(Invariant.MISPLACED, detail, line)
