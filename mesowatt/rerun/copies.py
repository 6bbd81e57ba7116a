"""Lays a folder's copies of its inputs out in a scratch folder, where they lie as the originals did."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path, PurePath

from mesowatt.study.inputs import file_hash
from mesowatt_core.errors import InputError

_MOST_PARTS = 128
_IMPORTABLE = (".py", ".pyc", ".pyw", ".pyd", ".so", ".dll", ".exe", ".bat", ".cmd")


def own_file(folder: Path, name: str) -> Path:
    """A file of the folder, which neither its name nor a link may lead out of."""
    path = folder / name
    if "\0" in name or not Path(os.path.realpath(path)).is_relative_to(folder.resolve()):
        raise InputError(f"{folder}: {name!r} lies outside the folder, so it is not read")
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: not a file")
    return path


class Copies:
    def __init__(self, folder: Path, scratch: Path, supplied: Sequence[Path], trust: bool) -> None:
        """`supplied` are files that the user has named, for those that the folder lacks."""
        self._folder, self.root = folder, scratch.resolve()
        self._trust = trust
        self.code: list[str] = []  # what is left out without trust
        self._supplied = {file_hash(path): path for path in supplied}

    def folder_at(self, start: Path, path: PurePath) -> Path:
        """Makes each folder on the way, since a path may go into one and out again."""
        for part in path.parts[bool(path.anchor) :]:
            start = Path(os.path.normpath(start / part))
            if "\0" in part or len(path.parts) > _MOST_PARTS or not start.is_relative_to(self.root):
                raise InputError(
                    f"{self._folder}: the path {str(path)!r:.200} leads out of the stored inputs"
                )
            start.mkdir(exist_ok=True)
        return start

    def put(self, start: Path, path: PurePath, copy: str | None, sha256: str | None) -> None:
        """The input that had this path, counted from `start` unless it is absolute."""
        if sha256 is None:
            raise InputError(f"{self._folder}: the input {path} was a pipe, so it was not stored")
        if (
            path.suffix.lower() in _IMPORTABLE
        ):  # whatever role it claims, since Python may look in this folder
            self.code.append(f"run the plugin {path.name}")
            if not self._trust:
                return
        source = own_file(self._folder, copy) if copy else None
        if not (source and source.is_file() and file_hash(source) == sha256):
            if sha256 not in self._supplied:
                cause = (
                    f"the copy {copy} is missing or was changed" if copy else "it was too large to be stored"
                )
                raise InputError(
                    f"{self._folder}: the input {path}: {cause}; give the original with --input FILE"
                )
            source = self._supplied[sha256]
        target = self.folder_at(self.root if path.anchor else start, path.parent) / path.name
        if "\0" in path.name or target.is_dir() or (target.exists() and file_hash(target) != sha256):
            raise InputError(f"{self._folder}: {str(path)!r:.200} cannot be the path of this input")
        shutil.copyfile(source, target)
