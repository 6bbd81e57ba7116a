"""The Standard Workload Format of the Parallel Workloads Archive."""

import re

from mesowatt.formats import limits
from mesowatt.formats.files import Source
from mesowatt.formats.logs import Log, own_machine, width_kind
from mesowatt_core.jobs import JobSpec, Workload
from mesowatt_core.units import MILLI, SECOND_US

_FIELDS = 18
_HEADER = re.compile(r";\s*(MaxProcs|MaxNodes|UnixStartTime)\s*:\s*(\d{1,3}(?:[, ]\d{3})+|\d{1,12})\b", re.I)


def read_workload(source: Source) -> Workload:
    log = Log(source)
    header: dict[str, int] = {}
    processors = None  # known once the header has ended
    for number, line in enumerate(source.lines(), 1):
        fields = line.split()
        if not fields:
            continue
        is_title = processors is None and not fields[0].isdecimal() and _numbers(fields) is None
        if fields[0][0] in ";#" or is_title:
            if processors is None and (found := _HEADER.match(line.strip())):
                header.setdefault(found[1].lower(), int(re.sub("[, ]", "", found[2])))
            continue
        if processors is None:
            processors = header.get("maxprocs") or header.get("maxnodes") or 0
        _read_record(fields, number, processors, log)
    nodes = min(header.get("maxnodes") or 1, processors or 1)
    cluster = own_machine(source, processors, nodes, "swf") if processors else None
    return log.workload(cluster, header.get("unixstarttime") or None)


def _read_record(fields: list[str], line: int, processors: int, log: Log) -> None:
    numbers = _numbers(fields)
    if numbers is None:
        return log.skip("unreadable line", line, detail=f"not a record of {_FIELDS} numbers")
    submit, wait, run, allocated, used_kb, requested, limit, requested_kb = numbers
    width = requested if requested > 0 else allocated
    if run <= 0:
        return log.skip("no run time", line)
    if width <= 0 or width % 1:
        return log.skip("no processors", line)
    if width > (processors or limits.UNITS):
        return log.skip("wider than the machine", line, width * run)
    if submit < 0:
        return log.skip("no submit time", line, width * run)
    memory_kb = requested_kb if requested_kb > 0 else used_kb
    duration_us = round(run * SECOND_US)
    job = JobSpec(
        name=fields[0],
        kind=width_kind(width),
        units=int(width),
        cpus=MILLI,
        mem=int(memory_kb * MILLI // 1024) if memory_kb > 0 else 0,
        submit_us=round(submit * SECOND_US),
        duration_us=duration_us,
        estimate_us=round(limit * SECOND_US) if limit > run else duration_us,
        recorded_wait_us=round(wait * SECOND_US) if wait >= 0 else None,
    )
    return log.jobs.append(job)


def _numbers(fields: list[str]) -> list[float] | None:
    """Columns 2 to 5 and 7 to 10."""
    if not _FIELDS <= len(fields) < 2 * _FIELDS - 1:  # some logs add columns, but this many are two records
        return None
    try:
        numbers = list(map(float, fields[1:5] + fields[6:10]))
    except ValueError:
        return None
    # One comparison rules out infinities, NaN and absurd values.
    return numbers if sum(map(abs, numbers)) <= limits.SECONDS else None
