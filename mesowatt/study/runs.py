"""Makes the runs that a study's folder lacks."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace
from rich import progress
from rich.console import Console

from mesowatt.study import folder
from mesowatt.study.local import run_here
from mesowatt.study.remote import run_on_dask
from mesowatt.study.trial import Outcome, Trial
from mesowatt.terminal import printable
from mesowatt_core.errors import InputError


@dataclass
class Runs:
    home: Path  # which the trials' paths count from
    out: Path
    workers: int | None = None  # None: one for each CPU
    dask: str | None = None
    again: bool = False
    places: dict[str, Path] = field(default_factory=dict)  # by the trials' names, as are the outcomes
    outcomes: dict[str, Outcome] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise InputError(f"workers must be 1 or more, not {self.workers}")

    def sources(self, trials: Sequence[Trial]) -> list[Path]:
        return [self.home / path for path in {path for each in trials for path in each.inputs}]

    def missing(self, trials: Sequence[Trial]) -> list[Trial]:
        """Notes the outcomes of the others."""
        for trial in trials:
            self.places[trial.name], record = folder.place_for(self.out, trial, self.home, self.again)
            if outcome := record or trial.problem:
                self.outcomes[trial.name] = outcome
        return [each for each in trials if each.name not in self.outcomes]

    def make(self, missing: Sequence[Trial], show: Callable[[Trial, Outcome], None]) -> None:
        runs = self.out / folder.RUNS

        def done(trial: Trial, outcome: Outcome) -> None:
            folder.protect(runs / trial.name, self.sources([trial]))
            self.outcomes[folder.final(runs / trial.name).name] = outcome
            show(trial, outcome)

        trials = [replace(each, name=self.places[each.name].name) for each in missing]
        virtual = [each for each in trials if not each.live]
        if self.dask and virtual:
            run_on_dask(virtual, self.home, runs, self.dask, done)
        else:
            run_here(virtual, self.home, runs, self.workers or _cpus(), done)
        # Live runs measure time, so each has the machine to itself.
        run_here([each for each in trials if each.live], self.home, runs, 1, done)

    def settle(self, trials: Sequence[Trial]) -> None:
        """Once the tables that point to them are written."""
        for trial in trials:
            folder.protect(self.places[trial.name], self.sources([trial]))
            folder.settle(self.places[trial.name])


@contextmanager
def showing_progress(total: int) -> Iterator[Callable[[str, bool], None]]:
    """Gives the function that counts one step. A terminal gets a bar and the notable lines, and a log all lines."""
    console = Console(stderr=True)
    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
    with progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=total)

        def step(line: str, notable: bool) -> None:
            bar.advance(task)
            if notable or not console.is_terminal:
                print(f"[{bar.tasks[0].completed:.0f}/{total}] {printable(line)}", file=sys.stderr)

        yield step


def _cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
