"""The nodes as the schedulers see them: which are free now, and which will be as jobs reach their limits."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import reduce
from heapq import heappop, heappush
from itertools import accumulate
from math import inf
from operator import or_
from typing import TYPE_CHECKING, NamedTuple

from mesowatt_core.resources import NOTHING, Resources
from mesowatt_framework.api.view import View
from mesowatt_framework.placements.consecutive import by_weight, choose, hosts_in
from mesowatt_framework.policies.slurm.needs import Amounts, Need
from mesowatt_framework.state.host import Host, RunningJob

if TYPE_CHECKING:
    from mesowatt_framework.policies.slurm.shared_nodes import SharedNodes, Step

FreeBy = Callable[[float], int]
"""The nodes that will have room for a job by a time."""


class _Handover(NamedTuple):
    time_us: int
    task_id: str  # it only breaks ties
    mask: int
    closed: int
    shares: list[tuple[Host, Resources]]


class Nodes:
    """Masks, as in `needs.py`. It is made afresh when agents come or go."""

    def __init__(self, view: View, changed: dict[Host, None]) -> None:
        hosts = [host for host in view.pool if not host.spec.instance_type]
        self.idle = 0
        self.partly_free = 0
        self.completing = 0  # a job has just left, and what it held may not be used yet
        self.closed = 0  # those of them that it had to itself
        self.ends_us: list[int] = []  # these two: of the running jobs, by when their limits are up
        self.masks: list[int] = []
        self.running: dict[RunningJob, tuple[int, int]] = {}
        self._bits = {host: 1 << host.index for host in hosts}
        self._by_index = hosts[:1] * (max((host.index for host in hosts), default=0) + 1)
        for host in hosts:
            self._by_index[host.index] = host
        self._most_cpus = max((host.total.cpus for host in hosts), default=0)
        self._weights = by_weight(hosts)
        self._changed = changed
        self._changed |= dict.fromkeys(hosts)
        self._handovers: list[_Handover] = []  # a heap
        self._withheld: dict[Host, Resources] = {}  # on shared nodes that are completing
        self._busy_from: list[int] | None = None  # the nodes of the last 0, 1, 2... jobs to end
        self._shared: SharedNodes | None = None

    def hosts(self, mask: int) -> list[Host]:
        return hosts_in(mask, self._by_index)

    def mask_of(self, hosts: list[Host]) -> int:
        return reduce(or_, filter(None, map(self._bits.get, hosts)), 0)

    def choose(self, mask: int, count: int) -> int:
        return choose(mask, count, self._weights)

    def in_order(self, mask: int, count: int) -> list[Host]:
        """The best `count` of the nodes, and then the others."""
        best = self.choose(mask, count)
        return self.hosts(best) + self.hosts(mask ^ best)

    def catch_up(self) -> bool:
        """Take in the pool's changes. Returns whether more is free."""
        idle = partly_free = changed = 0
        grew, bits, withheld = False, self._bits, self._withheld
        for host in self._changed:
            bit, free = bits.get(host, 0), host.free
            changed |= bit
            if withheld and host in withheld:
                free -= withheld[host]
            if free.cpus == host.total.cpus and free.mem == host.total.mem and not host.jobs:
                idle |= bit
            elif free.cpus > 0 and bit:
                partly_free |= bit
                grew |= self._sharing().set_free(host.index, free)
        self._changed.clear()
        grew |= bool(idle & ~self.idle or partly_free & ~(self.partly_free | self.idle))
        self.idle = self.idle & ~changed | idle
        self.partly_free = self.partly_free & ~changed | partly_free
        return grew

    def add(self, job: RunningJob, end_us: int) -> int:
        mask = 0
        for _, hosts in job.runs:
            mask |= self.mask_of(hosts)
        self.running[job] = (end_us, mask)
        at = bisect_right(self.ends_us, end_us)
        self.ends_us.insert(at, end_us)
        self.masks.insert(at, mask)
        self._note_change(job)
        return mask

    def remove(self, job: RunningJob, free_us: int) -> None:
        """Its nodes are completing until `free_us`."""
        end_us, mask = self.running.pop(job)
        at = self.masks.index(mask, bisect_left(self.ends_us, end_us))
        del self.ends_us[at], self.masks[at]
        shares = self._note_change(job)
        if late := mask & self.partly_free:  # its offer may have come before the news of its end
            self._changed |= dict.fromkeys(self.hosts(late))
        closed = mask
        for host, held in shares:
            self._withheld[host] = self._withheld.get(host, NOTHING) + held
            self._changed[host] = None
            closed &= ~self._bits[host]
        heappush(self._handovers, _Handover(free_us, job.first_task_id, mask, closed, shares))
        self.completing |= mask
        self.closed |= closed

    def _note_change(self, job: RunningJob) -> list[tuple[Host, Resources]]:
        """Returns what it holds of nodes that it shares."""
        self._busy_from = None
        shares = [
            (host, task.resources)
            for task, hosts in job.runs
            if task.resources.cpus < self._most_cpus
            for host in hosts
            if task.resources.cpus < host.total.cpus and host in self._bits
        ]
        for host, _ in shares:
            self._sharing().changed[host] = None
        return shares

    @property
    def next_handover_us(self) -> float:
        return self._handovers[0][0] if self._handovers else inf

    def hand_over(self, now_us: int) -> None:
        handovers = self._handovers
        while handovers and handovers[0][0] <= now_us:
            for host, held in heappop(handovers).shares:
                if left := self._withheld.pop(host) - held:
                    self._withheld[host] = left
                self._changed[host] = None
        self.completing = self.closed = 0
        for handover in handovers:
            self.completing |= handover.mask
            self.closed |= handover.closed

    def with_room(self, need: Need, amounts: Amounts | None = None) -> int:
        """For one unit or those amounts. Further resources are left for the launch to check."""
        mask = self.idle & need.capable
        if self._shared and (shared := self.partly_free & need.sharing):
            mask |= shared & self._shared.fitting(amounts or need.unit)
        return mask & ~self.closed if self.closed else mask

    def free_by(self, need: Need, also: int) -> FreeBy:
        """With `also` taken for free. Nodes that are down, or another framework's, never are."""
        if self._busy_from is None:
            self._busy_from = list(accumulate(reversed(self.masks), or_, initial=0))
        busy_from, ends_us, count = self._busy_from, self.ends_us, len(self.ends_us)
        known = (self.idle | self.completing | busy_from[-1]) & need.capable
        also &= known

        waited_for = known ^ also

        def idle_by(time_us: float) -> int:
            return known ^ waited_for & busy_from[count - bisect_right(ends_us, time_us)]

        if not (self._shared and need.per_node):
            return idle_by
        fitting_by, sharing = self._shared.fitting_by(need.per_node), known & need.sharing
        return lambda time_us: idle_by(time_us) | sharing & fitting_by(time_us)

    def _sharing(self) -> "SharedNodes":
        if self._shared is None:
            from mesowatt_framework.policies.slurm.shared_nodes import SharedNodes

            self._shared = SharedNodes(len(self._by_index), self._steps)
        return self._shared

    def _steps(self, host: Host) -> "list[Step]":
        held = [
            (self.running[job][0], need.cpus, need.mem, sum(need.gpus))
            for job in host.jobs.values()
            if job in self.running
            for task, hosts in job.runs
            if (need := task.resources) and host in hosts
        ]
        cpus, mem, gpus = host.total.cpus, host.total.mem, sum(host.total.gpus)
        steps: list[Step] = []
        for end_us, its_cpus, its_mem, its_gpus in sorted(
            held, reverse=True
        ):  # back in time from when it is idle
            steps.append((end_us, cpus, mem, gpus))
            cpus, mem, gpus = cpus - its_cpus, mem - its_mem, gpus - its_gpus
        return [*steps[1:], (-inf, cpus, mem, gpus)] if steps else []
