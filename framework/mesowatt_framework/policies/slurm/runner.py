"""Starts the jobs that the schedulers pick, and kills those that run past their limits."""

from collections.abc import Callable
from heapq import heappop, heappush
from itertools import chain
from math import inf

from mesowatt_core.jobs import JobSpec
from mesowatt_core.units import SECOND_US
from mesowatt_framework.api.policy import Placement
from mesowatt_framework.api.view import Subview, View
from mesowatt_framework.placements.consecutive import Consecutive
from mesowatt_framework.policies.slurm.nodes import Nodes
from mesowatt_framework.policies.slurm.requests import Request, Requests
from mesowatt_framework.policies.slurm.settings import Partition
from mesowatt_framework.policies.slurm.site import Site, is_logged, time_limit_us
from mesowatt_framework.state.host import Host, RunningJob, Slot
from mesowatt_framework.state.joint import arrange
from mesowatt_framework.state.pool import fill

_LIMIT_CHECK_US = 30 * SECOND_US  # how often Slurm looks for jobs that are past their limits

PriorityOf = Callable[[JobSpec], float] | None


class Runner:
    def __init__(
        self, site: Site, view: View, nodes: Nodes, placement: Placement, priority_of: PriorityOf
    ) -> None:
        self.site, self.view, self.nodes = site, view, nodes
        self.requests = Requests(site, view)
        self.on_start: Callable[[RunningJob, int], None] | None = None  # it is given the job's nodes
        self._placement, self._priority_of = placement, priority_of
        self._timers = site.settings.timers
        self._deadlines: list[tuple[int, str, int]] = []  # a heap of (time, job, attempt); some have ended

    def holds_others_up(self, request: Request) -> bool:
        """Whether it is old enough and has the priority for nodes to be kept for it."""
        timers, job = self._timers, request.entry.job
        if self.view.now_us - job.submit_us < timers.reserve_from_age_us:
            return False
        least = timers.reserve_from_priority
        return not (least and self._priority_of) or self._priority_of(job) >= least

    def start(self, request: Request, allowed: int, why: str) -> bool:
        """Launch its next job on some of those nodes, if it fits."""
        view, nodes, entry = self.view, self.nodes, request.entry
        usable = nodes.with_room(request.need) & allowed
        if usable.bit_count() < request.need.least or entry.job.cpus * entry.job.units > view.pool.free_cpus:
            return False
        if request.parts:
            started = self._start_jointly(request, usable, why)
        else:
            slots = self._place(request, usable)
            started = [view.launch(entry, slots, why=why)] if slots else []
        for job in started:
            self.track(job)
        if started:
            nodes.catch_up()
            if not entry.pending:
                self.requests.remove(entry)
        return bool(started)

    def _place(self, request: Request, usable: int) -> list[Slot] | None:
        job, need, nodes, placement = request.entry.job, request.need, self.nodes, self._placement
        if type(placement) is Consecutive:
            # Its rule, without a look at each node. A job that spreads prefers nodes that it can fill.
            filled = usable & nodes.idle if need.spreads and not need.per_node else usable
            if need.spreads and need.per_node:
                filled &= nodes.with_room(need, need.per_node)
            best = nodes.choose(filled, need.nodes)
            return fill(job, chain.from_iterable(map(nodes.hosts, (best, usable ^ best))))
        slots = placement.place(job, self.view)
        if not slots or all(usable >> slot.host.index & 1 for slot in slots):
            return slots
        if type(placement).rank is Placement.rank:
            return None
        return fill(job, (host for host in placement.rank(job, self.view) if usable >> host.index & 1))

    def _start_jointly(self, request: Request, usable: int, why: str) -> list[RunningJob]:
        view, nodes, entry = self.view, self.nodes, request.entry
        assert request.parts and view.pool.rules.joint

        def hosts_for(part: JobSpec) -> list[Host]:
            need = (
                self.site.need(part)
                if entry.job.group
                else self.site.types.need(part, request.partition.name)
            )
            return nodes.in_order(usable & nodes.with_room(need), need.nodes)

        if isinstance(view, Subview):  # which launches only the plan that the pool makes
            plan = view.pool.rules.joint.plan(entry.job)
            if not (plan and all(usable >> share.host.index & 1 for share in plan)):
                return []
            view.launch(entry, plan[0].host, why=why)
            return [job for job in view.running.values() if job not in nodes.running]
        plan = arrange(request.parts, hosts_for, lambda host: host.free)
        return view.launch_jointly(entry, plan, why=why) if plan else []

    def track(self, job: RunningJob) -> None:
        spec = job.entry.job
        limit_us = time_limit_us(spec)
        mask = self.nodes.add(job, job.launched_us + limit_us)
        if self.on_start:
            self.on_start(job, mask)
        if (allowed_us := allowed_run_us(spec, self.partition_of(job))) < inf:
            deadline_us = self.next_limit_check_us(job.launched_us + allowed_us + 1)
            heappush(self._deadlines, (deadline_us, job.name, job.attempt))

    def next_limit_check_us(self, time_us: float) -> int:
        return self.site.next_tick_us(time_us, _LIMIT_CHECK_US)

    def partition_of(self, job: RunningJob) -> Partition:
        partitions = self.site.terms(job.entry.job).partitions
        if len(partitions) == 1:
            return partitions[0]
        mask = self.nodes.running[job][1]
        return next(
            (each for each in partitions if not mask & ~self.site.types.members(each.name)), partitions[0]
        )

    def earlier_deadline_us(self, time_us: float) -> float:
        """That time, unless a job must be killed before it."""
        deadlines = self._deadlines
        while deadlines and deadlines[0][0] < time_us:
            if self._still_running(*deadlines[0][1:]):
                return deadlines[0][0]
            heappop(deadlines)
        return time_us

    def _still_running(self, name: str, attempt: int) -> RunningJob | None:
        job = self.view.running.get(name)
        return job if job and job.attempt == attempt else None

    def enforce_time_limits(self) -> None:
        while self._deadlines and self._deadlines[0][0] <= self.view.now_us:
            if job := self._still_running(*heappop(self._deadlines)[1:]):
                self.cancel(job, "it ran past its time limit")
                heappush(self._deadlines, (self.view.now_us + _LIMIT_CHECK_US, job.name, job.attempt))

    def cancel(self, job: RunningJob, why: str) -> None:
        """With the rest of its group."""
        group = job.entry.job.group
        for each in (
            [other for other in self.nodes.running if other.entry.job.group == group] if group else [job]
        ):
            self.view.explain(f"{each.name} is killed: {why}")
            self.view.kill(each)
            each.preempting = True


def allowed_run_us(job: JobSpec, partition: Partition) -> float:
    """How long Slurm lets it run. A job that states no limit has none here, nor one that its log shows overrunning."""
    if job.estimate_us is None or (is_logged(job) and job.estimate_us <= (job.duration_us or 0)):
        return inf
    return job.estimate_us + partition.overtime_us
