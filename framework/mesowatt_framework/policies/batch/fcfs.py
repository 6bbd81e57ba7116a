"""Queue disciplines that never look past a job that does not fit. They must be shown every pass.

Such a job is a head. It holds the sections that it competes for, and the queue goes on in the others. So a
cluster without partitions has one head at most, and a job that may run in several can be the head of some.
"""

from collections.abc import Collection, Iterable
from functools import partial
from typing import ClassVar

from mesowatt_core.jobs import JobSpec
from mesowatt_framework.api.policy import Placement, QueuePolicy
from mesowatt_framework.api.registry import register
from mesowatt_framework.api.view import View
from mesowatt_framework.placements.simple import FirstFit
from mesowatt_framework.policies.batch.sections import CohortFronts, Fronts, Sections, SectionSet
from mesowatt_framework.state.feasibility import Feasibility
from mesowatt_framework.state.host import Host, Slot, is_joint
from mesowatt_framework.state.pool import fill
from mesowatt_framework.state.queue import Entry
from mesowatt_framework.state.reasons import Reason

Heads = dict[Entry, SectionSet]
"""In the queue's order, each with the sections that it holds."""


def first_fit(placement: Placement, view: View) -> FirstFit:
    """The cheapest way to learn whether a job fits at all."""
    if isinstance(placement, FirstFit):
        return placement
    probe = FirstFit()
    probe.prepare(view)
    return probe


class Discipline(QueuePolicy):
    def start(self, entry: Entry, view: View, why: str, agents: Collection[Host] | None = None) -> bool:
        """Launch the entry's jobs for as long as they fit, on any agents or on these. Returns whether all did."""
        while entry.pending:
            slots = self.placement.place(entry.job, view)
            if slots and agents is not None:
                slots = self._kept_to(agents, slots, entry.job, view)
            if not slots:
                return False
            view.launch(entry, slots, why=why)
        return True

    def ranked(self, job: JobSpec, view: View) -> Iterable[Host]:
        """Where to look if the placement's own choice will not do."""
        if type(self.placement).rank is Placement.rank:
            return ()  # it names agents only through `place`, so there is no second choice
        return self.placement.rank(job, view)

    def _kept_to(
        self, agents: Collection[Host], slots: list[Slot], job: JobSpec, view: View
    ) -> list[Slot] | None:
        if (joint := view.pool.rules.joint) and is_joint(job):
            return slots if all(share.host in agents for share in joint.plan(job) or ()) else None
        if all(slot.host in agents for slot in slots):
            return slots
        kept = fill(job, (host for host in self.ranked(job, view) if host in agents))
        return kept if kept and self.placement._allows(job, kept, view) else None

    def _place_on(self, agents: Collection[Host], view: View, job: JobSpec) -> list[Slot] | None:
        slots = self.placement.place(job, view)
        return slots and self._kept_to(agents, slots, job, view)


@register("fcfs")
class Fcfs(Discipline):
    """First come, first served: a job that does not fit holds up all behind it in its partitions."""

    _fills_in_order = _makes_room_itself = _keeps_order = True
    _waits_for_room: ClassVar[Reason] = Reason("resources", behind="priority")

    only_launches: ClassVar[bool] = True
    """Whether a pass in which no job fits changes nothing, so that a turn can be skipped. It is not inherited."""

    reserves: ClassVar[bool] = False
    """Whether a head must be able to run on the sections that it holds, as it must to have a reservation there."""

    def prepare(self, view: View) -> None:
        self.sections = Sections(view)
        self.heads: Heads = {}
        self._fronts = (CohortFronts if view.queue.cohort_of else Fronts)(
            view, self.sections, whole_jobs=self.reserves
        )

    def schedule(self, view: View) -> None:
        """Launch from the front of the queue until each section has a head, or no job that competes for it."""
        sections, fronts = self.sections, self._fronts
        heads: Heads = {}
        before = told = self.heads
        self.heads = heads
        if sections.named and sections.catch_up():
            before = {}
            fronts.clear()
        if not view.queue.size:
            return
        if view.arrived:
            fronts.add(view.arrived)
        self.placement.begin_pass(view)
        unheld = sections.all
        while view.queue.size and (entry := fronts.first(unheld)):
            own = wanted = sections.of(entry.job) if sections.named else unheld
            agents = None
            if heads and not wanted <= unheld:
                own = wanted & unheld
                agents = sections.agents(own)
            worth_trying = entry not in before or before[entry] != own or self._may_fit_now(entry.job, view)
            if worth_trying and (
                self.start(entry, view, "first in the queue", agents) or give_up_if_for_the_cloud(entry, view)
            ):
                if heads and view.held and self._lost_a_head():
                    heads.clear()
                    unheld = sections.all
                continue
            if self._preemptor:
                self._preemptor.make_room(
                    entry, partial(self._place_on, agents, view) if agents else None, agents
                )
            heads[entry] = own
            if entry not in told or (view.arrived and entry in view.arrived):
                view.note_waiting(entry, self._waits_for_room)
            if own == unheld:
                break
            unheld -= own
        for entry in told:
            if entry.pending and entry not in heads:
                view.note_waiting(entry, None)

    def _lost_a_head(self) -> bool:
        """Whether a later job's launch has made a gate hold one."""
        return not all(head.pending for head in self.heads)

    def _may_fit_now(self, job: JobSpec, view: View) -> bool:
        """For a job that did not fit in the last pass."""
        if not self.placement.exhaustive or job.parts or job.group:
            return True
        if job.cpus * job.units <= view.pool.free_cpus:
            for host in view.grown:  # any() and a generator would cost more than the test
                if host.room(job):
                    return True
        return False

    def why_unplaced(self, job: JobSpec, view: View) -> str:
        wanted = self.sections.of(job)
        head = next((entry.job for entry, held in self.heads.items() if held & wanted), job)
        return "" if head is job else f"it waited behind {head.name!r}, for which there never was room"


def give_up_if_for_the_cloud(head: Entry, view: View) -> bool:
    """A job that fits nothing but an instance type would hold up the queue for ever."""
    if view.elastic and not Feasibility(view.pool, None, view.pool.rules).fits_on_premises(head.job):
        view.give_up(head, "it fits only an instance, and a queue launches none: use the policy `cheapest`")
    return not head.pending


@register("sjf")
class Sjf(Fcfs):
    """Shortest estimate first: short for fcfs:priority=shortest."""

    _default_priority = "shortest"


@register("ljf")
class Ljf(Fcfs):
    """Longest estimate first: short for fcfs:priority=longest."""

    _default_priority = "longest"


@register("once")
class Once(Discipline):
    """A job that does not fit when it arrives is unplaced."""

    whole_pool = _makes_room_itself = True

    def prepare(self, view: View) -> None:
        self._offered = False

    def schedule(self, view: View) -> None:
        # Jobs may arrive a moment before the run's first offers, and deserve to see them.
        self._offered = self._offered or bool(view.grown)
        if view.queue:
            self.placement.begin_pass(view)
        for entry in view.queue if self._offered else ():
            if not (
                self.start(entry, view, "it fits on arrival")
                or (self._preemptor and self._preemptor.make_room(entry))
            ):
                view.give_up(entry, "there was no room when it arrived, and the queue is `once`")
