"""What a search varies: ranges of numbers, and choices."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from random import Random
from typing import Any

import msgspec

from mesowatt.study.settings import TYPES, full_key, normal, read_settings
from mesowatt_core.errors import InputError, suggestion

_RANGE_KEYS = ("from", "to", "log", "step")
_OF_THE_REPLICATES = ("seed", "seeds", "windows", "warmup", "broker")
_FORM = "give a list of choices, or a range such as { from = 900, to = 2000 }"

Point = dict[str, Any]
"""By key: a number in its range, or the place of a choice."""


class Range(msgspec.Struct, frozen=True):
    low: int | float = msgspec.field(name="from")
    high: int | float = msgspec.field(name="to")
    log: bool = False
    step: int | float | None = None

    @property
    def whole(self) -> bool:
        return all(isinstance(each, int) for each in (self.low, self.high, self.step or 1))

    def rounded(self, value: float) -> float:
        """To four digits of the range, so that the tables show exactly what was run."""
        if self.whole:
            return round(value)
        if self.step:
            return float(f"{value:.12g}")
        digits = 3 - math.floor(
            math.log10(min(value, self.high - self.low) if self.log else self.high - self.low)
        )
        return float(min(max(round(value, digits), self.low), self.high))

    def share_of(self, value: float) -> float:
        scale = math.log if self.log else float
        return (scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low))

    def at(self, share: float) -> float:
        if self.step:
            count = math.floor((self.high - self.low) / self.step + 1e-9) + 1
            return self.rounded(self.low + self.step * math.floor(share * count))
        low, high = (self.low - 0.499, self.high + 0.499) if self.whole else (self.low, self.high)
        return self.rounded(low * (high / low) ** share if self.log else low + share * (high - low))


@dataclass
class Space:
    dimensions: dict[str, Range | list[Any]]

    @property
    def choices(self) -> dict[str, list[Any]]:
        return {key: each for key, each in self.dimensions.items() if isinstance(each, list)}

    def values(self, point: Point) -> dict[str, Any]:
        choices = self.choices
        return {key: choices[key][point[key]] if key in choices else point[key] for key in self.dimensions}

    def anywhere(self, random: Random) -> Point:
        return {
            key: random.randrange(len(each)) if isinstance(each, list) else each.at(random.random())
            for key, each in self.dimensions.items()
        }

    def between(self, one: Point, other: Point, random: Random) -> Point:
        """Each number lies somewhere between theirs, and each choice is one of theirs."""
        return {
            key: random.choice([one[key], other[key]])
            if isinstance(each, list) or one[key] == other[key]
            else each.at(random.triangular(*sorted([each.share_of(one[key]), each.share_of(other[key])])))
            for key, each in self.dimensions.items()
        }

    def heed_types(self, options: Mapping[str, Any]) -> None:
        """`from = 0, to = 1` means every fraction between, if the option takes fractions."""
        for key, each in self.dimensions.items():
            if isinstance(each, Range) and not each.step and "float" in str(options.get(key, TYPES.get(key))):
                self.dimensions[key] = Range(float(each.low), float(each.high), each.log)


def read_space(table: Any) -> Space:
    if not isinstance(table, dict) or not table:
        raise InputError(
            'it needs something to vary, such as vary = { "capper.watts" = { from = 900, to = 2000 } }'
        )
    dimensions: dict[str, Range | list[Any]] = {}
    for key, given in _flattened(table):
        try:
            if key in dimensions:
                raise InputError("it is given twice")
            if key in _OF_THE_REPLICATES:
                raise InputError("it cannot be varied")
            dimensions[key] = _dimension(key, given)
        except (InputError, msgspec.ValidationError) as error:
            raise InputError(f"vary: {key}: {str(error).removeprefix(f'{key}: ')}") from None
    return Space(dimensions)


def _flattened(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML splits a key at its dots unless it is quoted."""
    for name, value in table.items():
        nested = isinstance(value, dict) and value and all(isinstance(v, dict | list) for v in value.values())
        if nested:
            yield from _flattened(value, "" if normal(prefix + name) == "set" else f"{prefix}{name}.")
        else:
            yield full_key(prefix + name), value


def _dimension(key: str, given: Any) -> Range | list[Any]:
    if isinstance(given, list):
        if len(read_settings({key: given})[key]) != len(given):
            raise InputError("one value is itself a list, so give a list of lists")
        return given
    if not isinstance(given, dict):
        raise InputError(_FORM)
    for name in given:
        if normal(name) not in _RANGE_KEYS:
            raise InputError(f"unknown key {name!r}; {suggestion(name, _RANGE_KEYS)}")
    found = msgspec.convert({normal(name): value for name, value in given.items()}, Range)
    if not -1e15 <= found.low < found.high <= 1e15:
        raise InputError("from must be below to, and both within ±1e15")
    if found.log and (found.low <= 0 or found.step is not None):
        raise InputError("with log = true, from must be above 0 and there can be no step")
    if found.step is not None and not 0 < found.step <= found.high - found.low:
        raise InputError("step must be above 0 and at most the range's length")
    read_settings({key: [found.low, found.high]})
    return found
