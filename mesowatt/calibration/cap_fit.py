"""Fits both models of slowdown to run times at several caps, for jobs that each have one device to itself."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mesowatt.calibration.cap_table import Point
from mesowatt.calibration.solver import (
    DEFAULT_EXPONENT,
    EXPONENTS,
    Flags,
    Floats,
    burst_supplies,
    solve,
    speeds,
    supplies,
)

MODELS = ("supply", "burst")
_LEAST_BURST = 1e-6
_EXPONENT_PULL = 0.015  # towards 1: few points leave the steepness open, and a steep curve extrapolates badly
_TIMING_NOISE = 0.01  # differences of fit below this say nothing about which model is right


class Measured:
    """Series side by side, one to a row. Short ones are padded in front with points of no weight."""

    def __init__(self, series: Sequence[Sequence[Point]]) -> None:
        self.counts = np.array([len(points) for points in series])
        width = int(self.counts.max())
        padded = np.array([[points[0]] * (width - len(points)) + list(points) for points in series])
        self.caps, self.times, self.draws = padded[:, :, 0], padded[:, :, 1], padded[:, :, 2]
        self.real: Flags = np.arange(width) >= width - self.counts[:, None]
        self.peak = float(self.caps.max())
        self.full_draws: Floats = np.minimum(self.draws[:, -1:], self.peak)
        # Most simulations run without a cap, so the highest counts as much as the others together.
        self.weights: Floats = self.real.astype(float)
        self.weights[:, -1] = np.maximum(1, self.counts - 1)
        lowest_cap, its_draw, full_draw = self.caps[:, 0], self.draws[:, 0], self.full_draws[:, 0]
        self.bound: Flags = (lowest_cap < full_draw) & (self.counts > 1)
        # A cap above the mean draw that still lowers it is cutting off bursts.
        self.held_back: Flags = self.bound | (its_draw < 0.95 * full_draw)


@dataclass(frozen=True)
class CapFit:
    """Columns of constants, with a row for each series. `burst` counts only where `bursty`."""

    measured: Measured
    idle: float
    shaped: Flags  # the exponent is fitted
    bursty: Flags
    durations: Floats
    exponents: Floats
    bursts: Floats
    loss: float

    def times(self, caps: Floats) -> Floats:
        supply = _supply(self.measured, self.idle, self.bursty, caps)
        return self.durations / speeds(supply, self.exponents, 0, 0, self.bursts)

    def draws(self, caps: Floats) -> Floats:
        demand = self.measured.full_draws - self.idle
        return self.idle + demand * supplies(demand, caps - self.idle)


def fit_caps(measured: Measured, model: str, idle: float | None) -> CapFit:
    """With the model `auto`, the default one unless bursts explain the times clearly better."""
    if model != "auto":
        return _fit_at(measured, model, idle) if idle is not None else _fit_with_idle(measured, model)
    plain, bursty = (fit_caps(measured, name, idle) for name in MODELS)
    noise = measured.weights[measured.held_back].sum() * _TIMING_NOISE**2 / 4
    unexplained = [_misfit(fit) + noise for fit in (plain, bursty)]
    return bursty if unexplained[1] < 0.7 * unexplained[0] else plain


def shows_idle(measured: Measured) -> bool:
    """The idle draw bends the curve of time against cap, which takes two binding caps and one more."""
    binding = (measured.real & (measured.caps < measured.full_draws))[:, :-1].sum(1)
    return bool((binding >= 2).any())


def _fit_with_idle(measured: Measured, model: str) -> CapFit:
    if not shows_idle(measured):
        return _fit_at(measured, model, 0.0)
    highest = min(float(measured.draws.min()), 0.95 * float(measured.caps.min()))
    low, high = 0.0, highest
    for _ in range(4):
        tried = np.linspace(low, high, 7)
        best = min((_fit_at(measured, model, float(idle)) for idle in tried), key=lambda fit: fit.loss)
        low, high = max(0.0, best.idle - (high - low) / 6), min(highest, best.idle + (high - low) / 6)
    return best


def _fit_at(measured: Measured, model: str, idle: float) -> CapFit:
    bursty = measured.held_back & (measured.counts >= 3) & (model == "burst")
    shaped = bursty | measured.bound
    supply = _supply(measured, idle, bursty, measured.caps)
    weights = measured.weights

    def constants(logs: Floats) -> tuple[Floats, Floats]:
        # A job that is one long burst, under the ordinary supply, is the default model.
        exponents = np.where(shaped[:, None], np.exp(logs[:, :1]), DEFAULT_EXPONENT)
        return exponents, np.where(bursty[:, None], np.exp(logs[:, 1:]), 1.0)

    def log_work(logs: Floats) -> tuple[Floats, Floats]:
        exponents, bursts = constants(logs)
        each = np.log(measured.times * speeds(supply, exponents, 0, 0, bursts))
        return each, np.average(each, 1, weights, keepdims=True)

    def residuals(logs: Floats) -> Floats:
        each, mean = log_work(logs)
        return np.hstack([(each - mean) * np.sqrt(weights), _EXPONENT_PULL * logs[:, :1] * bursty[:, None]])

    start = np.tile(np.log([1.0, 0.1]), (len(supply), 1))
    logs = solve(residuals, start, np.log([EXPONENTS[0], _LEAST_BURST]), np.log([EXPONENTS[1], 1.0]))
    loss = float((residuals(logs) ** 2).sum())
    return CapFit(measured, idle, shaped, bursty, np.exp(log_work(logs)[1]), *constants(logs), loss)


def _supply(measured: Measured, idle: float, bursty: Flags, caps: Floats) -> Floats:
    demand, limit = measured.full_draws - idle, caps - idle
    in_bursts = burst_supplies(demand, limit, measured.peak - idle)
    return np.where(bursty[:, None], in_bursts, supplies(demand, limit))


def _misfit(fit: CapFit) -> float:
    measured = fit.measured
    squares = measured.weights * np.log(fit.times(measured.caps) / measured.times) ** 2
    return float(squares[measured.held_back].sum())
