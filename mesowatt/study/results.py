"""From what came of each trial to a ranked table."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mesowatt.report.common_span import COMMON, Common, Member, over_common_spans
from mesowatt.report.metrics import METRICS, figures_of
from mesowatt.report.series import Row
from mesowatt.report.tables import Estimate, Result, kinds_of_cost, one_cell, span_remarks
from mesowatt.run_files import trace_in
from mesowatt.study.scenarios import Scenario, Study, spelt
from mesowatt.study.statistics import Samples, change_from, mean_of
from mesowatt.study.trial import Outcome, Record, Trial

_WAITS = ("mean_wait_s", "max_wait_s")
_SLOWDOWN = "mean_bounded_slowdown"


@dataclass
class Tally:
    """What came of one scenario's trials, by seed."""

    scenario: Scenario
    records: dict[int, Record] = field(default_factory=dict)
    commons: dict[int, Common] = field(default_factory=dict)
    failures: dict[int, str] = field(default_factory=dict)
    shown: Trial | None = None  # the first that reached its end

    def figures(self, seed: int) -> dict[str, float]:
        figures = figures_of(self.records[seed].summary) | self.commons[seed].figures
        return {key: figures[key] for key in METRICS if key in figures}

    def warnings(self, seed: int) -> list[str]:
        return self.records[seed].warnings + self.commons[seed].notes

    def samples(self) -> dict[str, Samples]:
        """The metrics that all its runs have: a mean over some would not be the scenario's."""
        figures = {seed: self.figures(seed) for seed in self.records}
        known = [key for key in METRICS if figures and all(key in each for each in figures.values())]
        return {key: {seed: each[key] for seed, each in figures.items()} for key in known}

    @property
    def cost_is(self) -> str | None:
        return next((record.summary.get("cost_is") for record in self.records.values()), None)

    def jobs(self, *states: str) -> int:
        counts = [record.summary["jobs"] for record in self.records.values()]
        return sum(each.get(state, 0) for each in counts for state in states)

    def left_out(self, metric: str) -> float:
        """The share of jobs whose absence flatters that metric. In a packing experiment none is meant to end.

        Waits count the jobs that still wait or run, so finishing many short jobs first must earn nothing.
        """
        if self.scenario.options.fill is not None or not (submitted := self.jobs("submitted")):
            return 0.0
        return 1 - self.jobs("finished", *("waiting", "running") * (metric in _WAITS)) / submitted


class Comparison:
    def __init__(
        self,
        study: Study,
        trials: Sequence[Trial],
        outcomes: Mapping[str, Outcome],
        folders: Mapping[str, Path] | None = None,
    ) -> None:
        """`outcomes` and `folders` are by the trials' names."""
        self._study, self._trials = study, trials
        self.tallies = {each.name: Tally(each) for each in study.scenarios}
        members = []
        for trial in trials:
            tally, outcome = self.tallies[trial.scenario], outcomes[trial.name]
            if isinstance(outcome, str):
                tally.failures[trial.options.seed] = outcome
            elif outcome.flaw:
                tally.failures[trial.options.seed] = outcome.flaw
            else:
                tally.records[trial.options.seed], tally.shown = outcome, tally.shown or trial
                trace = trace_in((folders or {}).get(trial.name, Path()))
                members.append((trial, Member(_workload_of(trial), outcome.summary, outcome.tail, trace)))
        # No common figure is stored, since the longest run changes with the scenarios and the seeds.
        self._spans = {}
        for (trial, member), common in zip(members, over_common_spans([m for _, m in members]), strict=True):
            self.tallies[trial.scenario].commons[trial.options.seed] = common
            if common.figures:
                self._spans[member.workload] = common.span_s
        self._samples = {name: tally.samples() for name, tally in self.tallies.items()}
        results = [self._result(tally) for tally in self.tallies.values()]
        self.rank_by = study.rank_by or self._natural_measure(results)
        self._refusal = self._why_unranked(results)
        self.results = results if self._refusal else self._ranked(results)

    def remarks(self) -> Iterator[str]:
        baselines = list(dict.fromkeys(self._study.baselines.values()))
        against = baselines[0] if len(baselines) == 1 else "the baseline that has the same crossed values"
        if any(each.rank for each in self.results):
            yield f"Ranked by {self.rank_by}; changes are from {against}."
        elif any(each.figures for each in self.results):
            why = self._refusal or f"{self.rank_by} is unknown"
            yield f"Not ranked, because {why}; changes are from {against}."
        if len({self.tallies[each.label].left_out(self.rank_by) for each in self.results if each.rank}) > 1:
            did = "left a larger share of its jobs failed or unplaced"
            did = did if self.rank_by in _WAITS else "finished a smaller share of its jobs"
            yield f"A scenario that {did} ranks lower, whatever its figures."
        yield from span_remarks(self._spans.values())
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
            yield row | {"cost_is": result.cost_is, "warnings": one_cell(result.notes)}

    def run_rows(self, runs: str) -> Iterator[Row]:
        known = {key for each in self.tallies.values() for seed in each.records for key in each.figures(seed)}
        keys = [key for key in METRICS if key in known]
        for trial in self._trials:
            tally, seed = self.tallies[trial.scenario], trial.options.seed
            row: Row = {"scenario": trial.scenario, **_varied(tally.scenario)}
            row |= {"seed": seed, "folder": f"{runs}/{trial.name}", "error": tally.failures.get(seed)}
            row |= dict.fromkeys(["power", *keys, "common_span_s", "cost_is", "warnings"])
            if record := tally.records.get(seed):
                row |= {"power": record.summary["power"], **tally.figures(seed)}
                row |= {"common_span_s": tally.commons[seed].span_s, "cost_is": record.summary.get("cost_is")}
                row["warnings"] = one_cell(tally.warnings(seed))
            yield row

    def _natural_measure(self, results: list[Result]) -> str:
        if all(each.options.fill is not None for each in self._study.scenarios):
            return "gpu_share"
        launched = (samples.get("instances", {}).values() for samples in self._samples.values())
        return "cost" if any(map(any, launched)) and len(kinds_of_cost(results)) == 1 else "makespan_s"

    def _why_unranked(self, results: list[Result]) -> str | None:
        if self.rank_by == "cost" and len(kinds_of_cost(results)) > 1:
            return "some costs are totals and others only cloud bills (price every agent, at 0 if it is free)"
        if self.rank_by == _SLOWDOWN and any(t.jobs("waiting", "running") for t in self.tallies.values()):
            return f"{_SLOWDOWN} leaves out the jobs that still wait or run (mean_wait_s counts them)"
        return None

    def _seeds_change_nothing(self, name: str) -> bool:
        repeated = len(self.tallies[name].records) > 1
        return repeated and all(len(set(each.values())) == 1 for each in self._samples[name].values())

    def _result(self, tally: Tally) -> Result:
        scenario, baseline = tally.scenario, self._study.baselines[tally.scenario.name]
        samples = self._samples[scenario.name]
        base = {} if baseline == scenario.name else self._samples[baseline]
        alike = [key for key in samples if key in base and _comparable(key, tally, self.tallies[baseline])]
        changes = {key: change_from(base[key], samples[key]) for key in alike}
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
            cost_is=tally.cost_is,
        )

    def _ranked(self, results: list[Result]) -> list[Result]:
        sign = -1 if METRICS[self.rank_by].more_is_better else 1

        def merit(result: Result) -> tuple[float, float]:
            return self.tallies[result.label].left_out(self.rank_by), sign * result.figures[
                self.rank_by
            ].value

        ranked = sorted((each for each in results if self.rank_by in each.figures), key=merit)
        firsts: dict[tuple[float, float], int] = {}
        for place, result in enumerate(ranked, 1):
            result.rank = firsts.setdefault(merit(result), place)
        return ranked + [each for each in results if not each.rank]


def _workload_of(trial: Trial) -> Hashable:
    """Equal for trials that are given the same jobs at the same times."""
    options = trial.options
    load = (
        options.jobs,
        options.window,
        options.arrival_scale,
        options.default_duration,
        options.join_attempts,
    )
    return trial.workload_hashes, options.format, options.timezone, *load


def _comparable(metric: str, one: Tally, other: Tally) -> bool:
    if metric == "cost":
        return one.cost_is == other.cost_is
    if metric == _SLOWDOWN:
        return not any(each.jobs("waiting", "running") for each in (one, other))
    if metric in COMMON.values():
        return bool(one.shown and other.shown and _workload_of(one.shown) == _workload_of(other.shown))
    return METRICS[metric].ranks


def _varied(scenario: Scenario) -> Row:
    return {key: spelt(value) for key, value in scenario.varied.items()}


def _notes(tally: Tally) -> Iterator[str]:
    """Each failure and warning once, with the seeds that had it."""
    seeds = defaultdict(list)
    for seed, failure in tally.failures.items():
        seeds[f"failed: {failure}"].append(seed)
    for seed in tally.records:
        for warning in tally.warnings(seed):
            seeds[warning].append(seed)
    for note, some in seeds.items():
        yield note if len(some) == len(tally.scenario.seeds) else f"seed {', '.join(map(str, some))}: {note}"


def _rounded(estimate: Estimate | None) -> tuple[float | None, ...]:
    return tuple(None if each is None else float(f"{each:.12g}") for each in estimate or (None, None))
