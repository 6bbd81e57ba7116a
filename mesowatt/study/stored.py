"""What a study's folder needs for the study to be run again: study.json, and copies of its inputs.

The copies lie as the files did to one another, so that the paths inside them still hold.
"""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec

from mesowatt.atomic import replacing, restrict, writing
from mesowatt.experiment.watch import is_installed
from mesowatt.launch.options import LiveOptions
from mesowatt.paths import located
from mesowatt.study.definition import Definition, define
from mesowatt.study.folder import DEFINITION
from mesowatt.study.inputs import file_hash, program_hash, with_paths
from mesowatt.study.trial import Outcome, Record, Trial
from mesowatt_core.errors import InputError
from mesowatt_core.version import VERSION

_COPIES = "inputs"


class Stored(msgspec.Struct, kw_only=True):
    """The contents of study.json. Its paths count from the study's folder, but for those in `study`."""

    command: str  # compare or search
    version: str
    program: str  # the hash of Mesowatt's source
    home: str  # what the paths in `study` count from
    study: dict[str, Any]  # as in a study file, with the flags merged in
    seeds: list[int]
    inputs: dict[str, str]  # the hash of each copy
    not_copied: list[str]  # what plugins read outside the study's folder, which may be private


def read_stored(out: Path) -> Stored:
    try:
        return msgspec.json.decode((out / DEFINITION).read_bytes(), type=Stored)
    except FileNotFoundError:
        raise InputError(f"{out} has no {DEFINITION}; the command that made the study adds it") from None
    except msgspec.DecodeError as error:
        raise InputError(f"{out / DEFINITION}: not the record of a study ({error})") from None


def stored_definition(out: Path) -> Definition:
    """It reads only the copies, and runs nothing: `plugin` and `live` among its settings say what it would."""
    stored = read_stored(out)
    for name, expected in stored.inputs.items():
        if not (out / name).is_file() or file_hash(out / name) != expected:
            raise InputError(f"{out / name}: this copy of an input is missing, or was changed")
    if not (out / stored.home).resolve().is_relative_to(out.resolve()):
        raise InputError(f"{out / DEFINITION}: its home lies outside the study's folder")
    (out / stored.home).mkdir(parents=True, exist_ok=True)  # git and some archives drop an empty folder
    return define(stored.study, {}, out / stored.home)


def check_command(out: Path, command: str) -> None:
    if (out / DEFINITION).exists() and (earlier := read_stored(out).command) != command:
        raise InputError(f"{out} holds the results of `mesowatt {earlier}`; choose another --out")


@contextmanager
def storing(
    out: Path, command: str, definition: Definition, trials: Sequence[Trial], outcomes: Iterable[Outcome]
) -> Iterator[None]:
    """The new record replaces the old one after the block."""
    home = definition.folder
    hashes = {path: digest for trial in trials for path, digest in trial.inputs.items()}
    seen = {name for each in outcomes if isinstance(each, Record) for name in each.seen}
    read = sorted(name for name in seen - hashes.keys() if not is_installed(name) and (home / name).is_file())
    known = {_located(home, name) for name in hashes}
    hashes |= {name: file_hash(home / name) for name in read if _located(home, name).is_relative_to(home)}
    places = {name: _located(home, name).parts[1:] for name in (".", *hashes)}
    above = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*places.values(), strict=False))))
    inside = {name: PurePosixPath(*parts[above:]) for name, parts in places.items()}
    digest = sha256(msgspec.json.encode(sorted((str(inside[name]), hashes[name]) for name in hashes)))
    root = PurePosixPath(_COPIES, digest.hexdigest()[:12])
    sources = [home / name for name in hashes]
    (out / root / inside["."]).mkdir(parents=True, exist_ok=True)
    for name, expected in hashes.items():
        _copy(home / name, out / root / inside[name], expected, sources)
    restrict(out, [out / root, *(out / root).rglob("*")], sources)
    moved = {name: os.path.relpath(inside[name], inside["."]) for name in hashes if os.path.isabs(name)}
    stored = Stored(
        command=command,
        version=VERSION,
        program=program_hash(),
        home=str(root / inside["."]),
        study=_without_passwords(with_paths(moved, definition.as_table())),
        seeds=sorted({trial.options.seed for trial in trials}),
        inputs={str(root / inside[name]): digest for name, digest in hashes.items()},
        not_copied=[n for n in read if n not in hashes and os.path.isabs(n) and Path(n) not in known],
    )
    earlier = read_stored(out) if (out / DEFINITION).exists() else None
    content = msgspec.json.format(msgspec.json.encode(stored), indent=2) + b"\n"
    with writing({out / DEFINITION: content}, sources):
        yield
    if earlier:
        _remove_unused(out, earlier.inputs, [*sources, *(out / name for name in stored.inputs)])


def _located(home: Path, name: str) -> Path:
    return Path(os.path.normpath(home / name))


def _copy(source: Path, copy: Path, expected: str, sources: Sequence[Path]) -> None:
    if not copy.is_file() or file_hash(copy) != expected:
        copy.parent.mkdir(parents=True, exist_ok=True)
        with replacing(copy, sources) as draft:
            shutil.copyfile(located(source), draft)


def _remove_unused(out: Path, copies: dict[str, str], used: list[Path]) -> None:
    """Only copies that are as they were made. The runs that read them have their own."""
    folder, kept = (out / _COPIES).resolve(), {path.resolve() for path in used}
    for name, digest in copies.items():
        path = (out / name).resolve()
        if path.is_relative_to(folder) and path not in kept and path.is_file() and file_hash(path) == digest:
            path.unlink()
            with suppress(OSError):  # it stops at the first that is not empty
                for parent in path.relative_to(folder).parents[:-1]:
                    (folder / parent).rmdir()


def _without_passwords(value: Any, in_broker: bool = False) -> Any:
    if isinstance(value, dict):
        return {key: _without_passwords(each, key == "broker") for key, each in value.items()}
    if isinstance(value, list):
        return [_without_passwords(each, in_broker) for each in value]
    return LiveOptions(broker=value).recorded["broker"] if in_broker else value
