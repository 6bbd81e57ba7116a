"""Changes GPUs' power limits so that they come back, however the agent ends, as `originals` does for RAPL.

Each GPU has a record and a lock of its own, so that agents with different GPUs can share a machine.
"""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec

from mesowatt_agents.meters.gpus import Gpu, library
from mesowatt_agents.meters.records import (
    LOCK_WAIT_S,
    read_record,
    record_for,
    start_restorer,
    unwritable,
    write_record,
)
from mesowatt_core.errors import MesowattError


class _Change(msgspec.Struct):
    original: int
    ours: list[int]  # the limit is one of these, unless someone else has set it


class Limit:
    """One GPU's. Whoever changes or restores it holds the lock."""

    def __init__(self, gpu: Gpu, record: Path | None = None) -> None:
        self.gpu = gpu
        self.record = record or record_for("nvml", gpu.uuid.encode())
        self.lock: int | None = None
        self._change: _Change | None = None

    def owners(self) -> int:
        """What the machine's owner has set."""
        return self._change.original if self._change else self.gpu.limit()

    def adopt_change(self) -> bool:
        """Take a limit that someone has set over ours as the owner's. Says whether there was one."""
        theirs = self._change is not None and self.gpu.limit() not in self._change.ours
        if theirs:
            self._change = None
        return theirs

    def set(self, limit: int) -> None:
        change = _Change(self.owners(), [self.gpu.limit(), limit])
        write_record(self.record, change)
        self._change = change
        self.gpu.set_limit(limit)
        change.ours = [self.gpu.limit()]
        write_record(self.record, change)

    def restore(self) -> None:
        if self._change and not self.adopt_change() and self.gpu.limit() != self._change.original:
            self.gpu.set_limit(self._change.original)
        self._change = None
        self.record.unlink(missing_ok=True)

    def restore_recorded(self) -> None:
        self._change = read_record(self.record, _Change, "with nvidia-smi")
        self.restore()

    def try_lock(self) -> bool:
        import fcntl

        try:
            self.record.parent.mkdir(0o700, parents=True, exist_ok=True)
            self.lock = os.open(
                self.record.with_suffix(".lock"), os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600
            )
        except OSError as error:
            raise unwritable(self.record, error) from None
        with suppress(BlockingIOError):
            fcntl.flock(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        self.unlock()
        return False

    def unlock(self) -> None:
        lock, self.lock = self.lock, None
        if lock is not None:
            os.close(lock)


class Limits:
    def __init__(self, gpus: Sequence[Gpu]) -> None:
        self.each = [Limit(gpu) for gpu in gpus]
        self._restorer: subprocess.Popen[bytes] | None = None

    def restore_abandoned(self) -> None:
        """Undo what a killed agent left. The caps of one that is alive stay."""
        for limit in self.each:
            if os.path.lexists(limit.record) and limit.try_lock():
                try:
                    limit.restore_recorded()
                finally:
                    limit.unlock()

    def claim(self) -> None:
        """Become the only agent that may change these limits, until `release`."""
        if self._restorer:
            return
        deadline = time.monotonic() + LOCK_WAIT_S
        with ExitStack() as on_failure:
            for limit in self.each:
                while not limit.try_lock():
                    if time.monotonic() >= deadline:
                        raise MesowattError(
                            f"{limit.gpu.uuid}: another run is capping it; wait for that to end"
                        )
                    time.sleep(0.02)
                on_failure.callback(limit.unlock)
                limit.restore_recorded()
            pairs = [word for limit in self.each for word in (limit.gpu.uuid, str(limit.record))]
            locks = [limit.lock for limit in self.each if limit.lock is not None]
            self._restorer = start_restorer(__name__, pairs, locks)
            on_failure.pop_all()

    def restore(self) -> None:
        """All that can be, even if one GPU is lost. That one's record stays, for the next agent."""
        with ExitStack() as every:
            for limit in self.each if self._restorer else ():
                every.callback(limit.restore)

    def release(self) -> None:
        try:
            self.restore()
        finally:
            restorer, self._restorer = self._restorer, None
            if restorer:
                restorer.communicate(b"done\n")
            for limit in self.each:
                limit.unlock()


if __name__ == "__main__":
    with library() as nvml:
        for uuid, record in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
            with suppress(MesowattError):
                Limit(Gpu(nvml, uuid), Path(record)).restore_recorded()
