"""A log lists a pre-empted attempt as a job. Under other rules, that job might have run just once."""

from bisect import bisect_left

from msgspec.structs import replace

from mesowatt_core.jobs import JobSpec, Workload


def with_attempts_joined(workload: Workload) -> Workload:
    """Each requeued job once: it arrives as its first attempt did, and runs as long as its last."""
    jobs = list(workload.jobs)
    ids = {_id(job) for job in jobs if _was_requeued(job)}
    lost: list[int] = []
    latest: dict[str, int] = {}
    for _, index in sorted((job.submit_us, at) for at, job in enumerate(jobs) if _id(job) in ids):
        before = latest.get(_id(jobs[index]))
        if before is not None and _was_requeued(jobs[before]):
            jobs[index] = _joined(jobs[before], _end_us(workload.jobs[before]), jobs[index])
            lost.append(before)
        latest[_id(jobs[index])] = index
    if not lost:
        return workload
    lost.sort()
    gone = set(lost)
    kept = [job for index, job in enumerate(jobs) if index not in gone]
    arrivals = {job.group: job.submit_us for job in sorted(kept, key=lambda job: -job.submit_us)}
    note = f"pre-empted attempts in the log that --join-attempts leaves out: {len(lost):,}"
    return replace(
        workload,
        jobs=tuple(replace(job, submit_us=arrivals[job.group]) if job.group else job for job in kept),
        dropped=tuple(
            replace(job, position=job.position - bisect_left(lost, job.position)) for job in workload.dropped
        ),
        notes=(*workload.notes, note),
    )


def _id(job: JobSpec) -> str:
    return job.name.partition("#")[0]


def _end_us(job: JobSpec) -> int:
    return job.submit_us + (job.recorded_wait_us or 0) + (job.duration_us or 0)


def _was_requeued(job: JobSpec) -> bool:
    return job.labels.get("state") == "PREEMPTED" and "#" in job.name


def _joined(first: JobSpec, first_end_us: int, last: JobSpec) -> JobSpec:
    """The wait is the time in which it did not run, from its first arrival to its last start."""
    wait_us = None
    if first.recorded_wait_us is not None and last.recorded_wait_us is not None:
        wait_us = first.recorded_wait_us + max(0, last.submit_us + last.recorded_wait_us - first_end_us)
    return replace(last, submit_us=first.submit_us, recorded_wait_us=wait_us)
