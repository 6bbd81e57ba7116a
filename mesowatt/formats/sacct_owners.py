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
_USUAL_NICE = "100"  # of a bare --nice


def with_owner(job: Accounted, row: Row) -> Accounted:
    labels = {label: intern(cell) for column, label in _LABELS.items() if (cell := row.text(column))}
    if labels.get("wckey", "").startswith("*"):  # the mark of a default
        labels["wckey"] = labels["wckey"][1:]
    if job.state not in ("", "COMPLETED"):
        labels["state"] = job.state
    if job.held_s:
        labels["held"] = f"{job.held_s:.15g}"
    options = _options(row.text("SubmitLine"))
    if "--nice" in options:
        labels["nice"] = options["--nice"] or _USUAL_NICE
    if not re.fullmatch(r"-?\d{1,10}", labels.get("nice", "0")):
        del labels["nice"]
    if "--no-requeue" in options or "--requeue" in options:
        labels["requeue"] = "no" if "--no-requeue" in options else "yes"
    priority = 0.0
    with suppress(v.Invalid):  # no job is lost for a cell that few policies read
        priority = v.number(row.number("Priority") or 0)
    return job._replace(
        user=intern(row.text("User")),
        account=intern(row.text("Account")),
        qos=intern(row.text("QOS")),
        priority=priority,
        labels=tuple(item for item in labels.items() if item[1]),
        deadline_s=_deadline_s(row, options["--deadline"]) if options.get("--deadline") else None,
    )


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
