"""How two runs of a workload differ: the first decision, and the jobs that won and lost most."""

from collections.abc import Iterator
from heapq import nlargest, nsmallest
from itertools import groupby, zip_longest
from operator import itemgetter
from typing import Any

from mesowatt.analysis.database import Database
from mesowatt_core.errors import InputError

# Each has a time, a framework, a job (or none) and words. Within one time their order is no difference.
_DECISIONS = """
SELECT * FROM (
    SELECT min(launched) AS t, framework, job,
        'launched on ' || string_agg(
            host || if(units > 1, ' x' || units, '') || if(shape IS NULL, '', ' in shape ' || shape)
                || if(gpus > 0, ' with GPU shares ' || gpu_shares::VARCHAR, ''),
            ', ' ORDER BY host) AS what
    FROM tasks GROUP BY framework, job, attempt
    UNION ALL SELECT t, framework, job, state FROM attempt_ended WHERE state IN ('preempted', 'killed')
    UNION ALL SELECT t, framework, name, 'unplaced' FROM jobs_unplaced
    UNION ALL SELECT t, '', NULL, 'capped ' || unnest(map_keys(caps)) || ' at ' || unnest(map_values(caps)) || ' W'
        FROM caps_requested
    UNION ALL SELECT t, '', NULL, if(asleep, 'put ' || host || ' to sleep', 'woke ' || host) FROM sleep_requested
    UNION ALL SELECT t, framework, NULL, 'rented ' || host FROM instance_launched
) ORDER BY t
"""
_JOBS = 'SELECT framework, job, state, wait, "end" - submit, submit, hash(units, cpus, mem, gpus, duration) FROM jobs'

Decision = tuple[float, str, str | None, str]


def diff(a: Database, b: Database, most: int = 5) -> dict[str, Any]:
    """Changes are B's figures less A's, so a winner's are negative."""
    for database in (a, b):
        if database.imported:
            raise InputError(
                f"{database.source}: Elektron's logs record no ends of jobs, so cannot be compared"
            )
    timed = a.started.mode == b.started.mode == "virtual"
    first = (_first_in_time if timed else _first_in_order)(_decisions(a), _decisions(b))
    jobs = _compare_jobs(a, b, most)
    same = first is None and not (jobs["only_in_a"] or jobs["only_in_b"] or jobs["other_state"])
    if timed:
        same = same and not (jobs["changed"] or jobs["other_request"])
    return {
        "same": same,
        "first": first,
        "times_compared": timed,
        **jobs,
        "remarks": [*_remarks(jobs, timed)],
    }


def _remarks(jobs: dict[str, Any], timed: bool) -> Iterator[str]:
    """What a reader must know before trusting the rest."""
    if not timed:
        yield "A live run's times are its own, so only each job's decisions and their order were compared."
    kinds = {
        "only_in_a": "only in A",
        "only_in_b": "only in B",
        "other_request": "with another arrival, size or duration",
    }
    if unlike := [f"{jobs[key]:,} {words}" for key, words in kinds.items() if jobs[key]]:
        yield f"The runs do not have the same jobs: {', '.join(unlike)}."
    if count := jobs["other_state"]:
        yield f"{count:,} {'job has' if count == 1 else 'jobs have'} another outcome."


def _decisions(database: Database) -> Iterator[Any]:
    return database.stream(_DECISIONS)[1]


def _first_in_time(a: Iterator[Decision], b: Iterator[Decision]) -> dict[str, Any] | None:
    for pair in zip_longest(*(((t, [*some]) for t, some in groupby(each, itemgetter(0))) for each in (a, b))):
        t = min(instant[0] for instant in pair if instant)
        ours, theirs = ({*instant[1]} if instant and instant[0] == t else set() for instant in pair)
        if differing := ours ^ theirs:
            chosen = min(differing, key=lambda each: (each[2] is None, each[1:3] if each[2] else (), each[3]))
            return _difference(chosen, ours - theirs, theirs - ours)
    return None


def _first_in_order(a: Iterator[Decision], b: Iterator[Decision]) -> dict[str, Any] | None:
    """No two live runs have the same times, so each job's decisions are compared in their order."""
    histories: list[dict[tuple[str, str | None], list[Decision]]] = [{}, {}]
    for history, decisions in zip(histories, (a, b), strict=True):
        for decision in sorted(decisions, key=itemgetter(0, 3)):
            history.setdefault(decision[1:3], []).append(decision)
    found = []
    for key in histories[0].keys() | histories[1].keys():
        for ours, theirs in zip_longest(histories[0].get(key, ()), histories[1].get(key, ())):
            if not (ours and theirs and ours[3] == theirs[3]):
                earlier = min(filter(None, (ours, theirs)), key=itemgetter(0))
                found.append(_difference(earlier, {ours} - {None}, {theirs} - {None}))
                break
    return min(found, key=lambda each: (each["t"], each["job"] or ""), default=None)


def _difference(chosen: Decision, ours: set[Any], theirs: set[Any]) -> dict[str, Any]:
    t, framework, job, _ = chosen
    a, b = (
        min((each[3] for each in side if each[1:3] == (framework, job)), default=None)
        for side in (ours, theirs)
    )
    return {"t": t, "job": job, "framework": framework or None, "a": a, "b": b}


def _change(before: float | None, after: float | None) -> float | None:
    """None for the end of a job that has none yet, and for the wait of a Mesos task."""
    return None if before is None or after is None else round(after - before, 6)


def _compare_jobs(a: Database, b: Database, most: int) -> dict[str, Any]:
    ours = {(framework, job): rest for framework, job, *rest in a.stream(_JOBS)[1]}
    changes: list[Any] = []
    only_in_b = other_state = other_request = 0
    for framework, job, state, wait, response, *request in b.stream(_JOBS)[1]:
        if (before := ours.pop((framework, job), None)) is None:
            only_in_b += 1
            continue
        other_request += request != before[3:]
        if state != before[0]:
            other_state += 1
            continue
        waited, took = _change(before[1], wait), _change(before[2], response)
        if waited or took:
            changes.append((took, job, framework, waited))
    ended = [change for change in changes if change[0]]

    def rows(chosen: list[Any]) -> list[dict[str, Any]]:
        return [
            {"job": job, "framework": framework, "response_change_s": took, "wait_change_s": waited}
            for took, job, framework, waited in chosen
        ]

    return {
        "changed": len(changes),
        "sooner": sum(change[0] < 0 for change in ended),
        "later": sum(change[0] > 0 for change in ended),
        "other_state": other_state,
        "other_request": other_request,
        "only_in_a": len(ours),
        "only_in_b": only_in_b,
        "winners": rows(nsmallest(most, (change for change in ended if change[0] < 0))),
        "losers": rows(nlargest(most, (change for change in ended if change[0] > 0))),
    }
