"""Which of several frameworks is offered what is free.

Dominant Resource Fairness chooses agent by agent. A framework that needs the whole pool gets a *turn* instead:
all that is free, at a moment when nobody holds an offer. `turns` keeps that cheap, and `demand` does the
same for a Revive from one of the others.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import Protocol

from mesowatt_core.machine import Step
from mesowatt_core.messages.common import State
from mesowatt_core.messages.scheduler import UNTIL_CHANGE_US, Demand, JobUpdates, Offer
from mesowatt_core.resources import NOTHING, Resources
from mesowatt_master.demand import agents_of_use, write_filters
from mesowatt_master.records import AgentRecord, FrameworkRecord, OfferRecord, by_index, can_be_offered
from mesowatt_master.sorter import Sorter
from mesowatt_master.state import MasterState
from mesowatt_master.trace.convert import offers_line
from mesowatt_master.turns import Turns, skip_useless_turns

_offers_of, _outside_of = attrgetter("offers"), attrgetter("outside")


class Offering(Protocol):
    """What sharing needs of the allocator, which owns it."""

    changed: set[AgentRecord]
    shared: bool
    total: Resources

    def next_offer_id(self, framework: FrameworkRecord) -> int: ...
    def send(self, framework: FrameworkRecord, offers: list[Offer], cut_to: Demand | None = None) -> None: ...
    def rescind_named(self, framework: FrameworkRecord, offer_ids: list[int]) -> None: ...


class Sharing:
    """It works on the allocator's own sets of agents."""

    def __init__(
        self,
        master: MasterState,
        allocator: Offering,
        urgent: set[AgentRecord],
        passed_over: set[AgentRecord],
    ) -> None:
        self._master = master
        self._allocator = allocator
        self._changed, self._urgent, self._passed_over = allocator.changed, urgent, passed_over
        self._sorter = Sorter()
        self._turns = Turns(allocator.next_offer_id)
        self._turn_ended_in: Step | None = None
        self._asked: tuple[FrameworkRecord, Demand] | None = None  # in this step; see `take_demand`
        self._last_cut: FrameworkRecord | None = None  # whose offers the last `share_out` cut short
        self._left_out: dict[FrameworkRecord, set[AgentRecord]] = {}  # agents whose filter is not written yet

    def start_afresh(self) -> None:
        self._asked = None  # those at work are all revived next
        self._left_out.clear()
        self._record_all()
        self._turns.copies.clear()

    def forget(self, framework: FrameworkRecord) -> None:
        if self._turns.holder is framework:
            self._record_all()
        self.drop_copy(framework)

    def take_demand(self, framework: FrameworkRecord, demand: Demand | None) -> bool:
        """On a Revive. Returns whether `share_out` will see to the agents that were passed over."""
        self._left_out.pop(framework, None)
        config = self._master.config
        if (
            self._asked
            or not (demand and self._passed_over)
            or config.allocation_interval_us
            or config.elastic
        ):
            self._asked = None
            return False
        self._asked = (framework, demand)
        self.look_again()
        return True

    def drop_copy(self, framework: FrameworkRecord) -> None:
        self._turns.copies.pop(framework, None)

    def grant_turns(self) -> None:
        for framework in self._master.frameworks.values():
            framework.turn_due = True

    def record(self, framework: FrameworkRecord, offer_ids: list[int]) -> None:
        """Call it before looking these up in `framework.offers`, since a turn's offers have no record at first."""
        if self._turns.holder is framework:
            self._record(filter(None, map(self._turns.copies[framework].agents.get, offer_ids)))

    def end_turn(self, framework: FrameworkRecord, turn: int, least_cpus: int = 0) -> list[int]:
        """Returns the turn's recorded offers, which are still to be withdrawn."""
        if turn != framework.turn:
            return []
        if self._turns.holder is framework:
            self._turns.holder, framework.least_cpus = None, least_cpus
            self._turn_ended_in = self._master.step
            self.look_again()
        return [offer_id for offer_id in framework.offers if offer_id < turn]

    def look_again(self) -> None:
        """For the sake of turns. One changed agent is enough, since a turn takes in those passed over too."""
        if self._passed_over and not self._changed:
            self._changed.add(self._passed_over.pop())

    def before_change(self, agent: AgentRecord) -> None:
        self._passed_over.discard(agent)
        if self._left_out:
            write_filters(self._left_out, {agent})
        if self._turns.holder:
            self._record([agent])
        if self._turns.copies:
            self._turns.note_change(agent)

    def _record_all(self) -> None:
        if holder := self._turns.holder:
            self._record(sorted(self._turns.copies[holder].offers, key=by_index))

    def _record(self, agents: Iterable[AgentRecord]) -> None:
        framework, master = self._turns.holder, self._master
        if framework and (taken := self._turns.take(agents)):
            for agent, offer in taken:
                self._hold(framework, agent, offer.id)
            # The offers were made before anything that this step has written.
            master.step.events.insert(
                0, offers_line(master, "made", framework.name, [a.name for a, _ in taken])
            )

    def share_out(self, due: set[AgentRecord]) -> None:
        frameworks = [framework for framework in self._master.frameworks.values() if framework.wants_offers]
        if cut := self._last_cut:
            self._last_cut = None
            if cut.offers and cut in self._left_out:
                self._offer_the_rest(cut)
        if self._left_out:
            write_filters(self._left_out, due)
        if asked := self._asked:
            self._asked = None
            if self._has_no_rival(asked[0], frameworks, due):
                self._meet_demand(*asked, due)
                return
            due |= self._passed_over
            self._passed_over.clear()
            write_filters(self._left_out, due)
        if self._allocator.shared:
            by_turns = [framework for framework in frameworks if framework.info.whole_pool]
            frameworks = [framework for framework in frameworks if not framework.info.whole_pool]
            if frameworks:
                self._record_all()
            if self._give_turn([each for each in by_turns if each.turn_due], frameworks, due):
                return
        made: dict[FrameworkRecord, list[Offer]] = defaultdict(list)
        some_outside = any(map(_outside_of, frameworks))
        for agent in self._take_free(due):
            open_to = frameworks
            if agent.filters or some_outside:
                open_to = [each for each in frameworks if not is_filtered(agent, each)]
            if open_to:
                framework = open_to[0] if len(open_to) == 1 else self._first(open_to)
                made[framework].append(self.offer(framework, agent))
            else:
                self._passed_over.add(agent)
        for framework, offers in made.items():
            self._allocator.send(framework, offers)

    def _has_no_rival(
        self, framework: FrameworkRecord, wanting: list[FrameworkRecord], due: set[AgentRecord]
    ) -> bool:
        """Whether all that is free would go to it. The others have already refused what was passed over."""
        if not framework.wants_offers or self._offers_are_out() or self._may_requeue(framework):
            return False
        for other in wanting:
            if other.info.whole_pool:
                if other.turn_due:
                    return False
            elif other is not framework and any(can_be_offered(a) and not is_filtered(a, other) for a in due):
                return False
        return True

    def _may_requeue(self, framework: FrameworkRecord) -> bool:
        """Whether news that it is about to hear could add to its demand."""
        return any(
            update.state not in (State.STAGING, State.RUNNING, State.FINISHED)
            for message in self._master.step.messages.get(framework.peer or "", ())
            if isinstance(message, JobUpdates)
            for update in message.updates
        )

    def _meet_demand(self, framework: FrameworkRecord, demand: Demand, due: set[AgentRecord]) -> None:
        self._passed_over.update(self._take_free(due))
        open_to_it = self._passed_over.copy()
        for agent in framework.filtering:
            if is_filtered(agent, framework):
                open_to_it.discard(agent)
            elif agent in open_to_it:
                agent.filters.pop(framework, None)
        if not open_to_it:
            return
        agents = self._master.agents.values()
        chosen = agents_of_use(demand, filter(open_to_it.__contains__, agents))
        # It gets a pass even if nothing is of use, so that its log can say why.
        chosen = chosen or [next(filter(open_to_it.__contains__, agents))]
        offers = [self.offer(framework, agent) for agent in chosen]
        open_to_it.difference_update(chosen)
        if open_to_it:
            framework.allocations += len(open_to_it)
            self._left_out[framework], self._last_cut = open_to_it, framework
        self._allocator.send(framework, offers, demand if open_to_it else None)

    def _offer_the_rest(self, framework: FrameworkRecord) -> None:
        """More is to be shared out before it has answered, so what was left out must count in its share."""
        left_out = {agent: agent.free for agent in self._left_out.pop(framework)}
        for agent in framework.filtering:  # more has come free on these since
            if (found := agent.filters.get(framework)) and found[1] == UNTIL_CHANGE_US:
                left_out[agent] = found[0]
        offers = []
        for agent in sorted(left_out, key=by_index):
            since, agent.free = agent.free - left_out[agent], left_out[agent]
            offers.append(Offer(self._allocator.next_offer_id(framework), agent.name, agent.free))
            self._hold(framework, agent, offers[-1].id)
            agent.free = since or NOTHING
        if offers:
            self._allocator.send(framework, offers)
            lines = self._master.step.events
            lines.insert(0, lines.pop())  # the offers lack what has come free in this step

    def _take_free(self, due: set[AgentRecord]) -> list[AgentRecord]:
        """Those of the agents that have something to offer, in order. None of them is due any more."""
        free = list(filter(can_be_offered, due))
        if len(free) > 1:
            free.sort(key=by_index)
        self._changed -= due
        self._urgent.clear()
        return free

    def _give_turn(
        self, waiting: list[FrameworkRecord], others: list[FrameworkRecord], due: set[AgentRecord]
    ) -> bool:
        """Offer all that is free to a framework that needs to see it whole, if DRF says that it is next."""
        if not waiting:
            return False
        if not any(map(can_be_offered, chain(self._changed, self._passed_over))):
            if self._offers_are_out():
                return True
            for framework in waiting:
                framework.turn_due = False
            return False
        rivals = [
            each
            for each in others
            if any(can_be_offered(agent) and not is_filtered(agent, each) for agent in due)
        ]
        if not rivals and self._offers_are_out():
            return True
        if not others and not (waiting := self._without_useless_turns(waiting)):
            return False
        framework = self._first(waiting + rivals)
        if framework in rivals:
            return False
        if self._offers_are_out():
            return True  # its turn comes when those are answered
        framework.turn_due, framework.least_cpus = False, 0
        if not others and self._can_use_its_copy(framework):
            self._begin_turn(framework)
            return True
        free = filter(can_be_offered, self._changed | self._passed_over)
        open_to_it = [agent for agent in free if not is_filtered(agent, framework, timed_only=True)]
        if not open_to_it:
            return self._give_turn([each for each in waiting if each is not framework], others, due)
        self._allocator.send(
            framework, [self.offer(framework, agent) for agent in sorted(open_to_it, key=by_index)]
        )
        return True

    def give_turn_now(self, framework: FrameworkRecord) -> None:
        """Offer it all that is free, whoever is next."""
        self._record_all()
        if free := sorted(filter(can_be_offered, self._changed | self._passed_over), key=by_index):
            self._allocator.send(framework, [self.offer(framework, agent) for agent in free])

    def has_nothing_free(self) -> bool:
        """Nor on offer, which may come back."""
        return not (
            self._offers_are_out() or any(map(can_be_offered, chain(self._changed, self._passed_over)))
        )

    def _without_useless_turns(self, waiting: list[FrameworkRecord]) -> list[FrameworkRecord]:
        """Only when no peer has news to answer, since an answer could have come in between those turns."""
        master = self._master
        if self._turn_ended_in is not master.step or master.step.messages:
            return waiting
        order = self._sorter.order(master.frameworks, self._allocator.total)
        if not all(
            self._sorter.has_role_to_itself(each) and self._can_use_its_copy(each) for each in waiting
        ):
            return waiting  # within a role, each turn changes the order of the rest
        return skip_useless_turns(
            waiting, filter(can_be_offered, chain(self._changed, self._passed_over)), order
        )

    def _offers_are_out(self) -> bool:
        return bool(self._turns.holder) or any(map(_offers_of, self._master.frameworks.values()))

    def _can_use_its_copy(self, framework: FrameworkRecord) -> bool:
        config = self._master.config
        return (
            framework.info.remembers_offers
            and framework.refusing_until_us <= self._master.now_us
            and not (config.allocation_interval_us or config.elastic)
        )

    def _begin_turn(self, framework: FrameworkRecord) -> None:
        master = self._master
        message = self._turns.begin(framework, chain(self._changed, self._passed_over))
        message.due_us = master.due_us if master.live else None
        master.tell(framework, message)
        if master.config.offer_timeout_us:
            master.at(
                master.now_us + master.config.offer_timeout_us,
                partial(self._time_out_turn, framework, message.turn),
            )

    def _first(self, candidates: list[FrameworkRecord]) -> FrameworkRecord:
        return self._sorter.next_in_line(candidates, self._master.frameworks, self._allocator.total)

    def offer(self, framework: FrameworkRecord, agent: AgentRecord) -> Offer:
        offer = Offer(self._allocator.next_offer_id(framework), agent.name, agent.free)
        self._hold(framework, agent, offer.id)
        framework.allocations += 1
        return offer

    def _hold(self, framework: FrameworkRecord, agent: AgentRecord, offer_id: int) -> None:
        if self._left_out:
            write_filters(self._left_out, {agent})
        resources = agent.free
        framework.offers[offer_id] = agent.offers[offer_id] = OfferRecord(
            offer_id, framework, agent, resources
        )
        agent.free = NOTHING
        if agent.filters:
            agent.filters.pop(framework, None)
        if self._passed_over:
            self._passed_over.discard(agent)
        if self._allocator.shared:
            framework.held += resources
            if self._turns.copies:
                self._turns.note_change(agent)

    def _time_out_turn(self, framework: FrameworkRecord, turn: int) -> None:
        if turn == framework.turn:
            if self._turns.holder is framework:
                self._record_all()
            self._allocator.rescind_named(framework, self.end_turn(framework, turn))


def is_filtered(agent: AgentRecord, framework: FrameworkRecord, timed_only: bool = False) -> bool:
    """A filter holds only while what was refused contains what is free."""
    if framework.outside and framework.outside.bar(agent.spec, agent.free):
        return True
    found = agent.filters.get(framework)
    if found is None or (timed_only and found[1] == UNTIL_CHANGE_US):
        return False
    return found[0] is agent.free or found[0].covers(agent.free)
