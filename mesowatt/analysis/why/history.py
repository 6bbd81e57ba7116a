"""What a trace says of its jobs, kept up to date as it grows. No question needs a second pass, or SQL."""

from collections.abc import Iterator
from contextlib import closing
from math import inf, isnan
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mesowatt.analysis.columns import Column
from mesowatt.analysis.tail import Tail
from mesowatt.analysis.trace import Trace
from mesowatt.analysis.why.causes import Causes
from mesowatt.analysis.why.entries import Entry
from mesowatt_core.errors import InputError

_ALL_BUT_OFFERS = "acfijlmprt"


class Attempt(NamedTuple):
    number: int
    first: int  # row
    launched: float
    start: float | None
    end: float | None  # of its last task, once all have ended
    given_up: Any  # its `attempt_ended` line, if it has one

    @property
    def stop(self) -> float:
        """When one that was given up ceased to run."""
        t: float = self.given_up.t
        return t if self.end is None else min(self.end, t)


class Life(NamedTuple):
    """The times from which a job's wait is cut into stretches. `state` and `wait` are those of the view `jobs`."""

    entry: Entry
    number: int  # 0 unless the entry is numbered
    job: str
    state: str
    reason: str
    start: float | None
    until: float  # when it last started, or else when it left the queue or the trace stops
    wait: float | None
    attempts: list[Attempt]

    @property
    def framework(self) -> str:
        return self.entry.request.framework


class History(Causes):
    def __init__(self, source: Path, only: str | None = None, every_job: bool = False) -> None:
        """With `only`, a job's name, reading stops once that one is over. Sums over a run need `every_job`."""
        if source.is_dir():
            raise InputError(f"{source}: Elektron's logs record no resources, so cannot say why a job waited")
        Trace(source)
        super().__init__(every_job)
        self.source = source
        self.now = 0.0
        self.whole = False  # it has been read to its end
        self._job = only
        self._tail = Tail(source, _ALL_BUT_OFFERS)

    def read(self, until: float = inf) -> "History":
        """Takes in what the trace has gained. Raises `Replaced` if it is another file by now."""
        try:
            while (lines := self._tail.read()) is not None:
                self.feed(lines if self._tail.t <= until else [line for line in lines if line.t <= until])
                self.now = min(until, self._tail.t)
                if self._tail.t > until or (self._tail.behind and self._is_over()):
                    return self
        except (LookupError, ValueError, OverflowError) as error:
            raise InputError(
                f"{self.source}: its lines contradict each other ({error}); try `mesowatt check`"
            ) from None
        self.whole = True
        return self

    def close(self) -> None:
        self._tail.close()

    def _is_over(self) -> bool:
        """Another framework may yet submit a job of the same name, which would make that ambiguous."""
        if not self._job or len(self.frameworks) != 1 or not (found := self.named(self._job)):
            return False
        life = self.life(*found[0])
        ends = [attempt.end for attempt in life.attempts]
        return life.state not in ("waiting", "running") and None not in ends

    def named(self, job: str, framework: str | None = None) -> list[tuple[Entry, int]]:
        """`job` is a job's name or FRAMEWORK/NAME."""
        names = [(each, job) for each in self.frameworks if framework in (None, each)]
        prefixed = [(each, job[len(each) + 1 :]) for each in self.frameworks if job.startswith(f"{each}/")]
        for keys in (names, prefixed):
            if found := [each for key in keys if (each := self.job_of(*key))]:
                return found
        return []

    def rows_of(self, entry: Entry, number: int) -> Column:
        rows = np.flatnonzero(self.tasks.rows["entry"] == entry.index)
        return rows.compress(self.tasks.rows["number"][rows] == number)

    def name_of(self, row: int, seen_from: str | None = None) -> str:
        """The job of a task. Another framework's is FRAMEWORK/NAME."""
        entry = self.by_index[self.tasks.rows["entry"][row]]
        name = entry.job(int(self.tasks.rows["number"][row]))
        return name if seen_from in (None, entry.request.framework) else f"{entry.request.framework}/{name}"

    def life(self, entry: Entry, number: int) -> Life:
        return self._life(entry, number, [facts[2:] for facts in self._attempts(self.rows_of(entry, number))])

    def lives(self) -> Iterator[Life]:
        """Of every job, by entry."""
        rows = self.tasks.rows
        attempts = self._attempts(np.lexsort((-rows["number"], rows["entry"])))
        following = next(attempts, None)
        for entry in self.by_index:
            for number in range(entry.count, 0, -1) if entry.numbered else (0,):
                own = []
                while following and following[0] == entry.index and following[1] == number:
                    own.append(following[2:])
                    following = next(attempts, None)
                yield self._life(entry, number, own)

    def _attempts(self, chosen: Column) -> Iterator[tuple[Any, ...]]:
        """Of these rows, in which the tasks of each attempt are together."""
        rows = self.tasks.rows
        if len(begins := np.flatnonzero(np.diff(rows["first"][chosen], prepend=-1))):
            starts = np.fmin.reduceat(rows["start"][chosen], begins)
            ends = np.maximum.reduceat(rows["end"][chosen], begins)
            for at in range(0, len(begins), 4096):
                some = slice(at, at + 4096)
                names = ("entry", "number", "attempt", "first", "launched", "finished")
                columns = (*(rows[name][chosen[begins[some]]] for name in names), starts[some], ends[some])
                yield from zip(*(column.tolist() for column in columns), strict=True)

    def _life(self, entry: Entry, number: int, facts: list[tuple[Any, ...]]) -> Life:
        framework, job = entry.request.framework, entry.job(number)
        attempts = [
            Attempt(n, first, launched, _known(start), _known(end), self.given_up.get((framework, job, n)))
            for n, first, launched, _, start, end in facts
        ]
        failed = self.failed.get((framework, job))
        last = attempts[-1] if attempts else None
        if last and (last.number != failed.attempt if failed else last.given_up):
            last = None
        start = last.start if last else None
        state, reason, left = "waiting" if start is None else "running", "", self.now
        if failed:
            state, reason, left = failed.state, failed.reason, failed.t
        elif facts and facts[-1][3]:
            state = "finished"
        elif start is None and (unplaced := self.unplaced_line(entry, number)):
            state, reason, left = "unplaced", unplaced.reason, unplaced.t
        until, wait = left if start is None else start, None
        if (
            entry.ready is not None
            and (start is not None or state == "waiting")
            and framework not in self.of_mesos
        ):
            lost = [
                max(0, a.stop - a.start)
                for a in attempts
                if a is not last and a.given_up and a.start is not None
            ]
            wait = round(until - entry.ready - sum(lost), 6)
        return Life(entry, number, job, state, reason, start, until, wait, attempts)


def read_history(
    source: Path, only: str | None = None, until: float = inf, every_job: bool = False
) -> History:
    """For a caller that will not follow the trace."""
    with closing(History(source, only, every_job)) as history:
        return history.read(until)


def _known(value: float) -> float | None:
    return None if isnan(value) else value
