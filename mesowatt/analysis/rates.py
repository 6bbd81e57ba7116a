"""The rates of `tariffs`, as a table for the views."""

from collections.abc import Iterator

from msgspec import Struct

from mesowatt.analysis.database import Database
from mesowatt.analysis.tariffs import rates_over
from mesowatt_core import events


class Step(Struct):
    figure: str
    t: float
    rate: float  # for a joule
    so_far: float  # its integral from the start of the span


def steps(database: Database) -> Iterator[Step]:
    start, end = database.row("FROM span").values()
    if start is None or end is None:
        return
    for figure, (tariff, joules) in rates_over(database.pieces.read(events.Tariff), start, end).items():
        last = Step(figure, start, 0, 0)
        for t, value in sorted(zip(tariff.times, tariff.values, strict=False), key=lambda pair: pair[0]):
            if t > end:
                break
            if t > last.t:
                yield last
                last = Step(figure, t, 0, last.so_far + last.rate * (t - last.t))
            last.rate = value / joules
        yield last
