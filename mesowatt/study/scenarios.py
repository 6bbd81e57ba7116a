"""From a study file, or from a workload and flags, to the list of scenarios."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mesowatt.formats.files import Source
from mesowatt.launch.options import LiveOptions
from mesowatt.options import Options
from mesowatt.report.metrics import METRICS
from mesowatt.study.settings import LIVE_OPTIONS, MOST_RUNS, OPTIONS, Settings, normal, read_settings
from mesowatt_core.errors import InputError, suggestion

_STUDY_KEYS = ("scenarios", "baseline", "rank_by")
_FILES = (
    *("workload", "cluster", "plugin", "carbon", "electricity_price", "pue", "powercap_root"),
    *("broker_password_file", "broker_ca", "broker_cert", "broker_key"),
)
_NAMED_BY_VALUE = ("policy", "capper")


@dataclass(frozen=True)
class Scenario:
    """One way to run a workload. Its paths count from its study's folder."""

    parts: tuple[str, ...]  # of its name: the one that it was given, then each crossed value
    varied: dict[str, Any]
    workload: str
    cluster: str | None
    options: Options
    live: LiveOptions | None
    seeds: range

    @property
    def name(self) -> str:
        return ", ".join(self.parts)


@dataclass
class Study:
    folder: Path
    scenarios: list[Scenario]
    baselines: dict[str, str]  # the name of each scenario's baseline
    rank_by: str | None


def read_study(path: Path, flags: Mapping[str, Any]) -> Study:
    """`path` is a study file or a workload. `flags` are as in a file, and replace its top-level keys."""
    table = Source(path).toml if path.suffix.lower() == ".toml" else None
    asked = {key: flags[key] for key in _STUDY_KEYS if key in flags}
    overrides = read_settings({key: value for key, value in flags.items() if key not in asked})
    if table is None or "frameworks" in table:
        return _study(Path.cwd(), {"workload": [str(path)]} | overrides, [], asked)
    try:
        if "agents" in table or "elastic" in table:
            raise InputError("this is a cluster file, which goes after --cluster")
        own = {normal(key): value for key, value in table.items() if normal(key) in _STUDY_KEYS}
        shared = read_settings({k: v for k, v in table.items() if normal(k) not in own}, _STUDY_KEYS)
        named = list(_named(own.get("scenarios", [])))
        return _study(path.absolute().parent, shared | _anchored(overrides), named, own | asked)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _anchored(flags: Settings) -> Settings:
    """Files that the command line names count from the working folder, and not from the study's."""

    def anchor(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(anchor, value))
        return str(Path(value).absolute()) if value and Path(value).exists() else value

    return {key: list(map(anchor, values)) if key in _FILES else values for key, values in flags.items()}


def _named(tables: Any) -> Iterator[tuple[str, Settings]]:
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InputError('begin each scenario with [[scenarios]], and give it a name = "..."')
    for number, table in enumerate(tables, 1):
        rest = {key: value for key, value in table.items() if normal(key) != "name"}
        name = next((value for key, value in table.items() if key not in rest), None)
        try:
            if misplaced := [key for key in rest if normal(key) in _STUDY_KEYS]:
                raise InputError(f"{misplaced[0]} belongs above the first [[scenarios]]")
            settings = read_settings(rest, ("name",))
            if not isinstance(name, str) or not name.strip():
                raise InputError('it needs a name = "..."')
        except InputError as error:
            raise InputError(f"scenario {number}: {error}") from None
        yield name.strip(), settings


def _study(
    folder: Path, shared: Settings, named: list[tuple[str, Settings]], asked: Mapping[str, Any]
) -> Study:
    entries = [(name, shared | own) for name, own in named] or [("", shared)]
    runs = sum(
        math.prod(sum(values) if key == "seeds" else len(values) for key, values in settings.items())
        for _, settings in entries
    )
    if runs > MOST_RUNS:
        raise InputError(f"that makes {runs:,} runs, and the limit is {MOST_RUNS:,}")
    scenarios = [scenario for entry in entries for scenario in _crossed(*entry)]
    if twice := [name for name, count in Counter(each.name for each in scenarios).items() if count > 1]:
        raise InputError(f"two scenarios have the name {twice[0]!r}")
    if not any(each.live for each in scenarios):
        for key in (key for _, settings in entries for key in settings if key in LIVE_OPTIONS):
            raise InputError(f"{key} is for live runs; add --live, or live = true in a study file")
    rank_by = asked.get("rank_by")
    measures = [key for key, metric in METRICS.items() if metric.ranks]
    if rank_by is not None and (rank_by := normal(str(rank_by))) not in measures:
        raise InputError(f"cannot rank by {rank_by!r}; {suggestion(rank_by, measures)}")
    return Study(folder, scenarios, _baselines(scenarios, asked.get("baseline")), rank_by)


def _crossed(name: str, settings: Settings) -> Iterator[Scenario]:
    if "workload" not in settings:
        raise InputError(f'{f"scenario {name!r}" if name else "the study"} needs a workload = "FILE"')
    keys = sorted(settings, key=lambda key: (key != "policy", key != "capper"))
    for choice in itertools.product(*(settings[key] for key in keys)):
        values = dict(zip(keys, choice, strict=True))
        varied = {key: value for key, value in values.items() if len(settings[key]) > 1}
        changes = tuple(f"{key}={value}" for key, value in values.items() if "." in key)
        given: dict[str, Any] = {"trace": "zstd"} | {key: values[key] for key in keys if key in OPTIONS}
        options = Options(set=changes, **given)
        live = {key: values[key] for key in keys if key in LIVE_OPTIONS}
        yield Scenario(
            parts=(*filter(None, [name]), *itertools.starmap(_part, varied.items())) or (options.policy,),
            varied=varied,
            workload=values["workload"],
            cluster=values.get("cluster"),
            options=options,
            live=LiveOptions(**live) if values.get("live") else None,
            seeds=range(options.seed, options.seed + values.get("seeds", 1)),
        )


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


def _baselines(scenarios: list[Scenario], wanted: Any) -> dict[str, str]:
    """A baseline that is only a part of a name stands for several: each scenario gets the nearest."""
    candidates = scenarios[:1]
    if wanted is not None:
        candidates = [each for each in scenarios if each.name == wanted]
        candidates = candidates or [each for each in scenarios if wanted in each.parts]
    if not candidates:
        names = dict.fromkeys(name for each in scenarios[:20] for name in (each.name, *each.parts))
        raise InputError(f"baseline: there is no scenario {wanted!r}; {suggestion(str(wanted), names)}")
    parts = [(set(each.parts), each.name) for each in candidates]
    return {
        each.name: max(parts, key=lambda other: len(other[0].intersection(each.parts)))[1]
        for each in scenarios
    }
