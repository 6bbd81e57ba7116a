"""Fits power and time to runs: power first, since it tells how short of supply each task was.

With phases the two depend on each other, since a task's speed says when it changed phase. They are then
fitted in turn until those times settle.
"""

from collections.abc import Sequence

import numpy as np

from mesowatt.calibration.class_power import ClassPower
from mesowatt.calibration.lived import Lived, lived_by_kind, neighbour_kinds
from mesowatt.calibration.observed import Draw, HostRun, draw_of, work_of
from mesowatt.calibration.phase_edges import find_phases
from mesowatt.calibration.power_fit import MOST_CONSTANTS, Readings
from mesowatt.calibration.solver import Floats
from mesowatt.calibration.time_fit import TimeFit, fit_times
from mesowatt.calibration.timeline import Timeline
from mesowatt_core.errors import InputError

_MOST_ROUNDS = 8
_SETTLED = 0.002  # of a task's run time


class RunFit:
    power: dict[str, ClassPower]  # by class
    times: dict[str, TimeFit]  # by kind

    def __init__(self, hosts: Sequence[HostRun], classes: Sequence[str]) -> None:
        self._hosts, self._classes, self._kinds = hosts, classes, neighbour_kinds(hosts)
        plain = [Timeline(host) for host in hosts]
        self.phases = find_phases(plain)
        constants = len({draw_of(task.entry) for host in hosts for task in host.tasks})
        constants += 2 * len({host.machine for host in hosts})
        if constants + sum(len(edges) - 2 for edges in self.phases.values()) > MOST_CONSTANTS:
            self.phases = {}
        while self.phases:
            self._fit_with_phases()
            unsure = [d for d in self.phases if all(self.levels(d, on) is None for on in self.power)]
            if not unsure:
                return
            self.phases = {draw: edges for draw, edges in self.phases.items() if draw not in unsure}
        self._fit(plain)

    def levels(self, draw: Draw, power_class: str) -> Floats | None:
        """The watts of each phase, if the readings show them all."""
        units = self.power[power_class].units if power_class in self.power else {}
        levels = [units.get(draw._replace(phase=at)) for at in range(len(self.shares(draw)))]
        return None if None in levels else np.array(levels)

    def shares(self, draw: Draw) -> Floats:
        """Of the work, in each phase."""
        return np.diff(self.phases.get(draw, [0.0, 1.0]))

    def _fit_with_phases(self) -> None:
        self.times = {}
        changes = self._changes({})
        for _ in range(_MOST_ROUNDS):
            lived = self._fit([Timeline(host, changes) for host in self._hosts])
            before, changes = changes, self._changes(lived)
            if all(np.abs(t - before[key]).max() <= _SETTLED * np.ptp(t) for key, t in changes.items()):
                break

    def _changes(self, lived: dict[str, list[Lived]]) -> dict[int, Floats]:
        """When each task's phases began, and when it ended. One that did not finish is taken at full speed."""
        progress: dict[int, tuple[Floats, Floats]] = {}
        for kind, everyone in lived.items():
            works = np.split(self.times[kind].work, np.cumsum([len(each.seconds) for each in everyone]))
            for each, work in zip(everyone, works, strict=False):
                done = np.r_[0, np.cumsum(work)] / work.sum()
                progress |= dict.fromkeys(map(id, each.members), (done, each.edges))
        changes = {}
        for host in self._hosts:
            for task in host.tasks:
                if task.start is None or (edges := self.phases.get(draw_of(task.entry))) is None:
                    continue
                end = max(task.start, host.end if task.end is None else task.end)
                seconds, fit = end - task.start, self.times.get(task.entry.kind)
                if fit and (known := fit.durations.get((work_of(task.entry), host.agent.power_class))):
                    seconds = known.seconds
                steady = (np.array([0.0, 1.0]), task.start + np.array([0, seconds]))
                inner = np.interp(edges[1:-1], *progress.get(id(task), steady))
                changes[id(task)] = np.r_[task.start, np.clip(inner, task.start, end), end]
        return changes

    def _fit(self, timelines: list[Timeline]) -> dict[str, list[Lived]]:
        self.power = {name: power for name in self._classes if (power := _fit_power(name, timelines))}
        throttles = {state: each for power in self.power.values() for state, each in power.throttles.items()}
        lived = lived_by_kind(timelines, throttles, self._kinds)
        self.times = {kind: fit_times(tasks, self._kinds) for kind, tasks in lived.items()}
        return lived


def _fit_power(power_class: str, timelines: list[Timeline]) -> ClassPower | None:
    own = [
        each
        for each in timelines
        if each.host.power_is_evidence and each.host.machine.power_class == power_class
    ]
    readings = Readings(own) if own else None
    if readings is None or not len(readings.watts):
        return None
    if len(readings.draws) + 2 * len(readings.machines) > MOST_CONSTANTS:
        raise InputError(
            f"{on_class('the runs', power_class)} have {len(readings.draws):,} kinds and sizes of job on "
            f"{len(readings.machines):,} sorts of agent: more than the limit of {MOST_CONSTANTS} power "
            "constants. Give jobs that run the same program one `kind`."
        )
    return ClassPower(own, readings)


def on_class(subject: str, power_class: str) -> str:
    return f"{subject} on class {power_class}" if power_class else subject
