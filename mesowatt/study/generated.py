"""Workloads that are drawn anew for each seed: `generate:model=batch,jobs=500,load=0.8`."""

import dataclasses
from typing import Any

import msgspec

from mesowatt.formats import load_cluster
from mesowatt.formats.generate import Recipe, generate
from mesowatt.options import Options
from mesowatt_core.errors import InputError, suggestion

GENERATE = "generate"


@dataclasses.dataclass
class Model:
    """The options of `mesowatt generate`. The seed and the cluster are the run's."""

    model: str = "tasks"
    jobs: int = 100
    mean_duration: float = 120.0
    max_cpus: int | None = None
    mean_gap: float | None = None
    load: float | None = None
    users: int | None = None
    accounts: int | None = None
    priorities: int | None = None
    deadline_slack: float | None = None


def is_generated(workload: str) -> bool:
    return workload.partition(":")[0].strip().lower() == GENERATE


def draw(spec: str, cluster: str | None, options: Options) -> list[dict[str, Any]]:
    """The entries that `mesowatt generate` gives for that seed and cluster."""
    if cluster is None:
        raise InputError(
            f"{spec} describes no machine, so it needs a cluster; `mesowatt init DIR` writes one"
        )
    machines = load_cluster(cluster, options.set)
    try:
        return generate(Recipe(seed=options.seed, **dataclasses.asdict(_model(spec))), machines)
    except (InputError, msgspec.ValidationError) as error:
        raise InputError(f"workload {spec!r}: {error}") from None


def _model(spec: str) -> Model:
    known, given = [field.name for field in dataclasses.fields(Model)], {}
    for item in filter(str.strip, spec.partition(":")[2].split(",")):
        word, _, value = item.partition("=")
        if (name := word.strip().lower().replace("-", "_")) not in known:
            raise InputError(f"unknown option {word!r}; {suggestion(name, known)}")
        if name in given:
            raise InputError(f"option {word!r} is given twice")
        given[name] = value.strip()
    return msgspec.convert(given, Model, strict=False)
