"""The schedule in the formats of other tools: Batsim, Jedule, the moldable schedulers and Elektron."""

import re
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import TextIO
from xml.sax.saxutils import quoteattr

from mesowatt.analysis.database import Database
from mesowatt.analysis.exports.sheets import write_csv
from mesowatt.terminal import printable
from mesowatt_core import events

_BATSIM = """
WITH cores AS (
    SELECT t.framework, t.job, t.attempt, sum(s.count) AS width,
        list([s.number, s.count] ORDER BY s.number) AS runs
    FROM slots s JOIN tasks t USING (seq) WHERE resource = 'cpu' GROUP BY ALL
)
SELECT job AS job_id, framework AS workload_name, j.kind AS profile, submit AS submission_time,
    coalesce(width, 0) AS requested_number_of_resources, coalesce(estimate, -1) AS requested_time,
    (state = 'finished')::INT AS success,
    if(state = 'finished', 'COMPLETED_SUCCESSFULLY', 'COMPLETED_FAILED') AS final_state,
    start AS starting_time, run_time AS execution_time, j.end AS finish_time, wait AS waiting_time,
    round(j.end - submit, 6) AS turnaround_time, turnaround_time / nullif(run_time, 0) AS stretch,
    coalesce(runs, []) AS allocated_resources, coalesce(energy_j, -1) AS consumed_energy, '' AS metadata
FROM jobs j LEFT JOIN cores USING (framework, job, attempt) LEFT JOIN job_energy USING (framework, job)
WHERE run_time IS NOT NULL
ORDER BY finish_time, starting_time, job_id, workload_name"""
_SLOTS = """
SELECT seq, job, (resource = 'gpu')::INT AS cluster, label, number, count, start, "end"
FROM slots ORDER BY seq, resource, number"""
_NOT_XML = re.compile("[\ufffe\uffff]")


def batsim(database: Database, out: TextIO) -> None:
    names, rows = database.stream(_BATSIM)
    at = names.index("allocated_resources")
    write_csv(out, names, ((*row[:at], _ranges(row[at]), *row[at + 1 :]) for row in rows))


def _ranges(runs: list[list[int]]) -> str:
    """Runs of (first, count) as closed ranges, joined where they touch: `0-3 7 9-10`."""
    merged: list[list[int]] = []
    for first, count in runs:
        if merged and first <= merged[-1][1] + 1:
            merged[-1][1] = max(merged[-1][1], first + count - 1)
        else:
            merged.append([first, first + count - 1])
    return " ".join(f"{low}-{high}" if high > low else str(low) for low, high in merged)


def moldable_csv(database: Database, out: TextIO) -> None:
    rows = (
        (_task_name(job), cluster, _set_number(label), first, count, f"{start:.6f}", f"{end:.6f}")
        for _, job, cluster, label, first, count, start, end in database.stream(_SLOTS)[1]
    )
    write_csv(out, ("name", "type", "setid", "sres", "nres", "stime", "etime"), rows, delimiter=";")


def _task_name(job: str) -> str:
    return job[1:] if re.fullmatch(r"t\d+", job) else job


def _set_number(label: str) -> str:
    return found[1] if (found := re.fullmatch(r"(?:set)?(\d+)", label)) else "0"


def jedule(database: Database, out: TextIO) -> None:
    sizes = database.row("SELECT sum(ceil(cpus))::BIGINT AS cpus, sum(gpus)::BIGINT AS gpus FROM agents")
    figures = {
        name: value
        for each in database.pieces.read(events.PolicyFigures)
        for name, value in each.figures.items()
    }
    out.write('<?xml version="1.0" encoding="UTF-8"?>\n<grid_schedule>\n  <meta_info>\n')
    for name, value in figures.items():
        out.write(f"    {_property('meta', name, value)}\n")
    out.write(f"  </meta_info>\n  <grid_info>\n    {_property('info', 'nb_clusters', 2)}\n    <clusters>\n")
    for cluster, size in enumerate(sizes.values()):
        out.write(f'      <cluster id="{cluster}" hosts="{size or 0}" first_host="0"/>\n')
    out.write("    </clusters>\n  </grid_info>\n  <node_infos>\n")
    for (_, job, cluster, label), group in groupby(database.stream(_SLOTS)[1], key=lambda slot: slot[:4]):
        runs = [slot[4:] for slot in group]
        start, end = runs[0][2:]
        node = {
            "id": _task_name(job),
            "type": label or "0",
            "start_time": f"{start:.6f}",
            "end_time": f"{end:.6f}",
        }
        lines = [
            "<node_statistics>",
            *(f"  {_property('node_property', name, value)}" for name, value in node.items()),
            "  <configuration>",
            f"    {_property('conf_property', 'cluster_id', cluster)}",
            f"    {_property('conf_property', 'host_nb', sum(count for _, count, *_ in runs))}",
            "    <host_lists>",
            *(f'      <hosts start="{first}" nb="{count}"/>' for first, count, *_ in runs),
            "    </host_lists>",
            "  </configuration>",
            "</node_statistics>",
        ]
        out.writelines(f"    {line}\n" for line in lines)
    out.write("  </node_infos>\n</grid_schedule>\n")


def _property(tag: str, name: str, value: object) -> str:
    name, text = (quoteattr(_NOT_XML.sub("?", printable(str(each)))) for each in (name, value))
    return f"<{tag} name={name} value={text}/>"


def elektron(database: Database, out: TextIO) -> None:
    epochs = [each.epoch for each in database.pieces.read(events.FrameworkRegistered) if each.epoch]
    zero = datetime.fromtimestamp(database.started.wall_start or min(epochs, default=0), UTC)
    for launched, host, job in database.stream("SELECT launched, host, job FROM tasks ORDER BY seq")[1]:
        host, job = (re.sub(r"\s", "_", printable(name)) for name in (host, job))
        out.write(f"[INFO]: {zero + timedelta(seconds=launched):%Y-%m-%d %H:%M:%S}   {host}=electron-{job}\n")
