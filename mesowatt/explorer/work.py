"""Folds the lines about entries, jobs and tasks. An attempt is known by the row of its first task."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable
from math import nan
from typing import Any

import numpy as np

from mesowatt.analysis.columns import Names, Table
from mesowatt.analysis.tail import Launch
from mesowatt.explorer.hosts import Hosts
from mesowatt_core import events
from mesowatt_core.wide import count_in, numbers_in

STATES = ("staging", "running", "finished", "failed", "killed", "lost", "dropped", "preempted")
STATES_OF_JOBS = ("waiting", "running", "finished", "failed", "unplaced")
STAGING, RUNNING, FINISHED, FAILED, KILLED, LOST, DROPPED, PREEMPTED = range(len(STATES))
WAITING = 0
UNPLACED = 4
MOST_LISTED = 4_000_000  # one line can stand for billions of jobs; further ones get a row when first named
_STATE = {name: number for number, name in enumerate(STATES)}
_TASK = {"job": "i4", "attempt": "i4", "number": "i4", "host": "i4", "launched": "f8"}
_AMOUNTS = {"cpus": "f8", "mem": "f8", "gpus": "f4", "demand": "f8"}


class Work:
    INITIALS = "ajt"

    def __init__(self, hosts: Hosts) -> None:
        self._hosts = hosts
        self.names: list[str] = []  # of the entries
        self.texts = {"framework": Names(), "kind": Names(), "user": Names(""), "account": Names("")}
        self.entries = Table(
            dict.fromkeys(self.texts, "i4")
            | {"t": "f8", "submit": "f8", "ready": "f8", "count": "i8", "numbered": "?", "cpus": "f8"}
        )
        self.jobs = Table({"entry": "i4", "number": "i8"})
        self.tasks = Table(
            _TASK | _AMOUNTS,
            {"start": ("f8", nan), "end": ("f8", nan), "released": ("f8", nan), "state": ("i1", STAGING)},
        )
        self.ends = Table({"job": "i4", "attempt": "i4", "t": "f8", "state": "i1"})  # -1: it had no tasks
        self.given_up = Table({"attempt": "i4", "t": "f8", "state": "i1"})
        self.unplaced = Table({"entry": "i4", "t": "f8", "count": "i8", "up_to": "i8"})
        self.unplaced_jobs: list[int] = []
        self.tariffs: dict[str, events.Tariff] = {}
        self.unlisted = 0
        self._starts = Table({"task": "i4", "at": "f8"})
        self._stops = Table({"task": "i4", "at": "f8", "t": "f8", "state": "i1"})
        self._job_count = self._task_count = 0
        self._named: dict[str, dict[str, int]] = defaultdict(dict)  # jobs' rows, by framework and name
        self._numbered: dict[tuple[str, str], tuple[int, int, int]] = {}  # entry, count, row of job 0 or -1
        self._attempts: dict[int, tuple[int, int]] = {}  # the last of each unended job, and its number
        self._held: dict[str, int] = {}  # the rows of unended tasks
        self._wide: dict[
            str, list[int]
        ] = {}  # an attempt's first row, its tasks, and how many have not ended
        self._handlers: dict[type, Callable[[Any], object]] = {
            Launch: self._on_launch,
            events.TaskStarted: self._on_start,
            events.TaskEnded: self._on_end,
            events.JobEnded: self._on_job_ended,
            events.JobsSubmitted: self._on_submitted,
            events.JobsReleased: self._on_released,
            events.JobsUnplaced: self._on_unplaced,
            events.AttemptEnded: self._on_given_up,
            events.TasksLaunched: self._on_wide_launch,
            events.TasksStarted: self._on_wide_start,
            events.TasksEnded: self._on_wide_end,
            events.Tariff: lambda line: self.tariffs.update({line.name: line}),
        }

    def feed(self, lines: Iterable[Any]) -> None:
        handlers = self._handlers
        for line in lines:
            if handler := handlers.get(type(line)):
                handler(line)
        self._flush()

    def row_of(self, framework: str, job: str) -> int | None:
        if (row := self._named[framework].get(job)) is not None:
            return row
        name, _, number = job.rpartition("-")
        _, count, zero = self._numbered.get((framework, name), (0, 0, -1))
        is_one = zero >= 0 and number.isdecimal() and len(number) < 20 and 0 < int(number) <= count
        return zero - int(number) if is_one else None

    def name_of(self, row: int) -> str:
        name, number = self.names[self.jobs["entry"][row]], self.jobs["number"][row]
        return f"{name}-{number}" if number else name

    def _flush(self) -> None:
        tasks, starts, stops = self.tasks, self._starts, self._stops
        for table in (self.entries, self.jobs, tasks, self.ends, self.given_up, self.unplaced, starts, stops):
            table.flush()
        tasks["start"][starts["task"]] = starts["at"]
        tasks["state"][starts["task"]] = np.maximum(tasks["state"][starts["task"]], RUNNING)
        for column, source in (("end", "at"), ("released", "t"), ("state", "state")):
            tasks[column][stops["task"]] = stops[source]
        if self._hosts.started and self._hosts.started.mode == "virtual":
            # There a crash breaks the agent's stream at once, and its tasks end then.
            for row in stops["task"][stops["state"] == LOST]:
                times = self._hosts.disconnects[tasks["host"][row]]
                if (at := bisect_right(times, tasks["end"][row])) and times[at - 1] >= tasks["start"][row]:
                    tasks["end"][row] = times[at - 1]
        starts.clear()
        stops.clear()

    def _job(self, framework: str, job: str) -> int:
        if (row := self.row_of(framework, job)) is not None:
            return row
        name, _, number = job.rpartition("-")
        self.unlisted -= 1
        return self._add_job(framework, job, self._numbered[framework, name][0], int(number))

    def _add_job(self, framework: str, job: str, entry: int, number: int) -> int:
        self.jobs.pending += (entry, number)
        self._named[framework][job] = self._job_count
        self._job_count += 1
        return self._job_count - 1

    def _entry(self, framework: str, name: str) -> int:
        if name not in self._named[framework]:
            return self._numbered[framework, name][0]
        if (row := self._named[framework][name]) >= len(self.jobs):
            self.jobs.flush()
        return int(self.jobs["entry"][row])

    def _on_submitted(self, line: events.JobsSubmitted) -> None:
        entry, texts = len(self.names), self.texts
        self.names.append(line.name)
        self.entries.pending += (
            texts["framework"][line.framework], texts["kind"][line.name if line.kind == line.name else line.kind],
            texts["user"][line.user], texts["account"][line.account], line.t, line.submit,
            None if line.after else line.submit, line.count, line.numbered, line.cpus * line.units,
        )  # fmt: skip
        if not line.numbered:
            self._add_job(line.framework, line.name, entry, 0)
        elif self._job_count + line.count > MOST_LISTED:
            self._numbered[line.framework, line.name] = (entry, line.count, -1)
            self.unlisted += line.count
        else:
            rows: list[float] = [entry, 0] * line.count
            rows[1::2] = range(line.count, 0, -1)
            self.jobs.pending += rows
            self._job_count += line.count
            self._numbered[line.framework, line.name] = (entry, line.count, self._job_count)

    def _on_released(self, line: events.JobsReleased) -> None:
        if (entry := self._entry(line.framework, line.name)) >= len(self.entries):
            self.entries.flush()
        ready = self.entries["ready"]
        ready[entry] = np.fmax(ready[entry], max(line.at, self.entries["submit"][entry]))

    def _on_unplaced(self, line: events.JobsUnplaced) -> None:
        self.unplaced.pending += (self._entry(line.framework, line.name), line.t, line.count, line.up_to)
        self.unplaced_jobs += [self._job(line.framework, job) for job in line.jobs]

    def _on_launch(self, line: Launch) -> None:
        job, row = self._job(line.framework, line.job), self._task_count
        attempt = self._attempts.get(job)
        if attempt is None or attempt[1] != line.attempt:
            attempt = self._attempts[job] = (row, line.attempt)
        self.tasks.pending += (
            job, *attempt, self._hosts.numbers[line.host], line.t,
            line.cpus, line.mem, sum(line.gpu_shares), line.demand,
        )  # fmt: skip
        self._held[line.task] = row
        self._task_count = row + 1

    def _on_wide_launch(self, line: events.TasksLaunched) -> None:
        job, first = self._job(line.framework, line.job), self._task_count
        self._attempts[job] = (first, line.attempt)
        for run in line.runs:
            hosts = numbers_in(run.agent_ranges, len(self._hosts.lines), "agents")
            task = [job, first, line.attempt, 0, line.t, run.cpus, run.mem, sum(run.gpu_shares), run.demand]
            rows = task * len(hosts)
            rows[3 :: len(task)] = hosts
            self.tasks.pending += rows
            self._task_count += len(hosts)
        self._wide[line.task] = [first, self._task_count - first, self._task_count - first]

    def _rows(self, task: str, parts: events.Ranges, ending: bool) -> list[int]:
        """Those parts of the attempt that has this task, however it was launched."""
        stem = task.rpartition(".")[0]
        if not (wide := self._wide.get(f"{stem}.0")):
            take = self._held.pop if ending else self._held.__getitem__
            return [take(f"{stem}.{part}") for part in numbers_in(parts, len(self._hosts.lines), "parts")]
        first, count, _ = wide
        wide[2] -= ending * count_in(parts, count, "parts")
        if not wide[2]:
            del self._wide[f"{stem}.0"]
        return [row for low, high in parts for row in range(first + low, first + high + 1)]

    def _part_of_wide(self, task: str, ending: bool) -> int:
        part = int(task.rpartition(".")[2])
        return self._rows(task, [(part, part)], ending)[0]

    def _on_start(self, line: events.TaskStarted) -> None:
        row = self._held.get(line.task)
        self._starts.pending += (self._part_of_wide(line.task, False) if row is None else row, line.at)

    def _on_end(self, line: events.TaskEnded) -> None:
        if (row := self._held.pop(line.task, None)) is None:
            row = self._part_of_wide(line.task, True)
        self._stops.pending += (row, line.at, line.t, _STATE[line.state])

    def _on_wide_start(self, line: events.TasksStarted) -> None:
        for row in self._rows(line.task, line.part_ranges, False):
            self._starts.pending += (row, line.at)

    def _on_wide_end(self, line: events.TasksEnded) -> None:
        for row in self._rows(line.task, line.part_ranges, True):
            self._stops.pending += (row, line.at, line.t, _STATE[line.state])

    def _on_given_up(self, line: events.AttemptEnded) -> None:
        first, number = self._attempts.get(self._job(line.framework, line.job), (0, 0))
        if number == line.attempt:
            self.given_up.pending += (first, line.t, _STATE[line.state])

    def _on_job_ended(self, line: events.JobEnded) -> None:
        job = self._job(line.framework, line.job)
        first, number = self._attempts.pop(job, (0, 0))
        self.ends.pending += (job, first if number == line.attempt else -1, line.t, _STATE[line.state])
