"""When a job goes to the cloud. The fleet says where."""

from collections import deque
from heapq import heappop, heappush

from mesowatt_core.errors import InputError
from mesowatt_core.jobs import JobSpec
from mesowatt_core.machine import earliest
from mesowatt_core.units import SECOND_US
from mesowatt_framework.api.policy import Policy, QueuePolicy
from mesowatt_framework.api.registry import build_policy, register
from mesowatt_framework.api.view import View
from mesowatt_framework.policies.cloud.fleet import Fleet
from mesowatt_framework.state.host import Host
from mesowatt_framework.state.queue import Entry
from mesowatt_framework.state.reasons import Reason

_FIRST_OFFERS_US = SECOND_US  # how long jobs wait, at the start, for the agents' first offers
_IN_BATCH = Reason("policy", "it waited for the next batch of instances")
_IN_LINE = Reason("limit", "max_instances were running")


def _is_on_premises(host: Host) -> bool:
    return not host.spec.instance_type


@register("cheapest")
class Cheapest(Policy):
    """Rent the cheapest instance that holds a job; `queue` (by default fcfs) runs any on-premises agents.

    A job is due for the cloud once it has waited `burst_after`. Where instances are shared, it then waits in a
    batch for the next tick. It stands in the line while `max_instances` are running, and is then booked on an
    instance. Until it is booked, the queue may still start it on an on-premises agent.
    """

    whole_pool = True

    def __init__(self, queue: Policy | None = None) -> None:
        discipline = queue or build_policy("fcfs")
        if not isinstance(discipline, QueuePolicy):
            raise InputError("queue must name a queue, such as fcfs or easy+best-fit")
        self._discipline = discipline
        self._due: list[tuple[int, int, int, Entry]] = []  # a heap, by when they may go to the cloud
        self._batch: list[Entry] = []  # for the next tick
        self._line: deque[Entry] = deque()  # only max_instances keeps a job here
        self._tick_us: int | None = None
        self._alarm_us = 0

    def prepare(self, view: View) -> None:
        if view.elastic is None:
            raise InputError("it rents instances, so the cluster file needs an [elastic] section")
        self._view, self._elastic = view, view.elastic
        self._interval_us = view.elastic.batch_interval_us if view.elastic.share else 0
        self._fleet = Fleet(view, view.elastic)
        on_premises = any(map(_is_on_premises, view.pool))
        # The queue sees no instance, so no reservation counts on one, and no job for the cloud holds it up.
        self._local = (
            view.subview(_is_on_premises, self._discipline, self._turned_away) if on_premises else None
        )
        self._hold_until_us = view.now_us + _FIRST_OFFERS_US if on_premises else 0

    def schedule(self, view: View) -> None:
        if view.grown:
            self._hold_until_us = 0
        for entry in reversed(self._fleet.catch_up()):
            self._line.appendleft(entry)
            self._note(entry, _IN_LINE)
            self._show(entry)
        for entry in view.arrived:
            self._admit(entry)
        if self._local:
            self._local.schedule()
        if self._tick_us is not None and self._tick_us <= view.now_us:
            self._tick()  # before this instant's arrivals; nobody is woken for one that will find no jobs
        self._drain_line()
        while self._due and max(self._due[0][0], self._hold_until_us) <= view.now_us:
            self._burst(heappop(self._due)[-1])
        self._set_alarm()

    def why_unplaced(self, job: JobSpec, view: View) -> str:
        if self._local and not self._fleet.prices.quote(job):
            reason = self._discipline.why_unplaced(job, self._local) or "no agent came free for it"
            return f"it fits no instance type, and {reason}"
        return ""

    def _admit(self, entry: Entry) -> None:
        self._show(entry)
        if not (self._local and self._local.could_hold(entry.job)):
            self._turned_away(entry, "it fits no agent")
        elif self._fleet.prices.quote(entry.job):
            self._due_at(entry, entry.job.submit_us + self._elastic.burst_after_us)

    def _turned_away(self, entry: Entry, reason: str) -> None:
        """No on-premises agent will ever run it, so it has no cause to wait for one."""
        if self._fleet.prices.quote(entry.job):
            self._due_at(entry, entry.job.submit_us)
        else:
            self._view.give_up(entry, f"{reason}, and no instance type holds it")

    def _due_at(self, entry: Entry, time_us: int) -> None:
        heappush(self._due, (time_us, entry.job.submit_us, entry.index, entry))

    def _burst(self, entry: Entry) -> None:
        if not self._fleet.unbooked(entry):
            return
        if not self._interval_us:
            self._line.append(entry)
            if len(self._line) == 1:
                self._drain_line()
            self._note(entry, _IN_LINE)
        elif self._line or not self._book(entry, may_rent=False):
            self._batch.append(entry)
            self._note(entry, _IN_BATCH)
            if self._tick_us is None:
                self._tick_us = self._view.now_us + self._interval_us

    def _tick(self) -> None:
        found = [entry for entry in self._batch if self._fleet.unbooked(entry)]
        self._batch = []
        self._tick_us = self._view.now_us + self._interval_us if found else None
        self._line += sorted(found, key=self._is_spot)
        for entry in found:  # those that are booked at once lose it again within the step
            self._note(entry, _IN_LINE)

    def _note(self, entry: Entry, reason: Reason) -> None:
        """A job that the queue may still start has the queue's reasons."""
        if self._fleet.unbooked(entry) and not (self._local and self._local.could_hold(entry.job)):
            self._view.note_waiting(entry, reason)

    def _is_spot(self, entry: Entry) -> bool:
        quote = self._fleet.prices.quote(entry.job)
        return quote is not None and quote.rental.spot

    def _drain_line(self) -> None:
        """Strictly in order: later jobs could keep every instance alive, and the first would wait for ever."""
        while self._line and self._book(self._line[0], may_rent=True):
            self._note_booked(self._line.popleft())

    def _note_booked(self, entry: Entry) -> None:
        if entry.pending:
            self._view.note_waiting(entry, None)

    def _book(self, entry: Entry, may_rent: bool) -> bool:
        """Returns whether all of the entry's waiting jobs now have a place."""
        while self._fleet.unbooked(entry) > 0:
            if not self._fleet.book(entry, may_rent):
                return False
            if self._local:
                self._show(entry)
                self._local.schedule()  # the jobs behind it may now start
        return True

    def _show(self, entry: Entry) -> None:
        if self._local:
            self._local.show(entry, self._fleet.unbooked(entry))

    def _set_alarm(self) -> None:
        """One at a time, since the framework looks through all that are set in every step."""
        now_us, due = self._view.now_us, self._due
        while due and not self._fleet.unbooked(due[0][-1]):
            heappop(due)
        burst_us = max(due[0][0], self._hold_until_us, now_us + 1) if due else None
        next_us = earliest(burst_us, self._tick_us if self._batch else None)
        if next_us is not None and not now_us < self._alarm_us <= next_us:
            self._alarm_us = next_us
            self._view.wake_at(next_us)
