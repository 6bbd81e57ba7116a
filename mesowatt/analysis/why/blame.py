"""The jobs that were in another's way during each stretch of its wait."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from mesowatt.analysis.columns import Column, or_else
from mesowatt.analysis.why.entries import Entry
from mesowatt.analysis.why.history import History, Life
from mesowatt.analysis.why.steps import Stretch
from mesowatt_core import events
from mesowatt_core.resources import Resources

MOST_NAMED = 8


def blockers(history: History, life: Life, stretches: list[Stretch]) -> Iterator[list[str]]:
    """Where the framework named jobs, those stand, unless a limit's holders have since changed."""
    if not stretches:
        return
    holders, parents = _Holders(history, life, stretches), _parents(history, life.entry)
    for start, end, cause in stretches:
        found: list[str] = []
        if cause.code == "dependency":
            found = [name for name, ended in parents if ended > start][:MOST_NAMED]
        elif cause.code == "resources" and not cause.blockers and not cause.detail:
            found = holders.of_room(start, end)
        elif cause.code == "limit" and cause.blockers and (limit := _limit_in(history, life, cause.detail)):
            found = holders.of_limit(limit, start, end)
        yield found or list(cause.blockers)


class _Holders:
    """Ask it in order of time."""

    def __init__(self, history: History, life: Life, stretches: list[Stretch]) -> None:
        self._history, self._life = history, life
        rows, room = history.tasks.rows, history.room
        others = (rows["entry"] != life.entry.index) | (rows["number"] != life.number)
        self._coming = np.flatnonzero(
            others & (rows["launched"] < stretches[-1].end) & ~(rows["released"] <= stretches[0].start)
        )
        self._launches = rows["launched"][self._coming]
        self._present, self._arrived = self._coming[:0], 0
        self._usable = np.zeros(len(history.tasks.agents), bool)
        self._asked: Counter[str] = Counter()
        capacities: dict[str, Resources] = {}
        for _, need, units in life.entry.parts:
            unit = Resources()
            for host, capacity, taken in room.hosts_for(need):
                self._usable[history.tasks.host_numbers[host]] = True
                capacities[host], unit = capacity, taken
            self._asked.update({name: amount * units for name, amount in _by_name(unit).items()})
        self._capacity: Counter[str] = Counter()
        for capacity, count in Counter(capacities.values()).items():
            self._capacity.update({name: amount * count for name, amount in _by_name(capacity).items()})

    def of_room(self, start: float, end: float) -> list[str]:
        """Those that held most of the scarcest thing that it asked for, on the agents that it could use."""
        rows, seconds = self._during(
            start, end, lambda rows: self._usable[self._history.tasks.rows["host"][rows]]
        )
        held = {name: self._amounts(rows, name) * seconds for name in +self._asked if self._capacity[name]}

        def crowding(name: str) -> float:
            return float(held[name].sum() / (end - start) + self._asked[name]) / self._capacity[name]

        scarcest = max((name for name in held if held[name].any()), key=crowding, default=None)
        return self._most(rows, held[scarcest]) if scarcest else []

    def of_limit(self, limit: events.LimitSet, start: float, end: float) -> list[str]:
        history, mine = self._history, self._life.entry

        def counted(rows: Column) -> Column:
            entries, places = np.unique(history.tasks.rows["entry"][rows], return_inverse=True)
            return np.array([_shares(limit, mine, history.by_index[at]) for at in entries], bool)[places]

        rows, seconds = self._during(start, end, counted)
        what = next(iter(limit.most))
        if what == "jobs":
            return self._most(rows, seconds * (history.tasks.rows["first"][rows] == rows))
        return self._most(rows, seconds if what == "nodes" else seconds * self._amounts(rows, what))

    def _during(self, start: float, end: float, chosen: Callable[[Column], Column]) -> tuple[Column, Column]:
        """The tasks that held something then, and for how long."""
        table, arrived = self._history.tasks.rows, int(np.searchsorted(self._launches, end))
        rows = np.append(self._present, self._coming[self._arrived : arrived])
        self._present, self._arrived = rows[~(table["released"][rows] <= start)], arrived
        rows = self._present[chosen(self._present)]
        return rows, np.fmin(table["released"][rows], end) - np.maximum(table["launched"][rows], start)

    def _amounts(self, rows: Column, name: str) -> Column:
        kinds, places = np.unique(self._history.tasks.rows["amounts"][rows], return_inverse=True)
        return np.array([_by_name(self._history.room.amounts[at]).get(name, 0) for at in kinds], float)[
            places
        ]

    def _most(self, rows: Column, weights: Column) -> list[str]:
        attempts, places = np.unique(self._history.tasks.rows["first"][rows], return_inverse=True)
        sums = np.bincount(places, weights).round(6)
        most = [at for at in np.argsort(-sums, kind="stable")[:MOST_NAMED] if sums[at] > 0]
        return [*dict.fromkeys(self._history.name_of(attempts[at], self._life.framework) for at in most)]


def _by_name(held: Resources) -> dict[str, int]:
    return {
        "cpus": held.cpus,
        "mem": held.mem,
        "watts": held.watts,
        "gpus": sum(held.gpus),
        **dict(held.other),
    }


def _limit_in(history: History, life: Life, detail: str) -> events.LimitSet | None:
    """A reason gives a limit's name in brackets, or else is that name, less what it counts."""
    named = [
        limit
        for limit in history.limits
        if limit.framework == life.framework
        and _shares(limit, life.entry, life.entry)
        and (
            detail == limit.name
            or f"({limit.name})" in detail
            or f"({limit.name} for " in detail
            or limit.name.startswith(f"{detail} (")
        )
    ]
    return named[0] if len(named) == 1 else None


def _shares(limit: events.LimitSet, mine: Entry, other: Entry) -> bool:
    """Whether the other's jobs count against the same allowance."""
    owner = other.owner
    wanted = ((limit.users, [owner.user]), (limit.accounts, [owner.account]), (limit.qos_names, [owner.qos]))
    return (
        other.request.framework == limit.framework
        and all(
            not names or set(names) & set(own)
            for names, own in (*wanted, (limit.partitions, other.request.partitions))
        )
        and (not limit.per or getattr(owner, limit.per) == getattr(mine.owner, limit.per))
    )


def _parents(history: History, entry: Entry) -> list[tuple[str, float]]:
    """Each with its end, the last first. A group waits for the parents of all its members."""
    names = [*dict.fromkeys(name for member in entry.request.members or [entry] for name in member.after)]
    if not names:
        return []
    rows, ends = history.tasks.rows, np.full(len(history.by_index), np.nan)
    np.fmax.at(ends, rows["entry"], or_else(rows["end"], np.inf))
    ends = or_else(ends, np.inf)
    parents = ((name, history.entry_named(entry.request.framework, name)) for name in names)
    found = [
        (name, float(ends[each.index]) if each and not each.waiting else np.inf) for name, each in parents
    ]
    return sorted(found, key=lambda each: (-each[1], each[0]))
