"""A search's objectives and constraints, and which trials they put on the front."""

import math
import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from mesowatt.report.metrics import METRICS
from mesowatt.study.scenarios import metric_named
from mesowatt.study.settings import full_key
from mesowatt_core.errors import InputError

_DIRECTED = re.compile(r"(min|max)(?:imi[sz]e)?[\s:]+(.+)", re.IGNORECASE)
_BOUNDED = re.compile(r"([^<>=≤≥]+)(<=?|>=?|≤|≥|==?)(.+)")
_RELATIVE = re.compile(r"(?:([^*]+)\*)?\s*baseline\s*(?:\*(.+))?", re.IGNORECASE)


class Objective(NamedTuple):
    key: str  # a metric, or a number that is varied
    sign: int  # -1 if more is better


class Constraint(NamedTuple):
    """It must hold on every replicate."""

    text: str
    metric: str
    operator: str
    bound: float
    relative: bool  # the bound is a multiple of the baseline's figure on the same replicate

    def excess(self, value: float, base: float = 1.0) -> float:
        """By what share it is broken; 0 if it holds."""
        bound = self.bound * base
        over = {"<": value - bound, ">": bound - value, "=": abs(value - bound)}[self.operator[0]]
        if over < 0 or (over == 0 and "=" in self.operator):
            return 0.0
        return max(over / (abs(bound) or 1), 1e-9)


def read_objectives(given: Any, numbers: Collection[str]) -> list[Objective]:
    """`numbers` are the varied keys that may be objectives themselves."""
    if isinstance(given, dict):
        given = [f"{direction} {key}" for key, direction in given.items()]
    objectives: list[Objective] = []
    for text in _texts("objectives", given, '["energy_j", "max utilization"]'):
        directed = _DIRECTED.fullmatch(text)
        name = directed[2] if directed else text
        key = full_key(name) if full_key(name) in numbers else metric_named(name, "search for")
        more = directed[1].lower() == "max" if directed else key in METRICS and METRICS[key].more_is_better
        if any(each.key == key for each in objectives):
            raise InputError(f"objectives: {key} is listed twice")
        objectives.append(Objective(key, -1 if more else 1))
    if not objectives:
        raise InputError('it needs objectives, such as objectives = ["energy_j", "makespan_s"]')
    return objectives


def read_constraints(given: Any) -> list[Constraint]:
    return [_constraint(text) for text in _texts("constraints", given, '["max_wait_s <= 3600"]')]


def _constraint(text: str) -> Constraint:
    wrong = InputError(
        f"constraints: write {text!r} like max_wait_s <= 3600, or max_wait_s <= 1.25 * baseline"
    )
    if not (parts := _BOUNDED.fullmatch(text)):
        raise wrong
    relative = _RELATIVE.fullmatch(parts[3].strip())
    try:
        bound = float(relative[1] or 1) * float(relative[2] or 1) if relative else float(parts[3])
    except ValueError:
        raise wrong from None
    if not math.isfinite(bound):
        raise wrong
    operator = {"≤": "<=", "≥": ">="}.get(parts[2], parts[2])
    return Constraint(text, metric_named(parts[1], "constrain"), operator, bound, bool(relative))


def _texts(key: str, given: Any, example: str) -> list[str]:
    texts = [given] if isinstance(given, str) else given
    if not isinstance(texts, list) or not all(isinstance(each, str) for each in texts):
        raise InputError(f"{key}: give a list of texts, such as {example}")
    return [" ".join(each.split()) for each in texts]


def undominated(points: Sequence[Sequence[float]]) -> list[int]:
    """The places of those that no other beats, least first. Less is better, and of equals the first counts."""
    front: list[int] = []
    for at in sorted(range(len(points)), key=lambda at: tuple(points[at])):
        if not any(all(a <= b for a, b in zip(points[other], points[at], strict=True)) for other in front):
            front.append(at)
    return front
