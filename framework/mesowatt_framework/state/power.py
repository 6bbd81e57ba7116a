"""What a framework knows of draws, caps and sleep, and what its policy has asked for.

A request changes its host at once, so that the rest of the pass sees it. The master's news then has the last word,
unless it was sent before the master saw that request.
"""

from collections.abc import Iterable

from mesowatt_core.messages.scheduler import HostPower, PowerNews, RequestPower, Subscribed
from mesowatt_core.units import MILLI, SECOND_US
from mesowatt_framework.state.host import Clock, Host
from mesowatt_framework.state.pool import Pool


class PowerState:
    def __init__(self, pool: Pool, clock: Clock) -> None:
        self.told: Subscribed | None = None  # only its series are kept; None unless the framework is watching
        self.asked: dict[Host, None] = {}  # in this pass
        self.sleepers: set[Host] = set()
        self.changed: dict[Host, None] | None = None  # for `BudgetUse`, once there is one
        self.in_use = False  # the policy has asked for something, or read the budget
        self.pass_due = False
        self.alarms_us: list[int] = []  # when hosts that it woke are ready; the framework takes these out
        self._pool = pool
        self._clock = clock
        self._news = PowerNews(0, 0.0, None)  # the last
        self._caps: dict[Host, float] = {}  # these two: requests that the master is not known to have seen
        self._sleep: dict[Host, bool] = {}
        self._unsent: dict[Host, int] = {}  # those of `_sleep` from this pass, with the `ready_us` they had
        self._serials: dict[Host, int] = {}
        self._serial = 0
        self._woken: set[Host] = set()  # the policy is owed a pass when each is ready
        self._woke_for_stall = False

    @property
    def draw(self) -> int | None:
        return self._news.watts

    @property
    def energy_j(self) -> float | None:
        news = self._news
        if news.watts is None:
            return None
        return news.energy_j + news.watts * (self._clock.now_us - news.at_us) / (MILLI * SECOND_US)

    # Requests

    def set_cap(self, host: Host, share: float) -> None:
        if share != host.own_cap:
            budgeted = self.told is not None and self.told.budgets
            host.own_cap, host.cap = share, min(share, host.cap if budgeted else host._others_cap)
            self._caps[host] = share
            self._ask(host)

    def sleep(self, host: Host) -> None:
        if not host.asleep and not self._take_back(host, True):
            self._sleep[host], self._unsent[host] = True, host.ready_us
            self._ask(host)
            self._show(host, True)
        self._woken.discard(host)

    def wake(self, host: Host) -> None:
        if host.asleep and not self._take_back(host, False):
            self._sleep[host], self._unsent[host] = False, host.ready_us
            self._woken.add(host)
            self._ask(host)
            self._begin_waking(host)

    def on_launch(self, hosts: Iterable[Host]) -> None:
        for host in hosts:
            if host.asleep and not self._take_back(host, False):
                self._sleep.pop(host, None)
                self._begin_waking(host)

    def wake_for_stall(self) -> bool:
        """Jobs are not given up while hosts sleep, unless waking them has been tried. Returns whether any does."""
        if self._woke_for_stall or not self.sleepers:
            return False
        self._woke_for_stall = True
        for host in [host for host in self._pool if host.asleep]:
            self.wake(host)
        return True

    def _begin_waking(self, host: Host) -> None:
        self._show(host, False)
        host.ready_us = self._clock.now_us + host.spec.wake_time_us

    def _take_back(self, host: Host, asleep: bool) -> bool:
        """The opposite request, if it has not been sent."""
        if host not in self._unsent:
            return False
        host.ready_us = self._unsent.pop(host)
        del self._sleep[host]
        self._caps.setdefault(host, host.own_cap)  # so that the master still answers for it
        self._show(host, asleep)
        return True

    def _ask(self, host: Host) -> None:
        self.in_use, self.asked[host], self._serials[host] = True, None, self._serial + 1
        if self.changed is not None:
            self.changed[host] = None

    def _show(self, host: Host, asleep: bool) -> None:
        host.asleep = asleep
        (self.sleepers.add if asleep else self.sleepers.discard)(host)
        if self.changed is not None:
            self.changed[host] = None

    def take_request(self) -> RequestPower:
        self._serial += 1
        asked, self.asked = self.asked, {}
        self._unsent.clear()
        return RequestPower(
            self._serial,
            {host.name: self._caps[host] for host in asked if host in self._caps},
            [host.name for host in asked if self._sleep.get(host) is True],
            [host.name for host in asked if self._sleep.get(host) is False],
        )

    # News

    def on_subscribed(self, told: Subscribed) -> None:
        """What the master may have missed is asked again."""
        if told.power is None:
            return
        self.told = Subscribed([], tariffs=told.tariffs, budgets=told.budgets, live_run=told.live_run)
        self.sleepers = {host for host in self._pool if host.asleep}
        for host in list(self._serials):
            self._ask(host)
        self.on_news(told.power)
        on_premises = [host for host in self._pool if not host.spec.instance_type]
        self._woken |= {
            host
            for host in on_premises
            if not host.jobs and (host._pending or host.ready_us > self._clock.now_us)
        }
        for host in [host for host in self._pool if host in self._woken and host not in self._serials]:
            self._note_if_ready(host)

    def on_news(self, news: PowerNews) -> None:
        self._news, hosts = news, self._pool.hosts
        for name, watts in news.draws.items():
            if host := hosts.get(name):
                host.draw = watts
                if host.jobs:
                    self._woke_for_stall = False
        for told in news.hosts:
            if (host := hosts.get(told.host)) and self._serials.get(host, 0) <= news.seen:
                self._take_in(host, told)

    def _take_in(self, host: Host, told: HostPower) -> None:
        if self._serials.pop(host, 0):
            self._caps.pop(host, None)
            self._sleep.pop(host, None)
        host.cap, host.own_cap, host._others_cap = told.cap, told.own_cap, told.others_cap
        self.pass_due |= self.in_use and told.others_demand < host._others_demand
        host._others_demand, host._pending = told.others_demand, told.pending
        if told.asleep and host.jobs:
            return  # it crossed a launch
        if told.asleep and not host.asleep and host not in self._woken:
            self.pass_due |= self.in_use
        self._show(host, told.asleep)
        if not (told.asleep or told.pending):
            host.ready_us = told.ready_us
        if host in self._woken:
            self._note_if_ready(host)

    def _note_if_ready(self, host: Host) -> None:
        if host._pending:
            return
        self._woken.remove(host)
        if host.ready_us > self._clock.now_us and not host.asleep:
            self.alarms_us.append(host.ready_us)
        else:
            self.pass_due |= not host.asleep
