"""Who is offered what: free resources, outstanding offers and filters.

Each of an agent's resources is in one place: free, in an offer, or held by a task. An offer takes all that is
free on its agent. What a framework declines becomes free again under a *filter*, which keeps it from that
framework until the time is over or more is free there.

Only agents on which something changed are looked at, so a quiet cluster costs nothing. Between several
frameworks, `sharing` chooses.
"""

from collections.abc import Iterable
from functools import partial
from operator import attrgetter

from mesowatt_core.messages.scheduler import (
    DEFAULT_REFUSE_US,
    UNTIL_CHANGE_US,
    Demand,
    Offer,
    Offers,
    Rescind,
)
from mesowatt_core.resources import NOTHING, Resources, plus
from mesowatt_core.units import HOUR_US
from mesowatt_master.records import (
    ACTIVE,
    CONNECTED,
    WAITING,
    AgentRecord,
    FrameworkRecord,
    OfferRecord,
    by_index,
    can_be_offered,
)
from mesowatt_master.sharing import Sharing, is_filtered
from mesowatt_master.state import MasterState
from mesowatt_master.timeouts import OfferTimeouts
from mesowatt_master.trace.convert import offers_line

_LONGEST_REFUSE_US = 365 * 24 * HOUR_US
_host_of = attrgetter("host")


class Allocator:
    def __init__(self, master: MasterState) -> None:
        self.total = NOTHING  # of the agents that are not unreachable
        self.shared = False  # several frameworks are at work
        self.next_cycle_us: int | None = None  # with an allocation interval, and something to offer
        self.changed: set[AgentRecord] = set()  # agents that may have something new to offer
        self.timeouts = OfferTimeouts(master, self.rescind_named)
        # Of frameworks that pre-empt, beside others: those that await an answer to a Revive, and their victims' agents.
        self.asking: dict[FrameworkRecord, None] = {}
        self._vacating: list[tuple[FrameworkRecord, list[AgentRecord]]] = []
        self._master = master
        self._urgent: set[AgentRecord] = set()  # those that do not wait for the allocation interval
        self._passed_over: set[AgentRecord] = set()  # they have something free that nobody could be offered
        self._sharing = Sharing(master, self, self._urgent, self._passed_over)
        self.record, self.end_turn = self._sharing.record, self._sharing.end_turn
        self._last_cycle_us = -1
        self._last_offer_id = 0
        self._filtered_until_us = 0

    @property
    def has_more_to_offer(self) -> bool:
        return bool(self.changed) or self._filtered_until_us > self._master.now_us

    def next_offer_id(self, framework: FrameworkRecord) -> int:
        if framework.standing is WAITING:
            framework.standing = ACTIVE
        self._last_offer_id = framework.last_offer_id = self._last_offer_id + 1
        return self._last_offer_id

    # What changes

    def set_shared(self, shared: bool) -> None:
        self._sharing.start_afresh()
        self.shared = self.timeouts.shared = shared
        for framework in self._master.frameworks.values() if shared else ():
            self.timeouts.resume_if_needed(framework)
            framework.held = sum((offer.resources for offer in framework.offers.values()), NOTHING)
        for record in self._master.task_records() if shared else ():
            record.attempt.framework.held += record.task.resources

    def open_agent(self, agent: AgentRecord) -> None:
        self._sharing.before_change(agent)
        self.changed.add(agent)
        self._urgent.add(agent)
        self._sharing.grant_turns()

    def reserve(self, agent: AgentRecord, framework: FrameworkRecord) -> None:
        """A new instance is offered first to the framework that asked for it."""
        if framework.peer is not None:
            self.send(framework, [self._sharing.offer(framework, agent)])

    def close_agent(self, agent: AgentRecord) -> None:
        self._sharing.before_change(agent)
        self.rescind(agent.offers.values())
        agent.filters.clear()

    def recover(self, framework: FrameworkRecord, agents: list[AgentRecord], resources: Resources) -> None:
        """Take back what tasks held, the same on each agent."""
        if self.shared:
            for agent in agents:
                self._sharing.before_change(agent)
                framework.held -= resources
            self._sharing.grant_turns()
        before, after = NOTHING, resources
        for agent in agents:
            if agent.free is not before:
                before = agent.free
                after = resources if before is NOTHING else plus(before, resources)
            agent.free = after
        self.changed.update(agents)

    def revive(
        self, framework: FrameworkRecord, keep_timed_filters: bool = False, demand: Demand | None = None
    ) -> None:
        framework.stop_waiting()
        if self.shared and framework.info.preempts:
            self.asking[framework] = None
        framework.suppressed, framework.turn_due, framework.least_cpus = False, True, 0
        for agent in list(framework.filtering):  # those that are full, or on offer to another, too
            found = agent.filters.get(framework)
            if not found or found[1] == UNTIL_CHANGE_US or not keep_timed_filters:
                agent.filters.pop(framework, None)
                framework.filtering.remove(agent)
        if self.shared and framework.info.whole_pool and not self._master.config.allocation_interval_us:
            self._sharing.look_again()
            return
        if self.shared and self._sharing.take_demand(framework, demand):
            return
        self.changed |= self._passed_over
        self._urgent |= self.changed
        self._passed_over.clear()

    def withdraw(self, framework: FrameworkRecord, offer_ids: Iterable[int]) -> dict[str, OfferRecord]:
        """Use up those of the offers that stand, and pool those of one agent under the last, by host.

        Their resources stay held until they are launched, kept or refused.
        """
        pooled: dict[str, OfferRecord] = {}
        standing, one, other, both = framework.offers, NOTHING, NOTHING, NOTHING
        for offer_id in offer_ids:
            if (offer := standing.pop(offer_id, None)) is not None:
                agent = offer.agent
                del agent.offers[offer_id]
                if agent.name in pooled:
                    earlier = pooled[agent.name].resources
                    if offer.resources is not one or earlier is not other:  # neighbours mostly have the same
                        one, other, both = offer.resources, earlier, plus(offer.resources, earlier)
                    offer.resources = both
                pooled[agent.name] = offer
        return pooled

    def keep(self, offers: Iterable[OfferRecord]) -> None:
        """Put what is left of withdrawn offers back on offer."""
        for offer in offers:
            left = offer.resources
            if left is not NOTHING and (left.cpus or left.mem or left):
                offer.framework.offers[offer.id] = offer.agent.offers[offer.id] = offer

    def refuse(self, offers: Iterable[OfferRecord], refuse_us: int) -> None:
        """Take back what is left of withdrawn offers, one for each agent, under a filter."""
        until_us = self._filter_end(refuse_us)
        # A filtered agent needs no further look, unless another framework may want it or cycles are timed.
        settled_by_filter = not (self.shared or self._master.config.allocation_interval_us)
        filtered = []
        for offer in offers:
            framework, agent, left = offer.framework, offer.agent, offer.resources
            if left is NOTHING or not (left.cpus or left):
                continue
            agent.free = left if agent.free is NOTHING else plus(agent.free, left)
            # A newer offer of that agent means that more is free than was refused, which ends a filter.
            filters = until_us and not (agent.offers and _has_offer(framework, agent))
            if filters:
                agent.filters[framework] = (left, until_us)
                framework.filtering.add(agent)
                filtered.append(agent)
            else:
                framework.turn_due = True
            if self.shared:
                framework.held -= left
                self._sharing.before_change(agent)
            if filters and settled_by_filter and agent.free is left and not framework.ended:
                self._passed_over.add(agent)
            else:
                self.changed.add(agent)
        if filtered and until_us != UNTIL_CHANGE_US:
            self._filtered_until_us = max(self._filtered_until_us, until_us)
            framework.refusing_until_us = max(framework.refusing_until_us, until_us)
            self._master.at(until_us, partial(self._expire_filters, framework, filtered, until_us))

    def rescind_all(self, framework: FrameworkRecord) -> None:
        self._sharing.forget(framework)
        self.rescind(framework.offers.values())

    def rescind_named(self, framework: FrameworkRecord, offer_ids: list[int]) -> None:
        self.rescind(filter(None, map(framework.offers.get, dict.fromkeys(offer_ids))))

    def rescind(self, offers: Iterable[OfferRecord]) -> None:
        by_framework: dict[FrameworkRecord, list[OfferRecord]] = {}
        for offer in list(offers):
            del offer.framework.offers[offer.id], offer.agent.offers[offer.id]
            by_framework.setdefault(offer.framework, []).append(offer)
        master = self._master
        for framework, taken in by_framework.items():
            self.refuse(taken, 0)
            master.tell(framework, Rescind([offer.id for offer in taken]))
            master.step.events.append(
                offers_line(master, "rescinded", framework.name, [o.agent.name for o in taken])
            )

    def _filter_end(self, refuse_us: int) -> int:
        if refuse_us in (0, UNTIL_CHANGE_US):
            return refuse_us
        now_us, interval = self._master.now_us, self._master.config.allocation_interval_us
        refuse_us = DEFAULT_REFUSE_US if refuse_us < 0 else min(refuse_us, _LONGEST_REFUSE_US)
        # However short it is, a filter outlasts the next cycle.
        return (now_us // interval + 1) * interval + 1 if refuse_us < interval else now_us + refuse_us

    def _expire_filters(self, framework: FrameworkRecord, agents: list[AgentRecord], until_us: int) -> None:
        for agent in agents:
            found = agent.filters.get(framework)
            if found and found[1] == until_us:
                del agent.filters[framework]
                self.changed.add(agent)
                framework.turn_due = True

    # Making offers

    def note_victim(self, framework: FrameworkRecord, agents: list[AgentRecord]) -> None:
        """What it frees in this step goes to its own framework first, or it might have been stopped for nothing."""
        if self.shared and framework.info.preempts and not self.changed.isdisjoint(agents):
            self._vacating.append((framework, agents))

    def allocate(self) -> None:
        if self._vacating:
            for framework, agents in self._vacating:
                if framework.wants_offers and any(map(can_be_offered, agents)):
                    self._sharing.give_turn_now(framework)
            self._vacating.clear()
        interval = self._master.config.allocation_interval_us
        if due := self._due(interval) if interval else self.changed:
            for framework in () if self.shared else self._master.frameworks.values():
                if framework.wants_offers:
                    self._offer_alone(framework, due)
                    break
            else:
                self._sharing.share_out(due)
        if interval:
            self.next_cycle_us = (self._master.now_us // interval + 1) * interval if self.changed else None
        if self.asking and self._sharing.has_nothing_free():
            for framework in self.asking:
                if framework.wants_offers:
                    self._master.tell(framework, Offers([]))
            self.asking.clear()

    def _offer_alone(self, framework: FrameworkRecord, due: set[AgentRecord]) -> None:
        """What `Sharing.share_out` comes to with no rival, in one loop, since a wide job frees many agents at once."""
        offers, standing, offer_id = [], framework.offers, self._last_offer_id
        agents = sorted(due, key=by_index) if len(due) > 1 else list(due)
        self.changed -= due
        self._urgent.clear()
        if self._passed_over:
            self._passed_over.difference_update(agents)
        outside = framework.outside
        for agent in agents:
            free = agent.free
            if not (free.cpus or free) or agent.presence is not CONNECTED or agent.aside_until_us is not None:
                continue
            if agent.filters or outside:
                if is_filtered(agent, framework):
                    self._passed_over.add(agent)
                    continue
                agent.filters.pop(framework, None)
            offer_id += 1
            standing[offer_id] = agent.offers[offer_id] = OfferRecord(offer_id, framework, agent, free)
            agent.free = NOTHING
            offers.append(Offer(offer_id, agent.name, free))
        if offers:
            self._last_offer_id = offer_id - 1
            self.next_offer_id(framework)
            framework.allocations += len(offers)
            self.send(framework, offers)

    def hurry(self, agents: Iterable[AgentRecord]) -> None:
        """Offer what was freed on them in this step, whatever the allocation interval."""
        if self._master.config.allocation_interval_us:
            self._urgent.update(self.changed.intersection(agents))

    def _due(self, interval: int) -> set[AgentRecord]:
        now_us = self._master.now_us
        # Nothing wakes the master for a cycle with nothing to offer, so one that has passed does not count.
        awaited = self.next_cycle_us is not None and self.next_cycle_us <= now_us
        if awaited or (now_us % interval == 0 and now_us > self._last_cycle_us):
            self._last_cycle_us = now_us
            return self.changed
        return self._urgent

    def send(self, framework: FrameworkRecord, offers: list[Offer], cut_to: Demand | None = None) -> None:
        master = self._master
        master.tell(framework, Offers(offers, master.due_us if master.live else None, cut_to=cut_to))
        master.step.events.append(offers_line(master, "made", framework.name, list(map(_host_of, offers))))
        if self.shared:
            self._sharing.drop_copy(framework)
            self.asking.pop(framework, None)
        if master.config.offer_timeout_us:
            self.timeouts.start(framework, [offer.id for offer in offers])


def _has_offer(framework: FrameworkRecord, agent: AgentRecord) -> bool:
    return any(offer.framework is framework for offer in agent.offers.values())
