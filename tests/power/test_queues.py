"""Queues that heed the budget, on hosts of 50 W idle. Speed is the square root of supply."""

import pytest

from mesowatt_core import events
from tests.power.hosts import host, job, series
from tests.support import only, simulated, spans

THREE = [host(name) for name in "abc"]


def times(jobs, policy, watts, agents=THREE):
    trace = simulated(jobs, agents, policy=policy, capper=f"budget:watts={watts}")
    return {name: (start, end) for name, (_, start, end) in spans(trace).items()}


@pytest.mark.parametrize("queue", ["fcfs", "easy", "greedy", "conservative", "first-fit"])
def test_a_job_is_held_rather_than_slow_another(queue):
    jobs = [job("x"), job("y", submit=10)]
    trace = simulated(jobs, THREE, policy=f"{queue}:gate=budget", capper="budget:watts=278")
    assert spans(trace) == {"x": ("a", 0, 100), "y": ("a", 100, 200)}
    assert [(line.name, line.at, line.code) for line in only(trace, events.JobWaiting)] == [
        ("y", 10, "budget")
    ]


def test_some_slowdown_may_be_allowed_and_a_job_that_is_alone_never_waits():
    jobs = [job("x"), job("y")]
    assert times(jobs, "fcfs:gate=budget:supply=0.64", 278) == {"x": (0, 125), "y": (0, 125)}
    assert times(jobs, "fcfs:gate=budget", 175) == {"x": (0, 200), "y": (200, 400)}


@pytest.mark.parametrize("queue", ["easy", "greedy"])
def test_small_jobs_do_not_take_the_power_that_a_held_one_waits_for(queue):
    """120 W are there. `long` would leave y only 90 at second 100, and `short` is over by then."""
    jobs = [job("x", watts=50), job("y", submit=1), job("long", watts=30, submit=2, duration=500)]
    found = times([*jobs, job("short", watts=30, submit=3, duration=50)], f"{queue}:gate=budget", 270)
    assert found == {"x": (0, 100), "short": (3, 53), "y": (100, 200), "long": (200, 700)}


def test_a_job_is_held_if_the_budget_will_fall_while_both_run(tmp_path):
    watts = series(tmp_path, "time,watts\n0,450\n50,250\n")
    jobs = [job("x"), job("brief", duration=50), job("y", submit=1)]
    assert times(jobs, "greedy:gate=budget", watts) == {"x": (0, 100), "brief": (0, 50), "y": (100, 200)}


def test_a_job_goes_to_a_rack_that_can_pay():
    agents = [host(name, attributes={"rack": rack}) for name, rack in zip("abc", "rrs", strict=True)]
    trace = simulated(
        [job("x"), job("y")], agents, policy="fcfs:gate=budget", capper="budget:watts=450,racks=200"
    )
    assert spans(trace) == {"x": ("a", 0, 100), "y": ("c", 0, 100)}


@pytest.mark.parametrize("queue", ["easy", "conservative"])
def test_backfilling_plans_with_the_slowdown(queue):
    """At half speed x has 40 s of work left at second 120, past its estimate. So a job of 30 s delays nobody."""
    jobs = [job("x"), job("wide", units=3, watts=0, submit=1), job("brief", watts=0, submit=120, duration=30)]
    assert times(jobs, queue, 175)["brief"] == (300, 330)
    planned = times(jobs, f"{queue}:gate=budget:supply=0", 175)
    assert (planned["brief"], planned["wide"]) == ((120, 150), (200, 300))


def test_without_a_budget_the_gate_changes_nothing():
    assert spans(simulated([job("x", inst=2)], THREE, policy="easy:gate=budget"))["x-1"] == ("b", 0, 100)
