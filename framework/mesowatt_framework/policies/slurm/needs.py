"""Which nodes a job could use, and how many. A set of nodes is a mask: an integer with a bit for each `Host.index`."""

from typing import NamedTuple

from msgspec import Struct

from mesowatt_core.jobs import JobSpec, equal_parts
from mesowatt_core.units import MILLI
from mesowatt_framework.state.host import Host, RunningJob, is_joint, special_needs
from mesowatt_framework.state.pool import Pool

Amounts = tuple[int, int, int]
"""Thousandths of CPUs, MiB and GPUs on one node."""

_MOST_KEPT = 8192


class Size(NamedTuple):
    """What Slurm counts of a job, in whole units."""

    cpus: float
    mem: float
    gpus: float
    nodes: int


class Need(Struct, frozen=True, gc=False):
    capable: int  # the nodes that hold a unit when they are empty
    sharing: int  # those of them where it leaves CPUs for others
    nodes: int  # how many a reservation takes
    least: int  # how many it could make do with; more than there are if it never fits
    unit: Amounts
    per_node: Amounts | None  # None if a reservation must wait for whole nodes
    spreads: bool  # its units go on any number of nodes
    size: Size


class NodeTypes:
    """Nodes that are alike are asked once."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self.version = -1
        self.catch_up()

    def catch_up(self) -> None:
        if self.version == self._pool.version:
            return
        self.version = self._pool.version
        hosts = self._hosts = [host for host in self._pool if not host.spec.instance_type]
        self._types: dict[object, tuple[Host, int]] = {}
        self._needs: dict[object, Need] = {}
        self._members: dict[str, int] = {}
        self._totals: dict[str, Size] = {}
        self.all = 0
        self.rounds_cpus = not all(host.exact for host in hosts)
        for host in hosts:
            spec, bit = host.spec, 1 << host.index
            sharing = (spec.exclusive, spec.exclusive_partitions, spec.cpu_step, spec.consumable_mem)
            key = (host.total, spec.partitions, spec.gpu_model, spec.power_class, sharing)
            first, mask = self._types.get(key, (host, 0))
            self._types[key] = (first, mask | bit)
            self.all |= bit
            for name in spec.partitions:
                self._members[name] = self._members.get(name, 0) | bit

    def members(self, partition: str) -> int:
        return self._members.get(partition, 0) if partition and self._members else self.all

    def total(self, partition: str = "") -> Size:
        if partition not in self._totals:
            members = self.members(partition)
            specs = [host.spec for host in self._hosts if members >> host.index & 1]
            cpus, mem = sum(spec.cpus for spec in specs), sum(spec.mem for spec in specs)
            gpus = sum(spec.gpus for spec in specs)
            self._totals[partition] = Size(cpus / MILLI, mem / MILLI, gpus, len(specs))
        return self._totals[partition]

    def need(self, job: JobSpec, partition: str) -> Need:
        self.catch_up()
        if is_joint(job):
            return together([self.need(part, partition) for part in equal_parts(job)])
        watts = self._pool.rules.watts_as_resource and (job.watts, *job.class_to_watts.items())
        key = (job.cpus, job.mem, job.units, partition, special_needs(job), watts)
        if not (need := self._needs.get(key)):
            if len(self._needs) == _MOST_KEPT:
                self._needs.clear()
            need = self._needs[key] = self._need(job, self.members(partition))
        return need

    def _need(self, job: JobSpec, members: int) -> Need:
        capable = sharing = 0
        rooms, cpus = [], job.cpus * job.units
        for host, mask in [(h, 1 << h.index) for h in self._hosts] if job.host else self._types.values():
            if mask & members and (room := host.room(job, host.total)):
                capable |= mask
                rooms.append((room, mask.bit_count()))
                if host.need(job, 1, free=host.total).cpus < host.total.cpus:
                    sharing |= mask
                full, rest = divmod(job.units, room)
                if not host.exact:
                    last = host.need(job, rest, free=host.total).cpus if rest else 0
                    cpus = max(cpus, full * host.need(job, room, free=host.total).cpus + last)
        count = capable.bit_count()
        if sum(room * nodes for room, nodes in rooms) < job.units:
            least = nodes = max(count + 1, job.units if job.one_unit_per_host else 1)
        else:
            least, nodes = -(-job.units // max(rooms)[0]), min(-(-job.units // min(rooms)[0]), count)
        unit = (job.cpus, job.mem, job.gpus * job.gpu_share)
        whole = (job.cpus * job.units, job.mem * job.units, unit[2] * job.units)
        spreads = job.units > 1 and not job.one_unit_per_host
        counted = not (job.other or job.gpu_share < MILLI or self._pool.rules.watts_as_resource)
        per_node = (
            None if not (counted and sharing) or (spreads and nodes > 1) else whole if spreads else unit
        )
        size = Size(cpus / MILLI, whole[1] / MILLI, whole[2] / MILLI, nodes)
        return Need(capable, sharing, nodes, least, unit, per_node, spreads, size)


def together(parts: list[Need]) -> Need:
    """Of parts that start at once. They are planned on whole nodes."""
    capable = sharing = 0
    for part in parts:
        capable, sharing = capable | part.capable, sharing | part.sharing
    cpus, mem, gpus, nodes = map(sum, zip(*(part.size for part in parts), strict=True))
    count = capable.bit_count()
    fits = all(part.least <= part.capable.bit_count() for part in parts)
    least = max(part.least for part in parts) if fits else count + 1
    size = Size(cpus, mem, gpus, int(nodes))
    return Need(capable, sharing, max(min(size.nodes, count), least), least, (0, 0, 0), None, True, size)


def size_held(job: RunningJob) -> Size | None:
    """None for a job that ended before this process began."""
    cpus = mem = gpus = nodes = 0
    for task, hosts in job.runs:
        held, count = task.resources, len(hosts)
        cpus += held.cpus * count
        mem += (
            held.mem or job.entry.job.mem * task.units
        ) * count  # it counts even where it is not handed out
        gpus += sum(held.gpus) * count
        nodes += count
    return Size(cpus / MILLI, mem / MILLI, gpus / MILLI, nodes) if nodes else None
