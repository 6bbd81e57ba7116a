"""The analysis of traces that the master wrote."""

import json

import pytest
from pytest import approx

import mesowatt

AGENT = {"name": "a", "cpus": 4, "mem": 1000, "watts": 100, "idle_watts": 50, "price_per_hour": 3.6}
JOBS = [{"name": "x", "cpu": 1, "ram": 100, "inst": 2, "watts": 80, "duration": 100}]


def simulate(folder, jobs, agents, **options):
    (folder / "workload.json").write_text(json.dumps(jobs))
    (folder / "cluster.json").write_text(json.dumps({"agents": agents}))
    return mesowatt.simulate(folder / "workload.json", folder / "cluster.json", out=folder / "run", **options)


def test_two_throttled_jobs_share_the_energy_and_the_cost(tmp_path):
    """They ask for 160 W and get 100, so both take 100 / sqrt(100 / 160) = 126.491 s."""
    run = simulate(tmp_path, JOBS, [AGENT], policy="bin-pack")

    assert run.summary["energy_j"] == approx(18_973.7, abs=0.05)
    assert [job["energy_j"] for job in run.table("job_energy")] == approx([6324.56] * 2, abs=0.01)
    assert [job["cost"] for job in run.table("job_costs")] == approx([0.0632456] * 2)
    assert json.loads((run.folder / "summary.json").read_text()) == mesowatt.Run(run.folder).summary


@pytest.mark.parametrize("fault", ["crash", "partition"])
def test_a_run_that_loses_an_agent_passes_the_audit_and_adds_up(tmp_path, fault):
    agents = [AGENT, AGENT | {"name": "b"}]
    jobs = [JOBS[0] | {"cpu": 2, "units": 3}]
    run = simulate(tmp_path, jobs, agents, policy="fcfs", fault=(f"{fault}:host=a,at=10,for=30",))
    (parts,) = run.query(
        "SELECT (SELECT sum(energy_j) FROM job_energy) + (SELECT sum(idle_energy_j) FROM hosts) AS joules"
    )

    assert run.check() is None
    assert sorted(job["attempt"] for job in run.table("jobs")) == [1, 2]
    assert parts["joules"] == approx(run.summary["energy_j"])
    assert run.warnings[0] == "1 agent became unreachable: a"
