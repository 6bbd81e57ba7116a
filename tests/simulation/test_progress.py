"""Checkpoints and the work that is left, in whole runs. All figures are worked by hand."""

import pytest

from mesowatt import Policy, Slot, register
from mesowatt_core import events
from tests.support import only, simulated, spans

S = 1_000_000


def job(name, **more):
    return {"name": name, "cpu": 1, "ram": 1, "duration": 100} | more


def agent(name="a", **more):
    return {"name": name, "cpus": 1, "mem": 100} | more


def urgent(submit, **more):
    return job("urgent", priority=1, submit=submit, duration=10) | more


def accounts(trace):
    return [(end.state, end.work, end.kept, round(end.done, 9)) for end in only(trace, events.AttemptEnded)]


@register("evict")
class Evict(Policy):
    """One unit an agent. A job that does not fit pre-empts those of lower priority."""

    look_at: float = 0.0
    seen = []
    passes = []

    def prepare(self, view):
        self.seen.clear()
        self.passes.clear()

    def schedule(self, view):
        self.passes.append(view.now_us / S)
        if view.now_us < self.look_at * S:
            view.wake_at(self.look_at * S)
        elif view.now_us == self.look_at * S:
            self.seen += [(j.remaining_us / S, j.speed, j.expected_end_us / S) for j in view.running.values()]
        for entry in sorted(view.queue, key=lambda entry: -entry.job.priority):
            hosts = [host for host in view.pool if host.room(entry.job)][: entry.job.units]
            if len(hosts) < entry.job.units:
                for other in view.running.values():
                    if other.entry.job.priority < entry.job.priority:
                        view.preempt(other, by=entry)
                return
            view.launch(entry, [Slot(host) for host in hosts])


@pytest.mark.parametrize(
    ("checkpoint", "account", "end"),
    [(None, (None, 0, 0), 145), (0, (35, 35, 0.35), 110), (10, (35, 30, 0.3), 115), (40, (35, 0, 0), 145)],
)
def test_a_victim_goes_on_from_its_last_checkpoint(checkpoint, account, end):
    victim = job("low") | ({} if checkpoint is None else {"checkpoint": checkpoint})
    trace = simulated([victim, urgent(35)], [agent()], policy="evict", retries=0)
    assert accounts(trace) == [("preempted", *account)]
    assert spans(trace)["low"] == ("a", 45, end)


def test_kept_work_adds_up_over_attempts():
    jobs = [job("low", checkpoint=10), urgent(35), urgent(70, name="second")]
    trace = simulated(jobs, [agent()], policy="evict")
    assert accounts(trace) == [("preempted", 35, 30, 0.3), ("preempted", 25, 20, 0.5)]
    assert spans(trace)["low"] == ("a", 80, 130)


def test_kept_work_is_a_share_of_the_job_on_another_class():
    jobs = [job("low", checkpoint=10, class_to_duration={"slow": 200})]
    agents = [agent(), agent("b", **{"class": "slow"})]
    trace = simulated(jobs, agents, policy="evict", fault="crash:host=a,at=48")
    assert accounts(trace) == [("lost", 48, 40, 0.4)]  # not 53, when it was given up
    assert spans(trace)["low"] == ("b", 53, 173)


def test_work_while_cut_off_counts_only_if_the_agent_returns_in_time():
    jobs, agents = [job("low", checkpoint=0), urgent(60, units=2)], [agent(), agent("b")]
    trace = simulated(jobs, agents, policy="evict", fault="partition:host=a,at=20,for=4")
    assert accounts(trace) == [("preempted", 60, 60, 0.6)]
    trace = simulated(jobs[:1], agents, policy="evict", fault="partition:host=a,at=20,for=40")
    assert accounts(trace) == [("lost", 20, 20, 0.2)]


@pytest.mark.parametrize("fault", [None, "partition:host=b,at=9000,for=1"], ids=["one group", "spread"])
@pytest.mark.parametrize("coupled", [True, False])
def test_a_wide_job_has_got_as_far_as_its_slowest_task(coupled, fault):
    """A quarter of its demand gives it half speed on b."""
    jobs = [job("low", units=2, watts=100, checkpoint=10, coupled=coupled), urgent(50)]
    agents = [agent(watts=100), agent("b", watts=25)]
    trace = simulated(jobs, agents, policy="evict:look_at=30", **({"fault": fault} if fault else {}))
    assert Evict.seen == [(85, 0.5, 200)]
    assert accounts(trace) == [("preempted", 25, 20, 0.2)]
    assert only(trace, events.JobEnded)[-1].t == 60 + 160


def test_a_change_of_speed_after_a_crash_elsewhere_keeps_no_more_work():
    jobs = [job("wide", units=2, checkpoint=0, contention=2), job("beside", duration=42)]
    agents = [agent(cpus=2), agent("b"), agent("c")]
    trace = simulated(jobs, agents, policy="evict", fault="crash:host=b,at=40")
    assert accounts(trace) == [("lost", 20, 20, 0.2)]


def test_waking_is_no_work():
    agents = [agent(sleep_after=1, wake_time=20, watts=10)]
    jobs = [job("low", submit=10, checkpoint=0), urgent(45)]
    trace = simulated(jobs, agents, policy="evict:look_at=15")
    assert Evict.seen == [(100, 0, 130)]
    assert accounts(trace) == [("preempted", 15, 15, 0.15)]


def test_a_launch_that_waits_for_the_budget_has_done_nothing_and_can_be_pre_empted():
    """The budget pays for the deepest cap of only one job of 160 W."""
    jobs = [
        job("first", watts=160, priority=1, exponent=1),
        job("low", watts=160, checkpoint=0),
        urgent(32, watts=0),
    ]
    agents = [agent(watts=160), agent("b", watts=160)]
    trace = simulated(jobs, agents, policy="evict:look_at=16", capper="budget:watts=10")
    assert Evict.seen == [(99, 1 / 16, 1600), (100, 0, 116)]
    assert accounts(trace) == [("preempted", 0, 0, 0)]
    assert spans(trace)["urgent"] == ("b", 32, 42)


def test_changes_of_speed_reach_a_policy_without_a_pass_or_a_line_in_the_trace():
    """Half speed from 10 to 30, while its neighbour runs."""
    jobs = [job("x", contention=2), job("y", submit=10, duration=20)]
    trace = simulated(jobs, [agent(cpus=2)], policy="evict:look_at=20")
    assert Evict.seen == [(85, 0.5, 190), (10, 1, 30)]
    simulated(jobs, [agent(cpus=2)], policy="evict:look_at=50")
    assert (Evict.seen, Evict.passes) == ([(60, 1, 110)], [0, 10, 30, 50, 110])
    assert not only(trace, events.SpeedChanged)
