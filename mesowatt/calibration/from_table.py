"""Calibration from a table of caps: one agent, and a job for each series, which run in turn."""

import numpy as np

from mesowatt.calibration.cap_fit import MODELS, CapFit, Measured, fit_caps, shows_idle
from mesowatt.calibration.cap_table import CapTable, Point
from mesowatt.calibration.result import Calibration, figure
from mesowatt_core.errors import InputError, suggestion

AGENT = "device"


def calibrate_table(table: CapTable, model: str = "auto", idle_watts: float | None = None) -> Calibration:
    if model not in ("auto", *MODELS):
        raise InputError(f"--model: there is no {model!r}; {suggestion(model, ('auto', *MODELS))}")
    measured = Measured(list(table.series.values()))
    ceiling = min(measured.full_draws.min(), measured.caps.min() - 0.001)
    if idle_watts is not None and not 0 <= idle_watts <= ceiling:
        raise InputError(f"--idle-watts: must be from 0 to {ceiling:g}, below every cap and every job's draw")
    fit = fit_caps(measured, model, idle_watts)
    result = Calibration()
    _add_agent(result, fit, given_idle=idle_watts is not None)
    for row, name in enumerate(table.series):
        _add_job(result, fit, row, name)
    real = measured.real
    result.add_error("run time, fitted caps", fit.times(measured.caps)[real], measured.times[real])
    _add_held_out_error(result, list(table.series.values()), model, idle_watts)
    result.add_error("mean power", fit.draws(measured.caps)[real], measured.draws[real])
    if table.series_titles:
        result.notes.append(f"Jobs are named by {'/'.join(table.series_titles)}.")
    result.notes.append(
        f"Slowdown follows the {'burst' if fit.bursty.any() else 'supply'} model. Predict a cap with "
        f"--capper budget:watts=W; outside {measured.caps.min():g} to {measured.peak:g} W it is a guess."
    )
    return result


def _add_agent(result: Calibration, fit: CapFit, given_idle: bool) -> None:
    idle = round(fit.idle, 3)
    watts = round(fit.measured.peak - idle, 3)
    fitted = not given_idle and shows_idle(fit.measured)
    result.cluster.append({"name": AGENT, "cpus": 1, "mem": 1024, "watts": watts, "idle_watts": idle})
    result.agents.append({"agent": AGENT, "idle_watts": idle if fitted else None})
    if fitted:
        result.notes.append(
            "idle_watts is the value that best fits the run times, not a measured idle draw. "
            "If the device will stand idle in your simulations, measure it and give --idle-watts."
        )
    elif not given_idle:
        result.leave("idle_watts", AGENT, "no job has two caps below its draw", "Give --idle-watts.")


def _add_job(result: Calibration, fit: CapFit, row: int, name: str) -> None:
    measured = fit.measured
    constants = {
        "duration": round(figure(fit.durations[row, 0]), 6),
        "watts": max(0.0, round(float(measured.full_draws[row, 0]) - round(fit.idle, 3), 3)),
        "exponent": figure(fit.exponents[row, 0]) if fit.shaped[row] else None,
        "burst": figure(fit.bursts[row, 0]) if fit.bursty[row] else None,
    }
    result.jobs.append({"job": name, "caps": int(measured.counts[row])} | constants)
    given = {key: value for key, value in constants.items() if value is not None}
    result.workload.append({"name": name, "cpu": 1, "ram": 1} | given)
    if not fit.shaped[row]:
        because = "no cap held it back" if measured.counts[row] > 1 else "it was measured at only one cap"
        result.leave("exponent", name, because, "Measure it under a cap well below its draw.")
    if measured.draws[row, -1] >= 0.98 * measured.caps[row, -1]:
        result.leave(
            "uncapped duration and watts",
            name,
            "even its highest cap held it back, so the figures are those at that cap",
            "Measure it under a higher cap.",
        )


def _add_held_out_error(
    result: Calibration, series: list[list[Point]], model: str, idle: float | None
) -> None:
    """Fit again without every second cap of the series that have five or more, and predict those."""
    left_out = [points[1:-1:2] if len(points) >= 5 else [] for points in series]
    if not any(left_out):
        return
    kept = [[p for p in points if p not in out] for points, out in zip(series, left_out, strict=True)]
    everything = Measured(series)
    times = fit_caps(Measured(kept), model, idle).times(everything.caps)
    rows = zip(everything.caps, left_out, strict=True)
    chosen = np.array([np.isin(caps, [point.cap for point in out]) for caps, out in rows])
    result.add_error("run time, caps left out", times[chosen], everything.times[chosen])
