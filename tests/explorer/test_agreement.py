"""What the page is given equals the SQL views, in runs with faults, pre-emption, budgets and instances."""

import json
import math
from collections import Counter

import numpy as np
import pytest

from mesowatt import Run, simulate
from mesowatt.analysis import tail
from mesowatt.explorer import instant, jobs
from mesowatt.explorer.run import Watched
from mesowatt.explorer.work import STATES
from tests.conftest import ROOT
from tests.explorer.support import read_through
from tests.simulation.centre_chaos import CentreChaos
from tests.simulation.chaos import Chaos

EXAMPLE = (ROOT / "mesowatt/example/workload.json", ROOT / "mesowatt/example/cluster.toml")


def plain(value):
    """As the page gets it."""
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and math.isnan(value) else value


def assert_steps(steps, rows, column):
    """Both ways round, so that neither has a step that the other lacks."""
    times, values = (np.array([row[key] for row in rows], float) for key in ("t", column))
    assert steps.at(times) == pytest.approx(values, abs=1e-6, nan_ok=True), column
    ours = steps.t[(steps.t >= times[0]) & (steps.t <= times[-1])]
    theirs = values[np.searchsorted(times, ours, "right") - 1]
    assert steps.at(ours) == pytest.approx(theirs, abs=1e-6, nan_ok=True), column


def assert_agrees(run, sql):
    assert not run.problem
    keys = (
        "job",
        "framework",
        "kind",
        "user",
        "account",
        "state",
        "submit",
        "start",
        "end",
        "wait",
        "run_time",
    )
    for row, theirs in zip(range(len(run.work.jobs)), sql.table("jobs"), strict=True):
        ours = jobs.describe(run, row)
        assert {k: plain(ours[k]) for k in keys} == pytest.approx({k: theirs[k] for k in keys}, abs=2e-6)
    tasks, columns = run.work.tasks, ("launched", "start", "end", "released")
    for row, theirs in zip(range(len(tasks)), sql.query("FROM tasks ORDER BY seq"), strict=True):
        assert [plain(tasks[name][row]) for name in columns] == [theirs[name] for name in columns]
        assert STATES[run.schedule.task_states[row]] == theirs["state"]
        assert run.hosts.lines[tasks["host"][row]].host == theirs["host"]
    if queue := sql.table("queue"):
        for name, steps in run.schedule.queue.items():
            assert_steps(steps, queue, name)
    for name, steps in run.schedule.allocation.items():
        assert_steps(steps, sql.table("allocation"), {"gpus": "gpu_share"}.get(name, name) + "_ratio")
    if power := sql.table("cluster_power"):
        assert_steps(run.power.series()["draw"], power, "watts")
    for rack in {row["rack"] for row in sql.table("budgets")}:
        rows = sql.query("FROM budgets WHERE rack = ?", [rack])
        assert_steps(run.power.series(rack and f"rack={rack}")["budget"], rows, "watts")
    offers = {row["framework"]: row for row in sql.table("offers")}
    for ours in instant.frameworks(run):
        for state in ("made", "accepted", "declined", "rescinded"):
            assert ours[state] == offers.get(ours["framework"], Counter())[state]


def assert_figures(run, summary):
    for key in ("makespan_s", "mean_wait_s", "energy_j", "peak_watts"):
        assert run.figures.get(key) == (summary[key] and pytest.approx(summary[key], rel=1e-6, abs=1e-3)), key
    for key in ("finished", "failed", "unplaced"):
        assert run.figures[key] == summary["jobs"][key]


def chaos_cases(seeds, *marks):
    return [pytest.param(kind, seed, marks=marks) for kind in (Chaos, CentreChaos) for seed in seeds]


@pytest.mark.parametrize(("kind", "seed"), chaos_cases([4]) + chaos_cases(range(5, 14), pytest.mark.system))
def test_a_faulty_run_agrees_while_it_grows_and_at_its_end(kind, seed, tmp_path, monkeypatch):
    monkeypatch.setattr(tail, "BLOCK", 9000)
    whole = b"".join(line + b"\n" for line in kind(seed).run().lines)
    trace, cut = tmp_path / "trace.jsonl", whole.index(b"\n", len(whole) * 2 // 3) + 20
    trace.write_bytes(whole[:cut])
    run = read_through(Watched(tmp_path))
    assert_agrees(run, Run(tmp_path))
    with trace.open("ab") as file:
        file.write(whole[cut:])
    assert_agrees(read_through(run), sql := Run(tmp_path))
    assert_figures(run, sql.summary)


@pytest.mark.parametrize("name", ["run-v1-crash", "run-v2", "run-v3"])
def test_older_formats_agree(name):
    folder = ROOT / "tests/data" / name
    assert_agrees(run := read_through(folder), sql := Run(folder))
    assert_figures(run, sql.summary)


def test_a_compressed_run_that_was_stopped_agrees(tmp_path):
    sql = simulate(*EXAMPLE, out=tmp_path / "r", trace="zstd", capper="budget:watts=1500", until=60)
    assert_agrees(run := read_through(sql.folder), sql)
    assert_figures(run, sql.summary)
    assert run.power.series()["budget"].at(30) == 1500

    # What each job is said to draw, summed over time, is its energy.
    times = np.unique([*run.power.t, *run.work.tasks["start"], *run.schedule.stop])
    times, energy = times[times <= run.now], Counter()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(instant, "MOST_ROWS", 1000)
        for t, seconds in zip(times, np.diff(times), strict=False):
            energy.update(
                {row["job"]: row["watts"] * seconds for row in instant.who_drew(run, t, "")["jobs"]}
            )
    assert energy == pytest.approx({row["job"]: row["energy_j"] for row in sql.table("job_energy")}, abs=1e-3)

    told = sql.why(job := sql.table("tasks")[0]["job"])
    beside = jobs.detail(run, jobs.find(run, "main", job))["beside"]
    assert (
        [(r["job"], r["seconds"]) for r in beside] == [(r["job"], r["seconds"]) for r in told["beside"]] != []
    )


def test_racks_and_a_budget_that_moves_agree(tmp_path):
    (series := tmp_path / "budget.csv").write_text("time,watts\n0,300\n10,150\n20,300\n")
    agent = {"count": 2, "cpus": 2, "mem": 9, "watts": 100, "idle_watts": 10}
    cluster = {"agents": [agent | {"name": name, "attributes": {"rack": name}} for name in "ab"]}
    workload = [{"name": "j", "cpu": 1, "ram": 1, "inst": 12, "watts": 40, "duration": 9}]
    sql = simulate(workload, cluster, out=tmp_path / "r", capper=f"budget:watts={series},racks=120")
    assert_agrees(run := read_through(sql.folder), sql)
    assert run.facts()["racks"] == ["rack=a", "rack=b"]
    rack = """SELECT t, (SELECT sum(watts) FROM host_power h WHERE host LIKE 'b%' AND h.t <= c.t
        AND round(h.t + h.seconds, 6) > c.t) AS watts FROM cluster_power c"""
    assert_steps(run.power.series("rack=b")["draw"], sql.query(rack), "watts")


def test_a_trace_that_another_program_rewrote_agrees(tmp_path):
    """With other spacing, order of keys and line ends, a mark of its encoding, and a later version's event."""
    lines = [json.loads(line) for line in (ROOT / "tests/data/run-v2/trace.jsonl").read_bytes().splitlines()]
    lines.insert(5, {"event": "test_of_the_future", "t": lines[4]["t"]})
    text = "\r\n".join(json.dumps(line, sort_keys=True) for line in lines)
    (tmp_path / "trace.jsonl").write_text(text.replace("\n", "\n\r\n", 1), "utf-8-sig", newline="")
    run, original = read_through(tmp_path), read_through(ROOT / "tests/data/run-v2")
    assert (run.status, run.figures) == ("ended", original.figures)


@pytest.mark.system
def test_a_log_of_wide_jobs_agrees(reference, tmp_path):
    sql = simulate(
        reference / "hpc/KTH-SP2-1996-2.1-cln.swf", out=tmp_path / "r", policy="easy", jobs="1:1500"
    )
    assert_agrees(run := read_through(sql.folder), sql)
    assert_figures(run, sql.summary)
