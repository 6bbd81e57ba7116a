"""Moves entries between held and waiting, as their dependencies and the policy's gates say.

Dependencies come first, and gates hear of an entry only once those are met. To ask a gate no more often than its
answer can change, entries are filed under their scope for each gate, and under the time that a reason ends.
"""

from collections.abc import Hashable
from heapq import heappop, heappush
from math import ceil, inf
from numbers import Real
from typing import Any

from mesowatt_core.errors import PolicyError
from mesowatt_core.messages.scheduler import Released, WaitReason
from mesowatt_framework.api.errors import where_defined
from mesowatt_framework.api.gate import Gate
from mesowatt_framework.api.view import View
from mesowatt_framework.runtime.scopes import Scopes
from mesowatt_framework.state.host import RunningJob
from mesowatt_framework.state.jobs import JobTable
from mesowatt_framework.state.queue import Entry
from mesowatt_framework.state.reasons import Reason


class Gatekeeper:
    def __init__(self, view: View, job_table: JobTable) -> None:
        self._view = view
        self._table = job_table
        self._askers: list[Scopes] = []
        self._with_cohorts: list[Scopes] = []
        self._heeds_wakes = False
        self._timers: list[tuple[int, int]] = []  # a heap of (time, entry's index), with some out of date
        self._until_us: dict[Entry, int] = {}
        self._released: set[Entry] = set()
        self._lifted: set[Entry] = set()
        self._stirred: dict[tuple[Scopes, Hashable], None] = {}  # scopes where a job started or ended

    @property
    def next_us(self) -> int | None:
        """When the first of the reasons ends."""
        timers, entries = self._timers, self._table.queue.entries
        while timers:
            time_us, index = timers[0]
            if entries[index].held and self._until_us.get(entries[index]) == time_us:
                return time_us
            heappop(timers)
        return None

    def add(self, gate: Gate) -> None:
        if not isinstance(gate, Gate):
            raise PolicyError(f"asked to add {gate!r}, which is not an object of a class that extends Gate")
        gate.prepare(self._view)
        self._askers.append(asker := Scopes(gate, self._ask))
        self._with_cohorts += [asker] * asker.has_cohorts
        self._heeds_wakes |= gate.heeds_wakes
        for job in self._table.running.values():
            gate.started(job, self._view)
        for entry in [*self._table.queue, *self._table.held]:
            asker.file(entry)
            self._note_state(entry)
            self._stirred[asker, gate.scope(entry.job)] = None

    def on_start(self, job: RunningJob) -> None:
        for asker in self._askers:
            asker.gate.started(job, self._view)
            self._stir(asker, job)
        if not (job.entry.next_number or job.entry.again):
            for asker in self._with_cohorts:
                asker.forget(job.entry)

    def on_end(self, job: RunningJob) -> None:
        for asker in self._askers:
            asker.gate.ended(job, self._view)
            self._stir(asker, job)

    def _stir(self, asker: Scopes, job: RunningJob) -> None:
        if (scope := asker.gate.scope(job.entry.job)) is not None:
            self._stirred[asker, scope] = None

    def before_pass(self, has_news: bool) -> None:
        """Leaves in `arrived` only what may start, and adds what was let through."""
        table, view = self._table, self._view
        due = dict.fromkeys(table.arrived)
        table.arrived = []
        fresh = set(due)
        while (time_us := self.next_us) is not None and time_us <= view.now_us:
            entry = table.queue.entries[heappop(self._timers)[1]]
            del self._until_us[entry]
            due[entry] = None
        if view.woken and self._heeds_wakes:
            due |= table.held
        if due or has_news:
            self._stirred |= {(asker, ()): None for asker in self._askers if asker.always}
        for asker, scope in self._stirred:
            due |= dict.fromkeys(asker.after_change(scope))
        self._stirred = {}
        for entry in due:
            self._screen(entry, entry in fresh)
        while table.dependencies and (decided := table.dependencies.decided):  # an unplaced child adds more
            entry = table.first_of_group(decided.pop())
            if entry.held:
                self._screen(entry, False)
        if len(table.arrived) > 1:
            table.arrived.sort(key=lambda entry: entry.arrival)

    def after_launch(self, job: RunningJob) -> list[Entry]:
        """Holds the waiting entries that the launch has put over a limit, and returns them."""
        held = []
        for asker in self._askers:
            scope = asker.gate.scope(job.entry.job)
            for entry in () if scope is None else asker.after_launch(scope):
                if entry.pending and (reason := self._ask(asker.gate, entry)):
                    if (told := self._table.reasons.told.get(entry)) and told.behind:
                        self._view.wake_at(self._view.now_us + 1)  # the queue has a new head
                    self._hold(entry, reason)
                    held.append(entry)
        return held

    def why_stalled(self) -> dict[Entry, str]:
        """Gates' entries go first, since their children may still run once they are unplaced."""
        held = self._table.held
        gated = {
            entry: f"a gate held it to the end: {reason.detail or reason.code}"
            for entry, reason in held.items()
            if reason.code != "dependency"
        }
        running = {job.entry.job.name for job in self._table.running.values()}
        endless = {
            entry: f"it comes after {name!r}, which never ends"
            for entry in held
            for name in entry.job.after
            if name in running
        }
        return gated or endless or dict.fromkeys(held, "the jobs that it comes after can never start")

    def _screen(self, entry: Entry, fresh: bool) -> None:
        table = self._table
        if not (entry.pending or entry.held):
            return
        reason = self._dependency(entry) if table.dependencies else None
        if not (entry.pending or entry.held):
            return  # it is doomed
        for asker in self._askers if not reason and (fresh or table.dependencies) else ():
            asker.file(entry)
        for asker in self._askers:
            reason = reason or self._ask(asker.gate, entry)
            if not (entry.pending or entry.held):
                return  # the gate has given it up
        if reason:
            self._hold(entry, reason)
            self._view._tell_subviews(entry)
            return
        for asker in self._with_cohorts:
            asker.note_waiting(entry)
        if entry.held:
            table.release(entry)
        elif fresh:
            table.arrived.append(entry)
            if entry.job.submit_us < table.taken_over_us == self._view.now_us and entry not in self._lifted:
                self._lifted.add(entry)  # between turns it is screened again at every step
                # The trace may still have the reason for which the earlier process held it.
                table.reasons.told.setdefault(entry, WaitReason(entry.job.name, "policy"))
                table.reasons.changed.setdefault(entry, None)

    def _dependency(self, entry: Entry) -> Reason | None:
        table, dependencies = self._table, self._table.dependencies
        assert dependencies
        members = [each for each in table.groups.get(entry.job.group, [entry]) if each.job.after]
        if doom := next(filter(None, map(dependencies.never.get, members)), None):
            table.unplace(entry, doom, self._view.now_us)
            self._view._tell_subviews(entry)
            return None
        if awaited := [name for each in members for name in dependencies.awaited(each)]:
            return table.held.get(entry) or Reason("dependency", "", awaited)
        release_us = max(map(dependencies.release_us, members), default=0)
        if release_us > self._view.now_us:
            return Reason("dependency", "think time", until_us=release_us)
        if members and entry not in self._released:
            self._released.add(entry)
            for each in table.groups.get(entry.job.group, [entry]):
                table.report.released.append(Released(each.job.name, max(release_us, each.job.submit_us)))
        return None

    def _ask(self, gate: Gate, entry: Entry) -> Reason | None:
        answer: Any = gate.holds(entry, self._view)
        if not answer:
            return None
        if not isinstance(answer, Reason):
            return Reason("policy", answer if isinstance(answer, str) else f"{type(gate).__name__} holds it")
        until_us: Any = answer.until_us
        if until_us is None or (isinstance(until_us, Real) and self._view.now_us < float(until_us) < inf):
            return answer
        raise PolicyError(
            f"has a gate that holds {entry.job.name!r} until {until_us!r} µs, which is not a time after the"
            f" present {self._view.now_us}" + where_defined(gate.holds)
        )

    def _note_state(self, entry: Entry) -> None:
        for asker in self._with_cohorts:
            if entry.held:
                asker.note_held(entry, self._rank)
            else:
                asker.note_waiting(entry)

    def _rank(self, entry: Entry) -> Any:
        """None if another gate could hold the jobs ahead of it, or the policy could prefer it to them."""
        rank_of, askers = self._table.queue.rank_of, self._askers
        if not (rank_of and all(asker.is_built_in for asker in askers)):
            return None
        return (
            rank_of(entry.job)
            if sum(each.gate.scope(entry.job) is not None for each in askers) == 1
            else None
        )

    def _hold(self, entry: Entry, reason: Reason) -> None:
        self._table.hold(entry, reason)
        self._note_state(entry)
        if reason.until_us is None:
            self._until_us.pop(entry, None)
        elif self._until_us.get(entry) != (until_us := ceil(reason.until_us)):
            self._until_us[entry] = until_us
            heappush(self._timers, (until_us, entry.index))
