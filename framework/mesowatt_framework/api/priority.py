"""The order of a queue: what users extend, and what applies it."""

from collections.abc import Hashable
from math import inf
from numbers import Real
from typing import Any, ClassVar

from mesowatt_core.errors import PolicyError
from mesowatt_core.jobs import JobSpec
from mesowatt_framework.api.errors import where_defined
from mesowatt_framework.api.view import View
from mesowatt_framework.state.queue import Entry


class Priority:
    """Says which waiting job goes first, in any queue: `-p easy:priority=NAME`."""

    KIND: ClassVar[str] = "priority"

    def prepare(self, view: View) -> None:
        """Called once, as a policy's is."""

    def key(self, job: JobSpec, view: View) -> Any:
        """A number, a text or a tuple of them. The lowest goes first, and equals go in order of arrival.

        It is asked when the job arrives, and for all waiting jobs whenever the keys have gone stale.
        """
        raise PolicyError("has a priority with no method key(self, job, view)")

    def refresh_at(self, view: View) -> float | None:
        """When the keys go stale: `view.now_us` for at once, None for no time yet.

        It is asked as each pass begins, before any key. The earliest time given holds until it has come.
        """
        return None

    def cohort(self, job: JobSpec) -> Hashable:
        """Define it to make a long queue fast: jobs with equal answers always have equal keys, so one is asked."""
        return job.name


class QueueSorter:
    """Keeps a view's queue in a priority's order."""

    def __init__(self, priority: Priority, view: View) -> None:
        self._priority = priority
        self._view = view
        self._stale_us = inf
        self._trusted = type(priority).__module__.startswith("mesowatt_framework.")
        self.keys_change = type(priority).refresh_at is not Priority.refresh_at
        self._keyed: dict[
            int, JobSpec
        ] = {}  # by index, the entries whose keys are still good, and for what job
        # The entries of a cohort share one list as their key. Each is kept with some entries that may still wait.
        self._cohort_keys: dict[Hashable, list[Any]] = {}
        self._waiting: dict[Hashable, dict[Entry, None]] = {}
        self._examples: list[tuple[Any, str]] = []  # for each place in a key: a value seen there, and its job
        if type(priority).cohort is not Priority.cohort:
            view.queue.cohort_of = priority.cohort
        view.queue.use_keys()
        priority.prepare(view)

    def before_pass(self) -> None:
        view, queue = self._view, self._view.queue
        next_us = self._next_refresh_us()
        stale = min(self._stale_us, next_us) <= view.now_us
        self._stale_us = min(
            [time_us for time_us in (self._stale_us, next_us) if time_us > view.now_us], default=inf
        )
        if stale:
            self._keyed.clear()
            queue.version += 1
        if queue.cohort_of:
            self._key_cohorts(stale)
            return
        for entry in queue if stale else view.arrived:
            if entry.pending:
                job = view.next_job(entry) if entry.pending == 1 else entry.job
                if (before := self._keyed.get(entry.index)) is not job:
                    queue.version += before is not None  # it has come back with less to do
                    self._keyed[entry.index] = job
                    queue.set_key(entry, self.key(job))

    def _key_cohorts(self, stale: bool) -> None:
        queue, waiting, fresh = self._view.queue, self._waiting, []
        for entry in self._view.arrived:
            cohort = self._priority.cohort(entry.job)
            if cohort not in waiting:
                waiting[cohort] = {}
                fresh.append(cohort)
            waiting[cohort][entry] = None
            queue.set_key(entry, self._cohort_keys.setdefault(cohort, []))
        for cohort in list(waiting) if stale else fresh:
            entries = waiting[cohort]
            while entries and not (last := next(reversed(entries))).pending:
                entries.popitem()
            if entries:
                self._cohort_keys[cohort][:] = self.key(last.job)
            else:
                del waiting[cohort]

    def after_pass(self) -> None:
        """Asks for a pass when the keys go stale, but not for ever: a run whose queue is stuck must end."""
        view = self._view
        if (
            self._stale_us < inf
            and view.queue
            and (view.expects_news or view.arrived or view.ended or view.grown)
        ):
            view.wake_at(self._stale_us)

    def _next_refresh_us(self) -> float:
        time_us: Any = self._priority.refresh_at(self._view)
        if time_us is None or (isinstance(time_us, float) and time_us == inf):
            return inf
        if isinstance(time_us, bool) or not isinstance(time_us, Real) or not -inf < float(time_us) < inf:
            raise PolicyError(
                f"has a priority whose refresh_at() returned {time_us!r}, not a time in µs or None"
                + where_defined(self._priority.refresh_at)
            )
        return round(float(time_us))

    def key(self, job: JobSpec) -> tuple[Any, ...]:
        """Checked now, since a bad key would fail later, far from its cause, or quietly spoil the order."""
        given = self._priority.key(job, self._view)
        key = tuple(given) if isinstance(given, tuple | list) else (given,)
        if self._trusted:
            return key
        for place, value in enumerate(key):
            if place == len(self._examples):
                self._examples.append((value, job.name))
            example, name = self._examples[place]
            if not _comparable(value, example):
                cause = (
                    f"which cannot be compared with the {example!r} of {name!r}"
                    if _comparable(value, value)
                    else "which cannot be put in order: give a number, a text or a tuple of them"
                )
                raise PolicyError(
                    f"has a priority whose key() returned {given!r} for {job.name!r}, {cause}"
                    + where_defined(self._priority.key)
                )
        return key


def _comparable(one: Any, other: Any) -> bool:
    if isinstance(one, tuple) and isinstance(other, tuple):
        return all(map(_comparable, one, one)) and all(map(_comparable, one, other))
    try:
        return bool(one <= other or one > other)  # NaN is neither
    except (TypeError, ValueError):
        return False
