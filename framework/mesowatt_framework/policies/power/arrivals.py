"""The jobs that a plan may know of, and what they suggest of the jobs to come."""

from collections import deque
from statistics import fmean
from typing import NamedTuple

from mesowatt_core.jobs import JobSpec
from mesowatt_framework.api.view import View
from mesowatt_framework.state.queue import Entry, estimate_us

_MEMORY = 100  # arrivals
_QUIET = 5  # mean gaps without an arrival, after which no more are expected


class Pressure(NamedTuple):
    """Of the latest arrivals. All are 0 before a second batch has come, and once arrivals seem to have stopped."""

    load: float = 0.0  # their work, as a share of what the CPUs could have done meanwhile; at most 1
    urgent: float = 0.0  # the share of them that could not wait for a job of their mean length to end
    window_us: float = 0.0  # their mean time from arrival to deadline


class Arrivals:
    """A job is known from `notice_us` before it arrives. Nothing else here reads the workload's future."""

    def __init__(self, view: View, notice_us: float) -> None:
        self._view, self._notice_us = view, notice_us
        self._unknown = view.queue.by_arrival[::-1]
        self._first_us = 0
        self._times_us: deque[int] = deque(maxlen=_MEMORY)  # each once
        self._recent: deque[JobSpec] = deque()
        self._since_us = 0  # the arrival before those

    def news(self) -> list[Entry]:
        """Those that have become known since the last call."""
        found = []
        while self._unknown and self._unknown[-1].job.submit_us <= self._view.now_us + self._notice_us:
            found.append(self._unknown.pop())
            job = found[-1].job
            if not self._times_us:
                self._first_us = self._since_us = job.submit_us
            if not self._times_us or job.submit_us > self._times_us[-1]:
                self._times_us.append(job.submit_us)
            if job.submit_us > self._since_us:  # the first batch says nothing of a rate
                self._recent.append(job)
            while len(self._recent) > _MEMORY and self._recent[0].submit_us < job.submit_us:
                self._since_us = self._recent.popleft().submit_us
        return found

    def quiet_us(self) -> int | None:
        """When arrivals will seem to have stopped, unless another comes. None if they do already."""
        if len(times := self._times_us) < 2:
            return None
        quiet_us = times[-1] + _QUIET * (times[-1] - times[0]) // (len(times) - 1) - self._notice_us
        return int(quiet_us) if quiet_us >= self._view.now_us + 1 else None

    def last_us(self) -> int:
        """A guess at the last arrival. Unless they have stopped, they go on for as long again."""
        last_us = self._times_us[-1] if self._times_us else 0
        return 2 * last_us - self._first_us if self.quiet_us() else last_us

    def pressure(self) -> Pressure:
        """Notice lessens it, to nothing once it is as long as the mean time from arrival to deadline."""
        jobs, cpus = self._recent, sum(host.total.cpus for host in self._view.pool)
        if not (jobs and cpus and self.quiet_us()):
            return Pressure()
        work = sum(job.cpus * job.units * job.count * estimate_us(job) for job in jobs)
        load = min(1.0, work / cpus / (self._times_us[-1] - self._since_us))
        windows = [(job, job.deadline_us - job.submit_us) for job in jobs if job.deadline_us is not None]
        window_us = fmean(span for _, span in windows) if windows else 0.0
        if self._notice_us and windows:
            load *= max(0.0, 1 - self._notice_us / max(1.0, window_us))
        mean_us = fmean(map(estimate_us, jobs))
        urgent = sum(0 <= span - estimate_us(job) < mean_us for job, span in windows)
        return Pressure(load, urgent / len(jobs), window_us)
