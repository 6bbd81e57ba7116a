"""A study's folder. A finished run is never deleted: one that is out of date is moved to old/."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import psutil

from mesowatt.study.trial import RECORD, Record, Trial, read_record
from mesowatt_core.errors import InputError

RUNS, OLD, REPORT, RESULTS, EACH_RUN = "runs", "old", "report.html", "results.csv", "runs.csv"
_MARK = ".mesowatt-study"  # says that the names above are ours, and holds the process that is at work here


@contextmanager
def claimed(out: Path) -> Iterator[None]:
    mark = out / _MARK
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: --out must be a folder, and this is a file")
    if not mark.exists():
        for name in (RUNS, OLD, REPORT, RESULTS, EACH_RUN):
            if os.path.lexists(out / name):
                raise InputError(f"{out} holds no comparison, but has its own {name}; choose another --out")
    else:
        owner = mark.read_text(encoding="utf-8")
        with suppress(ValueError, psutil.Error):
            if owner == _identity(pid := int(owner.partition(" ")[0])):
                raise InputError(f"{out}: process {pid} is comparing runs there; wait for it to end")
    out.mkdir(parents=True, exist_ok=True)
    mark.write_text(_identity(os.getpid()), encoding="utf-8")
    try:
        for name in (REPORT, RESULTS, EACH_RUN):
            (out / name).unlink(missing_ok=True)  # or they would pass for this study's, if it is cut short
        yield
    finally:
        mark.write_text("", encoding="utf-8")


def kept(out: Path, trial: Trial, again: bool) -> Record | None:
    """The trial's result if it can be used again. If not, its folder is made ready for a new run."""
    folder = out / RUNS / trial.name
    record = read_record(folder)
    if record and record.fingerprint == trial.fingerprint and not again:
        return record
    if (folder / RECORD).exists():
        (out / OLD).mkdir(exist_ok=True)
        places = (out / OLD / f"{trial.name}.{number}" for number in count(1))
        folder.rename(next(place for place in places if not place.exists()))
    return None


def _identity(pid: int) -> str:
    """A number alone may have been given to another process since."""
    process = psutil.Process(pid)
    return "" if process.status() == psutil.STATUS_ZOMBIE else f"{pid} {process.create_time():.0f}"
