"""The credentials by which one user's components know each other when none are named.

They are made once and kept, so it does not matter which component starts first, or on which port. They include
a certificate, because another user may be listening where the master is expected.
"""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from mesowatt_core.errors import InputError
from mesowatt_protos.access import FILES, Credentials


def own_folder() -> Path:
    return Path(os.environ.get("MESOWATT_HOME") or os.path.expanduser("~/.mesowatt"))


def own_credentials(with_key: bool = False) -> Credentials:
    folder = own_folder()
    try:
        if not (folder.exists() and any(_checked(folder, 0o022).iterdir())):
            _make(folder)
        _checked(folder, 0o022)
        for part, name in FILES.items():
            _checked(folder / name, 0o022 if part == "certificate" else 0o077)
        return Credentials.read(folder, with_key)
    except OSError as error:
        raise InputError(
            f"cannot keep your credentials in {folder} ({error.strerror}): "
            "set MESOWATT_HOME to a new folder, or give --credentials DIR"
        ) from None


def _make(folder: Path) -> None:
    """In one move, since two components may start at once. The first one's stay."""
    with tempfile.TemporaryDirectory(prefix=".mesowatt-", dir=folder.parent) as scratch:
        Credentials.make(tls=True).write(draft := Path(scratch, "new"))
        with suppress(OSError):
            folder.rmdir()
        try:
            draft.rename(folder)
        except OSError:
            if not folder.exists():
                raise


def _checked(path: Path, forbidden: int) -> Path:
    if os.name == "posix":  # on Windows, a user's home is closed to others
        found = path.stat()
        if {found.st_uid, path.lstat().st_uid} != {os.geteuid()}:
            raise InputError(
                f"{path} belongs to another user: set MESOWATT_HOME to a new folder, or give --credentials DIR"
            )
        if found.st_mode & forbidden:
            folder = path if path.is_dir() else path.parent
            raise InputError(f"{path} is open to other users: delete {folder}, and new credentials are made")
    return path
