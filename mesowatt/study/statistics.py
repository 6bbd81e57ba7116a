"""Means and changes with 95% confidence intervals, by Student's t."""

import functools
import math
from collections.abc import Mapping
from statistics import mean, variance

from mesowatt.report.tables import Estimate

Samples = Mapping[int, float]  # by seed


def mean_of(samples: Samples) -> Estimate:
    """Values that are all alike get no interval: they say nothing of how far the mean may be off."""
    spread = _variance_of_mean(samples)
    return Estimate(
        mean(samples.values()), t_quantile(len(samples) - 1) * math.sqrt(spread) if spread else None
    )


def change_from(baseline: Samples, samples: Samples) -> Estimate | None:
    """The ratio of the means, less 1. Its interval is the delta method's, which is of the first order."""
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
        # One seed shuffles the jobs alike in both, so the runs are taken in pairs.
        spread = _variance_of_mean({seed: samples[seed] - ratio * baseline[seed] for seed in samples})
        freedom = len(samples) - 1
    else:
        own, other = _variance_of_mean(samples), ratio**2 * _variance_of_mean(baseline)
        spread = own + other
        welch = spread**2 / (own**2 / (len(samples) - 1) + other**2 / (len(baseline) - 1) or 1)
        freedom = max(1, math.floor(welch + 1e-9))
    margin = t_quantile(freedom) * math.sqrt(spread) / abs(base)
    return Estimate(change, margin if margin > 1e-12 else None)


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
