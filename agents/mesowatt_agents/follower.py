"""What follows from a task's progress besides its end: its phases, and the master's picture of both."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from mesowatt_agents.gang import Gang
from mesowatt_agents.node import STARTED, Node, Running
from mesowatt_agents.phases import Phases
from mesowatt_agents.timers import Timed, Timers
from mesowatt_core.messages.agent import AgentReport, SpeedChange
from mesowatt_core.power import Load


class Follower:
    """It shares the runner's tasks, timers and unsettled agents."""

    def __init__(
        self, tasks: Mapping[str, Running], timers: Timers, unsettled: dict[Node, None], emulated: bool
    ) -> None:
        self._tasks = tasks
        self._timers = timers
        self._unsettled = unsettled
        self._emulated = emulated
        self.phases: dict[Running, Phases] = {}  # of the tasks that have started
        self._below_peak: dict[str, int] = {}  # by host, as last reported, where it is not 0

    def start_phases(self, running: Running) -> None:
        phases = self.phases[running] = Phases(running)
        (phases.next if self._emulated else phases.hold_mean)(self._unsettled)

    def stop_phases(self, running: Running) -> None:
        if phases := self.phases.pop(running, None):
            phases.stop(self._unsettled)

    def split(self, run: Running, pieces: Sequence[Running], now_us: int) -> None:
        if whole := self.phases.pop(run, None):
            whole.due_us = None
            for piece in pieces:
                self.phases[piece] = Phases(piece, whole)
                self.retime_phases(piece, now_us)

    def retime_phases(self, subject: Timed, now_us: int) -> None:
        if self.phases:
            for running in map(self._tasks.get, subject.tasks) if isinstance(subject, Gang) else (subject,):
                if isinstance(running, Running) and (phases := self.phases.get(running)):
                    phases.retime(now_us, self._timers)

    def follow_speeds(self, now_us: int, report: AgentReport) -> None:
        for subject in self._timers.moved:
            self.retime_phases(subject, now_us)
            self._report_speed(subject, report)
        self._timers.moved.clear()

    def follow_phases(self, now_us: int, report: AgentReport) -> None:
        """So that each task can be charged with the energy of its own phases."""
        for node in self._unsettled:
            for phases in map(self.phases.get, node.tasks.values()) if node.modelled else ():
                if phases and (change := phases.news(node, now_us)):
                    report.demands.append(change)

    def follow_demands(self, report: AgentReport) -> None:
        """A budget counts tasks at their peaks, and may lend what their present phases leave unused."""
        for node in self._unsettled if self.phases or self._below_peak else ():
            peaks, spec, name = Load(), node.spec, node.spec.name
            for running in node.tasks.values():
                peaks.add(running.task.watts, running.task.resources)
            phased = node.modelled and any(running.task.phases for running in node.tasks.values())
            watts = max(0, peaks.highest(spec) - node.load.demand(spec)) if phased else 0
            if watts != self._below_peak.pop(name, 0):
                report.below_peak[name] = watts
            if watts:
                self._below_peak[name] = watts

    def repeat(self, report: AgentReport) -> None:
        """For a master that may be new."""
        report.below_peak |= self._below_peak
        for running in self._tasks.values():
            if (gang := running.gang) is not None:
                if running.id == next(iter(gang.tasks), None):
                    self._report_speed(gang, report)
            elif (
                running.progress.speed not in (0.0, 1.0) or running.progress.work != running.task.duration_us
            ):
                self._report_speed(running, report)

    def _report_speed(self, subject: Timed, report: AgentReport) -> None:
        if isinstance(subject, Gang):  # the master itself holds the progress of one that is spread
            first = next(iter(subject.tasks), None)
            if first and subject.was_slowed and not subject.spread and self._tasks[first].job.tracked:
                report.speeds.append(SpeedChange(first, replace(subject.progress), True))
        elif isinstance(subject, Running) and subject.job.tracked and subject.stage is STARTED:
            report.speeds.append(SpeedChange(subject.id, replace(subject.progress)))
