"""Draw, caps and budgets as step functions. The rules are those of analysis/sql/power.sql."""

import re
from functools import cached_property

import numpy as np

from mesowatt.analysis.columns import Column, Steps, running_sums, steps_of, whole
from mesowatt.explorer.hosts import ASLEEP, Hosts

_THRESHOLD = re.compile(r"\b(high|low)=(\d+\.?\d*)(?=,|$)")


class Power:
    """As of `now`. A scope is "" for the cluster, ATTRIBUTE=VALUE for a rack, or host:NAME."""

    def __init__(self, hosts: Hosts, now: float) -> None:
        self._hosts = hosts
        agents, lines = hosts.agents, hosts.power
        self.host, self.t = lines["host"], lines["at"]
        self._next = _next_of(self.host, len(agents))
        left = np.minimum(agents["left"], now)
        self.until = np.maximum(
            self.t, np.minimum(np.where(self._next < 0, np.inf, self.t[self._next]), left[self.host])
        )
        self.final = (self._next < 0) & agents["stayed"][self.host]
        self.watts = lines["watts"]
        if (guessed := lines["lost"] & (self.watts == 0) & ~lines["asleep"]).any():
            self.watts = np.where(guessed, agents["idle"][self.host], self.watts)
        self._counts = (self.until > self.t) | self.final
        silent = np.bincount(self.host[self._counts], minlength=len(agents)) == 0
        self.unmetered = agents["unknown"] | (silent & (left > agents["joined"]))
        self._scoped: dict[str, dict[str, Steps]] = {}

    def series(self, scope: str = "") -> dict[str, Steps]:
        """The draw, unless some agent's is unknown, and each limit that there is."""
        if scope not in self._scoped:
            members = self.members(scope)
            found = {"draw": self._draw(members), "caps": self._caps(members), **self._limits(scope)}
            kept = {"": self._scoped[""]} if "" in self._scoped else {}
            self._scoped = kept | {scope: {name: each for name, each in found.items() if each is not None}}
        return self._scoped[scope]

    def members(self, scope: str) -> Column:
        lines = self._hosts.lines
        if scope.startswith("host:"):
            return np.array([line.host == scope.removeprefix("host:") for line in lines], bool)
        attribute, _, value = scope.partition("=")
        return np.array([not scope or line.attributes.get(attribute) == value for line in lines], bool)

    def at(self, t: float) -> tuple[Column, Column, Column]:
        """Each agent's watts, whether it sleeps, and its cap as a share. Watts that nobody knows are NaN."""
        hosts, count = self._hosts, len(self._hosts.agents)
        rows = np.flatnonzero((self.t <= t) & ((self.until > t) | self.final))
        watts, asleep, share = np.zeros(count), np.zeros(count, bool), np.ones(count)
        watts[self.host[rows]], asleep[self.host[rows]] = self.watts[rows], hosts.power["asleep"][rows]
        watts[self.unmetered] = np.nan
        applied = hosts.caps["at"] <= t
        share[hosts.caps["host"][applied]] = hosts.caps["share"][applied]
        return watts, asleep, share

    @cached_property
    def bands(self) -> dict[str, Column]:
        """Those of `Hosts`, and the times of sleep."""
        rows = np.flatnonzero(self._hosts.power["asleep"] & self._counts)
        sleep = {"host": self.host[rows], "kind": np.full(len(rows), ASLEEP), "start": self.t[rows]}
        sleep["end"] = np.where(self.final[rows], np.inf, self.until[rows])
        return {name: np.concatenate([values, self._hosts.bands[name]]) for name, values in sleep.items()}

    def _draw(self, members: Column) -> Steps | None:
        if not members.any() or (self.unmetered & members).any():
            return None
        counts = self._counts & members[self.host]
        rise = whole(self.watts, 1e6) * counts
        # Nearly every step ends where its agent's next begins, and one change then does for both.
        joins = counts & (self._next >= 0) & (self.t[self._next] == self.until)
        apart = counts & ~joins & ~self.final
        fall = -rise[apart]
        rise[self._next[joins]] -= rise[joins]
        mine = slice(None) if members.all() else members[self.host]
        times = np.concatenate([[0], self.t[mine], self.until[apart]])
        [draw] = running_sums(times, np.concatenate([[0], rise[mine], fall]))
        return Steps(draw.t, draw.values / 1e6)

    def _caps(self, members: Column) -> Steps | None:
        """Their sum, in which an agent without one counts with its peak."""
        agents, caps = self._hosts.agents, self._hosts.caps
        if not members[caps["host"]].any() or np.isnan(agents["watts"][members]).any():
            return None
        gone = np.flatnonzero(~agents["stayed"])
        host = np.concatenate([np.arange(len(agents)), caps["host"], gone])
        t = np.concatenate([agents["joined"], caps["at"], agents["left"][gone]])
        watts = np.concatenate([agents["idle"] + agents["watts"], caps["watts"], np.zeros(len(gone))])
        order = np.lexsort((t, host))
        order = order[members[host[order]]]
        level, first = whole(watts[order], 1e6), np.diff(host[order], prepend=-1) != 0
        [total] = running_sums(t[order], np.where(first, level, np.diff(level, prepend=0)))
        return Steps(total.t, total.values / 1e6)

    def _limits(self, scope: str) -> dict[str, Steps]:
        hosts, limits = self._hosts, {}
        if budget := hosts.budgets.get(scope):
            limits["budget"] = steps_of(budget.times, budget.values)
        elif not (scope or hosts.budgets) and hosts.started and hosts.started.budget_watts is not None:
            limits["budget"] = steps_of([0], [hosts.started.budget_watts])
        for framework in hosts.frameworks.values():
            if not scope and "extrema" in framework.capper.lower():
                limits |= {
                    name: steps_of([0], [watts]) for name, watts in _THRESHOLD.findall(framework.capper)
                }
        return limits


def _next_of(host: Column, agents: int) -> Column:
    """For each row, the next of the same agent, or -1."""
    order = np.argsort(host.astype(np.uint16) if agents < 2**16 else host, kind="stable")  # a radix sort
    following = np.full(len(host), -1, np.int32)
    following[order[:-1]] = order[1:]
    sizes = np.bincount(host)
    following[order[np.cumsum(sizes)[sizes > 0] - 1]] = -1
    return following
