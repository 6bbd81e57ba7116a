"""Answers offers: turns a pass's decisions into accepts and declines, and takes turns with other frameworks.

Alone, a framework keeps whatever it leaves unused, so its pool is all that is free. Beside others it must hand
that back after each pass. The master then offers it again only when more is free on the agent, or when the
framework sends Revive, which it does when a job arrives or anything else might change the policy's mind. A Revive
may name the framework's `demand`, and is then answered with only the offers that could be of use.

A policy that needs the whole pool, as for a wide job, is offered all that is free at once, in turn with the
others. Between turns it gets no pass, since nothing is on offer to it. The pool meanwhile keeps what was handed
back, so that the master need only say what has changed. With an empty queue it asks for no turn, so a policy that
may tend power gets its passes without one, and sees nothing on offer in them.

A policy that pre-empts needs a pass when nothing is free, too, so the master answers its Revive with an empty turn.
While its victims are dying it keeps its offers, which the job that they make room for needs as well.
"""

from enum import Enum, auto
from operator import attrgetter

from mesowatt_core.machine import MASTER, Step
from mesowatt_core.messages.scheduler import (
    UNTIL_CHANGE_US,
    Accept,
    Decline,
    Demand,
    Offers,
    Revive,
    Suppress,
)
from mesowatt_core.resources import Resources
from mesowatt_framework.api.launches import Decisions
from mesowatt_framework.api.policy import Policy, QueuePolicy
from mesowatt_framework.api.registry import is_preempting
from mesowatt_framework.api.view import View
from mesowatt_framework.runtime.demand import SHORT_QUEUE, DemandReader
from mesowatt_framework.state.host import Host


class Company(Enum):
    """Whether other frameworks want offers too."""

    ALONE = auto()
    SHARED = auto()
    NEWLY_ALONE = auto()  # until the end of the next pass, which asks again for all that was handed back


class OfferFlow(Enum):
    """What the master holds back because of this framework's replies. Revive opens the flow again."""

    OPEN = auto()
    DECLINED = auto()  # the agents that it declined, until more is free on them
    SUPPRESSED = auto()  # everything, since its queue is empty


ALONE, SHARED, NEWLY_ALONE = Company
_OPEN, _DECLINED, _SUPPRESSED = OfferFlow
_offers_of = attrgetter("offers")


class OfferReplies:
    def __init__(self, view: View, policy: Policy, whole_pool: bool) -> None:
        self.company = ALONE
        self._preempts = is_preempting(policy)
        self._tends_power = getattr(policy, "watches", False)
        self.whole_pool = whole_pool or self._preempts
        self._keeping = False  # the last pass asked to keep its offers
        self._told_of_none = False  # the master has said that nothing is free, and no pass has followed yet
        self.turn = 0  # the master's number for the turn that the pool shows, if it shows one
        self._handed_back = False  # that turn is over, so the pool's offers are only remembered
        self._in_turn: dict[
            Host, None
        ] = {}  # the agents of that turn; far quicker to copy than to find again
        self._view = view
        self._pool = view.pool
        self._policy = policy
        self._demand = DemandReader(view, policy)
        self._cut = False  # the master left out some offers from those that await a pass
        self._cut_too_short = False  # they may be of use after all, so it must ask again
        self._remembered: dict[Host, Resources] = {}  # what `hide_offers` took out of sight
        self._accepts = 0
        self._flow = _OPEN

    def subscribed(self, shared: bool) -> None:
        """A new subscription voids the offers and refusals of the last one."""
        self.company, self._flow = SHARED if shared else ALONE, _OPEN
        self.turn, self._handed_back = 0, False
        self._release_all()

    def set_shared(self, shared: bool) -> None:
        self.company = SHARED if shared else NEWLY_ALONE
        self.leave_turns()

    def begin_turn(self, message: Offers) -> None:
        pool = self._pool
        if message.afresh:
            self._release_all()
        for name in message.gone:
            pool.release(pool.hosts[name])
            self._in_turn.pop(pool.hosts[name], None)
        for offer in message.offers:
            if (host := pool.hosts[offer.host]).offers:
                pool.release(host)
        added = pool.add_offers(message.offers)
        if (
            message.afresh or not added.keys() <= self._in_turn.keys()
        ):  # a new one must take its place in order
            self._in_turn = dict.fromkeys(filter(_offers_of, pool))
        self.turn, self._handed_back = message.turn, False
        self._view.grown |= self._in_turn

    def leave_turns(self) -> None:
        """Offers come one by one again. Those of a turn that is still open count as such."""
        if self._handed_back:
            self._release_all()
        self.turn, self._handed_back = 0, False

    def note_cut(self, cut_to: Demand) -> None:
        """The master has declined the other offers on its behalf, perhaps before it heard of the latest jobs."""
        self._cut = self._pool.rules.gave_back = True
        self._cut_too_short |= cut_to != self._demand.read()
        if self._flow is _OPEN:
            self._flow = _DECLINED

    def note_nothing_free(self) -> None:
        self._told_of_none = True

    def note_rescind(self) -> None:
        self._cut_too_short |= self._cut

    def _release_all(self) -> list[int]:
        return [each for host in list(self._pool.on_offer()) for each in self._pool.release(host)]

    def _decline_the_rest(self) -> Decline | None:
        if not self.turn:
            unused = self._release_all()
            return Decline(unused, UNTIL_CHANGE_US) if unused else None
        if self._handed_back:
            return None
        self._handed_back = True
        is_left = self._pool.free_cpus or any(map(_offers_of, self._pool))
        return Decline([], UNTIL_CHANGE_US, self.turn, self._least_cpus()) if is_left else None

    def _least_cpus(self) -> int:
        """What some agent must have free before a pass could change anything, or 0 if that is not known."""
        view, policy = self._view, self._policy
        if not isinstance(policy, QueuePolicy) or view.alarms_us or view.explaining:
            return 0
        # A subclass may do more than its parent, so each class must say so for itself.
        if policy._sorted_by or not (vars(type(policy)).get("only_launches") and policy.placement.exhaustive):
            return 0
        jobs = [entry.job for entry in view.queue] if len(view.queue) <= SHORT_QUEUE else []
        if any(job.shapes or job.parts or job.group for job in jobs):
            return 0
        return min((job.cpus for job in jobs), default=0)

    def send(self, decisions: Decisions, step: Step) -> None:
        if decisions.launches:
            step.send(MASTER, self._accept(decisions))
        if decisions.refused:
            declines: dict[int, list[int]] = {}
            for host, for_us in decisions.refused.items():
                if host.offers and host not in self._remembered:
                    declines.setdefault(for_us, []).extend(self._pool.release(host))
            for for_us, offer_ids in declines.items():
                step.send(MASTER, Decline(offer_ids, for_us))
        for call in decisions.calls:
            step.send(MASTER, call)

    def _accept(self, decisions: Decisions) -> Accept:
        """An Accept has one refusal for all its agents. Unless the policy's are all alike, it keeps what is left."""
        self._accepts += 1
        refusals = set(map(decisions.refused.get, decisions.used)) if decisions.refused else ()
        refuse_us = next(iter(refusals)) if len(refusals) == 1 else None
        if refuse_us is None:
            return Accept(self._accepts, self._pool.keep(decisions.used), decisions.launches, keep=True)
        offer_ids = []
        for host in decisions.used:
            offer_ids += self._pool.release(host)
        return Accept(self._accepts, offer_ids, decisions.launches, refuse_us=refuse_us)

    def is_out_of_turn(self) -> bool:
        """Instances can be asked for at any time, so a policy that may rent them never waits for a turn."""
        if self._preempts and (self._keeping or self._told_of_none):
            return False
        if self._tends_power and not self._view.queue:
            return False  # it has nothing to launch, and may have hosts to cap or to put to sleep
        return self.company is SHARED and self.whole_pool and not (self._view.grown or self._view.elastic)

    def wait_for_turn(self, step: Step, has_news: bool) -> None:
        """In place of a pass. With news for the policy, it asks for a turn."""
        self._share(step, has_news)

    def hide_offers(self) -> None:
        """For a pass out of turn, since those that the pool remembers may have gone to others."""
        if self._handed_back:
            self._remembered = self._pool.set_free(
                {host: host.nothing for host in self._in_turn if host.offers}
            )

    def hand_back(self, step: Step, has_other_news: bool) -> None:
        """After a pass, unless it is ALONE. `has_other_news` is for causes that the view does not list."""
        if self._remembered:
            self._pool.set_free(self._remembered)
            self._remembered = {}
        view = self._view
        has_other_news |= self._cut_too_short
        self._cut = self._cut_too_short = False
        was_keeping, self._keeping = self._keeping, self._preempts and view.decisions.keeps_offers
        told_of_none, self._told_of_none = self._told_of_none, False
        if was_keeping and not self._keeping:
            self._share(step, True)  # more may have come free while it held up the turns
        elif (self.whole_pool and view.grown) or told_of_none:
            self._share(step, False)  # it has just seen all that a Revive could bring
        else:
            moved_on = view.decisions.launches and not self._policy.monotone
            self._share(step, bool(view.arrived or view.woken or has_other_news or moved_on))

    def _share(self, step: Step, wants_another_look: bool) -> None:
        if self.company is SHARED:
            if self._keeping:
                return
            if decline := self._decline_the_rest():
                step.send(MASTER, decline)
                if self._flow is _OPEN:
                    self._flow = _DECLINED
            if not self._view.queue:
                if self._flow is not _SUPPRESSED:
                    step.send(MASTER, Suppress())
                self._flow = _SUPPRESSED
                return
        else:
            self.company, wants_another_look = ALONE, True
        if self._flow is _SUPPRESSED or (wants_another_look and (self._flow is _DECLINED or self._preempts)):
            demand = self._demand.read() if self.company is SHARED and not self.whole_pool else None
            step.send(MASTER, Revive(keep_timed_filters=True, demand=demand))
            self._flow = _OPEN
