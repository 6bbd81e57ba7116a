"""Reads some kinds of line from a trace that may still grow."""

import functools
import operator
from codecs import BOM_UTF8
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np

from mesowatt.analysis.trace import LONGEST_LINE
from mesowatt.run_files import open_trace
from mesowatt_core import events
from mesowatt_core.errors import InputError

BLOCK = 2**20  # bytes, which take some milliseconds: requests are answered in between
_OPENING = b'{"event":"'
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class Launch(msgspec.Struct, tag_field="event", tag="task_launched", gc=False):
    """A `task_launched` without what its readers here do not need, above all its list of neighbours."""

    t: float
    task: str
    job: str
    kind: str
    framework: str
    host: str
    submit: float
    cpus: float
    mem: float
    demand: float | None = None
    attempt: int = 1
    gpu_shares: tuple[float, ...] = ()
    duration: float | None = None
    watts: float = 0.0
    part: int = 0
    resources: dict[str, float] = {}


class _Head(msgspec.Struct):
    event: str
    t: float


_KINDS = [Launch if kind is events.TaskLaunched else kind for kind in events.EVENT_TYPES]
_KNOWN = {kind.__struct_config__.tag for kind in _KINDS}
_DECODER: msgspec.json.Decoder[Any] = msgspec.json.Decoder(functools.reduce(operator.or_, _KINDS))


class Replaced(Exception):
    """The file is no longer the one that was being read."""


class Tail:
    """Gives the events whose names begin with one of `initials`, and perhaps others.

    Decoding is most of the cost of reading, and that one letter spares most of it.
    """

    def __init__(self, path: Path, initials: str) -> None:
        self.path = path
        self.offset = 0  # of the next line, counted as if the trace were plain
        self.t = 0.0  # of the last line
        self.behind = False  # the last read may have left whole lines
        self._line = 1
        self._wanted = np.zeros(256, bool)
        self._wanted[list(initials.encode())] = True
        self._inode = path.stat().st_ino
        self._last_bytes = b""
        self._stream: IO[bytes] | None = open_trace(path)  # kept only if compressed, since that cannot seek
        self._unread = b""
        if self._stream.seekable():
            self.close()

    def close(self) -> None:
        if self._stream:
            self._stream.close()
            self._stream = None

    def read(self, up_to: float = float("inf")) -> list[Any] | None:
        """The next events, from before that offset. None if there is no further whole line yet."""
        self.behind = False
        if self.offset >= up_to:
            return None
        size = BLOCK
        while len(block := self._peek(int(min(size, up_to - self.offset)))) == size and b"\n" not in block:
            if (size := 4 * size) > 2 * LONGEST_LINE:
                raise InputError(f"{self.path}, line {self._line}: longer than {LONGEST_LINE >> 20} MiB")
        length = block.rfind(b"\n") + 1 or (len(block) if _head(block) else 0)
        if not length:
            return None
        found = self._decode(block, length)
        self.behind = len(block) == size or length < len(block)
        self.offset += length
        self._last_bytes, self._unread = block[max(0, length - 200) : length], self._unread[length:]
        return found

    def _peek(self, size: int) -> bytes:
        if self.path.stat().st_ino != self._inode:
            raise Replaced
        if self._stream:
            self._unread += self._stream.read(max(0, size - len(self._unread)))
            return self._unread[:size]
        # Half a line is read again next time, since a master that restarts cuts it off.
        with self.path.open("rb") as file:
            file.seek(self.offset - len(self._last_bytes))
            if file.read(len(self._last_bytes)) != self._last_bytes:
                raise Replaced
            return file.read(size)

    def _decode(self, block: bytes, length: int) -> list[Any]:
        codes = np.frombuffer(block, np.uint8, length)
        newlines = np.flatnonzero(codes[:-1] == ord("\n"))
        bounds = np.concatenate([[3 * block.startswith(BOM_UTF8)], newlines + 1, [length]])
        letters = {at: codes.take(bounds[:-1] + at, mode="clip") for at in (2, 9, len(_OPENING))}
        usual = (letters[2] == _OPENING[2]) & (letters[9] == _OPENING[9])
        wanted = self._wanted[letters[len(_OPENING)]] | ~usual
        edges = bounds[np.flatnonzero(np.diff(wanted, prepend=False, append=False))].tolist()
        try:
            found = _DECODER.decode_lines(
                b"".join([block[start:stop] for start, stop in zip(edges[::2], edges[1::2], strict=True)])
            )
        except _UNREADABLE:
            lines = ((at, block[bounds[at] : bounds[at + 1]]) for at in np.flatnonzero(wanted))
            found = [event for at, line in lines if (event := self._one(self._line + int(at), line))]
        self._line += len(wanted)
        heads = (_head(block[bounds[at] : bounds[at + 1]]) for at in reversed(range(len(wanted))))
        self.t = max(self.t, next((head.t for head in heads if head), 0))
        return found

    def _one(self, number: int, line: bytes) -> Any:
        """None for a blank line, or one of a later version's events."""
        try:
            return _DECODER.decode(line)
        except _UNREADABLE as error:
            if not line.strip() or ((head := _head(line)) and head.event not in _KNOWN):
                return None
            raise InputError(f"{self.path}, line {number}: {error}") from None


def _head(line: bytes) -> _Head | None:
    try:
        return msgspec.json.decode(line, type=_Head)
    except _UNREADABLE:
        return None
