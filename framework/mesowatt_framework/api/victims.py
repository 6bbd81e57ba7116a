"""Chooses the running jobs to stop so that a waiting one fits.

It goes no higher in priority than it must. Of what it may then take, it takes few jobs, and of equally few those
that lose least work. No victim could be spared, but for a wide job a smaller set may exist.
"""

from collections.abc import Callable, Iterable, Mapping
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from mesowatt_core.jobs import JobSpec
from mesowatt_core.resources import Resources
from mesowatt_framework.state.host import Host, RunningJob


class Victim(NamedTuple):
    """A running job, or all of a group."""

    jobs: list[RunningJob]
    level: int  # 0 for the lowest priority that runs
    held: dict[Host, Resources]
    cpus: int
    lost: int  # CPUs times the time since its last checkpoint


def victim_of(jobs: list[RunningJob], level: int, now_us: int) -> Victim:
    held: dict[Host, Resources] = {}
    lost = 0
    for job in jobs:
        ran_us, every_us = now_us - job.launched_us, job.entry.job.checkpoint_us
        unsaved_us = ran_us if every_us is None else every_us and ran_us % every_us
        for task, hosts in job.runs:
            lost += task.resources.cpus * len(hosts) * unsaved_us
            for host in hosts:
                held[host] = held[host] + task.resources if host in held else task.resources
    return Victim(jobs, level, held, sum([each.cpus for each in held.values()]), lost)


class Room:
    """What the agents would have free without some victims. `test` is asked if counting units will not do."""

    def __init__(
        self,
        job: JobSpec,
        free: Mapping[Host, Resources],
        may_use: Callable[[Host], bool],
        test: Callable[[dict[Host, Resources]], object] | None = None,
    ) -> None:
        self.free = dict(free)
        self.by_agent = job.units == 1 and test is None
        self._job = job
        self._may_use = may_use
        self._test = test
        self._units = {host: self._room_on(host) for host in free}
        self._total = sum(self._units.values())

    @property
    def fits(self) -> bool:
        return self._total >= self._job.units and (self._test is None or bool(self._test(self.free)))

    def with_room(self) -> list[Host]:
        return [host for host, units in self._units.items() if units]

    def stop(self, victims: Iterable[Victim]) -> None:
        for victim in victims:
            for host, held in victim.held.items():
                self._set(host, self.free.get(host, host.free) + held)

    def spare(self, victims: Iterable[Victim]) -> None:
        for victim in victims:
            for host, held in victim.held.items():
                self._set(host, self.free[host] - held)

    def _set(self, host: Host, free: Resources) -> None:
        self.free[host] = free
        units = self._room_on(host)
        self._total += units - self._units.get(host, 0)
        self._units[host] = units

    def _room_on(self, host: Host) -> int:
        return max(0, host.room(self._job, self.free[host])) if self._may_use(host) else 0


def choose_victims(room: Room, candidates: Iterable[Victim]) -> list[Victim] | None:
    """The candidates come by rising level. The room is left as it is without those that are returned."""
    if room.fits:
        return []
    allowed: list[Victim] = []
    for _, equals in groupby(candidates, attrgetter("level")):
        allowed += (more := list(equals))
        room.stop(more)
        if room.fits:
            break
    else:
        return None
    sets = [allowed]
    if room.by_agent:
        on: dict[Host, list[Victim]] = {host: [] for host in room.with_room()}
        for victim in allowed:
            for host in victim.held.keys() & on.keys():
                on[host].append(victim)
        sets = [on[host] for host in sorted(on, key=attrgetter("index"))]
    room.spare(allowed)
    alone = ([victim] for victim in sorted(allowed, key=lambda one: _cost([one])) if _will_do(room, victim))
    chosen = next(alone, None) or min((_needed_of(room, some) for some in sets), key=_cost)
    room.stop(chosen)
    return chosen


def _will_do(room: Room, victim: Victim) -> bool:
    room.stop([victim])
    fits = room.fits
    room.spare([victim])
    return fits


def _needed_of(room: Room, victims: list[Victim]) -> list[Victim]:
    """Spares each that it can: the higher priorities first, then the smaller, then those with more to lose."""
    room.stop(victims)
    needed = []
    for victim in sorted(victims, key=lambda one: (-one.level, one.cpus, -one.lost)):
        room.spare([victim])
        if not room.fits:
            room.stop([victim])
            needed.append(victim)
    room.spare(needed)
    return needed


def _cost(victims: list[Victim]) -> tuple[int, ...]:
    return tuple(
        map(sum, zip(*[(len(one.jobs), one.level, one.lost, one.cpus) for one in victims], strict=True))
    )
