"""The caps that policies and a capper want. The lowest holds, and under a budget it is an upper bound.

A policy's cap is for its own jobs. It is refused where another framework has a task, and lifted when one launches
there or its own framework ends.
"""

from collections.abc import Iterable

from mesowatt_core import events
from mesowatt_master.power.books import CAPPER
from mesowatt_master.power.caps import set_caps, share_of
from mesowatt_master.records import AgentRecord, FrameworkRecord
from mesowatt_master.state import MasterState


class WantedCaps:
    def __init__(self, master: MasterState) -> None:
        self._master = master
        self._wanted = master.power.wanted_caps
        self._budgeted = master.config.budget_watts is not None

    def of_capper(self) -> dict[str, float]:
        """For one that takes over."""
        alone = [
            a for a in self._master.agents.values() if a.cap_watts is not None and not self._is_shared(a)
        ]
        caps = {agent.name: share_of(agent, agent.cap_watts) for agent in alone}
        return caps | {
            agent.name: wanted[CAPPER] for agent, wanted in self._wanted.items() if CAPPER in wanted
        }

    def set_for_capper(self, shares: dict[AgentRecord, float]) -> None:
        caps = {a: round(share * a.spec.peak_watts) for a, share in shares.items() if not self._is_shared(a)}
        set_caps(self._master, {agent: watts for agent, watts in caps.items() if watts != agent.cap_watts})
        if len(caps) < len(shares):
            self.set(CAPPER, {agent: share for agent, share in shares.items() if agent not in caps})

    def set(self, framework: str, shares: dict[AgentRecord, float], reason: str = "") -> None:
        master = self._master
        shares = {
            a: share for a, share in shares.items() if share != self._wanted.get(a, {}).get(framework, 1)
        }
        if shares:
            named = {agent.name: share for agent, share in shares.items()}
            master.step.events.append(events.CapsWanted(master.t, framework, named, reason))
            self._note(framework, shares)
            self.apply(shares)

    def lift_for(self, framework: FrameworkRecord, agents: Iterable[AgentRecord]) -> None:
        """It is launching there."""
        for agent in agents:
            for other in [
                name for name in self._wanted.get(agent, ()) if name not in (framework.name, CAPPER)
            ]:
                self.set(other, {agent: 1.0}, f"framework {framework.name!r} launched a job there")

    def lift_all_of(self, framework: FrameworkRecord) -> None:
        self.set(framework.name, dict.fromkeys(self._wanted, 1.0), "its framework has ended")

    def apply(self, agents: Iterable[AgentRecord]) -> None:
        master = self._master
        present = [agent for agent in agents if master.agents.get(agent.name) is agent]
        master.power.news |= dict.fromkeys(present)
        if self._budgeted:
            master.power.stirred |= dict.fromkeys(present)
            return
        caps = {agent: round(master.power.lowest_wanted(agent) * agent.spec.peak_watts) for agent in present}
        set_caps(master, {agent: watts for agent, watts in caps.items() if watts != agent.cap_watts})

    def replay(self, line: events.CapsWanted) -> None:
        self._note(line.framework, {self._master.agents[host]: share for host, share in line.caps.items()})

    def _is_shared(self, agent: AgentRecord) -> bool:
        """If not, its cap is the capper's alone."""
        return self._budgeted or agent in self._wanted

    def _note(self, framework: str, shares: dict[AgentRecord, float]) -> None:
        for agent, share in shares.items():
            if not self._is_shared(agent) and agent.cap_watts is not None:
                self._wanted[agent] = {CAPPER: share_of(agent, agent.cap_watts)}
            self._wanted.setdefault(agent, {})[framework] = share
