"""Emissions, the cost of energy and the facility's figures: the cluster's draw, weighted by a series."""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate, pairwise
from math import fsum

from mesowatt_core import events

TARIFF_FIGURES = {"carbon": "emissions_g", "electricity": "energy_cost"}
JOULES_PER_KWH = 3.6e6
PUE = "pue"
FACILITY_FIGURES = ("facility_energy_j", "facility_emissions_g", "facility_energy_cost")


def covers(tariff: events.Tariff, start: float, end: float) -> bool:
    return (
        bool(tariff.times and tariff.values)
        and tariff.times[0] <= start
        and (tariff.valid_until is None or end <= tariff.valid_until)
    )


def rates_over(
    tariffs: Iterable[events.Tariff], start: float, end: float
) -> dict[str, tuple[events.Tariff, float]]:
    """By figure: its series, where that covers the span, and the joules that a value of the series is for."""
    known = {each.name: each for each in tariffs if covers(each, start, end)}
    rates = {
        figure: (known[name], JOULES_PER_KWH) for name, figure in TARIFF_FIGURES.items() if name in known
    }
    if pue := known.get(PUE):
        rates |= {f"facility_{figure}": (_product(pue, each), per) for figure, (each, per) in rates.items()}
        rates["facility_energy_j"] = (pue, 1.0)
    return rates


def _product(one: events.Tariff, other: events.Tariff) -> events.Tariff:
    changes = [dict(zip(each.times, each.values, strict=False)) for each in (one, other)]
    values, a, b = {}, None, None
    for t in sorted({*changes[0], *changes[1]}):
        a, b = changes[0].get(t, a), changes[1].get(t, b)
        if a is not None and b is not None:
            values[t] = a * b
    return events.Tariff(0, other.name, tuple(values), tuple(values.values()))


def metered(tariff: events.Tariff, steps: Iterable[tuple[float, int, float]]) -> float:
    """The total of joules times rate, over steps of (start, microseconds, watts), all of which the tariff covers."""
    rates = sorted(zip(tariff.times, tariff.values, strict=False), key=lambda pair: pair[0])
    times = [t for t, _ in rates]
    # The rate is integrated up to each change of power, so that neither series is cut by the other.
    so_far = [0.0, *accumulate(rate * (until - t) for (t, rate), (until, _) in pairwise(rates))]

    def integral(start: float, end: float) -> float:
        a, b = bisect_right(times, start) - 1, bisect_right(times, end) - 1
        return so_far[b] - so_far[a] + rates[b][1] * (end - times[b]) - rates[a][1] * (start - times[a])

    return fsum(watts * integral(t, t + us / 1e6) for t, us, watts in steps)
