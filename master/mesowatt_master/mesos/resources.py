"""An agent's resources and attributes in Mesos's terms.

The master deals only in scalars. So ports are kept here, and so is the disk of an agent whose file gives none.
Neither counts in a dominant share.
"""

import re
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from mesowatt_core.cluster import AgentSpec
from mesowatt_core.resources import NOTHING, Resources
from mesowatt_core.units import MILLI

FIRST_PORT, LAST_PORT = 31000, 32000
ALL_PORTS = (1 << LAST_PORT - FIRST_PORT + 1) - 1
DEFAULT_DISK = 100 * 1024 * MILLI

Json = dict[str, Any]

_NUMBER = re.compile(r"-?\d{1,15}(\.\d{1,15})?", re.ASCII)
_RANGES = re.compile(r"\[ *\d{1,15}-\d{1,15}(, *\d{1,15}-\d{1,15})* *\]", re.ASCII)


class Holding(Struct, frozen=True):
    """What an offer or a task holds on one agent."""

    scalars: Resources = NOTHING
    ports: int = 0  # a bit for each, from FIRST_PORT up
    disk: int = 0  # only where the master does not count it

    def __add__(self, more: "Holding") -> "Holding":
        return Holding(self.scalars + more.scalars, self.ports | more.ports, self.disk + more.disk)

    def __sub__(self, less: "Holding") -> "Holding":
        return Holding(self.scalars - less.scalars, self.ports & ~less.ports, self.disk - less.disk)

    def amounts(self) -> dict[str, int]:
        """Mesos has only whole GPUs."""
        named = dict(self.scalars.named())
        named["gpus"] = self.scalars.gpus.count(MILLI) * MILLI
        named["disk"] = named.get("disk", 0) + self.disk
        return {name: amount for name, amount in named.items() if amount and name != "ports"}


def port_bits(ranges: Iterable[tuple[int, int]]) -> int:
    bits = 0
    for first, last in ranges:
        bits |= ((1 << last - first + 1) - 1) << first - FIRST_PORT
    return bits


def port_ranges(bits: int) -> list[tuple[int, int]]:
    runs = re.finditer("1+", f"{bits:b}"[::-1])
    return [(FIRST_PORT + run.start(), FIRST_PORT + run.end() - 1) for run in runs]


def as_resources(holding: Holding, common: Json) -> list[Json]:
    """For an offer. Each resource also gets the `common` fields."""
    listed = [
        {"name": name, "type": "SCALAR", "scalar": {"value": amount / MILLI}, **common}
        for name, amount in holding.amounts().items()
    ]
    if holding.ports:
        listed.append(
            {"name": "ports", "type": "RANGES", "ranges": _ranges(port_ranges(holding.ports)), **common}
        )
    return listed


def flat(amounts: dict[str, int], ports: int) -> Json:
    """For /state."""
    shown: Json = dict.fromkeys(("cpus", "mem", "disk", "gpus"), 0.0)
    shown |= {name: amount / MILLI for name, amount in amounts.items()}
    if ports:
        shown["ports"] = f"[{', '.join(f'{first}-{last}' for first, last in port_ranges(ports))}]"
    return shown


def attribute_values(agent: AgentSpec) -> dict[str, str | float]:
    """Elektron reads the power class as the text attribute `class`, so that stays text even if it is a number."""
    given = {
        name: float(text) if _NUMBER.fullmatch(text) else text for name, text in agent.attributes.items()
    }
    own = {"class": agent.power_class, "gpu_model": agent.gpu_model}
    return given | {name: text for name, text in own.items() if text}


def as_attributes(agent: AgentSpec) -> list[Json]:
    return [{"name": name, **_attribute(value)} for name, value in attribute_values(agent).items()]


def _attribute(value: str | float) -> Json:
    if not isinstance(value, str):
        return {"type": "SCALAR", "scalar": {"value": value}}
    if _RANGES.fullmatch(value):
        ends = list(map(int, re.findall(r"\d+", value)))
        return {"type": "RANGES", "ranges": _ranges(zip(ends[::2], ends[1::2], strict=True))}
    return {"type": "TEXT", "text": {"value": value}}


def _ranges(ranges: Iterable[tuple[int, int]]) -> Json:
    return {"range": [{"begin": first, "end": last} for first, last in ranges]}
