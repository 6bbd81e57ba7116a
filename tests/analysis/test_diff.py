"""`mesowatt diff`, on schedules that are worked by hand."""

from mesowatt import Run, simulate
from tests.framework.bench import job
from tests.support import DATA

CLUSTER = {"agents": [{"name": "a", "cpus": 4, "mem": 100, "idle_watts": 50, "watts": 100}]}
JOBS = [job("first", cpu=3), job("wide", cpu=4, submit=10), job("small", submit=20, duration=500)]


def test_the_first_decision_and_who_won_and_lost():
    # fcfs runs wide at 100 and small at 200. greedy runs small at 20, so wide waits until 520.
    found = simulate(JOBS, CLUSTER, policy="fcfs").diff(simulate(JOBS, CLUSTER, policy="greedy"))
    assert found["same"] is False
    assert found["first"] == {"t": 20, "job": "small", "framework": "main", "a": None, "b": "launched on a"}
    assert [(each["job"], each["wait_change_s"]) for each in found["winners"]] == [("small", -180)]
    assert [(each["job"], each["wait_change_s"]) for each in found["losers"]] == [("wide", 420)]


def test_two_policies_that_decide_alike_are_the_same():
    found = simulate(JOBS, CLUSTER, policy="fcfs").diff(simulate(JOBS, CLUSTER, policy="easy"))
    assert (found["same"], found["first"], found["changed"]) == (True, None, 0)


def test_equal_decisions_with_other_results_are_not_the_same():
    found = simulate([job("x")], CLUSTER).diff(simulate([job("x", duration=7)], CLUSTER))
    assert (found["same"], found["first"], found["winners"][0]["response_change_s"]) == (False, None, -93)


def test_runs_of_other_workloads_are_said_to_be():
    found = simulate([job("x"), job("y")], CLUSTER).diff(simulate([job("x", cpu=2), job("z")], CLUSTER))
    assert found["remarks"] == [
        "The runs do not have the same jobs: 1 only in A, 1 only in B, 1 with another arrival, size or duration."
    ]


def test_a_job_that_has_not_ended_neither_wins_nor_loses():
    found = simulate(JOBS, CLUSTER, policy="fcfs", until=50).diff(
        simulate(JOBS, CLUSTER, policy="fcfs", until=60)
    )
    assert (found["same"], found["later"], found["losers"]) == (False, 0, [])


def test_a_cap_is_a_decision():
    found = simulate([job("x")], CLUSTER).diff(simulate([job("x")], CLUSTER, capper="fixed:cap=0.5"))
    assert (found["first"]["job"], found["first"]["b"]) == (None, "capped a at 75.0 W")


def test_a_stored_run_is_the_same_as_itself():
    assert Run(DATA / "run-v1-crash").diff(Run(DATA / "run-v1-crash"))["same"] is True
