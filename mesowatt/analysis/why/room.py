"""Follows what is free through a trace, and how many units of each waiting job would fit in it.

It asks the framework's own `Host.room`, so a job fits here exactly when a policy could have launched it.
"""

from collections import Counter
from collections.abc import Hashable, Iterator

from msgspec.structs import astuple, replace

from mesowatt_core import events
from mesowatt_core.jobs import JobSpec
from mesowatt_core.resources import Resources, scalars
from mesowatt_core.units import MILLI, milli
from mesowatt_framework.state.fit_tree import FitTree
from mesowatt_framework.state.host import FitRules, Host
from mesowatt_master.trace.convert import agent_from

_ANY_NUMBER = 10**9


class Need:
    """One unit of some jobs, and how many such the cluster has room for. That is kept while any of them waits."""

    def __init__(self, unit: JobSpec, reserves_watts: bool, slot: int) -> None:
        self.unit = unit
        self.reserves_watts = reserves_watts
        self.slot = slot
        self.room = 0
        self.users = 0


class _Agent:
    def __init__(self, name: str, like: tuple[Host, Host]) -> None:
        self.name = name
        self.like = like  # the first agent that differs only in name: without and with watts as a resource
        self.unheld = like[0].total
        self.absences: set[str] = set()
        self.free = like[0].nothing  # as of the last `settle`


class Room:
    def __init__(self) -> None:
        self._rules = (FitRules(), FitRules(watts_as_resource=True))
        self._agents: dict[str, _Agent] = {}
        self._likes: dict[str, tuple[Host, Host]] = {}
        self._states: Counter[tuple[tuple[Host, Host], Resources]] = Counter()  # how many agents are in each
        self._changed: dict[_Agent, None] = {}
        self._held: dict[str, tuple[_Agent, Resources]] = {}  # by task
        self._amounts: dict[Hashable, Resources] = {}
        self._needs: dict[Hashable, Need] = {}
        self._by_slot: list[Need] = []
        self._wanted = FitTree()  # the needs that are in use, so that a full agent concerns few of them

    def add_agent(self, line: events.AgentRegistered) -> None:
        spec = replace(agent_from(line), name="", attributes={})
        for rules in self._rules:
            rules.partitioned |= bool(spec.partitions)
        like = self._likes.setdefault(
            repr(astuple(spec)), (Host(spec, self._rules[0]), Host(spec, self._rules[1]))
        )
        agent = self._agents[line.host] = _Agent(line.host, like)
        self._states[like, agent.free] += 1
        self._changed[agent] = None

    def set_absent(self, host: str, cause: str, absent: bool) -> None:
        if agent := self._agents.get(host):
            (agent.absences.add if absent else agent.absences.discard)(cause)
            self._changed[agent] = None

    def hold(self, line: events.TaskLaunched) -> None:
        key = (line.cpus, line.mem, line.watts, line.gpu_shares, *line.resources.items())
        if (held := self._amounts.get(key)) is None:
            other = scalars({name: milli(amount) for name, amount in line.resources.items()})
            gpus = tuple(map(milli, line.gpu_shares))
            held = self._amounts[key] = Resources(
                milli(line.cpus), milli(line.mem), milli(line.watts), gpus, other
            )
        if agent := self._agents.get(line.host):
            agent.unheld -= held
            self._held[line.task], self._changed[agent] = (agent, held), None

    def release(self, task: str) -> None:
        if found := self._held.pop(task, None):
            found[0].unheld += found[1]
            self._changed[found[0]] = None

    def need_of(self, line: events.JobsSubmitted, cpus: float, mem: float, reserves_watts: bool) -> Need:
        watts = milli(line.watts) if reserves_watts and line.watts is not None else None
        other = scalars({name: milli(amount) for name, amount in line.resources.items()})
        limits = (line.pin, line.partitions, line.gpu_models, line.one_unit_per_host)
        key = (cpus, mem, line.gpus, other, limits, reserves_watts, watts)
        if (need := self._needs.get(key)) is None:
            gpus = milli(line.gpus)
            unit = JobSpec(
                name="", cpus=milli(cpus), mem=milli(mem), other=other, watts=watts, units=_ANY_NUMBER,
                gpus=-(-gpus // MILLI), gpu_share=min(gpus, MILLI) or MILLI, gpu_models=line.gpu_models,
                partitions=line.partitions, one_unit_per_host=line.one_unit_per_host, host=line.pin,
            )  # fmt: skip
            need = self._needs[key] = Need(unit, reserves_watts, len(self._by_slot))
            self._by_slot.append(need)
            self._wanted.grow(len(self._by_slot))
        return need

    def want(self, need: Need) -> None:
        """Call it after `settle`."""
        need.users += 1
        if need.users > 1:
            return
        if need.unit.host:
            need.room = sum(_room_on(agent, need, agent.free) for agent in self._agents.values())
        else:
            states = self._states.items()
            need.room = sum(
                like[need.reserves_watts].room(need.unit, free) * count for (like, free), count in states
            )
        self._wanted.put(need.slot, (need.unit.cpus, need.unit.mem, 0))

    def unwant(self, need: Need) -> None:
        need.users -= 1
        if not need.users:
            self._wanted.raise_to(need.slot, None)

    def settle(self) -> dict[Need, None]:
        """Takes in an instant's changes, and returns the wanted needs whose room they may have changed."""
        touched: dict[Need, None] = {}
        for agent in self._changed:
            before, after = agent.free, agent.like[0].nothing if agent.absences else agent.unheld
            if before == after:
                continue
            agent.free = after
            self._states[agent.like, after] += 1
            self._states[agent.like, before] -= 1
            if not self._states[agent.like, before]:
                del self._states[agent.like, before]
            for slot in self._wanted.under((max(before.cpus, after.cpus), max(before.mem, after.mem), 0)):
                need = self._by_slot[slot]
                need.room += _room_on(agent, need, after) - _room_on(agent, need, before)
                touched[need] = None
        self._changed = {}
        return touched

    def hosts_for(self, need: Need) -> Iterator[str]:
        """The agents that could hold a unit when they are empty."""
        return (agent.name for agent in self._agents.values() if _room_on(agent, need, agent.like[0].total))


def _room_on(agent: _Agent, need: Need, free: Resources) -> int:
    unit = need.unit
    if unit.host:
        if not agent.name.startswith(unit.host):
            return 0
        unit = replace(unit, host="")
    return agent.like[need.reserves_watts].room(unit, free)
