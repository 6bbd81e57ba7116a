"""When the running jobs are expected to give back what they hold."""

from bisect import bisect_left, insort
from collections.abc import Sequence
from itertools import count
from math import gcd, inf

from mesowatt_core.jobs import JobSpec
from mesowatt_core.resources import Resources
from mesowatt_core.units import FOREVER_US
from mesowatt_framework.host import Host
from mesowatt_framework.policies.queues import estimate_us
from mesowatt_framework.running import RunningJob
from mesowatt_framework.view import View

Release = tuple[int, int, int, RunningJob, list[int]]
"""A time, a number that breaks ties, and the CPUs, job and parts that are expected to end then."""


def estimate_on_us(job: JobSpec, host: Host) -> int:
    if job.estimate_us is None and host.spec.power_class in job.class_to_duration:
        return job.class_to_duration[host.spec.power_class]
    return estimate_us(job)


def least_estimate_us(job: JobSpec) -> int:
    if job.estimate_us is None and job.class_to_duration:
        return min(estimate_us(job), *job.class_to_duration.values())
    return estimate_us(job)


def ends_us(job: JobSpec, hosts: Sequence[Host], launched_us: int) -> list[int]:
    """When each of a job's tasks is expected to end. They start together, once every agent has booted."""
    start_us = max(launched_us, *[host.ready_us for host in hosts])
    if job.class_to_duration:
        return [min(start_us + estimate_on_us(job, host), FOREVER_US) for host in hosts]
    return [min(start_us + estimate_us(job), FOREVER_US)] * len(hosts)


class Timeline:
    """Call `note_ends` in every pass, and `catch_up` before relying on the rest."""

    def __init__(self, view: View) -> None:
        self.releases: list[Release] = []  # earliest first
        self.withheld: dict[Host, Resources] = {}  # what is neither on offer nor held by our tasks
        self._view = view
        self._by_job: dict[RunningJob, list[Release]] = {}
        self._numbers = count()
        self._held_cpus = 0
        self._all_accounted_for = False
        self._changed = view.pool.watch()
        jobs = [entry.job for entry in view.queue.entries]
        self._job_grain = gcd(*{job.cpus for job in jobs})
        self._most_mem_per_cpu = max([_mem_per_cpu(job.cpus, job.mem) for job in jobs if job.mem], default=0)
        self._agents = -1  # when the pool was last measured

    def note_ends(self) -> None:
        for job in self._view.ended:
            for release in self._by_job.pop(job, ()):
                del self.releases[bisect_left(self.releases, release)]
                self._held_cpus -= release[2]
            for host, _ in job.parts.values():
                if host in self._view.grown:
                    break
                self._changed[host] = None  # its offer comes later than the news

    def catch_up(self) -> None:
        view = self._view
        for job in reversed(view.running.values()):  # the latest first
            if job in self._by_job:
                break
            self._add(job)
        if view.elastic or len(view.pool) != self._agents:
            self._measure_pool()
        self._all_accounted_for = view.pool.free_cpus + self._held_cpus == self._all_cpus
        if self.withheld or not self._all_accounted_for:
            self._find_withheld()

    def counting_will_do(self, job: JobSpec) -> bool:
        """Whether enough free CPUs, wherever they are, always make room for the job."""
        limited = job.gpus or job.other or job.host or job.partitions or job.one_unit_per_host
        return (
            self._all_accounted_for
            and not (self.withheld or limited or self._view.pool.rules.watts_as_resource)
            and job.cpus > 0
            and self._grain % job.cpus == 0
            and (not job.mem or self._memory_is_ample)
        )

    def _add(self, job: RunningJob) -> None:
        spec, parts = job.entry.job, job.parts
        by_end = {min(job.launched_us + estimate_us(spec), FOREVER_US): list(parts)}
        if parts and (spec.class_to_duration or self._view.elastic):
            ends = ends_us(spec, [host for host, _ in parts.values()], job.launched_us)
            by_end = {}
            for part, end_us in zip(parts, ends, strict=True):
                by_end.setdefault(end_us, []).append(part)
        releases = self._by_job[job] = []
        for end_us, ending in by_end.items():
            cpus = sum([parts[part][1].resources.cpus for part in ending])
            releases.append((end_us, next(self._numbers), cpus, job, ending))
            insort(self.releases, releases[-1])
            self._held_cpus += cpus

    def _measure_pool(self) -> None:
        pool = self._view.pool
        self._agents = len(pool)
        self._all_cpus = sum([host.total.cpus for host in pool])
        sizes = {(host.total.cpus, host.total.mem) for host in pool}
        self._grain = gcd(self._job_grain, *[cpus for cpus, _ in sizes])
        self._memory_is_ample = all(_mem_per_cpu(*size) >= self._most_mem_per_cpu for size in sizes)

    def _find_withheld(self) -> None:
        for host in self._changed:
            withheld = host.total - host.free
            for task_id, job in host.tasks.items():
                withheld -= job.parts[int(task_id.rpartition(".")[2])][1].resources
            if withheld and host.name in self._view.pool.hosts:
                self.withheld[host] = withheld
            else:
                self.withheld.pop(host, None)
        self._changed.clear()


def _mem_per_cpu(cpus: int, mem: int) -> float:
    return mem / cpus if cpus else inf
