"""The audit of jobs, tasks and what they hold."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

from mesowatt.analysis.audit.invariants import Broken, Invariant, thousandths
from mesowatt_core import events

Job = tuple[str, str]  # its framework and name
Amounts = list[tuple[str, int]]  # in thousandths


class _Host:
    def __init__(self, agent: events.AgentRegistered) -> None:
        self.agent = agent
        self.ready = agent.t
        self.held: dict[str, int] = defaultdict(int)
        named = {"cpus": agent.cpus, "mem": agent.mem, "watts": agent.watts or 0, **agent.resources}
        self._totals = {name: thousandths(amount) for name, amount in named.items()}
        self._totals |= {f"GPU {device}": 1000 for device in range(int(agent.gpus))}

    def take(self, task: events.TaskLaunched) -> Amounts:
        amounts = _amounts(task)
        for core in task.cores:
            self._totals[f"core {core}"] = 1000 * (0 <= core < self.agent.cpus)
        for name, amount in amounts:
            self.held[name] += amount
            if amount < 0 or self.held[name] > self._totals.get(name, 0):
                raise Broken(
                    Invariant.OVERCOMMIT,
                    f"task {task.task} brings {name} on {task.host} to {self.held[name] / 1000:.12g} "
                    f"of {self._totals.get(name, 0) / 1000:.12g}",
                )
        return amounts

    def give_back(self, amounts: Amounts) -> None:
        for name, amount in amounts:
            self.held[name] -= amount


def _amounts(task: events.TaskLaunched) -> Amounts:
    named = [("cpus", task.cpus), ("mem", task.mem), ("watts", task.watts), *task.resources.items()]
    if task.gpu_shares or task.cores:
        named += [(f"GPU {device}", share) for device, share in enumerate(task.gpu_shares)]
        named += [(f"core {core}", 1) for core in task.cores]
    return [(name, thousandths(amount)) for name, amount in named if amount]


class _Attempt:
    __slots__ = ("alive", "endless", "finished", "launched", "number", "parts")

    def __init__(self, task: events.TaskLaunched, endless: bool) -> None:
        self.number, self.parts, self.endless = task.attempt, task.parts, endless
        self.alive = True
        self.launched: set[int] = set()
        self.finished = 0


class JobAudit:
    def __init__(self, slack: float) -> None:
        self._slack = slack
        self._t = 0.0
        self._run_ended = self.complete = False
        self._hosts: dict[str, _Host] = {}
        self._instances: set[str] = set()
        self._lost_on: set[str] = set()
        self._entries: dict[tuple[str, str, bool], events.JobsSubmitted] = {}
        self._unsettled: Counter[str] = Counter()  # by framework: the jobs that have no outcome yet
        self._removed: set[str] = set()
        self._attempts: dict[Job, _Attempt] = {}  # each open job's latest
        self._ended: dict[str, set[str]] = {}  # job names, by framework
        self._tasks: dict[str, tuple[events.TaskLaunched, _Attempt, Amounts]] = {}
        self._starts: dict[str, float] = {}
        self._handlers: dict[type, Callable[[Any], None]] = {
            events.AgentRegistered: self._on_agent,
            events.InstanceLaunched: self._on_instance,
            events.InstanceEnded: self._on_instance_ended,
            events.FrameworkEnded: self._on_framework_ended,
            events.JobsSubmitted: self._on_submitted,
            events.JobsUnplaced: self._on_unplaced,
            events.TaskLaunched: self._on_launched,
            events.TaskStarted: self._on_started,
            events.TaskEnded: self._on_task_ended,
            events.AttemptEnded: self._on_attempt_ended,
            events.JobEnded: self._on_job_ended,
            events.RunEnded: self._on_run_ended,
        }

    def see(self, event: events.Event) -> None:
        if event.t < self._t:
            raise Broken(Invariant.TIME, f"t falls from {self._t} to {event.t}")
        self._t = event.t
        if handler := self._handlers.get(type(event)):
            handler(event)

    def finish(self) -> None:
        if not self._run_ended:
            raise Broken(Invariant.MISSING_END, "the trace stops without run_ended; all before that holds")

    def empty_hosts(self) -> list[str]:
        """The agents that hold no task, and have none that was given up and may run on."""
        busy = {task.host for task, _, _ in self._tasks.values()} | self._lost_on
        return [name for name in self._hosts if name not in busy]

    def _on_agent(self, agent: events.AgentRegistered) -> None:
        if agent.host in self._hosts:
            raise Broken(Invariant.STARTED_TWICE, f"agent {agent.host} is registered again")
        self._hosts[agent.host] = _Host(agent)

    def _host(self, name: str) -> _Host:
        if name not in self._hosts:
            raise Broken(Invariant.MISPLACED, f"agent {name} is not in the cluster")
        return self._hosts[name]

    def _on_instance(self, instance: events.InstanceLaunched) -> None:
        self._host(instance.host).ready = instance.ready
        self._instances.add(instance.host)

    def _on_instance_ended(self, ended: events.InstanceEnded) -> None:
        if any(self._host(ended.host).held.values()) and ended.reason == "idle":
            raise Broken(Invariant.MISSING_END, f"instance {ended.host} ends as idle while it holds tasks")
        del self._hosts[ended.host]
        self._instances.discard(ended.host)

    def _on_framework_ended(self, ended: events.FrameworkEnded) -> None:
        if ended.reason != "done":
            self._removed.add(ended.framework)

    def _on_submitted(self, entry: events.JobsSubmitted) -> None:
        key = (entry.framework, entry.name, entry.numbered)
        if key in self._entries:
            raise Broken(Invariant.STARTED_TWICE, f"{entry.name} is submitted again")
        self._entries[key] = entry
        self._unsettled[entry.framework] += entry.count

    def _on_unplaced(self, unplaced: events.JobsUnplaced) -> None:
        self._settle(unplaced.framework, unplaced.name, unplaced.count)

    def _settle(self, framework: str, name: str, count: int) -> None:
        self._unsettled[framework] -= count
        if self._unsettled[framework] < 0:
            raise Broken(Invariant.FINISHED_TWICE, f"with {name}, more jobs have ended than were submitted")

    def entry_of(self, framework: str, job: str) -> events.JobsSubmitted:
        if entry := self._entries.get((framework, job, False)):
            return entry
        name, _, number = job.rpartition("-")
        entry = self._entries.get((framework, name, True))
        if entry and number.isdecimal() and 1 <= int(number) <= entry.count:
            return entry
        raise Broken(Invariant.BEFORE_SUBMISSION, f"job {job} has not been submitted")

    def _on_launched(self, task: events.TaskLaunched) -> None:
        entry = self.entry_of(task.framework, task.job)
        if task.t + self._slack < (submit := max(entry.submit, task.submit)):
            raise Broken(
                Invariant.BEFORE_SUBMISSION, f"job {task.job} is launched at {task.t}, not due until {submit}"
            )
        attempt = self._attempt_of(task, entry)
        if task.part in attempt.launched or task.task in self._tasks:
            raise Broken(Invariant.STARTED_TWICE, f"task {task.task} of job {task.job} is launched again")
        attempt.launched.add(task.part)
        host = self._host(task.host)
        if not task.host.startswith(entry.pin):
            raise Broken(
                Invariant.MISPLACED, f"task {task.task} is on {task.host}, but pinned to {entry.pin}"
            )
        if any(task.gpu_shares) and entry.gpu_models and host.agent.gpu_model not in entry.gpu_models:
            raise Broken(Invariant.MISPLACED, f"task {task.task} may not use the GPU model of {task.host}")
        self._tasks[task.task] = (task, attempt, host.take(task))

    def _attempt_of(self, task: events.TaskLaunched, entry: events.JobsSubmitted) -> _Attempt:
        if task.job in self._ended.get(task.framework, ()):
            raise Broken(Invariant.STARTED_TWICE, f"job {task.job} is launched after it ended")
        last = self._attempts.get((task.framework, task.job))
        if last and last.alive and last.number == task.attempt and len(last.launched) < last.parts:
            return last
        if last and (last.alive or task.attempt <= last.number):
            raise Broken(
                Invariant.STARTED_TWICE,
                f"attempt {task.attempt} of job {task.job} is launched, and attempt {last.number} "
                + ("is alive" if last.alive else "was given up"),
            )
        attempt = self._attempts[task.framework, task.job] = _Attempt(task, entry.duration is None)
        return attempt

    def _on_started(self, started: events.TaskStarted) -> None:
        if started.task not in self._tasks or started.task in self._starts:
            raise Broken(Invariant.STARTED_TWICE, f"task {started.task} starts again, or without a launch")
        task = self._tasks[started.task][0]
        if started.at + self._slack < task.submit:
            raise Broken(
                Invariant.BEFORE_SUBMISSION,
                f"job {task.job} starts at {started.at}, not due until {task.submit}",
            )
        if started.at < task.t or started.at + self._slack < self._host(task.host).ready:
            raise Broken(
                Invariant.TIME,
                f"task {task.task} starts at {started.at}, before its launch or its host's boot",
            )
        self._starts[task.task] = self._not_ahead(started)

    def _on_task_ended(self, ended: events.TaskEnded) -> None:
        if ended.task not in self._tasks:
            raise Broken(Invariant.FINISHED_TWICE, f"task {ended.task} ends again, or without a launch")
        task, attempt, amounts = self._tasks.pop(ended.task)
        start = self._starts.pop(task.task, None)
        if start is None and ended.state == "finished":
            raise Broken(Invariant.TIME, f"task {task.task} finishes before it has started")
        if self._not_ahead(ended) < (task.t if start is None else start):
            raise Broken(Invariant.TIME, f"task {task.task} ends at {ended.at}, before it began")
        attempt.finished += ended.state == "finished"
        if ended.state == "lost":
            self._lost_on.add(task.host)
        if host := self._hosts.get(task.host):
            host.give_back(amounts)

    def _not_ahead(self, event: events.TaskStarted | events.TaskEnded) -> float:
        if event.at > event.t + self._slack:
            raise Broken(
                Invariant.TIME, f"news of task {event.task} at {event.at} arrives earlier, at {event.t}"
            )
        return event.at

    def _on_attempt_ended(self, ended: events.AttemptEnded) -> None:
        attempt = self._attempts.get((ended.framework, ended.job))
        if attempt and attempt.number == ended.attempt:
            attempt.alive = False

    def _on_job_ended(self, ended: events.JobEnded) -> None:
        self.entry_of(ended.framework, ended.job)
        names = self._ended.setdefault(ended.framework, set())
        if ended.job in names:
            raise Broken(Invariant.FINISHED_TWICE, f"job {ended.job} ends again")
        names.add(ended.job)
        self._settle(ended.framework, ended.job, 1)
        attempt = self._attempts.pop((ended.framework, ended.job), None)
        if ended.state != "finished":
            return
        if attempt and not (attempt.alive and attempt.number == ended.attempt):
            raise Broken(
                Invariant.FINISHED_TWICE, f"job {ended.job} is finished by an attempt that was given up"
            )
        if not attempt or attempt.finished < attempt.parts:
            raise Broken(Invariant.MISSING_END, f"job {ended.job} is finished, but not all of its tasks are")

    def _on_run_ended(self, ended: events.RunEnded) -> None:
        self._run_ended, self.complete = True, ended.reason == "complete"
        if not self.complete:
            return
        for task, attempt, _ in self._tasks.values():
            if not attempt.endless:
                raise Broken(Invariant.MISSING_END, f"the run is complete, but task {task.task} never ended")
        open_jobs = self._unsettled.copy()
        for (framework, job), attempt in self._attempts.items():
            if attempt.alive and (not attempt.endless or attempt.finished) and framework not in self._removed:
                raise Broken(Invariant.MISSING_END, f"the run is complete, but job {job} never ended")
            open_jobs[framework] -= attempt.alive
        for framework, count in open_jobs.items():
            if count > 0 and framework not in self._removed:
                raise Broken(
                    Invariant.MISSING_END, f"the run is complete, but {framework} has jobs waiting: {count}"
                )
        if self._instances:
            raise Broken(
                Invariant.MISSING_END, f"the run is complete, but instance {min(self._instances)} never ended"
            )
