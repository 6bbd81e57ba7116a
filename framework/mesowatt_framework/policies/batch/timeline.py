"""When the running jobs are expected to give back what they hold."""

from bisect import bisect_left, insort
from collections.abc import Sequence
from itertools import count
from math import gcd, inf

from mesowatt_core.jobs import JobSpec
from mesowatt_core.resources import Resources
from mesowatt_core.units import FOREVER_US
from mesowatt_framework.api.view import View
from mesowatt_framework.state.host import Host, RunningJob, special_needs
from mesowatt_framework.state.queue import estimate_us, remainder

Release = tuple[int, int, int, RunningJob, Sequence[int]]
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
    start_us = launched_us
    for host in hosts:
        if host.ready_us > start_us:
            start_us = host.ready_us
    if job.class_to_duration:
        ends = [min(start_us + estimate_on_us(job, host), FOREVER_US) for host in hosts]
        return [max(ends)] * len(ends) if job.coupled else ends
    return [min(start_us + estimate_us(job), FOREVER_US)] * len(hosts)


def estimated_work_left_us(job: RunningJob) -> int:
    """At full speed, by its estimate and the work that it has done."""
    spec = remainder(job.entry.job, job.done)
    estimate = max([estimate_on_us(spec, hosts[0]) for _, hosts in job.runs], default=0)
    if FOREVER_US in (estimate, spec.duration_us):
        return FOREVER_US
    return estimate - max([task.duration_us for task, _ in job.runs], default=0) + job.remaining_us


class Timeline:
    """The expected ends of the running jobs, in order, and whether the cluster is simple enough to count CPUs.

    Call `note_ends` in every pass in which jobs have ended, and `catch_up` before reading anything.
    """

    def __init__(self, view: View) -> None:
        self.releases: list[Release] = []  # earliest first
        self.withheld: dict[Host, Resources] = {}  # what is neither on offer nor held by our tasks
        self.version = 0  # rises when the ends of running jobs are moved
        self._view = view
        self._by_job: dict[RunningJob, list[Release]] = {}
        self._numbers = count()
        self._held_cpus = 0
        self._countable = False  # every CPU is on offer or held by our tasks, and watts do not count
        self._changed: dict[Host, None] | None = None  # watched from the first time that CPUs are missing
        jobs = [entry.job for entry in view.queue.entries]
        sizes = {job.cpus for job in jobs}
        self._by_class = any(job.class_to_duration for job in jobs)
        self._job_grain = gcd(*sizes)
        self._jobs_are_alike = len(sizes) == 1 and 0 not in sizes and not any(map(special_needs, jobs))
        self._most_mem_per_cpu = max([_mem_per_cpu(job.cpus, job.mem) for job in jobs if job.mem], default=0)
        self.never_waits = False  # no agent has to boot or wake before a task starts
        self._agents = -1  # how many the pool had when it was last measured

    def note_ends(self) -> None:
        for job in self._view.ended:
            for release in self._by_job.pop(job, ()):
                del self.releases[bisect_left(self.releases, release)]
                self._held_cpus -= release[2]
            if self._changed is not None:
                for _, hosts in job.runs:
                    for host in hosts:
                        self._changed[host] = None  # its offer may come later than the news

    def catch_up(self) -> None:
        view = self._view
        for job in reversed(view.running.values()):  # the latest first
            if job in self._by_job:
                break
            self._add(job)
        if view._power.plans_slowdown:
            self._follow_speeds()
        if view.elastic or len(view.pool.hosts) != self._agents:
            self._measure_pool()
        all_accounted_for = view.pool.free_cpus + self._held_cpus == self._all_cpus
        if self.withheld or view.pool.rules.gave_back or not all_accounted_for:
            self._find_withheld()
        self._countable = (
            all_accounted_for and self._exact and not (self.withheld or view.pool.rules.watts_as_resource)
        )

    def cases(self) -> list[dict[Host, Resources]]:
        """Nobody says when other frameworks end or agents return, so a head must be safe for "now" and "never"."""
        return [self.withheld, {}] if self.withheld else [{}]

    def counting_will_do(self, job: JobSpec) -> bool:
        """Whether enough free CPUs, wherever they are, always make room for the job."""
        return self._countable and (self._all_jobs_are_plain or self._is_plain(job))

    def all_can_be_counted(self) -> bool:
        """Whether CPUs and estimates alone say when each job of the workload can run."""
        return self._countable and self._all_jobs_are_plain and self.never_waits and not self._by_class

    def end_us(self, job: RunningJob, part: int) -> int:
        if (releases := self._by_job.get(job)) is None:  # it was launched outside this subview
            return min(job.launched_us + estimate_us(job.entry.job), FOREVER_US)
        return releases[0][0] if len(releases) == 1 else next(each[0] for each in releases if part in each[4])

    def _is_plain(self, job: JobSpec) -> bool:
        """Its unit divides every agent and every other unit, so no CPUs are stranded, and memory never binds."""
        return (
            not special_needs(job)
            and job.cpus > 0
            and self._grain % job.cpus == 0
            and (not job.mem or self._memory_is_ample)
        )

    def _add(self, job: RunningJob) -> None:
        spec = remainder(job.entry.job, job.done) if job.done else job.entry.job
        if job.size and (spec.class_to_duration or self._view.elastic):
            self._by_job[job] = [
                self._expect(job, end_us, parts, sum([job.parts[part][1].resources.cpus for part in parts]))
                for end_us, parts in _parts_by_end(job).items()
            ]
            return
        cpus = 0
        for task, hosts in job.runs:
            cpus += task.resources.cpus * len(hosts)
        self._by_job[job] = [self._expect(job, job.launched_us + estimate_us(spec), job.numbers, cpus)]

    def _follow_speeds(self) -> None:
        """A waiting job is taken to go as slowly as the slowest that runs. Time is counted at that speed, so that
        its estimate holds as it is."""
        now_us = self._view.now_us
        slowest = min(filter(None, (job.speed for job in self._by_job)), default=1.0)
        moved = False
        for job, releases in self._by_job.items():
            left_us = estimated_work_left_us(job) * (slowest / job.speed if job.speed else 1)
            end_us = min(now_us + round(left_us), FOREVER_US)
            if abs(late_us := end_us - max(each[0] for each in releases)) > 1:
                releases[:] = [(each[0] + late_us, *each[1:]) for each in releases]
                moved = True
        if moved:
            self.releases[:] = sorted(each for releases in self._by_job.values() for each in releases)
            self.version += 1

    def _expect(self, job: RunningJob, end_us: int, parts: Sequence[int], cpus: int) -> Release:
        release = (end_us if end_us < FOREVER_US else FOREVER_US, next(self._numbers), cpus, job, parts)
        insort(self.releases, release)
        self._held_cpus += cpus
        return release

    def _measure_pool(self) -> None:
        pool = self._view.pool
        self._agents = len(pool)
        self.never_waits = not any(
            host.ready_us or host.spec.wake_time_us or host.spec.sleep_after_us is not None for host in pool
        )
        self._exact = not pool.rules.joint and all(host.exact for host in pool)
        self._all_cpus = sum([host.total.cpus for host in pool])
        sizes = {(host.total.cpus, host.total.mem) for host in pool}
        self._grain = gcd(self._job_grain, *[cpus for cpus, _ in sizes])
        self._memory_is_ample = all(_mem_per_cpu(*size) >= self._most_mem_per_cpu for size in sizes)
        self._all_jobs_are_plain = (
            self._jobs_are_alike and self._grain == self._job_grain and self._memory_is_ample
        )

    def _find_withheld(self) -> None:
        if self._changed is None:
            self._changed = self._view.pool.watch()
        for host in self._changed:
            withheld = host.total - host.free
            for job in host.jobs.values():
                withheld -= job.parts[job.part_on(host)][1].resources
            if withheld and host.name in self._view.pool.hosts:
                self.withheld[host] = withheld
            else:
                self.withheld.pop(host, None)
        self._changed.clear()


def _parts_by_end(job: RunningJob) -> dict[int, list[int]]:
    spec = remainder(job.entry.job, job.done)
    ends = ends_us(spec, [host for host, _ in job.parts.values()], job.launched_us)
    by_end: dict[int, list[int]] = {}
    for part, end_us in zip(job.parts, ends, strict=True):
        by_end.setdefault(end_us, []).append(part)
    return by_end


def _mem_per_cpu(cpus: int, mem: int) -> float:
    return mem / cpus if cpus else inf
