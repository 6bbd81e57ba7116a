"""From a path to text, and from text to a JSON or TOML document."""

import bz2
import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from mesowatt.formats import limits, zones
from mesowatt.paths import located
from mesowatt_core.errors import InputError

_PACKINGS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b\x08": gzip.open, b"BZh": bz2.open}
_CHUNK = 2**20
_PARQUET = b"PAR1"


class Source:
    """The text of one input file, unpacked."""

    def __init__(self, path: Path | str, timezone: str | None = None) -> None:
        self.path = Path(path)
        self.timezone = timezone  # of the dates in it that name none
        self.zone = zones.chosen(timezone)
        # Logs carry stray bytes in comments and job names, which no result depends on.
        self.text = self._unpacked(self._read()).decode("utf-8-sig", errors="replace")
        if "\0" in self.text[:1000]:
            raise self.error("holds NUL bytes, as UTF-16 and workbooks do; save it as UTF-8 text")
        if not self.text or self.text.isspace():
            raise self.error("the file is empty")
        self.text = self.text.replace("\r\n", "\n").replace("\r", "\n")

    def error(self, cause: str, line: int | None = None) -> InputError:
        return InputError(f"{self.path}: line {line}: {cause}" if line else f"{self.path}: {cause}")

    def lines(self) -> Iterator[str]:
        """Every line, without its end. They are split a chunk at a time, to save memory."""
        if self._line_count > limits.LINES:
            raise self.error(f"more than the limit of {limits.LINES:,} lines")
        start = 0
        while start < len(self.text):
            end = self.text.find("\n", start + _CHUNK)
            end = len(self.text) if end < 0 else end
            yield from self.text[start:end].split("\n")
            start = end + 1

    @cached_property
    def _line_count(self) -> int:
        return self.text.count("\n")

    @cached_property
    def json(self) -> Any:
        self._require_utf8()
        try:
            return json.loads(self.text, object_pairs_hook=_table_of)
        except json.JSONDecodeError as error:
            raise self.error(f"not valid JSON at column {error.colno}: {error.msg}", error.lineno) from None
        except (RecursionError, ValueError) as error:
            raise self._too_much(error) from None

    @cached_property
    def toml(self) -> dict[str, Any]:
        self._require_utf8()
        # The parser takes quadratic time over the parts of a dotted key.
        if re.search(rf"""(?m)^[\[ \t]*(?:[\w"' \t-]++\.){{{limits.NESTING}}}""", self.text):
            raise self._too_much(RecursionError())
        import tomllib

        try:
            return tomllib.loads(self.text)
        except tomllib.TOMLDecodeError as error:
            raise self.error(f"not valid TOML: {error}") from None
        except (RecursionError, ValueError) as error:
            raise self._too_much(error) from None

    def _too_much(self, error: Exception) -> InputError:
        if isinstance(error, RecursionError):
            return self.error(f"nested more than {limits.NESTING} levels deep")
        return self.error("holds a number of thousands of digits")

    def _require_utf8(self) -> None:
        if (at := self.text.find("\ufffd")) >= 0:
            raise self.error("not UTF-8 text; save the file as UTF-8", self.text.count("\n", 0, at) + 1)

    def _read(self) -> bytes:
        try:
            with located(self.path).open("rb") as file:
                self._check_size(os.fstat(file.fileno()).st_size, "larger than")
                data = file.read(limits.FILE_BYTES + 1)
        except OSError as error:
            raise self.error(error.strerror or str(error)) from None
        self._check_size(len(data), "larger than")  # a pipe has no size beforehand
        return data

    def _unpacked(self, data: bytes) -> bytes:
        unpack = _PACKINGS.get(data[:3])
        if not unpack:
            return data
        try:
            with unpack(io.BytesIO(data), "rb") as file:
                # Seeking measures the content without holding it.
                self._check_size(file.seek(limits.FILE_BYTES + 1), "unpacks to more than")
                file.seek(0)
                return bytes(file.read())
        except (OSError, EOFError, zlib.error) as error:
            raise self.error(f"cannot be unpacked: {error}") from None

    def _check_size(self, size: int, verb: str) -> None:
        if size > limits.FILE_BYTES:
            raise self.error(f"{verb} the limit of {limits.FILE_BYTES // 2**20} MiB")


class Parquet(Source):
    """A file with no text, which its reader opens by the path."""

    def _read(self) -> bytes:
        self._check_size(located(self.path).stat().st_size, "larger than")
        return _PARQUET


def open_source(path: Path | str, timezone: str | None = None) -> Source:
    """A folder stands for the OpenDC workload in it."""
    path = Path(path)
    with suppress(OSError):  # which `Source` reports
        if located(path / "tasks.parquet").exists():
            path /= "tasks.parquet"
        if located(path).is_file():  # looking into a pipe would use it up
            with located(path).open("rb") as file:
                if file.read(len(_PARQUET)) == _PARQUET:
                    return Parquet(path, timezone)
    return Source(path, timezone)


class Repeated:
    """Stands for the value of a key that a JSON object gives twice, until a reader can name the place."""


def _table_of(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table = dict(pairs)
    if len(table) < len(pairs):
        table = {}
        for key, value in pairs:
            table[key] = Repeated() if key in table else value
    return table
