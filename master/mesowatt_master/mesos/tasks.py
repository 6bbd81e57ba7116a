"""The life of Mesos tasks, which follows from the master's trace lines.

The same handlers read the lines of a running master, and those of the trace after a restart. Then no framework has
a stream, so nothing is sent. Why a job was ended early is therefore told by the reason in its line.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from mesowatt_core import events
from mesowatt_core.messages.agent import KILL_GRACE_US
from mesowatt_core.messages.common import State
from mesowatt_core.units import micros, milli
from mesowatt_master.mesos import schema
from mesowatt_master.mesos.launches import grace_of
from mesowatt_master.mesos.records import Agent, ApiState, Framework, Status, Task
from mesowatt_master.mesos.resources import ALL_PORTS, DEFAULT_DISK, Holding, port_bits
from mesowatt_master.mesos.updates import Updates
from mesowatt_master.outside import GiveUp, Stop
from mesowatt_master.records import Presence

KILLED = "its framework killed it"
TORN_DOWN = "its framework was torn down"
NOT_BACK = "its framework did not come back"
_CUT_SHORT = "the master restarted during its launch"
_TOO_LONG = "it reached its max_completion_time"
_DISCONNECTED = "its agent disconnected, and its framework does not checkpoint"


class Tasks:
    def __init__(self, api: ApiState, updates: Updates) -> None:
        self._api = api
        self._updates = updates
        self._to_give_up: dict[Task, str] = {}  # their attempts have ended, and their jobs have not
        self._disconnected: dict[Agent, None] = {}  # these two: in this step
        self._returned: list[Task] = []
        self._unsubmitted: dict[tuple[str, str], events.MesosTask] = {}  # in a replay
        self.handlers: dict[type, Callable[[Any], None]] = {
            events.AgentRegistered: self._on_agent,
            events.AgentDisconnected: self._on_disconnected,
            events.AgentReturned: self._on_returned,
            events.AgentUnreachable: self._on_unreachable,
            events.InstanceEnded: self._on_instance_ended,
            events.MesosTask: lambda line: self._unsubmitted.update({(line.framework, line.job): line}),
            events.JobsSubmitted: self._on_submitted,
            events.MesosAcknowledged: self._on_acknowledged,
            events.TaskStarted: self._on_started,
            events.PreemptionRequested: self._on_preemption,
            events.TaskEnded: self._on_task_ended,
            events.AttemptEnded: self._on_attempt_ended,
            events.JobEnded: self._on_job_ended,
            events.LaunchRefused: self._on_refused,
        }

    def add(self, line: events.MesosTask) -> None:
        api = self._api
        by, agent = api.subscriptions[line.framework], api.agents[line.host]
        disk = 0 if agent.has_disk else milli(line.resources.get("disk", 0))
        extras = Holding(ports=port_bits(zip(line.ports, line.ports, strict=True)), disk=disk)
        task = Task(line, by.framework, by.role, agent, extras)
        api.tasks[line.task] = api.jobs[line.framework, line.job] = by.framework.tasks[task.id] = task
        agent.tasks[task] = None
        agent.spare -= extras

    def resume(self) -> None:
        """After the replay. The trace may stop between any two lines of a launch."""
        api = self._api
        api.awaited = {
            api.agents[name]
            for name, a in api.master.agents.items()
            if a.presence is not Presence.UNREACHABLE
        }
        for task in [each for each in api.tasks.values() if not each.ended]:
            if task.line.task not in api.master.attempts:
                self._drop(task, _CUT_SHORT)
            elif task.started:
                self._limit(task, task.statuses[0].at_us if task.statuses else api.now_us)
        self._disconnected, self._returned, self._unsubmitted = {}, [], {}

    def settle(self) -> None:
        """After a step's lines, since an agent may go and return in one."""
        api = self._api
        for task, reason in self._to_give_up.items():
            api.ask(GiveUp(task.line.framework, task.line.job, reason))
        self._to_give_up.clear()
        for task in self._returned:
            if not task.forgotten:
                self._updates.tell_state(task, "AGENT_REREGISTERED", "Unreachable agent re-registered")
                self._updates.send_next(task)
        for agent in self._disconnected:
            record = api.master.agents.get(agent.name)
            for task in agent.tasks if record and record.presence is Presence.DISCONNECTED else ():
                if not (task.framework.checkpoint or task.cause):
                    self.stop(task, _DISCONNECTED, KILL_GRACE_US)
        self._disconnected, self._returned = {}, []

    # Calls

    def on_kill(self, framework: Framework, call: schema.NamedTask) -> None:
        task = framework.tasks.get(call.task_id.value)
        if task is None or task.unreachable_us is not None:
            self._updates.reconcile(framework, call)
        elif call.agent_id is None or call.agent_id.value == task.agent.id:
            self.stop(task, KILLED, grace_of(call.kill_policy))

    def on_shutdown(self, framework: Framework, call: schema.ToExecutor) -> None:
        """A command's executor has its task's id."""
        if call.executor_id.value in framework.tasks:
            self.on_kill(framework, schema.NamedTask(call.executor_id, call.agent_id))

    def stop(self, task: Task, reason: str, grace_us: int | None = None) -> None:
        if not task.ended:
            self._api.ask(
                Stop(
                    task.line.task, reason, max(0, micros(task.line.grace) if grace_us is None else grace_us)
                )
            )

    # Lines about agents

    def _on_agent(self, line: events.AgentRegistered) -> None:
        api, has_disk = self._api, "disk" in line.resources
        agent = Agent(
            id=f"{api.first_master_id}-S{len(api.agents_by_id)}",
            name=line.host,
            spare=Holding(ports=ALL_PORTS, disk=0 if has_disk else DEFAULT_DISK),
            has_disk=has_disk,
            emulated=line.executor == "emulated",
        )
        api.agents[agent.name] = api.agents_by_id[agent.id] = agent

    def _on_disconnected(self, line: events.AgentDisconnected) -> None:
        self._disconnected[self._api.agents[line.host]] = None

    def _on_returned(self, line: events.AgentReturned) -> None:
        agent = self._api.agents[line.host]
        self._api.awaited.discard(agent)
        for task in () if line.restarted else agent.tasks:  # a restart's lines go on to end them
            if task.unreachable_us is not None:
                task.unreachable_us = None
                self._returned.append(task)

    def _on_unreachable(self, line: events.AgentUnreachable) -> None:
        agent = self._api.agents[line.host]
        for task in agent.tasks:
            task.unreachable_us = micros(line.t)
            if not task.forgotten:
                self._updates.tell_state(task, "AGENT_REMOVED", f"Agent {agent.name} is unreachable")
        self._tell_of_loss(agent)

    def _on_instance_ended(self, line: events.InstanceEnded) -> None:
        self._tell_of_loss(self._api.agents[line.host])

    def _tell_of_loss(self, agent: Agent) -> None:
        self._api.awaited.discard(agent)
        for framework in self._api.streams.values():
            self._api.send(framework, "FAILURE", {"agent_id": {"value": agent.id}})

    # Lines about tasks

    def _on_submitted(self, line: events.JobsSubmitted) -> None:
        """A task whose job never reached the trace never was."""
        if task := self._unsubmitted.pop((line.framework, line.name), None):
            self.add(task)

    def _on_started(self, line: events.TaskStarted) -> None:
        task = self._api.tasks.get(line.task)
        if task and not task.cause:
            task.started = True
            for state in ("TASK_STARTING", "TASK_RUNNING"):
                self._updates.queue(task, Status(state, micros(line.at)))
            if task.line.health_check:  # only an emulated task can have one, and it passes
                reason = "TASK_HEALTH_CHECK_STATUS_UPDATED"
                self._updates.queue(
                    task, Status("TASK_RUNNING", micros(line.at), reason=reason, healthy=True)
                )
            if not self._api.replaying:
                self._limit(task, micros(line.at))

    def _on_acknowledged(self, line: events.MesosAcknowledged) -> None:
        if (task := self._api.tasks.get(line.task)) and task.unacknowledged:
            self._updates.note_acknowledged(task)

    def _limit(self, task: Task, started_us: int) -> None:
        if (limit_s := task.line.max_completion_time) is not None:
            self._api.at(started_us + micros(limit_s), partial(self.stop, task, _TOO_LONG, 0))

    def _on_preemption(self, line: events.PreemptionRequested) -> None:
        if task := self._api.jobs.get((line.framework, line.job)):
            task.preempted = True

    def _on_attempt_ended(self, line: events.AttemptEnded) -> None:
        if task := self._api.jobs.get((line.framework, line.job)):
            self._to_give_up[task] = line.reason
            task.cause = task.cause or line.reason

    def _on_refused(self, line: events.LaunchRefused) -> None:
        """The translator has checked the launch already, so this is for a rule that only the master has."""
        if line.attempt and (task := self._api.jobs.get((line.framework, line.job))):
            self._drop(task, line.reason)

    def _drop(self, task: Task, reason: str) -> None:
        """For a launch that the master has no record of."""
        task.cause = reason
        self._on_task_ended(events.TaskEnded(self._api.t, task.line.task, self._api.t, State.DROPPED))
        self._to_give_up[task] = reason

    def _on_job_ended(self, line: events.JobEnded) -> None:
        task = self._api.jobs.pop((line.framework, line.job), None)
        if task is None:
            return
        self._to_give_up.pop(task, None)
        if line.reason == _CUT_SHORT and not task.ended:  # in a replay, the only sign of that
            self._drop(task, line.reason)
            del self._to_give_up[task]
        if task.ended or task.forgotten:
            return
        task.cause, framework = line.reason, task.framework
        if line.reason == _DISCONNECTED:
            task.state, message = "TASK_LOST", f"Agent {task.agent.name} disconnected"
            self._updates.from_master(
                framework, task.id, task.agent.id, task.state, "AGENT_DISCONNECTED", message
            )
            self._updates.forget(task)
        elif line.reason == KILLED and task.started and "TASK_KILLING_STATE" in framework.capabilities:
            self._updates.queue(task, Status("TASK_KILLING", micros(line.t)))

    def _on_task_ended(self, line: events.TaskEnded) -> None:
        task = self._api.tasks.get(line.task)
        if task is None:
            return
        task.ended = True
        del task.agent.tasks[task]
        task.agent.give_back(task.extras)
        told_lost = (
            task.unreachable_us is not None and task.framework.seen_as("TASK_UNREACHABLE") == "TASK_LOST"
        )
        if told_lost and line.state == State.LOST and not task.forgotten:
            task.state = "TASK_LOST"  # to say so again could make it launch a second replacement
        elif not task.forgotten:
            was_silent, task.unreachable_us = task.unreachable_us is not None, None
            if was_silent:
                self._updates.send_next(task)
            self._updates.queue(task, _last_status(task, line))
            return
        self._updates.forget(task)


def _last_status(task: Task, line: events.TaskEnded) -> Status:
    at_us = micros(line.at)
    if line.state == State.LOST:
        state = "TASK_GONE" if task.cause else "TASK_DROPPED"
        return Status(state, at_us, "SOURCE_AGENT", "RECONCILIATION", line.reason)
    if task.cause == _TOO_LONG:
        return Status("TASK_FAILED", at_us, reason="MAX_COMPLETION_TIME_REACHED", message="Task ran too long")
    if task.cause in (KILLED, TORN_DOWN, NOT_BACK):
        if task.started:
            return Status("TASK_KILLED", at_us, message="Command was killed")
        return Status(
            "TASK_KILLED", at_us, "SOURCE_AGENT", "TASK_KILLED_DURING_LAUNCH", "Killed before its start"
        )
    if line.state == State.FINISHED:
        return Status("TASK_FINISHED", at_us, message="Command exited with status 0")
    if line.state != State.FAILED:
        state = "TASK_GONE" if task.started else "TASK_DROPPED"
        if task.preempted:
            return Status(
                state, at_us, "SOURCE_AGENT", "CONTAINER_PREEMPTED", "Pre-empted to keep the budget"
            )
        return Status(state, at_us, "SOURCE_AGENT", message=task.cause or line.reason)
    if line.exit_status is None:
        return Status("TASK_FAILED", at_us, "SOURCE_AGENT", "CONTAINER_LAUNCH_FAILED", line.reason)
    return Status("TASK_FAILED", at_us, message=f"Command exited with status {line.exit_status}")
