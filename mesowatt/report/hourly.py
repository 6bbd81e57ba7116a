"""What each hour of a run cost."""

from mesowatt.report.series import Row, Sampler

_BILL = """
SELECT start AS t, 3600 AS seconds, total, round(on_demand_cost - covered_cost, 9) AS on_demand, commitments,
    spot_cost, on_premises_cost
FROM hourly_cost WHERE total IS NOT NULL"""
_PARTS = {
    "total": "total",
    "on_demand": "on demand",
    "commitments": "savings plans",
    "spot_cost": "spot",
    "on_premises_cost": "on premises",
}
# `so_far` is the integral of a joule's price, so a step of the draw costs its watts times the rise in that.
_ELECTRICITY = """
WITH cut AS (
    SELECT *, unnest(range(floor(t / 3600)::BIGINT, ceil((t + seconds) / 3600)::BIGINT)) AS hour FROM cluster_power
), ends AS (
    SELECT hour, unnest([greatest(t, 3600 * hour), least(t + seconds, 3600 * (hour + 1))]) AS t,
        unnest([-watts, watts]) AS watts
    FROM cut
)
SELECT 3600.0::DOUBLE * hour AS t, 3600 AS seconds, round(fsum(watts * (so_far + rate * (e.t - r.t))), 9) AS cost
FROM ends e ASOF JOIN (FROM _rates WHERE figure = 'energy_cost') r ON e.t >= r.t GROUP BY hour"""


def bill(sampler: Sampler) -> list[Row]:
    """After savings plans. Its parts are named if there are several."""
    if sampler.run.summary["cost"] is None:
        return []
    rows = sampler.steps("hourly-cost", _BILL, "cost", _PARTS)
    several = len({row["series"] for row in rows}) > 2
    return [row for row in rows if several or row["series"] == "total"]


def electricity(sampler: Sampler) -> list[Row]:
    summary = sampler.run.summary
    if summary.get("energy_cost") is None or (summary["makespan_s"] or 0) <= 3600:
        return []
    sampler.run._database.rows("FROM _rates LIMIT 0")  # a query builds only the public views by itself
    return sampler.steps("hourly-electricity", _ELECTRICITY, "cost", {"cost": "electricity"})
