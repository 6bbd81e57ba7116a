"""What `mesowatt inspect` says about a file."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Any

from mesowatt.formats import read_workload
from mesowatt.formats.elastic import write_elastic
from mesowatt.formats.files import open_source
from mesowatt.formats.logs import AccountedWorkload
from mesowatt.formats.native_cluster import override_cluster, read_cluster
from mesowatt.formats.recognise import CLUSTER, identify
from mesowatt.formats.values import unscaled
from mesowatt_core.cluster import Cluster
from mesowatt_core.jobs import JobSpec, Skipped, Workload, equal_parts
from mesowatt_core.units import MILLI, SECOND_US

Facts = dict[str, Any]
_MOST_LISTED = 12
_LEFT_OUT = ("notes", "dropped_cpu_seconds")  # of the text, which has them in other ways


def describe(
    path: Path, format: str | None = None, overrides: Sequence[str] = (), timezone: str | None = None
) -> Facts:
    source = open_source(path, timezone)
    role, format = identify(source, format)
    if role == CLUSTER:
        cluster = read_cluster(source, format, overrides)
        return {"type": role, "format": format, **_cluster_facts(cluster), "notes": list(cluster.notes)}
    workload = read_workload(source, format)
    if overrides and not workload.cluster:
        raise source.error("--set changes a cluster, and this workload describes none")
    machine = _cluster_facts(override_cluster(workload.cluster, overrides)) if workload.cluster else {}
    return {
        "type": role,
        "format": format,
        **_workload_facts(workload),
        **machine,
        "notes": list(workload.notes),
    }


def _workload_facts(workload: Workload) -> Facts:
    jobs = workload.jobs
    kinds: Counter[str] = Counter()
    cpu_work = gpu_work = 0
    for job in jobs:
        kinds[job.kind or job.name] += job.count
        for part in equal_parts(job):
            time_us = part.count * part.units * (part.duration_us or 0)
            cpu_work += part.cpus * time_us
            gpu_work += part.gpus * part.gpu_share * time_us
    untimed = sum(job.count for job in jobs if job.duration_us is None)
    cpu_seconds, gpu_seconds = (unscaled(work, MILLI * SECOND_US) for work in (cpu_work, gpu_work))
    if isinstance(workload, AccountedWorkload):
        cpu_seconds, gpu_seconds = _tidy(workload.cpu_seconds), _tidy(workload.gpu_seconds)
    waits = [job.recorded_wait_us for job in jobs if job.recorded_wait_us is not None]
    epoch_s = workload.epoch_s
    return {
        "jobs": kinds.total(),
        "entries": len(jobs),
        "skipped": sum(skipped.count for skipped in workload.skipped),
        "cpu_seconds": None if untimed == kinds.total() else cpu_seconds,
        "gpu_seconds": None if untimed == kinds.total() else gpu_seconds,
        "dropped_cpu_seconds": _tidy(sum(skipped.cpu_seconds for skipped in workload.skipped)),
        "jobs_without_duration": untimed,
        "widest_cpus": unscaled(
            max(sum(part.cpus * part.units for part in equal_parts(job)) for job in jobs)
        ),
        "first_submit_s": unscaled(min(job.submit_us for job in jobs), SECOND_US),
        "last_submit_s": unscaled(max(job.submit_us for job in jobs), SECOND_US),
        "second_0": None if epoch_s is None else datetime.fromtimestamp(epoch_s, UTC).isoformat(),
        "recorded_mean_wait_s": sum(waits) / len(waits) / SECOND_US if waits else None,
        "kinds": len(kinds),
        "commonest_kinds": dict(kinds.most_common(_MOST_LISTED)),
        **_owner_facts(jobs),
        "jobs_with_priority": sum(job.count for job in jobs if job.priority),
        "jobs_with_deadline": sum(job.count for job in jobs if job.deadline_us is not None),
        "jobs_with_parents": sum(job.count for job in jobs if job.after),
        "dependencies": sum(len(job.after) for job in jobs),
        "jobs_with_checkpoints": sum(job.count for job in jobs if job.checkpoint_us is not None),
        "jobs_with_phases": sum(job.count for job in jobs if job.phases),
        "phases": sum(len(job.phases) for job in jobs),
        "labels": dict(Counter(chain.from_iterable(job.labels for job in jobs)).most_common(_MOST_LISTED)),
        "skipped_by_reason": list(map(_skipped_facts, workload.skipped)),
    }


def _owner_facts(jobs: Sequence[JobSpec]) -> Facts:
    facts: Facts = {}
    for attribute, plural in (("user", "users"), ("account", "accounts"), ("qos", "qos")):
        counts: Counter[str] = Counter()
        for job in jobs:
            counts[getattr(job, attribute)] += job.count
        del counts[""]
        facts |= {plural: len(counts), f"commonest_{plural}": dict(counts.most_common(_MOST_LISTED))}
    return facts


def _skipped_facts(skipped: Skipped) -> Facts:
    return {
        "reason": skipped.reason,
        "jobs": skipped.count,
        "core_hours": skipped.cpu_seconds / 3600,
        "first_lines": list(skipped.first_lines),
    }


def _cluster_facts(cluster: Cluster) -> Facts:
    agents = cluster.agents
    sizes = {agent.cpus for agent in agents}
    unmodelled = sum(agent.watts is None for agent in agents)
    powered = bool(agents) and not unmodelled
    other: Counter[str] = Counter()
    models: Counter[str] = Counter()
    for agent in agents:
        other.update(dict(agent.other))
        models[agent.gpu_model] += agent.gpus
    return {
        "agents": len(agents),
        "cpus": unscaled(sum(agent.cpus for agent in agents)),
        "cpus_per_agent": unscaled(sizes.pop()) if len(sizes) == 1 else None,
        "mem_mib": unscaled(sum(agent.mem for agent in agents)),
        "gpus": models.total(),
        "gpu_models": {model: count for model, count in models.items() if model and count},
        "resources": {name: unscaled(amount) for name, amount in other.items()},
        "classes": dict(Counter(agent.power_class for agent in agents if agent.power_class)),
        "partitions": dict(Counter(name for agent in agents for name in agent.partitions)),
        "exclusive_agents": sum(bool(agent.exclusive or agent.exclusive_partitions) for agent in agents),
        "agents_whose_memory_is_not_consumed": sum(not agent.consumable_mem for agent in agents),
        "idle_watts": unscaled(sum(agent.idle_watts for agent in agents)) if powered else None,
        "peak_watts": unscaled(sum(agent.peak_watts for agent in agents)) if powered else None,
        "agents_without_power_model": unmodelled,
        "agents_over_ssh": len(cluster.remotes),
        "cpus_per_swf_processor": cluster.cpus_per_swf_processor,
        "elastic": write_elastic(cluster.elastic, in_full=True) if cluster.elastic else None,
    }


def _tidy(value: float) -> float:
    return int(value) if value % 1 == 0 else round(value, 6)


def as_text(facts: Facts) -> str:
    """One fact to a line, without those that say nothing."""
    rows = []
    for key, value in facts.items():
        if key == "skipped_by_reason":
            rows += [("dropped", _dropped_line(skipped)) for skipped in value]
        elif key == "elastic" and value:
            types = ", ".join(kind["name"] for kind in value["types"][:_MOST_LISTED])
            rows.append(("instance types", f"{len(value['types']):,}: {types}"))
            rows.append(("elastic", _spelt({name: rule for name, rule in value.items() if name != "types"})))
        elif key not in _LEFT_OUT and (value or key in ("skipped", "first_submit_s")):
            rows.append((key.replace("_", " "), _spelt(value)))
    width = max(len(label) for label, _ in rows)
    return "\n".join(f"{label:<{width}}  {text}" for label, text in rows)


def _dropped_line(skipped: Facts) -> str:
    lines = [*map(str, skipped["first_lines"]), *["..."] * (skipped["jobs"] > len(skipped["first_lines"]))]
    hours = f"{skipped['core_hours']:,.1f} core-hours"
    return f"{skipped['reason']}: {skipped['jobs']:,} ({hours}; line {', '.join(lines)})"


def _spelt(value: Any) -> str:
    if isinstance(value, dict):
        said = {key: item for key, item in value.items() if item not in (None, "", {})}
        return ", ".join(f"{key}: {_spelt(item)}" for key, item in said.items())
    if isinstance(value, bool):
        return str(value).lower()
    return value if isinstance(value, str) else f"{value:,.3f}".rstrip("0").rstrip(".")
