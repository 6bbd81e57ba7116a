"""A run's jobs, for the page to search, and the longest waits with their reasons."""

from collections import Counter
from typing import NamedTuple

from mesowatt.analysis.run import Run
from mesowatt.analysis.why.job import reasons_of
from mesowatt.analysis.why.waits import history_of
from mesowatt.report.series import Row
from mesowatt.report.window import Window

_MOST_NAMED = 2_000_000  # beyond this, even naming the jobs that never started takes too long
_MOST_BLAMED = 4
_JOBS = """
SELECT job, framework, kind, user, account, qos, state, submit, start, "end", wait, attempt, {more}
FROM {view} WHERE {inside} ORDER BY wait DESC NULLS LAST, submit, framework, job LIMIT {most}"""
_MORE = "reason, deadline_missed, preemptions"


class JobList(NamedTuple):
    rows: list[Row]  # the longest waits first
    total: int
    started_only: bool = False


class Waits(NamedTuple):
    longest: list[Row]  # rows of the job list, with `reasons` and `blamed` where those were derived
    totals: list[Row]  # of the view wait_totals
    too_large: bool = False


def job_list(run: Run, window: Window, most: int) -> JobList:
    """The jobs that were there at some time of the window."""
    (entries,) = run.query("SELECT coalesce(sum(count), 0) AS jobs FROM entries")
    started_only = entries["jobs"] > _MOST_NAMED
    view, more = ("job_runs", "reason") if started_only else ("jobs", _MORE)
    last = """coalesce("end", if(state IN ('waiting', 'running', 'unknown'), 'infinity'::DOUBLE, submit))"""
    inside = window.holds("submit", last)
    rows = run.query(_JOBS.format(view=view, more=more, inside=inside, most=most))
    if len(rows) < most:
        return JobList(rows, len(rows), started_only)
    if window.is_whole and not started_only:
        return JobList(rows, entries["jobs"])
    return JobList(rows, run.query(f"SELECT count(*) AS n FROM {view} WHERE {inside}")[0]["n"], started_only)


def longest_waits(run: Run, jobs: JobList, most: int, most_tasks: int) -> Waits:
    """Reasons take a pass over the whole trace in Python, so a run of more than `most_tasks` gets none."""
    longest = [row for row in jobs.rows[:most] if row["wait"]]
    database = run._database
    if not longest or database.imported:
        return Waits(longest, [])
    size = database.row("SELECT (SELECT count(*) FROM tasks) AS tasks, sum(count) AS jobs FROM entries")
    if max(size.values()) > most_tasks:
        return Waits(longest, [], too_large=True)
    named = {(row["framework"], row["job"]): row for row in longest}
    history, told = history_of(database), {}
    for framework, job in named:
        life = history.life(*history.named(job, framework)[0])
        seconds, blamed = Counter[str](), Counter[str]()
        for reason in reasons_of(history, life):
            if reason["code"] != "dependency":  # that comes before the wait
                length = reason["end"] - reason["start"]
                seconds[reason["code"]] += length
                blamed.update(dict.fromkeys(reason["blockers"], length))
        told[life.framework, life.job] = {
            "reasons": seconds.most_common(),
            "blamed": [name for name, _ in blamed.most_common(_MOST_BLAMED)],
        }
    return Waits([row | told.get(key, {}) for key, row in named.items()], run.table("wait_totals"))
