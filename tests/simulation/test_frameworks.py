"""Several frameworks in one run."""

import json
from collections import Counter
from random import Random

import pytest

from mesowatt import InputError
from mesowatt_core import events
from mesowatt_framework.policies.batch.backfill import Easy
from tests.support import only, simulated


@pytest.fixture
def frameworks(tmp_path):
    def write(**given):
        text = ""
        for name, (jobs, settings) in given.items():
            (tmp_path / f"{name}.json").write_text(json.dumps([{"name": "j", "duration": 100} | jobs]))
            text += f'[[frameworks]]\nname = "{name}"\nworkload = "{name}.json"\n{settings}\n'
        (tmp_path / "all.toml").write_text(text)
        return tmp_path / "all.toml"

    return write


def launched_at(trace, t):
    return Counter(line.framework for line in only(trace, events.TaskLaunched) if line.t == t)


def test_the_example_of_the_drf_paper(frameworks):
    both = frameworks(A=({"cpu": 1, "ram": 4, "inst": 9}, ""), B=({"cpu": 3, "ram": 1, "inst": 9}, ""))
    trace = simulated(both, [{"name": "a", "cpus": 9, "mem": 18}], policy="first-fit:refuse=0")
    assert launched_at(trace, 0) == {"A": 3, "B": 2}


def test_weights_divide_the_cluster_for_as_long_as_both_have_work(frameworks):
    jobs = {"cpu": 1, "ram": 1, "inst": 30}
    both = frameworks(light=(jobs, 'policy = "fcfs"'), heavy=(jobs, "weight = 2"))
    trace = simulated(both, [{"name": "a", "count": 6, "cpus": 1, "mem": 1}])
    assert launched_at(trace, 0) == launched_at(trace, 300) == {"light": 2, "heavy": 4}
    assert trace[-1].t == 1000  # 60 jobs on 6 agents, with no gaps


@pytest.mark.parametrize("policy", ["first-fit", "bin-pack", "fcfs", "easy"])
def test_an_agent_declined_long_ago_is_offered_to_a_job_that_arrived_while_it_was_full(frameworks, policy):
    """`a` is offered the agent at 0, and declines it for want of a job. `c` keeps the cluster shared."""
    submits = {"a": 50, "b": 10, "c": 1000}
    three = frameworks(**{name: ({"cpu": 1, "ram": 1, "submit": at}, "") for name, at in submits.items()})
    trace = simulated(three, [{"name": "h", "cpus": 1, "mem": 1}], policy=policy)
    starts = [(line.framework, line.t) for line in only(trace, events.TaskLaunched)]
    assert starts == [("b", 10), ("a", 110), ("c", 1000)]


@pytest.mark.parametrize("policy", ["bin-pack:refuse=0", "greedy"])
def test_no_job_waits_beside_an_agent_with_room(frameworks, policy):
    for seed in range(60):
        pick = Random(seed).choice
        jobs = {
            name: {"cpu": pick([1, 2]), "ram": 0, "inst": pick([1, 3]), "submit": pick([0, 10, 50, 120, 900])}
            for name in "abcd"
        }
        agents = [{"name": "h", "count": pick([1, 2]), "cpus": 2, "mem": 0}]
        trace = simulated(
            frameworks(**{name: (job, "") for name, job in jobs.items()}), agents, policy=policy
        )
        tasks = only(trace, events.TaskLaunched)
        assert len(tasks) == sum(job["inst"] for job in jobs.values())
        for t in {line.t for line in trace}:
            free = Counter({line.host: 2 for line in only(trace, events.AgentRegistered)})
            for task in tasks:
                free[task.host] -= task.cpus * (task.t <= t < task.t + 100)
            waiting = [task.cpus for task in tasks if task.submit <= t < task.t]
            assert max(free.values()) < min(waiting, default=3), f"seed {seed}, second {t}"


def test_two_frameworks_of_wide_jobs_do_not_deadlock(frameworks):
    jobs = {"cpu": 1, "ram": 1, "units": 2, "inst": 2}
    trace = simulated(
        frameworks(a=(jobs, ""), b=(jobs, "")),
        [{"name": "h", "count": 2, "cpus": 1, "mem": 1}],
        policy="easy",
    )
    assert [line.framework for line in only(trace, events.JobEnded)] == ["a", "b", "a", "b"]


def test_offers_that_nobody_can_use_do_not_bounce(frameworks):
    jobs = {"cpu": 2, "ram": 1, "inst": 2, "duration": 1e6}
    trace = simulated(frameworks(a=(jobs, ""), b=(jobs, "")), [{"name": "h", "cpus": 3, "mem": 9}])
    assert trace[-1].t == 4e6
    assert len(only(trace, events.OffersMade)) < 30


@pytest.mark.parametrize(
    ("settings", "cause"),
    [("wieght = 2", "framework 1: unknown key 'wieght'; did you mean 'weight'"), ("weight = 0", "weight")],
)
def test_a_bad_entry_is_refused(frameworks, settings, cause):
    with pytest.raises(InputError, match=cause):
        simulated(frameworks(a=({"cpu": 1, "ram": 1}, settings)), [{"name": "h", "cpus": 1, "mem": 1}])


def test_a_turn_shows_every_agent_on_offer_as_grown_in_the_clusters_order(frameworks, monkeypatch):
    """One framework's jobs fill whole agents, which so leave the other's turns and come back."""
    schedule, seen = Easy.schedule, []

    def watched(policy, view):
        if view.grown and view.now_us < 900e6:  # then `c` is alone, and takes no turns
            assert list(view.grown) == [host for host in view.pool if host.offers]
            seen.append(len(view.grown))
        schedule(policy, view)

    monkeypatch.setattr(Easy, "schedule", watched)
    full = {"cpu": 1, "ram": 1, "units": 2, "inst": 4}
    three = frameworks(
        a=(full, ""), b=(full | {"units": 3, "duration": 70}, ""), c=(full | {"submit": 900}, "")
    )
    simulated(three, [{"name": "h", "count": 6, "cpus": 1, "mem": 1}], policy="easy")
    assert min(seen) < seen[0] == seen[-1] == 6  # some did leave, and came back


def test_contention_goes_by_the_kind_of_another_frameworks_job(frameworks):
    """Half speed from 10 to 110, beside a job that holds half of the CPUs."""
    light = {"cpu": 1, "ram": 1}
    both = frameworks(
        A=(light | {"contention": {"loud": 2}}, ""), B=(light | {"kind": "loud", "submit": 10}, "")
    )
    trace = simulated(both, [{"name": "a", "cpus": 2, "mem": 2}])
    assert [(line.framework, line.t) for line in only(trace, events.JobEnded)] == [("B", 110), ("A", 150)]
