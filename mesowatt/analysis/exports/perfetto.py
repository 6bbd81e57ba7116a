"""The run as Trace Event JSON: a process for each host, with lanes of tasks and counters of power."""

import heapq
from collections.abc import Iterator
from typing import Any, TextIO

import msgspec

from mesowatt.analysis.database import Database

_TASKS = """
SELECT agent, job, kind, (start * 1e6)::BIGINT AS start_us, (stop * 1e6)::BIGINT AS stop_us,
    {'task': task, 'state': state, 'cpus': cpus, 'mem': mem, 'gpus': gpus, 'submit': submit,
        'attempt': attempt, 'user': user, 'account': account, 'qos': qos}
FROM _intervals ORDER BY agent, start, stop, seq"""
_COUNTERS = """
SELECT agent, 'power', (t * 1e6)::BIGINT AS us, watts FROM _power_steps
UNION ALL SELECT a.seq, 'cap', (c.t * 1e6)::BIGINT, c.watts FROM caps c JOIN agents a USING (host)
ORDER BY us, agent"""


def write(database: Database, out: TextIO) -> None:
    out.write('{"displayTimeUnit":"ms","traceEvents":[')
    for number, event in enumerate(_events(database)):
        out.write((",\n" if number else "\n") + msgspec.json.encode(event).decode())
    out.write("\n]}\n")


def _events(database: Database) -> Iterator[dict[str, Any]]:
    for agent, host in database.stream("SELECT seq, host FROM agents")[1]:
        yield {"ph": "M", "name": "process_name", "pid": agent, "args": {"name": host}}
    yield from _slices(database)
    for agent, name, at_us, watts in database.stream(_COUNTERS)[1]:
        yield {"ph": "C", "name": name, "pid": agent, "ts": at_us, "args": {"watts": watts}}


def _slices(database: Database) -> Iterator[dict[str, Any]]:
    """Slices on one thread must not overlap, so each task takes the lane that has been free longest."""
    lanes: dict[int, list[tuple[int, int]]] = {}  # by agent: when each lane is free, and its thread
    threads = database.row("SELECT count(*) AS agents FROM agents")["agents"]  # ids follow the processes'
    for agent, job, kind, start_us, stop_us, details in database.stream(_TASKS)[1]:
        free = lanes.setdefault(agent, [])
        if free and free[0][0] <= start_us:
            _, thread = heapq.heappop(free)
        else:
            thread = threads = threads + 1
            yield {"ph": "M", "name": "thread_name", "pid": agent, "tid": thread, "args": {"name": "tasks"}}
        heapq.heappush(free, (stop_us, thread))
        where = {"pid": agent, "tid": thread, "ts": start_us, "dur": stop_us - start_us}
        yield {"ph": "X", "name": job, "cat": kind, **where, "args": details}
