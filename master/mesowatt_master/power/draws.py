"""Agents' draw in the trace: as they report it, as a simulation knows it, or as estimated in their absence."""

from collections.abc import Iterable, Sequence
from itertools import chain, groupby
from operator import attrgetter

from mesowatt_core import events
from mesowatt_core.messages.agent import PowerChange
from mesowatt_core.messages.local import TrueDraw
from mesowatt_core.units import MILLI, SECOND_US
from mesowatt_core.wide import ranges_of
from mesowatt_master.power.books import ASLEEP
from mesowatt_master.records import (
    AgentRecord,
    Link,
    Presence,
)
from mesowatt_master.state import MasterState

_MOST_APART = 32  # neighbouring agents with the same draw that get a line each, in a run with wide jobs
_draw_of = attrgetter("at_us", "watts", "demand", "asleep")
_more_hosts_of = attrgetter("more_hosts")


def start_metering(master: MasterState, agent: AgentRecord, link: Link, energy_j: float | None = 0.0) -> None:
    """The master writes the idle draw, so that it is known even if the agent is never heard again."""
    spec = agent.spec
    if spec.watts is not None and not link.measured:
        agent.asleep, agent.drawn_us = sleeps_on(master, agent), master.now_us
        agent.watts = spec.sleep_watts if agent.asleep else spec.idle_watts
        line = events.Power(master.t, spec.name, master.t, agent.watts / MILLI, energy_j, asleep=agent.asleep)
        master.step.events.append(line)


def sleeps_on(master: MasterState, agent: AgentRecord) -> bool:
    """An emulated host that the master put to sleep is not woken by its agent's crash or restart."""
    return master.power.sleep.get(agent) is ASLEEP and not master.config.sleep_command


def suspend(master: MasterState, agent: AgentRecord, asleep: bool) -> None:
    """A host cannot say what it draws while it is suspended, so the master does. Of a measured one it is a guess."""
    if asleep != agent.asleep:
        agent.asleep, agent.drawn_us = asleep, max(agent.drawn_us, master.now_us)
        agent.watts = agent.spec.sleep_watts if asleep else agent.spec.idle_watts or agent.least_watts or 0
        at, guessed = agent.drawn_us / SECOND_US, agent.least_watts is not None
        master.step.events.append(
            events.Power(master.t, agent.name, at, agent.watts / MILLI, asleep=asleep, lost=guessed)
        )


def take_in(master: MasterState, link: Link | None, changes: Sequence[PowerChange]) -> None:
    """`link` is the group that reported them, or None where a simulation vouches for them."""
    if not master.wide or (link and link.measured) or _hosts_in(changes) <= _MOST_APART:
        _take_in_each(master, link, changes)
        return
    for _, group in groupby(changes, _draw_of):
        alike = list(group)
        (_take_in_each if _hosts_in(alike) <= _MOST_APART else _take_in_alike)(master, link, alike)


def _hosts_in(changes: Sequence[PowerChange]) -> int:
    return len(changes) + sum(map(len, map(_more_hosts_of, changes)))


def _energies(change: PowerChange) -> Iterable[tuple[str, float]]:
    """By host. One that is given no energy is left out."""
    return zip((change.host, *change.more_hosts), (change.energy_j, *change.more_energies_j), strict=False)


def _take_in_alike(master: MasterState, link: Link | None, changes: Sequence[PowerChange]) -> None:
    at_us, watts, demand, asleep = _draw_of(changes[0])
    agents, numbers, energies = master.agents, [], []
    exact_j = energy_j = 0.0
    for host, reported_j in chain.from_iterable(map(_energies, changes)):
        agent = agents.get(host)
        if agent is None or (agent.link is not link and link is not None) or at_us < agent.drawn_us:
            continue
        agent.watts, agent.drawn_us, agent.asleep = watts, at_us, asleep
        if at_us > agent.reported_us:
            agent.reported_us = at_us
        if reported_j != exact_j:  # rounding is slow, and a log's whole seconds mostly make whole joules
            exact_j = reported_j
            energy_j = exact_j if exact_j % 1.0 == 0.0 else round(exact_j, 6)
        numbers.append(agent.index)
        energies.append(energy_j)
    if numbers:
        line = events.PowersChanged(
            master.t, ranges_of(numbers), at_us / SECOND_US, watts / MILLI, energies, demand / MILLI, asleep
        )
        master.step.events.append(line)


def _take_in_each(master: MasterState, link: Link | None, changes: Sequence[PowerChange]) -> None:
    t, agents, lines = master.t, master.agents, master.step.events
    measured = link is not None and link.measured
    exact_j = energy_j = 0.0  # rounding is slow, and neighbours often have the same
    for change in changes:
        at_us, watts, asleep = change.at_us, change.watts, change.asleep
        for host, reported_j in _energies(change) if change.more_hosts else ((change.host, change.energy_j),):
            agent = agents.get(host)
            if agent is None or (agent.link is not link and link is not None) or at_us < agent.drawn_us:
                continue
            agent.watts, agent.drawn_us, agent.asleep = watts, at_us, asleep
            if at_us > agent.reported_us:
                agent.reported_us = at_us
            if measured:
                note_reading(agent, watts)
            if reported_j != exact_j:
                exact_j = reported_j
                energy_j = round(exact_j, 6)
            lines.append(
                events.Power(
                    t, host, at_us / SECOND_US, watts / MILLI, energy_j, change.demand / MILLI, asleep
                )
            )


def note_reading(agent: AgentRecord, watts: int) -> None:
    if watts and (agent.least_watts is None or watts < agent.least_watts):
        agent.least_watts = watts


def on_true_draw(master: MasterState, draw: TrueDraw) -> None:
    take_in(master, None, draw.changes)
    for host, watts in draw.down.items():
        agent = master.agents[host]
        asleep = sleeps_on(master, agent)
        agent.watts, agent.drawn_us = min(watts, agent.spec.sleep_watts) if asleep else watts, master.now_us
        line = events.Power(master.t, host, master.t, agent.watts / MILLI, asleep=asleep, down=True)
        master.step.events.append(line)


def estimate(master: MasterState, agent: AgentRecord) -> None:
    """The agent will never say what it drew since it was last heard.

    It is taken to have drawn the same until it was given up, and its idle watts from then on. For a measured
    agent that states none, those are the least that its meter has read.
    """
    if agent.watts is None or master.config.draw_is_known:
        return
    at_us, lines = max(agent.last_heard_us, agent.reported_us), master.step.events
    gone = agent.presence is Presence.UNREACHABLE and not (agent.asleep and sleeps_on(master, agent))
    if not gone or at_us < agent.given_up_us:
        held = agent.watts / MILLI
        lines.append(
            events.Power(master.t, agent.name, at_us / SECOND_US, held, asleep=agent.asleep, lost=True)
        )
    if gone:
        at_us, idle = max(at_us, agent.given_up_us), (agent.spec.idle_watts or agent.least_watts or 0) / MILLI
        lines.append(events.Power(master.t, agent.name, at_us / SECOND_US, idle, lost=True))
    agent.watts, agent.drawn_us = None, at_us
