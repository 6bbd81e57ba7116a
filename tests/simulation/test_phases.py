"""Phases, contention by kind and varied run times. All figures are worked by hand."""

from statistics import fmean, stdev

import pytest

from mesowatt import simulate
from mesowatt.analysis.fold import Fold
from mesowatt_core import events
from mesowatt_core.progress import run_time_factor
from tests.simulation.test_progress import agent, job, urgent
from tests.support import only, simulated, spans


def phased(name, *phases, key="watts", **more):
    listed = [{"duration": duration, key: value} for duration, value in phases]
    return {"name": name, "cpu": 1, "ram": 1, "phases": listed} | more


def draws(trace, host="a"):
    return list({line.at: line.watts for line in only(trace, events.Power) if line.host == host}.items())


def test_a_cap_stretches_only_the_phases_that_it_slows():
    jobs = [phased("x", (10, 20), (10, 200), (10, 40), (5, 40))]
    trace = simulated(jobs, [agent(watts=50, idle_watts=5)])
    assert draws(trace) == [(0, 25), (10, 55), (30, 45), (45, 5)]


def test_tasks_on_one_curve_add_up_by_their_busy_cpus():
    jobs = [
        phased("x", (10, 0.5), (10, 1), key="cpu_use", cpu=2),
        phased("y", (5, 0), (20, 0.5), key="cpu_use", cpu=2),
    ]
    trace = simulated(jobs, [agent(cpus=10, power_curve=[10, 50, 70, *range(80, 88)])], policy="fcfs")
    assert draws(trace) == [(0, 50), (5, 70), (10, 80), (20, 50), (25, 10)]


def test_cpus_that_a_job_holds_and_did_not_ask_for_are_not_busy():
    jobs = [phased("x", (10, 0.5), (10, 1), key="cpu_use", cpu=2)]
    trace = simulated(jobs, [agent(cpus=4, watts=100, exclusive=True)])
    assert draws(trace) == [(0, 25), (10, 50), (20, 0)]


def test_a_job_may_mix_watts_and_cpu_use():
    jobs = [phased("x") | {"phases": [{"duration": 5, "watts": 10}, {"duration": 5, "cpu_use": 0.8}]}]
    trace = simulated(jobs, [agent(watts=100)], watts_as_resource=True)
    assert draws(trace) == [(0, 10), (5, 80), (10, 0)]
    [launch] = only(trace, events.TaskLaunched)
    assert launch.watts == 100
    assert (launch.phases, launch.demand, launch.peak) == (2, 45, 80)


def test_a_class_scales_the_times_and_the_watts_and_units_add_up():
    jobs = [phased("x", (10, 10), (30, 20), units=2, class_to_duration={"A": 20}, class_to_watts={"A": 30})]
    trace = simulated(jobs, [agent(cpus=2, watts=100, **{"class": "A"})])
    assert draws(trace) == [(0, 30), (5, 60), (20, 0)]


@pytest.mark.parametrize("fault", [None, "partition:host=b,at=9000,for=1"], ids=["one group", "spread"])
@pytest.mark.parametrize(("coupled", "on_a"), [(True, [30, 40]), (False, [20, 30])])
def test_the_tasks_of_a_coupled_job_change_phase_together(coupled, on_a, fault):
    jobs = [phased("x", (10, 20), (10, 100), (10, 10), units=2, coupled=coupled)]
    agents = [agent(watts=100), agent("b", watts=25)]
    trace = simulated(jobs, agents, policy="fcfs", **({"fault": fault} if fault else {}))
    assert draws(trace, "a") == [(0, 20), (10, 100), (on_a[0], 10), (on_a[1], 0)]
    assert draws(trace, "b") == [(0, 20), (10, 25), (30, 10), (40, 0)]


def test_a_victim_goes_on_in_the_phase_of_its_checkpoint():
    jobs = [phased("x", (10, 10), (20, 20), (10, 30), checkpoint=15), urgent(22, watts=1)]
    trace = simulated(jobs, [agent(watts=100)], policy="evict")
    assert draws(trace) == [(0, 10), (10, 20), (22, 1), (32, 20), (47, 30), (57, 0)]


def test_the_energy_that_a_victim_wasted_is_that_of_the_phases_that_it_ran():
    jobs = [phased("x", (10, 10), (10, 90)), urgent(12, watts=1)]
    fold = Fold()
    fold.feed(simulated(jobs, [agent(watts=100)], policy="evict"))
    assert fold.finish()["lost_energy_j"] == 10 * 10 + 2 * 90


def checked(jobs, agents, **options):
    run = simulate(jobs, {"agents": agents}, **options)
    run.check()
    return run


def test_neighbours_pay_for_their_own_phases(tmp_path):
    """Their swap at 50 leaves the agent's draw as it was. From 100 x is alone, in a phase that follows one of 0 W."""
    (tmp_path / "carbon.csv").write_text("time,carbon\n0,360\n50,36\n200,36\n")
    jobs = [phased("x", (50, 80), (40, 10), (20, 0), (10, 30), units=2), phased("y", (50, 10), (50, 80))]
    agents = [agent(cpus=2, watts=100), agent("b", watts=100)]
    jobs[0]["resources"], jobs[1]["resources"] = {"slot": 1}, {}
    agents = [each | {"resources": {"slot": 1}} for each in agents]
    run = checked(jobs, agents, policy="fcfs", carbon=tmp_path / "carbon.csv")
    assert {row["job"]: (row["energy_j"], row["emissions_g"]) for row in run.table("job_footprints")} == {
        "x": (2 * 4700, pytest.approx(2 * (0.4 + 0.007))),
        "y": (4500, pytest.approx(0.05 + 0.04)),
    }


@pytest.mark.parametrize("units", [1, 2], ids=["one task", "wide"])
def test_a_victim_loses_what_it_used_after_its_checkpoint(units):
    """Its second phase runs at half speed on 25 W, so it has 15 s of work at 20, and is stopped at 26."""
    jobs = [phased("x", (10, 10), (20, 100), checkpoint=15, units=units), urgent(26, watts=1)]
    run = checked(jobs, [agent(name, watts=25) for name in "ab"[:units]], policy="evict")
    (row,) = run.table("lost_work")
    assert (row["cpu_seconds"], row["energy_j"]) == (6 * units, 6 * 25 * units)
    assert (run.summary["lost_cpu_seconds"], run.summary["lost_energy_j"]) == (6 * units, 6 * 25 * units)


def test_a_lost_job_is_not_charged_for_its_neighbours_phases():
    jobs = [phased("x", (10, 10), (90, 50)), phased("y", (10, 40), (90, 20), checkpoint=15)]
    run = checked(jobs, [agent(cpus=2, watts=100)], policy="fcfs", fault="crash:at=18,for=1", retries=1)
    assert {row["job"]: row["energy_j"] for row in run.table("lost_work")} == {"x": 100 + 400, "y": 60}
    assert run.summary["lost_energy_j"] == 560


def test_an_ample_budget_slows_no_phase_on_a_curve_that_falls_at_its_end():
    jobs = [phased("x", (10, 0.5), (10, 1), key="cpu_use")]
    trace = simulated(
        jobs, [agent(power_curve=[10, 30, 50, 70, 90, 110, 100, 90, 80, 70, 60])], capper="budget:watts=1000"
    )
    assert draws(trace) == [(0, 110), (10, 60), (20, 10)]


def test_an_ample_budget_slows_no_phase_that_costs_more_beside_a_neighbour():
    x = phased("x", (10, 5))
    x["phases"].append({"duration": 10, "cpu_use": 1})
    square = [load**2 for load in range(11)]
    agents = [agent(cpus=2, power_curve=square)]
    trace = simulated([x, job("y", duration=30)], agents, policy="fcfs", capper="budget:watts=1000")
    assert draws(trace) == [(0, 30), (10, 100), (20, 25), (30, 0)]


def test_watts_are_reserved_by_the_peak():
    jobs = [phased("x", (10, 10), (10, 60), inst=2)]
    trace = simulated(jobs, [agent(cpus=2, watts=100)], policy="fcfs", watts_as_resource=True)
    assert spans(trace) == {"x-2": ("a", 0, 20), "x-1": ("a", 20, 40)}


def test_a_budget_lends_what_a_low_phase_leaves_unused():
    """They take turns at 80 W and 20 W, so 100 W slow neither until both want 80 W, and get 50."""
    jobs = [
        phased("x", (10, 80), (10, 20), (10, 80), exponent=1),
        phased("y", (10, 20), (20, 80), exponent=1),
    ]
    trace = simulated(jobs, [agent(watts=100), agent("b", watts=100)], capper="budget:watts=100")
    assert draws(trace, "a") == [(0, 80), (10, 20), (20, 50), (36, 0)]
    assert draws(trace, "b") == [(0, 20), (10, 80), (20, 50), (36, 0)]


def test_under_a_budget_that_covers_the_peaks_a_phase_needs_no_word_from_the_master():
    jobs = [phased("x", (10, 20), (10, 80))]
    options = {"capper": "budget:watts=100", "fault": "partition:at=9,for=4"}
    assert draws(simulated(jobs, [agent(watts=100)], **options)) == [(0, 20), (10, 80), (20, 0)]


def test_contention_goes_by_each_neighbours_kind_and_cpus():
    """1 / (1 + 4 x 2/4 + 4 x 1/4) until 40, then 1 / (1 + 4 x 1/4) until 80, beside a harmless one after that."""
    jobs = [
        job("x", contention={"stream": 4, "calm": 0, "*": 4}),
        job("stream", cpu=2, duration=40),
        job("other", duration=80),
        job("calm", submit=80, duration=500),
    ]
    assert spans(simulated(jobs, [agent(cpus=4)], policy="fcfs"))["x"] == ("a", 0, 150)


def test_jobs_that_differ_only_in_kind_are_told_apart():
    jobs = [job("calm", duration=900), job("loud", cpu=2, duration=900), job("x", contention={"loud": 2})]
    assert spans(simulated(jobs, [agent(cpus=4)], policy="fcfs"))["x"] == ("a", 0, 200)


def test_variation_keeps_the_mean_and_has_the_stated_spread():
    factors = [run_time_factor(0.5, 0, "main", f"j-{number}") for number in range(10_000)]
    assert fmean(factors) == pytest.approx(1, abs=0.02)  # four standard errors
    assert stdev(factors) == pytest.approx(0.5, abs=0.03)


def test_a_job_varies_alike_under_every_policy_and_attempt_and_the_trace_has_its_true_duration():
    def durations(**options):
        trace = simulated([job("x", inst=4)], [agent(cpus=2)], variation=0.2, **options)
        assert only(trace, events.JobsSubmitted)[0].duration == 100
        true = {(line.job, line.duration) for line in only(trace, events.TaskLaunched)}
        assert true == {(name, round(end - start, 6)) for name, (_, start, end) in spans(trace).items()}
        return true

    plain = durations(policy="fcfs")
    assert len({duration for _, duration in plain}) == 4
    assert durations(policy="bin-pack", fault="crash:at=20,for=10") == plain
    assert not durations(policy="fcfs", seed=1) & plain
