"""Sets one option inside a spec such as `budget:watts=900`, for keys such as `capper.watts`."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any

from mesowatt.study.generated import Model, is_generated
from mesowatt_core.errors import InputError
from mesowatt_framework.api.registry import Registered, everything

FAMILIES = ("policy", "capper", "workload")
_INNER = ("priority", "gate")  # a policy's options whose values are specs


def is_option(key: str) -> bool:
    family, dot, _ = key.partition(".")
    return bool(dot) and family in (*FAMILIES, *_INNER)


def family_of(key: str) -> str:
    """Whose spec the key changes. `priority.x` is short for `policy.priority.x`."""
    first = key.partition(".")[0]
    return "policy" if first in _INNER else first


def with_option(spec: str | None, key: str, value: str) -> str | None:
    """None if the spec has no such option. The plugins must have been loaded."""
    family = family_of(key)
    return spec and _set(family, spec, key.removeprefix(f"{family}.").split("."), value)


def options_of(family: str, spec: str | None) -> dict[str, Any]:
    """The type of each option that can be set, by key."""
    if not spec:
        return {}
    known = _known(family, spec)
    found = {f"{family}.{name}": kind for name, kind in known.items()}
    for name, inner in _split(spec, known)[1].items():
        for own, kind in _known(name, inner).items() if name in _INNER else ():
            found = {f"{start}.{own}": kind for start in (family, name, f"{family}.{name}")} | found
    return found


def _set(family: str, spec: str, path: list[str], value: str) -> str | None:
    known = _known(family, spec)
    if not known:
        return None
    head, given = _split(spec, known)
    if len(path) == 1 and path[0] in known:
        given[path[0]] = value
    else:
        places = [(path[0], path[1:])] if len(path) > 1 else [(name, path) for name in _INNER]
        for name, rest in places:
            if name in _INNER and name in given and (inner := _set(name, given[name], rest, value)):
                if rest[0] in known and not inner.partition(":")[2].startswith(f"{rest[0]}="):
                    raise InputError(f"{head} and its {name} both have an option {rest[0]!r}; rename one")
                given[name] = inner
                break
        else:
            return None
    return f"{head}:{','.join(f'{name}={text}' for name, text in given.items())}"


def _split(spec: str, known: Mapping[str, Any]) -> tuple[str, dict[str, str]]:
    """An item that names no option belongs to the one before it, as a list's or an inner spec's do."""
    head, _, options = spec.partition(":")
    given: dict[str, str] = {}
    last = None
    for item in filter(None, map(str.strip, options.split(","))):
        word, equals, value = item.partition("=")
        name = word.strip().lower().replace("-", "_")
        if last and (name not in known or name in given):
            given[last] += f",{item}"
        else:
            given[name], last = value.strip() if equals else "true", name
    return head, given


def _known(family: str, spec: str) -> dict[str, Any]:
    """The type of each of its own options."""
    if family == "workload":
        fields = dataclasses.fields(Model) if is_generated(spec) else ()
        return {field.name: field.type for field in fields}
    name, _, placement = (_normal(part) for part in spec.partition(":")[0].partition("+"))
    parts = [_find(family, name)]
    if not parts[0]:
        return {}
    if parts[0].kind == "queue":
        parts.append(_find("placement", placement or "first-fit"))
    known: dict[str, Any] = {"gate": str} if family == "policy" else {}
    return known | {key: _type(each) for part in parts if part for key, each in part.options.items()}


def _find(family: str, name: str) -> Registered | None:
    kinds = ("policy", "queue") if family == "policy" else (family,)
    found = (each for each in everything() if each.kind in kinds and name in map(_normal, each.names))
    return next(found, None)


def _type(parameter: inspect.Parameter) -> Any:
    return type(parameter.default) if parameter.annotation is parameter.empty else parameter.annotation


def _normal(name: str) -> str:
    return name.strip().lower().replace("_", "-")
