"""How entrants did on one set of replicates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from mesowatt.report.tables import Estimate, Result
from mesowatt.study.baselines import workload_of
from mesowatt.study.results import result_of
from mesowatt.study.runs import Runs
from mesowatt.study.scenarios import Scenario
from mesowatt.study.search.goals import Constraint, undominated
from mesowatt.study.search.problem import Entrant, Problem
from mesowatt.study.tallies import Tally, tally
from mesowatt.study.trial import Trial
from mesowatt_core.errors import MesowattError

UNFINISHED = "left jobs unfinished"


@dataclass
class Verdict:
    tally: Tally
    result: Result
    costs: tuple[float, ...] | None = None  # its objectives, turned so that less is better
    flaws: dict[str, float] = field(default_factory=dict)  # each reason that it cannot win, and by how much
    on_front: bool = False
    equals: str = ""  # the trial on the front that has the very same objectives, and stands for both

    @property
    def feasible(self) -> bool:
        return not self.flaws

    def __str__(self) -> str:
        if self.equals:
            return f"equals {self.equals}"
        return "; ".join(self.flaws) or ("on the front" if self.on_front else "beaten")


def judge(
    problem: Problem, runs: Runs, entered: Sequence[tuple[Entrant, Scenario, list[Trial]]]
) -> dict[str, Verdict]:
    """By name. The study's own scenarios are no part of the front."""
    trials = [trial for *_, some in entered for trial in some]
    tallies, _ = tally([scenario for _, scenario, _ in entered], trials, runs.outcomes, runs.places)
    baseline = tallies.get(problem.baseline or "")
    verdicts = {}
    for entrant, scenario, _ in entered:
        own = tallies[scenario.name]
        alike = (
            baseline
            and baseline.shown
            and own.shown
            and workload_of(baseline.shown) == workload_of(own.shown)
        )
        verdicts[scenario.name] = verdict = Verdict(own, result_of(own, baseline if alike else None))
        _weigh(verdict, problem, entrant, baseline)
    rivals = [
        v
        for (entrant, *_), v in zip(entered, verdicts.values(), strict=True)
        if entrant.number and v.feasible
    ]
    for at in undominated([each.costs or () for each in rivals]):
        rivals[at].on_front = True
    front = {each.costs: each.result.label for each in rivals if each.on_front}
    for each in rivals:
        each.equals = "" if each.on_front else front.get(each.costs, "")
    return verdicts


def _weigh(verdict: Verdict, problem: Problem, entrant: Entrant, baseline: Tally | None) -> None:
    own, figures = verdict.tally, verdict.result.figures
    if entrant.refusal or own.failures:
        failure = entrant.refusal or next(iter(own.failures.values()))
        verdict.flaws[f"{'refused' if entrant.refusal else 'failed'}: {failure}"] = 1.0
        return
    for key in (each.key for each in problem.objectives if each.key in problem.space.dimensions):
        if (value := own.scenario.values.get(key)) is not None:
            figures[key] = Estimate(float(value))
    keys = [each.key for each in problem.objectives] + [each.metric for each in problem.constraints]
    # Leaving jobs out flatters nearly every figure, so only a constraint on `finished` allows it.
    if all(each.metric != "finished" for each in problem.constraints) and (share := own.left_out("finished")):
        verdict.flaws[UNFINISHED] = 1 + share
    if unknown := [key for key in keys if key not in figures]:
        verdict.flaws[f"{unknown[0]} is unknown"] = 1.0
        return
    verdict.costs = tuple(each.sign * figures[each.key].value for each in problem.objectives)
    for constraint in problem.constraints:
        if excess := max(_excesses(constraint, own, baseline)):
            verdict.flaws[f"breaks {constraint.text}"] = excess


def _excesses(constraint: Constraint, own: Tally, baseline: Tally | None) -> Iterator[float]:
    base = baseline.of_runs.get(constraint.metric, {}) if baseline else {}
    for replicate, value in own.of_runs[constraint.metric].items():
        if constraint.relative and replicate not in base:
            why = baseline and baseline.failures.get(replicate)
            raise MesowattError(
                f"the baseline has no {constraint.metric} for {replicate}{f': {why}' if why else ''}"
            )
        yield constraint.excess(value, base[replicate] if constraint.relative else 1.0)
