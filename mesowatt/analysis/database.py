"""A trace in DuckDB. Each view is built when a query first names it."""

import re
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import msgspec

from mesowatt.analysis import schema
from mesowatt.analysis.trace import EVENTS, Trace
from mesowatt_core.errors import InputError, MesowattError, suggestion
from mesowatt_core.events import RunStarted

Row = dict[str, Any]
Rows = tuple[list[str], Iterator[tuple[Any, ...]]]  # column names, and rows to read before the next query

_SOURCE = re.compile(r"(?<=FROM )\w+|(?<=JOIN )\w+")
_MISSING = re.compile(r'Table with name "?(.+?)"? does not exist')
_MOST_JOBS_LISTED = 20_000_000  # one short line of a trace can stand for billions
_SETTINGS: dict[str, Any] = {
    "threads": 1,  # so that sums are added in one order, and `seq` is the order of the trace
    "memory_limit": "450MB",  # the rest spills to the scratch folder
    "autoinstall_known_extensions": False,
    "python_enable_replacements": False,
}


class Sql(NamedTuple):
    description: str
    kind: str  # a `table` is computed once, a `view` at each use
    text: str


class Computed(NamedTuple):
    description: str
    row: type[msgspec.Struct]
    rows: Callable[["Database"], Iterable[msgspec.Struct]]


class Database:
    def __init__(self, source: Path, views: Mapping[str, Sql | Computed]) -> None:
        """`source` is a trace file, or a folder of Elektron's logs."""
        self.scratch = Path(tempfile.mkdtemp(prefix="mesowatt-"))
        self._connection = duckdb.connect(config=_SETTINGS | {"temp_directory": str(self.scratch / "spill")})
        weakref.finalize(self, _discard, self._connection, self.scratch)
        self._views = views
        self._built: set[str] = set()
        self.source = source
        self.imported = source.is_dir()
        self.notes: list[str] = []
        if self.imported:
            from mesowatt.analysis.elektron import convert

            source = self.scratch / "elektron"
            self.notes = convert(self.source, source)
        self.pieces = Trace(source).split(self.scratch)
        self.started = self.pieces.read(RunStarted)[0]
        with suppress(duckdb.InvalidInputException):  # in Jupyter without ipywidgets, where it is off already
            self._connection.execute("SET enable_progress_bar = false")
        # Elektron's logs do not say when a task ends.
        self._connection.execute(
            f"CREATE MACRO run_end() AS '{self.pieces.last_t!r}'::DOUBLE; "
            f"CREATE MACRO unended() AS '{'unknown' if self.imported else 'running'}'; "
            r"CREATE MACRO entry_name(job) AS regexp_replace(job, '-\d+$', '')"
        )

    def has(self, event: str) -> bool:
        return event in self.pieces.files

    def rows(self, sql: str) -> list[Row]:
        return as_dicts(self.stream(sql))

    def row(self, sql: str) -> Row:
        (only,) = self.rows(sql)
        return only

    def columns(self, sql: str) -> dict[str, Any]:
        """Each column as a numpy array."""
        self._build_sources(sql)
        with self._errors():
            return self._connection.execute(sql).fetchnumpy()

    def stream(self, sql: str) -> Rows:
        """Run our own SQL, in which a view follows FROM or JOIN in capitals."""
        self._build_sources(sql)
        with self._errors():
            cursor = self._connection.execute(sql)
        return [column[0] for column in cursor.description], self._fetch(cursor, self._errors)

    def ask(self, sql: str, parameters: Sequence[Any] = ()) -> Rows:
        """Run a user's SQL, which may only read."""
        with self._users_errors():
            statements = duckdb.extract_statements(sql, connection=self._connection)
        if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
            raise InputError("query: give one statement that only reads, such as SELECT or DESCRIBE")
        if re.fullmatch(r"\s*show\s+(all\s+)?tables[\s;]*", sql, re.IGNORECASE):
            return ["name", "description"], iter(self.public_views().items())
        while True:
            with self._users_errors():
                try:
                    cursor = self._connection.execute(sql, parameters)
                    return [column[0] for column in cursor.description], self._fetch(
                        cursor, self._users_errors
                    )
                except duckdb.CatalogException as error:
                    if not (missing := _MISSING.search(str(error))):
                        raise
            self._build(self.view_named(missing[1]))

    def public_views(self) -> dict[str, str]:
        """The name and description of each view that users may query."""
        views = {name: view.description for name, view in sorted(self._views.items()) if name[0] != "_"}
        return views | {name: f"the trace's {name} lines" for name in EVENTS}

    def view_named(self, name: str) -> str:
        if name.lower() not in self.public_views():
            raise InputError(f"no view {name!r}; {suggestion(name, self.public_views())}")
        return name.lower()

    def _fetch(
        self, cursor: duckdb.DuckDBPyConnection, errors: Callable[[], AbstractContextManager[None]]
    ) -> Iterator[tuple[Any, ...]]:
        with errors():
            while batch := cursor.fetchmany(2048):
                yield from batch

    def _build(self, name: str) -> None:
        if name in self._built:
            raise InputError(f"query: write {name} without a schema or database before it")
        if name == "jobs" and (self.row("SELECT sum(count) AS n FROM entries")["n"] or 0) > _MOST_JOBS_LISTED:
            raise InputError(
                f"{self.source}: more than {_MOST_JOBS_LISTED:,} jobs are too many to list; "
                "the views entries and job_runs have the same facts"
            )
        view = self._views.get(name)
        if view is None:
            lines = schema.select(EVENTS[name], self.pieces.files.get(name))
            statement = f"CREATE VIEW {name} AS SELECT *, row_number() OVER () AS seq FROM ({lines})"
        elif isinstance(view, Computed):
            file, encode = self.scratch / f"{name}.jsonl", msgspec.json.Encoder().encode
            with file.open("wb") as out:
                out.writelines(encode(row) + b"\n" for row in view.rows(self))
            statement = f"CREATE TABLE {name} AS {schema.select(view.row, file)}"
        else:
            self._build_sources(view.text)
            statement = f"CREATE {view.kind} {name} AS {view.text}"
        with self._errors():
            self._connection.execute(statement)
        self._built.add(name)

    def _build_sources(self, sql: str) -> None:
        for name in _SOURCE.findall(sql):
            if name not in self._built and (name in EVENTS or name in self._views):
                self._build(name)

    @contextmanager
    def _users_errors(self) -> Iterator[None]:
        try:
            with self._errors():
                yield
        except duckdb.Error as error:
            cause = " ".join(str(error).split("\n\n")[0].split())
            hint = '; write "end" and "at" in double quotes' if re.search(r'near "(end|at)"', cause) else ""
            raise InputError(f"query: {cause}{hint}") from None

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.InvalidInputException, duckdb.DataError) as error:
            self.pieces.trace.raise_first_bad_line()
            raise InputError(f"{self.source}: {str(error).splitlines()[0]}") from None
        except (duckdb.OutOfMemoryException, duckdb.IOException) as error:
            raise MesowattError(f"{self.source}: {str(error).splitlines()[0]}") from None


def as_dicts(result: Rows) -> list[Row]:
    names, rows = result
    return [dict(zip(names, row, strict=True)) for row in rows]


def _discard(connection: duckdb.DuckDBPyConnection, scratch: Path) -> None:
    connection.close()
    shutil.rmtree(scratch, ignore_errors=True)
