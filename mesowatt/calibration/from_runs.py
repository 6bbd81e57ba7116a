"""Calibration from traces: the entries that a fit gives, and what it leaves open."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

from mesowatt.calibration.class_power import AgentWatts
from mesowatt.calibration.declared import agent_entry, job_entry
from mesowatt.calibration.observed import Draw, HostRun, Observed, draw_of, work_of
from mesowatt.calibration.result import Calibration, Entry, figure
from mesowatt.calibration.run_fit import RunFit, on_class
from mesowatt.calibration.time_fit import Duration, TimeFit
from mesowatt_core.errors import InputError
from mesowatt_core.events import JobsSubmitted

_UNMEASURED = ("power was not measured", "Run it with --executor process --power-meter rapl (or nvml).")
_RUN_ALONE = "Run it alone on an agent, with no cap, and let the agent idle first (a submit of 10 does)."


def calibrate_runs(runs: Sequence[Path]) -> Calibration:
    return _Calibrator(Observed(runs), runs).result


class _Calibrator:
    def __init__(self, observed: Observed, runs: Sequence[Path]) -> None:
        self.result = Calibration(notes=list(observed.notes))
        self._classes = list({host.agent.power_class: None for host in observed.agents.values()})
        self._fit = RunFit(observed.hosts, self._classes)
        self._power, self._times = self._fit.power, self._fit.times
        self._names = {(job.framework, job.name): name for name, job in observed.entries.items()}
        launches = ((task.entry, task.launch) for host in observed.hosts for task in host.tasks)
        self._phased = {(job.framework, job.name) for job, launch in launches if launch.phases > 1}
        if not self._times:
            raise InputError(f"{', '.join(map(str, runs))}: no task finished, so there is nothing to fit")
        self._declared = _declared_by_class(observed.hosts)
        for host in observed.agents.values():
            self._add_agent(host)
        for name, entry in observed.entries.items():
            self._add_job(name, entry)
        self._add_contention()
        self._add_errors()
        self.result.notes += _cautions(observed.hosts)

    def _add_agent(self, host: HostRun) -> None:
        entry, name = agent_entry(host.agent), host.agent.host
        power = self._power.get(host.agent.power_class)
        fitted = power.agents.get(host.machine) if power else None
        self.result.cluster.append(_with_watts(entry, fitted) if fitted else entry)
        if fitted:
            watts = self.result.cluster[-1]["watts"] if fitted.peak_fitted else None
            self.result.agents.append({"agent": name, "idle_watts": round(fitted.idle, 3), "watts": watts})
            if fitted.peak_raised:
                self.result.leave(
                    "watts",
                    name,
                    "it drew more than its declared peak and never levelled off, so its highest draw is written",
                    "Fill it with the hungriest jobs.",
                )
        elif power and host.machine in power.readings.machines:
            because = "the readings do not tell it from the jobs' watts"
            self.result.leave(
                "idle_watts", name, because, "Let it idle for some seconds (a submit of 10 does)."
            )
        else:
            self.result.leave("idle_watts", name, *_UNMEASURED)

    def _add_job(self, name: str, job: JobsSubmitted) -> None:
        entry, fit = job_entry(name, job, self._names), self._times.get(job.kind)
        work, draw = work_of(job), draw_of(job)
        durations = {on: found for on in self._classes if fit and (found := fit.durations.get((work, on)))}
        watts = {on: drawn for on in self._classes if (drawn := self._watts(draw, on)) is not None}
        declared_durations, declared_watts = self._declared.get((job.framework, job.name), ({}, {}))
        seconds = {on: round(figure(found.seconds), 6) for on, found in durations.items()}
        _set_by_class(entry, "duration", seconds, declared_durations)
        if (job.framework, job.name) in self._phased and declared_watts:
            entry["watts"] = round(
                fmean(declared_watts.values()), 3
            )  # their mean, where the entry has their peak
        _set_by_class(entry, "watts", watts, declared_watts)
        self._add_phases(entry, job)
        shared: Entry = dict.fromkeys(("contention", "contention_se", "exponent", "exponent_se"))
        if fit:
            self._explain_slowing(job.kind, fit)
            for key, (value, error) in fit.found.items():
                entry[key] = shared[key] = round(value, 4)
                shared[f"{key}_se"] = round(error, 3)
            if fit.by_kind:
                table = {kind: round(value, 4) for kind, (value, _) in fit.by_kind.items()}
                entry["contention"] = table | {"*": round(fit.contention, 4)}
                shared["contention"] = "by kind"
        if self._fit.phases:
            shared["phases"] = len(entry.get("phases", ())) or None
        self.result.workload.append(entry)
        for on in self._classes:
            self._explain_duration(on_class(name, on), durations.get(on))
            if on in durations or on in watts:
                tasks = durations[on].tasks if on in durations else 0
                row = {"job": name, "class": on or None, "tasks": tasks, "duration": seconds.get(on)}
                self.result.jobs.append(row | {"watts": watts.get(on)} | shared)

    def _watts(self, draw: Draw, power_class: str) -> float | None:
        power, subject = self._power.get(power_class), on_class(draw.kind, power_class)
        if power is None:
            self.result.leave("watts", subject, *_UNMEASURED)
        elif draw not in power.units:
            self.result.leave("watts", subject, "it never ran there with power measured", _RUN_ALONE)
        elif (levels := self._fit.levels(draw, power_class)) is None:
            because = "it ran only at a cap or the agent's peak, too briefly, or always in the same company"
            self.result.leave("watts", subject, because, _RUN_ALONE)
        else:
            return round(float(levels @ self._fit.shares(draw)), 3)
        return None

    def _add_phases(self, entry: Entry, job: JobsSubmitted) -> None:
        """Classes share one shape, and each keeps its own mean draw."""
        draw = draw_of(job)
        if draw not in self._fit.phases or not entry.get("duration") or not entry.get("watts"):
            if (job.framework, job.name) in self._phased:
                because = "no readings of it alone show them, so their mean draw is written"
                self.result.leave("phases", job.kind, because, _RUN_ALONE)
            return
        shares = self._fit.shares(draw)
        levels = np.sum(
            [found for on in self._classes if (found := self._fit.levels(draw, on)) is not None], 0
        )
        shape = levels / max(levels @ shares, 1e-9)
        duration, mean = entry.pop("duration"), entry.pop("watts")
        entry["phases"] = [
            {
                "duration": max(1e-6, round(figure(duration * share), 6)),
                "watts": round(mean * float(height), 3),
            }
            for share, height in zip(shares, shape, strict=True)
        ]
        for on, watts in entry.get("class_to_watts", {}).items():
            entry["class_to_watts"][on] = round(watts * float(shape.max()), 3)

    def _add_contention(self) -> None:
        for kind, fit in self._times.items():
            for beside, (value, error) in fit.by_kind.items():
                row = {"kind": kind, "beside": beside, "contention": round(value, 4)}
                self.result.contention.append(row | {"contention_se": round(error, 3)})
        if alike := [
            kind for kind, fit in self._times.items() if fit.kinds_alike and "contention" in fit.found
        ]:
            self.result.notes.append(
                "Within the noise, every kind of neighbour slows these alike, "
                f"so each has one contention: {', '.join(alike)}."
            )

    def _explain_duration(self, subject: str, duration: Duration | None) -> None:
        if duration is None:
            self.result.leave(
                "duration", subject, "no such task finished", "Run it there; `host` pins a job."
            )
        elif duration.mixed:
            because = "its tasks kept pace with those on other classes, so the declared proportions are kept"
            self.result.leave("duration", subject, because, "Run it on that class alone; `host` pins a job.")
        elif duration.assumed:
            because = (
                "it was always at a cap or the agent's peak, so the duration written rests on unfitted watts"
            )
            self.result.leave("speed without a cap", subject, because, _RUN_ALONE)

    def _explain_slowing(self, kind: str, fit: TimeFit) -> None:
        if fit.kinds_unclear and "contention" in fit.found:
            because = "the runs do not tell its neighbours' kinds apart, so one number is written"
            self.result.leave(
                "contention by kind", kind, because, "Run it alone, and beside each kind in turn."
            )
        if "contention" not in fit.found and not fit.by_kind:
            because = (
                "its tasks differed too little in their neighbours; its duration includes any slowing by them"
                if fit.crowded
                else "it always ran alone"
            )
            self.result.leave(
                "contention", kind, because, "Run it both alone and on a full agent, with no cap."
            )
        if "exponent" not in fit.found:
            because = (
                "the runs do not tell its slowing at a cap or peak from other causes; its duration assumes 2"
                if fit.throttled
                else "it was never measured under a cap that held it back"
            )
            settled_by = (
                "Run it alone with --power-meter rapl: with no cap, and with --capper fixed:cap=0.5 or lower."
            )
            self.result.leave("exponent", kind, because, settled_by)

    def _add_errors(self) -> None:
        fits, powers = self._times.values(), self._power.values()
        predicted, measured = np.hstack([(fit.predicted, fit.measured) for fit in fits])
        self.result.add_error("task run time", predicted, measured)
        if powers:
            predicted, measured, seconds = np.hstack(
                [(power.predicted, power.readings.watts, power.readings.seconds) for power in powers]
            )
            self.result.add_error("agent power", predicted, measured, seconds)
            if any(power.noise > 0.1 for power in powers):
                self.result.notes.append(
                    "The readings stray widely from the fit. If jobs have phases, run each alone to find them."
                )
            self.result.add_error("energy", np.array([predicted @ seconds]), np.array([measured @ seconds]))


def _with_watts(entry: Entry, fitted: AgentWatts) -> Entry:
    entry = {key: value for key, value in entry.items() if key not in ("power_curve", "device_power")}
    idle = round(fitted.idle, 3)
    if "sleep_watts" in entry:
        entry["sleep_watts"] = min(entry["sleep_watts"], idle)
    return entry | {"idle_watts": idle, "watts": max(0.001, round(fitted.peak - idle, 3))}


def _set_by_class(entry: Entry, key: str, fitted: dict[str, float], declared: dict[str, float]) -> None:
    """The plain key serves agents with no class, and classes that the runs did not have."""
    declared = {on: value for on, value in declared.items() if value != entry.get(key)}
    if fitted:
        entry[key] = fitted[""] if "" in fitted else round(fmean(fitted.values()), 3)
    if by_class := {on: value for on, value in (declared | fitted).items() if on}:
        entry[f"class_to_{key}"] = by_class


def _declared_by_class(
    hosts: Sequence[HostRun],
) -> dict[tuple[str, str], tuple[dict[str, float], dict[str, float]]]:
    """Each entry's durations and watts by class, as far as its launches show them."""
    declared: dict[tuple[str, str], tuple[dict[str, float], dict[str, float]]] = {}
    for host in hosts:
        for task in host.tasks:
            durations, watts = declared.setdefault((task.entry.framework, task.entry.name), ({}, {}))
            if task.launch.duration is not None:
                durations.setdefault(host.agent.power_class, task.launch.duration)
            if task.launch.demand is not None:
                watts.setdefault(host.agent.power_class, round(task.launch.demand / task.launch.units, 3))
    return declared


def _cautions(hosts: Sequence[HostRun]) -> list[str]:
    cautions = []
    if any(host.agent.executor == "emulated" and host.tasks for host in hosts):
        cautions.append(
            "Tasks were emulated: their fit recovers the model's constants and measures no machine."
        )
    real = [host for host in hosts if host.agent.executor != "emulated" and host.agent.watts]
    if any(line.demand > (host.agent.watts or 0) for host in real for line in host.power):
        cautions.append(
            "The jobs' declared watts add up to more than an agent's. That did not slow the real commands, "
            "but it will slow simulated ones: correct the watts, or measure them."
        )
    if any(task.entry.units > 1 and not task.entry.coupled for host in hosts for task in host.tasks):
        cautions.append('Jobs whose tasks ran independently are written with "coupled": false.')
    if unfinished := sum(not task.finished for host in hosts for task in host.tasks):
        cautions.append(
            f"Tasks that did not finish ({unfinished:,}) count as neighbours, but give no duration."
        )
    return cautions
