"""All that the charts need of one run. It is small, so that the run's database can be let go."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mesowatt.analysis.run import Run
from mesowatt.report import schedule
from mesowatt.report.measured import Comparison, compare_with_measured
from mesowatt.report.schedule import Schedule
from mesowatt.report.series import Row, steps, thinned
from mesowatt_core.errors import InputError
from mesowatt_framework.api.registry import build_capper
from mesowatt_framework.cappers.extrema import Extrema, ProgressiveExtrema

MOST_KINDS = 16

_RATIOS = {
    "cpus_ratio": "CPUs",
    "mem_ratio": "memory",
    "gpus_touched_ratio": "GPUs touched",
    "gpu_share_ratio": "GPU share",
}
# An agent that no capper has touched counts at its peak.
_SUM_OF_CAPS = """
WITH limits AS (
    SELECT host, joined AS t, 0 AS step, idle_watts + watts AS watts FROM agents
    UNION ALL SELECT host, "at", seq, watts FROM cap
    UNION ALL SELECT host, "left", 1e18, 0 FROM agents WHERE NOT stayed
), changes AS (
    SELECT t, watts - lag(watts, 1, 0) OVER (PARTITION BY host ORDER BY t, step) AS change FROM limits
)
SELECT t, greatest(0, lead(t, 1, (SELECT "end" FROM span)) OVER (ORDER BY t) - t) AS seconds,
    round(sum(sum(change)) OVER (ORDER BY t), 3) AS watts
FROM changes
WHERE EXISTS (FROM cap) AND NOT EXISTS (FROM agents WHERE watts IS NULL) GROUP BY t"""
_BUDGET = """
SELECT greatest(t, s.start) AS t, least(t + seconds, s.end) - greatest(t, s.start) AS seconds, watts
FROM budgets, span s WHERE rack = '' AND t < s.end AND t + seconds > s.start"""
_SWITCHES = """
SELECT "at" AS t_s, arg_max(policy, seq) AS policy
FROM (FROM policy_switched QUALIFY policy IS DISTINCT FROM lag(policy) OVER (ORDER BY seq)) GROUP BY t_s"""
_WAITS = """
SELECT wait AS wait_s, sum(sum(jobs)) OVER (ORDER BY wait) / sum(sum(jobs)) OVER () AS share_of_jobs
FROM waits GROUP BY wait"""
_KINDS = """
SELECT kind, jobs, mean_run_s
FROM (SELECT kind, sum(count) AS jobs, min(seq) AS seq FROM entries GROUP BY kind)
LEFT JOIN (SELECT kind, avg("end" - start) AS mean_run_s FROM job_runs WHERE state = 'finished' GROUP BY kind)
    USING (kind)
ORDER BY seq"""
_COLOCATION = f"""
WITH both_ways AS (
    FROM kind_colocation UNION SELECT other_kind, kind, seconds FROM kind_colocation
), chief AS (
    SELECT kind FROM both_ways WHERE kind IS NOT NULL
    GROUP BY kind ORDER BY sum(seconds) DESC, kind LIMIT {MOST_KINDS}
)
FROM both_ways WHERE kind IN (FROM chief) AND other_kind IN (FROM chief) ORDER BY kind, other_kind"""
_PACKING = """
SELECT arrived, arg_max(COLUMNS(['allocated', 'frag_of_capacity', 'watts']), t) FROM packing GROUP BY arrived"""


@dataclass
class Profile:
    summary: dict[str, Any]
    warnings: list[str]
    setup: str  # the policy and the capper
    real_tasks: bool
    start: float
    end: float
    kinds: list[Row]
    hosts: Schedule
    cores: Schedule
    power: list[Row]  # the draw, and any limits on it
    switches: list[Row]
    allocation: list[Row]
    queue: list[Row]
    waits: list[Row]
    colocation: list[Row]
    packing: list[Row]
    instances: list[Row]
    spending: list[Row]
    measured: Comparison | None


def profile_of(run: Run, most_bars: int) -> Profile:
    summary = run.summary
    (span,) = run.query('SELECT coalesce(start, 0) AS start, coalesce("end", start, 0) AS "end" FROM span')
    (filled,) = run.query("SELECT fill FROM run_started LIMIT 1")
    pools = {"on_demand_instances": "on demand", "spot_instances": "spot"}
    spent = "SELECT t AS t_s, cost FROM spending"
    measured = compare_with_measured(run, span["start"], span["end"])
    return Profile(
        summary=summary,
        warnings=run.warnings,
        setup=setup_of(run),
        real_tasks=bool(run.query("FROM agent_registered WHERE executor <> 'emulated' LIMIT 1")),
        start=span["start"],
        end=span["end"],
        kinds=run.query(_KINDS),
        hosts=schedule.by_host(run, span["start"], span["end"], most_bars),
        cores=schedule.by_core(run, most_bars),
        power=_power(run, span) + (measured.rows if measured else []),
        measured=measured,
        switches=thinned(run, _SWITCHES, "t_s"),
        allocation=steps(run, "FROM allocation", "ratio", _RATIOS),
        queue=steps(run, "FROM queue", "count", {"waiting": "waiting", "running": "running"}),
        waits=thinned(run, _WAITS, "share_of_jobs"),
        colocation=run.query(_COLOCATION),
        packing=thinned(run, _PACKING, "arrived") if filled["fill"] else [],
        instances=steps(run, "FROM spending", "count", pools) if summary["instances"] else [],
        spending=thinned(run, spent, "t_s") if summary["cost"] is not None else [],
    )


def setup_of(run: Run) -> str:
    if run.summary["mode"] == "elektron":
        return "Elektron"
    frameworks = run.query("SELECT policy, capper FROM framework_registered ORDER BY seq")
    parts = [each[key] for key in ("policy", "capper") for each in frameworks if each[key]]
    return ", ".join(dict.fromkeys(parts)) or "no framework"


def _power(run: Run, span: Row) -> list[Row]:
    draw = steps(run, "FROM cluster_power", "watts", {"watts": "draw"})
    if not draw:
        return []
    budget = steps(run, _BUDGET, "watts", {"watts": "budget"}) if run.summary["budget_watts"] else []
    levels: dict[str, float] = {}
    for framework in run.query("SELECT capper FROM framework_registered WHERE capper ILIKE '%extrema%'"):
        with suppress(InputError):  # a user's own capper, whose plugin is not loaded
            capper = build_capper(framework["capper"])
            if isinstance(capper, Extrema | ProgressiveExtrema):
                levels |= {"high threshold": capper.high, "low threshold": capper.low}
    rules = [
        {"series": name, "t_s": span[edge], "watts": watts}
        for name, watts in levels.items()
        for edge in ("start", "end")
    ]
    return draw + steps(run, _SUM_OF_CAPS, "watts", {"watts": "sum of caps"}) + budget + rules
