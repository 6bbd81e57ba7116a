"""Whose a job in sacct's output is, and what else a policy may want to know of it."""

import re
from contextlib import suppress
from sys import intern

from mesowatt.formats import values as v
from mesowatt.formats.logs import Accounted
from mesowatt.formats.table import Columns, Row

OWNERS = ("User", "Account", "QOS")
_LABELS = {
    "JobName": "name",
    "Cluster": "cluster",
    "WCKey": "wckey",
    "Group": "group",
    "Reservation": "reservation",
    "Nice": "nice",
}
COLUMNS: Columns = {"User": ["UID"], **dict.fromkeys(("Account", "QOS", "Priority", *_LABELS), ())}
_FLAGS = ("--nice", "--requeue", "--no-requeue", "--exclusive", "--parsable", "--hold", "--wait")
_WORD = re.compile(r"""(?:"[^"]*+"|'[^']*+'|\S)++""")
_FROM_NOW = re.compile(r"now\+(\d{1,9})(|second|minute|hour|day|week)s?", re.IGNORECASE)
_SECONDS_PER = {"": 1, "second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
_NICE = re.compile(r"-?\d{1,10}")
_USUAL_NICE = "100"  # of a bare --nice


def with_owner(job: Accounted, row: Row) -> Accounted:
    has = row.table.columns
    labels = {label: intern(row.text(column)) for column, label in _LABELS.items() if column in has}
    if "wckey" in labels:
        labels["wckey"] = labels["wckey"].removeprefix("*")  # the mark of a default
    if job.state != "COMPLETED":
        labels["state"] = job.state
    if job.held_s:
        labels["held"] = f"{job.held_s:.15g}"
    deadline_s = None
    if "SubmitLine" in has and (options := _options(row.text("SubmitLine"))):
        if "--nice" in options:
            labels["nice"] = options["--nice"] or _USUAL_NICE
        if "--no-requeue" in options or "--requeue" in options:
            labels["requeue"] = "no" if "--no-requeue" in options else "yes"
        if "--deadline" in options:
            deadline_s = _deadline_s(row, options["--deadline"])
    if "nice" in labels and not _NICE.fullmatch(labels["nice"]):
        del labels["nice"]
    return job._replace(
        user=intern(row.text("User")),
        account=intern(row.text("Account")),
        qos=intern(row.text("QOS")),
        priority=_priority(row) if "Priority" in has else 0,
        labels=tuple([item for item in labels.items() if item[1]]),
        deadline_s=deadline_s,
    )


def _priority(row: Row) -> float:
    try:
        return v.number(row.number("Priority") or 0)
    except v.Invalid:
        return 0  # no job is lost for a cell that few policies read


def _options(command: str) -> dict[str, str]:
    """The options that stand before the script. Those after it are the script's own."""
    options: dict[str, str] = {}
    needs_value = ""
    for word in _WORD.findall(command)[1:] if "--" in command else ():
        if word.startswith("-"):
            name, equals, value = word.partition("=")
            options[name] = value
            is_whole = equals or name in _FLAGS or (len(name) > 2 and name[1] != "-")
            needs_value = "" if is_whole else name
        elif needs_value:
            options[needs_value], needs_value = word, ""
        else:
            break
    return options


def _deadline_s(row: Row, spelt: str) -> float | None:
    with suppress(v.Invalid):
        if found := _FROM_NOW.fullmatch(spelt):
            submit = row.date("Submit")
            return submit and submit + int(found[1]) * _SECONDS_PER[found[2].lower()]
        if re.match(r"\d{4}-\d\d-\d\d", spelt) and (moment := row.moment("SubmitLine", spelt)):
            return moment.replace(tzinfo=moment.tzinfo or row.table.source.zone).timestamp()
    return None
