"""An attempt of several tasks is one record, whose tasks may still start and end apart."""

import pytest

import mesowatt
from mesowatt_core import events
from mesowatt_core.errors import InputError
from mesowatt_core.messages.agent import KillTasks, Register, RunJob
from mesowatt_core.messages.common import Launch, State, Task
from mesowatt_core.messages.scheduler import Subscribed
from mesowatt_core.resources import Resources
from mesowatt_core.wide import expanded
from mesowatt_master.trace.file import read_journal
from tests.master.bench import Bench, launch, spec
from tests.support import only

CPU = Resources(1000)


def run_on(*hosts, need=CPU):
    return Launch("j", "j", [Task(hosts[0], need, 100, more_hosts=hosts[1:])])


@pytest.fixture
def bench():
    bench = Bench()
    bench.subscribe("f")
    bench.send("abc", Register("abc", [spec("a"), spec("b"), spec("c")]))
    bench.register("d", cpus=1)
    return bench


@pytest.fixture
def launched(bench):
    bench.accept("f", bench.offers("f"), run_on("a", "b", "d", "c"))
    return bench


def test_a_run_is_one_line_and_is_cut_between_groups(launched):
    [line] = only(launched.trace, events.TasksLaunched)
    assert [run.agent_ranges for run in line.runs] == [[(0, 1), (3, 3), (2, 2)]]
    [first], [second] = launched.take("abc", RunJob), launched.take("d", RunJob)
    assert (first.task_ids, second.task_ids) == (["f.j.1.0-1", "f.j.1.3"], ["f.j.1.2"])
    assert [(task.host, task.more_hosts) for task in first.tasks] == [("a", ("b",)), ("c", ())]


@pytest.mark.parametrize(
    ("asked", "reason"),
    [
        (run_on("a", "b", "a"), "two tasks on one agent"),
        (run_on("a", "b", "e"), "no offer of 'e'"),
        (run_on("a", "d", need=Resources(2000)), "the offer of 'd' has cpus 1"),
    ],
)
def test_every_host_of_a_run_is_checked(bench, asked, reason):
    bench.accept("f", bench.offers("f"), asked)
    assert reason in only(bench.trace, events.LaunchRefused)[0].reason
    assert bench.master.status().task_count == 0


def test_a_group_is_heard_only_on_its_own_tasks_and_only_once(launched):
    for _ in range(2):
        launched.report("abc", "f.j.1.0-999999999999", State.RUNNING)
    assert [line.part_ranges for line in only(launched.trace, events.TasksStarted)] == [[(0, 1), (3, 3)]]
    assert [task.state for task in launched.master.status().tasks] == ["running"] * 2 + ["staging", "running"]


def test_a_new_master_knows_which_tasks_are_left(launched):
    launched.report("abc", "f.j.1.0-1", State.RUNNING)
    launched.report("abc", "f.j.1.1", State.FINISHED)
    status = Bench(launched.trace).master.status()
    assert [(task.task, task.host, task.state) for task in status.tasks] == [
        ("f.j.1.0", "a", "running"),
        ("f.j.1.2", "d", "staging"),
        ("f.j.1.3", "c", "staging"),
    ]


def test_one_failure_kills_the_rest(launched):
    launched.report("abc", "f.j.1.1", State.FAILED)
    assert [kill.task_ids for kill in launched.take("abc", KillTasks)] == [["f.j.1.0", "f.j.1.3"]]
    assert "its task on b failed" in only(launched.trace, events.JobEnded)[0].reason


def test_a_framework_that_returns_is_told_a_task_for_each_host(launched):
    launched.disconnect("f")
    launched.subscribe("f")
    [live] = launched.take("f", Subscribed)[-1].live
    assert live.tasks == [Task(host, CPU, 100) for host in "abdc"]


def test_tasks_name_those_beside_them_whether_wide_or_not(bench):
    launches = [launch("x", "b", cpus=0.5), run_on("a", "b"), launch("y", "b", cpus=0.5)]
    bench.accept("f", bench.offers("f"), *launches)
    assert [(line.task, line.colocated) for line in only(expanded(bench.trace), events.TaskLaunched)] == [
        ("f.x.1.0", []),
        ("f.j.1.0", []),
        ("f.j.1.1", ["f.x.1.0"]),
        ("f.y.1.0", ["f.x.1.0", "f.j.1.1"]),
    ]


def test_an_unfinished_run_of_format_1_is_not_continued(bench):
    bench.trace[0].format_version = 1
    with pytest.raises(InputError, match="has format 1, and this Mesowatt continues only format 3"):
        Bench(bench.trace)


def test_equal_draws_are_one_line_which_readers_and_a_new_master_understand(tmp_path):
    """40 agents go from 20 W to 120 W for 10 s."""
    agents = [{"name": "n", "count": 40, "cpus": 1, "mem": 1, "watts": 100, "idle_watts": 20}]
    jobs = [{"name": "j", "cpu": 1, "ram": 1, "units": 40, "duration": 10}]
    run = mesowatt.simulate(jobs, {"agents": agents}, policy="fcfs", out=tmp_path)
    run.check()
    assert run.summary["energy_j"] == 40 * 120 * 10
    ends = run.query("SELECT host, watts, energy FROM power WHERE t = 10 ORDER BY seq")
    assert ends == [{"host": f"n-{n:02}", "watts": 20, "energy": 1200} for n in range(1, 41)]
    lines = list(read_journal(tmp_path / "trace.jsonl"))
    rise, _ = only(lines, events.PowersChanged)
    master = Bench(lines[: lines.index(rise) + 1]).master
    assert {agent.watts for agent in master._state.agents.values()} == {120_000}
