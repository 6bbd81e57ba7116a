"""What a study asks for: a study file, a table of the same shape, or a workload, with the flags merged in."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mesowatt.formats import limits
from mesowatt.formats.files import Source
from mesowatt.study.settings import Settings, normal, read_settings
from mesowatt_core.errors import InputError

StudyLike = Path | str | Mapping[str, Any]

_STUDY_KEYS = ("scenarios", "baseline", "rank_by", "pool", "search")
_FILES = (
    *("workload", "cluster", "plugin", "carbon", "electricity_price", "pue", "measured", "powercap_root"),
    *("broker_password_file", "broker_ca", "broker_cert", "broker_key"),
)


@dataclass(frozen=True)
class Definition:
    folder: Path  # which its paths count from
    shared: Settings
    named: list[tuple[str, Settings]]
    asked: dict[str, Any]  # the keys that are about the whole study
    file: Path | None = None

    def error(self, cause: object) -> InputError:
        return InputError(f"{self.file}: {cause}" if self.file else str(cause))

    def as_table(self) -> dict[str, Any]:
        """What `define` reads as the same study."""
        scenarios = [{"name": name} | _as_table(settings) for name, settings in self.named]
        return _as_table(self.shared) | self.asked | ({"scenarios": scenarios} if scenarios else {})


def define(study: StudyLike, flags: Mapping[str, Any], folder: Path | None = None) -> Definition:
    """`flags` are as in a file, and replace its top-level keys. A table's paths count from `folder`."""
    flags = _plain(flags)
    asked = {key: flags[key] for key in _STUDY_KEYS if key in flags}
    overrides = read_settings({key: value for key, value in flags.items() if key not in asked})
    if isinstance(study, Mapping):
        return _from_table(_plain(study), overrides, asked, (folder or Path()).absolute())
    path = Path(study)
    table = Source(path).toml if path.suffix.lower() == ".toml" else None
    if table is None or "frameworks" in table:
        return Definition(Path.cwd(), {"workload": [str(path)]} | overrides, [], asked)
    try:
        return _from_table(table, overrides, asked, path.absolute().parent, path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _from_table(
    table: dict[str, Any], overrides: Settings, asked: dict[str, Any], folder: Path, file: Path | None = None
) -> Definition:
    if "agents" in table or "elastic" in table:
        raise InputError("this is a cluster file, which goes after --cluster")
    own = {normal(key): value for key, value in table.items() if normal(key) in _STUDY_KEYS}
    shared = read_settings({k: v for k, v in table.items() if normal(k) not in own}, _STUDY_KEYS)
    named = list(_named(own.pop("scenarios", [])))
    return Definition(folder, shared | _anchored(overrides), named, own | asked, file)


def _plain(value: Any, depth: int = 0) -> Any:
    """As TOML would give it: a script may have paths, tuples, ranges and numpy's numbers and arrays."""
    if depth > limits.NESTING:
        raise InputError(f"the study is nested more than {limits.NESTING} levels deep")
    if isinstance(value, Mapping):
        return {str(key): _plain(each, depth + 1) for key, each in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [_plain(each, depth + 1) for each in value]
    return value


def _as_table(settings: Settings) -> dict[str, Any]:
    return {key: _plain(values) for key, values in settings.items()}


def _anchored(flags: Settings) -> Settings:
    """Files that the command line names count from the working folder, and not from the study's."""

    def anchor(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(anchor, value))
        return str(Path(value).absolute()) if value and Path(value).exists() else value

    return {key: list(map(anchor, values)) if key in _FILES else values for key, values in flags.items()}


def _named(tables: Any) -> Iterator[tuple[str, Settings]]:
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InputError('begin each scenario with [[scenarios]], and give it a name = "..."')
    for number, table in enumerate(tables, 1):
        rest = {key: value for key, value in table.items() if normal(key) != "name"}
        name = next((value for key, value in table.items() if key not in rest), None)
        try:
            if misplaced := [key for key in rest if normal(key) in _STUDY_KEYS]:
                raise InputError(f"{misplaced[0]} belongs above the first [[scenarios]]")
            settings = read_settings(rest, ("name",))
            if not isinstance(name, str) or not name.strip():
                raise InputError('it needs a name = "..."')
        except InputError as error:
            raise InputError(f"scenario {number}: {error}") from None
        yield name.strip(), settings
