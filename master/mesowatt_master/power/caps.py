"""Caps on their way to agents, and back as confirmations."""

from mesowatt_core import events
from mesowatt_core.messages.agent import CapChange, SetCaps
from mesowatt_core.units import MILLI, SECOND_US
from mesowatt_master.records import AgentRecord, Link
from mesowatt_master.state import MasterState


def set_caps(master: MasterState, caps: dict[AgentRecord, int]) -> None:
    """Caps are milliwatts, idle included. An agent that is away gets its cap when it returns."""
    if not caps:
        return
    named = {agent.spec.name: watts / MILLI for agent, watts in caps.items()}
    master.step.events.append(events.CapsRequested(master.t, named))
    by_link: dict[Link, SetCaps] = {}
    for agent, watts in caps.items():
        agent.cap_watts = watts
        set_bound(master, agent, max(agent.cap_bound, watts))
        if agent.link:
            if agent.link not in by_link:
                by_link[agent.link] = SetCaps(master.next_serial(), {})
                master.step.send(agent.link.peer, by_link[agent.link])
            by_link[agent.link].watts[agent.spec.name] = watts
            agent.cap_serial = by_link[agent.link].serial


def on_cap_applied(master: MasterState, agent: AgentRecord, change: CapChange) -> None:
    lapsed = not change.serial
    if lapsed:
        master.power.cap_unknown[agent] = None
    elif change.serial == agent.cap_serial:
        set_bound(master, agent, change.watts if change.requested is None else change.requested)
    if is_measured(agent):  # hardware may hold a higher limit than it was given
        set_bound(master, agent, max(agent.cap_bound, change.watts))
    at, share = change.at_us / SECOND_US, round(share_of(agent, change.watts), 6)
    requested = None if change.requested is None else change.requested / MILLI
    master.step.events.append(
        events.CapApplied(master.t, agent.name, at, share, change.watts / MILLI, requested, lapsed)
    )


def is_measured(agent: AgentRecord) -> bool:
    return agent.link is not None and agent.link.measured


def set_bound(master: MasterState, agent: AgentRecord, watts: int) -> None:
    agent.cap_bound = watts
    master.power.recount(agent)


def share_of(agent: AgentRecord, watts: int | None) -> float:
    peak = agent.spec.peak_watts
    return 1.0 if watts is None or not peak else min(1.0, watts / peak)
