"""What an episode has cost so far, in the unit of a figure of its summary.

Costs accrue as time passes, so that each falls near the choice that caused it. The episode's last reward settles
what these running totals cannot know, such as a boot or a job that a cap slowed.
"""

from mesowatt_core.units import SECOND_US
from mesowatt_framework.api.view import View
from mesowatt_framework.state.queue import Entry

FIGURES = {
    "wait": "mean_wait_s",
    "slowdown": "mean_bounded_slowdown",
    "energy": "energy_j",
    "carbon": "emissions_g",
}
_BOUND_US = 10 * SECOND_US
_JOULES_PER_KWH = 3.6e6


class Cost:
    total = 0.0

    def begin_pass(self, view: View) -> None: ...

    def launched(self, entry: Entry, view: View) -> None: ...


class Waiting(Cost):
    def __init__(self, jobs: int) -> None:
        self._jobs, self._since_us = jobs, 0
        self._rates: dict[Entry, float] = {}  # for each microsecond

    def begin_pass(self, view: View) -> None:
        self.total += sum(self._rates.values()) * (view.now_us - self._since_us) / self._jobs
        self._since_us = view.now_us
        if len(self._rates) > view.queue.size:  # some went otherwise, as the rest of a group does
            self._rates = {entry: rate for entry, rate in self._rates.items() if entry.pending or entry.held}
        for entry in view.arrived:
            self._rates[entry] = entry.pending / self._unit_us(entry)

    def launched(self, entry: Entry, view: View) -> None:
        if entry.pending:
            self._rates[entry] = entry.pending / self._unit_us(entry)
        else:
            self._rates.pop(entry, None)

    def _unit_us(self, entry: Entry) -> int:
        return SECOND_US


class Slowdown(Waiting):
    def launched(self, entry: Entry, view: View) -> None:
        super().launched(entry, view)
        waited_us, unit_us = view.now_us - entry.job.submit_us, self._unit_us(entry)
        self.total += max(entry.job.duration_us or 0, unit_us - waited_us) / unit_us / self._jobs

    def _unit_us(self, entry: Entry) -> int:
        return max(entry.job.duration_us or 0, _BOUND_US)


class Energy(Cost):
    """From the first arrival, as in the summary."""

    def __init__(self, as_carbon: bool) -> None:
        self._as_carbon = as_carbon
        self._last: tuple[int, float] | None = None

    def begin_pass(self, view: View) -> None:
        if (joules := view.energy_j) is None or not (self._last or view.arrived or view.held):
            return
        since_us, before = self._last or (view.now_us, joules)
        rate = view.tariffs["carbon"].mean(since_us, view.now_us) / _JOULES_PER_KWH if self._as_carbon else 1
        self.total += (joules - before) * rate
        self._last = view.now_us, joules


def cost_for(reward: str, jobs: int) -> Cost:
    if reward in ("energy", "carbon"):
        return Energy(reward == "carbon")
    return Waiting(jobs) if reward == "wait" else Slowdown(jobs)
