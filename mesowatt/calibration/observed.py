"""What traces say happened: which tasks ran where and when, under which caps, drawing what."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import NamedTuple

from mesowatt.analysis.trace import Trace
from mesowatt.run_files import WHY_NO_TRACE, kept_no_trace, trace_in
from mesowatt_core import events as e
from mesowatt_core.errors import InputError


class Work(NamedTuple):
    """Entries that are alike in all this share a duration."""

    kind: str
    cmd: str
    image: str
    cpus: float
    mem: float
    gpus: float
    units: int
    label: float | None  # the declared duration, only to tell apart entries that have no command


class Draw(NamedTuple):
    """Entries that are alike in this share their watts."""

    kind: str
    cpus: float
    gpus: float
    phase: int = 0


class Machine(NamedTuple):
    """Agents that are alike in this share their idle watts."""

    power_class: str
    hardware: tuple[float, float, float, str]
    label: tuple[float | None, float]  # the declared watts, only to tell apart agents that look alike


def work_of(entry: e.JobsSubmitted) -> Work:
    label = None if entry.cmd else entry.duration
    return Work(entry.kind, entry.cmd, entry.image, entry.cpus, entry.mem, entry.gpus, entry.units, label)


def draw_of(entry: e.JobsSubmitted) -> Draw:
    return Draw(entry.kind, entry.cpus, entry.gpus)


@dataclass(slots=True)
class Task:
    entry: e.JobsSubmitted
    launch: e.TaskLaunched
    start: float | None = None
    end: float | None = None
    finished: bool = False


@dataclass
class HostRun:
    """One agent in one run."""

    agent: e.AgentRegistered
    machine: Machine
    virtual: bool
    end: float = 0.0
    tasks: list[Task] = field(default_factory=list)
    caps: list[e.CapApplied] = field(default_factory=list)
    power: list[e.Power] = field(default_factory=list)
    absences: dict[float, float] = field(default_factory=dict)  # from being given up, to its return

    @property
    def power_is_evidence(self) -> bool:
        """Whether there is anything to learn from its power lines."""
        agent = self.agent
        if agent.power != "modelled":
            return agent.power == "measured"
        if agent.executor != "emulated":  # they only repeat the cluster file, and no cap slows a real command
            return False
        # Watts for each job would be a worse model than its own, and are needed only to explain caps.
        return bool(self.caps) or not (agent.power_curve or agent.device_power)


class Observed:
    """Several runs. Where they declare a job or an agent differently, the first run's is the one kept."""

    def __init__(self, runs: Sequence[Path]) -> None:
        self.hosts: list[HostRun] = []
        self.agents: dict[str, HostRun] = {}
        self.entries: dict[str, e.JobsSubmitted] = {}
        self.notes: dict[str, None] = {}
        self._machines: dict[tuple[str, str, object], Machine] = {}
        for path in {run.resolve(): run for run in map(_trace_file, runs)}.values():
            self._read(path)

    def _read(self, path: Path) -> None:
        hosts: dict[str, HostRun] = {}
        entries: dict[tuple[str, str], e.JobsSubmitted] = {}
        tasks: dict[str, Task] = {}
        virtual, ended, last_t = False, False, 0.0
        for line, event in Trace(path).events():
            last_t = event.t
            if isinstance(event, e.InstanceLaunched) or getattr(event, "shape", None) is not None:
                raise InputError(
                    f"{path}: a run with elastic instances or moldable jobs cannot be calibrated"
                )
            if isinstance(event, e.JobsSubmitted) and event.part_units and (event.gpus or not event.coupled):
                raise InputError(
                    f"{path}: {event.name!r} cannot be calibrated: a trace does not keep its parts' GPUs or durations"
                )
            if isinstance(event, e.RunStarted):
                virtual = event.mode == "virtual"
            elif isinstance(event, e.RunEnded):
                ended = event.reason == "complete"
            elif isinstance(event, e.AgentRegistered):
                hosts.setdefault(event.host, HostRun(event, self._machine_of(event), virtual))
            try:
                take_event(event, entries, tasks)
                _take_for_host(event, hosts, tasks)
            except KeyError as error:
                raise InputError(f"{path}, line {line}: nothing before it introduces {error}") from None
        if not ended:
            self.notes[f"{path} was cut short: the jobs that had not arrived by then are missing."] = None
        for host in hosts.values():
            host.end = last_t
            self.hosts.append(host)
            if self.agents.setdefault(host.agent.host, host).machine != host.machine:
                self.notes["Agents that differ from run to run are written as they first appear."] = None
        self._keep_entries(list(entries.values()))

    def _machine_of(self, agent: e.AgentRegistered) -> Machine:
        hardware = (agent.cpus, agent.mem, agent.gpus, agent.gpu_model)
        machine = Machine(agent.power_class, hardware, (agent.watts, agent.idle_watts))
        return self._machines.setdefault((agent.host, agent.power_class, hardware), machine)

    def _keep_entries(self, entries: list[e.JobsSubmitted]) -> None:
        several = len({entry.framework for entry in entries}) > 1
        if several:
            self.notes["The jobs of several frameworks are one workload, named FRAMEWORK.JOB."] = None
        for entry in entries:
            kept = self.entries.setdefault(
                f"{entry.framework}.{entry.name}" if several else entry.name, entry
            )
            if (work_of(kept), kept.count, kept.submit) != (work_of(entry), entry.count, entry.submit):
                self.notes["Entries that differ from run to run are written as they first appear."] = None


def take_event(
    event: e.Event,
    entries: dict[tuple[str, str], e.JobsSubmitted],
    tasks: dict[str, Task],
) -> None:
    match event:
        case e.JobsSubmitted():
            entries[event.framework, event.name] = event
        case e.TaskLaunched():
            entry = entries.get((event.framework, event.job))
            if entry is None or entry.numbered:
                entry = entries[event.framework, event.job.rpartition("-")[0] or event.job]
            event.colocated = []  # by far the largest part of a trace, and not needed here
            tasks[event.task] = Task(entry, event)
        case e.TaskStarted():
            tasks[event.task].start = event.at
        case e.TaskEnded():
            task = tasks[event.task]
            task.end, task.finished = event.at, event.state == "finished"


def _take_for_host(event: e.Event, hosts: dict[str, HostRun], tasks: dict[str, Task]) -> None:
    match event:
        case e.TaskLaunched():
            hosts[event.host].tasks.append(tasks[event.task])
        case e.CapApplied():
            hosts[event.host].caps.append(event)
        case e.Power():
            hosts[event.host].power.append(event)
        case e.AgentUnreachable():
            hosts[event.host].absences[event.t] = inf
        case e.AgentReturned() if absences := hosts[event.host].absences:
            left = next(reversed(absences))
            absences[left] = min(absences[left], event.t)


def _trace_file(run: Path) -> Path:
    if kept_no_trace(run):
        raise InputError(f"{run}: {WHY_NO_TRACE}")
    file = trace_in(run) if run.is_dir() else run
    if not file.exists():
        cause = "not a run: there is no trace.jsonl" if run.is_dir() else "no such run folder or trace file"
        raise InputError(f"{run}: {cause}")
    return file
