"""Simulates an experiment into a run folder, or into memory."""

import _thread
import gc
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from mesowatt.analysis.fold import Fold
from mesowatt.analysis.run import Run
from mesowatt.experiment import run_folder
from mesowatt.experiment.prepare import ClusterLike, Experiment, WorkloadLike, prepare
from mesowatt.interrupts import Interrupts
from mesowatt.logs import LogFile
from mesowatt.options import Options
from mesowatt.run_files import LOGS, TRACE, compressing, trace_in
from mesowatt.simulation.driver import Simulation
from mesowatt.simulation.kernel import Process
from mesowatt.terminal import warn
from mesowatt_core.machine import LaunchNote, Note
from mesowatt_master.trace.file import Sink, TraceWriter

_LAST_CHANCE_S = 15  # for a policy to finish its pass, once the run has been asked to end


def run_virtual(
    workload: WorkloadLike,
    cluster: ClusterLike,
    options: Options,
    out: Path | None = None,
    force: bool = False,
    say: Callable[[str], None] = warn,
) -> Run:
    """`say` is given what the user should know before the run. Ctrl-C closes the trace, then goes on up."""
    with seldom_collecting():
        experiment = prepare(workload, cluster, options)
        with Interrupts(heed_ignored=False) as interrupts, run_folder.claim(out, options.policy) as held:
            held.prepare(force, "virtual", options, experiment.inputs, given=experiment.given)
            for note in experiment.notes:
                say(note)
            trace = None if options.trace == "none" else compressing(trace_in(held.folder))
            interrupted, summary = _simulate(experiment, trace, held.folder.joinpath, interrupts)
            run = held.conclude(interrupted, say, summary)
    if interrupts.count:
        raise KeyboardInterrupt
    return run


def run_in_memory(workload: WorkloadLike, cluster: ClusterLike, options: Options) -> Run:
    """Writes nothing until the result is asked for something that needs its files."""
    from mesowatt.experiment.unsaved import UnsavedRun

    with seldom_collecting():
        experiment = prepare(workload, cluster, options)
        run = UnsavedRun(experiment)
        for note in experiment.notes:
            warn(note)
        with Interrupts(heed_ignored=False) as interrupts:
            trace = None if options.trace == "none" else run.open(TRACE)
            interrupted, summary = _simulate(experiment, trace, run.open, interrupts)
    if interrupted or interrupts.count or summary is None:
        raise KeyboardInterrupt
    run.conclude(summary)
    return run


def _simulate(
    experiment: Experiment, sink: Sink | None, log_at: Callable[[str], Path | Sink], interrupts: Interrupts
) -> tuple[bool, dict[str, Any] | None]:
    """Whether it was interrupted, and its summary unless it was broken off at some unknown point."""
    fold = Fold()
    with recording(experiment, sink, log_at, fold) as simulation:
        try:
            with _stopping_cleanly(simulation, interrupts):
                interrupted = simulation.run().reason == "interrupted"
        except KeyboardInterrupt:  # it may have struck the fold itself
            return True, None
    return interrupted, fold.finish()


@contextmanager
def recording(
    experiment: Experiment, sink: Sink | None, log_at: Callable[[str], Path | Sink], fold: Fold
) -> Iterator[Simulation]:
    """A simulation that writes its trace and logs, and feeds the fold."""
    options = experiment.options
    with ExitStack() as stack:
        trace = stack.enter_context(TraceWriter(sink, fold.feed))
        logs: dict[str, LogFile] = {}

        def write_notes(process: Process, notes: Sequence[Note | LaunchNote]) -> None:
            if process.name not in logs:
                log = LogFile(log_at(f"{LOGS}/{process.name}.log"), options.log_level, buffered=True)
                logs[process.name] = stack.enter_context(closing(log))
            try:
                logs[process.name].write(notes)
            except BrokenPipeError:  # the reader of --explain, such as `head`, has seen enough
                simulation.interrupted = True

        simulation = Simulation(experiment, trace.write, write_notes)
        yield simulation


@contextmanager
def seldom_collecting() -> Iterator[None]:
    """A run makes few cycles and keeps much alive, so the collector's usual pace is mostly waste."""
    thresholds = gc.get_threshold()
    gc.set_threshold(2_000_000, 5, 10)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@contextmanager
def _stopping_cleanly(simulation: Simulation, interrupts: Interrupts) -> Iterator[None]:
    """The first signal ends the run after the present instant. A second breaks out of a policy that hangs."""
    second = threading.Timer(_LAST_CHANCE_S, _thread.interrupt_main, [signal.SIGTERM])  # nobody may be left
    second.daemon = True

    def interrupt() -> None:
        interrupts.raise_if_repeated()
        simulation.interrupted = True
        second.start()

    interrupts.react = interrupt
    simulation.interrupted = bool(interrupts.count)
    try:
        yield
    finally:
        interrupts.react = interrupts.raise_if_repeated
        second.cancel()
