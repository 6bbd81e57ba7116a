"""Fits one class's idle watts and its jobs' watts to the draw of its agents.

A draw at a cap or at an agent's peak says only that the tasks wanted at least that much, so a job's watts
count as found only if the readings below those ceilings show them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from mesowatt.calibration.observed import Draw, Machine
from mesowatt.calibration.solver import Flags, Floats, slopes, solve, standard_errors, supplies
from mesowatt.calibration.timeline import State, Timeline

MOST_CONSTANTS = 200  # of one class
_MOST_READINGS = 20_000  # of one class; beyond that they are thinned evenly
_LEAST_NOISE = 0.005

Peak = Literal["declared", "none", "fitted"]
"""Where an agent's draw levels off."""


@dataclass(frozen=True)
class Watts:
    """An idle draw and a peak for each machine, and a draw for each kind of unit."""

    idle: Floats
    peak: Floats | None  # None: as each run declared
    unit: Floats


class Loads:
    """Distinct states, as arrays."""

    def __init__(self, states: Sequence[State], machines: Sequence[Machine], draws: Sequence[Draw]) -> None:
        machine_at = {machine: index for index, machine in enumerate(machines)}
        draw_at = {draw: index for index, draw in enumerate(draws)}
        self.machine = np.array([machine_at[state.machine] for state in states], int)
        self._caps = np.array([state.cap_watts for state in states])
        self._declared_peaks = np.array([state.declared_peak for state in states])
        units = [(at, draw_at[draw], n) for at, state in enumerate(states) for draw, n in state.units]
        self._state, self._draw, self._count = np.array(sorted(units), int).reshape(-1, 3).T

    def demand(self, unit: Floats) -> Floats:
        return np.bincount(self._state, self._count * unit[self._draw], len(self.machine)).astype(float)

    def ceiling(self, watts: Watts) -> Floats:
        peaks = self._declared_peaks if watts.peak is None else watts.peak[self.machine]
        return np.where(self._caps < peaks, self._caps, peaks)

    def supply(self, watts: Watts) -> Floats:
        demand, limit = self.demand(watts.unit), self.ceiling(watts) - watts.idle[self.machine]
        supply, short = np.ones(len(demand)), demand > limit
        supply[short] = supplies(demand[short], limit[short])
        return supply

    def drawn(self, watts: Watts) -> Floats:
        drawn: Floats = watts.idle[self.machine] + self.demand(watts.unit) * self.supply(watts)
        return drawn


class Readings:
    """The power lines of one class, each as a mean over the states that it spans."""

    def __init__(self, timelines: Sequence[Timeline]) -> None:
        self.machines = list({timeline.host.machine: None for timeline in timelines})
        self.draws = sorted(
            {draw for each in timelines for state in set(each.states) for draw, _ in state.units}
        )
        numbers: dict[State, int] = {}
        rows, lines, states, shares, count = [], [], [], [], 0
        for timeline in timelines:
            own = timeline.readings()
            own = own[:: 1 + len(own) // max(100, _MOST_READINGS // len(timelines))]
            line, spell, seconds = timeline.overlaps(own[:, 0], own[:, 1])
            states += [numbers.setdefault(timeline.states[at], len(numbers)) for at in spell]
            shares.append(seconds / (own[:, 1] - own[:, 0])[line])
            lines.append(line + count)
            rows.append(own)
            count += len(own)
        starts, ends, self.watts = np.concatenate(rows).T
        self.seconds: Floats = ends - starts
        self.loads = Loads(list(numbers), self.machines, self.draws)
        self._line, self._share, self._state = (
            np.concatenate(lines),
            np.concatenate(shares),
            np.array(states, int),
        )

    def means(self, of_states: Floats) -> Floats:
        return np.bincount(self._line, self._share * of_states[self._state], len(self.watts)).astype(float)

    def counts(self) -> Floats:
        """How many readings' worth there is of each state."""
        return np.bincount(self._state, self._share).astype(float)


@dataclass(frozen=True)
class PowerFit:
    """`watts` has a figure for everything, but only those that are flagged follow from the readings."""

    watts: Watts
    peak: Peak
    noise: float  # relative, of one reading
    found_idle: Flags
    found_peak: Flags
    found_unit: Flags


def fit_power(readings: Readings) -> PowerFit:
    """The agents' declared peak stands, unless the readings clearly go above it or level off below it."""
    problem = _Problem(readings)
    peak: Peak = "declared"
    best = problem.solve(peak, problem.start())
    unbounded = problem.solve("none", problem.start())
    rivals: list[tuple[Peak, Floats]] = [("none", unbounded)]
    levelled = [problem.solve("fitted", problem.start(quantile)) for quantile in (0.5, 0.8, 0.95)]
    rivals.append(("fitted", min(levelled, key=partial(problem.loss, "fitted"))))
    for rival, constants in rivals:
        if problem.clearly_less(problem.loss(rival, constants), problem.loss(peak, best)):
            peak, best = rival, constants
    # Each fit shows better how far out a reading must be to count as a stray.
    for _ in range(3):
        problem.stray = 7 * max(_LEAST_NOISE, float(np.median(np.abs(problem.misses(peak, best)))))
        best = problem.solve(peak, best)
    return problem.judge(peak, best)


class _Problem:
    """The constants are one row: idle draws, peaks, then units' draws, all over the mean reading."""

    def __init__(self, readings: Readings) -> None:
        self.stray = np.inf
        self._readings = readings
        self._scale = float(readings.watts.mean())
        self._machines = len(readings.machines)
        # A brief reading is less sure, but a long one must not outvote the rest.
        self._weights = np.minimum(1, readings.seconds / np.quantile(readings.seconds, 0.8))
        self._spare = max(1.0, float(self._weights.sum()) - self._machines - len(readings.draws))

    def start(self, peak_quantile: float = 1.0) -> Floats:
        """From below, since nothing would bring a guess down from above a ceiling."""
        readings = self._readings
        owner = np.rint(readings.means(readings.loads.machine.astype(float)))
        own = [readings.watts[owner == machine] for machine in range(self._machines)]
        idle, peak = (
            np.array([np.quantile(watts, quantile) if len(watts) else self._scale for watts in own])
            for quantile in (0, peak_quantile)
        )
        return np.concatenate([0.9 * idle, peak, np.zeros(len(readings.draws))]) / self._scale

    def watts(self, peak: Peak, constants: Floats) -> Watts:
        idle, peaks, unit = np.split(constants * self._scale, [self._machines, 2 * self._machines])
        return Watts(idle, {"declared": None, "none": peaks + np.inf, "fitted": peaks}[peak], unit)

    def misses(self, peak: Peak, constants: Floats) -> Floats:
        return self._misses(self._readings.loads.drawn(self.watts(peak, constants)))

    def solve(self, peak: Peak, start: Floats) -> Floats:
        def residuals(constants: Floats) -> Floats:
            return self._softened(self.misses(peak, constants[0]))[None]

        found: Floats = solve(residuals, start[None], np.zeros(len(start)), np.full(len(start), np.inf))[0]
        return found

    def loss(self, peak: Peak, constants: Floats) -> float:
        return float((self._softened(self.misses(peak, constants)) ** 2).sum())

    def clearly_less(self, loss: float, than: float) -> bool:
        return loss < 0.8 * than and than - loss > 20 * self._noise(loss) ** 2

    def judge(self, peak: Peak, best: Floats) -> PowerFit:
        loads, watts = self._readings.loads, self.watts(peak, best)
        noise = self._noise(self.loss(peak, best))
        held = near_ceiling(loads, watts, 0.01 + 2 * noise / np.sqrt(np.maximum(1, self._readings.counts())))

        def without_doubtful(constants: Floats) -> Floats:
            tried = self.watts(peak, constants[0])
            free = tried.idle[loads.machine] + loads.demand(tried.unit)
            return self._misses(np.where(held, loads.ceiling(tried), free))[None]

        errors = standard_errors(slopes(without_doubtful, best[None])[0], noise)
        found = np.split(errors <= np.maximum(0.2 * best, 0.02), [self._machines, 2 * self._machines])
        return PowerFit(watts, peak, noise, *found)

    def _misses(self, drawn: Floats) -> Floats:
        predicted = np.maximum(self._readings.means(drawn), 1e-6 * self._scale)
        misses: Floats = np.log(predicted / self._readings.watts) * np.sqrt(self._weights)
        return misses

    def _softened(self, misses: Floats) -> Floats:
        """These level off at `stray`, so that a reading far out, such as another program's, pulls on nothing."""
        softened: Floats = misses / np.hypot(1, misses / self.stray)
        return softened

    def _noise(self, loss: float) -> float:
        return max(_LEAST_NOISE, float(np.sqrt(loss / self._spare)))


def near_ceiling(loads: Loads, watts: Watts, margin: Floats | float) -> Flags:
    wanted = watts.idle[loads.machine] + loads.demand(watts.unit)
    near: Flags = wanted * (1 + margin) >= loads.ceiling(watts)
    return near
