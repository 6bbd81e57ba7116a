"""Runs trials on a Dask cluster whose workers have Mesowatt, but share no folder with this machine."""

import dataclasses
import io
import logging
import os
import shutil
import tempfile
import warnings
import zipfile
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import closing
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from mesowatt import run_folder
from mesowatt.study.child import run_trial
from mesowatt.study.trial import Outcome, Trial, read_record
from mesowatt.terminal import warn
from mesowatt_core.errors import InputError, MesowattError

_PATIENCE_S = 15


def run_on_dask(
    trials: Sequence[Trial], home: Path, runs: Path, address: str, done: Callable[[Trial, Outcome], None]
) -> None:
    home = home.resolve()
    dask = _distributed()
    for name in ("distributed", "distributed.client"):
        logging.getLogger(name).setLevel(logging.CRITICAL)  # their tracebacks repeat what is reported here
    with closing(_connect(dask, address)) as client:
        if not client.nthreads():
            warn(f"the Dask scheduler at {address} has no workers yet; waiting for some")
        warnings.filterwarnings("ignore", "Sending large graph")  # an input file, which is sent once
        paths = {path for trial in trials for path in trial.inputs}
        contents = {path: client.submit(bytes, (home / path).read_bytes(), pure=False) for path in paths}
        futures = {}
        for trial in trials:
            files = [contents[path] for path in trial.inputs]
            futures[client.submit(_on_worker, _Parcel(trial, home), *files, pure=False)] = trial
        for future in dask.as_completed(list(futures), loop=client.loop):
            trial = futures.pop(future)
            try:
                failure, archive = future.result()
            except CancelledError:
                failure, archive = "Dask cancelled it, or the scheduler was lost", None
            except Exception as error:  # whatever a worker raised, or its death
                failure, archive = f"Dask: {type(error).__name__}: {error}", None
            if archive:
                _unpack(archive, trial, runs / trial.name)
            done(trial, failure or read_record(runs / trial.name) or "its folder came back damaged")
            future.release()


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

    def __init__(self, trial: Trial, home: Path) -> None:
        moved = {path: os.path.relpath(path, home) for path in trial.inputs if Path(path).is_absolute()}

        def move(value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(map(move, value))
            for path, relative in moved.items() if isinstance(value, str) else ():
                value = relative if value == path else value.replace(f"={path}", f"={relative}")
            return value

        options = {name: move(value) for name, value in dataclasses.asdict(trial.options).items()}
        self.home = home.parts[1:]
        self.paths = [move(path) for path in trial.inputs]  # two may name one file
        self.trial = replace(
            trial,
            workload=move(trial.workload),
            cluster=move(trial.cluster),
            options=dataclasses.replace(trial.options, **options),
            inputs={move(path): digest for path, digest in trial.inputs.items()},
        )


def _on_worker(parcel: _Parcel, *contents: bytes) -> tuple[str | None, bytes | None]:
    """The reason for a failure, and the run's folder as a zip file."""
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
                return f"{path}: lies above the root folder", None
            (home / path).parent.mkdir(parents=True, exist_ok=True)
            (home / path).write_bytes(content)
        outcome = run_trial(parcel.trial, home, folder, unwanted)
        archive = folder.exists() and Path(shutil.make_archive(str(folder), "zip", folder)).read_bytes()
    return outcome if isinstance(outcome, str) else None, archive or None


def _unpack(archive: bytes, trial: Trial, folder: Path) -> None:
    run_folder.create(folder, True, "virtual", trial.options, {})  # clears an unfinished run
    with zipfile.ZipFile(io.BytesIO(archive)) as files:
        files.extractall(folder)
