"""`mesowatt why`. The times are worked by hand, or restated from the schedule alone."""

import json
from bisect import bisect_right
from collections import Counter, defaultdict
from itertools import accumulate
from random import Random

import pytest

from mesowatt import InputError, Policy, Run, register, simulate
from tests.framework.bench import job
from tests.support import DATA

FOUR = {"agents": [{"name": "a", "cpus": 4, "mem": 100, "idle_watts": 50, "watts": 100}]}
BLOCKED = [job("first", cpu=3), job("wide", cpu=4, submit=10), job("small", submit=20, duration=500)]


def told(run, name):
    return [(each["code"], each["start"], each["end"], each["blockers"]) for each in run.why(name)["reasons"]]


@pytest.mark.parametrize(("policy", "code"), [("fcfs", "priority"), ("easy", "reservation")])
def test_a_job_that_fits_waits_for_the_head_and_then_for_room(policy, code):
    run = simulate(BLOCKED, FOUR, policy=policy)
    assert told(run, "wide") == [("resources", 10, 100, ["first"])]
    assert told(run, "small") == [(code, 20, 100, ["wide"]), ("resources", 100, 200, ["wide"])]
    assert (run.why("small")["wait_s"], told(run, "first")) == (180, [])
    totals = [(row["code"], row["jobs"], row["seconds"]) for row in run.table("wait_totals")]
    assert totals == [("resources", 2, 190), (code, 1, 80)]


@register("one-at-a-time")
class OneAtATime(Policy):
    def schedule(self, view):
        for entry in view.queue:
            if not view.running and view.pool.hosts["a"].fits(entry.job):
                view.launch(entry, view.pool.hosts["a"])


def test_a_policy_that_gives_no_reason_is_blamed_only_when_the_job_would_have_fitted():
    run = simulate([job("x"), job("y", cpu=4), job("z", inst=2)], FOUR, policy="one-at-a-time")
    assert told(run, "z-1") == [
        ("policy", 0, 100, []),
        ("resources", 100, 200, ["y"]),
        ("policy", 200, 300, []),
    ]


def test_room_on_agents_that_a_job_may_not_use_is_no_room():
    cluster = {"agents": [{"name": name, "cpus": 1, "mem": 100} for name in ("a", "b", "c")]}
    run = simulate([job("x", host="a"), job("other", host="b"), job("y", host="a")], cluster, policy="greedy")
    assert told(run, "y") == [("resources", 0, 100, ["x"])]


def test_time_before_dependencies_are_met_is_listed_and_is_no_part_of_the_wait():
    jobs = [
        job("p", duration=30),
        job("q", duration=10),
        job("hog", cpu=2),
        job("c", cpu=4, after=["q", "p"]),
    ]
    run = simulate(jobs, FOUR, policy="greedy")
    assert told(run, "c") == [("dependency", 0, 30, ["p", "q"]), ("resources", 30, 100, ["hog"])]
    assert run.why("c")["wait_s"] == 70


def test_a_limit_names_the_jobs_that_use_it_up():
    run = simulate([job("x", user="ann"), job("y", user="ann")], FOUR, policy="easy:gate=limits:user_jobs=1")
    assert told(run, "y") == [("limit", 0, 100, ["x"])]


def test_waking_is_a_boot():
    cluster = {"agents": [FOUR["agents"][0] | {"sleep_after": 5, "wake_time": 30}]}
    assert told(simulate([job("x", submit=50)], cluster), "x") == [("boot", 50, 80, [])]


def test_a_launch_that_the_budget_holds_waits_for_the_budget():
    # 1/16 of each job's 100 W is the least that it can run on, and the budget leaves 10 W.
    jobs = [job("x", watts=100, duration=10, exponent=1), job("y", watts=100, duration=10, exponent=1)]
    run = simulate(jobs, FOUR, policy="fcfs", capper="budget:watts=60")
    assert [each[:3] for each in told(run, "y")] == [("budget", 0, 100)]


def test_the_time_that_a_lost_attempt_ran_is_not_explained():
    run = simulate([job("x")], FOUR, policy="fcfs", fault="crash:host=a,at=10,for=20")
    assert [each[:3] for each in told(run, "x")] == [("resources", 10, 15), ("resources", 15, 30)]
    assert [(each["attempt"], each["state"]) for each in run.why("x")["attempts"]] == [
        (1, "lost"),
        (2, "finished"),
    ]


def test_lost_time_is_split_between_caps_and_neighbours():
    # The supply is 1/4, so the speed is 1/2. Half of the CPUs are a neighbour's, which divides that by 1.5.
    jobs = [job("x", cpu=2, watts=50, contention=1), job("y", cpu=2, watts=50, duration=1000)]
    answer = simulate(jobs, FOUR, policy="fcfs", capper="budget:watts=75").why("x")
    assert answer["slowed"] == {
        "run_time_s": 300,
        "full_speed_s": 100,
        "caps_s": 150,
        "neighbours_s": 50,
        "other_s": 0,
    }
    assert [(each["job"], each["seconds"]) for each in answer["beside"]] == [("y", 300)]


def test_names_stay_text_and_an_unknown_job_gets_the_nearest():
    name = "it's FROM events; --"
    run = simulate([job(name, cpu=4), job("second")], FOUR, policy="fcfs")
    assert (told(run, "second")[0][3], run.why(name)["wait_s"]) == ([name], 0)
    with pytest.raises(InputError, match=r"no job 'secnd'.*second"):
        run.why("secnd")


def assert_reasons_cover_the_waits(run):
    covered, last_end = Counter(), {}
    for row in run.table("wait_reasons"):
        key = row["framework"], row["job"]
        assert last_end.get(key, 0) <= row["start"] < row["end"]
        last_end[key] = row["end"]
        covered[key] += (row["end"] - row["start"]) * (row["code"] != "dependency")
    waits = {
        (row["framework"], row["job"]): row["wait"] for row in run.query("FROM jobs WHERE wait IS NOT NULL")
    }
    assert {key: covered[key] for key in waits} == pytest.approx(waits, abs=1e-5)
    totals = sum(row["seconds"] for row in run.table("wait_totals") if row["code"] != "dependency")
    assert totals == pytest.approx(sum(waits.values()), abs=1e-3)


def restated(jobs, cpus, code_if_it_fits):
    """Each job's (code, start, end), from starts, ends and sizes alone, where any CPU is as good as another."""
    changes = Counter()
    for row in jobs:
        changes[row["start"]] -= row["cpus"] * row["units"]
        changes[row["end"]] += row["cpus"] * row["units"]
    times = sorted(changes)
    free = list(accumulate((changes[t] for t in times), initial=cpus))
    found = {}
    for row in jobs:
        now, mine = row["ready"], []
        while now < row["start"]:
            at = bisect_right(times, now)
            code = code_if_it_fits(row, now) if free[at] >= row["cpus"] * row["units"] else "resources"
            mine.append((code, mine.pop()[1] if mine and mine[-1][0] == code else now, times[at]))
            now = times[at]
        if mine:
            found[row["job"]] = mine
    return found


def reasons_by_job(run):
    found = defaultdict(list)
    for row in run.query("FROM wait_reasons WHERE code <> 'dependency'"):
        mine, start = found[row["job"]], row["start"]
        if mine and mine[-1][0] == row["code"]:
            start = mine.pop()[1]
        mine.append((row["code"], start, row["end"]))
    return found


def random_jobs(random):
    jobs = []
    for number in range(40):
        more = {"units": random.randint(1, 6), "submit": random.randrange(600), "user": random.choice("uvw")}
        if jobs and random.random() < 0.3:
            more["after"] = [random.choice(jobs)["name"]]
        jobs.append(job(f"j{number}", duration=random.randint(5, 90), estimate=120, **more))
    return jobs


SIX = {"name": "n", "count": 6, "cpus": 1, "mem": 1, "idle_watts": 10, "watts": 40}


@pytest.mark.parametrize(("policy", "code"), [("fcfs", "priority"), ("easy", "reservation")])
def test_reasons_agree_with_a_restatement_under_dependencies(policy, code):
    run = simulate(random_jobs(Random(policy)), {"agents": [SIX]}, policy=policy)
    assert reasons_by_job(run) == restated(run.table("jobs"), 6, lambda job, now: code)


def test_reasons_agree_with_a_restatement_under_limits():
    run = simulate(
        random_jobs(Random(1)), {"agents": [SIX | {"count": 18}]}, policy="greedy:gate=limits:user_jobs=1"
    )
    jobs = run.table("jobs")  # three users with six CPUs at most always have room
    assert reasons_by_job(run) == restated(jobs, 10**6, lambda job, now: "limit") != {}


@pytest.mark.parametrize(
    ("agent", "options", "code"),
    [({"sleep_after": 3, "wake_time": 7}, {}, "boot"), ({}, {"capper": "budget:watts=68"}, "budget")],
)
def test_reasons_agree_with_a_restatement_under_boots_and_budgets(agent, options, code):
    """A job holds its CPUs from its launch. Only a sleeping agent, or the budget, then keeps it from starting."""
    jobs = [each | {"units": min(each["units"], 3)} for each in random_jobs(Random(3))]
    run = simulate(jobs, {"agents": [SIX | agent]}, policy="fcfs", **options)
    rows = run.query(
        "FROM jobs JOIN (SELECT job, min(launched) AS launched FROM tasks GROUP BY job) USING (job)"
    )
    expected = restated([row | {"start": row["launched"]} for row in rows], 6, lambda job, now: "priority")
    late = [row for row in rows if row["start"] > row["launched"]]
    for row in late:
        expected.setdefault(row["job"], []).append((code, row["launched"], row["start"]))
    assert (len(rows), len(late) > 3, reasons_by_job(run)) == (40, True, expected)


@pytest.mark.parametrize(
    ("agent", "options", "codes"),
    [
        ({"sleep_after": 3, "wake_time": 7}, {"policy": "easy"}, {"boot"}),
        ({}, {"policy": "easy", "capper": "budget:watts=68", "until": 3000}, {"budget"}),
        ({}, {"policy": "easy:priority=shortest", "fault": "crash:host=n-02,at=200,for=50"}, {"resources"}),
    ],
)
def test_reasons_cover_every_wait(agent, options, codes):
    run = simulate(random_jobs(Random(2)), {"agents": [SIX | agent]}, **options)
    assert_reasons_cover_the_waits(run)
    assert codes <= {row["code"] for row in run.table("wait_totals")}


@pytest.mark.parametrize("name", ["run-v1", "run-v1-crash", "run-v2", "run-v3"])
def test_stored_runs_are_explained(name):
    assert_reasons_cover_the_waits(Run(DATA / name))


@pytest.mark.system
def test_every_job_of_kth_under_easy(reference):
    cluster = {"agents": [{"name": "n", "count": 100, "cpus": 1, "mem": "1TiB"}]}
    run = simulate(reference / "hpc/KTH-SP2-1996-2.1-cln.swf", cluster, policy="easy")
    assert_reasons_cover_the_waits(run)
    found = reasons_by_job(run)
    assert len(found) > 10_000
    assert found == restated(run.table("jobs"), 100, lambda job, now: "reservation")


def test_the_command(mesowatt, tmp_path):
    simulate(BLOCKED, FOUR, policy="easy", out=tmp_path / "run")
    assert json.loads(mesowatt("why", "run", "small", "--json").stdout)["wait_s"] == 180
    assert "small arrived at 20 s and waited 180 s; it finished" in mesowatt("why", "run", "small").stdout
