"""Pre-emption at the master: its races, and restarts in the middle of it."""

import pytest
from msgspec.structs import replace

from mesowatt_core import events
from mesowatt_core.jobs import JobSpec
from mesowatt_core.messages.agent import AgentReport, KillTasks, RunJob, SpeedChange, TaskUpdate
from mesowatt_core.messages.common import State
from mesowatt_core.messages.scheduler import FrameworkReport, JobUpdates, Kill, Subscribed
from mesowatt_core.progress import Progress
from tests.master.bench import Bench, launch
from tests.support import only

S = 1_000_000
TASK = "f.j.1.0"
PREEMPT = Kill("j", 1, requeue=True, by="urgent")


def running(*hosts, **config):
    """A job of 100 s with a checkpoint every 10, which starts at 0."""
    bench = Bench(expected_agents=len(hosts), **config)
    for host in hosts:
        bench.register(host)
    bench.subscribe("f", omit_starts=True)
    bench.send("f", FrameworkReport(1, submitted=[JobSpec(name="j", checkpoint_us=10 * S)]))
    victim = launch("j", *hosts, cpus=2, mem=1024)
    victim.checkpoint_us = 10 * S
    bench.accept("f", bench.offers("f"), victim)
    for part, host in enumerate(hosts):
        bench.report(host, f"f.j.1.{part}", State.RUNNING)
    return bench


def restarted(bench):
    after = Bench(bench.trace)
    after.now_us, after.seqs = bench.now_us, bench.seqs
    after.step()
    return after


def ends(bench):
    return [
        (end.state, end.by, end.work, end.kept, end.done) for end in only(bench.trace, events.AttemptEnded)
    ]


@pytest.mark.parametrize("interval_us", [0, 1000 * S])
def test_the_framework_hears_of_the_end_only_with_the_offer_of_what_was_freed(interval_us):
    bench = running("a", allocation_interval_us=interval_us)
    bench.wait(29)
    bench.send("f", PREEMPT, PREEMPT)
    assert bench.take("a", KillTasks) == [KillTasks([TASK])]
    bench.wait(3)
    assert (bench.updates("f"), bench.offers("f")) == ([], [])
    bench.send("a", AgentReport(2, [TaskUpdate([TASK], State.KILLED, 32 * S, exit_status=137)]))
    assert (bench.updates("f"), bench.hosts_offered("f")) == ([("j", State.PREEMPTED)], ["a"])
    assert ends(bench) == [("preempted", "urgent", 29, 20, 0.2)]  # the grace is no work


@pytest.mark.parametrize("state", [State.FINISHED, State.FAILED])
def test_a_victim_that_ends_before_the_kill_reaches_it_has_ended(state):
    bench = running("a")
    bench.send("f", PREEMPT)
    bench.report("a", TASK, state)
    assert (bench.updates("f"), ends(bench)) == ([("j", state)], [])


@pytest.mark.parametrize("other", [State.FINISHED, State.FAILED, State.KILLED])
def test_a_wide_victim_is_pre_empted_if_any_task_was_killed(other):
    bench = running("a", "b")
    bench.send("f", PREEMPT)
    bench.report("b", "f.j.1.1", other)
    assert ends(bench) == []
    bench.report("a", TASK, State.KILLED)
    assert bench.updates("f")[-1] == ("j", State.PREEMPTED)


def test_the_victims_of_a_group_come_back_together():
    bench = Bench(expected_agents=1)
    bench.register("a")
    bench.subscribe("f", omit_starts=True)
    both = [replace(launch(name, "a"), group="g") for name in "jk"]
    bench.accept("f", bench.offers("f"), *both)
    bench.send("f", PREEMPT, replace(PREEMPT, job="k"))
    bench.report("a", TASK, State.KILLED)
    assert bench.updates("f") == []
    bench.report("a", "f.k.1.0", State.KILLED)
    assert bench.updates("f") == [("j", State.PREEMPTED), ("k", State.PREEMPTED)]


def test_a_victim_whose_agent_is_lost_uses_no_retry_and_keeps_only_what_was_heard():
    bench = running("a")
    bench.wait(28)
    bench.disconnect("a")
    bench.wait(3)
    bench.send("f", PREEMPT, Kill("j", 1, lost=True))
    bench.wait(3)
    [[update]] = [message.updates for message in bench.take("f", JobUpdates)]
    assert (update.state, update.losses, update.done) == (State.PREEMPTED, 0, 0.2)
    assert ends(bench) == [("preempted", "urgent", 28, 20, 0.2)]


def test_a_new_master_finishes_the_pre_emption_and_knows_the_speeds():
    bench = running("a")
    bench.wait(20)
    bench.seqs["a"] += 1
    bench.send("a", AgentReport(2, speeds=[SpeedChange(TASK, Progress(80 * S, 0.5, 20 * S))]))
    bench.wait(30)
    bench.send("f", PREEMPT)
    bench = restarted(bench)
    bench.subscribe("f")
    assert [update.preempting for update in bench.take("f", Subscribed)[0].jobs] == [True]
    bench.come_back("a", [TASK])
    assert bench.take("a", KillTasks) == [KillTasks([TASK])]
    bench.report("a", TASK, State.KILLED)
    assert ends(bench) == [("preempted", "urgent", 35, 30, 0.3)]

    bench = restarted(bench)
    bench.subscribe("f")
    assert [update.done for update in bench.take("f", Subscribed)[0].jobs] == [0.3]
    bench.come_back("a")
    again = launch("j", "a", attempt=2)
    again.checkpoint_us = 10 * S
    bench.accept("f", bench.offers("f"), again)
    assert bench.take("a", RunJob)[0].kept_us == 30 * S


def test_a_trace_that_stops_after_the_victims_last_task_gives_the_same_end():
    bench = running("a")
    bench.wait(45)
    bench.send("f", PREEMPT)
    bench.report("a", TASK, State.KILLED)
    del bench.trace[bench.trace.index(only(bench.trace, events.AttemptEnded)[0]) :]
    bench.wait(20)
    assert ends(restarted(bench)) == [("preempted", "urgent", 45, 40, 0.4)]


def test_work_is_not_kept_for_a_time_when_no_master_heard_the_agent():
    bench = running("a")
    bench.wait(15)
    bench.subscribe("g")  # the last line of the first master
    for _ in range(2):
        bench.now_us += 30 * S
        bench = restarted(bench)
    bench.come_back("a", restarted=True, incarnation="new")
    assert ends(bench) == [("lost", "", 15, 10, 0.1)]
