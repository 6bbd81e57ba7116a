"""The life of attempts and their tasks, from launch to end.

An attempt is one try at a job, with a task on each of its agents. Its `Stage` changes like this:

    (accepted) -------------------------------------------------------------> HELD
    HELD       -- at once, with its group, or when the budget allows -------> DISPATCHED
    HELD       -- it is killed or lost, or the budget can never pay for it -> CANCELLED
    DISPATCHED -- all tasks finish, any does not, or it is killed or lost --> ENDED
    DISPATCHED -- it is pre-empted -----------------------------------------> STOPPING
    STOPPING   -- its last task has ended (see `preemption`) ---------------> ENDED

A task is STAGING until its agent reports it RUNNING. An attempt may end before its tasks do. They are then killed,
and hold their resources until the agent confirms that or is unreachable.

The tasks of an attempt share its one record, and go by their part numbers. Those that start or end together,
which is usually all, are handled together and get one line in the trace.

Finishing or failing ends the job too. After any other end, it is for the framework to try again or give up.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from mesowatt_core import events
from mesowatt_core.ids import first_task_id, parts_named
from mesowatt_core.messages.agent import KillTasks, TaskUpdate
from mesowatt_core.messages.common import FINISHED, LOST, RUNNING, Launch, State
from mesowatt_core.messages.scheduler import JobUpdate
from mesowatt_core.units import FOREVER_US, SECOND_US, micros
from mesowatt_core.wide import ranges_of
from mesowatt_master.allocator import Allocator
from mesowatt_master.aside import SetAside
from mesowatt_master.dispatch import Dispatcher, starting_together
from mesowatt_master.job_news import JobNews
from mesowatt_master.records import (
    DISPATCHED,
    ENDED,
    OVER,
    STOPPING,
    Attempt,
    FrameworkRecord,
    Link,
    Presence,
    Run,
    Stage,
    TaskRecord,
)
from mesowatt_master.state import MasterState
from mesowatt_master.trace.convert import launched_line, wide_line

_DROPPED = State.DROPPED
_ONLY_PART = (0,)


class Jobs(JobNews):
    def __init__(self, master: MasterState, allocator: Allocator) -> None:
        super().__init__(master)
        self.held_back: dict[Attempt, None] = {}  # launches that wait for the budget
        self.stopping: dict[Attempt, None] = {}
        self.dispatcher = Dispatcher(master, self.progress)
        self._grouped: list[Attempt] = []  # launches that wait for the rest of their Accept
        self.aside = SetAside(master, allocator)
        self._allocator = allocator
        self._budgeted = master.config.holds_launches
        self._tracks_vacated = self._budgeted or master.config.elastic is not None

    # Launching

    def launch(self, framework: FrameworkRecord, launch: Launch, runs: list[Run]) -> None:
        """The launch is valid, and its resources have been taken from offers."""
        master = self._master
        attempt = self.open_attempt(framework, launch, runs)
        task, agents = runs[0]
        if attempt.unended > 1:
            master.step.events.append(wide_line(master.t, attempt))
            self.add_tasks(attempt)
        else:
            master.step.events.append(launched_line(master, attempt))
            if task.cores or self._tracks_vacated:
                self.add_tasks(attempt)
            else:  # what that comes to for most jobs
                master.attempts[attempt.id] = agents[0].tasks[attempt.id] = attempt
                master.finite_tasks += task.duration_us != FOREVER_US
        if self._budgeted:
            self.held_back[attempt] = None
            self.progress.expect_start(attempt, None)
        elif launch.group:
            self._grouped.append(attempt)
        else:
            self.dispatcher.dispatch(attempt)

    def dispatch_groups(self) -> None:
        for members in starting_together(self._grouped):
            self.dispatcher.dispatch_together(members)
        self._grouped.clear()

    def open_attempt(self, framework: FrameworkRecord, launch: Launch, runs: list[Run]) -> Attempt:
        losses = framework.completed.reopen(launch.job) if launch.attempt > 1 else 0
        first_id = first_task_id(framework.escaped_name, launch.job, launch.attempt)
        agents = runs[0][1] if len(runs) == 1 else [agent for _, some in runs for agent in some]
        size, now_us = len(agents), self._master.now_us
        attempt = Attempt(first_id, framework, launch, runs, agents, now_us, losses, size, size, now_us)
        framework.live[launch.job] = attempt
        return attempt

    def add_tasks(self, attempt: Attempt) -> None:
        master, first_id = self._master, attempt.id
        master.attempts[first_id] = attempt
        if attempt.unended > 1:
            master.wide = True
        for task, agents in attempt.runs:
            if task.duration_us != FOREVER_US:
                master.finite_tasks += len(agents)
            for agent in agents:
                agent.tasks[first_id] = attempt
            if task.cores or self._tracks_vacated:
                for agent in agents:
                    agent.idle_until_us = None
                    agent.cores.update(task.cores)

    # News of tasks

    def on_update(self, link: Link, update: TaskUpdate) -> None:
        master, at_us = self._master, update.at_us
        starting, at = update.state is RUNNING, at_us / SECOND_US
        if at_us < master.due_us and not starting:
            master.due_us = at_us
        wide: Attempt | None = None  # neighbouring names of one attempt are gathered, to make one line
        parts: Sequence[int] = ()
        for name in update.tasks:
            attempt = master.attempts.get(name)
            if attempt is None or len(attempt.agents) > 1:
                first_id, named = parts_named(name)
                attempt = master.attempts.get(first_id)
                if attempt is None:
                    continue  # a repeat, or tasks that were given up
                if named.stop > len(attempt.agents):
                    named = range(named.start, len(attempt.agents))
                if attempt is not wide:
                    if wide is not None:
                        self._on_parts(wide, parts, link, update)
                    wide, parts = attempt, named
                elif type(parts) is range and parts.stop == named.start <= named.stop:
                    parts = range(parts.start, named.stop)
                elif type(parts) is list:
                    parts += named
                else:
                    parts = [*parts, *named]
                continue
            if wide is not None:
                self._on_parts(wide, parts, link, update)
                wide = None
            if (agent := attempt.agents[0]).link is not link:
                continue
            agent.reported_us = at_us
            if starting:
                if attempt.unstarted:
                    master.step.events.append(events.TaskStarted(master.t, name, at))
                    if at_us != attempt.started_us:
                        self.progress.expect_start(attempt, at_us)
                    if attempt.framework.info.omit_starts:
                        attempt.unstarted = 0
                    else:
                        self.start_tasks(attempt, _ONLY_PART, at_us)
            elif update.state is FINISHED and attempt.stage is DISPATCHED and not self._tracks_vacated:
                self._finish_alone(attempt, at, update)
            else:
                self._on_ended(attempt, _ONLY_PART, update)
        if wide is not None:
            self._on_parts(wide, parts, link, update)

    def _on_parts(self, attempt: Attempt, parts: Sequence[int], link: Link, update: TaskUpdate) -> None:
        act = self._on_started if update.state is RUNNING else self._on_ended
        act(attempt, _heard(attempt, parts, link, update.at_us), update)

    def _on_started(self, attempt: Attempt, parts: Sequence[int], update: TaskUpdate) -> None:
        if attempt.started:
            parts = [part for part in parts if part not in attempt.started]
        if parts and attempt.unstarted:
            t, at = self._master.t, update.at_us / SECOND_US
            self._master.step.events.append(
                events.TaskStarted(t, attempt.id, at)
                if len(attempt.agents) == 1
                else events.TasksStarted(t, attempt.id, ranges_of(parts), at)
            )
            self.start_tasks(attempt, parts, update.at_us)

    def _on_ended(self, attempt: Attempt, parts: Sequence[int], update: TaskUpdate) -> None:
        at = update.at_us / SECOND_US
        if update.state is not _DROPPED:
            self.end_tasks(attempt, parts, update.state, update.reason, at, update.exit_status)
            return
        for part in parts:
            if not (record := attempt.record(part)).ended:
                self.aside.on_failed_start(record.agent, update.reason)
                reason = f"{record.agent.name} could not start it: {update.reason}"
                self.end_tasks(attempt, (part,), _DROPPED, reason, at, update.exit_status)

    def _finish_alone(self, attempt: Attempt, at: float, update: TaskUpdate) -> None:
        """What `end_tasks` comes to for the commonest end, that of a job's only task, at half the cost."""
        master, framework, launch, task_id = self._master, attempt.framework, attempt.launch, attempt.id
        task, agents = attempt.runs[0]
        agent = agents[0]
        master.step.events += (
            events.TaskEnded(master.t, task_id, at, "finished", update.reason, update.exit_status),
            events.JobEnded(master.t, framework.name, launch.job, "finished", launch.attempt),
        )
        attempt.unended = agent.times_aside = 0
        del master.attempts[task_id], agent.tasks[task_id]
        if task.duration_us != FOREVER_US:
            master.finite_tasks -= 1
        if task.cores:
            agent.cores.difference_update(task.cores)
        self._allocator.recover(framework, agents, task.resources)
        self._updates[framework].append(self.close_attempt(attempt, FINISHED, ""))
        self.has_news = True

    def start_tasks(self, attempt: Attempt, parts: Sequence[int], at_us: int) -> None:
        if at_us != attempt.started_us and not (attempt.started and at_us < (attempt.started_us or 0)):
            self.progress.expect_start(attempt, at_us)  # that of the last of its tasks
        attempt.unstarted -= len(parts)
        if attempt.unstarted:
            attempt.started = attempt.started or set()
            attempt.started.update(parts)
        elif not attempt.framework.info.omit_starts:
            self._progressed.setdefault(attempt, [])
            self.has_news = True

    def end_task(self, record: TaskRecord, state: State, reason: str) -> None:
        """By the master's own decision. Ending one task may have ended another already."""
        if not record.ended:
            self.end_tasks(record.attempt, (record.part,), state, reason, self._master.t, None)

    def end_tasks(
        self,
        attempt: Attempt,
        parts: Sequence[int],
        state: State,
        reason: str,
        at: float,
        exit_status: int | None,
    ) -> None:
        if not parts:
            return
        master = self._master
        if state is not FINISHED and len(parts) > 1 and not attempt.over:
            # The first ends the attempt, and the trace tells that before the ends of the rest.
            self.end_tasks(attempt, parts[:1], state, reason, at, exit_status)
            parts = parts[1:]
        line = (
            events.TaskEnded(master.t, attempt.id, at, state, reason, exit_status)
            if len(attempt.agents) == 1
            else events.TasksEnded(master.t, attempt.id, ranges_of(parts), at, state, reason, exit_status)
        )
        master.step.events.append(line)
        self.remove_tasks(attempt, parts, state)
        if attempt.stage in OVER:
            return
        if state is not FINISHED and self.note_short_end(attempt, parts, line):
            self.end_for(attempt, line, attempt.agents[parts[0]].name)
        elif attempt.unended:
            self._progressed.setdefault(attempt, []).extend(parts)
        elif attempt.stage is not STOPPING:
            self.end_attempt(attempt, FINISHED)

    def note_short_end(
        self, attempt: Attempt, parts: Sequence[int], line: events.TaskEnded | events.TasksEnded
    ) -> bool:
        """Tasks ended without finishing. Returns whether that ends the attempt at once."""
        at_us, preemption = micros(line.at), attempt.preemption
        if line.state == LOST:
            at_us = min(self.progress.heard_until_us(attempt.agents[part]) for part in parts)
        # A real command's grace is for saving its work, and a lost task may have been killed unheard.
        if preemption and (line.state == LOST or line.exit_status is not None):
            at_us = min(at_us, preemption.at_us)
        self.progress.note_stop(attempt, at_us)
        # One of a victim's several commands may fail because another was killed first.
        return preemption is None or (line.state == State.FAILED and len(attempt.agents) == 1)

    def remove_tasks(self, attempt: Attempt, parts: Sequence[int], state: State) -> None:
        master, first_id, runs = self._master, attempt.id, attempt.runs
        if len(parts) < len(attempt.agents) or (
            self._budgeted and len(parts) > 1
        ):  # a budget heeds their order
            runs = [(attempt.task(part), [attempt.agents[part]]) for part in parts]
        attempt.unended -= len(parts)
        if not attempt.unended:
            del master.attempts[first_id]
        if state is LOST:
            master.abandoned |= {record.id: record.agent.name for record in map(attempt.record, parts)}
        for task, agents in runs:
            if task.duration_us != FOREVER_US:
                master.finite_tasks -= len(agents)
            for agent in agents:
                del agent.tasks[first_id]
            if self.aside.ever and state is FINISHED:
                for agent in agents:
                    agent.times_aside = 0
            if task.cores or self._tracks_vacated:
                for agent in agents:
                    agent.cores.difference_update(task.cores)
                    if self._budgeted and attempt.dispatched:
                        agent.load.remove(task.watts, task.resources)
                    self.vacated[agent] = None
            self._allocator.recover(attempt.framework, agents, task.resources)
        self.has_news = True

    # Ends of attempts

    def end_for(self, attempt: Attempt, ended: events.TaskEnded | events.TasksEnded, host: str) -> None:
        """One task did not finish, so the whole attempt cannot."""
        if ended.state == State.FAILED:
            cause = ended.reason or f"exit status {ended.exit_status}"
            self.end_attempt(attempt, State.FAILED, f"its task on {host} failed: {cause}")
        else:
            state = State.DROPPED if ended.state == State.DROPPED else LOST
            self.end_attempt(attempt, state, ended.reason or f"its task on {host} was {ended.state}")

    def end_attempt(self, attempt: Attempt, state: State, reason: str = "", by: str = "") -> None:
        master, framework, launch = self._master, attempt.framework, attempt.launch
        if state is LOST and attempt.stage is STOPPING:
            return  # it is ending already, and must not use a retry
        if state is FINISHED or state is State.FAILED:
            ended = events.JobEnded(master.t, framework.name, launch.job, state, launch.attempt, reason)
            master.step.events.append(ended)
            self.report(framework, self.close_attempt(attempt, state, reason))
        else:
            # A job is unplaced only once its framework has said so.
            recorded = State.DROPPED if state is State.UNPLACED else state
            over = events.AttemptEnded(
                master.t, framework.name, launch.job, recorded, reason, launch.attempt, by
            )
            self.progress.account(attempt, over)
            master.step.events.append(over)
            self.report(framework, replace(self.close_as_traced(attempt, over), state=state))
        if self.held_back:
            self.held_back.pop(attempt, None)
        if attempt.unended:
            self.kill_tasks(list(attempt.task_records()))

    def close_as_traced(self, attempt: Attempt, line: events.AttemptEnded | events.JobEnded) -> JobUpdate:
        update = self.close_attempt(attempt, State(line.state), line.reason)
        if isinstance(line, events.AttemptEnded) and line.work is not None:
            attempt.framework.completed.save(line.job, line.done, micros(line.kept))
            update.done = line.done
        return update

    def close_attempt(self, attempt: Attempt, state: State, reason: str) -> JobUpdate:
        attempt.stage = ENDED if attempt.stage is DISPATCHED or attempt.dispatched else Stage.CANCELLED
        if self.stopping:
            self.stopping.pop(attempt, None)
        framework, launch = attempt.framework, attempt.launch
        del framework.live[launch.job]
        update = JobUpdate(
            launch.job,
            launch.attempt,
            state,
            reason,
            (),
            attempt.losses,
            attempt.launched_us,
            self._master.now_us,
        )
        if state is FINISHED:
            framework.finished += 1
        else:
            update.losses += state is LOST
            framework.failed += state is State.FAILED
        framework.completed.add(update)
        return update

    def kill_tasks(self, records: Iterable[TaskRecord]) -> None:
        """For an agent that is only disconnected, this is done again when it returns or becomes unreachable."""
        by_link: dict[tuple[Link, int], list[str]] = {}  # and by grace
        for record in records:
            agent = record.agent
            if not record.attempt.dispatched:
                self.end_task(record, State.DROPPED, "it was still waiting for the power budget")
            elif agent.link:
                by_link.setdefault((agent.link, record.attempt.grace_us), []).append(record.id)
            elif agent.presence is Presence.UNREACHABLE:
                self.end_task(record, LOST, f"agent {agent.spec.name} is unreachable")
        for (link, grace_us), task_ids in by_link.items():
            self._master.step.send(link.peer, KillTasks(task_ids, grace_us))


def _heard(attempt: Attempt, parts: Sequence[int], link: Link, at_us: int) -> Sequence[int]:
    """Notes that the group has spoken of these parts. Returns those that are its own and have not ended."""
    agents, first_id, heard = attempt.agents, attempt.id, []
    if type(parts) is range and attempt.unended == len(agents):  # nearly always all of them are
        for agent in agents[parts.start : parts.stop]:
            if agent.link is not link:
                break
            agent.reported_us = at_us
        else:
            return parts
    for part in dict.fromkeys(parts):
        agent = agents[part]
        if agent.link is link and first_id in agent.tasks:
            agent.reported_us = at_us
            heard.append(part)
    return heard
