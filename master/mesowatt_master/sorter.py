"""Dominant Resource Fairness: it only answers who is next."""

from collections import Counter
from collections.abc import Collection, Iterable

from mesowatt_core.resources import NOTHING, Resources
from mesowatt_master.records import FrameworkRecord


def dominant_share(held: Resources, total: dict[str, int]) -> float:
    return max((amount / total[name] for name, amount in held.named() if total.get(name)), default=0.0)


def next_in_line(
    candidates: Collection[FrameworkRecord], everyone: Iterable[FrameworkRecord], total: Resources
) -> FrameworkRecord:
    """The lowest weighted share among roles, then the lowest share within the role.

    Ties go to whoever has been allocated to fewer times, then by name.
    """
    if len(candidates) == 1:
        return next(iter(candidates))
    totals = dict(total.named())
    held: dict[str, Resources] = {}
    allocations: Counter[str] = Counter()
    for framework in everyone:
        held[framework.role] = held.get(framework.role, NOTHING) + framework.held
        allocations[framework.role] += framework.allocations

    def place(framework: FrameworkRecord) -> tuple[float, int, str, float, int, str]:
        role = framework.role
        role_share = dominant_share(held[role], totals) / framework.info.weight
        own_share = dominant_share(framework.held, totals)
        return role_share, allocations[role], role, own_share, framework.allocations, framework.name

    return min(candidates, key=place)
