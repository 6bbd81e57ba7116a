"""The folder that holds one run: run.json, the trace, summary.json, logs/ and inputs/."""

import dataclasses
import json
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path, PureWindowsPath
from typing import Any

from msgspec import Struct

from mesowatt import run_files
from mesowatt.analysis.run import Run
from mesowatt.atomic import replacing
from mesowatt.experiment.plugins import modules_beside
from mesowatt.formats.given import as_file
from mesowatt.options import Options
from mesowatt.paths import OWNER_ONLY, located, locked, mask_for, withhold
from mesowatt.run_files import COMPRESSED_TRACE, INPUTS, LIVE, LOGS, RECORD, SANDBOXES, SUMMARY, TRACE
from mesowatt_core.errors import InputError
from mesowatt_core.version import FORMAT_VERSION, VERSION

__all__ = [
    "LOGS",
    "TRACE",
    "Claim",
    "add_framework",
    "amend",
    "claim",
    "create",
    "describe",
    "mask_of",
]

# Where a run waits while --force replaces it. The second name is used while it holds only a part.
_REPLACED, _MOVING = ".mesowatt-replaced", ".mesowatt-moving"
_LARGEST_COPY = 64 << 20

Described = tuple[dict[str, Any], bytes | None]


@dataclasses.dataclass
class Claim:
    """A folder that no other run may use for now."""

    folder: Path
    lock: int  # a descriptor, for the children that write there
    mask: int = 0  # the permissions that the run's files withhold
    trace: str = "plain"  # how the finished run keeps it

    def prepare(
        self,
        force: bool,
        mode: str,
        options: Options,
        inputs: Mapping[str, str],
        more_options: Mapping[str, Any] | None = None,
        private: bool = False,
        given: Mapping[str, Any] | None = None,
    ) -> None:
        """Write run.json and inputs/. `inputs` gives each file's role; `more_options` must hold no secret."""
        folder = self.folder
        _settle(folder)  # after a process that was killed
        # Read first: an input may be the copy in the very run that is being replaced.
        described = describe_all(inputs)
        mask = self.mask = (
            OWNER_ONLY if private else mask_for((Path(e["path"]) for e, _ in described), folder)
        )
        self.trace = options.trace
        _make_room(folder, force, options.trace)
        if all(path.name.startswith(".mesowatt-") for path in folder.iterdir()):
            with suppress(PermissionError):  # it is another user's, and our files protect themselves
                withhold(folder, mask)  # this covers what is put there later, such as a report
        lay_out(folder, mode, options, described, mask, more_options, given)

    def conclude(
        self, interrupted: bool, say: Callable[[str], None], summary: dict[str, Any] | None = None
    ) -> Run:
        """Write the summary, from the trace unless it is given. An interrupted run raises KeyboardInterrupt."""
        if not interrupted:
            return self._finish(summary)
        began = bool(summary["frameworks"]) if summary else run_files.has_begun(self.folder)
        if (self.folder / _REPLACED).is_dir() and not began:
            say(f"interrupted before the start; the earlier run in {self.folder} is kept")
        else:
            if summary or run_files.is_trace(run_files.trace_in(self.folder)):
                self._finish(summary)
            say(f"interrupted; the run so far is in {self.folder}")
        raise KeyboardInterrupt

    def _finish(self, summary: dict[str, Any] | None) -> Run:
        summary = summary or Run(self.folder).summary
        write_summary(self.folder, as_json(summary))
        if self.trace != "plain" and (plain := self.folder / TRACE).is_file():  # a live master's journal
            if self.trace == "zstd":
                compressed = self.folder / COMPRESSED_TRACE
                compressed.touch(0o666 & ~mask_of(self.folder))
                with plain.open("rb") as source, run_files.compressing(compressed) as target:
                    shutil.copyfileobj(source, target)
            plain.unlink()
        run = Run(self.folder)
        run.summary = summary
        return run


def lay_out(
    folder: Path,
    mode: str,
    options: Options,
    described: list[Described],
    mask: int,
    more_options: Mapping[str, Any] | None = None,
    given: Mapping[str, Any] | None = None,
) -> None:
    """Write run.json and inputs/, and an empty trace. `given` has the workload and the cluster, as paths or data."""
    paths = {
        role: value and str(value) for role, value in (given or {}).items() if not isinstance(value, Struct)
    }
    for role, value in (given or {}).items():
        if role not in paths:
            described = [*described, _describe_data(value, role)]
            paths[role] = described[-1][0]["path"]
    copies = _name_copies(folder, described)
    record = {
        "format_version": FORMAT_VERSION,
        "version": VERSION,
        "mode": mode,
        "seed": options.seed,
        **paths,
        "options": dataclasses.asdict(options) | dict(more_options or {}),
        "inputs": [entry for entry, _ in described],
    }
    _write(folder / RECORD, as_json(record), mask)  # first, since it says which files are ours
    # A live master's trace is also its journal, which must be plain until the run has ended.
    if mode == "live" or options.trace == "plain":
        (folder / TRACE).touch(0o666 & ~mask)
    elif options.trace == "zstd":
        (folder / COMPRESSED_TRACE).touch(0o666 & ~mask)
    for name in (LOGS, INPUTS):
        (folder / name).mkdir(0o777 & ~mask, exist_ok=True)
    for name, content in copies.items():
        _write(folder / name, content, mask)


@contextmanager
def claim(out: Path | None, name: str = "") -> Iterator[Claim]:
    """Lock `out`, or a new folder. A run that is replaced meanwhile comes back unless the new one began."""
    if out and out.exists() and not out.is_dir():
        raise InputError(f"{out}: --out must be a folder, and this is a file")
    folder = out or _new_folder(name)
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder) as lock:
        mode = folder.stat().st_mode
        try:
            yield Claim(folder, lock)
        finally:
            if _settle(folder) and folder.stat().st_mode != mode:
                folder.chmod(mode)


def create(
    out: Path | None,
    force: bool,
    mode: str,
    options: Options,
    inputs: Mapping[str, str],
    more_options: Mapping[str, Any] | None = None,
) -> Path:
    """A folder for a run that was made elsewhere. It replaces an earlier one at once."""
    with claim(out, options.policy) as held:
        held.prepare(force, mode, options, inputs, more_options)
        shutil.rmtree(held.folder / _REPLACED, ignore_errors=True)
    return held.folder


def add_framework(
    folder: Path, name: str, options: Mapping[str, Any], chosen: Collection[str], described: list[Described]
) -> None:
    """Record a framework that joined by itself. The first one's `chosen` options also stand as the run's."""
    record, mask = json.loads((folder / RECORD).read_bytes()), mask_of(folder)
    frameworks = record.setdefault("frameworks", {})
    frameworks[name] = options
    if name == next(iter(frameworks)):
        record["options"] |= {key: value for key, value in options.items() if key in chosen}
    # A master may have died between this record and the trace's line.
    stale = [entry for entry in record["inputs"] if entry.get("framework") == name]
    for entry in stale:
        record["inputs"].remove(entry)
        if "copy" in entry:
            (folder / entry["copy"]).unlink(missing_ok=True)
    known = {(entry["role"], entry["path"], entry.get("sha256")) for entry in record["inputs"]}
    new = [(e, content) for e, content in described if (e["role"], e["path"], e.get("sha256")) not in known]
    copies = _name_copies(folder, new)
    record["inputs"] += [entry | {"framework": name} for entry, _ in new]
    _write(folder / RECORD, as_json(record), mask)
    for copy, content in copies.items():
        _write(folder / copy, content, mask)


def amend(folder: Path, options: Mapping[str, Any]) -> None:
    """Record options that were settled only at the start."""
    record = json.loads((folder / RECORD).read_bytes())
    record["options"] |= options
    record["seed"] = record["options"]["seed"]
    _write(folder / RECORD, as_json(record), mask_of(folder))


def write_summary(folder: Path, content: bytes) -> None:
    _write(folder / SUMMARY, content, mask_of(folder))


def drop_trace(folder: Path) -> None:
    """Make a finished run one that was made with --trace none."""
    amend(folder, {"trace": "none"})
    run_files.trace_in(folder).unlink()


def mask_of(folder: Path) -> int:
    """The permissions that a run's trace withholds, as should whatever is made of it."""
    return ~run_files.model_in(folder).stat().st_mode & 0o066


def _new_folder(policy: str) -> Path:
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{re.sub(r'[^A-Za-z0-9+.-]+', '_', policy.partition(':')[0])[:40]}"
    for number in count(1):
        folder = Path("runs", stem if number == 1 else f"{stem}-{number}")
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return folder


def _name_copies(folder: Path, described: list[Described]) -> dict[str, bytes]:
    """Gives each entry the name of its copy."""
    copies: dict[str, bytes] = {}
    for entry, content in described:
        if content is not None:
            base = PureWindowsPath(entry["path"]).name  # the path may be of another system
            names = (f"{INPUTS}/{f'{n}-' * (n > 1)}{base}" for n in count(1))
            entry["copy"] = next(n for n in names if not (n in copies or os.path.lexists(folder / n)))
            copies[entry["copy"]] = content
    return copies


def _make_room(folder: Path, force: bool, trace: str) -> None:
    earlier = run_files.ours(folder)
    if theirs := run_files.in_the_way(folder, earlier, trace):
        name = theirs[0].relative_to(folder)
        raise InputError(f"{folder} has its own {name}, which Mesowatt did not write; choose another --out")
    if earlier and not force:
        raise InputError(f"{folder} already holds a run; choose another --out, or replace it with --force")
    if earlier:
        (folder / _MOVING).mkdir(0o700)
        _move(earlier, folder, folder / _MOVING)
        _prune(folder, earlier)
        (folder / _MOVING).rename(folder / _REPLACED)


def _settle(folder: Path) -> bool:
    """Delete the run that was replaced or, if the new one never began, put it back. Returns whether it did."""
    replaced, moving = folder / _REPLACED, folder / _MOVING
    if replaced.is_dir():
        if run_files.has_begun(folder):
            shutil.rmtree(replaced)
            return False
        unstarted = run_files.ours(folder)
        for path in sorted(unstarted, key=lambda path: path.name == RECORD):
            path.unlink()
        _prune(folder, unstarted)
        replaced.rename(moving)
    if not moving.is_dir():
        return False
    _move([path for path in moving.rglob("*") if path.is_file()], moving, folder)
    shutil.rmtree(moving)
    return True


def _move(files: Iterable[Path], source: Path, target: Path) -> None:
    """The folders on the way keep their permissions."""
    for file in files:
        name = file.relative_to(source)
        for parent in reversed(name.parents):
            if not (target / parent).exists():
                (target / parent).mkdir()
                shutil.copymode(source / parent, target / parent)
        shutil.move(file, target / name)


def _prune(folder: Path, gone: Iterable[Path]) -> None:
    """Remove the folders that are now empty, but for those that every run has."""
    emptied = {path.parent for path in gone} - {folder, folder / LOGS, folder / INPUTS}
    for path in (*emptied, folder / SANDBOXES, folder / LIVE):
        with suppress(OSError):
            path.rmdir()


def describe_all(inputs: Mapping[str, str]) -> list[Described]:
    """With the modules that plugins import from beside them."""
    described = [describe(Path(path), role) for path, role in inputs.items()]
    for plugin in (Path(path) for path, role in inputs.items() if role == "plugin"):
        real = located(plugin)
        for module in modules_beside(real):
            named = plugin.parent / module.relative_to(
                real.resolve().parent if real.is_symlink() else real.parent
            )
            if all(entry["path"] != str(named) for entry, _ in described):
                entry, content = describe(module, "module")
                described.append((entry | {"path": str(named)}, content))
    return described


def _describe_data(data: Any, role: str) -> Described:
    import hashlib

    suffix, content = as_file(data)
    entry = {"role": f"{role} from Python", "path": f"{role}-from-python{suffix}", "bytes": len(content)}
    return entry | {"sha256": hashlib.sha256(content).hexdigest()}, content


def describe(path: Path, role: str) -> Described:
    """An input's entry in run.json, and its content if it is to be copied."""
    entry: dict[str, Any] = {"role": role, "path": str(path)}
    if not (path := located(path)).is_file():
        return entry, None  # a pipe cannot be read again
    import hashlib

    with path.open("rb") as file:
        entry |= {"bytes": path.stat().st_size, "sha256": hashlib.file_digest(file, "sha256").hexdigest()}
    return entry, path.read_bytes() if entry["bytes"] <= _LARGEST_COPY else None


def as_json(document: object) -> bytes:
    return json.dumps(document, indent=2, default=str).encode() + b"\n"


def _write(path: Path, content: bytes, mask: int) -> None:
    with replacing(path) as draft:
        if mask:  # a new file, since another user may have opened the draft already
            draft.unlink()
            draft.touch(0o666 & ~mask, exist_ok=False)
        draft.write_bytes(content)
