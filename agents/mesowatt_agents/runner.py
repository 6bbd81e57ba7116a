"""Runs the tasks of a group's agents, and notes in a report what they do and draw.

A task's `TaskStage` changes like this:

    (RunJob) ---------------------------------------------------> STAGED
    STAGED   -- all of its job's agents are up; emulated -------> STARTED
    STAGED   -- the same, with a real command ------------------> SPAWNING
    SPAWNING -- Spawned ----------------------------------------> STARTED
    any      -- its work is done, Exited, or it is killed ------> ENDED

An emulated task is an amount of work and a timer for its end. Its speed depends on the agent's cap and on the
other tasks there, so any change marks the agent *unsettled*. `settle` then moves the timers and reports the draw,
once for all the changes of an instant. A real task ends only when the driver says that its process has exited,
even if it was killed.

A wide job comes as *runs* of equal tasks. An emulated run is one `Running`, with one name in the report and one
timer, or its gang's. It is split into tasks only when they may part ways: some are killed, lose their instance or,
outside a gang, are slowed. Real commands are split from the start, and so is everything once there are caps,
since each agent then has a speed of its own, and a budget is shared out in the order that tasks end.
"""

from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter

from mesowatt_agents.follower import Follower
from mesowatt_agents.gang import Gang
from mesowatt_agents.node import SPAWNING, STAGED, STARTED, Node, Running, unlike_the_last
from mesowatt_agents.phases import Phases
from mesowatt_agents.timers import Timers
from mesowatt_core.cluster import AgentSpec
from mesowatt_core.ids import parts_named, task_ids
from mesowatt_core.machine import LOCAL, Step
from mesowatt_core.messages import agent as wire
from mesowatt_core.messages.common import FINISHED, RUNNING, State
from mesowatt_core.messages.local import (
    CapsInForce,
    Exited,
    MeterReading,
    Spawn,
    Spawned,
)
from mesowatt_core.units import SECOND_US

_FEW = 3  # unsettled agents, among which it does not pay to look for equal ones

_more_hosts_of = attrgetter("more_hosts")


class TaskRunner:
    def __init__(
        self,
        agents: Sequence[AgentSpec],
        emulated: bool,
        measured: bool,
        log_tasks: bool,
        send_pace: Callable[[Gang], None],
    ) -> None:
        self.nodes = {spec.name: Node(spec, measured) for spec in agents}
        self.tasks: dict[str, Running] = {}  # those that have not ended, by id; a run has its first task's
        self.timers = Timers()
        self.unsettled: dict[Node, None] = {}
        self.changed: dict[str, None] | None = None  # a sampler may set this, to learn of changes by name
        self.report = wire.AgentReport()  # what the master has yet to be told
        self.last_serial = 0  # of the commands on this stream, so that a repeat is ignored
        self.now_us = 0
        self.step = Step()
        self._emulated = emulated
        # No agent sleeps or boots, and a start needs no process and no line in the log.
        self._starts_at_once = emulated and not log_tasks and all(a.sleep_after_us is None for a in agents)
        self._capped = False  # it has been sent caps
        self._measured = measured
        self._log_tasks = log_tasks
        self._send_pace = send_pace
        self.changed_gangs: dict[Gang, None] = {}
        self._runs: dict[Running, None] = {}  # those of `tasks` that stand for several
        self.follower = Follower(self.tasks, self.timers, self.unsettled, emulated)

    @property
    def unfinished(self) -> list[str]:
        """The id of every task that has not ended."""
        return [task_id for running in self.tasks.values() for task_id in task_ids(running.name)]

    def start_metering(self, since_us: int) -> None:
        for node in self.nodes.values():
            node.idle_since(since_us)
            self.unsettled[node] = None

    # Time

    def advance(self, now_us: int) -> None:
        """Play out what was due, each at its own time, so that a late driver changes no duration."""
        times_us = self.timers.times_us
        while times_us and times_us[0] <= now_us:
            due_us = self.now_us = times_us[0]
            finished: list[str] = []
            for subject in self.timers.pop():
                if subject.due_us != due_us:
                    continue
                if type(subject) is Running and subject.stage is STARTED:  # first, as the commonest
                    self._stop(subject, FINISHED)
                    finished.append(subject.name)
                elif type(subject) is Phases:
                    subject.next(self.unsettled)
                    subject.retime(due_us, self.timers)
                elif isinstance(subject, Gang):
                    for task_id in list(subject.tasks):
                        running = self.tasks[task_id]
                        self._stop(running, FINISHED)
                        finished.append(running.name)
                elif not isinstance(subject, Running):
                    assert isinstance(subject, Node)
                    self._on_node_timer(subject)
                else:
                    self._tell(finished, FINISHED)
                    finished = []
                    self._begin(subject)
            self._tell(finished, FINISHED)
            self.settle()

    def settle(self) -> None:
        """Work out speeds, ends, sleep and draw for the agents on which something changed."""
        now_us, split = self.now_us, self._split if self._runs else None
        nodes: Iterable[Node] = self.unsettled
        if len(self.unsettled) > _FEW and not self._capped and self.changed is None:
            nodes = unlike_the_last(nodes, now_us, self.report.power)
        for node in nodes:
            demand = node.load.demand(node.spec) if node.modelled else 0
            if self._emulated:
                node.retime(now_us, demand, self.timers, split)
            else:
                node.fresh.clear()
            sleep_after_us = node.spec.sleep_after_us
            if sleep_after_us is not None and not (node.tasks or node.staged or node.asleep or node.due_us):
                self.timers.add(node, max(now_us, node.ready_us) + sleep_after_us)
            if node.modelled and (change := node.modelled_change(now_us, demand)):
                self.report.power.append(change)
                if node.cap_watts is not None and (watts := node.least_cap(demand)) != node.cap_watts:
                    self.report.caps.append(node.hold_cap(now_us, watts))
            if self.changed is not None:
                self.changed[node.spec.name] = None
        if self.follower.phases:
            self.follower.follow_phases(now_us, self.report)
        if self._capped:
            self.follower.follow_demands(self.report)
        self.unsettled.clear()
        if self.changed_gangs:
            for gang in self.changed_gangs:
                if gang.retime(now_us, self.timers):
                    self._send_pace(gang)
            self.changed_gangs.clear()
        if self.timers.moved:
            self.follower.follow_speeds(now_us, self.report)

    def _on_node_timer(self, node: Node) -> None:
        node.due_us = None
        idle = not (node.tasks or node.staged)
        sleep_after_us = node.spec.sleep_after_us
        node.asleep = idle and sleep_after_us is not None and self.now_us >= node.ready_us + sleep_after_us
        self.unsettled[node] = None

    # Tasks

    def on_run_job(self, job: wire.RunJob) -> None:
        if job.serial <= self.last_serial:
            return
        self.last_serial = job.serial
        lone = job.gang_duration_us is None and not any(map(_more_hosts_of, job.tasks))
        all_ready = self._starts_at_once and not job.not_before_us
        if lone and all_ready:
            self._start_lone_tasks(job)
            return
        now_us, gang, arrived = self.now_us, None, []
        if job.gang_duration_us is not None and self._emulated:  # real commands keep pace by themselves
            gang = Gang(job.gang_duration_us, job.spread, self.changed_gangs)
            gang.followed = job.tracked or bool(job.tasks[0].phases)
        ready_us = job.not_before_us  # a job's tasks start together, once all its agents have booted or woken
        for index, task in enumerate(job.tasks):
            nodes = [self.nodes[task.host]]
            if task.more_hosts:
                nodes += map(self.nodes.__getitem__, task.more_hosts)
            alone = gang is None and not task.more_hosts
            for node in () if all_ready else nodes:
                if alone or node.sensitive:
                    self.unsettled[node] = node.due_us = None
                    if node.asleep:
                        node.asleep, node.ready_us = False, now_us + node.spec.wake_time_us
                if node.ready_us > ready_us:
                    ready_us = node.ready_us
            name = job.task_ids[index]
            if not task.more_hosts or (self._emulated and not self._capped):
                arrived.append(Running(name, task, job, nodes, gang))
            else:
                apart = zip(task_ids(name), task.apart(), nodes, strict=True)
                arrived += [Running(task_id, one, job, [node], gang) for task_id, one, node in apart]
        at_once = self._emulated and ready_us <= now_us
        for running in arrived:
            self.tasks[running.id] = running
            if running.task.more_hosts:
                self._runs[running] = None
            if at_once:
                self._start(running)
            else:
                self._stage(running, ready_us)
        if at_once:
            self._tell(job.task_ids[:], RUNNING)

    def _start_lone_tasks(self, job: wire.RunJob) -> None:
        """What `on_run_job` comes to for most commands, at half the cost."""
        for name, task in zip(job.task_ids, job.tasks):  # noqa: B905 - the keyword costs as much as the loop
            running = self.tasks[name] = Running(name, task, job, [self.nodes[task.host]], None)
            running.start(self.unsettled, True)
            if task.phases:
                self.follower.start_phases(running)
        self._tell(job.task_ids[:], RUNNING)

    def _split(self, run: Running) -> None:
        del self._runs[run]
        pieces = run.apart(self.timers)
        self.tasks |= {piece.id: piece for piece in pieces}
        self.follower.split(run, pieces, self.now_us)

    def on_set_progress(self, told: wire.SetProgress) -> None:
        running = self.tasks.get(told.task)
        if running and running.gang and running.gang.tasks:
            running.gang.follow(told.progress, self.now_us, self.timers)
            self.follower.retime_phases(running.gang, self.now_us)

    def _stage(self, running: Running, ready_us: int) -> None:
        for node in running.nodes:
            node.staged[running.id] = running
            self.unsettled[node] = None
        if ready_us > self.now_us:
            self.timers.add(running, ready_us)
        else:
            self._begin(running)

    def _begin(self, running: Running) -> None:
        running.due_us = None
        if self._emulated:
            running.unstage(self.unsettled)
            self._start(running)
            self._tell([running.name], RUNNING)
        else:
            running.stage = SPAWNING
            job = running.job
            self.step.send(LOCAL, Spawn(running.id, running.task, job.image, job.cmd, job.kept_us))

    def _start(self, running: Running) -> None:
        # A wide job is at full speed until an agent of it is settled. A lone task, or any under caps, waits for that.
        gang = running.gang
        waits = not running.task.more_hosts and (gang is None or self._capped)
        running.start(self.unsettled, waits or self.changed is not None)
        if running.task.phases:
            self.follower.start_phases(running)
        if not waits:
            if gang is None:
                running.run_at(1.0, self.now_us, self.timers)
            else:
                gang.join(running.id, len(running.nodes))
        if self._log_tasks:
            self._log(running, RUNNING)

    def _stop(self, running: Running, state: State | None) -> None:
        """Without a state, it has gone with its instance and is not logged."""
        del self.tasks[running.id]
        if running.task.more_hosts:
            del self._runs[running]
        if running.task.phases:
            self.follower.stop_phases(running)
        running.stop(self.unsettled, self.changed is not None)
        if self._log_tasks and state is not None:
            self._log(running, state)

    def _log(self, running: Running, state: State) -> None:
        t = self.now_us / SECOND_US
        for task_id, node in zip(task_ids(running.name), running.nodes, strict=True):
            self.step.log("info", f"task {state}", t=t, task=task_id, host=node.spec.name)

    def _end(self, running: Running, state: State, reason: str = "", exit_status: int | None = None) -> None:
        self._stop(running, state)
        self._tell([running.name], state, reason, exit_status)

    def _tell(self, names: list[str], state: State, reason: str = "", exit_status: int | None = None) -> None:
        """Add to the report, joining the last update if only the tasks differ."""
        updates = self.report.updates
        if (
            updates
            and (last := updates[-1]).state is state
            and last.at_us == self.now_us
            and last.reason == reason
            and last.exit_status == exit_status
        ):
            last.tasks += names
        elif names:
            updates.append(wire.TaskUpdate(names, state, self.now_us, reason, exit_status))

    def on_kill(self, kill: wire.KillTasks) -> None:
        attempts = {parts_named(task_id)[0] for task_id in kill.task_ids} if self._runs else ()
        for run in [run for run in self._runs if parts_named(run.id)[0] in attempts]:
            self._split(run)
        processes = []
        for running in filter(None, map(self.tasks.get, kill.task_ids)):
            if self._emulated or running.stage is STAGED:
                self._end(running, State.KILLED, "" if running.stage is STARTED else "killed during launch")
            else:
                running.kill_sent = True
                processes.append(running.id)
        if processes:
            self.step.send(LOCAL, wire.KillTasks(processes, kill.grace_us))

    def on_spawned(self, spawned: Spawned) -> None:
        if running := self.tasks.get(spawned.task_id):
            running.unstage(self.unsettled)
            self._start(running)
            self._tell([running.id], RUNNING)

    def on_exited(self, exited: Exited) -> None:
        if running := self.tasks.get(exited.task_id):
            state = (
                State.DROPPED if exited.hosts_fault else State.FAILED if exited.exit_status != 0 else FINISHED
            )
            self._end(
                running, State.KILLED if running.kill_sent else state, exited.reason, exited.exit_status
            )

    # Power and instances

    def on_set_caps(self, caps: wire.SetCaps) -> None:
        if caps.serial <= self.last_serial:
            return
        self.last_serial, self._capped = caps.serial, True
        for host, watts in caps.watts.items():
            node = self.nodes[host]
            node.set_cap(watts, caps.serial)
            self.unsettled[node] = None
            if not self._measured:
                self.report.caps.append(
                    node.hold_cap(self.now_us, node.least_cap(node.load.demand(node.spec)))
                )
        if self._measured:
            self.step.send(LOCAL, caps)

    def on_caps_in_force(self, caps: CapsInForce) -> None:
        for host, watts in caps.watts.items():
            if (node := self.nodes[host]).cap_serial == caps.serial:
                self.report.caps.append(node.hold_cap(self.now_us, watts))

    def on_meter_reading(self, reading: MeterReading) -> None:
        if change := self.nodes[reading.host].measured_change(self.now_us, reading.energy_j):
            self.report.power.append(change)

    def on_add_instance(self, added: wire.AddInstance) -> None:
        self._starts_at_once = False
        if added.agent.name not in self.nodes:
            node = self.nodes[added.agent.name] = Node(added.agent, False, added.ready_us)
            node.idle_since(min(self.now_us, added.launched_us))
            self.unsettled[node] = None

    def on_remove_instance(self, removed: wire.RemoveInstance) -> None:
        if node := self.nodes.pop(removed.host, None):
            for running in (*node.tasks.values(), *node.staged.values()):
                if running.task.more_hosts:
                    self._split(running)
            for running in (*node.tasks.values(), *node.staged.values()):
                self._stop(running, None)
            node.due_us = None
            self.unsettled.pop(node, None)
            if self.changed is not None:
                self.changed[removed.host] = None
