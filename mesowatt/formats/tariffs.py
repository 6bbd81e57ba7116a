"""Carbon intensity and the price of electricity over a run: a constant, or a CSV time series."""

import math
import re
from bisect import bisect_right
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import NamedTuple

from mesowatt.formats import cells, zones
from mesowatt.formats import values as v
from mesowatt.formats.files import Source
from mesowatt.formats.series import Series
from mesowatt.formats.series_table import words
from mesowatt.formats.series_units import CARBON, PRICE, Measure, Unit, chosen_unit, series_factor
from mesowatt.formats.table import plain
from mesowatt.options import Options
from mesowatt_core.errors import InputError, suggestion
from mesowatt_core.events import Tariff

_LATEST_START_S = 366 * 86400  # a series that begins later than this into the run is of another year
_OTHER_TITLES = re.compile(
    r"%|percent|duration|interval|\b(share|renewable|(carbon|co ?2).?free|(low|zero).?carbon)"
    r"|\b(id|ptid|version|frequency|volume|year|month|perc)\b|^(column 1|unnamed: 0|index)$"
)


class Quantity(NamedTuple):
    name: str
    option: str
    column_option: str
    measure: Measure
    titles: tuple[str, ...]  # patterns for the column's title, the surest first
    preferred: tuple[str, ...]  # among several such columns
    never: str
    factor: Callable[[Series, str], float] | None = None  # for a column, where `measure` cannot find it


_CARBON = Quantity(
    "carbon",
    "--carbon",
    "--carbon-column",
    CARBON,
    ("intensity|[ma]oer|(/|per) ?[km]wh", "co ?2", "carbon|emission", "^(value|actual|forecast)$"),
    ("(?<!in)direct", "actual", "^(?!.*forecast)"),
    r"price|preis|prix|cost|lmp|[€$£]|\b(eur|usd|gbp|ct|nox|so ?2)\b",
)
_ELECTRICITY = Quantity(
    "electricity",
    "--electricity-price",
    "--price-column",
    PRICE,
    (r"price|preis|prix|precio|tariff|lb?mp|\b(spp|hoep)\b", "cost", "[km]wh", "^value$"),
    ("total", r"incl?\W*vat", "^(?!.*(forecast|export|predispatch))"),
    r"congestion|\bloss|intensity|\b(k?g|lbs?) ?co ?2|^(demand|load|consumption|energy|generation)\W*[km]wh?\W*$",
)
_RATIO = Measure("PUE", "--pue", "", (), lambda middle, most: True)
_PUE = Quantity(
    "pue",
    "--pue",
    "--pue-column",
    _RATIO,
    (r"\bpue\b|usage effectiveness",),
    (),
    r"temp|°|\b[km]?wh?\b",
    lambda series, column: 1,
)
_MOST_PUE = 20  # more is a percentage, or another column


def load_tariffs(options: Options, epoch_s: float | None) -> list[Tariff]:
    """The series that the options name. `epoch_s` is the date of second 0, where the workload has one."""
    dates = dating(options, epoch_s)
    tariffs = []
    for quantity, given, column, unit_name in (
        (_CARBON, options.carbon, options.carbon_column, options.carbon_unit),
        (_ELECTRICITY, options.electricity_price, options.price_column, options.price_unit),
        (_PUE, options.pue, options.pue_column, None),
    ):
        unit = chosen_unit(quantity.measure, unit_name)
        if given is not None and not is_number(given):
            series = Series(Source(given, options.timezone), quantity.column_option)
            tariffs.append(from_file(quantity, series, column, unit, *dates))
        elif column is not None:
            raise InputError(f"{quantity.column_option} needs a file in {quantity.option}")
        elif given is not None:
            tariffs.append(_constant(quantity, round(float(given) * unit.factor, 12)))
    return tariffs


def dating(options: Options, epoch_s: float | None) -> tuple[float | None, str, bool]:
    """The last three arguments of `from_file`."""
    dated_by, same_clock = "the workload's dates", False
    zone = zones.chosen(options.timezone)
    if options.start_time is not None:
        with v.in_file("--start-time"):
            epoch_s, dated_by = _start_time(options.start_time.strip(), zone), "--start-time"
            same_clock = cells.moment(options.start_time.strip(), zone=zone).tzinfo is None
    return epoch_s, dated_by, same_clock


def _start_time(given: str, zone: tzinfo) -> float:
    if cells.depends_on_order(given):
        raise v.Invalid("may mean day/month or month/day; write it as 2025-03-04T08:00:00")
    if cells.may_be_day_number(given):
        raise v.Invalid(f"may mean seconds or {cells.DAY_NUMBER}")
    found = zones.unix_times(cells.moment(given, zone=zone), zone)
    if len(found) != 1:
        verb = "repeated" if found else "skipped"
        raise v.Invalid(f"clocks in {zone} {verb} that time; add its offset, as in 2025-10-26T02:30+01:00")
    return found[0]


def is_number(given: str) -> bool:
    with suppress(ValueError):
        float(given)
        return True
    if cells.readings(given) and not Path(given).exists():
        raise InputError(f"{given}: write a number with a decimal point and no thousands separator")
    return False


def _constant(quantity: Quantity, value: float) -> Tariff:
    with v.in_file(quantity.option):
        _check_value(quantity, value)
    message = f"a constant {value:g} {quantity.measure.unit}"
    return Tariff(t=0, name=quantity.name, times=(0.0,), values=(value,), message=message)


def _check_value(quantity: Quantity, value: float) -> None:
    v.number(abs(value) if quantity is _ELECTRICITY else value)  # markets do clear below zero
    if quantity is _PUE and not 1 <= value <= _MOST_PUE:
        raise v.Invalid(f"a PUE is from 1 to {_MOST_PUE}, such as 1.3, and not {value:g}")


def from_file(
    quantity: Quantity,
    series: Series,
    wanted: str | None,
    unit: Unit,
    epoch_s: float | None,
    dated_by: str,
    same_clock: bool,
) -> Tariff:
    """With `same_clock`, second 0 was given with no zone, and so by the clock of a local series."""
    source = series.source
    column, others = _choose_column(quantity, series, wanted)
    points = series.points(column, lambda value: _check_value(quantity, value))
    if quantity.name == "budget" and series.starts_empty(column):
        raise source.error(f"its first row has no value in {column!r}, and a budget must hold from second 0")
    if quantity.factor:
        factor = quantity.factor(series, column)
    else:
        factor = series_factor(quantity.measure, series, column, unit, points.values)
    series.require_zone(points, beside_utc=epoch_s is not None and not same_clock)
    first, last = points.times[0], points.times[-1]
    zero, lined_up = _second_zero(series, first, epoch_s, dated_by)
    if points.end <= zero or first - zero > _LATEST_START_S:
        raise source.error(f"covers {_spelt(first)} to {_spelt(last)}, but {lined_up}; see --start-time")
    start = max(0, bisect_right(points.times, zero) - 1)
    ours = quantity.measure.unit
    converted = f"read as {ours}" if factor == 1 else f"times {factor:g} to give {ours}"
    said = [f"{source.path.name}, column {column!r}, {converted}", lined_up]
    if series.layout.name:
        said.append(f"read as an export of {series.layout.name}")
    if first > zero:
        said.append(f"the series begins only at second {first - zero:,.0f}")
    if points.gaps:
        said.append(f"empty cells, which keep the value before: {points.gaps:,}")
    if others:
        said.append(f"{quantity.column_option} could choose {', '.join(map(repr, others))}")
    return Tariff(
        t=0,
        name=quantity.name,
        times=tuple(max(0.0, float(time - zero)) for time in points.times[start:]),
        values=tuple(round(value * factor, 12) for value in points.values[start:]),
        valid_until=None if points.end == math.inf else float(points.end - zero),
        message="; ".join(said),
    )


def _second_zero(series: Series, first: float, epoch_s: float | None, dated_by: str) -> tuple[float, str]:
    """The series' time at the run's second 0, and how to say so."""
    if not series.times.dated:
        return 0.0, "its times are counted from the run's second 0"
    if epoch_s is None:
        return first, f"its first row, {_spelt(first)}, is taken as second 0 (--start-time changes that)"
    zone = f"its dates with no zone are read as {series.times.zone}"
    return epoch_s, f"second 0 is {_spelt(epoch_s)} by {dated_by} ({zone})"


def _spelt(time_s: float) -> str:
    return datetime.fromtimestamp(time_s, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def _choose_column(quantity: Quantity, series: Series, wanted: str | None) -> tuple[str, list[str]]:
    """The column to use, and the others of its kind."""
    if not series.numeric:
        raise series.source.error("has times, but no column of numbers")
    if wanted is not None and (named := _named_column(quantity, series, wanted)):
        return named, []
    likely = _likely_columns(quantity, series)
    best = likely
    for pattern in quantity.preferred:
        best = [title for title in best if re.search(pattern, words(title))] or best
    if len(best) == 1:
        return best[0], [title for title in likely if title != best[0]]
    listed = ", ".join(map(repr, best or series.numeric))
    raise series.source.error(
        f"choose the column with {quantity.column_option}; those that hold numbers: {listed}"
    )


def _likely_columns(quantity: Quantity, series: Series) -> list[str]:
    usual = series.layout.column if quantity is _ELECTRICITY else None
    if found := [title for title in series.numeric if usual and re.fullmatch(usual, plain(title))]:
        return found
    plausible = [
        title
        for title in series.numeric
        if not _OTHER_TITLES.search(words(title)) and not re.search(quantity.never, words(title))
    ]
    for pattern in quantity.titles:
        if found := [title for title in plausible if re.search(pattern, words(title))]:
            return found
    return plausible


def _named_column(quantity: Quantity, series: Series, wanted: str) -> str | None:
    """`wanted` names a column, the rows of a region, or both with a comma between them."""
    whole = any(plain(wanted) in plain(title) for title in series.numeric)
    if not whole and series.keep(wanted):
        return None
    column = None
    for name in [wanted] if whole else wanted.split(","):
        found = [title for title in series.numeric if plain(title) == plain(name)]
        if not found and series.keep(name):
            continue
        found = found or [title for title in series.numeric if plain(name) in plain(title)]
        if len(found) != 1:
            hint = f"it fits {', '.join(map(repr, found))}" if found else suggestion(name, series.numeric)
            cause = f"{quantity.column_option} {name!r} names no single column of numbers, and no region"
            raise series.source.error(f"{cause}; {hint}")
        column = found[0]
    return column
