"""What brings a machine's power limits back after an agent is killed: a file that has them, and a process."""

import hashlib
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from mesowatt_core.errors import MesowattError

LOCK_WAIT_S = 3.0  # enough for the restorer of an agent that has just died
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")

# Runs its arguments when its input ends: even SIGKILL closes a pipe.
_ON_DEATH = 'trap "" HUP INT TERM; read -r done || exec "$@"'

Saved = TypeVar("Saved")


def start_restorer(module: str, arguments: Sequence[str], locks: Sequence[int]) -> "subprocess.Popen[bytes]":
    """It holds the locks too, and runs the module unless it is sent a line first."""
    return subprocess.Popen(
        ["/bin/sh", "-c", _ON_DEATH, "mesowatt-restore-limits", sys.executable, "-m", module, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={"PYTHONPATH": os.pathsep.join(filter(os.path.isabs, sys.path))}
        | {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ},
        pass_fds=locks,
        start_new_session=True,
    )


def record_for(meter: str, device: bytes) -> Path:
    """Named by the boot, since a reboot resets the limits and hosts may share a home folder."""
    boot = BOOT_ID.read_bytes() if BOOT_ID.exists() else b""
    folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state").absolute()
    return folder / "mesowatt" / f"{meter}-{hashlib.sha256(boot + device).hexdigest()[:16]}.json"


def read_record(path: Path, kind: type[Saved], where: str) -> Saved | None:
    """`where` tells the user how to see the limits."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as record:
            status = os.fstat(record.fileno())
            if status.st_uid != os.geteuid() or status.st_mode & 0o022:
                raise PermissionError("another user could have written it")
            return msgspec.json.decode(record.read(), type=kind)
    except FileNotFoundError:
        return None
    except (OSError, msgspec.DecodeError) as error:
        raise MesowattError(
            f"{path}: cannot restore power limits from it ({error}). "
            f"Check the limits {where}, then delete the file."
        ) from None


def write_record(path: Path, content: object) -> None:
    draft = path.with_suffix(".new")
    try:
        draft.parent.mkdir(0o700, parents=True, exist_ok=True)
        draft.unlink(missing_ok=True)
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as out:
            out.write(msgspec.json.encode(content))
        draft.replace(path)
    except OSError as error:
        raise unwritable(path, error) from None


def unwritable(path: Path, error: OSError) -> MesowattError:
    return MesowattError(
        f"{path.parent}: cannot save the machine's power limits there ({error.strerror}). "
        "Set XDG_STATE_HOME to a folder that the agent may write."
    )
