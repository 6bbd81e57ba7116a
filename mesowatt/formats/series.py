"""A time series: its columns of numbers, the rows of one region, and its values in order of time."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

from mesowatt.formats import cells, zones
from mesowatt.formats import values as v
from mesowatt.formats.files import Source
from mesowatt.formats.publishers import layout_of
from mesowatt.formats.series_table import series_table, words
from mesowatt.formats.series_times import SAMPLE_ROWS, Times
from mesowatt.formats.table import ABSENT, Row, plain

_NAMES = re.compile(r"\b(id|ptid|code|zone|area|region|node|name|country|location|point|sequence|type)\b")
# One zone for each hour of the night that clocks commonly skip.
_CHANGING_ZONES = ("Europe/London", "Europe/Paris", "Europe/Athens", "America/New_York", "Australia/Sydney")


class Points(NamedTuple):
    times: list[float]
    values: list[float]
    end: float  # of the last value; infinite if nothing tells
    gaps: int  # rows that have no value


class _Reading(NamedTuple):
    times: tuple[float, ...]
    value: float | None
    line: int


class Series:
    """`option` is the one that chooses a column or a region."""

    def __init__(self, source: Source, option: str) -> None:
        self.source, self.option = source, option
        self.table = series_table(source)
        self.layout = layout_of(self.table.header.titles)
        self.times = Times(self.table, self.layout)
        self.others = [title for title in self.table.columns if title not in self.times.columns]
        self._chosen: dict[str, str] = {}
        self._skipped = {
            title: re.compile(cell)
            for name, cell in self.layout.skipped
            for title in self.others
            if plain(title) == name
        }
        self.numeric = self._numeric_columns()

    def _numeric_columns(self) -> list[str]:
        found, words_seen, undecided = set(), Counter[str](), self.others
        for row in self.table:
            for title in undecided:
                if (cell := row.text(title)).casefold() in ABSENT:
                    continue
                if cells.readings(cells.without_currency(cell)):
                    found.add(title)
                words_seen[title] += 1
            undecided = [
                title for title in undecided if title not in found and words_seen[title] < SAMPLE_ROWS
            ]
            if not undecided:
                break
        return [title for title in self.others if title in found]

    def keep(self, name: str) -> bool:
        """Keeps only the rows of a region, node or the like, if a column has that name."""
        labels = [title for title in self.others if title not in self.numeric or _NAMES.search(words(title))]
        wanted = plain(name)
        for row in self.table if labels and wanted else ():
            for title in labels:
                if wanted in (plain(row.text(title)), plain(row.text(title).rpartition("|")[2])):
                    if title in self._skipped:  # the user's choice replaces the usual one
                        self._skipped = {}
                    self._chosen[title] = plain(row.text(title))
                    return True
        return False

    def rows(self) -> Iterator[Row]:
        for row in self.table:
            is_note = not any(row.cells[1:]) and not re.search(r"^\d", row.cells[0])
            skipped = any(cell.fullmatch(plain(row.text(title))) for title, cell in self._skipped.items())
            chosen = all(plain(row.text(title)) == name for title, name in self._chosen.items())
            if chosen and not skipped and not is_note:
                yield row

    def points(self, column: str, check: Callable[[float], None]) -> Points:
        readings = list(self._readings(column, check))
        points: dict[float, tuple[float, int]] = {}
        for time_s, (_, value, line) in zip(self._placed(readings), readings, strict=True):
            if value is not None and (earlier := points.setdefault(time_s, (value, line)))[0] != value:
                raise self._clash(earlier[1], line)
        if not points:
            raise self.source.error(f"no row that counts has a value in {column!r}")
        times = sorted(points)
        values, gaps = [points[time_s][0] for time_s in times], sum(r.value is None for r in readings)
        steps = [later - earlier for earlier, later in pairwise(times)]
        if self.times.ends or min(steps, default=math.inf) < self.layout.ends_below_s:
            if not steps:
                raise self.source.error("its times end their periods, so it needs two rows or more")
            return Points(*self._from_ends(times, values, readings), gaps)
        last = next(row for row in self.table if row.line == points[times[-1]][1])
        with last.blamed():
            end = self.times.end_of(last, times[-1])
        return Points(times, values, end or times[-1] + (steps[-1] if steps else math.inf), gaps)

    def starts_empty(self, column: str) -> bool:
        """Whether the earliest row has no value there."""
        readings = list(self._readings(column, lambda value: None))
        placed = zip(self._placed(readings), (reading.value is None for reading in readings), strict=True)
        return min(placed, default=(0, False))[1]

    def _from_ends(
        self, ends: list[float], values: list[float], readings: list[_Reading]
    ) -> tuple[list[float], list[float], float]:
        """A period starts where the one before it ended, whether that one has a value or not."""
        every = sorted(set(self._placed(readings)))
        start_of = dict(zip(every, [2 * every[0] - every[1], *every], strict=False))
        return [start_of[end] for end in ends], values, ends[-1]

    def _readings(self, column: str, check: Callable[[float], None]) -> Iterator[_Reading]:
        index = self.table.columns[column]
        first: _Reading | None = None
        for row in self.rows():
            with row.blamed():
                row.check_width()
                if index < len(row.cells):
                    row.cells[index] = cells.without_currency(row.cells[index])
                times, value = self.times.of(row), row.number(column)
                if self.times.is_filler(row) or (value is None and not times):
                    continue
                if not times:
                    cause = f"clocks in {self.times.zone} skipped this time, but it has a value"
                    where = "as in 'Time (UTC+1)'" if self.times.known_zone else "or with --timezone"
                    raise v.Invalid(f"{cause}; name the true zone in the column's title, {where}")
                if value is not None:
                    with v.within(column):
                        check(value)
                reading = _Reading(times, value, row.line)
                if value is not None and len(times) == 1:
                    first = first or reading
                    if first.times == times and first.value != value:  # spares reading every region
                        raise self._clash(first.line, row.line)
                yield reading

    def _placed(self, readings: list[_Reading]) -> Iterator[float]:
        """One time for each row. The order of the rows tells the two runs of a repeated hour apart."""
        clear = [reading.times[0] for reading in readings if len(reading.times) == 1]
        rises, falls = (sum(sign * (b - a) > 0 for a, b in pairwise(clear)) for sign in (1, -1))
        count = Counter(reading.times for reading in readings if len(reading.times) > 1)
        seen = Counter[tuple[float, ...]]()
        begins = min(clear, default=-math.inf)
        for times, _, line in readings:
            if len(times) == 1:
                yield times[0]
            elif count[times] == 1:  # of the first run, unless the series begins too late for that
                yield times[begins > times[1]]
            elif min(rises, falls) > 1 + len(clear) / 10:
                raise self.source.error("clocks repeated this hour; sort the rows by time, or give UTC", line)
            else:
                yield times[(seen[times] + (falls > rises)) % 2]
                seen[times] += 1

    def _clash(self, earlier: int, line: int) -> Exception:
        one, other = (row for row in self.table if row.line in (earlier, line))
        differing = [title for title in self.others if one.text(title) != other.text(title)]
        labels = [title for title in differing if title not in self.numeric]
        labels += [title for title in differing if _NAMES.search(words(title))]
        cure = "keep one row for each time"
        if labels:
            title = max(labels, key=lambda title: bool(_NAMES.search(words(title))))
            names = list(dict.fromkeys(row.text(title) for row in self.rows()))
            listed = ", ".join(map(v.shown, names[:6])) + (f" and {len(names) - 6:,} more" * (len(names) > 6))
            cure = f"choose one {title} with {self.option}: {listed}"
        elif self.times.assumed_utc:
            cure += ", or, if clocks repeated that hour, give their zone with --timezone"
        return self.source.error(f"line {earlier} has the same time; {cure}", line)

    def require_zone(self, points: Points, beside_utc: bool) -> None:
        """Refuses times that were read as UTC though the file shows them to be local.

        Unless they are to be lined up with a time in UTC, only a change of clocks would shift them.
        """
        if not self.times.assumed_utc:
            return
        if self.times.local and beside_utc:
            raise self.source.error(
                "its times are local; give their zone with --timezone, such as Europe/Paris"
            )
        step = min((b - a for a, b in pairwise(points.times)), default=math.inf)
        for before, after in pairwise(points.times) if step <= 3600 else ():
            if after - before == step + 3600:
                lost = datetime.fromtimestamp(before + step, UTC).replace(tzinfo=None)
                if not lost.minute and not all(
                    zones.unix_times(lost, zones.chosen(z)) for z in _CHANGING_ZONES
                ):
                    cause = f"it skips {lost:%Y-%m-%d %H:%M}, as local clocks did"
                    raise self.source.error(f"{cause}; give its zone with --timezone, even if that is UTC")
