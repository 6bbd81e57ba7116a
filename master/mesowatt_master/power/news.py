"""Keeps the frameworks that are watching told of draws, caps and sleep.

It reads the lines of the trace, so that it costs other runs nothing, and a restarted master counts the same energy.
"""

from collections.abc import Iterable

from mesowatt_core import events
from mesowatt_core.messages.scheduler import HostPower, PowerNews
from mesowatt_core.power import Load
from mesowatt_core.units import MILLI, SECOND_US
from mesowatt_core.wide import powers_in
from mesowatt_master.allocator import Allocator
from mesowatt_master.power.books import WAKING
from mesowatt_master.power.caps import share_of
from mesowatt_master.power.sleep import Sleep
from mesowatt_master.records import AgentRecord, FrameworkRecord
from mesowatt_master.state import MasterState


class News:
    def __init__(self, master: MasterState, allocator: Allocator, sleep: Sleep) -> None:
        self.seen: dict[FrameworkRecord, int] = {}  # the serial of each one's last RequestPower
        self._master = master
        self._allocator = allocator
        self._sleep = sleep
        self._names: list[str] = []  # by number
        self._draws: dict[str, int] = {}
        self._changed: dict[str, int] = {}
        self._sleepers: set[str] = set()  # by their last line
        self._unknown: set[str] = set()  # agents with no power figures
        self._watts = 0
        self._offset = 0  # the energy at a time is this plus `_watts` times that time

    def read(self, lines: Iterable[events.Event]) -> None:
        for line in lines:
            if type(line) in _READ:
                self._read(line)

    def _read(self, line: events.Event) -> None:
        master = self._master
        if isinstance(line, events.Power):
            host, watts = line.host, round(line.watts * MILLI)
            if line.lost and not (watts or line.asleep) and host in master.agents:
                watts = master.agents[host].spec.idle_watts
            self._set_draw(host, watts, line.at)
            if line.asleep != (host in self._sleepers):
                self._sleepers ^= {host}
                self._mark([host])
                master.power.urgent = True
        elif isinstance(line, events.PowersChanged):
            self.read(powers_in(line, self._names))
        elif isinstance(line, events.CapsRequested):
            self._mark(line.caps)
        elif isinstance(line, events.AgentRegistered):
            self._names.append(line.host)
            if line.power == "unknown":
                self._unknown.add(line.host)
        elif isinstance(line, events.InstanceEnded):
            self._set_draw(line.host, 0, line.t)
            self._unknown.discard(line.host)
            del self._draws[line.host]

    def _set_draw(self, host: str, watts: int, at: float) -> None:
        change = watts - self._draws.get(host, 0)
        self._draws[host] = self._changed[host] = watts
        self._watts += change
        self._offset -= change * round(at * SECOND_US)

    def _mark(self, hosts: Iterable[str]) -> None:
        agents = self._master.agents
        self._master.power.news |= {agents[host]: None for host in hosts if host in agents}

    def everything(self, framework: FrameworkRecord) -> PowerNews:
        return self._for(framework, dict(self._draws), self._master.agents.values())

    def report(self, lines: Iterable[events.Event]) -> None:
        """At the end of a step that wrote these lines."""
        for line in lines:
            if type(line) in _READ:
                self._read(line)
        if self._changed or self._master.power.news:
            self._flush()

    def _flush(self) -> None:
        master, books = self._master, self._master.power
        if books.scopes_of and len(master.frameworks) > 1:
            self._mark(self._changed)  # for `others_demand`
        for framework in master.frameworks.values():
            if framework.info.watching and framework.peer is not None:
                news = self._for(framework, self._changed, books.news)
                if books.urgent and not framework.ended:
                    news.offer_id = self._allocator.next_offer_id(framework)
                master.tell(framework, news)
        self._changed, books.news, books.urgent = {}, {}, False

    def _for(
        self, framework: FrameworkRecord, draws: dict[str, int], agents: Iterable[AgentRecord]
    ) -> PowerNews:
        now_us = self._master.now_us
        energy_j = (self._offset + self._watts * now_us) / (MILLI * SECOND_US)
        hosts = [self._host(framework, agent) for agent in agents] if agents else []
        watts = None if self._unknown else self._watts
        return PowerNews(now_us, energy_j, watts, draws, hosts, self.seen.get(framework, 0))

    def _host(self, framework: FrameworkRecord, agent: AgentRecord) -> HostPower:
        books = self._master.power
        pending = agent in books.wakes_wanted or (
            agent in books.sleep and (books.sleep[agent] is WAKING or bool(agent.tasks))
        )
        asleep = not pending and self._sleep.sleeps(agent)
        host = HostPower(
            agent.name, share_of(agent, agent.cap_watts), 1.0, 1.0, asleep, pending, agent.ready_us
        )
        if (wanted := books.wanted_caps.get(agent)) is not None:
            host.own_cap = wanted.get(framework.name, 1.0)
            host.others_cap = min(
                (share for name, share in wanted.items() if name != framework.name), default=1.0
            )
            if not books.scopes_of:
                host.cap = books.lowest_wanted(agent)  # not rounded to milliwatts
        elif not books.scopes_of:
            host.others_cap = host.cap
        if books.scopes_of and len(self._master.frameworks) > 1:
            load = Load()
            for record in agent.task_records():
                if record.attempt.framework is not framework:
                    load.add(record.task.watts, record.task.resources)
            host.others_demand = load.demand(agent.spec)
        return host


_READ = {
    events.Power,
    events.PowersChanged,
    events.CapsRequested,
    events.AgentRegistered,
    events.InstanceEnded,
}
