"""The Standard Workload Format of the Parallel Workloads Archive."""

import re
from functools import lru_cache
from math import isfinite

from msgspec import Struct
from msgspec.structs import astuple, replace

from mesowatt.formats import limits
from mesowatt.formats import values as v
from mesowatt.formats.dependencies import check_dependencies
from mesowatt.formats.files import Source
from mesowatt.formats.logs import Log, own_machine, width_kind
from mesowatt_core.jobs import JobSpec, Workload
from mesowatt_core.units import MILLI, SECOND_US

_FIELDS = 18
_PARTS = ("2", "3", "4")  # statuses: to be continued, and the last part of a job that completed or failed
_PARTED = re.compile(r"\d++ *([;,|]) *(?:-?[\d.]++ *\1 *){4}")
_HEADER = re.compile(r";\s*(MaxProcs|MaxNodes|UnixStartTime)\s*:\s*(\d{1,3}(?:[, ]\d{3})+|\d{1,12})\b", re.I)


class _Record(Struct, gc=False):
    line: int
    name: str
    submit: float
    wait: float
    run: float
    width: float
    limit: float
    memory_kb: float
    is_part: bool  # of a job that was swapped out or checkpointed
    owner: tuple[str, str, str]  # its user, group and queue
    parent: str  # the number of the preceding job
    think: float


def read_workload(source: Source) -> Workload:
    header: dict[str, int] = {}
    records: list[_Record | int] = []  # or the number of a line that is none
    has_parts = has_parents = False
    for number, line in enumerate(source.lines(), 1):
        fields = line.split()
        if not fields:
            continue
        record = None if fields[0][0] in ";#" else _read_record(fields, number)
        if record:
            records.append(record)
            has_parts, has_parents = has_parts or record.is_part, has_parents or bool(record.parent)
            continue
        if not records and (parted := _PARTED.match(line.strip())):
            raise source.error(
                f"an SWF record is 18 numbers separated by spaces, not by {parted[1]!r}", number
            )
        if fields[0][0] in ";#" or not (records or fields[0].isdecimal()):
            if not records and (found := _HEADER.match(line.strip())):
                header.setdefault(found[1].lower(), int(re.sub("[, ]", "", found[2])))
        else:
            records.append(number)
    processors = header.get("maxprocs") or header.get("maxnodes") or 0
    log = Log(source)
    records = _whole_jobs(records) if has_parts else records
    chained = [each for each in records if not isinstance(each, int)] if has_parents else []
    parents = _find_parents(chained)
    places: dict[int, int] = {}  # among the jobs, by line
    for each in records:
        if isinstance(each, int):
            log.skip("unreadable line", each, detail=f"not a record of {_FIELDS} numbers")
        elif not parents:
            _take(each, processors, log)
        else:
            _take(_timed(each, parents, places, log), processors, log)
            if not log.dropped or log.dropped[-1].line != each.line:
                places[each.line] = len(log.jobs) - 1
    nodes = min(header.get("maxnodes") or 1, processors or 1)
    cluster = own_machine(source, processors, nodes, "swf") if processors else None
    workload = log.workload(cluster, header.get("unixstarttime") or None)
    return _linked(workload, chained, parents, places, source) if parents else workload


def _find_parents(records: list[_Record]) -> dict[int, _Record | None]:
    """By the line of each job that names one. Where numbers repeat, it is the latest before it."""
    known = {_id(record.name): record for record in reversed(records)}
    parents = {}
    for record in records:
        if record.parent:
            parents[record.line] = known.get(record.parent)
        known[_id(record.name)] = record
    return parents


def _timed(record: _Record, parents: dict[int, _Record | None], places: dict[int, int], log: Log) -> _Record:
    """A model with feedback may leave the submit time to the preceding job."""
    parent = parents.get(record.line)
    if record.submit >= 0 or not parent:
        return record
    if parent.line in places:
        return replace(record, submit=log.jobs[places[parent.line]].submit_us / SECOND_US)
    return replace(record, submit=max(parent.submit, 0))


def _linked(
    workload: Workload,
    records: list[_Record],
    parents: dict[int, _Record | None],
    places: dict[int, int],
    source: Source,
) -> Workload:
    """A job that was dropped hands on its own preceding job, and the time that it took."""
    jobs = list(workload.jobs)
    handed_on: dict[int, tuple[_Record | None, float]] = {}
    orphans = 0
    for record in records:
        parent, think = parents.get(record.line), record.think
        if parent and parent.line not in places:
            parent, earlier = handed_on.get(parent.line, (None, 0))
            think += earlier
        if record.line not in places:
            handed_on[record.line] = (parent, think + max(record.run, 0))
        elif parent:
            job, before = jobs[places[record.line]], jobs[places[parent.line]]
            think_us, wait_us = round(min(think, limits.SECONDS) * SECOND_US), job.recorded_wait_us
            if wait_us and before.recorded_wait_us is not None:  # a wait counts from the job's release
                free_us = round((max(parent.submit, 0) + parent.wait + parent.run) * SECOND_US) + think_us
                wait_us = max(0, wait_us - max(0, free_us - job.submit_us))
            jobs[places[record.line]] = replace(
                job, after={before.name: "any"}, think_us=think_us, recorded_wait_us=wait_us
            )
        else:
            orphans += bool(record.parent)
    with v.in_file(source.path):
        check_dependencies(jobs)
    note = f"jobs whose preceding job is dropped or not in the file, which wait for none: {orphans:,}"
    return replace(workload, jobs=tuple(jobs), notes=workload.notes + (note,) * bool(orphans))


def _whole_jobs(records: list[_Record | int]) -> list[_Record | int]:
    """A job's parts add nothing to its own line. Where it has none, they add up to it."""
    whole = {record.name for record in records if isinstance(record, _Record) and not record.is_part}
    jobs: list[_Record | int] = []
    first_parts: dict[str, tuple[int, _Record]] = {}
    for record in records:
        if isinstance(record, int) or not record.is_part:
            jobs.append(record)
        elif record.name in first_parts:
            at, so_far = first_parts[record.name]
            jobs[at] = so_far = replace(so_far, run=max(so_far.run, 0) + max(record.run, 0))
            first_parts[record.name] = (at, so_far)
        elif record.name not in whole:
            first_parts[record.name] = (len(jobs), record)
            jobs.append(record)
    return jobs


def _take(record: _Record, processors: int, log: Log) -> None:
    line, name, submit, wait, run, width, limit, memory_kb, _, (user, group, queue), _, _ = astuple(record)
    submit_us = round(submit * SECOND_US) if submit >= 0 else None
    if run <= 0:
        return log.skip("no run time", line, submit_us=submit_us)
    if width <= 0 or width % 1:
        return log.skip("no processors", line, submit_us=submit_us)
    if width > (processors or limits.UNITS):
        return log.skip("wider than the machine", line, width * run, submit_us=submit_us)
    if submit_us is None:
        return log.skip("no submit time", line, width * run)
    duration_us = round(run * SECOND_US)
    job = JobSpec(
        name=name,
        kind=width_kind(width),
        units=int(width),
        cpus=MILLI,
        mem=int(min(memory_kb / 1024, limits.AMOUNT) * MILLI) if memory_kb > 0 else 0,
        submit_us=submit_us,
        duration_us=duration_us,
        estimate_us=round(limit * SECOND_US) if limit > run else duration_us,
        recorded_wait_us=round(wait * SECOND_US) if wait >= 0 else None,
        user=user,
        account=group,
        qos=queue,
    )
    return log.jobs.append(job)


def _read_record(fields: list[str], line: int) -> _Record | None:
    if not _FIELDS <= len(fields) < 2 * _FIELDS - 1:  # some logs add columns, but this many are two records
        return None
    try:
        submit, wait, run, allocated, used_kb, requested, limit, requested_kb = map(
            float, fields[1:5] + fields[6:10]
        )
    except ValueError:
        return None
    # These comparisons rule out infinities, NaN and absurd values.
    if (
        not abs(submit) + abs(wait) + abs(run) + abs(allocated) + abs(requested) + abs(limit)
        <= limits.SECONDS
    ):
        return None
    if not isfinite(used_kb + requested_kb):
        return None
    width, memory_kb = (
        requested if requested > 0 else allocated,
        requested_kb if requested_kb > 0 else used_kb,
    )
    parent, think = ("", 0.0) if fields[16] == "-1" else _read_precedence(fields[16], fields[17])
    is_part = fields[10].removesuffix(".0") in _PARTS
    owner = _owner(fields[11], fields[12], fields[14])
    return _Record(line, fields[0], submit, wait, run, width, limit, memory_kb, is_part, owner, parent, think)


def _read_precedence(parent: str, think: str) -> tuple[str, float]:
    """Jobs are numbered from 1, and some converters fill unused columns with 0."""
    number = _id(parent)
    seconds = float(think) if re.fullmatch(r"\d{1,11}(\.\d*)?([eE]\+?0?\d)?", think) else 0
    return (number if number.isdecimal() and number != "0" else ""), seconds


@lru_cache(maxsize=4096)
def _owner(user: str, group: str, queue: str) -> tuple[str, str, str]:
    return _id(user), _id(group), _id(queue)


def _id(field: str) -> str:
    """A number in one spelling; empty if it is unknown. Some logs have names."""
    if found := re.fullmatch(r"0*(\d+?)(\.0*)?", field[:100]):
        return found[1]
    return "" if field.startswith("-") else field
