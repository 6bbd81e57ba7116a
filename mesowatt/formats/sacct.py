"""Slurm's accounting records: which are jobs, which are kept, and what they held."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, lru_cache, partial
from unicodedata import normalize

from mesowatt.formats import limits, sacct_history, sacct_owners, zones
from mesowatt.formats import values as v
from mesowatt.formats.files import Source
from mesowatt.formats.logs import Accounted, AccountingLog, in_order
from mesowatt.formats.recognise import is_json
from mesowatt.formats.sacct_json import read_json
from mesowatt.formats.sacct_layout import DATES, has_shifted_cells, read_layout, repairs
from mesowatt.formats.slurm_conf import expand_hosts
from mesowatt.formats.slurm_others import SACCT
from mesowatt.formats.table import Columns, Row, Table
from mesowatt_core.errors import InputError
from mesowatt_core.jobs import Workload

_USAGE = ("MaxRSS", "MaxVMSize", "MaxDiskRead", "MaxDiskWrite")  # unused, but they show a damaged line
_COLUMNS: Columns = {
    "JobID": ["JobIDRaw"],
    "NCPUS": ["AllocCPUS"],
    "NNodes": ["AllocNodes"],
    "Elapsed": ["ElapsedRaw"],
    "AllocGRES": ["ReqGRES"],
    **dict.fromkeys(("State", *DATES, "Suspended", "Timelimit", "TimelimitRaw", "AllocTRES", "ReqTRES"), ()),
    **dict.fromkeys(("ReqCPUS", "ReqNodes", "ReqMem", "NodeList", "Partition", "JobName", "SubmitLine"), ()),
    **dict.fromkeys(_USAGE, ()),
    **sacct_owners.COLUMNS,
}
_RAN = ("COMPLETED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY")
_MAY_NOT_HAVE_RUN = ("CANCELLED", "DEADLINE", "BOOT_FAIL", "NODE_FAIL", "PREEMPTED", "LAUNCH_FAILED")
_MAY_NOT_HAVE_ENDED = ("SUSPENDED", "RESIZING", "REQUEUED", "REQUEUE_HOLD", "SPECIAL_EXIT", "COMPLETING")
_DROPPED = ("PENDING", "RUNNING", "CONFIGURING", "STOPPED", "REVOKED")
_STATES = _RAN + _MAY_NOT_HAVE_RUN + _MAY_NOT_HAVE_ENDED + _DROPPED
_UNENDED = "has not ended"
_SIZE = re.compile(r"(\d{1,15}(?:[.,]\d{1,9})?)([KMGTP]?)([cn?]?)", re.IGNORECASE)
_ID = re.compile(r"\d\S*")
_CLIPPED_LIMIT = re.compile(r"(\d{1,4})-(\d\d):(\d\d):?\d?\+")  # limits are whole minutes
_CLOCK_CHANGE_S = 3600


def read_workload(source: Source) -> Workload:
    table = (read_json if is_json(source) else read_layout)(source, _COLUMNS)
    _check_columns(table)
    table.time_columns = DATES
    log = AccountingLog(source, lambda row: _cpus(row) * (_run_s(row) or 0), _submitted_s)
    unended = set()
    any_job = False
    for row, steps in _jobs_with_steps(table):
        any_job = True
        if log.take(row, partial(_read_owned_job, steps=steps)) in (
            _UNENDED,
            "state RUNNING",
            "state PENDING",
        ):
            unended.add(row.text("JobID"))
    if not any_job and any(table):
        raise source.error("no jobs: every JobID has a dot, which marks a step")
    _join_records(log, unended)
    owners = {(job.user, job.account, job.qos) for job in log.records.values()}
    if clipped := sorted({name for owner in owners for name in owner if name.endswith("+")}):
        log.notes.append(
            f"users, accounts or QOS whose names are clipped, such as {clipped[0]!r}, so that several may count "
            f"as one: {len(clipped):,}; export with --parsable2"
        )
    counts_hosts = bool(table.columns.keys() & {"NNodes", "AllocTRES", "NodeList", "ReqTRES", "ReqNodes"})
    return log.dated_workload(counts_hosts)


def _join_records(log: AccountingLog, unended: set[str]) -> None:
    lines, records = list(log.records), list(log.records.values())
    if sacct_history.looks_truncated(records):
        raise _export_again(log.source, "starts or ends were cut to the period, as --truncate does")
    jobs = {}
    for position, outcome in sacct_history.by_job(records, unended):
        if isinstance(outcome, str):
            log.drop(lines[position], records[position], outcome)
        else:
            jobs[lines[position]] = outcome
    log.records = dict(zip(jobs, sacct_history.grouped(list(jobs.values())), strict=True))


def _export_again(source: Source, cause: str, line: int | None = None) -> InputError:
    return source.error(f"{cause}. Export it again with:\n{SACCT}", line)


def _check_columns(table: Table) -> None:
    has = table.columns.keys()
    missing = [] if "JobID" in has else ["JobID"]
    if not has & {"Submit", "Eligible"}:
        missing.append("Submit")
    if "Elapsed" not in has and not has >= {"Start", "End"}:
        missing += [column for column in ("Start", "End", "Elapsed") if column not in has]
    if not has & {"NCPUS", "AllocTRES", "ReqTRES", "ReqCPUS"}:
        missing.append("NCPUS")
    if missing:
        raise _export_again(table.source, f"missing the columns {', '.join(missing)}")
    if not has & {"State", "End"}:
        raise _export_again(table.source, "with no column State or End, a running job would pass as finished")


def _jobs_with_steps(table: Table) -> Iterator[tuple[Row, list[Row]]]:
    """A step whose job has no line belongs to nothing, and is no job itself."""
    job: Row | None = None
    steps: list[Row] = []
    sure = cache(partial(_sure_cells, table))
    for row in (_repaired(row, sure) for row in table):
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
        raise _export_again(
            row.table.source, f"the clipped id {v.shown(name)} may be a job or a step", row.line
        )
    return any(not row.text(column) for column in telling)


def _sure_cells(table: Table, column: str) -> set[str]:
    if column not in table.columns:
        return set()
    return {row.text(column) for row in table if len(row.cells) == len(table.header.titles)} - {""}


def _repaired(row: Row, sure: Callable[[str], set[str]]) -> Row:
    """The row with separators inside free text put back, if the likeliest readable ways to do that agree."""
    width = len(row.table.header.titles)
    if len(row.cells) <= width:
        return row
    readable: list[tuple[Accounted | str, Row]] = []
    for candidate in [*repairs(row), *([] if any(row.cells[width:]) else [_cut(row, width)])]:
        with suppress(v.Invalid, InputError):
            _check_line(candidate)
            if not has_shifted_cells(candidate):
                readable.append((_read_job(candidate, []), candidate))
    for is_likely in (
        lambda way: way.text("Partition") in sure("Partition"),
        lambda way: way.text("SubmitLine").count("|") == len(row.cells) - width,
    ):
        if len(dict(readable)) > 1:
            readable = [(job, way) for job, way in readable if is_likely(way)] or readable
    if len(dict(readable)) != 1:
        return row
    ways = [way for _, way in reversed(readable)]
    return max(ways, key=lambda way: sum(way.text(column) in sure(column) for column in sacct_owners.OWNERS))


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


def _read_owned_job(row: Row, steps: list[Row]) -> Accounted | str:
    job = _read_job(row, steps)
    return job if isinstance(job, str) else sacct_owners.with_owner(job, row)


def _read_job(row: Row, steps: list[Row]) -> Accounted | str:
    """The job, or the reason to drop it."""
    _check_line(row)
    if "+" in "".join(row.cells):
        _refuse_clipped(row)
    state = _state(row.text("State")) if "State" in row.table.columns else ""
    run_s = _elapsed_s(row)
    submit, eligible, start, end = in_order(row, DATES, run_s)
    if run_s is None and start and end and end >= start:
        run_s = end - start
    if reason := _reason_to_drop(row, state, start, end, run_s, bool(steps)):
        return reason
    for step in steps:
        with v.within(f"its step in line {step.line}"):
            _check_line(step)
    if not (eligible or submit) or run_s is None:
        return "no run time" if eligible or submit else "no submit time"
    if start and end and not row.table.source.timezone:
        _refuse_clock_change(row, start, end, run_s)
    # A requeue overwrites Eligible, and a resize Submit too, with a time after the start.
    arrival = next((time for time in (eligible, submit) if time and time <= (start or time)), start)
    assert arrival is not None
    # Steps only fill in what the job's own line leaves empty.
    cpus = next(filter(None, map(_cpus, (row, *steps))), 0)
    if not cpus:
        return "no processors"
    with v.within("NNodes"):
        hosts = v.whole(_hosts(row), 1, limits.UNITS)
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
        queue="" if partition.endswith("+") else partition,  # a cluster may tell the rest of the name
        partitions=tuple(filter(None, partition.split(","))),
        end_s=end,
        state=state,
        held_s=max(0, arrival - (submit or arrival)),
    )


def _refuse_clipped(row: Row) -> None:
    """Fixed-width output cuts a cell short and ends it with a plus."""
    needed = ["AllocTRES", "AllocGRES", "NCPUS", "NNodes", *DATES]
    if not row.text("AllocTRES"):
        needed += ["ReqTRES", "ReqMem"] + ["NodeList"] * (not row.text("NNodes"))
    if not (row.text("Start") and row.text("End")):
        needed.append("Elapsed")
    for column in needed:
        if row.text(column).endswith("+"):
            raise _export_again(
                row.table.source, f"{column}: {v.shown(row.text(column))} is clipped", row.line
            )


def _refuse_clock_change(row: Row, start: float, end: float, run_s: float) -> None:
    """A job that was suspended for an hour looks the same, but may do so on any day."""
    gap_s = end - start - run_s
    if (
        abs(gap_s) == _CLOCK_CHANGE_S
        and row.duration("Suspended") != gap_s
        and zones.clocks_changed(start, end)
    ):
        raise row.table.source.error(
            "Start and End are an hour off Elapsed, so the dates are local and the clocks changed; "
            "give their zone, as in --timezone Europe/Berlin, even if that is UTC",
            row.line,
        )


def _submitted_s(row: Row) -> float | None:
    return row.date("Eligible") or row.date("Submit") or None


def _reason_to_drop(
    row: Row, state: str, start: float | None, end: float | None, run_s: float | None, has_steps: bool
) -> str:
    has = row.table.columns
    if state in _DROPPED:
        return f"state {state}"
    nodes = row.text("NodeList")
    if not run_s or (state in _MAY_NOT_HAVE_RUN and nodes.startswith("None assig")):
        # Slurm may give a job that never ran a Start, as a rule the same as its End.
        if "AllocTRES" in has:
            held = bool(row.text("AllocTRES") or (nodes and not nodes.startswith("None")))
        elif "NodeList" in has:
            held = not nodes.startswith("None")
        else:
            held = state in _RAN or has_steps or run_s is None
        if not held or ("Start" in has and start is None):
            return "cancelled before it started" if state == "CANCELLED" else "never started"
    if end is None and "End" in has and (not state or state in _MAY_NOT_HAVE_ENDED):
        return _UNENDED
    return _UNENDED if state == "SUSPENDED" and end is None else ""


@lru_cache(maxsize=256)
def _state(cell: str) -> str:
    word = normalize("NFKC", cell).upper().partition(" ")[0].rstrip(".")
    matches = [
        state for state in _STATES if state == word or (word.endswith("+") and state.startswith(word[:-1]))
    ]
    if len(matches) != 1:
        raise v.Invalid(f"State: {v.shown(cell)} is not a known state")
    return matches[0]


def _elapsed_s(row: Row) -> float | None:
    if not row.text("Elapsed") or row.text("Elapsed").endswith("+"):
        return None
    row.refuse_day_fraction("Elapsed")
    return row.duration("Elapsed")


def _run_s(row: Row) -> float | None:
    if (elapsed_s := _elapsed_s(row)) is not None:
        return elapsed_s
    start, end = row.date("Start"), row.date("End")
    return end - start if start and end and end >= start else None


def _limit_s(row: Row) -> float | None:
    """Words such as UNLIMITED and Partition_Limit mean none."""
    if row.text("Timelimit")[:1].isdecimal() and not row.text("Timelimit").endswith("+"):
        return row.duration("Timelimit")
    if clipped := _CLIPPED_LIMIT.fullmatch(row.text("Timelimit")):
        days, hours, minutes = map(int, clipped.groups())
        return ((days * 24 + hours) * 60 + minutes) * 60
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


def _hosts(row: Row) -> float:
    if hosts := _count(row, "NNodes") or _read_tres(row.text("AllocTRES")).get("node"):
        return hosts
    listed = row.text("NodeList")
    if listed and not listed.startswith("None"):
        return len(expand_hosts(listed))
    return _tres(row).get("node") or _count(row, "ReqNodes") or 1


def _mib(size: str) -> float:
    found = _SIZE.fullmatch(size)
    if not found:
        raise v.Invalid(f"{v.shown(size)} is not a size")
    return v.number(float(found[1].replace(",", ".")) * float(v.MIB_PER[found[2].lower() or "m"]))


def _mem_mib(row: Row, cpus: int, hosts: int) -> float:
    """What it held, which may be many times what it asked for."""
    if held := _read_tres(row.text("AllocTRES")).get("mem"):
        return held
    cell = row.text("ReqMem").removesuffix("+")
    with v.within("ReqMem"):
        requested = v.number(_mib(cell) * {"c": cpus, "n": hosts}.get(cell[-1].lower(), 1)) if cell else 0
    return requested or _tres(row).get("mem", 0)


def _tres(row: Row) -> dict[str, float]:
    return _read_tres(row.text("AllocTRES") or row.text("ReqTRES"))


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
    if not total and row.text("AllocGRES"):  # before Slurm 20.11, a column that counts for each node
        total = hosts * sum(
            map(int, re.findall(r"\bgpu(?::[^:,]+)??:(\d{1,4})(?![\w:])", row.text("AllocGRES")))
        )
    with v.within("GPUs"):
        return v.whole(total, 0, limits.GPUS * hosts)
