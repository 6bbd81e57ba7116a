"""What came of each scenario's trials, as one sample for each independent replicate."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import mean
from typing import Any

from mesowatt.report.common_span import Common, Member, over_common_spans
from mesowatt.report.groups import GroupSamples, group_samples
from mesowatt.report.metrics import METRICS, figures_of
from mesowatt.run_files import trace_in
from mesowatt.study.baselines import workload_of
from mesowatt.study.scenarios import Scenario
from mesowatt.study.statistics import Samples
from mesowatt.study.trial import Outcome, Record, Replicate, Trial

WAITS = ("mean_wait_s", "max_wait_s")
_MOST_NAMED = 5


@dataclass
class Tally:
    scenario: Scenario
    records: dict[Replicate, Record] = field(default_factory=dict)
    commons: dict[Replicate, Common] = field(default_factory=dict)
    failures: dict[Replicate, str] = field(default_factory=dict)
    shown: Trial | None = None  # the first that reached its end

    @property
    def planned(self) -> list[Replicate]:
        return [*self.records, *self.failures]

    def figures(self, replicate: Replicate) -> dict[str, float]:
        figures = figures_of(self.records[replicate].summary) | self.commons[replicate].figures
        return {key: figures[key] for key in METRICS if key in figures}

    def warnings(self, replicate: Replicate) -> list[str]:
        return self.records[replicate].warnings + self.commons[replicate].notes

    @cached_property
    def of_runs(self) -> dict[str, Samples]:
        """The metrics that all its runs have: a mean over some would not be the scenario's."""
        figures = {replicate: self.figures(replicate) for replicate in self.records}
        known = [key for key in METRICS if figures and all(key in each for each in figures.values())]
        return {key: {replicate: each[key] for replicate, each in figures.items()} for key in known}

    @cached_property
    def samples(self) -> dict[str, Samples]:
        return {key: self._independent(each) for key, each in self.of_runs.items()}

    @cached_property
    def group_samples(self) -> GroupSamples:
        summaries: dict[Any, Any] = {replicate: each.summary for replicate, each in self.records.items()}
        groups = group_samples(summaries)
        return {
            group: {key: self._independent(each) for key, each in figures.items()}
            for group, figures in groups.items()
        }

    def _independent(self, runs: Samples) -> Samples:
        """The seeds of one window or pooled file share its jobs, so their mean counts once."""
        if self.scenario.generated or not self.scenario.redrawn:
            return runs
        parts = defaultdict(list)
        for replicate, value in runs.items():
            parts[replicate.part].append(value)
        return {part: mean(values) for part, values in parts.items()}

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
        return 1 - self.jobs("finished", *("waiting", "running") * (metric in WAITS)) / submitted

    def notes(self) -> Iterator[str]:
        """Each failure and warning once, with the replicates that had it."""
        had = defaultdict(list)
        for replicate, failure in self.failures.items():
            had[f"failed: {failure}"].append(replicate)
        for replicate in self.records:
            for warning in self.warnings(replicate):
                had[warning].append(replicate)
        for note, some in had.items():
            yield note if len(some) == len(self.planned) else f"{self._named(some)}: {note}"

    def _named(self, some: list[Replicate]) -> str:
        if not any(each.part for each in some):
            return f"seed {', '.join(str(each.seed) for each in some)}"
        names = [str(each) if len(self.scenario.seeds) > 1 else each.part for each in some]
        return "; ".join(names[:_MOST_NAMED]) + f" and {len(names) - _MOST_NAMED:,} more" * bool(
            names[_MOST_NAMED:]
        )


def tally(
    scenarios: Sequence[Scenario],
    trials: Sequence[Trial],
    outcomes: Mapping[str, Outcome],
    folders: Mapping[str, Path],
) -> tuple[dict[str, Tally], dict[Hashable, float | None]]:
    """By scenario, and the common span of each workload. `outcomes` and `folders` are by the trials' names."""
    tallies, members = {each.name: Tally(each) for each in scenarios}, []
    for trial in trials:
        own, outcome = tallies[trial.scenario], outcomes[trial.name]
        if isinstance(outcome, str):
            own.failures[trial.replicate] = outcome
        elif outcome.flaw:
            own.failures[trial.replicate] = outcome.flaw
        else:
            own.records[trial.replicate], own.shown = outcome, own.shown or trial
            trace = trace_in(folders.get(trial.name, Path()))
            members.append((trial, Member(workload_of(trial), outcome.summary, outcome.tail, trace)))
    # No common figure is stored, since the longest run changes with the scenarios and the seeds.
    spans = {}
    for (trial, member), common in zip(members, over_common_spans([m for _, m in members]), strict=True):
        tallies[trial.scenario].commons[trial.replicate] = common
        if common.figures:
            spans[member.workload] = common.span_s
    return tallies, spans


def on_same_jobs(tallies: Sequence[Tally], samples: Sequence[Samples]) -> list[Samples]:
    """Means over different workloads cannot be compared, so only those that all have are kept."""
    if not any(each.scenario.redrawn for each in tallies):
        return list(samples)
    shared = set(samples[0]).intersection(*samples[1:])
    if not shared and all(each.scenario.generated for each in tallies):
        return list(samples)  # independent draws from one model
    return [{key: value for key, value in each.items() if key in shared} for each in samples]
