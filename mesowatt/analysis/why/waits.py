"""Cuts each job's wait into stretches with one cause, for one job or as views of a whole run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from math import inf
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from msgspec import Struct

from mesowatt.analysis.why.steps import NO_ROOM, Cause, Steps, Stretch
from mesowatt_core.errors import InputError

if TYPE_CHECKING:
    from mesowatt.analysis.database import Database
    from mesowatt.analysis.why.entries import Entry
    from mesowatt.analysis.why.history import Attempt, History, Life

_DEPENDENCY = Cause("dependency")
_NOT_SUBMITTED = Cause("policy", "its framework had not yet submitted it")
_ON_ITS_WAY = Cause("policy", "its launch was on its way to the agents")
_BOOT = Cause("boot", "an agent was booting or waking")
_BUDGET = Cause("budget")
_LOST = Cause("resources", "its agent was gone, and the attempt not yet given up")
_STOPPING = Cause("policy", "its attempt was being stopped")
_MOST_JOBS = 20_000_000  # one short line of a trace can stand for billions
_FIRST_FORMAT_WITH_HOLDS = 3

_histories: WeakKeyDictionary[Database, History] = WeakKeyDictionary()

Piece = tuple[float, float, Cause | Steps]
"""A time with one cause, or with the derived history to read its causes from."""


def history_of(database: Database) -> History:
    """It reads the trace once, as far as the database has, and is kept for as long as that."""
    from mesowatt.analysis.why.history import read_history  # it brings the framework, unlike other views

    if database not in _histories:
        _histories[database] = read_history(database.source, until=database.pieces.last_t, every_job=True)
    return _histories[database]


def stretches(life: Life, history: History) -> list[Stretch]:
    """In order, with equal neighbours joined. All but those of `dependency` add up to the job's wait."""
    found: list[Stretch] = []
    for since, until, source in _pieces(life, history):
        for start, end, cause in (
            source.between(since, until) if isinstance(source, Steps) else [(since, until, source)]
        ):
            if found and found[-1].end == start and found[-1].cause == cause:
                start = found.pop().start
            found.append(Stretch(start, end, cause or _NOT_SUBMITTED))
    return found


def _pieces(life: Life, history: History) -> Iterator[Piece]:
    entry = life.entry
    if life.framework in history.of_mesos:
        return
    now = min(life.until, inf if entry.ready is None else entry.ready)
    if entry.submit < now:
        for start, end, cause in (entry.given or Steps()).between(entry.submit, now):
            yield start, end, cause if cause and cause.code == "dependency" else _DEPENDENCY
    for attempt in life.attempts:
        launched, given_up = max(now, min(attempt.launched, life.until)), attempt.given_up
        yield from _in_the_queue(entry, now, launched, history)
        began = inf if attempt.start is None else attempt.start
        now = max(launched, min(began, life.until, given_up.t if given_up else inf))
        if now > launched:
            yield from _before_the_start(life, attempt, launched, now, history)
        if not given_up or now >= life.until:
            return
        if max(now, attempt.stop) < given_up.t:
            yield max(now, attempt.stop), given_up.t, _LOST if given_up.state == "lost" else _STOPPING
        now = max(now, given_up.t)
    yield from _in_the_queue(entry, now, life.until, history)


def _in_the_queue(entry: Entry, start: float, end: float, history: History) -> Iterator[Piece]:
    if start < (known_at := min(entry.known_at, end)):
        yield start, known_at, _NOT_SUBMITTED
        start = known_at
    # A policy sees a group as its first job.
    speaker = entry if entry.given else next((each for each in entry.request.members if each.given), entry)
    derived = entry.request.steps
    for since, until, cause in speaker.given.between(start, end) if speaker.given else [(start, end, None)]:
        if since >= until:
            continue
        if (
            cause == NO_ROOM
        ):  # a head is not told again when room comes that it is not offered, or not at once
            for first, last, seen in derived.between(since, until):
                yield first, last, _for_a_head(speaker, seen or cause, history)
        else:
            yield since, until, cause if cause and cause.code != "dependency" else derived


def _for_a_head(head: Entry, cause: Cause, history: History) -> Cause:
    """It is not behind itself."""
    others = tuple(name for name in cause.blockers if name != head.name)
    return cause._replace(blockers=others) if others or not cause.blockers else history.passed_over


def _before_the_start(
    life: Life, attempt: Attempt, start: float, end: float, history: History
) -> Iterator[Piece]:
    run, key = history.started, (life.framework, life.job, attempt.number)
    if key in history.booted or (life.entry.request, attempt.launched) in history.booted:
        otherwise = _BOOT
    elif attempt.start is None and attempt.given_up and attempt.given_up.state == "lost":
        otherwise = _LOST
    else:
        untraced_budget = run.budget_watts is not None and run.format_version < _FIRST_FORMAT_WITH_HOLDS
        otherwise = _BUDGET if untraced_budget else _ON_ITS_WAY
    for since, until, cause in history.held.get(key, Steps()).between(start, end):
        yield since, until, cause or otherwise


def _waiting_lives(history: History) -> Iterator[Life]:
    if sum(entry.count for entry in history.by_index) > _MOST_JOBS:
        raise InputError(f"{history.source}: more than {_MOST_JOBS:,} jobs are too many to explain together")
    return (life for life in history.lives() if life.until > life.entry.submit)


class ReasonRow(Struct):
    job: str
    framework: str
    code: str
    start: float
    end: float
    detail: str
    blockers: tuple[str, ...]


class TotalRow(Struct):
    code: str
    jobs: int
    seconds: float
    share: float | None


def wait_reasons(database: Database) -> Iterator[ReasonRow]:
    history = history_of(database)
    for life in _waiting_lives(history):
        for start, end, cause in stretches(life, history):
            yield ReasonRow(life.job, life.framework, cause.code, start, end, cause.detail, cause.blockers)


def wait_totals(database: Database) -> Iterator[TotalRow]:
    return totals(history_of(database))


def totals(history: History) -> Iterator[TotalRow]:
    """Over the jobs that count in the mean wait. `dependency` is no part of a wait, so it has no share."""
    seconds: dict[str, float] = defaultdict(float)
    jobs: dict[str, int] = defaultdict(int)
    for life in _waiting_lives(history):
        if life.wait is None:
            continue
        own: dict[str, float] = defaultdict(float)
        for start, end, source in _pieces(life, history):
            parts = (
                source.seconds_between(start, end)
                if isinstance(source, Steps)
                else [(source.code, end - start)]
            )
            for code, length in parts:
                own[code] += length
        for code, length in own.items():
            seconds[code] += length
            jobs[code] += length > 5e-7
    waited = sum(length for code, length in seconds.items() if code != "dependency")
    for code in sorted(filter(jobs.get, seconds), key=lambda code: -seconds[code]):
        yield TotalRow(
            code,
            jobs[code],
            round(seconds[code], 6),
            None if code == "dependency" else seconds[code] / waited,
        )
