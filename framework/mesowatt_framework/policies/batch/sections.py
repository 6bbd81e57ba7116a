"""Which jobs compete for which agents, so that a job holds up only those that could take its place.

A section is the agents that are in the same partitions, of those that the workload names. Without partitions
the cluster is one section. A job competes for each section that has room for one of its units when empty.
"""

from collections.abc import Collection, Hashable, Sequence
from heapq import heappop, heappush
from typing import Any

from mesowatt_core.jobs import JobSpec
from mesowatt_framework.api.view import View
from mesowatt_framework.state.feasibility import Feasibility
from mesowatt_framework.state.host import Host, is_joint
from mesowatt_framework.state.queue import Entry, position_of

SectionSet = frozenset[int]

_MOST_KEPT = 64  # sets of sections, of which a cluster with many partitions has too many to keep


class Sections:
    def __init__(self, view: View) -> None:
        self.all: SectionSet = frozenset([0])
        self._pool = view.pool
        self.named = frozenset(name for entry in view.queue.entries for name in entry.job.partitions)
        self._pool_version = -1
        self._members: list[list[Host]] = []
        self._each: list[Feasibility] = []
        self._of: dict[str, SectionSet] = {}  # by the job's name
        self._unions: dict[SectionSet, tuple[set[Host], Feasibility]] = {}

    def catch_up(self) -> bool:
        """Returns whether agents have come or gone, which numbers the sections afresh."""
        if self._pool_version == self._pool.version:
            return False
        self._pool_version = self._pool.version
        members: dict[frozenset[str], list[Host]] = {}
        for host in self._pool:
            if not host.spec.instance_type:
                members.setdefault(self.named.intersection(host.spec.partitions), []).append(host)
        self._members = list(members.values())
        self._each = [Feasibility(hosts, None, self._pool.rules) for hosts in self._members]
        self.all = frozenset(range(len(members) or 1))
        self._of, self._unions = {}, {}
        return True

    def of(self, job: JobSpec) -> SectionSet:
        """Those that the job competes for. One that fits nowhere is taken to wait for all."""
        if len(self.all) == 1:
            return self.all
        if job.name not in self._of or job.group:  # a group's members may come and go
            joint = self._pool.rules.joint
            parts = joint.parts(job) if joint and is_joint(job) else [job]
            found = [number for number, each in enumerate(self._each) if any(map(each.room, parts))]
            self._of[job.name] = frozenset(found) or self.all
        return self._of[job.name]

    def agents(self, sections: SectionSet) -> Collection[Host]:
        return self._union(sections)[0]

    def could_hold(self, job: JobSpec, sections: SectionSet) -> bool:
        return self._union(sections)[1].fits_on_premises(job)

    def _union(self, sections: SectionSet) -> tuple[set[Host], Feasibility]:
        if sections not in self._unions:
            if len(self._unions) == _MOST_KEPT:
                self._unions.clear()
            hosts = [host for number in sorted(sections) for host in self._members[number]]
            hosts.sort(key=lambda host: host.index)
            self._unions[sections] = (set(hosts), Feasibility(hosts, None, self._pool.rules))
        return self._unions[sections]


class Fronts:
    """An index of the queue, which finds the first job that competes for any of some sections.

    With `whole_jobs`, it passes over a job that those sections could not hold without the help of others.
    """

    def __init__(self, view: View, sections: Sections, whole_jobs: bool) -> None:
        self._queue = view.queue
        self._sections = sections
        self._whole_jobs = whole_jobs
        self._version = view.queue.version
        # For each set of sections that has been asked about: a heap, and the arrivals that have yet to join it.
        self._heaps: dict[SectionSet, tuple[list[tuple[Any, Entry]], set[Entry], list[Entry]]] = {}

    def clear(self) -> None:
        self._version, self._heaps = self._queue.version, {}

    def add(self, arrived: Sequence[Entry]) -> None:
        for _, _, news in self._heaps.values():
            news += arrived

    def first(self, among: SectionSet) -> Entry | None:
        if (found := self._heaps.get(among)) is None or self._version != self._queue.version:
            if self._version != self._queue.version or len(self._heaps) == _MOST_KEPT:
                self.clear()
            heap = sorted((entry.position, entry) for entry in self._queue)
            found = self._heaps[among] = (heap, {entry for _, entry in heap}, [])
        heap, members, news = found
        if news:
            for entry in news:
                if entry.pending and entry not in members:  # a gate may let it through many times
                    members.add(entry)
                    heappush(heap, (entry.position, entry))
            news.clear()
        while heap:
            entry = heap[0][1]
            if entry.pending and (among is self._sections.all or self._competes(entry.job, among)):
                return entry
            members.remove(heappop(heap)[1])
        return None

    def _competes(self, job: JobSpec, among: SectionSet) -> bool:
        wanted = self._sections.of(job)
        if wanted.isdisjoint(among):
            return False
        return not self._whole_jobs or wanted <= among or self._sections.could_hold(job, wanted & among)


class CohortFronts(Fronts):
    """For a queue in cohorts. Each keeps its own order, so new keys cost no sorting."""

    def __init__(self, view: View, sections: Sections, whole_jobs: bool) -> None:
        super().__init__(view, sections, whole_jobs)
        self._cohorts: dict[SectionSet, tuple[dict[Hashable, list[tuple[int, Entry]]], set[Entry]]] = {}

    def clear(self) -> None:
        self._cohorts = {}

    def add(self, arrived: Sequence[Entry]) -> None:
        for among in self._cohorts:
            self._join(among, arrived)

    def first(self, among: SectionSet) -> Entry | None:
        if among not in self._cohorts:
            if len(self._cohorts) == _MOST_KEPT:
                self.clear()
            self._cohorts[among] = ({}, set())
            self._join(among, list(self._queue))
        heaps, members = self._cohorts[among]
        firsts = []
        for cohort, heap in list(heaps.items()):
            while heap and not heap[0][1].pending:
                members.remove(heappop(heap)[1])
            if heap:
                firsts.append(heap[0][1])
            else:
                del heaps[cohort]
        return min(firsts, key=position_of, default=None)

    def _join(self, among: SectionSet, entries: Sequence[Entry]) -> None:
        (heaps, members), cohort_of = self._cohorts[among], self._queue.cohort_of
        assert cohort_of
        for entry in entries:
            if entry not in members and (among is self._sections.all or self._competes(entry.job, among)):
                members.add(entry)
                heappush(heaps.setdefault(cohort_of(entry.job), []), (entry.arrival, entry))
