"""The waiting jobs, and the cheapest way to find those that can start. Every way finds the same ones.

A short queue is read through. A long one is searched with indexes, which know each entry by a number that
rises along the queue. In order of arrival those numbers are known beforehand. Under a priority an arrival may
belong anywhere, so arrivals are read through until there are enough to pay for numbering all afresh.

The indexes go by whole estimates, so a job that resumes from a checkpoint is also tried without their help.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from heapq import merge
from itertools import chain, groupby
from typing import TYPE_CHECKING, Any

from mesowatt_core.jobs import JobSpec
from mesowatt_framework.api.view import View
from mesowatt_framework.policies.batch.need_index import NeedIndex
from mesowatt_framework.policies.batch.reservation import Leeway
from mesowatt_framework.policies.batch.timeline import least_estimate_us
from mesowatt_framework.state.host import constraints
from mesowatt_framework.state.joint import shape_of
from mesowatt_framework.state.pool import Pool
from mesowatt_framework.state.queue import Entry, position_of

if TYPE_CHECKING:
    from mesowatt_framework.policies.batch.wide_index import WideIndex

_SHORT = 48  # a queue this short is cheaper to read through
_FEW_SIZES = 4  # of the units of wide jobs, which the need index handles well
_MOST_CONSTRAINTS = 256  # different ones in the wide index, which asks every agent about each


class Backlog:
    def __init__(self, view: View, heeds_estimates: bool, of_one_cohort: bool = False) -> None:
        self._by_arrival = of_one_cohort or not view.queue.keyed
        self._checkpointed = view._job_table.done if heeds_estimates else {}
        self._resumed: dict[Entry, None] = {}
        self._view = view
        self._queue = view.queue
        self._pool = view.pool
        self._waiting: dict[Entry, int] = {}  # each with the CPUs of all its units
        self._unindexed: dict[Entry, int] = {}  # some of those
        self._numbers: dict[Entry, int] = {}  # the others
        self._numbered: dict[int, Entry] = {}
        self._version = view.queue.version  # of the order that the numbers follow
        self._need_index = NeedIndex(view, heeds_estimates)
        self._wide_index = None if of_one_cohort else _wide_index_if_it_pays(view.queue.by_arrival, view.pool)

    def update(self, view: View) -> None:
        """Take in the pass's arrivals, and its launches so far."""
        for job, _ in view.decisions.launched if self._waiting else ():
            entry = self._queue.entries[job.entry.index]  # a subview has entries of its own
            if not entry.pending:
                self._drop(entry)
        if view.arrived:
            self._take_in(view.arrived)

    def _take_in(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if entry.pending and entry not in self._waiting:
                self._waiting[entry] = self._unindexed[entry] = entry.job.cpus * entry.job.units
            if self._checkpointed and entry.job.checkpoint_us is not None:
                self._resumed[entry] = None

    def search(
        self, can_start: Callable[[JobSpec], bool], leeways: Callable[[], Iterable[Leeway]] = tuple
    ) -> Iterator[Entry]:
        """The entries that pass the test, in the queue's order. The caller may launch them as they come.

        A test that fails a job must fail all that need as much. `leeways` tells of any reservation that it heeds.
        """
        if self._resumed:
            return self._search_with_resumed(can_start, leeways)
        return self._search(can_start, leeways)

    def _search_with_resumed(
        self, can_start: Callable[[JobSpec], bool], leeways: Callable[[], Iterable[Leeway]]
    ) -> Iterator[Entry]:
        view = self._view
        self._resumed = {
            entry: None for entry in self._resumed if entry.pending and self._has_returned(entry)
        }
        resumed = (e for e in sorted(self._resumed, key=position_of) if can_start(view.next_job(e)))
        for entry, _ in groupby(merge(self._search(can_start, leeways), resumed, key=position_of)):
            if entry.pending:
                yield entry

    def _search(
        self, can_start: Callable[[JobSpec], bool], leeways: Callable[[], Iterable[Leeway]]
    ) -> Iterator[Entry]:
        if len(self._waiting) <= _SHORT:
            return self._hand_out(self._small_enough(self._waiting), can_start)
        if self._unindexed or not (self._by_arrival or self._version == self._queue.version):
            self._index()
        numbers: Iterable[int] = self._need_index.search(can_start)
        if self._wide_index:
            numbers = merge(numbers, self._wide_index.search(can_start, leeways))
        found: Iterable[Entry] = map(self._numbered.__getitem__, numbers)
        if self._unindexed:
            found = merge(found, self._small_enough(self._unindexed), key=position_of)
        # Merging reads ahead, so a launch may have taken what a job was found to fit in.
        return self._hand_out(found, can_start if self._wide_index or self._unindexed else None)

    def _has_returned(self, entry: Entry) -> bool:
        return bool(self._view._job_table.queue.entries[entry.index].again)  # a subview's entry does not know

    def _small_enough(self, entries: dict[Entry, int]) -> list[Entry]:
        free_cpus = self._pool.free_cpus
        found = [entry for entry, cpus in entries.items() if cpus <= free_cpus]
        return found and sorted(found, key=position_of)

    def _hand_out(
        self, entries: Iterable[Entry], test: Callable[[JobSpec], bool] | None = None
    ) -> Iterator[Entry]:
        for entry in entries:
            if entry.pending and (test is None or test(entry.job)):
                yield entry
            if not entry.pending:
                self._drop(entry)

    def _index(self) -> None:
        if self._by_arrival:
            self._add({entry.arrival: entry for entry in self._unindexed})
        elif self._version != self._queue.version or len(self._unindexed) ** 2 > 4 * len(self._waiting):
            # One that has left has missed the new keys, and must be taken in afresh if it comes back.
            for entry in [entry for entry in self._waiting if not entry.pending]:
                self._drop(entry)
            self._version, self._numbers, self._numbered = self._queue.version, {}, {}
            self._need_index.clear()
            self._add(dict(enumerate(sorted(self._waiting, key=position_of))))

    def _add(self, entries: dict[int, Entry]) -> None:
        self._unindexed = {}
        self._numbered |= entries
        self._numbers |= {entry: number for number, entry in entries.items()}
        if self._wide_index:
            entries = self._wide_index.add(entries)
        self._need_index.add({number: entry.job for number, entry in entries.items()})

    def _drop(self, entry: Entry) -> None:
        if self._waiting.pop(entry, None) is not None and self._unindexed.pop(entry, None) is None:
            number = self._numbers.pop(entry)
            del self._numbered[number]
            self._need_index.drop(number)
            if self._wide_index:
                self._wide_index.drop(entry)


class CohortBacklog:
    """For a queue in cohorts. Each has an index of its own, in order of arrival, which new keys do not spoil."""

    def __init__(self, view: View, heeds_estimates: bool, cohort_of: Callable[[JobSpec], Hashable]) -> None:
        self._heeds_estimates = heeds_estimates
        self._cohort_of = cohort_of
        self._each: dict[Hashable, tuple[Backlog, Entry]] = {}  # with any entry, for the key that they share

    def update(self, view: View) -> None:
        for job, _ in view.decisions.launched:
            entry = view.queue.entries[job.entry.index]
            if not entry.pending and (found := self._each.get(self._cohort_of(entry.job))):
                found[0]._drop(entry)
        for entry in view.arrived:
            if (cohort := self._cohort_of(entry.job)) not in self._each:
                self._each[cohort] = (Backlog(view, self._heeds_estimates, of_one_cohort=True), entry)
            self._each[cohort][0]._take_in([entry])

    def search(
        self, can_start: Callable[[JobSpec], bool], leeways: Callable[[], Iterable[Leeway]] = tuple
    ) -> Iterator[Entry]:
        self._each = {cohort: found for cohort, found in self._each.items() if found[0]._waiting}
        hopeful = remembering(can_start)  # what fails in one cohort fails in all
        equals = groupby(sorted(self._each.values(), key=_shared_key), _shared_key)
        searches = ([backlog.search(hopeful) for backlog, _ in some] for _, some in equals)
        return chain.from_iterable(
            some[0] if len(some) == 1 else merge(*some, key=position_of) for some in searches
        )


def remembering(can_start: Callable[[JobSpec], bool]) -> Callable[[JobSpec], bool]:
    """For one search: the same test, not put again to a job of a shape that failed, unless it is shorter."""
    hopeless: dict[Hashable, int] = {}

    def hopeful(job: JobSpec) -> bool:
        shape, for_us = shape_of(job), least_estimate_us(job)
        if shape in hopeless and for_us >= hopeless[shape]:
            return False
        if not (can := can_start(job)):
            hopeless[shape] = for_us
        return can

    return hopeful


def _shared_key(found: tuple[Backlog, Entry]) -> Any:
    return found[1].position[0]


def backlog_of(view: View, heeds_estimates: bool) -> Backlog | CohortBacklog:
    if cohort_of := view.queue.cohort_of:
        return CohortBacklog(view, heeds_estimates, cohort_of)
    return Backlog(view, heeds_estimates)


def _wide_index_if_it_pays(entries: list[Entry], pool: Pool) -> "WideIndex | None":
    wide = [entry for entry in entries if entry.job.units > 1]
    if len({_size_of(entry.job, pool) for entry in wide}) <= _FEW_SIZES:
        return None
    usual = dict(Counter(constraints(entry.job) for entry in wide).most_common(_MOST_CONSTRAINTS))
    wide = [entry for entry in wide if constraints(entry.job) in usual]
    if len(wide) <= _SHORT:
        return None
    from mesowatt_framework.policies.batch.wide_index import WideIndex  # it loads numpy

    return WideIndex(wide, pool)


def _size_of(job: JobSpec, pool: Pool) -> tuple[object, ...]:
    return job.cpus, job.mem, job.gpus, job.gpu_share, job.other, pool.rules.watts_as_resource and job.watts
