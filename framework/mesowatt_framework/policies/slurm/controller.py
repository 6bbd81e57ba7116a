"""When the two schedulers run, and the main scheduler itself."""

from math import inf

from mesowatt_core.jobs import JobSpec
from mesowatt_core.units import SECOND_US
from mesowatt_framework.api.policy import Placement
from mesowatt_framework.api.view import View
from mesowatt_framework.policies.slurm.backfill import Cycle
from mesowatt_framework.policies.slurm.nodes import Nodes
from mesowatt_framework.policies.slurm.preemption import Preemption
from mesowatt_framework.policies.slurm.runner import PriorityOf, Runner
from mesowatt_framework.policies.slurm.settings import Partition
from mesowatt_framework.policies.slurm.site import Site, was_released
from mesowatt_framework.state.queue import Entry
from mesowatt_framework.state.reasons import Reason


class Controller:
    """To save time, a scheduler skips its turn if nothing has changed since its last."""

    def __init__(self, site: Site, view: View, placement: Placement, priority_of: PriorityOf) -> None:
        self.site, self.view = site, view
        self._placement, self._priority_of = placement, priority_of
        self._timers = site.settings.timers
        self._changed = view.pool.watch()
        self._pool_version = -1
        self._waiting = 0  # how many jobs did after the last pass
        self._main_us = self._full_main_us = self._backfill_us = inf  # when each is due
        self._last_main_us = self._last_backfill_us = -inf
        self._alarm_us: float = -1
        self._heads: list[Entry] = []
        self._head_reason = Reason(
            "resources", behind="reservation" if self._timers.backfill_interval_us else "priority"
        )

    def _start_afresh(self) -> None:
        view = self.view
        self._pool_version = view.pool.version
        self.site.types.catch_up()
        self.nodes = Nodes(view, self._changed)
        self.runner = Runner(self.site, view, self.nodes, self._placement, self._priority_of)
        self.requests = self.runner.requests
        self.preemption = Preemption(self.runner) if self.site.settings.preempt_by != "none" else None
        for job in view.running.values():
            self.runner.track(job)
        for entry in view.queue:
            self.requests.add(entry)

    def step(self) -> None:
        view, now_us = self.view, self.view.now_us
        self._take_news()
        self.runner.enforce_time_limits()
        if view.queue.size:
            if min(self._main_us, self._full_main_us) <= now_us:
                self._run_main()
            if self._backfill_us <= now_us:
                self._run_backfill()
            elif self._last_main_us == now_us < self._backfill_us < inf and not self._cycle().has_chance():
                self._backfill_us = inf
        self._waiting = view.queue.size
        if not view.queue.size:
            self._main_us = self._full_main_us = self._backfill_us = inf
        if self.preemption and self.preemption.is_under_way and view.queue.size:
            view.keep_offers()  # or another framework would get the victims' nodes
        self._set_alarm()

    def _take_news(self) -> None:
        view, now_us = self.view, self.view.now_us
        if afresh := self._pool_version != view.pool.version:
            self._start_afresh()
        nodes, preemption = self.nodes, self.preemption
        for job in view.ended:
            if job in nodes.running:
                nodes.remove(job, self.site.handed_over_us(job))
                if preemption:
                    preemption.remove(job)
        if len(nodes.running) != len(
            view.running
        ):  # a subclass has launched some, or the master told of them
            for job in view.running.values():
                if job not in nodes.running:
                    self.runner.track(job)
        due, free_by_us = afresh, now_us
        if nodes.completing and any(was_released(entry.job) for entry in view.arrived):
            # A scheduler's turn is what releases a job, so the nodes that were waiting for one have it too.
            free_by_us += min(self.site.handover_us, SECOND_US)
        if nodes.next_handover_us <= free_by_us:
            nodes.hand_over(free_by_us)
            due = True
        # Room also comes from agents that return, and from other frameworks.
        if self._changed and nodes.catch_up() and not view.ended:
            due = True
        if preemption:
            due |= preemption.next_us <= now_us
            preemption.stop_due()
        reordered = self.requests.sort()
        for entry in view.arrived:
            if entry.pending:
                self.requests.add(entry)
        if due:
            self._main_us = now_us
        elif view.arrived:
            self._main_us = min(self._main_us, max(now_us, self._last_main_us + self._timers.batch_delay_us))
        elif not reordered and self._waiting == view.queue.size:
            return
        elif (
            nodes.idle or nodes.partly_free or preemption
        ):  # the order has changed, or a gate has taken a job
            self._call_full_main(now_us)
        else:
            return
        self._call_backfill()

    def _call_full_main(self, from_us: int) -> None:
        if interval_us := self._timers.main_interval_us:
            self._full_main_us = min(self._full_main_us, self.site.next_tick_us(from_us, interval_us))

    def _call_backfill(self) -> None:
        if self._backfill_us == inf and (interval_us := self._timers.backfill_interval_us):
            self._backfill_us = self.site.next_tick_us(
                max(self.view.now_us, self._last_backfill_us + 1), interval_us
            )

    def _set_alarm(self) -> None:
        """One at a time, since an alarm cannot be taken back."""
        view = self.view
        due_us = min(self._main_us, self._full_main_us, self._backfill_us)
        if view.queue.size:
            due_us = min(due_us, self.nodes.next_handover_us)
        if self.preemption:
            due_us = min(due_us, self.preemption.next_us)
        if view.now_us < self._alarm_us < due_us:
            due_us = self._alarm_us
        due_us = self.runner.earlier_deadline_us(due_us)
        if due_us < inf and not view.now_us < self._alarm_us <= due_us:
            self._alarm_us = max(due_us, view.now_us + 1)
            view.wake_at(self._alarm_us)

    # The schedulers

    def _run_main(self) -> None:
        """Starts jobs in order. One that must wait closes its partition's nodes to all after it."""
        view, timers = self.view, self._timers
        depth = timers.main_depth
        if self._full_main_us <= view.now_us:
            depth, self._full_main_us = inf, inf
        self._main_us, self._last_main_us = inf, view.now_us
        if not timers.main_interval_us:
            return
        self._placement.begin_pass(view)
        allowed, starts, tests = self.site.types.all, 0, 0
        tested: dict[Partition, int] = {}
        heads: dict[Partition, Entry] = {}
        for request in self.requests.in_order():
            entry, partition = request.entry, request.partition
            if not (entry.pending and request.members & allowed) or partition in heads:
                continue
            tested[partition] = tested.get(partition, 0) + 1
            if tested[partition] > timers.main_partition_depth:
                if starts:
                    self._call_full_main(view.now_us + 1)
                continue
            while entry.pending and tests < depth and starts < timers.main_starts:
                tests += 1
                if not self.runner.start(request, allowed, "first in its partition"):
                    break
                starts += 1
            else:
                if entry.pending:  # it was cut short, and goes on at its next interval
                    self._call_full_main(view.now_us + 1)
                    break
                continue
            makes_room = self.preemption and self.preemption.make_room(request, allowed)
            if makes_room or self.runner.holds_others_up(request):
                heads[partition] = entry
                if not (allowed := allowed & ~request.members):
                    break
        self._note_heads(list(heads.values()))
        if starts:
            self._call_backfill()

    def _note_heads(self, heads: list[Entry]) -> None:
        if heads != self._heads:
            for entry in self._heads:
                self.view.note_waiting(entry, None)
            self._heads = heads
        for entry in heads:
            self.view.note_waiting(entry, self._head_reason)

    def _cycle(self) -> Cycle:
        return Cycle(self.runner, self.preemption)

    def _run_backfill(self) -> None:
        self._backfill_us, self._last_backfill_us = inf, self.view.now_us
        self._placement.begin_pass(self.view)
        cycle = self._cycle()
        cycle.run()
        if cycle.starts and self.view.queue.size:
            self._call_backfill()
            if not all(entry.pending for entry in self._heads):
                self._call_full_main(self.view.now_us + 1)

    def why_unplaced(self, job: JobSpec) -> str:
        if self.requests.has_none(job):
            names = " or ".join(each.name for each in self.site.terms(job).partitions)
            return f"partition {names} cannot take it" if names else ""
        head = next((entry.job for entry in self._heads if entry.pending), job)
        return "" if head is job else f"it waited behind {head.name!r}, for which there never was room"
