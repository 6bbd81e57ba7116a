"""What will be free at each time to come, if running jobs end as estimated and every booking is kept.

A booking is one waiting job's reservation. A job that has outlived its estimate is expected to end a microsecond
from now, so that only what is on offer counts as free now.
"""

from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import accumulate, chain

from mesowatt_core.jobs import JobSpec
from mesowatt_core.resources import Resources, minus, plus
from mesowatt_core.units import FOREVER_US
from mesowatt_framework.api.view import View
from mesowatt_framework.policies.batch.timeline import Timeline, estimate_on_us
from mesowatt_framework.state.host import Host, Plan, Share
from mesowatt_framework.state.joint import arrange, held_by
from mesowatt_framework.state.pool import lesser
from mesowatt_framework.state.queue import Entry, estimate_us
from mesowatt_framework.state.steps import step_at


class Booking:
    """`start_us` is FOREVER_US while it has no place. `plan` is empty where CPUs are only counted."""

    __slots__ = ("end_us", "entry", "job", "plan", "seen", "start_us")

    def __init__(self, entry: Entry, job: JobSpec) -> None:
        self.entry = entry
        self.job = job
        self.start_us = self.end_us = FOREVER_US
        self.plan: Plan = []
        self.seen = 0  # how many of the profile's gains it has been able to use


class Profile(ABC):
    """Call `refresh` in each pass before anything else."""

    def __init__(self, view: View, timeline: Timeline) -> None:
        self._view = view
        self._timeline = timeline

    @abstractmethod
    def refresh(self, bookings: Sequence[Booking]) -> bool:
        """Take in the present. Returns whether the bookings, which are all that it has, can still be kept."""

    @abstractmethod
    def book(self, booking: Booking, not_before_us: int) -> None:
        """Give a new booking the earliest place."""

    @abstractmethod
    def advance(self, booking: Booking) -> bool:
        """Move it to the earliest place. Returns whether that is earlier."""

    @abstractmethod
    def cancel(self, booking: Booking) -> None: ...

    @abstractmethod
    def lift(self, booking: Booking) -> None:
        """While its job is being placed. `restore` or `note_used` must follow."""

    @abstractmethod
    def restore(self, booking: Booking) -> None: ...

    @abstractmethod
    def note_used(self, booking: Booking) -> None:
        """Its job has started, perhaps elsewhere or for less long."""

    @abstractmethod
    def note_launch(self, job: JobSpec) -> None: ...

    def durations_us(self, job: JobSpec) -> list[int]:
        """What it may take, by which agents it gets, shortest first."""
        return [max(1, estimate_us(job))]

    @abstractmethod
    def usable(self, job: JobSpec, for_us: int, hosts: Iterable[Host]) -> dict[Host, Resources] | None:
        """For those agents where it is less than their offer, what the job may hold from now. None is nowhere."""


class CountedProfile(Profile):
    """For where any free CPU is as good as another."""

    _gains = 1

    def refresh(self, bookings: Sequence[Booking]) -> bool:
        view = self._view
        now_us = view.now_us
        changes = defaultdict(int, {now_us: view.pool.free_cpus, FOREVER_US: 0})
        for release in self._timeline.releases:
            changes[release[0] if release[0] > now_us else now_us + 1] += release[2]
        for booking in bookings:
            if booking.start_us < now_us:
                return False
            cpus = booking.job.cpus * booking.job.units
            changes[booking.start_us] -= cpus
            changes[booking.end_us] += cpus
        self._times = sorted(changes)  # the last is FOREVER_US
        self._free = list(accumulate(map(changes.__getitem__, self._times)))  # from each of the times
        self._gains += bool(view.ended or view.grown)
        return min(self._free) >= 0

    def book(self, booking: Booking, not_before_us: int) -> None:
        booking.seen = self._gains if not_before_us <= self._view.now_us else 0
        self._place(booking, self._earliest_us(booking.job, not_before_us, FOREVER_US))

    def advance(self, booking: Booking) -> bool:
        if booking.seen == self._gains or booking.start_us == self._times[0]:
            return False
        # From its present start it has a place already, so only the time before that need be free.
        start_us = self._earliest_us(booking.job, self._times[0], booking.start_us)
        if moves := start_us < booking.start_us:
            self.cancel(booking)
            self._place(booking, start_us)
        booking.seen = self._gains
        return moves

    def cancel(self, booking: Booking) -> None:
        self.lift(booking)
        self._gains += 1

    def lift(self, booking: Booking) -> None:
        self._add(booking.start_us, booking.end_us, booking.job.cpus * booking.job.units)

    def restore(self, booking: Booking) -> None:
        self._add(booking.start_us, booking.end_us, -booking.job.cpus * booking.job.units)

    def note_used(self, booking: Booking) -> None:
        self._gains += booking.end_us > self._launch_end_us

    def note_launch(self, job: JobSpec) -> None:
        now_us = self._view.now_us
        self._launch_end_us = min(now_us + self.durations_us(job)[0], FOREVER_US)
        self._add(now_us, self._launch_end_us, -job.cpus * job.units)

    def usable(self, job: JobSpec, for_us: int, hosts: Iterable[Host]) -> dict[Host, Resources] | None:
        until = bisect_left(self._times, min(self._view.now_us + for_us, FOREVER_US))
        return {} if min(self._free[:until]) >= job.cpus * job.units else None

    def _earliest_us(self, job: JobSpec, start_us: int, latest_us: int) -> int:
        times, free, cpus, for_us = self._times, self._free, job.cpus * job.units, self.durations_us(job)[0]
        for at in range(bisect_right(times, start_us) - 1, bisect_left(times, latest_us)):
            if free[at] < cpus:
                start_us = times[at + 1]
            elif times[at + 1] - start_us >= for_us:
                break
        return min(start_us, latest_us)

    def _place(self, booking: Booking, start_us: int) -> None:
        job = booking.job
        booking.start_us, booking.end_us = start_us, min(start_us + self.durations_us(job)[0], FOREVER_US)
        self.restore(booking)

    def _add(self, start_us: int, end_us: int, cpus: int) -> None:
        first, free = step_at(self._times, self._free, start_us), self._free
        for at in range(first, step_at(self._times, self._free, end_us)):
            free[at] += cpus


Steps = tuple[list[int], list[Resources]]
"""Rising times, and what an agent has free from each. The first is in the past, and the last is FOREVER_US."""


class AgentProfile(Profile):
    """Bookings on named agents, for every resource and constraint. `returning` is expected back at once."""

    def __init__(
        self, view: View, timeline: Timeline, changed: dict[Host, None], returning: Mapping[Host, Resources]
    ) -> None:
        super().__init__(view, timeline)
        self._returning = returning
        self._changed = changed  # a watcher of the pool
        self._booked: dict[Host, dict[Booking, Resources]] = {}
        self._steps: dict[Host, Steps] = {}  # worked out when they are needed
        # Each time that an agent came to have more free than was thought, with from when it has.
        self._gains: list[tuple[Host, int]] = []
        self._classes = list({host.spec.power_class: host for host in view.pool}.values())
        by_request = view._power.state.in_use
        sleepers = [
            host.spec.wake_time_us for host in view.pool if by_request or host.spec.sleep_after_us is not None
        ]
        self._waking_us = max(sleepers, default=0)

    def refresh(self, bookings: Sequence[Booking]) -> bool:
        view = self._view
        self._gains += [(host, 0) for host in view.grown]
        self._gains += [(host, 0) for job in view.ended for _, hosts in job.runs for host in hosts]
        for end_us, _, _, job, _ in self._timeline.releases:
            if end_us > view.now_us:
                break
            self._changed |= {host: None for _, hosts in job.runs for host in hosts}
        suspects = [host for host in self._changed if self._booked.get(host)]
        self._catch_up()
        return all(booking.start_us >= view.now_us for booking in bookings) and all(
            free.covers(host.nothing) and all(amount >= 0 for _, amount in free.other)
            for host in suspects
            for free in self._steps_of(host)[1]
        )

    def book(self, booking: Booking, not_before_us: int) -> None:
        booking.seen = len(self._gains) if not_before_us <= self._view.now_us else -1
        self._search(booking, not_before_us, self._view.pool.hosts.values())
        self.restore(booking)

    def advance(self, booking: Booking) -> bool:
        now_us, before_us, old = self._view.now_us, booking.start_us, booking.plan
        if booking.seen == len(self._gains) or before_us == now_us:
            return False
        job, hosts = booking.job, self._view.pool.hosts
        some: Collection[Host] = hosts.values()
        from_us = now_us
        if only_gains := booking.seen >= 0 and not (job.parts or job.group):
            # It can start earlier only with the help of an agent that has gained, and only by running into the gain.
            durations = self.durations_us(job)
            gained: dict[Host, int] = {}
            for host, gain_us in self._gains[booking.seen :]:
                if (start_us := gain_us - durations[-1] + 1) < gained.get(
                    host, before_us
                ) and host.name in hosts:
                    gained[host] = max(start_us, now_us)
            if not gained:
                booking.seen = len(self._gains)
                return False
        self.lift(booking)
        if only_gains:
            helpful = [h for h, at in gained.items() if any(self._rooms(h, job, durations[0], at, before_us))]
            some = hosts.values() if helpful and job.units > 1 else helpful
            from_us = min(map(gained.__getitem__, helpful), default=now_us)
        if some:
            self._search(booking, from_us, some)
        self.restore(booking)
        if booking.start_us < before_us:
            self._gains += [(share.host, before_us) for share in old]
        booking.seen = len(self._gains)
        return booking.start_us < before_us

    def cancel(self, booking: Booking) -> None:
        self.lift(booking)
        self.note_used(booking)

    def note_used(self, booking: Booking) -> None:
        self._gains += [(share.host, booking.start_us) for share in booking.plan]

    def note_launch(self, job: JobSpec) -> None:
        self._timeline.catch_up()
        self._catch_up()

    def durations_us(self, job: JobSpec) -> list[int]:
        if (joint := self._view.pool.rules.joint) and (job.parts or job.group):
            return [
                max([self._duration_us(part, host) for part in joint.parts(job) for host in self._classes])
            ]
        return sorted({self._duration_us(job, host) for host in self._classes})

    def usable(self, job: JobSpec, for_us: int, hosts: Iterable[Host]) -> dict[Host, Resources] | None:
        self._catch_up()
        now_us, less = self._view.now_us, {}
        for host in hosts:
            if job.class_to_duration and self._duration_us(job, host) > for_us:
                less[host] = host.nothing
            elif self._booked.get(host) and (least := self._least(host, now_us, for_us)) != host.free:
                less[host] = least
        return less

    def _duration_us(self, job: JobSpec, host: Host) -> int:
        return max(1, estimate_on_us(job, host) + self._waking_us)

    def _search(self, booking: Booking, not_before_us: int, hosts: Collection[Host]) -> None:
        """Changes the booking only if there is an earlier place."""
        self._catch_up()
        job, joint = booking.job, self._view.pool.rules.joint
        parts = joint.parts(job) if joint else [job]
        for for_us in self.durations_us(job):
            rooms: defaultdict[int, list[tuple[Host, int]]] = defaultdict(list)  # their changes, by time
            for host in hosts:
                if not job.class_to_duration or self._duration_us(job, host) <= for_us:
                    for time_us, more in self._rooms(host, parts[0], for_us, not_before_us, booking.start_us):
                        rooms[time_us].append((host, more))
            if len(parts) > 1:  # any change may make room for one of the others
                for time_us in chain.from_iterable(self._steps_of(host)[0] for host in hosts):
                    if not_before_us < time_us < booking.start_us:
                        rooms.setdefault(time_us, [])
            room: Counter[Host] = Counter()
            total = 0
            for time_us in sorted(rooms):
                for host, more in rooms[time_us]:
                    room[host] += more
                    total += more
                if total >= job.units and (plan := self._plan(job, parts, +room, time_us, for_us)):
                    booking.start_us, booking.end_us = time_us, min(time_us + for_us, FOREVER_US)
                    booking.plan = plan
                    break

    def _plan(
        self, job: JobSpec, parts: list[JobSpec], room: Counter[Host], start_us: int, for_us: int
    ) -> Plan | None:
        if job.parts or job.group:  # in the order of their launch
            hosts = list(self._view.pool)
            return arrange(parts, lambda _: hosts, lambda host: self._least(host, start_us, for_us))
        plan, missing = [], job.units
        # Agents that are busy now go first, which leaves the idle ones for jobs that could start at once.
        for host in sorted(room, key=lambda host: (host.free.cpus, host.index)):
            free = self._least(host, start_us, for_us)
            if units := min(host.room(job, free), missing):
                plan.append(Share(job, host, units, host.need(job, units, free=free)))
                if not (missing := missing - units):
                    return plan
        return None

    def _rooms(
        self, host: Host, job: JobSpec, for_us: int, from_us: int, before_us: int
    ) -> Iterator[tuple[int, int]]:
        """As its start moves from the one time to the other: when the agent's room for the job changes, and by what."""
        times, frees = self._steps_of(host)
        first = bisect_right(times, from_us) - 1
        stop = bisect_left(times, min(before_us + for_us, FOREVER_US))
        rooms = [host.room(job, free) for free in frees[first:stop]]
        if not any(rooms):
            return
        starts = [from_us, *times[first + 1 : stop]]
        # Room also shrinks, as the job's end passes the start of a step that has less.
        shrinks = [starts[at] - for_us + 1 for at in range(1, len(rooms)) if rooms[at] < rooms[at - 1]]
        last = 0
        for time_us in sorted({*starts, *shrinks}) if shrinks else starts:
            if time_us >= before_us:
                return
            if time_us >= from_us:
                room = min(rooms[bisect_right(starts, time_us) - 1 : bisect_left(starts, time_us + for_us)])
                if room and job.gpus:  # it must keep the same devices
                    room = host.room(job, self._least(host, time_us, for_us))
                if room != last:
                    yield time_us, room - last
                    last = room

    def _least(self, host: Host, start_us: int, for_us: int) -> Resources:
        times, frees = self._steps_of(host)
        until = bisect_left(times, min(start_us + for_us, FOREVER_US))
        return reduce(lesser, frees[bisect_right(times, start_us) - 1 : until])

    def restore(self, booking: Booking) -> None:
        for host, held in held_by(booking.plan).items():
            self._booked.setdefault(host, {})[booking] = held
            self._change(host, booking, held, minus)

    def lift(self, booking: Booking) -> None:
        for share in booking.plan:
            if (held := self._booked[share.host].pop(booking, None)) is not None:
                self._change(share.host, booking, held, plus)

    def _change(
        self, host: Host, booking: Booking, held: Resources, how: Callable[[Resources, Resources], Resources]
    ) -> None:
        if (steps := self._steps.get(host)) is None:
            return
        times, frees = steps
        if booking.end_us >= FOREVER_US or held.other:
            del self._steps[host]
            return
        for time_us in (booking.start_us, booking.end_us):
            if times[at := bisect_left(times, time_us)] != time_us:
                times.insert(at, time_us)
                frees.insert(at, frees[at - 1])
        first, last = bisect_left(times, booking.start_us), bisect_left(times, booking.end_us)
        frees[first:last] = [how(free, held) for free in frees[first:last]]
        for at in (last, first):
            if frees[at] == frees[at - 1]:
                del times[at], frees[at]

    def _catch_up(self) -> None:
        for host in self._changed:
            self._steps.pop(host, None)
        self._changed.clear()

    def _steps_of(self, host: Host) -> Steps:
        if (steps := self._steps.get(host)) is None:
            soon_us = self._view.now_us + 1
            changes = [(soon_us, True, self._returning[host])] if host in self._returning else []
            for job in host.jobs.values():
                part = job.part_on(host)
                end_us = max(self._timeline.end_us(job, part), soon_us)
                changes.append((end_us, True, job.parts[part][1].resources))
            for booking, held in self._booked.get(host, {}).items():
                changes += ((booking.start_us, False, held), (booking.end_us, True, held))
            changes.sort(key=lambda change: change[0])
            free = host.free
            by_time = {-1: free}
            for time_us, frees, amount in changes:
                free = by_time[time_us] = plus(free, amount) if frees else minus(free, amount)
            by_time[FOREVER_US] = free
            steps = self._steps[host] = (list(by_time), list(by_time.values()))
        return steps
