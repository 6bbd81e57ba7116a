"""Carries out a study: runs what is missing, and writes the tables and the report."""

import sys
from collections.abc import Mapping
from pathlib import Path

from mesowatt.analysis.run import Run
from mesowatt.atomic import writing
from mesowatt.report.document import MOST_DRAWN, Document, compose, read_profile
from mesowatt.report.figures import COLUMN_INCHES, chart_files, check_figures, csv_of, table_files
from mesowatt.report.groups import group_rows
from mesowatt.report.page import page_of
from mesowatt.report.profile import Profile
from mesowatt.report.tables import notes_of
from mesowatt.report.vega import Section
from mesowatt.study import charts, folder, stored
from mesowatt.study.paper import table_for_paper, write_figures
from mesowatt.study.planning import plan
from mesowatt.study.results import Comparison
from mesowatt.study.runs import Runs, showing_progress
from mesowatt.study.scenarios import Study
from mesowatt.study.trial import Outcome, Record, Trial
from mesowatt.terminal import warn
from mesowatt_core.errors import MesowattError


def run_study(
    study: Study,
    out: Path,
    workers: int | None = 1,
    dask: str | None = None,
    again: bool = False,
    figures: Path | None = None,
    inches: float = COLUMN_INCHES,
) -> Comparison:
    check_figures(figures, inches)
    runs, trials = Runs(study.folder, out, workers, dask, again), plan(study)
    sources = runs.sources(trials)
    with folder.claimed(out, sources):
        stored.check_command(out, "compare")
        _make_missing(runs, trials)
        comparison = Comparison(study, trials, runs.outcomes, runs.places)
        _keep_results_unless_new(comparison, out)
        document = _document(comparison, runs.places)
        files = {
            out / folder.RESULTS: csv_of(list(comparison.scenario_rows())),
            out / folder.EACH_RUN: csv_of(list(comparison.run_rows(folder.RUNS))),
            out / folder.REPORT: page_of(document),
        }
        groups = list(group_rows(comparison.results))
        files |= folder.groups_table(out, csv_of(groups) if groups else None)
        with (
            stored.storing(out, "compare", study.definition, trials, runs.outcomes.values()),
            writing(files, sources),
        ):
            runs.settle(trials)
        if figures:
            paper = table_files(document, table_for_paper(comparison))
            write_figures(
                figures, chart_files(charts.for_paper(comparison, document), inches) | paper, sources
            )
    return comparison


def _make_missing(runs: Runs, trials: list[Trial]) -> None:
    missing = runs.missing(trials)
    reused = sum(isinstance(outcome, Record) for outcome in runs.outcomes.values())
    print(f"Runs: {len(missing):,} to make, {reused:,} kept from before.", file=sys.stderr)
    with showing_progress(len(missing)) as step:

        def show(trial: Trial, outcome: Outcome) -> None:
            failed = isinstance(outcome, str) or bool(outcome.flaw)
            step(f"{trial.scenario}, {trial.replicate}: {'failed' if failed else 'done'}", failed)

        runs.make(missing, show)


def _keep_results_unless_new(comparison: Comparison, out: Path) -> None:
    if (out / folder.RESULTS).exists() and not any(each.records for each in comparison.tallies.values()):
        for note in notes_of(comparison.results):
            warn(note)
        raise MesowattError(f"every run failed; {out} still holds the results of an earlier comparison")


def _document(comparison: Comparison, places: Mapping[str, Path]) -> Document:
    trials = {
        each.label: shown for each in comparison.results if (shown := comparison.tallies[each.label].shown)
    }
    first = comparison.places[comparison.results[0].label].baseline
    traced = [name for name, trial in trials.items() if trial.options.trace != "none"]
    drawn = sorted(traced, key=lambda name: name != first)[:MOST_DRAWN]
    profiles: dict[str, Profile] = {}
    try:
        # In the study's own order, so that a scenario keeps its colour when the ranking changes.
        for name in filter(drawn.__contains__, comparison.tallies):
            profiles[name] = read_profile(Run(places[trials[name].name]), len(drawn))
    except Exception as error:  # such as a lack of memory, which must not cost the ranking
        warn(f"the report lacks charts of some runs: {type(error).__name__}: {error}")
    document = compose(comparison.results, profiles, " ".join(comparison.remarks()))
    if len(traced) < len(trials):
        document.remarks.append("Runs that kept no trace have no charts of their own.")
    if profiles and any(
        len(each.records) > 1 or each.scenario.warmup for each in comparison.tallies.values()
    ):
        document.remarks.append("The charts of single runs show each scenario's first, with any warm-up.")
    if comparing := charts.comparing(comparison):
        document.sections.insert(0, Section("Comparison", charts.caption_of(comparing), comparing))
    document.ranked_by = (comparison.rank_by,)
    return document
