"""Budgets with sleepers, racks and time series. Speed is the square root of supply; times are worked by hand."""

import pytest

from mesowatt import InputError, simulate
from mesowatt_core import events
from tests.power.hosts import S, audited, draws, host, job, script, series, sleeper
from tests.support import experiment_of, only, simulated, spans

PAIR = [host("a"), host("b")]


def moving(folder, *steps, more=""):
    rows = "".join(f"{second},{watts}\n" for second, watts in steps)
    return "budget:watts=" + series(folder, "time,watts\n" + rows) + more


def held(trace):
    return [(line.job, line.at, line.code) for line in only(trace, events.LaunchHeld)]


def test_sleepers_count_at_their_sleeping_draw():
    """As idle, three sleepers left 25 W of 225 for the job, and so half its speed."""
    agents = [sleeper(name, sleep_after=0, wake_time=0) for name in "abcd"]
    summary, _ = audited([job("x")], agents, capper="budget:watts=225")
    assert (summary["peak_watts"], summary["makespan_s"]) == (165, 100)


def test_a_wake_waits_for_its_power():
    """80 W leave 25 for x beside a sleeper, and cannot keep both hosts awake."""
    agents = [sleeper("a"), sleeper("b")]
    _, trace = audited([job("x"), job("y", submit=20)], agents, capper="budget:watts=80", policy="fcfs")
    assert spans(trace) == {"x": ("a", 0, 200), "y": ("b", 210, 410)}
    assert held(trace) == [("y", 20, "budget"), ("y", 200, "")]
    assert draws(trace) == {0: 80, 200: 55, 210: 80, 410: 55}


def test_a_policys_wake_waits_too_and_brings_a_pass_when_it_is_done(tmp_path):
    seen = []
    spec = script(
        at_10=lambda view, hosts: view.wake(hosts["b"]),
        at_30=lambda view, hosts: seen.append(hosts["b"].is_ready(view.now_us)),
        at_60=lambda view, hosts: seen.append(hosts["b"].is_ready(view.now_us)),
    )
    capper = moving(tmp_path, (0, 80), (50, 200))
    trace = simulated([job("x")], [sleeper("a"), sleeper("b")], policy=spec, capper=capper)
    assert (draws(trace, "b"), seen) == ({0: 5, 50: 50}, [False, True])


def test_a_policys_cap_is_an_upper_bound_and_leaves_its_watts_to_others():
    spec = script(at_0=lambda view, hosts: view.set_cap(hosts["a"], 0.5))
    trace = simulated([job("x"), job("y")], PAIR, policy=spec, capper="budget:watts=189")
    assert (draws(trace, "a"), draws(trace, "b")) == ({0: 75, 200: 50}, {0: 114, 125: 50})


def test_a_budget_follows_its_series(tmp_path):
    """20 s of work, 20 more in 40 s at a quarter of the supply, and then the last 60."""
    run = simulate([job("x")], {"agents": PAIR}, capper=moving(tmp_path, (0, 300), (20, 125), (60, 300)))
    run.check()
    assert (run.summary["makespan_s"], run.summary["energy_j"]) == (120, 80 * 200 + 40 * 125)
    rows = [tuple(row.values()) for row in run.query("SELECT rack, t, seconds, watts FROM budgets")]
    assert rows == [("", 0, 20, 300), ("", 20, 40, 125), ("", 60, 60, 300)]


def test_a_launch_waits_for_a_rise_and_is_not_given_up(tmp_path):
    _, trace = audited([job("x")], PAIR, capper=moving(tmp_path, (0, 101), (500, 200)))
    assert (spans(trace), held(trace)) == ({"x": ("a", 500, 600)}, [("x", 0, "budget"), ("x", 500, "")])


def test_below_the_idle_draw_hosts_sleep_and_the_latest_job_is_preempted(tmp_path):
    """85 W pay for x at 25 W and two sleepers. So x does 20 + 20 + 60 s of work, and y starts again."""
    jobs, agents = [job("x"), job("y", submit=5)], [sleeper(name) for name in "abc"]
    _, trace = audited(
        jobs, agents, policy="fcfs", retries=0, capper=moving(tmp_path, (0, 400), (20, 85), (60, 400))
    )
    assert spans(trace) == {"x": ("a", 0, 120), "y": ("b", 70, 170)}
    assert [(line.job, line.state, line.t) for line in only(trace, events.AttemptEnded)] == [
        ("y", "preempted", 20)
    ]
    assert draws(trace)[20] == 85


def test_an_agent_that_is_cut_off_takes_its_deepest_cap_in_time(tmp_path):
    capper = moving(tmp_path, (0, 300), (20, 125), more=",within=2")
    fault = "partition:host=a,at=18,for=12"
    _, trace = audited([job("x")], PAIR, capper=capper, fault=fault, unreachable_after=60)
    assert [*draws(trace, "a").items()][:3] == [(0, 150), (22, 56.25), (30, 75)]


def test_an_agent_that_has_crashed_keeps_only_its_deepest_share_of_a_lowered_budget(tmp_path):
    capper = moving(tmp_path, (0, 300), (20, 170.25))
    trace = simulated([job("x"), job("y")], PAIR, capper=capper, fault="crash:host=a,at=10", retries=0)
    assert [*draws(trace, "b").items()][:3] == [(0, 150), (20, 56.25), (25, 114)]


RACKS = [host(name, attributes={"rack": rack}) for name, rack in (("a", "r1"), ("b", "r1"), ("c", "r2"))]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("watts=450,racks=150", [75, 75, 150]),
        ("watts=264,racks=r1:150,r2:500", [75, 75, 114]),  # what r1 cannot use goes to r2
        ("watts=180,racks=150", [60, 60, 60]),
        ("watts=450,racks=r2:75", [150, 150, 75]),
    ],
)
def test_racks_share_out_under_the_cluster(spec, expected):
    _, trace = audited([job("x", inst=3)], RACKS, capper=f"budget:{spec}")
    assert [draws(trace, name)[0] for name in "abc"] == expected


def test_a_full_rack_holds_up_no_other(tmp_path):
    racks = series(tmp_path, "time;R1 (kW);r2_w\n0;0,101;150\n50;0,3;150\n")
    trace = simulated(
        [job("x", host="a"), job("y", host="c")], RACKS, capper=f"budget:watts=450,racks={racks}"
    )
    assert spans(trace) == {"x": ("a", 50, 150), "y": ("c", 0, 100)}


def test_the_view_predicts_the_slowdown(tmp_path):
    """Beside x, 28 W of the 128 are left. Two jobs get 64 W each, and from second 50 on 25 W."""
    seen = []

    def look(view, hosts):
        budget, spec = view.budget, next(iter(view.queue)).job
        seen.extend([view.headroom, budget.cost(spec, hosts["b"]), budget.speed(spec, hosts["b"])])
        seen.extend(
            [budget.speed(spec, hosts["b"], 50 * S), budget.lowest(0, 50 * S), budget.lowest(0, 51 * S)]
        )

    capper = moving(tmp_path, (0, 228), (50, 150))
    simulated([job("x"), job("y", submit=10)], PAIR, policy=script(at_10=look), capper=capper)
    assert seen == [28_000, 100_000, 0.8, 0.5, 228_000, 150_000]


@pytest.mark.parametrize(
    ("agents", "spec", "text", "message"),
    [
        (
            PAIR,
            "watts={}",
            "time,W\n0,300\n60,90\n",
            "90 W at 60 s is under the cluster's idle draw of 100 W",
        ),
        (PAIR, "watts={}", "time,W\n10,300\n60,200\n", "begins at second 10"),
        (PAIR, "watts={}", "time,W\n2025-03-14 00:00,\n2025-03-14 01:00,200\n", "first row has no value"),
        (RACKS, "watts=300,racks={}", "time,r1,r2\n0,200,\n60,150,\n", "rack 'r2' has no numbers"),
        (PAIR, "watts={}", "time,kWh\n0,300\n60,200\n", "a budget is in W, kW or MW"),
        (PAIR, "watts={}", "time,W\n0,300\n60,-1\n", "line 3"),
        (PAIR, "watts=300,racks=100", "", "needs agents with the attribute 'rack'"),
        (RACKS, "watts=300,racks=r3:100", "", "no agent is in rack 'r3'"),
        (RACKS, "watts=300,racks=r1:99", "", "under the idle draw of rack 'r1', 100 W"),
        (RACKS, "watts=300,racks=r1", "", "is no file"),
        ([sleeper("a"), sleeper("b")], "watts=9", "", "10 W with all asleep"),
        ([sleeper("a"), sleeper("b")], "watts=54", "", "can never pay for waking 'a', which takes 55 W"),
    ],
)
def test_a_budget_that_cannot_be_kept_or_read_is_refused(tmp_path, agents, spec, text, message):
    with pytest.raises(InputError, match=message):
        experiment_of([job("x")], agents, capper="budget:" + spec.format(series(tmp_path, text)))
