"""Seeded synthetic workloads. The distributions are plausible inventions, not fits to a log."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any

from mesowatt.formats import limits
from mesowatt.formats import values as v
from mesowatt_core.cluster import Cluster
from mesowatt_core.errors import InputError, suggestion
from mesowatt_core.units import MILLI

Entry = dict[str, Any]
_SPREAD = 1.0  # the standard deviation of a run time's logarithm
_USUAL_WIDTH = 8
_USUAL_GAP_S = 10.0
_MOST_JOBS = 1_000_000
# Kind, MiB and watts for each CPU.
_KINDS = (("compute", 512, 14), ("memory", 2048, 9), ("io", 256, 4))


@dataclass(frozen=True, kw_only=True)
class Recipe:
    model: str
    jobs: int
    seed: int
    mean_duration: float
    max_cpus: int | None
    mean_gap: float | None
    load: float | None
    users: int | None = None
    accounts: int | None = None
    priorities: int | None = None
    deadline_slack: float | None = None


def generate(recipe: Recipe, cluster: Cluster | None = None) -> list[Entry]:
    """The entries of a native workload. Arrivals are a Poisson process."""
    _check(recipe, cluster)
    random = Random(recipe.seed)
    widest = recipe.max_cpus or _widest(recipe.model, cluster)
    entries: list[Entry] = []
    for number in range(1, recipe.jobs + 1):
        duration = random.lognormvariate(math.log(recipe.mean_duration) - _SPREAD**2 / 2, _SPREAD)
        entries.append({"name": f"job-{number}"} | MODELS[recipe.model](random, widest, _rounded(duration)))
    gap_s = _mean_gap_s(recipe, entries, cluster)
    # Their own generators, so that asking for them changes nothing else.
    owners, priorities = Random(f"owners {recipe.seed}"), Random(f"priorities {recipe.seed}")
    submit = 0.0
    for entry in entries:
        entry["submit"] = round(submit, 3)
        submit += random.expovariate(1) * gap_s
        entry |= _owner(recipe, owners)
        if recipe.priorities:
            entry["priority"] = priorities.randrange(recipe.priorities)
        if recipe.deadline_slack is not None:
            deadline = entry["submit"] + entry["duration"] * (1 + recipe.deadline_slack)
            entry["deadline"] = min(math.ceil(deadline * 1000) / 1000, limits.SECONDS)
    return entries


def _owner(recipe: Recipe, random: Random) -> Entry:
    """A user keeps to one account."""
    if not (people := recipe.users or recipe.accounts):
        return {}
    number = random.randrange(people)
    user = {"user": f"user-{number + 1}"} if recipe.users else {}
    return user | ({"account": f"account-{number % recipe.accounts + 1}"} if recipe.accounts else {})


def _task(random: Random, widest: int, duration: float) -> Entry:
    kind, mib, watts = random.choice(_KINDS)
    cpus = _power_of_two(random, widest)
    draw = round(cpus * watts * random.uniform(0.8, 1.2), 1)
    return {"kind": kind, "cpu": cpus, "ram": cpus * mib, "watts": draw, "duration": duration}


def _batch_job(random: Random, widest: int, duration: float) -> Entry:
    units = _power_of_two(random, widest)
    estimate = math.ceil(duration * random.uniform(1, 4))
    kind = "parallel" if units > 1 else "serial"
    return {"kind": kind, "units": units, "cpu": 1, "ram": 256, "duration": duration, "estimate": estimate}


def _gpu_job(random: Random, widest: int, duration: float) -> Entry:
    gpus = random.choices((0, 0.25, 0.5, 1, 2), weights=(15, 20, 20, 40, 5))[0]
    kind = "no gpu" if not gpus else "shared gpu" if gpus < 1 else f"{gpus} gpu"
    cpus = _power_of_two(random, widest)
    return {"kind": kind, "cpu": cpus, "ram": cpus * 2048, "gpus": gpus, "duration": duration}


def _moldable_job(random: Random, widest: int, duration: float) -> Entry:
    """Amdahl's law on the cores, and a GPU that may or may not beat all of them."""
    serial = random.uniform(0, 0.5)
    # Rounding up can only add work, and to the microsecond it is too little to matter.
    times = [
        math.ceil(duration * (serial + (1 - serial) / cores) * 1e6) / 1e6 for cores in range(1, widest + 1)
    ]
    shapes: list[Entry] = [{"cpu": cores, "duration": time} for cores, time in enumerate(times, 1)]
    shapes.append({"gpus": 1, "duration": _rounded(times[-1] * random.uniform(0.1, 1.5))})
    return {"kind": "moldable", "cpu": 1, "duration": times[0], "shapes": shapes}


MODELS: dict[str, Callable[[Random, int, float], Entry]] = {
    "tasks": _task,
    "batch": _batch_job,
    "gpu": _gpu_job,
    "moldable": _moldable_job,
}


def _power_of_two(random: Random, most: int) -> int:
    return 1 << random.randrange(most.bit_length())


def _rounded(seconds: float) -> float:
    return max(round(seconds, 3), 0.001)


def _widest(model: str, cluster: Cluster | None) -> int:
    if not cluster or not cluster.agents:
        return _USUAL_WIDTH
    cpus = [agent.cpus // MILLI for agent in cluster.agents]
    return max(1, min(sum(cpus) // 2 if model == "batch" else max(cpus), limits.UNITS))


def _mean_gap_s(recipe: Recipe, entries: list[Entry], cluster: Cluster | None) -> float:
    if recipe.load is not None and cluster:
        work = sum(entry["cpu"] * entry.get("units", 1) * entry["duration"] for entry in entries)
        capacity = sum(agent.cpus for agent in cluster.agents) / MILLI
        return float(work / len(entries) / capacity / recipe.load)
    if recipe.mean_gap is not None:
        return recipe.mean_gap
    return 0 if recipe.model == "moldable" else _USUAL_GAP_S


def _check(recipe: Recipe, cluster: Cluster | None) -> None:
    if recipe.model not in MODELS:
        raise InputError(f"--model: unknown model {recipe.model!r}; {suggestion(recipe.model, MODELS)}")
    checks: dict[str, tuple[float | None, Callable[[Any], object]]] = {
        "--jobs": (recipe.jobs, v.count_of(1, _MOST_JOBS).read),
        "--max-cpus": (
            recipe.max_cpus,
            v.count_of(1, 4096 if recipe.model == "moldable" else limits.UNITS).read,
        ),
        "--mean-duration": (recipe.mean_duration, v.positive(lambda value: v.number(value, 10**7))),
        "--mean-gap": (recipe.mean_gap, lambda value: v.number(value, limits.SECONDS // (10 * recipe.jobs))),
        "--load": (recipe.load, v.positive(v.amount)),
        "--users": (recipe.users, v.count_of(recipe.accounts or 1).read),
        "--accounts": (recipe.accounts, v.count_of(1).read),
        "--priorities": (recipe.priorities, v.count_of(1).read),
        "--deadline-slack": (recipe.deadline_slack, v.number),
    }
    for option, (value, check) in checks.items():
        with v.in_file(option):
            if value is not None:
                check(value)
    if recipe.load is not None and recipe.mean_gap is not None:
        raise InputError("--load sets the gap between arrivals: give it or --mean-gap, not both")
    if recipe.load is not None and not (cluster and cluster.agents):
        raise InputError("--load is a share of a cluster's CPUs: give --cluster, with agents")
