"""Tries each order and host for a few jobs, for deadlines that moving jobs at random has not met."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from mesowatt_core.units import FOREVER_US
from mesowatt_framework.policies.power.bookings import Booking, Bookings, Place, Way

_MOST_STEPS = 5000  # on a few hosts; fewer on many, where each step costs more


def place_in_time(bookings: Bookings, some: Sequence[Booking]) -> bool:
    """Give each a place that meets its deadline, or leave all without one.

    Any schedule can be moved forward until each job starts as soon as its host allows after the previous start, so
    only such schedules are tried.
    """
    steps, tried = 0, set[Hashable]()
    hosts = list(dict.fromkeys(host for each in some for way in each.ways for host in way.hosts))

    def first_start_us(booking: Booking, way: Way, from_us: int) -> int | None:
        start_us = next(bookings.starts(booking, way, from_us), (FOREVER_US, 0))[0]
        return start_us if start_us + way.for_us <= booking.due_us else None

    def places(booking: Booking, from_us: int) -> Iterator[Place]:
        for way in booking.ways:
            alike = {bookings.outlook(host): [host] for host in reversed(way.hosts)}
            for among in alike.values() if booking.job.units == 1 else [way.hosts]:
                there = way._replace(hosts=among)
                start_us = first_start_us(booking, there, from_us)
                if start_us is not None and (place := bookings.place_at(booking, there, start_us)):
                    yield place._replace(way=way)

    def extend(rest: Sequence[Booking], from_us: int) -> bool:
        nonlocal steps
        ready = {
            each: max(from_us, at_us) for each in rest if (at_us := bookings.ready_us(each)) < FOREVER_US
        }
        if any(
            all(first_start_us(each, way, at_us) is None for way in each.ways)
            for each, at_us in ready.items()
        ):
            return False
        state = (
            frozenset(ready.items()),
            len(rest),
            frozenset(Counter(map(bookings.outlook, hosts)).items()),
        )
        if state in tried:
            return False
        tried.add(state)
        options = [(place, each) for each, at_us in ready.items() for place in places(each, at_us)]
        soonest_end_us = min((place.end_us for place, _ in options), default=0)
        for place, each in sorted(options, key=lambda option: option[0].start_us):
            # To start after another job could have ended would only waste that room.
            if place.start_us >= soonest_end_us or (steps := steps + 1 + len(hosts) // 8) > _MOST_STEPS:
                break
            bookings.move(each, place)
            if extend([other for other in rest if other is not each], place.start_us):
                return True
            bookings.move(each, None)
        return not rest

    return extend(some, bookings.view.now_us)
