"""Changes powercap files so that what they held comes back, however the agent ends.

The agent restores them itself. If it is killed, a process that waits on its pipe does. If both are, the next
agent does, from a file that is written before each change. Whoever changes or restores holds one lock.
"""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from mesowatt_agents.meters.powercap import (
    HIGHEST_LIMIT_UW,
    find_controls,
    find_zones,
    read_number,
    write_number,
)
from mesowatt_agents.meters.records import LOCK_WAIT_S, read_record, record_for, start_restorer, write_record
from mesowatt_core.errors import MesowattError


class _Change(msgspec.Struct):
    original: int
    ours: list[tuple[int, int]]  # the ranges that the file's value is in, unless someone else has set it

    def stands(self, value: int) -> bool:
        return any(low <= value <= high for low, high in self.ours)


class Originals:
    def __init__(self, root: Path, record: Path | None = None) -> None:
        self._root = root.resolve()
        packages, _ = find_zones(root)
        self._controls = list(filter(None, map(find_controls, packages)))
        self._lock_file = packages[0] / "energy_uj"  # the one file that other users cannot open
        self._record = record or record_for("rapl", bytes(self._root))
        self._changes: dict[Path, _Change] = {}
        self._lock: int | None = None
        self._restorer: subprocess.Popen[bytes] | None = None

    def restore_abandoned(self) -> None:
        """Undo what a killed agent left. The caps of one that is alive stay."""
        if os.path.lexists(self._record) and self._try_lock():
            try:
                self.restore_recorded()
            finally:
                self._unlock()

    def claim(self) -> None:
        """Become the only agent that may change these limits, until `release`."""
        if self._restorer:
            return
        deadline = time.monotonic() + LOCK_WAIT_S
        while not self._try_lock():
            if time.monotonic() >= deadline:
                raise MesowattError(f"{self._root}: another run is capping this machine; wait for it to end")
            time.sleep(0.02)
        assert self._lock is not None
        self.restore_recorded()
        self._restorer = start_restorer(__name__, [str(self._root), str(self._record)], [self._lock])

    def release(self) -> None:
        try:
            self.restore()
        finally:
            restorer, self._restorer = self._restorer, None
            if restorer:
                restorer.communicate(b"done\n")
            self._unlock()

    def value(self, file: Path) -> int:
        """What the machine's owner has set."""
        return self._changes[file].original if file in self._changes else read_number(file)

    def adopt_changes(self) -> bool:
        """Take whatever others have written over our values as the owner's. Says whether there was any."""
        theirs = [file for file, change in self._changes.items() if not change.stands(read_number(file))]
        for controls in self._controls:
            # Whoever sets a limit on a zone that is on means it to hold.
            if controls.limits[0] in theirs and controls.switch in self._changes:
                theirs.append(controls.switch)
        for file in theirs:
            self._changes.pop(file, None)
        return bool(theirs)

    def change(self, values: dict[Path, int]) -> None:
        for file, value in values.items():
            held = read_number(file)
            # The kernel rounds down, a time window by up to a fifth.
            self._changes[file] = _Change(self.value(file), [(held, held), (value - value // 4, value)])
        self._save()
        for file, value in values.items():
            write_number(file, value)
            held = read_number(file)
            self._changes[file].ours = [(held, held)]
        self._save()

    def restore(self) -> None:
        if not self._changes:
            return
        self.adopt_changes()
        for controls in self._controls:
            for file in filter(self._changes.__contains__, controls.files):  # the switch comes first
                value = self._changes[file].original
                if value == read_number(file):
                    continue
                if not value and file in controls.limits and controls.is_on():
                    value = HIGHEST_LIMIT_UW  # 0 W stood for no limit, but would now be enforced
                write_number(file, value)
        self._changes = {}
        self._record.unlink(missing_ok=True)

    def restore_recorded(self) -> None:
        """The caller holds the lock. Of the files that the record names, only RAPL's own are written."""
        saved = read_record(self._record, dict[str, _Change], f"in {self._root}")
        if saved is None:
            return
        files = (file for controls in self._controls for file in controls.files)
        self._changes = {file: saved[_key(file)] for file in files if _key(file) in saved}
        self.restore()
        self._record.unlink(missing_ok=True)

    def _save(self) -> None:
        try:
            write_record(self._record, {_key(file): each for file, each in self._changes.items()})
        except MesowattError:
            self._changes = {f: each for f, each in self._changes.items() if read_number(f) != each.original}
            raise

    def _try_lock(self) -> bool:
        import fcntl

        if self._lock is None:
            self._lock = os.open(self._lock_file, os.O_RDONLY)
        with suppress(BlockingIOError):
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        self._unlock()
        return False

    def _unlock(self) -> None:
        lock, self._lock = self._lock, None
        if lock is not None:
            os.close(lock)


def _key(file: Path) -> str:
    return f"{file.parent.name}/{file.name}"


if __name__ == "__main__":
    Originals(Path(sys.argv[1]), Path(sys.argv[2])).restore_recorded()
