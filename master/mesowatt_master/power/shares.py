"""How a budget's watts above idle are shared among agents by their demand. Amounts are milliwatts."""

import math
from collections.abc import Callable, Iterable

from mesowatt_core.messages.common import Task
from mesowatt_core.power import Load, least_supplied
from mesowatt_master.power.caps import is_measured
from mesowatt_master.records import (
    CONNECTED,
    AgentRecord,
)

# Sharing out afresh changes every busy agent's cap. With more of them than this, it is put off for as long
# as no more than this share of the watts goes unused, so that a launch costs the same on any cluster.
_FEW_AGENTS = 64
_MOST_UNUSED = 0.01


class Shares:
    """Every agent gets the same supply, except that none gets more than it can use or its `ceiling` allows.

    Tasks with phases count at their peaks for as long as all of those fit, and otherwise at their present demand.
    An agent's lowest limit always goes by the peak, since a phase may begin before the master hears of it.
    """

    def __init__(self, ceiling: Callable[[AgentRecord], int]) -> None:
        self._ceiling = ceiling
        self._room: int | None = None  # at the last sharing out
        self.limits: dict[AgentRecord, int] = {}  # of the agents that have tasks
        self.floor = 0  # the sum of the lowest limits that they could have
        self.demands: dict[AgentRecord, int] = {}
        self._changed: dict[AgentRecord, None] = {}
        self._total = 0
        self._extra_per_watt = math.inf  # what an agent gets above its floor, for each watt of demand
        self._spare_is_wanted = False
        self._peaks_fit = True

    def update(self, agent: AgentRecord) -> None:
        """Take in a change of the agent's load, or of whether it is there."""
        self.floor -= least_supplied(self.demands.pop(agent, 0))
        if agent.presence is CONNECTED and agent.tasks:
            self.demands[agent] = peak_demand(agent, agent.load)
            self.floor += least_supplied(self.demands[agent])
        self._changed[agent] = None

    def share_out(self, room: int) -> Iterable[AgentRecord]:
        """Bring `limits` up to date. Returns the agents whose limit may have changed."""
        changed, self._changed = self._changed, {}
        for agent in changed:
            self._total -= self.limits.pop(agent, 0)
            if agent in self.demands:
                self.limits[agent] = self._limit(agent, self._extra_per_watt)
                self._total += self.limits[agent]
                self._spare_is_wanted |= _feels_any_cap(agent)
        leeway = int(room * _MOST_UNUSED) if len(self.demands) > _FEW_AGENTS else 0
        tight_enough = self._peaks_fit or 0 <= room - self._total < leeway
        as_before, self._room = not changed and room == self._room, room
        if as_before or (self._total <= room and tight_enough and not self._spare_is_wanted):
            return changed
        self._share_afresh(room, leeway // 2)
        return changed | dict.fromkeys(self.limits)

    def _limit(self, agent: AgentRecord, extra_per_watt: float) -> int:
        demand = self.demands[agent]
        floor = least_supplied(demand)
        if not self._peaks_fit:
            demand = max(0, demand - agent.below_peak)
        usable = max(0, min(demand, self._ceiling(agent)) - floor)
        return floor + int(min(usable, extra_per_watt * demand)) if usable else floor

    def _share_afresh(self, room: int, kept_back: int) -> None:
        demands = peaks = self.demands
        self._peaks_fit = True
        limits = self.limits = {agent: self._limit(agent, math.inf) for agent in demands}
        self._extra_per_watt = math.inf
        if sum(limits.values()) > room:
            self._peaks_fit = False
            if any(agent.below_peak for agent in peaks):
                demands = {agent: max(0, peak - agent.below_peak) for agent, peak in peaks.items()}
                limits = self.limits = {agent: self._limit(agent, math.inf) for agent in peaks}
        if sum(limits.values()) > room:
            surplus, demand_left = max(0, room - kept_back - self.floor), sum(demands.values())
            usable = {agent: limits[agent] - least_supplied(peaks[agent]) for agent in demands}
            for agent in sorted(
                filter(demands.get, demands), key=lambda agent: usable[agent] / demands[agent]
            ):
                self._extra_per_watt = surplus / demand_left
                extra = min(usable[agent], surplus * demands[agent] // demand_left)
                limits[agent] += extra - usable[agent]
                surplus -= extra
                demand_left -= demands[agent]
        self._give_spare(room - kept_back - sum(limits.values()))
        self._total = sum(limits.values())

    def _give_spare(self, spare: int) -> None:
        """What no demand needs goes to the agents that even a cap above their demand would slow."""
        limits = self.limits
        wants = {a: max(0, self._ceiling(a) - limit) for a, limit in limits.items() if _feels_any_cap(a)}
        self._spare_is_wanted = bool(wants)
        if spare > 0 and (wanted := sum(wants.values())):
            for agent, want in wants.items():
                limits[agent] += min(want, spare * want // wanted)


def peak_demand(agent: AgentRecord, load: Load) -> int:
    """Of these tasks of the agent's, whichever phases they are in."""
    if agent.spec.power_curve and any(attempt.launch.tasks[0].phases for attempt in agent.tasks.values()):
        return load.highest(agent.spec)
    return load.demand(agent.spec)


def _feels_any_cap(agent: AgentRecord) -> bool:
    """A real machine's demand is only a guess, and a job with bursts asks for more than its mean."""
    real = is_measured(agent)
    if any(real or attempt.launch.burst is not None for attempt in agent.tasks.values()):
        return True
    return bool(agent.spec.power_curve) and any(
        _is_mixed(each.launch.tasks[0]) for each in agent.tasks.values()
    )


def _is_mixed(task: Task) -> bool:
    """Its peak was reckoned as if it were alone, but on a curve its busy CPUs may cost more beside others."""
    return task.watts is not None and any(phase.watts is None for phase in task.phases)
