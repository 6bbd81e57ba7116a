"""The run's power budgets as a policy sees them, and the slowdown that they would cause. Watts are milliwatts."""

from collections.abc import Iterator, Sequence

from mesowatt_core import power
from mesowatt_core.jobs import JobSpec
from mesowatt_core.messages.scheduler import Series
from mesowatt_framework.api.series import Steps
from mesowatt_framework.api.tasks import task_holding
from mesowatt_framework.state.host import Clock, Host, Share, Slot, is_joint
from mesowatt_framework.state.pool import Pool


class Budget(Steps):
    """The cluster's, or one of its `racks`. It is known ahead, with no error."""

    def __init__(self, series: Series, use: "BudgetUse") -> None:
        super().__init__(series.times_us, series.values)
        self.rack = series.name  # empty for the cluster
        self.racks: dict[str, Budget] = {}
        self._attribute = series.attribute
        self._use = use
        self._bases = 0  # what its hosts draw with no tasks,
        self._wanted = 0  # and what their tasks would add if only policies' caps held them back

    @property
    def headroom(self) -> int:
        """What is left with every launched job at full supply. Below 0, jobs are slowed."""
        self._use.catch_up()
        return round(self.at(self._use.clock.now_us)) - self._bases - self._wanted

    @property
    def demand(self) -> int:
        """What the launched jobs would draw above idle, if only policies' caps held them back."""
        self._use.catch_up()
        return self._wanted

    def lowest(self, start_us: float, end_us: float) -> float:
        """From `start_us` until just before `end_us`."""
        first = self._index(start_us)
        return min(self._values[first : max(first, self._index(end_us - 1)) + 1])

    def covers(self, host: Host) -> bool:
        return not self.rack or host.spec.attributes.get(self._attribute) == self.rack

    def cost(self, job: JobSpec, where: Host | Sequence[Slot]) -> int:
        """How much of `headroom` starting the job there would take, waking its hosts included."""
        return self.costs(job, where).get(self, 0)

    def costs(self, job: JobSpec, where: Host | Sequence[Slot]) -> "dict[Budget, int]":
        """The same for the cluster and for each rack that it would use."""
        return {budget: sum(both) for budget, both in self._use.costs(job, where).items()}

    def speed(self, job: JobSpec, where: Host | Sequence[Slot], at_us: float | None = None) -> float:
        """The job's speed there beside the jobs that run now, under all budgets as they are now or at that time.

        It is 0 if the master would hold the launch back. Contention is left out.
        """
        time_us = self._use.clock.now_us if at_us is None else at_us
        supply = 1.0
        for budget, (bases, wanted) in self._use.costs(job, where).items():
            room, wanted = budget.at(time_us) - budget._bases - bases, budget._wanted + wanted
            if room < power.least_supplied(wanted):
                return 0.0
            supply = min(supply, power.supply(wanted, room))
        return power.speed(supply, job.exponent, 0.0, 0.0, job.burst)


class BudgetUse:
    """Adds up what hosts ask of each budget. It looks again only at those that have changed."""

    def __init__(self, series: Sequence[Series], pool: Pool, clock: Clock) -> None:
        self.clock = clock
        self.cluster, *racks = [Budget(each, self) for each in series]
        self.cluster.racks = {rack.rack: rack for rack in racks}
        self.changed = pool.watch()
        self._pool = pool
        self._attribute = racks[0]._attribute if racks else ""
        self._counted: dict[Host, tuple[int, int, power.Load]] = {}  # its base, what it wants, and its load

    def catch_up(self) -> None:
        for host in self.changed:
            load = power.Load()
            load.stated = host._others_demand
            for job in host.jobs.values():
                task = job.parts[job.part_on(host)][1]
                load.add(task.watts, task.resources)
            base, wanted = host.spec.sleep_watts if host.asleep else host.spec.idle_watts, _wanted(host, load)
            old_base, old_wanted, _ = self._counted.get(host, (0, 0, load))
            self._counted[host] = (base, wanted, load)
            for budget in self.over(host):
                budget._bases += base - old_base
                budget._wanted += wanted - old_wanted
        self.changed.clear()

    def over(self, host: Host) -> Iterator[Budget]:
        yield self.cluster
        if rack := self.cluster.racks.get(host.spec.attributes.get(self._attribute, "")):
            yield rack

    def costs(self, job: JobSpec, where: Host | Sequence[Slot]) -> dict[Budget, tuple[int, int]]:
        """What the job would add to each budget's bases, and to what is wanted."""
        self.catch_up()
        if (joint := self._pool.rules.joint) and is_joint(job):
            shares = joint.plan(job) or []
        else:
            slots = [Slot(where, job.units)] if isinstance(where, Host) else where
            shares = [
                Share(job, host, units, host.need(job, units, devices)) for host, units, devices, _ in slots
            ]
        costs: dict[Budget, tuple[int, int]] = {}
        for part, host, units, need in shares:
            base, wanted, before = self._counted[host]
            load = power.Load()
            load.stated, load.unstated = before.stated, before.unstated
            load.add(task_holding(need, part, host, units).watts, need)
            for budget in self.over(host):
                bases, more = costs.get(budget, (0, 0))
                costs[budget] = (bases + host.spec.idle_watts - base, more + _wanted(host, load) - wanted)
        return costs


def _wanted(host: Host, load: power.Load) -> int:
    spec = host.spec
    limit = round(min(host.own_cap, host._others_cap) * spec.peak_watts) - spec.idle_watts
    return power.supplied(load.demand(spec), limit)
