"""The folder that holds one run: run.json, trace.jsonl, summary.json, logs/ and inputs/."""

import dataclasses
import hashlib
import json
import re
import shutil
from collections.abc import Mapping
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from mesowatt.analysis.run import Run
from mesowatt.options import Options
from mesowatt_core.errors import InputError
from mesowatt_core.version import FORMAT_VERSION, VERSION

TRACE = "trace.jsonl"
LOGS = "logs"

# What --force may delete. Anything else in the folder is the user's.
_OURS = ("run.json", TRACE, "summary.json", "report.html", LOGS, "inputs", "sandboxes", "live")
_LARGEST_COPY = 64 << 20


def create(
    out: Path | None,
    force: bool,
    mode: str,
    options: Options,
    inputs: Mapping[str, str],
    more_options: Mapping[str, Any] | None = None,
) -> Path:
    """Make the folder and its run.json. `inputs` gives each file's role; `more_options` must hold no secret."""
    # Read first: an input may be the copy in the very run that is being replaced.
    described = [_describe(Path(path), role) for path, role in inputs.items()]
    folder = _new_folder(options.policy) if out is None else _clear(out, force)
    for folder_name in (LOGS, "inputs"):
        (folder / folder_name).mkdir(parents=True)
    for entry, content in described:
        if content is not None:
            names = (f"inputs/{f'{n}-' * (n > 1)}{Path(entry['path']).name}" for n in count(1))
            entry["copy"] = next(name for name in names if not (folder / name).exists())
            (folder / entry["copy"]).write_bytes(content)
    record = {
        "format_version": FORMAT_VERSION,
        "version": VERSION,
        "mode": mode,
        "seed": options.seed,
        "options": dataclasses.asdict(options) | dict(more_options or {}),
        "inputs": [entry for entry, _ in described],
    }
    _write_json(folder / "run.json", record)
    return folder


def finish(folder: Path) -> Run:
    """Compute summary.json from the trace."""
    run = Run(folder)
    _write_json(folder / "summary.json", run.summary)
    return run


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


def _clear(folder: Path, force: bool) -> Path:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: --out must be a folder, and this is a file")
    found = [folder / name for name in _OURS if (folder / name).exists()]
    if found and not any((folder / name).exists() for name in ("run.json", TRACE)):
        raise InputError(f"{folder} holds no run, but has its own {found[0].name}; choose another --out")
    if found and not force:
        raise InputError(f"{folder} already holds a run; choose another --out, or replace it with --force")
    for path in found:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
    return folder


def _describe(path: Path, role: str) -> tuple[dict[str, Any], bytes | None]:
    entry: dict[str, Any] = {"role": role, "path": str(path)}
    if not path.is_file():
        return entry, None  # a pipe cannot be read again
    with path.open("rb") as file:
        entry |= {"bytes": path.stat().st_size, "sha256": hashlib.file_digest(file, "sha256").hexdigest()}
    return entry, path.read_bytes() if entry["bytes"] <= _LARGEST_COPY else None


def _write_json(path: Path, document: object) -> None:
    path.write_text(json.dumps(document, indent=2, default=str) + "\n", encoding="utf-8")
