"""The `preempt` option of a queue: stops running jobs of lower priority, and keeps their room for the job that waits.

A *claim* is the place of one waiting job, part of which victims still hold. While it stands, what is already free of
it is hidden from the queue, and its job takes no more victims. It ends in a launch once all of it is on offer, or
lapses if that is not so when the victims have ended: the master tells of an end together with what it frees.

Under fixed priorities pre-emption only goes downwards, so it ends. Under priorities that change, two jobs could take
turns for ever, so a job that has been stopped once pre-empts no other.
"""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from mesowatt_core.jobs import JobSpec
from mesowatt_core.resources import Resources
from mesowatt_framework.api.priority import QueueSorter
from mesowatt_framework.api.victims import Room, Victim, choose_victims, victim_of
from mesowatt_framework.api.view import View
from mesowatt_framework.state.host import Host, RunningJob, Slot, is_joint
from mesowatt_framework.state.joint import held_by, plan_of, shape_of, slots_of
from mesowatt_framework.state.pool import lesser
from mesowatt_framework.state.queue import Entry

Place = Callable[[JobSpec], list[Slot] | None]


class Claim(NamedTuple):
    entry: Entry
    slots: list[Slot]
    needs: dict[Host, Resources]


class Preemptor:
    def __init__(
        self,
        view: View,
        sorter: QueueSorter | None,
        place: Place,
        allows: Callable[[JobSpec, list[Slot]], bool],
    ) -> None:
        self._view = view
        self._sorter = sorter
        self._place = place
        self._allows = allows
        self._keys_change = sorter is not None and sorter.keys_change
        self._ranks: dict[Hashable, Any] = {}
        self._claims: list[Claim] = []
        self._dying: dict[RunningJob, None] = {}
        # These hold for one pass:
        self._claimed: Counter[Entry] = Counter()
        self._owed: dict[Host, Resources] = {}  # to the claims
        self._hidden: dict[Host, Resources] = {}  # as much of that as is on offer
        self._hopeless: dict[Hashable, Any] = {}  # by shape: a rank at which no victims would do
        self._lowest: Any = None  # the rank of the lowest that runs

    def before_pass(self) -> None:
        view = self._view
        if self._keys_change:
            self._ranks = {}
        self._hopeless, self._lowest = {}, None
        if not (self._claims or self._dying):
            return
        self._dying = {job: None for job in self._dying if job.outcome is None}
        for job in self._dying:
            if not job.preempting:  # the request went with a stream
                view.preempt(job)
        coming_on = {host for job in self._dying for _, hosts in job.runs for host in hosts}
        claims, self._claims = self._claims, []
        self._claimed, self._owed = Counter(), {}
        for claim in claims:
            entry, slots, needs = claim
            present = all(view.pool.hosts.get(host.name) is host for host in needs)
            if entry.pending > self._claimed[entry] and present:
                if not all(host.free.covers(need) for host, need in needs.items()):
                    if not coming_on.isdisjoint(needs):
                        self._keep(claim)
                        continue
                elif self._allows(entry.job, slots) and plan_of(entry.job, slots, view.pool):
                    view.launch(entry, slots, why="jobs of lower priority were pre-empted for it")
            view.grown |= {host: None for host in needs if host.free and present}  # no longer hidden

    def after_pass(self) -> None:
        view = self._view
        if self._hidden:
            view.pool.set_free({host: host.free + hidden for host, hidden in self._hidden.items()})
            self._hidden = {}
        if self._claims:
            view.keep_offers()

    def outranks_any(self, entry: Entry) -> bool:
        """Whether some job that ran when this was first asked in the pass has a lower priority."""
        if self._lowest is None:
            ranks = [self._rank(job.entry.job) for job in self._view.running.values()]
            self._lowest = max(ranks, default=None)
        return self._lowest is not None and self._rank(entry.job) < self._lowest

    def make_room(
        self, entry: Entry, place: Place | None = None, agents: Collection[Host] | None = None
    ) -> bool:
        """For those of the entry's jobs that do not fit, on any agents or on these. Returns whether it has a claim."""
        table = self._view._job_table
        if self.may_preempt(entry):
            # After one launch a gate may hold the next job, whose victims would then have died for nothing.
            while self._claimed[entry] < entry.pending and not (table.gated and self._claims):
                if not self._claim(entry, place or self._place, agents):
                    break
        return self.has_claim(entry)

    def may_preempt(self, entry: Entry) -> bool:
        return not (self._keys_change and self._view._job_table.queue.entries[entry.index].again)

    def has_claim(self, entry: Entry) -> bool:
        return self._claimed[entry] > 0

    def _claim(self, entry: Entry, place: Place, agents: Collection[Host] | None) -> bool:
        view, job = self._view, entry.job
        rank, shape = self._rank(job), shape_of(job)
        if agents is None and shape in self._hopeless and rank >= self._hopeless[shape]:
            return False
        lower = self._lower_than(rank)
        if not (lower or self._dying) or (not self._claimed[entry] and place(job)):
            return False

        def try_in(free: dict[Host, Resources]) -> Claim | None:
            with view.pool.supposing({host: each for host, each in free.items() if may_use(host)}):
                if not (slots := place(job)):
                    return None
                plan = plan_of(job, slots, view.pool)
            return Claim(entry, slots_of(plan) if job.gpus and not is_joint(job) else slots, held_by(plan))

        def may_use(host: Host) -> bool:
            return view.pool.hosts.get(host.name) is host and (agents is None or host in agents)

        # Counting units is quick, and is enough unless the job has parts or the placement turns agents down.
        free = {host: host.free for host in view.pool.candidates(job)} | self._unclaimed()
        for test in (None, try_in):
            room = Room(job, free, may_use, test)
            if (victims := choose_victims(room, self._victims(lower))) is None:
                break
            if claim := try_in(room.free):
                if not victims and all(host.free.covers(need) for host, need in claim.needs.items()):
                    return False
                self._stop(victims, entry)
                self._keep(claim)
                return True
        if agents is None:
            self._hopeless[shape] = rank
        return False

    def _lower_than(self, rank: Any) -> list[tuple[Any, list[RunningJob]]]:
        """Lowest first, and of equals the latest launch first. A group ranks as the highest of its jobs."""
        found: list[tuple[Any, list[RunningJob]]] = []
        groups: dict[str, list[RunningJob]] = {}
        for job in reversed(self._view.running.values()):
            if job.preempting:
                continue
            if job.entry.job.group:
                groups.setdefault(job.entry.job.group, []).append(job)
            elif (own := self._rank(job.entry.job)) > rank:
                found.append((own, [job]))
        for jobs in groups.values():
            if (own := min(self._rank(job.entry.job) for job in jobs)) > rank:
                found.append((own, jobs))
        return sorted(found, key=itemgetter(0), reverse=True)

    def _victims(self, lower: list[tuple[Any, list[RunningJob]]]) -> Iterator[Victim]:
        for level, (_, equals) in enumerate(groupby(lower, itemgetter(0))):
            for _, jobs in equals:
                yield victim_of(jobs, level, self._view.now_us)

    def _unclaimed(self) -> dict[Host, Resources]:
        """What will be free once the victims have ended and the claims are met, where that is not what is shown."""
        free = {host: host.free + self._hidden[host] - owed for host, owed in self._owed.items()}
        # A wide victim's tasks end one by one, so some of what it held may be on offer already.
        for host, held in victim_of(list(self._dying), 0, 0).held.items():
            missing = host.total - host.free - self._hidden.get(host, host.nothing)
            for job in host.jobs.values():
                if job not in self._dying:
                    missing -= job.parts[job.part_on(host)][1].resources
            free[host] = free.get(host, host.free) + lesser(held, missing)
        return free

    def _stop(self, victims: list[Victim], entry: Entry) -> None:
        view = self._view
        for job in (job for victim in victims for job in victim.jobs):
            view.preempt(job, view._job_table.queue.entries[entry.index])  # a subview's has no names
            self._dying[job] = None

    def _keep(self, claim: Claim) -> None:
        self._claims.append(claim)
        self._claimed[claim.entry] += 1
        shown = {}
        for host, need in claim.needs.items():
            offered = host.free + self._hidden.get(host, host.nothing)
            self._owed[host] = self._owed.get(host, host.nothing) + need
            self._hidden[host] = lesser(offered, self._owed[host])
            shown[host] = offered - self._hidden[host]
        self._view.pool.set_free(shown)

    def _rank(self, job: JobSpec) -> Any:
        """The higher the priority, the lower."""
        if self._sorter is None:
            return job.submit_us
        if (rank := self._ranks.get(job.name)) is None:
            rank = self._ranks[job.name] = self._sorter.key(job)
        return rank
