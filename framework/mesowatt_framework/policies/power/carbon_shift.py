from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from math import inf
from typing import Literal

from mesowatt_core.errors import InputError
from mesowatt_core.jobs import JobSpec
from mesowatt_framework.api.policy import Policy
from mesowatt_framework.api.registry import register
from mesowatt_framework.api.view import View
from mesowatt_framework.policies.power.bookings import Opening
from mesowatt_framework.policies.power.timetable import Timetable

DAY_US = 86_400_000_000


@register("carbon-shift")
class CarbonShift(Policy):
    """Delays jobs to the cleanest or cheapest time before their deadlines."""

    by: Literal["carbon", "price"] = "carbon"
    max_delay: float | None = None  # seconds; without it, a job that has no deadline is not delayed
    notice: float = 0  # seconds before its arrival from which a job is known, for bounds
    caution: float = 1.0  # scales the toll on delay, which leaves room for jobs to come
    margin: float = 0.0
    effort: int = 10
    depth: int = 500
    whole_pool = watches = True

    def prepare(self, view: View) -> None:
        if not ((self.max_delay or 0) >= 0 and 0 <= self.caution < inf):
            raise InputError("max_delay and caution must be 0 or more")
        self.tariff = view.tariffs[self.by]
        pue = view.tariffs.get("pue")
        self.pue = pue if pue and pue.changes() else None  # a constant favours no time
        self.end_us = min(self.tariff.end_us or inf, (pue and pue.end_us) or inf)
        self.mean = lru_cache(50_000)(self.mean_tariff)
        self.forecast = (0, self.tariff.at(0))  # the next change, and the value that is expected then
        self.toll, self.toll_from_us = 0.0, 0  # what each microsecond of delay adds to the tariff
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
        known_us = self.end_us - job.submit_us - (job.estimate_us or job.duration_us or 0)
        return min(seconds * 1e6, known_us)  # no job is put off past the end of the series

    def choices(self, opening: Opening) -> Iterator[tuple[float, int]]:
        """The best start is at an end of the opening, or has a phase start or end as the tariff or PUE changes."""
        first_us, last_us, for_us, watts, profile = opening
        phases = [(round(since * for_us), round(until * for_us), share) for since, until, share in profile]
        starts_us = [first_us, last_us]
        for series in (self.tariff, self.pue) if self.pue else (self.tariff,):
            for edge_us in (0, *(until for _, until, _ in phases)):
                starts_us += [t - edge_us for t in series.changes(first_us + edge_us, last_us + edge_us)]
        mean, toll, from_us = self.mean, self.toll, self.toll_from_us
        costs = [0.0] * len(starts_us)
        for since, until, share in phases:
            draw, span_us = share * watts, until - since
            costs = [
                cost + (mean(t + since, t + until) + toll * (t - from_us)) * draw * span_us
                for cost, t in zip(costs, starts_us, strict=True)
            ]
        return zip(costs, starts_us, strict=True)

    def mean_tariff(self, start_us: int, end_us: int) -> float:
        """For what the hosts draw, so with the PUE. It is rounded, so that equal times tie."""
        if not self.pue or start_us == end_us:
            return round(self.tariff.mean(start_us, end_us), 9)
        spans = pairwise((start_us, *self.pue.changes(start_us, end_us), end_us))
        total = sum(self.pue.at(a) * self.tariff.mean(a, b) * (b - a) for a, b in spans)
        return round(total / (end_us - start_us), 9)

    def change_toll(self, now_us: int) -> bool:
        """Room that is idle now is lost, while later room may be needed. Small changes are not worth a new plan."""
        load, urgent, window_us = self.table.pressure()
        hours_us = [now_us + DAY_US * hour // 24 for hour in range(24 if load else 1)]
        day = [self.tariff.at(t) * (self.pue.at(t) if self.pue else 1) for t in hours_us]
        busy = load * (DAY_US / max(DAY_US, window_us)) ** 2  # days of slack can outlast a rush
        toll = self.caution * busy * (1 / 3 + 3 * urgent) * (max(day) - min(day)) / DAY_US
        if changed := abs(toll - self.toll) > 0.3 * self.toll:
            self.toll, self.toll_from_us = toll, now_us
        return changed

    def schedule(self, view: View) -> None:
        if surprised := self.tariff.at(self.forecast[0]) != self.forecast[1]:
            self.mean.cache_clear()
        self.table.plan(costs_changed=self.change_toll(view.now_us) or surprised)
        self.table.launch(f"it waits for {'cleaner' if self.by == 'carbon' else 'cheaper'} power")
        change_us = self.tariff.next_change(view.now_us) or view.now_us
        self.forecast = (change_us, self.tariff.at(change_us))
        if view.queue and change_us > view.now_us:
            view.wake_at(change_us)
