"""The power model from a policy's side: what a cap would do to a host's jobs. Watts are milliwatts."""

from math import ceil

from mesowatt_core import power
from mesowatt_core.jobs import JobSpec
from mesowatt_core.resources import Resources
from mesowatt_framework.api.view import View
from mesowatt_framework.state.host import Host, RunningJob

# For each phase: from and until, as shares of the run time, and its draw, as a share of the peak.
Profile = tuple[tuple[float, float, float], ...]
STEADY: Profile = ((0.0, 1.0, 1.0),)
_MOST_PHASES = 8  # that a plan tells apart


class PowerModel:
    """One host with the tasks that this framework has there now. A job with phases counts at its peak."""

    def __init__(self, host: Host) -> None:
        spec = self._spec = host.spec
        self._tasks = {job: job.parts[job.part_on(host)][1] for job in host.jobs.values()}
        load = power.Load()
        for task in self._tasks.values():
            load.add(task.watts, task.resources)
        self.demand = load.demand(spec)  # above idle, with no cap
        self.shared = host._others_demand > 0  # with another framework, so the master refuses caps and sleep
        self.can_sleep = not (spec.watts is None or spec.instance_type) and bool(
            spec.sleep_watts or spec.wake_time_us or spec.sleep_after_us is not None
        )

    def watts(self, cap: float) -> int:
        """Its draw above idle under that cap."""
        return power.supplied(self.demand, self._limit(cap))

    def speed(self, job: RunningJob, cap: float) -> float:
        """The job's share of full speed here under that cap."""
        spec = job.entry.job
        supply = power.supply(self._asked(spec), self._limit(cap))
        return power.speed(supply, spec.exponent, 0.0, 0.0, spec.burst) / self._crowding(job)

    def cap_for(self, job: RunningJob, speed: float) -> float:
        """The lowest cap that gives the job that speed, or 1 if none does."""
        spec, speed = job.entry.job, speed * self._crowding(job)
        if speed >= 1 or spec.burst == 0:
            return 1.0
        if spec.burst is not None and speed > 0:
            speed = spec.burst / (1 / speed - 1 + spec.burst)
        return self._cap(speed**spec.exponent, spec)

    def cheapest_cap(self, job: RunningJob, fixed_watts: float) -> float:
        """The cap that takes the least energy for the job's work, if each moment of it also costs `fixed_watts`."""
        spec = job.entry.job
        if spec.exponent <= 1 or not self.demand:
            return 1.0
        return self._cap(fixed_watts / ((spec.exponent - 1) * self.demand), spec)

    def _cap(self, supply: float, job: JobSpec) -> float:
        if supply >= 1 or not self._spec.peak_watts:
            return 1.0
        limit = ceil(max(supply, 1 / power.DEEPEST_THROTTLE) * self._asked(job))
        return min(1.0, (self._spec.idle_watts + limit) / self._spec.peak_watts)

    def _limit(self, cap: float) -> int:
        return round(cap * self._spec.peak_watts) - self._spec.idle_watts

    def _asked(self, job: JobSpec) -> int:
        return self.demand if job.burst is None else max(self.demand, self._spec.watts or 0)

    def _crowding(self, job: RunningJob) -> float:
        spec = job.entry.job
        if not ((spec.contention or spec.contention_by_kind) and self._spec.cpus):
            return 1.0
        beside = [(j.entry.job.kind, task.resources.cpus) for j, task in self._tasks.items() if j is not job]
        contention = power.mean_contention(spec.contention_by_kind, spec.contention, beside)
        return 1 + contention * sum(cpus for _, cpus in beside) / self._spec.cpus


def unit_watts(job: JobSpec, host: Host) -> int:
    """What one unit of the job asks for there."""
    stated = host.drawn_watts(job)
    if stated is not None or not host.spec.cpus:
        return stated or 0
    cpus = min(job.cpus, host.spec.cpus)
    return power.demand_of(host.spec, Resources(cpus, gpus=(job.gpu_share,) * job.gpus))


def profile_of(job: JobSpec) -> Profile:
    """Its phases, with neighbours joined if there are many."""
    if not (total_us := sum(phase.duration_us for phase in job.phases)):
        return STEADY
    peak = max(phase.watts or 0 for phase in job.phases) or 1
    size, profile, since = ceil(len(job.phases) / _MOST_PHASES), [], 0.0
    for first in range(0, len(job.phases), size):
        length = used = 0.0
        for phase in job.phases[first : first + size]:
            use = 1.0 if phase.cpu_use is None else phase.cpu_use
            length += phase.duration_us / total_us
            used += phase.duration_us / total_us * (use if phase.watts is None else phase.watts / peak)
        if length:
            profile.append((since, since + length, used / length))
        since += length
    return tuple(profile)


def budget_shares(view: View, until_us: int) -> dict[Host, float]:
    """The share of its `watts` that each host gets while the budgets are at their lowest and every host is busy."""
    shares: dict[Host, float] = {}
    for budget in [view.budget, *view.budget.racks.values()] if view.budget else ():
        hosts = [host for host in view.pool if budget.covers(host)]
        room = budget.lowest(view.now_us, until_us) - sum(host.spec.idle_watts for host in hosts)
        share = power.supply(sum(host.spec.watts or 0 for host in hosts), room)
        shares |= {host: min(share, shares.get(host, 1.0)) for host in hosts}
    return shares


def sure_speed(job: JobSpec, host: Host, budget_share: float) -> float:
    """What the job can count on if the host fills up, under a capper's present cap and that share of a budget."""
    spec, units, supply = host.spec, max(1, host.room(job, host.total)), 1.0
    if spec.watts:
        limit = min(host._others_cap * spec.peak_watts - spec.idle_watts, budget_share * spec.watts)
        supply = power.supply(max(unit_watts(job, host) * units, spec.watts), limit)
    others = 1 - job.cpus * (units if job.units == 1 else 1) / spec.cpus if spec.cpus else 0.0
    contention = max([job.contention, *job.contention_by_kind.values()])
    return power.speed(supply, job.exponent, contention, max(others, 0.0), job.burst)
