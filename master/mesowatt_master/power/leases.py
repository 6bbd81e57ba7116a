"""Makes a lowered budget hold on agents that the master cannot reach.

Budgets are known ahead, so caps are leased until just after the next fall. The master renews the lease once it has
sent the cuts. An agent that has heard nothing by then takes its deepest cap.
"""

from bisect import bisect_right
from collections.abc import Iterable
from functools import partial
from itertools import pairwise

from mesowatt_core.messages.agent import LeaseCaps
from mesowatt_core.units import FOREVER_US
from mesowatt_master.power.books import Scope
from mesowatt_master.power.caps import set_bound
from mesowatt_master.records import AgentRecord, Link
from mesowatt_master.state import MasterState


class Leases:
    def __init__(self, master: MasterState, scopes: Iterable[Scope], within_us: int) -> None:
        self.deepest: dict[AgentRecord, int] = {}  # of agents that left in this master's time: that cap
        self._master = master
        self._within_us = within_us
        self._falls_us = sorted(
            {
                time_us
                for scope in scopes
                for time_us, (before, after) in zip(scope.times_us[1:], pairwise(scope.levels), strict=True)
                if after < before
            }
        )
        self._past = bisect_right(self._falls_us, master.now_us)
        self._granted: dict[Link, int] = {}

    def renew(self) -> None:
        master, falls_us = self._master, self._falls_us
        past = bisect_right(falls_us, master.now_us)
        if past > self._past:
            self._past = past
            away = {agent: agent.absent_since_us for agent in self.deepest if agent.link is None}
            master.at(master.now_us + self._within_us, partial(self._count_as_lapsed, away))
        until_us = falls_us[past] + self._within_us if past < len(falls_us) else FOREVER_US
        for link in master.links.values():
            if self._granted.get(link) != until_us:
                master.step.send(link.peer, LeaseCaps(until_us))
        self._granted = dict.fromkeys(master.links.values(), until_us)

    def _count_as_lapsed(self, away: dict[AgentRecord, int]) -> None:
        """So that an agent that has crashed does not keep its share of a budget that is gone."""
        for agent, since_us in away.items():
            if agent.link is None and agent.absent_since_us == since_us and agent in self.deepest:
                agent.cap_watts = min(agent.cap_bound, self.deepest[agent])
                set_bound(self._master, agent, agent.cap_watts)
