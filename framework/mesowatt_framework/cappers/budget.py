"""Cappers that do not wait for telemetry."""

from contextlib import suppress

from mesowatt_core.errors import InputError
from mesowatt_framework.api.capper import Capper
from mesowatt_framework.api.readings import Readings
from mesowatt_framework.api.registry import register

MOST_WATTS = 1e12


@register("budget")
class Budget(Capper):
    """Never let the cluster draw more than this: caps follow demand, and launches wait for them."""

    # Only the master can hold a launch back, so it does the work, and this is just the option.
    watts: str  # a number, or a CSV time series
    column: str = ""
    racks: str = ""  # watts for each, a list such as r1:400,r2:300, or a time series with a column for each
    by: str = "rack"  # the attribute that says which rack an agent is in
    within: float = 5.0  # the seconds that a lowered budget may take to apply

    def __post_init__(self) -> None:
        with suppress(ValueError):  # it is a file
            checked_watts(self.watts)
        if not 0 < self.within <= MOST_WATTS:
            raise InputError(f"within must be some seconds above 0, not {self.within:g}")


def checked_watts(given: str) -> float:
    if not 0 < (watts := float(given)) <= MOST_WATTS:
        raise InputError(f"watts must be above 0 and at most {MOST_WATTS:g}, not {watts:g}")
    return watts


@register("fixed")
class Fixed(Capper):
    """Hold every agent at one share of its peak for the whole run."""

    steady = True
    cap: float

    def __post_init__(self) -> None:
        if not 0 <= self.cap <= 1:
            raise InputError(f"cap must be a share from 0 to 1, such as 0.6 for 60%, not {self.cap:g}")
        self.first_cap = self.cap

    def _rests_between(self, least_watts: float, most_watts: float, readings: Readings) -> bool:
        return True
