"""The audit finds a trace in which a budget or a host's sleep was broken."""

from contextlib import nullcontext

import msgspec
import pytest
from msgspec.structs import replace

from mesowatt import MesowattError, Run
from mesowatt_core import events
from tests.power.hosts import host, job, script, series, sleeper
from tests.support import simulated


def check(folder, trace, kind, change):
    lines = [change(line) if isinstance(line, kind) else line for line in trace]
    (folder / "trace.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(lines))
    Run(folder).check()


def test_a_lowered_budget_has_its_time_and_no_more(tmp_path):
    capper = "budget:within=3,watts=" + series(tmp_path, "time,watts\n0,150\n20,75\n")
    trace = simulated([job("x")], [host("a")], capper=capper)
    check(tmp_path, trace, events.BudgetSet, lambda line: replace(line, times=(0, 17)))
    with pytest.raises(MesowattError, match="the cluster draws 150 W at 16.9, over 75 W"):  # noqa: RUF043
        check(tmp_path, trace, events.BudgetSet, lambda line: replace(line, times=(0, 16.9)))


@pytest.mark.parametrize(
    ("fault", "excused"),
    [("at=10,for=20", True), ("at=1,for=5", False), ("at=40,for=20", False), ("at=40", False)],
)
def test_only_an_absence_at_the_time_excuses_a_late_sleep(tmp_path, fault, excused):
    """The budget falls under b's idle draw at 30, and the trace is made to say that it fell at 20."""
    capper = "budget:within=3,watts=" + series(tmp_path, "time,watts\n0,200\n30,60\n35,200\n")
    agents = [host("a"), sleeper("b")]
    trace = simulated([job("x", watts=0)], agents, capper=capper, fault=f"partition:host=b,{fault}")
    with nullcontext() if excused else pytest.raises(MesowattError, match="draws 100 W at 20"):
        check(tmp_path, trace, events.BudgetSet, lambda line: replace(line, times=(0, 20, 35)))


def test_a_rise_cannot_be_used_early(tmp_path):
    trace = simulated(
        [job("x")], [host("a")], capper="budget:watts=" + series(tmp_path, "time,W\n0,75\n20,150\n")
    )
    with pytest.raises(MesowattError, match="150 W at 20"):
        check(tmp_path, trace, events.BudgetSet, lambda line: replace(line, times=(0, 21)))


def test_each_rack_is_judged(tmp_path):
    agents = [host("a", attributes={"rack": "r1"}), host("b")]
    trace = simulated([job("x", inst=2)], agents, capper="budget:watts=300,racks=75")
    with pytest.raises(MesowattError, match="rack r1 draws 75 W at 0"):
        check(
            tmp_path, trace, events.BudgetSet, lambda line: replace(line, values=(74,)) if line.rack else line
        )


def test_no_task_starts_before_its_host_has_woken(tmp_path):
    trace = simulated(
        [job("x", submit=50)], [sleeper("a")], policy=script(at_0=lambda view, hosts: view.sleep(hosts["a"]))
    )
    with pytest.raises(MesowattError, match="a is not awake until 61"):
        check(tmp_path, trace, events.AgentRegistered, lambda line: replace(line, wake_time=11))


def test_no_host_sleeps_under_a_task(tmp_path):
    trace = simulated([job("x", watts=0)], [host("a", sleep_watts=50)])
    at = next(at for at, line in enumerate(trace) if isinstance(line, events.TaskEnded))
    trace.insert(at, events.Power(50, "a", 50, 50, 2500, asleep=True))
    with pytest.raises(MesowattError, match="a fell asleep at 50"):
        check(tmp_path, trace, (), None)
