"""A run's draw beside the limits on it, and the time that it spent over them."""

from contextlib import suppress

from mesowatt.analysis.run import Run
from mesowatt.report.series import Row, Sampler
from mesowatt_core.errors import InputError
from mesowatt_framework.api.registry import build_capper
from mesowatt_framework.cappers.extrema import Extrema, ProgressiveExtrema

MOST_RACKS = 6
HIGH, LOW = "high threshold", "low threshold"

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
# A rack's name is the user's text, so queries know it by its number.
_RACKS = """
SELECT rack, any_value(attribute) AS attribute, row_number() OVER (ORDER BY rack) AS number
FROM budget WHERE rack <> '' GROUP BY rack"""
_BUDGETS = (
    f"SELECT coalesce(number, 0) AS number, t, seconds, watts FROM budgets LEFT JOIN ({_RACKS}) USING (rack)"
)
_RACK_DRAWS = f"""
SELECT number, t, lead(t, 1, t) OVER so_far - t AS seconds, sum(sum(change)) OVER so_far / 1e6 AS watts
FROM (
    SELECT number, unnest([p.t, round(p.t + p.seconds, 6)]) AS t, unnest([1, -1]) * (p.watts * 1e6)::BIGINT AS change
    FROM host_power p JOIN agent_registered a USING (host) JOIN ({_RACKS}) r ON a.attributes[r.attribute] = r.rack
)
GROUP BY number, t WINDOW so_far AS (PARTITION BY number ORDER BY t ROWS UNBOUNDED PRECEDING)"""
_IN_SPAN = """
SELECT greatest(t, s.start) AS t, least(t + seconds, s.end) - greatest(t, s.start) AS seconds, watts
FROM ({source}), span s WHERE number = {number} AND t < s.end AND t + seconds > s.start"""
_CLUSTER_DRAW = "SELECT 0 AS number, * FROM cluster_power"
# Steps that are over the limit, with none under it between them, have the same `stretch`.
_OVER = """
WITH draws AS ({draws}), limits AS ({limits}), edges AS (
    SELECT number, t FROM (SELECT number, t FROM draws UNION SELECT number, t FROM limits) WHERE t > $1 AND t < $2
    UNION SELECT number, $1 FROM limits
), steps AS (
    SELECT e.number, e.t, lead(e.t, 1, $2) OVER (PARTITION BY e.number ORDER BY e.t) - e.t AS seconds,
        l.watts AS level, greatest(0, round(d.watts - l.watts, 3)) AS excess
    FROM edges e
    ASOF JOIN limits l ON l.number = e.number AND e.t >= l.t
    ASOF JOIN draws d ON d.number = e.number AND e.t >= d.t
), stretches AS (
    SELECT number, coalesce(sum(seconds) FILTER (excess > 0), 0) AS seconds, max(excess) AS excess,
        sum(excess * seconds) AS joules, min(level) AS lowest, max(level) AS highest
    FROM (SELECT *, count_if(excess = 0) OVER (PARTITION BY number ORDER BY t) AS stretch FROM steps)
    GROUP BY number, stretch
)
SELECT number, round(sum(seconds), 6) AS over_s, sum(seconds) / ($2 - $1) AS share, round(max(seconds), 6) AS longest_s,
    max(excess) AS excess_watts, sum(joules) AS excess_j, min(lowest) AS lowest, max(highest) AS highest
FROM stretches GROUP BY number ORDER BY over_s DESC, number"""


def cluster_power(sampler: Sampler, start: float, end: float) -> list[Row]:
    """The draw, and any limits on it."""
    run = sampler.run
    if not (rows := sampler.steps("power", "FROM cluster_power", "watts", {"watts": "draw"})):
        return []
    rows += sampler.steps("power", _SUM_OF_CAPS, "watts", {"watts": "sum of caps"})
    if run.summary["budget_watts"]:
        budget = _IN_SPAN.format(source=_BUDGETS, number=0)
        rows += sampler.steps("power", budget, "watts", {"watts": "budget"})
    return rows + [
        {"series": name, "t_s": t, "watts": watts}
        for name, watts in _thresholds(run).items()
        for t in (start, end)
    ]


def rack_power(sampler: Sampler, limits: list[Row]) -> list[Row]:
    """Of the racks that were longest over their budgets."""
    racks = [each for each in limits if each["number"]][:MOST_RACKS]
    return [
        row | {"rack": rack["name"]}
        for rack in sorted(racks, key=lambda each: each["number"])
        for source, series in ((_RACK_DRAWS, rack["name"]), (_BUDGETS, rack["limit"]))
        for row in sampler.steps(
            "racks", _IN_SPAN.format(source=source, number=rack["number"]), "watts", {"watts": series}
        )
    ]


def time_over_limits(run: Run, start: float, end: float) -> list[Row]:
    """A row for the cluster's budget, the high threshold and each rack's budget. It is exact, whatever is drawn."""

    def over(draws: str, limits: str) -> list[Row]:
        return run.query(_OVER.format(draws=draws, limits=limits), [float(start), float(end)])

    rows = []
    if run.summary["budget_watts"]:
        rows += [row | {"limit": "budget"} for row in over(_CLUSTER_DRAW, _BUDGETS)]
    if (high := _thresholds(run).get(HIGH)) is not None:
        level = f"SELECT 0 AS number, 0::DOUBLE AS t, '{high!r}'::DOUBLE AS watts"
        rows += [row | {"limit": HIGH} for row in over(_CLUSTER_DRAW, level)]
    if names := {row["number"]: f"{row['attribute']} {row['rack']}" for row in run.query(_RACKS)}:
        for row in over(_RACK_DRAWS, _BUDGETS):
            rows.append(row | {"name": names[row["number"]], "limit": f"budget of {names[row['number']]}"})
    return rows


def _thresholds(run: Run) -> dict[str, float]:
    levels: dict[str, float] = {}
    for framework in run.query("SELECT capper FROM framework_registered WHERE capper ILIKE '%extrema%'"):
        with suppress(InputError):  # a user's own capper, whose plugin is not loaded
            capper = build_capper(framework["capper"])
            if isinstance(capper, Extrema | ProgressiveExtrema):
                levels |= {HIGH: capper.high, LOW: capper.low}
    return levels
