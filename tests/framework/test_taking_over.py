"""Victims and dependencies, when a framework subscribes again or a new process takes it over."""

from mesowatt_core.machine import Disconnected
from mesowatt_core.messages.common import State, Task
from mesowatt_core.messages.scheduler import Accept, FrameworkReport, JobUpdate, LiveJob
from mesowatt_core.progress import Progress
from mesowatt_core.resources import Resources
from tests.framework.bench import Bench, FirstFit, job, update

S = 1_000_000


class Noting(FirstFit):
    def prepare(self, view):
        self.view, self.ended = view, []

    def schedule(self, view):
        self.ended += [(each.name, each.outcome) for each in view.ended]
        super().schedule(view)


def test_a_new_process_resumes_a_victim_and_knows_how_its_running_jobs_stand():
    bench = Bench(job("victim", checkpoint=10), job("next"), policy=Noting())
    bench.now_us = 50 * S
    jobs = [
        JobUpdate("victim", 1, State.PREEMPTED, done=0.3),
        JobUpdate("next", 1, State.RUNNING, progress=Progress(80 * S, 0.5, 40 * S), preempting=True),
    ]
    bench.subscribe(
        bench.offers(a=1), jobs=jobs, live=[LiveJob("next", 0, [Task("a", Resources(1000), 100 * S)])]
    )
    [launch] = bench.take(Accept)[0].launches
    assert (launch.job, launch.attempt, launch.tasks[0].duration_us) == ("victim", 2, 70 * S)
    running = bench.policy.view.running["next"]
    assert (running.remaining_us, running.expected_end_us, running.preempting) == (75 * S, 200 * S, True)


def test_a_policy_sees_a_victims_end_once_however_often_the_stream_breaks():
    bench = Bench(job("victim"), policy=Noting())
    bench.subscribe(bench.offers(a=1))
    bench.send(update("victim", State.PREEMPTED), Disconnected())
    for offers in ([], [], [bench.offers(a=1)]):
        bench.subscribe(*offers, jobs=[JobUpdate("victim", 1, State.PREEMPTED)])
        bench.send(Disconnected())
    assert bench.policy.ended == [("victim", State.PREEMPTED)]
    assert bench.launches() == [("victim", 1), ("victim", 2)]


def test_a_new_process_lifts_the_reason_of_a_child_whose_parent_ended_meanwhile():
    bench = Bench(job("parent"), job("child", after=["parent"]))
    bench.now_us = 120 * S
    bench.subscribe(jobs=[JobUpdate("parent", 1, State.FINISHED, ended_us=100 * S)])
    assert [(why.name, why.code) for each in bench.take(FrameworkReport) for why in each.waiting] == [
        ("child", "")
    ]
