"""Runs that earlier releases wrote."""

import pytest

from mesowatt import Run
from mesowatt_core.errors import InputError
from tests.support import DATA


def test_a_run_that_counted_nothing_for_a_crashed_agent_opens_with_its_idle_draw():
    """a-01 crashes at 20 s. The second attempt's tasks, which were not yet coupled, end at 125 s and 225 s."""
    run = Run(DATA / "run-v1-crash")
    run.check()
    assert [(task["host"], task["end"]) for task in run.table("tasks")[2:]] == [("a-02", 125), ("b", 225)]
    busy_s = 20 + 125 + 200
    assert run.summary["energy_j"] == 3 * 225 * 50 + busy_s * 100
    assert run.summary["energy_estimated_j"] == 205 * 50


def test_a_run_of_format_2_gives_tasks():
    """`all` has 1 of the 2 CPUs of 40 agents for 10 s. `three` comes at 1 s for 4 s, and `one` at 2 s for 6 s."""
    run = Run(DATA / "run-v2")
    run.check()
    assert [(task["task"], task["host"], task["end"]) for task in run.table("tasks")] == [
        *((f"main.all.1.{n}", f"n-{n + 1:02}", 10) for n in range(40)),
        *((f"main.three.1.{n}", f"n-{n + 1:02}", 5) for n in range(3)),
        ("main.one.1.0", "n-04", 8),
    ]
    beside = run.query("SELECT colocated FROM task_launched WHERE job <> 'all' ORDER BY seq")
    assert [row["colocated"] for row in beside] == [[f"main.all.1.{n}"] for n in range(4)]
    assert run.query("SELECT len(hosts) AS n FROM offers_made WHERE t = 10") == [{"n": 40}]
    assert run.summary["cpu_seconds"] == 40 * 10 + 3 * 4 + 6


def test_a_run_of_format_3_gives_owners_dependencies_and_lost_work():
    """`high` pre-empts `low` at 30 s, which keeps 20 s of 100. `child` is ready at 45 s, and follows `low`."""
    run = Run(DATA / "run-v3")
    run.check()
    jobs = {job["job"]: (job["user"], job["wait"], job["end"]) for job in run.table("jobs")}
    assert jobs == {"low": ("ann", 10, 120), "high": ("bob", 0, 40), "child": ("bob", 75, 140)}
    assert run.summary["energy_j"] == 140 * 50 + 110 * 100 + 10 * (60 + 20 + 80)
    assert [run.summary[key] for key in ("preemptions", "lost_cpu_seconds", "deadlines_missed")] == [1, 20, 1]


@pytest.mark.parametrize("read", [lambda run: run.summary, lambda run: run.table("tasks"), Run.check])
def test_a_wide_line_with_agents_that_are_not_there_is_refused(read, tmp_path):
    trace = (DATA / "run-v2/trace.jsonl").read_text()
    (tmp_path / "trace.jsonl").write_text(trace.replace("[[0,2]]", "[[0,99999999999]]", 1))
    with pytest.raises(InputError, match=r"line \d+: it names agents 0 to 99999999999, and there are 40"):
        read(Run(tmp_path))
