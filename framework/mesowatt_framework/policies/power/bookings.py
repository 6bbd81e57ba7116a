"""A place in the future for each waiting job, kept true to what really runs."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from graphlib import TopologicalSorter
from math import ceil
from typing import NamedTuple

from mesowatt_core.jobs import JobSpec
from mesowatt_core.units import FOREVER_US, SECOND_US
from mesowatt_framework.api.view import View
from mesowatt_framework.policies.batch.timeline import (
    estimate_on_us,
    estimated_work_left_us,
)
from mesowatt_framework.policies.power.capacity import Capacity, possible_starts, tightest_plan
from mesowatt_framework.policies.power.model import (
    STEADY,
    Profile,
    budget_shares,
    profile_of,
    sure_speed,
    unit_watts,
)
from mesowatt_framework.state.host import Host, Plan, RunningJob
from mesowatt_framework.state.joint import shape_of
from mesowatt_framework.state.queue import Entry, estimate_us

_LIVE_MARGIN = 0.02  # of the time from a job's arrival to its deadline, for the delays of real messages,
_LIVE_MARGIN_US = 2 * SECOND_US  # and this much more


class Opening(NamedTuple):
    """A job may start from `first_us` to `last_us`, and would then draw up to `watts` above idle for `for_us`."""

    first_us: int
    last_us: int
    for_us: int
    watts: int
    phases: Profile = STEADY


class Way(NamedTuple):
    """Hosts on which a job takes no longer than `for_us`."""

    for_us: int
    watts: int
    hosts: list[Host]
    phases: Profile = STEADY

    def opening(self, first_us: int, last_us: int) -> Opening:
        return Opening(first_us, last_us, self.for_us, self.watts, self.phases)


class Place(NamedTuple):
    start_us: int
    end_us: int
    way: Way
    plan: Plan
    cost: float = 0.0
    by_choice: bool = False  # it could have been earlier


class Booking:
    """One job. It has no entry until it arrives, and no place if nothing that will be free can hold it."""

    def __init__(self, entry: Entry | None, job: JobSpec, ways: list[Way], due_us: int, level: int) -> None:
        self.entry, self.job, self.ways, self.due_us = entry, job, ways, due_us
        self.level = level  # above those of the jobs that it comes after
        self.shape = shape_of(job)
        self.ready_us = job.submit_us
        self.patience_us = 0.0
        self.place: Place | None = None


class Bookings:
    """What other frameworks hold, and what is away, is not counted on until it is offered."""

    def __init__(self, view: View, margin: float) -> None:
        self.view = view
        self.of_entry: dict[Entry, list[Booking]] = {}
        self.expected: list[Booking] = []
        self.ends_us: dict[RunningJob, int] = {}
        self.gained = False  # more will be free than when the places were chosen
        self.entries = {entry.job.name: entry for entry in view.queue.entries}
        self.children: dict[str, list[Entry]] = {}
        variation = view._job_table.variation
        spread = (
            variation.args[0] if isinstance(variation, partial) else 0.0
        )  # of --variation; no job's own draw
        self._margin = margin + (1 + spread) ** 3 - 1 if spread else margin
        self._overrun = 0.0  # the largest share by which a job has outlasted its estimate
        self._capacity: dict[Host, Capacity] = {}
        self._bases: dict[Host, tuple[object, ...]] = {}  # what each capacity was worked out from
        self._own_cpus: dict[Host, int] = {}  # on offer, or held by this framework
        self._on_host: dict[Host, dict[Booking, None]] = {}
        self._entry_ends_us: dict[str, int] = {}
        self._levels: dict[str, int] = {}
        self._for_children_us: dict[str, int] = {}

    def __iter__(self) -> Iterator[Booking]:
        for some in self.of_entry.values():
            yield from some
        yield from self.expected

    # Jobs

    def due_us(self, job: JobSpec) -> int:
        due_us = FOREVER_US if job.deadline_us is None else job.deadline_us
        due_us = min(due_us, self._for_children_us.get(job.name, FOREVER_US))
        told = self.view._power.told
        if told.live_run and due_us < FOREVER_US:
            due_us -= _LIVE_MARGIN_US + round(_LIVE_MARGIN * max(0, due_us - job.submit_us))
        return due_us

    def sure_speed(self, job: RunningJob) -> float:
        spec = job.entry.job
        shares = budget_shares(self.view, self.due_us(spec))
        hosts = [host for _, some in job.runs for host in some]
        return min((sure_speed(spec, host, shares.get(host, 1.0)) for host in hosts), default=1.0)

    def new(self, entry: Entry | None, job: JobSpec) -> Booking:
        due_us = self.due_us(job)
        shares, ways = budget_shares(self.view, due_us), {}
        kinds: dict[tuple[int, int], list[Host]] = {}
        for host in self.view.pool:
            if not host.spec.instance_type and host.room(job, host.total):
                alike = (host.like, host._others_cap)
                if alike not in ways:
                    ways[alike] = self._way_on(job, host, shares.get(host, 1.0))
                kinds.setdefault(ways[alike], []).append(host)
        found, so_far, phases = list[Way](), list[Host](), profile_of(job)
        for (for_us, watts), hosts in sorted(kinds.items()):
            so_far = so_far + hosts if job.units > 1 else hosts
            found.append(Way(for_us, watts, so_far, phases))
        return Booking(entry, job, found, due_us, self._levels.get(job.name, 0))

    def _way_on(self, job: JobSpec, host: Host, budget_share: float) -> tuple[int, int]:
        for_us = estimate_on_us(job, host) * (1 + self._margin) / sure_speed(job, host, budget_share)
        if host.asleep or host.spec.sleep_after_us is not None:
            for_us += host.spec.wake_time_us
        watts = unit_watts(job, host) if host.spec.watts is not None else job.watts or job.cpus
        return min(max(1, ceil(for_us)), FOREVER_US), watts * job.units

    def caution_us(self, way: Way) -> int:
        """How long before its due time a job should end, if it can, since estimates have been too short."""
        return round(way.for_us * max(0.0, self._overrun - self._margin))

    def learn(self, news: Iterable[Entry]) -> None:
        """Take in what newly known jobs come after. A parent may then have to end sooner."""
        tied = [entry for entry in news if entry.job.after]
        after, todo = {}, [entry.job.name for entry in tied]
        for entry in tied:
            for parent in entry.job.after:
                self.children.setdefault(parent, []).append(entry)
        while todo:
            if (name := todo.pop()) not in after:
                after[name] = self.entries[name].job.after
                todo += after[name]
        order = [self.entries[name].job for name in TopologicalSorter(after).static_order()]
        for job in order:
            self._levels[job.name] = max((self._levels[name] + 1 for name in job.after), default=0)
        needs = self._for_children_us
        for job in reversed(order):
            own_us = FOREVER_US if job.deadline_us is None else job.deadline_us
            if (due_us := min(own_us, needs.get(job.name, FOREVER_US))) < FOREVER_US:
                start_us = due_us - ceil(estimate_us(job) * (1 + self._margin)) - job.think_us
                needs |= {parent: min(start_us, needs.get(parent, FOREVER_US)) for parent in job.after}
        for booking in self if tied else ():
            booking.due_us = self.due_us(booking.job)

    def ready_us(self, booking: Booking) -> int:
        """When it has arrived and the jobs that it comes after will have ended. FOREVER_US if nobody knows."""
        entry, ready_us = booking.entry, booking.ready_us
        if entry is None or not entry.held:
            return ready_us
        if until_us := self.view.held[entry].until_us:
            return ceil(until_us)
        for name in booking.job.after:
            parent = self.entries[name]
            ends_us = [each.place.end_us for each in self.of_entry.get(parent, ()) if each.place]
            if len(ends_us) < parent.next_number + len(parent.again):
                return FOREVER_US
            last_us = max([self._entry_ends_us.get(name, 0), *ends_us])
            ready_us = max(ready_us, last_us + booking.job.think_us)
        return min(ready_us, FOREVER_US)

    # Places

    def starts(self, booking: Booking, way: Way, from_us: int) -> Iterator[tuple[int, int]]:
        return possible_starts(booking.job, booking.shape, self._capacities(way), from_us, way.for_us)

    def place_at(self, booking: Booking, way: Way, start_us: int) -> Place | None:
        end_us = min(start_us + way.for_us, FOREVER_US)
        plan = tightest_plan(booking.job, self._capacities(way), start_us, end_us)
        return Place(start_us, end_us, way, plan) if plan else None

    def on_host(self, host: Host) -> Iterable[Booking]:
        return self._on_host.get(host, ())

    def free_cpus(self) -> list[tuple[list[int], list[int]]]:
        return [capacity.free_cpus() for capacity in self._capacity.values()]

    def outlook(self, host: Host) -> Hashable:
        """Equal for hosts of one kind that will have the same free."""
        capacity = self._capacity.get(host)
        return (host.like, capacity and capacity.steps())

    def is_free(self, place: Place) -> bool:
        return all(
            host in self._capacity and self._capacity[host].least(place.start_us, place.end_us).covers(need)
            for _, host, _, need in place.plan
        )

    def move(self, booking: Booking, place: Place | None) -> None:
        for each, take in ((booking.place, False), (place, True)):
            for _, host, _, need in each.plan if each else ():
                assert each
                if capacity := self._capacity.get(host):
                    capacity.change(each.start_us, each.end_us, need, take)
                if take:
                    self._on_host.setdefault(host, {})[booking] = None
                else:
                    del self._on_host[host][booking]
        booking.place = place

    def _capacities(self, way: Way) -> Sequence[Capacity]:
        return [self._capacity[host] for host in way.hosts if host in self._capacity]

    # The present

    def note_ends(self) -> None:
        for job in self.view.ended:
            self.gained |= self.ends_us.pop(job, 0) > self.view.now_us
            estimate = max([estimate_on_us(job.entry.job, hosts[0]) for _, hosts in job.runs], default=0)
            if estimate and not job.remaining_us:
                self._overrun = max(
                    self._overrun, max(task.duration_us for task, _ in job.runs) / estimate - 1
                )

    def catch_up(self) -> bool:
        """Take in the offers and the running jobs. Returns whether every place can still be kept."""
        view, before = self.view, self.ends_us
        self.ends_us = {job: self._end_us(job) for job in view.running.values()}
        self._entry_ends_us = {}
        for job, end_us in self.ends_us.items():
            self.gained |= end_us < before.get(job, 0)
            name = job.entry.job.name
            self._entry_ends_us[name] = max(end_us, self._entry_ends_us.get(name, 0))
        holds = True
        for host in [host for host in self._capacity if view.pool.hosts.get(host.name) is not host]:
            del self._capacity[host]
            holds = False
        for host in view.pool:
            ends = [(self.ends_us[j], j.parts[j.part_on(host)][1].resources) for j in host.jobs.values()]
            if self._bases.get(host) != (base := (host.free, ends)):
                own_cpus = host.free.cpus + sum(held.cpus for _, held in ends)
                self.gained |= own_cpus > self._own_cpus.get(host, 0)
                self._bases[host], self._own_cpus[host] = base, own_cpus
                capacity = self._capacity[host] = Capacity(host, ends)
                for place in filter(None, (booking.place for booking in self._on_host.get(host, ()))):
                    need = next(share.need for share in place.plan if share.host is host)
                    capacity.change(place.start_us, place.end_us, need, take=True)
                holds &= not capacity.is_overbooked()
        return holds and all(
            each.place.start_us >= max(view.now_us, self.ready_us(each)) for each in self if each.place
        )

    def _end_us(self, job: RunningJob) -> int:
        """With the policy's own caps lifted. A job that has outlived its estimate gets as long again as its delay."""
        now_us, left_us = self.view.now_us, estimated_work_left_us(job)
        if left_us <= 0:
            done_at_us = job.launched_us + estimate_us(job.entry.job)
            return now_us + max(SECOND_US, now_us - done_at_us)
        hosts = [host for _, some in job.runs for host in some]
        speed = job.speed if job.speed and all(host.own_cap == 1 for host in hosts) else self.sure_speed(job)
        start_us = max([now_us, *(host.ready_us for host in hosts)])
        return min(start_us + ceil(left_us / speed), FOREVER_US)

    def with_descendants(self, bookings: Iterable[Booking]) -> list[Booking]:
        found = list(bookings)
        seen = set(found)
        for booking in found if self.children else ():
            for child in self.children.get(booking.job.name, ()) if booking.entry else ():
                found += [each for each in self.of_entry.get(child, ()) if each not in seen]
                seen.update(self.of_entry.get(child, ()))
        return found


Key = Callable[[Booking], tuple[float, ...]]
