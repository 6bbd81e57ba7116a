"""Tables that grow, and step functions, in numpy."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Column = NDArray[Any]


class Table:
    """Add a row by extending `pending` with its numbers, None for NaN. Columns have it after `flush`.

    The columns of `later` are no part of that: they start with the value given, and are assigned to.
    """

    def __init__(self, given: dict[str, str], later: dict[str, tuple[str, float]] | None = None) -> None:
        self.pending: list[float | None] = []
        self._given, self._later, self._size = list(given), later or {}, 0
        kinds = given | {name: kind for name, (kind, _) in self._later.items()}
        self._columns = {name: np.empty(0, kind) for name, kind in kinds.items()}

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, name: str) -> Column:
        return self._columns[name][: self._size]

    def flush(self) -> None:
        rows = np.array(self.pending, float).reshape(-1, len(self._given))
        self.pending.clear()
        self.extend(len(rows), dict(zip(self._given, rows.T, strict=True)))

    def clear(self) -> None:
        self._size = 0

    def extend(self, count: int, values: dict[str, Any]) -> None:
        old, self._size = self._size, self._size + count
        for name, column in self._columns.items():
            if len(column) < self._size:
                self._columns[name] = np.empty(2 * self._size, column.dtype)
                self._columns[name][:old] = column[:old]
            self[name][old:] = values[name] if name in values else self._later[name][1]


class Names(dict[str, int]):
    """Numbers each text as it is first looked up."""

    def __init__(self, *texts: str) -> None:
        super().__init__({text: number for number, text in enumerate(texts)})
        self.texts = list(texts)

    def __missing__(self, text: str) -> int:
        self[text] = number = len(self.texts)
        self.texts.append(text)
        return number


class Steps(NamedTuple):
    """`values[i]` holds from `t[i]`. Before the first there is none."""

    t: Column
    values: Column

    def at(self, times: Any) -> Any:
        places = np.searchsorted(self.t, times, "right") - 1
        return np.where(places < 0, np.nan, self.values[places]) if len(self.t) else places * np.nan

    def extremes(self, edges: Column) -> tuple[Column, Column]:
        """The lowest and the highest value between each two edges."""
        first = np.searchsorted(self.t, edges[:-1], "right")
        stop = np.searchsorted(self.t, edges[1:], "left")
        low, high = self.at(edges[:-1]), self.at(edges[:-1])
        if (changing := stop > first).any():
            bounds = np.column_stack([first, stop])[changing].ravel()
            values = self.values[: bounds[-1]]
            for extreme, pick in ((low, np.fmin), (high, np.fmax)):
                extreme[changing] = pick(extreme[changing], pick.reduceat(values, bounds[:-1])[::2])
        return low, high

    def peak_times(self, edges: Column, highest: Column) -> Column:
        """Between each two edges, when it is first at its highest."""
        first, stop = np.searchsorted(self.t, edges[[0, -1]])
        t = self.t[first:stop]
        bins = np.repeat(np.arange(len(highest)), np.diff(np.searchsorted(t, edges)))
        peaks = np.flatnonzero(self.values[first:stop] == highest[bins])[::-1]
        times = edges[:-1].copy()
        times[bins[peaks]] = t[peaks]
        return times

    def integral(self, start: float, end: float) -> float:
        seconds = np.diff(np.clip(self.t, start, end), append=end)
        return float((seconds * self.values).sum())


def steps_of(times: Any, values: Any) -> Steps:
    return Steps(np.array(times, float), np.array(values, float))


def running_sums(times: Column, *changes: Column) -> Iterator[Steps]:
    """For each column of changes, their sum so far. Those at a time of NaN never happen."""
    order = np.argsort(times, kind="stable")[: np.count_nonzero(~np.isnan(times))]
    times = times[order]
    last = np.flatnonzero(np.diff(times, append=np.inf))
    times = times[last]
    for change in changes:
        yield Steps(times, np.cumsum(change[order])[last])


def whole(amounts: Column, parts: float) -> Column:
    """In whole parts of their unit, so that no error builds up over millions of changes."""
    return np.rint(amounts * parts).astype(np.int64)


def or_else(values: Column, other: Any) -> Column:
    return np.where(np.isnan(values), other, values)
