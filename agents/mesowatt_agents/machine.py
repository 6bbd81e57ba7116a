"""The state machine of a group: the agents of one process, which share a stream to the master.

Theory of operation
-------------------
A group does as the master commands, and reports what happened and when. It decides nothing. This module keeps
the stream, and `runner` keeps the tasks and the draw.

A step first plays out the timers that are due, each at its own time. Then it obeys the messages, works out the
new speeds and draws once, and puts all the news into one numbered report.

Its `Registration` changes like this:

    NEW        -- Registered ----> REGISTERED   (energy counts from here)
    REGISTERED -- Disconnected --> AWAY
    AWAY       -- Registered ----> REGISTERED

Tasks run on while it is away, and reports wait in an outbox until they are acknowledged. Each new stream begins
with Register, which lists the tasks that the group knows, so that the master can tell which were lost and which to
kill. A group that is NEW says so: if the master knows its agents, they have restarted and their tasks are gone.
"""

from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from typing import Any

from msgspec.structs import replace

from mesowatt_agents import power
from mesowatt_agents.gang import Gang
from mesowatt_agents.runner import TaskRunner
from mesowatt_core.cluster import AgentSpec
from mesowatt_core.errors import InputError, MesowattError
from mesowatt_core.ids import task_ids
from mesowatt_core.machine import LOCAL, MASTER, Connected, Disconnected, Inbox, Step, earliest
from mesowatt_core.messages import agent as wire
from mesowatt_core.messages.common import RUNNING, Acknowledge, Refused, Shutdown
from mesowatt_core.messages.local import (
    CapsInForce,
    Exited,
    MeterReading,
    Sample,
    Spawned,
    TrueDraw,
    silence,
)
from mesowatt_core.outbox import Outbox
from mesowatt_core.units import FOREVER_US


class Registration(Enum):
    NEW = auto()  # no master has accepted this process yet
    REGISTERED = auto()
    AWAY = auto()  # it has no stream, or Register is not answered yet


class AgentGroup:
    """A driver steps it until `outcome` is set, and then raises `failure` if there is one.

    With `executor="process"` it asks its driver to run commands. With `measured` it takes power from the
    driver's meter, and passes caps on to it.
    """

    def __init__(
        self,
        agents: Sequence[AgentSpec],
        incarnation: str,
        *,
        executor: str = "emulated",
        measured: bool = False,
        hosts_instances: bool = False,
        log_tasks: bool = False,
        lossless: bool = False,
        warnings: Sequence[str] = (),
    ) -> None:
        self.outcome: Shutdown | None = None
        self.failure: MesowattError | None = None
        runner = self.runner = TaskRunner(
            agents, executor == "emulated", measured, log_tasks, self._send_pace
        )
        self.nodes = runner.nodes
        self.draw_to_driver = False  # a simulation sets this while it keeps the master from hearing
        self._incarnation = incarnation
        self._executor = executor
        self._measured = measured
        self._hosts_instances = hosts_instances
        self._warnings = tuple(warnings)
        self._outbox: Outbox[wire.AgentReport] = Outbox(retries=not lossless)
        self._registration = Registration.NEW
        self._specs = {spec.name: spec for spec in agents}  # as they are registered
        self._lease_us = FOREVER_US  # when its caps lapse
        self._lapse_us: int | None = None  # the same, unless they have already
        self._handlers: dict[type, Callable[[Any], None]] = {
            Connected: self._on_connected,
            Disconnected: self._on_disconnected,
            Refused: self._on_refused,
            Shutdown: self._on_shutdown,
            Acknowledge: lambda ack: self._outbox.acknowledge(ack.seq, runner.now_us),
            wire.Registered: self._on_registered,
            wire.RunJob: runner.on_run_job,
            wire.SetProgress: runner.on_set_progress,
            wire.KillTasks: runner.on_kill,
            wire.SetCaps: self._on_set_caps,
            wire.LeaseCaps: self._on_lease,
            wire.SetSleep: lambda told: power.on_set_sleep(runner, told),
            wire.AddInstance: runner.on_add_instance,
            wire.RemoveInstance: runner.on_remove_instance,
            Spawned: runner.on_spawned,
            Exited: runner.on_exited,
            CapsInForce: runner.on_caps_in_force,
            MeterReading: self._on_meter_reading,
        }

    def step(self, now_us: int, inbox: Inbox = ()) -> Step:
        runner = self.runner
        step = runner.step = Step()
        times_us, outbox = runner.timers.times_us, self._outbox
        if self._lapse_us is not None and self._lapse_us <= now_us:
            runner.advance(self._lapse_us)
            runner.now_us = self._lapse_us
            self._lapse()
        if times_us and times_us[0] <= now_us:
            runner.advance(now_us)
        runner.now_us = now_us
        for _, messages in inbox:
            for message in messages:
                self._handlers[type(message)](message)
        if self._lapse_us is not None and self._lapse_us <= now_us:
            self._lapse()  # caps or their lease have come too late
        if runner.unsettled or runner.changed_gangs:
            runner.settle()
        if times_us and times_us[0] <= now_us:
            runner.advance(now_us)  # a task may have no duration, or its gang may be overdue
        if outbox.retry_at_us is not None:
            outbox.retry_if_due(now_us, step)
        report = runner.report
        if self.draw_to_driver and report.power:
            step.send(LOCAL, TrueDraw(report.power))
            report.power = []
        if (
            report.updates
            or report.power
            or report.caps
            or report.speeds
            or report.sleep
            or report.demands
            or report.below_peak
        ):
            runner.report = wire.AgentReport()
            outbox.put(report, now_us, step)
        step.wake_us = runner.timers.next_us()
        if outbox.retry_at_us is not None or self._lapse_us is not None:
            step.wake_us = earliest(step.wake_us, outbox.retry_at_us, self._lapse_us)
        return step

    def samples(self, at_us: int, hosts: Iterable[str] | None = None) -> list[Sample]:
        """Telemetry as of the last step: of every agent, or of those named."""
        nodes = self.nodes
        return [
            nodes[host].sample(at_us) if host in nodes else silence(host, at_us) for host in hosts or nodes
        ]

    def _on_set_caps(self, caps: wire.SetCaps) -> None:
        self.runner.on_set_caps(caps)
        self._on_lease(wire.LeaseCaps(self._lease_us))

    def _on_lease(self, lease: wire.LeaseCaps) -> None:
        self._lease_us = lease.until_us
        self._lapse_us = None if lease.until_us == FOREVER_US else lease.until_us

    def _lapse(self) -> None:
        self._lapse_us = None
        power.lapse_caps(self.runner)
        self.runner.settle()

    def _on_meter_reading(self, reading: MeterReading) -> None:
        if self._registration is not Registration.NEW:  # before that, the run's clock is not going
            self.runner.on_meter_reading(reading)

    def _send_pace(self, gang: Gang) -> None:
        """Only the latest pace matters, so none is kept while the master is away."""
        if self._registration is Registration.REGISTERED:
            self.runner.step.send(MASTER, gang.pace(self.runner.now_us))

    def _on_connected(self, _: Connected) -> None:
        self.runner.last_serial = 0
        updates = [
            update
            for report in (*self._outbox.unacknowledged, self.runner.report)
            for update in report.updates
        ]
        ended = [name for update in updates if update.state is not RUNNING for name in update.tasks]
        register = wire.Register(
            incarnation=self._incarnation,
            agents=[self._specs.get(name, node.spec) for name, node in self.nodes.items()],
            next_seq=self._outbox.next_seq,
            running=self.runner.unfinished,
            ended=[task_id for name in ended for task_id in task_ids(name)],
            executor=self._executor,
            measured=self._measured,
            hosts_instances=self._hosts_instances,
            restarted=self._registration is Registration.NEW,
            last_seq=self._outbox.last_seq,
            warnings=self._warnings,
        )
        self.runner.step.send(MASTER, register)

    def _on_registered(self, registered: wire.Registered) -> None:
        runner, before = self.runner, self._registration
        if before is Registration.REGISTERED:
            return
        self._registration = Registration.REGISTERED
        self._outbox.open(runner.now_us, runner.step)
        for gang in dict.fromkeys(running.gang for running in runner.tasks.values()):
            if gang and gang.spread and gang.progress.speed and gang.tasks:
                self._send_pace(gang)
        runner.follower.repeat(runner.report)
        runner.step.log("info", "registered", agents=len(self.nodes))
        if before is Registration.NEW:
            for node in self.nodes.values() if registered.times_sleep else ():
                node.spec = replace(node.spec, sleep_after_us=None)
            for host in registered.asleep:
                power.put_to_sleep(runner, self.nodes[host])
            runner.start_metering(min(runner.now_us, registered.at_us))

    def _on_disconnected(self, _: Disconnected) -> None:
        if self._registration is Registration.REGISTERED:
            self._registration = Registration.AWAY
        self._outbox.close()

    def _on_refused(self, refused: Refused) -> None:
        self.failure = InputError(refused.message)
        self.outcome = Shutdown("error", refused.message)

    def _on_shutdown(self, shutdown: Shutdown) -> None:
        self.outcome = shutdown
