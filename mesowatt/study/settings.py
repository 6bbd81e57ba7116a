"""The settings of a scenario, as a study file or the command line gives them: each a list of values to cross."""

import dataclasses
import json
from collections.abc import Iterator, Mapping
from types import NoneType
from typing import Annotated, Any, get_args

import msgspec

from mesowatt.formats import limits
from mesowatt.launch.options import LiveOptions
from mesowatt.options import Options
from mesowatt.study.generated import GENERATE
from mesowatt.study.specs import is_option
from mesowatt_core.errors import InputError, suggestion

Settings = dict[str, list[Any]]
"""A key with a dot in it is an option of a spec, or else a cluster value as in `--set`. Its values are texts."""

MOST_RUNS = 10_000

OPTIONS = {field.name: field.type for field in dataclasses.fields(Options) if field.name != "set"}
LIVE_OPTIONS = {
    field.name: field.type
    for field in dataclasses.fields(LiveOptions)
    if field.name not in ("http", "outside")
}
TYPES: dict[str, Any] = {
    "workload": str,
    "cluster": str | None,
    "seeds": Annotated[int, msgspec.Meta(ge=1, le=MOST_RUNS)],
    "windows": Annotated[int, msgspec.Meta(ge=1, le=MOST_RUNS)] | None,
    "warmup": Annotated[float, msgspec.Meta(ge=0, le=limits.SECONDS)],
    "live": bool,
    **OPTIONS,
    **LIVE_OPTIONS,
}
_SYNONYMS = {
    "repeats": "seeds",
    "policies": "policy",
    "plugins": "plugin",
    "workloads": "workload",
    "warm_up": "warmup",
}


def normal(key: str) -> str:
    key = key.strip().lower().replace("-", "_")
    return _SYNONYMS.get(key, key)


def read_settings(table: Mapping[str, Any], others: tuple[str, ...] = ()) -> Settings:
    """`others` are the keys that the caller has taken out, for the hint about an unknown one."""
    settings: Settings = {}
    for given, value in table.items():
        key = normal(given)
        if "." not in key and key not in (*TYPES, "set") and not _is_spec_table(key, value):
            raise InputError(f"unknown key {given!r}; {suggestion(key, [*others, *TYPES, 'set'])}")
        for name, values in _entries(given, value):
            if name in settings:
                raise InputError(f"{name} is given twice; to try several values, list them in one place")
            if not values:
                raise InputError(f"{name}: the list of values is empty")
            if name == "broker" and len(values) > 1:
                raise InputError("broker: give each its own scenario, so that no password becomes a name")
            if twice := [each for at, each in enumerate(values[:MOST_RUNS]) if each in values[:at]]:
                raise InputError(f"{name}: {twice[0]!r} is listed twice")
            settings[name] = values
    return settings


def _is_spec_table(key: str, value: Any) -> bool:
    """TOML makes one of `capper.watts = 900`."""
    return is_option(f"{key}.") and isinstance(value, dict)


def _entries(given: str, value: Any) -> Iterator[tuple[str, list[Any]]]:
    key = normal(given)
    if key == "set" or "." in key:
        yield from _changes(value if key == "set" else {given.strip(): value})
    elif _is_spec_table(key, value):
        options = {name: each for name, each in value.items() if normal(name) != "name"}
        names = [each for name, each in value.items() if name not in options]
        for name in names or [GENERATE] * (key == "workload"):
            yield from _entries(key if key in TYPES else f"policy.{key}", name)
        yield from _changes(options, f"{key}.")
    else:
        yield key, _choices(key, value)


def full_key(key: str) -> str:
    """A cluster value's key keeps its spelling, since it names the user's agents."""
    name = normal(key)
    return name if "." not in name or is_option(name) else key.strip()


def _choices(key: str, value: Any) -> list[Any]:
    listed = isinstance(value, list)
    if TYPES[key] == tuple[str, ...]:  # one value is itself a list
        lists = value if listed and value and all(isinstance(each, list) for each in value) else [value]
        return [_typed(key, [each] if isinstance(each, str) else each) for each in lists]
    return [_typed(key, each) for each in (value if listed else [value])]


def _typed(key: str, value: Any) -> Any:
    kind = TYPES[key]
    optional = NoneType in get_args(kind) and key != "broker"  # for which "none" is not the default
    if optional and isinstance(value, str) and value.strip().lower() in ("", "none"):
        return None
    if kind == str | None and not isinstance(value, str | bool | list | dict):
        value = str(value)  # a constant for `carbon`, or a date for `start_time`
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{key}: {value!r} will not do: {error}") from None


def _changes(given: Any, prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    """From KEY=A,B,C texts, or from a table, whose keys TOML has split at their dots."""
    if prefix.count(".") > limits.NESTING:
        raise InputError(f"set: nested more than {limits.NESTING} levels deep")
    if not isinstance(given, dict):
        yield from map(_change, given if isinstance(given, list | tuple) else [given])
        return
    for key, value in given.items():
        if isinstance(value, dict):
            yield from _changes(value, f"{prefix}{key}.")
        else:
            yield _keyed(
                prefix + key, [_text(each) for each in (value if isinstance(value, list) else [value])]
            )


def _change(text: Any) -> tuple[str, list[Any]]:
    if not isinstance(text, str) or "=" not in text:
        raise InputError(f"set: write {text!r} as KEY=VALUE, or as KEY=A,B,C to try several values")
    key, _, values = text.partition("=")
    return _keyed(key.strip(), list(_split(values)))


def _keyed(key: str, texts: list[str]) -> tuple[str, list[Any]]:
    if "." in key:
        return (key := full_key(key)), [text.strip("\"'") for text in texts] if is_option(key) else texts
    if (name := normal(key)) not in TYPES:
        hint = suggestion(name, TYPES)
        raise InputError(
            f"set: {key!r} is neither an option nor a cluster value such as elastic.boot; {hint}"
        )
    return name, [value for text in texts for value in _choices(name, text.strip("\"'"))]


def _split(text: str) -> Iterator[str]:
    """At the commas that are outside brackets and quotes."""
    depth, quote, start = 0, "", 0
    for at, character in enumerate(text):
        if quote:
            quote = "" if character == quote else quote
        elif character in "\"'":
            quote = character
        elif character == "," and not depth:
            yield text[start:at].strip()
            start = at + 1
        else:
            depth += (character in "[{") - (character in "]}")
    yield text[start:].strip()


def _text(value: Any, inner: bool = False) -> str:
    """A TOML value as it would be typed after --set KEY=."""
    if isinstance(value, list):
        return f"[{', '.join(_text(each, True) for each in value)}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_text(key, True)} = {_text(each, True)}' for key, each in value.items())}}}"
    if isinstance(value, bool) or (inner and isinstance(value, str)):
        return json.dumps(value, ensure_ascii=False)
    return str(value)
