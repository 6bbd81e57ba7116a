"""Derives DuckDB's columns from a Struct, because inference fails on lines that leave out defaults."""

import functools
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

import msgspec

from mesowatt.analysis.trace import LONGEST_LINE

_SCALARS = {str: "VARCHAR", float: "DOUBLE", int: "BIGINT", bool: "BOOLEAN"}


def select(kind: type[msgspec.Struct], file: Path | None) -> str:
    """SQL for a file of such lines, with defaults filled in. With no file it has no rows."""
    filled, types, empty = _columns(kind)
    if file is None:
        return f"SELECT {empty} WHERE false"
    return (
        f"SELECT {filled} FROM read_json({literal(str(file))}, format = 'newline_delimited', "
        f"columns = {{{types}}}, maximum_object_size = {min(LONGEST_LINE, file.stat().st_size + 1024)})"
    )


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


@functools.cache
def _columns(kind: type[msgspec.Struct]) -> tuple[str, str, str]:
    fields = msgspec.structs.fields(kind)
    return (
        ", ".join(f'{_filled(field)} AS "{field.name}"' for field in fields),
        ", ".join(f"'{field.name}': '{_sql_type(field.type)}'" for field in fields),
        ", ".join(f'NULL::{_sql_type(field.type)} AS "{field.name}"' for field in fields),
    )


def _filled(field: msgspec.structs.FieldInfo) -> str:
    name = f'"{field.name}"'
    if NoneType in get_args(field.type):
        return name
    if field.required:
        return f"coalesce({name}, error('a line has no {field.name}'))"
    if field.type in _SCALARS:
        return f"coalesce({name}, {field.default!r})"
    return f"coalesce({name}, {'MAP {}' if get_origin(field.type) is dict else '[]'})"


def _sql_type(annotation: Any) -> str:
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin is None:
        return _SCALARS[annotation]
    if origin is UnionType:
        return _sql_type(inner[0])
    if origin is dict:
        return f"MAP(VARCHAR, {_sql_type(inner[1])})"
    return f"{_sql_type(inner[0])}[]"
