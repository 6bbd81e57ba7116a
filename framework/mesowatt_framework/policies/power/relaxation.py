"""A linear programme that shares out the cheap times among jobs, which moving a few at a time does badly.

It pools the hosts' CPUs, averages them over periods and may split a job among starts, so its answer is only a guide.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import highspy
import numpy as np

_MOST_PERIODS = 200
_MOST_STARTS = 120  # of one job
_OVERBOOKING = 1e3  # the price of a CPU too many for a whole plan's span, in the dearest start's cost


class Demand(NamedTuple):
    cpus: int
    for_us: int
    choices: Sequence[tuple[float, int]]  # a cost and a start


class Relaxation:
    """`free` has, for each host, rising times and the CPUs that are free from each."""

    def __init__(self, demands: Sequence[Demand], free: Iterable[tuple[list[int], list[int]]]) -> None:
        self._starts = [_thinned(each.choices) for each in demands]
        self._first = np.cumsum([0, *map(len, self._starts)])
        costs, starts = np.array([pair for some in self._starts for pair in some], float).T
        job = np.repeat(np.arange(len(demands)), np.diff(self._first))
        ends = starts + np.array([each.for_us for each in demands], float)[job]
        common = [time for time, _ in Counter(starts.tolist() + ends.tolist()).most_common(_MOST_PERIODS)]
        edges = self._edges = np.unique([starts.min(), ends.max(), *common])
        self._unit = max(1, *(each.cpus for each in demands))
        self._room = np.zeros(len(edges) - 1)
        for times, cpus in free:
            spans = np.clip(np.array(times, float), edges[0], edges[-1])
            so_far = np.concatenate([[0], np.cumsum(np.diff(spans) * cpus[:-1])])
            self._room += np.diff(np.interp(edges, spans, so_far)) / np.diff(edges) / self._unit
        sizes = np.array([each.cpus for each in demands])[job] / self._unit
        uses = self._cover(starts[:, None], ends[:, None]) * sizes[:, None]
        solver = self._solver = highspy.Highs()  # type: ignore[no-untyped-call]
        solver.setOptionValue("output_flag", False)
        solver.setOptionValue("presolve", "off")
        periods = len(self._room)
        for least, most in [*((-np.inf, room) for room in self._room), *[(1, 1)] * len(demands)]:
            solver.addRow(least, most, 0, [], [])
        scale = np.abs(costs).max() or 1
        # A column for each start: the periods that it uses, and then its job's own row.
        uses = np.column_stack([uses, np.ones(len(job))])
        columns, rows = np.nonzero(uses)
        values, firsts = uses[columns, rows], np.searchsorted(columns, np.arange(len(job)))
        rows[rows == periods] += job
        bounds = np.zeros(len(job)), np.ones(len(job))
        solver.addCols(len(job), costs / scale, *bounds, len(rows), firsts, rows, values)
        for period, share in enumerate(np.diff(edges) / (edges[-1] - edges[0])):
            solver.addCol(_OVERBOOKING * share * periods, 0, np.inf, 1, [period], [-1])
        self._shares: Sequence[float] = ()

    def solve(self) -> None:
        self._solver.run()
        self._shares = self._solver.getSolution().col_value

    def starts(self, number: int) -> list[tuple[float, int]]:
        """Those of that job's choices that the last solution uses, the largest share first."""
        shares = self._shares[self._first[number] : self._first[number + 1]]
        used = [
            (-share, choice)
            for share, choice in zip(shares, self._starts[number], strict=True)
            if share > 0.01
        ]
        return [choice for _, choice in sorted(used)]

    def settle(self, number: int, cpus: int, start_us: int, end_us: int) -> None:
        """The job has been given that time."""
        self._solver.changeRowBounds(len(self._room) + number, 0, 0)
        use = self._cover(np.array(float(start_us)), np.array(float(end_us))) * cpus / self._unit
        self._room -= use
        for period in np.flatnonzero(use):
            self._solver.changeRowBounds(int(period), -np.inf, self._room[period])

    def _cover(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        edges = self._edges
        inside: np.ndarray = np.maximum(0, np.minimum(ends, edges[1:]) - np.maximum(starts, edges[:-1]))
        inside /= np.diff(edges)
        return inside


def _thinned(choices: Sequence[tuple[float, int]]) -> list[tuple[float, int]]:
    by_time = sorted(set(choices), key=lambda choice: choice[1])
    return by_time[:: 1 + len(by_time) // _MOST_STARTS]
