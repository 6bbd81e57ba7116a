"""Cuts an agent's run into spells, within which neither its tasks, their phases nor its cap change."""

from collections import Counter
from collections.abc import Mapping
from itertools import pairwise
from math import inf
from typing import NamedTuple

import numpy as np

from mesowatt.calibration.observed import Draw, HostRun, Machine, draw_of
from mesowatt.calibration.solver import Floats, Indexes


class State(NamedTuple):
    """All that an agent's draw depends on."""

    machine: Machine
    cap_watts: float
    declared_peak: float
    units: frozenset[tuple[Draw, int]]


class Timeline:
    """Spell `i` lasts from `edges[i]` to `edges[i + 1]`."""

    def __init__(self, host: HostRun, phases: Mapping[int, Floats] | None = None) -> None:
        """`phases` has the edges of a task's phases, by its id."""
        self.host = host
        changes: dict[float, list[tuple[Draw, int]]] = {}
        for task in host.tasks:
            if task.start is not None:
                end = max(task.start, host.end if task.end is None else task.end)
                edges = phases[id(task)].tolist() if phases and id(task) in phases else (task.start, end)
                for phase, (since, until) in enumerate(pairwise(edges)):
                    draw = draw_of(task.entry)._replace(phase=phase)
                    changes.setdefault(since, []).append((draw, task.launch.units))
                    changes.setdefault(until, []).append((draw, -task.launch.units))
        caps = {cap.at: cap.watts if cap.cap < 1 else inf for cap in host.caps}
        times = sorted({-inf, inf, *changes, *caps})
        self.edges: Floats = np.array(times)
        self.states: list[State] = []
        agent = host.agent
        peak = inf if agent.watts is None else agent.idle_watts + agent.watts
        units: Counter[Draw] = Counter()
        known: dict[State, State] = {}
        cap_watts = inf
        for time in times[:-1]:
            for draw, more in changes.get(time, ()) if host.power_is_evidence else ():
                units[draw] += more
            units, cap_watts = +units, caps.get(time, cap_watts)
            state = State(host.machine, cap_watts, peak, frozenset(units.items()))
            self.states.append(known.setdefault(state, state))

    def during(self, start: float, end: float) -> slice:
        """The spells that an interval meets."""
        first = int(np.searchsorted(self.edges, start, "right")) - 1
        return slice(first, max(first + 1, int(np.searchsorted(self.edges, end, "left"))))

    def overlaps(self, starts: Floats, ends: Floats) -> tuple[Indexes, Indexes, Floats]:
        """For each meeting of one of these intervals with a spell: the interval, the spell and the seconds."""
        first = np.searchsorted(self.edges, starts, "right") - 1
        counts = np.maximum(1, np.searchsorted(self.edges, ends, "left") - first)
        interval = np.repeat(np.arange(len(starts)), counts)
        spell = first[interval] + np.arange(len(interval)) - (np.cumsum(counts) - counts)[interval]
        until = np.minimum(ends[interval], self.edges[spell + 1])
        return interval, spell, until - np.maximum(starts[interval], self.edges[spell])

    def readings(self) -> Floats:
        """Rows of start, end and watts. A live run's last line has no known end, so is left out.

        So is the time in which the agent was down or given up: the trace does not say what ran there.
        """
        lines = self.host.power
        ends = [line.at for line in lines[1:]] + [self.host.end] * self.host.virtual
        rows = np.array(
            [
                (line.at, end, line.watts)
                for line, end in zip(lines, ends, strict=False)
                if end > line.at and line.watts > 0 and not (line.lost or line.asleep or line.down)
            ]
        ).reshape(-1, 3)
        for left, returned in self.host.absences.items():
            if self.host.agent.power == "modelled":  # a model's draw, unlike a meter's mean, holds for a part
                rows[(rows[:, 0] < left) & (rows[:, 1] > left), 1] = left
            rows = rows[(rows[:, 1] <= left) | (rows[:, 0] >= returned)]
        return rows
