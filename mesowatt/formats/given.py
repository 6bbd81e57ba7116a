"""Workloads and clusters that are given from Python, and the files that keep them exactly."""

import gzip
import os
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from mesowatt.formats import limits
from mesowatt.formats.files import Source
from mesowatt_core.cluster import Cluster
from mesowatt_core.errors import InputError
from mesowatt_core.jobs import Workload

OPENING = '{"mesowatt_data":'
_MOST_PLAIN = 1 << 20
_SCALARS = {str, int, float, bool, type(None)}
_TEXTS = ("name", "kind", "user", "account", "qos", "class", "group")

Data = TypeVar("Data", Workload, Cluster)


class _File(msgspec.Struct):
    mesowatt_data: str  # the name of the class
    data: msgspec.Raw


def is_frame(value: object) -> bool:
    return hasattr(value, "columns") and hasattr(value, "notna")


def plain(value: Any, depth: int = 0) -> Any:
    """As JSON would give it, from numpy's numbers and arrays, and from DataFrames, whose rows become entries."""
    if type(value) in _SCALARS or depth > limits.NESTING:
        return value
    if isinstance(value, Mapping):
        if type(value) is dict and set(map(type, value.values())) <= _SCALARS:
            return value
        return {plain(key): plain(each, depth + 1) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each, depth + 1) for each in value]
    if is_frame(value):
        return _rows(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if getattr(getattr(value, "dtype", None), "kind", "") in ("m", "M"):  # `tolist` may give nanoseconds
        raise InputError(f"give times as seconds, not as {value!r:.60}")
    return plain(value.tolist(), depth + 1) if hasattr(value, "tolist") else value


def _rows(frame: Any) -> list[dict[str, Any]]:
    """An empty cell is a key left out. It has also turned its column's whole numbers into floats."""
    if frame.index.name == "name" and "name" not in frame.columns:
        frame = frame.reset_index()
    if frame.columns.has_duplicates:
        raise InputError(
            f"the DataFrame has two columns named {frame.columns[frame.columns.duplicated()][0]!r}"
        )

    def cell(key: str, value: Any) -> Any:
        value = plain(value, 1)
        value = int(value) if type(value) is float and value.is_integer() else value
        return str(value) if key in _TEXTS and type(value) is int else value

    rows = zip(frame.to_dict("records"), frame.notna().to_dict("records"), strict=True)
    return [
        {key: cell(key, row[key]) for key in row if known[key]} for row, known in rows if any(known.values())
    ]


def as_file(data: Workload | Cluster) -> tuple[str, bytes]:
    """The suffix and the content. A native file would lose what only a log has, such as its own machine."""
    content = msgspec.json.encode({"mesowatt_data": type(data).__name__, "data": data}, enc_hook=plain)
    return (
        (".json", content)
        if len(content) <= _MOST_PLAIN
        else (".json.gz", gzip.compress(content, 1, mtime=0))
    )


def from_file(source: Source, kind: type[Data]) -> Data:
    from mesowatt.formats.logs import AccountedWorkload

    try:
        file = msgspec.json.decode(source.text, type=_File)
        exact = AccountedWorkload if kind is Workload and file.mesowatt_data == "AccountedWorkload" else kind
        data: Any = msgspec.json.decode(file.data, type=exact)
    except (msgspec.DecodeError, RecursionError) as error:
        raise source.error(f"not a {kind.__name__.lower()} that was stored from Python: {error}") from None
    if isinstance(data, Workload) and data.cluster:
        data = replace(data, cluster=replace(data.cluster, sources=()))
    found: Data = replace(data, sources=(str(source.path),))
    return found
