"""What a reader must know before trusting a run's figures."""

from collections.abc import Iterator, Sequence
from typing import Any

from mesowatt.analysis.database import Database
from mesowatt.analysis.gpus import IS_COPY
from mesowatt.analysis.summary import TARIFF_FIGURES, covers
from mesowatt_core import events

_MOST_NAMED = 10
_HOPS = 4  # from a task's end to the next start in its place: agent, master, framework, master, agent
_EARLY_ENDS = {"until": "was stopped by --until", "interrupted": "was interrupted", "error": "broke"}


def caveats(database: Database, summary: dict[str, Any]) -> list[str]:
    return [
        *about_the_trace(database),
        *_about_speed(database),
        *_about_jobs(database, summary),
        *_about_agents(database, summary),
        *_about_tariffs(database, summary),
        *_about_cost(database, summary),
    ]


def about_the_trace(database: Database) -> Iterator[str]:
    pieces, trace = database.pieces, database.pieces.trace
    yield from database.notes
    if trace.torn_line:
        yield f"{trace.path}: line {trace.torn_line} is cut off; the results go up to the line before it"
    if trace.unknown_events:
        yield f"{trace.path}: passed over unknown events: {_some(sorted(trace.unknown_events))}"
    ended = pieces.read(events.RunEnded)
    if not ended:
        yield f"the run has not ended, or its master crashed; the results go up to {_seconds(pieces.last_t)}"
    elif how := _EARLY_ENDS.get(ended[-1].reason):
        yield f"the run {how} at {_seconds(ended[-1].t)}" + (ended[-1].message and f": {ended[-1].message}")


def _about_speed(database: Database) -> Iterator[str]:
    """A faster clock multiplies the delay of every message."""
    if (speed := database.started.speed or 1) <= 1:
        return
    times = database.row(
        """SELECT median(released - "end") AS hop, avg("end" - start) AS task FROM tasks """
        "WHERE state = 'finished'"
    )
    if times["task"] is not None and _HOPS * times["hop"] > 0.05 * times["task"]:
        yield (
            f"at --speed {speed:g}, messages cost about {_seconds(_HOPS * times['hop'])} of the run for each "
            f"task, and tasks last {_seconds(times['task'])}: lower the speed, or use simulate"
        )


def _about_jobs(database: Database, summary: dict[str, Any]) -> Iterator[str]:
    for skipped in database.pieces.read(events.JobsSkipped):
        lines = ", ".join(map(str, skipped.first_lines))
        yield (
            f"{_count(skipped.count, 'job')} skipped ({skipped.cpu_seconds / 3600:,.1f} core-hours"
            f"{lines and f'; first at line {lines}'}): {skipped.reason}"
        )
    if database.has("jobs_unplaced"):
        yield from _by_reason(database, "unplaced", "SELECT name, count, reason, seq FROM jobs_unplaced")
    if summary["jobs"]["failed"]:
        failed = "SELECT job AS name, 1 AS count, reason, seq FROM job_ended WHERE state = 'failed'"
        yield from _by_reason(database, "failed", failed)
    if database.started.fill and not database.rows(f"FROM entries WHERE {IS_COPY} LIMIT 1"):
        yield "fragmentation is approximate: its target workload lacks any jobs that --fill removed"
    if waiting := summary["jobs"]["waiting"]:
        yield f"{_count(waiting, 'job')} still waiting; the waits and slowdowns leave them out"


def _by_reason(database: Database, state: str, jobs: str) -> Iterator[str]:
    reasons = database.rows(
        f"SELECT reason, sum(count) AS jobs, list(name ORDER BY seq) AS names FROM ({jobs}) "
        "GROUP BY reason ORDER BY min(seq)"
    )
    for row in reasons[:_MOST_NAMED]:
        names = _some(list(dict.fromkeys(row["names"])))
        yield f"{_count(row['jobs'], 'job')} {state} ({names}): {row['reason'] or 'no reason was given'}"
    if rest := sum(row["jobs"] for row in reasons[_MOST_NAMED:]):
        yield f"{_count(rest, 'more job')} {state} for other reasons; `export --format jobs` lists them"


def _about_agents(database: Database, summary: dict[str, Any]) -> Iterator[str]:
    if lost := list(dict.fromkeys(each.host for each in database.pieces.read(events.AgentUnreachable))):
        yield f"{_count(len(lost), 'agent')} became unreachable: {_some(lost)}"
    if summary["energy_j"] is not None:
        blind = database.row("SELECT sum(until - t) AS seconds FROM _power_in_span WHERE lost")["seconds"]
        if blind:
            yield f"some agents' draw is not known for {_seconds(blind)} in all, and counts as 0 W"
    elif summary["power"] == "unknown" and database.has("power"):
        unknown = [row["host"] for row in database.rows("FROM _unmetered")]
        yield f"energy is unknown, because there are no power figures for {_some(unknown)}"


def _about_tariffs(database: Database, summary: dict[str, Any]) -> Iterator[str]:
    for tariff in database.pieces.read(events.Tariff):
        figure = "emissions are" if tariff.name == "carbon" else "the energy cost is"
        span = database.row("FROM span")
        if tariff.name not in TARIFF_FIGURES:
            yield f"passed over the unknown tariff {tariff.name}"
        elif summary["energy_j"] is None:
            yield f"{figure} unknown, because the energy is"
        elif not covers(tariff, span["start"], span["end"]):
            yield (
                f"{figure} unknown: the {tariff.name} series does not cover the run "
                f"from {_seconds(span['start'])} to {_seconds(span['end'])}"
            ) + (tariff.message and f" ({tariff.message})")


def _about_cost(database: Database, summary: dict[str, Any]) -> Iterator[str]:
    if summary["cost"] is None:
        if database.has("savings_plan"):
            yield "the savings plans are left out, because no host had a price"
    elif summary["cost_parts"]["on_premises"]:
        unpriced = database.rows("SELECT host FROM agents ANTI JOIN _rented USING (host) ORDER BY seq")
        if unpriced:
            yield f"the cost leaves out agents with no price: {_some([row['host'] for row in unpriced])}"


def _some(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {rest:,} more" if rest > 0 else "")


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _seconds(seconds: float) -> str:
    return f"{round(seconds, 3):,.12g} s"
