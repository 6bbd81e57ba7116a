"""Means and changes with 95% confidence intervals, by Student's t."""

import functools
import math
from collections.abc import Mapping
from statistics import mean, variance
from typing import Any

from mesowatt.report.tables import Estimate

Samples = Mapping[Any, float]  # by replicate


def mean_of(samples: Samples) -> Estimate:
    """Values that are all alike get no interval: they say nothing of how far the mean may be off."""
    spread = _variance_of_mean(samples)
    return Estimate(
        mean(samples.values()), t_quantile(len(samples) - 1) * math.sqrt(spread) if spread else None
    )


def change_from(baseline: Samples, samples: Samples) -> Estimate | None:
    """The ratio of the means, less 1. Runs of the same replicates are taken in pairs."""
    base = mean(baseline.values())
    if not base:
        return None
    ratio = mean(samples.values()) / base
    change = (ratio - 1) * math.copysign(1, base)  # a cost below 0 rises as it nears 0
    if min(len(baseline), len(samples)) < 2 or not (
        _variance_of_mean(baseline) or _variance_of_mean(samples)
    ):
        return Estimate(change)
    if baseline.keys() == samples.keys():
        spread, freedom = _jackknife(baseline, samples, ratio), len(samples) - 1
    else:
        spread, freedom = _welch(samples, {key: ratio * value for key, value in baseline.items()})
    margin = t_quantile(freedom) * math.sqrt(spread) / abs(base)
    return Estimate(change, margin if margin > 1e-12 else None)


def differ(one: Samples, other: Samples) -> bool:
    """Whether the interval of the difference leaves out 0. Where neither varies, any difference counts."""
    if len(one) > 1 and one.keys() == other.keys():
        gap, margin = mean_of({key: one[key] - other[key] for key in one})
        return abs(gap) > (margin or 0)
    spread, freedom = _welch(one, other)
    return abs(mean(one.values()) - mean(other.values())) > t_quantile(freedom) * math.sqrt(spread)


def _jackknife(baseline: Samples, samples: Samples, ratio: float) -> float:
    """The variance of the ratio, times the baseline's mean squared, from leaving out each pair in turn.

    The delta method's is too small where one heavy workload dominates the means, as is usual for waits.
    """
    count, total = len(samples), math.fsum(baseline.values())
    residuals = {key: samples[key] - ratio * baseline[key] for key in samples}
    if any(value == total for value in baseline.values()):  # without that pair there is no ratio
        return _variance_of_mean(residuals)
    shifts = [residual / (total - baseline[key]) for key, residual in residuals.items()]
    return variance(shifts) * (count - 1) ** 2 / count * (total / count) ** 2


def _welch(one: Samples, other: Samples) -> tuple[float, int]:
    """The variance of the difference of two independent means, and its degrees of freedom."""
    parts = [(_variance_of_mean(each), len(each) - 1) for each in (one, other) if len(each) > 1]
    spread = sum(part for part, _ in parts)
    welch = spread**2 / (sum(part**2 / freedom for part, freedom in parts) or 1)
    return spread, max(1, math.floor(welch + 1e-9))


@functools.cache
def t_quantile(freedom: int) -> float:
    """The t that |T| stays under with probability 0.95."""
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        angle = (low + high) / 2
        low, high = (angle, high) if _within(angle, freedom) < 0.95 else (low, angle)
    return math.sqrt(freedom) * math.tan(low)


def _within(angle: float, freedom: int) -> float:
    """P(|T| < sqrt(freedom) tan(angle)), which is a finite series for whole degrees of freedom."""
    odd, cosine = freedom % 2, math.cos(angle)
    total, term = 0.0, cosine**odd
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= cosine**2 * (power + 1) / (power + 2)
    return (angle + math.sin(angle) * total) * 2 / math.pi if odd else math.sin(angle) * total


def _variance_of_mean(samples: Samples) -> float:
    return variance(samples.values()) / len(samples) if len(samples) > 1 else 0.0
