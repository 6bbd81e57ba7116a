"""The three power policies under faults, restarts and budgets, beside other frameworks, and live."""

import dataclasses
import json
import tempfile
from pathlib import Path

import pytest

from mesowatt import simulate
from tests.launch.processes import live
from tests.power.chaos import PowerChaos
from tests.power.hosts import job, series, sleeper
from tests.simulation.scenarios import random_agents, random_workload
from tests.support import experiment_of

POLICIES = ["carbon-shift", "consolidate", "deadline-cap"]
CARBON = "time,g/kWh\n0,400\n20,300\n40,100\n60,200\n80,500\n900,500\n"


class PolicyChaos(PowerChaos):
    def make_experiment(self, random):
        """Its budgets and agents, with one of these policies in each framework."""
        experiment = super().make_experiment(random)
        agents = [each | {"sleep_watts": 0, "wake_time": 1} for each in random_agents(random)]
        with tempfile.TemporaryDirectory() as folder:
            carbon = series(Path(folder), CARBON)
            for number, old in enumerate(experiment.frameworks):
                jobs = [
                    each | {"deadline": each.get("submit", 0) + random.choice([10, 60, 200])}
                    for each in random_workload(random)
                ]
                can_sleep = any(agent.wake_time_us for agent in experiment.cluster.agents)
                policy = random.choice(POLICIES if can_sleep else POLICIES[::2])
                new = experiment_of(jobs, agents, policy=policy, retries=1000, carbon=carbon)
                experiment.frameworks[number] = dataclasses.replace(new.frameworks[0], name=old.name)
        experiment.master.preamble += new.master.preamble
        return experiment


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(n, marks=pytest.mark.system) for n in range(6, 60))]
)
def test_every_job_ends_and_budgets_hold(seed):
    PolicyChaos(seed).run()


@pytest.mark.parametrize("policy", POLICIES)
def test_beside_another_framework(tmp_path, policy):
    (tmp_path / "own.json").write_text(json.dumps([job("x", duration=20, deadline=80), job("z", submit=200)]))
    (tmp_path / "other.json").write_text(json.dumps([job("y", duration=300)]))
    parts = [
        ("other", "first-fit"),
        ("own", policy + ":notice=200" * (policy == "deadline-cap")),
    ]  # so it knows that the run goes on
    (tmp_path / "both.toml").write_text(
        "".join(f'[[frameworks]]\nname = "{n}"\nworkload = "{n}.json"\npolicy = "{p}"\n' for n, p in parts)
    )
    run = simulate(
        tmp_path / "both.toml", {"agents": [sleeper("a"), sleeper("b")]}, carbon=series(tmp_path, CARBON)
    )
    run.check()
    assert run.summary["jobs"]["finished"] == 3 and run.summary["deadlines_missed"] == 0
    [x] = run.query("SELECT start, \"end\" FROM tasks WHERE job = 'x'")
    expected = {"carbon-shift": (40, 60), "consolidate": (0, 20), "deadline-cap": (0, 80)}[policy]
    assert (x["start"], x["end"]) == pytest.approx(expected, abs=0.02)
    if (
        policy == "consolidate"
    ):  # y's host is busy for 300 s; the other sleeps from 20 to 200, and from 300 the first
        assert run.summary["energy_j"] == pytest.approx(150 * (300 + 120) + 5 * (180 + 10) + 50 * 10)


@pytest.mark.system
@pytest.mark.parametrize("policy", POLICIES)
def test_live_it_does_as_simulated(tmp_path, policy):
    jobs = [job("x", duration=20, inst=3, deadline=80), job("z", submit=85, duration=5)]
    agents, options = [sleeper("a"), sleeper("b")], {"policy": policy, "carbon": series(tmp_path, CARBON)}
    virtual = simulate(jobs, {"agents": agents}, **options).summary
    real = live(tmp_path / "live", jobs, agents, speed=12, **options)
    real.check()
    assert real.summary["jobs"]["finished"] == 4 and real.summary["deadlines_missed"] == 0
    assert real.summary["emissions_g"] == pytest.approx(virtual["emissions_g"], rel=0.1)
