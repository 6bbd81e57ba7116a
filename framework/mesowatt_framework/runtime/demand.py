"""Sums up the waiting jobs, so that a shared cluster's master need not offer every free agent to place a few.

That holds only for a policy that `_fills_in_order`: it takes agents in the cluster's order, goes on to the next
only when it has used this one or no job that it would start fits there, and heeds nothing else on offer.
A subclass may do otherwise, so each class must say so for itself.
"""

from functools import cached_property

from mesowatt_core.jobs import JobSpec
from mesowatt_core.messages.scheduler import Demand
from mesowatt_framework.api.policy import Policy, QueuePolicy
from mesowatt_framework.api.view import View
from mesowatt_framework.state.host import special_needs

SHORT_QUEUE = 32  # a longer one costs too much to read each time, and likely has a small job

Bounds = tuple[int, int, int, int]


class DemandReader:
    def __init__(self, view: View, policy: Policy) -> None:
        self._view = view
        self._policy = policy
        self._pool_version = -1  # for which `_applies` was worked out
        self._applies = False

    def read(self) -> Demand | None:
        """None if the policy must see every offer."""
        view = self._view
        if self._pool_version != view.pool.version:
            self._pool_version = view.pool.version
            self._applies = _fills_in_order(self._policy) and self._only_cpus_and_memory_count()
        if not self._applies or not view.queue.size or view.explaining:
            return None
        if view.queue.size <= SHORT_QUEUE:
            bounds = _bounds([entry.job for entry in view.queue])
        else:
            bounds = self._bounds_of_workload
        return Demand(view.queue.size, *bounds) if bounds else None

    def _only_cpus_and_memory_count(self) -> bool:
        pool = self._view.pool
        return not (pool.rules.watts_as_resource or pool.rules.partitioned) and all(
            host.exact for host in pool
        )

    @cached_property
    def _bounds_of_workload(self) -> Bounds | None:
        return _bounds([entry.job for entry in self._view.queue.entries])


def _fills_in_order(policy: Policy) -> bool:
    if isinstance(policy, QueuePolicy):
        return _says_so(policy) and _says_so(policy.placement) and not (policy._sorted_by or policy.preempts)
    return _says_so(policy) and not getattr(policy, "sorted_offers", False)


def _says_so(part: object) -> bool:
    return "_fills_in_order" in vars(type(part))


def _bounds(jobs: list[JobSpec]) -> Bounds | None:
    if any(map(special_needs, jobs)):
        return None
    cpus, mem = [job.cpus for job in jobs], [job.mem for job in jobs]
    return min(cpus), min(mem), max(cpus), max(mem)
