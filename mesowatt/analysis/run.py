"""The results of one run, for scripts, notebooks and the commands."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mesowatt_core.errors import InputError

if TYPE_CHECKING:
    from mesowatt.analysis.database import Database


class Run:
    """A run folder or a trace file. Everything is computed from the trace, when it is first asked for."""

    def __init__(self, folder: Path | str) -> None:
        path = Path(folder)
        self._source = path / "trace.jsonl" if path.is_dir() else path
        if not self._source.is_file():
            raise InputError(
                f"{path}: " + ("no trace.jsonl in this folder" if path.is_dir() else "no such run")
            )
        self.folder = self._source.parent

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The contents of summary.json."""
        from mesowatt.analysis.summary import summarize

        return summarize(self._database)

    @cached_property
    def warnings(self) -> list[str]:
        """What to know before trusting the figures: unplaced jobs, lost agents, a torn trace and the like."""
        from mesowatt.analysis.caveats import caveats

        return caveats(self._database, self.summary)

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[dict[str, Any]]:
        """The rows of a SELECT over the views. `parameters` fill its question marks."""
        return self._database.rows(sql, parameters)

    def table(self, view: str) -> list[dict[str, Any]]:
        """All rows of a view, such as `tasks`."""
        return self._database.rows(f"FROM {view}")

    @cached_property
    def _database(self) -> "Database":
        from mesowatt.analysis.database import Database

        return Database(self._source)
