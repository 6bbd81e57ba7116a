"""Makes a queue heed the power budget: it holds a job rather than slow the rest, and plans with what slowdown is left.

A queue gets a placement that refuses such a job, so the job keeps its place and its reservation. The first that is
refused in a pass also gets a reservation of power, or a stream of small jobs could keep it waiting for ever.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from mesowatt_core.errors import InputError
from mesowatt_core.jobs import JobSpec
from mesowatt_core.power import demand_of
from mesowatt_core.units import FOREVER_US
from mesowatt_framework.api.budget import Budget
from mesowatt_framework.api.gate import Gate
from mesowatt_framework.api.policy import Placement
from mesowatt_framework.api.registry import register
from mesowatt_framework.api.view import View
from mesowatt_framework.placements.wrapped import WrappedPlacement
from mesowatt_framework.policies.batch.timeline import estimated_work_left_us
from mesowatt_framework.state.host import RunningJob, Slot, is_joint
from mesowatt_framework.state.pool import fill
from mesowatt_framework.state.queue import Entry, estimate_us
from mesowatt_framework.state.reasons import Reason


class _Kept(NamedTuple):
    """Power for the first job that was refused, from when it is expected to be free."""

    name: str
    from_us: int
    watts: int


@register("budget")
class BudgetGate(Gate):
    """Holds a job while the power budget would leave the running ones less than `supply` of their demand."""

    supply: float = 1.0  # with 0 none is held, and a queue only plans with the slowdown
    watches = True

    def __post_init__(self) -> None:
        if not 0 <= self.supply <= 1:
            raise InputError(f"supply must be a share from 0 to 1, not {self.supply:g}")

    def prepare(self, view: View) -> None:
        self._view, self._budget = view, view.budget
        self._asks = self._budget is not None and self.supply > 0  # unless a placement does the holding
        self._ends: dict[
            Budget, list[tuple[int, int]]
        ] = {}  # of running jobs, with the watts that each frees
        self._ends_at_us = -1
        self._kept: dict[Budget, _Kept] = {}
        self._refused: dict[str, Reason] = {}  # in this pass
        self._noted: dict[Entry, Reason | None] = {}  # what the queue itself last said of each
        self._entries = {entry.job.name: entry for entry in view.queue.entries}
        view._power.plans_slowdown = self._budget is not None

    def around(self, placement: Placement, view: View) -> Placement:
        if not self._asks:
            return placement
        self._asks = False
        view._power.after_pass.append(self._after_pass)
        return _WithinBudget(placement, self)

    def scope(self, job: JobSpec) -> Hashable:
        return () if self._asks else None

    def holds(self, entry: Entry, view: View) -> Reason | None:
        """For a policy that is no queue. Its placement is not known, so first fit stands for it."""
        slots = fill(entry.job, view.pool.candidates(entry.job)) if self._asks else None
        full = self.first_full(entry.job, slots) if slots else None
        return Reason("budget", _describe(full)) if full else None

    def started(self, job: RunningJob, view: View) -> None:
        self._ends = {}

    def ended(self, job: RunningJob, view: View) -> None:
        self._ends = {}

    # Judging

    def first_full(self, job: JobSpec, slots: Sequence[Slot]) -> Budget | None:
        """A budget that cannot pay for the job there, now or when it falls while the job runs."""
        assert self._budget
        now_us = self._view.now_us
        end_us = min(FOREVER_US, now_us + estimate_us(job))
        for budget, cost in self._budget.costs(job, slots).items():
            times_us = [now_us, *budget.changes(now_us, end_us - 1)]
            if cost > 0 and not all(self._pays(budget, time_us, cost) for time_us in times_us):
                return budget
            kept = self._kept.get(budget)
            outlasts = kept and kept.name != job.name and end_us > kept.from_us
            if kept and outlasts and cost > 0 and not self._pays(budget, kept.from_us, cost, kept.watts):
                return budget
        return None

    def _pays(self, budget: Budget, time_us: int, cost: int, promised: int = 0) -> bool:
        """A job that would be alone slows nobody, so it need not wait."""
        now_us, others = self._view.now_us, budget.demand + promised
        if time_us > now_us:
            others -= sum(watts for end_us, watts in self._ends_under(budget) if end_us <= time_us)
        room = budget.headroom + budget.demand + budget.at(time_us) - budget.at(now_us)
        return others <= 0 or room >= self.supply * (others + cost)

    def _ends_under(self, budget: Budget) -> list[tuple[int, int]]:
        now_us = self._view.now_us
        if now_us != self._ends_at_us:
            self._ends, self._ends_at_us = {}, now_us
        if budget not in self._ends:
            self._ends[budget] = sorted(
                (now_us + max(1, round(estimated_work_left_us(job) / (job.speed or 1))), watts)
                for job in self._view.running.values()
                if (watts := _watts_under(budget, job))
            )
        return self._ends[budget]

    def refuse(self, job: JobSpec, slots: Sequence[Slot], budget: Budget) -> None:
        if (kept := self._kept.get(budget)) and kept.name != job.name:
            self._refused[job.name] = Reason("budget", _describe(budget), [kept.name])
            return
        self._refused[job.name] = Reason("budget", _describe(budget))
        cost, ends = budget.cost(job, slots), self._ends_under(budget)
        last_us = ends[-1][0] if ends else self._view.now_us
        times_us = sorted({*(end_us for end_us, _ in ends), *budget.changes(self._view.now_us, last_us)})
        from_us = next((time_us for time_us in times_us if self._pays(budget, time_us, cost)), last_us)
        self._kept[budget] = _Kept(job.name, from_us, cost)

    def _after_pass(self) -> None:
        """The queue takes a refusal for a lack of room, so its reasons are put right here."""
        view = self._view
        reasons, before = view._job_table.reasons.changed, self._noted
        self._noted = {}
        for name, reason in self._refused.items():
            if (entry := self._entries[name]).pending:
                own = self._noted[entry] = reasons.get(entry, before.get(entry) or self._told(entry, before))
                view.note_waiting(entry, reason._replace(behind=own.behind) if own else reason)
        for entry, own in before.items():
            if entry not in self._noted and entry not in reasons:
                view.note_waiting(entry, own)
        self._refused, self._kept = {}, {}

    def _told(self, entry: Entry, noted: dict[Entry, Reason | None]) -> Reason | None:
        told = None if entry in noted else self._view._job_table.reasons.told.get(entry)
        return Reason(told.code, told.detail, told.blockers, behind=told.behind) if told else None


class _WithinBudget(WrappedPlacement):
    """Another placement's choice, among the racks that can pay for it."""

    watches = True

    def __init__(self, inner: Placement, gate: BudgetGate) -> None:
        super().__init__(inner)
        self._gate = gate

    def place(self, job: JobSpec, view: View) -> list[Slot] | None:
        first = slots = self._inner.place(job, view)
        full: list[Budget] = []
        while slots and (budget := self._gate.first_full(job, slots)):
            if budget in full or not budget.rack or is_joint(job):
                full, slots = [*full, budget], None
                break
            full.append(budget)
            closed = {
                host: host.nothing for host in view.pool.on_offer() if any(r.covers(host) for r in full)
            }
            with view.pool.supposing(closed):
                slots = self._inner.place(job, view)
        if first and not slots:
            self._gate.refuse(job, first, full[0])
        return slots

    def _allows(self, job: JobSpec, slots: Sequence[Slot], view: View) -> bool:
        return not self._gate.first_full(job, slots) and self._inner._allows(job, slots, view)


def _watts_under(budget: Budget, job: RunningJob) -> int:
    return sum(
        demand_of(host.spec, task.resources) if task.watts is None else task.watts
        for task, hosts in job.runs
        for host in hosts
        if budget.covers(host)
    )


def _describe(budget: Budget) -> str:
    whose = f"the budget of rack {budget.rack!r}" if budget.rack else "the budget"
    return f"it would slow other jobs under {whose}"
