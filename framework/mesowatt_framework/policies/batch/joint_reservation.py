"""The reservation for a head that is placed jointly. Its units differ, so room cannot be counted."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import groupby
from operator import attrgetter

from mesowatt_core.jobs import JobSpec
from mesowatt_core.resources import Resources
from mesowatt_core.units import FOREVER_US
from mesowatt_framework.api.view import View
from mesowatt_framework.policies.batch.reservation import Reservation, slot_in
from mesowatt_framework.policies.batch.timeline import Timeline
from mesowatt_framework.state.host import Host, Plan, Slot
from mesowatt_framework.state.joint import arrange, held_by
from mesowatt_framework.state.pool import lesser


class _Outlook:
    """The earliest time at which the head can be arranged, and what each agent has free then."""

    def __init__(
        self,
        parts: list[JobSpec],
        view: View,
        timeline: Timeline,
        returning: Mapping[Host, Resources],
        agents: Collection[Host] | None,
    ) -> None:
        self._agents = agents
        self._parts = parts
        self.free = {host: host.free for host in view.pool}
        self.free |= {host: host.free + more for host, more in returning.items()}
        # For each part, the agents that have had room for a unit, which are few before the shadow.
        self._useful: dict[int, set[Host]] = {id(part): set() for part in parts}
        for host, free in self.free.items():
            if free.cpus or free:
                self._note_room(host)
        self.shadow_us = view.now_us
        self.plan = self.plan_in(self.free)
        for end_us, releases in groupby(timeline.releases, lambda release: max(release[0], view.now_us)):
            if end_us == FOREVER_US or (self.plan and end_us > self.shadow_us):
                break
            grown = False
            for _, _, _, job, numbers in releases:
                for host, task in filter(None, map(job.parts.get, numbers)):
                    if host in self.free:
                        self.free[host] += task.resources
                        grown |= self._note_room(host)
            self.shadow_us = end_us
            if grown:
                self.plan = self.plan_in(self.free)

    def _note_room(self, host: Host) -> bool:
        if self._agents is not None and host not in self._agents:
            return False
        useful = False
        for part in self._parts:
            if host.room(part, self.free[host]):
                self._useful[id(part)].add(host)
                useful = True
        return useful

    def plan_in(self, free: dict[Host, Resources]) -> Plan | None:
        if any(part.one_unit_per_host and len(self._useful[id(part)]) < part.units for part in self._parts):
            return None
        return arrange(self._parts, self._hosts_for, free.__getitem__)

    def _hosts_for(self, part: JobSpec) -> list[Host]:
        return sorted(self._useful[id(part)], key=attrgetter("index"))


class JointReservation(Reservation):
    """`agents` are those that the head may count on; None is all."""

    def __init__(
        self, parts: list[JobSpec], view: View, timeline: Timeline, agents: Collection[Host] | None
    ) -> None:
        super().__init__(view)
        outlooks = (_Outlook(parts, view, timeline, returning, agents) for returning in timeline.cases())
        self._outlooks = [outlook for outlook in outlooks if outlook.plan]
        self.shadow_us = min((outlook.shadow_us for outlook in self._outlooks), default=FOREVER_US)

    def may_admit(self, job: JobSpec, fits: Callable[[JobSpec], bool]) -> bool:
        return fits(job)

    def claim(self, job: JobSpec, slots: Sequence[Slot], trial: bool = False) -> bool:
        holdings = self._holdings(job, slots)
        changes = []
        for outlook in self._outlooks:
            if late := [(host, held) for host, held, end_us in holdings if end_us > outlook.shadow_us]:
                free = dict(outlook.free)
                for host, held in late:
                    free[host] -= held
                in_the_way = any(share.host is host for share in outlook.plan or () for host, _ in late)
                if not (plan := outlook.plan_in(free) if in_the_way else outlook.plan):
                    return False
                changes.append((outlook, free, plan))
        for outlook, free, plan in () if trial else changes:
            outlook.free, outlook.plan = free, plan
        return True

    def spare_slot(self, job: JobSpec, host: Host, most: int, spent: Counter[object]) -> Slot | None:
        """Outside what the head's present plan takes."""
        usable = host.free
        for outlook in self._outlooks:
            kept = held_by([share for share in outlook.plan or () if share.host is host])
            usable = lesser(usable, outlook.free[host] - kept.get(host, host.nothing))
        return slot_in(usable, job, host, most)
