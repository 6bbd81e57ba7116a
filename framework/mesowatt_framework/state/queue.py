"""The jobs that wait, and their order.

The queue has one order, which is each entry's `position`: by arrival, unless a `Priority` gives keys. A waiting
entry keeps its position until `version` rises, so an index of the queue need be rebuilt only then.

An `Order` is something else: a fixed list that an offer policy makes for itself, such as by rising watts.
"""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from operator import attrgetter
from typing import Any
from weakref import ref

from msgspec.structs import replace

from mesowatt_core.jobs import JobSpec
from mesowatt_core.resources import Resources
from mesowatt_core.units import FOREVER_US
from mesowatt_framework.state.fit_tree import NO_LIMIT, FitTree, Point

_FEW_KINDS = 64
_MOST_ANSWERS = 4096
_NONE: Iterator["Entry"] = iter(())
_is_pending = attrgetter("pending")
position_of = attrgetter("position")


def estimate_us(job: JobSpec) -> int:
    estimate = job.duration_us if job.estimate_us is None else job.estimate_us
    return FOREVER_US if estimate is None else estimate


def remainder(job: JobSpec, done: float) -> JobSpec:
    """A job that has that share of its work behind it, for planning. An estimate that was given stays as it is."""
    if not done or job.estimate_us is not None or job.duration_us in (None, FOREVER_US):
        return job
    by_class = {name: round(each * (1 - done)) for name, each in job.class_to_duration.items()}
    return replace(job, duration_us=round(estimate_us(job) * (1 - done)), class_to_duration=by_class)


class Entry:
    """A workload entry, and which of its jobs are still to be launched."""

    __slots__ = ("again", "arrival", "held", "index", "job", "next_number", "pending", "position")

    def __init__(self, job: JobSpec, index: int) -> None:
        self.job = job
        self.index = index  # its place in the workload
        self.arrival = 0  # its place by submit time, ties in the workload's order
        self.position: Any = 0  # good only for comparing: the lowest is first in the queue
        self.pending = 0  # how many of its jobs wait now
        self.held = False  # by a gate or a dependency; none of its jobs is pending meanwhile
        self.next_number = job.count  # the jobs from this number down to 1 were never launched
        self.again: tuple[str, ...] = ()  # jobs that came back, and go first

    @property
    def next_name(self) -> str:
        return self.again[0] if self.again else self.job.job_name(self.next_number)

    def __repr__(self) -> str:
        return f"<{self.job.name}: {self.pending} pending>"


class Order:
    """Entries in a fixed order. Iterating gives those that have jobs waiting, and launches may go on meanwhile."""

    def __init__(self, entries: list[Entry], least_need: Callable[[JobSpec], Point]) -> None:
        self._entries = entries
        self._least_need = least_need
        self._slots = {entry: slot for slot, entry in enumerate(entries)}
        self._tree = FitTree(len(entries))
        # A workload of few kinds leaves the same amounts free again and again, so the answers are kept.
        self._answers: dict[Point, list[Entry]] | None = {} if len(entries) <= _FEW_KINDS else None
        self._too_little: Resources | None = None  # the last that nothing fitted; neighbours share the object
        for entry in entries:
            if entry.pending:
                self.update(entry)

    def __iter__(self) -> Iterator[Entry]:
        return self._search(NO_LIMIT)

    def within(self, free: Resources) -> Iterator[Entry]:
        """Skips, at almost no cost, the entries of which one unit needs more CPU, memory or watts."""
        if free is self._too_little:
            return _NONE
        limit, answers = (free.cpus, free.mem, free.watts), self._answers
        if answers is None:
            return self._search(limit)
        found = answers.get(limit)
        if found is None:
            if len(answers) == _MOST_ANSWERS:
                answers.clear()
            found = answers[limit] = list(self._search(limit))
        if found:
            return filter(_is_pending, found)
        self._too_little = free
        return _NONE

    def update(self, entry: Entry) -> None:
        slot = self._slots.get(entry)
        if slot is None:
            return
        if entry.pending:
            self._tree.put(slot, self._least_need(entry.job))
        else:
            self._tree.raise_to(slot, None)
        if self._answers:
            self._answers.clear()
            self._too_little = None

    def _search(self, limit: Point) -> Iterator[Entry]:
        # A search may outlive its order, whose tree then hears of no more launches.
        return filter(_is_pending, map(self._entries.__getitem__, self._tree.under(limit)))


class Queue:
    """Iterating gives the entries that have jobs waiting, in the queue's order. `len` counts jobs."""

    def __init__(self, jobs: Sequence[JobSpec], watts_as_resource: bool) -> None:
        self.entries = [Entry(job, index) for index, job in enumerate(jobs)]
        self.by_arrival = sorted(self.entries, key=attrgetter("job.submit_us"))
        for arrival, entry in enumerate(self.by_arrival):
            entry.arrival = entry.position = arrival
        self.keyed = False  # whether positions come from keys, so that an arrival may go anywhere
        self.unsorted = False  # whether entries have joined out of turn: let through, or pre-empted
        # Entries with equal values here have equal keys, so `version` does not change their order among themselves.
        self.cohort_of: Callable[[JobSpec], Hashable] | None = None
        # Set by a policy that takes jobs of one owner and shape in this order, and then by arrival.
        self.rank_of: Callable[[JobSpec], Any] | None = None
        self.version = 0  # rises whenever the waiting entries get new positions
        self.size = 0  # the same as `len`, and quicker
        self._watts_as_resource = watts_as_resource
        self._waiting: OrderedDict[Entry, None] = OrderedDict()  # a dict is slow to find its first key
        self._orders: list[ref[Order]] = []  # weak, so that one which a policy drops costs nothing more

    def __iter__(self) -> Iterator[Entry]:
        waiting = (
            sorted(self._waiting, key=position_of) if self.keyed or self.unsorted else list(self._waiting)
        )
        return filter(_is_pending, waiting)  # a launch may make a gate hold those further on

    def __len__(self) -> int:
        return self.size

    def oldest(self) -> Entry:
        return next(iter(self._waiting))

    def ordered(
        self,
        key: Callable[[JobSpec], Any] | None = None,
        where: Callable[[JobSpec], bool] | None = None,
        reverse: bool = False,
    ) -> Order:
        """A live order by rising key, ties in workload order; `reverse` turns all of it round.

        Making one sorts the whole workload, so do it once, in `prepare`.
        """
        entries = [entry for entry in self.entries if where is None or where(entry.job)]
        if key:
            entries.sort(key=lambda entry: key(entry.job))
        return self.order_of(entries[::-1] if reverse else entries)

    def order_of(self, entries: list[Entry]) -> Order:
        """A live order of just these entries, as they are listed."""
        order = Order(entries, self._least_need)
        self._orders = [kept for kept in self._orders if kept()] + [ref(order)]
        return order

    # The rest is the framework's, not for policies.

    def use_keys(self) -> None:
        self.keyed = True
        for entry in self.entries:
            self.set_key(entry, [] if self.cohort_of else ())

    def set_key(self, entry: Entry, key: Sequence[Any]) -> None:
        """To change the key of an entry that was already waiting, raise `version` too."""
        entry.position = (key, entry.arrival)

    def admit(self, entry: Entry) -> None:
        """Count whatever the entry has left as waiting."""
        self._set_pending(entry, entry.next_number + len(entry.again))

    def take(self, entry: Entry) -> str:
        if entry.again:
            name, entry.again = entry.again[0], entry.again[1:]
        else:
            name = entry.job.job_name(entry.next_number)
            entry.next_number -= 1
        if entry.pending > 1:  # it stays in the queue, so no index need hear
            entry.pending -= 1
            self.size -= 1
        else:
            self._set_pending(entry, entry.pending - 1)
        return name

    def take_named(self, entry: Entry, name: str, number: int) -> bool:
        """Take one job out of turn, even before its entry has arrived. False if it was not left."""
        if name in entry.again:
            entry.again = tuple(other for other in entry.again if other != name)
        elif number <= entry.next_number:
            entry.again += tuple(map(entry.job.job_name, range(entry.next_number, number, -1)))
            entry.next_number = number - 1
        else:
            return False
        if entry.pending:
            self.admit(entry)
        return True

    def put_back(self, entry: Entry, name: str, hidden: bool = False) -> None:
        entry.again += (name,)
        if not hidden:
            self.admit(entry)

    def hide(self, entry: Entry) -> None:
        self._set_pending(entry, 0)

    def drop_numbers(self, entry: Entry) -> None:
        entry.next_number = 0
        if entry.pending:
            self.admit(entry)

    def clear(self, entry: Entry) -> None:
        entry.again = ()
        self.drop_numbers(entry)

    def _set_pending(self, entry: Entry, pending: int) -> None:
        before, entry.pending = entry.pending, pending
        self.size += pending - before
        if not before and pending:
            self._waiting[entry] = None
        elif before and not pending:
            del self._waiting[entry]
        else:
            return
        for kept in self._orders:
            if order := kept():
                order.update(entry)

    def _least_need(self, job: JobSpec) -> Point:
        watts = min([job.watts or 0, *job.class_to_watts.values()]) if self._watts_as_resource else 0
        return (job.cpus, job.mem, watts)
