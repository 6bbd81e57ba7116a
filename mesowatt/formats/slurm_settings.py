"""A cluster's settings for the policy `slurm`: those of slurm.conf, of a [slurm] table and of --set slurm.KEY=VALUE."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from mesowatt.formats import agents
from mesowatt.formats import values as v
from mesowatt_core import slurm
from mesowatt_core.errors import suggestion

Pairs = dict[str, str]

_OF_AGENTS = re.compile(r"\.(resources|attributes|device_power)\.")


def kept(settings: Pairs, partitions: Iterable[Pairs]) -> Pairs:
    """Only what bears on scheduling, since the rest of a slurm.conf may hold passwords."""
    of_cluster, of_partition = slurm.keys_of(slurm.CLUSTER), slurm.keys_of(slurm.PARTITION)
    found = {key: value for key, value in settings.items() if key in of_cluster}
    expiry = re.search(r"cred_expire=(\d+)", settings.get("authinfo", ""))
    if expiry and "requeue_delay" not in settings.get("schedulerparameters", ""):
        found["requeue_delay"] = expiry[1]
    for pairs in partitions:
        prefix = f"partition.{pairs['partitionname']}."
        found |= {prefix + key: value for key, value in pairs.items() if key in of_partition}
    return found


def is_setting(override: str) -> bool:
    """Whether a --set is for Slurm. Agents may be called slurm too, but they have other keys."""
    key = override.partition("=")[0].strip()
    first, dot, rest = key.partition(".")
    return (
        first.lower() == "slurm"
        and bool(dot)
        and not (rest.rpartition(".")[2] in agents.FIELDS or _OF_AGENTS.search(key))
    )


def read_override(override: str) -> Pairs:
    key, equals, value = override.partition("=")
    if not equals:
        raise v.Invalid("write it as slurm.KEY=VALUE")
    return {_checked(key.strip().partition(".")[2]): value.strip().strip("\"'")}


def read_table(table: Any, prefix: str = "") -> Pairs:
    found: Pairs = {}
    for key, value in v.keyed(table).items():
        if isinstance(value, Mapping):
            found |= read_table(value, f"{prefix}{key}.")
        else:
            with v.within(prefix + key):
                found[_checked(prefix + key)] = _as_text(value)
    return found


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(v.names(value))
    if isinstance(value, bool):
        return "YES" if value else "NO"
    return str(value) if isinstance(value, int | float) else v.text(value)


def _checked(key: str) -> str:
    table, dot, rest = key.partition(".")
    name, _, field = rest.rpartition(".")
    if not dot:
        return _known(key, slurm.CLUSTER | slurm.PARAMETERS)
    if table.lower() not in slurm.TABLES or not name:
        raise v.Invalid(
            "write slurm.KEY, or slurm.TABLE.NAME.KEY with partition, qos, account or user as TABLE"
        )
    return f"{table.lower()}.{name}.{_known(field, slurm.TABLES[table.lower()])}"


def _known(key: str, names: slurm.Names) -> str:
    if found := slurm.keys_of(names).get(key.lower()):
        return found
    raise v.Invalid(f"{v.shown(key)} is no setting of the scheduler here; {suggestion(key, names)}")
