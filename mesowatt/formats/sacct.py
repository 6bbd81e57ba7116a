"""Slurm's accounting records: which are jobs, which are kept, and what they held."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial

from mesowatt.formats import limits
from mesowatt.formats import values as v
from mesowatt.formats.files import Source
from mesowatt.formats.logs import Accounted, AccountingLog
from mesowatt.formats.sacct_layout import COMMAND, DATES, read_layout, repairs
from mesowatt.formats.table import Columns, Row, Table
from mesowatt_core.jobs import Workload

_USAGE = ("MaxRSS", "MaxVMSize", "MaxDiskRead", "MaxDiskWrite")  # unused, but they show a damaged line
_COLUMNS: Columns = {
    "JobID": ["JobIDRaw"],
    "NCPUS": ["AllocCPUS"],
    "NNodes": ["AllocNodes"],
    "Elapsed": ["ElapsedRaw"],
    "AllocTRES": ["ReqTRES"],
    "AllocGRES": ["ReqGRES"],
    **dict.fromkeys(("State", *DATES, "Timelimit", "TimelimitRaw"), ()),
    **dict.fromkeys(("ReqCPUS", "ReqNodes", "ReqMem", "Partition", "JobName", *_USAGE), ()),
}
_KEPT = ("COMPLETED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY", "DEADLINE", "CANCELLED", "SUSPENDED", "RESIZING")
_DROPPED = ("PENDING", "RUNNING", "REQUEUED", "PREEMPTED", "REVOKED", "BOOT_FAIL", "NODE_FAIL")
_SIZE = re.compile(r"(\d{1,15}(?:[.,]\d{1,9})?)([KMGTP]?)([cn?]?)", re.IGNORECASE)
_ID = re.compile(r"\d\S*")


def read_workload(source: Source) -> Workload:
    table = read_layout(source, _COLUMNS)
    _check_columns(table)
    table.time_columns = DATES
    log = AccountingLog(source, lambda row: _cpus(row) * (_run_s(row) or 0))
    clipped = 0
    for row, steps in _jobs_with_steps(table):
        log.take(row, partial(_read_job, steps=steps))
        clipped += row.text("AllocTRES").endswith("+")
    if not log.records and not log.dropped and any(table):
        raise source.error("no jobs: every JobID has a dot, which marks a step")
    if clipped:
        log.notes.append(f"jobs whose clipped AllocTRES may hide GPUs (use sacct --parsable2): {clipped:,}")
    return log.dated_workload()


def _check_columns(table: Table) -> None:
    has = table.columns.keys()
    missing = [] if "JobID" in has else ["JobID"]
    if not has & {"Submit", "Eligible"}:
        missing.append("Submit")
    if "Elapsed" not in has and not has >= {"Start", "End"}:
        missing += [column for column in ("Start", "End", "Elapsed") if column not in has]
    if not has & {"NCPUS", "AllocTRES", "ReqCPUS"}:
        missing.append("NCPUS")
    if missing:
        raise table.source.error(
            f"missing the columns {', '.join(missing)}. Export it again with:\n{COMMAND}"
        )


def _jobs_with_steps(table: Table) -> Iterator[tuple[Row, list[Row]]]:
    """A step whose job has no line belongs to nothing, and is no job itself."""
    job: Row | None = None
    steps: list[Row] = []
    for row in map(_repaired, table):
        name = row.text("JobID")
        job_name = job.text("JobID") if job else ""
        if not _is_step(row, job):
            if job:
                yield job, steps
            job, steps = row, []
        elif name.partition(".")[0].rstrip("+") == job_name.rstrip("+"):
            steps.append(row)
    if job:
        yield job, steps


def _is_step(row: Row, job: Row | None) -> bool:
    name, job_name = row.text("JobID"), job.text("JobID") if job else ""
    if job and name == job_name and job.text("Partition") and not row.text("Partition"):
        return True  # a spreadsheet has turned step 12.0 into 12
    if not name.endswith("+") or "." in name:
        return "." in name and bool(_ID.fullmatch(name))
    # A clipped id may have lost its dot. Steps have no partition or time limit of their own.
    if name[:-1] == job_name or row.text("JobName") in ("batch", "extern", "interactive"):
        return True
    telling = [column for column in ("Partition", "Timelimit") if column in row.table.columns]
    if name == job_name and not telling:
        cause = f"the clipped id {v.shown(name)} may be a job or a step. Export it again with:\n{COMMAND}"
        raise row.table.source.error(cause, row.line)
    return any(not row.text(column) for column in telling)


def _repaired(row: Row) -> Row:
    """The row with separators inside free text put back, if all readable ways to do that agree."""
    width = len(row.table.header.titles)
    if len(row.cells) <= width:
        return row
    readable = {}
    for candidate in [*repairs(row), *([] if any(row.cells[width:]) else [_cut(row, width)])]:
        with suppress(v.Invalid):
            _check_line(candidate)
            readable[_read_job(candidate, [])] = candidate
    return readable.popitem()[1] if len(readable) == 1 else row


def _cut(row: Row, width: int) -> Row:
    return Row(row.table, row.line, row.cells[:width])


def _check_line(row: Row) -> None:
    titles = row.table.header.titles
    if len(row.cells) != len(titles) and len(row.cells) != len(titles) - (not titles[-1]):
        raise v.Invalid(f"has {len(row.cells)} fields, not {len(titles)}")
    if not _ID.fullmatch(row.text("JobID")):
        raise v.Invalid(f"JobID: {v.shown(row.text('JobID'))} is not a job id")
    for column in ("ReqMem", *_USAGE):
        if (cell := row.text(column)) and not _SIZE.fullmatch(cell) and not cell.endswith("+"):
            raise v.Invalid(f"{column}: {v.shown(cell)} is not a size")


def _read_job(row: Row, steps: list[Row]) -> Accounted | str:
    """The job, or the reason to drop it."""
    _check_line(row)
    submit, eligible, start, end = (row.date(column) or None for column in DATES)
    run_s = _run_s(row)
    if reason := _reason_to_drop(row, start, end, run_s):
        return reason
    for step in steps:
        with v.within(f"its step in line {step.line}"):
            _check_line(step)
    arrival = eligible or submit
    if arrival is None or run_s is None:
        return "no submit time" if arrival is None else "no run time"
    # Steps only fill in what the job's own line leaves empty.
    cpus = next(filter(None, map(_cpus, (row, *steps))), 0)
    if not cpus:
        return "no processors"
    hosts = _count(row, "NNodes") or _tres(row).get("node") or _count(row, "ReqNodes") or 1
    with v.within("NNodes"):
        hosts = v.whole(hosts, 1, limits.UNITS)
    partition = row.text("Partition")
    return Accounted(
        name=row.text("JobID"),
        arrival_s=arrival,
        start_s=start,
        run_s=run_s,
        cpus=cpus,
        hosts=hosts,
        mem_mib=next(filter(None, (_mem_mib(line, cpus, hosts) for line in (row, *steps))), 0),
        gpus=_gpus(row, hosts),
        limit_s=_limit_s(row),
        queue=partition,
        partitions=tuple(filter(None, partition.split(","))),
    )


def _reason_to_drop(row: Row, start: float | None, end: float | None, run_s: float | None) -> str:
    has = row.table.columns
    state = _state(row.text("State")) if "State" in has else ""
    if state in _DROPPED:
        return f"state {state}"
    if state in ("CANCELLED", "") and (start is None if "Start" in has else not run_s):
        return "cancelled before it started" if state else "never started"
    if end is None and (state in ("SUSPENDED", "RESIZING") or (not state and "End" in has)):
        return "has not ended"
    return ""


@lru_cache(maxsize=256)
def _state(cell: str) -> str:
    word = cell.upper().partition(" ")[0]
    matches = [
        state
        for state in _KEPT + _DROPPED
        if state == word or (word.endswith("+") and state.startswith(word[:-1]))
    ]
    if len(matches) != 1:
        raise v.Invalid(f"State: {v.shown(cell)} is not a known state")
    return matches[0]


def _run_s(row: Row) -> float | None:
    if row.text("Elapsed") and not row.text("Elapsed").endswith("+"):
        row.refuse_day_fraction("Elapsed")
        return row.duration("Elapsed")
    start, end = row.date("Start"), row.date("End")
    return end - start if start and end and end >= start else None


def _limit_s(row: Row) -> float | None:
    """Words such as UNLIMITED and Partition_Limit mean none."""
    if row.text("Timelimit")[:1].isdecimal() and not row.text("Timelimit").endswith("+"):
        return row.duration("Timelimit")
    if row.text("TimelimitRaw")[:1].isdecimal():
        return 60 * row.checked("TimelimitRaw", v.count_of(0, limits.SECONDS).read)
    return None


def _count(row: Row, column: str) -> int:
    cell = row.text(column)
    if not cell:
        return 0
    if cell.endswith("K") and _SIZE.fullmatch(cell):  # sacct abbreviates 2048 as 2K
        return round(_mib(cell[:-1]) * 1024)
    return row.checked(column, v.whole)


def _cpus(row: Row) -> int:
    return _count(row, "NCPUS") or round(_tres(row).get("cpu", 0)) or _count(row, "ReqCPUS")


def _mib(size: str) -> float:
    found = _SIZE.fullmatch(size)
    if not found:
        raise v.Invalid(f"{v.shown(size)} is not a size")
    return v.number(float(found[1].replace(",", ".")) * float(v.MIB_PER[found[2].lower() or "m"]))


def _mem_mib(row: Row, cpus: int, hosts: int) -> float:
    cell = row.text("ReqMem")
    with v.within("ReqMem"):
        requested = v.number(_mib(cell) * {"c": cpus, "n": hosts}.get(cell[-1].lower(), 1)) if cell else 0
    return requested or _tres(row).get("mem", 0)


def _tres(row: Row) -> dict[str, float]:
    return _read_tres(row.text("AllocTRES"))


@lru_cache(maxsize=4096)
def _read_tres(cell: str) -> dict[str, float]:
    """CPUs, nodes, MiB and GPUs from text such as cpu=16,gres/gpu:a100=2,mem=32G,node=1."""
    items = cell.lower().split(",")
    amounts = {}
    for item in filter(None, items[:-1] if cell.endswith("+") else items):
        key, equals, value = map(str.strip, item.partition("="))
        with v.within("AllocTRES"):
            if not equals:
                raise v.wrong(cell, "a list such as cpu=4,mem=8G")
            if key in ("cpu", "node", "mem", "gres/gpu") or key.startswith("gres/gpu:"):
                amounts[key] = _mib(value) if key == "mem" else _mib(value.rstrip("k")) * _unit(value)
    return amounts


def _unit(count: str) -> int:
    return 1024 if count.endswith("k") else 1


def _gpus(row: Row, hosts: int) -> int:
    """The untyped count already includes the typed ones."""
    tres = _tres(row)
    total = tres.get("gres/gpu") or sum(count for key, count in tres.items() if key.startswith("gres/gpu:"))
    if not total:  # before Slurm 20.11 there was a column of its own, which counts for each node
        total = hosts * sum(
            map(int, re.findall(r"\bgpu(?::[^:,]+)??:(\d{1,4})(?![\w:])", row.text("AllocGRES")))
        )
    with v.within("GPUs"):
        return v.whole(total, 0, limits.GPUS * hosts)
