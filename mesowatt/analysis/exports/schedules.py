"""The schedule in the formats of other tools: Batsim, Jedule, the moldable schedulers and Elektron."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, TextIO
from xml.sax.saxutils import quoteattr

from mesowatt.analysis.database import Database
from mesowatt.analysis.exports.resources import Resources, Runs, joined
from mesowatt.analysis.exports.sheets import write_csv
from mesowatt.terminal import printable
from mesowatt_core import events
from mesowatt_core.errors import InputError

# A row has one start and one end, so an attempt whose tasks differ in those takes several.
# evalys adds up its own times in floats. Where that would put an end after the start that follows it, and so
# count the resources twice, the execution time is a microsecond less.
_BATSIM = """
WITH parts AS (
    SELECT framework, job, attempt, start, stop, list(seq) AS tasks, min(seq) AS seq,
        if(count(energy_j) = count(*), round(sum(energy_j), 6), -1) AS energy_j
    FROM _intervals LEFT JOIN _task_energy USING (seq) GROUP BY framework, job, attempt, start, stop
), attempts AS (
    SELECT framework, job, attempt, lag(max(stop)) OVER (PARTITION BY framework, job ORDER BY attempt) AS requeued
    FROM parts GROUP BY framework, job, attempt
), cut_short AS (
    SELECT framework, name AS job, true AS timed_out FROM entries WHERE entries.timed_out
), timed AS (
    SELECT p.*, j.kind, coalesce(j.estimate, -1) AS estimate,
        row_number() OVER (PARTITION BY framework, job, p.attempt ORDER BY stop DESC, p.seq) AS part,
        coalesce(j.attempt = p.attempt, false) AS is_last,
        CASE WHEN NOT is_last THEN 'COMPLETED_KILLED'
            WHEN j.state = 'finished' AND timed_out THEN 'COMPLETED_WALLTIME_REACHED'
            WHEN j.state = 'finished' THEN 'COMPLETED_SUCCESSFULLY'
            WHEN j.state = 'running' THEN 'RUNNING'
            ELSE 'COMPLETED_FAILED' END AS outcome,
        least(coalesce(requeued, j.ready, j.submit), p.start) AS queued,
        round(p.start - queued, 6) AS waited, round(stop - p.start, 6) AS ran
    FROM parts p JOIN attempts USING (framework, job, attempt) JOIN jobs j USING (framework, job)
    LEFT JOIN cut_short USING (framework, job)
), starts AS (
    SELECT start AS stop, min(queued + waited) AS next_start FROM timed GROUP BY start
)
SELECT job || if(is_last, '', '#' || attempt) || if(part = 1, '', '#part' || part) AS id, framework, kind,
    outcome, tasks, energy_j, queued, estimate, start,
    if(ran > 0 AND queued + waited + ran > next_start, ran - 1e-6, ran), stop, waited, stop - queued
FROM timed LEFT JOIN starts USING (stop)
ORDER BY stop, start, id, framework"""
_BATSIM_COLUMNS = (
    *("job_id", "workload_name", "profile", "submission_time", "requested_number_of_resources"),
    *("requested_time", "success", "final_state", "starting_time", "execution_time", "finish_time"),
    *("waiting_time", "turnaround_time", "stretch", "allocated_resources", "consumed_energy", "metadata"),
)
_TASKS = "SELECT seq, job, label, start, stop FROM _intervals ORDER BY seq"
_NOT_XML = re.compile("[\ufffe\uffff]")


def batsim(database: Database, out: TextIO) -> None:
    write_csv(out, _BATSIM_COLUMNS, _batsim_rows(database, _resources(database)))


def _batsim_rows(database: Database, resources: Resources) -> Iterator[tuple[Any, ...]]:
    metadata = f"resources={resources.cpus} resources_per_cpu={resources.per_cpu}"
    for name, framework, kind, outcome, tasks, energy_j, submit, estimate, *times in database.stream(_BATSIM)[
        1
    ]:
        runs = joined([run for seq in tasks for run in resources.held[seq].cpus])
        _, ran, _, _, turnaround = times
        # With decimals, as Batsim has them: evalys fails on a whole-number column beside one that is not.
        yield (
            *(name, framework, kind, f"{submit:.6f}", sum(count for _, count in runs), estimate),
            *(int(outcome == "COMPLETED_SUCCESSFULLY"), outcome, *(f"{time:.6f}" for time in times)),
            *(round(turnaround / ran, 6) if ran else None, _ranges(runs), energy_j, metadata),
        )


def _ranges(runs: Runs) -> str:
    """As closed ranges: `0-3 7 9-10`."""
    return " ".join(f"{first}-{first + count - 1}" if count > 1 else str(first) for first, count in runs)


def _resources(database: Database) -> Resources:
    if database.imported:
        raise InputError(f"{database.source}: Elektron's logs do not say what a task held, or until when")
    return Resources(database)


def _bars(database: Database, resources: Resources) -> Iterator[tuple[str, int, str, Runs, str, str]]:
    """Each task's CPUs (cluster 0) and GPUs (cluster 1)."""
    for seq, job, label, start, end in database.stream(_TASKS)[1]:
        held = resources.held[seq]
        for cluster, runs in enumerate((held.cpus, held.gpus)):
            if runs:
                yield _task_name(job), cluster, label, runs, f"{start:.6f}", f"{end:.6f}"


def moldable_csv(database: Database, out: TextIO) -> None:
    rows = (
        (name, cluster, _set_number(label), first, count, start, end)
        for name, cluster, label, runs, start, end in _bars(database, _resources(database))
        for first, count in runs
    )
    write_csv(out, ("name", "type", "setid", "sres", "nres", "stime", "etime"), rows, delimiter=";")


def _task_name(job: str) -> str:
    return job[1:] if re.fullmatch(r"t\d+", job) else job


def _set_number(label: str) -> str:
    return found[1] if (found := re.fullmatch(r"(?:set)?(\d+)", label)) else "0"


def jedule(database: Database, out: TextIO) -> None:
    resources = _resources(database)
    figures = {
        name: value
        for each in database.pieces.read(events.PolicyFigures)
        for name, value in each.figures.items()
    }
    scales = {"resources_per_cpu": resources.per_cpu, "resources_per_gpu": resources.per_gpu}
    figures |= {name: scale for name, scale in scales.items() if scale > 1}
    out.write('<?xml version="1.0" encoding="UTF-8"?>\n<grid_schedule>\n  <meta_info>\n')
    for name, value in figures.items():
        out.write(f"    {_property('meta', name, value)}\n")
    out.write(f"  </meta_info>\n  <grid_info>\n    {_property('info', 'nb_clusters', 2)}\n    <clusters>\n")
    for cluster, size in enumerate((resources.cpus, resources.gpus)):
        out.write(f'      <cluster id="{cluster}" hosts="{size}" first_host="0"/>\n')
    out.write("    </clusters>\n  </grid_info>\n  <node_infos>\n")
    for name, cluster, label, runs, start, end in _bars(database, resources):
        node = {"id": name, "type": label or "0", "start_time": start, "end_time": end}
        lines = [
            "<node_statistics>",
            *(f"  {_property('node_property', name, value)}" for name, value in node.items()),
            "  <configuration>",
            f"    {_property('conf_property', 'cluster_id', cluster)}",
            f"    {_property('conf_property', 'host_nb', sum(count for _, count in runs))}",
            "    <host_lists>",
            *(f'      <hosts start="{first}" nb="{count}"/>' for first, count in runs),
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
