"""The command and the input files that made a run, from its run.json."""

import dataclasses
import shlex
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from mesowatt.analysis.run import Run
from mesowatt.options import Options
from mesowatt.run_files import COMPRESSED_TRACE, RECORD, TRACE


class Input(msgspec.Struct):
    role: str
    path: str
    bytes: int | None = None
    sha256: str | None = None
    framework: str | None = None  # that joined by itself, and brought this file


class _Record(msgspec.Struct):
    version: str
    mode: str
    options: dict[str, Any]
    inputs: list[Input]
    workload: str | None = None  # before format 3, only the inputs' roles tell these two
    cluster: str | None = None
    frameworks: dict[str, Any] = {}  # those that joined by themselves


class Origin(NamedTuple):
    version: str
    command: str
    is_whole: bool  # or `command` has only the options, since no one command made the run
    inputs: list[Input]


def origin_of(run: Run) -> Origin | None:
    """None for a trace that stands alone."""
    if run._source.name not in (TRACE, COMPRESSED_TRACE):
        return None
    try:
        record = msgspec.json.decode((run.folder / RECORD).read_bytes(), type=_Record)
    except (OSError, msgspec.MsgspecError):
        return None
    paths = {each.role: each.path for each in reversed(record.inputs) if not each.framework}
    workload = record.workload or paths.get("frameworks") or paths.get("workload")
    cluster = record.cluster if record.workload else paths.get("cluster")
    if record.options.pop("played_by_caller", False) or any(role.endswith(" from Python") for role in paths):
        workload = cluster = None
    options = {"cluster": cluster} | {k: v for k, v in record.options.items() if v is not None}
    defaults, start = {field.name: field.default for field in dataclasses.fields(Options)}, []
    supervised = "restarts" in options  # or the master was started by hand
    if workload and (supervised or record.mode == "virtual"):
        start = ["mesowatt", "run" if supervised else "simulate", workload]
    elif supervised and "http" in options and not record.frameworks:
        start = ["mesowatt", "serve"]
        del defaults["allocation_interval"]  # it has another
    return Origin(
        record.version, shlex.join([*start, *_flags(options, defaults)]), bool(start), record.inputs
    )


def _flags(options: dict[str, Any], defaults: dict[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if value is False or value == defaults.get(name):
            continue
        for each in value if isinstance(value, list) else [value]:
            yield f"--{name.replace('_', '-')}"
            if each is not True:
                yield str(each).removesuffix(".0") if isinstance(each, float) else str(each)
