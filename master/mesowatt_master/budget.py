"""A power budget that holds at every instant.

An agent's *limit* is its cap less its idle draw. It is never set below a sixteenth of the agent's
demand, so the agent never draws more than its cap. The highest caps that may be in force add up to at most
the budget: a cap is raised, and a launch let through, only when the cuts that pay for it are confirmed.
"""

from collections.abc import Iterable

from mesowatt_core.cluster import AgentSpec
from mesowatt_core.messages.common import State
from mesowatt_core.power import least_supplied
from mesowatt_core.units import FOREVER_US, show_milli
from mesowatt_master.caps import set_caps
from mesowatt_master.jobs import Jobs
from mesowatt_master.records import AgentRecord, Attempt
from mesowatt_master.world import World


def problem_with_budget(budget_watts: int, agents: Iterable[AgentSpec]) -> str:
    specs = list(agents)
    if unknown := next((spec for spec in specs if spec.watts is None), None):
        return f"a power budget needs power figures for every agent, and {unknown.name!r} has none"
    idle = sum(spec.idle_watts for spec in specs)
    if budget_watts < idle:
        return f"a budget of {show_milli(budget_watts)} W is under the cluster's idle draw of {show_milli(idle)} W"
    return ""


def share_out(room: int, demands: dict[AgentRecord, int]) -> dict[AgentRecord, int]:
    """Limits that give every agent the same supply, except that none gets more than it can use."""
    limits = {agent: least_supplied(demand) for agent, demand in demands.items()}
    usable = {
        agent: max(0, min(demand, agent.spec.watts or 0) - limits[agent]) for agent, demand in demands.items()
    }
    surplus, demand_left = max(0, room - sum(limits.values())), sum(demands.values())
    if sum(usable.values()) <= surplus:
        return {agent: limit + usable[agent] for agent, limit in limits.items()}
    for agent in sorted(filter(demands.get, demands), key=lambda agent: usable[agent] / demands[agent]):
        extra = min(usable[agent], surplus * demands[agent] // demand_left)
        limits[agent] += extra
        surplus -= extra
        demand_left -= demands[agent]
    return limits


def with_spare(room: int, limits: dict[AgentRecord, int]) -> dict[AgentRecord, int]:
    """What no demand needs goes to the busy agents that even a cap above their demand would slow."""
    spare = room - sum(limits.values())
    if spare <= 0:
        return limits
    wants = {
        agent: (agent.spec.watts or 0) - limit for agent, limit in limits.items() if _feels_any_cap(agent)
    }
    wanted = sum(want for want in wants.values() if want > 0)
    return limits | {
        a: limits[a] + min(want, spare * want // wanted) for a, want in wants.items() if want > 0
    }


def _feels_any_cap(agent: AgentRecord) -> bool:
    """A real machine's demand is only a guess, and a job with bursts asks for more than its mean."""
    real = agent.link is not None and agent.link.measured
    return any(real or record.attempt.launch.burst is not None for record in agent.tasks.values())


class Budget:
    def __init__(self, world: World, jobs: Jobs, watts: int) -> None:
        self._world = world
        self._jobs = jobs
        self._watts = watts
        self._headroom = watts - sum(agent.spec.idle_watts for agent in world.agents.values())
        self._active = dict.fromkeys(world.agents.values())  # all that may have demand or a limit
        set_caps(world, {agent: agent.spec.idle_watts for agent in self._active if agent.cap_watts is None})

    def balance(self) -> None:
        while self._balance_once():
            pass

    def _balance_once(self) -> bool:
        """Returns whether a launch was refused, which may make room for others."""
        self._active = {agent: None for agent in self._active if agent.tasks or _bound(agent)}
        # An agent that cannot be told of a cut keeps its share.
        room = self._headroom - sum(_bound(agent) for agent in self._active if not agent.available)
        demands = {agent: agent.load.demand(agent.spec) for agent in self._active if agent.available}
        admitted, blocked = self._admit(room, demands)
        self._active |= dict.fromkeys(demands)
        limits = with_spare(room, share_out(room, demands))
        caps = {agent: agent.spec.idle_watts + limit for agent, limit in limits.items()}
        self._move_towards(caps)
        for attempt in admitted:
            if all(record.agent.cap_watts == caps[record.agent] for record in attempt.tasks.values()):
                del self._jobs.held_back[attempt]
                self._jobs.dispatch(attempt)
            else:
                _unload(attempt)
        if not blocked or admitted or self._may_ease():
            return False
        reason = f"even at the deepest cap it would break the budget of {show_milli(self._watts)} W"
        self._jobs.end_attempt(blocked, State.UNPLACED, reason)
        return True

    def _admit(self, room: int, demands: dict[AgentRecord, int]) -> tuple[list[Attempt], Attempt | None]:
        """Add held launches to the demands, in order, while the deepest caps would still fit."""
        floor = sum(map(least_supplied, demands.values()))
        admitted: list[Attempt] = []
        for attempt in self._jobs.held_back:
            records = attempt.tasks.values()
            if not all(record.agent.available for record in records):
                continue
            for record in records:
                record.agent.load.add(record.task.watts, record.task.resources)
            raised = {record.agent: record.agent.load.demand(record.agent.spec) for record in records}
            floor += sum(least_supplied(new) - least_supplied(demands.get(a, 0)) for a, new in raised.items())
            if floor > room:
                _unload(attempt)
                return admitted, attempt
            demands |= raised
            admitted.append(attempt)
        return admitted, None

    def _move_towards(self, caps: dict[AgentRecord, int]) -> None:
        slack = self._headroom - sum(map(_bound, self._active))
        changes = {}
        for agent, watts in caps.items():
            cost = max(0, watts - agent.cap_bound)
            if watts != agent.cap_watts and cost <= max(slack, 0):
                changes[agent] = watts
                slack -= cost
        set_caps(self._world, changes)

    def _may_ease(self) -> bool:
        """Whether a task will end, or an agent come back, and so leave more of the budget."""
        tasks = self._world.tasks.values()
        ending = any(record.attempt.dispatched and record.task.duration_us != FOREVER_US for record in tasks)
        return ending or self._world.awaits_agents


def _bound(agent: AgentRecord) -> int:
    return max(0, agent.cap_bound - agent.spec.idle_watts)


def _unload(attempt: Attempt) -> None:
    for record in attempt.tasks.values():
        record.agent.load.remove(record.task.watts, record.task.resources)
