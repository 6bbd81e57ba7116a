"""Each process's structlog log: JSON lines in a file, and readable lines on a terminal."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import structlog
from structlog.typing import EventDict

from mesowatt.terminal import printable
from mesowatt_core.machine import Note

_SEVERITY = {"debug": 10, "info": 20, "warning": 30, "error": 40}


class Log:
    """`terminal` is the least level that is also shown on standard error. --explain's lines always are.

    A virtual run's log has no wall-clock times and is not flushed line by line.
    """

    def __init__(
        self, path: Path | None, level: str = "info", *, terminal: str | None = None, live: bool = True
    ) -> None:
        self._file: BinaryIO | None = None
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("ab", buffering=0 if live else 1 << 16)
        self._least_kept = _SEVERITY[level]
        self._least_shown = _SEVERITY[terminal] if terminal else sys.maxsize
        self._console = structlog.dev.ConsoleRenderer(colors=False, sort_keys=False)
        self._encode = msgspec.json.Encoder(enc_hook=str).encode
        stamp = [structlog.processors.TimeStamper("iso")] if live else []
        self._processors: list[Any] = [structlog.processors.add_log_level, *stamp, self._write]
        self.logger: Any = structlog.wrap_logger(structlog.ReturnLogger(), self._processors).bind()

    def install(self) -> None:
        """Make this the log that `structlog.get_logger()` writes to."""
        structlog.configure(processors=self._processors, logger_factory=structlog.ReturnLoggerFactory())

    def write(self, notes: Iterable[Note]) -> None:
        for note in notes:
            getattr(self.logger, note.level)(note.event, **note.fields)

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None

    def _write(self, logger: object, level: str, line: EventDict) -> str:
        severity = _SEVERITY.get(level, 40)
        if self._file and severity >= self._least_kept:
            self._file.write(self._encode(line) + b"\n")
        if line["event"] == "explain":
            print(f"{line['t']:10.3f} s  {printable(line['text'])}", file=sys.stderr)
        elif severity >= self._least_shown:
            print(printable(self._console(logger, level, line)), file=sys.stderr)
        return ""
