"""What a workload becomes on a given cluster, and under the options that change its load."""

import math
from collections.abc import Sequence
from operator import attrgetter

from msgspec.structs import replace

from mesowatt.formats import limits
from mesowatt.formats import values as v
from mesowatt.formats.attempts import with_attempts_joined
from mesowatt.formats.dependencies import check_dependencies, without_absent_parents
from mesowatt.formats.logs import AccountedWorkload, summed
from mesowatt.formats.slurm_others import SACCT
from mesowatt.formats.uneven import Nodes
from mesowatt.options import Options
from mesowatt_core.cluster import Cluster
from mesowatt_core.errors import InputError
from mesowatt_core.jobs import Dropped, JobSpec, Workload
from mesowatt_core.units import MILLI, SECOND_US, micros

_BATCH_LOGS = ("swf", "sacct", "job-csv", "wfcommons", "opendc")
_TIB = 2**20 * MILLI

Place = tuple[float, float]
"""In the order of arrival: a submit time, and a position in the file."""


def reshape(workload: Workload, cluster: Cluster, options: Options) -> Workload:
    """Apply `--window`, then `--jobs`, then `--arrival-scale`. Jobs stay in the file's order."""
    if options.join_attempts:
        workload = with_attempts_joined(workload)
    jobs: Sequence[JobSpec] = workload.jobs
    notes = workload.notes
    source = workload.sources[0] if workload.sources else "workload"
    with v.in_file(source):
        check_dependencies(jobs)  # a workload that was built in Python has met no reader
    notes += _unmet_kinds(jobs) + _early_deadlines(jobs)
    if options.window is not None:
        jobs, span = _in_window(jobs, options.window)
        workload = _dropped_within(workload, *span)
    if options.jobs is not None:
        jobs, first, last = _by_position(jobs, options.jobs)
        workload = _dropped_within(
            workload, _place(workload, first, -math.inf), _place(workload, last, math.inf)
        )
    if len(jobs) < len(workload.jobs):
        jobs, freed = without_absent_parents(jobs)
        if freed:
            notes += (f"jobs that do not wait for a parent, as --window or --jobs leaves it out: {freed:,}",)
    if options.arrival_scale != 1:
        jobs = _rescaled(jobs, options.arrival_scale)
    if workload.format == "swf" and cluster.cpus_per_swf_processor != 1:
        jobs = [replace(job, cpus=job.cpus * cluster.cpus_per_swf_processor) for job in jobs]
    if workload.format in _BATCH_LOGS and not _has_memory(cluster) and any(map(attrgetter("mem"), jobs)):
        jobs = [replace(job, mem=0, parts=tuple(replace(part, mem=0) for part in job.parts)) for job in jobs]
        notes += ("the cluster states no memory, so the jobs' memory is ignored",)
    if workload.format == "swf":
        _check_memory_unit(jobs, cluster, source)
    if any(agent.partitions for agent in cluster.agents) and any(job.partitions for job in jobs):
        jobs = _unclipped(jobs, {name for agent in cluster.agents for name in agent.partitions}, source)
        if outside := sum(not agent.partitions for agent in cluster.agents):
            notes += (f"agents in no partition, which take no job that names one: {outside:,}",)
    if isinstance(workload, AccountedWorkload):
        nodes = Nodes(cluster)
        jobs = [nodes.fitted(job, any_count=not workload.counts_hosts) for job in jobs]
    if workload.format == "opendc":
        nodes = Nodes(cluster)
        jobs = [nodes.fitted(job, any_count=True) for job in jobs]
        if spread := sum(job.one_unit_per_host for job in jobs):
            notes += (f"tasks that no one host can hold, which take as few as do: {spread:,}",)
    total = sum([job.count for job in jobs])
    if total > limits.JOBS_WITHOUT_UNTIL and options.until is None:
        raise InputError(
            f"{source}: {total:,} jobs are above the limit "
            f"of {limits.JOBS_WITHOUT_UNTIL:,} for a whole run; lower inst, or stop the run with --until"
        )
    return replace(workload, jobs=tuple(jobs), notes=notes, dropped=())


def _unmet_kinds(jobs: Sequence[JobSpec]) -> tuple[str, ...]:
    """They are no error, since the neighbours may be another framework's."""
    named = {kind for job in jobs if job.contention_by_kind for kind in job.contention_by_kind}
    unknown = sorted(named - {job.kind or job.name for job in jobs}) if named else []
    return (f"contention names kinds that no job of its workload has: {v.shown(unknown)}",) * bool(unknown)


def _early_deadlines(jobs: Sequence[JobSpec]) -> tuple[str, ...]:
    early = [job.name for job in jobs if job.deadline_us is not None and job.deadline_us < job.submit_us]
    note = f"a deadline is a second of the run, and is before the job arrives for {v.shown(early)}"
    return (note,) * bool(early)


def _has_memory(cluster: Cluster) -> bool:
    return bool(cluster.elastic) or any(agent.mem for agent in cluster.agents)


def _check_memory_unit(jobs: Sequence[JobSpec], cluster: Cluster, source: str) -> None:
    """Some logs put a whole job's bytes where SWF has kilobytes for each processor."""
    largest = max(jobs, key=attrgetter("mem"))
    if largest.mem >= _TIB and all(agent.mem < largest.mem for agent in cluster.agents):
        raise InputError(
            f"{source}: job {largest.name} asks for {largest.mem / _TIB:,.0f} TiB for each processor, so the "
            "log's memory is not in SWF's kilobytes; leave memory out with --set '*.mem=0'"
        )


def _unclipped(jobs: Sequence[JobSpec], known: set[str], source: str) -> list[JobSpec]:
    """Fixed-width sacct output cuts a long partition name short and ends it with a plus."""

    def in_full(job: JobSpec) -> JobSpec:
        *whole, last = job.partitions
        meant = [last] if last in known else sorted(name for name in known if name.startswith(last[:-1]))
        if len(meant) != 1:
            choices = " or ".join(meant) or "no partition of the cluster"
            raise InputError(
                f"{source}: the clipped name {last!r} may be {choices}. Export it again with:\n{SACCT}"
            )
        return replace(job, partitions=(*whole, *meant), kind=",".join([*whole, *meant]))

    return [in_full(job) if job.partitions and job.partitions[-1].endswith("+") else job for job in jobs]


def _in_window(jobs: Sequence[JobSpec], window: str) -> tuple[list[JobSpec], tuple[Place, Place]]:
    start, end = bounds("--window", window, "FROM:TO in seconds, such as 0:86400")
    start_us, end_us = micros(start or 0), math.inf if end is None else micros(end)
    kept = [job for job in jobs if start_us <= job.submit_us < end_us]
    if not kept:
        times = [job.submit_us / SECOND_US for job in jobs]
        raise InputError(
            f"--window {window}: keeps no job; they arrive from {min(times):.15g} to {max(times):.15g} s"
        )
    return kept, ((start_us, -math.inf), (end_us, -math.inf))


def _by_position(jobs: Sequence[JobSpec], span: str) -> tuple[list[JobSpec], JobSpec | None, JobSpec | None]:
    """The jobs, and the first and last of them where the range leaves others out on that side."""
    form = "FIRST:LAST, counted from 1, such as 1:1000"
    first, last = bounds("--jobs", span, form)
    if any(bound is not None and (bound < 1 or bound % 1) for bound in (first, last)):
        raise InputError(f"--jobs {span}: write it as {form}")
    by_arrival = sorted(range(len(jobs)), key=lambda index: jobs[index].submit_us)
    kept = by_arrival[int(first or 1) - 1 : int(last or len(jobs))]
    if not kept:
        raise InputError(f"--jobs {span}: keeps none of the {len(jobs):,} entries")
    return (
        [jobs[index] for index in sorted(kept)],
        None if kept[0] == by_arrival[0] else jobs[kept[0]],
        None if kept[-1] == by_arrival[-1] else jobs[kept[-1]],
    )


def _place(workload: Workload, job: JobSpec | None, otherwise: float) -> Place:
    return (job.submit_us, workload.jobs.index(job)) if job else (otherwise, 0)


def _dropped_within(workload: Workload, low: Place, high: Place) -> Workload:
    def place(job: Dropped) -> Place:
        # One with no time of its own arrives with the job before it in the file.
        before = workload.jobs[max(job.position - 1, 0)]
        return (before.submit_us if job.submit_us is None else job.submit_us, job.position - 0.5)

    dropped = tuple(job for job in workload.dropped if low <= place(job) < high)
    return replace(workload, dropped=dropped, skipped=summed(dropped))


def bounds(option: str, span: str, form: str) -> tuple[float | None, float | None]:
    """Both ends of A:B. Either may be left out."""
    try:
        low, high = (float(part) if part.strip() else None for part in span.split(":"))
    except ValueError:
        raise InputError(f"{option} {span}: write it as {form}") from None
    if any(bound is not None and not 0 <= bound <= limits.SECONDS for bound in (low, high)):
        raise InputError(f"{option} {span}: write it as {form}")
    return low, high


def _rescaled(jobs: Sequence[JobSpec], scale: float) -> list[JobSpec]:
    if not 0 <= scale < math.inf:
        raise InputError(f"--arrival-scale: must be a number of 0 or more, not {scale}")
    if max(job.submit_us for job in jobs) * scale > limits.SECONDS * SECOND_US:
        raise InputError(f"--arrival-scale {scale}: puts arrivals past the limit of {limits.SECONDS:,} s")
    return [_moved(job, round(job.submit_us * scale)) for job in jobs]


def _moved(job: JobSpec, submit_us: int) -> JobSpec:
    """It has as long until its deadline as before."""
    if job.deadline_us is None:
        return replace(job, submit_us=submit_us)
    return replace(job, submit_us=submit_us, deadline_us=max(0, job.deadline_us + submit_us - job.submit_us))
