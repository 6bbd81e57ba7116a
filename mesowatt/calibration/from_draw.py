"""Calibration from a workload and the draw that the whole cluster was measured to have under it."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime

import numpy as np
from msgspec.structs import replace

from mesowatt.analysis.measured import Readings, errors_of, readings_of
from mesowatt.calibration.cluster_load import Loads, Steps, as_logged, loads_of
from mesowatt.calibration.curve_fit import LOADS, SHAPES, CurveFit, fit_curve, follows_load
from mesowatt.calibration.result import Calibration
from mesowatt.calibration.solver import Flags, Floats, Indexes
from mesowatt.formats import cluster_document, workload_document
from mesowatt_core.cluster import AgentSpec, Cluster
from mesowatt_core.errors import InputError
from mesowatt_core.events import Event, MeasuredPower
from mesowatt_core.jobs import Workload
from mesowatt_core.power import with_range
from mesowatt_core.units import MILLI

Replay = Callable[[Workload], Iterable[Event]]
_MOST_SORTS = 8  # that may have a curve each
_LEAST_READINGS = 10


def calibrate_draw(
    workload: Workload, cluster: Cluster, series: MeasuredPower, window: tuple[float, float], replay: Replay
) -> Calibration:
    """`replay` simulates a workload on the cluster."""
    agents = cluster.agents
    if cluster.elastic:
        raise InputError("--measured needs a fixed cluster, and this one has an [elastic] section")
    logged = replace(workload, jobs=tuple(map(as_logged, workload.jobs)))
    loads = loads_of(replay(logged), workload.jobs, agents)
    readings = readings_of(series, loads.start, loads.end)
    inside = readings.within(*window)
    if inside.sum() < _LEAST_READINGS:
        raise InputError(
            f"a fit needs {_LEAST_READINGS} readings, and {inside.sum()} lie within both --window and the "
            f"workload's seconds {loads.start:,.0f} to {loads.end:,.0f} ({series.message})"
        )
    sorts = _Sorts(agents)
    asleep, sleep_watts = loads.asleep, np.array([agent.sleep_watts / MILLI for agent in agents])
    awake = sorts.idle.sum() - asleep.means(readings, asleep.levels * sorts.idle[asleep.agent])
    known = asleep.means(readings, asleep.levels * sleep_watts[asleep.agent])
    known += loads.stated.means(readings, loads.stated.levels)
    terms = (awake, sorts.shapes(loads, readings), readings.watts - known, readings.seconds)
    if not follows_load(*(each[inside] for each in terms)):
        raise InputError(
            "the measured draw does not rise with the CPU use of jobs that give no watts, so no curve can be "
            f"fitted. Choose a --window in which that varies, and check the clocks ({series.message})"
        )
    fit = fit_curve(*terms, np.flatnonzero(inside))
    seen = _loads_seen(loads, readings.only(inside))
    fitted = [sorts.fitted(at, fit, float(seen.max())) for at in range(len(agents))]
    document = cluster_document(replace(cluster, agents=tuple(fitted)))
    result = Calibration(workload_document(workload), document.pop("agents"), settings=document, checked=True)
    for entry in result.cluster:
        curve = entry["power_curve"]
        points = {f"at_{load}%": curve[load] for load in (10, 25, 50, 75, 100)}
        result.agents.append({"agent": entry["name"], "idle_watts": curve[0]} | points)
    outside = (readings.ends <= window[0]) | (readings.starts >= window[1])
    for name, kept in (("inside the window", inside), ("outside the window", outside)):
        _add_errors(result, name, readings, fit.predicted + known, kept)
    if len(np.unique(np.rint(seen * 10))) < 3:
        because = "they were only ever idle or at one load, so a line is written"
        result.leave(
            "the curve's shape", "the agents", because, "Give jobs' cpu_use, or jobs of several sizes."
        )
    if seen.max() < 0.9:
        subject, because = f"loads above {seen.max():.0%}", "no agent was that busy, so it goes on in a line"
        result.leave("the curve", subject, because, "Choose a --window in which agents are full.")
    result.notes += [f"Measured: {series.message}.", *_notes(workload, fitted, loads, fit, sorts.several)]
    return result


class _Sorts:
    """One meter cannot tell whose the idle draw is, so agents keep their declared proportions, or go by CPUs."""

    def __init__(self, agents: Sequence[AgentSpec]) -> None:
        self._agents = agents
        keys = [(a.power_class, a.cpus, a.gpus, a.gpu_model, a.idle_watts, a.watts) for a in agents]
        numbers = {key: at for at, key in enumerate(dict.fromkeys(keys))}
        self.several = len(numbers) > 1
        self._sort: Indexes = np.array([numbers[key] if len(numbers) <= _MOST_SORTS else 0 for key in keys])
        self.idle = self._proportions([agent.idle_watts for agent in agents])
        self._span = self._proportions([agent.watts or 0 for agent in agents])

    def _proportions(self, declared: list[int]) -> Floats:
        sizes = np.array(declared if all(declared) else [agent.cpus for agent in self._agents], float)
        return np.asarray(sizes / sizes.mean())

    def shapes(self, loads: Loads, readings: Readings) -> Floats:
        found = np.zeros((len(readings.watts), self._sort.max() + 1, len(SHAPES)))
        for sort in range(found.shape[1]):
            own = self._sort[loads.busy.agent] == sort
            busy = Steps(loads.busy.agent[own], loads.busy.times[own], loads.busy.levels[own])
            for at, shape in enumerate(SHAPES):
                values = np.interp(busy.levels, LOADS, shape) * self._span[busy.agent]
                found[:, sort, at] = busy.means(readings, values)
        return found

    def fitted(self, at: int, fit: CurveFit, highest_load: float) -> AgentSpec:
        above = self._span[at] * fit.weights[self._sort[at]] @ SHAPES
        if highest_load < 0.9:
            slope = np.interp(highest_load, LOADS, above) / highest_load
            above = np.where(highest_load < LOADS, slope * LOADS, above)
        curve = np.rint((fit.idle * self.idle[at] + above) * MILLI).astype(int).tolist()
        curve[-1] = max(curve[-1], curve[0] + 1)  # an agent needs some watts for tasks
        agent = self._agents[at]
        sleep_watts = min(agent.sleep_watts, curve[0])
        return with_range(
            replace(agent, power_curve=tuple(curve), device_power=None, sleep_watts=sleep_watts)
        )


def _loads_seen(loads: Loads, readings: Readings) -> Floats:
    times, ends = loads.busy.times[:-1], loads.busy.times[1:]
    held = (ends - times > 1e-6) & (times < readings.ends[-1]) & (ends > readings.starts[0])
    return np.append(0, loads.busy.levels[:-1][held])


def _add_errors(result: Calibration, name: str, readings: Readings, predicted: Floats, kept: Flags) -> None:
    if kept.any():
        errors = errors_of(readings.only(kept), predicted[kept])
        energy, peak = (ours / theirs - 1 for theirs, ours in (errors.energy_j, errors.peak_watts))
        shares = {"mean_%": errors.mean, "energy_%": energy, "peak_%": peak}
        row = {key: round(100 * share, 2) + 0.0 for key, share in shares.items()}
        result.errors.append({"of": f"draw {name}", "points": int(kept.sum())} | row)


def _notes(
    workload: Workload, agents: Sequence[AgentSpec], loads: Loads, fit: CurveFit, several: bool
) -> list[str]:
    notes = [f"The draw by load is {fit.form}. The workload is written as it was read."]
    if several:
        shared = "idle draws" if fit.apart else "idle draws and curves"
        notes.append(f"The agents' {shared} keep their declared proportions, or else those of their CPUs.")
    if any(job.recorded_wait_us for job in workload.jobs):
        notes.append("Jobs started as their log says. A replay starts them by its policy, which adds error.")
    if loads.unplaced:
        notes.append(f"Jobs that fit no agent, whose draw is put down to the others: {loads.unplaced:,}.")
    if any(job.gpus and job.watts is None for job in workload.jobs):
        notes.append("A curve goes by CPUs alone, so give jobs with GPUs their own watts.")
    if len(loads.stated.levels):
        notes.append("Jobs' own watts are taken as true.")
        if (loads.stated.levels * MILLI > np.array([a.watts for a in agents])[loads.stated.agent]).any():
            notes.append("They add up to more than a fitted curve allows, which will slow them in a replay.")
    if workload.epoch_s is not None:
        date = datetime.fromtimestamp(workload.epoch_s, UTC).isoformat()
        notes.append(f"The written workload has no dates: beside a dated series, give --start-time {date}")
    return notes
