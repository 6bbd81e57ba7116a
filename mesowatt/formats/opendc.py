"""OpenDC's workloads: tasks.parquet, and fragments.parquet with each task's CPU use over time."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from msgspec.structs import replace

from mesowatt.formats import limits
from mesowatt.formats import values as v
from mesowatt.formats.dependencies import check_dependencies
from mesowatt.formats.files import Source
from mesowatt.formats.logs import width_kind
from mesowatt.formats.native_cluster import read_cluster
from mesowatt.paths import located
from mesowatt_core.errors import InputError
from mesowatt_core.jobs import JobSpec, Phase, Workload
from mesowatt_core.units import MILLI

Database = duckdb.DuckDBPyConnection
_TASK = ("id", "submission_time", "duration", "cpu_count", "cpu_capacity", "mem_capacity")
_OPTIONAL = ("deadline", "parents", "children", "gpu_count", "name", "nature", "deferrable")
_FRAGMENT = ("id", "duration", "cpu_usage")
_MS_US = 1000
_MOST_MS = limits.SECONDS * 1000
_EARLIEST_DATE_MS = 10**11  # in 1973; smaller times count from the start of the trace
SETTINGS: dict[str, Any] = {"threads": 1, "autoinstall_known_extensions": False, "temp_directory": ""}


def read_workload(source: Source) -> Workload:
    fragments, topology = source.path.with_name("fragments.parquet"), source.path.with_name("topology.json")
    sources, notes = [source.path], []
    with duckdb.connect(config=SETTINGS) as database:
        with reading(source.path):
            tasks = _read_tasks(database, source.path)
            first_ms = min((task["submission_time"] or 0) for task in tasks)
            jobs = _jobs(tasks, first_ms)
        if located(fragments).exists():
            sources.append(fragments)
            with reading(fragments):
                notes += _add_phases(database, fragments, jobs, [task["cpu_capacity"] for task in tasks])
    if unmeasured := sum(bool(job.duration_us and not job.phases) for job in jobs):
        notes.append(f"tasks with no fragments, which use their CPUs in full: {unmeasured:,}")
    if dated := sum(job.deadline_us is not None for job in jobs):
        notes.append(f"tasks whose deadline is read as their latest start, as OpenDC documents it: {dated:,}")
    return Workload(
        jobs=tuple(jobs),
        cluster=read_cluster(Source(topology), "opendc-topology") if located(topology).exists() else None,
        epoch_s=epoch_of(first_ms, source),
        sources=tuple(map(str, sources)),
        notes=tuple(notes),
    )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        with v.in_file(path):
            yield
    except duckdb.Error as error:
        raise InputError(f"{path}: not OpenDC's Parquet: {str(error).splitlines()[0][:200]}") from None


def epoch_of(first_ms: int, source: Source) -> float | None:
    if first_ms < _EARLIEST_DATE_MS:
        return None
    return datetime.fromtimestamp(first_ms / 1000, UTC).replace(tzinfo=source.zone).timestamp()


def open_view(
    database: Database, path: Path, view: str, required: tuple[str, ...], most: int
) -> dict[str, str]:
    """Makes a view of the file, and returns the type of each column."""
    pattern = re.sub(r"[*?\[]", r"[\g<0>]", str(located(path).absolute()))  # DuckDB takes a name for a glob
    table = database.read_parquet(pattern, file_row_number=True, hive_partitioning=False)
    types = {name.lower(): str(kind) for name, kind in zip(table.columns, table.types, strict=True)}
    if missing := [column for column in required if column not in types]:
        raise v.Invalid(f"not OpenDC's {view}.parquet: it has no column {', '.join(missing)}")
    if table.count("*").fetchall()[0][0] > most:
        raise v.Invalid(f"more than the limit of {most:,} {view}")
    table.create_view(view)
    return types


def as_ms(column: str, kind: str) -> str:
    if kind.startswith(("TIMESTAMP", "DATE")):
        return f"epoch_ms({column})"
    if kind == "VARCHAR":
        return f"coalesce(try_cast({column} AS BIGINT), epoch_ms(try_cast({column} AS TIMESTAMP)), {_unread(column)})"
    return f"{column}::BIGINT"


def _unread(column: str) -> str:
    return f"CASE WHEN {column} <> '' THEN error('{column}: ' || {column} || ' is not a time') END"


def _read_tasks(database: Database, path: Path) -> list[dict[str, Any]]:
    types = open_view(database, path, "tasks", _TASK, limits.ENTRIES)
    casts = {
        **{column: as_ms(column, types.get(column, "")) for column in ("submission_time", "deadline")},
        **{column: f"{column}::VARCHAR" for column in ("id", "name", "nature", "deferrable")},
        **{column: f"{column}::VARCHAR[]" for column in ("parents", "children")},
    }
    columns = [column for column in (*_TASK, *_OPTIONAL) if column in types]
    selected = ", ".join(casts.get(column, f"{column}::DOUBLE") for column in columns)
    rows = database.execute(f"SELECT {selected} FROM tasks ORDER BY file_row_number").fetchall()
    if not rows:
        raise v.Invalid("no tasks")
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _jobs(tasks: list[dict[str, Any]], first_ms: int) -> list[JobSpec]:
    jobs: dict[str, JobSpec] = {}
    for row, task in enumerate(tasks, 1):
        with v.within(f"row {row}"):
            job = _job(task, first_ms)
            if jobs.setdefault(job.name, job) is not job:
                raise v.Invalid(f"id: {v.shown(job.name)} is given twice")
    for task in tasks:
        for child in task.get("children") or ():
            if child in jobs:
                jobs[child].after[task["id"]] = "ok"
    check_dependencies(list(jobs.values()))
    return list(jobs.values())


def _job(task: dict[str, Any], first_ms: int) -> JobSpec:
    cpus = v.field(task, "cpu_count", v.count_of(1).read)
    v.field(task, "cpu_capacity", v.number)
    deadline_ms = v.field(task, "deadline", _read_ms) if (task.get("deadline") or 0) > 0 else None
    duration_ms = v.field(task, "duration", _read_ms)
    return JobSpec(
        name=v.field(task, "id", v.name),
        kind=width_kind(cpus),
        cpus=cpus * MILLI,
        mem=v.field(task, "mem_capacity", v.amount),
        gpus=v.field(task, "gpu_count", v.count_of(0, limits.GPUS).read) if task.get("gpu_count") else 0,
        submit_us=round((v.field(task, "submission_time", _read_ms) - first_ms) * _MS_US),
        duration_us=round(duration_ms * _MS_US),
        deadline_us=None
        if deadline_ms is None
        else round(max(0, deadline_ms + duration_ms - first_ms) * _MS_US),
        after=dict.fromkeys(filter(None, task.get("parents") or ()), "ok"),
        labels={key: task[key] for key in ("name", "nature", "deferrable") if task.get(key)},
    )


def _read_ms(value: Any) -> float:
    return v.number(value, _MOST_MS)


def _add_phases(database: Database, path: Path, jobs: list[JobSpec], capacities: list[float]) -> list[str]:
    """Gives the jobs their phases, and returns notes."""
    columns = open_view(database, path, "fragments", _FRAGMENT, limits.FRAGMENTS)
    owner = "task_id" if "task_id" in columns else "id"  # in OpenDT's layout, `id` is the fragment's own
    sound = f"duration::DOUBLE BETWEEN 0 AND {_MOST_MS} AND cpu_usage::DOUBLE BETWEEN 0 AND {limits.AMOUNT}"
    unsound = f"SELECT file_row_number FROM fragments WHERE ({sound}) IS NOT TRUE LIMIT 1"
    if bad := database.execute(unsound).fetchall():
        raise v.Invalid(f"row {bad[0][0] + 1}: duration and cpu_usage must be numbers of 0 or more")
    found = database.execute(
        f"""SELECT task.file_row_number::INTEGER AS task, (part.duration::DOUBLE * {_MS_US})::BIGINT AS us,
            part.cpu_usage::DOUBLE AS mhz
        FROM fragments part JOIN tasks task ON part.{owner}::VARCHAR = task.id::VARCHAR
        WHERE part.duration::DOUBLE > 0 ORDER BY task, part.file_row_number"""
    ).fetchnumpy()
    task, lengths, usage = (np.asarray(found[column]) for column in ("task", "us", "mhz"))
    bounds = np.searchsorted(task, np.arange(len(jobs) + 1))
    phase = cache(lambda length, use: Phase(length, None, use))  # most recur many times
    notes: Counter[str] = Counter()
    for index, (job, capacity) in enumerate(zip(jobs, capacities, strict=True)):
        own = slice(bounds[index], bounds[index + 1])
        if own.start == own.stop or not job.duration_us or not capacity:
            continue
        if abs(lengths[own].sum(dtype=float) - job.duration_us) > lengths[own].max():
            notes["tasks whose fragments are cut, or the last one drawn out, to last their duration"] += 1
        if usage[own].max() > capacity:
            notes["tasks that use more than their cpu_capacity, and are held to it"] += 1
        stretches = _merged(lengths[own], np.minimum(usage[own] / capacity, 1), job.duration_us)
        jobs[index] = replace(job, phases=tuple(map(phase, *stretches)))
    return [f"{note}: {count:,}" for note, count in notes.items()]


def _merged(lengths: Any, uses: Any, duration_us: int) -> tuple[list[int], list[float]]:
    """The lengths and uses with equal neighbours as one, ending when the task does."""
    starts = np.cumsum(lengths, dtype=float) - lengths
    kept = (starts < duration_us) & np.append(True, uses[1:] != uses[:-1])
    return np.diff(starts[kept].astype(np.int64), append=duration_us).tolist(), uses[kept].tolist()
