"""The output of `sacct --json`, as the table that the text form is. Its shape differs by Slurm's version."""

from typing import Any

from mesowatt.formats import limits
from mesowatt.formats import values as v
from mesowatt.formats.files import Source
from mesowatt.formats.table import Columns, Header, Records, Table

_TEXTS = {
    "Partition": ["partition"],
    "User": ["user"],
    "Account": ["account"],
    "QOS": ["qos"],
    "JobName": ["name"],
    "Cluster": ["cluster"],
    "WCKey": ["wckey", "wckey"],
    "Group": ["group"],
    "Reservation": ["reservation", "name"],
    "SubmitLine": ["submit_line"],
}
_TITLES = "JobID State Submit Eligible Start End Elapsed TimelimitRaw NNodes ReqCPUS AllocTRES Priority"
_NO_VALUE = 2**32 - 2  # Slurm's mark for a number that is not set; the next is infinity


def read_json(source: Source, columns: Columns) -> Table:
    """A job's place in the list stands for its line."""
    with v.in_file(source.path):
        jobs = v.field(v.keyed(source.json), "jobs", v.listed)
        if len(jobs) > limits.ENTRIES:
            raise v.Invalid(f"more than the limit of {limits.ENTRIES:,} jobs")

    def records() -> Records:
        for position, job in enumerate(jobs, 1):
            with v.in_file(f"{source.path}: job {position}"):
                cells = _cells(v.keyed(job))
            yield position, cells

    return Table(source, Header(0, "|", [*_TITLES.split(), *_TEXTS]), columns, records)


def _cells(job: dict[str, Any]) -> list[str]:
    states = _at(job, "state", "current") or ""
    # Flags may follow the state, and tell more than it does.
    flags = [str(each) for each in states] if isinstance(states, list) else [str(states)]
    state = next((flag for flag in flags if flag in ("RESIZING", "REQUEUED", "REVOKED")), flags[0])
    return [
        _id(job),
        state,
        *(
            _number(job, "time", key)
            for key in ("submission", "eligible", "start", "end", "elapsed", "limit")
        ),
        _number(job, "allocation_nodes"),
        _number(job, "required", "CPUs"),
        ",".join(filter(None, map(_amount, v.listed(_at(job, "tres", "allocated") or [])))),
        _number(job, "priority"),
        *(str(_at(job, *keys) or "") for keys in _TEXTS.values()),
    ]


def _id(job: dict[str, Any]) -> str:
    for key, mark, index in (("array", "_", "task_id"), ("het", "+", "job_offset")):
        if (leader := _number(job, key, "job_id")) not in ("", "0") and (number := _number(job, key, index)):
            return f"{leader}{mark}{number}"
    return _number(job, "job_id")


def _amount(tres: Any) -> str:
    kind, name, count = _at(tres, "type"), _at(tres, "name"), _number(tres, "count")
    return f"{kind}{f'/{name}' if name else ''}={count}" if count else ""


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _number(table: Any, *keys: str) -> str:
    """Empty if it is not set, or infinite."""
    value = _at(table, *keys)
    if isinstance(value, dict):
        value = value.get("number") if value.get("set", True) and not value.get("infinite") else None
    if isinstance(value, int | float) and (value < 0 or value in (_NO_VALUE, _NO_VALUE + 1)):
        return ""
    return "" if value is None else str(value).removesuffix(".0")
