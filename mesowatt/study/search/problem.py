"""A search as its study defines it, and the trials that each of its points stands for."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from random import Random
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from mesowatt.report.common_span import COMMON
from mesowatt.report.vega import slug
from mesowatt.study.definition import Definition
from mesowatt.study.generated import is_generated
from mesowatt.study.planning import Planner
from mesowatt.study.scenarios import (
    Scenario,
    check_size,
    checked_baseline,
    cross,
    is_pooled,
    option_types,
    unknown_option,
)
from mesowatt.study.search.goals import read_constraints, read_objectives
from mesowatt.study.search.space import Point, Range, read_space
from mesowatt.study.settings import MOST_RUNS, Settings, normal, read_settings
from mesowatt.study.specs import is_option
from mesowatt.study.trial import Trial
from mesowatt_core.errors import InputError, suggestion

_Count = Annotated[int, msgspec.Meta(ge=1, le=MOST_RUNS)]
_SYNONYMS = {"objective": "objectives", "constraint": "constraints", "hold_out": "holdout"}
_PROBES = 12  # points at which a choice must be refused before it is taken for a mistake
_NEW_SEEDS = 5


class _Table(msgspec.Struct):
    objectives: Any = []
    vary: Any = None
    constraints: Any = []
    trials: _Count = 60
    batch: _Count = 4
    seed: int | None = None
    holdout: Annotated[int, msgspec.Meta(ge=0, le=MOST_RUNS)] | dict[str, Any] | None = None


@dataclass
class Entrant:
    """A point of the search, or one of the study's own scenarios to measure the points against."""

    scenario: Scenario
    settings: Settings
    trials: list[Trial]  # on the search's replicates
    later: list[Trial]  # on the windows or workloads that are held out
    number: int | None = None
    point: Point | None = None
    refusal: str | None = None  # why these values cannot be run together


class Problem:
    def __init__(self, definition: Definition) -> None:
        """Bad input is refused here, before anything runs."""
        self.definition = definition
        try:
            self._read(_table_of(definition.asked.get("search")))
        except InputError as error:
            raise definition.error(error) from None

    def _read(self, table: _Table) -> None:
        definition, self.space = self.definition, read_space(table.vary)
        self._shared: Settings = {"trace": ["none"]} | definition.shared
        numbers = [
            key
            for key, each in self.space.dimensions.items()
            if isinstance(each, Range) or all(type(value) in (int, float) for value in each)
        ]
        self.objectives, self.constraints = (
            read_objectives(table.objectives, numbers),
            read_constraints(table.constraints),
        )
        self.trials, self.batch, self._holdout = table.trials, table.batch, table.holdout
        self.seed = self._shared.get("seed", [0])[0] if table.seed is None else table.seed
        for key, values in self._shared.items():
            if (
                values[1:]
                and key not in self.space.dimensions
                and not (key == "workload" and is_pooled(definition))
            ):
                how = ', or add pool = "workload"' * (key == "workload")
                raise InputError(f"{key}: a search crosses no lists; move it into vary{how}")
        metrics = {each.key for each in self.objectives} | {each.metric for each in self.constraints}
        self._planner = Planner(definition.folder, carried_on=bool(metrics & set(COMMON.values())))
        self._heed_options()
        self.references = [
            self._entrant(scenario, self._shared | own)
            for name, own in definition.named
            for scenario in cross([(name, self._shared | own)], definition, strict=False)
        ]
        self.baseline = self._baseline()
        usable = self._check_choices()
        self._check_same_jobs(usable[0])
        self._check_holdout(usable[0])
        check_size(self.trials * len(usable[0].trials))
        # Between them, they read every file that a trial may.
        self.probes = [trial for each in (*usable, *self.references) for trial in (*each.trials, *each.later)]
        if isinstance(self._holdout, dict):
            self.probes += self.held_out(usable[0])[1]

    def entrant(self, number: int, point: Point) -> Entrant:
        settings = self._settings(point)
        scenario = self._scenario(f"trial {number}", settings)
        try:
            entrant = self._entrant(scenario, settings)
        except InputError as error:
            entrant = Entrant(scenario, settings, [], [], refusal=str(error).partition("': ")[2])
        entrant.number, entrant.point = number, point
        return entrant

    def values_of(self, point: Point) -> dict[str, Any]:
        """None for an option that the chosen policy or capper lacks."""
        values = self.space.values(point)
        if not any(map(is_option, values)):
            return values
        used = self._scenario("", self._settings(point)).values
        return {key: value if key in used else None for key, value in values.items()}

    def identity(self, point: Point) -> Hashable:
        return repr(self.values_of(point))

    @property
    def holds_out(self) -> bool:
        return self._holdout != 0

    def only_seeds_are_new(self, entrant: Entrant) -> bool:
        return not (entrant.scenario.generated or entrant.later or isinstance(self._holdout, dict))

    def held_out(self, entrant: Entrant) -> tuple[Scenario, list[Trial]]:
        """On other jobs if there are any, and else with other seeds."""
        scenario, trials = entrant.scenario, entrant.later
        if not trials:
            seeds = scenario.seeds
            count = self._holdout if isinstance(self._holdout, int) else max(len(seeds), _NEW_SEEDS)
            other = self._holdout if isinstance(self._holdout, dict) else {"seed": seeds.stop, "seeds": count}
            own = {key: [value] for key, value in scenario.varied.items()}
            scenario = self._scenario(scenario.name, entrant.settings | own | read_settings(other))
            trials = self._planner.plan([scenario])
        return scenario, [replace(each, name=f"holdout-{each.name}") for each in trials]

    def _settings(self, point: Point) -> Settings:
        return self._shared | read_settings({key: [value] for key, value in self.space.values(point).items()})

    def _scenario(self, title: str, settings: Settings) -> Scenario:
        first, *more = cross([(title, settings)], self.definition, strict=False, plugins_loaded=True)
        if more:
            raise InputError('holdout: a list makes sense only of workloads, with pool = "workload"')
        return first

    def _entrant(self, scenario: Scenario, settings: Settings) -> Entrant:
        trials = self._planner.plan([scenario])
        if scenario.title.startswith("trial ") and trials[0].problem:
            raise InputError(f"scenario {scenario.name!r}: {trials[0].problem}")
        parts = list(dict.fromkeys(each.replicate.part for each in trials))
        if scenario.generated or len(parts) == 1 or isinstance(self._holdout, dict):
            return Entrant(scenario, settings, trials, [])
        count = len(parts) // 2 if self._holdout is None else self._holdout
        if count >= len(parts):
            raise InputError(
                f"scenario {scenario.name!r}: holdout = {count} leaves none of the {len(parts)} replicates"
            )
        kept = set(parts[: len(parts) - count])
        split = [[each for each in trials if (each.replicate.part in kept) == seen] for seen in (True, False)]
        return Entrant(scenario, settings, split[0], split[1])

    def _heed_options(self) -> None:
        """Each varied option must be one of some policy or capper that may be chosen."""
        choosing = ("policy", "capper", "workload", "policy.priority", "policy.gate")
        somewhere = self._settings(self.space.anywhere(Random(0)))
        chosen = read_settings({key: each for key, each in self.space.choices.items() if key in choosing})
        scenarios = cross([("", somewhere | chosen)], self.definition, strict=False)
        types: dict[str, Any] = {}
        for key in filter(is_option, somewhere):
            types |= option_types(key, scenarios)
            if key not in types:
                raise unknown_option(key, scenarios)
        self.space.heed_types(types)

    def _baseline(self) -> str | None:
        scenarios = [each.scenario for each in self.references]
        if taken := [each.name for each in scenarios if slug(each.name).startswith(("trial-", "holdout-"))]:
            raise InputError(
                f"scenario {taken[0]!r}: names that begin with trial or holdout are the search's own"
            )
        if len({slug(each.name) for each in scenarios}) < len(scenarios):
            raise InputError("two scenarios have names that differ in no letter or digit")
        wanted = self.definition.asked.get("baseline")
        if not scenarios and (wanted or any(each.relative for each in self.constraints)):
            raise InputError(
                'a baseline is one of the [[scenarios]], such as { name = "easy", policy = "easy" }'
            )
        wanted = checked_baseline(wanted, scenarios)
        return next((each.name for each in scenarios if wanted in (None, each.name, *each.parts)), None)

    def _check_choices(self) -> list[Entrant]:
        """Some values may not go together, but each choice must go with some. Gives points that can be run."""
        random, usable = Random(0), list[Entrant]()
        fixed: list[Point] = [
            {key: at} for key, each in self.space.choices.items() for at in range(len(each))
        ]
        for choice in fixed or [{}]:
            if any(choice.items() <= (each.point or {}).items() for each in usable):
                continue
            for _ in range(_PROBES):
                if not (probe := self.entrant(0, self.space.anywhere(random) | choice)).refusal:
                    break
            else:
                raise InputError(probe.refusal)
            usable.append(probe)
        return usable

    def _check_same_jobs(self, entrant: Entrant) -> None:
        """A generated workload is sized for its cluster, so a smaller one could win by being given less work."""
        if not any(map(is_generated, entrant.scenario.workloads)):
            return
        for key, each in self.space.dimensions.items():
            if key == "cluster" or ("." in key and not is_option(key)):
                values = [each.low, each.high] if isinstance(each, Range) else range(len(each))
                others = (self.entrant(0, (entrant.point or {}) | {key: value}) for value in values)
                if (
                    len({tuple(t.workload_hashes for t in o.trials) for o in (entrant, *others) if o.trials})
                    > 1
                ):
                    raise InputError(
                        f"vary: {key} changes the jobs too, since a generated workload is sized for its cluster; "
                        "give the workload max_cpus, and mean_gap in place of load"
                    )

    def _check_holdout(self, entrant: Entrant) -> None:
        if not isinstance(self._holdout, dict):
            return
        if varied := read_settings(self._holdout).keys() & self.space.dimensions.keys():
            raise InputError(f"holdout: {min(varied)} is varied, so it cannot be set here")
        for unseen in self.held_out(entrant)[1]:
            for seen in entrant.trials:
                (first, last), (start, end) = unseen.arrivals, seen.arrivals
                if unseen.workload_hashes == seen.workload_hashes and first <= end and start <= last:
                    raise InputError(
                        "holdout: it shares jobs with the search; give other jobs, window or workload"
                    )


def _table_of(given: Any) -> _Table:
    if not isinstance(given, Mapping):
        raise InputError(
            "it needs a [search] table, with objectives and vary; `mesowatt compare` runs other studies"
        )
    table = {_SYNONYMS.get(normal(key), normal(key)): value for key, value in given.items()}
    for key in table:
        if key not in _Table.__struct_fields__:
            hint = suggestion(key, _Table.__struct_fields__)
            raise InputError(f"[search]: unknown key {key!r} (the study's own keys go above it); {hint}")
    try:
        return msgspec.convert(table, _Table, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"[search]: {error}") from None
