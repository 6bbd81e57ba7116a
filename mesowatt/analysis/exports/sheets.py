"""Results as CSV."""

import csv
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from mesowatt.analysis.database import Database

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(out: TextIO, names: Sequence[str], rows: Iterable[Sequence[Any]], delimiter: str = ",") -> None:
    writer = csv.writer(out, delimiter=delimiter)
    writer.writerow(map(_cell, names))
    writer.writerows(map(_cell, row) for row in rows)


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
