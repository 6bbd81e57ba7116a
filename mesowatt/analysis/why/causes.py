"""One pass over a trace, which finds what kept each entry waiting at every instant.

Where the framework gave a reason, for a held entry or a queue's head, that stands. For the rest it is derived:

    resources               the job would not have fitted in what was free
    priority, reservation   it would have, and a head that competes for its agents was ahead of it
    policy                  it would have, and nothing in the trace stood in its way

An instant is judged once all its lines are read, so room that is freed and taken at one time was never there.
Entries that ask for the same share one derived history, so the cost does not grow with the length of the queue.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from heapq import heappop, heappush, merge
from itertools import takewhile
from math import inf
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from mesowatt.analysis.tail import Launch
from mesowatt.analysis.why.entries import Entries, Entry, Request
from mesowatt.analysis.why.room import Need, Room
from mesowatt.analysis.why.steps import NO_ROOM, Cause, Steps
from mesowatt.analysis.why.tasks import Launched, Tasks
from mesowatt_core import events, wide

_FITTED = Cause("policy", "it would have fitted")
_FITTED_AMONG_RIVALS = Cause(
    "policy", "it would have fitted, but its framework was not offered the room or passed"
)
_AWAY = Cause("policy", "its framework was away")
_MOST_HEADS = 8
_BEARING_ON_ROOM = (
    events.AgentRegistered, events.AgentDisconnected, events.AgentUnreachable, events.AgentReturned,
    events.AgentSetAside, events.InstanceEnded, events.FrameworkDisconnected, events.FrameworkReturned,
)  # fmt: skip


class _Call(NamedTuple):
    """Stands in for a line."""

    t: float
    method: Callable[..., None]
    arguments: tuple[Any, ...]


class Causes(Entries):
    """Feed it a trace's lines, in as many portions as you like."""

    def __init__(self, every_job: bool = True) -> None:
        """Without `every_job`, which is most of the work, call `derive` for each entry that is asked about."""
        super().__init__(Room())
        self.tasks = tasks = Tasks()
        self.started = events.RunStarted(0, 0, "", "", 0)
        self.ended: list[events.RunEnded] = []
        self.limits: list[events.LimitSet] = []
        self.of_mesos: set[str] = set()  # these frameworks keep their queues to themselves
        self.given_up: dict[tuple[str, str, int], events.AttemptEnded] = {}
        self.failed: dict[tuple[str, str], events.JobEnded] = {}
        self.held: dict[tuple[str, str, int], Steps] = defaultdict(Steps)  # by the master, by attempt
        # The attempts on an agent that had to boot or wake, and such groups with the time of their launch.
        self.booted: set[tuple[str, str, int] | tuple[Request, float]] = set()
        self._every_job = every_job
        self._noted: list[Any] = []  # for `derive`: all that bears on a cause, but for tasks
        self._t = 0.0
        self._hosts: list[str] = []
        self._stirred: dict[Request, None] = {}
        self._wanting: dict[Need, dict[Request, None]] = defaultdict(dict)
        self._fitting: dict[Request, None] = {}
        self._heads: dict[str, dict[Entry, str]] = defaultdict(dict)  # with the code of those behind
        self._away: set[str] = set()
        self._requeued: set[tuple[str, str]] = set()
        self._ready: dict[str, float] = {}  # when an agent can start tasks; never, while it sleeps
        self._wake_time: dict[str, float] = {}
        self._returns: list[tuple[float, str]] = []  # a heap, of the agents that are set aside
        room = self.room
        self._handlers: dict[type, Callable[[Any], object]] = {
            events.AgentRegistered: self._on_agent,
            events.RunStarted: self._on_run,
            events.RunEnded: self.ended.append,
            events.MasterRestarted: lambda line: self.ended.clear(),
            events.LimitSet: self.limits.append,
            events.MesosFramework: lambda line: self.of_mesos.add(line.framework),
            events.CapApplied: tasks.on_cap,
            events.AgentDisconnected: self._on_disconnected,
            events.AgentUnreachable: lambda line: room.set_absent(line.host, "away", True),
            events.AgentReturned: lambda line: room.set_absent(line.host, "away", False),
            events.AgentSetAside: self._on_set_aside,
            events.InstanceLaunched: lambda line: self._ready.update({line.host: line.ready}),
            events.InstanceEnded: lambda line: room.set_absent(line.host, "ended", True),
            events.Power: self._on_power,
            events.FrameworkRegistered: lambda line: self.frameworks.update({line.framework: line}),
            events.FrameworkDisconnected: lambda line: self._set_away(line.framework, True),
            events.FrameworkReturned: lambda line: self._set_away(line.framework, False),
            events.JobsSubmitted: lambda line: self._count(self.add(line), line.count),
            events.JobsReleased: self.release,
            events.JobsUnplaced: lambda line: self._count(self.unplace(line), -line.count),
            events.JobWaiting: self._on_reason,
            events.LaunchHeld: self._on_held,
            Launch: self._on_launched,
            events.TaskStarted: tasks.on_started,
            events.TaskEnded: self._on_task_ended,
            events.TasksLaunched: _each(self._on_launched, wide.launches_in, self._hosts),
            events.TasksStarted: _each(
                tasks.on_started, lambda line, hosts: wide.starts_in(line, len(hosts)), self._hosts
            ),
            events.TasksEnded: _each(
                self._on_task_ended, lambda line, hosts: wide.ends_in(line, len(hosts)), self._hosts
            ),
            events.PowersChanged: _each(self._on_power, wide.powers_in, self._hosts),
            events.AttemptEnded: self._on_requeued,
            events.JobEnded: self._on_ended,
            _Call: lambda call: call.method(self, *call.arguments),
        }
        for kind in () if every_job else _BEARING_ON_ROOM:
            self._handlers[kind] = partial(self._note, self._handlers[kind])

    def _note(self, handler: Callable[[Any], object], line: Any) -> None:
        self._noted.append(line)
        handler(line)

    def derive(self, entry: Entry, until: float) -> None:
        """Finds one entry's derived causes, by going again through the time of its wait alone."""
        if self._every_job or entry.request.members or until <= entry.known_at:
            return
        again, rows, since, own = Causes(), self.tasks.rows, entry.known_at, entry.request
        again.frameworks = self.frameworks
        needs = {need: again.room.new_need(need.unit, need.reserves_watts) for need in own.units}
        request = Request(
            own.framework, own.partitions, [(name, needs[need], n) for name, need, n in own.parts]
        )
        request.entries = 1
        held = np.flatnonzero((rows["launched"] < until) & ~(rows["released"] <= since))
        freed = held[rows["released"][held] < until]
        freed = freed[np.argsort(rows["released"][freed], kind="stable")]
        launches = (
            _Call(max(since, float(rows["launched"][row])), Causes._take, (row, self))
            for row in map(int, held)
        )
        ends = (_Call(float(rows["released"][row]), Causes._free, (row,)) for row in map(int, freed))
        noted = takewhile(lambda line: line.t < until, self._noted)
        first, last = _Call(since, Causes._stir, (request,)), _Call(until, Causes._stir, (request,))
        again.feed(merge(noted, [first, last], launches, ends, key=attrgetter("t")))
        own.steps = request.steps

    def _stir(self, request: Request) -> None:
        self._stirred[request] = None

    def _take(self, row: int, source: "Causes") -> None:
        rows = source.tasks.rows
        self.room.take(row, self._hosts[rows["host"][row]], source.room.amounts[rows["amounts"][row]])

    def _free(self, row: int) -> None:
        self.room.release(row)

    def feed(self, lines: Iterable[Any]) -> None:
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
        self.tasks.flush()

    def _settle(self) -> None:
        room, stirred = self.room, self._stirred
        if not (stirred or room.in_use):
            return
        for need in room.settle():
            stirred |= self._wanting[need]
        for request in stirred:
            if request.wanted != bool(request.entries):
                self._set_wanted(request, not request.wanted)
            if request.wanted and self._fits(request):
                self._fitting[request] = None
                request.steps.set(self._t, self._cause_despite_room(request))
            else:
                self._fitting.pop(request, None)
                if request.wanted:
                    request.steps.set(self._t, NO_ROOM)
        stirred.clear()

    def _fits(self, request: Request) -> bool:
        for need, units in request.units.items():
            if need.room < units:
                return False
        return len(request.parts) < 2 or self.room.fit_together(request.parts)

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
        rivals = [head for head in heads if self.room.compete(request.partitions, head.request.partitions)]
        if not rivals:
            return self.passed_over
        return Cause(heads[rivals[0]], "", tuple(head.name for head in rivals[:_MOST_HEADS]))

    @property
    def passed_over(self) -> Cause:
        return _FITTED_AMONG_RIVALS if len(self.frameworks) > 1 else _FITTED

    def _count(self, entry: Entry, change: int) -> None:
        was_waiting, request = entry.waiting > 0, entry.request
        entry.waiting += change
        if was_waiting == (entry.waiting > 0):
            return
        if request.members:
            if request.wanted:
                self._set_wanted(request, False)
            request.ask_for([part for member in request.members if member.waiting for part in member.parts])
            self._stirred[request] = None
        if self._every_job or request.members:
            request.entries += -1 if was_waiting else 1
            self._stirred[request] = None
        if was_waiting and entry.given:
            entry.given.set(self._t, None)
            self._set_head(entry, "")

    def _set_head(self, entry: Entry, behind: str) -> None:
        heads = self._heads[entry.request.framework]
        if heads.get(entry, "") != behind:
            if not self._every_job:
                self._noted.append(_Call(self._t, Causes._set_head, (entry, behind)))
            heads[entry] = behind
            if not behind:
                del heads[entry]
            self._stirred |= self._fitting

    def _set_away(self, framework: str, away: bool) -> None:
        (self._away.add if away else self._away.discard)(framework)
        self._stirred |= self._fitting

    def _on_run(self, line: events.RunStarted) -> None:
        self.started, self.tasks.virtual = line, line.mode == "virtual"

    def _on_disconnected(self, line: events.AgentDisconnected) -> None:
        self.room.set_absent(line.host, "away", True)
        self.tasks.on_disconnected(line)

    def _on_agent(self, line: events.AgentRegistered) -> None:
        self._hosts.append(line.host)
        self.tasks.add_agent(line)
        self.room.add_agent(line)
        if line.wake_time:
            self._wake_time[line.host] = line.wake_time

    def _on_set_aside(self, line: events.AgentSetAside) -> None:
        self.room.set_absent(line.host, "aside", True)
        heappush(self._returns, (line.until, line.host))

    def _on_power(self, line: events.Power) -> None:
        self.tasks.on_power(line)
        if line.asleep:
            self._ready[line.host] = inf
        elif self._ready.get(line.host) == inf:
            self._ready[line.host] = line.at + self._wake_time.get(line.host, 0)

    def _on_reason(self, line: events.JobWaiting) -> None:
        if (entry := self.entry_named(line.framework, line.name)) and entry.waiting:
            entry.given = entry.given or Steps()
            entry.given.set(line.at, Cause(line.code, line.detail, line.blockers) if line.code else None)
            self._set_head(entry, line.behind)

    def _on_held(self, line: events.LaunchHeld) -> None:
        cause = Cause(line.code, line.detail) if line.code else None
        self.held[line.framework, line.job, line.attempt].set(line.at, cause)

    def _on_launched(self, line: Launched) -> None:
        if not (found := self.job_of(line.framework, line.job)):
            raise LookupError(f"{line.job} was launched, but not submitted")
        entry, number = found
        self.tasks.add(line, entry.index, number, self.room.hold(line))
        if self._ready and self._ready.get(line.host, 0) > line.t:
            self.booted.add(
                (entry.request, line.t) if entry.request.members else (line.framework, line.job, line.attempt)
            )
        if not line.part:
            if self._requeued:
                self._requeued.discard((line.framework, line.job))
            self._count(entry, -1)

    def _on_task_ended(self, line: events.TaskEnded) -> None:
        self.room.release(line.task)
        self.tasks.on_ended(line)

    def _on_requeued(self, line: events.AttemptEnded) -> None:
        self.given_up[line.framework, line.job, line.attempt] = line
        if (line.framework, line.job) not in self._requeued and (
            found := self.job_of(line.framework, line.job)
        ):
            self._requeued.add((line.framework, line.job))
            self._count(found[0], 1)

    def _on_ended(self, line: events.JobEnded) -> None:
        self.tasks.on_job_ended(line)
        if line.state != "finished":
            key = line.framework, line.job
            self.failed[key] = line
            if key in self._requeued and (found := self.job_of(*key)):  # it was given up
                self._requeued.remove(key)
                self._count(found[0], -1)


def _each(
    handler: Callable[[Any], object], expand: Callable[[Any, list[str]], Iterable[Any]], hosts: list[str]
) -> Callable[[Any], None]:
    """A handler for the line of a wide job."""

    def handle(line: Any) -> None:
        for part in expand(line, hosts):
            handler(part)

    return handle
