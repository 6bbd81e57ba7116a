"""Whole runs on four nodes of 4 CPUs. Times are worked by hand."""

import pytest

from mesowatt import Gate, InputError, Multifactor, Slurm, register
from mesowatt_core import events
from tests.support import experiment_of, only, simulated, spans

NODES = "NodeName=n[1-4] CPUs=4 RealMemory=400\nSelectType=select/cons_tres\n"
MAIN = "PartitionName=main Nodes=ALL Default=YES\n"
TIERS = "PartitionName=low Nodes=ALL Default=YES\nPartitionName=high Nodes=ALL PriorityTier=2\n"
PREEMPTING = TIERS + "PreemptType=preempt/partition_prio\nPreemptMode=REQUEUE\n"
LIMITED = MAIN + "AccountingStorageEnforce=limits\n"


def job(name, nodes=1, duration=100, **more):
    return {
        "name": name,
        "units": nodes,
        "one_unit_per_host": True,
        "cpu": 4,
        "ram": 1,
        "duration": duration,
    } | more


@pytest.fixture
def site(tmp_path):
    def arguments(conf=MAIN, policy="slurm", options="", accounts="", qos="", **settings):
        (tmp_path / "slurm.conf").write_text(NODES + conf)
        for name, text in {"accounts": accounts, "qos": qos}.items():
            if text:
                (tmp_path / name).write_text(text)
                options += f",{name}={tmp_path / name}"
        changes = [f"slurm.{key.replace('__', '.')}={value}" for key, value in settings.items()]
        return {"cluster": tmp_path / "slurm.conf", "policy": f"{policy}:{options}", "set": changes}

    return arguments


@pytest.fixture
def starts(site):
    def run(jobs, *arguments, **keywords):
        run.trace = simulated(jobs, **site(*arguments, **keywords))
        return {name: start for name, (_, start, _) in spans(run.trace).items()}

    return run


def hosts(trace, name):
    return [line.host for line in only(trace, events.TaskLaunched) if line.job == name]


def stopped(trace):
    return {line.job: (line.t, line.state) for line in only(trace, events.AttemptEnded)}


BEHIND = [
    job("first", 3, 1000),
    job("wide", 4),
    job("short", submit=10),
    job("long", duration=2000, submit=10),
]


@pytest.mark.parametrize(
    ("settings", "short", "long"),
    [
        ({}, 30, 1102),
        ({"bf_interval": 45}, 45, 1102),
        ({"SchedulerType": "sched/builtin"}, 1102, 1102),
        ({"bf_max_job_test": 1}, 1102, 1102),
        ({"bf_max_job_user": 1}, 1102, 1102),
        ({"bf_window": 10}, 30, 150),  # the wide job's start is out of sight, so it reserves nothing
        ({"bf_resolution": 3600}, 1102, 1102),  # its reservation is rounded down to now
        ({"bf_min_age_reserve": 500}, 10, 111),
    ],
)
def test_backfill_keeps_to_its_interval_depth_window_and_resolution(starts, settings, short, long):
    found = starts(BEHIND, **settings)
    assert (found["short"], found["long"]) == (short, long)


def test_every_waiting_job_has_a_reservation(starts):
    jobs = [job("a", 3, 600), job("b", 2, 600), job("c", 4, 600), job("late", duration=1500)]
    assert starts(jobs) == {"a": 0, "b": 601, "c": 1202, "late": 1803}
    assert starts([*jobs[:2], jobs[3]])["late"] == 0  # only c was in its way


def test_a_reservation_takes_whole_nodes(starts):
    jobs = [job("all", 4, 600, cpu=2), job("head", 4, 600, cpu=3), job("small", duration=900, cpu=1)]
    assert starts(jobs)["small"] == 601  # though one CPU of each node is to spare throughout


def test_the_hand_over_withholds_only_what_the_job_had(starts):
    jobs = [
        job("stays", 4, 500, cpu=1),
        job("goes", 4, cpu=2),
        job("fits", cpu=1, submit=101),
        job("next", cpu=3, submit=102),
    ]
    assert starts(jobs, options="handover=20", batch_sched_delay=0) == {
        "stays": 0,
        "goes": 0,
        "fits": 101,
        "next": 120,
    }


def test_arrivals_wait_for_the_batch_delay(starts):
    assert starts([job("a"), job("b", submit=1), job("c", submit=9)]) == {"a": 0, "b": 3, "c": 9}


def test_the_main_scheduler_goes_past_its_depth_only_at_its_interval(starts):
    found = starts([job("a", inst=3)], SchedulerType="builtin", default_queue_depth=2)
    assert sorted(found.values()) == [0, 0, 60]


def test_a_head_holds_up_only_its_own_partition_and_says_so(starts):
    conf = "PartitionName=a Nodes=n[1-2] Default=YES\nPartitionName=b Nodes=n[3-4]\nSchedulerType=sched/builtin\n"
    jobs = [job("one"), job("two", 2), job("three"), job("other", partition="b"), job("misfit", 3)]
    assert starts(jobs, conf) == {"one": 0, "two": 101, "three": 202, "other": 0}
    waiting = [(line.name, line.at, line.code, line.behind) for line in only(starts.trace, events.JobWaiting)]
    assert waiting == [("two", 0, "resources", "priority"), ("three", 101, "resources", "priority")]
    assert "partition a cannot take it" in only(starts.trace, events.JobsUnplaced)[0].reason


def test_a_job_with_two_partitions_starts_in_either_and_spans_none(starts):
    conf = "PartitionName=a Nodes=n[1-2]\nPartitionName=b Nodes=n[3-4]\n"
    starts([job("one", partition="a"), job("either", 2, partition=["a", "b"])], conf)
    assert hosts(starts.trace, "either") == ["n3", "n4"]


def test_a_higher_tier_goes_first_whatever_its_priority(starts):
    jobs = [job("full", 4), job("old", 4, qos="top", submit=4), job("new", 4, partition="high", submit=5)]
    assert starts(jobs, TIERS, qos__top__Priority=9, PriorityWeightQOS=99) == {
        "full": 0,
        "new": 101,
        "old": 202,
    }


SHARED_OUT = [
    job("past", 4, 400, account="a"),
    job("own", 4, account="a", submit=1),
    job("other", 4, account="b", submit=2),
]


def test_usage_lowers_an_account_under_slurm_and_under_any_queue(starts):
    assert starts(SHARED_OUT)["own"] == 401
    assert starts(SHARED_OUT, PriorityWeightFairshare=100)["other"] == 401
    assert starts(SHARED_OUT, PriorityWeightFairshare=100, PriorityCalcPeriod=10)["own"] == 401  # no tick yet
    assert (
        starts(SHARED_OUT, policy="fcfs", options="priority=multifactor", PriorityWeightFairshare=100)[
            "other"
        ]
        == 400
    )


def test_a_tick_alone_starts_a_job_that_comes_to_the_front(starts):
    jobs = [
        job("past", 3, 9000, account="a"),
        job("own", 4, account="a"),
        job("other", account="b", submit=2),
    ]
    assert starts(jobs, PriorityWeightFairshare=100, SchedulerType="builtin")["other"] == 300


def test_doubling_a_share_changes_who_goes_first(starts):
    jobs = [job("a", 3, 400, account="a"), job("b", 1, 400, account="b")]
    jobs += [job(f"{name}2", 4, account=name, submit=5) for name in "ab"]
    assert starts(jobs, PriorityWeightFairshare=100, account__a__Fairshare=2)["b2"] == 401
    assert starts(jobs, PriorityWeightFairshare=100, account__a__Fairshare=4)["a2"] == 401


def test_billing_weights_decide_what_is_charged(starts):
    jobs = [job("a", 3, 400, account="a"), job("b", 1, 400, account="b", ram=400)]
    jobs += [job(f"{name}2", 4, account=name, submit=5) for name in "ab"]
    weights = {"partition__main__TRESBillingWeights": "CPU=1,Mem=100G"}  # 12.3 against 43.1
    assert starts(jobs, PriorityWeightFairshare=100, **weights)["a2"] == 401


URGENT = [job("victim", 4, 1000), job("urgent", 2, 50, partition="high", submit=100)]


def test_a_victim_is_eligible_121_seconds_after_it_has_gone(starts):
    assert starts(URGENT, PREEMPTING) == {"victim": 224, "urgent": 103}
    assert stopped(starts.trace) == {"victim": (100, "preempted")}


@pytest.mark.parametrize(
    ("settings", "end"),
    [
        ({"partition__low__GraceTime": 40}, (140, "preempted")),
        ({"PreemptExemptTime": 5}, (300, "preempted")),
        ({"partition__low__PreemptMode": "CANCEL"}, (100, "killed")),
        ({"JobRequeue": 0}, (100, "killed")),
        ({"partition__low__PreemptMode": "OFF"}, None),
    ],
)
def test_the_victims_settings_say_when_and_how_it_goes(starts, settings, end):
    assert starts(URGENT, PREEMPTING, **settings)["urgent"] == (end[0] + 3 if end else 1001)
    assert stopped(starts.trace).get("victim") == end


def test_nobody_is_stopped_in_vain_or_beyond_need(starts):
    jobs = [
        job("fixed", partition="high", duration=500),
        job("victim", 3, 1000),
        job("all", 4, partition="high", submit=10),
    ]
    starts(jobs, PREEMPTING)
    assert stopped(starts.trace) == {"victim": (501, "preempted")}
    jobs = [job("rest", 3, 900, partition="high"), job("small", cpu=1), job("large", cpu=3)]
    starts([*jobs, job("urgent", cpu=3, partition="high", submit=10)], PREEMPTING)
    assert stopped(starts.trace) == {"large": (10, "preempted")}


def test_an_account_can_be_moved_to_a_qos_that_is_pre_empted(starts):
    jobs = [
        job("victim", 4, 1000, account="a", qos="normal"),
        job("urgent", account="b", qos="normal", submit=100),
    ]
    settings = {"PreemptType": "preempt/qos", "PreemptMode": "REQUEUE", "qos__normal__Preempt": "spare"}
    assert starts(jobs, account__a__QOS="spare", **settings)["urgent"] == 103


def test_a_job_is_killed_at_the_first_check_after_its_limit(starts):
    starts([job("over", duration=500, estimate=100)])
    assert stopped(starts.trace) == {"over": (120, "killed")}
    starts([job("over", duration=500, estimate=100)], OverTimeLimit="UNLIMITED")
    assert not stopped(starts.trace)
    assert not stopped(
        simulated([job("over", estimate=1)], [{"name": "a", "cpus": 4, "mem": 9}], policy="slurm")
    )


TREE = """Cluster - 'c':Fairshare=1
Parent - 'root'
Account - 'top':{}
Parent - 'top'
Account - 'a':Fairshare=1
Account - 'b':Fairshare=1
Parent - 'a'
User - 'ann':Fairshare=1
User - 'bob':Fairshare=1
Parent - 'b'
User - 'ann':Fairshare=1
"""
OWNED = [
    job(f"{user}-{account}{n}", user=user, account=account)
    for user, account, n in [("ann", "a", 1), ("ann", "a", 2), ("ann", "b", 1), ("bob", "a", 1)]
]


@pytest.mark.parametrize(
    ("top", "qos", "late"),
    [
        ("GrpJobs=3", "", {"bob-a1"}),
        ("GrpTRES=cpu=8", "", {"ann-b1", "bob-a1"}),
        ("MaxJobs=1", "", {"ann-a2"}),  # each association below inherits it
        ("Fairshare=1", "MaxJobsPU=2", {"ann-b1"}),
        ("Fairshare=1", "MaxTRESPA=node=2", {"bob-a1"}),
        ("MaxJobs=1", "MaxJobsPU=3", set()),  # the QOS overrides it
        ("GrpTRES=cpu=8", "GrpTRES=cpu=12", {"bob-a1"}),
    ],
)
def test_the_first_limit_of_a_kind_holds_and_blocks_nobody_else(starts, top, qos, late):
    key, _, value = qos.partition("=")
    found = starts(OWNED, LIMITED, accounts=TREE.format(top), qos=f"Name|Priority|{key}\nnormal|0|{value}\n")
    assert {name for name, start in found.items() if start} == late
    assert {line.name for line in only(starts.trace, events.JobWaiting) if line.code == "limit"} >= late
    assert only(starts.trace, events.LimitSet)


def test_limits_need_to_be_enforced(starts, site):
    assert set(starts(OWNED, accounts=TREE.format("GrpJobs=1")).values()) == {0}
    [note] = experiment_of(OWNED, **site(accounts=TREE.format("GrpJobs=1"))).notes
    assert "AccountingStorageEnforce" in note


def test_each_setting_that_is_not_modelled_is_named(site):
    conf = (
        LIMITED
        + "SchedulerParameters=bf_continue,bf_busy_nodes\nTopologyPlugin=topology/tree\nDownNodes=n1\n"
    )
    conf += "PriorityFlags=NO_FAIR_TREE\nPartitionName=x Nodes=ALL LLN=YES\nCompleteWait=0\nPreemptMode=SUSPEND,GANG"
    accounts = TREE.format("GrpTRESMins=cpu=5:GrpTRES=gres/gpu:a100=1")
    notes = experiment_of(OWNED, **site(conf, accounts=accounts)).notes
    named = [
        "Topology",
        "DownNodes",
        "bf_busy_nodes",
        "NO_FAIR_TREE",
        "LLN",
        "GrpTRESMins",
        "SUSPEND",
        "a100",
    ]
    assert len(notes) == len(named)
    assert all(word in note and "does not model" in note for word, note in zip(named, notes, strict=True))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"account__tpo__Fairshare": 2}, "did you mean 'top'"),
        ({"partition__mian__PriorityTier": 2}, "did you mean 'main'"),
        ({"qos__nromal__Priority": 2}, "did you mean 'normal'"),
        ({"PriorityWeightAeg": 2}, "did you mean 'PriorityWeightAge'"),
        ({"PriorityMaxAge": "soon"}, "PriorityMaxAge=soon: must be a time"),
        ({"bf_interval": 0}, "bf_interval=0: must be a number of 1 or more"),
        ({"account__a__GrpTRES": "cpu"}, "GrpTRES=cpu of account a: must be a list"),
        ({"options": "handover=-1"}, "handover=-1: must be from 0"),
    ],
)
def test_a_slip_is_refused(site, settings, message):
    with pytest.raises(InputError, match=message):
        experiment_of(OWNED, **site(accounts=TREE.format("Fairshare=1"), **settings))


def test_each_part_can_be_swapped(starts):
    @register("by-label")
    class ByLabel(Multifactor):
        def priority(self, job):
            return super().priority(job) + 1000 * ("vip" in job.labels)

    @register("not-b")
    class NotB(Gate):
        def holds(self, entry, view):
            return entry.job.name == "b" and not view.now_us and "b must wait"

    @register("unlimited")
    class Unlimited(Slurm):
        def gates(self):
            return []

    jobs = [job("a", 4), job("b", 4, 50, labels={"vip": ""})]
    assert starts(jobs)["a"] == 0
    assert starts(jobs, options="priority=shortest")["b"] == 0
    assert starts(jobs, options="priority=by-label")["b"] == 0
    assert starts(jobs, options="priority=by-label,gate=not-b")["a"] == 0
    assert set(starts(OWNED, LIMITED, "unlimited", accounts=TREE.format("GrpJobs=1")).values()) == {0}
    for policy, host in {"slurm": "n4", "slurm+first-fit": "n1"}.items():
        starts([job("pin", host="n3"), job("one")], policy=policy)
        assert hosts(starts.trace, "one") == [host]


def test_a_grace_time_ends_at_the_next_check_of_limits_if_others_were_stopped_at_once(starts):
    conf = PREEMPTING + "PartitionName=kind Nodes=ALL GraceTime=10\n"
    jobs = [job("plain", 2, 1000), job("graced", 2, 1000, partition="kind")]
    assert starts([*jobs, job("urgent", 4, partition="high", submit=100)], conf)["urgent"] == 123
    assert stopped(starts.trace) == {"plain": (100, "preempted"), "graced": (120, "preempted")}


def test_a_reservation_does_not_wait_for_a_job_that_it_may_preempt(starts):
    """The wide job is due at 60, not at 85, so a job that would run from 30 to 70 may not pass it."""
    jobs = [job("fixed", 2, 60, partition="high"), job("prey", 1, 85)]
    jobs += [job("wide", 4, partition="high", submit=5), job("short", 1, 40, partition="high", submit=6)]
    assert starts(jobs, PREEMPTING, bf_resolution=1)["short"] > 100


@pytest.mark.parametrize(("submitted", "start"), [("00:00:05", 10), ("00:00:10", 11)])
def test_the_turn_that_releases_a_logs_job_sees_the_nodes_that_were_just_freed(
    starts, tmp_path, submitted, start
):
    day = "2025-01-01T"
    (tmp_path / "jobs.txt").write_text(
        "JobID|State|Submit|Eligible|Start|Elapsed|NCPUS|NNodes\n"
        f"1|COMPLETED|{day}00:00:00|{day}00:00:00|{day}00:00:00|00:00:10|16|4\n"
        f"2|COMPLETED|{day}{submitted}|{day}00:00:10|{day}00:00:10|00:00:10|16|4\n"
    )
    assert starts(tmp_path / "jobs.txt")["2"] == start


def test_a_logs_preempted_attempt_is_not_run_twice_and_is_warned_of(starts, tmp_path):
    day = "2025-01-01T00:"
    (tmp_path / "jobs.txt").write_text(
        "JobID|State|Partition|Submit|Start|Elapsed|NCPUS|NNodes\n"
        f"1|PREEMPTED|low|{day}00:00|{day}00:00|00:00:50|16|4\n"
        f"2|COMPLETED|high|{day}00:20|{day}00:53|00:00:10|16|4\n"
        f"1|COMPLETED|low|{day}03:00|{day}03:00|00:01:40|16|4\n"
    )
    assert starts(tmp_path / "jobs.txt", PREEMPTING) == {"1#1": 0, "2": 23, "1": 180}
    assert "--join-attempts" in str(starts.trace)
