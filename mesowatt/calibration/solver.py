"""Small least-squares problems with bounds, many at a time."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from mesowatt_core import power

Floats = NDArray[np.float64]
Indexes = NDArray[np.intp]
Flags = NDArray[np.bool_]
Residuals = Callable[[Floats], Floats]
"""From a row of constants for each problem, to a row of residuals for each."""

DEFAULT_EXPONENT = 2.0
EXPONENTS = (0.1, 100.0)  # from the least that a workload may give, to a job that a cap hardly slows
_NUDGE = 1e-6

# The simulator's own formulas, over arrays.
speeds: Callable[..., Floats] = power.speed  # type: ignore[assignment]
supplies: Callable[..., Floats] = np.vectorize(power.supply, otypes=[float])
burst_supplies: Callable[..., Floats] = np.vectorize(power.burst_supply, otypes=[float])


def slopes(residuals: Residuals, at: Floats) -> Floats:
    """How each residual moves with each constant: problems x residuals x constants."""
    here = residuals(at)
    return np.stack([(residuals(at + nudge) - here) / _NUDGE for nudge in np.eye(at.shape[1]) * _NUDGE], 2)


def solve(residuals: Residuals, start: Floats, least: Floats, most: Floats) -> Floats:
    """The constants with the least sum of squares, by Levenberg and Marquardt's method."""
    best, misses = start.copy(), residuals(start)
    damping = np.full(len(start), 1e-3)
    for _ in range(100):
        slope = slopes(residuals, best)
        downhill = -np.einsum("prc,pr->pc", slope, misses)
        free = np.where(downhill > 0, best < most, best > least)
        slope *= free[:, None, :]
        curvature = slope.transpose(0, 2, 1) @ slope
        scale = np.trace(curvature, axis1=1, axis2=2) + 1e-12
        curvature += (damping * scale)[:, None, None] * np.eye(start.shape[1])
        step = np.linalg.solve(curvature, (downhill * free)[:, :, None])[:, :, 0]
        tried = np.clip(best + np.clip(step, -1, 1), least, most)
        tried_misses = residuals(tried)
        before, after = (misses**2).sum(1), (tried_misses**2).sum(1)
        better = after < before
        best[better], misses[better] = tried[better], tried_misses[better]
        damping = np.clip(np.where(better, damping / 5, damping * 5), 1e-10, 1e10)
        if (np.abs(after - before) <= 1e-7 * before + 1e-18).all():
            break
    return best


def standard_errors(slope: Floats, noise: float) -> Floats:
    """Of each constant, from residuals x constants. Infinite where the others could make up for a change."""
    strengths, directions = np.linalg.eigh(slope.T @ slope)
    seen = strengths > 1e-9 * strengths.max() + 1e-18
    errors = noise * np.sqrt((directions[:, seen] ** 2 / strengths[seen]).sum(1))
    return np.where((directions[:, ~seen] ** 2).sum(1) > 1e-6, np.inf, errors)


def non_negative(columns: Floats, values: Floats) -> Floats:
    """The weights of the columns with the least sum of squares, none below 0, by Lawson and Hanson's method."""
    sizes = np.linalg.norm(columns, axis=0)
    sizes[sizes <= 1e-9 * sizes.max()] = np.inf
    gram, target = (columns / sizes).T @ (columns / sizes), values @ (columns / sizes)
    weights = np.zeros(len(sizes))
    for _ in range(5 * len(sizes)):
        downhill = np.where(weights > 0, 0, target - gram @ weights)
        if downhill.max() <= 1e-10 * np.abs(target).max():
            break
        free = weights > 0
        free[downhill.argmax()] = True
        while free.any():
            tried = np.zeros(len(sizes))
            tried[free] = np.linalg.lstsq(gram[free][:, free], target[free], rcond=None)[0]
            if not len(below := np.flatnonzero(tried < 0)):
                weights = tried
                break
            reach = weights[below] / (weights[below] - tried[below])
            weights = np.maximum(0, weights + reach.min() * (tried - weights))
            weights[below[reach.argmin()]], free[below[reach.argmin()]] = 0, False
    found: Floats = weights / sizes
    return found
