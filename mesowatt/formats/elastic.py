"""The [elastic] section of a cluster file, and its catalogue of instance types."""

import datetime
from pathlib import Path
from typing import Any

from mesowatt.formats import values as v
from mesowatt.formats.instance_types import TYPE_FIELDS, TYPE_REQUIRED, add_type
from mesowatt_core.cluster import Elastic, InstanceType


def _read_types(value: Any) -> tuple[InstanceType, ...]:
    types: dict[str, InstanceType] = {}
    for position, entry in enumerate(v.listed(value), 1):
        with v.within(v.entry_place("entry", position, entry)):
            add_type(entry, types)
    return tuple(types.values())


def _write_types(types: tuple[InstanceType, ...]) -> list[dict[str, Any]]:
    blank = InstanceType(name="", cores=0, mem=0, on_demand=0)
    return [v.write_fields(kind, TYPE_FIELDS, blank, TYPE_REQUIRED) for kind in types]


def _read_date(value: Any) -> str:
    return value.isoformat() if isinstance(value, datetime.date) else v.text(value)


FIELDS: v.Fields = {
    "boot": ("boot_us", v.SECONDS),
    "idle_timeout": ("idle_timeout_us", v.SECONDS),
    "batch_interval": ("batch_interval_us", v.SECONDS),
    "spot_below": ("spot_below_us", v.SECONDS),
    "share": ("share", v.FLAG),
    "hyperthreading": ("hyperthreading", v.FLAG),
    "max_instances": ("max_instances", v.count_of(0)),
    "burst_after": ("burst_after_us", v.SECONDS),
    "spot_interruptions_per_hour": ("spot_interruptions_per_hour", v.REAL),
    "commitments": ("commitments", v.table_of(v.REAL)),
    "region": ("region", v.TEXT),
    "priced_on": ("priced_on", v.Codec(_read_date)),
    "types": ("types", v.Codec(_read_types, _write_types)),
    "catalogue": ("catalogue", v.NAME),
}


def read_elastic(section: Any, folder: Path) -> tuple[Elastic, tuple[str, ...]]:
    """The rules, and the files that were read for them."""
    values = v.read_fields(section, FIELDS)
    sources: tuple[str, ...] = ()
    if "catalogue" in values:
        if "types" in values:
            raise v.Invalid("give types or catalogue, not both")
        from mesowatt.formats.catalogue import read_catalogue

        path = folder / values.pop("catalogue")
        values["types"], sources = read_catalogue(path), (str(path),)
    if not values.get("types"):
        raise v.Invalid('types is missing: list them, or name a file with catalogue = "prices.csv"')
    return Elastic(**values), sources


def write_elastic(elastic: Elastic, in_full: bool = False) -> dict[str, Any]:
    always = FIELDS.keys() - {"catalogue"} if in_full else ()
    return v.write_fields(elastic, FIELDS, Elastic(types=()), always)
