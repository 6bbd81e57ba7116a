"""The job list, its search, and what is known of one job at once. The reasons come from `questions`."""

from typing import Any

import numpy as np

from mesowatt.analysis.columns import Column, or_else
from mesowatt.explorer.run import Watched
from mesowatt.explorer.work import STATES, STATES_OF_JOBS
from mesowatt_core.errors import InputError

PAGE = 25
MOST_BESIDE = 32
MOST_HOSTS = 12
_MOST_ATTEMPTS = 50
_FIELDS = ("job", "host", "kind", "user", "account", "framework", "state")


def matching(run: Watched, search: str) -> Column:
    """For each job, whether it has this text in some field. FIELD:TEXT asks for all of one field."""
    field, _, wanted = search.strip().partition(":")
    exact = field.lower() in _FIELDS and bool(wanted)
    fields, wanted = ([field.lower()], wanted.strip()) if exact else (_FIELDS[:-2], search.strip())
    folded = wanted.lower()

    def hits(texts: Any) -> Column:
        if exact:
            return np.array([text.lower() == folded for text in texts], bool)
        return np.array([folded in text.lower() for text in texts], bool)

    work = run.work
    entries = hits(work.names) if "job" in fields else np.zeros(len(work.names), bool)
    for name in work.texts.keys() & fields:
        entries |= hits(work.texts[name].texts)[work.entries[name]]
    found: Column = entries[work.jobs["entry"]]
    if "job" in fields:
        rows = (work.row_of(framework, wanted) for framework in work.texts["framework"])
        found[[row for row in rows if row is not None]] = True
    if "host" in fields:
        found[work.tasks["job"][hits(run.hosts.numbers)[work.tasks["host"]]]] = True
    if "state" in fields:
        found |= hits(STATES_OF_JOBS)[run.schedule.jobs["state"]]
        if folded not in STATES_OF_JOBS:
            found[work.tasks["job"][hits(STATES)[run.schedule.task_states]]] = True
    return found


def listing(
    run: Watched, search: str, sort: str, page: int, during: tuple[float, float] | None = None
) -> dict[str, Any]:
    """`sort` is a column, after a minus for the highest first. Unknown values come last."""
    work = run.work
    chosen = matching(run, search) if search else np.ones(len(work.jobs), bool)
    if during:
        chosen &= (_column(run, "submit") <= during[1]) & ~(run.schedule.jobs["end"] < during[0])
    rows = np.flatnonzero(chosen)
    page = max(0, min(page, (len(rows) - 1) // PAGE))
    keys = _column(run, sort.removeprefix("-"))[rows].astype(float)
    keys, last = or_else(-keys if sort.startswith("-") else keys, np.inf), (page + 1) * PAGE
    near = (
        np.flatnonzero(keys <= np.partition(keys, last)[last]) if last < len(keys) else np.arange(len(keys))
    )
    shown = rows[near[np.argsort(keys[near], kind="stable")][last - PAGE : last]]
    text = search.strip().lower().removeprefix("host:")
    return {
        "total": len(rows),
        "page": page,
        "size": PAGE,
        "rows": [describe(run, row) for row in shown.tolist()],
        "hosts": [host for host in run.hosts.numbers if text in host.lower()][:MOST_HOSTS] if text else [],
    }


def _column(run: Watched, name: str) -> Column:
    work, jobs = run.work, run.schedule.jobs
    entry = work.jobs["entry"]
    if name in jobs:
        return jobs[name]
    if name in ("submit", "cpus"):
        return work.entries[name][entry]
    if name in work.texts:
        return _ranks(work.texts[name].texts)[work.entries[name][entry]]
    if name == "job":
        return _ranks(work.names)[entry] - 1 / (work.jobs["number"] + 2)  # type: ignore[no-any-return]
    if name == "run_time":
        return jobs["end"] - jobs["start"]
    raise InputError(f"jobs cannot be sorted by {name!r}")


def _ranks(texts: list[str]) -> Column:
    """Numbers, such as a log's ids, go by their value."""
    keys = [text.zfill(20) if text.isdecimal() else text.lower() for text in texts]
    return np.argsort(sorted(range(len(keys)), key=keys.__getitem__))


def describe(run: Watched, row: int) -> dict[str, Any]:
    work, jobs = run.work, run.schedule.jobs
    entry = work.jobs["entry"][row]
    return {
        "job": work.name_of(row),
        **{name: each.texts[work.entries[name][entry]] for name, each in work.texts.items()},
        **{name: work.entries[name][entry] for name in ("submit", "ready", "cpus")},
        **{name: jobs[name][row] for name in ("start", "end", "wait")},
        "state": STATES_OF_JOBS[jobs["state"][row]],
        "run_time": round(jobs["end"][row] - jobs["start"][row], 6),
    }


def find(run: Watched, framework: str, job: str) -> int:
    """Without that framework, as in the blockers of `why`, the name may be FRAMEWORK/JOB or an entry's."""
    other, _, name = job.partition("/")
    everywhere = [(each, job) for each in run.work.texts["framework"]]
    for key in [(framework, job), (other, name), *everywhere, (framework, f"{job}-1")]:
        if key[0] in run.work.texts["framework"] and (row := run.work.row_of(*key)) is not None:
            return row
    raise InputError(f"This run has no job {job}.")


def detail(run: Watched, row: int) -> dict[str, Any]:
    tasks, agents = run.work.tasks, run.hosts.lines
    mine = np.flatnonzero(tasks["job"] == row)
    attempts = []
    for first in np.unique(tasks["attempt"][mine])[-_MOST_ATTEMPTS:]:
        rows = mine[tasks["attempt"][mine] == first]
        given_up = run.work.given_up["state"][run.work.given_up["attempt"] == first]
        attempts.append(
            {
                "attempt": tasks["number"][first],
                "launched": tasks["launched"][first],
                "start": np.fmin.reduce(tasks["start"][rows]),
                "end": tasks["end"][rows].max(),
                "state": STATES[given_up[0] if len(given_up) else tasks["state"][rows].max()],
                "hosts": [agents[host].host for host in tasks["host"][rows[:MOST_HOSTS]]],
                "tasks": len(rows),
            }
        )
    hosts = tasks["host"][mine]
    reach = (hosts.min(), hosts.max() + 1) if len(hosts) else None
    return describe(run, row) | {"attempts": attempts, "reach": reach, **_beside(run, row, mine)}


def _beside(run: Watched, row: int, mine: Column) -> dict[str, Any]:
    """The tasks of other jobs that ran on one of its agents at the same time, the longest first."""
    tasks, stop = run.work.tasks, run.schedule.stop
    near = np.flatnonzero(np.isin(tasks["host"], tasks["host"][mine]) & (tasks["job"] != row))
    seconds = np.zeros(len(near))
    for first in np.unique(tasks["attempt"][mine])[-_MOST_ATTEMPTS:]:
        rows = mine[tasks["attempt"][mine] == first]
        since, until = np.full((2, len(run.hosts.lines)), np.nan)
        since[tasks["host"][rows]], until[tasks["host"][rows]] = tasks["start"][rows], stop[rows]
        host = tasks["host"][near]
        seconds += np.fmax(
            0, np.minimum(until[host], stop[near]) - np.maximum(since[host], tasks["start"][near])
        )
    near, seconds = near[seconds > 0], seconds[seconds > 0].round(6)
    beside = [
        describe(run, tasks["job"][near[at]])
        | {"host": run.hosts.lines[tasks["host"][near[at]]].host, "seconds": seconds[at]}
        for at in np.argsort(-seconds, kind="stable")[:MOST_BESIDE]
    ]
    return {"beside": beside, "neighbours": len(near)}
