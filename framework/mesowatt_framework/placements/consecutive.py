"""Slurm's choice of nodes. It works on masks: integers with a bit for each `Host.index`."""

import re
from collections.abc import Iterable
from math import inf

from mesowatt_core.jobs import JobSpec
from mesowatt_framework.api.policy import Placement
from mesowatt_framework.api.registry import register
from mesowatt_framework.api.view import View
from mesowatt_framework.state.host import Host

_RUN = re.compile("1+")


@register("consecutive")
class Consecutive(Placement):
    """Slurm's: the shortest run of neighbouring agents that is enough, or else the longest runs."""

    exhaustive = True

    def rank(self, job: JobSpec, view: View) -> Iterable[Host]:
        rooms = {host: room for host in view.pool.candidates(job) if (room := host.room(job))}
        if not rooms:
            return ()
        mask = sum(1 << host.index for host in rooms)
        best = choose(mask, -(-job.units // max(rooms.values())), by_weight(rooms))
        return sorted(rooms, key=lambda host: not best >> host.index & 1)


def by_weight(hosts: Iterable[Host]) -> list[int]:
    """The hosts of each Weight, lightest first."""
    masks: dict[int, int] = {}
    for host in hosts:
        text = host.spec.attributes.get("weight", "")
        weight = int(text) if text.isdecimal() and len(text) < 19 else 1
        masks[weight] = masks.get(weight, 0) | 1 << host.index
    return [masks[weight] for weight in sorted(masks)]


def choose(mask: int, count: int, weights: list[int]) -> int:
    """That many of the nodes, or all if there are no more."""
    chosen = 0
    for level in weights:
        level &= mask
        if level.bit_count() > count:
            return chosen | _in_runs(level, count)
        chosen, count = chosen | level, count - level.bit_count()
        if not count:
            break
    return chosen


def _in_runs(mask: int, count: int) -> int:
    chosen = 0
    if not (starts := _starts(mask, count)):
        lengths = sorted(map(len, f"{mask:b}".replace("0", " ").split()))
        while lengths[-1] < count:
            count -= (length := lengths.pop())
        # The runs that were taken whole are all the longer ones, and the first few of that length.
        longer = _starts(mask, length + 1)
        chosen = (mask + longer ^ mask) & mask
        equal = _starts(mask ^ chosen, length)
        for _ in range(equal.bit_count() - lengths.count(length)):
            first = equal & -equal
            chosen, equal = chosen | (first << length) - first, equal ^ first
        mask ^= chosen
        starts = _starts(mask, count)
    if exact := starts ^ starts & mask >> count:
        starts = exact & -exact
    elif starts.bit_count() > 1:
        # Adding a run's first bit carries to just past its last.
        gaps, others, shortest = mask + starts & ~mask, starts, inf
        while others:
            first, gap = others.bit_length(), gaps.bit_length()
            others, gaps = others ^ 1 << first - 1, gaps ^ 1 << gap - 1
            if gap - first <= shortest:
                starts, shortest = 1 << first - 1, gap - first
    return chosen | (starts << count) - starts


def _starts(mask: int, length: int) -> int:
    """The first node of each run that is at least that long."""
    found, known = mask, 1
    while known < length and found:
        step = known if 2 * known <= length else length - known
        found &= found >> step
        known += step
    return found ^ found & mask << 1


def hosts_in(mask: int, by_index: list[Host]) -> list[Host]:
    if mask.bit_count() == 1:
        return [by_index[mask.bit_length() - 1]]
    hosts: list[Host] = []
    for run in _RUN.finditer(f"{mask:b}"[::-1]):
        hosts += by_index[run.start() : run.end()]
    return hosts
