"""Turns the lines of tasks into the times of their attempts, and into work done. No other subject reads them."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from mesowatt.analysis.fold.allocation import Holding
from mesowatt.analysis.fold.common import Handlers
from mesowatt.analysis.fold.facts import Facts
from mesowatt.analysis.fold.hosts import Hosts
from mesowatt.analysis.fold.jobs import Attempt, Job, Jobs
from mesowatt_core import events, wide


class Task(Struct, gc=False):
    launch: events.TaskLaunched
    job: Job
    attempt: Attempt
    start: float | None = None


class WideTasks(Struct, gc=False):
    """All the tasks of an attempt, for as long as they start and end together."""

    launch: events.TasksLaunched
    sizes: list[int]  # of its runs
    job: Job
    attempt: Attempt
    start: float | None = None


class Tasks:
    def __init__(self, facts: Facts, hosts: Hosts, jobs: Jobs) -> None:
        self._facts, self._hosts, self._jobs, self._losses = facts, hosts, jobs, jobs.losses
        self._held: dict[str, Task] = {}
        self._wide: dict[str, WideTasks] = {}
        self._names: list[str] = []  # of the agents, by number
        self._not_emulated: set[str] = set()
        self._disconnections: dict[str, list[float]] = defaultdict(list)

    def handlers(self) -> Handlers:
        return {
            events.AgentRegistered: self._registered,
            events.AgentDisconnected: self._disconnected,
            events.TaskLaunched: self._launched,
            events.TaskStarted: self._started,
            events.TaskEnded: self._ended,
            events.TasksLaunched: self._wide_launched,
            events.TasksStarted: self._wide_started,
            events.TasksEnded: self._wide_ended,
        }

    def _registered(self, event: events.AgentRegistered) -> None:
        self._names.append(event.host)
        if event.executor != "emulated":
            self._not_emulated.add(event.host)

    def _disconnected(self, event: events.AgentDisconnected) -> None:
        self._disconnections[event.host].append(event.t)

    def _launched(self, event: events.TaskLaunched) -> None:
        jobs, key = self._jobs, (event.framework, event.job)
        if (job := jobs.open.get(key)) is None:
            attempt = Attempt(event.submit, 1)
            entry = jobs.entry_of(key, event.submit)
            job = jobs.open[key] = Job(jobs.tallies[event.framework], entry, {event.attempt: attempt}, 1)
        else:
            attempt = job.attempts.get(event.attempt) or job.attempts.setdefault(
                event.attempt, Attempt(event.submit)
            )
            job.held += 1
            attempt.held += 1
        if event.duration is not None and event.duration > attempt.duration:
            attempt.duration = event.duration
        if event.host in self._not_emulated:
            attempt.emulated = False
        if event.phases:
            jobs.losses.note_phases(event)
        self._held[event.task] = Task(event, job, attempt)

    def _started(self, event: events.TaskStarted) -> None:
        if task := self._held.get(event.task):
            task.start = at = event.at
            if at < task.attempt.start:
                task.attempt.start = at
            if task.launch.due is not None and self._facts.started.mode == "live":
                self._note_lateness(task, task.launch.due, at)

    def _note_lateness(self, task: Task, due: float, start: float) -> None:
        """Booting and waking are part of the model, so they are no delay."""
        launch = task.launch
        if host := self._hosts.get(launch.host):
            woke = start - launch.t >= host.spec.wake_time
            due = max(due, launch.submit, host.instance.ready if host.instance else due)
            waking = host.spec.wake_time if woke else 0.0
            before = task.attempt.lateness or (start, due, waking)
            task.attempt.lateness = (max(start, before[0]), max(due, before[1]), max(waking, before[2]))

    def _ended(self, event: events.TaskEnded) -> None:
        if (task := self._held.pop(event.task, None)) is None:
            return
        launch, job, attempt, end = task.launch, task.job, task.attempt, event.at
        tally = job.tally
        if task.start is not None:
            if event.state == "lost":
                end = self._lost_at(launch.host, task.start, end)
            self._add_work(task, task.start, end)
        if end > attempt.end:
            attempt.end = end
        if end > tally.last_end:
            tally.last_end = end
        attempt.held -= 1
        job.held -= 1
        if job.outcome is not None and not job.held:
            self._jobs.close((launch.framework, launch.job))

    def _add_work(self, task: Task, start: float, end: float) -> None:
        work = task.launch.cpus * (end - start)
        task.job.tally.work.new.append(work)
        task.attempt.cpu_us += round(work * 1e6)
        task.attempt.ran.append((task.launch, start, end))
        if self._losses.with_history:
            self._losses.note_run(task.launch, start, end)

    def _wide_launched(self, event: events.TasksLaunched) -> None:
        jobs, key = self._jobs, (event.framework, event.job)
        if (job := jobs.open.get(key)) is None:
            job = jobs.open[key] = Job(jobs.tallies[event.framework], jobs.entry_of(key, event.submit), {})
        attempt = job.attempts.setdefault(event.attempt, Attempt(event.submit))
        job.held += event.parts
        attempt.held += event.parts
        for run in event.runs:
            if run.duration is not None and run.duration > attempt.duration:
                attempt.duration = run.duration
        if event.runs and event.runs[0].phases:
            jobs.losses.note_phases(event)
        self._wide[event.task] = WideTasks(event, wide.run_sizes(event, len(self._names)), job, attempt)
        if self._not_emulated or event.due is not None:  # then each task's agent matters
            self._take_apart(event.task)

    def _wide_started(self, event: events.TasksStarted) -> None:
        tasks = self._wide.get(event.task)
        if tasks and event.part_ranges == [(0, tasks.launch.parts - 1)]:
            tasks.start = event.at
            if event.at < tasks.attempt.start:
                tasks.attempt.start = event.at
        else:
            self._take_apart(event.task)
            for started in wide.starts_in(event, len(self._names)):
                self._started(started)

    def _wide_ended(self, event: events.TasksEnded) -> None:
        tasks, end = self._wide.get(event.task), event.at
        if not tasks or event.state == "lost" or event.part_ranges != [(0, tasks.launch.parts - 1)]:
            self._take_apart(event.task)
            for ended in wide.ends_in(event, len(self._names)):
                self._ended(ended)
            return
        del self._wide[event.task]
        launch, job, attempt = tasks.launch, tasks.job, tasks.attempt
        if tasks.start is not None:
            for run, size in zip(launch.runs, tasks.sizes, strict=True):
                work = run.cpus * (end - tasks.start)
                job.tally.work.new += [work] * size  # the same terms, so the same sum
                attempt.cpu_us += round(work * 1e6) * size
            attempt.ran.append((launch, tasks.start, end))
            if self._losses.with_history:
                self._losses.note_run(launch, tasks.start, end)
        if end > attempt.end:
            attempt.end = end
        if end > job.tally.last_end:
            job.tally.last_end = end
        attempt.held -= launch.parts
        job.held -= launch.parts
        if job.outcome is not None and not job.held:
            self._jobs.close((launch.framework, launch.job))

    def _take_apart(self, first_id: str) -> None:
        if tasks := self._wide.pop(first_id, None):
            for launch in wide.launches_in(tasks.launch, self._names):
                self._held[launch.task] = Task(launch, tasks.job, tasks.attempt, tasks.start)
                if launch.host in self._not_emulated:
                    tasks.attempt.emulated = False

    def _lost_at(self, host: str, start: float, given_up: float) -> float:
        """A simulated crash breaks the agent's stream at once. Its tasks end then, though the master waits."""
        if self._facts.started.mode != "virtual":
            return given_up
        return next((t for t in reversed(self._disconnections[host]) if start <= t <= given_up), given_up)

    def finish(self, run_end: float) -> None:
        """The tasks that have not ended stop with the run."""
        for first_id in list(self._wide):
            self._take_apart(first_id)
        for task in self._held.values():
            tally = task.job.tally
            tally.last_end = max(tally.last_end, run_end)
            if task.start is not None:
                self._add_work(task, task.start, run_end)

    def unreleased(self) -> Iterator[Holding]:
        for task in self._held.values():
            yield Holding(task.launch.host, task.launch.cpus, task.launch.mem, task.launch.gpu_shares)
