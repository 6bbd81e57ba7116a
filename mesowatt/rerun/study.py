"""A comparison or a search again."""

import csv
from collections.abc import Iterator
from contextlib import chdir, suppress
from pathlib import Path, PurePath, PurePosixPath
from typing import Any

from mesowatt.experiment.frameworks_file import read_frameworks
from mesowatt.formats import load_cluster, load_workload
from mesowatt.paths import confined
from mesowatt.rerun.consent import remote_risks, require_consent, risks_of
from mesowatt.rerun.copies import Copies, own_file
from mesowatt.rerun.from_runs import study_from_runs
from mesowatt.rerun.verdict import Verdict, differences, likely_causes
from mesowatt.run_files import INPUTS
from mesowatt.study import api
from mesowatt.study.definition import Definition, define
from mesowatt.study.folder import DEFINITION, EACH_RUN, EACH_TRIAL, FRONT, RESULTS, RUNS
from mesowatt.study.generated import is_generated
from mesowatt.study.inputs import program_hash
from mesowatt.study.search.space import Range, read_space
from mesowatt.study.settings import Settings, normal, read_settings
from mesowatt.study.stored import read_stored
from mesowatt.terminal import some, warn
from mesowatt_core.errors import InputError

_TABLES = {"compare": (RESULTS, EACH_RUN), "search": (FRONT, EACH_TRIAL, EACH_RUN)}
_WORDS = ("warnings", "notes", "error", "problem")


def rerun_study(
    folder: Path, out: Path, copies: Copies, trust: bool, force: bool, workers: int | None
) -> Verdict:
    if (out / DEFINITION).exists() and not force:
        raise InputError(f"{out} already holds a study; choose another --out, or replace it with --force")
    if not own_file(folder, DEFINITION).exists():
        return _rerun_its_runs(folder, out, copies, trust, force, workers)
    stored = read_stored(folder)
    if stored.command not in _TABLES:
        raise InputError(f"{folder / DEFINITION}: unknown command {stored.command!r}")
    before = {name: _rows(own_file(folder, name)) for name in _TABLES[stored.command]}
    for name, digest in stored.inputs.items():
        copies.put(copies.root, _within_copies(name), name, digest)
    definition = define(stored.study, {}, copies.folder_at(copies.root, _within_copies(stored.home)))
    if stored.not_copied:
        warn(f"its plugins read files that were not stored: {some(stored.not_copied)}")
    failed, how = _repeat(stored.command, definition, folder, out, copies, trust, force, workers)
    found = [each for name, rows in before.items() for each in _differing(name, rows, _rows(out / name))]
    causes = likely_causes(stored.version, other_code=stored.program != program_hash(), **how)
    return Verdict(", ".join(before), found, causes, failed_runs=failed)


def _rerun_its_runs(
    folder: Path, out: Path, copies: Copies, trust: bool, force: bool, workers: int | None
) -> Verdict:
    before = [row for row in _rows(own_file(folder, EACH_RUN)) if not row.get("error")]
    study, home, version = study_from_runs(folder, before, _rows(own_file(folder, RESULTS)), copies)
    failed, how = _repeat("compare", define(study, {}, home), folder, out, copies, trust, force, workers)
    now = {(row["scenario"], row["seed"]): row for row in _rows(out / EACH_RUN)}
    found = []
    for old in before:
        new = now.get((old["scenario"], old.get("seed", "")))
        said = differences(_figures(old), _figures(new)) if new and not new["error"] else ["it has no result"]
        found += [f"{EACH_RUN} ({old['scenario']}, seed {old.get('seed')}): {each}" for each in said]
    return Verdict(EACH_RUN, found, likely_causes(version, other_code=True, **how), failed_runs=failed)


def _repeat(
    command: str,
    definition: Definition,
    folder: Path,
    out: Path,
    copies: Copies,
    trust: bool,
    force: bool,
    workers: int | None,
) -> tuple[int, dict[str, bool]]:
    """How many runs failed, and whether any is live or has plugins."""
    values, out = _possible_values(definition), out.resolve()
    require_consent(folder, [*risks_of(values), *copies.code], trust)
    live = any(values.get("live", ()))
    with confined(copies.root, out / RUNS, out / INPUTS):
        if live and not trust:
            with chdir(definition.folder):
                require_consent(folder, _remote_risks(values), trust)
        carry_out = api.compare if command == "compare" else api.search
        failed = carry_out(definition, out, workers=workers, force=force).failed_runs
    return failed, {"live": live, "plugins": any(values.get("plugin", ()))}


def _within_copies(name: str) -> PurePath:
    """They are all in one folder of inputs/."""
    return PurePath(*PurePosixPath(name).parts[2:])


def _possible_values(definition: Definition) -> Settings:
    """Of each key, wherever the study may set it."""
    tables = [definition.shared, *(own for _, own in definition.named)]
    search = definition.asked.get("search")
    for key, value in search.items() if isinstance(search, dict) else ():
        if normal(key) == "vary":
            for name, each in read_space(value).dimensions.items():
                tables.append(
                    read_settings({name: [each.low, each.high] if isinstance(each, Range) else each})
                )
        elif isinstance(value, dict):  # the holdout, however it is spelt
            tables.append(read_settings(value))
    values: Settings = {}
    for table in tables:
        for key, each in table.items():
            values.setdefault(key, []).extend(each)
    return values


def _remote_risks(values: Settings) -> Iterator[str]:
    for key, changes in values.items():
        if "." in key and any("ssh" in text.lower() or "\\" in text for text in (key, *map(str, changes))):
            yield f"set {key}, which may run commands over SSH"
    for path in filter(None, values.get("cluster", ())):
        yield from remote_risks(load_cluster(path))
    for path in values.get("workload", ()):
        paths = (
            [each.workload for each in read_frameworks(Path(path))]
            if path.lower().endswith(".toml")
            else [path]
        )
        for each in paths:
            with suppress(InputError):  # it needs a format, and none of those can name a remote
                if not is_generated(each) and (own := load_workload(each).cluster):
                    yield from remote_risks(own)


def _rows(path: Path) -> list[dict[str, str]]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))
    except (csv.Error, UnicodeError) as error:
        raise InputError(f"{path}: {error}") from None


def _differing(name: str, before: list[dict[str, str]], now: list[dict[str, str]]) -> Iterator[str]:
    if len(before) != len(now):
        yield f"{name}: {len(before):,} rows before, {len(now):,} now"
        return
    if before and not before[0].keys() & now[0].keys():
        yield f"{name}: the stored table has other columns"
    named = {row.get("scenario"): row for row in now}
    if len(named) == len(now) and named.keys() == {row.get("scenario") for row in before}:
        now = [named[row.get("scenario")] for row in before]  # another ranking puts them in another order
    for line, (old, new) in enumerate(zip(before, now, strict=True), 2):
        for each in differences(_figures(old), _figures(new)):
            yield f"{name}, line {line} ({new.get('scenario') or next(iter(new.values()))}): {each}"


def _figures(row: dict[str, str]) -> dict[str, Any]:
    """Names are left out, since they may hold paths, which the stored study has made relative."""
    figures: dict[str, Any] = {}
    for key, text in row.items():
        with suppress(ValueError, TypeError):
            if key not in _WORDS:
                figures[key] = float(text) if text else None
    return figures
