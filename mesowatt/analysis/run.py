"""The results of one run, for scripts, notebooks and the commands."""

import json
from collections.abc import Sequence
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mesowatt.run_files import COMPRESSED_TRACE, SUMMARY, TRACE, WHY_NO_TRACE, kept_no_trace, trace_in
from mesowatt_core.errors import InputError

if TYPE_CHECKING:
    from mesowatt.analysis.database import Database
    from mesowatt.analysis.why.history import History


def trace_source(path: Path) -> Path:
    """The trace file that a path stands for, or the path itself if it holds Elektron's logs."""
    if not path.exists():
        raise InputError(f"{path}: no such run folder or trace file")
    if (trace := trace_in(path)).is_file():
        return trace
    if kept_no_trace(path):
        raise InputError(f"{path}: {WHY_NO_TRACE}")
    if path.is_dir() and not any([*path.glob("*_schedTrace.log"), *path.glob("*.pcplog")]):
        raise InputError(f"{path}: not a run folder: it holds neither trace.jsonl nor Elektron's logs")
    return path


def dataframe_of(rows: Sequence[Any], columns: Sequence[str] | None = None) -> Any:
    try:
        pandas = import_module("pandas")
    except ImportError:
        raise InputError("a DataFrame needs pandas: pip install pandas") from None
    return pandas.DataFrame(rows, columns=columns)


class Run:
    """A run folder, a trace file, or a folder of Elektron's logs.

    Everything is computed from the trace, when it is first asked for. docs/reference/views.md lists the views.
    """

    def __init__(self, folder: Path | str) -> None:
        self._path = Path(folder)
        if not kept_no_trace(self._path):
            self._source = trace_source(self._path)

    @property
    def folder(self) -> Path:
        return self._path.parent if self._path.is_file() else self._path

    @cached_property
    def _source(self) -> Path:
        return trace_source(self._path)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    def __reduce__(self) -> tuple[type["Run"], tuple[Path]]:
        return Run, (self._path,)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The contents of summary.json."""
        from mesowatt.analysis.summary import summarize

        if not kept_no_trace(self._path):
            return summarize(self._source)
        file = self._path / SUMMARY
        try:
            stored: dict[str, Any] = json.loads(file.read_bytes())
            list(stored["warnings"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            raise InputError(
                f"{file}: missing or damaged, and --trace none kept no trace to make it from"
            ) from None
        return stored

    @property
    def warnings(self) -> list[str]:
        """What to know before trusting the figures: unplaced jobs, lost agents, a torn trace and the like."""
        return list(self.summary["warnings"])

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[dict[str, Any]]:
        """The rows of a SELECT over the views. `parameters` fill its question marks."""
        from mesowatt.analysis.database import as_dicts

        return as_dicts(self._database.ask(sql, parameters))

    def table(self, view: str) -> list[dict[str, Any]]:
        """All rows of a view, such as `tasks`."""
        return self._database.rows(f"FROM {self._database.view_named(view)}")

    def dataframe(self, view: str, parameters: Sequence[Any] = ()) -> Any:
        """A view such as `jobs`, or the rows of a SELECT, as a pandas DataFrame."""
        sql = f"FROM {self._database.view_named(view)}" if view.isidentifier() else view
        columns, rows = self._database.ask(sql, parameters)
        return dataframe_of(list(rows), columns)

    def _repr_html_(self) -> str:
        """Notebooks ask for this. Reports are made from runs, so their module is loaded by name."""
        return str(import_module("mesowatt.notebook").html_of_run(self))

    def why(self, job: str) -> dict[str, Any]:
        """What `mesowatt why --json` prints: the reasons for the job's wait, where it ran and what slowed it."""
        from mesowatt.analysis.why.job import explain_job

        return explain_job(self._history, str(job))

    def diff(self, other: "Run", most: int = 5) -> dict[str, Any]:
        """What `mesowatt diff --json` prints, with this run as A."""
        from mesowatt.analysis.diff import diff

        return diff(self._database, other._database, most)

    def check(self) -> None:
        """Audit the trace. Raises a MesowattError that names the first broken invariant."""
        from mesowatt.analysis.audit import audit, check_summary

        if self._source.is_dir():
            raise InputError(
                f"{self.folder}: Elektron's logs record no resources or ends, so cannot be audited"
            )
        audit(self._source)
        if self._source.name in (TRACE, COMPRESSED_TRACE) and (stored := self.folder / SUMMARY).is_file():
            check_summary(stored, self.summary)

    @cached_property
    def _history(self) -> "History":
        from mesowatt.analysis.why.history import read_history

        return read_history(self._source)

    @cached_property
    def _database(self) -> "Database":
        from mesowatt.analysis.views import open_database

        return open_database(self._source)
