"""What the readers of job logs share: counting dropped jobs, naming, dating, and the log's own machine."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import pairwise, product
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import asdict, replace

from mesowatt.formats import agents, limits
from mesowatt.formats.files import Source
from mesowatt.formats.values import Invalid
from mesowatt_core.cluster import AgentSpec, Cluster
from mesowatt_core.jobs import Dropped, JobSpec, Part, Skipped, Workload
from mesowatt_core.units import MILLI, micros

if TYPE_CHECKING:  # a run of JSON or SWF needs no reader of tables
    from mesowatt.formats.table import Row

_LINES_KEPT = 5
_WIDTH_KINDS = ((1, "1 cpu"), (8, "2-8 cpus"), (64, "9-64 cpus"), (512, "65-512 cpus"))


@lru_cache(maxsize=1024)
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


def summed(dropped: Iterable[Dropped]) -> tuple[Skipped, ...]:
    by_reason: dict[str, list[Dropped]] = {}
    for job in dropped:
        by_reason.setdefault(job.reason, []).append(job)
    return tuple(
        Skipped(
            reason=reason,
            count=len(jobs),
            cpu_seconds=sum(job.cpu_seconds for job in jobs),
            first_lines=tuple(job.line for job in jobs[:_LINES_KEPT]),
        )
        for reason, jobs in by_reason.items()
    )


class Log:
    """Collects the jobs that a reader keeps, and those that it drops."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.jobs: list[JobSpec] = []
        self.notes: list[str] = []
        self.dropped: list[Dropped] = []
        self._reasons: set[str] = set()
        self._first_cause = ""

    def skip(
        self, reason: str, line: int, cpu_seconds: float = 0, detail: str = "", submit_us: int | None = None
    ) -> None:
        self._first_cause = self._first_cause or f"line {line}: {detail or reason}"
        if detail and reason not in self._reasons:
            self.notes.append(f"{self.source.path}: line {line} is dropped: {detail}")
        self._reasons.add(reason)
        self.dropped.append(Dropped(reason, line, cpu_seconds, len(self.jobs), submit_us))

    def workload(self, cluster: Cluster | None = None, epoch_s: float | None = None) -> Workload:
        if not self.jobs:
            why = f": all {len(self.dropped):,} are dropped, the first at {self._first_cause}"
            raise self.source.error(f"no jobs{why if self.dropped else ''}")
        self._rename_repeats()
        return Workload(
            jobs=tuple(self.jobs),
            skipped=summed(self.dropped),
            dropped=tuple(self.dropped),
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
        self.notes.append(f"jobs that repeat an earlier id, kept under names such as {name!r}: {repeats:,}")


class Accounted(NamedTuple):
    """A job as an accounting log has it: dated, with totals over all of its hosts."""

    name: str
    arrival_s: float
    start_s: float | None
    run_s: float
    cpus: float
    hosts: int
    mem_mib: float
    gpus: int = 0
    limit_s: float | None = None
    queue: str = ""
    partitions: tuple[str, ...] = ()
    end_s: float | None = None
    state: str = ""
    group: str = ""
    released: tuple["Accounted", ...] = ()  # further hosts, each until its own `run_s`
    user: str = ""
    account: str = ""
    qos: str = ""
    priority: float = 0
    labels: tuple[tuple[str, str], ...] = ()
    deadline_s: float | None = None
    held_s: float = 0  # from its submission until it was eligible


class AccountedWorkload(Workload, frozen=True, kw_only=True):
    """Equal units cannot always add up to a job's totals, so the log's own sums come along."""

    cpu_seconds: float
    gpu_seconds: float
    counts_hosts: bool = True  # if not, each job is given as one unit


class AccountingLog(Log):
    """A log of dated jobs. They are timed from the top of the hour of the first arrival."""

    def __init__(
        self,
        source: Source,
        cpu_seconds: Callable[["Row"], float],
        arrival_s: Callable[["Row"], float | None],
    ) -> None:
        super().__init__(source)
        self.records: dict[int, Accounted] = {}  # by line
        self._unkept: dict[int, tuple[str, float, str, float | None]] = {}
        self._cpu_seconds, self._arrival_s = cpu_seconds, arrival_s

    def take(self, row: "Row", read: Callable[["Row"], Accounted | str]) -> Accounted | str:
        """`read` gives the row's job or the reason to drop it, and raises if the row is damaged."""
        detail = ""
        try:
            outcome = read(row)
        except Invalid as error:
            outcome, detail = "unreadable line", str(error)
        if isinstance(outcome, Accounted):
            self.records[row.line] = outcome
        elif any(
            map(str.isdigit, "".join(row.cells))
        ):  # or else it is no job, but a row of units or a remark
            cpu_seconds, arrival_s = _if_readable(self._cpu_seconds, row), _if_readable(self._arrival_s, row)
            self._unkept[row.line] = (outcome, cpu_seconds or 0, detail, arrival_s)
        return outcome

    def drop(self, line: int, record: Accounted, reason: str) -> None:
        self._unkept[line] = (reason, record.cpus * record.run_s, "", record.arrival_s)

    def dated_workload(self, counts_hosts: bool = True) -> Workload:
        records = self.records
        epoch_s = min((record.arrival_s for record in records.values()), default=0) // 3600 * 3600
        for line in sorted([*records, *self._unkept]):
            if line in records:
                self.jobs.append(_divided(records[line], epoch_s))
            else:
                reason, cpu_seconds, detail, arrival_s = self._unkept[line]
                submit_us = None if arrival_s is None else _micros(max(0, arrival_s - epoch_s))
                self.skip(reason, line, cpu_seconds, detail, submit_us)
        held = [each for record in records.values() for each in (record, *record.released)]
        return AccountedWorkload(
            **asdict(self.workload(epoch_s=epoch_s)),
            cpu_seconds=sum(record.cpus * record.run_s for record in held),
            gpu_seconds=sum(record.gpus * record.run_s for record in held),
            counts_hosts=counts_hosts,
        )


def in_order(row: "Row", columns: Sequence[str], run_s: float | None) -> Sequence[float | None]:
    """Dates that follow each other, the last two being a start and an end. Second 0 of 1970 is no date.

    In the hour that clocks repeat, the reading is the one that keeps their order and the run time, and of
    those the one with the least wait.
    """
    found = [row.dates(column) or (0,) for column in columns]
    if sum(map(len, found)) == len(found):
        return [time or None for (time,) in found]

    def faults(times: Sequence[float]) -> tuple[float, ...]:
        known = [time for time in times if time]
        start, end = times[-2:]
        gap = abs(end - start - run_s) if start and end and run_s is not None else 0
        return (sum(one > other for one, other in pairwise(known)), gap, known[-1] - known[0])

    return [time or None for time in min(product(*found), key=faults)]


def _if_readable(read: Callable[["Row"], float | None], row: "Row") -> float | None:
    try:
        return read(row)
    except Invalid:
        return None


def _parts(record: Accounted, duration_us: int | None = None) -> list[Part]:
    """GPUs are whole, so some hosts may have one more than the rest."""
    # Rounding down keeps a job within the nodes that it really filled.
    cpus = max(1, int(record.cpus * MILLI // record.hosts))
    mem = int(record.mem_mib * MILLI / record.hosts + 1e-6)
    gpus, fuller = divmod(record.gpus, record.hosts)
    rest = Part(record.hosts - fuller, cpus, mem, gpus, duration_us)
    return [Part(fuller, cpus, mem, gpus + 1, duration_us), rest] if fuller else [rest]


def _divided(record: Accounted, epoch_s: float) -> JobSpec:
    own, *parts = _parts(record)
    for released in record.released:
        parts += _parts(released, _micros(released.run_s))
    return JobSpec(
        name=record.name,
        kind=record.queue or width_kind(record.cpus),
        units=own.units,
        one_unit_per_host=own.units > 1 or bool(parts),
        cpus=own.cpus,
        mem=own.mem,
        gpus=own.gpus,
        parts=tuple(parts),
        group=record.group,
        coupled=not record.released,
        timed_out=record.state == "TIMEOUT",
        partitions=record.partitions,
        user=record.user,
        account=record.account,
        qos=record.qos,
        priority=float(record.priority),
        labels=dict(record.labels),
        deadline_us=None if record.deadline_s is None else _micros(max(0, record.deadline_s - epoch_s)),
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
