"""Cuts each job's wait into stretches with one cause, for one job or as views of a whole run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from math import inf
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

from msgspec import Struct

from mesowatt.analysis.database import Database
from mesowatt.analysis.why.steps import Cause, Steps
from mesowatt_core.errors import InputError

if TYPE_CHECKING:
    from mesowatt.analysis.why.causes import Causes, EntryCauses

_DEPENDENCY = Cause("dependency")
_NOT_SUBMITTED = Cause("policy", "its framework had not yet submitted it")
_ON_ITS_WAY = Cause("policy", "its launch was on its way to the agents")
_BOOT = Cause("boot", "an agent was booting or waking")
_BUDGET = Cause("budget")
_LOST = Cause("resources", "its agent was gone, and the attempt not yet given up")
_FIRST_FORMAT_WITH_HOLDS = 3

_causes: WeakKeyDictionary[Database, Causes] = WeakKeyDictionary()


class Attempt(NamedTuple):
    number: int
    launched: float
    start: float | None
    stop: float | None  # when it ceased to run, if it was given up
    given_up: float | None


class Life(NamedTuple):
    """A row of `_lives`."""

    framework: str
    job: str
    submit: float
    ready: float | None
    until: float  # when it last started, or else when it left the queue or the run stopped
    wait: float | None
    attempts: list[Attempt]


class Stretch(NamedTuple):
    start: float
    end: float
    cause: Cause


Piece = tuple[float, float, Cause | Steps]
"""A time with one cause, or with the derived history to read its causes from."""


def causes_of(database: Database) -> Causes:
    """Of every entry. It reads the whole trace once, and is kept for as long as the database."""
    if database not in _causes:
        _causes[database] = read_causes(database)
    return _causes[database]


def read_causes(database: Database, only: str | None = None) -> Causes:
    from mesowatt.analysis.why.causes import Causes  # it brings the framework, which other views do without

    if database.imported:
        raise InputError(
            f"{database.source}: Elektron's logs record no resources, so cannot say why a job waited"
        )
    if database in _causes:
        return _causes[database]
    causes = Causes(only)
    causes.feed(line for _, line in database.pieces.trace.events())
    return causes


def lives(database: Database, condition: str = "true") -> Iterator[Life]:
    _, rows = database.stream(f"FROM _lives WHERE {condition}")
    for framework, job, submit, ready, until, wait, attempts in rows:
        yield Life(framework, job, submit, ready, until, wait, [Attempt(*each) for each in attempts or ()])


def stretches(life: Life, causes: Causes, database: Database) -> list[Stretch]:
    """In order, with equal neighbours joined. All but those of `dependency` add up to the job's wait."""
    found: list[Stretch] = []
    for since, until, source in _pieces(life, causes, database):
        for start, end, cause in (
            source.between(since, until) if isinstance(source, Steps) else [(since, until, source)]
        ):
            if found and found[-1].end == start and found[-1].cause == cause:
                start = found.pop().start
            found.append(Stretch(start, end, cause or _NOT_SUBMITTED))
    return found


def _pieces(life: Life, causes: Causes, database: Database) -> Iterator[Piece]:
    entry = causes.entry_of(life.framework, life.job)
    assert entry
    now = min(life.until, inf if life.ready is None else life.ready)
    for start, end, cause in (entry.given or Steps()).between(life.submit, now):
        yield start, end, cause if cause and cause.code == "dependency" else _DEPENDENCY
    for attempt in life.attempts:
        launched = max(now, min(attempt.launched, life.until))
        yield from _in_the_queue(entry, now, launched)
        began = attempt.start if attempt.start is not None else inf
        now = max(launched, min(began, life.until, inf if attempt.given_up is None else attempt.given_up))
        if now > launched:
            yield from _before_the_start(
                (life.framework, life.job, attempt.number), launched, now, causes, database
            )
        if attempt.given_up is None or now >= life.until:
            return
        if attempt.stop is not None and max(now, attempt.stop) < attempt.given_up:
            yield max(now, attempt.stop), attempt.given_up, _LOST
        now = max(now, attempt.given_up)
    yield from _in_the_queue(entry, now, life.until)


def _in_the_queue(entry: EntryCauses, start: float, end: float) -> Iterator[Piece]:
    if start < (known_at := min(entry.known_at, end)):
        yield start, known_at, _NOT_SUBMITTED
        start = known_at
    for since, until, cause in entry.given.between(start, end) if entry.given else [(start, end, None)]:
        if since < until:
            yield since, until, cause if cause and cause.code != "dependency" else entry.request.steps


def _before_the_start(
    attempt: tuple[str, str, int], start: float, end: float, causes: Causes, database: Database
) -> Iterator[Piece]:
    run = database.started
    untraced_budget = run.budget_watts is not None and run.format_version < _FIRST_FORMAT_WITH_HOLDS
    otherwise = _BOOT if attempt in causes.booted else _BUDGET if untraced_budget else _ON_ITS_WAY
    for since, until, cause in causes.held.get(attempt, Steps()).between(start, end):
        yield since, until, cause or otherwise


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
    causes = causes_of(database)
    for life in lives(database, "until > submit"):
        for start, end, cause in stretches(life, causes, database):
            yield ReasonRow(life.job, life.framework, cause.code, start, end, cause.detail, cause.blockers)


def wait_totals(database: Database) -> Iterator[TotalRow]:
    """Over the jobs that count in the mean wait. `dependency` is no part of a wait, so it has no share."""
    causes = causes_of(database)
    seconds: dict[str, float] = defaultdict(float)
    jobs: dict[str, int] = defaultdict(int)
    for life in lives(database, "until > submit AND wait IS NOT NULL"):
        own: dict[str, float] = defaultdict(float)
        for start, end, source in _pieces(life, causes, database):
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
