"""Energy, emissions and energy cost over one span: each run is carried on to the longest of its workload.

A run that ends sooner leaves its cluster idle, which is not free. docs/guides/compare.md gives the rules.
"""

import json
import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from mesowatt.analysis.database import Database, Row
from mesowatt.analysis.run import Run
from mesowatt.analysis.tariffs import PUE, TARIFF_FIGURES, covers, rates_over
from mesowatt.analysis.trace import Trace
from mesowatt.experiment.faults import parse_fault
from mesowatt_core import events
from mesowatt_core.errors import InputError
from mesowatt_core.units import SECOND_US

COMMON = {
    "energy_j": "energy_common_j",
    "emissions_g": "emissions_common_g",
    "energy_cost": "energy_cost_common",
    "facility_energy_j": "facility_energy_common_j",
    "facility_emissions_g": "facility_emissions_common_g",
    "facility_energy_cost": "facility_energy_cost_common",
}
_LIVE_OVERRUN_S = 0.1  # of the wall clock, by which a live run may pass --until

# Memory is left out, since a cluster that states none has its jobs' ignored.
_WORKLOAD = """
SELECT sum(hash(
    name, kind, submit, count, units, cpus, gpus, watts, duration, cmd, resources::VARCHAR
)::HUGEINT)::VARCHAR AS digest FROM entries"""
_RECORDED = """
SELECT greatest(t, s.end) AS since, arg_max(watts, t) AS watts FROM _cluster_draw CROSS JOIN span s
WHERE t <= run_end() GROUP BY since ORDER BY since"""
_LAST_STATES = """
SELECT a.host, a.power, a.idle_watts, r.sleep_after, r.sleep_watts, p.watts, p.asleep, p.down, p.since,
    greatest(a.joined, w.worked, d.drew) AS idle_since, told.asleep AND coalesce(failed.t < told.t, true) AS told_asleep
FROM agents a JOIN agent_registered r USING (host)
JOIN (
    SELECT host, "at" AS since, watts, asleep, down FROM power
    QUALIFY seq = max(seq) OVER (PARTITION BY host)
) p USING (host)
LEFT JOIN (SELECT host, max("end") AS worked FROM tasks GROUP BY host) w USING (host)
LEFT JOIN (
    SELECT host, max(next) FILTER (demand > 0 OR down) AS drew FROM (
        SELECT host, demand, down, lead("at", 1, run_end()) OVER (PARTITION BY host ORDER BY seq) AS next
        FROM power
    ) GROUP BY host
) d USING (host)
LEFT JOIN (
    SELECT host, arg_max(asleep, seq) AS asleep, max(t) AS t FROM sleep_requested WHERE NOT held GROUP BY host
) told USING (host)
LEFT JOIN (SELECT host, max(t) AS t FROM sleep WHERE NOT asleep AND message <> '' GROUP BY host) failed USING (host)
WHERE a.stayed AND r.instance_type = '' ORDER BY a.seq"""
_MEASURED_IDLE = """
WITH busy AS (
    SELECT agent, start, max(max(stop)) OVER (PARTITION BY agent ORDER BY start) AS stop
    FROM _intervals GROUP BY agent, start
)
SELECT a.host, fsum(p.watts * (p.until - p.t)) / fsum(p.until - p.t) AS watts
FROM _power_steps p JOIN agents a ON a.seq = p.agent
ASOF LEFT JOIN busy b ON b.agent = p.agent AND p.until > b.start
WHERE a.power = 'measured' AND NOT p.lost AND p.until > p.t AND coalesce(b.stop <= p.t, true)
GROUP BY a.host"""

Step = tuple[float, float]  # from this second on, these watts


class Tail(Struct):
    """What a run's cluster draws after its span. It is small enough to be kept for every run of a study."""

    start: float  # of the span
    end: float
    steps: list[Step]  # from `end` on; none if the power is unknown
    known_until: float | None = None  # None: the last step holds for ever
    unknown_because: str = ""
    overrun: float = 0.0  # the part of its span that may be no more than a live clock's lateness
    tariffs: list[events.Tariff] = []  # only where the run kept no trace to read them from


class Member(NamedTuple):
    """One of the runs that are compared."""

    workload: Hashable  # equal for the runs of one workload
    summary: dict[str, Any]
    tail: Tail | None
    trace: Path


class Common(NamedTuple):
    span_s: float | None
    figures: dict[str, float]  # those of COMMON that are known
    notes: list[str]  # why any is unknown though the run's own figure is known


def member_of(run: Run) -> Member:
    """A run whose workload is known only from its trace: by the jobs that arrived, and when."""
    return Member(run._database.row(_WORKLOAD)["digest"], run.summary, tail_of(run), run._source)


def tail_of(run: Run) -> Tail | None:
    """None if there is nothing to carry on: no task ran, or none is meant to end."""
    database, summary = run._database, run.summary
    span = database.row("FROM span")
    if None in span.values() or database.started.fill is not None:
        return None
    tail = Tail(span["start"], span["end"], [])
    if summary["ended"] == "until":
        tail.overrun = _LIVE_OVERRUN_S * (database.started.speed or 0)
    if summary["energy_j"] is None:
        return tail
    tail.steps = [(row["since"], row["watts"]) for row in database.rows(_RECORDED)]
    stop = max(tail.end, database.pieces.last_t)
    if database.imported:
        tail.known_until, tail.unknown_because = stop, "Elektron's logs do not say what an idle host draws"
    elif summary["ended"] != "complete" or summary["jobs"]["running"]:
        tail.known_until, tail.unknown_because = stop, "the run was stopped sooner, with work left"
    else:
        _add_rest(tail, database, run.folder, stop)
    return tail


def _add_rest(tail: Tail, database: Database, folder: Path, stop: float) -> None:
    agents = database.rows(_LAST_STATES)
    metered = [agent for agent in agents if agent["power"] == "measured"]
    readings = {row["host"]: row["watts"] for row in database.rows(_MEASURED_IDLE)} if metered else {}
    for agent in metered:
        if agent["host"] not in readings and not agent["idle_watts"]:
            tail.known_until = stop
            tail.unknown_because = f"{agent['host']} was never measured idle, and states no idle_watts"
            return
        agent |= {"idle_watts": readings.get(agent["host"], agent["idle_watts"]), "sleep_after": None}
    restarts = _restarts(database, folder, {each["host"]: each["since"] for each in agents if each["down"]})
    changes = defaultdict(float, {stop: 0.0})
    for agent in agents:
        before = 0.0
        for t, watts in _rest(agent, stop, restarts.get(agent["host"])):
            changes[t] += watts - before
            before = watts
    times = sorted(changes)
    tail.steps += zip(times, accumulate(changes[t] for t in times), strict=True)


def _rest(agent: Row, stop: float, restart: float | None) -> Iterator[Step]:
    """One agent's draw once the run has ended, which may be before it could obey a last request to sleep."""
    idle_since = agent["idle_since"]
    if agent["down"] or agent["asleep"]:
        yield stop, agent["watts"]
        if restart is None:
            return
        stop = idle_since = restart
    yield stop, agent["sleep_watts"] if agent["told_asleep"] else agent["idle_watts"]
    if agent["sleep_after"] is not None:
        yield max(stop, idle_since + agent["sleep_after"]), agent["sleep_watts"]


def _restarts(database: Database, folder: Path, down_since: dict[str, float]) -> dict[str, float]:
    """When agents that are down at the end would be back. Only the run's options say, not its trace."""
    if not down_since:
        return {}
    from mesowatt_master.trace.convert import agent_from

    specs = [agent_from(line) for line in database.pieces.read(events.AgentRegistered)]
    stop, faults = database.pieces.last_t, []
    with suppress(OSError, ValueError, KeyError, InputError):
        options = json.loads((folder / "run.json").read_bytes())["options"]
        faults = [parse_fault(spec, specs, False) for spec in options["fault"]]
    ends = defaultdict(list)
    for fault in faults:
        for host in down_since.keys() & fault.hosts if fault.kind == "crash" else ():
            start = down_since[host] if fault.at_us is None else fault.at_us / SECOND_US
            if start <= stop:
                ends[host].append(math.inf if fault.for_us is None else start + fault.for_us / SECOND_US)
    return {host: max(stop, *times) for host, times in ends.items() if math.inf not in times}


def over_common_spans(members: Sequence[Member]) -> list[Common]:
    longest: dict[Hashable, tuple[float, float]] = {}
    for member in members:
        if tail := member.tail:
            own = (tail.end - tail.start, tail.overrun)
            longest[member.workload] = max(own, longest.get(member.workload, own))
    return [
        _carried_on(each, each.tail, *longest[each.workload]) if each.tail else Common(None, {}, [])
        for each in members
    ]


def _carried_on(member: Member, tail: Tail, span_s: float, overrun: float) -> Common:
    summary, span_s = member.summary, round(span_s, 6)
    end = round(tail.start + span_s, 6)
    own = {key: summary[key] for key in COMMON if summary.get(key) is not None}
    if end <= round(tail.end, 6) or not own:
        return Common(span_s, {COMMON[key]: value for key, value in own.items()}, [])
    unknown = f"over the common span of {span_s:,.12g} s is unknown"
    if tail.known_until is not None and end > tail.known_until + overrun + 1e-6:
        return Common(span_s, {}, [f"the energy {unknown}: {tail.unknown_because}"])
    added = {"energy_j": _integral(tail.steps, end, (tail.end,), (1.0,))}
    tariffs = tail.tariffs or list(_tariffs(member.trace, len(summary["tariffs"])))
    for key, (tariff, joules) in rates_over(tariffs, tail.start, end).items():
        if key in own:
            added[key] = _integral(tail.steps, end, tariff.times, tariff.values) / joules
    short = [each.name for each in tariffs if not covers(each, tail.start, end)]
    notes = []
    for key in (key for key in own if key not in added):
        name = next(
            (name for name in short if TARIFF_FIGURES.get(name) == key.removeprefix("facility_")), PUE
        )
        notes.append(f"{COMMON[key]} {unknown}: the {name} series ends sooner")
    return Common(span_s, {COMMON[key]: float(f"{own[key] + added[key]:.14g}") for key in added}, notes)


def _tariffs(trace: Path, count: int) -> Iterable[events.Tariff]:
    """They stand at the top of the trace, so the rest is not read."""
    if not count:
        return ()
    return islice((event for _, event in Trace(trace).events() if isinstance(event, events.Tariff)), count)


def _integral(steps: list[Step], end: float, times: Sequence[float], rates: Sequence[float]) -> float:
    """Of the draw times the rate, from the first step to `end`."""
    starts = [t for t, _ in steps]
    cuts = sorted({t for t in (*starts, *times) if starts[0] <= t < end} | {end})
    return math.fsum(
        steps[bisect_right(starts, t) - 1][1] * rates[bisect_right(times, t) - 1] * (until - t)
        for t, until in pairwise(cuts)
    )
