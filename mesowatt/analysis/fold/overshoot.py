"""How long a measured draw was above its budget. A modelled one cannot be, which the audit checks."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise

from mesowatt_core import events

Step = tuple[float, float, float]  # from, until, watts


class RackDraws:
    """The draws of the racks that have budgets. They are kept only in a live run."""

    def __init__(self) -> None:
        self.budgets: dict[str, events.BudgetSet] = {}
        self._live = False
        self._measured: set[str] = set()
        self._racks_of: dict[str, str] = {}
        self._last: dict[str, int] = defaultdict(int)  # microwatts, by host
        self._changes: dict[str, dict[float, int]] = defaultdict(lambda: defaultdict(int))

    def on_start(self, started: events.RunStarted) -> None:
        self._live = started.mode == "live"

    def on_budget(self, budget: events.BudgetSet) -> None:
        if self._live and budget.rack:
            self.budgets[budget.rack] = budget

    def on_agent(self, agent: events.AgentRegistered) -> None:
        for rack, budget in self.budgets.items():
            if agent.attributes.get(budget.attribute) == rack:
                self._racks_of[agent.host] = rack
                if agent.power == "measured":
                    self._measured.add(rack)

    def on_power(self, lines: Iterable[events.Power]) -> None:
        for line in lines:
            if rack := self._racks_of.get(line.host):
                microwatts = round(line.watts * 1e6)
                self._changes[rack][line.at] += microwatts - self._last[line.host]
                self._last[line.host] = microwatts

    def overshoots(self, start: float, end: float) -> Iterator[tuple[events.BudgetSet, float]]:
        for rack in sorted(self._measured):
            changes = self._changes[rack]
            times = sorted(changes)
            spans = pairwise(min(max(t, start), end) for t in (*times, end))
            draws = accumulate(map(changes.__getitem__, times))
            steps = ((*span, microwatts / 1e6) for span, microwatts in zip(spans, draws, strict=True))
            yield self.budgets[rack], seconds_over(self.budgets[rack], steps)


def seconds_over(budget: events.BudgetSet, steps: Iterable[Step]) -> float:
    """Once each fall of the budget has had its time to apply."""
    times, values, seconds = budget.times, budget.values, 0.0
    edges = sorted({*times, *(t + budget.within for t in times)})
    for since, until, watts in steps:
        for start, end in pairwise(
            [since, *edges[bisect_right(edges, since) : bisect_left(edges, until)], until]
        ):
            middle = (start + end) / 2
            first = max(0, bisect_right(times, middle - budget.within) - 1)
            seconds += (end - start) * (watts > max(values[first : bisect_right(times, middle)]))
    return seconds
