"""Names for policies, placements, priorities, gates and cappers, and how a `NAME:key=value` spec becomes an object."""

import dataclasses
import inspect
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from importlib import import_module
from typing import Any, NamedTuple, NewType, TypeVar, get_args, get_type_hints

import msgspec

from mesowatt_core.errors import InputError, suggestion
from mesowatt_core.slurm import SlurmConf
from mesowatt_framework.api.built_ins import MODULE_OF
from mesowatt_framework.api.errors import blamed_on
from mesowatt_framework.api.policy import Policy

FileText = NewType("FileText", str)
"""The type of an option whose value names a file, and which is given the file's text."""

Readers = Mapping[Any, Callable[[str], Any]]
"""For the option types that name a file (FileText and Workload), how the caller reads one."""

Class = TypeVar("Class", bound=type)

_VARIANTS = {  # Elektron's names for what are options here
    "first-fit-sorted-watts": "first-fit:sorted_watts",
    "first-fit-sorted-offers": "first-fit:sorted_offers",
    "first-fit-sorted-watts-sorted-offers": "first-fit:sorted_watts,sorted_offers",
    "bin-pack-sorted-offers": "bin-pack:sorted_offers",
    "bin-packing-sorted-offers": "bin-pack:sorted_offers",
}


class Registered(NamedTuple):
    kind: str  # policy, queue, placement, priority, gate or capper
    names: tuple[str, ...]
    maker: Any

    @property
    def summary(self) -> str:
        return (self.maker.__dict__.get("_summary") or "").strip().partition("\n")[0]

    @property
    def options(self) -> Mapping[str, inspect.Parameter]:
        """Every queue takes `priority` and `preempt`, unless it has options of its own by those names."""
        if self.kind != "queue":
            return self.own_options
        default = self.maker._default_priority
        priority = inspect.Parameter("priority", inspect.Parameter.KEYWORD_ONLY, default=default)
        return {"priority": priority, "preempt": _PREEMPT, **self.own_options}

    @property
    def own_options(self) -> Mapping[str, inspect.Parameter]:
        return _parameters_of(self.maker)


# Reading a class is slow, and a search builds the same policy for each of many tiny runs.
@lru_cache(256)
def _parameters_of(maker: Any) -> Mapping[str, inspect.Parameter]:
    found = inspect.signature(maker).parameters
    return {name: each for name, each in found.items() if each.kind not in _VARIADIC}


@lru_cache(256)
def _hints_of(maker: Any) -> Mapping[str, Any]:
    return get_type_hints(maker if dataclasses.is_dataclass(maker) else maker.__init__)


_PLAIN = (int, float, str, bool, "int", "float", "str", "bool")
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_GATE = inspect.Parameter("gate", inspect.Parameter.KEYWORD_ONLY, default="")
_PREEMPT = inspect.Parameter("preempt", inspect.Parameter.KEYWORD_ONLY, default=False)
_registered: dict[tuple[str, str], Registered] = {}


def register(name: str, *aliases: str) -> Callable[[Class], Class]:
    """A class decorator. Annotated class attributes, or the arguments of `__init__`, become options."""
    if not isinstance(name, str) or any(not each or set(each) & set("+:,= ") for each in (name, *aliases)):
        raise InputError('write @register("some-name"), with none of + : , = or a space in the name')

    def decorate(maker: Class) -> Class:
        kind = getattr(maker, "KIND", None)
        if kind is None:
            raise InputError(
                f"{name!r} must extend Policy, OfferPolicy, QueuePolicy, Placement, Priority, Gate or Capper"
            )
        maker._summary = maker.__doc__  # type: ignore[attr-defined]  # a dataclass would invent one
        if "__init__" not in vars(maker) and vars(maker).get("__annotations__"):
            _give_options(maker)
        for each in (name, *aliases):
            key = (_family(kind), _normal(each))
            taken = _registered.get(key) if _is_built_in(maker) else _find(*key)
            if taken and _is_built_in(taken.maker):
                raise InputError(f"{each!r} is the name of a built-in {taken.kind}; choose another")
            _registered[key] = Registered(kind, (name, *aliases), maker)
        return maker

    return decorate


def _give_options(maker: type) -> None:
    """Annotated attributes that could not be typed on a command line are the policy's own state."""
    for name, hint in list(maker.__annotations__.items()):
        default = vars(maker).get(name, dataclasses.MISSING)
        if isinstance(default, list | dict | set):
            setattr(maker, name, dataclasses.field(init=False, default_factory=default.copy))
        elif default is dataclasses.MISSING and hint not in _PLAIN and not _is_built_in(maker):
            setattr(maker, name, dataclasses.field(init=False))
    dataclasses.dataclass(kw_only=True, eq=False)(maker)


def unregister(kind: str, name: str) -> None:
    _registered.pop((_family(kind), _normal(name)), None)


def is_taken(kind: str, name: str) -> bool:
    return _find(_family(kind), name) is not None


def name_of(maker: type) -> str | None:
    return next((each.names[0] for each in _registered.values() if each.maker is maker), None)


def everything() -> list[Registered]:
    """The built-ins first, in an order that does not depend on which were used before."""
    return list(dict.fromkeys(_look_up(*key) for key in _keys()))


def build_policy(spec: str, readers: Readers | None = None) -> Policy:
    """From `NAME`, `QUEUE` or `QUEUE+PLACEMENT`, each with `:key=value,...`."""
    names, _, options = spec.partition(":")
    names, _, implied = _VARIANTS.get(_normal(names), names).partition(":")
    name, plus, placement = names.partition("+")
    if not plus and not _find("policy", name) and _find("placement", name):
        raise InputError(f"{name!r} is a placement, which needs a queue before it, as in fcfs+{name}")
    parts = [_look_up("policy", name)]
    if parts[0].kind == "queue":
        parts.append(_look_up("placement", placement if plus else parts[0].maker._default_placement))
    elif plus:
        queues = [each.names[0] for each in everything() if each.kind == "queue"]
        raise InputError(
            f"{name!r} is not a queue, so it takes no placement; the queues are {', '.join(queues)}"
        )
    policy, *placements = _build(spec, parts, f"{implied},{options}", readers or {})
    if placements:
        policy.placement = placements[0]
    assert isinstance(policy, Policy)
    return policy


def is_watching(policy: Policy) -> bool:
    """Whether some part of it may read power or progress, which the master must then keep it told of.

    That costs time, so a built-in is spared unless it says `watches = True`. A user's class need say nothing.
    """
    parts = [policy, *policy._gates, *(part for part in vars(policy).values() if hasattr(part, "KIND"))]
    return any(
        may_watch(part) or (part is not policy and isinstance(part, Policy) and is_watching(part))
        for part in parts
    )


def may_watch(part: object) -> bool:
    return not _is_built_in(type(part)) or getattr(part, "watches", False)


def is_preempting(policy: Policy) -> bool:
    """Whether it says `preempts`, or a policy within it does."""
    return policy.preempts or any(
        isinstance(part, Policy) and is_preempting(part) for part in vars(policy).values()
    )


def build_capper(spec: str, readers: Readers | None = None) -> Any:
    name, _, options = spec.partition(":")
    return _build(spec, [_look_up("capper", name)], options, readers or {})[0]


def _build_priority(spec: str, readers: Readers) -> Any:
    name, _, options = spec.partition(":")
    found = _look_up("priority", name)
    priority = _build(spec, [found], options, readers)[0]
    return None if found.names[0] == "arrival" else priority


def _build_gate(spec: str, readers: Readers) -> Any:
    name, _, options = spec.partition(":")
    return _build(spec, [_look_up("gate", name)], options, readers)[0]


def _build(spec: str, parts: list[Registered], options: str, readers: Readers) -> list[Any]:
    what = f"{_family(parts[0].kind)} {spec!r}"
    readers = {**readers, Policy: lambda inner: build_policy(inner, readers)}
    try:
        known = {name: each for part in parts for name, each in part.options.items()}
        takes_gates = _family(parts[0].kind) == "policy" and "gate" not in known
        given = _parse(options, known | ({"gate": _GATE} if takes_gates else {}))
        built = []
        for part in parts:
            values = _typed(part, given, readers)
            with blamed_on(what):
                built.append(part.maker(**values))
            if part.kind == "queue" and "priority" not in part.own_options:
                name = part.maker._default_priority
                if not any("priority" in each.own_options for each in parts):  # as a placement may have
                    name = given.get("priority", name)
                built[-1]._sorted_by = _build_priority(name, readers)
        if "preempt" in given and not any("preempt" in each.own_options for each in parts):
            built[0]._preempt_option = _converted("preempt", given["preempt"], bool)
            built[0].preempts |= built[0]._preempt_option
        if takes_gates and "gate" in given:  # several are joined by +, which may also stand in a number
            built[0]._gates = [_build_gate(each, readers) for each in re.split(r"\+(?!\d)", given["gate"])]
    except InputError as error:
        raise InputError(f"{what}: {error}") from None
    return built


def _parse(options: str, known: Mapping[str, inspect.Parameter]) -> dict[str, str]:
    given: dict[str, str] = {}
    last = None
    for item in filter(None, map(str.strip, options.split(","))):
        word, equals, value = item.partition("=")
        key = word.strip().lower().replace("-", "_")
        if key in given:
            raise InputError(f"option {word!r} is given twice")
        if key in known:
            given[key], last = (value.strip(), key) if equals else ("true", None)
        elif last and (not equals or ":" in given[last]) and isinstance(known[last].default, str | None):
            given[last] += f",{item}"  # a list (critical=mic,gpu), or an inner policy's further options
        else:
            raise InputError(f"unknown option {word!r}; {suggestion(key, known)}")
    return given


def _typed(part: Registered, given: dict[str, str], readers: Readers) -> dict[str, Any]:
    hints = _hints_of(part.maker)
    values = {}
    for name, parameter in part.own_options.items():
        if name not in given:
            if parameter.default is parameter.empty:
                raise InputError(f"option {name!r} is required")
            if SlurmConf in readers and SlurmConf in get_args(hints.get(name)):
                values[name] = readers[SlurmConf]("")
            continue
        untyped = str if parameter.default in (None, parameter.empty) else type(parameter.default)
        hint = hints.get(name, untyped)
        reader = next((readers[kind] for kind in (hint, *get_args(hint)) if kind in readers), None)
        values[name] = reader(given[name]) if reader else _converted(name, given[name], hint)
    return values


def _converted(name: str, text: str, hint: Any) -> Any:
    try:
        return msgspec.convert(text, hint, strict=False)
    except msgspec.ValidationError as error:
        choices = [each for each in get_args(hint) if isinstance(each, str)]
        cause = suggestion(text, choices) if choices else str(error).replace(", got `str`", "")
        raise InputError(f"{name}={text}: {cause}") from None


def _find(family: str, name: str) -> Registered | None:
    key = (family, _normal(name))
    if key not in _registered and key in MODULE_OF:
        import_module(MODULE_OF[key])
    return _registered.get(key)


def _keys() -> list[tuple[str, str]]:
    return list(dict.fromkeys([*MODULE_OF, *_registered]))


def _look_up(family: str, name: str) -> Registered:
    if found := _find(family, name):
        return found
    known = [key[1] for key in _keys() if key[0] == family]
    raise InputError(f"unknown {family} {name!r}; {suggestion(name, known)}")


def _family(kind: str) -> str:
    return "policy" if kind == "queue" else kind


def _normal(name: str) -> str:
    return name.strip().lower().replace("_", "-")


def _is_built_in(maker: type) -> bool:
    return maker.__module__.startswith("mesowatt_framework.")
