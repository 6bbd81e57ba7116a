"""Greedy and EASY backfilling. They must be shown every pass.

EASY starts jobs as `fcfs` does, reserves for each head that is left, and then tries the other jobs in the
queue's order. Most passes change little, so a reservation is worked out only if some job fits, and is kept
for as long as nothing ends or is offered.
"""

from collections.abc import Iterable
from functools import partial
from itertools import islice, takewhile

from mesowatt_core.jobs import JobSpec
from mesowatt_core.units import FOREVER_US, SECOND_US
from mesowatt_framework.api.preemption import Preemptor
from mesowatt_framework.api.registry import register
from mesowatt_framework.api.view import View
from mesowatt_framework.policies.batch.agent_reservation import AgentReservation
from mesowatt_framework.policies.batch.backlog import backlog_of
from mesowatt_framework.policies.batch.counted_reservation import CountedReservation
from mesowatt_framework.policies.batch.fcfs import Discipline, Fcfs, Heads, first_fit
from mesowatt_framework.policies.batch.joint_reservation import JointReservation
from mesowatt_framework.policies.batch.reservation import Leeway, Reservation
from mesowatt_framework.policies.batch.reservations import Reservations
from mesowatt_framework.policies.batch.sections import SectionSet
from mesowatt_framework.policies.batch.timeline import Timeline
from mesowatt_framework.state.host import is_joint
from mesowatt_framework.state.joint import shape_of
from mesowatt_framework.state.queue import Entry, estimate_us, position_of
from mesowatt_framework.state.reasons import Reason

_MOST_PREEMPTING = 100  # entries at the front of the queue, which each pass looks through for that
_FEW = 4  # grown agents, which are cheaper to ask in turn than the pool is


@register("greedy")
class Greedy(Discipline):
    """In the queue's order, passing over the jobs that do not fit. Large jobs may wait for long."""

    only_launches = _fills_in_order = _makes_room_itself = _keeps_order = True

    def prepare(self, view: View) -> None:
        self._backlog = backlog_of(view, heeds_estimates=False)
        self._probe = first_fit(self.placement, view)

    def schedule(self, view: View) -> None:
        if not view.queue:
            return
        self._backlog.update(view)
        self.placement.begin_pass(view)
        if preemptor := self._preemptor:
            stuck: set[object] = set()  # shapes for which no room could be made, even at a higher priority
            for entry in takewhile(preemptor.outranks_any, view.queue):
                if (shape := shape_of(entry.job)) in stuck:
                    continue
                fitted = self.start(entry, view, "the first in the queue that fits")
                if not (fitted or preemptor.make_room(entry)) and preemptor.may_preempt(entry):
                    stuck.add(shape)
        # What did not fit in the last pass can fit now only with the help of an agent that has grown.
        only_grown = self.placement.exhaustive and not view.arrived and len(view.grown) <= _FEW

        def fits(job: JobSpec) -> bool:
            if only_grown and not is_joint(job) and not any(host.room(job) for host in view.grown):
                return False
            return bool(self._probe.place(job, view))

        for entry in self._backlog.search(fits):
            self.start(entry, view, "the first in the queue that fits")


@register("easy")
class Easy(Fcfs):
    """EASY backfilling: as fcfs, but a later job may start if it is not expected to delay the first."""

    whole_pool = True
    reserves = True
    _waits_for_room = Reason("resources", behind="reservation")
    only_launches = True

    def prepare(self, view: View) -> None:
        super().prepare(view)
        self._view = view
        self._backlog = backlog_of(view, heeds_estimates=True)
        self._timeline = Timeline(view)
        self._probe = first_fit(self.placement, view)
        self._protected: Heads = {}  # those that the job being tried must not delay
        self._reservation: Reservation | None = None  # theirs, once it has been needed
        self._free_cpus = 0  # after the last pass

    def schedule(self, view: View) -> None:
        if view.ended:
            self._timeline.note_ends()
        Fcfs.schedule(self, view)
        if not self.heads:
            self._protected = {}
            self._backlog.update(view)
        elif not (view.grown or view.ended) and self._as_it_was(view):
            for entry in sorted(view.arrived, key=position_of):
                if self._might_start(
                    view.next_job(entry) if entry.job.checkpoint_us is not None else entry.job
                ):
                    self._backfill(entry)
            self._backlog.update(view)
        else:
            self._backlog.update(view)
            while self.sections.named and self._backfill_a_head():
                Fcfs.schedule(self, view)
            self._backfill_behind(self.heads)
        while view.held and self._lost_a_head():
            Fcfs.schedule(self, view)
            self._backfill_behind(self.heads)
        if self._preemptor and self.heads:
            self._preempt_behind(self._preemptor)
        self._free_cpus = view.pool.free_cpus

    def _preempt_behind(self, preemptor: Preemptor) -> None:
        """A later job may pre-empt if it would be over before any head starts."""
        view = self._view
        if any(map(preemptor.has_claim, self.heads)) or not any(map(preemptor.outranks_any, self.heads)):
            return
        for entry in takewhile(preemptor.outranks_any, islice(view.queue, _MOST_PREEMPTING)):
            if entry not in self.heads:
                job = view.next_job(entry)
                longest_us = max([estimate_us(job), *job.class_to_duration.values()])
                if view.now_us + longest_us <= self._reserved().shadow_us and preemptor.make_room(entry):
                    self._protected = {}  # so that the next pass makes the reservation afresh
                    return

    def why_unplaced(self, job: JobSpec, view: View) -> str:
        return super().why_unplaced(job, view) if self._probe.place(job, view) else ""

    def _as_it_was(self, view: View) -> bool:
        """Whether the last pass's reservation holds, and so do its reasons to keep each job waiting."""
        return (
            self._protected == self.heads
            and self._free_cpus == view.pool.free_cpus
            and self.placement.exhaustive
            and (self._reservation is None or self._reservation.shadow_us > view.now_us)
        )

    def _backfill_behind(self, heads: Heads, up_to: Entry | None = None) -> None:
        self._protected, self._reservation = heads, None
        for entry in self._backlog.search(self._might_start, self._leeways) if heads else ():
            if up_to and entry.position > up_to.position:
                break
            self._backfill(entry)

    def _backfill_a_head(self) -> bool:
        """A head of only some of its sections is an ordinary later job in the rest. Returns whether one left."""
        for number, (head, held) in enumerate(self.heads.items()):
            if held != self.sections.of(head.job) and self._probe.place(head.job, self._view):
                self._backfill_behind(dict(islice(self.heads.items(), number)), up_to=head)
                if not head.pending:
                    return True
        return False

    def _backfill(self, entry: Entry) -> None:
        while entry not in self._protected and entry.pending:
            if (self._view.held and self._lost_a_head()) or not self._start_harmlessly(entry):
                return

    def _start_harmlessly(self, entry: Entry) -> bool:
        view, job, reservation = self._view, entry.job, self._reserved()
        if job.checkpoint_us is not None:
            job = view.next_job(entry)
        slots = self.placement.place(job, view)
        if slots and not reservation.claim(job, slots):
            slots = reservation.fill_around(job, self.ranked(job, view))
            if slots and not (self.placement._allows(job, slots, view) and reservation.claim(job, slots)):
                return False
        if slots:
            view.launch(entry, slots, why=_why_backfilled(self._protected) if view.explaining else "")
        return bool(slots)

    def _might_start(self, job: JobSpec) -> bool:
        """False only if no job that needs at least as much can start, wherever it is placed."""
        if job.cpus * job.units > self._view.pool.free_cpus:
            return False
        if self._reservation is None and not self._fits(job):
            return False
        return (self._reservation or self._reserved()).may_admit(job, self._fits)

    def _fits(self, job: JobSpec) -> bool:
        """For a job that there are enough free CPUs for."""
        return self._timeline.counting_will_do(job) or bool(self._probe.place(job, self._view))

    def _leeways(self) -> Iterable[Leeway]:
        return self._reserved().leeways()

    def _reserved(self) -> Reservation:
        if self._reservation is None:
            self._timeline.catch_up()
            heads = self._protected.items()
            if len(heads) == 1:
                ((head, held),) = heads
                self._reservation = self._reserve(head, held)
            else:
                each = {self._reserve(head, held): self.sections.agents(held) for head, held in heads}
                self._reservation = Reservations(self._view, each)
        return self._reservation

    def _reserve(self, head: Entry, held: SectionSet) -> Reservation:
        view, timeline, job = self._view, self._timeline, head.job
        whole = held is self.sections.all or held == self.sections.of(job)
        agents = None if whole else self.sections.agents(held)
        made: Reservation | None = None
        if (joint := view.pool.rules.joint) and is_joint(job):
            made = JointReservation(joint.parts(job), view, timeline, agents)
        elif agents is None:
            made = CountedReservation.of(job, view, timeline)
        made = made or AgentReservation(job, view, timeline, agents, partial(self._probe.rank, view=view))
        if view.explaining:
            when = "never" if made.shadow_us == FOREVER_US else f"at {made.shadow_us / SECOND_US:.10g} s"
            view.explain(f"{head.next_name} is first in the queue, and is expected to start {when}")
        return made


def _why_backfilled(heads: Heads) -> str:
    return f"backfilled, since it does not delay {' or '.join(head.next_name for head in heads)}"
