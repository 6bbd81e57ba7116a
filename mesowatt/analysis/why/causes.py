"""One pass over a trace, which finds what kept each entry waiting at every instant.

Where the framework gave a reason, for a held entry or a queue's head, that stands. For the rest it is derived:

    resources               the job would not have fitted in what was free
    priority, reservation   it would have, and a head that competes for its agents was ahead of it
    policy                  it would have, and nothing in the trace stood in its way

An instant is judged once all its lines are read, so room that is freed and taken at one time was never there.
Entries that ask for the same share one derived history, so the cost does not grow with the length of the queue.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from heapq import heappop, heappush
from math import inf
from typing import Any

from mesowatt.analysis.why.room import Need, Room
from mesowatt.analysis.why.steps import Cause, Steps
from mesowatt_core import events

_NO_ROOM = Cause("resources")
_PASSED_OVER = Cause("policy", "it would have fitted")
_AWAY = Cause("policy", "its framework was away")
_MOST_HEADS = 8


class Request:
    """What some entries of one framework ask for: so many units of each need."""

    def __init__(self, framework: str, units: dict[Need, int], partitions: tuple[str, ...]) -> None:
        self.framework = framework
        self.units = units
        self.partitions = partitions
        self.steps = Steps()
        self.entries = 0  # that have jobs waiting
        self.wanted = False  # `Room` keeps its needs up to date


class EntryCauses:
    __slots__ = ("given", "known_at", "name", "request", "waiting")

    def __init__(self, name: str, request: Request, known_at: float) -> None:
        self.name = name
        self.request = request
        self.known_at = known_at  # when the master heard of it
        self.waiting = 0
        self.given: Steps | None = None  # the framework's own reasons


class Causes:
    """Feed it a trace's lines, wide ones expanded, in as many portions as you like."""

    def __init__(self, only: str | None = None) -> None:
        """`only` names a job, and spares the work of all other entries."""
        self.room = Room()
        self.entries: dict[tuple[str, str, bool], EntryCauses] = {}  # by framework, name and whether numbered
        self.held: dict[tuple[str, str, int], Steps] = defaultdict(Steps)  # by the master, by attempt
        self.booted: set[tuple[str, str, int]] = set()  # attempts on an agent that had to boot or wake
        self._only = only and (only, only.rpartition("-")[0])
        self._t = 0.0
        self._requests: dict[Hashable, Request] = {}
        self._stirred: dict[Request, None] = {}
        self._wanting: dict[Need, dict[Request, None]] = defaultdict(dict)
        self._fitting: dict[Request, None] = {}
        self._heads: dict[str, dict[EntryCauses, str]] = defaultdict(
            dict
        )  # each with the code of those behind
        self._away: set[str] = set()
        self._reserves_watts: set[str] = set()
        self._requeued: set[tuple[str, str]] = set()
        self._ready: dict[str, float] = {}  # when an agent can start tasks; never, while it sleeps
        self._wake_time: dict[str, float] = {}
        self._returns: list[tuple[float, str]] = []  # a heap, of the agents that are set aside
        room = self.room
        self._handlers: dict[type, Callable[[Any], object]] = {
            events.AgentRegistered: self._on_agent,
            events.AgentDisconnected: lambda line: room.set_absent(line.host, "away", True),
            events.AgentUnreachable: lambda line: room.set_absent(line.host, "away", True),
            events.AgentReturned: lambda line: room.set_absent(line.host, "away", False),
            events.AgentSetAside: self._on_set_aside,
            events.InstanceLaunched: lambda line: self._ready.update({line.host: line.ready}),
            events.InstanceEnded: lambda line: room.set_absent(line.host, "ended", True),
            events.Power: self._on_power,
            events.FrameworkRegistered: self._on_framework,
            events.FrameworkDisconnected: lambda line: self._set_away(line.framework, True),
            events.FrameworkReturned: lambda line: self._set_away(line.framework, False),
            events.JobsSubmitted: self._on_submitted,
            events.JobsUnplaced: self._on_unplaced,
            events.JobWaiting: self._on_reason,
            events.LaunchHeld: self._on_held,
            events.TaskLaunched: self._on_launched,
            events.TaskEnded: lambda line: room.release(line.task),
            events.AttemptEnded: self._on_requeued,
            events.JobEnded: self._on_ended,
        }

    def feed(self, lines: Iterable[events.Event]) -> None:
        handlers = self._handlers
        for line in lines:
            if line.t > self._t:
                self._settle()
                while self._returns and self._returns[0][0] <= line.t:
                    self._t, host = heappop(self._returns)
                    self.room.set_absent(host, "aside", False)
                    self._settle()
                self._t = line.t
            if handler := handlers.get(type(line)):
                handler(line)
        self._settle()

    def entry_of(self, framework: str, job: str) -> EntryCauses | None:
        entries = self.entries
        return entries.get((framework, job, False)) or entries.get((framework, job.rpartition("-")[0], True))

    def _settle(self) -> None:
        room, stirred = self.room, self._stirred
        for need in room.settle():
            stirred |= self._wanting[need]
        for request in stirred:
            if request.wanted != bool(request.entries):
                self._set_wanted(request, not request.wanted)
            if request.wanted and all(need.room >= units for need, units in request.units.items()):
                self._fitting[request] = None
                request.steps.set(self._t, self._cause_despite_room(request))
            else:
                self._fitting.pop(request, None)
                if request.wanted:
                    request.steps.set(self._t, _NO_ROOM)
        stirred.clear()

    def _set_wanted(self, request: Request, wanted: bool) -> None:
        request.wanted = wanted
        for need in request.units:
            if wanted:
                self.room.want(need)
                self._wanting[need][request] = None
            else:
                self.room.unwant(need)
                del self._wanting[need][request]

    def _cause_despite_room(self, request: Request) -> Cause:
        if request.framework in self._away:
            return _AWAY
        heads = self._heads[request.framework]
        # A head of another partition may share agents with this job, so it is blamed if there is no closer one.
        mine = set(request.partitions)
        rivals = [head for head in heads if mine.intersection(head.request.partitions)] or [*heads]
        if not rivals:
            return _PASSED_OVER
        return Cause(heads[rivals[0]], "", tuple(head.name for head in rivals[:_MOST_HEADS]))

    def _count(self, entry: EntryCauses | None, change: int) -> None:
        if entry is None:
            return
        was_waiting = entry.waiting > 0
        entry.waiting += change
        if was_waiting == (entry.waiting > 0):
            return
        if not self._only or entry.name in self._only:
            entry.request.entries += -1 if was_waiting else 1
            self._stirred[entry.request] = None
        if was_waiting and entry.given:
            entry.given.set(self._t, None)
            self._set_head(entry, "")

    def _set_head(self, entry: EntryCauses, behind: str) -> None:
        heads = self._heads[entry.request.framework]
        if heads.get(entry, "") != behind:
            heads[entry] = behind
            if not behind:
                del heads[entry]
            self._stirred |= self._fitting

    def _set_away(self, framework: str, away: bool) -> None:
        (self._away.add if away else self._away.discard)(framework)
        self._stirred |= self._fitting

    def _on_agent(self, line: events.AgentRegistered) -> None:
        self.room.add_agent(line)
        if line.wake_time:
            self._wake_time[line.host] = line.wake_time

    def _on_set_aside(self, line: events.AgentSetAside) -> None:
        self.room.set_absent(line.host, "aside", True)
        heappush(self._returns, (line.until, line.host))

    def _on_power(self, line: events.Power) -> None:
        if line.asleep:
            self._ready[line.host] = inf
        elif self._ready.get(line.host) == inf:
            self._ready[line.host] = line.at + self._wake_time.get(line.host, 0)

    def _on_framework(self, line: events.FrameworkRegistered) -> None:
        if line.watts_as_resource:
            self._reserves_watts.add(line.framework)

    def _on_submitted(self, line: events.JobsSubmitted) -> None:
        units: dict[Need, int] = defaultdict(int)
        parts = zip(line.part_units, line.part_cpus, line.part_mem, strict=True)
        for count, cpus, mem in parts if line.part_units else [(line.units, line.cpus, line.mem)]:
            units[self.room.need_of(line, cpus, mem, line.framework in self._reserves_watts)] += count
        key = (line.framework, *units.items())
        if key not in self._requests:
            self._requests[key] = Request(line.framework, dict(units), line.partitions)
        entry = EntryCauses(line.name, self._requests[key], line.t)
        self.entries[line.framework, line.name, line.numbered] = entry
        self._count(entry, line.count)

    def _named(self, framework: str, name: str) -> EntryCauses | None:
        return self.entries.get((framework, name, False)) or self.entries.get((framework, name, True))

    def _on_unplaced(self, line: events.JobsUnplaced) -> None:
        self._count(self._named(line.framework, line.name), -line.count)

    def _on_reason(self, line: events.JobWaiting) -> None:
        if (entry := self._named(line.framework, line.name)) and entry.waiting:
            entry.given = entry.given or Steps()
            entry.given.set(line.at, Cause(line.code, line.detail, line.blockers) if line.code else None)
            self._set_head(entry, line.behind)

    def _on_held(self, line: events.LaunchHeld) -> None:
        cause = Cause(line.code, line.detail) if line.code else None
        self.held[line.framework, line.job, line.attempt].set(line.at, cause)

    def _on_launched(self, line: events.TaskLaunched) -> None:
        self.room.hold(line)
        if self._ready and self._ready.get(line.host, 0) > line.t:
            self.booted.add((line.framework, line.job, line.attempt))
        if not line.part:
            self._requeued.discard((line.framework, line.job))
            self._count(self.entry_of(line.framework, line.job), -1)

    def _on_requeued(self, line: events.AttemptEnded) -> None:
        self._requeued.add((line.framework, line.job))
        self._count(self.entry_of(line.framework, line.job), 1)

    def _on_ended(self, line: events.JobEnded) -> None:
        if self._requeued and (line.framework, line.job) in self._requeued:  # it was given up
            self._requeued.remove((line.framework, line.job))
            self._count(self.entry_of(line.framework, line.job), -1)
