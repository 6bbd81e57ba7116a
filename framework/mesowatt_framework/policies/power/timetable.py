"""A start and hosts for every waiting job, for policies that plan ahead."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cache
from heapq import nsmallest
from math import inf

from mesowatt_core.errors import InputError
from mesowatt_core.jobs import JobSpec
from mesowatt_core.units import FOREVER_US
from mesowatt_framework.api.view import View
from mesowatt_framework.policies.power.arrivals import Arrivals, Pressure
from mesowatt_framework.policies.power.bookings import Booking, Bookings, Opening, Place
from mesowatt_framework.policies.power.search import Choices, Search, by_start
from mesowatt_framework.state.host import RunningJob, is_joint
from mesowatt_framework.state.joint import shape_of, slots_of
from mesowatt_framework.state.pool import fill
from mesowatt_framework.state.queue import Entry
from mesowatt_framework.state.reasons import MOST_BLOCKERS, Reason


def _as_early_as_possible(opening: Opening) -> Iterable[tuple[float, int]]:
    return [(0.0, opening.first_us)]


class Timetable:
    """Make it in `prepare` of a `whole_pool` policy, and call `plan` and then `launch` in each pass.

    `choices(opening)` gives pairs of a cost and a start in the opening, `first_us` among them. `patience_us(job)` is
    how long a job may be kept waiting for a lower cost. `margin` is added to estimates, as a share of them. There are
    `effort` tries at a better plan for each new job, and `depth` jobs are planned; the rest start where they fit.
    A job is known from `notice_us` before it arrives.
    """

    def __init__(
        self,
        view: View,
        choices: Choices = _as_early_as_possible,
        patience_us: Callable[[JobSpec], float] = lambda job: 0,
        *,
        margin: float = 0.0,
        effort: int = 0,
        depth: int = 500,
        notice_us: float = 0,
    ) -> None:
        for name, value, least in (("margin", margin, 0), ("effort", effort, 0), ("depth", depth, 1)):
            if not least <= value <= 1e6:
                raise InputError(f"{name} must be from {least} to 1,000,000, not {value:g}")
        if not notice_us >= 0:
            raise InputError(f"notice is seconds, 0 or more, not {notice_us / 1e6:g}")
        self._view, self._patience_us, self._depth = view, patience_us, depth
        self._bookings = Bookings(view, margin)
        self._search = Search(self._bookings, choices, effort)
        self._arrivals = Arrivals(view, notice_us)
        self._to_come: deque[JobSpec] = deque()
        self._delays = False  # whether any known job may be put off
        self._unplanned: list[Entry] = []
        self._new: list[Booking] = []
        self._pool_version = view.pool.version

    def due_us(self, job: JobSpec) -> int | None:
        """When it must end, for its own deadline and those of the jobs that come after it. Live, a little earlier."""
        due_us = self._bookings.due_us(job)
        return due_us if due_us < FOREVER_US else None

    def sure_speed(self, job: RunningJob) -> float:
        """The speed that it can count on, whatever neighbours it gets and however a budget falls before it is due."""
        return self._bookings.sure_speed(job)

    def pressure(self) -> Pressure:
        """How much room the jobs to come will need, going by the latest."""
        self._learn()
        return self._arrivals.pressure()

    def last_arrival_us(self) -> int:
        """A guess at when the last job arrives, from those that are known. A pass comes when it changes."""
        if (quiet_us := self._arrivals.quiet_us()) and self._view.running:
            self._view.wake_at(quiet_us)
        return self._arrivals.last_us()

    def waiting(self) -> Iterator[tuple[JobSpec, int | None]]:
        """The jobs that have arrived and not started, each with its planned end if it has one."""
        for booking in self._bookings:
            if booking.entry:
                yield booking.job, booking.place.end_us if booking.place else None
        yield from ((entry.job, None) for entry in self._unplanned if entry.pending or entry.held)

    def plan(self, costs_changed: bool = False) -> None:
        """Take in the news, and give each job a place."""
        view, bookings = self._view, self._bookings
        bookings.note_ends()
        for entry in view.queue if view.pool.rules.joint else ():
            if is_joint(entry.job):  # only a launch can arrange its parts, so it is never delayed
                while entry.pending and (slots := fill(entry.job, view.pool)):
                    view.launch(entry, slots, why="its parts all fit")
        self._learn()
        self._list_jobs()
        self._expect_jobs()
        new, self._new = self._new, []
        if not (bookings.of_entry or bookings.expected):
            return
        self._search.update(new, costs_changed)

    def launch(self, why: str = "it is planned for later") -> None:
        """Start the jobs whose time has come, and ask for a pass at the next start. `why` is for jobs put off."""
        view, bookings, now_us = self._view, self._bookings, self._view.now_us
        for entry, some in bookings.of_entry.items():
            some.sort(key=by_start)
            while some and entry.pending and (place := some[0].place) and place.start_us <= now_us:
                self._start(some.pop(0), entry, place)
        self._backfill()
        next_us = FOREVER_US
        first_on = cache(lambda host: nsmallest(MOST_BLOCKERS, bookings.on_host(host), key=by_start))
        for entry, some in bookings.of_entry.items():
            if some and entry.pending:
                place = some[0].place
                next_us = min(next_us, place.start_us if place else FOREVER_US)
                if place and place.by_choice:
                    view.note_waiting(entry, Reason("policy", why))
                else:
                    slots = place and fill(entry.job, view.pool.candidates(entry.job))
                    if place and slots:
                        until_us = now_us + place.way.for_us
                        booked = (
                            each for slot in slots for each in first_on(slot.host) if each.entry is not entry
                        )
                        names = {each.job.name: None for each in booked if by_start(each)[0] < until_us}
                        view.note_waiting(entry, Reason("reservation", blockers=[*names]))
                    else:
                        view.note_waiting(entry, Reason("resources"))
        if next_us < FOREVER_US:
            view.wake_at(next_us)

    def _learn(self) -> None:
        if news := self._arrivals.news():
            self._bookings.learn(news)
            self._delays = self._delays or any(self._patience_us(entry.job) > 0 for entry in news)
            self._to_come += [entry.job for entry in news if self._delays]

    def _start(self, booking: Booking, entry: Entry, place: Place) -> None:
        self._bookings.move(booking, None)
        job = self._view.launch(entry, slots_of(place.plan), why="its planned start has come")
        self._bookings.ends_us[job] = place.end_us

    def _backfill(self) -> None:
        view, bookings = self._view, self._bookings
        shortest_us: dict[Hashable, float] = {}  # by shape, that did not fit
        for entry in self._unplanned:
            job, shape = entry.job, shape_of(entry.job)
            for_us = job.estimate_us or job.duration_us or 0
            while entry.pending and not is_joint(job) and for_us < shortest_us.get(shape, inf):
                if not fill(job, view.pool.candidates(job)):
                    shortest_us[shape] = 0
                    break
                bookings.catch_up()
                booking = bookings.new(entry, view.next_job(entry))
                places = (bookings.place_at(booking, way, view.now_us) for way in booking.ways)
                if entry.pending > len(bookings.of_entry.get(entry, ())) and (
                    place := next(filter(None, places), None)
                ):
                    self._start(booking, entry, place)
                else:
                    shortest_us[shape] = for_us

    def _list_jobs(self) -> None:
        """One booking for each of the most urgent jobs that wait, or that only dependencies hold."""
        view, bookings = self._view, self._bookings
        entries = [*view.queue, *(entry for entry, why in view.held.items() if why.code == "dependency")]
        counts = {entry: entry.next_number + len(entry.again) for entry in entries}
        if sum(counts.values()) > self._depth:
            entries.sort(key=lambda entry: (bookings.due_us(entry.job), entry.arrival))
        same_hosts, self._pool_version = self._pool_version == view.pool.version, view.pool.version
        come: dict[str, list[Booking]] = {}
        for booking in bookings.expected:
            if booking.ready_us <= view.now_us:
                come.setdefault(booking.job.name, []).append(booking)
        bookings.expected = [booking for booking in bookings.expected if booking.ready_us > view.now_us]
        before, bookings.of_entry, self._unplanned, room = bookings.of_entry, {}, [], self._depth
        for entry in entries:
            count = 0 if is_joint(entry.job) else min(counts[entry], room)
            room -= count
            if count < counts[entry]:
                self._unplanned.append(entry)
            if count:
                old = before.get(entry) or come.get(entry.job.name, []) if same_hosts else []
                some = bookings.of_entry[entry] = old[:count]
                del old[:count]
                for booking in some if some and not some[0].entry else ():
                    booking.entry = entry
                    self._new.append(booking)
                while len(some) < count:
                    some.append(
                        bookings.new(entry, view.next_job(entry) if counts[entry] == 1 else entry.job)
                    )
                    some[-1].patience_us = self._patience_us(entry.job)
                    self._new.append(some[-1])
        for entry in view.arrived:
            for booking in bookings.of_entry.get(entry, ()) if entry.job.after else ():
                booking.ready_us = view.now_us
        gone = [booking for some in (*before.values(), *come.values()) for booking in some]
        bookings.gained |= bool(gone)
        for booking in gone:
            bookings.move(booking, None)

    def _expect_jobs(self) -> None:
        bookings, to_come, now_us = self._bookings, self._to_come, self._view.now_us
        while to_come and len(bookings.expected) < self._depth:
            job = to_come.popleft()
            if job.submit_us > now_us and not (is_joint(job) or job.after):
                for _ in range(min(job.count, self._depth)):
                    bookings.expected.append(booking := bookings.new(None, job))
                    booking.patience_us = self._patience_us(job)
                    self._new.append(booking)
