"""Rules for the paths that commands write to: that they are named, who may read them, and who is using them."""

import os
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mesowatt_core.errors import InputError

LOCK = ".mesowatt-lock"
OWNER_ONLY = 0o077
_CONFINED = "MESOWATT_STORED_INPUTS"
_PATIENCE_S = 1.0  # for processes that have been killed to let go of a lock


def out_path(given: str | Path) -> Path:
    """An empty name, as an unset shell variable leaves, would stand for the current folder."""
    if not str(given).strip():
        raise InputError("--out is empty: give it a name")
    return Path(given)


def located(path: Path | str) -> Path:
    """Where an input is read. Under `confined`, that is always among the stored copies."""
    if not (setting := os.environ.get(_CONFINED)):
        return Path(path)
    copies, *others = map(Path, setting.split("\n"))
    real = Path(os.path.abspath(path))
    if any(map(real.is_relative_to, (copies, *others))):
        return real
    # A study drops the folders that all its files share, so the longest ending that is there stands for the path.
    endings = (copies.joinpath(*real.parts[start:]) for start in range(1, len(real.parts)))
    return next(filter(os.path.exists, endings), copies / ".absent" / real.name)


@contextmanager
def confined(copies: Path, *others: Path) -> Iterator[None]:
    """This process and its children read inputs only in these folders."""
    os.environ[_CONFINED] = "\n".join(str(each.resolve()) for each in (copies, *others))
    try:
        yield
    finally:
        del os.environ[_CONFINED]


def mask_for(inputs: Iterable[Path], folder: Path) -> int:
    """The permissions to withhold from what is made of `inputs` in `folder`, so that they gain no reader."""
    if os.name != "posix":
        return 0
    holder = folder.stat()
    group = holder.st_gid if holder.st_mode & stat.S_ISGID or sys.platform == "darwin" else os.getegid()
    mask = 0
    for path in filter(Path.exists, map(located, inputs)):
        real = path.resolve()
        for step, bit in [(path, stat.S_IROTH), *((parent, stat.S_IXOTH) for parent in real.parents)]:
            found = step.stat()
            to_others, to_its_group = found.st_mode & bit, found.st_mode & bit << 3
            if not (to_others and to_its_group):
                mask |= 0o007 if to_its_group and found.st_gid == group == holder.st_gid else OWNER_ONLY
    return mask


def withhold(path: Path, mask: int) -> None:
    if (mode := stat.S_IMODE(path.stat().st_mode)) & mask:
        path.chmod(mode & ~mask)


@contextmanager
def locked(folder: Path) -> Iterator[int]:
    """Gives a descriptor. The system lifts the lock when the last process that has it ends, however it does."""
    path, give_up_at_s = folder / LOCK, time.monotonic() + _PATIENCE_S
    while True:
        with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            if not _lock(file.fileno()):
                if time.monotonic() < give_up_at_s:
                    time.sleep(_PATIENCE_S / 20)
                    continue
                raise InputError(
                    f"{folder} is in use by a run that is still running there; choose another --out"
                )
            try:
                if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
                    continue
            except FileNotFoundError:  # its last holder removed it meanwhile
                continue
            try:
                yield file.fileno()
            finally:
                with suppress(OSError):  # Windows removes no open file
                    path.unlink()
            return


def _lock(descriptor: int) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    except OSError:  # some cluster file systems are mounted without locks
        return True
    return True
