"""A trace's tasks, caps and shortfalls of power, in columns. An attempt is known by the row of its first task."""

from bisect import bisect_right
from collections import defaultdict
from math import nan

import numpy as np

from mesowatt.analysis.columns import Names, Table
from mesowatt.analysis.tail import Launch
from mesowatt_core import events

Launched = Launch | events.TaskLaunched


class Tasks:
    def __init__(self) -> None:
        self.rows = Table(
            {"entry": "i4", "number": "i8", "attempt": "i4", "first": "i4", "host": "i4", "amounts": "i4"}
            | {"launched": "f8", "duration": "f8", "demand": "f4"},
            {"start": ("f8", nan), "end": ("f8", nan), "released": ("f8", nan), "state": ("i1", 0)}
            | {"finished": ("?", False)},  # in an attempt's first row: it finished its job
        )
        self.states = Names("")
        self.agents: list[events.AgentRegistered] = []
        self.host_numbers: dict[str, int] = {}
        self.caps = Table({"host": "i4", "at": "f8", "watts": "f8"})  # above idle, here and in the next
        self.shortfalls = Table({"host": "i4", "at": "f8", "watts": "f8", "demand": "f8"})  # 0 ends one
        self.virtual = False
        self._short: set[int] = set()
        self._count = 0
        self._held: dict[str, int] = {}  # the rows of unended tasks
        self._firsts: dict[tuple[str, str], int] = {}  # the last attempt of each unended job
        self._starts = Table({"row": "i4", "at": "f8"})
        self._stops = Table({"row": "i4", "at": "f8", "t": "f8", "state": "i1"})
        self._finished: list[int] = []
        self._disconnects: dict[int, list[float]] = defaultdict(list)

    def add_agent(self, line: events.AgentRegistered) -> None:
        self.host_numbers[line.host] = len(self.agents)
        self.agents.append(line)

    def on_disconnected(self, line: events.AgentDisconnected) -> None:
        self._disconnects[self.host_numbers[line.host]].append(line.t)

    def on_cap(self, line: events.CapApplied) -> None:
        host = self.host_numbers[line.host]
        self.caps.pending += (host, line.at, line.watts - self.agents[host].idle_watts)

    def on_power(self, line: events.Power) -> None:
        host = self.host_numbers[line.host]
        drawn = line.watts - self.agents[host].idle_watts
        if drawn < line.demand - 0.001 and line.demand:
            self._short.add(host)
            self.shortfalls.pending += (host, line.at, drawn, line.demand)
        elif host in self._short:
            self._short.remove(host)
            self.shortfalls.pending += (host, line.at, 0, 0)

    def add(self, line: Launched, entry: int, number: int, amounts: int) -> None:
        row = first = self._held[line.task] = self._count
        self._count = row + 1
        if line.part:
            first = self._firsts[line.framework, line.job]
        else:
            self._firsts[line.framework, line.job] = row
        host = self.host_numbers[line.host]
        self.rows.pending += (
            entry,
            number,
            line.attempt,
            first,
            host,
            amounts,
            line.t,
            line.duration,
            line.demand,
        )

    def on_started(self, line: events.TaskStarted) -> None:
        if (row := self._held.get(line.task)) is not None:
            self._starts.pending += (row, line.at)

    def on_ended(self, line: events.TaskEnded) -> None:
        self._stops.pending += (self._held.pop(line.task), line.at, line.t, self.states[line.state])

    def on_job_ended(self, line: events.JobEnded) -> None:
        first = self._firsts.pop((line.framework, line.job), None)
        if first is not None and line.state == "finished":
            self._finished.append(first)

    def flush(self) -> None:
        rows, starts, stops = self.rows, self._starts, self._stops
        for table in (rows, starts, stops, self.caps, self.shortfalls):
            table.flush()
        rows["start"][starts["row"]] = starts["at"]
        for column, source in (("end", "at"), ("released", "t"), ("state", "state")):
            rows[column][stops["row"]] = stops[source]
        rows["finished"][np.array(self._finished, int)] = True
        # In a simulation a crash breaks the agent's stream at once, and its tasks end then.
        for row in stops["row"][stops["state"] == self.states["lost"]] if self.virtual else ():
            times = self._disconnects[rows["host"][row]]
            if (at := bisect_right(times, rows["end"][row])) and times[at - 1] >= rows["start"][row]:
                rows["end"][row] = times[at - 1]
        for done in (starts, stops, self._finished):
            done.clear()
