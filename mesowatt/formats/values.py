"""The kinds of value in a document: how each is checked and read, and how it is written back."""

import re
import reprlib
from collections.abc import Callable, Collection, Mapping
from decimal import Decimal
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct

from mesowatt.formats import limits
from mesowatt.formats.files import Repeated
from mesowatt_core.errors import InputError, suggestion
from mesowatt_core.resources import Scalars, scalars
from mesowatt_core.units import MILLI, SECOND_US, micros, milli

Read = TypeVar("Read")
BUILT_IN_RESOURCES = ("cpu", "cpus", "ram", "mem", "watts", "gpus")
MIB_PER = {unit: Decimal(1024) ** power for power, unit in enumerate("kmgtp", -1)}
_SIZE = re.compile(r"\s*(-?\d{1,20}(?:\.\d{1,20})?)\s*(?:([kmgtp])(?:i?b|i)?)?\s*", re.IGNORECASE)
_SAFELY_SCALED = 10**14
_UNWRITABLE = re.compile("[\0\ud800-\udfff]")


class Invalid(ValueError):
    """What is wrong with a value. Callers put the place in front as it travels up."""


class within:
    """Names the place of an `Invalid`. The outermost place raises it as an `InputError`."""

    def __init__(self, place: object, raises: type[Exception] = Invalid) -> None:
        self.place, self.raises = place, raises

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Invalid):
            raise self.raises(f"{self.place}: {error}") from None


def in_file(source: object) -> within:
    return within(source, InputError)


def shown(value: Any) -> str:
    """A value for an error message, shortened if it is long."""
    short = reprlib.Repr()
    short.maxstring, short.maxlevel = 60, 2
    return str(value).lower() if isinstance(value, bool) else short.repr(value)


def wrong(value: Any, wanted: str) -> Invalid:
    return Invalid(
        "is given twice" if isinstance(value, Repeated) else f"must be {wanted}, not {shown(value)}"
    )


def number(value: Any, most: int = limits.AMOUNT) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or value != value:
        raise wrong(value, "a number")
    if value < 0:
        raise Invalid(f"must not be negative, but is {shown(value)}")
    if value > most:
        raise Invalid(f"{shown(value)} is above the limit of {most:,}")
    return value


def signed(value: Any) -> float:
    if not (isinstance(value, int | float) and value < 0):
        return float(number(value))
    if value < -limits.AMOUNT:
        raise Invalid(f"{shown(value)} is below the limit of {-limits.AMOUNT:,}")
    return float(value)


def whole(value: Any, least: int = 0, most: int = limits.AMOUNT) -> int:
    if number(value, most) % 1 or value < least:
        raise wrong(value, f"a whole number of {least} or more")
    return int(value)


def _fixed_point(scale: int, exact: Callable[[float], int], most: int, least: str) -> Callable[[Any], int]:
    def read(value: Any) -> int:
        # Most values are far from any edge, where binary arithmetic is as good as decimal and much faster.
        if type(value) in (int, float) and 1 <= (scaled := value * scale) < _SAFELY_SCALED:
            nearest: int = round(scaled)
            if -0.4 < scaled - nearest < 0.4:
                return nearest
        fixed = exact(number(value, most))
        if value and not fixed:
            raise Invalid(f"{value} is too small: the least {least}")
        return fixed

    return read


amount = _fixed_point(MILLI, milli, limits.AMOUNT, "amount is 0.001")  # gives thousandths
seconds = _fixed_point(SECOND_US, micros, limits.SECONDS, "time is 0.000001 s")  # gives microseconds


def size(value: Any) -> int:
    """Thousandths of a MiB, from a number of MiB or text such as 4GiB."""
    if not isinstance(value, str):
        return amount(value)
    found = _SIZE.fullmatch(value)
    if not found:
        raise wrong(value, 'a number of MiB or a size such as "4GiB"')
    return amount(float(Decimal(found[1]) * MIB_PER[(found[2] or "m").lower()]))


def text(value: Any) -> str:
    if not isinstance(value, str) or _UNWRITABLE.search(value):
        raise wrong(value, "text")
    return value


def name(value: Any) -> str:
    if not text(value).strip():
        raise Invalid("must not be empty")
    return str(value)


def label(value: Any) -> str:
    """Text, for which a number such as a user's id may stand."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) and abs(value) < 2**64 else text(value)


def flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise wrong(value, "true or false")
    return value


def listed(value: Any) -> list[Any]:
    if not isinstance(value, list | tuple):
        raise wrong(value, "a list")
    return list(value)


def names(value: Any) -> tuple[str, ...]:
    """One name, or a list of them."""
    return (name(value),) if isinstance(value, str) else tuple(map(name, listed(value)))


def keyed(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise wrong(value, "a table of keys and values")
    return value


def each_value(value: Any, read: Callable[[Any], Any]) -> dict[str, Any]:
    values = {}
    for key, item in keyed(value).items():
        with within(shown(key)):
            values[name(key)] = read(item)
    return values


def positive(read: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def read_positive(value: Any) -> Any:
        if not (result := read(value)):
            raise wrong(value, "above 0")
        return result

    return read_positive


def _further_resources(value: Any) -> Scalars:
    amounts = each_value(value, amount)
    for key in amounts:
        if key in BUILT_IN_RESOURCES:
            raise Invalid(f"{key!r} is not a further resource: give it as a key of the entry itself")
    return scalars(amounts)


def unscaled(fixed: int, scale: int = MILLI) -> float:
    """Thousandths (or microseconds) as the number that a file holds."""
    return fixed / scale if fixed % scale else fixed // scale


class Codec(NamedTuple):
    read: Callable[[Any], Any]
    write: Callable[[Any], Any] = lambda value: value


def table_of(codec: Codec) -> Codec:
    return Codec(
        lambda value: each_value(value, codec.read),
        lambda values: {key: codec.write(value) for key, value in values.items()},
    )


def count_of(least: int, most: int = limits.AMOUNT) -> Codec:
    return Codec(lambda value: whole(value, least, most))


AMOUNT = Codec(amount, unscaled)
POSITIVE_AMOUNT = Codec(positive(amount), unscaled)
SIZE = Codec(size, unscaled)
SECONDS = Codec(seconds, lambda time_us: unscaled(time_us, SECOND_US))
REAL = Codec(lambda value: float(number(value)))
TEXT = Codec(text)
LABEL = Codec(label)
NAME = Codec(name)
NAMES = Codec(names, list)
FLAG = Codec(flag)
RESOURCES = Codec(_further_resources, lambda other: {key: unscaled(value) for key, value in other})

Fields = Mapping[str, tuple[str, Codec]]
"""For each key of a table in a file: the attribute that it fills, and its kind."""


def read_fields(entry: Any, fields: Fields, required: Collection[str] = ()) -> dict[str, Any]:
    """The values of a table by attribute. A JSON null counts as absent."""
    values = {}
    for key, value in keyed(entry).items():
        if key not in fields:
            raise unknown_key(key, fields)
        attribute, codec = fields[key]
        if value is not None:
            try:  # not `within`, which would double the time that a large workload takes
                values[attribute] = codec.read(value)
            except Invalid as error:
                raise Invalid(f"{key}: {error}") from None
    require(entry, required)
    return values


def field(table: Mapping[str, Any], key: str, read: Callable[[Any], Read]) -> Read:
    """One value that must be there, from a table of a format that allows unknown keys."""
    require(table, [key])
    with within(key):
        return read(table[key])


def require(entry: Mapping[str, Any], keys: Collection[str]) -> None:
    for key in keys:
        if entry.get(key) is None:
            raise Invalid(f"{key} is missing")


def unknown_key(key: object, known: Collection[str]) -> Invalid:
    return Invalid(f"unknown key {shown(key)}; {suggestion(str(key)[:100], known)}")


def write_fields(
    value: Struct, fields: Fields, blank: Struct, always: Collection[str] = ()
) -> dict[str, Any]:
    """The table that reads back as `value`, without what is as in `blank`."""
    return {
        key: codec.write(getattr(value, attribute))
        for key, (attribute, codec) in fields.items()
        if key in always or getattr(value, attribute, None) != getattr(blank, attribute, None)
    }


def entry_place(label: str, position: int, entry: Any) -> str:
    """Such as: entry 3 ('dgemm')."""
    known_as = entry.get("name") if isinstance(entry, dict) else None
    return f"{label} {position}" + (f" ({shown(known_as)})" if isinstance(known_as, str) else "")
