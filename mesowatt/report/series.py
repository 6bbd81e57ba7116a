"""Turns a run's views into series that are short enough to draw."""

from collections import defaultdict
from typing import Any

from mesowatt.analysis.run import Run
from mesowatt.report.window import Window

Row = dict[str, Any]
Exact = dict[str, tuple[list[float], list[float]]]  # by series: the times of its steps, and their values

MOST_STEPS = 1500
BINS = 500

# A step is cut at the edges of the bins that it crosses, so the work is that of the steps plus the bins.
_BINNED = """
WITH cut AS (
    SELECT *, unnest(range(
        floor((t - $1) / $2)::BIGINT, least(ceil((t + seconds - $1) / $2), {bins})::BIGINT
    )) AS bin, least(t + seconds, $1 + (bin + 1) * $2) - greatest(t, $1 + bin * $2) AS inside
    FROM ({source}) WHERE seconds > 0
)
SELECT $1 + bin * $2 AS t, {figures} FROM cut WHERE inside > 0 GROUP BY bin ORDER BY bin"""
_FIGURES = "sum({0} * inside) / sum(inside) FILTER ({0} IS NOT NULL) AS {0}, min({0}) AS min_{0}, max({0}) AS max_{0}"
_THINNED = """
SELECT * EXCLUDE (bin)
FROM (SELECT *, ceil({bins} * {along} / max({along}) OVER ()) AS bin FROM ({source}))
QUALIFY count(*) OVER () <= {bins}
    OR {along} IN (min({along}) OVER (PARTITION BY bin), max({along}) OVER (PARTITION BY bin))
ORDER BY {along}"""


class Sampler:
    """Reads step functions within a window."""

    def __init__(self, run: Run, window: Window, most_exact: int) -> None:
        self.run, self._window, self._most_exact = run, window, most_exact
        # By chart: the steps of series that are drawn as bins, for a page to zoom into and read values from.
        self.exact: dict[str, Exact] = defaultdict(dict)

    def steps(self, chart: str, source: str, field: str, columns: dict[str, str]) -> list[Row]:
        """A step function with `t` and `seconds`, as rows of `series`, `t_s` and `field`, with a closing row.

        `columns` names the series that each column gives. If there are too many steps, `field` is the mean
        over a bin of time, and `least` and `most` keep its extremes.
        """
        run, source = self.run, self._window.cut(source)
        (extent,) = run.query(
            f"SELECT count(*) AS steps, min(t) AS first, max(t + seconds) AS last FROM ({source})"
        )

        def rows(sql: str, *parameters: float) -> list[Row]:
            found = run.query(sql, parameters)
            found += [last | {"t": extent["last"]} for last in found[-1:] if last["t"] < extent["last"]]
            return _by_series(found, field, columns)

        if extent["steps"] <= MOST_STEPS:
            return rows(f"FROM ({source}) ORDER BY t")
        kept = sum(len(times) for times, _ in self.exact[chart].values())
        if kept + extent["steps"] <= self._most_exact:
            for row in rows(f"FROM ({source}) ORDER BY t"):
                times, values = self.exact[chart].setdefault(row["series"], ([], []))
                value = round(row[field], 6)
                if values[-1:] != [value] or row["t_s"] >= round(extent["last"], 6):
                    times.append(row["t_s"])
                    values.append(value)
        sql = _BINNED.format(source=source, bins=BINS, figures=", ".join(map(_FIGURES.format, columns)))
        return rows(sql, extent["first"], (extent["last"] - extent["first"]) / BINS)


def _by_series(found: list[Row], field: str, columns: dict[str, str]) -> list[Row]:
    """Of the series after the first, those that are always 0 are left out."""
    return [
        {"series": name, "t_s": round(row["t"], 6), field: row[column]}
        | ({"least": row[f"min_{column}"], "most": row[f"max_{column}"]} if f"min_{column}" in row else {})
        for column, name in columns.items()
        if any(row[column] for row in found) or column == next(iter(columns))
        for row in found
        if row[column] is not None
    ]


def thinned(run: Run, source: str, along: str) -> list[Row]:
    """The points of a curve. Of a long one: the first and the last in each bin of the column `along`."""
    return run.query(_THINNED.format(source=source, along=along, bins=BINS))
