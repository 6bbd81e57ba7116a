"""All that a trace says of one job: why it waited, where it ran, beside what, and what slowed it."""

from collections import defaultdict
from difflib import get_close_matches
from itertools import islice
from typing import Any

import numpy as np

from mesowatt.analysis.columns import Column, or_else
from mesowatt.analysis.why.blame import MOST_NAMED, blockers
from mesowatt.analysis.why.history import Attempt, History, Life
from mesowatt.analysis.why.slowing import slowing
from mesowatt.analysis.why.waits import stretches
from mesowatt_core.errors import InputError

_MOST_BESIDE = 32
_MOST_SUGGESTED = 20_000


def explain_job(history: History, job: str, framework: str | None = None) -> dict[str, Any]:
    """`job` is a job's name or, where several frameworks have it, FRAMEWORK/NAME."""
    life = _find(history, job, framework)
    rows = history.rows_of(life.entry, life.number)
    ended = life.state not in ("waiting", "running") and life.start is not None
    last = rows[history.tasks.rows["first"][rows] == life.attempts[-1].first] if life.attempts else rows
    return {
        "job": life.job,
        "wait_s": life.wait,
        "reasons": reasons_of(history, life),
        "framework": life.framework,
        "state": life.state,
        "reason": life.reason,
        "user": life.entry.owner.user,
        "submit": life.entry.submit,
        "ready": life.entry.ready,
        "start": life.start,
        "end": life.attempts[-1].end if ended else None,
        "queue_known": life.framework not in history.of_mesos,
        "attempts": [_attempt(history, rows, attempt) for attempt in life.attempts],
        "beside": _beside(history, rows),
        "slowed": slowing(history, life, bool(_beside(history, last))) if life.state == "finished" else None,
    }


def reasons_of(history: History, life: Life) -> list[dict[str, Any]]:
    """Each stretch of a job's wait, with the jobs to blame."""
    history.derive(life.entry, life.until)
    found = stretches(life, history)
    return [
        {"code": cause.code, "start": start, "end": end, "blockers": blamed, "detail": cause.detail}
        for (start, end, cause), blamed in zip(found, blockers(history, life, found), strict=True)
    ]


def _find(history: History, job: str, framework: str | None) -> Life:
    found = history.named(job, framework)
    if len(found) > 1:
        choices = " or ".join(f"{entry.request.framework}/{job}" for entry, _ in found[:MOST_NAMED])
        raise InputError(f"{history.source}: several frameworks have a job {job!r}; write {choices}")
    if found:
        return history.life(*found[0])
    for entry in history.by_index:
        if entry.numbered and entry.name in (job, job.rpartition("-")[0]):
            jobs = " to ".join(dict.fromkeys((entry.job(1), entry.job(entry.count))))
            raise InputError(f"{history.source}: no job {job!r} was submitted; that entry has {jobs}")
    names = [entry.job(entry.numbered) for entry in islice(history.by_index, _MOST_SUGGESTED)]
    near = get_close_matches(job[:100], names, 1)
    hint = f"did you mean {near[0]!r}?" if near else f"its jobs include {', '.join(names[:3]) or 'none'}"
    raise InputError(f"{history.source}: no job {job!r} was submitted; {hint}")


def _attempt(history: History, rows: Column, attempt: Attempt) -> dict[str, Any]:
    tasks, given_up = history.tasks, attempt.given_up
    rows = rows[tasks.rows["first"][rows] == attempt.first]
    states = {tasks.states.texts[at] for at in tasks.rows["state"][rows].tolist()}
    unended = "staging" if attempt.start is None else "running"
    outcome = (
        unended
        if "" in states
        else next(each for each in ("failed", *sorted(states, reverse=True)) if each in states)
    )
    return {
        "attempt": attempt.number,
        "hosts": [tasks.agents[at].host for at in tasks.rows["host"][rows].tolist()],
        "start": attempt.start,
        "end": attempt.end,
        "state": given_up.state if given_up else outcome,
        "reason": given_up.reason if given_up else "",
    }


def _beside(history: History, mine: Column) -> list[dict[str, Any]]:
    """The tasks that shared an agent with it for longest. Each row has the number of all that did."""
    tasks, table = history.tasks, history.tasks.rows
    near = np.setdiff1d(np.flatnonzero(np.isin(table["host"], table["host"][mine])), mine, True)
    hosts, starts, stops = table["host"][near], table["start"][near], or_else(table["end"][near], history.now)
    attempts = defaultdict(list)
    for row in mine.tolist():
        attempts[table["first"][row]].append(row)
    seconds = np.zeros(len(near))
    for rows in attempts.values():
        since, until = np.full((2, len(tasks.agents)), np.nan)
        since[table["host"][rows]] = table["start"][rows]
        until[table["host"][rows]] = or_else(table["end"][rows], history.now)
        seconds += np.fmax(0, np.minimum(until[hosts], stops) - np.maximum(since[hosts], starts))
    near, seconds = near[seconds > 0], seconds[seconds > 0].round(6)
    return [
        {
            "job": history.name_of(near[at]),
            "framework": (entry := history.by_index[table["entry"][near[at]]]).request.framework,
            "kind": entry.kind,
            "host": tasks.agents[table["host"][near[at]]].host,
            "seconds": float(seconds[at]),
            "tasks": len(near),
        }
        for at in np.argsort(-seconds, kind="stable")[:_MOST_BESIDE]
    ]
