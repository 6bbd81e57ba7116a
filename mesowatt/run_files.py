"""The files of a run folder: their names, how a trace is opened, and which of them are Mesowatt's, by content."""

import io
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from mesowatt_core.errors import InputError

RECORD, TRACE, SUMMARY, REPORT = "run.json", "trace.jsonl", "summary.json", "report.html"
COMPRESSED_TRACE = "trace.jsonl.zst"
WHY_NO_TRACE = "the run was made with --trace none, so it has only a summary; make it again with a trace"
LOGS, INPUTS, SANDBOXES = "logs", "inputs", "sandboxes"
LIVE = "live"  # exists only until the run has ended
LIVE_FILES = (
    *("plan.json", "master.json", "pids.json", "broker.json", "master.new", "pids.new", "broker.new"),
    *("token", "master.crt", "master.key", "http.crt", "mosquitto_sub"),
)

_LOG_NAME = re.compile(r"(master|framework(-.+)?|agents|agents?-.+)\.log")
_SANDBOX_FILES = ("stdout", "stderr", "stop.log")
_LONGEST_LINE = 1 << 24
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_ZSTD_BITE = 512  # bytes, which can expand to 16 MiB at most


def trace_in(folder: Path) -> Path:
    """The run's trace file. Where it has none, the path that a plain one would have."""
    plain, compressed = folder / TRACE, folder / COMPRESSED_TRACE
    return compressed if compressed.is_file() and not plain.is_file() else plain


def model_in(folder: Path) -> Path:
    """The file whose permissions say who may read the run."""
    trace = trace_in(folder)
    return trace if trace.is_file() else folder / RECORD


def kept_no_trace(folder: Path) -> bool:
    return not trace_in(folder).is_file() and _trace_option(_object(_head(folder / RECORD))) == "none"


def open_trace(path: Path) -> IO[bytes]:
    """Plain or compressed. A compressed trace that is torn ends with its last whole block."""
    file = path.open("rb")
    return io.BufferedReader(_Expanding(file, path)) if file.peek(4).startswith(_ZSTD_MAGIC) else file


def compressing(path: Path) -> IO[bytes]:
    """A file to append to. It compresses if its name ends in .zst, and can be read up to its last flush."""
    if path.suffix != ".zst":
        return path.open("ab")
    import zstandard

    return zstandard.ZstdCompressor(level=1, write_checksum=True).stream_writer(path.open("ab"))


class _Expanding(io.RawIOBase):
    """The library's own reader can drop the last block of a frame that was never closed."""

    def __init__(self, file: IO[bytes], path: Path) -> None:
        import zstandard

        self._file, self._path, self._ready = file, path, io.BytesIO()
        self._expand = zstandard.ZstdDecompressor().decompressobj(read_across_frames=True).decompress
        self._damage = zstandard.ZstdError

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (size := self._ready.readinto(buffer)) and (bite := self._file.read(_ZSTD_BITE)):
            try:
                self._ready = io.BytesIO(self._expand(bite))
            except self._damage as error:
                raise InputError(f"{self._path}: the compressed trace is damaged ({error})") from None
        return size

    def close(self) -> None:
        self._file.close()
        super().close()


def ours(folder: Path) -> list[Path]:
    """The files of the run that is there, if any."""
    record = _object(_head(folder / RECORD))
    is_record = {"format_version", "version", "mode", "options", "inputs"} <= record.keys()
    trace = trace_in(folder)
    has_trace = is_trace(trace)
    if not (is_record or has_trace):
        return []
    found = [folder / LIVE / name for name in LIVE_FILES]
    summary = _head(folder / SUMMARY)
    is_torn = is_record and not _object(summary) and summary[:1] in b"{"
    found += [folder / SUMMARY] * (is_torn or {"ended", "makespan_s"} <= _object(summary).keys())
    found += [folder / RECORD] * is_record + [trace] * (has_trace or not _head(trace, 1))
    if trace.name == TRACE and _trace_option(record) == "zstd":  # or else it is a copy that the user made
        found += filter(is_trace, [folder / COMPRESSED_TRACE])
    found += [folder / REPORT] * is_report(folder / REPORT)
    found += filter(_is_log, _named_like_logs(folder))
    found += _copies(folder, record["inputs"] if is_record else [])
    found += _task_output(folder)
    return [path for path in found if path.is_file() and not path.is_symlink()]


def in_the_way(folder: Path, replaced: list[Path], trace: str) -> list[Path]:
    """The user's files that a new run would write to, or that would be taken for its trace."""
    names = [RECORD, TRACE, SUMMARY, *(f"{LIVE}/{name}" for name in LIVE_FILES)]
    names += [COMPRESSED_TRACE] * (trace != "plain")
    wanted = {*(folder / name for name in names), *_named_like_logs(folder)} - set(replaced)
    wanted |= {folder / name for name in (LOGS, INPUTS, LIVE) if not (folder / name).is_dir()}
    return sorted(filter(os.path.lexists, wanted))


def is_report(path: Path) -> bool:
    return b'<link rel="icon" href="data:,">\n<title>Mesowatt: ' in _head(path, 4096)


def has_begun(folder: Path) -> bool:
    """Whether the run's clock started, and it did not break before its first task."""
    if kept_no_trace(folder):
        return (folder / SUMMARY).is_file()
    started = False
    for line in _lines(trace_in(folder)):
        if line.startswith((b'{"event":"task_started"', b'{"event":"tasks_started"')):
            return True
        if line.startswith(b'{"event":"run_ended"') and _object(line).get("reason") == "error":
            return False
        started |= line.startswith(b'{"event":"framework_')
    return started


def is_trace(path: Path) -> bool:
    return next(_lines(path), b"").startswith(b'{"event":"run_started"')


def _trace_option(record: dict[str, Any]) -> object:
    options = record.get("options")
    return options.get("trace") if isinstance(options, dict) else None


def _named_like_logs(folder: Path) -> list[Path]:
    return [path for path in (folder / LOGS).glob("*.log") if _LOG_NAME.fullmatch(path.name)]


def _is_log(path: Path) -> bool:
    first = next(_lines(path), b"")
    return not first or {"event", "level"} <= _object(first).keys()


def _copies(folder: Path, inputs: list[dict[str, Any]]) -> Iterator[Path]:
    """A copy that has been edited is the user's."""
    hashes = {entry.get("copy"): entry.get("sha256") for entry in inputs}
    for path in (folder / INPUTS).glob("*"):
        if (recorded := hashes.get(f"{INPUTS}/{path.name}")) and path.is_file():
            import hashlib

            with path.open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() == recorded:
                    yield path


def _task_output(folder: Path) -> Iterator[Path]:
    if sandboxes := list((folder / SANDBOXES).glob("*")):
        openings = (b'{"event":"task_launched"', b'{"event":"tasks_launched"')
        launches = (_object(line) for line in _lines(trace_in(folder)) if line.startswith(openings))
        # How many tasks each line stands for, by the id of the first.
        sizes = {str(line.get("task")): line.get("parts") if "runs" in line else 1 for line in launches}
        for sandbox in sandboxes:
            task = re.sub(r"\+\d+$", "", sandbox.name)
            stem, _, part = task.rpartition(".")
            size = sizes.get(f"{stem}.0")
            is_later_part = isinstance(size, int) and re.fullmatch("[1-9][0-9]*", part) and int(part) < size
            if (task in sizes or is_later_part) and not sandbox.is_symlink():
                yield from (sandbox / name for name in _SANDBOX_FILES)


def _head(path: Path, size: int = _LONGEST_LINE) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(size)


def _lines(path: Path) -> Iterator[bytes]:
    if path.is_file():
        with open_trace(path) as file, suppress(InputError):
            yield from iter(lambda: file.readline(_LONGEST_LINE), b"")


def _object(text: bytes) -> dict[str, Any]:
    try:
        found = json.loads(text)
    except ValueError:
        return {}
    return found if isinstance(found, dict) else {}
