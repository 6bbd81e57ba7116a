"""The figures of summary.json. docs/analysis.md defines each."""

from typing import Any

from mesowatt.analysis.database import Database, Row
from mesowatt.analysis.gpus import final_fragmentation
from mesowatt_core import events

TARIFF_FIGURES = {"carbon": "emissions_g", "electricity": "energy_cost"}
_JOULES_PER_KWH = 3.6e6
_STATES = ("submitted", "finished", "failed", "running", "waiting", "unplaced", "skipped")

# In these, the row with no framework is the whole run's.
_ARRIVALS = """
SELECT framework, sum(count) AS submitted, min(submit) AS first_submit,
    sum(count * recorded_wait) / sum(count) FILTER (recorded_wait IS NOT NULL) AS recorded_mean_wait_s,
    max(recorded_wait) AS recorded_max_wait_s
FROM entries GROUP BY ROLLUP (framework)"""
_OUTCOMES = """
SELECT framework, count_if(state = 'finished') AS finished, count_if(state = 'failed') AS failed,
    count_if(state = 'running') AS running, favg(wait) AS mean_wait_s, max(wait) AS max_wait_s,
    favg(bounded_slowdown) AS mean_bounded_slowdown
FROM job_runs GROUP BY ROLLUP (framework)"""
_WORK = """
SELECT framework, max(coalesce("end", run_end())) AS last_end,
    fsum(cpus * (coalesce("end", run_end()) - start)) AS cpu_seconds
FROM tasks GROUP BY ROLLUP (framework)"""
_CAPACITY = """
SELECT fsum(a.cpus * greatest(0, least(a.left, s.end) - greatest(a.joined, s.start))) AS cpu_seconds,
    sum(a.gpus) AS gpus, count(a.price_per_hour) AS priced,
    list(DISTINCT a.power) AS sources, any_value(s.start) AS start, any_value(s.end) AS "end"
FROM agents a CROSS JOIN span s"""
_POWER = """
WITH levels AS (
    SELECT watts, sum((seconds * 1e6)::BIGINT) AS us, sum(us) OVER (ORDER BY watts) AS at_or_below,
        sum(us) OVER () AS total
    FROM cluster_power GROUP BY watts
)
SELECT fsum(watts * us) / 1e6 AS energy_j, max(watts) AS peak_watts, fsum(watts * us) / sum(us) AS mean_watts,
    min(watts) FILTER (100 * at_or_below >= 95 * total) AS p95_watts
FROM levels"""
_ALLOCATION = """
SELECT [sum(cpus_held), sum(cpus)] AS cpus, [sum(mem_held), sum(mem)] AS mem,
    [sum(gpus_touched), sum(gpus)] AS gpus_touched, [sum(gpus_held), sum(gpus)] AS gpu_share
FROM host_allocation"""
_RENT = """
SELECT count_if(pool <> 'on_premises') AS instances, fsum(if(pool = 'on_demand', cost, 0)) AS on_demand,
    fsum(if(pool = 'spot', cost, 0)) AS spot, fsum(if(pool = 'on_premises', cost, 0)) AS on_premises
FROM _rented"""
_PLANS = """
SELECT coalesce(fsum(commitments), 0) AS commitments, coalesce(fsum(covered_cost), 0) AS covered
FROM hourly_cost"""
# The rate is integrated up to each change of power, so that neither series is cut by the other.
_METERED = """
WITH rates AS (
    SELECT t, rate, coalesce(sum(area) OVER (ORDER BY t ROWS UNBOUNDED PRECEDING), 0) AS so_far
    FROM (
        SELECT t, rate, lag(rate) OVER (ORDER BY t) * (t - lag(t) OVER (ORDER BY t)) AS area
        FROM (SELECT unnest(times) AS t, unnest("values") AS rate FROM tariff WHERE seq = {seq})
    )
)
SELECT fsum(p.watts * (b.so_far - a.so_far + b.rate * (p.t + p.seconds - b.t) - a.rate * (p.t - a.t)))
    AS total
FROM cluster_power p
ASOF JOIN rates a ON p.t >= a.t
ASOF JOIN rates b ON p.t + p.seconds >= b.t"""


def summarize(database: Database) -> dict[str, Any]:
    started, ended = database.started, database.pieces.read(events.RunEnded)
    figures = _job_figures(database)
    capacity = database.row(_CAPACITY)
    whole = figures[None]
    summary = whole | {
        "utilization": _ratio(whole["cpu_seconds"], whole["makespan_s"] and capacity["cpu_seconds"]),
        **_power(database, capacity),
        "tariffs": {each.name: each.message for each in database.pieces.read(events.Tariff)},
        "budget_watts": started.budget_watts,
        **_costs(database, capacity),
        "allocation": _allocation(database),
        "fragmentation": final_fragmentation(database) if capacity["gpus"] else None,
        "plan": _plan(database, capacity["start"], whole["makespan_s"]),
        "frameworks": {
            each.framework: {"policy": each.policy, **figures[each.framework]}
            for each in database.pieces.read(events.FrameworkRegistered)
        },
        "mode": started.mode,
        "ended": ended[-1].reason if ended else None,
    }
    return {name: _rounded(value) for name, value in summary.items()}


def covers(tariff: events.Tariff, start: float, end: float) -> bool:
    return (
        bool(tariff.times)
        and tariff.times[0] <= start
        and (tariff.valid_until is None or end <= tariff.valid_until)
    )


def _job_figures(database: Database) -> dict[str | None, Row]:
    """The figures of each framework, and under None those of the whole run."""
    found: dict[str | None, Row] = {
        each.framework: {} for each in database.pieces.read(events.FrameworkRegistered)
    }
    for sql in (_ARRIVALS, _OUTCOMES, _WORK):
        for row in database.rows(sql):
            found.setdefault(row["framework"], {}).update(row)
    for state in ("unplaced", "skipped"):
        if database.has(f"jobs_{state}"):
            for row in database.rows(
                f"SELECT framework, sum(count) AS {state} FROM jobs_{state} GROUP BY ROLLUP (framework)"
            ):
                found.setdefault(row["framework"], {}).update(row)
    figures = {framework: _arranged(row) for framework, row in found.items()}
    if database.imported:
        for row in figures.values():
            row["jobs"] |= dict.fromkeys(_STATES[1:])
            row["makespan_s"] = database.pieces.last_t if database.has("power") else None
            row["cpu_seconds"] = None
    return figures


def _arranged(row: Row) -> Row:
    jobs = {state: row.get(state) or 0 for state in _STATES}
    jobs["waiting"] = jobs["submitted"] - sum(jobs[s] for s in ("finished", "failed", "running", "unplaced"))
    first, last = row.get("first_submit"), row.get("last_end")
    waits = (
        "mean_wait_s",
        "max_wait_s",
        "mean_bounded_slowdown",
        "recorded_mean_wait_s",
        "recorded_max_wait_s",
    )
    return {
        "jobs": jobs,
        "makespan_s": None if first is None or last is None else round(last - first, 6),
        **{name: row.get(name) for name in waits},
        "cpu_seconds": row.get("cpu_seconds") or 0.0,
    }


def _power(database: Database, capacity: Row) -> Row:
    sources = set(capacity["sources"] or ["unknown"])
    figures: Row = dict.fromkeys(
        ("energy_j", "peak_watts", "mean_watts", "p95_watts", "emissions_g", "energy_cost")
    )
    if "unknown" in sources or database.rows("FROM _unmetered"):
        return figures | {"power": "unknown"}
    figures |= database.row(_POWER)
    if capacity["start"] is not None and capacity["start"] == capacity["end"]:
        figures["energy_j"] = 0.0
    for seq, tariff in enumerate(database.pieces.read(events.Tariff), 1):
        known = tariff.name in TARIFF_FIGURES and figures["energy_j"] is not None
        if known and covers(tariff, capacity["start"], capacity["end"]):
            total = database.row(_METERED.format(seq=seq))["total"] or 0
            figures[TARIFF_FIGURES[tariff.name]] = total / _JOULES_PER_KWH
    return figures | {"power": sources.pop() if len(sources) == 1 else "mixed"}


def _costs(database: Database, capacity: Row) -> Row:
    if not (capacity["priced"] or database.has("instance_launched")):
        return {"cost": None, "instances": 0, "cost_parts": None}
    parts = database.row(_RENT) | {"commitments": 0.0, "covered": 0.0}
    if database.has("savings_plan"):
        parts |= database.row(_PLANS)
    instances = parts.pop("instances")
    total = sum(amount for name, amount in parts.items() if name != "covered") - parts["covered"]
    return {"cost": total, "instances": instances, "cost_parts": parts}


def _allocation(database: Database) -> Row:
    return {
        name: {
            "requested": round(float(held or 0), 3),
            "allocatable": round(float(total or 0), 3),
            "ratio": _ratio(held, total),
        }
        for name, (held, total) in database.row(_ALLOCATION).items()
    }


def _plan(database: Database, start: float | None, makespan: float | None) -> Row | None:
    """A planner gives its bounds once, for the whole workload, and each batch's makespan from its own time."""
    reports = database.pieces.read(events.PolicyFigures)
    bound, strong = (
        max((each.figures[name] for each in reports if name in each.figures), default=None)
        for name in ("lower_bound", "strong_lower_bound")
    )
    if bound is None or start is None:
        return None
    batches = [each for each in reports if "makespan" in each.figures]
    return {
        "lower_bound_s": bound,
        "ratio": _ratio(makespan, bound),
        "strong_lower_bound_s": strong,
        "strong_ratio": _ratio(makespan, strong),
        "lambda_s": batches[0].figures.get("lambda") if len(batches) == 1 else None,
        "makespan_s": max((each.at - start + each.figures["makespan"] for each in batches), default=None),
    }


def _ratio(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None


def _rounded(value: Any) -> Any:
    """Floats to 14 digits, which drops the noise of binary fractions."""
    if isinstance(value, dict):
        return {name: _rounded(inner) for name, inner in value.items()}
    return float(f"{value:.14g}") if isinstance(value, float) else value
