"""The audit of budgets: the modelled draw of the cluster, and of each rack, against its budget at each time."""

from bisect import bisect_right
from collections import defaultdict
from itertools import pairwise
from math import inf

from mesowatt.analysis.audit.invariants import Broken, Invariant, thousandths
from mesowatt_core import events

_DEEPEST_THROTTLE = 16
_AT_THE_START_S = 5.0  # for agents to fall asleep, where a constant budget is under their idle draw


class BudgetAudit:
    """A lowered budget has `within` seconds to apply.

    Agents that cannot be reached must be at their deepest caps by then. Only what is left over after that, which
    takes sleep or pre-emption, may wait until they or the master are back.
    An absence that begins later excuses nothing.
    """

    EVENTS = frozenset(
        {events.BudgetSet, events.AgentDisconnected, events.AgentReturned, events.MasterRestarted}
    )

    def __init__(self, budget_watts: float, slack: float) -> None:
        self._slack = slack
        self._budgets = {"": events.BudgetSet(0, (0,), (budget_watts,), _AT_THE_START_S)}  # by rack
        self._attribute = ""
        self._racks_of: dict[str, list[str]] = {}
        self._idle: dict[str, int] = defaultdict(int)
        self._last: dict[
            str, tuple[int, int]
        ] = {}  # each agent's draw, and the least that caps could make it
        self._changes: dict[str, dict[float, list[int]]] = defaultdict(dict)  # in those two, and the line
        self._absences: dict[str, list[list[float]]] = defaultdict(list)  # of each agent: from, until

    def see(self, event: events.Event, before: float) -> None:
        """`before` is the time of the last line about power."""
        if isinstance(event, events.BudgetSet):
            rising = all(earlier < later for earlier, later in pairwise(event.times))
            if not (rising and event.times[:1] == (0,) and len(event.times) == len(event.values)):
                raise Broken(Invariant.BUDGET, "its times do not rise from 0, one for each value")
            self._budgets[event.rack] = event
            self._attribute = event.attribute or self._attribute
        elif isinstance(event, events.AgentDisconnected):
            self._leave(event.host, event.t - event.silent)
        elif isinstance(event, events.AgentReturned):
            for absence in self._absences[event.host][-1:]:
                absence[1] = event.t
        elif isinstance(event, events.MasterRestarted):
            for host in self._racks_of:
                self._leave(host, before)

    def _leave(self, host: str, t: float) -> None:
        if not (absences := self._absences[host]) or absences[-1][1] < inf:
            absences.append([t, inf])

    def on_agent(self, agent: events.AgentRegistered) -> None:
        rack = agent.attributes.get(self._attribute, "")
        self._racks_of[agent.host] = ["", rack] if rack and rack in self._budgets else [""]
        for each in self._racks_of[agent.host]:
            self._idle[each] += thousandths(agent.idle_watts)

    def on_power(self, power: events.Power, agent: events.AgentRegistered, line: int) -> None:
        draw = 0 if power.lost else thousandths(power.watts)
        least = min(draw, thousandths(agent.idle_watts) - (-thousandths(power.demand) // _DEEPEST_THROTTLE))
        (last_draw, last_least), self._last[power.host] = self._last.get(power.host, (0, 0)), (draw, least)
        for rack in self._racks_of[power.host]:
            change = self._changes[rack].setdefault(power.at, [0, 0, 0])
            change[:] = change[0] + draw - last_draw, change[1] + least - last_least, line

    def finish(self, end: float) -> None:
        """Lines of different agents are not in order of `at`, so budgets are judged last."""
        for rack, budget in self._budgets.items():
            self._judge(budget, self._changes[rack], end)

    def _judge(self, budget: events.BudgetSet, changes: dict[float, list[int]], end: float) -> None:
        levels = list(map(thousandths, budget.values))
        befores = [self._idle[budget.rack], *levels]
        falls = [t for t, level, before in zip(budget.times, levels, befores, strict=False) if level < before]
        hosts = [host for host, racks in self._racks_of.items() if budget.rack in racks]
        away = _merged(sorted(each for host in hosts for each in self._absences[host]), budget.within)
        draw = least = line = 0
        over_since, deepest = None, 0
        for at, until in pairwise([*sorted({*changes, *(t for t in budget.times if t <= end)}), inf]):
            more, more_least, line = changes.get(at, (0, 0, line))
            draw, least = draw + more, least + more_least
            step = max(0, bisect_right(budget.times, at) - 1)
            if draw <= levels[step]:
                over_since, deepest = None, 0
                continue
            # Tasks may end while nobody can cut the caps further, and leave their watts to the rest.
            deepest = max(deepest, least)
            over_since = at if over_since is None else over_since
            allowed_until = over_since
            if falls and falls[0] <= at:
                fall = falls[bisect_right(falls, at) - 1]
                allowed_until = max(over_since, fall + budget.within)
                if draw <= deepest and (begun := bisect_right(away, [allowed_until + self._slack, inf])):
                    allowed_until = max(allowed_until, away[begun - 1][1])
                if until > end and max(at, end) <= allowed_until and allowed_until > over_since:
                    break  # the run ended first
                # While an earlier, higher budget was being kept, it still is.
                if draw > deepest and draw > self._highest(budget, befores, at) and fall < at:
                    allowed_until = over_since
            if until - allowed_until > self._slack:
                whose = f"{budget.attribute} {budget.rack}" if budget.rack else "the cluster"
                detail = f"{whose} draws {draw / 1000:.12g} W at {at}, over {budget.values[step]:.12g} W"
                raise Broken(Invariant.BUDGET, detail, line)

    def _highest(self, budget: events.BudgetSet, befores: list[int], at: float) -> int:
        """Of the budgets that held in the last `within` seconds."""
        first = bisect_right(budget.times, at - budget.within - self._slack)
        return max(befores[first : bisect_right(budget.times, at) + 1])


def _merged(absences: list[list[float]], within: float) -> list[list[float]]:
    """The spans in which some agent was away, or had been back for less than `within`."""
    spans: list[list[float]] = []
    for since, until in absences:
        if spans and since <= spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], until + within)
        else:
            spans.append([since, until + within])
    return spans
