"""A run's figures without its warm-up: of the jobs that arrived after it, and of the time since."""

from collections import Counter
from itertools import accumulate
from math import fsum
from typing import Any

from mesowatt.analysis.fold.common import significant
from mesowatt.analysis.run import Run
from mesowatt.analysis.tariffs import metered, rates_over
from mesowatt.report.groups import GROUPINGS
from mesowatt_core.events import Tariff

# Any other figure is unknown unless it is computed here, so a new one can never bring the warm-up back in.
_KEPT = ("power", "tariffs", "budget_watts", "cost_is", "capper_sat_out", "mode", "ended", "warnings")
_STATES = ("finished", "failed", "running", "waiting", "unplaced")
_OF_JOBS = """avg(wait) AS mean_wait_s, max(wait) AS max_wait_s, avg(bounded_slowdown) AS mean_bounded_slowdown,
    count(deadline) AS deadlines, count(*) FILTER (deadline_missed) AS deadlines_missed,
    sum(preemptions)::BIGINT AS preemptions"""
_GROUPS = f"""
SELECT "$by" AS name, count(*) AS jobs, count(*) FILTER (state = 'finished') AS finished, {_OF_JOBS}
FROM jobs WHERE submit >= $start GROUP BY ALL ORDER BY jobs DESC, name"""
_JOBS = f"""
SELECT count(*) AS submitted, {", ".join(f"count(*) FILTER (state = '{s}') AS {s}" for s in _STATES)},
    {_OF_JOBS}
FROM jobs WHERE submit >= $start"""
_HOSTS = """
SELECT (SELECT fsum(cpus * greatest(0, least(stop, $end) - greatest(start, $start))) FROM _intervals) AS used,
    (SELECT fsum(cpus * greatest(0, least("left", $end) - greatest(joined, $start))) FROM agents) AS offered,
    (SELECT coalesce(fsum(price * ("end" - greatest(start, $start))), 0) / 3600
        FROM _rented WHERE "end" > $start) AS cost,
    (SELECT count(*) FROM instances WHERE launched >= $start) AS instances"""
_DRAW = """
SELECT greatest(t, $start) AS since, round(1e6 * (t + seconds - since))::BIGINT AS us, watts
FROM cluster_power WHERE us > 0 ORDER BY t"""


def after_warmup(run: Run, start: float) -> dict[str, Any]:
    """Shaped like the summary. The span goes from `start` to the last end."""
    whole = run.summary
    end = run._database.row("FROM span")["end"]
    (figures,) = _rows(run, _JOBS, start, end)
    jobs = {key: figures.pop(key) for key in ("submitted", *_STATES)}
    figures["instances"] = 0
    if end is not None and end > start:
        (hosts,) = _rows(run, _HOSTS, start, end)
        figures |= {"makespan_s": end - start, "cpu_seconds": hosts["used"], "instances": hosts["instances"]}
        figures["utilization"] = hosts["used"] / hosts["offered"] if hosts["offered"] else None
        if whole["cost_parts"] and not whole["cost_parts"]["commitments"]:  # a plan is billed by whole hours
            figures |= {key: hosts["cost"] for key in ("cost", "priced_cost") if whole[key] is not None}
        figures |= _power(run, start, end)
    groupings = {f"by_{by}": _grouping(run, by, start) for by in GROUPINGS if whole[f"by_{by}"]}
    figures["fairness"] = (groupings.get("by_user") or groupings.get("by_account") or {}).get("fairness")
    known = {key: significant(value) for key, value in figures.items()}
    return dict.fromkeys(whole) | {key: whole[key] for key in _KEPT} | known | groupings | {"jobs": jobs}


def _power(run: Run, start: float, end: float) -> dict[str, float]:
    steps = [(row["since"], row["us"], row["watts"]) for row in _rows(run, _DRAW, start, end)]
    if not steps:
        return {}
    levels = Counter[float]()
    for _, microseconds, watts in steps:
        levels[watts] += microseconds
    total, microjoules = levels.total(), fsum(watts * us for watts, us in levels.items())
    rising = sorted(levels)
    at_or_below = zip(rising, accumulate(levels[watts] for watts in rising), strict=True)
    figures = {"energy_j": microjoules / 1e6, "mean_watts": microjoules / total, "peak_watts": rising[-1]}
    figures["p95_watts"] = next(watts for watts, us in at_or_below if 100 * us >= 95 * total)
    rates = rates_over(run._database.pieces.read(Tariff), start, end)
    return figures | {key: metered(tariff, steps) / joules for key, (tariff, joules) in rates.items()}


def _grouping(run: Run, by: str, start: float) -> dict[str, Any]:
    rows = _rows(run, _GROUPS.replace("$by", by), start)
    slowdowns = [value for row in rows if (value := row["mean_bounded_slowdown"])]
    fairness = (
        fsum(slowdowns) ** 2 / fsum(each**2 for each in slowdowns) / len(slowdowns) if slowdowns[1:] else None
    )
    listed = run.summary[f"by_{by}"]["groups"]
    groups = {name: row for row in rows if (name := row.pop("name")) in listed}
    return {"fairness": fairness, "groups": groups, "others": None}


def _rows(run: Run, sql: str, start: float, end: float | None = None) -> list[dict[str, Any]]:
    return run._database.rows(
        sql.replace("$start", f"'{start!r}'::DOUBLE").replace("$end", f"'{end!r}'::DOUBLE")
    )
