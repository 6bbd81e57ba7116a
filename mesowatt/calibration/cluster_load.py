"""How busy a cluster's agents were during each reading of its meter.

The simulator says where and when each job ran. It does so without the jobs' phases, which cost most of a
replay's time and move no job, and they are laid over its tasks here.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from mesowatt.analysis.measured import Readings
from mesowatt.calibration.observed import Task, take_event
from mesowatt.calibration.solver import Floats, Indexes
from mesowatt_core import events as e
from mesowatt_core.cluster import AgentSpec
from mesowatt_core.jobs import JobSpec
from mesowatt_core.units import MILLI


class Steps(NamedTuple):
    """The agents' steps, one agent after another. Each begins and ends at level 0."""

    agent: Indexes
    times: Floats
    levels: Floats

    def means(self, readings: Readings, values: Floats) -> Floats:
        """The sum over agents of a value for each step, which must be 0 where the level is."""
        order = np.argsort(self.times, kind="stable")
        return readings.means(self.times[order], np.cumsum(np.diff(values, prepend=0)[order]))


class Loads(NamedTuple):
    start: float  # of the run's span
    end: float
    busy: Steps  # as a share of the agent's CPUs
    stated: Steps  # the watts of jobs that give their own
    asleep: Steps
    unplaced: int


def as_logged(job: JobSpec) -> JobSpec:
    """The job, arriving when its log says that it started, and with nothing that a power model could slow."""
    if job.recorded_wait_us is not None:
        job = replace(job, submit_us=job.submit_us + job.recorded_wait_us, after={}, think_us=0)
    return replace(job, phases=(), watts=None, class_to_watts={})


def loads_of(trace: Iterable[e.Event], jobs: Sequence[JobSpec], agents: Sequence[AgentSpec]) -> Loads:
    """`trace` is that of the jobs `as_logged`."""
    number = {agent.name: at for at, agent in enumerate(agents)}
    by_name = {job.name: job for job in jobs}
    entries: dict[tuple[str, str], e.JobsSubmitted] = {}
    tasks: dict[str, Task] = {}
    sleeps: dict[int, list[tuple[float, float]]] = {}
    for event in trace:
        take_event(event, entries, tasks)
        if isinstance(event, e.Power) and (event.asleep or number[event.host] in sleeps):
            sleeps.setdefault(number[event.host], []).append((event.at, event.asleep))
    busy, stated, end = [], [], 0.0
    for task in tasks.values():
        if task.start is not None and task.end is not None:
            at, end = number[task.launch.host], max(end, task.end)
            shares, use, watts = _phases(by_name[task.entry.name], agents[at].power_class)
            times = task.start + shares * (task.end - task.start)
            busy.append((at, times, use * task.launch.cpus * MILLI / agents[at].cpus))
            if watts.any():
                stated.append((at, times, watts * task.launch.units))
    asleep = [
        (
            at,
            np.array([*(t for t, _ in own), max(end, own[-1][0])]),
            np.array([level for _, level in own], float),
        )
        for at, own in sleeps.items()
    ]
    start = min((job.submit_us for job in jobs), default=0) / 1e6
    placed = len({task.launch.job for task in tasks.values()})
    return Loads(
        start, end, _added(busy), _added(stated), _added(asleep), sum(j.count for j in jobs) - placed
    )


def _phases(job: JobSpec, power_class: str) -> tuple[Floats, Floats, Floats]:
    """The edges of its phases as shares of its work, and for each the CPU use or else the watts."""
    peak = job.class_to_watts.get(power_class, job.watts)
    if not job.phases or (peak is not None and job.watts is None):
        return np.array([0.0, 1.0]), np.array([float(peak is None)]), np.array([(peak or 0) / MILLI])
    rows = np.array([(p.duration_us, p.cpu_use, p.watts) for p in job.phases], float)
    lengths, use, watts = rows.T
    scale = (peak or 0) / (job.watts or 1) / MILLI
    shares = np.append(0, np.cumsum(lengths)) / lengths.sum()
    return shares, np.where(np.isnan(watts), np.nan_to_num(use, nan=1), 0), np.nan_to_num(watts) * scale


def _added(tracks: Sequence[tuple[int, Floats, Floats]]) -> Steps:
    """From the agent, the edges and the levels between them, of each of some things that add up."""

    def changes() -> Iterator[Floats]:
        yield np.empty((3, 0))
        for agent, edges, levels in tracks:
            # Whole millionths add up exactly, so an idle agent is at exactly 0.
            steps = np.diff(np.rint(levels * 1e6), prepend=0, append=0)
            yield np.stack([np.full(len(edges), agent), edges, steps])

    agent, times, steps = np.hstack(list(changes()))
    order = np.lexsort((times, agent))
    return Steps(agent[order].astype(np.intp), times[order], np.cumsum(steps[order]) / 1e6)
