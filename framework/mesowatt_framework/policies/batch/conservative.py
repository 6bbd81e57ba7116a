"""Conservative backfilling. It must be shown every pass.

Each waiting job is booked, in the queue's order, at the earliest time that moves no other booking. When more
turns out to be free, each in turn moves to the earliest place that the others leave it, until none moves. So a
job starts no later than it was first booked, unless one joins the queue ahead of it or outlives its estimate.

While some resources are neither on offer nor held by our own jobs, nobody says when they return. Each pass then
books all afresh, once as if they return at once and once as if they never do, and a job must be due in both.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice, repeat
from operator import attrgetter

from mesowatt_core.errors import InputError
from mesowatt_core.jobs import JobSpec
from mesowatt_core.resources import Resources
from mesowatt_core.units import FOREVER_US, SECOND_US
from mesowatt_framework.api.registry import register
from mesowatt_framework.api.view import View
from mesowatt_framework.policies.batch.backlog import backlog_of, remembering
from mesowatt_framework.policies.batch.fcfs import Discipline, first_fit, give_up_if_for_the_cloud
from mesowatt_framework.policies.batch.profile import AgentProfile, Booking, CountedProfile, Profile
from mesowatt_framework.policies.batch.sections import Sections
from mesowatt_framework.policies.batch.timeline import Timeline
from mesowatt_framework.state.host import Host, Slot, is_joint
from mesowatt_framework.state.joint import held_by, plan_of, slots_of
from mesowatt_framework.state.pool import lesser
from mesowatt_framework.state.queue import Entry
from mesowatt_framework.state.reasons import MOST_BLOCKERS, Reason

_start_of = attrgetter("start_us")
_NO_ROOM = Reason("resources", behind="reservation")


class Calendar:
    """The bookings on one profile, in the queue's order."""

    def __init__(self, view: View, profile: Profile) -> None:
        self.profile = profile
        self.bookings: list[Booking] = []
        self._view = view

    def take_over(self, old: list[Booking]) -> None:
        """For bookings that cannot be kept as they are. Each is put off as little as those that start sooner allow."""
        self.profile.refresh(())
        new = {booking: Booking(booking.entry, booking.job) for booking in old}
        for booking in sorted(old, key=_start_of):
            start_us = booking.start_us if booking.start_us < FOREVER_US else 0
            self.profile.book(new[booking], max(start_us, self._view.now_us))
        self.bookings = list(new.values())

    def follow(self, entries: list[Entry]) -> None:
        """Have a booking for each, in that order. Those behind a newcomer are booked again."""
        view, profile = self._view, self.profile
        kept = self.bookings
        if [booking.entry for booking in kept] != entries[: len(kept)]:
            kept, gone = split_off_gone(kept)
            pairs = enumerate(zip(kept, entries, strict=False))
            same = next((at for at, (one, entry) in pairs if one.entry is not entry), len(entries))
            for booking in gone + kept[same:]:
                profile.cancel(booking)
            kept = kept[:same]
        for at, booking in enumerate(kept):
            if booking.job is not booking.entry.job and booking.entry.pending > 1:
                for later in kept[at:]:
                    profile.cancel(later)
                del kept[at:]
        while sum(map(profile.advance, kept)):
            pass
        for entry in entries[len(kept) :]:
            # An entry's jobs start in a fixed order, so each of their bookings must do for the longest.
            kept.append(Booking(entry, view.next_job(entry) if entry.pending == 1 else entry.job))
            profile.book(kept[-1], view.now_us)
        self.bookings = kept

    def due(self, entry: Entry) -> Booking | None:
        now_us = self._view.now_us
        return next((each for each in self.bookings if each.entry is entry and each.start_us == now_us), None)


def split_off_gone(bookings: list[Booking]) -> tuple[list[Booking], list[Booking]]:
    """Those whose jobs still wait, and the rest."""
    seen: Counter[Entry] = Counter()
    kept: list[Booking] = []
    gone: list[Booking] = []
    for booking in bookings:
        seen[booking.entry] += 1
        (kept if seen[booking.entry] <= booking.entry.pending else gone).append(booking)
    return kept, gone


@register("conservative")
class Conservative(Discipline):
    """Conservative backfilling: every waiting job has a reservation, or the first `depth` do."""

    depth: int | None = None

    whole_pool = True
    _makes_room_itself = _keeps_order = True

    def __post_init__(self) -> None:
        if self.depth is not None and self.depth < 1:
            raise InputError("depth must be 1 or more")

    def prepare(self, view: View) -> None:
        self._view = view
        self._timeline = Timeline(view)
        self._sections = Sections(view)
        self._probe = first_fit(self.placement, view)
        self._backlog = backlog_of(view, heeds_estimates=True) if self.depth else None
        self._calendars: list[Calendar] = []
        self._watchers: list[dict[Host, None]] = []
        self._made_for: object = None  # the kind of cluster that the calendars suit
        self._heads: list[Entry] = []
        self._told: dict[Entry, int] = {}  # for --explain
        self._alarm_us = 0

    def schedule(self, view: View) -> None:
        if view.ended:
            self._timeline.note_ends()
        if not view.queue.size:
            self._calendars = []
            return
        self.placement.begin_pass(view)
        self._make_room()
        self._refresh()
        while view.queue.size:
            entries = list(islice(self._waiting(), self.depth))
            for calendar in self._calendars:
                calendar.follow(entries)
            if not (self._start_due() or self._start_unbooked()):
                break
            if self._make_room():
                self._refresh()
        if self._backlog:
            self._backlog.update(view)
        if view.queue.size:
            self._note_heads()
            self._set_alarm()
        else:
            self._calendars = []

    def why_unplaced(self, job: JobSpec, view: View) -> str:
        head = next((entry.job for entry in view.queue), job)
        behind = head is not job and self._probe.place(job, view)
        return f"it waited behind {head.name!r}, for which there never was room" if behind else ""

    def _waiting(self) -> Iterator[Entry]:
        return chain.from_iterable(repeat(entry, entry.pending) for entry in self._view.queue)

    def _make_room(self) -> bool:
        if not self._preemptor:
            return False
        heads = self._first_of_each_section(iter(self._view.queue))
        return sum(map(self._preemptor.make_room, heads)) > 0

    def _refresh(self) -> None:
        view, timeline = self._view, self._timeline
        timeline.catch_up()
        if timeline.withheld:
            cases = enumerate(timeline.cases())
            self._calendars = [Calendar(view, self._by_agent(number, back)) for number, back in cases]
            self._made_for = None
            for calendar in self._calendars:
                calendar.take_over([])
            return
        counted = timeline.all_can_be_counted()
        made_for = (counted, view.pool.version, len(view.pool), timeline.version)
        old = self._calendars[0].bookings if self._calendars and self._made_for else []
        if not (self._calendars and made_for == self._made_for and self._calendars[0].profile.refresh(old)):
            profile = CountedProfile(view, timeline) if counted else self._by_agent(0, {})
            self._calendars, self._made_for = [Calendar(view, profile)], made_for
            self._calendars[0].take_over(split_off_gone(old)[0])

    def _by_agent(self, number: int, returning: dict[Host, Resources]) -> AgentProfile:
        while len(self._watchers) <= number:
            self._watchers.append(self._view.pool.watch())
        return AgentProfile(self._view, self._timeline, self._watchers[number], dict(returning))

    def _start_due(self) -> bool:
        """Returns whether the queue has changed."""
        view, first = self._view, self._calendars[0]
        size = view.queue.size
        for booking in [each for each in first.bookings if each.start_us in (view.now_us, FOREVER_US)]:
            entry = booking.entry
            if booking.start_us == FOREVER_US:
                give_up_if_for_the_cloud(entry, view)
                continue
            due = [booking, *filter(None, (other.due(entry) for other in self._calendars[1:]))]
            if not entry.pending or len(due) < len(self._calendars):
                continue
            is_first = booking is first.bookings[0]
            for calendar, each in zip(self._calendars, due, strict=True):
                calendar.profile.lift(each)
            why = "first in the queue" if is_first else "backfilled, since it delays no earlier job"
            started = self._start(entry, why, due)
            for calendar, each in zip(self._calendars, due, strict=True):
                if started:
                    calendar.bookings.remove(each)
                    calendar.profile.note_used(each)
                else:
                    calendar.profile.restore(each)
            if started and is_first and self._preemptor and not entry.pending:
                break  # the next may need what later jobs would take
        return view.queue.size < size

    def _start_unbooked(self) -> bool:
        view = self._view
        if not self._backlog or view.queue.size <= len(self._calendars[0].bookings):
            return False
        self._backlog.update(view)
        booked = Counter(booking.entry for booking in self._calendars[0].bookings)
        size = view.queue.size
        for entry in self._backlog.search(remembering(self._might_start)):
            while entry.pending > booked[entry] and self._start(
                entry, "backfilled, around the reservations", []
            ):
                pass
        return view.queue.size < size

    def _might_start(self, job: JobSpec) -> bool:
        """A quick test, which errs towards yes."""
        pool = self._view.pool
        if job.cpus * job.units > pool.free_cpus:
            return False
        for_us = self._calendars[0].profile.durations_us(job)[0]
        if isinstance(self._calendars[0].profile, CountedProfile):
            return self._usable(job, for_us, []) is not None
        if job.class_to_duration or is_joint(job):
            return bool(self._probe.place(job, self._view))
        missing = job.units
        for host in pool.candidates(job):
            missing -= host.room(job, (self._usable(job, for_us, [host]) or {}).get(host))
            if missing <= 0:
                return True
        return False

    def _start(self, entry: Entry, why: str, bookings: list[Booking]) -> bool:
        view = self._view
        job = view.next_job(entry)
        if not (slots := self._slots(job, bookings)):
            return False
        view.launch(entry, slots, why=why)
        for calendar in self._calendars:
            calendar.profile.note_launch(job)
        return True

    def _slots(self, job: JobSpec, bookings: list[Booking]) -> list[Slot] | None:
        """Where the placement puts the job, given only what no booking needs while it runs."""
        view, placement = self._view, self.placement
        if job.cpus * job.units > view.pool.free_cpus:
            return None
        durations = self._calendars[0].profile.durations_us(job)
        if self._usable(job, durations[0], []) is None or not (slots := placement.place(job, view)):
            return None
        if self._is_harmless(job, slots, durations):
            return slots
        for for_us in reversed(durations):
            with view.pool.supposing(self._usable(job, for_us, list(view.pool.candidates(job))) or {}):
                plan = plan_of(job, slots, view.pool) if (slots := placement.place(job, view)) else None
            if plan and not is_joint(job) and self._is_harmless(job, slots := slots_of(plan), durations):
                return slots
        for booking in bookings if placement.exhaustive and not is_joint(job) else ():
            if self._is_harmless(job, slots := slots_of(booking.plan), durations):
                return slots
        return None

    def _is_harmless(self, job: JobSpec, slots: list[Slot], durations: list[int]) -> bool:
        if isinstance(self._calendars[0].profile, CountedProfile):
            return True
        held = held_by(plan_of(job, slots, self._view.pool))
        for for_us in durations:
            usable = self._usable(job, for_us, list(held)) or {}
            if all(free.covers(held[host]) for host, free in usable.items()):
                return True
        return False

    def _usable(self, job: JobSpec, for_us: int, hosts: list[Host]) -> dict[Host, Resources] | None:
        usable: dict[Host, Resources] = {}
        for calendar in self._calendars:
            if (less := calendar.profile.usable(job, for_us, hosts)) is None:
                return None
            for host, free in less.items():
                usable[host] = lesser(usable[host], free) if host in usable else free
        return usable

    def _first_of_each_section(self, entries: Iterator[Entry]) -> list[Entry]:
        sections = self._sections
        if sections.named:
            sections.catch_up()
        heads, unheld = [], sections.all
        while unheld and (entry := next(entries, None)):
            if wanted := sections.of(entry.job) & unheld:
                heads.append(entry)
                unheld -= wanted
        return heads

    def _note_heads(self) -> None:
        """A later job that would fit waits for some reservation, which the heads' `behind` tells the trace."""
        view, bookings = self._view, self._calendars[0].bookings
        before, self._heads = self._heads, self._first_of_each_section(each.entry for each in bookings)
        for entry in before:
            if entry not in self._heads:
                view.note_waiting(entry, None)
        for entry in self._heads:
            reason = _NO_ROOM
            if entry.job.cpus * entry.job.units <= view.pool.free_cpus and self._probe.place(entry.job, view):
                start_us = min(each.start_us for each in bookings if each.entry is entry)
                sooner = dict.fromkeys(each.job.name for each in bookings if each.start_us < start_us)
                if sooner:
                    reason = Reason("reservation", "", [*sooner][:MOST_BLOCKERS], behind="reservation")
            view.note_waiting(entry, reason)
        if view.explaining:
            starts = {each.entry: each.start_us for each in sorted(bookings, key=_start_of, reverse=True)}
            for entry in dict.fromkeys(each.entry for each in bookings):
                starts_sooner = self._preemptor and self._preemptor.has_claim(entry)
                if self._told.get(entry) != starts[entry] and not starts_sooner:
                    when = (
                        "never" if starts[entry] == FOREVER_US else f"at {starts[entry] / SECOND_US:.10g} s"
                    )
                    view.explain(f"{entry.next_name} is expected to start {when}")
            self._told = starts

    def _set_alarm(self) -> None:
        """The next booking nearly always begins with an end, which brings a pass anyway."""
        view, releases = self._view, self._timeline.releases
        self._timeline.catch_up()
        next_us = min(map(_start_of, self._calendars[0].bookings))
        if view.now_us + 1 < next_us < FOREVER_US and next_us != self._alarm_us and len(self._calendars) == 1:
            at = bisect_left(releases, (next_us,))
            if at == len(releases) or releases[at][0] != next_us:
                self._alarm_us = next_us
                view.wake_at(next_us)
