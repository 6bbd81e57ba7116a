"""A simulation whose passes the caller plays, recorded as any other."""

from collections.abc import Callable, Collection, Generator
from contextlib import ExitStack, closing
from pathlib import Path

from mesowatt.analysis.fold import Fold
from mesowatt.analysis.run import Run
from mesowatt.experiment import run_folder
from mesowatt.experiment.prepare import Experiment
from mesowatt.experiment.unsaved import UnsavedRun
from mesowatt.run_files import TRACE, compressing, trace_in
from mesowatt.simulation.record import recording
from mesowatt.terminal import warn
from mesowatt_framework.api.policy import Policy
from mesowatt_framework.api.view import View

_PLAYED = {"played_by_caller": True}


class Stepping:
    def __init__(self, experiment: Experiment, out: Path | None = None, force: bool = False) -> None:
        self.experiment, self._out, self._force = experiment, out, force
        self.run: Run | None = None  # once it has ended, or was left

    def passes(
        self, frameworks: Collection[str] = (), say: Callable[[str], None] = warn
    ) -> Generator[tuple[View, Policy], None, None]:
        """Each view, with the policy that the caller stands in for. Ctrl-C is left to the caller."""
        experiment, options, fold = self.experiment, self.experiment.options, Fold()
        traced = options.trace != "none"
        with ExitStack() as stack:
            if self._out:
                held = stack.enter_context(run_folder.claim(self._out))
                held.prepare(
                    self._force, "virtual", options, experiment.inputs, _PLAYED, given=experiment.given
                )
                sink = compressing(trace_in(held.folder)) if traced else None
                record = recording(experiment, sink, held.folder.joinpath, fold)
            else:
                unsaved = UnsavedRun(experiment, _PLAYED)
                record = recording(experiment, unsaved.open(TRACE) if traced else None, unsaved.open, fold)
            for note in experiment.notes:
                say(note)
            with record as simulation, closing(simulation.passes(*frameworks)) as views:
                for view in views:
                    assert simulation.deciding
                    for part in view.subviews:
                        part.note_news()
                    try:
                        yield view, simulation.deciding.config.policy
                    except GeneratorExit:
                        break
            if self._out:
                self.run = held.conclude(False, say, fold.finish())
            else:
                unsaved.conclude(fold.finish())
                self.run = unsaved
