"""The entries that a gate must hear of again when a job starts or ends.

For a user's gate, that is all in the job's scope. A built-in limit also tells which entries get the same answer, a
cohort, so that one is asked for all that wait. And since an owner with thousands of held jobs would have them all
let through at each end, only to be held again by the first launch, a built-in queue is shown only the first of
those that are alike.
"""

from bisect import insort
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from mesowatt_framework.api.gate import Gate
from mesowatt_framework.state.joint import shape_of
from mesowatt_framework.state.queue import Entry, estimate_us

# How many are let through beyond those that the limit has room for: the first in the queue, and the shortest.
_FIRST, _SHORTEST = 50, 4

Holds = Callable[[Gate, Entry], object]


class _Alike:
    """Jobs of one owner and shape that were held, and have never started."""

    def __init__(self) -> None:
        self.members: set[Entry] = set()
        self._in_order: list[tuple[Any, int, Entry]] = []  # these two may have some that have gone
        self._by_length: list[tuple[Any, int, Entry]] = []

    def add(self, entry: Entry, rank: Any) -> None:
        self.members.add(entry)
        insort(self._in_order, (rank, entry.arrival, entry))
        insort(self._by_length, (estimate_us(entry.job), entry.arrival, entry))

    def front(self, room: float) -> list[Entry]:
        return self._first(self._in_order, room + _FIRST) + self._first(self._by_length, room + _SHORTEST)

    def _first(self, rows: list[tuple[Any, int, Entry]], most: float) -> list[Entry]:
        kept: list[tuple[Any, int, Entry]] = []
        seen = 0
        for row in rows:
            if len(kept) >= most:
                break
            seen += 1
            if row[2].next_number:
                kept.append(row)
            else:
                self.members.discard(row[2])
        if len(kept) < seen:
            rows[:seen] = kept
        return [entry for _, _, entry in kept if entry.held]


class _Cohort:
    def __init__(self) -> None:
        self.waiting: dict[Entry, None] = {}  # these two may have some that no longer are
        self.held: dict[Entry, None] = {}
        self.alike: dict[Hashable, _Alike] = {}

    def any_waiting(self) -> Entry | None:
        while self.waiting:
            if (entry := next(reversed(self.waiting))).pending:
                return entry
            self.waiting.popitem()
        return None


class Scopes:
    """Of one gate."""

    def __init__(self, gate: Gate, holds: Holds) -> None:
        self.gate = gate
        self.always = type(gate).scope is Gate.scope
        self.is_built_in = type(gate).__module__.startswith("mesowatt_framework.")
        self.has_cohorts = self.is_built_in and type(gate)._cohort is not Gate._cohort
        self._holds = holds
        self._singles: dict[Hashable, dict[Entry, None]] = {}
        self._cohorts: dict[Hashable, dict[Hashable, _Cohort]] = {}
        self._homes: dict[Entry, tuple[Hashable, Hashable]] = {}  # the scope and the cohort

    def file(self, entry: Entry) -> None:
        """When it arrives or comes back. With cohorts, `note_held` or `note_waiting` must follow."""
        if (scope := self.gate.scope(entry.job)) is None:
            return
        if self.has_cohorts and (cohort := self.gate._cohort(entry.job)) is not None:
            self._homes[entry] = (scope, cohort)
        else:
            self._singles.setdefault(scope, {})[entry] = None

    def note_waiting(self, entry: Entry) -> None:
        if cohort := self._cohort_of(entry):
            cohort.waiting[entry] = None

    def note_held(self, entry: Entry, rank_of: Callable[[Entry], Any]) -> None:
        """`rank_of` gives its place among those that are alike, or None if it must be asked in its own right."""
        if not (cohort := self._cohort_of(entry)):
            return
        job = entry.job
        if job.count == entry.next_number == 1:
            key = (shape_of(job), job.user, job.account, job.qos, job.labels.get("nice"))
            if (alike := cohort.alike.get(key)) and entry in alike.members:
                return
            if (rank := rank_of(entry)) is not None:
                cohort.alike.setdefault(key, _Alike()).add(entry, rank)
                return
        cohort.held[entry] = None

    def forget(self, entry: Entry) -> None:
        self._homes.pop(entry, None)

    def after_launch(self, scope: Hashable) -> Iterator[Entry]:
        """Those that wait, and that the gate may now hold."""
        if scope in self._singles:
            yield from self._singles_in(scope)
        for cohort in list(self._cohorts.get(scope, {}).values()):
            yield from self._newly_held(cohort)

    def after_change(self, scope: Hashable) -> list[Entry]:
        """Those whose answer may have changed."""
        due = list(self._singles_in(scope)) if scope in self._singles else []
        cohorts = self._cohorts.get(scope, {})
        for name, cohort in list(cohorts.items()):
            due += self._newly_held(cohort)
            if cohort.held:
                cohort.held = {entry: None for entry in cohort.held if entry.held}
                due += cohort.held
            room = self.gate._room(name) if cohort.alike else 0
            for key, alike in list(cohort.alike.items()):
                due += alike.front(room)
                if not alike.members:
                    del cohort.alike[key]
            if not (cohort.waiting or cohort.held or cohort.alike):
                del cohorts[name]
        return due

    def _newly_held(self, cohort: _Cohort) -> list[Entry]:
        entry = cohort.any_waiting()
        return (
            [each for each in cohort.waiting if each.pending]
            if entry and self._holds(self.gate, entry)
            else []
        )

    def _cohort_of(self, entry: Entry) -> _Cohort | None:
        if not (home := self._homes.get(entry)):
            return None
        cohorts = self._cohorts.setdefault(home[0], {})
        return cohorts.get(home[1]) or cohorts.setdefault(home[1], _Cohort())

    def _singles_in(self, scope: Hashable) -> dict[Entry, None]:
        entries = self._singles[scope]
        if not all(entry.pending or entry.held for entry in entries):
            entries = self._singles[scope] = {entry: None for entry in entries if entry.pending or entry.held}
        return entries
