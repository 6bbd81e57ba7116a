"""Reads values as Slurm spells them."""

import re
from collections.abc import Mapping
from math import inf

from mesowatt_core import slurm
from mesowatt_core.errors import InputError
from mesowatt_core.units import SECOND_US

MINUTE_US = 60 * SECOND_US
DAY_US = 1440 * MINUTE_US

_UNSET = ("", "(null)", "n/a", "none")
_ENDLESS = ("unlimited", "infinite", "-1")
_NUMBER = re.compile(r"(-?\d{1,19}(?:\.\d{0,19})?|\.\d{1,19})\s*(?:([kmgtp])b?|sec|min)?")
_CLOCK = re.compile(r"(?:(\d{1,6})-)?(\d{1,9})(?::(\d{1,9}))?(?::(\d{1,9}))?")
_RESOURCES = {"cpu": "cpus", "mem": "mem", "node": "nodes", "gres/gpu": "gpus", "billing": "billing"}
_BY_ID = {"1": "cpu", "2": "mem", "4": "node", "5": "billing"}
_SPELLING = {
    name.lower(): name
    for names in (slurm.CLUSTER, slurm.PARAMETERS, *slurm.TABLES.values())
    for name in names
}


class Values:
    """The settings of the cluster, or of one partition, QOS or association."""

    def __init__(self, pairs: Mapping[str, str], owner: str = "") -> None:
        self.pairs = pairs
        self.owner = owner
        self.unknown_resources: dict[str, None] = {}  # as found by `resources`

    def shown(self, key: str) -> str:
        return f"{_SPELLING.get(key, key)}={self.pairs[key]}" + f" of {self.owner}" * bool(self.owner)

    def wrong(self, key: str, wanted: str) -> InputError:
        place = self.pairs.get("place")
        return InputError(f"{place}: " * bool(place) + f"{self.shown(key)}: must be {wanted}")

    def text(self, key: str) -> str:
        """In lower case, and empty if it is not set."""
        text = self.pairs.get(key, "").strip().lower()
        return "" if text in _UNSET else text

    def words(self, key: str) -> list[str]:
        return [word.strip() for word in self.text(key).split(",") if word.strip()]

    def choice(self, key: str, *choices: str) -> str:
        """The first is the default. A plugin's name counts from its slash."""
        text = self.text(key).rpartition("/")[2] or choices[0]
        if text not in choices:
            raise self.wrong(key, " or ".join(choices))
        return text

    def flag(self, key: str, default: bool = False) -> bool:
        if not self.text(key):
            return default
        if self.text(key) not in ("yes", "no", "1", "0", "true", "false"):
            raise self.wrong(key, "YES or NO")
        return self.text(key) in ("yes", "1", "true")

    def number(self, key: str, default: float, least: float = 0) -> float:
        text = self.text(key)
        if not text:
            return default
        if (number := _number(text)) is None or number < least:
            raise self.wrong(key, f"a number of {least:g} or more")
        return number

    def limit(self, key: str) -> float:
        return inf if self.text(key) in _ENDLESS else self.number(key, inf)

    def time_us(self, key: str, default: float, unit_us: int = MINUTE_US, least: int = 0) -> float:
        """A bare number counts in that unit. Infinite for UNLIMITED and the like."""
        text = self.text(key).removesuffix(" min").removesuffix(" sec")
        if not text or text in _ENDLESS:
            return inf if text else default
        if not (found := _CLOCK.fullmatch(text)):
            raise self.wrong(key, "a time such as 30, 12:00:00 or 7-0")
        days, first, second, third = (int(part or 0) for part in found.groups())
        if found[1] or found[4]:
            time_us = days * DAY_US + (first * 60 + second) * MINUTE_US + third * SECOND_US
        else:
            time_us = first * MINUTE_US + second * SECOND_US if found[3] else first * unit_us
        if time_us < least:
            raise self.wrong(key, "above 0")
        return time_us

    def resources(self, key: str, per_unit: bool = False) -> dict[str, float]:
        """From text such as cpu=16,mem=64G, with memory in MiB. In a weight, 0.25G is 0.25 for each GiB."""
        amounts = {}
        for name, _, text in (word.partition("=") for word in self.words(key)):
            name = _BY_ID.get(name, name)
            if (amount := _number(text, name == "mem", per_unit)) is None:
                raise self.wrong(key, "a list such as cpu=16,mem=64G")
            if name in _RESOURCES:
                amounts[_RESOURCES[name]] = amount
            elif amount > 0 or not (per_unit or amount):
                self.unknown_resources[f"{name} in {self.shown(key)}"] = None
        return amounts


def _number(text: str, in_mib: bool = False, per_unit: bool = False) -> float | None:
    if not (found := _NUMBER.fullmatch(text)):
        return None
    scale = 1024.0 ** (" kmgtp".index(found[2]) - 2 * in_mib) if found[2] else 1
    return float(found[1]) / scale if per_unit else float(found[1]) * scale


def rows_of(conf: Mapping[str, str], table: str) -> dict[str, dict[str, str]]:
    """The settings `TABLE.NAME.key`, by name."""
    rows: dict[str, dict[str, str]] = {}
    for key, value in conf.items():
        if key.startswith(f"{table}."):
            name, _, field = key[len(table) + 1 :].rpartition(".")
            rows.setdefault(name if table in ("partition", "user") else name.lower(), {})[field] = value
    return rows
