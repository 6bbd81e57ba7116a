"""OpenDC's topology file: clusters of hosts, with their power models."""

from collections import Counter
from collections.abc import Callable, Iterator
from math import exp, sqrt
from typing import Any

from msgspec.structs import replace

from mesowatt.formats import agents, limits
from mesowatt.formats import values as v
from mesowatt.formats.files import Source
from mesowatt_core.cluster import AgentSpec, Cluster
from mesowatt_core.errors import suggestion
from mesowatt_core.power import with_range
from mesowatt_core.units import MILLI, show_milli

Table = dict[str, Any]
_SHAPES: dict[str, Callable[[float], float]] = {
    "sqrt": sqrt,
    "square": lambda load: load**2,
    "cubic": lambda load: load**3,
}
_UNDOCUMENTED = ("mse", "asymptotic")
_MODELS = ("constant", "linear", *_SHAPES, *_UNDOCUMENTED)
_USUAL_CONSTANT_W = 400


def read_cluster(source: Source) -> Cluster:
    groups: list[tuple[AgentSpec, int, str]] = []  # a kind of host, how many, and their cluster's name
    notes: dict[str, None] = {}
    with v.in_file(source.path):
        for position, cluster in enumerate(v.field(v.keyed(source.json), "clusters", v.listed), 1):
            with v.within(v.entry_place("cluster", position, cluster)):
                for place, host in enumerate(v.field(v.keyed(cluster), "hosts", v.listed), 1):
                    with v.within(v.entry_place("host", place, host)):
                        count = _count(cluster) * _count(v.keyed(host))
                        groups.append((_read_host(host), count, v.text(cluster.get("name") or "")))
                    notes |= dict.fromkeys(_doubts(host, groups[-1][0]))
                    if host.get("gpuPowerModel"):
                        notes["the topology's GPU power models are not read"] = None
                if cluster.get("battery"):
                    notes["the topology's batteries are not modelled"] = None
        if (total := sum(count for _, count, _ in groups)) > limits.AGENTS:
            raise v.Invalid(f"more than the limit of {limits.AGENTS:,} agents")
        if not total:
            raise v.Invalid("no hosts")
    specs: list[AgentSpec] = []
    seen: Counter[str] = Counter()
    for host, count, name in groups:
        for _ in range(count):
            seen[host.name] += 1
            hostname = agents.numbered(host.name, seen[host.name])
            attributes = {"cluster": name} if name else {}
            specs.append(replace(host, name=hostname, rank=len(specs), attributes=attributes))
    return Cluster(agents=tuple(specs), notes=tuple(notes))


def _count(table: Table) -> int:
    return v.field(table, "count", v.whole) if "count" in table else 1


def _read_host(host: Table) -> AgentSpec:
    with v.within("cpu"):
        cpus: list[Any] = (
            v.listed(host["cpus"]) if "cpus" in host else [host.get("cpu") or host.get("cpuModel")]
        )
        counts = [v.field(v.keyed(cpu), "coreCount", v.whole) * _count(cpu) for cpu in cpus]
        cores = v.whole(sum(counts), 1)
    gpu = v.field(host, "gpu", v.keyed) if host.get("gpu") else {}
    with v.within("gpu"):
        gpus = v.whole(_count(gpu), 0, limits.GPUS) if gpu else 0
    agent = AgentSpec(
        name=v.field(host, "name", v.name) if "name" in host else "Host",
        cpus=cores * MILLI,
        mem=v.field(host, "memory", lambda memory: v.field(v.keyed(memory), "memorySize", v.size)),
        gpus=gpus,
        gpu_model=v.text(gpu.get("modelName") or ""),
    )
    key = _model_key(host)
    return v.field(host, key, lambda model: _powered(agent, v.keyed(model))) if key else agent


def _model_key(host: Table) -> str | None:
    return next((key for key in host if key.lower() in ("cpupowermodel", "powermodel")), None)


def _doubts(host: Table, agent: AgentSpec) -> Iterator[str]:
    key = _model_key(host)
    if key and agent.power_curve and (kind := v.name(host[key]["modelType"]).lower()) in _UNDOCUMENTED:
        yield (
            f"OpenDC documents no formula for its power model {kind}, so the usual one is taken, which gives "
            f"{show_milli(agent.power_curve[-1])} W at full load and {show_milli(max(agent.power_curve))} W at most: "
            "check it, or give a power_curve"
        )


def _powered(agent: AgentSpec, model: Table) -> AgentSpec:
    kind = v.field(model, "modelType", v.name).lower()
    if kind not in _MODELS:
        raise v.Invalid(f"modelType: unknown model {v.shown(kind)}; {suggestion(kind, _MODELS)}")
    if kind == "constant":
        idle = peak = v.field({"power": _USUAL_CONSTANT_W} | model, "power", v.amount)
    else:
        idle, peak = v.field(model, "idlePower", v.amount), v.field(model, "maxPower", v.amount)
    if peak < idle:
        raise v.Invalid("maxPower is below idlePower")
    if kind == "linear" or peak == idle:
        return replace(agent, idle_watts=idle, watts=max(peak - idle, 1))  # an agent needs some for tasks
    shape = _shape(kind, model)
    curve = tuple(idle + round((peak - idle) * max(shape(percent / 100), 0)) for percent in range(101))
    return with_range(replace(agent, power_curve=curve))


def _shape(kind: str, model: Table) -> Callable[[float], float]:
    """The share of the span from idle to maximum, by load."""
    if kind == "mse":  # of Fan, Weber and Barroso (ISCA 2007)
        factor = v.field(model, "calibrationFactor", v.positive(v.number))
        return lambda load: 2 * load - load**factor
    if kind == "asymptotic":  # of Kliazovich et al., as in Dayarathna et al.'s survey (2016)
        knee, power = v.field(model, "asymUtil", v.positive(v.number)), 3 if model.get("dvfs") else 1
        return lambda load: (1 + load**power - exp(-(load**power) / knee)) / 2
    return _SHAPES[kind]
