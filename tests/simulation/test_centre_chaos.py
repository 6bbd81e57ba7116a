"""Owners, dependencies, limits and pre-emption, while every part crashes and restarts."""

import pytest

from mesowatt_core import events
from tests.simulation.centre_chaos import CentreChaos
from tests.support import only, simulated


@pytest.mark.parametrize("seed", [*range(60), 603, 1306])
def test_every_job_ends_as_it_should(seed):
    CentreChaos(seed).run()


@pytest.mark.parametrize("policy", ["fcfs", "easy", "conservative"])
def test_a_job_of_unequal_parts_resumes_with_what_was_left(policy):
    """It is planned with the half that is left, and must not be launched with half of that."""
    job = {
        "name": "j",
        "cpu": 1,
        "ram": 1,
        "parts": [{"cpu": 2, "ram": 1}],
        "duration": 100,
        "checkpoint": 50,
    }
    agents = [{"name": name, "cpus": 2, "mem": 9} for name in "ab"]
    trace = simulated([job], agents, policy=policy, fault="crash:host=a,at=70,for=30")
    assert [line.duration for line in only(trace, events.TaskLaunched)] == [100, 100, 50, 50]
