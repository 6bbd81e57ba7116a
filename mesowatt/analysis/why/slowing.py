"""Splits the time that a finished job lost between power caps, its neighbours and all else."""

from collections import defaultdict
from collections.abc import Iterator
from math import inf, isnan
from typing import Any

import numpy as np

from mesowatt.analysis.columns import Column
from mesowatt.analysis.why.entries import Model
from mesowatt.analysis.why.history import History, Life
from mesowatt.analysis.why.tasks import Tasks
from mesowatt_core import power

_FIRST_FORMAT_WITH_MODELS = 3
_ROUNDING_S = 1e-3


def slowing(history: History, life: Life, has_neighbours: bool) -> dict[str, Any] | None:
    """Of its last attempt. None for a real command, whose time at full speed is not known.

    `neighbours_s` is for contention, and for sharing an agent that could not have supplied them all uncapped.
    `other_s` is for a demand above its agent's peak, parts that started apart, and a live run's delays.
    """
    tasks, model = history.tasks, life.entry.model
    table = tasks.rows
    rows = np.flatnonzero(table["first"] == life.attempts[-1].first)
    start, end = float(table["start"][rows].min()), float(table["end"][rows].max())
    full_speed = float(table["duration"][rows].max())
    if isnan(end - start - full_speed) or any(
        tasks.agents[at].executor != "emulated" for at in table["host"][rows]
    ):
        return None
    slowed = max(0.0, round(end - start - full_speed, 6))
    found: dict[str, Any] = {"run_time_s": round(end - start, 6), "full_speed_s": full_speed}
    if not model.coupled:  # its last task decides
        rows = rows[[table["end"][rows].argmax()]]
        start = float(table["start"][rows[0]])
    lost, uncapped, alone = (min(slowed, each) for each in _lost_to_supply(tasks, rows, model, start, end))
    split: tuple[float | None, ...]
    if slowed and history.started.format_version < _FIRST_FORMAT_WITH_MODELS:  # it has no job's model
        split = (None, None, None) if lost else (0.0, slowed * has_neighbours, slowed * (not has_neighbours))
    else:
        own = float(table["duration"][rows].max())
        rest = max(0.0, min(slowed, end - start - own) - lost)
        caps, neighbours = lost - uncapped, (uncapped - alone) * has_neighbours
        if model.contends and has_neighbours:
            neighbours += rest
        elif caps > _ROUNDING_S and (tasks.virtual or rest < _ROUNDING_S):
            caps += rest
        elif neighbours and rest < _ROUNDING_S:
            neighbours += rest
        other = slowed - caps - neighbours
        if 0 < other < _ROUNDING_S and (caps or neighbours):
            caps, neighbours = (each * slowed / (slowed - other) for each in (caps, neighbours))
        split = tuple(max(0.0, round(each, 6)) for each in (caps, neighbours, slowed - caps - neighbours))
    return found | dict(zip(("caps_s", "neighbours_s", "other_s"), split, strict=True))


def _lost_to_supply(tasks: Tasks, rows: Column, model: Model, start: float, end: float) -> list[float]:
    """The seconds of work that its slowest agent cost it: as it was, without caps, and alone without caps."""
    changes: dict[float, dict[int, tuple[float, ...]]] = defaultdict(dict, {end: {}})
    for host, own in zip(tasks.rows["host"][rows].tolist(), tasks.rows["demand"][rows].tolist(), strict=True):
        peak = tasks.agents[host].watts or inf
        for t, limit, demand in _supply_of(tasks, host, start, end):
            cases = (
                (demand, min(limit, peak)),
                (demand, peak),
                (0 if isnan(own) else min(own, demand), peak),
            )
            changes[t][host] = tuple(_speed(model, *case, peak) for case in cases)
    speeds: dict[int, tuple[float, ...]] = {-1: (1.0, 1.0, 1.0)}
    lost, last = [0.0] * 3, start
    for t in sorted(changes):
        slowest = [min(each) for each in zip(*speeds.values(), strict=True)]
        # Each second's work would have taken a shorter time at the higher speed.
        for at, speed in enumerate(slowest):
            lost[at] += (t - last) * slowest[0] * (1 / speed - 1)
        speeds.update(changes[t])
        last = t
    return lost


def _speed(model: Model, demand: float, limit: float, peak: float) -> float:
    bursts = model.burst is not None and peak < inf
    supply = power.burst_supply(demand, limit, peak) if bursts else power.supply(demand, limit)
    return power.speed(supply, model.exponent, 0, 0, model.burst)


def _supply_of(tasks: Tasks, host: int, start: float, end: float) -> Iterator[tuple[float, float, float]]:
    """From each time, the most that an agent's tasks could draw, and their demand where that was more."""
    steps: list[tuple[float, float, float | None]] = []
    for table in (tasks.caps, tasks.shortfalls):
        rows = np.flatnonzero((table["host"] == host) & (table["at"] < end))
        rows = rows[max(0, int(np.searchsorted(table["at"][rows], start, "right")) - 1) :]
        demands = [None] * len(rows) if table is tasks.caps else table["demand"][rows].tolist()
        steps += zip(table["at"][rows].tolist(), table["watts"][rows].tolist(), demands, strict=True)
    cap, drawn, demand = inf, 0.0, 0.0
    for t, watts, wanted in sorted(steps, key=lambda step: step[0]):
        if wanted is None:
            cap = watts
        else:
            drawn, demand = watts, wanted
        yield max(t, start), drawn if demand else cap, demand
