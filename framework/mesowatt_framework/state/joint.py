"""Jobs that are placed jointly: those with units of several sizes, and groups that start together.

A policy sees one job, whose own units have room only where a plan for all of it puts them.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from mesowatt_core.jobs import JobSpec, equal_parts
from mesowatt_core.resources import Resources
from mesowatt_framework.state.host import Host, Plan, Share, Slot, is_joint, special_needs
from mesowatt_framework.state.pool import Pool


class Joint:
    """Plans jobs in one pool. A plan is kept until any offer changes."""

    def __init__(self, pool: Pool, waiting_with: Callable[[JobSpec], Sequence[JobSpec]]) -> None:
        self._pool = pool
        self._waiting_with = waiting_with
        self._changed = pool.watch()
        self._plans: dict[tuple[object, ...], Plan | None] = {}

    def parts(self, job: JobSpec) -> list[JobSpec]:
        """Everything that starts with the job, as jobs of equal units. Its own come first."""
        return [part for member in (job, *self._waiting_with(job)) for part in equal_parts(member)]

    def plan(self, job: JobSpec) -> Plan | None:
        """In what the on-premises agents have on offer."""
        if self._changed:
            self._changed.clear()
            self._plans.clear()
        # A queue plans with what is left of a job, and a launch must not take its durations from that plan.
        durations = (job.duration_us, *job.class_to_duration.values())
        key = (job.name, durations, *[other.name for other in self._waiting_with(job)])
        if key not in self._plans:
            self._plans[key] = arrange(self.parts(job), self._offered_to, lambda host: host.free)
        return self._plans[key]

    def room(self, job: JobSpec, host: Host) -> int:
        plan = self.plan(job) or []
        return sum(share.units for share in plan if share.host is host and share.part is plan[0].part)

    def _offered_to(self, part: JobSpec) -> Iterator[Host]:
        return (host for host in self._pool.candidates(part) if not host.spec.instance_type)


def arrange(
    parts: Sequence[JobSpec],
    hosts_for: Callable[[JobSpec], Iterable[Host]],
    free_on: Callable[[Host], Resources],
) -> Plan | None:
    """First fit, largest units first. A part that finds no room goes first in the next try."""
    order = sorted(range(len(parts)), key=lambda at: (-parts[at].gpus, -parts[at].cpus, -parts[at].mem))
    for _ in parts:
        left: dict[Host, Resources] = {}
        taken: set[tuple[str, Host]] = set()  # a job has one task on an agent
        shares: dict[int, Plan] = {}
        for at in order:
            part, missing = parts[at], parts[at].units
            for host in hosts_for(part):
                free = left[host] if host in left else free_on(host)
                if (part.name, host) not in taken and (units := min(host.room(part, free), missing)):
                    need = host.need(part, units, free=free)
                    shares.setdefault(at, []).append(Share(part, host, units, need))
                    taken.add((part.name, host))
                    left[host], missing = free - need, missing - units
                    if not missing:
                        break
            if missing:
                break
        else:
            return [share for at in sorted(shares) for share in shares[at]]
        if at == order[0]:
            break
        order.remove(at)
        order.insert(0, at)
    return None


def held_by(plan: Plan) -> dict[Host, Resources]:
    held: dict[Host, Resources] = {}
    for _, host, _, need in plan:
        held[host] = held.get(host, host.nothing) + need
    return held


def plan_of(job: JobSpec, slots: Sequence[Slot], pool: Pool) -> Plan:
    """What a launch in those slots would take now."""
    if pool.rules.joint and is_joint(job):
        return pool.rules.joint.plan(job) or []
    return [Share(job, host, units, host.need(job, units, devices)) for host, units, devices, _ in slots]


def slots_of(plan: Plan) -> list[Slot]:
    """For a job of equal units: on the same agents and GPUs."""
    return [
        Slot(
            host,
            units,
            tuple([at for at, held in enumerate(need.gpus) for _ in range(held // job.gpu_share)]),
        )
        for job, host, units, need in plan
    ]


def shape_of(job: JobSpec) -> Hashable:
    """Equal for jobs that fit in the same places."""
    return (
        job.units,
        job.cpus,
        job.mem,
        job.watts,
        job.shapes,
        special_needs(job),
        *job.class_to_watts.items(),
    )
