"""Owners, dependencies, limits and pre-emption, while every part crashes and restarts."""

import pytest

from mesowatt_core import events
from tests.simulation.centre_chaos import CentreChaos
from tests.support import only, simulated


@pytest.mark.parametrize("seed", [*range(60), 603, 1306])
def test_every_job_ends_as_it_should(seed):
    CentreChaos(seed).run()


def test_a_group_resumes_with_what_was_left():
    """It is planned with the half that is left, and must not be launched with half of that."""
    job = {"cpu": 1, "ram": 1, "duration": 100, "checkpoint": 50}
    jobs = [job | {"name": "other"}, job | {"name": "x", "group": "g"}, job | {"name": "y", "group": "g"}]
    agents = [{"name": "a", "cpus": 3, "mem": 9}]
    trace = simulated(jobs, agents, policy="conservative", fault="crash:host=a,at=70,for=1")
    assert [line.duration for line in only(trace, events.TaskLaunched)] == [100] * 3 + [50] * 3
