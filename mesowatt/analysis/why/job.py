"""All that a trace says of one job: why it waited, where it ran, beside what, and what slowed it."""

from bisect import bisect_left, bisect_right
from collections import Counter
from typing import Any

from mesowatt.analysis.database import Database, Row
from mesowatt.analysis.schema import literal
from mesowatt.analysis.why.causes import Causes
from mesowatt.analysis.why.slowing import slowing
from mesowatt.analysis.why.waits import Life, Stretch, lives, read_causes, stretches
from mesowatt_core.errors import InputError, suggestion

MOST_NAMED = 8


def explain_job(database: Database, job: str, framework: str | None = None) -> dict[str, Any]:
    """`job` is a job's name or, where several frameworks have it, FRAMEWORK/NAME."""
    row = _find(database, job, framework)
    this = f"framework = {_text(row['framework'])} AND job = {_text(row['job'])}"
    causes = read_causes(database, row["job"])
    [life] = lives(database, this)
    return {
        "job": row["job"],
        "wait_s": row["wait"],
        "reasons": reasons_of(database, life, causes),
        **{
            key: row[key]
            for key in ("framework", "state", "reason", "user", "submit", "ready", "start", "end")
        },
        "attempts": _attempts(database, this),
        "beside": _beside(database, this),
        "slowed": slowing(database, this) if row["state"] == "finished" else None,
    }


def reasons_of(database: Database, life: Life, causes: Causes) -> list[Row]:
    """Each stretch of a job's wait, with the jobs to blame."""
    found = stretches(life, causes, database)
    blamed = _holders(database, life, found, causes)
    parents = _parents(database, life) if life.ready != life.submit else []
    return [
        {
            "code": cause.code,
            "start": start,
            "end": end,
            "blockers": parents if cause.code == "dependency" else blamed.get(at) or list(cause.blockers),
            "detail": cause.detail,
        }
        for at, (start, end, cause) in enumerate(found)
    ]


def _text(text: str) -> str:
    """A name in SQL. Our own SQL is searched for views after FROM and JOIN, which a name must not seem to have."""
    return f"decode(unhex({literal(text.encode(errors='replace').hex())}))"


def _find(database: Database, job: str, framework: str | None) -> Row:
    within = "true" if framework is None else f"framework = {_text(framework)}"
    rows = database.rows(f"FROM jobs WHERE job = {_text(job)} AND {within}") or database.rows(
        f"FROM jobs WHERE framework || '/' || job = {_text(job)}"
    )
    if len(rows) > 1:
        choices = " or ".join(f"{row['framework']}/{job}" for row in rows[:MOST_NAMED])
        raise InputError(f"{database.source}: several frameworks have a job {job!r}; write {choices}")
    if not rows:
        near = database.rows(
            f"SELECT job FROM jobs ORDER BY jaro_winkler_similarity(job, {_text(job)}) DESC LIMIT 5"
        )
        raise InputError(
            f"{database.source}: no job {job!r} was submitted; {suggestion(job, [r['job'] for r in near])}"
        )
    return rows[0]


def _holders(database: Database, life: Life, found: list[Stretch], causes: Causes) -> dict[int, list[str]]:
    """For each stretch without room, the jobs that held the most CPU time on the agents that it could use."""
    short = [
        (at, each)
        for at, each in enumerate(found)
        if each.cause.code == "resources" and not each.cause.blockers
    ]
    entry = causes.entry_of(life.framework, life.job)
    if not (short and entry):
        return {}
    hosts = {host for need in entry.request.units for host in causes.room.hosts_for(need)}
    starts, ends = [each.start for _, each in short], [each.end for _, each in short]
    usable = (
        ", ".join(map(_text, hosts))
        if len(hosts) < database.row("SELECT count(*) AS n FROM agents")["n"]
        else ""
    )
    _, rows = database.stream(
        f"""SELECT framework, job, launched, coalesce(released, run_end()) AS until, sum(cpus) AS cpus FROM tasks
        WHERE launched < {ends[-1]!r} AND until > {starts[0]!r} {f"AND host IN ({usable})" if usable else ""}
        GROUP BY 1, 2, 3, 4
        ORDER BY sum(cpus) * (least(until, {ends[-1]!r}) - greatest(launched, {starts[0]!r})) DESC, launched, job
        LIMIT {1000 * len(short)}"""
    )
    held: list[Counter[str]] = [Counter() for _ in short]
    for framework, job, launched, until, cpus in rows if hosts else ():
        if (framework, job) != (life.framework, life.job):
            name = job if framework == life.framework else f"{framework}/{job}"
            for place in range(bisect_right(ends, launched), bisect_left(starts, until)):
                held[place][name] += cpus * (min(until, ends[place]) - max(launched, starts[place]))
    return {
        at: [name for name, _ in each.most_common(MOST_NAMED)]
        for (at, _), each in zip(short, held, strict=True)
    }


def _parents(database: Database, life: Life) -> list[str]:
    """Those that ended last come first."""
    mine = f"framework = {_text(life.framework)}"
    rows = database.rows(
        f"""WITH parents AS (
            SELECT unnest(map_keys(after)) AS name FROM entries e
            WHERE {mine} AND if(numbered, entry_name({_text(life.job)}), {_text(life.job)}) = e.name
        ), ends AS (
            SELECT unnest([job, entry_name(job)]) AS name, coalesce("end", 'infinity') AS "end" FROM jobs WHERE {mine}
        )
        SELECT name FROM parents LEFT JOIN ends USING (name) GROUP BY name
        ORDER BY max("end") DESC NULLS FIRST, name LIMIT {MOST_NAMED}"""
    )
    return [row["name"] for row in rows]


def _attempts(database: Database, this: str) -> list[Row]:
    return database.rows(
        f"""SELECT attempt, list(host ORDER BY k.seq) AS hosts, min(start) AS start, max("end") AS "end",
            coalesce(any_value(a.state), max(k.state)) AS state, coalesce(any_value(a.reason), '') AS reason
        FROM (FROM tasks WHERE {this}) k LEFT JOIN attempt_ended a USING (framework, job, attempt)
        GROUP BY attempt ORDER BY attempt"""
    )


def _beside(database: Database, this: str) -> list[Row]:
    """The tasks that shared an agent with it for longest. Each row has the number of all that did."""
    return database.rows(
        f"""SELECT o.task, o.job, o.framework, o.kind, o.host,
            round(least(m.stop, o.stop) - greatest(m.start, o.start), 6) AS seconds, count(*) OVER () AS tasks
        FROM (FROM _intervals WHERE {this}) m
        JOIN _intervals o ON o.agent = m.agent AND o.start < m.stop AND o.stop > m.start AND o.task <> m.task
        ORDER BY seconds DESC, o.seq LIMIT 32"""
    )
