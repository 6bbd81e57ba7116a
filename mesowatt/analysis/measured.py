"""A predicted draw beside a cluster's measured one. Both are compared as means over each reading's period."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mesowatt_core.events import MeasuredPower

Floats = NDArray[np.float64]


class Readings(NamedTuple):
    starts: Floats
    ends: Floats
    watts: Floats

    @property
    def seconds(self) -> Floats:
        return self.ends - self.starts

    def within(self, start: float, end: float) -> NDArray[np.bool_]:
        return (self.starts >= start) & (self.ends <= end)

    def only(self, kept: NDArray[np.bool_]) -> "Readings":
        return Readings(self.starts[kept], self.ends[kept], self.watts[kept])

    def means(self, times: Floats, levels: Floats) -> Floats:
        """Of a step function that is 0 at first, and `levels[i]` from `times[i]` on."""
        if not len(times):
            return np.zeros(len(self.watts))
        edges = np.append(times, max(times[-1], self.ends.max()))
        so_far = np.append(0, np.cumsum(levels * np.diff(edges)))
        totals: Floats = np.interp(self.ends, edges, so_far) - np.interp(self.starts, edges, so_far)
        return totals / self.seconds


class Errors(NamedTuple):
    mean: float  # over time, of the miss as a share of the reading
    energy_j: tuple[float, float]  # measured, then predicted
    peak_watts: tuple[float, float]


def readings_of(series: MeasuredPower, start: float, end: float) -> Readings:
    """Those within a run's span: outside it, the workload does not say what the cluster did."""
    times = np.array(series.times)
    every = Readings(times[:-1], times[1:], np.array(series.watts))
    return every.only((every.watts > 0) & every.within(start, end))


def errors_of(readings: Readings, predicted: Floats) -> Errors:
    watts, seconds = readings.watts, readings.seconds
    return Errors(
        float(np.average(np.abs(predicted - watts) / watts, weights=seconds)),
        (float(watts @ seconds), float(predicted @ seconds)),
        (float(watts.max()), float(predicted.max())),
    )
