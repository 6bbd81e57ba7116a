"""What a search found, as rows and remarks."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from mesowatt.report.figures import csv_of
from mesowatt.report.metrics import METRICS, Metric, titled, unit_for
from mesowatt.report.series import Row
from mesowatt.report.tables import Cell, Result, Table, decimals_for, figure_cell, one_cell
from mesowatt.study.folder import RUNS
from mesowatt.study.remarks import about_intervals, replicates_of
from mesowatt.study.results import rounded, run_rows
from mesowatt.study.scenarios import spelt
from mesowatt.study.search.judging import UNFINISHED, Verdict
from mesowatt.study.search.problem import Entrant, Problem
from mesowatt.study.trial import Trial

_NONE_CAN_EXIST = (
    "There is no unseen replicate to judge the front on: the study has one workload, and other seeds change nothing. "
    'So the front may suit these jobs alone; use windows, pool = "workload", a generated workload or a holdout.'
)


@dataclass
class Findings:
    problem: Problem
    entrants: list[Entrant]
    verdicts: dict[str, Verdict]  # by name, on the search's own replicates
    held_out: dict[str, Verdict] = field(default_factory=dict)  # of the front and the study's own scenarios

    @property
    def front(self) -> list[Entrant]:
        """The best in the first objective first."""
        return sorted(
            (each for each in self.entrants if self.of(each).on_front), key=lambda e: self.of(e).costs or ()
        )

    @property
    def metrics(self) -> list[str]:
        """The objectives that are no varied values, and then those that are constrained."""
        keys = [each.key for each in self.problem.objectives] + [
            each.metric for each in self.problem.constraints
        ]
        return [key for key in dict.fromkeys(keys) if key not in self.problem.space.dimensions]

    @property
    def failed_runs(self) -> int:
        return sum(len(each.tally.failures) for each in (*self.verdicts.values(), *self.held_out.values()))

    @property
    def results(self) -> list[Result]:
        """For each row of the table, on the search's replicates, but with the held-out runs' warnings too."""
        return [replace(self.of(each).result, notes=self._warnings(each)) for each in self._shown()]

    def of(self, entrant: Entrant) -> Verdict:
        return self.verdicts[entrant.scenario.name]

    def front_rows(self) -> list[Row]:
        return [self._row(each) | self._held_out(each) | self._notes(each) for each in self.front]

    def front_csv(self) -> bytes:
        """It has its header even if it has no rows."""
        return (
            csv_of(self.front_rows())
            if self.front
            else csv_of([self._row(self.entrants[0])]).partition(b"\n")[0] + b"\n"
        )

    def trial_rows(self) -> list[Row]:
        return [
            self._row(each)
            | {"feasible": self.of(each).feasible, "verdict": str(self.of(each))}
            | self._notes(each)
            for each in (*self.entrants, *self.problem.references)
        ]

    def run_rows(self, trials: Sequence[Trial]) -> list[Row]:
        rows = []
        for verdicts in (self.verdicts, self.held_out):
            tallies, unseen = {name: each.tally for name, each in verdicts.items()}, verdicts is self.held_out
            own = [
                each
                for each in trials
                if each.scenario in tallies and each.name.startswith("holdout-") == unseen
            ]
            rows += [{"holdout": unseen} | row for row in run_rows(tallies, own, RUNS)]
        return rows

    def table(self) -> Table:
        entrants, keys = self._shown(), list(self.problem.space.dimensions)
        header, rows = ["Trial", *keys], []
        for entrant in entrants:
            values = self._values(entrant)
            texts = ["-" if values[key] is None else str(values[key]) for key in keys]
            rows.append([Cell(str(entrant.number or entrant.scenario.name)), *map(Cell, texts)])
        for key in self.metrics:
            for title, verdicts in (("", self.verdicts), (", held out", self.held_out)):
                results = [verdicts[each.scenario.name].result for each in entrants] if verdicts else []
                if known := [each.figures[key].value for each in results if key in each.figures]:
                    unit = unit_for(METRICS[key].units, known)
                    decimals = decimals_for([value / unit.size for value in known])
                    header.append(titled(METRICS[key].title + title, unit))
                    for row, each in zip(rows, results, strict=True):
                        figure, change = each.figures.get(key), each.changes.get(key)
                        row.append(figure_cell(figure, change, unit, decimals) if figure else Cell("unknown"))
        if self.held_out:
            header.append("Held out")
            for row, entrant in zip(rows, entrants, strict=True):
                row.append(Cell(str(self.held_out[entrant.scenario.name]) if entrant.number else "-"))
        return Table("table", " ".join(self.remarks()), header, rows)

    def remarks(self) -> Iterator[str]:
        problem, tried = self.problem, [self.of(each) for each in self.entrants]
        example = next(each.tally for each in tried if each.costs)
        aims = " and ".join(
            f"the {'most' if sign < 0 else 'least'} {key}" for key, sign in problem.objectives
        )
        limits = " and ".join(each.text for each in problem.constraints)
        yield (
            f"{len(tried):,} trials{', all that there are,' * (len(tried) < problem.trials)} sought {aims}, "
            f"on {replicates_of(example)}{f', with {limits} on each' * bool(limits)}."
        )
        if flaws := Counter(flaw.partition(":")[0] for each in tried for flaw in each.flaws):
            yield f"Trials that could not win: {', '.join(f'{flaw} ({count:,})' for flaw, count in flaws.items())}."
        if problem.baseline:
            yield f"Changes are from {problem.baseline}."
        if not self.front:
            allow = " A constraint such as finished >= 990 allows unfinished jobs." * (UNFINISHED in flaws)
            yield f"No trial is feasible, so the front is empty; trials.csv has them all.{allow}"
        elif not problem.holds_out:
            yield "Nothing was held out, so the front's figures are those that it was chosen by, and flatter it."
        elif not self.held_out:
            yield _NONE_CAN_EXIST
        else:
            unseen = [self.held_out[each.scenario.name] for each in self.front]
            what = replicates_of(unseen[0].tally) if unseen[0].tally.scenario.redrawn else "other jobs"
            if problem.only_seeds_are_new(self.front[0]):
                what = f"the same jobs, as there are no others, but {len(unseen[0].tally.planned):,} seeds"
            stayed = sum(each.on_front or bool(each.equals) for each in unseen)
            yield (
                f"The front was judged again on {what} that the search never saw, where {stayed} "
                f"of its {len(unseen)} stayed on it. Quote those figures: the search's own flatter what they chose."
            )
            intervals = about_intervals([each.tally for each in self.held_out.values()])
            yield from (each for each in intervals if not each.startswith("There is one run"))

    def metric(self, key: str) -> Metric:
        return METRICS.get(key, Metric(key))

    def _shown(self) -> list[Entrant]:
        return [*self.front, *self.problem.references]

    def _values(self, entrant: Entrant) -> Row:
        if entrant.point is None:
            return dict.fromkeys(self.problem.space.dimensions)
        values = self.problem.values_of(entrant.point)
        return {
            key: spelt(tuple(map(str, each))) if isinstance(each, list) else each
            for key, each in values.items()
        }

    def _row(self, entrant: Entrant) -> Row:
        return (
            {"trial": entrant.number or entrant.scenario.name}
            | self._values(entrant)
            | self._figures(self.of(entrant))
        )

    def _held_out(self, entrant: Entrant) -> Row:
        if not (verdict := self.held_out.get(entrant.scenario.name)):
            return {}
        row = self._figures(verdict) | {"feasible": verdict.feasible, "verdict": str(verdict)}
        return {f"holdout_{key}": value for key, value in row.items()}

    def _figures(self, verdict: Verdict) -> Row:
        result, row = (
            verdict.result,
            {key: rounded(verdict.result.figures.get(key))[0] for key in self.metrics},
        )
        for key in self.metrics:
            row[f"{key}_ci95"] = rounded(result.figures.get(key))[1]
            if self.problem.baseline:
                row[f"{key}_change"], row[f"{key}_change_ci95"] = rounded(result.changes.get(key))
        return row

    def _notes(self, entrant: Entrant) -> Row:
        return {"warnings": one_cell(self._warnings(entrant))}

    def _warnings(self, entrant: Entrant) -> list[str]:
        own, unseen = self.of(entrant).result.notes, self.held_out.get(entrant.scenario.name)
        return own + [
            f"held out: {note}" for note in (unseen.result.notes if unseen else ()) if note not in own
        ]
