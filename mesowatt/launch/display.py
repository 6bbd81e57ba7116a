"""What `run` shows on standard error while it goes."""

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from mesowatt.terminal import show
from mesowatt_core.messages.status import Status
from mesowatt_core.units import MILLI, SECOND_US

if TYPE_CHECKING:
    from rich.progress import Progress

LINE_INTERVAL_S = 10.0


class Display:
    """With `progress`, a bar on a terminal, and elsewhere a line now and then."""

    def __init__(self, warn: Callable[[str], None], progress: bool, telemetry_hint: str | None) -> None:
        self._telemetry_hint = telemetry_hint
        self._warn = warn
        self.reader_left = False  # as `head` does
        self._progress = progress
        self._bar: Progress | None = None
        self._quiet_until_s: dict[str, float] = {}
        self._next_line_at_s = time.monotonic() + LINE_INTERVAL_S

    def waiting(self, address: str, processes: int) -> None:
        if not self._progress:
            return
        self.relay(f"master's gRPC at {address}; starting {processes} processes of agents and frameworks")
        if self._telemetry_hint:
            self.relay(f"to watch the telemetry: {self._telemetry_hint}")
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

            columns = SpinnerColumn(), BarColumn(20), TextColumn("{task.description}", markup=False)
            console = Console(stderr=True, soft_wrap=True)
            self._bar = Progress(*columns, console=console, transient=True, refresh_per_second=5)
            self._bar.add_task("waiting for them to register", total=None)
            with suppress(OSError):
                self._bar.start()

    def show(self, status: Status) -> None:
        submitted = sum(each.submitted for each in status.frameworks)
        ended = sum(each.finished + each.failed + each.unplaced for each in status.frameworks)
        running = sum(each.running for each in status.frameworks)
        text = (
            f"{status.now_us / SECOND_US:,.0f} s: {ended:,} of {submitted:,} jobs ended, {running:,} running"
        )
        if status.watts is not None:
            text += f", {status.watts / MILLI:,.0f} W"
        if self._bar:
            self._bar.update(
                self._bar.task_ids[0], description=text, completed=ended, total=submitted or None
            )
        elif self._progress and time.monotonic() >= self._next_line_at_s:
            self._next_line_at_s = time.monotonic() + LINE_INTERVAL_S
            self.relay(text)

    def warn(self, message: str) -> None:
        with suppress(BrokenPipeError):
            self._warn(message)

    def relay(self, line: str) -> None:
        if line.startswith("warning: "):  # many processes may have the same news
            if time.monotonic() < self._quiet_until_s.get(line, 0):
                return
            self._quiet_until_s[line] = time.monotonic() + LINE_INTERVAL_S
        try:
            show(line)  # while there is a bar, rich puts this above it
        except BrokenPipeError:
            self.reader_left = True

    def close(self) -> None:
        if self._bar:
            with suppress(OSError):  # the terminal has closed
                self._bar.stop()
