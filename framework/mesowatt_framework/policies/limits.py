"""A gate that keeps what some jobs hold at once within limits.

Jobs, memory and GPUs are known from the job. Nodes are known only once it is placed, and so are CPUs where an
agent gives whole cores or all of itself. If a queue's placement is wrapped by `Limits.around`, such a job is let
through when some arrangement would do, and the placement then gives no other. Any other policy may put the job
anywhere, so it is held until the worst arrangement would do.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import chain, islice
from math import inf
from typing import Any

from mesowatt_core.errors import InputError, PolicyError, suggestion
from mesowatt_core.jobs import JobSpec, Limit, equal_parts
from mesowatt_core.resources import Resources
from mesowatt_core.units import MILLI
from mesowatt_framework.api.gate import Gate
from mesowatt_framework.api.policy import Placement
from mesowatt_framework.api.registry import may_watch, register
from mesowatt_framework.api.view import View
from mesowatt_framework.placements.wrapped import WrappedPlacement
from mesowatt_framework.policies.limit_counts import (
    NOUNS,
    Amounts,
    Count,
    Excess,
    first_excess,
    matches,
    requested,
)
from mesowatt_framework.state.feasibility import in_shape
from mesowatt_framework.state.host import Host, Plan, RunningJob, Share, Slot
from mesowatt_framework.state.joint import arrange, plan_of, shape_of
from mesowatt_framework.state.queue import Entry
from mesowatt_framework.state.reasons import MOST_BLOCKERS, Reason


@register("limits")
class Limits(Gate):
    """The most that all jobs, each user's or each account's may hold at once. Memory is in MiB."""

    jobs: float | None = None
    cpus: float | None = None
    mem: float | None = None
    gpus: float | None = None
    nodes: float | None = None
    user_jobs: float | None = None
    user_cpus: float | None = None
    user_mem: float | None = None
    user_gpus: float | None = None
    user_nodes: float | None = None
    account_jobs: float | None = None
    account_cpus: float | None = None
    account_mem: float | None = None
    account_gpus: float | None = None
    account_nodes: float | None = None

    heeds_wakes = False

    @classmethod
    def of(cls, limits: Iterable[Limit]) -> "Limits":
        gate = cls()
        gate._keep(limits)
        return gate

    def __post_init__(self) -> None:
        self._checked = False  # the policy launches only what `allows` allows
        self._keep(
            Limit(name=name, most={name.rpartition("_")[2]: most}, per=name.rpartition("_")[0])
            for name in Limits.__annotations__
            if (most := getattr(self, name)) is not None
        )

    def _keep(self, limits: Iterable[Limit]) -> None:
        self._limits = list(limits)
        for limit in self._limits:
            if limit.per not in ("", "user", "account"):
                raise InputError(f"the limit {limit.name} may be per user or account, not per {limit.per!r}")
            for what, most in limit.most.items():
                if what not in NOUNS:
                    raise InputError(f"the limit {limit.name} names {what!r}; {suggestion(what, NOUNS)}")
                if not 0 <= most < inf:
                    raise InputError(f"the limit {limit.name} must be a number, 0 or more, not {most:g}")

    def prepare(self, view: View) -> None:
        self._view = view
        self._limited = {what for limit in self._limits for what in limit.most}
        self._counts: dict[tuple[int, str], Count] = {}
        self._matched: dict[Hashable, list[Count]] = {}
        self._charged: dict[RunningJob, tuple[Amounts, Plan]] = {}
        self._least: dict[Entry, dict[Count, Amounts]] = {}
        self._reasons: dict[Entry, tuple[Excess, Reason, float]] = {}  # each with when it was lifted
        self._verdicts: dict[Hashable, Excess | None] = {}  # until a job starts or ends
        self._agents: tuple[int, int] | None = None  # what `_orders` and `_inexact` were made for
        self._scopes = self._find_scopes([entry.job for entry in view.queue.entries])
        for limit in self._limits:
            view.record_limit(limit)

    def around(self, placement: Placement, view: View) -> Placement:
        """A placement that keeps to these limits, for a policy that launches nothing but what it gives or allows."""
        self._checked = self._depends_on_placement(view)
        return _WithinLimits(placement, self) if self._checked else placement

    # The gate

    def scope(self, job: JobSpec) -> Hashable:
        return self._scopes.get(job.name)

    def holds(self, entry: Entry, view: View) -> Reason | None:
        least = self._least.get(entry)
        if least is None:
            if never := self._why_never(entry.job):
                view.give_up(entry, never)
                return None
            least = self._asked(self._parts(entry.job))
            if not entry.job.group:  # its members may come back one by one
                self._least[entry] = least
        excess = first_excess(least) or (self._placed_excess(entry.job) if least else None)
        last = self._reasons.get(entry)
        if excess is None:
            if last and last[2] == inf:
                self._reasons[entry] = (last[0], last[1], view.now_us)
            return None
        # The blockers stay those of when it was first held, or each end would cost a line for each held job.
        if last and last[0] == excess and last[2] >= view.now_us:
            reason = last[1]
        else:
            count, what = excess
            reason = Reason(
                "limit", count.rule(what), [job.name for job in islice(count.jobs, MOST_BLOCKERS)]
            )
        self._reasons[entry] = (excess, reason, inf)
        return reason

    def _cohort(self, job: JobSpec) -> Hashable:
        if job.group or job.parts or job.shapes:
            return None
        asked = requested([job])
        placed = shape_of(job) if self._limited & {"nodes", "cpus"} else None
        return tuple(self._counts_of(job)), tuple((what, asked[what]) for what in self._limited), placed

    def _room(self, cohort: Any) -> float:
        counts, asked, _ = cohort
        rooms = [
            (count.most[what] - count.used[what]) // amount
            for count in counts
            for what, amount in asked
            if amount and what in count.most
        ]
        return max(0, min(rooms, default=inf))

    def started(self, job: RunningJob, view: View) -> None:
        spec = job.entry.job
        if not (counts := self._counts_of(spec)):
            return
        plan = [Share(spec, host, task.units, task.resources) for task, hosts in job.runs for host in hosts]
        asked = requested(equal_parts(spec)) | {
            "cpus": sum([share.need.cpus for share in plan]),
            "gpus": sum([sum(share.need.gpus) for share in plan]),
        }
        self._charged[job] = (asked, plan)
        self._verdicts.clear()
        self._reasons.pop(job.entry, None)
        is_launch = bool(view.decisions.launched) and view.decisions.launched[-1][0] is job
        for count in counts:
            count.jobs[job] = None
            count.change(asked, plan, 1)
            if is_launch and (what := count.exceeded(count.used, alone=True)):
                raise PolicyError(
                    f"asked to launch {job.name!r} where it would pass {count.rule(what)}:"
                    " use the slots that self.placement gives"
                )

    def ended(self, job: RunningJob, view: View) -> None:
        if charged := self._charged.pop(job, None):
            self._verdicts.clear()
            for count in self._counts_of(job.entry.job):
                del count.jobs[job]
                count.change(*charged, -1)

    # Arrangements

    def allows(self, job: JobSpec, plan: Plan) -> bool:
        """Whether the job may start on those agents now."""
        return not first_excess(self._taken(job, plan))

    def arrange(self, job: JobSpec, free_on: Callable[[Host], Resources]) -> Plan | None:
        """One that is allowed, in what the agents have free."""
        return next((plan for plan in self._arrangements(job, free_on) if self.allows(job, plan)), None)

    def _arrangements(self, job: JobSpec, free_on: Callable[[Host], Resources]) -> Iterator[Plan]:
        """The few that are likeliest to take little: on nodes that count already, and then on few or small ones."""
        if job.parts or job.group:  # they have only their first fit
            orders: list[list[Host]] = [list(self._view.pool)]
            counted: dict[Host, Any] = {}
        else:
            orders = self._orders_for(job)
            counted = dict.fromkeys(host for count in self._counts_of(job) for host in count.nodes)
        for order in orders:

            def hosts_for(_: JobSpec, order: list[Host] = order) -> Iterable[Host]:
                return chain(counted, order)

            if plan := arrange(self._parts(job), hosts_for, free_on):
                yield plan

    def _orders_for(self, job: JobSpec) -> list[list[Host]]:
        if (shape := shape_of(job)) not in self._orders:
            rooms = {host: room for host in self._view.pool if (room := host.room(job, host.total))}
            largest = sorted(rooms, key=rooms.__getitem__, reverse=True)
            tightest = sorted(largest, key=lambda h: h.need(job, rooms[h], free=h.total).cpus / rooms[h])
            orders = [largest, tightest, sorted(largest, key=lambda host: host.total.cpus)]
            self._orders[shape] = [each for at, each in enumerate(orders) if each not in orders[:at]]
        return self._orders[shape]

    def _placed_excess(self, job: JobSpec) -> Excess | None:
        if not (job.shapes or self._depends_on_placement(self._view)):
            return None
        key = (_owners(job), shape_of(job))
        if key not in self._verdicts:
            excess = first_excess(self._worst(job))
            if excess and self._checked:
                tried = self._arrangements(job, self._left_by(job))
                excesses = [first_excess(self._taken(job, plan)) for plan in tried]
                if excesses or not excess[0].jobs:  # with none, its own jobs are in the way if there are any
                    excess = excesses[0] if excesses and all(excesses) else None
            self._verdicts[key] = excess
        return self._verdicts[key]

    def _left_by(self, job: JobSpec) -> Callable[[Host], Resources]:
        """What an agent will have free once the jobs that are under none of its limits have ended."""
        counts = self._counts_of(job)

        def left(host: Host) -> Resources:
            held = [count.nodes[host] for count in counts if host in count.nodes]
            return host.total - max(held, key=lambda each: each.cpus) if held else host.total

        return left

    def _why_never(self, job: JobSpec) -> str:
        if not (least := self._asked(self._parts(job))):
            return ""
        if excess := first_excess(least, alone=True):
            return f"it alone would pass {excess[0].rule(excess[1])}"
        if not (self._depends_on_placement(self._view) or job.shapes):
            return ""
        if not (excess := first_excess(self._worst(job, alone=True), alone=True)):
            return ""
        if not self._checked:
            return (
                f"it alone could pass {excess[0].rule(excess[1])}, and only a queue keeps a job to few agents"
            )
        for plan in self._arrangements(job, lambda host: host.total):
            if not (found := first_excess(self._taken(job, plan, alone=True), alone=True)):
                return ""
            excess = found
        return f"wherever it is placed, it alone would pass {excess[0].rule(excess[1])}"

    # Amounts

    def _asked(self, parts: Sequence[JobSpec]) -> dict[Count, Amounts]:
        under: dict[Count, list[JobSpec]] = {}
        for part in parts:
            for count in self._counts_of(part):
                under.setdefault(count, []).append(part)
        return {count: requested(some) for count, some in under.items()}

    def _taken(self, job: JobSpec, plan: Plan, alone: bool = False) -> dict[Count, Amounts]:
        taken = self._asked(self._parts(job))
        for count, amounts in taken.items():
            shares = [share for share in plan if count in self._counts_of(share.part)] if job.group else plan
            hosts = {share.host for share in shares}
            amounts["cpus"] = sum([share.need.cpus for share in shares])
            amounts["nodes"] = len(hosts if alone else hosts.difference(count.nodes)) * MILLI
        return taken

    def _worst(self, job: JobSpec, alone: bool = False) -> dict[Count, Amounts]:
        """At least as much as any arrangement of any shape takes."""
        parts, elastic = self._parts(job), self._view.elastic
        worst = self._asked(parts)
        for part in parts:
            hosts = self._orders_for(part)[0]
            spread = part.units if elastic else min(part.units, len(hosts))
            extra = max([_most_unused(part, host) for host in self._inexact], default=0) * spread
            for count in self._counts_of(part):
                worst[count]["cpus"] += extra
                worst[count]["nodes"] += spread * MILLI
        for count, amounts in worst.items():
            if not elastic:
                others = len(self._view.pool) - (0 if alone else sum(map(self._is_present, count.nodes)))
                amounts["nodes"] = min(amounts["nodes"], others * MILLI)
            for shape in () if self._checked else job.shapes:
                for what, amount in requested([in_shape(job, shape)]).items():
                    amounts[what] = max(amounts[what], amount)
        return worst

    def _is_present(self, host: Host) -> bool:
        return host.name in self._view.pool.hosts

    def _depends_on_placement(self, view: View) -> bool:
        if (agents := (view.pool.version, len(view.pool))) != self._agents:
            self._agents = agents
            self._orders: dict[Hashable, list[list[Host]]] = {}
            self._inexact = list(dict.fromkeys(host.like for host in view.pool if not host.exact))
            self._verdicts.clear()
        return "nodes" in self._limited or ("cpus" in self._limited and bool(self._inexact))

    def _parts(self, job: JobSpec) -> list[JobSpec]:
        joint = self._view.pool.rules.joint
        return joint.parts(job) if joint else [job]

    def _counts_of(self, job: JobSpec) -> list[Count]:
        if (found := self._matched.get(owners := _owners(job))) is None:
            found = self._matched[owners] = []
            for number, limit in enumerate(self._limits):
                if matches(limit, job):
                    key = (number, getattr(job, limit.per) if limit.per else "")
                    found.append(self._counts.setdefault(key, Count(limit, key[1])))
        return found

    def _find_scopes(self, jobs: Sequence[JobSpec]) -> dict[str, Hashable]:
        """By the job's name. Jobs bear on each other if a chain of counts or groups joins them."""
        joined: dict[Hashable, Hashable] = {}

        def root(link: Hashable) -> Hashable:
            while (above := joined.setdefault(link, link)) != link:
                joined[link] = joined[above]
                link = above
            return link

        firsts = {}
        for job in jobs:
            links: list[Hashable] = [*self._counts_of(job), *([job.group] if job.group else ())]
            if links:
                firsts[job.name] = links[0]
                for link in links[1:]:
                    joined[root(link)] = root(links[0])
        return {name: root(link) for name, link in firsts.items()}


class _WithinLimits(WrappedPlacement):
    """Another placement's choice if the limits allow it, and otherwise a tighter one among the agents that it ranks."""

    def __init__(self, inner: Placement, limits: Limits) -> None:
        super().__init__(inner)
        self._limits = limits

    @property
    def watches(self) -> bool:
        return may_watch(self._inner)

    def place(self, job: JobSpec, view: View) -> list[Slot] | None:
        slots = self._inner.place(job, view)
        if not slots or self._allows(job, slots, view):
            return slots
        if job.parts or job.group:
            return None
        ranked = set(self.rank(job, view))
        plan = self._limits.arrange(job, lambda host: host.free if host in ranked else host.nothing)
        slots = [Slot(share.host, share.units) for share in plan or ()]
        return slots if slots and self._inner._allows(job, slots, view) else None

    def _allows(self, job: JobSpec, slots: Sequence[Slot], view: View) -> bool:
        plan = plan_of(job, slots, view.pool)
        return self._limits.allows(job, plan) and self._inner._allows(job, slots, view)


def _most_unused(job: JobSpec, host: Host) -> int:
    """The most CPUs that one task would hold there beyond those that it asks for."""
    counts = range(1, min(job.units, host.total.cpus // (job.cpus or 1), MILLI) + 1)
    plain = JobSpec(name=job.name, cpus=job.cpus, partitions=job.partitions)
    return max([host.need(plain, units).cpus - job.cpus * units for units in counts], default=0)


def _owners(job: JobSpec) -> Hashable:
    return job.user, job.account, job.qos, job.partitions
