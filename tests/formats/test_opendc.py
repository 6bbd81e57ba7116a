import json

import duckdb
import pytest

import mesowatt
from mesowatt.formats import load_cluster, load_workload
from mesowatt_core.jobs import Phase

TITLES = "id, submission_time, duration, cpu_count, cpu_capacity, mem_capacity"
HOST = {"cpu": {"coreCount": 2, "count": 2, "coreSpeed": 1000}, "memory": {"memorySize": 64}}
POWER = {"idlePower": 100, "maxPower": 200}


def store(file, titles, rows):
    with duckdb.connect() as database:
        database.sql(f"FROM (VALUES {rows}) t({titles})").write_parquet(str(file))
    return file


def topology(*hosts, **cluster):
    return json.dumps({"clusters": [{"hosts": hosts} | cluster]})


def test_a_folder_gives_tasks_phases_and_hosts(tmp_path):
    folder = tmp_path / "it's [1]"
    folder.mkdir()
    start = "TIMESTAMP '2022-01-01 00:00:00'"
    rows = f"""(1, {start}, 40000, 4, 4000, 8, -1, []), (2, {start} + INTERVAL 5 SECOND, 10000, 2, 2000, 8,
        1640995260000, [1]), (3, {start}, 3000, 1, 1000, 8, NULL, NULL)"""
    tasks = store(folder / "tasks.parquet", f"{TITLES}, deadline, parents", rows)
    parts = (
        "(1, 10000, 1000), (2, 8000, 2500), (1, 10000, 1000), (2, 8000, 0), (2, 8000, 9), (1, 15000, 4000)"
    )
    store(folder / "fragments.parquet", "id, duration, cpu_usage", parts)
    (folder / "topology.json").write_text(topology(HOST | {"powerModel": {"modelType": "linear"} | POWER}))
    workload = load_workload(folder)
    assert workload == load_workload(tasks)
    first, second, third = workload.jobs
    assert first.phases == (Phase(20_000_000, None, 0.25), Phase(20_000_000, None, 1))
    assert second.phases == (Phase(8_000_000, None, 1), Phase(2_000_000, None, 0))
    assert (second.submit_us, second.deadline_us, second.after) == (5_000_000, 70_000_000, {"1": "ok"})
    assert (first.deadline_us, third.phases, workload.epoch_s) == (None, (), 1_640_995_200)
    assert [note[-1] for note in workload.notes] == ["1"] * 4
    assert mesowatt.simulate(folder, policy="greedy").summary["makespan_s"] == 50


@pytest.mark.parametrize(
    ("titles", "rows", "cause"),
    [
        ("id, duration", "(1, 2)", "it has no column submission_time, cpu_count, cpu_capacity, mem_capacity"),
        (TITLES, "(1, 0, NULL, 1, 1, 1)", "row 1: duration is missing"),
        (TITLES, "(1, 0, 1, 1, 1, 1), (1, 0, 1, 1, 1, 1)", "row 2: id: '1' is given twice"),
        (TITLES, "(1, 'soon', 1, 1, 1, 1)", "submission_time: soon is not a time"),
        (f"{TITLES}, parents", "(1, 0, 1, 1, 1, 1, [1])", "job '1' comes after itself"),
    ],
)
def test_broken_tasks_are_refused(tmp_path, refusal, titles, rows, cause):
    assert refusal(load_workload, store(tmp_path / "tasks.parquet", titles, rows)).endswith(cause)


def test_fragments_with_ids_of_their_own_go_by_task_id(tmp_path):
    store(tmp_path / "tasks.parquet", TITLES, "(1, 0, 9, 1, 4, 1), (2, 0, 9, 1, 4, 1)")
    store(tmp_path / "fragments.parquet", "id, task_id, duration, cpu_usage", "(1, 2, 9, 1), (2, 1, 9, 2)")
    assert [job.phases[0].cpu_use for job in load_workload(tmp_path).jobs] == [0.5, 0.25]


def test_broken_fragments_are_refused(tmp_path, refusal):
    store(tmp_path / "tasks.parquet", TITLES, "(1, 0, 9, 1, 1, 1)")
    file = store(tmp_path / "fragments.parquet", "id, duration, cpu_usage", "(1, 1, 1), (1, 1, -1)")
    assert refusal(load_workload, tmp_path).startswith(f"{file}: row 2: duration and cpu_usage must be")
    file.write_bytes(file.read_bytes()[:50])
    assert refusal(load_workload, tmp_path).startswith(f"{file}: not OpenDC's Parquet: ")


@pytest.mark.parametrize(
    ("model", "at_a_quarter"),
    [
        ({"modelType": "sqrt"}, 150),
        ({"modelType": "Square"}, 106.25),
        ({"modelType": "cubic"}, 101.5625),
        ({"modelType": "mse", "calibrationFactor": 2}, 143.75),
        ({"modelType": "asymptotic", "asymUtil": 0.25}, 144.106),
    ],
)
def test_power_models_become_curves_that_outlast_a_change(write, model, at_a_quarter):
    file = write("t.json", topology(HOST | {"cpuPowerModel": model | POWER}))
    cluster = load_cluster(file, ["*.gpus=1"])
    (agent,) = cluster.agents
    assert ["documents no formula" in note for note in cluster.notes] == [True] * (len(model) > 1)
    assert (agent.idle_watts, agent.power_curve[25]) == (100_000, pytest.approx(at_a_quarter * 1000, abs=1))


def test_counts_multiply_and_names_stay_apart(write, refusal):
    constant = HOST | {"powerModel": {"modelType": "constant", "power": 300} | POWER}
    agents = load_cluster(write("t.json", topology(HOST | {"count": 2}, constant, count=2, name="C"))).agents
    assert [agent.name for agent in agents] == [f"Host-0{number}" for number in range(1, 7)]
    assert [(agent.cpus, agent.idle_watts) for agent in agents] == [(4000, 0)] * 4 + [(4000, 300_000)] * 2
    huge = write("t.json", topology(HOST | {"count": 10**6}, count=10**6))
    assert refusal(load_cluster, huge) == "t.json: more than the limit of 1,000,000 agents"


@pytest.mark.system
def test_surf_keeps_every_task_and_its_cpu_use(reference):
    folder = reference / "power/surf"
    workload = load_workload(folder)
    phased = [job for job in workload.jobs if job.phases]
    assert (len(workload.jobs), len(phased), len(workload.cluster.agents)) == (7850, 6295, 277)
    assert all(sum(phase.duration_us for phase in job.phases) == job.duration_us for job in phased)
    busy_us = sum(phase.duration_us * phase.cpu_use for job in phased for phase in job.phases)
    [(expected,)] = duckdb.sql(
        f"SELECT sum(duration * cpu_usage) FROM '{folder}/fragments.parquet'"
    ).fetchall()
    assert busy_us == pytest.approx(expected * 1000 / 33_600, rel=1e-3)
