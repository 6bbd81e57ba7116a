"""A trace's workload entries, and what each asks for."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from mesowatt.analysis.why.room import Need, Part, Room
from mesowatt.analysis.why.steps import Steps
from mesowatt_core import events


class Owner(NamedTuple):
    user: str
    account: str
    qos: str


class Model(NamedTuple):
    """What can slow a job."""

    exponent: float
    burst: float | None
    contends: bool
    coupled: bool


class Request:
    """What some entries of one framework ask for, or the waiting members of one group together."""

    def __init__(self, framework: str, partitions: tuple[str, ...], parts: Sequence[Part]) -> None:
        self.framework = framework
        self.partitions = partitions
        self.members: list[Entry] = []  # of a group
        self.steps = Steps()
        self.entries = 0  # that have jobs waiting
        self.wanted = False  # `Room` keeps its needs up to date
        self.ask_for(parts)

    def ask_for(self, parts: Sequence[Part]) -> None:
        self.parts = parts
        self.units: dict[Need, int] = {}
        for _, need, units in parts:
            self.units[need] = self.units.get(need, 0) + units


class Entry:
    __slots__ = (
        "after", "count", "given", "index", "kind", "known_at", "model", "name", "numbered", "owner", "parts",
        "ready", "request", "submit", "waiting",
    )  # fmt: skip

    def __init__(
        self,
        line: events.JobsSubmitted,
        index: int,
        request: Request,
        parts: Sequence[Part],
        owner: Owner,
        model: Model,
    ) -> None:
        self.index, self.request, self.parts, self.owner, self.model = index, request, parts, owner, model
        self.name, self.count, self.numbered, self.after = (
            line.name,
            line.count,
            line.numbered,
            (*line.after,),
        )
        self.kind = self.name if line.kind == line.name else line.kind
        self.submit = line.submit
        self.known_at = self.submit if line.t == line.submit else line.t  # when the master heard of it
        self.ready = None if line.after else self.submit
        self.waiting = 0
        self.given: Steps | None = None  # the framework's own reasons

    def job(self, number: int) -> str:
        return f"{self.name}-{number}" if self.numbered else self.name


class Entries:
    def __init__(self, room: Room) -> None:
        self.room = room
        self.frameworks: dict[str, events.FrameworkRegistered] = {}
        self.by_index: list[Entry] = []
        self._single: dict[str, dict[str, Entry]] = defaultdict(dict)  # by framework and name
        self._numbered: dict[str, dict[str, Entry]] = defaultdict(dict)
        self._requests: dict[Hashable, Request] = {}
        self._shared: dict[Any, Any] = {}  # equal tuples are kept once
        self._unplaced: dict[tuple[Entry, str | None], events.JobsUnplaced] = {}  # by job; None for `up_to`

    def add(self, line: events.JobsSubmitted) -> Entry:
        framework = self.frameworks[line.framework]
        if not line.partitions and (default := line.labels.get("default_partition")):
            line = replace(line, partitions=(default,))
        gpus = line.part_gpus or [line.gpus] * len(line.part_units)
        sizes = [*zip(line.part_units, line.part_cpus, line.part_mem, gpus, strict=True)]
        name, reserves = line.name if line.group else "", framework.watts_as_resource
        parts = tuple(
            (name, self.room.need_of(line, cpus, mem, devices, reserves), units)
            for units, cpus, mem, devices in sizes or [(line.units, line.cpus, line.mem, line.gpus)]
        )
        key = (line.framework, (line.group, line.submit) if line.group else parts)
        if (request := self._requests.get(key)) is None:
            request = self._requests[key] = Request(line.framework, line.partitions, parts)
        owner, model = (
            Owner(line.user, line.account, line.qos),
            Model(line.exponent, line.burst, line.contends, line.coupled),
        )
        shared = (self._shared.setdefault(each, each) for each in (parts, owner, model))
        entry = Entry(line, len(self.by_index), request, *shared)
        if line.group:
            request.members.append(entry)
        self.by_index.append(entry)
        (self._numbered if line.numbered else self._single)[line.framework][line.name] = entry
        return entry

    def entry_named(self, framework: str, name: str) -> Entry | None:
        return self._single[framework].get(name) or self._numbered[framework].get(name)

    def job_of(self, framework: str, job: str) -> tuple[Entry, int] | None:
        """Its entry, and its number there or 0."""
        if entry := self._single[framework].get(job):
            return entry, 0
        name, _, digits = job.rpartition("-")
        if (entry := self._numbered[framework].get(name)) and digits.isdecimal() and len(digits) < 20:
            return (entry, number) if 0 < (number := int(digits)) <= entry.count else None
        return None

    def release(self, line: events.JobsReleased) -> None:
        if entry := self.entry_named(line.framework, line.name):
            entry.ready = max(line.at, entry.submit, entry.ready or 0)

    def unplace(self, line: events.JobsUnplaced) -> Entry:
        if not (entry := self.entry_named(line.framework, line.name)):
            raise LookupError(f"{line.name} was unplaced, but not submitted")
        for job in (*line.jobs, *[None] * bool(line.up_to)):
            self._unplaced[entry, job] = line
        return entry

    def unplaced_line(self, entry: Entry, number: int) -> events.JobsUnplaced | None:
        counted = self._unplaced.get((entry, None))
        listed = self._unplaced.get((entry, entry.job(number)))
        return listed or (counted if counted and max(1, number) <= counted.up_to else None)
