"""The built-in orders of a queue."""

from math import exp, expm1, inf, log
from typing import Literal

from mesowatt_core.errors import InputError, suggestion
from mesowatt_core.jobs import JobSpec, equal_parts
from mesowatt_core.units import FOREVER_US, MILLI, SECOND_US
from mesowatt_framework.api.priority import Priority
from mesowatt_framework.api.registry import register
from mesowatt_framework.api.view import View
from mesowatt_framework.state.host import RunningJob
from mesowatt_framework.state.queue import estimate_us


@register("arrival")
class Arrival(Priority):
    """The earliest to arrive."""

    def key(self, job: JobSpec, view: View) -> int:
        return job.submit_us


@register("shortest")
class Shortest(Priority):
    """The shortest estimate."""

    def key(self, job: JobSpec, view: View) -> int:
        return estimate_us(job)


@register("longest")
class Longest(Priority):
    """The longest estimate."""

    def key(self, job: JobSpec, view: View) -> int:
        return -estimate_us(job)


@register("given")
class Given(Priority):
    """The highest `priority` in the workload."""

    def key(self, job: JobSpec, view: View) -> float:
        return -job.priority


@register("deadline")
class Deadline(Priority):
    """The earliest deadline. Jobs without one come last."""

    def key(self, job: JobSpec, view: View) -> int:
        return FOREVER_US if job.deadline_us is None else job.deadline_us


class _Usage:
    """An owner's CPU-seconds, each worth half as much after every half-life."""

    def __init__(self, half_life_s: float, share: float) -> None:
        self._decay = log(2) / half_life_s if half_life_s else 0.0  # per second
        self._share = share
        self._used = 0.0
        self._cpus = 0  # of its running jobs
        self._at_us = 0
        self._known_for: int | None = None  # the epoch of `_known`
        self._known = 0.0

    def per_share(self, now_us: int, epoch_us: int) -> float:
        """In what a CPU-second at the epoch is worth now, so that an idle owner's figure stays as it is.

        It is rounded, so that equal use makes equals in whatever order it was added up.
        """
        if self._known_for != epoch_us or (self._cpus and self._at_us != now_us):
            self._catch_up(now_us)
            scaled = self._used * exp(self._decay * (now_us - epoch_us) / SECOND_US)
            self._known_for, self._known = epoch_us, round(scaled * 1e4) / self._share
        return self._known

    def change(self, cpus: int, since_us: int, now_us: int) -> None:
        self._catch_up(now_us)
        self._cpus += cpus
        self._known_for = None
        self._used = max(0.0, self._used + self._worth(cpus, now_us - since_us))

    def _catch_up(self, now_us: int) -> None:
        if passed_us := now_us - self._at_us:
            self._used = self._used * exp(-self._decay * passed_us / SECOND_US) + self._worth(
                self._cpus, passed_us
            )
            self._at_us = now_us

    def _worth(self, cpus: int, for_us: int) -> float:
        seconds = max(0, for_us) / SECOND_US
        return cpus / MILLI * (-expm1(-self._decay * seconds) / self._decay if self._decay else seconds)


@register("fair-share")
class FairShare(Priority):
    """The account, and then the user, with the least recent CPU time for its share: shares=ann:2,bob:1."""

    by: Literal["both", "account", "user"] = "both"
    half_life: float = 7 * 24 * 3600  # seconds; 0 forgets nothing
    shares: str = ""  # an owner that is not named has 1

    def __post_init__(self) -> None:
        if not (self.half_life == 0 or 1e-6 <= self.half_life < inf):
            raise InputError("half_life must be a number of seconds, or 0 to forget nothing")
        self._levels = ("account", "user") if self.by == "both" else (self.by,)
        self._shares: dict[str, float] = {}
        for item in filter(None, self.shares.split(",")):
            name, _, number = map(str.strip, item.rpartition(":"))
            try:
                share = float(number)
            except ValueError:
                share = 0
            if not (name and 0 < share < inf) or name in self._shares:
                raise InputError(
                    f"shares has {item!r}: give each name once, with a number above 0, as in ann:2"
                )
            self._shares[name] = share

    def prepare(self, view: View) -> None:
        names = {getattr(entry.job, level) for entry in view.queue.entries for level in self._levels}
        for name in self._shares:
            if name not in names:
                owner = " or ".join(self._levels)
                raise InputError(
                    f"shares names {name!r}, which is no job's {owner}; {suggestion(name, sorted(names))}"
                )
        self._usage: dict[tuple[str, ...], _Usage] = {}
        self._of_cohort: dict[tuple[str, ...], list[_Usage]] = {}
        self._running: set[RunningJob] = set()
        self._epoch_us = 0
        self._one_account = self.by == "both" and len({each.job.account for each in view.queue.entries}) == 1

    def cohort(self, job: JobSpec) -> tuple[str, ...]:
        return (job.account, job.user) if self.by == "both" else (getattr(job, self.by),)

    def key(self, job: JobSpec, view: View) -> list[float]:
        return [usage.per_share(view.now_us, self._epoch_us) for usage in self._usages(job)]

    def refresh_at(self, view: View) -> int:
        if self.half_life and view.now_us - self._epoch_us > self.half_life * SECOND_US:
            self._epoch_us = view.now_us
        for job in view.ended:  # after a restart, those of the past too
            if job not in self._running:
                self._charge(job, 1, job.launched_us, view)
            self._running.discard(job)
            self._charge(job, -1, job.ended_us or 0, view)
        for job in reversed(view.running.values()):  # the latest first
            if job in self._running:
                break
            self._running.add(job)
            self._charge(job, 1, job.launched_us, view)
        return view.now_us

    def _charge(self, job: RunningJob, sign: int, since_us: int, view: View) -> None:
        cpus = sum([part.cpus * part.units for part in equal_parts(job.entry.job)])
        for usage in self._usages(job.entry.job):
            usage.change(sign * cpus, since_us, view.now_us)

    def _usages(self, job: JobSpec) -> list[_Usage]:
        if (found := self._of_cohort.get(cohort := self.cohort(job))) is None:
            found = self._of_cohort[cohort] = [
                self._usage.setdefault(cohort[: at + 1], _Usage(self.half_life, self._shares.get(name, 1)))
                for at, name in enumerate(cohort)
                if at or not self._one_account
            ]
        return found
