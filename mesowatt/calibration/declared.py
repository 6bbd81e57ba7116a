"""The jobs and agents of a trace, as entries of the native files again."""

from collections.abc import Mapping

from mesowatt.calibration.result import Entry
from mesowatt_core.events import AgentRegistered, JobsSubmitted


def job_entry(name: str, job: JobsSubmitted, names: Mapping[tuple[str, str], str]) -> Entry:
    """`names` has the name that each entry is written with, by its framework and its own."""
    after: dict[str, list[str]] = {}
    for parent, condition in job.after.items():
        if (job.framework, parent) in names:
            after.setdefault(condition, []).append(names[job.framework, parent])
    given = {
        "kind": job.kind if job.kind != name else None,
        "inst": job.count if job.numbered else None,
        "units": job.units,
        "one_unit_per_host": job.one_unit_per_host,
        "coupled": job.coupled if job.units > 1 else None,
        "group": job.group or None,
        "gpus": job.gpus or None,
        "gpu_models": list(job.gpu_models) or None,
        "resources": job.resources or None,
        "host": job.pin,
        "partition": list(job.partitions) or None,
        "submit": job.submit,
        "duration": job.duration,
        "estimate": job.estimate,
        "watts": job.watts,
        "image": job.image,
        "cmd": job.cmd,
        "user": job.user or None,
        "account": job.account or None,
        "qos": job.qos or None,
        "labels": job.labels or None,
        "priority": job.priority or None,
        "deadline": job.deadline,
        "after": after or None,
        "think_time": job.think_time if after else None,
        "checkpoint": job.checkpoint,
        "timed_out": job.timed_out or None,
    }
    entry = {"name": name, "cpu": job.cpus, "ram": job.mem} | _given(given)
    sizes = zip(job.part_units, job.part_cpus, job.part_mem, strict=True)
    parts = [{"units": units, "cpu": cpus, "ram": mem} for units, cpus, mem in sizes]
    return entry | parts[0] | {"parts": parts[1:]} if parts else entry


def agent_entry(agent: AgentRegistered) -> Entry:
    given = {
        "class": agent.power_class,
        "gpus": round(agent.gpus),
        "gpu_model": agent.gpu_model,
        "resources": agent.resources or None,
        "attributes": agent.attributes or None,
        "partitions": list(agent.partitions) or None,
        "price_per_hour": agent.price_per_hour,
    }
    if agent.sleep_after is not None:
        given |= {
            "sleep_after": agent.sleep_after,
            "sleep_watts": agent.sleep_watts,
            "wake_time": agent.wake_time,
        }
    if agent.power_curve:
        given["power_curve"] = list(agent.power_curve)
    elif agent.device_power:
        given["device_power"] = agent.device_power
    elif agent.watts:
        given |= {"watts": agent.watts, "idle_watts": agent.idle_watts}
    return {"name": agent.host, "cpus": agent.cpus, "mem": agent.mem} | _given(given)


def _given(entry: Entry) -> Entry:
    return {key: value for key, value in entry.items() if value is not None}
