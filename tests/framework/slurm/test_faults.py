"""With everything switched on, under restarts and faults: python -m tests.framework.slurm.test_faults FIRST LAST"""

import dataclasses
import json
import sys
from random import Random

import pytest

from mesowatt import simulate
from mesowatt.simulation.driver import Simulation
from mesowatt_core.units import SECOND_US
from tests.simulation.chaos import Chaos
from tests.simulation.scenarios import random_agents, random_workload
from tests.support import experiment_of, spans

SETTINGS = {
    "PriorityWeightFairshare": 1000,
    "PriorityWeightAge": 100,
    "PriorityMaxAge": 2,
    "PriorityCalcPeriod": "0:10",
    "PriorityDecayHalfLife": 1,
    "AccountingStorageEnforce": "limits",
    "bf_interval": 5,
    "bf_resolution": 1,
    "account.a.GrpJobs": 3,
    "user.u.MaxJobs": 2,
}
PREEMPTING = {"PreemptType": "qos", "PreemptMode": "REQUEUE", "qos.high.Preempt": "low", "requeue_delay": 3}


def owned(jobs, random):
    return [
        job
        | {
            "account": random.choice("ab") if n else "a",
            "user": "uv"[n % 2],
            "qos": ("high", "low")[n % 3 > 0],
        }
        for n, job in enumerate(jobs)
    ]


class SlurmChaos(Chaos):
    def make_experiment(self, random):
        agents = random_agents(random)
        settings = SETTINGS | PREEMPTING | {"qos.low.GraceTime": random.choice([0, 2])}
        options = {"retries": 1000, "fault": ["crash:at=1e11"], "watts_as_resource": random.random() < 0.3}
        jobs = owned(random_workload(random), random)
        experiment = experiment_of(jobs, {"agents": agents, "slurm": settings}, policy="slurm", **options)
        if random.random() < 0.4:
            other = experiment_of(
                random_workload(random), agents, policy=random.choice(["easy", "slurm"]), retries=1000
            )
            experiment.frameworks.append(dataclasses.replace(other.frameworks[0], name="other"))
        experiment.master.expected_frameworks = len(experiment.frameworks)
        experiment.master.failover_timeout_us = experiment.master.agent_wait_us = 1000 * SECOND_US
        return experiment


def awkward_job(name, random):
    job = {"name": name, "cpu": random.choice([1, 2, 4]), "ram": 10, "duration": random.randint(5, 200)}
    job |= {"submit": random.randrange(200), "partition": random.choice([["p"], ["q"], ["p", "q"], []])}
    return job | random.choice(
        [
            {"units": random.randint(1, 3), "one_unit_per_host": random.random() < 0.5},
            {"inst": 3, "estimate": 300},
            {"gpus": random.choice([0.5, 1, 2])},
            {"parts": [{"cpu": 1, "ram": 5}]},
            {"group": "g", "submit": 50},
        ]
    )


@pytest.mark.parametrize("seed", range(8))
def test_jobs_of_every_shape_pass_the_audit(seed, tmp_path):
    random, node = Random(seed), {"count": 3, "cpus": 4, "mem": 100}
    agents = [
        node | {"name": "a", "partitions": ["p"]},
        node | {"name": "b", "partitions": ["p", "q"], "gpus": 2},
    ]
    jobs = owned([awkward_job(f"j{number}", random) for number in range(20)], random)
    by_tier = {"PreemptType": "partition_prio", "partition.q.PriorityTier": 2} if seed % 2 else {}
    settings = (
        SETTINGS
        | PREEMPTING
        | by_tier
        | {"user.u.MaxJobs": 9, "account.a.GrpJobs": 9, "account.a.GrpTRES": "cpu=20"}
    )
    run = simulate(jobs, {"agents": agents, "slurm": settings}, policy="slurm", out=tmp_path / "run")
    run.check()
    stuck = [
        line for line in (tmp_path / "run/trace.jsonl").read_text().splitlines() if "did not place it" in line
    ]
    assert not stuck


@pytest.mark.parametrize("seed", [*range(8), 20])
def test_chaos(seed):
    SlurmChaos(seed).run()


def test_a_restarted_framework_knows_the_usage_so_far():
    def job(name, submit):
        return {"name": name, "account": name[0], "cpu": 1, "ram": 1, "duration": 30, "submit": submit}

    jobs = [job("a1", 0), job("c", 40), job("a2", 45), job("b", 46)]
    cluster = {"agents": [{"name": "n", "cpus": 1, "mem": 9}], "slurm": {"PriorityWeightFairshare": 99}}
    trace = []
    simulation = Simulation(
        experiment_of(jobs, cluster, policy="slurm", set="slurm.PriorityCalcPeriod=1"), trace.extend
    )
    [client] = [each for each in simulation.restarts if each.name.startswith("framework")]
    simulation.kernel.at(
        35 * SECOND_US, lambda: simulation.kernel.at(36 * SECOND_US, simulation.outages.crash(client))
    )
    first = client.machine
    simulation.run()
    assert client.machine is not first
    assert (spans(trace)["b"][1], spans(trace)["a2"][1]) == (71, 102)


@pytest.mark.system
def test_it_pre_empts_in_a_live_run(mesowatt, tmp_path):
    jobs = [
        {"name": "victim", "qos": "low", "duration": 40},
        {"name": "urgent", "qos": "high", "duration": 5, "submit": 10},
    ]
    (tmp_path / "jobs.json").write_text(json.dumps([job | {"cpu": 4, "ram": 1} for job in jobs]))
    (tmp_path / "slurm.conf").write_text(
        "NodeName=n CPUs=4 RealMemory=9\nPreemptType=preempt/qos\nPreemptMode=REQUEUE"
    )
    (tmp_path / "qos.txt").write_text("Name|Priority|Preempt\nlow|0|\nhigh|1|low\n")
    options = ["--cluster", "slurm.conf", "-p", "slurm:qos=qos.txt", "--set", "slurm.requeue_delay=5"]
    mesowatt("run", "jobs.json", *options, "--speed", 20, "--out", "run")
    mesowatt("check", "run")
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert (summary["jobs"]["finished"], summary["preemptions"]) == (2, 1)


if __name__ == "__main__":
    for number in range(int(sys.argv[1]), int(sys.argv[2]) + 1):
        try:
            SlurmChaos(number).run()
        except Exception as error:
            print(number, repr(error)[:300])
