"""Which scenarios are set against which. Neither a baseline nor a rank ever crosses loads."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from mesowatt.study.scenarios import Scenario, Study
from mesowatt.study.specs import is_option
from mesowatt.study.trial import Trial

_LOAD = (
    *("workload", "format", "timezone", "jobs", "window", "windows", "warmup"),
    *("arrival_scale", "default_duration", "join_attempts", "fill", "until"),
)
_SURROUNDINGS = (
    "cluster",
    "fault",
    "carbon",
    "carbon_column",
    "electricity_price",
    "price_column",
    "start_time",
    "pue",
    "pue_column",
    "variation",
    "forecast_error",
)


class Place(NamedTuple):
    group: Hashable  # equal for the scenarios that are ranked together
    baseline: str | None  # None if no other scenario has its load


def workload_of(trial: Trial) -> Hashable:
    """Equal for trials that are given the same jobs at the same times."""
    options = trial.options
    load = (options.jobs, options.window, options.arrival_scale, options.default_duration, trial.counted_from)
    return trial.workload_hashes, options.format, options.timezone, options.join_attempts, *load


def places_of(study: Study, trials: Sequence[Trial]) -> dict[str, Place]:
    """By scenario. Files count by their contents, so two lists of frameworks may have one load."""
    first_seeds = {each.name: each.seeds[0] for each in study.scenarios}
    loads: dict[str, set[Hashable]] = defaultdict(set)
    for trial in trials:
        if trial.replicate.seed == first_seeds[trial.scenario]:
            loads[trial.scenario].add((workload_of(trial), trial.options.fill, trial.options.until))
    groups = defaultdict(list)
    for scenario in study.scenarios:
        groups[frozenset(loads[scenario.name])].append(scenario)
    named = [each for each in study.scenarios if each.name == study.baseline]
    named = named or [each for each in study.scenarios if study.baseline in each.parts]
    wanted, counterparts = {each.name for each in named}, set(map(_without_load, named))
    places = {}
    for load, group in groups.items():
        candidates = [each for each in group if each.name in wanted]
        candidates = candidates or [each for each in group if _without_load(each) in counterparts]
        candidates = candidates or _firsts(group)
        # Policies are ranked on each cluster by itself, unless one baseline stands for all clusters.
        keys = dict.fromkeys(key for each in candidates for key in each.varied if _is_surrounding(key))
        apart = [key for key in keys if len({each.values.get(key) for each in candidates}) > 1]
        exact = {tuple(each.varied.items()): each for each in reversed(candidates)}
        for scenario in group:
            nearest = exact.get(tuple(scenario.varied.items())) or _nearest(scenario, candidates, apart)
            baseline = nearest.name if len(group) > 1 or len(groups) == 1 else None
            places[scenario.name] = Place((load, *map(nearest.values.get, apart)), baseline)
    return places


def _firsts(group: list[Scenario]) -> list[Scenario]:
    """The first policy, in all its surroundings and with all its options, as long as others are left."""

    def alike(heeded: Callable[[str], bool]) -> list[Scenario]:
        marks = [(each.title, [item for item in each.varied.items() if heeded(item[0])]) for each in group]
        return [each for each, mark in zip(group, marks, strict=True) if mark == marks[0]]

    policies = alike(lambda key: not (_is_surrounding(key) or is_option(key)))
    options = alike(lambda key: not _is_surrounding(key))
    return next((some for some in (policies, options) if len(some) < len(group)), group[:1])


def _nearest(scenario: Scenario, candidates: list[Scenario], first: list[str]) -> Scenario:
    def shared(other: Scenario) -> tuple[int, ...]:
        return tuple(
            sum(scenario.values.get(key) == other.values.get(key) for key in keys)
            for keys in (first, other.varied)
        )

    return max(candidates, key=shared)


def _is_surrounding(key: str) -> bool:
    return key in _SURROUNDINGS or ("." in key and not is_option(key))


def _without_load(scenario: Scenario) -> tuple[str, ...]:
    return scenario.parts_without(*_LOAD, *(key for key in scenario.varied if key.startswith("workload.")))
