"""Results as CSV."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from mesowatt.analysis.costs import uses_by_hour
from mesowatt.analysis.database import Database
from mesowatt_core.errors import InputError

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_JOBS = """
SELECT j.* EXCLUDE (n), e.energy_j, c.cost, e.* EXCLUDE (framework, job, kind, energy_j)
FROM (SELECT *, row_number() OVER () AS n FROM jobs) j
LEFT JOIN job_footprints e USING (framework, job) LEFT JOIN job_costs c USING (framework, job)
ORDER BY n"""
_POWER = """
SELECT p.*, c.watts AS cluster_watts
FROM host_power p ASOF LEFT JOIN _cluster_draw c ON p.t >= c.t
ORDER BY p.t, p.host"""


def write_csv(out: TextIO, names: Sequence[str], rows: Iterable[Sequence[Any]], delimiter: str = ",") -> None:
    # The writer quotes a carriage return only if it is part of the line ending.
    writer = csv.writer(_UnixLines(out), delimiter=delimiter)
    writer.writerow(map(_cell, names))
    writer.writerows(map(_cell, row) for row in rows)


class _UnixLines:
    def __init__(self, out: TextIO) -> None:
        self._out = out

    def write(self, row: str) -> int:
        return self._out.write(row[:-2] + "\n")


def _cell(value: Any) -> Any:
    """Text that a spreadsheet would run gets an apostrophe. Whole numbers lose their decimal point."""
    if isinstance(value, str):
        return "'" + value if value.lstrip(" ").startswith(_FORMULA_STARTS) else value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, list):
        return _cell(" ".join(str(_cell(each)) for each in value))
    return value


def tasks(database: Database, out: TextIO) -> None:
    write_csv(out, *database.stream("SELECT * EXCLUDE (seq) FROM tasks ORDER BY seq"))


def jobs(database: Database, out: TextIO) -> None:
    write_csv(out, *database.stream(_JOBS))


def power(database: Database, out: TextIO) -> None:
    if not database.has("power"):
        raise InputError(f"{database.source}: this run has no power figures")
    write_csv(out, *database.stream(_POWER))


def colocation(database: Database, out: TextIO) -> None:
    write_csv(out, *database.stream("FROM colocation"))


def hourly_cost(database: Database, out: TextIO) -> None:
    if not database.rows("FROM _rented LIMIT 1"):
        raise InputError(f"{database.source}: this run has no instances and no agents with a price_per_hour")
    hours = list(uses_by_hour(database).values())
    families = sorted({use.family for uses in hours for use in uses if use.pool == "on_demand"})
    names, bills = database.stream("FROM hourly_cost")
    extra = [f"{family}_{figure}" for family in families for figure in ("core_hours", "cost")]
    rows = []
    for bill, uses in zip(bills, hours, strict=True):
        amounts: dict[str, float] = defaultdict(float)
        for use in uses:
            if use.pool == "on_demand":
                amounts[f"{use.family}_core_hours"] += use.cores * use.hours
                amounts[f"{use.family}_cost"] += use.price * use.hours
        rows.append([*bill, *(round(amounts[name], 12) for name in extra)])
    write_csv(out, names + extra, rows)
