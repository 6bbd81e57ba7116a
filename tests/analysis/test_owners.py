"""Waits with dependencies, deadlines, lost work, and results by owner. All is worked by hand."""

import csv
import io
import json

import pytest

import mesowatt
from mesowatt import simulate
from mesowatt.analysis.exports import export
from mesowatt.analysis.fold.owners import MOST_GROUPS
from tests.analysis.test_fold import agrees_with_the_views
from tests.analysis.traces import columns

CLUSTER = {"agents": [{"name": "a", "cpus": 2, "mem": 100, "watts": 100, "idle_watts": 10}]}


def job(name, **keys):
    return {"name": name, "cpu": 2, "ram": 1, "duration": 100} | keys


def exported(run, name):
    out = io.BytesIO()
    export(run._database, name, out)
    return list(csv.DictReader(out.getvalue().decode().splitlines()))


def test_a_wait_begins_when_the_dependencies_are_met():
    """The child is free at 107, and the other job holds the agent from 100 to 200."""
    jobs = [job("parent"), job("child", after=["parent"], think_time=7), job("other", submit=50)]
    run = mesowatt.simulate(jobs, CLUSTER, policy="fcfs")
    assert columns(run.table("jobs"), "job", "ready", "wait") == [
        ("parent", 0, 0),
        ("child", 107, 93),
        ("other", 50, 50),
    ]
    assert run.summary["mean_wait_s"] == pytest.approx(143 / 3)
    assert run.query("SELECT sum(waiting * seconds) AS s FROM queue") == [{"s": 143}]
    assert {row["job_id"]: row["waiting_time"] for row in exported(run, "batsim")}["child"] == "93.000000"
    agrees_with_the_views(run)


def test_a_job_whose_dependencies_are_not_met_has_no_wait():
    jobs = [job("parent"), job("child", inst=3, after=["parent"]), job("other", submit=50)]
    run = mesowatt.simulate(jobs, CLUSTER, policy="fcfs", until=80)
    assert (run.summary["mean_wait_s"], run.summary["max_wait_s"]) == (15, 30)
    assert [row["wait"] for row in run.table("jobs")] == [0, None, None, None, 30]
    agrees_with_the_views(run)


@pytest.mark.parametrize(("until", "missed"), [(None, 3), (120, 1), (160, 2), (260, 3)])
def test_deadlines_are_missed_by_the_late_the_unplaced_and_the_unfinished(until, missed):
    jobs = [
        job("just", deadline=100),
        job("late", inst=2, deadline=150) if until is None else job("late", deadline=150),
        job("huge", cpu=9, deadline=9999),
        job("free"),
        job("last", deadline=9999 if until is None else 250),
    ]
    run = mesowatt.simulate(jobs, CLUSTER, policy="fcfs", until=until)
    assert run.summary["deadlines_missed"] == missed
    agrees_with_the_views(run)


def preempted(trace, **agent):
    """`low` has done 50 s of its 100, and keeps 40, when `high` takes the agent for 20 s."""
    trace.agent("a", watts=100, idle_watts=10, **agent)
    trace.power("a", (0, 10), (0, 60), (50, 110), (70, 60), (130, 10))
    trace.submit("low", cpus=2, duration=100, checkpoint=20, user="ann", qos="low")
    trace.task("low", "a", 0, 50, "killed", cpus=2, duration=100)
    ended = {"state": "preempted", "reason": "", "by": "high", "work": 50, "kept": 40, "done": 0.4}
    ended["kept_at"] = 40
    trace.add("attempt_ended", 50, framework="f", job="low", **ended)
    trace.job("high", "a", 50, 70, submit=50, cpus=4, duration=20, entry={"user": "bob"})
    trace.task("low", "a", 70, 130, cpus=2, duration=60, attempt=2)
    trace.add("job_ended", 130, framework="f", job="low", state="finished", attempt=2)
    return trace.run()


@pytest.mark.parametrize("power", ["modelled", "measured"])
def test_a_victim_loses_the_work_since_its_checkpoint_and_its_slowdown_is_of_the_whole_job(trace, power):
    run = preempted(trace, power=power)
    summary = run.summary
    assert summary["lost_work"]["preempted"] == {"attempts": 1, "cpu_seconds": 20, "energy_j": 500}
    assert (summary["preemptions"], summary["lost_cpu_seconds"], summary["lost_energy_j"]) == (1, 20, 500)
    ann = summary["by_user"]["groups"]["ann"]
    assert (ann["mean_wait_s"], ann["mean_bounded_slowdown"], ann["preemptions"]) == (20, 1.3, 1)
    assert ann["cpu_share"] == pytest.approx(220 / 300)
    assert summary["fairness"] == pytest.approx(2.3**2 / (2 * (1.3**2 + 1)))
    assert (list(summary["by_qos"]["groups"]), summary["by_account"]) == (["low", ""], None)
    assert columns(exported(run, "tasks"), "state", "user") == [
        ("preempted", "ann"),
        ("finished", "bob"),
        ("finished", "ann"),
    ]
    assert columns(run.table("by_user"), "user", "energy_j") == [("ann", 5500), ("bob", 2000)]
    agrees_with_the_views(run)


def test_on_an_agent_with_a_curve_only_the_view_has_the_lost_energy(trace):
    run = preempted(trace, power_curve=[10, 60, 110])
    assert (run.summary["lost_energy_j"], run.table("lost_work")[0]["energy_j"]) == (None, 500)


def test_a_throttled_attempt_loses_only_what_it_drew():
    jobs = [job("j", watts=80)]
    run = mesowatt.simulate(jobs, CLUSTER, capper="budget:watts=50", fault="crash:host=a,at=30,for=10")
    assert run.summary["lost_work"]["lost"] == {"attempts": 1, "cpu_seconds": 60, "energy_j": 30 * 40}


def test_the_error_by_group_weighs_each_groups_mean_by_its_jobs(trace):
    """Ann's two errors cancel. Bob's jobs are 5 s early on average, of 60 s recorded in all."""
    trace.agent("a", cpus=9)
    for name, user, wait, recorded in [("a", "ann", 0, 10), ("b", "ann", 20, 10), ("c", "bob", 10, 20),
                                       ("d", "bob", 20, 20), ("e", "bob", 99, None)]:  # fmt: skip
        trace.job(name, "a", wait, 100, entry={"user": user, "recorded_wait": recorded})
    run = trace.run()
    users = run.summary["by_user"]
    assert users["wait_error"] == pytest.approx(10 / 60)
    assert columns(users["groups"].values(), "recorded_mean_wait_s", "wait_error_s") == [(10, 0), (20, -5)]
    agrees_with_the_views(run)


def test_a_thousand_users_do_not_swamp_the_summary():
    jobs = [job(f"j{n}", user=f"u{n}", duration=n + 1) for n in range(1000)]
    summary = mesowatt.simulate(jobs, CLUSTER, policy="fcfs", trace="none").summary
    users = summary["by_user"]
    assert list(users["groups"]) == [f"u{999 - n}" for n in range(MOST_GROUPS)]
    assert (users["count"], users["others"]["jobs"]) == (1000, 1000 - MOST_GROUPS)
    assert len(json.dumps(summary)) < 25_000


@pytest.mark.parametrize(
    ("phases", "watts", "cpu_seconds", "joules"),
    [
        # Stopped at 16, with a checkpoint at 10: it loses 6 s of the second phase.
        ([{"duration": 10, "watts": 10}, {"duration": 20, "watts": 100}], 100, 6, 600),
        # The second phase goes at half speed, so by 16 it has done 13 s of work. It still loses 6 s.
        ([{"duration": 10, "watts": 10}, {"duration": 20, "watts": 100}], 50, 6, 300),
        # Here the first does, and ends at 8. So the checkpoint is at 14.
        ([{"duration": 4, "watts": 100}, {"duration": 20, "watts": 10}], 50, 2, 20),
    ],
)
@pytest.mark.parametrize("units", [1, 2])
def test_a_victim_loses_what_it_spent_after_its_checkpoint(
    tmp_path, phases, watts, cpu_seconds, joules, units
):
    each = {"cpu": 1, "ram": 1, "units": units}
    jobs = [each | {"name": "x", "phases": phases, "checkpoint": 10, "exponent": 1}]
    jobs += [each | {"name": "urgent", "submit": 16, "duration": 5, "watts": 1, "priority": 1}]
    agents = [{"name": "n", "count": units, "cpus": 1, "mem": 1, "watts": watts}]
    (tmp_path / "jobs.json").write_text(json.dumps(jobs))
    (tmp_path / "cluster.json").write_text(json.dumps({"agents": agents}))
    run = simulate(
        tmp_path / "jobs.json",
        tmp_path / "cluster.json",
        policy="fcfs:priority=given,preempt",
        out=tmp_path / "run",
    )
    [row] = run.table("lost_work")
    expected = pytest.approx((cpu_seconds * units, joules * units))
    assert (run.summary["lost_cpu_seconds"], run.summary["lost_energy_j"]) == expected
    assert (row["cpu_seconds"], row["energy_j"]) == expected
