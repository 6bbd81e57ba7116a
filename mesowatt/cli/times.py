"""Times and durations for people."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

_UNITS = ((86400, "d"), (3600, "h"), (60, "min"), (1, "s"))
_MOST_IN_SECONDS = 300


def duration(seconds: float | None, signed: bool = False) -> str:
    if seconds is None:
        return "-"
    sign, seconds = "-" if seconds < 0 else "+" * (signed and seconds > 0), abs(seconds)
    if seconds < _MOST_IN_SECONDS:
        return sign + f"{seconds:.{6 if seconds < 0.001 else 3}f}".rstrip("0").rstrip(".") + " s"
    left, parts = round(seconds) if seconds < 86400 else 60 * round(seconds / 60), []
    for size, unit in _UNITS:
        count, left = divmod(left, size)
        parts += [f"{count:,} {unit}"] * bool(count)
    return sign + " ".join(parts)


class Clock:
    """Gives dates where the run's workload has them, and else the time since its start."""

    def __init__(self, trace: Path, frameworks: Iterable[Any]) -> None:
        from mesowatt.explorer.zone import zone_of

        self._epoch = next((each.epoch for each in frameworks if each.epoch is not None), None)
        self._zone = zone_of(trace)
        self.zone = "" if self._epoch is None else f" {self._zone}"  # to follow a time

    def __call__(self, t: float | None) -> str:
        if t is not None and self._epoch is not None:
            with suppress(OverflowError, ValueError, OSError):  # past the year 9999
                return f"{datetime.fromtimestamp(self._epoch + t, self._zone):%Y-%m-%d %H:%M:%S}"
        if t is None or t < _MOST_IN_SECONDS:
            return duration(t)
        days, rest = divmod(int(t), 86400)
        return f"{days:,} d " * bool(days) + f"{rest // 3600}:{rest // 60 % 60:02}:{rest % 60:02}"
