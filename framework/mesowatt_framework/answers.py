"""Answers offers: turns a pass's decisions into accepts and declines, and shares with other frameworks."""

from mesowatt_core.machine import MASTER, Step
from mesowatt_core.messages.scheduler import UNTIL_CHANGE_US, Accept, Decline, Revive, Suppress
from mesowatt_framework.pool import Pool
from mesowatt_framework.view import Decisions


class Answers:
    def __init__(self, pool: Pool) -> None:
        self.shared = False
        self.sharing = False  # it is shared, or was until the last pass
        self._pool = pool
        self._accepts = 0
        self._suppressed = False
        self._declined = False  # since the last Revive

    def subscribed(self, shared: bool) -> None:
        self.shared = self.sharing = shared
        self._suppressed = self._declined = False
        for host in list(self._pool.on_offer()):
            self._pool.release(host)

    def send(self, decisions: Decisions, step: Step) -> None:
        pool, refused = self._pool, decisions.refused
        if decisions.launches:
            self._accepts += 1
            accept = Accept(self._accepts, [], decisions.launches)
            refusals = {refused.get(host) for host in decisions.used} if refused else {None}
            refuse_us = refusals.pop() if len(refusals) == 1 else None
            if refuse_us is None:
                accept.keep = True
            else:
                accept.refuse_us = refuse_us
            for host in decisions.used:
                accept.offer_ids += pool.keep(host) if accept.keep else pool.release(host)
            step.send(MASTER, accept)
        declines: dict[int, list[int]] = {}
        for host, for_us in refused.items():
            if host.offers:
                declines.setdefault(for_us, []).extend(pool.release(host))
        for for_us, offer_ids in declines.items():
            step.send(MASTER, Decline(offer_ids, for_us))
        for call in decisions.calls:
            step.send(MASTER, call)

    def share(self, step: Step, has_queue: bool, wants_another_look: bool) -> None:
        """Alone, a framework holds its offers. Beside others it hands them back, and asks again when it has cause."""
        self.sharing = self.shared
        if self.shared:
            if unused := [each for host in list(self._pool.on_offer()) for each in self._pool.release(host)]:
                step.send(MASTER, Decline(unused, UNTIL_CHANGE_US))
                self._declined = True
            if not has_queue:
                if not self._suppressed:
                    step.send(MASTER, Suppress())
                self._suppressed = True
                return
        if self._suppressed or (self._declined and (wants_another_look or not self.shared)):
            step.send(MASTER, Revive(keep_timed_filters=True))
            self._suppressed = self._declined = False
