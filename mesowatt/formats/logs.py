"""What the readers of job logs share: counting dropped jobs, naming, dating, and the log's own machine."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import asdict, replace

from mesowatt.formats import agents, limits
from mesowatt.formats.files import Source
from mesowatt.formats.table import Row
from mesowatt.formats.values import Invalid
from mesowatt_core.cluster import AgentSpec, Cluster
from mesowatt_core.jobs import JobSpec, Skipped, Workload
from mesowatt_core.units import MILLI, micros

_LINES_KEPT = 5
_WIDTH_KINDS = ((1, "1 cpu"), (8, "2-8 cpus"), (64, "9-64 cpus"), (512, "65-512 cpus"))


def width_kind(cpus: float) -> str:
    """A kind for a job whose log offers nothing better."""
    for most, kind in _WIDTH_KINDS:
        if cpus <= most:
            return kind
    return "over 512 cpus"


def own_machine(source: Source, processors: int, nodes: int, format: str) -> Cluster:
    """The processors spread as evenly as they go over the nodes, which have no memory to count."""
    if nodes > limits.AGENTS:
        raise source.error(f"its machine has more than the limit of {limits.AGENTS:,} agents")
    each, spare = divmod(processors, nodes)
    specs = (
        AgentSpec(
            name=agents.numbered("node", rank + 1), cpus=(each + (rank < spare)) * MILLI, mem=0, rank=rank
        )
        for rank in range(nodes)
    )
    return Cluster(agents=tuple(specs), format=format)


class Log:
    """Collects the jobs that a reader keeps, and counts those that it drops."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.jobs: list[JobSpec] = []
        self.notes: list[str] = []
        self._skipped: dict[str, Skipped] = {}
        self._first_cause = ""
        self.dropped = 0

    def skip(self, reason: str, line: int, cpu_seconds: float = 0, detail: str = "") -> None:
        before = self._skipped.get(reason) or Skipped(reason=reason, count=0)
        if not self._skipped:
            self._first_cause = f"line {line}: {detail or reason}"
        if detail and not before.count:
            self.notes.append(f"{self.source.path}: line {line} is dropped: {detail}")
        self._skipped[reason] = Skipped(
            reason=reason,
            count=before.count + 1,
            cpu_seconds=before.cpu_seconds + cpu_seconds,
            first_lines=(*before.first_lines, line)[:_LINES_KEPT],
        )
        self.dropped += 1

    def workload(self, cluster: Cluster | None = None, epoch_s: float | None = None) -> Workload:
        if not self.jobs:
            why = f": all {self.dropped:,} are dropped, the first at {self._first_cause}"
            raise self.source.error(f"no jobs{why if self.dropped else ''}")
        self._rename_repeats()
        return Workload(
            jobs=tuple(self.jobs),
            skipped=tuple(self._skipped.values()),
            cluster=cluster,
            epoch_s=epoch_s,
            notes=tuple(self.notes),
        )

    def _rename_repeats(self) -> None:
        """Schedulers reuse ids, and the parts of an array may share one."""
        taken = {job.name for job in self.jobs}
        repeats = len(self.jobs) - len(taken)
        if not repeats:
            return
        seen: Counter[str] = Counter()
        for index, job in enumerate(self.jobs):
            seen[job.name] += 1
            if seen[job.name] > 1:
                while (name := f"{job.name}#{seen[job.name]}") in taken:
                    seen[job.name] += 1
                self.jobs[index] = replace(job, name=name)
        self.notes.append(
            f"jobs that repeat an earlier id, kept under names such as {name!r}: {repeats:,} "
            "(if exports overlap, remove the repeats)"
        )


class Accounted(NamedTuple):
    """A job as an accounting log has it: dated, with totals over all of its hosts."""

    name: str
    arrival_s: float
    start_s: float | None
    run_s: float
    cpus: int
    hosts: int
    mem_mib: float
    gpus: int = 0
    limit_s: float | None = None
    queue: str = ""
    partitions: tuple[str, ...] = ()


class AccountedWorkload(Workload, frozen=True, kw_only=True):
    """Equal units cannot always add up to a job's totals, so the log's own sums come along."""

    cpu_seconds: float
    gpu_seconds: float


class AccountingLog(Log):
    """A log of dated jobs. They are timed from the top of the hour of the first arrival."""

    def __init__(self, source: Source, cpu_seconds: Callable[[Row], float]) -> None:
        super().__init__(source)
        self.records: list[Accounted] = []
        self._cpu_seconds = cpu_seconds

    def take(self, row: Row, read: Callable[[Row], Accounted | str]) -> None:
        """`read` gives the row's job or the reason to drop it, and raises if the row is damaged."""
        detail = ""
        try:
            outcome = read(row)
        except Invalid as error:
            outcome, detail = "unreadable line", str(error)
        if isinstance(outcome, Accounted):
            self.records.append(outcome)
            return
        try:
            cpu_seconds = self._cpu_seconds(row)
        except Invalid:
            cpu_seconds = 0
        self.skip(outcome, row.line, cpu_seconds, detail)

    def dated_workload(self) -> Workload:
        records = self.records
        epoch_s = min((record.arrival_s for record in records), default=0) // 3600 * 3600
        self.jobs = [_divided(record, epoch_s) for record in records]
        if uneven := sum(1 for record in records if record.gpus % record.hosts):
            self.notes.append(
                f"jobs whose GPUs do not divide over their nodes, and are rounded up: {uneven:,}"
            )
        return AccountedWorkload(
            **asdict(self.workload(epoch_s=epoch_s)),
            cpu_seconds=sum(record.cpus * record.run_s for record in records),
            gpu_seconds=sum(record.gpus * record.run_s for record in records),
        )


def _divided(record: Accounted, epoch_s: float) -> JobSpec:
    # Rounding down keeps a job within the nodes that it really filled.
    return JobSpec(
        name=record.name,
        kind=record.queue or width_kind(record.cpus),
        units=record.hosts,
        one_unit_per_host=record.hosts > 1,
        cpus=max(1, record.cpus * MILLI // record.hosts),
        mem=int(record.mem_mib * MILLI / record.hosts + 1e-6),
        gpus=-(-record.gpus // record.hosts),
        partitions=record.partitions,
        submit_us=_micros(record.arrival_s - epoch_s),
        duration_us=_micros(record.run_s),
        # A job may overrun its limit by a grace period, but a reservation must not end before it does.
        estimate_us=_micros(max(record.limit_s, record.run_s)) if record.limit_s else None,
        recorded_wait_us=None
        if record.start_s is None
        else _micros(max(0, record.start_s - record.arrival_s)),
    )


def _micros(seconds: float) -> int:
    return micros(seconds if seconds % 1 else int(seconds))  # whole numbers take the fast path
