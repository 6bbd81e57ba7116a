"""Runs side by side, each carried on to the longest span of its workload."""

import pytest

from mesowatt import simulate
from mesowatt.report.runs import document_of

JOBS = [{"name": "j", "cpu": 1, "ram": 1, "watts": 40, "duration": 100, "inst": 2}]
NODE = {"name": "a", "cpus": 2, "mem": 10, "watts": 100, "idle_watts": 50}
SLEEPY = {"sleep_after": 30, "sleep_watts": 5}


def run(*agents, jobs=JOBS, **options):
    return simulate(jobs, {"agents": [NODE | each for each in agents or [{}]]}, policy="fcfs", **options)


@pytest.fixture(scope="module")
def slow():
    """In turn, the jobs take 200 s at 90 W. Side by side they take 100 s at 130 W."""
    return run({"cpus": 1})


def common(*runs, key="energy_common_j"):
    return [each.figures[key].value if key in each.figures else None for each in document_of(runs).results]


def test_a_run_that_ends_sooner_goes_on_idle(slow):
    assert common(run(), slow) == [13_000 + 100 * 50, 18_000]


def test_agents_fall_asleep_when_they_would_have(slow):
    # a: idle from 100 to 130. b never works, and sleeps from 30. c never works, and sleeps from 150.
    fast = run(SLEEPY, SLEEPY | {"name": "b"}, SLEEPY | {"name": "c", "sleep_after": 150})

    a, b, c = 13_000 + 30 * 50 + 70 * 5, 30 * 50 + 170 * 5, 150 * 50 + 50 * 5
    assert common(fast, slow)[0] == a + b + c


@pytest.mark.parametrize(
    ("lasting", "joules"), [("", 10 * 50 + 190 * 2), (",for=140", 10 * 50 + 140 * 2 + 30 * 50 + 20 * 5)]
)
def test_a_crashed_agent_is_down_for_as_long_as_its_fault_says(slow, lasting, joules):
    fast = run({}, SLEEPY | {"name": "b"}, fault=f"crash:host=b,at=10,watts=2{lasting}")

    assert common(fast, slow)[0] == 18_000 + joules


def test_a_series_is_followed_to_the_common_end_and_no_further_than_it_goes(slow, tmp_path):
    (tmp_path / "carbon.csv").write_text("time,intensity\n0,360\n150,720\n300,0\n")
    (tmp_path / "price.csv").write_text("time,price per kWh\n0,36\n60,36\n")
    fast = run(carbon=tmp_path / "carbon.csv", electricity_price=tmp_path / "price.csv")

    result = document_of([fast, slow]).results[0]

    assert result.figures["emissions_common_g"].value == pytest.approx(1.3 + 0.25 + 0.5)
    assert result.figures["energy_cost"].value == pytest.approx(0.13)
    assert "energy_cost_common" not in result.figures
    assert "the electricity series ends sooner" in result.notes[-1]
    assert common(run(electricity_price=36), slow, key="energy_cost_common")[0] == pytest.approx(0.18)


def test_an_agent_that_a_policy_puts_to_sleep_after_the_last_job_sleeps_on(slow):
    agents = [NODE | {"sleep_watts": 5}]
    fast = simulate(JOBS, {"agents": agents}, policy="consolidate")

    assert common(fast, slow)[0] == 13_000 + 100 * 5


def test_the_facility_goes_on_at_the_pue_of_the_time(slow, tmp_path):
    (tmp_path / "pue.csv").write_text("time,pue\n0,2\n150,1.5\n300,1\n")
    fast = run(pue=tmp_path / "pue.csv", carbon=360)
    joules = 2 * (13_000 + 50 * 50) + 1.5 * 50 * 50

    assert common(fast, slow, key="facility_energy_common_j")[0] == joules
    assert common(fast, slow, key="facility_emissions_common_g")[0] == pytest.approx(joules / 10_000)

    (tmp_path / "pue.csv").write_text("time,pue\n0,2\n60,2\n")
    result = document_of([run(pue=tmp_path / "pue.csv", carbon=360), slow]).results[0]
    assert "facility_emissions_common_g" not in result.figures and "emissions_common_g" in result.figures
    assert "the pue series ends sooner" in result.notes[-1]


def test_a_run_that_was_stopped_at_work_is_not_carried_on(slow):
    assert common(run(until=50), slow) == [None, 18_000]
    assert common(run(until=150), run({"cpus": 1}, until=150)) == [13_000 + 50 * 50, 150 * 90]


def test_another_workload_has_a_span_of_its_own(slow):
    assert common(run(jobs=[JOBS[0] | {"duration": 10}]), run(), slow) == [1300, 18_000, 18_000]


def test_an_instance_draws_until_its_own_end(new_trace):
    runs = []
    for name, end in (("fast", 100), ("slow", 200)):
        trace = new_trace(name)
        trace.agent("a", watts=100, idle_watts=10)
        trace.power("a", (0, 10))
        trace.agent("i", watts=100, idle_watts=20, instance_type="c5.large")
        trace.power("i", (0, 60), (end, 20))
        trace.job("j", "i", end - 100, end)
        trace.add("instance_ended", end + 30, host="i", reason="idle")
        runs.append(trace.run())

    assert common(*runs) == [200 * 10 + 100 * 60 + 30 * 20, 200 * 70]


@pytest.mark.parametrize(
    ("start", "stated", "joules"),
    [(10, 33, 10 * 20 + 100 * 70 + 90 * 20), (0, 33, 100 * 70 + 100 * 33), (0, 0, None)],
)
def test_a_measured_agent_idles_as_it_was_measured_to(new_trace, start, stated, joules):
    runs = []
    for name, first in (("fast", start), ("slow", 100)):
        trace = new_trace(name)
        trace.agent("a", power="measured", idle_watts=stated)
        trace.power("a", (0, 20), (first, 70))
        trace.job("j", "a", first, first + 100)
        runs.append(trace.run())

    assert common(*runs)[0] == joules
