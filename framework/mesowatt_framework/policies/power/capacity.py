"""What each host will have free at each time to come, and where a job fits in that."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import reduce

from mesowatt_core.jobs import JobSpec
from mesowatt_core.resources import Resources, minus, plus
from mesowatt_core.units import FOREVER_US
from mesowatt_framework.state.host import Host, Plan, Share
from mesowatt_framework.state.pool import lesser
from mesowatt_framework.state.steps import step_at


class Capacity:
    """One host's. The first time is in the past, and the last is FOREVER_US."""

    def __init__(self, host: Host, releases: Iterable[tuple[int, Resources]]) -> None:
        self.host = host
        self._times, self._free = [-1, FOREVER_US], [host.free, host.free]
        self._gaps: dict[Hashable, list[tuple[int, int, int]]] = {}
        for time_us, held in releases:
            self.change(time_us, FOREVER_US, held, take=False)

    def change(self, start_us: int, end_us: int, amount: Resources, take: bool) -> None:
        if start_us >= end_us:
            return
        times, free, apply = self._times, self._free, minus if take else plus
        first, stop = step_at(self._times, self._free, start_us), step_at(self._times, self._free, end_us)
        for at in range(first, stop):
            free[at] = apply(free[at], amount)
        for at in (stop, first):
            if times[at] != FOREVER_US and free[at] == free[at - 1]:
                del times[at], free[at]
        self._gaps.clear()

    def is_overbooked(self) -> bool:
        nothing = self.host.nothing
        return not all(free.covers(nothing) and all(n >= 0 for _, n in free.other) for free in self._free)

    def least(self, start_us: int, end_us: int) -> Resources:
        during = self._free[bisect_right(self._times, start_us) - 1 : bisect_left(self._times, end_us)]
        return reduce(_lesser, during)

    def steps(self) -> Hashable:
        return tuple(zip(self._times, self._free, strict=True))

    def free_cpus(self) -> tuple[list[int], list[int]]:
        return self._times, [free.cpus for free in self._free]

    def gaps(self, job: JobSpec, shape: Hashable) -> list[tuple[int, int, int]]:
        """Longest spans with a number of units. The room throughout a time is the sum of those that cover it."""
        if (gaps := self._gaps.get(shape)) is None:
            gaps = self._gaps[shape] = []
            rising, room_in = [(-1, 0)], self.host.room  # since when there has been each amount of room
            for time_us, free in zip(self._times, self._free, strict=True):
                room, since_us = room_in(job, free) if time_us < FOREVER_US else 0, time_us
                while rising[-1][1] > room:
                    since_us, level = rising.pop()
                    gaps.append((since_us, time_us, level - max(room, rising[-1][1])))
                if room > rising[-1][1]:
                    rising.append((since_us, room))
        return gaps


def _lesser(one: Resources, other: Resources) -> Resources:
    return one if other.covers(one) else other if one.covers(other) else lesser(one, other)


def possible_starts(
    job: JobSpec, shape: Hashable, hosts: Sequence[Capacity], from_us: int, for_us: int
) -> Iterator[tuple[int, int]]:
    """The first and last start of each stretch in which all of the job's units have room for that long."""
    changes: defaultdict[int, int] = defaultdict(int)
    for host in hosts:
        for first_us, end_us, units in host.gaps(job, shape):
            first_us = first_us if first_us > from_us else from_us
            stop_us = end_us - for_us + 1 if end_us < FOREVER_US else FOREVER_US
            if first_us < stop_us:
                changes[first_us] += units
                changes[stop_us] -= units
    room = since_us = 0
    for time_us in sorted(changes):
        fitted, room = room >= job.units, room + changes[time_us]
        if not fitted:
            since_us = time_us
        elif room < job.units:
            yield since_us, time_us - 1


def tightest_plan(job: JobSpec, hosts: Sequence[Capacity], start_us: int, end_us: int) -> Plan:
    """On the hosts that are fullest then. Empty if there is no room, as when the GPUs that are free change."""
    frees = [(each.host, each.least(start_us, end_us)) for each in hosts]
    frees.sort(key=lambda pair: (sum(pair[1].gpus), pair[1].cpus, pair[0].asleep))
    plan, missing = [], job.units
    for host, free in frees:
        if units := min(host.room(job, free), missing):
            plan.append(Share(job, host, units, host.need(job, units, free=free)))
            if not (missing := missing - units):
                return plan
    return []
