"""The job CSV of AWS's HPC cost simulator, whose converters read LSF, Slurm and Accelerator logs."""

from contextlib import suppress

from mesowatt.formats import limits
from mesowatt.formats import values as v
from mesowatt.formats.files import Source
from mesowatt.formats.logs import Accounted, AccountingLog, in_order
from mesowatt.formats.table import Row, read_table
from mesowatt_core.jobs import Workload
from mesowatt_core.units import MILLI

_REQUIRED = ("job_id", "num_cores", "max_mem_gb", "num_hosts", "submit_time", "start_time", "finish_time")
_OPTIONAL = ("eligible_time", "ineligible_pend_time", "run_time", "queue", "project", "user")
_DATES = ("submit_time", "eligible_time", "start_time", "finish_time")


def read_workload(source: Source) -> Workload:
    log = AccountingLog(source, _cpu_seconds, _arrival_s)
    table = read_table(source, dict.fromkeys(_REQUIRED + _OPTIONAL, ()), _REQUIRED)
    table.time_columns = _DATES
    for row in table:
        log.take(row, _read_row)
    return log.dated_workload()


def _read_row(row: Row) -> Accounted | str:
    """The job, or the reason to drop it."""
    row.check_width()
    if not row.text("job_id"):
        raise v.Invalid("job_id is missing")
    cores = row.checked("num_cores", v.whole)
    hosts = row.checked("num_hosts", v.count_of(0, limits.UNITS).read)
    mem = row.checked("max_mem_gb", lambda gib: round(v.number(gib, limits.AMOUNT // 1024) * 1024 * MILLI))
    # The format writes an absent date as second 0 of 1970.
    submit, eligible, start, finish = in_order(row, _DATES, _readable_duration(row, "run_time"))
    if submit is None or finish is None:
        return "no submit time" if submit is None else "no finish time"
    started = max(start or submit, submit)
    if finish < started:
        return "finishes before it starts"
    if not cores:
        return "no processors"
    run_s = _readable_duration(row, "run_time")
    if run_s and finish - started > 60:
        row.refuse_day_fraction("run_time")
    return Accounted(
        name=row.text("job_id"),
        arrival_s=eligible or submit + (_readable_duration(row, "ineligible_pend_time") or 0),
        start_s=started,
        run_s=finish - started if run_s is None else run_s,
        cpus=cores,
        hosts=hosts or 1,
        mem_mib=mem / MILLI,
        queue=row.text("queue"),
        user=_name(row, "user"),
        account=_name(row, "project"),
        qos=_name(row, "queue"),
    )


def _name(row: Row, column: str) -> str:
    """The converters write an absent one as None."""
    return "" if row.text(column) == "None" else row.text(column)


def _arrival_s(row: Row) -> float | None:
    return row.date("eligible_time") or row.date("submit_time") or None


def _readable_duration(row: Row, column: str) -> float | None:
    with suppress(v.Invalid):
        return row.duration(column)
    return None


def _cpu_seconds(row: Row) -> float:
    run_s = _readable_duration(row, "run_time")
    if run_s is None:
        start, finish = row.date("start_time"), row.date("finish_time")
        run_s = max(0, finish - start) if start and finish else 0
    return row.checked("num_cores", v.whole) * run_s
