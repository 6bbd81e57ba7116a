"""Simulates an experiment into a run folder."""

import gc
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from mesowatt import run_folder
from mesowatt.analysis.run import Run
from mesowatt.experiment import ClusterLike, WorkloadLike, prepare
from mesowatt.logs import LogFile
from mesowatt.options import Options
from mesowatt.simulation.driver import Simulation
from mesowatt.simulation.kernel import Process
from mesowatt.terminal import warn
from mesowatt_core.machine import LaunchNote, Note
from mesowatt_master.trace_file import TraceWriter

_LARGE_TRACE = 100 << 20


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
        folder, interrupted = _simulate(workload, cluster, options, out, force, say)
        if (folder / run_folder.TRACE).stat().st_size > _LARGE_TRACE:
            gc.collect()  # the machines' memory is needed for the analysis
        run = run_folder.finish(folder)
    if interrupted:
        say(f"interrupted; the run so far is in {folder}")
        raise KeyboardInterrupt
    return run


def _simulate(
    workload: WorkloadLike,
    cluster: ClusterLike,
    options: Options,
    out: Path | None,
    force: bool,
    say: Callable[[str], None],
) -> tuple[Path, bool]:
    experiment = prepare(workload, cluster, options)
    folder = run_folder.create(out, force, "virtual", options, experiment.inputs)
    for note in experiment.notes:
        say(note)
    with ExitStack() as stack:
        trace = stack.enter_context(TraceWriter(folder / run_folder.TRACE))
        logs: dict[str, LogFile] = {}

        def write_notes(process: Process, notes: Sequence[Note | LaunchNote]) -> None:
            if process.name not in logs:
                log = LogFile(
                    folder / run_folder.LOGS / f"{process.name}.log", options.log_level, buffered=True
                )
                logs[process.name] = stack.enter_context(closing(log))
            try:
                logs[process.name].write(notes)
            except BrokenPipeError:  # the reader of --explain, such as `head`, has seen enough
                simulation.interrupted = True

        simulation = Simulation(experiment, trace.write, write_notes)
        with _stopping_cleanly(simulation):
            return folder, simulation.run().reason == "interrupted"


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
def _stopping_cleanly(simulation: Simulation) -> Iterator[None]:
    """The first Ctrl-C ends the run after the present instant. A second breaks out of a policy that hangs."""
    ours = threading.current_thread() is threading.main_thread()
    if not ours or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return

    def interrupt(number: int, frame: object) -> None:
        simulation.interrupted = True
        signal.signal(signal.SIGINT, signal.default_int_handler)

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
