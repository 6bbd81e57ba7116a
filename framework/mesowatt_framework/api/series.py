"""Figures that change over a run in steps, as a policy sees them: tariffs and budgets."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from random import Random

from mesowatt_core.errors import InputError, PolicyError, suggestion
from mesowatt_core.messages import scheduler as wire
from mesowatt_core.units import FOREVER_US
from mesowatt_framework.state.host import Clock

_OPTIONS = {
    "carbon": "--carbon",
    "price": "--electricity-price",
    "electricity": "--electricity-price",
    "pue": "--pue",
}


class Steps:
    """Each value holds from its time until the next. The first also holds before, and the last for ever."""

    def __init__(self, times_us: Sequence[int], values: Sequence[float]) -> None:
        self._times_us = times_us
        self._values = values

    def at(self, time_us: float) -> float:
        return self._values[self._index(time_us)]

    def mean(self, start_us: float, end_us: float) -> float:
        """Over that span, weighted by time. That of an instant is its value."""
        if end_us < start_us:
            raise PolicyError(
                f"asked for the mean from {start_us} to {end_us} µs, which ends before it starts"
            )
        return (
            self._integral(start_us, end_us) / (end_us - start_us) if end_us > start_us else self.at(end_us)
        )

    def changes(self, start_us: float = 0, end_us: float = FOREVER_US) -> Sequence[int]:
        """The times at which a new value begins, after `start_us` and up to `end_us`."""
        return self._times_us[self._index(start_us) + 1 : self._index(end_us) + 1]

    def next_change(self, after_us: float) -> int | None:
        following = self._index(after_us) + 1
        return self._times_us[following] if following < len(self._times_us) else None

    def _index(self, time_us: float) -> int:
        return bisect_right(self._times_us, time_us, 1) - 1

    def _integral(self, start_us: float, end_us: float) -> float:
        first, last = self._index(start_us), self._index(end_us)
        times_us, values = self._times_us, self._values
        if first == last:
            return values[first] * (end_us - start_us)
        whole = self._so_far[last] - self._so_far[first + 1]
        return (
            values[first] * (times_us[first + 1] - start_us)
            + whole
            + values[last] * (end_us - times_us[last])
        )

    @cached_property
    def _so_far(self) -> list[float]:
        spans = zip(self._values, pairwise(self._times_us), strict=False)
        return [0.0, *accumulate(value * (end - start) for value, (start, end) in spans)]


class Tariff(Steps):
    """Grams of CO2, or money, for a kWh. Values that have yet to begin are a forecast, and the rest are true."""

    def __init__(self, series: wire.Series, clock: Clock, error: float, seed: int) -> None:
        super().__init__(series.times_us, series.values)
        self.end_us = series.until_us  # where the data end, if they do; the summary has no figure past that
        self._clock = clock
        self._forecast: Steps | None = None
        if error:
            random = Random(f"{seed} forecast {series.name}")  # the same for every policy
            values = [value * max(0.0, random.gauss(1, error)) for value in series.values]
            self._forecast = Steps(series.times_us, values)

    def at(self, time_us: float) -> float:
        if self._forecast and self._index(time_us) > self._index(self._clock.now_us):
            return self._forecast.at(time_us)
        return super().at(time_us)

    def _integral(self, start_us: float, end_us: float) -> float:
        unknown_us = self.next_change(self._clock.now_us) if self._forecast else None
        if self._forecast is None or unknown_us is None:
            return super()._integral(start_us, end_us)
        split_us = min(max(start_us, unknown_us), end_us)
        return super()._integral(start_us, split_us) + self._forecast._integral(split_us, end_us)


class Tariffs(dict[str, Tariff]):
    """Those that the run was given: `carbon`, `price` (which the trace calls `electricity`) and `pue`."""

    def __missing__(self, name: str) -> Tariff:
        if name in _OPTIONS:
            raise InputError(f"it needs the {name} series, and the run has none: give {_OPTIONS[name]} FILE")
        raise PolicyError(f"asked for the unknown tariff {name!r}; {suggestion(str(name), _OPTIONS)}")
