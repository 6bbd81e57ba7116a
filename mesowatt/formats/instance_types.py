"""An instance type, as a cluster file or a catalogue gives it."""

from typing import Any

from mesowatt.formats import limits
from mesowatt.formats import values as v
from mesowatt_core.cluster import InstanceType

TYPE_FIELDS: v.Fields = {
    "name": ("name", v.NAME),
    "cores": ("cores", v.count_of(1)),
    "threads_per_core": ("threads_per_core", v.count_of(1)),
    "mem": ("mem", v.SIZE),
    "on_demand": ("on_demand", v.REAL),
    "spot": ("spot", v.REAL),
    "family_plan": ("family_plan", v.REAL),
    "cross_family_plan": ("cross_family_plan", v.REAL),
    "gpus": ("gpus", v.count_of(0, limits.GPUS)),
    "gpu_model": ("gpu_model", v.TEXT),
    "watts": ("watts", v.POSITIVE_AMOUNT),
    "idle_watts": ("idle_watts", v.AMOUNT),
}
TYPE_REQUIRED = ("name", "cores", "mem", "on_demand")


def add_type(entry: Any, types: dict[str, InstanceType]) -> None:
    values = v.read_fields(entry, TYPE_FIELDS, TYPE_REQUIRED)
    if "idle_watts" in values and "watts" not in values:
        raise v.Invalid("idle_watts needs watts")
    if values["name"] in types:
        raise v.Invalid("name: duplicate of an earlier type")
    types[values["name"]] = InstanceType(**values)
