"""How the last attempt ended, for each of a framework's jobs that is not live."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from mesowatt_core.messages.common import FINISHED
from mesowatt_core.messages.scheduler import JobUpdate

_BIT_OF_ENDING = {f"{number:02d}": 1 << number for number in range(100)}
_TIMES = struct.Struct("=Bqq")  # a job's two digits, its launch and its end


class Saved(NamedTuple):
    """What a job's checkpoints hold, from all of its attempts."""

    done: float = 0.0  # a share of its work
    kept_us: int = 0


class CompletedJobs:
    """A job that finished at its first attempt, and whose name ends in two digits, is kept as one bit and its times.

    That is nearly every job of a large run. A dict of a million names would miss the processor's cache at
    each launch, and scatter all that is allocated after them.
    """

    def __init__(self) -> None:
        self._finished: dict[str, int] = {}  # the bits, by the rest of the name
        self._times: dict[str, bytearray] = {}  # likewise, the `_TIMES` of each
        self._others: dict[str, JobUpdate] = {}
        self._saved: dict[str, Saved] = {}

    def __iter__(self) -> Iterator[JobUpdate]:
        for stem, times in self._times.items():
            for ending, launched_us, ended_us in sorted(_TIMES.iter_unpack(times)):
                yield JobUpdate(
                    f"{stem}{ending:02d}", 1, FINISHED, launched_us=launched_us, ended_us=ended_us
                )
        yield from self._others.values()

    def get(self, job: str) -> JobUpdate | None:
        if self._finished.get(job[:-2], 0) & _BIT_OF_ENDING.get(job[-2:], 0):
            return JobUpdate(job, 1, FINISHED)
        return self._others.get(job)

    def add(self, end: JobUpdate) -> None:
        if end.state is FINISHED and end.attempt == 1 and (bit := _BIT_OF_ENDING.get(end.job[-2:])):
            stem = end.job[:-2]
            if not (bits := self._finished.get(stem, 0)):
                self._times[stem] = bytearray()
            self._finished[stem] = bits | bit
            self._times[stem] += _TIMES.pack(bit.bit_length() - 1, end.launched_us, end.ended_us)
        else:
            if not end.attempt:  # it is unplaced, and must not seem to have run since second 0
                end.launched_us = end.ended_us
            elif last := self._others.get(end.job):  # its framework gave it up when that attempt ended
                end.launched_us, end.ended_us = last.launched_us, last.ended_us
            self._others[end.job] = end

    def saved(self, job: str) -> Saved:
        return self._saved.get(job) or Saved()

    def save(self, job: str, done: float, more_us: int) -> None:
        self._saved[job] = Saved(done, self.saved(job).kept_us + more_us)

    def reopen(self, job: str) -> int:
        """For a further attempt, which a finished job never has. Returns how many were lost so far."""
        return self._others.pop(job).losses if job in self._others else 0
