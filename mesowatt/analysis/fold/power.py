"""The cluster's draw, and what follows from it: energy, emissions and the cost of energy.

A line may be dated long before the lines around it, and the span is known only at the end. So the net
change of each instant is kept, packed into 16 bytes, and the changes are walked in order of time at the end.
Whole microwatts are added up, so that no error builds up over millions of them.
"""

import heapq
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from math import fsum, inf

from msgspec import Struct

from mesowatt.analysis.fold.common import Figures, Handlers, Span, ratio
from mesowatt.analysis.fold.hosts import Host, Hosts
from mesowatt.analysis.fold.overshoot import RackDraws, seconds_over
from mesowatt.analysis.fold.shares import Shares
from mesowatt.analysis.tariffs import FACILITY_FIGURES, metered, rates_over
from mesowatt_core import events, wide

_MOST_UNPACKED = 1 << 15
_ROUNDING_WATTS = 1e-4
_FIGURES = (
    *("energy_j", "energy_estimated_j", "peak_watts", "mean_watts", "p95_watts"),
    *("emissions_g", "energy_cost", "pue", *FACILITY_FIGURES),
)


class Meter(Struct, gc=False):
    host: Host
    shares: Shares
    floor: float  # `shares` hears of a line whose watts, less its demand, are below this
    last: events.Power | None = None  # it holds until the agent's next line
    counted: bool = False  # whether any of its lines has held for some time


class Power:
    def __init__(self, hosts: Hosts) -> None:
        self._hosts = hosts
        self.unread: list[events.Power] = []  # lines come by this list, since a call for each would cost more
        self._meters: dict[str, Meter] = {}
        self.names: list[str] = []  # of the agents, by number
        self._early: dict[str, list[events.Power]] = defaultdict(list)  # of agents yet to register
        self._changes: dict[float, int] = defaultdict(int)
        self._packed: list[tuple[array[float], array[float]]] = []  # each in order of time
        self._estimates: list[tuple[float, float, float]] = []  # from, until, watts
        self.shares: dict[str, Shares] = {}
        self.with_history: dict[str, Shares] = {}
        self._racks = RackDraws()
        # These are known once `figures` has been called.
        self._span = (0.0, 0.0)
        self.unmetered: list[str] = []
        self.unheard_s = 0.0

    def handlers(self) -> Handlers:
        return {
            events.RunStarted: self._racks.on_start,
            events.BudgetSet: self._racks.on_budget,
            events.AgentRegistered: self._registered,
            events.PowersChanged: self._many_drew,
            events.AgentDisconnected: self.keep_history,
            events.MasterRestarted: self._master_restarted,
        }

    @property
    def reported(self) -> bool:
        return any(meter.last for meter in self._meters.values())

    def _registered(self, event: events.AgentRegistered) -> None:
        self.names.append(event.host)
        self._racks.on_agent(event)
        shares = self.shares[event.host] = Shares(event)
        self._meters[event.host] = Meter(self._hosts[event.host], shares, event.idle_watts - _ROUNDING_WATTS)
        if event.power == "measured":
            self.keep_history(event)
        self.unread += self._early.pop(event.host, ())

    def keep_history(self, event: events.AgentRegistered | events.AgentDisconnected) -> None:
        self.catch_up()
        if event.host not in self.with_history and (meter := self._meters.get(event.host)):
            meter.floor, meter.shares.kept_from = inf, meter.last.at if meter.last else 0.0
            self.with_history[event.host] = meter.shares

    def _master_restarted(self, event: events.MasterRestarted) -> None:
        for host in self.names:
            self.keep_history(events.AgentDisconnected(event.t, host))

    def _many_drew(self, event: events.PowersChanged) -> None:
        """What `catch_up` would make of a line for each agent. They share one, whose host nothing reads."""
        if wide.count_in(event.agent_ranges, len(self.names), "agents") != len(event.energies):
            raise wide.BadLine("it does not have one energy for each agent")
        self.catch_up()
        if self._racks.budgets:
            self._racks.on_power(wide.powers_in(event, self.names))
        at, before, alike = event.at, None, 0
        line = events.Power(event.t, "", at, event.watts, None, event.demand, event.asleep)
        for first, final in event.agent_ranges:
            for meter in map(self._meters.__getitem__, self.names[first : final + 1]):
                last, meter.last = meter.last, line
                if last is None or at <= last.at:
                    continue
                if last.lost or at > meter.host.left:
                    self._count(meter, last, at)
                    continue
                if last.watts - last.demand < meter.floor:
                    meter.shares.note_draw(last, last.watts, at)
                meter.counted = True
                if last is not before:
                    if before:
                        self._add(before.at, at, round(before.watts * 1e6) * alike)
                    before, alike = last, 0
                alike += 1
        if before:
            self._add(before.at, at, round(before.watts * 1e6) * alike)

    def catch_up(self) -> None:
        """Read the lines in `unread`. Call it before an agent joins or leaves."""
        if self._racks.budgets:
            self._racks.on_power(self.unread)
        meters = self._meters
        since = until = watts = 0.0  # neighbours mostly draw the same over the same time, and count together
        alike = 0
        for line in self.unread:
            if (meter := meters.get(line.host)) is None:
                self._early[line.host].append(line)
                continue
            last, meter.last = meter.last, line
            if last is None or (at := line.at) <= last.at:
                continue
            if last.lost or at > meter.host.left:
                self._count(meter, last, at)
                continue
            if last.watts - last.demand < meter.floor:
                meter.shares.note_draw(last, last.watts, at)
            meter.counted = True
            if last.watts == watts and last.at == since and at == until:
                alike += 1
            else:
                if alike:
                    self._add(since, until, round(watts * 1e6) * alike)
                since, until, watts, alike = last.at, at, last.watts, 1
        if alike:
            self._add(since, until, round(watts * 1e6) * alike)
        self.unread.clear()

    def _add(self, since: float, until: float, microwatts: int) -> None:
        self._changes[since] += microwatts
        self._changes[until] -= microwatts

    def _count(self, meter: Meter, line: events.Power, until: float) -> None:
        if until > meter.host.left:
            until = meter.host.left
        if until > line.at:
            watts = line.watts
            if line.lost:
                watts = watts if watts or line.asleep else meter.host.spec.idle_watts
                self._estimates.append((line.at, until, watts))
            self._add(line.at, until, round(watts * 1e6))
            if watts - line.demand < meter.floor:
                meter.shares.note_draw(line, watts, until)
            meter.counted = True

    def compact(self) -> None:
        if len(self._changes) > _MOST_UNPACKED:
            self._pack()

    def _pack(self) -> None:
        times = sorted(self._changes)
        self._packed.append((array("d", times), array("d", map(self._changes.__getitem__, times))))
        self._changes.clear()

    def _steps(self, start: float, end: float) -> Iterator[tuple[float, int, float]]:
        """The stretches of the span: when each starts, its microseconds, and the cluster's watts."""
        changes = heapq.merge(*(zip(*each, strict=True) for each in self._packed))
        since, microwatts = start, 0
        for t, change in chain(changes, [(end, 0)]):
            if t > since:
                until = t if t < end else end
                yield since, round((until - since) * 1e6), microwatts / 1e6
                if t >= end:
                    return
                since = t
            microwatts += int(change)

    def figures(self, span: Span, tariffs: Sequence[events.Tariff]) -> Figures:
        for name, meter in self._meters.items():
            host = meter.host
            if meter.last:
                if host.stayed:  # a live task's end may be dated a little after the run's
                    self._count(Meter(Host(host.spec), meter.shares, meter.floor), meter.last, inf)
                    meter.counted = True
                else:
                    self._count(meter, meter.last, host.left)
            if host.spec.power == "unknown" or (host.left > host.spec.t and not meter.counted):
                self.unmetered.append(name)
        figures: Figures = dict.fromkeys(_FIGURES)
        sources = {host.spec.power for host in self._hosts.values()}
        if self.unmetered or not sources:
            return figures | {"power": "unknown"}
        start, end = span
        if start is not None and end is not None and start <= end:
            self._pack()
            self._span = (start, end)
            figures |= self._energy(start, end)
            for figure, (tariff, joules) in rates_over(tariffs, start, end).items():
                figures[figure] = metered(tariff, self._steps(start, end) if start < end else ()) / joules
            figures["pue"] = ratio(figures["facility_energy_j"], figures["energy_j"])
        return figures | {"power": sources.pop() if len(sources) == 1 else "mixed"}

    def _energy(self, start: float, end: float) -> Figures:
        if start == end:
            return {"energy_j": 0.0, "energy_estimated_j": 0.0}
        levels: dict[float, int] = defaultdict(int)  # microseconds, by watts
        for _, microseconds, watts in self._steps(start, end):
            levels[watts] += microseconds
        unheard = [(max(0, min(until, end) - max(t, start)), watts) for t, until, watts in self._estimates]
        self.unheard_s = fsum(seconds for seconds, _ in unheard)
        total, microjoules = sum(levels.values()), fsum(watts * us for watts, us in levels.items())
        rising = sorted(levels)
        at_or_below = zip(rising, accumulate(map(levels.__getitem__, rising)), strict=True)
        return {
            "energy_j": microjoules / 1e6,
            "energy_estimated_j": fsum(seconds * watts for seconds, watts in unheard),
            "peak_watts": rising[-1],
            "mean_watts": microjoules / total if total else None,
            "p95_watts": next(watts for watts, us in at_or_below if 100 * us >= 95 * total),
        }

    def overshoots(self, cluster: events.BudgetSet) -> Iterator[tuple[events.BudgetSet, float]]:
        """The seconds above the cluster's budget, and above that of each rack with a meter."""
        steps = ((since, since + us / 1e6, watts) for since, us, watts in self._steps(*self._span))
        yield cluster, seconds_over(cluster, steps)
        yield from self._racks.overshoots(*self._span)
