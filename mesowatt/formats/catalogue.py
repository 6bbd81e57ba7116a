"""A CSV price list of instance types."""

import re
from pathlib import Path
from typing import Any

from mesowatt.formats import cells
from mesowatt.formats import values as v
from mesowatt.formats.files import Source
from mesowatt.formats.instance_types import TYPE_FIELDS, add_type
from mesowatt.formats.table import Columns, Row, Table, plain, read_table
from mesowatt_core.cluster import InstanceType
from mesowatt_core.errors import suggestion

_PRICES = ("on_demand", "spot", "family_plan", "cross_family_plan")
_PRICE_UNITS = [
    currency + period
    for currency in ("", "usd", "eur", "gbp")
    for period in ("", "/h", "/hr", "/hour", "per hour")
]
_COLUMNS: Columns = dict.fromkeys(TYPE_FIELDS, ()) | {
    "name": ("type", "instance_type"),
    "threads_per_core": ("threads/core",),
    "mem": ("mem_mib", "memory_mib"),
    "mem_gib": ("gib", "memory_gib", "mem_gb", "memory_gb"),
    "gpus": ("gpu",),
    **{price: [price + word + unit for word in ("", "price") for unit in _PRICE_UNITS] for price in _PRICES},
}


def read_catalogue(path: Path) -> tuple[InstanceType, ...]:
    source = Source(path)
    table = read_table(source, _COLUMNS, ["name", "cores", "on_demand"])
    if ("mem" in table.columns) == ("mem_gib" in table.columns):
        raise source.error("the header needs one column for memory: mem or mem_gib", table.header.line)
    _check_other_columns(table)
    types: dict[str, InstanceType] = {}
    for row in table:
        with row.blamed(), v.within(f"row {v.shown(row.text('name'))}"):
            _check_width(row)
            add_type(_entry(row), types)
    if not types:
        raise source.error("the catalogue has no rows")
    return tuple(types.values())


def _check_other_columns(table: Table) -> None:
    """They are welcome, but a misspelt price would go unnoticed."""
    absent = _COLUMNS.keys() - table.columns.keys()
    for index, title in enumerate(table.header.titles):
        hint = suggestion("spot" if "spot" in plain(title) else title, absent)
        if index not in table.columns.values() and hint.startswith(
            ("did you mean 'spot", "did you mean 'thr")
        ):
            raise table.source.error(f"unknown column {v.shown(title)}; {hint}", table.header.line)


def _check_width(row: Row) -> None:
    """A cell that was left out would move the next price into its place."""
    row.check_width()
    if len(row.cells) <= max(row.table.columns.values()):
        raise v.Invalid(
            f"a value is missing: it has {len(row.cells)} cells, and the header {len(row.table.header.titles)}"
        )


def _entry(row: Row) -> dict[str, Any]:
    entry: dict[str, Any] = {}
    amounts = Row(row.table, row.line, [re.sub(r"^[$€£] *|\s*[$€£]$", "", cell) for cell in row.cells])
    for column in row.table.columns:
        cell = row.text(column)
        if column in ("name", "gpu_model"):
            entry[column] = cell or None
        elif column.startswith("mem") and cell and not cells.readings(cell):
            entry["mem"] = cell  # it has a unit
        elif column == "mem_gib":
            gib = row.number(column)
            entry["mem"] = gib and gib * 1024
        else:
            entry[column] = amounts.number(column)
    return entry
