"""From what came of each trial to a ranked table."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from mesowatt.report.metrics import METRICS, figures_of
from mesowatt.report.series import Row
from mesowatt.report.tables import Estimate, Result
from mesowatt.study.scenarios import Scenario, Study, spelt
from mesowatt.study.statistics import Samples, change_from, mean_of
from mesowatt.study.trial import Outcome, Record, Trial


@dataclass
class Tally:
    """What came of one scenario's trials, by seed."""

    scenario: Scenario
    records: dict[int, Record] = field(default_factory=dict)
    failures: dict[int, str] = field(default_factory=dict)
    shown: Trial | None = None  # the first that reached its end

    def samples(self) -> dict[str, Samples]:
        """The metrics that all its runs have: a mean over some would not be the scenario's."""
        figures = {seed: figures_of(record.summary) for seed, record in self.records.items()}
        known = [key for key in METRICS if figures and all(key in each for each in figures.values())]
        return {key: {seed: each[key] for seed, each in figures.items()} for key in known}

    @property
    def unfinished(self) -> float:
        """The share of jobs that did not finish. In a packing experiment none is meant to."""
        if self.scenario.options.fill is not None:
            return 0.0
        jobs = [record.summary["jobs"] for record in self.records.values()]
        submitted = sum(each["submitted"] for each in jobs)
        return float(1 - sum(each["finished"] for each in jobs) / submitted) if submitted else 0.0


class Comparison:
    def __init__(self, study: Study, trials: Sequence[Trial], outcomes: Mapping[str, Outcome]) -> None:
        self._study = study
        self.tallies = {each.name: Tally(each) for each in study.scenarios}
        self._trials = [(trial, outcomes[trial.name]) for trial in trials]
        for trial, outcome in self._trials:
            tally = self.tallies[trial.scenario]
            if isinstance(outcome, str):
                tally.failures[trial.options.seed] = outcome
            else:
                tally.records[trial.options.seed], tally.shown = outcome, tally.shown or trial
        self._samples = {name: tally.samples() for name, tally in self.tallies.items()}
        self.rank_by = study.rank_by or self._natural_measure()
        self.results = self._ranked([self._result(tally) for tally in self.tallies.values()])

    def remarks(self) -> Iterator[str]:
        baselines = list(dict.fromkeys(self._study.baselines.values()))
        against = baselines[0] if len(baselines) == 1 else "the baseline that has the same crossed values"
        if any(each.rank for each in self.results):
            yield f"Ranked by {self.rank_by}; changes are from {against}."
        elif any(each.figures for each in self.results):
            yield f"Not ranked, because {self.rank_by} is unknown; changes are from {against}."
        if len({self.tallies[each.label].unfinished for each in self.results if each.rank}) > 1:
            yield "A scenario that finished a smaller share of its jobs ranks lower, whatever its figures."
        if failed := [name for name in baselines if not self.tallies[name].records]:
            yield f"No change can be given from {', '.join(failed)}, which has no finished run."
        if any(figure.margin for each in self.results for figure in each.figures.values()):
            yield "Figures are means over seeds, ± a 95% confidence interval; one with no ± never varied."
        if alike := [name for name in self.tallies if self._seeds_change_nothing(name)]:
            which = "" if len(alike) == len(self.tallies) else f" for {'; '.join(alike)}"
            yield (
                f"Seeds change nothing{which}: every seed gave the same figures, so there is no interval. "
                "That is not certainty about other workloads or real machines."
            )
        if single := [name for name, tally in self.tallies.items() if len(tally.records) == 1]:
            which = "each" if len(single) == len(self.tallies) else "; ".join(single)
            yield f"There is one run of {which}, so no interval; see --seeds."

    def scenario_rows(self) -> Iterator[Row]:
        keys = [key for key in METRICS if any(key in each.figures for each in self.results)]
        for result in self.results:
            tally = self.tallies[result.label]
            row: Row = {"rank": result.rank, "scenario": result.label, **_varied(tally.scenario)}
            row |= {"baseline": self._study.baselines[result.label], "power": result.power}
            row |= {"runs": len(tally.records), "failed_runs": len(tally.failures)}
            for key in keys:
                row[key], row[f"{key}_ci95"] = _rounded(result.figures.get(key))
                row[f"{key}_change"], row[f"{key}_change_ci95"] = _rounded(result.changes.get(key))
            yield row

    def run_rows(self, runs: str) -> Iterator[Row]:
        for trial, outcome in self._trials:
            row: Row = {"scenario": trial.scenario, **_varied(self.tallies[trial.scenario].scenario)}
            row |= {"seed": trial.options.seed, "folder": f"{runs}/{trial.name}"}
            if isinstance(outcome, str):
                yield row | {"error": outcome}
            else:
                yield row | {"error": None, "power": outcome.summary["power"]} | figures_of(outcome.summary)

    def _natural_measure(self) -> str:
        if all(each.options.fill is not None for each in self._study.scenarios):
            return "gpu_share"
        launched = (samples.get("instances", {}).values() for samples in self._samples.values())
        return "cost" if any(map(any, launched)) else "makespan_s"

    def _seeds_change_nothing(self, name: str) -> bool:
        repeated = len(self.tallies[name].records) > 1
        return repeated and all(len(set(each.values())) == 1 for each in self._samples[name].values())

    def _result(self, tally: Tally) -> Result:
        scenario, baseline = tally.scenario, self._study.baselines[tally.scenario.name]
        samples = self._samples[scenario.name]
        base = {} if baseline == scenario.name else self._samples[baseline]
        changes = {key: change_from(base[key], samples[key]) for key in samples if key in base}
        runs = f"{len(tally.records)} of {len(scenario.seeds)}" if tally.failures else len(tally.records)
        about = {
            "baseline": baseline == scenario.name,
            "live": scenario.live,
            f"{runs} runs": len(scenario.seeds) > 1,
            "failed": not tally.records,
        }
        swept = scenario.varied and list(scenario.varied)[-1] not in ("policy", "capper", "live")
        return Result(
            label=scenario.name,
            figures={key: mean_of(each) for key, each in samples.items()},
            power=next((record.summary["power"] for record in tally.records.values()), "unknown"),
            about=", ".join(word for word, applies in about.items() if applies),
            changes={key: change for key, change in changes.items() if change},
            family=", ".join(scenario.parts[:-1]) or "all" if swept else None,
            notes=list(_notes(tally)),
        )

    def _ranked(self, results: list[Result]) -> list[Result]:
        sign = -1 if METRICS[self.rank_by].more_is_better else 1

        def merit(result: Result) -> tuple[float, float]:
            return self.tallies[result.label].unfinished, sign * result.figures[self.rank_by].value

        ranked = sorted((each for each in results if self.rank_by in each.figures), key=merit)
        firsts: dict[tuple[float, float], int] = {}
        for place, result in enumerate(ranked, 1):
            result.rank = firsts.setdefault(merit(result), place)
        return ranked + [each for each in results if not each.rank]


def _varied(scenario: Scenario) -> Row:
    return {key: spelt(value) for key, value in scenario.varied.items()}


def _notes(tally: Tally) -> Iterator[str]:
    """Each failure and warning once, with the seeds that had it."""
    seeds = defaultdict(list)
    for seed, failure in tally.failures.items():
        seeds[f"failed: {failure}"].append(seed)
    for seed, record in tally.records.items():
        for warning in record.warnings:
            seeds[warning].append(seed)
    for note, some in seeds.items():
        yield note if len(some) == len(tally.scenario.seeds) else f"seed {', '.join(map(str, some))}: {note}"


def _rounded(estimate: Estimate | None) -> tuple[float | None, ...]:
    return tuple(None if each is None else float(f"{each:.12g}") for each in estimate or (None, None))
