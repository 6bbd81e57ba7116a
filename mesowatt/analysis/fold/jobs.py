"""Jobs and their waits. `tasks` fills in each attempt's times, so nothing here reads a task's line."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from math import inf

from msgspec import Struct

from mesowatt.analysis.fold.common import Handlers, to_microsecond
from mesowatt.analysis.fold.losses import Losses, Ran
from mesowatt.analysis.fold.owners import Owner, Owners
from mesowatt.analysis.fold.tally import Tally
from mesowatt_core import events

_SLOWDOWN_BOUND_S = 10

Finished = tuple[str, str, bool, float, float, float | None, float, float]
"""A job of one task and one attempt: framework, entry, whether numbered, submit, CPUs, duration, start and end."""


class Attempt(Struct, gc=False):
    submit: float
    held: int = 0  # its tasks that have not ended
    start: float = inf  # of its first task
    end: float = -inf  # of its last task so far
    duration: float = -inf  # its longest task's, at full speed
    emulated: bool = True  # or else the durations were only declared
    given_up: events.AttemptEnded | None = None
    cpu_us: int = 0
    ran: list[Ran] = []
    # In a live run, the latest of its tasks' starts, due times and wakings.
    lateness: tuple[float, float, float] | None = None

    def lost_seconds(self) -> float:
        """How long it ran, if it was given up."""
        if self.given_up is None:
            return 0.0
        return max(0.0, (self.given_up.t if self.held else min(self.end, self.given_up.t)) - self.start)


class Entry(Struct, gc=False):
    """Kept until all its jobs have ended."""

    ready: float | None  # when its jobs' wait begins; None until its dependencies are met
    left: int
    owner: Owner
    deadline: float | None = None
    recorded_wait: float | None = None
    outside: bool = False  # of a Mesos framework, whose queue is not seen: it has no wait and no slowdown

    def miss_deadlines(self, jobs: int, at: float = inf) -> None:
        """These jobs were not finished before that time."""
        if self.deadline is not None and at > self.deadline:
            self.owner.deadlines_missed += jobs


class Job(Struct, gc=False):
    """Kept from its first launch until it has ended, and so has every task of every attempt."""

    tally: Tally
    entry: Entry
    attempts: dict[int, Attempt]
    held: int = 0
    outcome: events.JobEnded | events.JobsUnplaced | None = None


class Jobs:
    def __init__(self, on_failure: Callable[[events.JobEnded], None], losses: Losses) -> None:
        self._on_failure, self.losses = on_failure, losses
        self.owners: Owners = defaultdict(Owner)
        self.tallies: dict[str, Tally] = defaultdict(Tally)
        self.open: dict[tuple[str, str], Job] = {}  # by framework and name, as are the entries
        self.single: dict[tuple[str, str], Entry] = {}
        self._numbered: dict[tuple[str, str], Entry] = {}
        self._outside: set[str] = set()

    def handlers(self) -> Handlers:
        return {
            events.JobsSubmitted: self._submitted,
            events.MesosFramework: lambda event: self._outside.add(event.framework),
            events.JobsReleased: self._released,
            events.JobsSkipped: self._skipped,
            events.JobsUnplaced: self._unplaced,
            events.AttemptEnded: self._given_up,
            events.JobEnded: self._ended,
        }

    def _submitted(self, event: events.JobsSubmitted) -> None:
        tally = self.tallies[event.framework]
        tally.jobs["submitted"] += event.count
        if event.submit < tally.first_submit:
            tally.first_submit = event.submit
        if event.recorded_wait is not None:
            tally.recorded_waits.add(event.recorded_wait, event.count)
        entries = self._numbered if event.numbered else self.single
        owner, count = self.owners[event.user, event.account, event.qos], event.count
        owner.jobs += count
        owner.asked_cpu_s += event.cpus * event.units * count * (event.duration or 0)
        if event.deadline is not None:
            owner.deadlines += count
        ready, outside = None if event.after else event.submit, event.framework in self._outside
        entries[event.framework, event.name] = Entry(
            ready, count, owner, event.deadline, event.recorded_wait, outside
        )

    def _released(self, event: events.JobsReleased) -> None:
        key = event.framework, event.name
        for entry in (self.single.get(key), self._numbered.get(key)):
            if entry:
                entry.ready = max(entry.ready or 0, event.at)

    def entry_of(self, key: tuple[str, str], submit: float) -> Entry:
        """A job that was never submitted, which the audit refuses, belongs to nobody."""
        return (
            self.single.get(key)
            or self._numbered.get((key[0], key[1].rpartition("-")[0]))
            or Entry(submit, 1, Owner())
        )

    def _skipped(self, event: events.JobsSkipped) -> None:
        self.tallies[event.framework].jobs["skipped"] += event.count

    def _unplaced(self, event: events.JobsUnplaced) -> None:
        self.tallies[event.framework].jobs["unplaced"] += event.count
        key = event.framework, event.name
        single = key in self.single and (key not in self._numbered or event.name in event.jobs)
        if entry := _take(self.single if single else self._numbered, key, event.count):
            entry.miss_deadlines(event.count)
        for name in event.jobs:
            if job := self.open.get((event.framework, name)):
                job.outcome = event
                if not job.held:
                    self.close((event.framework, name))

    def _given_up(self, event: events.AttemptEnded) -> None:
        job = self.open.get((event.framework, event.job))
        if job and (attempt := job.attempts.get(event.attempt)):
            attempt.given_up = event
            job.entry.owner.preemptions += event.state == "preempted"

    def _ended(self, event: events.JobEnded) -> None:
        key = event.framework, event.job
        if event.state == "finished":
            self.tallies[event.framework].jobs["finished"] += 1
        elif event.state == "failed":
            self.tallies[event.framework].jobs["failed"] += 1
            self._on_failure(event)
        if entry := self._take_job(key):
            if event.state == "finished":
                entry.owner.finished += 1
            else:
                entry.miss_deadlines(1)
        if job := self.open.get(key):
            job.outcome = event
            if not job.held:
                self.close(key)

    def _take_job(self, key: tuple[str, str]) -> Entry | None:
        """Count a job off its entry."""
        if key in self.single:
            return _take(self.single, key, 1)
        return _take(self._numbered, (key[0], key[1].rpartition("-")[0]), 1)

    def close(self, key: tuple[str, str]) -> None:
        """Add up a job whose times can no longer change, and forget it."""
        job = self.open.pop(key)
        tally, entry, outcome, kept = job.tally, job.entry, job.outcome, 0.0
        owner = entry.owner
        for each in job.attempts.values():
            owner.cpu_us += each.cpu_us
            if each.given_up and each.ran:
                kept += each.given_up.kept
                self.losses.add(each.given_up, each.ran)
            if each.lateness:
                start, due, waking = each.lateness
                tally.delays.new.append(to_microsecond(max(0, start - due - waking)))
        if type(outcome) is not events.JobEnded or not (attempt := job.attempts.get(outcome.attempt)):
            return
        _add_wait(job, attempt)
        if outcome.state == "finished" and (run_time := attempt.end - attempt.start) > -inf:
            tally.run_times.new.append(run_time)
            if entry.outside:
                return
            alone = attempt.duration if attempt.emulated and attempt.duration > -inf else run_time
            slowdown = _bounded_slowdown(attempt.end - attempt.submit, kept + alone)
            tally.slowdowns.new.append(slowdown)
            owner.slowdowns += 1
            owner.slowdown_billionths += round(slowdown * 1e9)
            if entry.deadline is not None:
                entry.miss_deadlines(1, attempt.end)

    def add_finished(self, counts: Mapping[Finished, int]) -> None:
        """Jobs that were never open: see `lone`. Terms are repeated, not multiplied, so that sums stay exact."""
        for (framework, name, numbered, submit, cpus, duration, start, end), count in counts.items():
            tally, run_time = self.tallies[framework], end - start
            entry = _take(self._numbered if numbered else self.single, (framework, name), count)
            entry = entry or Entry(submit, count, Owner())
            tally.jobs["finished"] += count
            if end > tally.last_end:
                tally.last_end = end
            slowdown = _bounded_slowdown(end - submit, run_time if duration is None else duration)
            work, wait_us, owner = cpus * run_time, _wait_us(entry, submit, start), entry.owner
            tally.work.new += [work] * count
            tally.waits.new += [wait_us / 1e6] * count
            tally.run_times.new += [run_time] * count
            tally.slowdowns.new += [slowdown] * count
            owner.finished += count
            owner.cpu_us += round(work * 1e6) * count
            owner.slowdowns += count
            owner.slowdown_billionths += round(slowdown * 1e9) * count
            owner.add_wait(wait_us, entry.recorded_wait, count)
            if entry.deadline is not None:
                entry.miss_deadlines(count, end)

    def compact(self) -> None:
        for tally in self.tallies.values():
            for series in tally.series:
                series.compact()

    def finish(self, run_end: float, complete: bool, imported: bool) -> None:
        """The jobs that have not ended are running or waiting, and those that wait count their time so far."""
        waiting: list[tuple[Tally, Entry, float, int]] = []  # with the seconds that they ran, and how many
        for key, job in list(self.open.items()):
            if job.outcome is None:
                job.entry.miss_deadlines(1, run_end)
                current = [each for each in job.attempts.values() if each.given_up is None]
                # A job whose agents still boot or wake is waiting, but a complete run leaves none waiting.
                if running := [each for each in current if complete or each.start < inf]:
                    job.tally.jobs["running"] += 1
                    _add_wait(job, running[-1])
                    self._take_job(key)
                elif entry := self._take_job(key):
                    ran = sum(each.lost_seconds() for each in job.attempts.values())
                    waiting.append((job.tally, entry, ran, 1))
            self.close(key)
        for (framework, _), entry in (*self.single.items(), *self._numbered.items()):
            entry.miss_deadlines(entry.left, run_end)
            waiting.append((self.tallies[framework], entry, 0, entry.left))
        if not imported and any(tally.waiting() for tally in self.tallies.values()):
            for tally, entry, ran, jobs in waiting:
                if entry.ready is not None and not entry.outside:
                    wait_us = round((run_end - entry.ready - ran) * 1e6)
                    tally.waits.add(wait_us / 1e6, jobs)
                    entry.owner.add_wait(wait_us, entry.recorded_wait, jobs)

    def total(self) -> Tally:
        total = Tally()
        for tally in self.tallies.values():
            total.absorb(tally)
        return total


def _take(entries: dict[tuple[str, str], Entry], key: tuple[str, str], count: int) -> Entry | None:
    if entry := entries.get(key):
        entry.left -= count
        if entry.left <= 0:
            del entries[key]
    return entry


def _bounded_slowdown(response: float, alone: float) -> float:
    slowdown = response / (alone if alone > _SLOWDOWN_BOUND_S else _SLOWDOWN_BOUND_S)
    return slowdown if slowdown > 1 else 1.0


def _wait_us(entry: Entry, submit: float, start: float) -> int:
    ready = entry.ready
    return round((start - (submit if ready is None or ready < submit else ready)) * 1e6)


def _add_wait(job: Job, attempt: Attempt) -> None:
    """The time that it ran in other attempts is no wait."""
    if (start := attempt.start) < inf and not job.entry.outside:
        if len(job.attempts) > 1:
            start -= sum(each.lost_seconds() for each in job.attempts.values() if each is not attempt)
        wait_us = _wait_us(job.entry, attempt.submit, start)
        job.tally.waits.new.append(wait_us / 1e6)
        job.entry.owner.add_wait(wait_us, job.entry.recorded_wait, 1)
