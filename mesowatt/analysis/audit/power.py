"""The audit of power lines: each agent's count of energy, its model's bounds, budgets and sleep."""

from mesowatt.analysis.audit.invariants import Broken, Invariant
from mesowatt.analysis.audit.power_budgets import BudgetAudit
from mesowatt.analysis.audit.power_sleep import SleepAudit
from mesowatt_core import events

_ROUNDING_WATTS = 0.001  # a line's watts are rounded to this


class PowerAudit:
    EVENTS = frozenset({events.Power, events.AgentRegistered, events.InstanceEnded, events.RunEnded})
    EVENTS |= BudgetAudit.EVENTS | SleepAudit.EVENTS

    def __init__(self, budget_watts: float | None, slack: float) -> None:
        self._budgets = None if budget_watts is None else BudgetAudit(budget_watts, slack)
        self._sleep = SleepAudit(slack)
        self._end = 0.0
        self._slack = slack
        self._agents: dict[str, events.AgentRegistered] = {}
        self._silent: dict[str, int] = {}  # modelled agents with no power line yet: where each registered
        self._last: dict[str, events.Power] = {}

    def see(self, event: events.Event, line: int) -> None:
        before, self._end = self._end, event.t
        if isinstance(event, events.Power):
            self._on_power(event, line)
        elif type(event) in SleepAudit.EVENTS:
            self._sleep.see(event, line)
        elif self._budgets and type(event) in BudgetAudit.EVENTS:
            self._budgets.see(event, before)
        elif isinstance(event, events.AgentRegistered):
            self._agents[event.host] = event
            if self._budgets:
                self._budgets.on_agent(event)
            if event.power == "modelled":
                self._silent[event.host] = line
        elif isinstance(event, events.InstanceEnded):
            self._change(events.Power(event.t, event.host, event.t, 0, lost=True), line)
        elif isinstance(event, events.RunEnded) and event.reason == "complete":
            for host, registered in self._silent.items():
                if event.t > self._agents[host].t + self._slack:
                    raise Broken(Invariant.ENERGY, f"{host} has a power model but no power line", registered)

    def finish(self) -> None:
        self._sleep.finish()
        if self._budgets:
            self._budgets.finish(self._end)

    def check_idle(self, empty_hosts: list[str]) -> None:
        """No later count vouches for an agent's last line, so its loss shows only as a demand left over."""
        for host in empty_hosts:
            last = self._last.get(host)
            if last and last.demand > 0 and not last.lost:
                raise Broken(
                    Invariant.ENERGY, f"{host} ends with no task, but a demand of {last.demand:.12g} W"
                )

    def _on_power(self, power: events.Power, line: int) -> None:
        agent, last = self._agents.get(power.host), self._last.get(power.host)
        if agent is None:
            raise Broken(Invariant.MISPLACED, f"agent {power.host} is not in the cluster")
        if last and power.at < last.at:
            raise Broken(Invariant.TIME, f"the power of {power.host} goes back from {last.at} to {power.at}")
        if not (power.lost or power.down):
            _check_draw(power, agent)
            if last and not last.lost:
                _check_count(power, last)
        self._silent.pop(power.host, None)
        if power.asleep or (last and last.asleep) or not power.energy:
            self._sleep.on_power(power, agent)
        self._change(power, line)

    def _change(self, power: events.Power, line: int) -> None:
        self._last[power.host], agent = power, self._agents[power.host]
        if self._budgets and agent.power == "modelled":
            self._budgets.on_power(power, agent, line)


def _check_count(power: events.Power, last: events.Power) -> None:
    if power.energy is None or last.energy is None:
        return
    seconds = power.at - last.at
    expected = last.energy + last.watts * seconds
    if abs(power.energy - expected) > _ROUNDING_WATTS * (seconds + 1) + 1e-9 * expected:
        raise Broken(
            Invariant.ENERGY,
            f"{power.host} counts {power.energy:.12g} J at {power.at}, "
            f"but its power lines give {expected:.12g} J",
        )


def _check_draw(power: events.Power, agent: events.AgentRegistered) -> None:
    low, high = 0.0, float("inf")
    if agent.power == "modelled":
        idle = agent.sleep_watts if power.asleep else agent.idle_watts
        low, high = idle + min(0, power.demand), idle + max(0, power.demand)
    if not low - _ROUNDING_WATTS <= power.watts <= high + _ROUNDING_WATTS:
        raise Broken(
            Invariant.ENERGY,
            f"{power.host} draws {power.watts:.12g} W, outside the {low:.12g} to {high:.12g} W that it can",
        )
