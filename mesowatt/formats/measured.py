"""A whole cluster's measured draw: a CSV time series, or OpenDC's consumption.parquet."""

import math
from pathlib import Path

import duckdb
import numpy as np
from numpy.typing import NDArray

from mesowatt.formats import limits, opendc
from mesowatt.formats import values as v
from mesowatt.formats.files import Parquet, Source, open_source
from mesowatt.formats.reshape import bounds
from mesowatt.formats.series import Series
from mesowatt.formats.series_budgets import watts_in
from mesowatt.formats.series_units import Measure, Unit
from mesowatt.formats.tariffs import Quantity, dating, from_file
from mesowatt.options import Options
from mesowatt_core.errors import InputError
from mesowatt_core.events import MeasuredPower

Floats = NDArray[np.float64]
_DRAW = Quantity(
    "measured",
    "--measured",
    "--measured-column",
    Measure("W", "", "", (), lambda middle, most: True),
    (r"power|draw|watts|\b[km]? ?w\b",),
    ("cluster|total",),
    r"price|cost|intensity|budget|limit|\bcap\b|temp|°",
    lambda series, column: watts_in(series, column, "a draw"),
)


def load_measured(options: Options, epoch_s: float | None) -> MeasuredPower:
    """The series that `--measured` names. `epoch_s` is the date of second 0, where the workload has one."""
    assert options.measured is not None
    if Path(options.measured).is_dir():
        raise InputError(f"{options.measured}: a folder; name the file, such as its consumption.parquet")
    source = open_source(options.measured, options.timezone)
    read = _from_parquet if isinstance(source, Parquet) else _from_table
    starts, ends, watts, message = read(source, options, epoch_s)
    kept = (starts >= 0) & (ends > starts) & (watts > 0)
    if options.measured_window is not None:
        first, last = window_of("--measured-window", options.measured_window)
        kept &= (starts >= first) & (ends <= last)
    if not kept.any():
        where = "in --measured-window" if options.measured_window else "after second 0"
        raise source.error(f"no reading above 0 W lies {where} ({message})")
    if kept.sum() > limits.READINGS:
        raise source.error(f"more than the limit of {limits.READINGS:,} readings; average them over longer")
    if blank := int((~(watts > 0)).sum()):
        message += f"; readings of 0 W or none, which are left out: {blank:,}"
    starts, ends = starts[kept].round(6), ends[kept].round(6)
    times = np.union1d(starts, ends)
    values = np.zeros(len(times) - 1)
    values[np.searchsorted(times[:-1], starts, "right") - 1] = watts[kept].round(3)
    return MeasuredPower(0.0, tuple(times.tolist()), tuple(values.tolist()), message)


def window_of(option: str, span: str) -> tuple[float, float]:
    first, last = bounds(option, span, "FROM:TO in seconds, such as 0:86400")
    return first or 0.0, math.inf if last is None else last


def _from_table(
    source: Source, options: Options, epoch_s: float | None
) -> tuple[Floats, Floats, Floats, str]:
    series = Series(source, _DRAW.column_option)
    dates = dating(options, epoch_s)
    read = from_file(_DRAW, series, options.measured_column, Unit(), *dates)
    if dates[0] is None and series.times.dated and not series.times.ends and "empty cells" in read.message:
        # The first row is second 0 even if it has no value, or every reading would come too early.
        first = min(time_s for row in series.rows() for time_s in series.times.of(row))
        dated_by = "its first row, which --start-time changes"
        read = from_file(_DRAW, series, options.measured_column, Unit(), first, dated_by, True)
    if read.valid_until is None:
        raise source.error("needs two readings or more")
    starts = np.array(read.times)
    lengths = np.diff(starts, append=read.valid_until)
    kept = _without_gaps(lengths)
    message = read.message
    if (kept < lengths).any():
        message = message.replace("which keep the value before", "which are left out")
        message += f"; gaps, which are left out: {(kept < lengths).sum():,}"
    return starts, starts + kept, np.array(read.values), message


def _from_parquet(
    source: Source, options: Options, epoch_s: float | None
) -> tuple[Floats, Floats, Floats, str]:
    """Each row is for the time since the one before."""
    if options.measured_column not in (None, "power_draw"):
        raise source.error("--measured-column is for CSV; OpenDC's Parquet has its draw in power_draw")
    with duckdb.connect(config=opendc.SETTINGS) as database, opendc.reading(source.path):
        types = opendc.open_view(
            database, source.path, "consumption", ("timestamp", "power_draw"), limits.LINES
        )
        found = database.execute(
            f"""SELECT DISTINCT {opendc.as_ms('"timestamp"', types["timestamp"])} AS ms,
                coalesce(power_draw::DOUBLE, 0) AS watts
            FROM consumption WHERE ms IS NOT NULL ORDER BY ms"""
        ).fetchnumpy()
        ends, watts = np.asarray(found["ms"]) / 1000, np.asarray(found["watts"])
        if len(ends) < 2:
            raise v.Invalid("needs two readings or more")
        if not np.diff(ends).all():
            raise v.Invalid("several readings have one timestamp; add up the hosts, for one row at each")
        if (watts < 0).any() or (watts > limits.AMOUNT).any():
            raise v.Invalid(f"power_draw must be watts, from 0 to {limits.AMOUNT:,}")
    lined_up = "its times are counted from the run's second 0"
    if (first_s := opendc.epoch_of(round(ends[0] * 1000), source)) is not None:
        zero_s, dated_by, _ = dating(options, epoch_s)
        if zero_s is None:
            raise source.error("it has dates and the workload has none; give second 0 with --start-time")
        ends, lined_up = ends - ends[0] + (first_s - zero_s), f"second 0 is given by {dated_by}"
    lengths = _without_gaps(np.diff(ends, prepend=2 * ends[0] - ends[1]))
    return ends - lengths, ends, watts, f"{source.path.name}, column 'power_draw', read as W; {lined_up}"


def _without_gaps(lengths: Floats) -> Floats:
    """Where a meter keeps a steady beat, a longer step is a gap. A log of changes has none."""
    usual = np.median(lengths)
    steady = np.mean(np.abs(lengths - usual) <= 0.1 * usual) >= 0.8
    return np.where(steady & (lengths > 1.5 * usual), usual, lengths)
