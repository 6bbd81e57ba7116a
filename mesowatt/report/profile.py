"""All that the charts need of one run. It is small, so that the run's database can be let go."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from mesowatt.analysis.run import Run
from mesowatt.report import hourly, power, schedule
from mesowatt.report.jobs import JobList, Waits, job_list, longest_waits
from mesowatt.report.measured import Comparison, compare_with_measured
from mesowatt.report.origin import Origin, origin_of
from mesowatt.report.schedule import Schedule
from mesowatt.report.series import Exact, Row, Sampler, thinned
from mesowatt.report.window import WHOLE, Window

MOST_KINDS = 16

_RATIOS = {
    "cpus_ratio": "CPUs",
    "mem_ratio": "memory",
    "gpus_touched_ratio": "GPUs touched",
    "gpu_share_ratio": "GPU share",
}
_ASLEEP = """
SELECT t, lead(t, 1, t) OVER (ORDER BY t) - t AS seconds, (sum(sum(change)) OVER (ORDER BY t))::BIGINT AS asleep
FROM (
    SELECT unnest([t, round(t + seconds, 6)]) AS t, unnest([1, -1]) * asleep::INT AS change FROM host_power
)
GROUP BY t"""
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


class Room(NamedTuple):
    """What one run may take of a page's size, and of the time to make it."""

    bars: int
    jobs: int
    steps: int  # that a chart holds beside its bins
    waits: int
    explained_tasks: int  # the largest run whose reasons are derived

    @classmethod
    def among(cls, runs: int) -> "Room":
        waits = 10 if runs <= 2 else 5
        return cls(min(5000, 18_000 // runs), 36_000 // runs, 30_000 // runs, waits, 300_000 // runs)


@dataclass
class Profile:
    summary: dict[str, Any]
    warnings: list[str]
    setup: str  # the policy and the capper
    real_tasks: bool
    start: float  # of the span, within the window
    end: float
    kinds: list[Row]
    hosts: Schedule
    cores: Schedule
    power: list[Row]  # the draw, and any limits on it
    measured: Comparison | None
    switches: list[Row]
    allocation: list[Row]
    queue: list[Row]
    waits: list[Row]
    colocation: list[Row]
    packing: list[Row]
    instances: list[Row]
    spending: list[Row]
    racks: list[Row]
    asleep: list[Row]
    bill: list[Row]  # by hour, as is the next
    electricity: list[Row]
    exact: dict[str, Exact]
    limits: list[Row]
    jobs: JobList
    longest_waits: Waits
    origin: Origin | None
    epoch: float | None  # the Unix time of second 0, if the run has dates
    window: Window


def profile_of(run: Run, room: Room, window: Window = WHOLE) -> Profile:
    summary, sampler = run.summary, Sampler(run, window, room.steps)
    (span,) = run.query('SELECT coalesce(start, 0) AS start, coalesce("end", start, 0) AS "end" FROM span')
    start = max(span["start"], window.start)
    end = max(start, min(span["end"], window.end))
    (started,) = run.query("SELECT fill, if(speed = 1, wall_start, NULL) AS epoch FROM run_started LIMIT 1")
    dated = run.query("SELECT epoch FROM framework_registered WHERE epoch IS NOT NULL ORDER BY seq LIMIT 1")
    pools = {"on_demand_instances": "on demand", "spot_instances": "spot"}
    draw = power.cluster_power(sampler, start, end)
    limits = power.time_over_limits(run, start, end) if draw and end > start else []
    slept = draw and run.query("FROM host_power WHERE asleep LIMIT 1")
    jobs = JobList([], 0) if started["fill"] else job_list(run, window, room.jobs)
    measured = compare_with_measured(run, span["start"], span["end"])
    readings = measured if window.is_whole else compare_with_measured(run, start, end)
    return Profile(
        summary=summary,
        warnings=run.warnings,
        setup=setup_of(run),
        real_tasks=bool(run.query("FROM agent_registered WHERE executor <> 'emulated' LIMIT 1")),
        start=start,
        end=end,
        kinds=run.query(_KINDS),
        hosts=schedule.by_host(run, start, end, room.bars, window),
        cores=schedule.by_core(run, room.bars, window),
        power=draw + (readings.rows if readings else []),
        measured=measured,
        switches=_switches(run, window),
        allocation=sampler.steps("allocation", "FROM allocation", "ratio", _RATIOS),
        queue=sampler.steps("queue", "FROM queue", "count", {"waiting": "waiting", "running": "running"}),
        waits=thinned(run, _WAITS, "share_of_jobs"),
        colocation=run.query(_COLOCATION),
        packing=thinned(run, _PACKING, "arrived") if started["fill"] else [],
        instances=sampler.steps("instances", "FROM spending", "count", pools) if summary["instances"] else [],
        spending=_spending(run, window) if summary["cost"] is not None else [],
        racks=power.rack_power(sampler, limits),
        asleep=sampler.steps("sleep", _ASLEEP, "count", {"asleep": "asleep"}) if slept else [],
        bill=hourly.bill(sampler),
        electricity=hourly.electricity(sampler),
        exact=sampler.exact,
        limits=limits,
        jobs=jobs,
        longest_waits=longest_waits(run, jobs, room.waits, room.explained_tasks),
        origin=origin_of(run),
        epoch=(dated or [started])[0]["epoch"],
        window=window,
    )


def setup_of(run: Run) -> str:
    if run.summary["mode"] == "elektron":
        return "Elektron"
    frameworks = run.query("SELECT policy, capper FROM framework_registered ORDER BY seq")
    parts = [each[key] for key in ("policy", "capper") for each in frameworks if each[key]]
    return ", ".join(dict.fromkeys(parts)) or "no framework"


def _switches(run: Run, window: Window) -> list[Row]:
    """The first is the policy that was in force when the window began."""
    inside = window.holds("t_s", "lead(t_s, 1, 'infinity'::DOUBLE) OVER (ORDER BY t_s)")
    return thinned(run, f"FROM ({_SWITCHES}) QUALIFY {inside}", "t_s")


def _spending(run: Run, window: Window) -> list[Row]:
    if window.is_whole:
        return thinned(run, "SELECT t AS t_s, cost FROM spending", "t_s")
    steps = window.cut("SELECT *, t AS since FROM spending")
    ends = f"SELECT *, unnest([t, round(t + seconds, 6)]) AS t_s FROM ({steps})"
    spent = (
        f"SELECT t_s, max(cost + price_per_hour * (t_s - since) / 3600) AS cost FROM ({ends}) GROUP BY t_s"
    )
    return thinned(run, spent, "t_s")
