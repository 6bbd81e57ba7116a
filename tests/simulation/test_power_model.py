"""The power model, against values worked by hand."""

import pytest

import mesowatt
from mesowatt_core.events import Power
from tests.support import only, simulated, spans

AGENT = {"name": "a", "class": "A", "cpus": 4, "mem": 4096, "watts": 100, "idle_watts": 50}


def job(name="j", **more):
    return {"name": name, "cpu": 1, "ram": 1, "duration": 100} | more


def ends(trace):
    return {name: end for name, (_, _, end) in spans(trace).items()}


def draws(trace):
    return list({line.at: line.watts for line in only(trace, Power)}.items())


def test_the_worked_example_together():
    summary = mesowatt.simulate([job(watts=80, inst=2)], {"agents": [AGENT]}, policy="bin-pack").summary
    assert (round(summary["makespan_s"], 3), round(summary["energy_j"], 1)) == (126.491, 18_973.7)
    assert summary["peak_watts"] == 150


def test_the_worked_example_in_turn():
    run = mesowatt.simulate(
        [job(watts=80, inst=2)], {"agents": [AGENT]}, policy="bin-pack", watts_as_resource=True
    )
    assert [run.summary[key] for key in ("peak_watts", "makespan_s", "energy_j")] == [130, 200, 26_000]


def test_an_end_moves_whenever_the_speed_changes():
    # Both run at 100/200 from 20 s. The second needs 20 s for its 10, and the first has then 70 left.
    first, second = (
        job("first", watts=100, exponent=1),
        job("second", watts=100, exponent=1, submit=20, duration=10),
    )
    assert ends(simulated([first, second], [AGENT])) == {"first": 110, "second": 40}


def test_supply_never_falls_below_a_sixteenth():
    trace = simulated([job(watts=3200)], [AGENT])
    assert (ends(trace), draws(trace)) == ({"j": 400}, [(0, 250), (400, 50)])


def test_contention_counts_the_cpus_of_others():
    # Half the agent is another's for 60 s: speed 1 / (1 + 1 x 0.5), so 40 s of work.
    workload = [job(contention=1), job("other", cpu=2, duration=60)]
    assert ends(simulated(workload, [AGENT], policy="bin-pack")) == {"j": 120, "other": 60}


def test_the_class_sets_draw_and_duration_even_without_class_mapping():
    trace = simulated([job(watts=10, class_to_watts={"A": 30}, class_to_duration={"A": 7})], [AGENT])
    assert draws(trace) == [(0, 80), (7, 50)]


def test_a_job_without_watts_draws_its_share_of_the_cpus():
    assert draws(simulated([job(cpu=3)], [AGENT])) == [(0, 125), (100, 50)]


def test_without_power_figures_nothing_slows_and_energy_is_unknown():
    summary = mesowatt.simulate([job(watts=9999)], {"agents": [{"name": "a", "cpus": 1, "mem": 1}]}).summary
    assert (summary["makespan_s"], summary["energy_j"]) == (100, None)


def test_a_curve_is_interpolated():
    curve = [58.4, 98, 109, 118, 128, 140, 153, 170, 189, 205, 222]
    trace = simulated([job()], [{"name": "a", "cpus": 4, "mem": 1, "power_curve": curve}])
    assert draws(trace) == [(0, 113.5), (100, 58.4)]  # 25% is halfway from 109 to 118


def test_the_device_table_counts_sockets_and_touched_gpus():
    node = {"name": "a", "cpus": 64, "mem": 1, "gpus": 2, "gpu_model": "T4", "device_power": True}
    assert draws(simulated([job(gpus=0.25)], [node])) == [(0, 120 + 15 + 70 + 10), (100, 2 * 15 + 2 * 10)]


def test_an_idle_agent_sleeps_and_takes_time_to_wake():
    sleeper = AGENT | {"sleep_after": 10, "sleep_watts": 5, "wake_time": 4}
    trace = simulated([job("first", duration=5, watts=20), job("second", submit=50, watts=20)], [sleeper])
    assert spans(trace)["second"] == ("a", 54, 154)
    assert draws(trace) == [(0, 70), (5, 50), (15, 5), (50, 50), (54, 70), (154, 50)]


@pytest.mark.parametrize(("burst", "end"), [({}, 100), ({"burst": 0.2}, 120)])
def test_a_cap_above_the_mean_draw_slows_only_bursts(burst, end):
    # The cap leaves 100 of the agent's 200 W, so the fifth of the time that is bursts takes twice as long.
    trace = simulated([job(watts=60, exponent=1, **burst)], [AGENT | {"watts": 200}], capper="fixed:cap=0.6")
    assert ends(trace) == {"j": end}
