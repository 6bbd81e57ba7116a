"""What ran where and when: bars where there are few enough tasks, and a grid of means where there are not."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mesowatt.analysis.run import Run
from mesowatt.report.series import Row
from mesowatt.report.window import WHOLE, Window

_MOST_HOSTS = 200
_MOST_SLOTS = 2048
_PIECES_PER_BAR, _TASKS_PER_BAR = 4, 60  # at most, on average
_MARGIN = 0.08  # of a host's band, on either side
_GRID_ROWS, _GRID_COLUMNS = 50, 120

# In Elektron's logs a task has no end: `end_s` is NULL, and the grid counts it for one cell's time.
_TASKS = """
SELECT job, kind, host, state, start AS start_s,
    if(state = 'unknown', NULL, coalesce("end", (SELECT "end" FROM span))) AS end_s, framework, attempt, cpus, seq
FROM tasks WHERE start IS NOT NULL"""
# A start or an end changes its own cell in part, and every later cell in full.
_EDGES = """
WITH hosts AS (
    SELECT host, (row_number() OVER (ORDER BY seq) - 1) // $3 AS band FROM agents
), edges AS (
    SELECT band, greatest(0, unnest([start_s, coalesce(end_s, start_s + $2)]) - $1) AS t,
        unnest([1, -1]) AS sign
    FROM ({tasks}) JOIN hosts USING (host)
)
SELECT band, greatest(0, floor(t / $2))::BIGINT AS cell, sum(sign) AS change,
    sum(sign * (greatest(0, floor(t / $2)) + 1 - t / $2)) AS part
FROM edges GROUP BY ALL"""
_SLOTS = """
SELECT job, kind, host, resource, first, count, number, start AS start_s, "end" AS end_s, label
FROM slots WHERE {inside} ORDER BY seq, resource, first LIMIT {most}"""


class Schedule(NamedTuple):
    """Each row covers `top` to `bottom` of an axis on which the nth name lies between n and n + 1."""

    names: list[str]
    rows: list[Row]
    hosts_per_band: int | None = None  # if the rows are cells of a grid


def by_host(run: Run, start: float, end: float, most_bars: int, window: Window = WHOLE) -> Schedule:
    """An attempt of a job counts as one bar, however many hosts it has. Where they are apart, it is in pieces."""
    agents = run.query("SELECT host, cpus FROM agents ORDER BY seq")
    hosts = [agent["host"] for agent in agents]
    source = f"FROM ({_TASKS}) WHERE {window.holds('start_s', 'coalesce(end_s, start_s)')}"
    (size,) = run.query(
        f"SELECT count(*) AS tasks, count(DISTINCT (framework, job, attempt)) AS bars FROM ({source})"
    )
    most_tasks = _TASKS_PER_BAR * most_bars
    may_bin = bool(size["tasks"]) and end > start
    if may_bin and (size["bars"] > most_bars or size["tasks"] > most_tasks):
        return _grid(run, source, hosts, start, end)
    tasks = run.query(f"{source} ORDER BY start_s, seq LIMIT {most_tasks if may_bin else most_bars}")
    on_host = defaultdict(list)
    for task in tasks:
        on_host[task["host"]].append(task)
    bars = _joined(
        bar
        for band, agent in enumerate(agents)
        for bar in _stacked(on_host[agent["host"]], band, agent["cpus"])
    )
    too_thin = len(hosts) * len(bars) > _MOST_HOSTS * len(tasks)
    if may_bin and (too_thin or len(bars) > _PIECES_PER_BAR * most_bars):
        return _grid(run, source, hosts, start, end)
    return Schedule(hosts, bars)


def by_core(run: Run, most_bars: int, window: Window = WHOLE) -> Schedule:
    """Empty unless a policy named cores or tasks had GPUs, and there is room to show each."""
    inside = window.holds("coalesce(start, 0)", """coalesce("end", 'infinity'::DOUBLE)""")
    (tasks,) = run.query(
        f"SELECT count(*) AS n, bool_or(gpus > 0 OR len(cores) > 0) AS named FROM tasks WHERE {inside}"
    )
    agents = run.query("SELECT host, ceil(cpus)::INT AS core, gpus::INT AS GPU FROM agents ORDER BY seq")
    cores, gpus = (sum(agent[kind] for agent in agents) for kind in ("core", "GPU"))
    if not tasks["named"] or tasks["n"] > most_bars or cores + gpus > _MOST_SLOTS:
        return Schedule([], [])
    # A GPU gets several cores' height, or a few of them would be lost under hundreds of cores.
    height = max(1, cores // (4 * gpus)) if gpus else 1
    names = [
        f"{agent['host']} " * (len(agents) > 1) + f"{kind} {number}"
        for kind, repeats in (("core", 1), ("GPU", height))
        for agent in agents
        for number in range(agent[kind])
        for _ in range(repeats)
    ]
    slots = run.query(_SLOTS.format(inside=inside, most=2 * most_bars + 1))
    for slot in slots:
        offset, size = (0, 1) if slot["resource"] == "cpu" else (cores, height)
        slot["top"] = offset + size * slot.pop("number")
        slot["bottom"] = slot["top"] + size * slot["count"]
    return Schedule(names, slots if len(slots) <= 2 * most_bars else [])


def _stacked(tasks: list[Row], band: int, cpus: float) -> Iterator[Row]:
    """One host's tasks, each in the first lane that is free when it starts. One that fills the host has all lanes."""
    busy: list[tuple[float, int]] = []
    free: list[int] = []
    lanes, alone = [], []
    for at, task in enumerate(tasks):
        while busy and busy[0][0] <= task["start_s"]:
            heapq.heappush(free, heapq.heappop(busy)[1])
        alone.append(not busy)
        if busy:
            alone[at - 1] = False
        lanes.append(heapq.heappop(free) if free else len(busy))
        end = math.nextafter(task["start_s"], math.inf) if task["end_s"] is None else task["end_s"]
        heapq.heappush(busy, (end, lanes[-1]))
    count = max(lanes, default=0) + 1
    for task, lane, is_alone in zip(tasks, lanes, alone, strict=True):
        fills = count == 1 or (is_alone and (task["cpus"] or 0) >= cpus > 0)
        height = (1 - 2 * _MARGIN) / (1 if fills else count)
        top = band + _MARGIN + (0 if fills else lane * height)
        yield task | {"top": round(top, 5), "bottom": round(top + height, 5), "fills": fills}


def _joined(tasks: Iterable[Row]) -> list[Row]:
    """Tasks of one attempt that fill adjacent hosts, and ran together, become one bar. `hosts` counts all its hosts."""
    attempts: dict[tuple[str, str, int], list[Row]] = defaultdict(list)
    for task in tasks:
        attempts[task["framework"], task["job"], task["attempt"]].append(task)
    bars: list[Row] = []
    for parts in attempts.values():
        hosts = len({part["host"] for part in parts})
        for before, task in zip([None, *parts], parts, strict=False):
            if before and _continues(bars[-1], before, task):
                bar = bars[-1]
                bar |= {"last_host": task["host"], "bottom": task["bottom"]}
                bar |= {
                    "start_s": min(bar["start_s"], task["start_s"]),
                    "end_s": max(bar["end_s"], task["end_s"]),
                }
            else:
                bar = {key: value for key, value in task.items() if key not in ("seq", "cpus", "fills")}
                bars.append(bar | {"hosts": hosts})
    return bars


def _continues(bar: Row, before: Row, task: Row) -> bool:
    if not (before["fills"] and task["fills"]) or task["end_s"] is None or task["state"] != bar["state"]:
        return False
    slack = 0.01 * (
        task["end_s"] - task["start_s"]
    )  # in a live run, no two tasks start at the very same time
    together = all(abs(task[edge] - bar[edge]) <= slack for edge in ("start_s", "end_s"))
    return together and int(task["top"]) == int(before["top"]) + 1


def _grid(run: Run, tasks: str, hosts: list[str], start: float, end: float) -> Schedule:
    size, width = math.ceil(len(hosts) / _GRID_ROWS), (end - start) / _GRID_COLUMNS
    edges = {
        (row["band"], row["cell"]): row for row in run.query(_EDGES.format(tasks=tasks), [start, width, size])
    }
    cells = []
    for band, first in enumerate(range(0, len(hosts), size)):
        members, running = hosts[first : first + size], 0
        for cell in range(_GRID_COLUMNS):
            edge = edges.get((band, cell), {"change": 0, "part": 0})
            if (mean := (running + edge["part"]) / len(members)) > 1e-9:
                cells.append(
                    {
                        "hosts": " to ".join(dict.fromkeys((members[0], members[-1]))),
                        "start_s": round(start + cell * width, 6),
                        "end_s": round(start + (cell + 1) * width, 6),
                        "tasks_per_host": float(f"{mean:.4g}"),
                        "top": first,
                        "bottom": first + len(members),
                    }
                )
            running += edge["change"]
    return Schedule(hosts, cells, size)
