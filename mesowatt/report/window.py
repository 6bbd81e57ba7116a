"""The part of a run's time that a report shows."""

import math
from typing import NamedTuple

from mesowatt_core.errors import InputError


class Window(NamedTuple):
    start: float = -math.inf
    end: float = math.inf

    @classmethod
    def parse(cls, text: str | None) -> "Window":
        if text is None:
            return cls()
        from mesowatt.formats.reshape import bounds

        start, end = bounds("--window", text, "FROM:TO in seconds, such as 0:86400")
        window = cls(-math.inf if start is None else start, math.inf if end is None else end)
        if window.end <= max(0, window.start):
            raise InputError(f"--window {text}: it must end after it begins")
        return window

    @property
    def is_whole(self) -> bool:
        return self == Window()

    def __str__(self) -> str:
        end = f"{self.end:,.15g} s" if self.end < math.inf else "the end"
        return f"{max(0, self.start):,.15g} s to {end}"

    def holds(self, first: str, last: str) -> str:
        """In SQL: whether any of the time between these two expressions lies inside."""
        start, end = self._sql()
        return f"({first} < {end} AND ({last} > {start} OR {first} >= {start}))"

    def cut(self, source: str) -> str:
        """The part of a step function, with `t` and `seconds`, that lies inside."""
        if self.is_whole:
            return source
        start, end = self._sql()
        return (
            f"SELECT * REPLACE (greatest(t, {start}) AS t, "
            f"least(t + seconds, {end}) - greatest(t, {start}) AS seconds) "
            f"FROM ({source}) WHERE {self.holds('t', 't + seconds')}"
        )

    def _sql(self) -> list[str]:
        return [f"'{edge!r}'::DOUBLE" for edge in self]


WHOLE = Window()
