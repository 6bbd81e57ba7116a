"""The option `preempt`, the priorities that go with it, and exact estimates. Times are worked by hand."""

import json
from random import Random

import pytest

import mesowatt
from mesowatt import InputError, Placement, QueuePolicy, register
from mesowatt_core import events
from mesowatt_core.messages.common import State
from mesowatt_core.messages.scheduler import JobUpdate, Kill
from mesowatt_framework.api.registry import build_policy
from mesowatt_framework.policies.priorities import FairShare
from tests.framework import bench
from tests.framework.batch.runs import agent, job, starts
from tests.support import only, simulated, spans

ONE = [agent("n")]
QUEUES = ["fcfs", "easy", "greedy", "conservative", "easy+best-fit", "in-order"]


@pytest.fixture(autouse=True)
def _users_queue():
    @register("in-order")
    class InOrder(QueuePolicy):
        def schedule(self, view):
            for entry in view.queue:
                while entry.pending and (slots := self.placement.place(entry.job, view)):
                    view.launch(entry, slots)
                if entry.pending:
                    return


def low(name, cpus=1, **more):
    return job(name, cpus, **{"duration": 100} | more)


def high(cpus=1, name="high", **more):
    return job(name, cpus, **{"priority": 5, "submit": 20} | more)


def outcome(jobs, agents, queue="easy", **options):
    """The victims, and the last start of each job."""
    trace = simulated(
        jobs, agents, policy=queue if ":" in queue else f"{queue}:priority=given,preempt", **options
    )
    victims = sorted(line.job for line in only(trace, events.AttemptEnded) if line.state == "preempted")
    return victims, {name: span[1] for name, span in spans(trace).items()}


@pytest.mark.parametrize("queue", QUEUES)
class TestEveryQueue:
    def test_the_fewest_victims_go_and_come_back(self, queue):
        jobs = [low("a"), low("b"), low("c", 2), high(2)]
        assert outcome(jobs, ONE, queue) == (["c"], {"a": 0, "b": 0, "high": 20, "c": 30})

    def test_the_lowest_priority_goes_first_and_then_the_least_lost_work(self, queue):
        jobs = [low("middle", 2, priority=1), low("old"), low("new", submit=5), high()]
        assert outcome(jobs, ONE, queue)[0] == ["new"]
        assert outcome([*jobs[:3], high(2)], ONE, queue)[0] == ["new", "old"]

    def test_nobody_goes_if_the_job_would_still_not_fit(self, queue):
        jobs = [low("equal", 2, priority=5, duration=50), low("a", 2), high(4)]
        victims, began = outcome(jobs, ONE, queue)
        assert (victims, began["high"], began["a"]) == (["a"], 50, 60)

    def test_the_free_part_of_the_room_is_kept(self, queue):
        jobs = [low("a", 2), high(4), low("later", 2, submit=20)]
        assert outcome(jobs, ONE, queue) == (["a"], {"high": 20, "a": 30, "later": 30})

    def test_victims_are_where_the_job_can_run(self, queue):
        agents = [agent("cpu", 2), agent("gpu", 3, gpus=1)]
        jobs = [low("a", 2), low("holder", gpus=0.75), low("beside", 2, submit=5), high(gpus=0.5)]
        assert outcome(jobs, agents, queue)[0] == ["holder"]

    def test_a_wide_job_and_several_jobs_take_only_what_they_need(self, queue):
        jobs = [low("wide", units=3), *(low(name) for name in "abc")]
        for urgent in (high(units=4), high(inst=4)):
            victims, began = outcome([*jobs, urgent], [agent("n", 1, count=6)], queue)
            assert len(victims) in ((2,) if "units" in urgent else (2, 4))
            assert {start for name, start in began.items() if name.startswith("high")} == {20}

    def test_a_group_goes_whole_and_only_if_all_of_it_is_lower(self, queue):
        group = [low("g1", 2, group="g"), low("g2", 2, group="g")]
        assert outcome([*group, high()], ONE, queue) == (["g1", "g2"], {"high": 20, "g1": 30, "g2": 30})
        assert outcome([group[0], group[1] | {"priority": 9}, high()], ONE, queue)[0] == []

    def test_a_group_can_pre_empt(self, queue):
        jobs = [low("a", 2), low("b", 2), high(1, "h1", group="g"), high(2, "h2", group="g")]
        victims, began = outcome(jobs, ONE, queue)
        assert (victims, began["h1"], began["h2"]) == (["a", "b"], 20, 20)

    def test_fair_share_does_not_make_two_jobs_take_turns(self, queue):
        jobs = [low("a", 4, user="ann"), low("b", 4, user="bob", submit=10)]
        jobs += [job(f"tick{n}", 0.5, 1, submit=n, host="other") for n in range(15, 200, 10)]
        victims, began = outcome(
            jobs, [agent("n"), agent("other", 1)], f"{queue}:priority=fair-share,preempt"
        )
        assert (victims, began["b"], began["a"]) == (["a"], 10, 110)


def test_a_head_in_each_partition_pre_empts_there():
    agents = [agent(name, 1, partitions=[name]) for name in "pq"]
    jobs = [low("a", partition="p", priority=9), low("b", partition="q")]
    jobs += [high(name="stuck", partition="p", priority=7), high(partition="q")]
    for queue in ("fcfs", "easy", "conservative"):
        assert outcome(jobs, agents, queue)[0] == ["b"]


def test_under_easy_a_later_job_pre_empts_only_if_it_would_be_over_before_the_head_starts():
    jobs = [low("top", 2, priority=9), low("a", 2), high(4, "head", priority=7)]
    assert outcome([*jobs, high(2)], ONE)[1]["high"] == 20
    assert outcome([*jobs, high(2, duration=81)], ONE)[1]["high"] == 110


def test_once_keeps_the_job_that_waits_for_its_victims():
    assert outcome([low("a", 4), high()], ONE, "once") == (["a"], {"a": 0, "high": 20})


def test_a_placement_that_turns_agents_down_is_heeded():
    @register("picky")
    class Picky(Placement):
        def rank(self, job, view):
            return [host for host in view.pool if not job.priority or host.name == "b"]

    jobs = [low("on-a", submit=1), low("on-b", host="b"), high()]
    assert outcome(jobs, [agent("a", 1), agent("b", 1)], "fcfs+picky")[0] == ["on-b"]


def test_it_works_in_a_subview_and_under_a_budget():
    jobs = [low("a", 4), high(4)]
    elastic = {"burst_after": 1000, "types": [{"name": "t", "cores": 4, "mem": 1024, "on_demand": 1}]}
    expected = (["a"], {"high": 20, "a": 30})
    assert (
        outcome(jobs, {"agents": ONE, "elastic": elastic}, "cheapest:queue=easy:priority=given,preempt")
        == expected
    )
    victims, began = outcome(jobs, [agent("n", watts=100, idle_watts=20)], capper="budget:watts=60")
    assert (victims, began["high"]) == (["a"], 20)


def test_no_more_victims_are_taken_while_one_is_dying():
    jobs = [bench.job("a"), bench.job("b"), bench.job("high", priority=1, submit=5), bench.job("c", submit=6)]
    master = bench.Bench(*jobs, policy=build_policy("greedy:priority=given,preempt"))
    master.subscribe(master.offers(a=2))
    master.launches()
    master.wait(10)
    [kill] = master.take(Kill)
    master.send(bench.update(kill.job, State.PREEMPTED), master.offers(a=1))
    assert (master.launches(), master.take(Kill)) == ([("high", 1)], [])


@pytest.mark.parametrize("other", ["first-fit", "easy"])
@pytest.mark.parametrize("idle", [0, 1])
def test_beside_a_hungry_framework_the_room_goes_to_the_job_that_it_was_made_for(tmp_path, other, idle):
    ours = [low("a", 2), low("b", 2 - idle, submit=1), high(2)]
    (tmp_path / "ours.json").write_text(json.dumps(ours))
    (tmp_path / "theirs.json").write_text(json.dumps([low("theirs", 2, submit=5)]))
    (tmp_path / "both.toml").write_text(
        '[[frameworks]]\nname = "ours"\nworkload = "ours.json"\npolicy = "fcfs:priority=given,preempt"\n'
        f'[[frameworks]]\nname = "theirs"\nworkload = "theirs.json"\npolicy = "{other}"\n'
    )
    trace = simulated(tmp_path / "both.toml", ONE)
    assert [line.job for line in only(trace, events.AttemptEnded)] == ["b"]
    assert spans(trace)["high"][1] == 20
    assert len(only(trace, events.JobEnded)) == 4


@pytest.mark.parametrize("queue", [*QUEUES, "conservative+random"])
def test_only_lower_jobs_are_stopped_and_each_for_a_job_that_starts_at_once(queue):
    agents = [agent("a", 4, gpus=2), agent("b", 3, gpus=1), agent("c", 2, exclusive=True)]
    for seed in range(3):
        random = Random(seed)
        jobs = [
            job(f"j{n}", random.randint(1, 2), random.randint(1, 20), submit=random.randint(0, 90))
            | {
                "units": random.randint(1, 3),
                "gpus": random.choice([0, 0.5, 1]),
                "priority": random.randint(0, 3),
            }
            | ({"checkpoint": 2} if n % 2 else {})
            for n in range(30)
        ]
        trace = simulated(jobs, agents, policy=f"{queue}:priority=given,preempt")
        priority = {each["name"]: each["priority"] for each in jobs}
        launches = {(line.job, line.t) for line in only(trace, events.TaskLaunched)}
        stopped = only(trace, events.AttemptEnded)
        assert stopped
        assert all(
            priority[line.job] < priority[line.by] and (line.by, line.t) in launches for line in stopped
        )
        assert len(only(trace, events.JobEnded)) == len(jobs)


@pytest.mark.system
def test_it_works_live(tmp_path):
    (tmp_path / "jobs.json").write_text(
        json.dumps([low("a"), low("b"), low("c", 2), high(2), low("d", submit=20)])
    )
    (tmp_path / "cluster.json").write_text(json.dumps({"agents": ONE}))
    policy = "conservative:priority=given,preempt"
    run = mesowatt.run(
        tmp_path / "jobs.json", tmp_path / "cluster.json", policy=policy, speed=50, out=tmp_path / "run"
    )
    assert (run.summary["preemptions"], run.summary["jobs"]["finished"]) == (1, 5)


# Priorities


def order(jobs, policy, **options):
    began = starts(jobs, [agent("n", 1)], policy, **options)
    return sorted(began, key=began.get)


def test_given_and_deadline():
    jobs = [job("none"), job("late", priority=2, deadline=90), job("soon", priority=-1, deadline=50)]
    assert order(jobs, "fcfs:priority=given") == ["late", "none", "soon"]
    assert order(jobs, "fcfs:priority=deadline") == ["soon", "late", "none"]


@pytest.mark.parametrize("queue", QUEUES)
def test_fair_share_goes_by_account_then_user_and_by_shares(queue):
    jobs = [
        job(f"{user}{n}", user=user, account="y" if user == "c" else "x") for user in "abc" for n in (1, 2, 3)
    ]
    spec = f"{queue}:priority=fair-share:half_life=0"
    assert " ".join(order(jobs, spec)) == "a1 c1 b1 c2 a2 c3 b2 a3 b3"
    assert " ".join(order(jobs, f"{spec},by=user")) == "a1 b1 c1 a2 b2 c2 a3 b3 c3"
    assert " ".join(order(jobs, f"{spec},by=user,shares=c:3,b:0.5")) == "a1 b1 c1 c2 c3 a2 a3 b2 b3"


def test_usage_decays():
    """At 130 s with a half-life of 10 s, ann's 100 s are worth 1.8 and bob's 10 s are worth 1.8 × 2."""
    jobs = [job("a0", duration=100, user="a"), job("b0", user="b", submit=110)]
    jobs += [job("b1", user="b", submit=130), job("a1", user="a", submit=130)]
    assert order(jobs, "fcfs:priority=fair-share")[2:] == ["b1", "a1"]
    assert order(jobs, "fcfs:priority=fair-share:half_life=10")[2:] == ["a1", "b1"]


def test_running_jobs_count_and_so_does_the_past_of_a_new_process():
    jobs = [low("a0", user="a"), job("b0", user="b", duration=5), job("a1", user="a"), job("b1", user="b")]
    jobs = [jobs[0], jobs[1] | {"submit": 5}, *(each | {"submit": 6} for each in jobs[2:])]
    assert starts(jobs, [agent("n", 2)], "fcfs:priority=fair-share")["b1"] == 10

    jobs = [bench.job(name, 2, user=name[0]) for name in ("a0", "b0", "a1", "b1")]
    master = bench.Bench(*jobs, policy=build_policy("fcfs:priority=fair-share"))
    master.now_us = 100_000_000
    past = [("a0", 0, 60_000_000), ("b0", 60_000_000, 100_000_000)]
    ended = [JobUpdate(name, 1, State.FINISHED, launched_us=start, ended_us=end) for name, start, end in past]
    master.subscribe(master.offers(a=2), jobs=ended)
    assert master.launches() == [("b1", 1)]


@pytest.mark.parametrize("queue", ["easy", "greedy", "conservative:depth=2,"])
def test_the_indexes_of_cohorts_give_what_sorting_every_job_does(queue):
    @register("plain-share")
    class PlainShare(mesowatt.Priority):
        def prepare(self, view):
            self.inner = FairShare()
            self.inner.prepare(view)

        def key(self, job, view):
            return self.inner.key(job, view)

        def refresh_at(self, view):
            return self.inner.refresh_at(view)

    random = Random(queue)
    jobs = [
        job(f"j{n}", random.randint(1, 4), random.randint(1, 9), submit=n // 8, user=random.choice("aaabc"))
        for n in range(130)
    ]
    spec = f"{queue if ':' in queue else queue + ':'}gate=limits:user_jobs=2,priority="
    agents = [agent("n", count=2)]
    assert starts(jobs, agents, f"{spec}fair-share") == starts(jobs, agents, f"{spec}plain-share")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("priority=fair-share:shares=ann", "give each name once, with a number above 0"),
        ("priority=fair-share:shares=anne:2", "did you mean 'ann'"),
        ("priority=fair-share:half_life=-1", "half_life must be"),
        ("priority=fair-share:by=group", "by=group"),
        ("preempt=sometimes", "preempt=sometimes"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        starts([job("a", user="ann")], ONE, f"easy:{options}")


# Estimates and reasons


@pytest.mark.parametrize("queue", ["easy", "conservative"])
def test_exact_estimates_let_a_job_into_a_gap_that_its_limit_would_not(queue):
    jobs = [job("a", 3), job("head", 4), job("short", estimate=99)]
    assert starts(jobs, ONE, queue)["short"] == 20
    assert starts(jobs, ONE, queue, exact_estimates=True)["short"] == 0


def test_exact_estimates_are_refused_where_variation_would_make_them_wrong():
    with pytest.raises(InputError, match="--exact-estimates cannot go with --variation"):
        starts([job("a")], ONE, "easy", exact_estimates=True, variation=0.1)


@pytest.mark.parametrize("queue", ["easy", "conservative", "conservative:depth=1,"])
def test_a_resumed_job_is_planned_with_what_it_has_left(queue):
    """At 90 s `a` has 10 s left, which fit between the end of `high` at 95 s and the head's start at 110 s."""
    jobs = [low("a", 2, checkpoint=0), low("top", 2, priority=9, duration=110)]
    jobs += [high(2, submit=90, duration=5), high(4, "head", submit=91)]
    spec = f"{queue if ':' in queue else queue + ':'}priority=given,preempt"
    assert outcome(jobs, ONE, spec) == (["a"], {"top": 0, "high": 90, "a": 95, "head": 110})


@pytest.mark.parametrize(("queue", "behind"), [("fcfs", "priority"), ("easy", "reservation")])
def test_the_trace_tells_of_each_head_and_of_one_that_is_overtaken(queue, behind):
    jobs = [job("a", 4), job("b", 4), high(4, submit=5)]
    trace = simulated(jobs, ONE, policy=f"{queue}:priority=given")
    assert sorted(
        (line.at, line.name, line.code, line.behind) for line in only(trace, events.JobWaiting)
    ) == [
        (0, "b", "resources", behind),
        (5, "b", "", ""),
        (5, "high", "resources", behind),
        (10, "b", "resources", behind),
    ]


def test_a_long_queue_of_wide_jobs_survives_being_numbered_afresh():
    """Jobs that start or are held outside a search must leave the index of wide jobs too."""
    random = Random(0)
    jobs = [
        job(f"j{n}", random.randint(1, 3), random.randint(5, 50), units=2, submit=n // 4)
        | {"ram": random.randint(1, 9), "priority": random.randrange(3)}
        for n in range(160)
    ]
    assert len(outcome(jobs, [agent("n", 8, count=2)], "greedy")[1]) == len(jobs)
