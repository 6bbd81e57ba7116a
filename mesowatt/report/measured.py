"""A run's draw beside the series that `--measured` gave it."""

from typing import NamedTuple

import numpy as np

from mesowatt.analysis.measured import Errors, Floats, Readings, errors_of, readings_of
from mesowatt.analysis.run import Run
from mesowatt.report.series import MOST_STEPS, Row
from mesowatt_core.events import MeasuredPower

_BINS = 500  # as many as the run's own draw has


class Comparison(NamedTuple):
    about: str
    errors: Errors | None  # None if there is nothing to compare
    rows: list[Row]


def compare_with_measured(run: Run, start: float, end: float) -> Comparison | None:
    if not (found := run.query("SELECT times, watts, message FROM measured_power ORDER BY seq DESC LIMIT 1")):
        return None
    series = MeasuredPower(0.0, **found[0])
    readings = readings_of(series, start, end)
    if not len(readings.watts):
        return Comparison(f"No reading lies within the run: {series.message}.", None, [])
    (draw,) = run.query(
        "SELECT list(t ORDER BY t) AS times, list(watts ORDER BY t) AS watts FROM cluster_power"
    )
    if not draw["times"]:
        return Comparison("The run's own draw is unknown, so it cannot be compared.", None, [])
    predicted = readings.means(np.array(draw["times"]), np.array(draw["watts"]))
    about = (
        f"Measured: {series.message}. The figures are over its {len(predicted):,} readings from second "
        f"{readings.starts[0]:,.0f} to {readings.ends[-1]:,.0f}, with the run's draw averaged over each."
    )
    return Comparison(about, errors_of(readings, predicted), _rows(readings))


def _rows(readings: Readings) -> list[Row]:
    """A step for each reading, or for each of some equal stretches of time."""
    starts, watts = readings.starts, readings.watts
    if len(watts) > MOST_STEPS:
        place = (_BINS * (starts - starts[0]) / (readings.ends[-1] - starts[0])).astype(int)
        firsts = np.flatnonzero(np.diff(place, prepend=-1))
        joules: Floats = np.add.reduceat(watts * readings.seconds, firsts)
        starts, watts = starts[firsts], joules / np.add.reduceat(readings.seconds, firsts)
    points = zip([*starts, readings.ends[-1]], [*watts, watts[-1]], strict=True)
    return [{"series": "measured", "t_s": float(t), "watts": round(float(w), 3)} for t, w in points]
