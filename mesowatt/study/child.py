"""Runs one trial in a process of its own, so that no plugin's state or crash reaches another trial.

The child reads its assignment from standard input, and stops when that closes, as it does if its parent
dies. It writes the reason for a failure to standard output.
"""

import _thread
import dataclasses
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Thread

import msgspec
from msgspec.structs import replace

from mesowatt.atomic import write_all
from mesowatt.experiment import run_folder, watch
from mesowatt.launch import platforms
from mesowatt.report.common_span import tail_of
from mesowatt.run_files import model_in
from mesowatt.study.generated import draw, is_generated
from mesowatt.study.inputs import file_hash, program_hash
from mesowatt.study.trial import RECORD, Outcome, Record, Trial, evidence_hash, read_record
from mesowatt.study.warmup import after_warmup
from mesowatt_core.errors import MesowattError
from mesowatt_core.events import Tariff

_GRACE_S = 10
_POLL_S = 0.2


def run_trial(
    trial: Trial, home: Path, folder: Path, stopped: Callable[[], bool], copies: Path | None = None
) -> tuple[Outcome, watch.Seen]:
    """The parent's side. `home` is the folder that the trial's paths count from.

    Also gives what its plugins read or looked for. On a worker, `copies` holds the client's files.
    """
    if stopped():
        return "it was not started", {}
    with tempfile.TemporaryDirectory(prefix="mesowatt-") as scratch:
        log = Path(scratch, "watched")
        outcome = _supervise((trial, home.absolute(), folder.absolute(), log, copies), folder, stopped)
        return outcome, watch.read_log(log, home, copies)


def _supervise(assignment: object, folder: Path, stopped: Callable[[], bool]) -> Outcome:
    # -P: a file in the study's folder must not stand in for a library.
    command = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **platforms.shielded_from_ctrl_c()
    ) as child:
        assert child.stdin and child.stdout
        pipe, said = child.stdout, list[bytes]()
        reader = Thread(target=lambda: said.append(pipe.read()), daemon=True)
        reader.start()
        pickle.dump(assignment, child.stdin)
        child.stdin.flush()
        while reader.is_alive():
            reader.join(_POLL_S)
            if stopped():
                child.stdin.close()
        status = child.wait()
    if record := not status and read_record(folder):
        return record
    how = platforms.how_it_ended(status).replace("exited", "exited early,")
    return b"".join(said).decode(errors="replace") or f"its process {how}"


def _run(trial: Trial, folder: Path, log: Path, copies: Path | None) -> None:
    os.environ[watch.LOG_VARIABLE], home = str(log), Path.cwd()
    notes: list[str] = []
    if program_hash() != trial.program:
        raise MesowattError("Mesowatt's code differs from the code that started the study")
    # A common span and a warm-up are read from a trace, so for those even a run that keeps none writes one.
    discards = trial.options.trace == "none" and (trial.carried_on or trial.counted_from is not None)
    options = dataclasses.replace(trial.options, trace="zstd") if discards else trial.options
    with _workload_file(trial, folder) as workload:
        if trial.live:
            from mesowatt.launch.run import run_live

            run = run_live(workload, trial.cluster, options, trial.live, folder, True, notes.append, False)
        else:
            from mesowatt.simulation.record import run_virtual

            run = run_virtual(workload, trial.cluster, options, folder, True, notes.append)
    if run.summary["ended"] not in ("complete", "until"):
        raise MesowattError("the run did not reach its end")
    for path, expected in trial.inputs.items():
        if file_hash(Path(path)) != expected:
            raise MesowattError(f"{path} changed while the study ran")
    for each in msgspec.json.decode((folder / "run.json").read_bytes())["inputs"]:
        generated = each["role"] == "workload" and is_generated(trial.workload)
        # A worker may have a file of its own at an absolute path.
        if not generated and each.get("sha256") not in trial.inputs.values():
            raise MesowattError(f"{each['path']} is not the file that the study was started with")
    summary, warnings = run.summary, list(dict.fromkeys(notes + run.warnings))
    tail = tail_of(run) if trial.carried_on else None
    if trial.counted_from is not None:
        summary = after_warmup(run, trial.counted_from)
        tail = replace(tail, start=trial.counted_from) if tail and tail.end > trial.counted_from else None
    if discards:
        if tail:
            tail.tariffs = run._database.pieces.read(Tariff)
        run_folder.drop_trace(folder)
    seen = watch.read_log(log, home, copies)
    record = Record(trial.fingerprint, evidence_hash(folder), summary, warnings, tail, seen)
    write_all({folder / RECORD: msgspec.json.encode(record)}, [model_in(folder)])


@contextmanager
def _workload_file(trial: Trial, folder: Path) -> Iterator[str]:
    """A generated workload is run from a file, so that the run's folder keeps a copy of it."""
    if not is_generated(trial.workload):
        yield trial.workload
        return
    file, entries = folder / "generated.json", draw(trial.workload, trial.cluster, trial.options)
    write_all({file: msgspec.json.encode(entries)}, [*map(Path, trial.inputs)])
    try:
        yield str(file)
    finally:
        file.unlink()


def _stop_with_parent(lifeline: int) -> None:
    os.read(lifeline, 1)
    _thread.interrupt_main()
    time.sleep(_GRACE_S)
    os._exit(1)


def main() -> None:
    trial, home, folder, log, copies = pickle.load(sys.stdin.buffer)
    verdict, lifeline = os.dup(1), os.dup(0)
    os.dup2(2, 1)  # what a plugin prints
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    Thread(target=_stop_with_parent, args=(lifeline,), daemon=True).start()
    try:
        os.chdir(home)
        _run(trial, folder, log, copies)
    except (MesowattError, OSError, KeyboardInterrupt) as error:
        os.write(verdict, (str(error) or "it was interrupted").encode(errors="replace"))
        sys.exit(1)


if __name__ == "__main__":
    main()
