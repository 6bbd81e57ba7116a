"""One class's power as it will be written: fitted where the readings allow, and as declared elsewhere."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mesowatt.calibration.observed import Draw, Machine, draw_of
from mesowatt.calibration.power_fit import Loads, PowerFit, Readings, Watts, fit_power, near_ceiling
from mesowatt.calibration.solver import Floats
from mesowatt.calibration.timeline import State, Timeline


class Throttle(NamedTuple):
    supply: float
    assumed: bool  # it rests on a constant that was not fitted


class AgentWatts(NamedTuple):
    idle: float
    peak: float
    peak_fitted: bool
    peak_raised: bool  # to the highest draw that was seen


class ClassPower:
    def __init__(self, timelines: Sequence[Timeline], readings: Readings) -> None:
        fit = fit_power(readings)
        states = list({state: None for timeline in timelines for state in timeline.states})
        loads = Loads(states, readings.machines, readings.draws)
        declared = _declared(timelines, readings)
        peaks = _peaks(fit, loads, declared)
        written = Watts(
            np.where(fit.found_idle, fit.watts.idle, declared.idle),
            None if fit.peak == "declared" else peaks,
            np.where(fit.found_unit, fit.watts.unit, declared.unit),
        )
        assert declared.peak is not None
        raised = ~fit.found_peak & (peaks != declared.peak)
        self.agents: dict[Machine, AgentWatts] = {
            machine: AgentWatts(float(written.idle[at]), float(peaks[at]), fit.found_peak[at], raised[at])
            for at, machine in enumerate(readings.machines)
            if fit.found_idle[at]
        }
        self.units: dict[Draw, float | None] = {
            draw: float(written.unit[at]) if fit.found_unit[at] else None
            for at, draw in enumerate(readings.draws)
        }
        self.throttles = _throttles(states, loads, fit, written)
        self.predicted: Floats = readings.means(readings.loads.drawn(written))
        self.readings, self.noise = readings, fit.noise


def _declared(timelines: Sequence[Timeline], readings: Readings) -> Watts:
    agents = {timeline.host.machine: timeline.host.agent for timeline in reversed(timelines)}
    units: dict[Draw, float] = {}
    for timeline in timelines:
        agent = timeline.host.agent
        for task in timeline.host.tasks:
            by_cpus = (agent.watts or 0) * task.launch.cpus / agent.cpus
            demand = by_cpus if task.launch.demand is None else task.launch.demand
            units.setdefault(draw_of(task.entry), demand / task.launch.units)
    idle = np.array([agents[machine].idle_watts for machine in readings.machines])
    watts = np.array([agents[machine].watts or 0 for machine in readings.machines])
    return Watts(idle, idle + watts, np.array([units[draw._replace(phase=0)] for draw in readings.draws]))


def _peaks(fit: PowerFit, loads: Loads, declared: Watts) -> Floats:
    """Where the readings show no peak, one that holds back nothing that was seen to run freely."""
    assert declared.peak is not None
    highest = np.zeros(len(declared.idle))
    np.maximum.at(highest, loads.machine, loads.drawn(fit.watts))
    peaks = np.where(highest > 1.001 * declared.peak, highest, declared.peak)
    return peaks if fit.watts.peak is None else np.where(fit.found_peak, fit.watts.peak, peaks)


def _throttles(states: list[State], loads: Loads, fit: PowerFit, written: Watts) -> dict[State, Throttle]:
    """Only where the readings were at a ceiling: a declared figure alone does not make a task slow."""
    supply = loads.supply(written)
    assumed = ~fit.found_idle[loads.machine] | (loads.demand((~fit.found_unit).astype(float)) > 0)
    held = np.flatnonzero(near_ceiling(loads, fit.watts, 0.01 + fit.noise))
    return {states[at]: Throttle(float(supply[at]), bool(assumed[at])) for at in held}
