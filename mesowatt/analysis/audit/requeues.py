"""The audit of jobs that wait again: their retries, and the work that they keep."""

import re
from collections import defaultdict
from collections.abc import Callable
from math import inf, isclose
from typing import Any

from msgspec import Struct

from mesowatt.analysis.audit.agreement import EntryOf
from mesowatt.analysis.audit.invariants import Broken, Invariant
from mesowatt_core import events

_ROUNDING_S = 2e-6
_NO_RETRY_LEFT = re.compile(r"--retries (\d{1,18}) allows no further attempt$")

Job = tuple[str, str]  # its framework and name
Setting = tuple[str, int | None]  # a power class and a shape, which may each have a duration of their own


class _Task(Struct):
    launch: events.TaskLaunched
    start: float = inf
    stop: float = inf  # if it ended without finishing
    speeds: list[events.SpeedChanged] = []


class _Past(Struct):
    """What a job's earlier attempts have left it with."""

    last_state: str = ""
    losses: int = 0
    done: float = 0.0
    durations: dict[Setting, tuple[float, float]] = {}  # each with the share of the work that was left then


class RequeueAudit:
    EVENTS = frozenset(
        (
            *(events.AgentRegistered, events.TaskLaunched, events.TaskStarted, events.SpeedChanged),
            *(events.TaskEnded, events.PreemptionRequested, events.AttemptEnded, events.JobEnded),
        )
    )

    def __init__(self, entry_of: EntryOf, slack: float) -> None:
        self._entry_of, self._slack = entry_of, slack
        self._classes: dict[str, str] = {}
        self._tasks: dict[str, _Task] = {}  # these two: of the attempts that are alive
        self._attempts: dict[Job, list[_Task]] = defaultdict(list)
        self._victims: set[Job] = set()
        self._pasts: dict[Job, _Past] = {}
        self._handlers: dict[type, Callable[[Any], None]] = {
            events.AgentRegistered: lambda agent: self._classes.update({agent.host: agent.power_class}),
            events.TaskLaunched: self._on_launched,
            events.TaskStarted: self._on_started,
            events.SpeedChanged: self._on_speed,
            events.TaskEnded: self._on_task_ended,
            events.PreemptionRequested: lambda line: self._victims.add((line.framework, line.job)),
            events.AttemptEnded: self._on_attempt_ended,
            events.JobEnded: self._on_job_ended,
        }

    def see(self, event: events.Event) -> None:
        self._handlers[type(event)](event)

    def _on_launched(self, launch: events.TaskLaunched) -> None:
        job = launch.framework, launch.job
        task = self._tasks[launch.task] = _Task(launch)
        self._attempts[job].append(task)
        past = self._pasts.get(job)
        if past and launch.duration is not None and (known := past.durations.get(self._setting(launch))):
            duration, left = known
            due = duration * (1 - past.done) / left if left else 0
            # A part may be shorter than the rest of its job.
            short = launch.duration < due and self._entry_of(*job).part_units
            if not (short or isclose(launch.duration, due, abs_tol=_ROUNDING_S)):
                raise Broken(
                    Invariant.REQUEUE,
                    f"job {launch.job} goes on for {launch.duration:.12g} s, but {due:.12g} s were left",
                )

    def _setting(self, launch: events.TaskLaunched) -> Setting:
        return self._classes[launch.host], launch.shape

    def _on_started(self, started: events.TaskStarted) -> None:
        if task := self._tasks.get(started.task):
            task.start = started.at

    def _on_speed(self, change: events.SpeedChanged) -> None:
        if task := self._tasks.get(change.task):
            task.speeds.append(change)

    def _on_task_ended(self, ended: events.TaskEnded) -> None:
        if ended.state != "finished" and (task := self._tasks.get(ended.task)):
            task.stop = ended.at

    def _close(self, job: Job) -> list[_Task]:
        self._victims.discard(job)
        tasks = self._attempts.pop(job, [])
        for task in tasks:
            self._tasks.pop(task.launch.task, None)
        return tasks

    def _on_job_ended(self, ended: events.JobEnded) -> None:
        job = ended.framework, ended.job
        tasks, past = self._close(job), self._pasts.pop(job, None)
        if tasks or not past or not (retries := _NO_RETRY_LEFT.search(ended.reason)):
            return
        if past.losses <= int(retries[1]) or past.last_state == "preempted":
            raise Broken(
                Invariant.REQUEUE,
                f"job {ended.job} has used up --retries {retries[1]}, but its lost attempts are {past.losses}",
            )

    def _on_attempt_ended(self, ended: events.AttemptEnded) -> None:
        job = ended.framework, ended.job
        if ended.state == "lost" and job in self._victims:
            raise Broken(Invariant.REQUEUE, f"job {ended.job} was pre-empted, but uses a retry")
        tasks, past = self._close(job), self._pasts.setdefault(job, _Past())
        if not tasks:
            return
        entry = self._entry_of(*job)
        longest = max(inf if task.launch.duration is None else task.launch.duration for task in tasks)
        for launch in (task.launch for task in tasks):
            # Of unequal parts, a class may have had only a short one.
            if launch.duration is not None and (launch.duration == longest or not entry.part_units):
                past.durations.setdefault(self._setting(launch), (launch.duration, 1 - past.done))
        if problem := self._problem_with_work(ended, entry.checkpoint, tasks, longest, past.done):
            raise Broken(Invariant.REQUEUE, f"attempt {ended.attempt} of job {ended.job} {problem}")
        past.last_state, past.done = ended.state, ended.done
        past.losses += ended.state == "lost"

    def _problem_with_work(
        self, ended: events.AttemptEnded, every: float | None, tasks: list[_Task], longest: float, done: float
    ) -> str | None:
        if every is None:
            return "keeps work, but has no checkpoints" if ended.kept or ended.done else None
        if ended.work is None:
            return "has checkpoints, but does not say what work it did"
        if ended.work > (most := _most_work(tasks, ended.t, longest)) + self._slack + _ROUNDING_S:
            return f"did {ended.work:.12g} s of work, but had time for {most:.12g} s"
        work_us, every_us = round(ended.work * 1e6), round(every * 1e6)
        kept = (work_us // every_us * every_us if every_us else work_us) / 1e6
        if not isclose(ended.kept, kept, abs_tol=_ROUNDING_S):
            return f"keeps {ended.kept:.12g} s of work, but its last checkpoint was at {kept:.12g} s"
        if ended.kept_at is not None:
            had_s = _most_work(tasks, min(ended.kept_at, ended.t), longest)
            if ended.kept_at > ended.t + self._slack or kept > had_s + self._slack + _ROUNDING_S:
                return f"cannot have reached its checkpoint of {kept:.12g} s at {ended.kept_at:.12g}"
        if kept:
            done += (1 - done) * (kept / longest if kept < longest else 1)
        if not isclose(ended.done, done, abs_tol=1e-9):
            return f"leaves {ended.done:.12g} of the job done, but its checkpoints hold {done:.12g}"
        return None


def _most_work(tasks: list[_Task], end: float, longest: float) -> float:
    """From the last task's start to the first one's stop, at the pace of the slowest."""
    start, stop = max(task.start for task in tasks), min(end, *(task.stop for task in tasks))
    most = stop - start
    for task in tasks:
        for whole in (False, True):
            duration = longest if whole else task.launch.duration
            if duration and longest < inf and (lines := [c for c in task.speeds if c.whole == whole]):
                most = min(most, _furthest(lines, start, stop, duration, longest))
    return max(0.0, most)


def _furthest(
    changes: list[events.SpeedChanged], start: float, stop: float, duration: float, longest: float
) -> float:
    """Each speed holds until the next. A gang's changes may be out of order, so all are tried."""
    reached = []
    for change in reversed(changes):
        if change.at <= stop:
            left = change.work_left - (stop - change.at) * change.speed
            reached.append(longest * (1 - left / duration))
            stop = change.at
    return max([*reached, stop - start])
