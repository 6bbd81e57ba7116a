"""A study's folder. A finished run is never deleted: one that is out of date is moved to old/.

It stays in place, as the tables that point to it do, until there are new ones. Its successor is made beside it.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path

import psutil

from mesowatt.atomic import restrict, write_all
from mesowatt.experiment.watch import differing
from mesowatt.study.trial import RECORD, Record, Trial, read_record
from mesowatt_core.errors import InputError

RUNS, OLD, REPORT, RESULTS, EACH_RUN = "runs", "old", "report.html", "results.csv", "runs.csv"
FRONT, EACH_TRIAL, DEFINITION = "front.csv", "trials.csv", "study.json"
GROUPS = "groups.csv"
_MARK = ".mesowatt-study"  # says that the names above are ours, and holds the process that is at work here
_NEW = ".new"


@contextmanager
def claimed(out: Path, sources: Sequence[Path] = ()) -> Iterator[None]:
    """What is made here is closed to those who cannot read all of `sources`."""
    mark = out / _MARK
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: --out must be a folder, and this is a file")
    if not mark.exists():
        for name in (RUNS, OLD, REPORT, RESULTS, EACH_RUN, GROUPS, FRONT, EACH_TRIAL, DEFINITION):
            if os.path.lexists(out / name):
                raise InputError(f"{out} holds no comparison, but has its own {name}; choose another --out")
    else:
        owner = mark.read_text(encoding="utf-8")
        with suppress(ValueError, psutil.Error):
            if owner == _identity(pid := int(owner.partition(" ")[0])):
                raise InputError(f"{out}: process {pid} is comparing runs there; wait for it to end")
    made = [] if out.exists() else [out]
    out.mkdir(parents=True, exist_ok=True)
    write_all({mark: _identity(os.getpid()).encode()}, sources)
    try:
        (out / RUNS).mkdir(exist_ok=True)
        restrict(out, [*made, *filter(Path.exists, (out / RUNS, out / OLD))], sources)
        yield
    finally:
        mark.write_text("", encoding="utf-8")


def groups_table(out: Path, content: bytes | None) -> dict[Path, bytes]:
    """Only a study whose jobs have owners has one. An earlier study's is emptied, and a user's is left alone."""
    path, header = out / GROUPS, b"scenario,by,name,others"
    if path.exists() and not (path.is_file() and path.read_bytes().startswith(header)):
        return {}
    return {path: content or header + b"\n"} if content or path.exists() else {}


def place_for(out: Path, trial: Trial, home: Path, again: bool) -> tuple[Path, Record | None]:
    """The trial's folder, and its result if that can be used again. If not, a new run may be made there."""
    own, new = (out / RUNS / f"{trial.name}{suffix}" for suffix in ("", _NEW))
    for folder in () if again else (new, own):
        record = read_record(folder)
        current = record and record.fingerprint == trial.fingerprint and not differing(record.seen, home)
        if record and current and not record.flaw:
            return folder, record
    if (new / RECORD).exists():
        retire(new)
    return new if (own / RECORD).exists() else own, None


def final(folder: Path) -> Path:
    return folder.with_name(folder.name.removesuffix(_NEW))


def settle(folder: Path) -> None:
    """Give the run in `folder` its trial's name, and put away any other run of that trial."""
    own = final(folder)
    if folder == own:
        retire(own.with_name(own.name + _NEW))
        return
    retire(own)
    if folder.exists():
        folder.rename(own)


def retire(folder: Path) -> None:
    if folder.exists():
        old = folder.parent.parent / OLD
        old.mkdir(folder.parent.stat().st_mode & 0o777, exist_ok=True)
        places = (old / f"{final(folder).name}.{number}" for number in count(1))
        folder.rename(next(place for place in places if not place.exists()))


def protect(folder: Path, sources: Sequence[Path]) -> None:
    """A run that was made on a worker, or before its inputs became private, has the usual permissions."""
    if folder.exists():
        restrict(folder, chain([folder], folder.rglob("*")), sources)


def _identity(pid: int) -> str:
    """A number alone may have been given to another process since."""
    process = psutil.Process(pid)
    return "" if process.status() == psutil.STATUS_ZOMBIE else f"{pid} {process.create_time():.0f}"
