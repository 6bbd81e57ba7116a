"""Loads users' files of policies, placements and cappers."""

import ast
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType

from mesowatt.paths import located
from mesowatt_core.errors import InputError
from mesowatt_framework.api.errors import blame


def load_plugins(paths: Iterable[str | Path]) -> None:
    """Run each file, whose `@register` lines do the rest. A file may import modules that lie beside it."""
    for path in map(located, paths):
        if not path.is_file():
            raise InputError(f"{path}: no such plugin file")
        from hashlib import sha256

        from mesowatt.experiment.watch import watch

        watch(path)
        module = ModuleType(f"plugin_{sha256(bytes(path.resolve())).hexdigest()[:12]}")
        module.__file__ = str(path)
        sys.modules[module.__name__] = module  # dataclasses look their module up
        if (folder := str(path.resolve().parent)) not in sys.path:
            sys.path.append(folder)
        try:
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except (Exception, SystemExit) as error:
            raise InputError(str(blame(f"plugin {path}", error))) from error


def modules_beside(plugin: Path) -> list[Path]:
    """The modules in a plugin's folder that it imports, at any depth, and even inside a function."""
    from mesowatt.experiment.watch import PACKAGES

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
