"""Why jobs wait, as the trace is told."""

from collections.abc import Sequence
from typing import NamedTuple

from mesowatt_core.messages.scheduler import WaitReason
from mesowatt_framework.state.queue import Entry

CODES = ("resources", "priority", "reservation", "dependency", "limit", "budget", "boot", "policy")
MOST_BLOCKERS = 8


class Reason(NamedTuple):
    """Why a job waits. A code that is not one of `mesowatt why`'s counts as `policy`, and joins the detail."""

    code: str
    detail: str = ""
    blockers: Sequence[str] = ()  # the names of the jobs to blame
    until_us: float | None = None  # from a gate: when to ask it again
    behind: str = ""  # of a queue's head: the code of the jobs that would fit but for it


class Reasons:
    """Only what differs at the end of a step is told, so a reason that comes and goes in a pass costs no line."""

    def __init__(self) -> None:
        self.changed: dict[Entry, Reason | None] = {}
        self.told: dict[Entry, WaitReason] = {}

    def forget(self, entry: Entry) -> None:
        """Its last job was launched or unplaced, which ends the reason without a line."""
        self.changed.pop(entry, None)
        self.told.pop(entry, None)

    def take_news(self) -> list[WaitReason]:
        news = []
        for entry, reason in self.changed.items():
            if reason is None:
                if self.told.pop(entry, None):
                    news.append(WaitReason(entry.job.name, ""))
            elif (line := _line(entry, reason)) != self.told.get(entry):
                self.told[entry] = line
                news.append(line)
        self.changed = {}
        return news


def _line(entry: Entry, reason: Reason) -> WaitReason:
    code, detail, blockers, _, behind = reason
    if code not in CODES:
        code, detail = "policy", f"{code}: {detail}" if detail else code
    if blockers:
        blockers = [blockers] if isinstance(blockers, str) else [*blockers][:MOST_BLOCKERS]
    return WaitReason(entry.job.name, code, str(detail), tuple(map(str, blockers)), behind)
