"""Reads a trace file: line by line for the audit, or sorted by event for DuckDB."""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from mesowatt_core.errors import InputError
from mesowatt_core.events import EVENT_TYPES, Event, any_event_type
from mesowatt_core.version import FORMAT_VERSION, VERSION

EVENTS: dict[str, type[Event]] = {str(kind.__struct_config__.tag): kind for kind in EVENT_TYPES}
LONGEST_LINE = 2**25  # bytes; an offer of a million agents is shorter

E = TypeVar("E", bound=Event)


class _Head(msgspec.Struct):
    """What can be read of a line in any version of the format."""

    event: str
    t: float
    format_version: int = 0
    version: str = "?"


_decode_head = msgspec.json.Decoder(_Head).decode


class Trace:
    """A trace file. What it says of torn and unknown lines holds once it has been read through."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.torn_line: int | None = None
        self.unknown_events: set[str] = set()
        with path.open("rb") as file:
            first = file.readline(LONGEST_LINE)
        try:
            head = _decode_head(first)
        except (msgspec.DecodeError, UnicodeDecodeError):
            head = None
        if head is None or head.event != "run_started":
            cause = "its first line is not a run_started event" if first else "it is empty"
            raise InputError(f"{path}: not a Mesowatt trace: {cause}")
        if head.format_version > FORMAT_VERSION:
            raise InputError(
                f"{path}: trace format version {head.format_version} (from Mesowatt {head.version}) is newer "
                f"than version {FORMAT_VERSION}, which Mesowatt {VERSION} reads; upgrade Mesowatt"
            )

    def events(self) -> Iterator[tuple[int, Event]]:
        """Each event with its line number, checked against the schema."""
        decode = msgspec.json.Decoder(any_event_type()).decode
        for number, line in self._lines():
            try:
                event = decode(line)
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                if self._name(number, line):
                    raise InputError(f"{self.path}, line {number}: {error}") from None
            else:
                yield number, event

    def split(self, folder: Path) -> "Pieces":
        """Copy each event's lines to a file of its own.

        DuckDB then parses only the lines that a result needs, against a narrow schema, and the results
        agree with each other even while a live run goes on appending.
        """
        files: dict[str, Path] = {}
        writers: dict[bytes, Callable[[bytes], int]] = {}
        last = b""
        with ExitStack() as stack:
            for number, line in self._lines():
                write = writers.get(line[: line.find(b",")])
                if write is None or line[-1:] != b"\n":
                    if not (name := self._name(number, line)):
                        continue
                    opening = b'{"event":"%b"' % name.encode()
                    if name not in files:
                        files[name] = folder / f"{name}.jsonl"
                        writers[opening] = stack.enter_context(files[name].open("wb", 2**17)).write
                    write = writers[opening]
                write(line)
                last, last_number = line, number
        self._name(last_number, last)
        return Pieces(self, files, _decode_head(last).t)

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        with self.path.open("rb", 2**20) as file:
            yield from enumerate(iter(functools.partial(file.readline, LONGEST_LINE), b""), 1)

    def _name(self, number: int, line: bytes) -> str | None:
        """The line's event, or None for a line to pass over: blank, torn or of an unknown event."""
        if line.isspace():
            return None
        if len(line) == LONGEST_LINE:
            raise InputError(f"{self.path}, line {number}: longer than {LONGEST_LINE >> 20} MiB")
        try:
            name = _decode_head(line).event
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            if line.endswith(b"\n"):
                raise InputError(f"{self.path}, line {number}: {error}") from None
            self.torn_line = number
            return None
        if name in EVENTS:
            return name
        self.unknown_events.add(name)
        return None

    def raise_first_bad_line(self) -> None:
        for _ in self.events():
            pass


class Pieces:
    """A trace's lines, in one file for each event that occurs."""

    def __init__(self, trace: Trace, files: dict[str, Path], last_t: float) -> None:
        self.trace = trace
        self.files = files
        self.last_t = last_t

    def read(self, kind: type[E]) -> list[E]:
        """All events of a kind that is rare enough to be held in memory."""
        file = self.files.get(str(kind.__struct_config__.tag))
        try:
            events: list[E] = _decoder(kind).decode_lines(file.read_bytes()) if file else []
        except (msgspec.DecodeError, UnicodeDecodeError):
            self.trace.raise_first_bad_line()
            raise
        return events


@functools.cache
def _decoder(kind: type[Event]) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind)
