"""What keeps a job out of the queue for a while."""

from collections.abc import Hashable
from math import inf
from typing import Any, ClassVar

from mesowatt_core.errors import PolicyError
from mesowatt_core.jobs import JobSpec
from mesowatt_framework.api.view import View
from mesowatt_framework.state.host import RunningJob
from mesowatt_framework.state.queue import Entry
from mesowatt_framework.state.reasons import Reason


class Gate:
    """Holds jobs back from any policy: `-p easy:gate=NAME`, or `view.add_gate(gate)` in `prepare`.

    A held entry is not in `view.queue`, blocks nobody, and is in `view.arrived` when it is let through.
    """

    KIND: ClassVar[str] = "gate"

    heeds_wakes: ClassVar[bool] = True
    """Whether a time given to `view.wake_at` may change its answers, so that all held entries are asked again."""

    def prepare(self, view: View) -> None:
        """Called once, as a policy's is."""

    def holds(self, entry: Entry, view: View) -> Reason | str | None:
        """Why the entry's next job may not start now, or None if it may.

        It is asked on arrival, before each pass and after each launch, so no job starts that it would hold.
        A pass comes at a reason's `until_us`.
        """
        raise PolicyError("has a gate with no method holds(self, entry, view)")

    def scope(self, job: JobSpec) -> Hashable:
        """Define it to make a long queue fast: the jobs that bear on each other's answers have equal scopes.

        An entry is then asked again only when a job of its scope starts or ends, at its reason's `until_us`,
        and, if it is held, at a time given to `view.wake_at`. None says that no other job bears on it.
        """
        return ()

    def started(self, job: RunningJob, view: View) -> None:
        """Called for each attempt, for a gate that keeps counts. A restarted framework tells of the past too."""

    def ended(self, job: RunningJob, view: View) -> None:
        """Likewise, once `job.outcome` is known."""

    # These two are asked only of built-in gates.

    def _cohort(self, job: JobSpec) -> Hashable:
        """Equal for jobs that always get the same answer. None if there is no telling."""
        return None

    def _room(self, cohort: Any) -> float:
        """The most jobs of that cohort that it could let start now."""
        return inf
