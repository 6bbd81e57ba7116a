"""Changes to a cluster document before it is read: [[amend]] entries and --set options."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any

from mesowatt.formats import agents, elastic
from mesowatt.formats import values as v
from mesowatt.formats.agents import Entry
from mesowatt_core.errors import suggestion

_SELECTORS: v.Fields = {
    "name": ("name", v.NAME),
    "partition": ("partition", v.NAME),
    "gpu_model": ("gpu_model", v.TEXT),
}
_TABLES = ("resources", "attributes", "device_power", "commitments")
_SETTING = re.compile(rf"(.+?)\.(?:({'|'.join(_TABLES)})\.(.+)|([^.]+))", re.DOTALL)
# Setting one of two alternatives takes the other away.
_DISPLACES = {
    "watts": ("power_curve", "device_power"),
    "power_curve": ("watts", "idle_watts", "device_power"),
    "device_power": ("watts", "idle_watts", "power_curve"),
    "types": ("catalogue",),
    "catalogue": ("types",),
}


def amend(entries: list[Entry], amendment: Any) -> list[Entry]:
    """The entries with an amendment's values on those that its selectors all match."""
    known = {key: field for key, field in agents.FIELDS.items() if key != "count"} | dict(_SELECTORS)
    v.read_fields(amendment, known)
    values = {key: value for key, value in amendment.items() if key not in _SELECTORS}
    partition, model = amendment.get("partition"), amendment.get("gpu_model")

    def selected(entry: Entry) -> bool:
        if partition is not None and partition not in entry.get("partitions", ()):
            return False
        return model is None or model.lower() == entry.get("gpu_model", "").lower()

    return _change_agents(entries, amendment.get("name") or "*", values, selected)


def override(document: Entry, setting: str) -> Entry:
    """The document with one KEY=VALUE applied."""
    key, equals, typed = (part.strip() for part in setting.partition("="))
    found = _SETTING.fullmatch(key)
    if not equals or not found:
        raise v.Invalid("write it as AGENTS.KEY=VALUE or elastic.KEY=VALUE")
    target, table, inner, field = found.groups()
    fields = elastic.FIELDS if target == "elastic" else agents.FIELDS
    is_text = table == "attributes" or (field in fields and fields[field][1] in (v.TEXT, v.NAME))
    value = _typed_value(typed, is_text)
    values = {table: {inner: value}} if table else {field: value}
    v.read_fields(values, fields)
    if target != "elastic":
        return document | {"agents": _change_agents(document["agents"], target, values)}
    if document.get("elastic") is None:
        raise v.Invalid("the cluster has no [elastic] section")
    return document | {"elastic": _changed(v.keyed(document["elastic"]), values)}


def _typed_value(typed: str, is_text: bool) -> Any:
    """A TOML value, or else the text as it stands."""
    import tomllib

    try:
        value = tomllib.loads(f"value = {typed}")["value"]
    except (ValueError, RecursionError):
        return {"true": True, "false": False}.get(typed.lower(), typed) if not is_text else typed
    return typed if is_text and not isinstance(value, str) else value


def _change_agents(
    entries: list[Entry], pattern: str, values: Entry, selected: Callable[[Entry], bool] = lambda _: True
) -> list[Entry]:
    def named(name: str) -> bool:
        return name == pattern or fnmatchcase(name, pattern)

    changed, matches = [], 0
    for entry in entries:
        # A pattern may pick out some agents of a counted entry.
        splits = (
            "count" not in values and not named(entry["name"]) and any(map(named, agents.hostnames(entry)))
        )
        for part in agents.split_entry(entry) if splits else [entry]:
            match = named(part["name"]) and selected(part)
            changed.append(_changed(part, values) if match else part)
            matches += match
    if not matches:
        names = [entry["name"] for entry in entries[:20]]
        hint = "" if any(named(part["name"]) for part in changed) else f"; {suggestion(pattern, names)}"
        raise v.Invalid(f"matches no agent{hint}")
    return changed


def _changed(table: Entry, values: Entry) -> Entry:
    displaced = {
        other for key, value in values.items() if value is not False for other in _DISPLACES.get(key, ())
    }
    result = {key: value for key, value in table.items() if key not in displaced}
    for key, value in values.items():
        merges = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = result[key] | value if merges else value
    return result
