"""Plans a start and hosts for every waiting job, so that deadlines are met and a policy's cost is low.

A new job takes its best place among the others. The plan is then improved by taking a few jobs out and putting them
back in another order, and now and then made afresh; a change is kept only if it is better. Better means, in
this order: fewer deadlines missed, less lateness, less waiting beyond the policy's patience, a lower cost, and earlier
starts.
"""

from collections.abc import Callable, Iterable, Sequence
from math import fsum, inf
from random import Random

from mesowatt_core.units import FOREVER_US
from mesowatt_framework.policies.power.bookings import Booking, Bookings, Key, Opening, Place, Way
from mesowatt_framework.policies.power.exhaustive import place_in_time

Choices = Callable[[Opening], Iterable[tuple[float, int]]]
Score = tuple[float, ...]
_MOST_MOVED = 6  # in one try
_STALE = 0.15  # the share of a plan's jobs that are new before it is made afresh
_SOLVES = 12  # of the relaxation, while its jobs are given places
_MOST_EXHAUSTED = 12  # the most urgent jobs, of which every order is tried
_MOST_REPAIRS = 300  # tries in one pass, for deadlines that the plan newly misses


class Search:
    def __init__(self, bookings: Bookings, choices: Choices, effort: int) -> None:
        self._bookings, self._view, self._choices, self._effort = bookings, bookings.view, choices, effort
        self._random = Random(bookings.view.random.random())
        self._news = 0  # jobs since the plan was last made afresh
        self._missed = 0  # deadlines, by the last plan

    def update(self, new: Sequence[Booking], costs_changed: bool) -> None:
        view, bookings = self._view, self._bookings
        if not bookings.catch_up():
            self._postpone()
        everyone = list(bookings)
        if costs_changed:
            for booking in everyone:
                booking.place = booking.place and self._priced(booking.place)
        if costs_changed or (bookings.gained and (view.grown or view.ended)):
            bookings.gained = False
            self._move_each([each for each in everyone if each.place and (each.entry or costs_changed)])
        for booking in sorted((booking for booking in everyone if not booking.place), key=_by_due):
            bookings.move(booking, self._best_place(booking))
        if len(self._late()) > self._missed:
            self._repair(everyone)
        flexible = [booking for booking in everyone if booking.place and booking.patience_us > 0]
        if len(flexible) > 1 and self._effort:
            self._news += len(everyone) if costs_changed else len(new)
            if self._news >= _STALE * len(everyone):
                self._news = 0
                self._share_out(everyone)
            for _ in range(self._effort * len(new)):
                self._try_around(self._random.choice(flexible), everyone)
        self._missed = len(self._late())

    # One job

    def _best_place(self, booking: Booking, by_us: float = inf, from_us: int = 0) -> Place | None:
        """`by_us` is the latest start that it may be put off to."""
        bookings = self._bookings
        ready_us = bookings.ready_us(booking)
        from_us = max(from_us, ready_us, self._view.now_us)
        found, earliest_us = [], FOREVER_US
        for number, way in enumerate(booking.ways):
            latest_us = int(min(self._latest_us(booking, way, ready_us), by_us))
            for nth, (first_us, last_us) in enumerate(bookings.starts(booking, way, from_us)):
                if nth and first_us > latest_us:
                    break
                earliest_us = min(earliest_us, first_us)
                opening = way.opening(first_us, max(first_us, min(last_us, latest_us)))
                cost, start_us = min(self._choices(opening))
                found.append((_score(booking, ready_us, start_us, way, cost), number, start_us, cost))
        for _, number, start_us, cost in sorted(found):
            if place := bookings.place_at(booking, booking.ways[number], start_us):
                return place._replace(cost=cost, by_choice=start_us > earliest_us)
        return None

    def _latest_us(self, booking: Booking, way: Way, ready_us: int) -> int:
        latest_us = booking.due_us - way.for_us - self._bookings.caution_us(way)
        return int(min(latest_us, ready_us + booking.patience_us))

    def _priced(self, place: Place) -> Place:
        opening = place.way.opening(place.start_us, place.start_us)
        return place._replace(cost=min(self._choices(opening))[0])

    # Several

    def _postpone(self) -> None:
        """Something has taken longer than planned. Jobs keep their order, and start as little later as they can."""
        bookings, now_us = self._bookings, self._view.now_us
        places = {booking: booking.place for booking in sorted(bookings, key=by_start) if booking.place}
        for booking in places:
            bookings.move(booking, None)
        for booking, old in places.items():
            if old.start_us >= max(now_us, bookings.ready_us(booking)) and bookings.is_free(old):
                bookings.move(booking, old)
            elif place := self._best_place(booking, by_us=0, from_us=old.start_us):
                bookings.move(booking, place._replace(by_choice=old.by_choice and old.start_us > now_us))
                bookings.gained = True

    def _late(self) -> list[Booking]:
        return [each for each in self._bookings if each.place and each.place.end_us > each.due_us]

    def _could_be_in_time(self) -> list[Booking]:
        now_us = self._view.now_us
        return [
            each for each in self._late() if max(now_us, each.ready_us) + each.ways[0].for_us <= each.due_us
        ]

    def _repair(self, everyone: Sequence[Booking]) -> None:
        self._repair_locally(everyone, self._missed)
        for key, by_us in ((_by_due, inf), (_by_due, 0), (_by_latest_start, 0)):
            if (
                len(self._late()) > self._missed
                and self._could_be_in_time()
                and self._try(everyone, key, by_us)
            ):
                self._repair_locally(everyone, self._missed)
                self._move_each(everyone)
        if 0 < len(self._could_be_in_time()) <= len(self._late()) - self._missed:
            self._repair_exhaustively(everyone)

    def _repair_exhaustively(self, everyone: Sequence[Booking]) -> None:
        bookings, before = self._bookings, self._total(everyone)
        places = {each: each.place for each in everyone}
        hopeless = set(self._late()) - set(self._could_be_in_time())
        due = [each for each in everyone if each.place and each.due_us < FOREVER_US and each not in hopeless]
        urgent = sorted(due, key=_by_latest_start)[:_MOST_EXHAUSTED]
        for each in everyone:
            bookings.move(each, None)
        if place_in_time(bookings, urgent):
            for each in urgent:
                each.place = each.place and self._priced(each.place)
            for each in sorted((each for each in everyone if not each.place), key=_by_due):
                bookings.move(each, self._best_place(each, by_us=0))
            self._repair_locally(everyone, self._missed)
            self._move_each(everyone)
        if self._total(everyone) >= before:
            self._restore(places)

    def _repair_locally(self, everyone: Sequence[Booking], tolerated: int) -> None:
        for _ in range(min(_MOST_REPAIRS, 10 * len(everyone))):
            if len(self._late()) <= tolerated or not (late := self._could_be_in_time()):
                break
            self._try_around(self._random.choice(late), everyone)

    def _share_out(self, everyone: Sequence[Booking]) -> None:
        """Plan afresh, largest jobs first, at the starts that a linear programme suggests for those that are left."""
        from mesowatt_framework.policies.power.relaxation import Demand, Relaxation

        bookings, demands = self._bookings, {}
        for each in sorted(everyone, key=lambda each: (-each.job.cpus, -_cpus(each), by_start(each))):
            tied = each.job.after or each.job.name in bookings.children
            if each.place and each.place.end_us < FOREVER_US and not tied:
                way, first_us = each.place.way, max(self._view.now_us, each.ready_us)
                last_us = self._latest_us(each, way, each.ready_us)
                if last_us >= first_us:
                    choices = list(self._choices(way.opening(first_us, last_us)))
                    demands[each] = Demand(_cpus(each), way.for_us, choices)
        if all(each.place and each.place.cost <= min(demand.choices)[0] for each, demand in demands.items()):
            return  # none is in another's way
        places, before, late = (
            {each: each.place for each in everyone},
            self._total(everyone),
            len(self._late()),
        )
        for each in demands:
            bookings.move(each, None)
        relaxation = Relaxation(list(demands.values()), bookings.free_cpus())
        for number, each in enumerate(demands):
            if number % (1 + len(demands) // _SOLVES) == 0:
                relaxation.solve()
            old = places[each]
            assert old
            tried = (bookings.place_at(each, old.way, start_us) for _, start_us in relaxation.starts(number))
            if place := next(filter(None, tried), None):
                place = self._priced(place)._replace(by_choice=True)
            if place := place or self._best_place(each):
                relaxation.settle(number, _cpus(each), place.start_us, place.end_us)
            bookings.move(each, place)
        self._repair_locally(everyone, late)
        self._move_each(list(demands))
        if self._total(everyone) > before:
            self._restore(places)

    def _restore(self, places: dict[Booking, Place | None]) -> None:
        for booking in places:
            self._bookings.move(booking, None)
        for booking, place in places.items():
            self._bookings.move(booking, place)

    def _move_each(self, bookings: Sequence[Booking]) -> None:
        for booking in sorted(bookings, key=by_start):
            self._try([booking], _by_due)

    def _try_around(self, chosen: Booking, everyone: Sequence[Booking]) -> None:
        """With some of the jobs that are in its way at a time when it could run."""
        random, bookings = self._random, self._bookings
        if not chosen.place:
            return
        first_us, for_us = max(self._view.now_us, bookings.ready_us(chosen)), chosen.place.way.for_us
        last_us = max(first_us, min(chosen.due_us - for_us, chosen.place.start_us + 100 * for_us))
        start_us = random.uniform(first_us, last_us)
        if random.random() < 0.5 and chosen.patience_us > 0:  # its best time, if it were alone
            start_us = min(self._choices(chosen.place.way.opening(first_us, last_us)))[1]
        host = random.choice(chosen.place.way.hosts) if chosen.job.units == 1 else None
        near = [
            each
            for each in everyone
            if (place := each.place)
            and place.start_us <= start_us + for_us
            and place.end_us >= start_us
            and each is not chosen
        ]
        random.shuffle(near)
        near.sort(key=lambda each: not (each.place and each.place.plan[0].host is host))
        some = [chosen, *near[: random.randint(1, _MOST_MOVED - 1)]]
        parents = [bookings.entries[name] for name in chosen.job.after]
        some += [each for entry in parents for each in bookings.of_entry.get(entry, ()) if each not in some]
        order = {each: random.random() for each in some}
        if random.random() < 0.5:  # large jobs first, since small ones fit in what is left
            order = {each: order[each] / max(1, _cpus(each)) for each in some}
        order[chosen] *= 0.3
        self._try(some, lambda each: (each.level, order.get(each, 1)), hurry_parents=random.random() < 0.5)

    def _try(
        self, some: Sequence[Booking], key: Key, by_us: float = inf, hurry_parents: bool = False
    ) -> bool:
        """Place them afresh in that order, and keep that unless it is worse."""
        bookings = self._bookings
        places = {booking: booking.place for booking in bookings.with_descendants(some)}
        before = self._total(places)
        for booking in places:
            bookings.move(booking, None)
        for booking in sorted(places, key=key):
            latest_us = by_us
            if hurry_parents and booking.job.name in bookings.children and (old := places[booking]):
                children = bookings.with_descendants([booking])[1:]
                next_us = min((place.start_us for each in children if (place := places.get(each))), default=0)
                just_in_time_us = next_us - old.way.for_us
                latest_us = self._random.choice(
                    [just_in_time_us, self._random.uniform(self._view.now_us, old.start_us)]
                )
            bookings.move(booking, self._best_place(booking, latest_us))
        if self._total(places) <= before:
            return True
        self._restore(places)
        return False

    def _total(self, some: Iterable[Booking]) -> Score:
        scores = [
            _score(each, self._bookings.ready_us(each), each.place.start_us, each.place.way, each.place.cost)
            if each.place
            else (1, 0, 0, 0, 0, 0)
            for each in some
        ]
        return tuple(map(fsum, zip(*scores, strict=True)))


def _score(booking: Booking, ready_us: int, start_us: int, way: Way, cost: float) -> Score:
    """Waits beyond patience are squared, so that short jobs cannot keep a long one waiting for ever."""
    late_us = max(0, min(start_us + way.for_us, FOREVER_US) - booking.due_us)
    over_us = max(0.0, start_us - ready_us - max(0.0, booking.patience_us))
    return (0, late_us > 0, late_us, over_us**2, cost, start_us)


def _by_due(booking: Booking) -> Score:
    return (booking.due_us, booking.level)


def _by_latest_start(booking: Booking) -> Score:
    for_us = booking.ways[0].for_us if booking.ways and booking.due_us < FOREVER_US else 0
    return (booking.due_us - for_us, booking.level)


def _cpus(booking: Booking) -> int:
    return booking.job.cpus * booking.job.units


def by_start(booking: Booking) -> Score:
    return (booking.place.start_us if booking.place else inf, booking.level)
