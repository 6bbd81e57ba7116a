"""Splits the time that a finished job lost between power caps and its neighbours."""

from collections import defaultdict
from typing import Any

from mesowatt.analysis.database import Database
from mesowatt_core import power

_FIRST_FORMAT_WITH_MODELS = 3


def slowing(database: Database, this: str) -> dict[str, Any] | None:
    """Of its last attempt. None for a real command, whose time at full speed is not known.

    `caps_s` is the time that the supply of its slowest agent explains, and `neighbours_s` the rest.
    """
    tasks = database.rows(
        f"""SELECT agent, start, stop, duration, a.watts, a.idle_watts, a.executor
        FROM (FROM _intervals WHERE {this} QUALIFY attempt = max(attempt) OVER ())
        JOIN agent_registered a USING (host)"""
    )
    if not tasks or any(task["executor"] != "emulated" or task["duration"] is None for task in tasks):
        return None
    model = database.row(
        f"""SELECT exponent, burst, contends, coupled FROM entries
        WHERE seq = (SELECT any_value(entry) FROM job_runs WHERE {this})"""
    )
    if not model["coupled"]:
        tasks = [max(tasks, key=lambda task: task["stop"])]
    start, end = min(task["start"] for task in tasks), max(task["stop"] for task in tasks)
    full_speed = max(task["duration"] for task in tasks)
    slowed = max(0.0, round(end - start - full_speed, 6))
    caps: float | None = min(slowed, _lost_to_caps(database, tasks, model, start, end)) if slowed else 0.0
    if caps and database.started.format_version < _FIRST_FORMAT_WITH_MODELS:
        caps = None  # that trace does not have the job's exponent
    elif caps and not model["contends"]:
        caps = slowed
    return {
        "run_time_s": round(end - start, 6),
        "full_speed_s": full_speed,
        "caps_s": caps,
        "neighbours_s": None if caps is None else round(slowed - caps, 6),
    }


def _lost_to_caps(
    database: Database, tasks: list[dict[str, Any]], model: dict[str, Any], start: float, end: float
) -> float:
    agents = {task["agent"]: task for task in tasks}
    _, rows = database.stream(
        f"""SELECT agent, greatest(t, {start!r}), least(until, {end!r}), watts, demand FROM _power_steps
        WHERE agent IN ({", ".join(map(str, agents))}) AND t < {end!r} AND until > {start!r} AND demand > 0"""
    )
    changes: dict[float, list[tuple[int, float]]] = defaultdict(list)
    for agent, since, until, watts, demand in rows:
        drawn = watts - agents[agent]["idle_watts"]
        if drawn < demand - 0.001:
            burst, peak = model["burst"], agents[agent]["watts"] or 0
            supply = power.supply(demand, drawn) if burst is None else power.burst_supply(demand, drawn, peak)
            changes[since].append((agent, power.speed(supply, model["exponent"], 0, 0, burst)))
            changes[until].insert(0, (agent, 1.0))
    speeds: dict[int, float] = {}
    lost, last = 0.0, start
    for t in sorted(changes):
        lost += (t - last) * (1 - min(speeds.values(), default=1.0))
        speeds.update(changes[t])
        last = t
    return round(lost, 6)
