"""Carries out a study: runs what is missing, and writes the tables and the report."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich import progress
from rich.console import Console

from mesowatt.analysis.run import Run
from mesowatt.report import check_figures, publish
from mesowatt.report.document import MOST_DRAWN, compose, read_profile
from mesowatt.report.figures import write_rows
from mesowatt.study import folder
from mesowatt.study.local import run_here
from mesowatt.study.planning import plan
from mesowatt.study.remote import run_on_dask
from mesowatt.study.results import Comparison
from mesowatt.study.scenarios import Study
from mesowatt.study.trial import Outcome, Trial
from mesowatt.terminal import printable


def conduct(
    study: Study,
    out: Path,
    workers: int = 1,
    dask: str | None = None,
    again: bool = False,
    figures: Path | None = None,
) -> Comparison:
    check_figures(figures)
    trials = plan(study)
    with folder.claimed(out):
        known = {each.name: folder.kept(out, each, again) or each.problem for each in trials}
        outcomes = {name: outcome for name, outcome in known.items() if outcome}
        missing = [each for each in trials if each.name not in outcomes]
        reused = sum(not isinstance(outcome, str) for outcome in outcomes.values())
        print(f"Runs: {len(missing):,} to make, {reused:,} kept from before.", file=sys.stderr)
        with _progress(len(missing), outcomes) as done:
            _run(missing, study.folder, out / folder.RUNS, workers, dask, done)
        comparison = Comparison(study, trials, outcomes)
        write_rows(out / folder.RESULTS, list(comparison.scenario_rows()))
        write_rows(out / folder.EACH_RUN, list(comparison.run_rows(folder.RUNS)))
        _write_report(study, comparison, out, figures)
    return comparison


def _run(
    trials: Sequence[Trial],
    home: Path,
    runs: Path,
    workers: int,
    dask: str | None,
    done: Callable[[Trial, Outcome], None],
) -> None:
    virtual = [each for each in trials if not each.live]
    if dask and virtual:
        run_on_dask(virtual, home, runs, dask, done)
    else:
        run_here(virtual, home, runs, workers, done)
    # Live runs measure time, so each has the machine to itself.
    run_here([each for each in trials if each.live], home, runs, 1, done)


@contextmanager
def _progress(total: int, outcomes: dict[str, Outcome]) -> Iterator[Callable[[Trial, Outcome], None]]:
    """Gives the function that records an outcome. A terminal gets a bar, and a log gets a line for each."""
    console = Console(stderr=True)
    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
    with progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=total)

        def done(trial: Trial, outcome: Outcome) -> None:
            outcomes[trial.name] = outcome
            bar.advance(task)
            if isinstance(outcome, str) or not console.is_terminal:
                state = "failed" if isinstance(outcome, str) else "done"
                line = f"{trial.scenario}, seed {trial.options.seed}: {state}"
                print(f"[{bar.tasks[0].completed:.0f}/{total}] {printable(line)}", file=sys.stderr)

        yield done


def _write_report(study: Study, comparison: Comparison, out: Path, figures: Path | None) -> None:
    trials = {
        each.label: shown for each in comparison.results if (shown := comparison.tallies[each.label].shown)
    }
    first = study.baselines[comparison.results[0].label]
    drawn = sorted(trials, key=lambda name: name != first)[:MOST_DRAWN]
    # In the study's own order, so that a scenario keeps its colour when the ranking changes.
    profiles = {
        name: read_profile(Run(out / folder.RUNS / trials[name].name), len(drawn))
        for name in comparison.tallies
        if name in drawn
    }
    remarks = list(comparison.remarks())
    if any(len(tally.records) > 1 for tally in comparison.tallies.values()):
        remarks.append("Charts of single runs show each scenario's first.")
    publish(compose(comparison.results, profiles, " ".join(remarks)), out / folder.REPORT, figures)
