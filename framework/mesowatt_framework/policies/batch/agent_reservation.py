"""A reservation that is judged agent by agent, for every resource and constraint."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from heapq import heappop, heappush

from msgspec.structs import replace

from mesowatt_core.jobs import JobSpec
from mesowatt_core.resources import Resources
from mesowatt_core.units import FOREVER_US
from mesowatt_framework.api.view import View
from mesowatt_framework.placements.base import shares_a_gpu
from mesowatt_framework.policies.batch.reservation import Leeway, Reservation, slot_in
from mesowatt_framework.policies.batch.timeline import Timeline, least_estimate_us
from mesowatt_framework.state.host import Host, Slot
from mesowatt_framework.state.pool import lesser


class Forecast:
    """The earliest time at which the head fits, its shadow, and what each agent has free then.

    No agents are set aside: a later job may take anything, so long as the head still fits somewhere.
    `spare_units` is how many more units than the head has would fit at the shadow.
    """

    def __init__(
        self,
        head: JobSpec,
        view: View,
        timeline: Timeline,
        returning: Mapping[Host, Resources],
        agents: Collection[Host] | None,
    ) -> None:
        self._head = head
        self._agents = agents
        self._free = {host: host.free + more for host, more in returning.items()}  # at the shadow
        self._room = {host: host.room(head, free) for host, free in self._free.items()}
        for host in view.pool.candidates(head):
            if host not in self._room:
                self._free[host], self._room[host] = host.free, host.room(head)
        if agents is not None:
            self._room = {host: room for host, room in self._room.items() if host in agents}
        self.spare_units = sum(self._room.values()) - head.units
        self.shadow_us = view.now_us  # a job that has outlived its estimate is expected to end at once
        for end_us, _, _, job, parts in timeline.releases:
            if end_us > self.shadow_us and (self.spare_units >= 0 or end_us == FOREVER_US):
                break
            self.shadow_us = max(self.shadow_us, end_us)
            for host, task in filter(None, map(job.parts.get, parts)):
                self.settle(host, self.free(host) + task.resources)

    def free(self, host: Host) -> Resources:
        return self._free.get(host, host.free)

    def room(self, host: Host) -> int:
        return self._room.get(host, 0)

    def hosts_with_room(self) -> list[Host]:
        return [host for host, room in self._room.items() if room]

    def settle(self, host: Host, free: Resources) -> None:
        """Record what the agent has free at the shadow."""
        room = host.room(self._head, free) if self._agents is None or host in self._agents else 0
        self.spare_units += room - self.room(host)
        self._free[host], self._room[host] = free, room

    def cost(self, host: Host, taken: Resources) -> int:
        """How many fewer of the head's units fit if this is still held at the shadow."""
        room = self.room(host)
        return room and room - host.room(self._head, self.free(host) - taken)

    def unneeded(self, host: Host, spare_units: int) -> Resources:
        """What the agent has free at the shadow, if the head gives up no more than that many units there."""
        free = self.free(host)
        kept = self.room(host) - spare_units
        if kept <= 0:
            return free
        # The head takes the GPUs that are busy now, where it can, which leaves the idle ones for others.
        share = self._head.gpu_share
        places = sorted(
            (host.free.gpus[device] - (amount - taken), device)
            for device, amount in enumerate(free.gpus if self._head.gpus else ())
            for taken in range(share, min(amount, kept * share) + 1, share)
        )
        devices = tuple([device for _, device in places[: kept * self._head.gpus]])
        return free - host.need(self._head, kept, devices)

    def most_unneeded(self, host: Host, spare_units: int) -> Resources:
        """As `unneeded`, but each GPU has what is left if the head's shares keep off that one where they can."""
        unneeded, share = self.unneeded(host, spare_units), self._head.gpu_share
        kept = self.room(host) - spare_units
        if kept <= 0 or not shares_a_gpu(self._head):
            return unneeded
        gpus = self.free(host).gpus
        spare_shares = sum([amount // share for amount in gpus]) - kept
        left = [amount - share * max(0, amount // share - spare_shares) for amount in gpus]
        return replace(unneeded, gpus=tuple(left))


class AgentReservation(Reservation):
    """`agents` are those that the head may count on; None is all. `with_room` finds where a unit may fit."""

    def __init__(
        self,
        head: JobSpec,
        view: View,
        timeline: Timeline,
        agents: Collection[Host] | None,
        with_room: Callable[[JobSpec], Iterable[Host]],
    ) -> None:
        super().__init__(view)
        self._with_room = with_room
        forecasts = [Forecast(head, view, timeline, returning, agents) for returning in timeline.cases()]
        self._forecasts = [each for each in forecasts if each.spare_units >= 0]  # earliest shadow first
        self._usable: dict[Host, tuple[Resources, Resources]] = {}  # `_measure_usable`, since the last claim
        if self._forecasts:
            self.shadow_us = self._forecasts[0].shadow_us

    def may_admit(self, job: JobSpec, fits: Callable[[JobSpec], bool]) -> bool:
        # `fill_around` is no test for this: being greedy, it may fail where a larger job would not.
        return fits(job) if self._ends_in_time(job) else self._may_outlast(job, self._with_room(job))

    def _ends_in_time(self, job: JobSpec) -> bool:
        """Whether it would end by the shadow on the agent that runs it fastest."""
        estimate_us = job.estimate_us or least_estimate_us(job)
        return self._view.now_us + estimate_us <= self.shadow_us or self.shadow_us == FOREVER_US

    def claim(self, job: JobSpec, slots: Sequence[Slot], trial: bool = False) -> bool:
        holdings = self._holdings(job, slots)
        changes = []
        for forecast in self._forecasts:
            late: dict[Host, Resources] = {}
            for host, held, end_us in holdings:
                if end_us > forecast.shadow_us:
                    late[host] = late[host] + held if host in late else held
            lost = 0
            for host, held in late.items():
                lost += forecast.cost(host, held)
                changes.append((forecast, host, forecast.free(host) - held))
            if lost > forecast.spare_units:
                return False
        if not trial:
            for forecast, host, free in changes:
                forecast.settle(host, free)
            self._usable = {}
        return True

    def spare_slot(self, job: JobSpec, host: Host, most: int, spent: Counter[object]) -> Slot | None:
        unneeded = Forecast.most_unneeded if job.gpus * job.units == 1 else Forecast.unneeded
        (end_us,) = self._latest_ends_us(job, [host])
        outlasted = [forecast for forecast in self._forecasts if end_us > forecast.shadow_us]
        usable = host.free
        for forecast in outlasted:
            usable = lesser(usable, unneeded(forecast, host, forecast.spare_units - spent[forecast]))
        if slot := slot_in(usable, job, host, most):
            for forecast in outlasted:
                spent[forecast] += forecast.cost(host, host.need(job, slot.units, slot.devices))
        return slot

    def _may_outlast(self, job: JobSpec, hosts: Iterable[Host]) -> bool:
        """A quick test, which errs towards yes, for a job that lasts beyond the shadow wherever it runs.

        To take more of an agent than is unneeded costs the head a unit, so only `spare_units` agents give more.
        """
        missing, spare_units = job.units, self._forecasts[0].spare_units
        gains: list[int] = []  # a heap of the greatest
        for host in hosts:
            unneeded, most = self._usable.get(host) or self._measure_usable(host)
            if not (room := host.room(job, most)):
                continue
            if most is not unneeded and (gain := room - host.room(job, unneeded)):
                heappush(gains, gain)
                if len(gains) > spare_units:
                    missing += heappop(gains)
            missing -= room
            if missing <= 0:
                return True
        return False

    def leeways(self) -> Iterable[Leeway]:
        if not self._forecasts:
            return ()
        first = self._forecasts[0]
        leeway = Leeway(self.shadow_us - self._view.now_us, [], [], first.spare_units)
        for host in first.hosts_with_room():
            unneeded, most = self._usable.get(host) or self._measure_usable(host)
            if unneeded != host.free:
                leeway.losses.append((host, host.free, unneeded))
            if most != unneeded:
                leeway.gains.append((host, unneeded, most))
        return (leeway,)

    def _measure_usable(self, host: Host) -> tuple[Resources, Resources]:
        """What a job beyond the shadow could take there: at no cost to the head, and at most."""
        first = self._forecasts[0]
        unneeded = most = host.free
        if first.room(host):
            unneeded = most = lesser(host.free, first.most_unneeded(host, 0))
            if first.spare_units:
                most = lesser(host.free, first.most_unneeded(host, first.spare_units))
        self._usable[host] = (unneeded, most)
        return unneeded, most
