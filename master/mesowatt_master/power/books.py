"""The state that the parts of `power` share. Amounts are milliwatts."""

from dataclasses import dataclass, field
from enum import Enum, auto

from mesowatt_master.records import AgentRecord

CAPPER = ""  # stands for a framework's name among those who want caps


class SleepState(Enum):
    """Of an agent that the master does not know to be awake. The transitions are in `sleep`."""

    FALLING = auto()  # it may still draw its idle watts
    ASLEEP = auto()
    WAKING = auto()  # a suspended host, until its agent answers


FALLING, ASLEEP, WAKING = SleepState


@dataclass(slots=True, eq=False, repr=False)
class Scope:
    """The agents under one budget: the cluster's, or a rack's."""

    name: str  # for messages
    agents: list[AgentRecord]
    times_us: list[int]
    levels: list[int]
    watts: int = 0  # the present level
    may_rise: bool = False  # a later level is higher
    bases: int = 0  # what its agents draw with no tasks
    bounds: int = 0  # the most that they may be drawing
    reserved: int = 0  # what those that are away may draw above their bases

    @property
    def room(self) -> int:
        """What is left for the tasks of the agents that are there."""
        return self.watts - self.bases - self.reserved


@dataclass(slots=True, eq=False, repr=False)
class PowerBooks:
    sleep: dict[AgentRecord, SleepState] = field(default_factory=dict)
    wakes_wanted: dict[AgentRecord, str] = field(default_factory=dict)  # by a framework, and not yet begun
    # The shares that each framework wants, on agents that a policy has ever capped:
    wanted_caps: dict[AgentRecord, dict[str, float]] = field(default_factory=dict)
    cluster: Scope | None = None
    scopes_of: dict[AgentRecord, list[Scope]] = field(default_factory=dict)  # the cluster comes first
    bounds: dict[AgentRecord, int] = field(default_factory=dict)  # as counted in those
    # For the budget to take in:
    stirred: dict[AgentRecord, None] = field(default_factory=dict)  # their sleep or wanted caps have changed
    cap_unknown: dict[AgentRecord, None] = field(default_factory=dict)  # they must be sent their cap again
    # For frameworks that are watching:
    news: dict[AgentRecord, None] = field(default_factory=dict)
    urgent: bool = False  # the news may call for a pass

    def recount(self, agent: AgentRecord) -> None:
        """After a change of the agent's cap or sleep."""
        if scopes := self.scopes_of.get(agent):
            bound = agent.spec.sleep_watts if self.sleep.get(agent) is ASLEEP else agent.cap_bound
            change, self.bounds[agent] = bound - self.bounds.get(agent, 0), bound
            for scope in scopes:
                scope.bounds += change

    def lowest_wanted(self, agent: AgentRecord) -> float:
        wanted = self.wanted_caps.get(agent)
        return min(wanted.values()) if wanted else 1.0
