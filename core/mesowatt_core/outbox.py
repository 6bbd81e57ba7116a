"""Numbered reports that are kept, and sent again, until the master acknowledges them."""

from typing import Generic, TypeVar

from mesowatt_core.machine import MASTER, Step
from mesowatt_core.messages.agent import AgentReport
from mesowatt_core.messages.scheduler import FrameworkReport
from mesowatt_core.units import SECOND_US

FIRST_RETRY_US = 10 * SECOND_US
LONGEST_RETRY_US = 600 * SECOND_US

Report = TypeVar("Report", AgentReport, FrameworkReport)


class Outbox(Generic[Report]):
    """Without `retries` it resends only on a new stream, which spares a timer where nothing can be lost."""

    def __init__(self, retries: bool = True) -> None:
        self._retries = retries
        self.unacknowledged: list[Report] = []
        self.retry_at_us: int | None = None
        self.last_seq = 0
        self._wait_us = FIRST_RETRY_US
        self._open = False

    @property
    def next_seq(self) -> int:
        """The number that the master should expect first on a new stream."""
        return self.last_seq - len(self.unacknowledged) + 1

    def put(self, report: Report, now_us: int, step: Step) -> None:
        self.last_seq = report.seq = self.last_seq + 1
        self.unacknowledged.append(report)
        if self._open:
            step.send(MASTER, report)
            if self._retries and self.retry_at_us is None:
                self.retry_at_us = now_us + self._wait_us

    def acknowledge(self, seq: int, now_us: int) -> None:
        waiting = self.unacknowledged
        if not waiting or waiting[0].seq > seq:
            return  # retries make repeated acknowledgements normal
        del waiting[: seq - waiting[0].seq + 1]
        self._wait_us = FIRST_RETRY_US
        self.retry_at_us = now_us + FIRST_RETRY_US if waiting and self._retries else None

    def open(self, now_us: int, step: Step) -> None:
        self._open = True
        self._resend(now_us, FIRST_RETRY_US, step)

    def close(self) -> None:
        self._open = False
        self.retry_at_us = None

    def retry_if_due(self, now_us: int, step: Step) -> None:
        if self.retry_at_us is not None and self.retry_at_us <= now_us:
            self._resend(now_us, min(2 * self._wait_us, LONGEST_RETRY_US), step)

    def _resend(self, now_us: int, wait_us: int, step: Step) -> None:
        for report in self.unacknowledged:
            step.send(MASTER, report)
        self._wait_us = wait_us
        self.retry_at_us = now_us + wait_us if self.unacknowledged and self._retries else None
