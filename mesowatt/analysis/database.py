"""A trace in DuckDB. Each view is built when a query first names it."""

import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from mesowatt.analysis import schema
from mesowatt.analysis.trace import EVENTS, Trace
from mesowatt.analysis.views import sql_views
from mesowatt_core.errors import MesowattError

Row = dict[str, Any]

_SOURCE = re.compile(r"(?:FROM|JOIN)\s+(\w+)|(\b_\w+)\(")
_SETTINGS: dict[str, Any] = {
    "threads": 1,  # so that sums are added in one order, and `seq` is the order of the trace
    "memory_limit": "450MB",  # the rest spills to the scratch folder
    "autoinstall_known_extensions": False,
    "python_enable_replacements": False,
}


class Database:
    def __init__(self, path: Path) -> None:
        self.scratch = Path(tempfile.mkdtemp(prefix="mesowatt-"))
        self._connection = duckdb.connect(config=_SETTINGS | {"temp_directory": str(self.scratch / "spill")})
        self.close = weakref.finalize(self, _discard, self._connection, self.scratch)
        self.pieces = Trace(path).split(self.scratch)
        self._built: set[str] = set()
        self._connection.execute(
            f"SET enable_progress_bar = false; CREATE MACRO run_end() AS '{self.pieces.last_t!r}'::DOUBLE"
        )

    def has(self, event: str) -> bool:
        return event in self.pieces.files

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        names, rows = self.stream(sql, parameters)
        return [dict(zip(names, row, strict=True)) for row in rows]

    def row(self, sql: str) -> Row:
        (only,) = self.rows(sql)
        return only

    def stream(self, sql: str, parameters: Sequence[Any] = ()) -> tuple[list[str], Iterator[tuple[Any, ...]]]:
        """The column names, and rows that must be read before the next query."""
        self._build_sources(sql)
        with self._errors():
            cursor = self._connection.execute(sql, parameters)
        return [column[0] for column in cursor.description], self._fetch(cursor)

    def _fetch(self, cursor: duckdb.DuckDBPyConnection) -> Iterator[tuple[Any, ...]]:
        with self._errors():
            while batch := cursor.fetchmany(2048):
                yield from batch

    def build(self, name: str) -> None:
        if name in self._built:
            return
        if name in EVENTS:
            lines = schema.select(EVENTS[name], self.pieces.files.get(name))
            statement = f"CREATE VIEW {name} AS SELECT *, row_number() OVER () AS seq FROM ({lines})"
        elif view := sql_views().get(name):
            self._build_sources(view.sql)
            statement = f"CREATE {view.kind} {name} {'' if view.kind == 'macro' else 'AS'} {view.sql}"
        else:
            return
        with self._errors():
            self._connection.execute(statement)
        self._built.add(name)

    def _build_sources(self, sql: str) -> None:
        for table, macro in _SOURCE.findall(sql):
            self.build(table or macro)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.InvalidInputException, duckdb.ConversionException):
            self.pieces.trace.raise_first_bad_line()
            raise
        except (duckdb.OutOfMemoryException, duckdb.IOException) as error:
            raise MesowattError(f"{self.pieces.trace.path}: {str(error).splitlines()[0]}") from None


def _discard(connection: duckdb.DuckDBPyConnection, scratch: Path) -> None:
    connection.close()
    shutil.rmtree(scratch, ignore_errors=True)
