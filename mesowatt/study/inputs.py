"""Everything that a run's result depends on, so that a stale run is never taken for a current one."""

import functools
import hashlib
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mesowatt.experiment.watch import PACKAGES
from mesowatt.paths import located

_ONLY_PRESENT_RESULTS = ("cli", "report")


def file_hash(path: Path) -> str:
    with located(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def with_paths(moved: Mapping[str, str], value: Any) -> Any:
    """A setting's value, with each of these paths replaced where it stands alone or in a spec."""
    if isinstance(value, tuple | list):
        return type(value)(with_paths(moved, each) for each in value)
    if isinstance(value, dict):
        return {key: with_paths(moved, each) for key, each in value.items()}
    for path, new in moved.items() if isinstance(value, str) else ():
        value = new if value == path else value.replace(f"={path}", f"={new}")
    return value


@functools.cache
def program_hash() -> str:
    """Of Mesowatt's own source, which people change in their clones without changing its version."""
    digest = hashlib.sha256()
    for package in PACKAGES:
        spec = find_spec(package)
        assert spec and spec.origin
        root = Path(spec.origin).parent
        files = [*root.rglob("*.py"), *root.rglob("*.sql")]
        for parts in sorted(file.relative_to(root).parts for file in files):
            if parts[0] not in _ONLY_PRESENT_RESULTS:
                digest.update(root.joinpath(*parts).read_text(encoding="utf-8").encode())
    return digest.hexdigest()
