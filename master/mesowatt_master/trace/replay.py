"""Rebuilds the master's records from its trace, after a restart.

The trace may stop at any line, even between two that one step wrote, so loose ends are tied at the end.
"""

import math
from collections.abc import Iterable, Sequence
from functools import singledispatchmethod

from msgspec.structs import replace

from mesowatt_core import events
from mesowatt_core.errors import InputError
from mesowatt_core.ids import parts_named
from mesowatt_core.messages.common import Launch, State
from mesowatt_core.messages.scheduler import Subscribe
from mesowatt_core.progress import Progress
from mesowatt_core.units import SECOND_US, micros, milli
from mesowatt_core.version import FORMAT_VERSION
from mesowatt_core.wide import numbers_in, powers_in
from mesowatt_master.agents import AgentRegistry
from mesowatt_master.calls import note_given_up, note_unplaced
from mesowatt_master.frameworks import FrameworkRegistry
from mesowatt_master.instances import Instances
from mesowatt_master.jobs import Jobs
from mesowatt_master.power import draws
from mesowatt_master.power.caps import set_bound
from mesowatt_master.preemption import note_request
from mesowatt_master.progress import WHOLE
from mesowatt_master.records import (
    DISPATCHED,
    OVER,
    AgentRecord,
    Attempt,
    FrameworkRecord,
    Presence,
    Run,
    Standing,
)
from mesowatt_master.state import MasterState
from mesowatt_master.trace.convert import agent_from, task_from


class Replay:
    def __init__(
        self,
        master: MasterState,
        jobs: Jobs,
        agent_registry: AgentRegistry,
        framework_registry: FrameworkRegistry,
        instances: Instances,
    ) -> None:
        self._master = master
        self._jobs = jobs
        self._agent_registry = agent_registry
        self._framework_registry = framework_registry
        self._instances = instances
        self._launched_us: dict[AgentRecord, int] = {}  # of the instances that are alive
        self._unconfirmed: dict[AgentRecord, list[int]] = {}  # caps that were asked for and may be in force
        self._in_force: dict[AgentRecord, int] = {}  # the caps that measured agents last confirmed
        self._agents: list[AgentRecord] = []  # by number, with the instances that have ended
        # Attempts with a task that did not finish, and its host, until the attempt's own end is read.
        self._doomed: dict[Attempt, tuple[events.TaskEnded | events.TasksEnded, str]] = {}
        self._away_since_us: dict[AgentRecord, int] = {}
        self._measured: set[str] = set()
        # The entries that have checkpoints or a group, by framework, name and whether they are numbered:
        self._entries: dict[tuple[str, str, bool], events.JobsSubmitted] = {}
        self.last_line_us = 0

    def read(self, journal: Iterable[events.Event]) -> None:
        for line in journal:
            self._master.set_time(micros(line.t))
            self._master.serial += 1  # so that no command's serial is one that an agent has already echoed
            self._apply(line)
            self.last_line_us = self._master.now_us
        self._jobs.flush()

    def resume(self) -> None:
        """The restarted master's first step: nobody is connected, and all get the usual time to return."""
        master = self._master
        master.step.events.append(events.MasterRestarted(master.t))
        for agent in [
            a for a in master.agents.values() if a.spec.instance_type and a not in self._launched_us
        ]:
            # Its launch was cut short, so it never came to be.
            agent.last_heard_us = self.last_line_us
            draws.estimate(master, agent)
            self._agent_registry.remove(agent)
        self._agent_registry.await_return(list(master.agents.values()), master.now_us)
        for agent in master.agents.values():
            agent.last_heard_us = self._away_since_us.get(agent, self.last_line_us)
            set_bound(master, agent, max([self._in_force.get(agent, 0), *self._unconfirmed.get(agent, ())]))
        for agent, launched_us in self._launched_us.items():
            self._instances.adopt(agent, launched_us)
        self._framework_registry.update_sharing()
        for framework in master.frameworks.values():
            self._framework_registry.await_return(framework, master.now_us)
            for attempt in list(framework.live.values()):
                if attempt in self._doomed:
                    self._jobs.end_for(attempt, *self._doomed[attempt])
                elif not (attempt.unended or attempt.preemption):
                    self._jobs.end_attempt(attempt, State.FINISHED)

    @singledispatchmethod
    def _apply(self, line: events.Event) -> None:
        """Most lines leave nothing that a new master needs."""

    @_apply.register
    def _(self, line: events.RunStarted) -> None:
        if line.format_version < FORMAT_VERSION:
            raise InputError(
                f"that run's trace has format {line.format_version}, and this Mesowatt continues only format"
                f" {FORMAT_VERSION}; finish it with the Mesowatt that began it, or start a new run"
            )
        self._master.started = True

    @_apply.register
    def _(self, line: events.RunEnded) -> None:
        raise InputError(f"that run has ended ({line.reason}), so it cannot be continued")

    @_apply.register
    def _(self, line: events.MasterRestarted) -> None:
        for agent in self._master.agents.values():  # that master may never have heard them
            self._away_since_us.setdefault(agent, self.last_line_us)

    @_apply.register
    def _(self, line: events.RunWarning) -> None:
        self._master.warnings[line.message] = None

    @_apply.register
    def _(self, line: events.AgentRegistered) -> None:
        agent = self._agent_registry.add(agent_from(line), None)
        self._agents.append(agent)
        if line.power == "modelled":
            agent.watts = agent.spec.idle_watts
        elif line.power == "measured":
            self._measured.add(line.host)
        if line.executor != "emulated":
            self._jobs.progress.real.add(line.host)
        if line.instance_type:
            self._instances.launched = int(line.host.rpartition("-")[2])

    @_apply.register
    def _(self, line: events.AgentDisconnected) -> None:
        self._away_since_us[self._master.agents[line.host]] = self._master.now_us

    @_apply.register
    def _(self, line: events.AgentUnreachable) -> None:
        self._agent_registry.set_presence(self._master.agents[line.host], Presence.UNREACHABLE)

    @_apply.register
    def _(self, line: events.AgentReturned) -> None:
        agent = self._master.agents[line.host]
        agent.last_heard_us = self._away_since_us.pop(agent, agent.last_heard_us)
        for record in agent.task_records() if line.restarted else ():
            if record.state is State.RUNNING:  # it is gone, though the trace may stop before it says so
                self._jobs.progress.note_stop(record.attempt, agent.last_heard_us)
        self._agent_registry.set_presence(agent, Presence.DISCONNECTED)  # from this master

    @_apply.register
    def _(self, line: events.AgentSetAside) -> None:
        self._jobs.aside.keep_until(self._master.agents[line.host], micros(line.until))

    @_apply.register
    def _(self, line: events.InstanceLaunched) -> None:
        agent = self._master.agents[line.host]
        agent.spec = replace(agent.spec, spot=line.spot)
        agent.ready_us = micros(line.ready)
        self._launched_us[agent] = self._master.now_us

    @_apply.register
    def _(self, line: events.InstanceEnded) -> None:
        agent = self._master.agents[line.host]
        del self._launched_us[agent]
        self._agent_registry.remove(agent)

    @_apply.register
    def _(self, line: events.Power) -> None:
        agent = self._master.agents[line.host]
        agent.watts = None if line.lost else milli(line.watts)
        agent.drawn_us, agent.asleep = micros(line.at), line.asleep
        if line.host in self._measured and not line.lost:
            draws.note_reading(agent, milli(line.watts))
        agent.reported_us = max(agent.reported_us, agent.drawn_us)

    @_apply.register
    def _(self, line: events.PowersChanged) -> None:
        for each in powers_in(line, [agent.name for agent in self._agents]):
            self._apply(each)

    @_apply.register
    def _(self, line: events.CapsRequested) -> None:
        for host, watts in line.caps.items():
            agent = self._master.agents[host]
            agent.cap_watts = milli(watts)
            self._unconfirmed.setdefault(agent, []).append(agent.cap_watts)

    @_apply.register
    def _(self, line: events.CapApplied) -> None:
        agent = self._master.agents[line.host]
        agent.capped_us = micros(line.at)
        caps = self._unconfirmed.get(agent, [])
        if (
            asked := milli(line.watts if line.requested is None else line.requested)
        ) in caps and not line.lapsed:
            del caps[: caps.index(asked)]
        if line.host in self._measured:  # hardware may hold a higher limit than it was given
            self._in_force[agent] = milli(line.watts)

    @_apply.register
    def _(self, line: events.FrameworkRegistered) -> None:
        info = Subscribe(line.framework, line.policy, line.role, line.weight, fingerprint=line.fingerprint)
        self._master.frameworks[line.framework] = FrameworkRecord(line.framework, info, self._master.now_us)

    @_apply.register
    def _(self, line: events.FrameworkEnded) -> None:
        self._master.frameworks[line.framework].standing = Standing[line.reason.upper()]

    @_apply.register
    def _(self, line: events.PolicySwitched | events.PolicyFigures) -> None:
        self._master.frameworks[line.framework].last_remark = (micros(line.at), math.inf)

    @_apply.register
    def _(self, line: events.JobsSubmitted) -> None:
        framework = self._master.frameworks[line.framework]
        framework.entries.add(line.name)
        framework.submitted += line.count
        if line.checkpoint is not None or line.group:
            self._entries[line.framework, line.name, line.numbered] = line

    @_apply.register
    def _(self, line: events.JobsReleased) -> None:
        self._master.frameworks[line.framework].released.add(line.name)

    @_apply.register
    def _(self, line: events.LimitSet) -> None:
        self._master.frameworks[line.framework].limits.add(line.name)

    @_apply.register
    def _(self, line: events.JobsUnplaced) -> None:
        note_unplaced(self._master.frameworks[line.framework], line)

    @_apply.register
    def _(self, line: events.TaskLaunched) -> None:
        agents = [self._master.agents[line.host]]
        self._launch(line, [(task_from(line, agents), agents)])

    @_apply.register
    def _(self, line: events.TasksLaunched) -> None:
        runs = []
        for run in line.runs:
            agents = [
                self._agents[each] for each in numbers_in(run.agent_ranges, len(self._agents), "agents")
            ]
            runs.append((task_from(run, agents), agents))
        self._launch(line, runs)

    def _launch(self, line: events.TaskLaunched | events.TasksLaunched, runs: list[Run]) -> None:
        launch = Launch(line.job, line.kind, [task for task, _ in runs], line.attempt, micros(line.submit))
        if entry := self._entries.get((line.framework, line.job, False)) or self._entries.get(
            (line.framework, line.job.rpartition("-")[0], True)
        ):
            launch.group = entry.group
            launch.checkpoint_us = None if entry.checkpoint is None else micros(entry.checkpoint)
        attempt = self._jobs.open_attempt(self._master.frameworks[line.framework], launch, runs)
        attempt.stage = DISPATCHED  # an agent that never got it will say so
        self._jobs.add_tasks(attempt)
        for task, agents in runs:
            for agent in agents:
                agent.free -= task.resources
                if self._master.config.holds_launches:
                    agent.load.add(task.watts, task.resources)

    @_apply.register
    def _(self, line: events.TaskStarted | events.TasksStarted) -> None:
        attempt = self._master.attempts[line.task]
        parts = _parts_in(line, attempt)
        for part in parts:
            attempt.agents[part].reported_us = micros(line.at)
        self._jobs.start_tasks(attempt, parts, micros(line.at))

    @_apply.register
    def _(self, line: events.SpeedChanged) -> None:
        first_id, parts = parts_named(line.task)
        if attempt := self._master.attempts.get(first_id):
            progress = Progress(line.work_left * SECOND_US, line.speed, micros(line.at))
            self._jobs.progress.note(attempt, WHOLE if line.whole else parts[0], progress)

    @_apply.register
    def _(self, line: events.PreemptionRequested) -> None:
        attempt = self._master.frameworks[line.framework].live[line.job]
        note_request(self._jobs, attempt, line.by, self._master.now_us)

    @_apply.register
    def _(self, line: events.TaskEnded | events.TasksEnded) -> None:
        attempt = self._master.attempts[line.task]
        parts = _parts_in(line, attempt)
        self._jobs.remove_tasks(attempt, parts, State(line.state))
        if line.state == State.FINISHED:
            for part in parts:
                attempt.agents[part].reported_us = micros(line.at)
        elif attempt.stage not in OVER:
            agent = attempt.agents[parts[0]]
            if line.state == State.LOST and not (agent.spec.spot and agent not in self._away_since_us):
                self._jobs.progress.note_stop(attempt, self._away_since_us.get(agent, agent.last_heard_us))
            if self._jobs.note_short_end(attempt, parts, line):
                self._doomed.setdefault(attempt, (line, agent.name))

    @_apply.register
    def _(self, line: events.AttemptEnded | events.JobEnded) -> None:
        framework = self._master.frameworks[line.framework]
        if attempt := framework.live.get(line.job):
            self._jobs.close_as_traced(attempt, line)
            self._jobs.flush()  # nobody is listening; this keeps the news from piling up
            self._doomed.pop(attempt, None)
        elif isinstance(line, events.JobEnded):
            note_given_up(framework, line)


def _parts_in(line: events.Event, attempt: Attempt) -> Sequence[int]:
    if isinstance(line, events.TasksStarted | events.TasksEnded):
        return numbers_in(line.part_ranges, len(attempt.agents), "parts")
    return (0,)
