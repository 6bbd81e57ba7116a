"""The packing experiment of Weng et al. (USENIX ATC 2023): shuffle, inflate, and let nothing end."""

from collections import Counter
from collections.abc import Sequence
from random import Random

from msgspec.structs import replace

from mesowatt.formats.alibaba import NEVER_SCHEDULED
from mesowatt_core.cluster import Cluster
from mesowatt_core.errors import InputError
from mesowatt_core.events import TargetClass
from mesowatt_core.fragmentation import units_by_class
from mesowatt_core.jobs import JobSpec, Workload, equal_parts
from mesowatt_core.units import FOREVER_US, MILLI, SECOND_US, milli

MOST_RATIO = 10
MOST_JOBS = 2_000_000


def fill(workload: Workload, cluster: Cluster, ratio: float, seed: int) -> tuple[Workload, Cluster]:
    """Jobs that ask for `ratio` times the cluster's GPUs and arrive one a second, and the agents shuffled."""
    gpus = sum(agent.gpus for agent in cluster.agents)
    _check(workload, gpus, ratio)
    random = Random(f"fill {seed}")
    originals = [
        _endless(entry, entry.job_name(number))
        for entry in workload.jobs
        for number in range(entry.count, 0, -1)
    ]
    jobs = _resized(originals, milli(ratio * gpus), random)
    if not jobs:
        raise InputError(f"--fill {ratio:g} of {gpus:,} GPUs leaves no job; give a larger ratio")
    agents = random.sample(cluster.agents, len(cluster.agents))
    arrivals = tuple(replace(job, submit_us=position * SECOND_US) for position, job in enumerate(jobs))
    notes = tuple(
        note for note in workload.notes if not note.startswith(NEVER_SCHEDULED)
    )  # nothing ends here
    return (
        replace(workload, jobs=arrivals, epoch_s=None, notes=notes),
        replace(cluster, agents=tuple(replace(agent, rank=rank) for rank, agent in enumerate(agents))),
    )


def target_lines(jobs: Sequence[JobSpec]) -> tuple[TargetClass, ...]:
    """The trace's own entries are the filled ones, so it is told the classes of the originals."""
    return tuple(
        TargetClass(0.0, each.cpus / MILLI, units, each.gpus * each.share / MILLI, each.models)
        for each, units in units_by_class(jobs).items()
    )


def _check(workload: Workload, gpus: int, ratio: float) -> None:
    if not 0 < ratio <= MOST_RATIO:
        raise InputError(
            f"--fill {ratio:g}: the ratio must be above 0 and at most {MOST_RATIO}; 1.3 is 130% of the GPUs"
        )
    if not gpus:
        raise InputError("--fill needs a cluster with GPUs, and this one has none")
    demand = sum(job.count * _demand(job) for job in workload.jobs)
    if not demand:
        raise InputError("--fill needs jobs that ask for GPUs, and this workload has none")
    jobs = sum(job.count for job in workload.jobs) * max(1, ratio * gpus * MILLI / demand)
    if jobs > MOST_JOBS:
        raise InputError(
            f"--fill {ratio:g} would take about {jobs:,.0f} jobs, and its limit is {MOST_JOBS:,}"
        )


def _resized(originals: list[JobSpec], goal: int, random: Random) -> list[JobSpec]:
    jobs = random.sample(originals, len(originals))
    total = sum(map(_demand, jobs))
    if total >= goal:
        while total > goal:
            total -= _demand(jobs.pop())  # the order is random, so the last is a uniform choice
        return jobs
    taken = {job.name for job in originals}
    copies: Counter[str] = Counter()
    while True:
        drawn = random.choice(originals)
        # As published, the test counts one device, so a last job of several may overshoot.
        if total + (drawn.gpu_share if drawn.gpus else 0) > goal:
            return jobs
        name = drawn.name
        while name in taken:
            copies[drawn.name] += 1
            name = f"{drawn.name}~{copies[drawn.name]}"
        jobs.append(replace(drawn, name=name))
        total += _demand(drawn)


def _endless(entry: JobSpec, name: str) -> JobSpec:
    return replace(
        entry,
        name=name,
        kind=entry.kind or entry.name,
        count=1,
        numbered=False,
        duration_us=FOREVER_US,
        estimate_us=None,
        class_to_duration={},
        shapes=(),
        group="",
        parts=tuple(replace(part, duration_us=None) for part in entry.parts),
        recorded_wait_us=None,
        after={},
        think_us=0,
        deadline_us=None,
        phases=(),
    )


def _demand(job: JobSpec) -> int:
    return sum(part.units * part.gpus for part in equal_parts(job)) * job.gpu_share
