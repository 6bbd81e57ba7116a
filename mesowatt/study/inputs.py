"""Everything that a run's result depends on, so that a stale run is never taken for a current one."""

import ast
import functools
import hashlib
import sys
from collections.abc import Iterable, Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mesowatt.experiment.watch import PACKAGES

_ONLY_PRESENT_RESULTS = ("cli", "report")


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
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


def modules_beside(plugin: Path) -> list[Path]:
    """The modules in a plugin's folder that it imports, at any depth, and even inside a function."""
    found, unread = {plugin: None}, [plugin]
    folder = plugin.resolve().parent if plugin.is_symlink() else plugin.parent
    while unread:
        for name in set(_imported(unread.pop())) - {*PACKAGES, *sys.stdlib_module_names}:
            files: Iterable[Path] = [*folder.glob(f"{name}.py"), *(folder / name).rglob("*.py")]
            new = [file for file in files if file not in found]
            found |= dict.fromkeys(new)
            unread += new
    return sorted(found.keys() - {plugin})


def _imported(module: Path) -> Iterator[str]:
    try:
        tree = ast.parse(module.read_bytes())
    except (SyntaxError, ValueError):
        return  # it fails when it is imported, if it ever is
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
