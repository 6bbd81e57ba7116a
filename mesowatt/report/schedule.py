"""What ran where and when: bars where there are few enough tasks, and a grid of means where there are not."""

import heapq
import math
from collections import defaultdict
from typing import NamedTuple

from mesowatt.analysis.run import Run
from mesowatt.report.series import Row

_MOST_HOSTS = 200
_MOST_SLOTS = 2048
_GRID_ROWS, _GRID_COLUMNS = 50, 120

# In Elektron's logs a task has no end: `end_s` is NULL, and the grid counts it for one cell's time.
_TASKS = """
SELECT job, kind, host, state, start AS start_s,
    if(state = 'unknown', NULL, coalesce("end", (SELECT "end" FROM span))) AS end_s, seq
FROM tasks WHERE start IS NOT NULL"""
# A start or an end changes its own cell in part, and every later cell in full.
_EDGES = f"""
WITH hosts AS (
    SELECT host, (row_number() OVER (ORDER BY seq) - 1) // $3 AS band FROM agents
), edges AS (
    SELECT band, unnest([start_s, coalesce(end_s, start_s + $2)]) - $1 AS t, unnest([1, -1]) AS sign
    FROM ({_TASKS}) JOIN hosts USING (host)
)
SELECT band, greatest(0, floor(t / $2))::BIGINT AS cell, sum(sign) AS change,
    sum(sign * (greatest(0, floor(t / $2)) + 1 - t / $2)) AS part
FROM edges GROUP BY ALL"""
_SLOTS = """
SELECT job, kind, host, resource, first, count, number, start AS start_s, "end" AS end_s, label
FROM slots ORDER BY seq, resource, first"""


class Schedule(NamedTuple):
    """Each row covers `top` to `bottom` of an axis on which the nth name lies between n and n + 1."""

    names: list[str]
    rows: list[Row]
    hosts_per_band: int | None = None  # if the rows are cells of a grid


def by_host(run: Run, start: float, end: float, most_bars: int) -> Schedule:
    hosts = [row["host"] for row in run.query("SELECT host FROM agents ORDER BY seq")]
    tasks = run.query(f"SELECT * EXCLUDE (seq) FROM ({_TASKS}) ORDER BY start_s, seq LIMIT {most_bars + 1}")
    if tasks and end > start and (len(tasks) > most_bars or len(hosts) > _MOST_HOSTS):
        return _grid(run, hosts, start, end)
    on_host = defaultdict(list)
    for task in tasks[:most_bars]:
        on_host[task["host"]].append(task)
    return Schedule(hosts, [bar for band, host in enumerate(hosts) for bar in _stacked(on_host[host], band)])


def by_core(run: Run, most_bars: int) -> Schedule:
    """Empty unless a policy named cores or tasks had GPUs, and there is room to show each."""
    (tasks,) = run.query("SELECT count(*) AS n, bool_or(gpus > 0 OR len(cores) > 0) AS named FROM tasks")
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
    slots = run.query(f"{_SLOTS} LIMIT {2 * most_bars + 1}")
    for slot in slots:
        offset, size = (0, 1) if slot["resource"] == "cpu" else (cores, height)
        slot["top"] = offset + size * slot.pop("number")
        slot["bottom"] = slot["top"] + size * slot["count"]
    return Schedule(names, slots if len(slots) <= 2 * most_bars else [])


def _stacked(tasks: list[Row], band: int) -> list[Row]:
    """One host's tasks, each in the first lane that is free when it starts."""
    busy: list[tuple[float, int]] = []
    free: list[int] = []
    lanes = []
    for task in tasks:
        while busy and busy[0][0] <= task["start_s"]:
            heapq.heappush(free, heapq.heappop(busy)[1])
        lanes.append(heapq.heappop(free) if free else len(busy))
        end = math.nextafter(task["start_s"], math.inf) if task["end_s"] is None else task["end_s"]
        heapq.heappush(busy, (end, lanes[-1]))
    height = 0.84 / (max(lanes, default=0) + 1)
    tops = [band + 0.08 + lane * height for lane in lanes]
    return [
        task | {"top": round(top, 5), "bottom": round(top + height, 5)}
        for task, top in zip(tasks, tops, strict=True)
    ]


def _grid(run: Run, hosts: list[str], start: float, end: float) -> Schedule:
    size, width = math.ceil(len(hosts) / _GRID_ROWS), (end - start) / _GRID_COLUMNS
    edges = {(row["band"], row["cell"]): row for row in run.query(_EDGES, [start, width, size])}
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
