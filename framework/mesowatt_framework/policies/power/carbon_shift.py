from collections.abc import Iterator
from functools import lru_cache
from math import inf
from typing import Literal

from mesowatt_core.errors import InputError
from mesowatt_core.jobs import JobSpec
from mesowatt_framework.api.policy import Policy
from mesowatt_framework.api.registry import register
from mesowatt_framework.api.view import View
from mesowatt_framework.policies.power.bookings import Opening
from mesowatt_framework.policies.power.timetable import Timetable


@register("carbon-shift")
class CarbonShift(Policy):
    """Delays jobs to the cleanest or cheapest time before their deadlines. It knows arrivals `notice` s ahead."""

    by: Literal["carbon", "price"] = "carbon"
    max_delay: float | None = None  # seconds; without it, a job that has no deadline is not delayed
    notice: float = 172_800  # seconds before its arrival from which a job is known; 0 is an online policy
    margin: float = 0.0
    effort: int = 10
    depth: int = 500
    whole_pool = watches = True

    def prepare(self, view: View) -> None:
        if not (self.notice >= 0 and (self.max_delay or 0) >= 0):
            raise InputError("max_delay and notice are seconds, 0 or more")
        self.tariff = view.tariffs[self.by]
        self.mean = lru_cache(50_000)(self.tariff.mean)
        self.forecast = (0, self.tariff.at(0))  # the next change, and the value that is expected then
        self.table = Timetable(
            view,
            self.choices,
            self.patience_us,
            margin=self.margin,
            effort=self.effort,
            depth=self.depth,
            notice_us=self.notice * 1e6,
        )

    def patience_us(self, job: JobSpec) -> float:
        seconds = self.max_delay if self.max_delay is not None else 0 if job.deadline_us is None else inf
        known_us = (self.tariff.end_us or inf) - job.submit_us - (job.estimate_us or job.duration_us or 0)
        return min(seconds * 1e6, known_us)  # no job is put off past the end of the series

    def choices(self, opening: Opening) -> Iterator[tuple[float, int]]:
        """The best start is at an end of the opening, or has the job start or end as the tariff changes."""
        first_us, last_us, for_us, watts = opening
        ends_us = self.tariff.changes(first_us + for_us, last_us + for_us)
        for at_us in (
            first_us,
            last_us,
            *self.tariff.changes(first_us, last_us),
            *(t - for_us for t in ends_us),
        ):
            yield round(self.mean(at_us, at_us + for_us), 9) * watts * for_us, at_us

    def schedule(self, view: View) -> None:
        if surprised := self.tariff.at(self.forecast[0]) != self.forecast[1]:
            self.mean.cache_clear()
        self.table.plan(costs_changed=surprised)
        self.table.launch(f"it waits for {'cleaner' if self.by == 'carbon' else 'cheaper'} power")
        change_us = self.tariff.next_change(view.now_us) or view.now_us
        self.forecast = (change_us, self.tariff.at(change_us))
        if view.queue and change_us > view.now_us:
            view.wake_at(change_us)
