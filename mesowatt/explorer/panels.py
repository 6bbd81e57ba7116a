"""The line charts for a stretch of time: exact steps where they fit, else each pixel's lowest and highest."""

from typing import Any

import numpy as np

from mesowatt.analysis.columns import Steps, steps_of
from mesowatt.explorer.run import Watched


def panels(run: Watched, start: float, end: float, columns: int, scope: str = "") -> dict[str, Any]:
    schedule = run.schedule
    found = {"power": _panel(run.power.series(scope), start, min(end, run.now), columns)}
    for name, series in (("queue", schedule.queue), ("allocation", schedule.allocation)):
        found[name] = _panel(series, start, min(end, schedule.now), columns)
    for name, tariff in run.work.tariffs.items():
        if name in ("carbon", "electricity") and len(tariff.times) > 1:
            until = min(end, run.now, np.inf if tariff.valid_until is None else tariff.valid_until)
            found[name] = _panel({name: steps_of(tariff.times, tariff.values)}, start, until, columns)
    return found


def _panel(series: dict[str, Steps], start: float, end: float, columns: int) -> dict[str, Any]:
    """Each value holds from its `t` to the next. `low` is there only if the steps were too many."""
    if end <= start:
        return {"t": [], "series": {name: {"high": []} for name in series}}
    inside = [each.t[slice(*np.searchsorted(each.t, [start, end]))] for each in series.values()]
    if max(map(len, inside), default=0) <= 2 * columns:
        t = np.unique(np.concatenate([[start, end], *inside]))
        return {"t": t, "series": {name: {"high": each.at(t)} for name, each in series.items()}}
    t = np.linspace(start, end, columns + 1)
    ranges = {}
    for name, each in series.items():
        low, high = each.extremes(t)
        ranges[name] = {"low": np.append(low, each.at(end)), "high": np.append(high, each.at(end))}
        if name == "draw":
            ranges[name]["peak_at"] = each.peak_times(t, high)
    return {"t": t, "series": ranges}
