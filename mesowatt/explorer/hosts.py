"""Folds the lines about the run, its frameworks, its agents and their power."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from math import inf
from typing import Any

from mesowatt.analysis.columns import Table
from mesowatt_core import events
from mesowatt_core.wide import numbers_in

BANDS = ("asleep", "away", "set aside", "starting", "absent")
"""What can be so of an agent for a while."""
ASLEEP, AWAY, ASIDE, STARTING, ABSENT = range(len(BANDS))


class Hosts:
    INITIALS = "abcfimprsw"

    def __init__(self) -> None:
        self.started: events.RunStarted | None = None
        self.ended: events.RunEnded | None = None
        self.warnings: list[str] = []
        self.restarts: list[float] = []
        self.frameworks: dict[str, events.FrameworkRegistered] = {}
        self.framework_states: dict[str, str] = {}
        self.of_mesos: set[str] = set()  # these keep their queues to themselves, so no wait is known
        self.budgets: dict[str, events.BudgetSet] = {}  # by "" for the cluster, else by ATTRIBUTE=RACK
        self.lines: list[events.AgentRegistered] = []
        self.numbers: dict[str, int] = {}
        self.disconnects: dict[int, list[float]] = defaultdict(list)
        self.agents = Table(
            dict.fromkeys(("joined", "cpus", "mem", "gpus", "watts", "idle", "gpu_watts"), "f8")
            | {"unknown": "?"},
            {"left": ("f8", inf), "stayed": ("?", True)},
        )
        self.power = Table({"host": "i4", "at": "f8", "watts": "f8", "asleep": "?", "lost": "?"})
        self.caps = Table({"host": "i4", "at": "f8", "watts": "f8", "share": "f8"})
        self.bands = Table({"host": "i4", "kind": "i1", "start": "f8", "end": "f8"})
        self._open: dict[tuple[int, int], int] = {}  # the rows of bands without an end, by agent and kind
        self._handlers: dict[type, Callable[[Any], object]] = {
            events.RunStarted: lambda line: setattr(self, "started", line),
            events.RunEnded: lambda line: setattr(self, "ended", line),
            events.MasterRestarted: self._on_restart,
            events.RunWarning: lambda line: self.warnings.append(line.message),
            events.BudgetSet: self._on_budget,
            events.FrameworkRegistered: self._on_framework,
            events.MesosFramework: lambda line: self.of_mesos.add(line.framework),
            events.FrameworkDisconnected: lambda line: self._set_state(line, "disconnected"),
            events.FrameworkReturned: lambda line: self._set_state(line, "connected"),
            events.FrameworkEnded: lambda line: self._set_state(line, line.reason),
            events.AgentRegistered: self._on_agent,
            events.AgentDisconnected: self._on_away,
            events.AgentUnreachable: self._on_away,
            events.AgentReturned: lambda line: self._set(line.host, AWAY, line.t, False),
            events.AgentSetAside: lambda line: self._add(line.host, ASIDE, line.t, line.until),
            events.InstanceLaunched: lambda line: self._add(line.host, STARTING, line.t, line.ready),
            events.InstanceEnded: self._on_instance_ended,
            events.SleepChanged: lambda line: self._add(line.host, STARTING, line.at, line.ready),
            events.CapApplied: self._on_cap,
            events.PowersChanged: self._on_powers,
        }

    def feed(self, lines: Iterable[Any]) -> None:
        power, numbers, handlers = self.power.pending, self.numbers, self._handlers
        for line in lines:
            if type(line) is events.Power:
                power += (numbers[line.host], line.at, line.watts, line.asleep, line.lost)
            elif handler := handlers.get(type(line)):
                handler(line)
        for table in (self.agents, self.power, self.caps, self.bands):
            table.flush()

    def _on_restart(self, line: events.MasterRestarted) -> None:
        self.restarts.append(line.t)
        self.ended = None

    def _on_budget(self, line: events.BudgetSet) -> None:
        self.budgets[line.attribute and f"{line.attribute}={line.rack}"] = line

    def _on_framework(self, line: events.FrameworkRegistered) -> None:
        self.frameworks[line.framework] = line
        self._set_state(line, "connected")

    def _set_state(self, line: Any, state: str) -> None:
        self.framework_states[line.framework] = state

    def _on_agent(self, line: events.AgentRegistered) -> None:
        self.numbers[line.host] = len(self.lines)
        self.lines.append(line)
        devices = line.device_power
        gpu = devices.get("gpu_max_watts", 0) - devices.get("gpu_idle_watts", 0)
        amounts = (line.cpus, line.mem, line.gpus, line.watts, line.idle_watts)
        self.agents.pending += (line.t, *amounts, gpu, line.power == "unknown")
        self._add(line.host, ABSENT, 0, line.t)

    def _on_away(self, line: events.AgentDisconnected | events.AgentUnreachable) -> None:
        if type(line) is events.AgentDisconnected:
            self.disconnects[self.numbers[line.host]].append(line.t)
        self._set(line.host, AWAY, line.t, True)

    def _on_instance_ended(self, line: events.InstanceEnded) -> None:
        if len(self.agents) < len(self.lines):
            self.agents.flush()
        number = self.numbers[line.host]
        self.agents["left"][number], self.agents["stayed"][number] = line.t, line.reason == "run ended"
        if line.reason != "run ended":
            self._add(line.host, ABSENT, line.t, inf)
            self._set(line.host, AWAY, line.t, False)

    def _on_cap(self, line: events.CapApplied) -> None:
        self.caps.pending += (self.numbers[line.host], line.at, line.watts, line.cap)

    def _on_powers(self, line: events.PowersChanged) -> None:
        rows: list[float] = [0, line.at, line.watts, line.asleep, False] * len(line.energies)
        rows[::5] = numbers_in(line.agent_ranges, len(self.lines), "agents")
        self.power.pending += rows

    def _add(self, host: str, kind: int, start: float, end: float) -> None:
        if end > start:
            self.bands.pending += (self.numbers[host], kind, start, end)

    def _set(self, host: str, kind: int, t: float, holds: bool) -> None:
        key = (self.numbers[host], kind)
        if holds and key not in self._open:
            self._open[key] = len(self.bands) + len(self.bands.pending) // 4
            self._add(host, kind, t, inf)
        elif not holds and key in self._open:
            if (row := self._open.pop(key)) >= len(self.bands):
                self.bands.flush()
            self.bands["end"][row] = t
