"""The gate `limits`. Times are worked by hand."""

from random import Random

import pytest

from mesowatt import InputError, Limit, PolicyError, QueuePolicy, register
from mesowatt_core import events
from mesowatt_framework.policies.batch.backfill import Easy
from mesowatt_framework.policies.limits import Limits
from tests.framework.batch.runs import agent, hosts, job, starts, unplaced
from tests.support import only, simulated

QUEUES = ["fcfs", "easy", "greedy", "conservative", "easy+weighted", "easy:priority=fair-share,"]


def limited(policy, limits):
    return f"{policy}{'' if ':' in policy else ':'}gate=limits:{limits}"


@pytest.mark.parametrize("policy", [*QUEUES, "once", "first-fit:refuse=0,"])
def test_a_held_job_blocks_nobody_and_starts_when_its_owner_has_room(policy):
    jobs = [job(name, user=name[0], account="lab") for name in ("a1", "a2", "a3", "b1", "c1")]
    trace = simulated(jobs, [agent("n", 8)], policy=limited(policy, "user_jobs=2,account_cpus=3"))
    launches = {line.job: line.t for line in only(trace, events.TaskLaunched)}
    if policy.startswith("first-fit"):
        assert sorted(launches.values()) == [0, 0, 0, 10, 10]
        return
    assert launches == {"a1": 0, "a2": 0, "b1": 0, "a3": 10, "c1": 10}
    assert [
        (line.name, line.code, line.detail, line.blockers) for line in only(trace, events.JobWaiting)
    ] == [
        ("a3", "limit", "the limit of 2 jobs (user_jobs for user 'a')", ("a1", "a2")),
        ("c1", "limit", "the limit of 3 CPUs (account_cpus for account 'lab')", ("a1", "a2", "b1")),
    ]
    assert [(line.most, line.per) for line in only(trace, events.LimitSet)] == [
        ({"jobs": 2}, "user"),
        ({"cpus": 3}, "account"),
    ]


def test_a_job_that_can_never_meet_a_limit_is_unplaced_at_once():
    jobs = [job("big", 3), job("gpu", gpus=1), job("share", gpus=0.5), job("child", after={"any": ["big"]})]
    trace = simulated(jobs, [agent("n", gpus=1)], policy="fcfs:gate=limits:cpus=2,gpus=0.5")
    assert unplaced(trace) == {
        "big": "it alone would pass the limit of 2 CPUs (cpus)",
        "gpu": "it alone would pass the limit of 0.5 GPUs (gpus)",
    }
    assert {line.job: line.t for line in only(trace, events.TaskLaunched)} == {"share": 0, "child": 0}


@pytest.mark.parametrize("policy", QUEUES)
def test_an_exclusive_agent_counts_whole(policy):
    agents = [agent("n", 4, count=4, exclusive=True)]
    jobs = [job("a", units=5), job("b"), job("never", units=9)]
    trace = simulated(jobs, agents, policy=limited(policy, "cpus=9"))
    assert {line.job: line.t for line in only(trace, events.TaskLaunched)} == {"a": 0, "b": 10}
    assert unplaced(trace)["never"].startswith(
        "wherever it is placed, it alone would pass the limit of 9 CPUs"
    )


@pytest.mark.parametrize("policy", QUEUES)
def test_a_job_is_packed_onto_as_few_nodes_as_its_limit_needs(policy):
    agents = [agent("small", 1, count=3), agent("big", 4)]
    jobs = [job("a", units=3, user="u"), job("b", user="u"), job("c", user="u"), job("other", user="v")]
    spec = limited(policy, "user_nodes=1")
    assert hosts(jobs, agents, spec)["a"] == ["big"] * 3
    assert starts(jobs, agents, spec) == {"a": 0, "b": 0, "other": 0, "c": 10}


def test_when_a_launch_makes_a_gate_hold_the_head_the_next_job_is_head_at_once():
    jobs = [job("a", 2), job("head", 4, user="u"), job("x", 1, user="u"), job("y", 1, duration=50, user="v")]
    assert starts(jobs, [agent("n")], "easy:gate=limits:user_jobs=1") == {"a": 0, "x": 0, "y": 0, "head": 50}


def test_a_policy_can_make_its_own_list():
    @register("by-qos")
    class ByQos(Easy):
        def prepare(self, view):
            view.add_gate(Limits.of([Limit(name="debug", most={"jobs": 1}, qos_names=("debug",))]))
            super().prepare(view)

    jobs = [job("a", qos="debug"), job("b", qos="debug"), job("c")]
    assert starts(jobs, [agent("n")], "by-qos") == {"a": 0, "c": 0, "b": 10}


def test_a_queue_that_ignores_its_placement_cannot_pass_a_limit():
    @register("spread")
    class Spread(QueuePolicy):
        def schedule(self, view):
            for entry in view.queue:
                view.launch(entry, next(host for host in view.pool if not host.jobs))

    with pytest.raises(PolicyError, match="would pass the limit of 1 nodes"):
        starts([job("a"), job("b")], [agent("n", count=2)], "spread:gate=limits:nodes=1")


@pytest.mark.parametrize("limits", ["user_jobs=-1", "cpus=nan", "user_job=2", "mem=lots"])
def test_a_bad_limit_is_refused(limits):
    with pytest.raises(InputError, match=limits.partition("=")[0]):
        starts([job("a")], [agent("n")], limited("easy", limits))


@pytest.mark.parametrize("policy", [*QUEUES, "bin-pack", "easy+random:priority=given,preempt,"])
def test_no_limit_is_ever_passed_and_no_job_is_forgotten(policy):
    agents = [agent("a", 4, count=2), agent("x", 4, exclusive=True), agent("s", 6, cpu_step=2)]
    for seed in range(3):
        random = Random(seed)
        jobs = [
            job(
                f"j{n}",
                duration=random.randint(1, 9),
                submit=random.randint(0, 30),
                units=random.randint(1, 2),
            )
            | {"user": random.choice("uvw"), "priority": random.randint(0, 2)}
            for n in range(70)
        ]
        trace = simulated(jobs, agents, policy=limited(policy, "user_nodes=2,user_cpus=8,jobs=5"))
        user_of, held = {each["name"]: each["user"] for each in jobs}, {}
        for line in trace:
            if isinstance(line, events.TaskEnded):
                del held[line.task]
            elif isinstance(line, events.TaskLaunched):
                held[line.task] = line
                own = [task for task in held.values() if user_of[task.job] == user_of[line.job]]
                assert len({task.host for task in own}) <= 2
                assert sum(task.cpus for task in own) <= 8
                assert len({task.job for task in held.values()}) <= 5
        assert len(only(trace, events.JobEnded)) == len(jobs)


@pytest.mark.parametrize("policy", ["fcfs", "ljf", "easy:priority=given,", "greedy"])
def test_an_owners_long_backlog_starts_in_the_queues_order(policy):
    jobs = [job(f"j{n}", duration=1 + n % 7, priority=n % 5) for n in range(120)]
    keys = {"ljf": lambda n: -(n % 7), "easy:priority=given,": lambda n: -(n % 5)}
    trace = simulated(jobs, [agent("n", 8)], policy=limited(policy, "user_jobs=2"))
    order = sorted(range(120), key=keys.get(policy))
    assert [line.job for line in only(trace, events.TaskLaunched)] == [f"j{n}" for n in order]


def test_as_many_held_jobs_start_as_the_limit_has_room_for():
    jobs = [job(f"j{n}") for n in range(160)]
    found = starts(jobs, [agent("n", 200)], "fcfs:gate=limits:jobs=80")
    assert [found[f"j{n}"] for n in range(160)] == [0] * 80 + [10] * 80


def test_a_short_job_far_down_an_owners_backlog_is_backfilled():
    jobs = [job("first", user="a"), job("other", duration=100, user="b"), job("wide", 2, user="c")]
    jobs += [job(f"j{n}", duration=5 if n == 70 else 500, user="a") for n in range(80)]
    assert starts(jobs, [agent("n", 2)], "easy:gate=limits:user_jobs=1")["j70"] == 10


def test_an_end_costs_no_more_under_a_longer_backlog(monkeypatch):
    asked, holds = [], Limits.holds
    monkeypatch.setattr(Limits, "holds", lambda *given: asked.append(1) or holds(*given))
    simulated([job(f"j{n}") for n in range(300)], [agent("n", 8)], policy="fcfs:gate=limits:jobs=1")
    assert len(asked) < 300 * 120  # to ask all at each start and end would take 300 x 300
