"""The hosts' timeline: a shape for each task or wide job where they are few enough, else a grid of load."""

from bisect import insort
from heapq import heappop, heappush
from typing import Any, NamedTuple

import numpy as np

from mesowatt.analysis.columns import Column, or_else, whole
from mesowatt.explorer.hosts import ASLEEP, AWAY, BANDS
from mesowatt.explorer.jobs import matching
from mesowatt.explorer.run import Watched
from mesowatt.explorer.work import FAILED, STATES

MOST_SHAPES = 12_000
MOST_IN_LEGEND = 10
_MOST_TO_MERGE = 300_000
_MOST_LABELS = 200


class Window(NamedTuple):
    start: float
    end: float
    first: int  # agent
    stop: int
    columns: int
    rows: int


def timeline(run: Watched, window: Window, colouring: str, search: str) -> dict[str, Any]:
    """Heights are in agents: agent 3 reaches from 3 to 4."""
    tasks, agents = run.work.tasks, run.hosts.lines
    stop = min(window.stop, len(agents))
    window = window._replace(first=max(0, min(window.first, stop - 1)), stop=stop)
    on_hosts = (tasks["host"] >= window.first) & (tasks["host"] < window.stop)
    seen = on_hosts & (tasks["launched"] <= window.end) & (run.schedule.stop >= window.start)
    found = matching(run, search) if search else None
    step = max(1, (window.stop - window.first) // _MOST_LABELS)
    answer = {
        "window": window._asdict(),
        "labels": [(at, agents[at].host) for at in range(window.first, window.stop, step)],
        "tasks": int(np.count_nonzero(seen)),
    }
    # In a small run all tasks are laid out, so that none moves as the window does.
    placed = np.flatnonzero(on_hosts if len(tasks) <= MOST_SHAPES else seen)
    bands = run.power.bands
    inside = (bands["start"] <= window.end) & (bands["end"] >= window.start)
    inside &= (bands["host"] >= window.first) & (bands["host"] < window.stop)
    bands = {name: values[inside] for name, values in bands.items()}
    bands["end"] = np.minimum(bands["end"], run.now)
    if len(bands["host"]) <= MOST_SHAPES:
        answer["bands"] = bands | {"kinds": BANDS}
    if len(placed) <= _MOST_TO_MERGE and (
        pieces := _pieces(run, placed, (window.end - window.start) / window.columns / 4)
    ):
        rows, top, bottom = (column[seen[pieces[0]]] for column in pieces)
        return answer | _shapes(run, rows, colouring, found) | {"top": top, "bottom": bottom}
    if found is not None:
        seen &= found[tasks["job"]]
    return answer | {"grid": _grid(run, window, np.flatnonzero(seen), None if "bands" in answer else bands)}


def _pieces(run: Watched, rows: Column, slack_s: float) -> tuple[Column, Column, Column] | None:
    """Each rectangle's task, top and bottom. None if there are too many.

    The tasks of a live wide job start and end a moment apart, and are joined unless that could be seen.
    """
    tasks, capacity = run.work.tasks, run.hosts.agents["cpus"]
    fills = tasks["cpus"][rows] >= capacity[tasks["host"][rows]]
    wide, sharing = rows[fills], rows[~fills]
    if len(sharing) > MOST_SHAPES:
        return None
    wide = wide[np.lexsort((tasks["host"][wide], tasks["attempt"][wide]))]
    host = tasks["host"][wide]
    begins = np.diff(host, prepend=-2) != 1
    for name, slack in (("attempt", 0), ("state", 0), ("start", slack_s), ("end", slack_s)):
        begins |= np.abs(np.diff(or_else(tasks[name][wide], -1e18), prepend=-2e18)) > slack
    firsts = np.flatnonzero(begins)
    if len(firsts) + len(sharing) > MOST_SHAPES:
        return None
    heights = np.diff(firsts, append=len(wide))
    row, top, bottom = _stacked(run, sharing)
    return (
        np.append(wide[firsts], row),
        np.append(host[firsts], top),
        np.append(host[firsts] + heights, bottom),
    )


def _stacked(run: Watched, rows: Column) -> tuple[Column, Column, Column]:
    """Tasks that share an agent are as high as their CPUs. One that finds no gap large enough is split."""
    tasks, capacity = run.work.tasks, whole(run.hosts.agents["cpus"], 1000)
    rows = rows[np.argsort(tasks["host"][rows], kind="stable")]
    host = tasks["host"][rows]
    needs = np.maximum(whole(tasks["cpus"][rows], 1000), capacity[host] // 500 + 1)
    columns = (rows, host, needs, tasks["launched"][rows], or_else(tasks["released"][rows], np.inf))
    pieces: list[tuple[int, int, int]] = []
    taken: list[tuple[int, int]] = []
    leaving: list[tuple[float, tuple[int, int]]] = []
    previous = -1
    for row, agent, need, launched, released in zip(*(column.tolist() for column in columns), strict=True):
        if agent != previous:
            taken, leaving, previous = [], [], agent
        while leaving and leaving[0][0] <= launched:
            taken.remove(heappop(leaving)[1])
        for place in _places(taken, need, int(capacity[agent])):
            insort(taken, place)
            heappush(leaving, (released, place))
            pieces.append((row, *place))
    task, low, high = np.array(pieces, np.int64).reshape(-1, 3).T
    host = tasks["host"][task]
    np.maximum.at(capacity, host, high)
    return task, (host + low / capacity[host]).round(5), (host + high / capacity[host]).round(5)


def _places(taken: list[tuple[int, int]], need: int, capacity: int) -> list[tuple[int, int]]:
    gaps, low = [], 0
    for start, end in taken:
        if start - low >= need:
            return [(low, low + need)]
        if start > low:
            gaps.append((low, start))
        low = end
    places = []
    for start, end in gaps if low + need > capacity else ():
        if need:
            places.append((start, min(end, start + need)))
            need -= places[-1][1] - start
    return [*places, (low, low + need)] if need else places


def _shapes(run: Watched, rows: Column, colouring: str, found: Column | None) -> dict[str, Any]:
    work, schedule = run.work, run.schedule
    jobs, job = np.unique(work.tasks["job"][rows], return_inverse=True)
    entry = work.jobs["entry"][jobs]
    texts = {
        name: [each.texts[at] for at in work.entries[name][entry].tolist()]
        for name, each in work.texts.items()
    }
    groups = work.texts.get(colouring)
    return {
        "shapes": {name: work.tasks[name][rows] for name in ("launched", "start", "end", "number")}
        | {"job": job, "state": schedule.task_states[rows], "states": STATES},
        "jobs": texts
        | {
            "name": [work.name_of(row) for row in jobs.tolist()],
            "wait": schedule.jobs["wait"][jobs],
            "cpus": work.entries["cpus"][entry],
            "colour": jobs if groups is None else work.entries[colouring][entry],
            "found": None if found is None else found[jobs],
        },
        "legend": groups.texts if groups is not None and len(groups) <= MOST_IN_LEGEND else None,
    }


def _grid(run: Watched, window: Window, rows: Column, bands: dict[str, Column] | None) -> dict[str, Any]:
    """A byte for each cell. Any task at all makes its load 1 or more, and no task that ended badly is hidden."""
    tasks, capacity = run.work.tasks, run.hosts.agents["cpus"][window.first : window.stop]
    window = window._replace(rows=min(window.rows, len(capacity)))
    lane = np.arange(len(capacity)) * window.rows // len(capacity)
    lanes, stop = lane[tasks["host"][rows] - window.first], run.schedule.stop[rows]
    held = _covered(window, lanes, tasks["launched"][rows], stop, tasks["cpus"][rows])
    load = held / np.maximum(np.bincount(lane, capacity), 1e-9)[:, None]
    marks = np.zeros(load.shape, np.uint8)
    for mark, kind in enumerate((ASLEEP, AWAY), 1):
        if bands:
            host, start, end = (bands[name][bands["kind"] == kind] for name in ("host", "start", "end"))
            share = _covered(window, lane[host - window.first], start, end, 1.0) / np.bincount(lane)[:, None]
            marks[share > (0.5 if kind == ASLEEP else 1e-9)] = mark
    bad = (run.schedule.task_states[rows] >= FAILED) & (stop <= window.end)
    marks[lanes[bad], np.minimum(_place(window, stop[bad]).astype(int), window.columns - 1)] = 3
    levels = np.where(load > 1e-9, np.clip(np.rint(load * 250), 1, 250), 0).astype(np.uint8)
    return {
        "rows": window.rows,
        "columns": window.columns,
        "load": levels.tobytes(),
        "marks": marks.tobytes(),
    }


def _place(window: Window, t: Column) -> Column:
    return np.clip((t - window.start) * (window.columns / (window.end - window.start)), 0, window.columns)


def _covered(window: Window, lanes: Column, start: Column, end: Column, weight: Any) -> Column:
    """The mean, over each cell's time, of the weights of the intervals in its lane."""
    width = window.columns + 2
    changes = np.zeros(window.rows * width)
    for t, signed in ((start, weight), (end, -weight)):
        place = _place(window, t)
        column = place.astype(np.int64)
        cell, later = lanes * width + column, (place - column) * signed
        changes += np.bincount(cell, signed - later, len(changes)) + np.bincount(
            cell + 1, later, len(changes)
        )
    return changes.reshape(-1, width).cumsum(axis=1)[:, : window.columns]
