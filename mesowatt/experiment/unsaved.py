"""A run that is held in memory, and gets a temporary folder only when something needs its files."""

import json
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator, Mapping
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import IO, Any

from mesowatt.analysis.run import Run
from mesowatt.experiment import run_folder
from mesowatt.experiment.prepare import Experiment
from mesowatt.paths import OWNER_ONLY
from mesowatt.run_files import TRACE, WHY_NO_TRACE, compressing, trace_in
from mesowatt_core.errors import InputError

_MOST_PLAIN = 1 << 20
_MOST_IN_MEMORY = 64 << 20  # compressed: the trace of about two million tasks


class Spool:
    """Bytes to be read back. They are compressed as they grow, and spill to a nameless file past a limit."""

    def __init__(self) -> None:
        self._recent = BytesIO()
        self._older: IO[bytes] | None = None
        self._sizes: list[int] = []  # of the compressed blocks

    def write(self, content: bytes, /) -> None:
        self._recent.write(content)
        if self._recent.tell() >= _MOST_PLAIN:
            import zstandard

            if self._older is None:
                self._older = tempfile.SpooledTemporaryFile(_MOST_IN_MEMORY)  # noqa: SIM115
                weakref.finalize(self, self._older.close)
            self._sizes.append(self._older.write(zstandard.compress(self._recent.getvalue(), 1)))
            self._recent = BytesIO()

    def flush(self) -> None:
        """There is no reader until the run has ended."""

    def close(self) -> None:
        """The bytes stay, to be read."""

    def __iter__(self) -> Iterator[bytes]:
        if self._older:
            import zstandard

            self._older.seek(0)
            for size in self._sizes:
                yield zstandard.decompress(self._older.read(size))
        yield self._recent.getvalue()


class UnsavedRun(Run):
    def __init__(self, experiment: Experiment, more_options: Mapping[str, Any] | None = None) -> None:
        self._options, self._given, self._more_options = experiment.options, experiment.given, more_options
        # Read now, since a search may rewrite its files before it looks into this run.
        self._inputs = run_folder.describe_all(experiment.inputs)
        self._spools: dict[str, Spool] = {}
        self._saved: Path | None = None
        self._saving = threading.Lock()

    def __repr__(self) -> str:
        return super().__repr__() if self._saved else "Run(in memory)"

    def open(self, name: str) -> Spool:
        """One of the run's files, by its path within the folder."""
        return self._spools.setdefault(name, Spool())

    def conclude(self, summary: dict[str, Any]) -> None:
        self.summary = summary
        self._summary_json = json.dumps(summary)  # the caller may change its own; indenting is slow

    @cached_property
    def _source(self) -> Path:
        if self._options.trace == "none":
            raise InputError(WHY_NO_TRACE)
        return trace_in(self.folder)

    @property
    def _path(self) -> Path:  # type: ignore[override]
        with self._saving:
            if self._saved is None:
                folder = Path(tempfile.mkdtemp(prefix="mesowatt-"))
                weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
                self._save(folder)
                self._saved, self._spools, self._inputs, self._given = folder, {}, [], {}
            return self._saved

    def _save(self, folder: Path) -> None:
        run_folder.lay_out(
            folder, "virtual", self._options, self._inputs, OWNER_ONLY, self._more_options, self._given
        )
        for name, spool in self._spools.items():
            path = trace_in(folder) if name == TRACE else folder / name
            path.touch(0o666 & ~OWNER_ONLY)
            with compressing(path) as file:
                for block in spool:
                    file.write(block)
        run_folder.write_summary(folder, run_folder.as_json(json.loads(self._summary_json)))
