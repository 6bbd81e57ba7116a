"""A short cut for the commonest job of a simulation: one task, which finishes at its first attempt.

Its four lines are held back from `tasks` and `jobs`, which would build and take apart three records for it. Equal
jobs are then added up together. If anything else happens to it, its lines are passed on after all, so those two
modules remain the definition, and the figures are the same either way.
"""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from typing import Any

from mesowatt.analysis.fold.jobs import Finished, Jobs
from mesowatt_core import events
from mesowatt_core.events import JobEnded, Power, TaskEnded, TaskLaunched, TaskStarted

_ABOUT_JOBS = {JobEnded, events.AttemptEnded, events.JobsUnplaced}  # they name no task


class LoneJobs:
    def __init__(self, jobs: Jobs, wanted: Container[type]) -> None:
        self._jobs = jobs
        self._wanted = wanted  # the kinds of line that some subject reads
        self._applies = False  # in a live run, each task's agent and lateness matter
        self._launches: dict[str, TaskLaunched] = {}  # these two: by task
        self._starts: dict[str, TaskStarted] = {}
        self._finished: list[Finished] = []

    def sift(self, batch: Sequence[Any], draws: list[Power]) -> Iterator[events.Event]:
        """The lines that the subjects must see. Those of power, which are as many again, go to `draws` instead."""
        launches, starts, finished = self._launches, self._starts, self._finished
        single, lines, with_history = self._jobs.single, iter(batch), self._jobs.losses.with_history
        wanted = self._wanted
        for line in lines:
            kind = type(line)
            if kind is Power:
                draws.append(line)
            elif kind not in wanted:
                continue
            elif kind is TaskStarted and line.task in launches:
                starts[line.task] = line
            elif (
                kind is TaskLaunched
                and line.parts == 1
                and line.attempt == 1
                and self._applies
                and not line.phases
            ):
                launches[line.task] = line
            elif kind is TaskEnded and (launch := launches.pop(line.task, None)):
                start, framework, job = starts.pop(line.task, None), launch.framework, launch.job
                if start is None or line.state != "finished":
                    yield from (launch, start, line) if start else (launch, line)
                elif (
                    type(after := next(lines, None)) is JobEnded
                    and after.job == job
                    and after.framework == framework
                    and after.state == "finished"
                ):
                    if with_history:
                        self._jobs.losses.note_run(launch, start.at, line.at)
                    numbered = not single or (framework, job) not in single
                    entry = job.rpartition("-")[0] if numbered else job
                    finished.append(
                        (framework, entry, numbered, launch.submit, launch.cpus, launch.duration, start.at, line.at)
                    )  # fmt: skip
                else:
                    yield from (launch, start, line)
                    yield from self.sift([after] if after else [], draws)
            else:
                if kind in _ABOUT_JOBS:
                    if kind is events.JobsUnplaced or (line.framework, line.job) not in self._jobs.open:
                        yield from self.release()
                elif kind is events.RunStarted:
                    self._applies = line.mode == "virtual"
                elif kind is events.AgentRegistered and line.executor != "emulated":
                    self._applies = False
                yield line
        self._add_up()

    def release(self) -> list[events.Event]:
        """All that is held back. No line is held twice, so this costs less than an index by job would."""
        self._add_up()
        held = [*self._launches.values(), *self._starts.values()]
        self._launches.clear()
        self._starts.clear()
        return held

    def _add_up(self) -> None:
        if self._finished:
            self._jobs.add_finished(Counter(self._finished))
            self._finished.clear()
