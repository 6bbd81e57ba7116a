"""Pre-emption and dependencies with real commands."""

import pytest

import mesowatt
from tests.launch.processes import finishes, lines_of, wait_for

pytestmark = pytest.mark.system

NODE = [{"name": "node", "cpus": 1, "mem": 1024}]
POLICY = """
from mesowatt import Policy, register

@register("evict")
class Evict(Policy):
    def schedule(self, view):
        host = view.pool.hosts["node"]
        for entry in sorted(view.queue, key=lambda entry: -entry.job.priority):
            if host.fits(entry.job):
                view.launch(entry, host)
                continue
            for other in view.running.values():
                if other.entry.job.priority < entry.job.priority:
                    if other.remaining_us > 98_000_000:
                        view.wake_at(view.now_us + 100_000)
                    else:
                        view.preempt(other, by=entry)
            return
"""


def job(name, cmd, **more):
    return {"name": name, "cpu": 1, "ram": 1, "duration": 100, "cmd": cmd} | more


@pytest.mark.parametrize("killed", [None, "master", "framework"])
def test_a_victim_that_ignores_sigterm_is_dead_before_anything_else_runs(
    start, inputs, gated, tmp_path, killed
):
    log, pid = tmp_path / "log", tmp_path / "pid"
    alone = f"! kill -0 $(cat {pid})"
    victim = (
        f"echo low $MESOWATT_ATTEMPT $MESOWATT_KEPT >> {log}; if [ $MESOWATT_ATTEMPT = 2 ]; then {alone}; exit; fi;"
        f" echo $$ > {pid}; trap 'echo term >> {log}' TERM; while :; do sleep 0.05; done"
    )
    jobs = [
        job("low", victim, checkpoint=1),
        job("high", f"echo high >> {log}; {alone}", priority=1, submit=1),
    ]
    (tmp_path / "evict.py").write_text(POLICY)
    flags = ["--executor", "process", "--plugin", "evict.py", "-p", "evict", "--retries", 0]
    command = start("run", *inputs(jobs, NODE), *flags, "--unreachable-after", 60)
    if killed:
        wait_for(lambda: log.exists() and "term" in log.read_text())
        gated.kill(killed)
    command.ends()

    [request], [end] = lines_of(gated.run, "preemption_requested"), lines_of(gated.run, "attempt_ended")
    began, ended = lines_of(gated.run, "task_started")[0], lines_of(gated.run, "task_ended")[0]
    assert (end["state"], end["by"], ended["exit_status"]) == ("preempted", "high", 137)
    assert end["work"] == pytest.approx(request["t"] - began["at"], abs=1e-6)
    assert end["kept"] == int(end["work"]) >= 1
    assert log.read_text().splitlines() == ["low 1 0", "term", "high", f"low 2 {int(end['work'])}"]
    assert finishes(gated.run) == {"low": 1, "high": 1}
    mesowatt.Run(gated.run).check()


def test_a_command_that_fails_while_master_and_framework_restart_decides_its_children(start, inputs, gated):
    jobs = [
        job("parent", gated.jobs[0]["cmd"] + "; exit 3"),
        job("child", "true", after=["parent"]),
        job("grandchild", "true", after=["child"]),
        job("rescue", "true", after={"notok": ["parent"]}),
        job("report", "true", after={"any": ["grandchild", "rescue"]}),
    ]
    command = start("run", *inputs(jobs, NODE), "--executor", "process", "--unreachable-after", 60)
    gated.wait_for_tasks(1)
    gated.kill("master")
    gated.kill("framework")
    gated.open()
    command.ends()

    assert [line["job"] for line in lines_of(gated.run, "task_launched")] == ["parent", "rescue", "report"]
    assert finishes(gated.run) == {"rescue": 1, "report": 1}
    assert {line["name"]: line["reason"] for line in lines_of(gated.run, "jobs_unplaced")} == {
        "child": "it needs 'parent' to finish, which failed",
        "grandchild": "it needs 'child' to finish, which is unplaced",
    }
    mesowatt.Run(gated.run).check()
