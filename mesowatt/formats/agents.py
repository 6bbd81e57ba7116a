"""One [[agents]] entry of a cluster file: the agents that it stands for, and the way back."""

import shlex
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from mesowatt.formats import hardware, limits
from mesowatt.formats import values as v
from mesowatt_core.cluster import AgentSpec, Cluster, DevicePower, Remote
from mesowatt_core.errors import suggestion
from mesowatt_core.power import with_range

Entry = dict[str, Any]

_DEVICES: v.Fields = {
    "gpu_idle_watts": ("gpu_idle_watts", v.AMOUNT),
    "gpu_max_watts": ("gpu_max_watts", v.AMOUNT),
    "socket_idle_watts": ("socket_idle_watts", v.AMOUNT),
    "socket_max_watts": ("socket_max_watts", v.AMOUNT),
    "cores_per_socket": ("cores_per_socket", v.count_of(1)),
    "threads_per_core": ("threads_per_core", v.count_of(1)),
}


def _read_curve(value: Any) -> tuple[int, ...]:
    if isinstance(value, str):
        if value.lower() not in hardware.SERVER_CURVES:
            raise v.Invalid(f"unknown server {v.shown(value)}; {suggestion(value, hardware.SERVER_CURVES)}")
        value = hardware.SERVER_CURVES[value.lower()]
    curve = tuple(map(v.amount, v.listed(value)))
    if len(curve) not in (11, 101):
        raise v.Invalid(f"needs eleven figures, the watts at 0%, 10%, ... 100% load, not {len(curve)}")
    if min(curve) < curve[0] or max(curve) == curve[0]:
        raise v.Invalid("must rise from its first figure, which is the idle draw")
    return curve


def _read_devices(value: Any) -> Entry | None:
    if isinstance(value, bool):
        return {} if value else None
    return v.read_fields(value, _DEVICES)


def _read_destinations(value: Any) -> tuple[str, ...] | bool:
    return value if isinstance(value, bool) else v.names(value)


def _read_words(value: Any) -> tuple[str, ...]:
    if not isinstance(value, str):
        return tuple(map(v.text, v.listed(value)))
    try:
        return tuple(shlex.split(v.text(value)))
    except ValueError as error:
        raise v.Invalid(str(error).lower()) from None


_REMOTE: v.Fields = {
    "ssh_command": ("command", v.Codec(_read_words, list)),
    "ssh_options": ("ssh_options", v.Codec(_read_words, list)),
    "agent_options": ("agent_options", v.Codec(_read_words, list)),
}
FIELDS: v.Fields = {
    "name": ("name", v.NAME),
    "count": ("count", v.count_of(0, limits.AGENTS)),
    "class": ("power_class", v.TEXT),
    "cpus": ("cpus", v.POSITIVE_AMOUNT),
    "mem": ("mem", v.SIZE),
    "watts": ("watts", v.POSITIVE_AMOUNT),
    "idle_watts": ("idle_watts", v.AMOUNT),
    "power_curve": ("power_curve", v.Codec(_read_curve, lambda curve: list(map(v.unscaled, curve)))),
    "device_power": (
        "device_power",
        v.Codec(_read_devices, lambda table: v.write_fields(table, _DEVICES, table, _DEVICES)),
    ),
    "sleep_after": ("sleep_after_us", v.SECONDS),
    "sleep_watts": ("sleep_watts", v.AMOUNT),
    "wake_time": ("wake_time_us", v.SECONDS),
    "gpus": ("gpus", v.count_of(0, limits.GPUS)),
    "gpu_model": ("gpu_model", v.TEXT),
    "resources": ("other", v.RESOURCES),
    "attributes": ("attributes", v.table_of(v.TEXT)),
    "partitions": ("partitions", v.NAMES),
    "exclusive": ("exclusive", v.FLAG),
    "exclusive_partitions": ("exclusive_partitions", v.NAMES),
    "cpu_step": ("cpu_step", v.AMOUNT),
    "consumable_mem": ("consumable_mem", v.FLAG),
    "price_per_hour": ("price_per_hour", v.REAL),
    "ssh": ("ssh", v.Codec(_read_destinations)),
    **_REMOTE,
}
POWER_MODELS = ("watts", "power_curve", "device_power")
_BLANK = AgentSpec(name="", cpus=0, mem=0)


def numbered(name: str, number: int) -> str:
    return f"{name}-{number:02d}"


def hostnames(entry: Entry) -> list[str]:
    """The names of an entry's agents. Several SSH destinations imply a count."""
    naming = {key: v.keyed(entry).get(key) for key in ("name", "count", "ssh")}
    values = v.read_fields(naming, FIELDS, ["name"])
    count, destinations = values.get("count"), values.get("ssh", False)
    if not isinstance(destinations, bool):
        if count is None and len(destinations) != 1:
            count = len(destinations)
        if count is not None and count != len(destinations):
            raise v.Invalid(f"ssh: lists {len(destinations)} destinations, but count is {count}")
    if count is None:
        return [values["name"]]
    return [numbered(values["name"], number) for number in range(1, count + 1)]


def read_entry(entry: Any, first_rank: int) -> Iterator[tuple[AgentSpec, Remote | None]]:
    values = v.read_fields(entry, FIELDS, ["name", "cpus", "mem"])
    values.pop("count", None)
    ssh = values.pop("ssh", False)
    remote = {attribute: values.pop(attribute) for attribute, _ in _REMOTE.values() if attribute in values}
    if remote and not ssh:
        raise v.Invalid(f"{next(key for key in _REMOTE if key in entry)} needs ssh")
    agent = _with_power_model(values)
    for index, name in enumerate(hostnames(entry)):
        reached_by = _remote(name if ssh is True else ssh[index], remote) if ssh else None
        yield replace(agent, name=name, rank=first_rank + index), reached_by


def _remote(destination: str, values: Entry) -> Remote:
    if destination.startswith("-") or destination.split() != [destination]:
        raise v.Invalid(f"ssh: {v.shown(destination)} is no destination; options go in ssh_options")
    if values.get("command") == ():
        raise v.Invalid("ssh_command: must not be empty")
    return Remote(destination=destination, **values)


def _with_power_model(values: Entry) -> AgentSpec:
    models = [key for key in POWER_MODELS if values.get(key) is not None]
    if len(models) > 1:
        raise v.Invalid(f"{models[0]} and {models[1]} are two power models: give one")
    if "idle_watts" in values and models != ["watts"]:
        raise v.Invalid(f"idle_watts follows from {models[0]}" if models else "idle_watts needs watts")
    for key in ("sleep_after", "sleep_watts", "wake_time"):
        if FIELDS[key][0] in values and not models:
            raise v.Invalid(f"{key} needs a power model: watts, power_curve or device_power")
    if models == ["device_power"]:
        with v.within("device_power"):
            values = values | {"device_power": _device_power(values)}
    agent = with_range(AgentSpec(**values))
    if agent.watts == 0:
        raise v.Invalid("device_power: leaves no watts above idle")
    if agent.sleep_watts > agent.idle_watts:
        raise v.Invalid(f"sleep_watts: must not be above the idle draw of {v.unscaled(agent.idle_watts)} W")
    return agent


def _device_power(values: Entry) -> DevicePower:
    given, model = values["device_power"], values.get("gpu_model", "")
    built_in = hardware.device_table(values.get("gpus", 0), model)
    if not built_in and not given.keys() >= {"gpu_idle_watts", "gpu_max_watts"}:
        raise v.Invalid(
            f"no figures for gpu_model {model!r} (known: {', '.join(hardware.GPU_WATTS)}); "
            "give { gpu_idle_watts = ..., gpu_max_watts = ... }"
        )
    table = replace(built_in or DevicePower(), **given)
    if table.gpu_max_watts < table.gpu_idle_watts or table.socket_max_watts < table.socket_idle_watts:
        raise v.Invalid("a maximum is below its idle figure")
    return table


def write_entries(cluster: Cluster) -> list[Entry]:
    """Entries for a cluster's agents. A run of equal ones named x-01, x-02, ... becomes x with a count."""
    entries: list[Entry] = []
    for agent in cluster.agents:
        entry = _write_entry(agent, cluster.remotes.get(agent.name))
        last = entries[-1] if entries else {}
        if "count" in last and agent.name == numbered(last["name"], last["count"] + 1):
            grown = {"name": last["name"], "count": last["count"] + 1}
            if last | grown == entry | grown and not isinstance(entry.get("ssh"), list):
                last |= grown
                continue
        stem = agent.name.removesuffix("-01")
        if stem != agent.name and stem.strip():
            entry = {"name": stem, "count": 1} | entry | {"name": stem}
        entries.append(entry)
    return entries


def _write_entry(agent: AgentSpec, remote: Remote | None) -> Entry:
    if agent.power_curve or agent.device_power:
        agent = replace(agent, watts=None, idle_watts=0)
    entry = v.write_fields(agent, FIELDS, _BLANK, ["cpus", "mem"])
    if remote:
        entry["ssh"] = remote.destination == agent.name or [remote.destination]
        entry |= v.write_fields(remote, _REMOTE, Remote(destination=""))
    return entry


def split_entry(entry: Entry) -> list[Entry]:
    """An entry for each agent of a counted one."""
    shared = {key: value for key, value in entry.items() if key != "count"}
    singles = [shared | {"name": name} for name in hostnames(entry)]
    if isinstance(entry.get("ssh"), list):
        for single, destination in zip(singles, entry["ssh"], strict=True):
            single["ssh"] = [destination]
    return singles
