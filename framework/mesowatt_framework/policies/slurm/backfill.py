"""One cycle of sched/backfill: in order of priority, each job starts or reserves whole, named nodes."""

from bisect import bisect_left, bisect_right
from collections import Counter
from itertools import accumulate, islice
from math import inf
from operator import and_

from mesowatt_core.units import SECOND_US
from mesowatt_framework.policies.slurm.nodes import FreeBy, Nodes
from mesowatt_framework.policies.slurm.preemption import Preemption
from mesowatt_framework.policies.slurm.requests import Request
from mesowatt_framework.policies.slurm.runner import Runner
from mesowatt_framework.policies.slurm.settings import Timers

_FIRST_BATCH_US = 30 * SECOND_US
_SHORT_QUEUE = 8


class Plan:
    """The reservations of a cycle. From `times_us[i]` to the next, `open[i]` are the nodes that have none."""

    def __init__(self, nodes: Nodes, everything: int, now_us: int, timers: Timers) -> None:
        self.times_us = [now_us]
        self.open = [everything]
        self._open_since_now: list[int] | None = None
        self._nodes, self._timers = nodes, timers

    def open_for(self, span_us: int) -> int:
        """The nodes that a job which starts now may use. It must be over before the next reservation begins."""
        if self._open_since_now is None:
            self._open_since_now = list(accumulate(self.open, and_))
        return self._open_since_now[bisect_right(self.times_us, self.times_us[0] + span_us) - 1]

    def reserve(self, mask: int, start_us: int, span_us: int) -> None:
        step_us = self._timers.resolution_us
        from_us, until_us = start_us - start_us % step_us, (start_us + span_us) // step_us * step_us
        first, last = self._cut(from_us), self._cut(max(until_us, from_us + step_us))
        self.open[first:last] = map((self.open[-1] ^ mask).__and__, self.open[first:last])
        self._open_since_now = None

    def _cut(self, time_us: int) -> int:
        at = bisect_left(self.times_us, time_us)
        if at and (at == len(self.times_us) or self.times_us[at] != time_us):
            self.times_us.insert(at, time_us)
            self.open.insert(at, self.open[at - 1])
        return at

    def earliest(self, request: Request, free_by: FreeBy, clearable: int = 0) -> tuple[int, int] | None:
        """When it could start and the nodes that it could have then, unless that is beyond the window."""
        times_us, count, capable = self.times_us, request.need.nodes, request.need.capable
        first, start_us = 0, times_us[0]
        horizon_us = start_us + self._timers.window_us
        while start_us <= horizon_us:
            last = bisect_right(times_us, start_us + request.limit_us) - 1
            # open_from[n]: the nodes that are open from n slots before the last, to the last.
            open_from = list(accumulate(reversed(self.open[first : last + 1]), and_))
            # No start can be in a slot by whose end too few of those are free, and later slots have more.
            low, high = first, last + 1
            while low < high:
                slot = (low + high) // 2
                usable = open_from[last - slot] & capable
                end_us = times_us[slot + 1] if slot + 1 < len(times_us) else horizon_us
                if usable and (usable & free_by(end_us)).bit_count() >= count:
                    high = slot
                else:
                    low = slot + 1
            if low == first:
                ready_us, mask = self._ready(open_from[-1] & capable, count, free_by, clearable)
                if ready_us <= start_us:
                    return start_us, mask
                if first + 1 == len(times_us) or ready_us < times_us[first + 1]:
                    if bisect_right(times_us, ready_us + request.limit_us) - 1 == last:
                        return (ready_us, mask) if ready_us <= horizon_us else None
                    start_us = ready_us
                    continue
                low += 1
            if low == len(times_us):
                break
            first, start_us = low, times_us[low]
        return None

    def _ready(self, usable: int, count: int, free_by: FreeBy, clearable: int) -> tuple[int, int]:
        """When running jobs leave enough of those nodes, which they must do at some time, and the nodes left.

        Slurm does not look after each end. It takes the jobs in batches that reach 30, 60, 120... seconds past the
        half minute after the first end. A batch goes on until it closes with a job on those nodes. Jobs that it may
        pre-empt are gone from the start, so their ends do not count.
        """
        now_us, ends_us, masks = self.times_us[0], self._nodes.ends_us, self._nodes.masks
        if (mask := usable & free_by(now_us)).bit_count() >= count:
            return now_us, mask
        at, awaited = 0, usable & ~clearable
        while not masks[at] & awaited:
            at += 1
        from_us = (ends_us[at] // _FIRST_BATCH_US + 1) * _FIRST_BATCH_US
        low, high = 0, (max(ends_us[-1] - from_us, 0) // _FIRST_BATCH_US).bit_length() + 1
        first, size = at, len(masks)
        while low < high:
            batch = (low + high) // 2
            at = max(first, bisect_right(ends_us, from_us + (_FIRST_BATCH_US << batch)) - 1)
            while at < size and not masks[at] & awaited:
                at += 1
            while at == size or not masks[at] & awaited:
                at -= 1
            if (mask := usable & free_by(ends_us[at])).bit_count() >= count:
                found, high = (ends_us[at], mask), batch
            else:
                low = batch + 1
        return found


class Cycle:
    def __init__(self, runner: Runner, preemption: Preemption | None) -> None:
        self._runner, self._preemption = runner, preemption
        self._nodes, self._timers = runner.nodes, runner.site.settings.timers
        self.plan = Plan(self._nodes, runner.site.types.all, runner.view.now_us, self._timers)
        self.starts = 0
        self._reserved: dict[object, int] = {}  # by partition, and by array

    def run(self) -> None:
        """Reservations matter only to the jobs after them that could start now, so it ends with the last of those."""
        nodes, preemption, timers = self._nodes, self._preemption, self._timers
        if not (nodes.idle or nodes.partly_free or preemption):
            return
        requests = self._tested()
        last, taken = len(requests) - 1, -1
        for place, request in enumerate(requests):
            if taken and (preemption or taken == -1 or taken & (nodes.idle | nodes.partly_free)):
                while last >= place and not self._may_start(requests[last]):
                    last -= 1
            if (
                last < place
                or self.starts >= timers.backfill_starts
                or len(self.plan.open) >= timers.plan_size
            ):
                return
            taken = self.consider(request, place < last)

    def has_chance(self) -> bool:
        """False if no job could start even with no reservations. A long queue is not worth reading twice."""
        return self._runner.view.queue.size > _SHORT_QUEUE or any(
            request.entry.pending and self._may_start(request) for request in self._runner.requests.in_order()
        )

    def _tested(self) -> list[Request]:
        waiting = (request for request in self._runner.requests.in_order() if request.entry.pending)
        if depths := self._timers.backfill_depth_by:
            seen: Counter[object] = Counter()

            def is_within(request: Request) -> bool:
                association, partition = request.terms.association, request.partition
                user = association.user
                of = {"part": partition, "user": user, "user_part": (user, partition), "assoc": association}
                if within := all(seen[key, of[key]] < depth for key, depth in depths.items()):
                    seen.update((key, of[key]) for key in depths)
                return within

            waiting = (request for request in waiting if is_within(request))
        return list(islice(waiting, self._timers.backfill_depth))

    def _may_start(self, request: Request) -> bool:
        nodes, need, preemption = self._nodes, request.need, self._preemption
        prey = preemption.reach(request) if preemption else 0
        usable = nodes.idle | nodes.partly_free & need.sharing | prey
        if usable.bit_count() < need.least:
            return False
        usable &= self.plan.open_for(request.limit_us)
        return (
            usable.bit_count() >= need.least
            and (usable & (nodes.with_room(need) | prey)).bit_count() >= need.least
        )

    def consider(self, request: Request, reserves: bool = True) -> int:
        """Returns the nodes that it took or reserved; -1 for a start."""
        runner, plan, entry = self._runner, self.plan, request.entry
        taken = 0
        while entry.pending and self._may_start(request) and self.starts < self._timers.backfill_starts:
            allowed = plan.open_for(request.limit_us)
            if not runner.start(request, allowed, "backfilled"):
                if self._preemption and (mask := self._preemption.make_room(request, allowed)):
                    plan.reserve(mask, plan.times_us[0], request.limit_us)
                    return -1
                break
            self.starts, taken = self.starts + 1, -1
        for _ in range(entry.pending if reserves else 0):
            if not self._may_reserve(request):
                break
            also = self._preemption.clearable(request) if self._preemption else 0
            if not (found := plan.earliest(request, self._nodes.free_by(request.need, also), also)):
                break
            mask = self._nodes.choose(found[1], request.need.nodes)
            plan.reserve(mask, found[0], request.limit_us)
            taken |= mask
            for key in (request.array, request.partition):
                self._reserved[key] = self._reserved.get(key, 0) + 1
        return taken

    def _may_reserve(self, request: Request) -> bool:
        timers, reserved = self._timers, self._reserved
        is_array = request.entry.job.count > 1 or request.array != request.entry.job.name
        return (
            reserved.get(request.array, 0) < (timers.array_reservations if is_array else inf)
            and reserved.get(request.partition, 0) < timers.partition_reservations
            and self._runner.holds_others_up(request)
        )
