"""Reads a table of run time and mean power at several caps."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from mesowatt.formats import values as v
from mesowatt.formats.files import Source
from mesowatt.formats.table import Row, Table, find_header, plain, positions, possible_headers
from mesowatt_core.errors import InputError, suggestion

USUAL_TITLES = {
    "cap": ("cap", "cap_watts", "cap_w", "power_cap", "power_limit", "limit"),
    "time": ("time", "time_s", "seconds", "run_time", "duration", "time_per_epoch"),
    "power": ("power", "power_w", "watts", "mean_watts", "mean_power", "average_power"),
}
MOST_SERIES = 2000
MOST_CAPS = 100  # of one series


class Point(NamedTuple):
    cap: float
    time: float
    power: float


@dataclass(frozen=True)
class CapTable:
    """Each series runs from its lowest cap to its highest, with repeats averaged."""

    series: dict[str, list[Point]]
    series_titles: list[str]


def read_cap_table(path: Path, titles: dict[str, str | None], series: list[str] | None) -> CapTable:
    """`titles` names the cap, time and power columns; `series` those that tell jobs apart (None: the rest)."""
    table, measured, series = _open(Source(path), titles, series)
    repeats: dict[str, dict[float, list[Point]]] = {}
    for row in table:
        with row.blamed():
            row.check_width()
            point = _point(row, measured)
        name = "/".join(map(row.text, series)) or "job"
        repeats.setdefault(name, {}).setdefault(point.cap, []).append(point)
        if len(repeats) > MOST_SERIES or len(repeats[name]) > MOST_CAPS:
            limit = f"{MOST_SERIES:,} series, or of {MOST_CAPS} caps in one"
            raise table.source.error(f"more than the limit of {limit}", row.line)
    if not repeats:
        raise table.source.error("no rows below the header")
    if max(map(len, repeats.values())) < 2:
        told = f" Rows are told apart by {', '.join(series)}; --series-columns changes that." * bool(series)
        raise table.source.error(f"no job was measured at more than one cap.{told}")
    averaged = {
        name: [Point(*map(fmean, zip(*caps[cap], strict=True))) for cap in sorted(caps)]
        for name, caps in repeats.items()
    }
    _check_units(table.source, averaged)
    return CapTable(averaged, series)


def _open(
    source: Source, titles: dict[str, str | None], series: list[str] | None
) -> tuple[Table, dict[str, str], list[str]]:
    wanted = {key: (title,) if title else USUAL_TITLES[key] for key, title in titles.items()}
    header = find_header(possible_headers(source), {names[0]: names[1:] for names in wanted.values()})
    if header is None:
        raise source.error(
            "neither a trace nor a table with known columns; "
            "name them with --cap-column, --time-column and --power-column"
        )
    known = [title for title in header.titles if plain(title)]
    chosen: dict[str, str] = {}
    for key, names in wanted.items():
        found = positions(known, {names[0]: names[1:]})
        if not found:
            hint = suggestion(names[0], known) if titles[key] else f"it has {', '.join(known)}"
            raise source.error(f"no column {names[0]!r} for --{key}-column; {hint}", header.line)
        chosen[key] = known[found[names[0]]]
    if len(set(chosen.values())) < len(chosen):
        raise InputError("--cap-column, --time-column and --power-column must name three different columns")
    series = [title for title in known if title not in chosen.values()] if series is None else series
    for title in series:
        if not positions(known, {title: ()}):
            raise source.error(f"no column {title!r} for --series-columns; {suggestion(title, known)}")
    return Table(source, header, dict.fromkeys([*chosen.values(), *series], ())), chosen, series


def _point(row: Row, titles: dict[str, str]) -> Point:
    values = {}
    for key, title in titles.items():
        value = row.duration(title) if key == "time" else row.number(title)
        if value is None:
            raise v.Invalid(f"{title} is missing")
        with v.within(title):
            values[key] = v.positive(v.number)(value)
    return Point(**values)


def _check_units(source: Source, series: dict[str, list[Point]]) -> None:
    """A device may overshoot a cap that it cannot keep, but not its highest one by far."""
    for name, points in series.items():
        if points[-1].power > 1.5 * points[-1].cap:
            raise source.error(
                f"{name} draws {points[-1].power:g} under a cap of {points[-1].cap:g}; "
                "cap and power must both be in watts, and of the same device"
            )
