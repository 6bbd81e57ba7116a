"""From a study's definition to the list of its scenarios."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mesowatt.experiment.plugins import load_plugins
from mesowatt.launch.options import LiveOptions
from mesowatt.options import Options
from mesowatt.report.metrics import METRICS
from mesowatt.study.definition import Definition, StudyLike, define
from mesowatt.study.generated import is_generated
from mesowatt.study.settings import LIVE_OPTIONS, MOST_RUNS, OPTIONS, Settings, normal
from mesowatt.study.specs import family_of, is_option, options_of, with_option
from mesowatt_core.errors import InputError, suggestion

_NAMED_BY_VALUE = ("policy", "capper")


@dataclass(frozen=True)
class Scenario:
    """One way to run a workload. Its paths count from its study's folder."""

    title: str  # the name that it was given, if any
    values: dict[str, Any]  # of all its settings
    varied: dict[str, Any]  # those that were crossed
    workloads: tuple[str, ...]  # several if they are pooled
    options: Options
    live: LiveOptions | None

    @property
    def parts(self) -> tuple[str, ...]:
        """Of its name."""
        return self.parts_without() or (self.options.policy,)

    def parts_without(self, *keys: str) -> tuple[str, ...]:
        crossed = (_part(key, value) for key, value in self.varied.items() if key not in keys)
        return (*filter(None, [self.title]), *crossed)

    @property
    def name(self) -> str:
        return ", ".join(self.parts)

    @property
    def cluster(self) -> str | None:
        return self.values.get("cluster")

    @property
    def seeds(self) -> range:
        return range(self.options.seed, self.options.seed + self.values.get("seeds", 1))

    @property
    def windows(self) -> int | None:
        return self.values.get("windows")

    @property
    def warmup(self) -> float:
        return float(self.values.get("warmup", 0))

    @property
    def generated(self) -> bool:
        return all(map(is_generated, self.workloads))

    @property
    def redrawn(self) -> bool:
        """Whether its replicates have different jobs."""
        return self.generated or len(self.workloads) * (self.windows or 1) > 1


@dataclass
class Study:
    definition: Definition
    scenarios: list[Scenario]
    baseline: str | None
    rank_by: str | None

    @property
    def folder(self) -> Path:
        return self.definition.folder


def read_study(study: StudyLike, flags: Mapping[str, Any]) -> Study:
    return study_of(define(study, flags))


def study_of(definition: Definition) -> Study:
    """This loads the plugins, if it must know their options."""
    asked = definition.asked
    try:
        if "search" in asked:
            raise InputError("this study has a [search] table, so it is for `mesowatt search`")
        entries = [(name, definition.shared | own) for name, own in definition.named]
        scenarios = cross(entries or [("", definition.shared)], definition)
        rank_by = None if asked.get("rank_by") is None else metric_named(asked["rank_by"], "rank by")
        return Study(definition, scenarios, checked_baseline(asked.get("baseline"), scenarios), rank_by)
    except InputError as error:
        raise definition.error(error) from None


def metric_named(name: object, use: str) -> str:
    measures = [key for key, metric in METRICS.items() if metric.ranks]
    if (key := normal(str(name))) not in measures:
        raise InputError(f"cannot {use} {key!r}; {suggestion(key, measures)}")
    return key


def checked_baseline(wanted: Any, scenarios: list[Scenario]) -> str | None:
    if wanted is not None and not any(wanted in (each.name, *each.parts) for each in scenarios):
        names = dict.fromkeys(name for each in scenarios[:20] for name in (each.name, *each.parts))
        raise InputError(f"baseline: there is no scenario {wanted!r}; {suggestion(str(wanted), names)}")
    return wanted and str(wanted)


def is_pooled(definition: Definition) -> bool:
    pool = definition.asked.get("pool")
    if pool is not None and normal(str(pool)) != "workload":
        raise InputError(f'pool: only "workload" can be pooled, not {pool!r}')
    return pool is not None


def cross(
    entries: list[tuple[str, Settings]],
    definition: Definition,
    strict: bool = True,
    plugins_loaded: bool = False,
) -> list[Scenario]:
    """An option is left out where the policy or capper lacks it. `strict` refuses one that all lack."""
    check_size(sum(_runs(settings) for _, settings in entries))
    entries = with_default_capper(entries)
    swept = {key for _, settings in entries for key in settings if is_option(key)}
    if swept and not plugins_loaded:
        load_plugins_of([settings for _, settings in entries], definition.folder)
    scenarios = [scenario for entry in entries for scenario in _crossed(*entry, is_pooled(definition))]
    for key in sorted(swept - {key for each in scenarios for key in each.values}) if strict else ():
        raise unknown_option(key, scenarios)
    if twice := [name for name, count in Counter(each.name for each in scenarios).items() if count > 1]:
        raise InputError(f"two scenarios have the name {twice[0]!r}")
    if not any(each.live for each in scenarios):
        for key in (key for _, settings in entries for key in settings if key in LIVE_OPTIONS):
            raise InputError(f"{key} is for live runs; add --live, or live = true in a study file")
    return scenarios


def check_size(runs: int) -> None:
    if runs > MOST_RUNS:
        raise InputError(f"that makes {runs:,} runs, and the limit is {MOST_RUNS:,}")


def with_default_capper(entries: list[tuple[str, Settings]]) -> list[tuple[str, Settings]]:
    """Where no capper is named, `capper.watts` can only mean a budget."""
    if any("capper" in settings for _, settings in entries):
        return entries
    return [(name, own | {"capper": ["budget"]} if "capper.watts" in own else own) for name, own in entries]


def load_plugins_of(settings: list[Settings], folder: Path) -> None:
    with chdir(folder):
        load_plugins(dict.fromkeys(p for each in settings for files in each.get("plugin", ()) for p in files))


def option_types(key: str, scenarios: list[Scenario]) -> dict[str, Any]:
    """Of all the options in that key's family."""
    family = family_of(key)
    specs = (
        each.workloads[0] if family == "workload" else getattr(each.options, family) for each in scenarios
    )
    return {name: kind for spec in dict.fromkeys(specs) for name, kind in options_of(family, spec).items()}


def unknown_option(key: str, scenarios: list[Scenario]) -> InputError:
    family, known = family_of(key), option_types(key, scenarios)
    none = "only a generated one has any" if family == "workload" else "see `mesowatt policies`"
    return InputError(
        f"{key}: no {family} of the study has that option; {suggestion(key, known) if known else none}"
    )


def _runs(settings: Settings) -> int:
    counts = ("seeds", "windows")
    return math.prod(
        sum(each or 1 for each in values) if key in counts else len(values)
        for key, values in settings.items()
    )


def _crossed(title: str, settings: Settings, pooled: bool) -> Iterator[Scenario]:
    if "workload" not in settings:
        raise InputError(f'{f"scenario {title!r}" if title else "the study"} needs a workload = "FILE"')
    if pooled:
        settings = settings | {"workload": [tuple(settings["workload"])]}
    keys = sorted(settings, key=lambda key: (key != "policy", key != "capper"))
    made = set()
    for choice in itertools.product(*(settings[key] for key in keys)):
        values = dict(zip(keys, choice, strict=True))
        specs = _with_options(values)
        varied = {key: value for key, value in values.items() if len(settings[key]) > 1}
        if (identity := tuple(varied.items())) in made:  # it lacks an option that is swept
            continue
        made.add(identity)
        changes = tuple(
            f"{key}={value}" for key, value in values.items() if "." in key and not is_option(key)
        )
        given: dict[str, Any] = {"trace": "zstd"} | {key: values[key] for key in values if key in OPTIONS}
        options = Options(set=changes, **given | {key: specs[key][0] for key in _NAMED_BY_VALUE})
        live = {key: values[key] for key in values if key in LIVE_OPTIONS}
        live_options = LiveOptions(**live) if values.get("live") else None
        yield Scenario(title, values, varied, tuple(specs["workload"]), options, live_options)


def _with_options(values: dict[str, Any]) -> dict[str, list[Any]]:
    """The specs, with their options set. Those that do not apply are taken out of `values`."""
    workloads = values["workload"]
    specs = {
        "policy": [values.get("policy", Options.policy)],
        "capper": [values.get("capper")],
        "workload": list(workloads) if isinstance(workloads, tuple) else [workloads],
    }
    # `policy.priority` says whose options the others are.
    for key in sorted(filter(is_option, values), key=lambda key: not key.endswith((".priority", ".gate"))):
        family = family_of(key)
        changed = [with_option(spec, key, values[key]) for spec in specs[family]]
        specs[family] = [new or old for new, old in zip(changed, specs[family], strict=True)]
        if not any(changed):
            del values[key]
    return specs


def _part(key: str, value: Any) -> str:
    if key == "live":
        return "live" if value else "simulated"
    if value in (None, ()):
        return f"no {key}"
    return value if key in _NAMED_BY_VALUE else f"{key}={spelt(value)}"


def spelt(value: Any) -> str:
    if isinstance(value, tuple):
        return " ".join(value)
    if isinstance(value, bool | None):
        return str(value).lower()
    return f"{value:.15g}" if isinstance(value, float) else str(value)
