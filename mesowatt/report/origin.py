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


class _Record(msgspec.Struct):
    version: str
    mode: str
    options: dict[str, Any]
    inputs: list[Input]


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
    paths = {each.role: each.path for each in reversed(record.inputs)}
    workload = paths.get("frameworks") or paths.get("workload")
    virtual = record.mode == "virtual"
    options = {"cluster": paths.get("cluster")} | {k: v for k, v in record.options.items() if v is not None}
    words = list(_flags(options, _defaults(virtual)))
    # Only `run` restarts processes. A master that was started by hand has the workloads of its frameworks.
    if workload and (virtual or "restarts" in record.options):
        command = shlex.join(["mesowatt", "simulate" if virtual else "run", workload, *words])
        return Origin(record.version, command, True, record.inputs)
    return Origin(record.version, shlex.join(words), False, record.inputs)


def _defaults(virtual: bool) -> dict[str, Any]:
    kinds: list[Any] = [Options]
    if not virtual:
        from mesowatt.launch.options import LiveOptions, MasterOptions

        kinds = [MasterOptions, LiveOptions, Options]
    return {field.name: field.default for kind in kinds for field in dataclasses.fields(kind)}


def _flags(options: dict[str, Any], defaults: dict[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if value == defaults.get(name) or value is False:
            continue
        for each in value if isinstance(value, list) else [value]:
            yield f"--{name.replace('_', '-')}"
            if each is not True:
                yield str(each).removesuffix(".0") if isinstance(each, float) else str(each)
