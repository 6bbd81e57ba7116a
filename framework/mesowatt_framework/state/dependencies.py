"""Which entries still wait for others to end.

A parent is `ok` once all of its jobs have finished within their time limits. It is `notok` once all are over
and one was not ok, and `any` once all are over. A job that is unplaced is over, and not ok.
"""

from collections.abc import Sequence
from itertools import islice

from mesowatt_core.errors import InputError
from mesowatt_framework.state.queue import Entry
from mesowatt_framework.state.reasons import MOST_BLOCKERS


class _Parent:
    __slots__ = ("children", "ended_us", "failed", "left")

    def __init__(self, jobs: int) -> None:
        self.left = jobs  # that are not over
        self.failed = False
        self.ended_us = 0
        self.children: list[Entry] = []


class Dependencies:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self.decided: list[Entry] = []  # children that were freed or doomed, for the gates to look at
        self.never: dict[Entry, str] = {}  # the doomed, with the reason
        self._unmet = {entry: dict.fromkeys(entry.job.after) for entry in entries if entry.job.after}
        self._met_us: dict[Entry, int] = {}
        self._parents: dict[Entry, _Parent] = {}
        by_name = {entry.job.name: entry for entry in entries}
        for child, names in self._unmet.items():
            for name in names:
                if name not in by_name:
                    raise InputError(
                        f"job {child.job.name!r} comes after {name!r}, which is not in the workload"
                    )
                entry = by_name[name]
                self._parents.setdefault(entry, _Parent(entry.job.count)).children.append(child)

    def awaited(self, child: Entry) -> list[str]:
        """The first few parents that it still waits for."""
        return list(islice(self._unmet.get(child, ()), MOST_BLOCKERS))

    def release_us(self, child: Entry) -> int:
        """When it may start, once it waits for no parent."""
        job = child.job
        return max(job.submit_us, self._met_us[child] + job.think_us) if job.after else job.submit_us

    def note_over(self, entry: Entry, jobs: int, fault: str, at_us: int) -> None:
        """`fault` is empty for jobs that were ok, and otherwise says what became of them."""
        parent = self._parents.get(entry)
        if parent is None or not jobs:
            return
        name, first_fault = entry.job.name, bool(fault) and not parent.failed
        parent.left -= jobs
        parent.failed |= first_fault
        parent.ended_us = max(parent.ended_us, at_us)
        for child in parent.children if first_fault or not parent.left else ():
            wanted = child.job.after[name]
            if wanted == "ok" and parent.failed:
                if first_fault:
                    self._doom(child, f"it needs {name!r} to finish, which {fault}")
            elif parent.left:
                continue
            elif wanted == "notok" and not parent.failed:
                self._doom(child, f"it runs only if {name!r} fails, which finished")
            else:
                del self._unmet[child][name]
                self._met_us[child] = max(self._met_us.get(child, 0), parent.ended_us)
                if not self._unmet[child]:
                    self.decided.append(child)

    def _doom(self, child: Entry, reason: str) -> None:
        if child not in self.never:
            self.never[child] = reason
            self.decided.append(child)
