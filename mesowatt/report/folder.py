"""A folder of figures holds those of one report. A list of them tells them from the user's own files."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import msgspec

from mesowatt_core.errors import InputError

_LIST = ".mesowatt-figures"  # the hash of each file, by name
_CHART = re.compile(
    r"makespan-energy|cost|cost-wait|waits|(packing|gantt|cores|power|allocation|queue|instances|colocation"
    r"|racks|sleep|hourly-cost|hourly-electricity)(-[a-z0-9-]+)?"
)


class Update(NamedTuple):
    files: dict[Path, bytes]
    stale: list[Path]  # an earlier report's, to be removed once the new ones are in place
    notes: list[str]


def update_for(folder: Path, contents: Mapping[str, bytes]) -> Update:
    """Refuses to put a figure in the place of a file that the user made or edited."""
    present = {path.name: path for path in folder.iterdir()} if folder.is_dir() else {}
    listed = _listed(folder) if _LIST in present else _unlisted(folder)
    hashes = {name: sha256(content).hexdigest() for name, content in contents.items()}
    stale, notes = [], []
    for name in sorted(present.keys() & {*listed, *contents}):
        path = present[name]
        ours = path.is_file() and _hash(path) in (listed.get(name), hashes.get(name))
        if name in contents and not ours:
            why = "was edited since it was written" if name in listed else "is not from an earlier report"
            raise InputError(f"{path}: {why}; move it, or choose another --figures")
        if name not in contents and ours:
            stale.append(path)
        elif name not in contents:
            notes.append(f"{path} is from an earlier report, and stays because it was edited")
    files = {folder / name: content for name, content in contents.items()}
    return Update(files | {folder / _LIST: json.dumps(hashes, indent=0).encode()}, stale, notes)


def _listed(folder: Path) -> dict[str, str]:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode((folder / _LIST).read_bytes(), type=dict[str, str])
    return {}


def _unlisted(folder: Path) -> dict[str, str]:
    """Figures that were stored without a list are known by their two tables, and by coming in threes."""
    tex, table = folder / "table.tex", folder / "table.csv"
    if not (_opens(tex, rb"% Needs \usepackage{booktabs}.") and _opens(table, b"run,power,")):
        return {}
    ours = [tex, table, *(each for each in folder.glob("error-*.tex") if _opens(each, b"% Needs "))]
    for svg in folder.glob("*.svg"):
        three = [svg.with_suffix(suffix) for suffix in (".svg", ".pdf", ".csv")]
        if _CHART.fullmatch(svg.stem) and all(map(Path.is_file, three)):
            ours += three * (b'class="marks"' in svg.read_bytes()[:500])
    return {path.name: _hash(path) for path in ours}


def _opens(path: Path, opening: bytes) -> bool:
    return path.is_file() and path.read_bytes().startswith(opening)


def _hash(path: Path) -> str:
    return sha256(path.read_bytes()).hexdigest()
