"""From what came of each trial to a ranked table."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import mean

from mesowatt.report.groups import add_groups
from mesowatt.report.metrics import METRICS
from mesowatt.report.series import Row
from mesowatt.report.tables import Estimate, Result, cost_title, kinds_of_cost, one_cell, span_remarks
from mesowatt.study.baselines import places_of
from mesowatt.study.ranking import ranks
from mesowatt.study.remarks import about_intervals, in_words
from mesowatt.study.scenarios import Scenario, Study, spelt
from mesowatt.study.statistics import Samples, change_from, mean_of
from mesowatt.study.tallies import WAITS, Tally, on_same_jobs, tally
from mesowatt.study.trial import Outcome, Trial

_SLOWDOWN = "mean_bounded_slowdown"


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
        self.places = places_of(study, trials)
        self.tallies, self._spans = tally(study.scenarios, trials, outcomes, folders or {})
        results = [result_of(each, self._baseline_of(name)) for name, each in self.tallies.items()]
        self.rank_by = study.rank_by or self._natural_measure(results)
        self._refusal = self._why_unranked(results)
        groups: dict[Hashable, list[Result]] = defaultdict(list)
        for result in results:
            groups[self.places[result.label].group].append(result)
        self.groups = [each if self._refusal else self._ranked(each) for each in groups.values()]
        self.results = [result for group in self.groups for result in group]

    @property
    def failed_runs(self) -> int:
        return sum(len(each.failures) for each in self.tallies.values())

    def remarks(self) -> Iterator[str]:
        baselines = list(dict.fromkeys(each.baseline for each in self.places.values() if each.baseline))
        against = baselines[0] if len(baselines) == 1 else "the baseline that has the same crossed values"
        changes = f"; changes are from {against}" * bool(baselines)
        ranked = [[each for each in group if each.rank] for group in self.groups]
        if any(ranked):
            within = ", within each load and cluster" * (len(ranked) > 1)
            yield f"Ranked by {self._ranked_in_words()}{within}{changes}."
        elif any(each.figures for each in self.results):
            yield f"Not ranked, because {self._refusal or self._why_no_rank()}{changes}."
        if baselines and (alone := [name for name, each in self.places.items() if not each.baseline]):
            yield f"No other scenario has the load of {'; '.join(alone)}, so there is no rank or change."
        if any(
            len({each.rank for each in group}) < len({self._mean(each) for each in group}) for group in ranked
        ):
            yield "Scenarios tie unless paired 95% intervals set them apart."
        if any(
            len({self.tallies[each.label].left_out(self.rank_by) for each in group}) > 1 for group in ranked
        ):
            did = "left a larger share of its jobs failed or unplaced"
            did = did if self.rank_by in WAITS else "finished a smaller share of its jobs"
            yield f"A scenario that {did} ranks lower, whatever its figures."
        redrawn = [
            [t for each in group if (t := self.tallies[each.label]).scenario.redrawn] for group in self.groups
        ]
        if any(len({frozenset(each.records) for each in group if each.records}) > 1 for group in redrawn):
            yield "Changes and ranks use only shared workloads; a scenario that failed on any has no rank."
        yield from span_remarks(self._spans.values())
        if failed := [name for name in baselines if not self.tallies[name].records]:
            yield f"No change can be given from {', '.join(failed)}, which has no finished run."
        yield from about_intervals(list(self.tallies.values()))

    def scenario_rows(self) -> Iterator[Row]:
        keys = [key for key in METRICS if any(key in each.figures for each in self.results)]
        varied = self._varied_keys()
        for result in self.results:
            own = self.tallies[result.label]
            row: Row = {"rank": result.rank, "scenario": result.label} | varied | _varied(own.scenario)
            row |= {"baseline": self.places[result.label].baseline, "power": result.power}
            row |= {"runs": len(own.records), "failed_runs": len(own.failures)}
            for key in keys:
                row[key], row[f"{key}_ci95"] = rounded(result.figures.get(key))
                row[f"{key}_change"], row[f"{key}_change_ci95"] = rounded(result.changes.get(key))
            yield row | {"cost_is": result.cost_is, "warnings": one_cell(result.notes)}

    def run_rows(self, runs: str) -> Iterator[Row]:
        return run_rows(self.tallies, self._trials, runs)

    def _varied_keys(self) -> Row:
        return {key: None for each in self._study.scenarios for key in each.varied}

    def _baseline_of(self, name: str) -> Tally | None:
        return self.tallies.get(self.places[name].baseline or "")

    def _mean(self, result: Result) -> float:
        return result.figures[self.rank_by].value

    def _natural_measure(self, results: list[Result]) -> str:
        if all(each.options.fill is not None for each in self._study.scenarios):
            return "gpu_share"
        launched = (each.samples.get("instances", {}).values() for each in self.tallies.values())
        return "cost" if any(map(any, launched)) and len(kinds_of_cost(results)) == 1 else "makespan_s"

    def _why_unranked(self, results: list[Result]) -> str | None:
        if not any(each.baseline for each in self.places.values()):
            return "no two scenarios have the same load (--pool workload makes workloads replicates)"
        if self.rank_by == "cost" and len(kinds_of_cost(results)) > 1:
            return "some costs are totals and others only cloud bills (price every agent, at 0 if it is free)"
        if self.rank_by == _SLOWDOWN and any(t.jobs("waiting", "running") for t in self.tallies.values()):
            return "bounded slowdown leaves out the jobs that still wait or run (--rank-by mean_wait_s counts them)"
        return None

    def _why_no_rank(self) -> str:
        known = any(self.rank_by in each.figures for each in self.results)
        return "each scenario failed on some workload" if known else f"{self._ranked_in_words()} is unknown"

    def _ranked_in_words(self) -> str:
        results = self.results
        return in_words(cost_title(results) if self.rank_by == "cost" else METRICS[self.rank_by].title)

    def _ranked(self, group: list[Result]) -> list[Result]:
        # A failure may have spared a scenario its hardest workload.
        able = [
            each
            for each in group
            if self.rank_by in each.figures and self.places[each.label].baseline
            if not ((own := self.tallies[each.label]).failures and own.scenario.redrawn)
        ]
        tallies = [self.tallies[each.label] for each in able]
        sign = -1 if METRICS[self.rank_by].more_is_better else 1
        tiers: dict[float, list[tuple[Samples, Result]]] = defaultdict(list)
        shared = on_same_jobs(tallies, [each.samples[self.rank_by] for each in tallies])
        for result, own, samples in zip(able, tallies, shared, strict=True):
            if samples:
                tiers[own.left_out(self.rank_by)].append(({k: sign * v for k, v in samples.items()}, result))
        ranked: list[Result] = []
        for _, tier in sorted(tiers.items()):
            tier.sort(key=lambda each: mean(each[0].values()))
            results = [result for _, result in tier]
            found = ranks([samples for samples, _ in tier], self._apart(results))
            for rank, result in zip(found, results, strict=True):
                result.rank = len(ranked) + rank
            ranked += results
        return ranked + [each for each in group if not each.rank]

    def _apart(self, results: list[Result]) -> dict[tuple[int, int], bool]:
        """For each scenario and its baseline, by their places: whether the change that the table shows leaves out 0."""
        places, apart = {each.label: at for at, each in enumerate(results)}, {}
        for at, result in enumerate(results):
            other = places.get(self.places[result.label].baseline or "")
            if other is not None and (change := result.changes.get(self.rank_by)):
                apart[min(at, other), max(at, other)] = abs(change.value) > (change.margin or 0)
        return apart


def result_of(own: Tally, baseline: Tally | None) -> Result:
    """A scenario's row, without its rank."""
    scenario, planned = own.scenario, len(own.planned)
    other = None if baseline is own else baseline

    def change(base: Samples, samples: Samples) -> Estimate | None:
        assert other
        base, samples = on_same_jobs([other, own], [base, samples])
        return change_from(base, samples) if base else None

    alike = [key for key in own.samples if other and key in other.samples and _comparable(key, own, other)]
    changes = {key: change(other.samples[key], own.samples[key]) for key in alike} if other else {}
    runs = f"{len(own.records)} of {planned}" if own.failures else planned
    about = {
        "baseline": baseline is own,
        "live": scenario.live,
        f"{runs} runs": planned > 1,
        "failed": not own.records,
    }
    last = next(reversed(scenario.varied), None)
    swept = last and last not in ("policy", "capper", "live")
    result = Result(
        label=scenario.name,
        figures={key: mean_of(each) for key, each in own.samples.items()},
        power=next((record.summary["power"] for record in own.records.values()), "unknown"),
        about=", ".join(word for word, applies in about.items() if applies),
        changes={key: each for key, each in changes.items() if each},
        family=", ".join(scenario.parts[:-1]) or "all" if swept else None,
        notes=list(own.notes()),
        cost_is=own.cost_is,
    )
    return add_groups(result, own.group_samples, other.group_samples if other else {}, mean_of, change)


def run_rows(tallies: Mapping[str, Tally], trials: Sequence[Trial], runs: str) -> Iterator[Row]:
    known = {
        key for each in tallies.values() for replicate in each.records for key in each.figures(replicate)
    }
    keys = [key for key in METRICS if key in known]
    varied: Row = {key: None for each in tallies.values() for key in each.scenario.varied}
    for trial in trials:
        own, replicate = tallies[trial.scenario], trial.replicate
        row: Row = {"scenario": trial.scenario} | varied | _varied(own.scenario)
        row |= {"seed": replicate.seed, "replicate": replicate.part or None, "folder": f"{runs}/{trial.name}"}
        row["error"] = own.failures.get(replicate)
        row |= dict.fromkeys(["power", *keys, "common_span_s", "cost_is", "warnings"])
        if record := own.records.get(replicate):
            row |= {"power": record.summary["power"], **own.figures(replicate)}
            row |= {"common_span_s": own.commons[replicate].span_s, "cost_is": record.summary.get("cost_is")}
            row["warnings"] = one_cell(own.warnings(replicate))
        yield row


def _comparable(metric: str, one: Tally, other: Tally) -> bool:
    if metric == "cost":
        return one.cost_is == other.cost_is
    if metric == _SLOWDOWN:
        return not any(each.jobs("waiting", "running") for each in (one, other))
    return METRICS[metric].ranks


def _varied(scenario: Scenario) -> Row:
    return {key: spelt(value) for key, value in scenario.varied.items()}


def rounded(estimate: Estimate | None) -> tuple[float | None, ...]:
    return tuple(None if each is None else float(f"{each:.12g}") for each in estimate or (None, None))
