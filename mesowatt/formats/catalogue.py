"""A CSV price list of instance types."""

from pathlib import Path
from typing import Any

from mesowatt.formats import cells
from mesowatt.formats import values as v
from mesowatt.formats.elastic import TYPE_FIELDS, add_type
from mesowatt.formats.files import Source
from mesowatt.formats.table import Columns, Row, read_table
from mesowatt_core.cluster import InstanceType
from mesowatt_core.errors import suggestion

_COLUMNS: Columns = dict.fromkeys(TYPE_FIELDS, ()) | {
    "name": ("type", "instance_type"),
    "threads_per_core": ("threads/core",),
    "mem": ("mem_mib", "memory_mib"),
    "mem_gib": ("gib", "memory_gib", "mem_gb", "memory_gb"),
    "on_demand": ("on_demand_price",),
    "spot": ("spot_price",),
}


def read_catalogue(path: Path) -> tuple[InstanceType, ...]:
    source = Source(path)
    table = read_table(source, _COLUMNS, ["name", "cores", "on_demand"])
    if ("mem" in table.columns) == ("mem_gib" in table.columns):
        raise source.error("the header needs one column for memory: mem or mem_gib", table.header.line)
    for index, title in enumerate(table.header.titles):
        # Other columns are welcome, but a misspelt price would go unnoticed.
        hint = suggestion(title, _COLUMNS.keys() - table.columns.keys())
        if index not in table.columns.values() and hint.startswith(
            ("did you mean 'spot", "did you mean 'thr")
        ):
            raise source.error(f"unknown column {v.shown(title)}; {hint}", table.header.line)
    types: dict[str, InstanceType] = {}
    for row in table:
        with row.blamed(), v.within(f"row {v.shown(row.text('name'))}"):
            row.check_width()
            add_type(_entry(row), types)
    if not types:
        raise source.error("the catalogue has no rows")
    return tuple(types.values())


def _entry(row: Row) -> dict[str, Any]:
    entry: dict[str, Any] = {}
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
            entry[column] = row.number(column)
    return entry
