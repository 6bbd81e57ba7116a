"""Runs trials on a Dask cluster whose workers have Mesowatt, but share no folder with this machine."""

import dataclasses
import functools
import io
import logging
import os
import shutil
import tempfile
import time
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from msgspec.structs import replace

from mesowatt.experiment import watch
from mesowatt.study.child import run_trial
from mesowatt.study.folder import retire
from mesowatt.study.inputs import with_paths
from mesowatt.study.trial import RECORD, Outcome, Trial, read_record
from mesowatt.terminal import warn
from mesowatt_core.errors import InputError, MesowattError

_PATIENCE_S = 15
_WORKER_PATIENCE_S = 30  # for a worker to come back, once there are none left
_RESUME = "the same command makes the runs that are missing"


def run_on_dask(
    trials: Sequence[Trial], home: Path, runs: Path, address: str, done: Callable[[Trial, Outcome], None]
) -> None:
    home = home.resolve()
    dask = _distributed()
    for name in ("distributed", "distributed.client"):
        logging.getLogger(name).setLevel(logging.CRITICAL)  # their tracebacks repeat what is reported here
    with closing(_connect(dask, address)) as client:
        warnings.filterwarnings("ignore", "Sending large graph")  # an input file, which is sent once
        dispatch = _Dispatch(client, home)
        for trial in trials:
            dispatch.submit(trial)
        for future in _completed(client, address, dispatch):
            trial, sent = dispatch.pending.pop(future)
            try:
                failure, archive, seen = future.result()
            except CancelledError:
                failure, archive, seen = "Dask cancelled it, or the scheduler was lost", None, {}
            except Exception as error:  # whatever a worker raised, or its death
                failure, archive, seen = f"Dask: {type(error).__name__}: {error}", None, {}
            future.release()
            unlike = [name for name in watch.differing(seen, home) if not watch.is_installed(name)]
            if wanted := set(_to_send(unlike, seen, home)) - sent:
                dispatch.wanted |= wanted
                dispatch.submit(trial)
                continue
            if archive:
                _unpack(archive, runs / trial.name)
            if mine := [name for name in unlike if (home / name).is_file()]:
                (runs / trial.name / RECORD).unlink(missing_ok=True)
                failure = f"{mine[0]} is not the same on the worker; only files with relative paths are sent"
            done(trial, failure or read_record(runs / trial.name) or "its folder came back damaged")


class _Dispatch:
    """Sends trials with their files. What else a plugin reads is known only once a run has missed it."""

    def __init__(self, client: Any, home: Path) -> None:
        self.pending: dict[Any, tuple[Trial, set[str]]] = {}  # each with the wanted files that it was given
        self.finished: SimpleQueue[Any] = SimpleQueue()
        self.wanted: set[str] = set()
        self._client, self._home = client, home
        self._contents: dict[str, Any] = {}

    def submit(self, trial: Trial) -> None:
        more = sorted(self.wanted)
        files = map(self._content, [*trial.inputs, *more])
        future = self._client.submit(_on_worker, _Parcel(trial, self._home, more), *files, pure=False)
        self.pending[future] = trial, set(more)
        future.add_done_callback(self.finished.put)

    def _content(self, path: str) -> Any:
        """None stands for a folder."""
        if path not in self._contents and not (file := self._home / path).is_dir():
            self._contents[path] = self._client.submit(bytes, file.read_bytes(), pure=False)
        return self._contents.get(path)


def _to_send(unlike: list[str], seen: watch.Seen, home: Path) -> Iterator[str]:
    """What is here, and was not on the worker. A folder that was listed there needs all its entries."""
    for name in unlike:
        path = home / name
        if os.path.isabs(name) or not (path.is_file() or path.is_dir()):
            continue
        yield name
        if path.is_dir() and seen[name] != watch.MISSING:
            entries = (each for each in watch.entries_of(path) if each.is_file() or each.is_dir())
            yield from (os.path.join(name, each.name) for each in entries)


def _completed(client: Any, address: str, dispatch: _Dispatch) -> Iterator[Any]:
    """Each future as it ends. The first workers may be long in coming, but lost ones get a limited time."""
    had_workers, none_since = False, None
    while dispatch.pending:
        try:
            has_workers = bool(client.nthreads())
        except (OSError, RuntimeError, CancelledError):
            raise MesowattError(f"the Dask scheduler at {address} was lost; {_RESUME}") from None
        if has_workers:
            had_workers, none_since = True, None
        elif none_since is None:
            none_since = time.monotonic()
            wait = f"left; waiting {_WORKER_PATIENCE_S} s for one" if had_workers else "yet; waiting for some"
            warn(f"the Dask scheduler at {address} has no workers {wait}")
        elif had_workers and time.monotonic() - none_since > _WORKER_PATIENCE_S:
            raise MesowattError(f"the last Dask worker at {address} is gone; {_RESUME}")
        with suppress(Empty):
            yield dispatch.finished.get(timeout=1)


def _distributed() -> Any:
    try:
        import distributed
    except ImportError:
        raise InputError('--dask needs Dask; in Mesowatt\'s folder, run pip install ".[dask]"') from None
    return distributed


def _connect(dask: Any, address: str) -> Any:
    try:
        dask.comm.get_address_host_port(address)  # a client that fails on this hangs when it is closed
        return dask.Client(address, timeout=_PATIENCE_S, set_as_default=False)
    except ValueError as error:
        raise InputError(f"--dask {address}: {error}") from None
    except (OSError, RuntimeError):
        raise MesowattError(f"--dask {address}: no Dask scheduler answered there") from None


class _Parcel:
    """A trial whose paths all count from `home`, and where that lies in a copy of this machine's folders."""

    def __init__(self, trial: Trial, home: Path, more: list[str]) -> None:
        moved = {path: os.path.relpath(path, home) for path in trial.inputs if Path(path).is_absolute()}
        move = functools.partial(with_paths, moved)
        options = {name: move(value) for name, value in dataclasses.asdict(trial.options).items()}
        self.home = home.parts[1:]
        self.paths = [*map(move, trial.inputs), *more]  # two may name one file
        self.trial = replace(
            trial,
            workload=move(trial.workload),
            cluster=move(trial.cluster),
            options=dataclasses.replace(trial.options, **options),
            inputs={move(path): digest for path, digest in trial.inputs.items()},
        )


def _on_worker(parcel: _Parcel, *contents: bytes | None) -> tuple[str | None, bytes | None, watch.Seen]:
    """The reason for a failure, the run's folder as a zip file, and what its plugins read or looked for."""
    worker = _distributed().get_worker()
    key = worker.get_current_task()

    def unwanted() -> bool:
        task = worker.state.tasks.get(key)
        return task is None or task.state == "cancelled"

    with tempfile.TemporaryDirectory(prefix="mesowatt-") as scratch:
        copies, folder = Path(scratch, "files"), Path(scratch, "run")
        home = copies.joinpath(*parcel.home)
        home.mkdir(parents=True)
        for path, content in zip(parcel.paths, contents, strict=True):
            if not Path(os.path.normpath(home / path)).is_relative_to(copies):
                return f"{path}: lies above the root folder", None, {}
            (home / path).parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                (home / path).mkdir(exist_ok=True)
            else:
                (home / path).write_bytes(content)
        outcome, seen = run_trial(parcel.trial, home, folder, unwanted, copies)
        archive = folder.exists() and Path(shutil.make_archive(str(folder), "zip", folder)).read_bytes()
    return outcome if isinstance(outcome, str) else None, archive or None, seen


def _unpack(archive: bytes, folder: Path) -> None:
    with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
        try:
            with zipfile.ZipFile(io.BytesIO(archive)) as files:
                files.extractall(Path(scratch, "run"))
        except OSError as error:
            error.filename = str(folder)
            raise
        retire(folder)  # an unfinished run
        Path(scratch, "run").rename(folder)
