"""What a policy sees of power and does to it, in whole runs. Every figure is worked by hand."""

import dataclasses

import pytest

from mesowatt import InputError, Policy, PolicyError, register
from mesowatt.simulation.driver import Simulation
from mesowatt_core import events
from mesowatt_master.machine import Master
from tests.power.hosts import S, audited, draws, first_fit, host, job, policy, script, series, sleeper
from tests.support import experiment_of, only, simulated, spans

CARBON = "time,carbon (g/kWh)\n0,400\n100,100\n200,300\n300,200\n"


def test_a_cap_slows_a_job_until_it_is_lifted():
    """Half of the peak leaves 25 of 100 W, so half the speed: 20 s of work in 40 s, and then the other 80."""
    seen = []
    spec = script(
        at_0=lambda view, hosts: view.set_cap(hosts["a"], 0.5),
        at_40=lambda view, hosts: (
            seen.append((hosts["a"].cap, hosts["a"].draw, view.draw, view.energy_j)),
            view.set_cap(hosts["a"], 1),
        ),
    )
    summary, trace = audited([job("x")], [host("a"), host("b")], policy=spec)
    assert spans(trace) == {"x": ("a", 0, 120)}
    assert seen == [(0.5, 75_000, 125_000, 40 * 125)]
    assert summary["energy_j"] == 40 * 125 + 80 * 200
    assert [(line.t, line.caps) for line in only(trace, events.CapsWanted)] == [
        (0, {"a": 0.5}),
        (40, {"a": 1}),
    ]


def test_the_lower_of_a_policys_cap_and_a_cappers_holds():
    spec = script(
        at_10=lambda view, hosts: view.set_cap(hosts["a"], 0.9),
        at_20=lambda view, hosts: view.set_cap(hosts["a"], 0.5),
        at_30=lambda view, hosts: view.set_cap(hosts["a"], 1),
    )
    trace = simulated([job("x")], [host("a")], policy=spec, capper="fixed:cap=0.8", until=50)
    assert draws(trace) == {0: 120, 20: 75, 30: 120}


def test_a_launch_wakes_a_sleeper_and_waits_for_it():
    seen = []
    spec = script(
        at_0=lambda view, hosts: view.sleep(hosts["a"]),
        at_30=lambda view, hosts: seen.append((hosts["a"].asleep, hosts["a"].draw, view.energy_j)),
        at_55=lambda view, hosts: seen.append((hosts["a"].asleep, hosts["a"].ready_us)),
    )
    _, trace = audited([job("x", submit=50)], [sleeper("a")], policy=spec)
    assert draws(trace) == {0: 5, 50: 50, 60: 150, 160: 50}
    assert seen == [(True, 5000, 150), (False, 60 * S)]
    assert [line.reason for line in only(trace, events.SleepRequested)] == ["policy", "launch"]


def test_a_host_that_is_woken_ahead_starts_its_job_at_once():
    spec = script(
        at_0=lambda view, hosts: view.sleep(hosts["a"]), at_35=lambda view, hosts: view.wake(hosts["a"])
    )
    assert draws(simulated([job("x", submit=50)], [sleeper("a")], policy=spec)) == {
        0: 5,
        35: 50,
        50: 150,
        150: 50,
    }


def test_a_sleep_is_void_if_the_same_pass_launches_there():
    trace = simulated(
        [job("x")], [sleeper("a")], policy=script(at_0=lambda view, hosts: view.sleep(hosts["a"]))
    )
    assert (spans(trace), only(trace, events.SleepRequested)) == ({"x": ("a", 0, 100)}, [])


@pytest.mark.parametrize("capper", [None, "budget:watts=500"])
@pytest.mark.parametrize("wakes", [True, False])
@pytest.mark.parametrize("sleep_after", [0, 5])
def test_a_policy_that_launches_only_on_ready_hosts_does_not_stall(capper, wakes, sleep_after):
    def schedule(view):
        first_fit(view, [each for each in view.pool if each.is_ready(view.now_us)])
        if wakes and view.queue:
            view.wake(view.pool.hosts["a"])

    agents = [sleeper("a", sleep_after=sleep_after)]
    trace = simulated([job("x", submit=50)], agents, policy=policy(schedule), capper=capper)
    assert spans(trace) == {"x": ("a", 60, 160)}


def test_a_subview_controls_its_own_hosts_alone():
    def inner(view):
        for each in view.pool:
            view.sleep(each)

    @register("sleeps-b")
    class Outer(Policy):
        def prepare(self, view):
            self.part = view.subview(lambda each: each.name == "b", policy(inner))

        def schedule(self, view):
            self.part.schedule()
            first_fit(view)
            with pytest.raises(PolicyError, match="give a Host of view"):
                self.part.sleep(view.pool.hosts["a"])

    assert draws(simulated([job("x")], [sleeper("a"), sleeper("b")], policy="sleeps-b")) == {0: 155, 100: 55}


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda view, hosts: view.sleep(hosts["a"]), "put to sleep 'a', where 'x' runs"),
        (lambda view, hosts: view.sleep("a"), "put to sleep 'a': give a Host"),
        (lambda view, hosts: view.sleep(hosts["bare"]), "'bare', which has no power figures"),
        (lambda view, hosts: view.set_cap(hosts["bare"], 0.5), "'bare', which has no power figures"),
        (lambda view, hosts: view.set_cap(hosts["a"], 80), "a cap is a share from 0 to 1"),
        (lambda view, hosts: view.set_cap(hosts["a"], float("nan")), "a cap is a share from 0 to 1"),
        (lambda view, hosts: view.tariffs["carbn"], "unknown tariff 'carbn'.*carbon"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(PolicyError, match=message):
        simulated([job("x")], [host("a"), {"name": "bare", "cpus": 1, "mem": 1}], policy=script(at_5=mistake))


def test_a_series_that_was_not_given_names_its_option():
    with pytest.raises(InputError, match="give --carbon FILE"):
        simulated([job("x")], [host("a")], policy=script(at_0=lambda view, _: view.tariffs["carbon"]))


def test_tariffs_are_known_ahead(tmp_path):
    seen = []

    def look(view, _):
        carbon = view.tariffs["carbon"]
        seen.extend([carbon.at(99 * S), carbon.at(100 * S), carbon.at(999 * S), carbon.mean(50 * S, 250 * S)])
        seen.extend([carbon.changes(100 * S, 300 * S), carbon.end_us, view.tariffs["price"].at(0)])

    options = {"carbon": series(tmp_path, CARBON), "electricity_price": "80", "price_unit": "MWh"}
    simulated([job("x")], [host("a")], policy=script(at_0=look), **options)
    assert seen == [400, 100, 200, (50 * 400 + 100 * 100 + 50 * 300) / 200, [200 * S, 300 * S], 400 * S, 0.08]


def test_a_forecast_errs_only_about_the_future_and_by_the_seed(tmp_path):
    def run(seed):
        seen = []

        def look(view, _):
            carbon = view.tariffs["carbon"]
            seen.append([carbon.at(second * S) for second in (0, 199, 200)])
            assert carbon.mean(150 * S, 250 * S) == pytest.approx(sum(seen[-1][1:]) / 2)

        options = {"carbon": series(tmp_path, CARBON), "forecast_error": 0.2, "seed": seed}
        summary, _ = audited(
            [job("x", duration=300)], [host("a")], policy=script(at_100=look, at_200=look), **options
        )
        assert summary["emissions_g"] == pytest.approx(150 * 100 * (400 + 100 + 300) / 3.6e6)
        assert seen[0][:2] == [400, 100] and seen[1] == [400, 100, 300]
        return seen[0][2]

    assert run(1) == run(1) != run(2) != 300


def two_frameworks(ours, our_jobs, their_jobs, agents):
    experiment = experiment_of(our_jobs, agents, policy=ours)
    other = experiment_of(their_jobs, agents, policy="fcfs").frameworks[0]
    experiment.frameworks.append(dataclasses.replace(other, name="other"))
    experiment.master.expected_frameworks = 2
    trace = []
    Simulation(experiment, trace.extend).run()
    return trace


def test_a_host_with_another_frameworks_task_is_neither_capped_nor_put_to_sleep():
    seen = []
    ours = script(
        at_10=lambda view, hosts: (view.set_cap(hosts["a"], 0.5), view.sleep(hosts["a"])),
        at_20=lambda view, hosts: seen.append((hosts["a"].cap, hosts["a"].asleep)),
    )
    trace = two_frameworks(
        ours, [job("x", submit=500), job("w", duration=0)], [job("y", submit=1)], [sleeper("a")]
    )
    assert (spans(trace)["y"], seen) == (("a", 1, 101), [(1, False)])
    assert {(line.action, line.reason) for line in only(trace, events.PowerRefused)} == {
        (action, "framework 'other' has a task there") for action in ("cap", "sleep")
    }


def test_another_frameworks_launch_lifts_a_cap_and_wakes_the_host():
    ours = script(at_0=lambda view, hosts: (view.set_cap(hosts["a"], 0.5), view.sleep(hosts["a"])))
    trace = two_frameworks(ours, [job("x", submit=500)], [job("y", submit=20)], [sleeper("a")])
    assert spans(trace)["y"] == ("a", 30, 130)


@pytest.mark.parametrize("whole_pool", [False, True])
def test_beside_another_framework_a_policy_with_an_empty_queue_still_puts_hosts_to_sleep(whole_pool):
    """x ends at 100, and its host sleeps 30 s later. What was handed back must not seem to be on offer then."""
    on_offer = []

    def schedule(view):
        first_fit(view)
        if view.ended:
            view.wake_at(view.now_us + 30 * S)
        elif view.now_us == 130 * S:
            on_offer.append(view.pool.free_cpus)
            view.sleep(view.pool.hosts["a"])
            view.refuse(view.pool.hosts["b"], 1000 * S)

    ours = [job("x"), job("y", submit=500), job("z", submit=500)]
    trace = two_frameworks(
        policy(schedule, whole_pool=whole_pool), ours, [job("w", submit=900)], [sleeper("a"), sleeper("b")]
    )
    assert on_offer == [0]
    assert draws(trace, "a")[130] == 5
    assert sorted([spans(trace)["y"], spans(trace)["z"]]) == [("a", 510, 610), ("b", 500, 600)]


def test_sleep_and_caps_outlast_a_restart_of_the_agent():
    spec = script(at_0=lambda view, hosts: (view.set_cap(hosts["a"], 0.5), view.sleep(hosts["a"])))
    _, trace = audited([job("x", submit=50)], [sleeper("a")], policy=spec, fault="crash:host=a,at=10,for=20")
    assert draws(trace) == {0: 5, 50: 50, 60: 75, 260: 50}


@pytest.mark.parametrize("capper", [None, "budget:watts=500"])
@pytest.mark.parametrize("part", ["master", "framework"])
def test_caps_sleep_and_energy_outlast_a_restart(part, capper):
    seen = []
    spec = script(
        at_0=lambda view, hosts: (view.set_cap(hosts["a"], 0.5), view.sleep(hosts["b"])),
        at_30=lambda view, hosts: seen.append(
            (hosts["a"].own_cap, hosts["a"].cap, hosts["b"].asleep, view.energy_j)
        ),
    )
    trace = []
    jobs, agents = [job("x"), job("y", submit=50)], [sleeper("a"), sleeper("b")]
    simulation = Simulation(
        experiment_of(jobs, agents, policy=spec, capper=capper, fault="crash:at=1e11"), trace.extend
    )
    kernel, outages = simulation.kernel, simulation.outages

    def restart():
        if part == "framework":
            outages.crash(simulation.frameworks["main"])()
            return
        for client in simulation.restarts:
            kernel.disconnect(client)
        simulation.master.inbox.clear()
        simulation.master.machine = Master(simulation.master_config, list(trace))
        for client in simulation.restarts:
            outages.reconnect(client)

    kernel.at(10 * S, restart)
    simulation.run()
    assert only(trace, events.FrameworkReturned)
    assert seen == [(0.5, 0.5, True, 30 * (75 + 5))]
    assert spans(trace) == {"x": ("a", 0, 200), "y": ("b", 60, 160)}
