"""Dependencies, gates and pre-emption, in whole runs on one agent of 2 CPUs. Times are worked by hand."""

import pytest

from mesowatt import Gate, Policy, PolicyError, Reason, register
from mesowatt_core import events
from mesowatt_core.messages.common import State
from mesowatt_core.messages.scheduler import FrameworkReport, JobUpdate
from tests.framework.bench import Bench, job
from tests.support import only, simulated, spans

AGENT = [{"name": "a", "cpus": 2, "mem": 100}]


def starts(trace):
    return {name: start for name, (_, start, _) in spans(trace).items()}


def unplaced(trace):
    return {line.name: line.reason for line in only(trace, events.JobsUnplaced)}


@pytest.mark.parametrize("policy", ["bin-pack", "fcfs", "easy", "greedy", "sjf", "once"])
def test_a_child_waits_for_every_job_of_its_parents_and_then_for_its_think_time(policy):
    jobs = [
        job("child", after=["first", "second"], think_time=7),
        job("first", inst=2, duration=10),
        job("second", after=["first"], duration=30),
    ]
    trace = simulated(jobs, AGENT, policy=policy)
    assert starts(trace) == {"first-2": 0, "first-1": 0, "second": 10, "child": 47}
    assert [(line.name, line.at) for line in only(trace, events.JobsReleased)] == [
        ("second", 10),
        ("child", 47),
    ]


def test_a_parent_that_cannot_run_dooms_a_chain_and_frees_those_that_wait_for_any_end():
    jobs = [
        job("huge", cpu=9),
        job("child", after=["huge"]),
        job("grandchild", after=["child"], submit=5),
        job("clean-up", after={"any": ["child"]}, duration=1),
        job("rescue", after={"notok": ["huge"]}, duration=1),
        job("needless", after={"notok": ["rescue"]}),
    ]
    trace = simulated(jobs, AGENT, policy="fcfs")
    assert starts(trace) == {"clean-up": 0, "rescue": 0}
    reasons = unplaced(trace)
    assert reasons["child"] == "it needs 'huge' to finish, which is unplaced"
    assert reasons["grandchild"] == "it needs 'child' to finish, which is unplaced"
    assert reasons["needless"] == "it runs only if 'rescue' fails, which finished"


def test_a_lost_attempt_does_not_free_a_child():
    jobs = [job("parent"), job("child", after=["parent"])]
    trace = simulated(jobs, AGENT, policy="fcfs", fault="crash:host=a,at=10,for=20")
    assert starts(trace) == {"parent": 30, "child": 130}


def test_a_new_process_counts_think_time_from_the_parents_real_end():
    bench = Bench(job("parent"), job("child", after=["parent"], think_time=50))
    bench.now_us = 120_000_000
    finished = JobUpdate("parent", 1, State.FINISHED, ended_us=100_000_000)
    bench.subscribe(bench.offers(a=2), jobs=[finished])
    assert (bench.launches(), bench.wake_us) == ([], 150_000_000)
    bench.wait(30)
    assert bench.launches() == [("child", 1)]
    assert [each.at_us for report in bench.take(FrameworkReport) for each in report.released] == [150_000_000]


@register("one-each")
class OneEach(Gate):
    def holds(self, entry, view):
        mine = [each.name for each in view.running.values() if each.entry.job.user == entry.job.user]
        return Reason("limit", "one job a user", mine) if mine else None


@register("one-each-scoped")
class OneEachScoped(OneEach):
    def scope(self, job):
        return job.user


@register("not-before")
class NotBefore(Gate):
    second: int = 0

    def holds(self, entry, view):
        time_us = self.second * 1_000_000
        return Reason("carbon", until_us=time_us) if view.now_us < time_us else None


@register("never")
class Never(Gate):
    def holds(self, entry, view):
        return entry.job.user == "ann" and "not on the list"


@pytest.mark.parametrize("gate", ["one-each", "one-each-scoped"])
@pytest.mark.parametrize("policy", ["bin-pack", "max-min", "fcfs", "easy", "greedy"])
def test_jobs_that_arrive_together_do_not_all_slip_through_a_limit(policy, gate):
    jobs = [job("x", user="ann", inst=2), job("y", user="ann"), job("z", user="bob")]
    trace = simulated(jobs, [AGENT[0] | {"cpus": 8}], policy=f"{policy}:gate={gate}")
    began = starts(trace)
    assert began.pop("z") == 0
    assert sorted(began.values()) == [0, 100, 200]
    assert {line.code for line in only(trace, events.JobWaiting)} == {"limit"}


def test_a_reason_that_ends_brings_a_pass_and_keeps_the_run_alive():
    trace = simulated([job("x")], AGENT, policy="easy:gate=not-before:second=500+one-each")
    assert starts(trace) == {"x": 500}
    assert [(line.at, line.code, line.detail) for line in only(trace, events.JobWaiting)] == [
        (0, "policy", "carbon")
    ]


def test_a_job_that_a_gate_never_lets_through_is_unplaced_and_its_children_follow():
    jobs = [job("x", user="ann"), job("y", after={"any": ["x"]}), job("z")]
    trace = simulated(jobs, AGENT, policy="fcfs:gate=never")
    assert unplaced(trace) == {"x": "a gate held it to the end: not on the list"}
    assert starts(trace) == {"z": 0, "y": 100}


def test_a_gates_error_names_the_users_frame():
    @register("broken")
    class Broken(Gate):
        def holds(self, entry, view):
            return 1 / 0

    with pytest.raises(PolicyError, match=r"(?s)raised ZeroDivisionError.*in holds"):
        simulated([job("x")], AGENT, policy="fcfs:gate=broken")


@register("urgent-first")
class UrgentFirst(Policy):
    outcomes = []

    def schedule(self, view):
        self.outcomes += [(each.name, each.outcome, each.requeued) for each in view.ended]
        host = view.pool.hosts["a"]
        for entry in sorted(view.queue, key=lambda entry: -entry.job.priority):
            if host.fits(entry.job):
                view.launch(entry, host)
                continue
            for other in view.running.values():
                if other.entry.job.priority < entry.job.priority:
                    view.preempt(other, by=entry)
            return


def test_a_victim_waits_again_without_using_a_retry():
    UrgentFirst.outcomes.clear()
    jobs = [job("low", cpu=2), job("high", cpu=2, priority=1, submit=30, duration=10)]
    trace = simulated(jobs, AGENT, policy="urgent-first", retries=0)
    assert spans(trace) == {"low": ("a", 40, 140), "high": ("a", 30, 40)}
    [end] = only(trace, events.AttemptEnded)
    assert (end.job, end.state, end.by, end.t) == ("low", "preempted", "high", 30)
    assert UrgentFirst.outcomes == [
        ("low", "preempted", True),
        ("high", "finished", False),
        ("low", "finished", False),
    ]
