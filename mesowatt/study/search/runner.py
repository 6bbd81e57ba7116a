"""Carries out a search."""

import sys
from collections.abc import Sequence
from pathlib import Path

from mesowatt.atomic import writing
from mesowatt.report.figures import COLUMN_INCHES, chart_files, check_figures, csv_of, table_files
from mesowatt.report.page import page_of
from mesowatt.study import folder, stored
from mesowatt.study.paper import write_figures
from mesowatt.study.runs import Runs, showing_progress
from mesowatt.study.search.charts import document_of
from mesowatt.study.search.findings import Findings
from mesowatt.study.search.judging import Verdict, judge
from mesowatt.study.search.problem import Entrant, Problem
from mesowatt.study.search.sampler import RANDOM_TRIALS, Seen, optuna_module, propose
from mesowatt.study.trial import Trial
from mesowatt_core.errors import MesowattError


def run_search(
    problem: Problem, runs: Runs, figures: Path | None = None, inches: float = COLUMN_INCHES
) -> Findings:
    check_figures(figures, inches)
    optuna_module()
    out, search = runs.out, _Search(problem, runs)
    with folder.claimed(out, runs.sources(problem.probes)):
        stored.check_command(out, "search")
        findings = search.run()
        document, sources = document_of(findings), runs.sources(search.trials)
        files = {
            out / folder.FRONT: findings.front_csv(),
            out / folder.EACH_TRIAL: csv_of(findings.trial_rows()),
            out / folder.EACH_RUN: csv_of(findings.run_rows(search.trials)),
            out / folder.REPORT: page_of(document),
        }
        record = stored.storing(
            out, "search", problem.definition, search.trials + problem.probes, runs.outcomes.values()
        )
        with record, writing(files, sources):
            runs.settle(search.trials)
        if figures:
            paper = chart_files(document.charts, inches) | table_files(document, document.headline)
            write_figures(figures, paper, sources)
    return findings


class _Search:
    def __init__(self, problem: Problem, runs: Runs) -> None:
        self._problem, self._runs = problem, runs
        self._entrants: list[Entrant] = []
        self._verdicts: dict[str, Verdict] = {}
        self._made = 0
        self.trials: list[Trial] = []

    def run(self) -> Findings:
        problem = self._problem
        with showing_progress(problem.trials) as step:
            while batch := self._next_batch():
                waiting = [] if self._entrants else problem.references
                self._entrants += batch
                self._make([trial for each in (*waiting, *batch) for trial in each.trials])
                everyone = (*problem.references, *self._entrants)
                self._verdicts = judge(
                    problem, self._runs, [(each, each.scenario, each.trials) for each in everyone]
                )
                for entrant in batch:
                    verdict = self._verdicts[entrant.scenario.name]
                    step(self._line(entrant, verdict), verdict.on_front or bool(verdict.tally.failures))
                self._stop_if_hopeless()
        findings = Findings(problem, self._entrants, self._verdicts)
        if problem.holds_out and findings.front:
            findings.held_out = self._judge_again([*findings.front, *problem.references])
        print(
            f"Runs: {self._made:,} made, {len(self.trials) - self._made:,} kept from before.", file=sys.stderr
        )
        return findings

    def _next_batch(self) -> list[Entrant]:
        problem, done = self._problem, len(self._entrants)
        seen = [
            Seen(each.point or {}, verdict.costs, sum(verdict.flaws.values()))
            for each in self._entrants
            for verdict in [self._verdicts[each.scenario.name]]
        ]
        count = min(problem.batch, problem.trials - done)
        points = propose(problem.space, seen, count, problem.seed, problem.identity) if count else []
        return [problem.entrant(number, point) for number, point in enumerate(points, done + 1)]

    def _make(self, trials: Sequence[Trial]) -> None:
        missing = self._runs.missing(trials)
        self._runs.make(missing, lambda *_: None)
        self.trials += trials
        self._made += len(missing)

    def _line(self, entrant: Entrant, verdict: Verdict) -> str:
        problem, figures = self._problem, verdict.result.figures
        values = [
            f"{key}={each}"
            for key, each in problem.values_of(entrant.point or {}).items()
            if each is not None
        ]
        reached = [f"{key} {figures[key].value:,.6g}" for key, _ in problem.objectives if key in figures]
        return f"{', '.join(values)}: {', '.join([*reached, str(verdict)])}"

    def _stop_if_hopeless(self) -> None:
        """With no figures at all, there is nothing to learn from or to write."""
        verdicts = [self._verdicts[each.scenario.name] for each in self._entrants]
        if any(each.costs for each in verdicts):
            return
        if len(verdicts) >= min(self._problem.trials, RANDOM_TRIALS) or not self._next_batch():
            first = verdicts[0]
            why = "; ".join(dict.fromkeys([*first.flaws, *first.result.notes[:1]]))
            raise MesowattError(f"none of the {len(verdicts)} trials gave the figures to search by: {why}")

    def _judge_again(self, entrants: list[Entrant]) -> dict[str, Verdict]:
        """Empty if there are only other seeds to try, and they change nothing."""
        problem = self._problem
        entered = [(each, *problem.held_out(each)) for each in entrants]
        print(f"Judging {len(entrants):,} again, on replicates that the search never saw.", file=sys.stderr)
        firsts = [(entrant, scenario, trials[:1]) for entrant, scenario, trials in entered]
        self._make([trials[0] for *_, trials in firsts])
        if problem.only_seeds_are_new(entrants[0]) and all(map(self._is_repeat, firsts)):
            return {}
        self._make([trial for *_, trials in entered for trial in trials[1:]])
        return judge(problem, self._runs, entered)

    def _is_repeat(self, entered: tuple[Entrant, object, list[Trial]]) -> bool:
        entrant, _, (trial,) = entered
        new = self._runs.outcomes[trial.name]
        earlier = self._verdicts[entrant.scenario.name].tally.records.values()
        return not isinstance(new, str) and all(each.summary == new.summary for each in earlier)
