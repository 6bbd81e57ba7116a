"""carbon-shift, consolidate and deadline-cap, on cases worked by hand."""

import ast
import re
from itertools import pairwise
from pathlib import Path
from random import Random

import pytest

from benchmarks import power_policies as bound
from mesowatt import InputError, compare, simulate
from mesowatt_core import events
from mesowatt_framework.policies import power
from tests.power.hosts import draws, host, job, series, sleeper
from tests.support import only, simulated, spans

CARBON = "time,g/kWh\n0,400\n100,300\n200,100\n300,200\n400,500\n500,50\n"  # it ends at 600


def starts(trace):
    return {name: start for name, (_, start, _) in spans(trace).items()}


def ends(trace):
    return {name: end for name, (_, _, end) in spans(trace).items()}


@pytest.fixture
def shifted(tmp_path):
    def run(jobs, agents=None, spec="", **options):
        options = {"carbon": series(tmp_path, CARBON)} | options
        return simulated(jobs, agents or [host("a")], policy=f"carbon-shift:{spec}", **options)

    return run


@pytest.mark.parametrize(
    ("more", "spec", "start"),
    [
        ({"deadline": 500}, "", 200),
        ({"deadline": 250}, "", 150),
        ({"deadline": 50}, "", 0),  # it is late anyway
        ({"deadline": 9000}, "", 500),
        ({"deadline": 9000, "duration": 200}, "", 200),  # from 500 it would outlast the series
        ({"deadline": 300, "estimate": 200}, "", 100),
        ({"deadline": 300}, "margin=0.5", 150),
        ({}, "", 0),
        ({}, "max_delay=120", 120),
        ({"deadline": 500}, "max_delay=120", 120),
    ],
)
def test_one_job_takes_its_cleanest_time(shifted, more, spec, start):
    assert starts(shifted([job("x", **more)], spec=spec)) == {"x": start}


@pytest.mark.parametrize(
    ("key", "draws", "start"),
    [
        ("watts", [90, 1], 200),
        ("watts", [1, 90], 100),
        ("cpu_use", [0, 1], 100),
        ("watts", [1] * 8 + [90] * 8, 100),
    ],
)
def test_the_hungry_phase_gets_the_cleanest_time(shifted, key, draws, start):
    phases = [{"duration": 200 / len(draws), key: each} for each in draws]
    jobs = [{"name": "x", "cpu": 1, "ram": 1, "deadline": 500, "phases": phases}]
    assert starts(shifted(jobs)) == {"x": start}


@pytest.mark.parametrize(
    ("pue", "start"),
    [
        ("0,1.5\n900,1.5", 200),
        ("0,1\n200,2.5\n300,1\n900,1", 300),  # 250 g against 200 g
        ("0,1\n200,4\n250,1\n900,1", 250),  # half at 100 g and half at 200 g
    ],
)
def test_a_pue_weighs_the_tariff(shifted, tmp_path, pue, start):
    pue = series(tmp_path, f"time,pue\n{pue}\n", "pue.csv")
    assert starts(shifted([job("x", deadline=500)], pue=pue)) == {"x": start}


def test_price_is_an_option_and_a_constant_delays_nothing(shifted, tmp_path):
    price = series(tmp_path, "time,price per kWh\n0,0.3\n100,-0.1\n200,0.2\n900,0.2\n", "price.csv")
    jobs = [job("x", deadline=500)]
    assert starts(shifted(jobs, spec="by=price", electricity_price=price)) == {"x": 100}
    assert starts(shifted(jobs, carbon="333.3")) == {"x": 0}


def test_the_hungriest_job_gets_the_cleanest_time_and_the_others_say_why_they_wait(shifted):
    trace = shifted([job(f"w{watts}", watts=watts, deadline=400) for watts in (20, 90, 50)])
    assert starts(trace) == {"w90": 200, "w50": 300, "w20": 100}
    assert "it waits for cleaner power" in repr(trace)


def test_a_wide_job_has_its_hosts_kept(shifted):
    jobs = [job("small", watts=50, deadline=400), job("wide", units=2, watts=50, deadline=400)]
    assert starts(shifted(jobs, [host("a"), host("b")])) == {"wide": 200, "small": 300}


def test_a_parent_leaves_the_cleanest_time_to_its_hungrier_child(shifted):
    jobs = [job("p", watts=10, deadline=900), job("c", watts=100, after=["p"], deadline=400)]
    assert starts(shifted(jobs, [host("a"), host("b")])) == {"p": 100, "c": 200}


def test_only_notice_saves_a_job_that_arrives_behind_a_delayed_one(shifted):
    jobs = [job("x", deadline=300), job("urgent", submit=210, duration=50, deadline=260)]
    assert starts(shifted(jobs, spec="notice=210")) == {"x": 110, "urgent": 210}
    assert starts(shifted(jobs)) == {"x": 200, "urgent": 300}


@pytest.mark.parametrize(("spec", "start"), [("", 8), ("caution=0", 14)])
def test_urgent_arrivals_make_it_give_up_a_small_saving(shifted, tmp_path, spec, start):
    """Load 2/8 and half the jobs urgent: the toll is 0.25 (1/3 + 1.5) 300 g a day, or 34 g for 6 h that save 20."""
    carbon = series(tmp_path, "time,g/kWh\n0,120\n50400,100\n54000,400\n200000,400\n", "day.csv")
    hours = {"first": (0, 1), "urgent": (4, 5), "x": (8, 20)}
    jobs = [
        job(name, duration=3600, submit=at * 3600, deadline=due * 3600) for name, (at, due) in hours.items()
    ]
    assert starts(shifted(jobs, spec=spec, carbon=carbon))["x"] == start * 3600


@pytest.mark.parametrize(
    "seed", [*range(5), *(pytest.param(n, marks=pytest.mark.system) for n in range(5, 40))]
)
def test_known_jobs_that_fill_every_moment_are_all_in_time(shifted, seed):
    """Two hosts' 600 s are cut into jobs, so a schedule exists, and it has no gap."""
    random, jobs = Random(seed), []
    for name in "ab":
        cuts = [0, *sorted(random.sample(range(10, 600, 10), 4)), 600]
        for start, end in pairwise(cuts):
            jobs.append(job(f"{name}{start}", duration=end - start, deadline=random.choice([end, 600, 600])))
    random.shuffle(jobs)
    found = ends(shifted(jobs, [host("a"), host("b")]))
    assert [each["name"] for each in jobs if found[each["name"]] > each["deadline"]] == []


def test_jobs_beyond_the_depth_start_where_they_fit(shifted):
    trace = shifted([job("x", inst=4, deadline=400)], spec="depth=1")
    assert sorted(starts(trace).values()) == [0, 100, 200, 300]


def test_it_allows_for_a_budgets_slowdown_and_a_wake(shifted):
    """75 W leave a quarter of the demand, and so half of the speed."""
    assert spans(shifted([job("x", deadline=300)], capper="budget:watts=75"))["x"] == ("a", 100, 300)
    assert ends(shifted([job("x", deadline=300)], [sleeper("a", sleep_after=5)])) == {"x": 300}


def test_it_allows_for_three_deviations_of_the_run_time(shifted):
    assert starts(shifted([job("x", deadline=300)], variation=0.1))["x"] == pytest.approx(300 - 133.1)


def test_a_crash_moves_jobs_forward(shifted):
    jobs, agents = [job("x", inst=2, deadline=300)], [host("a"), host("b")]
    assert sorted(starts(shifted(jobs, agents)).values()) == [200, 200]
    assert sorted(starts(shifted(jobs, agents, fault=["crash:host=b,at=20"])).values()) == [100, 200]


@pytest.mark.parametrize("seed", range(3))
def test_a_wrong_forecast_misses_no_deadline(shifted, seed):
    trace = shifted([job("x", inst=4, deadline=500)], forecast_error=0.8, seed=seed)
    assert len(ends(trace)) == 4 and max(ends(trace).values()) <= 500


def test_the_bound_is_right_on_a_case_worked_by_hand():
    """Five jobs of a node each: four of 1 kW get the hour at 100 g, and that of 0.5 kW the hour at 300 g."""
    jobs = [
        {"cpu": 8, "watts": w, "duration": 3600, "submit": 0, "deadline": 7200} for w in [500, *[1000] * 4]
    ]
    assert bound.least_grams(jobs, [300, 100]) == pytest.approx(550)
    # Five jobs of 5 CPUs fit in the pool's 32, but only four on the nodes.
    jobs = [each | {"cpu": 5} for each in jobs]
    assert [bound.least_grams(jobs, [300, 100], exact) for exact in (False, True)] == pytest.approx(
        [450, 550]
    )


@pytest.mark.parametrize(
    ("case", "count", "policy"),
    [
        (bound.Case(0.5, 12, False), 80, "carbon-shift:notice=172800"),
        pytest.param(bound.Case(0.6, 12, True), 200, "carbon-shift", marks=pytest.mark.system),
        pytest.param(bound.Case(0.3, 24, False, 48, True), 200, "carbon-shift", marks=pytest.mark.system),
    ],
)
def test_it_gets_nine_tenths_of_the_possible_saving(case, count, policy):
    jobs, carbon = bound.instance(case, 0, count)
    (easy, _), (grams, missed) = (bound.outcome(jobs, carbon, policy) for policy in ("easy", policy))
    assert missed == 0
    assert 0.9 <= (easy - grams) / (easy - bound.least_grams(jobs, carbon)) <= 1 + 1e-9


# consolidate


def test_it_packs_and_the_rest_sleep():
    jobs = [job("x"), job("y", submit=20, duration=10), job("z", submit=200, duration=10)]
    trace = simulated(jobs, [sleeper("a", cpus=2), sleeper("b", cpus=2)], policy="consolidate")
    assert spans(trace) == {"x": ("a", 0, 100), "y": ("a", 20, 30), "z": ("a", 210, 220)}
    assert draws(trace, "b") == {0: 5}
    assert draws(trace, "a")[100] == 5


def test_a_host_is_woken_in_time_for_the_wide_job_that_waits():
    trace = simulated([job("x"), job("wide", units=2)], [sleeper("a"), sleeper("b")], policy="consolidate")
    assert starts(trace) == {"x": 0, "wide": 100}
    assert list(draws(trace, "b").items())[:3] == [(0, 5), (90, 50), (100, 150)]


def test_steady_arrivals_find_a_host_awake_and_so_does_one_with_a_spare():
    jobs = [job(f"j{n}", submit=100 + 10 * n, duration=1000) for n in range(6)]
    agents = [sleeper("n", count=8)]
    waits = [
        starts(simulated(jobs, agents, policy="consolidate"))[each["name"]] - each["submit"] for each in jobs
    ]
    assert waits == [10, 10, 0, 0, 0, 0]
    assert starts(simulated(jobs[:1], agents, policy="consolidate:spare=1")) == {"j0": 100}


@pytest.mark.parametrize(("queue", "agent"), [("easy", "b"), ("easy+first-fit", "a"), ("easy+best-fit", "b")])
def test_consolidate_takes_a_queue_with_its_own_placement(queue, agent):
    agents = [sleeper("a", cpus=8), sleeper("b", cpus=2)]
    trace = simulated([job("x", cpu=1)], agents, policy=f"consolidate:queue={queue}")
    assert spans(trace)["x"][0] == agent


# deadline-cap


@pytest.mark.parametrize(
    ("more", "idle", "end"),
    [
        ({"deadline": 200}, 0, 200),
        ({"deadline": 900}, 25, 200),  # (25 + 100 s^2) / s is least at s = 0.5
        ({"deadline": 900}, 100, 100),  # and with 100 W idle, at full speed
        ({"deadline": 9000}, 0, 400),  # no cap goes below a sixteenth of the demand
        ({"deadline": 200, "exponent": 1}, 0, 100),
        ({"deadline": 80}, 0, 100),
        ({}, 0, 100),
    ],
)
def test_one_job_is_as_slow_as_pays(more, idle, end):
    found = ends(simulated([job("x", **more)], [host("a", idle_watts=idle)], policy="deadline-cap"))["x"]
    assert end - 0.02 <= found <= end


def test_idle_draw_counts_only_if_the_host_would_sleep_or_the_run_end():
    jobs = [job("x", deadline=300), job("later", submit=1000)]
    for agent, end in (host("a", idle_watts=100), 300), (host("a", idle_watts=100, sleep_after=0), 100):
        assert ends(simulated(jobs, [agent], policy="deadline-cap:notice=1000"))["x"] == pytest.approx(
            end, abs=0.02
        )


def test_without_notice_it_expects_the_run_to_go_on_only_while_jobs_keep_coming():
    jobs = [job("first", deadline=300), job("second", submit=1000, deadline=1300), job("last", submit=2000)]
    found = ends(simulated(jobs, [host("a", idle_watts=100)], policy="deadline-cap"))
    assert found == pytest.approx({"first": 100, "second": 1300, "last": 2100}, abs=0.02)


def test_neighbours_share_a_cap_and_it_is_lifted():
    """At speed 0.8 until 125, the long job has 100 s of work left for 275 s."""
    jobs = [job("x", deadline=125), job("long", duration=200, deadline=400), job("free", submit=500)]
    trace = simulated(jobs, [host("a", cpus=2, idle_watts=0)], policy="deadline-cap")
    assert ends(trace) == pytest.approx({"x": 125, "long": 400, "free": 600}, abs=0.03)
    assert draws(trace)[0] == pytest.approx(64, abs=0.01)


@pytest.mark.parametrize("second", [{}, {"after": ["x"]}])
def test_slack_is_shared_with_a_job_that_waits(second):
    jobs = [job("x", deadline=390), job("y", deadline=400, **second)]
    found = ends(simulated(jobs, [host("a", idle_watts=0)], policy="deadline-cap"))
    assert found == pytest.approx({"x": 200, "y": 400}, abs=0.03) and found["y"] <= 400


def test_an_arrival_speeds_up_the_job_in_its_way():
    """At 100 the first has 75 s of work left, so the two need 175 of the 175 s."""
    jobs = [job("x", deadline=400), job("y", submit=100, deadline=275.01)]
    found = ends(simulated(jobs, [host("a", idle_watts=0)], policy="deadline-cap"))
    assert found["x"] == pytest.approx(175, abs=0.02) and found["y"] <= 275.01


def test_it_races_ahead_of_a_budgets_fall(tmp_path):
    """From 100 the job goes at half speed at best, and would be late after a start at the mean speed of 2/3."""
    capper = "budget:watts=" + series(tmp_path, "time,watts\n0,100\n100,25\n")
    trace = simulated(
        [job("x", deadline=150)], [host("a", idle_watts=0)], policy="deadline-cap", capper=capper
    )
    assert ends(trace)["x"] <= 150


# All three


def past_of(policy, seed, future, folder):
    """The starts and the draws before second 250, when the jobs of the future begin to arrive."""
    random = Random(seed)
    jobs = [job("parent", submit=100, duration=30, deadline=590), job("last", submit=245, deadline=500)]
    for number, at in enumerate(sorted(random.sample(range(240), 7))):
        jobs.append(
            job(
                f"j{number}",
                submit=at,
                duration=random.randint(10, 50),
                deadline=at + random.randint(60, 300),
            )
        )
    agents = [sleeper(name, idle_watts=20) for name in "abc"]
    trace = simulated(jobs + future, agents, policy=policy, carbon=series(folder, CARBON))
    watts = [{at: each for at, each in draws(trace, name).items() if at < 250} for name in "abc"]
    return {name: span[:2] for name, span in spans(trace).items() if span[1] < 250}, watts


FUTURES = [
    [],
    [job("rush", submit=250, inst=3, duration=60, deadline=310)],
    [job("child", submit=250, after=["parent"], duration=20, deadline=270)],
    [job("far", submit=5000)],
]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("policy", ["carbon-shift", "consolidate", "deadline-cap"])
def test_no_decision_depends_on_jobs_that_have_not_arrived(tmp_path, policy, seed):
    first, *others = (past_of(policy, seed, future, tmp_path) for future in FUTURES)
    assert first[0] and others == [first] * len(others)


@pytest.mark.parametrize("policy", ["carbon-shift", "deadline-cap"])
def test_with_notice_decisions_do_depend_on_them(tmp_path, policy):
    first, *others = (past_of(f"{policy}:notice=9000", 0, future, tmp_path) for future in FUTURES)
    assert others != [first] * len(others)


def test_a_parent_hurries_once_its_child_has_arrived(shifted):
    jobs = [job("p", deadline=600), job("c", submit=150, after=["p"], deadline=400)]
    assert starts(shifted(jobs)) == {"p": 200, "c": 300}


@pytest.mark.system
@pytest.mark.parametrize(("name", "runs"), [("carbon-shift", 6), ("consolidate", 12), ("deadline-cap", 10)])
def test_its_study_runs(tmp_path, name, runs):
    study = Path(__file__).parents[2] / "examples" / name / "study.toml"
    compare(study, tmp_path / "out", seeds=1, workers=1)
    assert len(list((tmp_path / "out").rglob("summary.json"))) == runs


@pytest.mark.parametrize(
    ("policy", "agent", "cause"),
    [
        ("carbon-shift", host("a"), "give --carbon"),
        ("carbon-shift:by=price", host("a"), "give --electricity-price"),
        ("carbon-shift:max_delay=-1", host("a"), "0 or more"),
        ("carbon-shift:caution=-1", host("a"), "0 or more"),
        ("deadline-cap:notice=-1", host("a"), "0 or more"),
        ("consolidate", host("a"), "no agent can sleep"),
        ("deadline-cap", {"name": "a", "cpus": 1, "mem": 9}, "no agent can be capped"),
        ("deadline-cap:margin=-1", host("a"), "margin must be"),
    ],
)
def test_what_is_missing_is_named(policy, agent, cause):
    with pytest.raises(InputError, match=cause):
        simulate([job("x")], {"agents": [agent]}, policy=policy)


@pytest.mark.parametrize("name", ["carbon-shift", "consolidate", "deadline-cap"])
def test_a_copy_works_as_a_plugin_on_the_public_names(tmp_path, name):
    text = Path(power.__file__).with_name(f"{name.replace('-', '_')}.py").read_text()
    members = {node.attr for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Attribute)}
    assert not [member for member in members if member.startswith("_")]
    text = re.sub(r"from mesowatt_\S+ import", "from mesowatt import", text)
    plugin = tmp_path / "copy_of_it.py"
    plugin.write_text(text.replace(f'"{name}"', f'"my-{name}"').replace("awake-first", "my-awake-first"))
    jobs, agents = [job("x", inst=3, deadline=500), job("y", submit=700)], [sleeper("a"), sleeper("b")]
    own, copy = (
        simulated(jobs, agents, policy=policy, plugin=[plugin], carbon=series(tmp_path, CARBON))
        for policy in (name, f"my-{name}")
    )
    assert spans(own) == spans(copy) and only(own, events.Power) == only(copy, events.Power)
