"""The part of the view that is about power: what a policy can read, and its checked requests."""

from collections.abc import Callable, Iterable
from functools import cached_property
from numbers import Real

from mesowatt_core.errors import PolicyError
from mesowatt_core.machine import earliest
from mesowatt_core.messages.scheduler import Subscribed
from mesowatt_framework.api.budget import Budget, BudgetUse
from mesowatt_framework.api.series import Tariff, Tariffs
from mesowatt_framework.state.host import Clock, Host, RunningJob
from mesowatt_framework.state.pool import Pool
from mesowatt_framework.state.power import PowerState


class PowerDesk:
    """One for a framework, which its view and all subviews share. Each part is made when it is first read."""

    def __init__(self, pool: Pool, clock: Clock) -> None:
        self.state = PowerState(pool, clock)
        self.forecast_error, self.seed = 0.0, 0
        self.plans_slowdown = False  # queues go by the work that is left, not by the time since a launch
        self.after_pass: list[Callable[[], None]] = []
        self.use: BudgetUse | None = None
        self.next_change_us: int | None = None  # the next of any budget
        self._pool = pool
        self._clock = clock

    @property
    def told(self) -> Subscribed:
        if self.state.told is None:
            raise PolicyError(
                "used power before the run had started, or is a built-in that does not say `watches = True`"
            )
        return self.state.told

    @cached_property
    def tariffs(self) -> Tariffs:
        tariffs = Tariffs()
        for series in self.told.tariffs:
            error = 0.0 if series.name == "pue" else self.forecast_error
            tariffs[series.name] = Tariff(series, self._clock, error, self.seed)
        if "electricity" in tariffs:
            tariffs["price"] = tariffs["electricity"]
        return tariffs

    @property
    def budget(self) -> Budget | None:
        if self.use is None and self.told.budgets:
            self.use = BudgetUse(self.told.budgets, self._pool, self._clock)
            self.state.changed, self.state.in_use = self.use.changed, True
            self._find_next_change(self._clock.now_us)
        return None if self.use is None else self.use.cluster

    def take_changes(self, now_us: int, ended: Iterable[RunningJob]) -> bool:
        """Before a pass. Returns whether something about power calls for one."""
        due, self.state.pass_due = self.state.pass_due, False
        if self.use is not None:
            self.use.changed |= {host: None for job in ended for _, hosts in job.runs for host in hosts}
            if self.next_change_us is not None and self.next_change_us <= now_us:
                self._find_next_change(now_us)
                return True
        return due

    def _find_next_change(self, now_us: int) -> None:
        assert self.use is not None
        budgets = [self.use.cluster, *self.use.cluster.racks.values()]
        self.next_change_us = earliest(*(budget.next_change(now_us) for budget in budgets))


class PowerView:
    """`View` extends it. Watts are milliwatts, as in `host.spec`."""

    pool: Pool
    _power: PowerDesk

    @property
    def tariffs(self) -> Tariffs:
        return self._power.tariffs

    @property
    def budget(self) -> Budget | None:
        """The whole cluster's, even in a subview. Once it has been read, each change of a budget brings a pass."""
        return self._power.budget

    @property
    def headroom(self) -> int | None:
        """That of the cluster's budget, if there is one."""
        budget = self._power.budget
        return None if budget is None else budget.headroom

    @property
    def draw(self) -> int | None:
        """The whole cluster's. None, like `energy_j`, if some agent has no power figures."""
        return self._power.state.draw if self._power.told else None

    @property
    def energy_j(self) -> float | None:
        """What the whole cluster has used since second 0."""
        return self._power.state.energy_j if self._power.told else None

    def set_cap(self, host: Host, share: float) -> None:
        """Let the host draw no more than this share of its peak, idle included. 1 lifts the policy's cap."""
        self._check(host, "cap")
        if not (isinstance(share, Real) and 0 <= share <= 1):
            raise PolicyError(f"asked to cap {host.name!r} at {share!r}, but a cap is a share from 0 to 1")
        self._power.state.set_cap(host, float(share))

    def sleep(self, host: Host) -> None:
        """Put an idle host to sleep. It stays on offer, and a launch there wakes it."""
        self._check(host, "put to sleep")
        if host.spec.instance_type:
            raise PolicyError(f"asked to put to sleep the instance {host.name!r}, which ends when it is idle")
        if job := next(iter(host.jobs.values()), None):
            raise PolicyError(f"asked to put to sleep {host.name!r}, where {job.name!r} runs; see host.jobs")
        self._power.state.sleep(host)

    def wake(self, host: Host) -> None:
        """Wake a host ahead of need. A pass comes when it is ready."""
        self._check(host, "wake")
        self._power.state.wake(host)

    def _check(self, host: Host, verb: str) -> None:
        if not (self._power.told and isinstance(host, Host) and self.pool.hosts.get(host.name) is host):
            raise PolicyError(f"asked to {verb} {getattr(host, 'name', host)!r}: give a Host of view.pool")
        if host.spec.watts is None and verb != "wake":
            raise PolicyError(f"asked to {verb} {host.name!r}, which has no power figures")
