"""Follows what is free through a trace, and how many units of each waiting job would fit in it.

It asks the framework's own `Host.room`, so a job fits here exactly when a policy could have launched it.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from msgspec.structs import astuple, replace

from mesowatt.analysis.why.tasks import Launched
from mesowatt_core import events
from mesowatt_core.cluster import AgentSpec
from mesowatt_core.jobs import JobSpec
from mesowatt_core.resources import Resources, scalars
from mesowatt_core.units import MILLI, milli
from mesowatt_framework.state.fit_tree import FitTree
from mesowatt_framework.state.host import FitRules, Host
from mesowatt_framework.state.joint import arrange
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


Part = tuple[str, Need, int]
"""So many units, of the job with this name."""


class _Agent:
    def __init__(self, spec: AgentSpec, like: tuple[Host, Host]) -> None:
        self.spec = spec
        self.name = spec.name
        self.like = like  # the first agent that differs only in name: without and with watts as a resource
        self.unheld = like[0].total
        self.absences: set[str] = set()
        self.free = like[0].nothing  # as of the last `settle`


class Room:
    def __init__(self) -> None:
        self._rules = (FitRules(), FitRules(watts_as_resource=True, class_map_watts=True))
        self.amounts: list[Resources] = []  # each that some task has held
        self._partitions: set[frozenset[str]] = set()  # those of each agent
        self._in_use = 0  # needs
        self._agents: dict[str, _Agent] = {}
        self._likes: dict[str, tuple[Host, Host]] = {}
        self._states: Counter[tuple[tuple[Host, Host], Resources]] = Counter()  # how many agents are in each
        self._changed: dict[_Agent, None] = {}
        self._held: dict[Hashable, tuple[_Agent, Resources]] = {}  # by task
        self._amounts: dict[Hashable, int] = {}
        self._needs: dict[Hashable, Need] = {}
        self._by_slot: list[Need] = []
        self._wanted = FitTree()  # the needs that are in use, so that a full agent concerns few of them

    def add_agent(self, line: events.AgentRegistered) -> None:
        own = agent_from(line)
        spec = replace(own, name="", attributes={})
        self._partitions.add(frozenset(spec.partitions))
        for rules in self._rules:
            rules.partitioned |= bool(spec.partitions)
        like = self._likes.setdefault(
            repr(astuple(spec)), (Host(spec, self._rules[0]), Host(spec, self._rules[1]))
        )
        agent = self._agents[line.host] = _Agent(own, like)
        self._states[like, agent.free] += 1
        self._changed[agent] = None

    def set_absent(self, host: str, cause: str, absent: bool) -> None:
        if agent := self._agents.get(host):
            (agent.absences.add if absent else agent.absences.discard)(cause)
            self._changed[agent] = None

    def hold(self, line: Launched) -> int:
        """Returns the place in `amounts` of what it holds."""
        key = (line.cpus, line.mem, line.watts, line.gpu_shares, *line.resources.items())
        if (place := self._amounts.get(key)) is None:
            other = scalars({name: milli(amount) for name, amount in line.resources.items()})
            gpus = tuple(map(milli, line.gpu_shares))
            place = self._amounts[key] = len(self.amounts)
            self.amounts.append(Resources(milli(line.cpus), milli(line.mem), milli(line.watts), gpus, other))
        self.take(line.task, line.host, self.amounts[place])
        return place

    def take(self, task: Hashable, host: str, held: Resources) -> None:
        agent = self._agents[host]
        agent.unheld -= held
        self._held[task], self._changed[agent] = (agent, held), None

    def release(self, task: Hashable) -> None:
        if found := self._held.pop(task, None):
            found[0].unheld += found[1]
            self._changed[found[0]] = None

    def need_of(
        self, line: events.JobsSubmitted, cpus: float, mem: float, devices: float, reserves_watts: bool
    ) -> Need:
        by_class = {name: milli(watts) for name, watts in line.class_watts.items()}
        watts = milli(line.watts) if reserves_watts and line.watts is not None else None
        other = scalars({name: milli(amount) for name, amount in line.resources.items()})
        limits = (line.pin, line.partitions, line.gpu_models, line.one_unit_per_host)
        key = (cpus, mem, devices, other, limits, reserves_watts, watts, *by_class.items())
        if (need := self._needs.get(key)) is None:
            gpus = milli(devices)
            unit = JobSpec(
                name="", cpus=milli(cpus), mem=milli(mem), other=other, watts=watts, units=_ANY_NUMBER,
                gpus=-(-gpus // MILLI), gpu_share=min(gpus, MILLI) or MILLI, gpu_models=line.gpu_models,
                partitions=line.partitions, one_unit_per_host=line.one_unit_per_host, host=line.pin,
                class_to_watts=by_class,
            )  # fmt: skip
            need = self._needs[key] = self.new_need(unit, reserves_watts)
        return need

    def new_need(self, unit: JobSpec, reserves_watts: bool) -> Need:
        self._by_slot.append(Need(unit, reserves_watts, len(self._by_slot)))
        self._wanted.grow(len(self._by_slot))
        return self._by_slot[-1]

    def want(self, need: Need) -> None:
        """Call it after `settle`."""
        need.users += 1
        if need.users > 1:
            return
        self._in_use += 1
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
            self._in_use -= 1
            self._wanted.raise_to(need.slot, None)

    @property
    def in_use(self) -> bool:
        """Until it is, `settle` can be put off."""
        return self._in_use > 0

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

    def hosts_for(self, need: Need) -> Iterator[tuple[str, Resources, Resources]]:
        """The agents that could hold a unit when they are empty, with what they have and what it would take."""
        for agent in self._agents.values():
            host = agent.like[need.reserves_watts]
            if _room_on(agent, need, host.total):
                yield agent.name, host.total, host.need(need.unit, free=host.total)

    def fit_together(self, parts: Sequence[Part]) -> bool:
        """Whether parts that each have room would all have it at once, as a framework would arrange them."""
        rules, smallest = self._rules[parts[0][1].reserves_watts], min(need.unit.cpus for _, need, _ in parts)
        free = {Host(a.spec, rules): a.free for a in self._agents.values() if a.free.cpus >= smallest}
        jobs = [replace(need.unit, name=name, units=units) for name, need, units in parts]
        return arrange(jobs, lambda job: free, free.__getitem__) is not None

    def compete(self, ours: Sequence[str], theirs: Sequence[str]) -> bool:
        """Whether some agent is in one of each of these lists of partitions. An empty one stands for all."""
        if not (ours and theirs and self._rules[0].partitioned):
            return True
        return any(not (each.isdisjoint(ours) or each.isdisjoint(theirs)) for each in self._partitions)


def _room_on(agent: _Agent, need: Need, free: Resources) -> int:
    unit = need.unit
    if unit.host:
        if not agent.name.startswith(unit.host):
            return 0
        unit = replace(unit, host="")
    return agent.like[need.reserves_watts].room(unit, free)
