"""The life cycle of a framework's jobs.

    future   -- its submit time ------------------------------------------> waiting
    waiting  -- a dependency is unmet, or a gate holds it ----------------> held
    held     -- they are met, and no gate holds it -----------------------> waiting
    waiting  -- the policy launches it -----------------------------------> running
    running  -- it is pre-empted or dropped, or lost with a retry left ---> waiting
    running  -- it finishes or fails, is killed, or lost with none left --> ended
    waiting, held -- it can never run ------------------------------------> ended (unplaced)

The jobs of one entry that have not started are future, waiting or held together. A job that comes to be waiting is
shown to the gates (`runtime/gates.py`) before any policy sees it. One that waits again keeps its place in the
queue's order, and the work that its checkpoints hold.
"""

from collections.abc import Callable, Sequence
from operator import attrgetter, itemgetter
from typing import Any, Protocol

from msgspec.structs import replace

from mesowatt_core.errors import InputError
from mesowatt_core.ids import escape, first_task_id
from mesowatt_core.jobs import JobSpec
from mesowatt_core.messages.common import FINISHED, RUNNING, STAGING, State
from mesowatt_core.messages.scheduler import FrameworkReport, GivenUp, JobUpdate, Subscribed, Unplaced
from mesowatt_core.units import FOREVER_US
from mesowatt_framework.state.dependencies import Dependencies
from mesowatt_framework.state.host import Clock, RunningJob
from mesowatt_framework.state.pool import Pool
from mesowatt_framework.state.queue import Entry, Queue
from mesowatt_framework.state.reasons import Reason, Reasons

_LIVE = (STAGING, RUNNING, State.UNREACHABLE)
_REQUEUED = (State.PREEMPTED, State.LOST, State.DROPPED)


class Keeper(Protocol):
    """What asks the gates: `runtime.gates.Gatekeeper`."""

    def add(self, gate: Any) -> None: ...
    def on_start(self, job: RunningJob) -> None: ...
    def on_end(self, job: RunningJob) -> None: ...
    def after_launch(self, job: RunningJob) -> list[Entry]: ...


class JobTable:
    def __init__(
        self, framework: str, jobs: Sequence[JobSpec], watts_as_resource: bool, retries: int
    ) -> None:
        self.queue = Queue(jobs, watts_as_resource)
        self.running: dict[str, RunningJob] = {}
        self.endless = 0  # how many of those never end
        self.held: dict[Entry, Reason] = {}
        self.reasons = Reasons()
        self.dependencies = Dependencies(self.queue.entries) if any(map(attrgetter("after"), jobs)) else None
        self.keeper: Keeper  # these two are set by the framework
        self.clock: Clock
        self.variation: Callable[[str], float] | None = None  # the factor of a job's run time, by its name
        self.default_partition = ""  # for the trace: where the policy keeps jobs that name none
        self.gated = self.dependencies is not None  # whether the keeper has anything to do
        self.done: dict[str, float] = {}  # by job that waits again: the share of its work that is safe
        self.arrived: list[Entry] = []  # these two: since the policy's last pass
        self.ended: list[RunningJob] = []
        self.unsent: FrameworkReport | None = None
        self._framework, self._escaped_framework = framework, escape(framework)
        self.taken_over_us = 0  # when this process took over from an earlier one
        self._subscribed = False
        self._retries = retries
        self._to_come = self.queue.by_arrival[::-1]
        self.next_arrival_us = self._to_come[-1].job.submit_us if self._to_come else None
        self._attempts: dict[str, int] = {}  # of the jobs that wait again
        # A group's first job is in the queue for all that wait. The others are kept out, and start with it.
        self.groups: dict[str, list[Entry]] = {}
        self.joint_waiting: dict[Entry, None] = {}  # may hold some that no longer wait

    def waiting_with(self, job: JobSpec) -> list[JobSpec]:
        members = self.groups.get(job.group)
        return [other.job for other in members[1:]] if members and members[0].job.name == job.name else []

    def first_of_group(self, entry: Entry) -> Entry:
        return self.groups.get(entry.job.group, [entry])[0]

    def hold(self, entry: Entry, reason: Reason) -> None:
        entry.held = True
        self.held[entry] = self.reasons.changed[entry] = reason
        self.queue.hide(entry)

    def release(self, entry: Entry) -> None:
        self._unhold(entry)
        self.reasons.changed[entry] = None
        self.queue.unsorted = True
        if self._admit(entry).pending:
            self.arrived.append(entry)

    def _unhold(self, entry: Entry) -> None:
        entry.held = False
        self.held.pop(entry, None)

    def _admit(self, entry: Entry) -> Entry:
        """Returns the entry that stands for it in the queue."""
        if entry.job.group and (entry.next_number or entry.again):
            members = self.groups.setdefault(entry.job.group, [])
            if entry not in members:  # after a restart, a job may come back before it arrives
                members.append(entry)
            entry = members[0]
        self.queue.admit(entry)
        if entry.job.parts or entry.job.group:
            self.joint_waiting[entry] = None
        return entry

    @property
    def report(self) -> FrameworkReport:
        """What the master is told at the end of this step."""
        if self.unsent is None:
            self.unsent = FrameworkReport()
        return self.unsent

    def admit_due(self, now_us: int) -> list[Entry]:
        due, submitted, to_come = [], self.report.submitted, self._to_come
        firsts: set[Entry] = set()
        while to_come and to_come[-1].job.submit_us <= now_us:
            entry = to_come.pop()
            submitted.append(replace(entry.job, phases=()) if entry.job.phases else entry.job)
            if self.default_partition and not entry.job.partitions:
                labels = entry.job.labels | {"default_partition": self.default_partition}
                submitted[-1] = replace(submitted[-1], labels=labels)
            if not (entry.job.parts or entry.job.group):
                self.queue.admit(entry)
                due.append(entry)
            elif (first := self._admit(entry)) not in firsts:
                firsts.add(first)
                due.append(first)
        self.next_arrival_us = to_come[-1].job.submit_us if to_come else None
        return due

    def start(self, entry: Entry, now_us: int) -> RunningJob:
        name = self.queue.take(entry)
        if not entry.pending and (entry in self.reasons.told or self.reasons.changed):
            self.reasons.forget(entry)
        if not self._attempts:
            return self._track(name, entry, 1, now_us)
        job = self._track(name, entry, self._attempts.pop(name, 0) + 1, now_us)
        job.done = self.done.pop(name, 0.0)
        return job

    def unplace(self, entry: Entry, reason: str, now_us: int) -> None:
        for other in self.groups.pop(entry.job.group, [])[1:]:
            self.unplace(other, f"it starts with {entry.job.name!r}, which is unplaced", now_us)
        job, again, up_to = entry.job, entry.again, entry.next_number
        self._unhold(entry)
        self.reasons.forget(entry)
        if self.dependencies:
            self.dependencies.note_over(entry, len(again) + up_to, "is unplaced", now_us)
        if not job.numbered:
            again, up_to = (job.name,), 0
        self.report.unplaced.append(Unplaced(job.name, reason, again, up_to))
        self.queue.clear(entry)

    def apply(self, job: RunningJob, update: JobUpdate) -> None:
        state = update.state
        if state is not FINISHED and state in _LIVE:
            for part in update.ended_parts:
                job.end_part(part)
            job.progress = update.progress or job.progress
            job.preempting |= update.preempting
            return
        del self.running[job.name]
        if job.entry.job.duration_us == FOREVER_US:
            self.endless -= 1
        job.end()
        job.outcome, job.ended_us = state, update.ended_us or job.launched_us
        self.ended.append(job)
        if state is not FINISHED and state is not State.FAILED:
            self._requeue_or_give_up(job, update)
        if self.gated:
            self.keeper.on_end(job)
            if self.dependencies and not job.requeued:
                self.dependencies.note_over(job.entry, 1, _fault_of(job), update.ended_us)

    def _requeue_or_give_up(self, job: RunningJob, update: JobUpdate) -> None:
        state = update.state
        if state is State.UNPLACED:
            self.report.unplaced.append(Unplaced(job.entry.job.name, update.reason, (job.name,)))
        elif state is State.KILLED:
            self.report.given_up.append(GivenUp(job.name, update.reason))
        elif update.losses > self._retries:
            reason = f"{update.reason}, and --retries {self._retries} allows no further attempt"
            self.report.given_up.append(GivenUp(job.name, reason))
        else:
            job.requeued = True
            self._attempts[job.name] = job.attempt
            if done := max(job.done, update.done):
                self.done[job.name] = done
            self.queue.unsorted |= state is State.PREEMPTED
            self.queue.put_back(job.entry, job.name, hidden=bool(job.entry.job.group))
            self.arrived.append(self._admit(job.entry))

    def catch_up(self, told: Subscribed, pool: Pool, now_us: int) -> list[JobUpdate]:
        """Take in what the master knows, after a restart or a lost stream. Returns the updates to apply."""
        by_name = (
            {entry.job.name: entry for entry in self.queue.entries} if told.jobs or told.unplaced else {}
        )
        names = [name for unplaced in told.unplaced for name in unplaced.jobs]
        # A policy has already seen the end of an attempt whose job waits again, and must not count it twice.
        news = [u for u in told.jobs if u.state not in _REQUEUED or self._attempts.get(u.job) != u.attempt]
        claimed = self._claim(names + [update.job for update in news], by_name)
        if claimed and not self._subscribed:
            self.taken_over_us = now_us
        self._subscribed = True
        self._regroup()
        live = {job.job: job for job in told.live}
        for update in news:
            if entry := claimed.get(update.job):
                self._attempts.pop(update.job, None)
                found = live.get(update.job)
                job = self._track(update.job, entry, update.attempt, (found or update).launched_us)
                job.done = max(self.done.pop(update.job, 0.0), update.done)
                for part, task in enumerate(found.tasks if found else ()):
                    if task.host in pool.hosts:
                        job.add_part(part, pool.hosts[task.host], task)
                        pool.rules.wide |= part > 0
                if self.gated:
                    self.keeper.on_start(job)
        for unplaced in told.unplaced:
            if unplaced.up_to:
                entry = self._find(f"{unplaced.name}-1", by_name)[0]
                if self.dependencies:
                    self.dependencies.note_over(entry, entry.next_number, "is unplaced", now_us)
                self.queue.drop_numbers(entry)
        for entry in [entry for entry in self.held if not (entry.next_number or entry.again)]:
            self._unhold(entry)
        for job in self.running.values():
            job.preempting = False  # the request may have gone with the stream
        heard = {update.job: update.attempt for update in told.jobs}
        unheard = [job for job in self.running.values() if heard.get(job.name) != job.attempt]
        reason = "the launch did not reach the master"
        return told.jobs + [JobUpdate(job.name, job.attempt, State.DROPPED, reason) for job in unheard]

    def _regroup(self) -> None:
        """After jobs were taken out of turn."""
        groups, self.groups = self.groups, {}
        for members in groups.values():
            for entry in members:
                if self._admit(entry).pending and entry is not members[0]:
                    self.arrived.append(self.groups[entry.job.group][0])

    def _claim(self, names: list[str], by_name: dict[str, Entry]) -> dict[str, Entry]:
        """Take from the queue those of the jobs that are there."""
        found = [(name, *self._find(name, by_name)) for name in names]
        found.sort(key=itemgetter(2), reverse=True)  # as the queue gives them out: any other order is slow
        return {name: entry for name, entry, number in found if self.queue.take_named(entry, name, number)}

    def _find(self, name: str, by_name: dict[str, Entry]) -> tuple[Entry, int]:
        entry = by_name.get(name)
        if entry and not entry.job.numbered:
            return entry, 1
        stem, _, number = name.rpartition("-")
        entry = by_name.get(stem)
        if entry and entry.job.numbered and number.isdecimal() and int(number) <= entry.job.count:
            return entry, int(number)
        raise InputError(
            f"the master knows a framework {self._framework!r} with a job {name!r} that is not in this workload;"
            " resume it with the same workload, or choose another name"
        )

    def _track(self, name: str, entry: Entry, attempt: int, launched_us: int) -> RunningJob:
        first_id = first_task_id(self._escaped_framework, name, attempt)
        job = self.running[name] = RunningJob(name, entry, attempt, launched_us, first_id, self.clock)
        if entry.job.duration_us == FOREVER_US:
            self.endless += 1
        return job


def _fault_of(job: RunningJob) -> str:
    """What a child is told of a parent's job that is over. Empty if it was ok."""
    if job.outcome is FINISHED:
        return "ran out of time" if job.entry.job.timed_out else ""
    return "is unplaced" if job.outcome is State.UNPLACED else "failed"
