"""Pre-emption, dependencies and progress in live runs, mostly with real commands."""

import pytest

import mesowatt
from tests.launch.processes import finishes, lines_of, live, wait_for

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


WATCHER = """
from mesowatt import Policy, Slot, register

@register("watcher")
class Watcher(Policy):
    def schedule(self, view):
        for entry in view.queue:
            if all(host.room(entry.job) for host in view.pool):
                view.launch(entry, [Slot(host) for host in view.pool])
                view.wake_at(view.now_us + 20e6)
        for job in view.running.values() if view.woken else ():
            view.record(left=job.remaining_us / 1e6, speed=job.speed, end=job.expected_end_us / 1e6)
"""


def test_a_live_policy_sees_the_progress_of_a_coupled_job_with_phases(tmp_path):
    """Its second phase gets a quarter of its demand on b, and so half speed, from 10 to 30."""
    phases = [{"duration": 10, "watts": watts} for watts in (20, 100, 10)]
    agents = [{"name": name, "cpus": 1, "mem": 1, "watts": watts} for name, watts in (("a", 100), ("b", 25))]
    (tmp_path / "watcher.py").write_text(WATCHER)
    jobs = [{"name": "x", "cpu": 1, "ram": 1, "units": 2, "phases": phases}]
    live(tmp_path / "run", jobs, agents, agent_processes=2, policy="watcher", plugin=tmp_path / "watcher.py")
    [seen] = lines_of(tmp_path / "run", "policy_figures")
    start = lines_of(tmp_path / "run", "tasks_started")[-1]["at"]
    left = 20 - (seen["at"] - start - 10) / 2
    assert seen["figures"] == pytest.approx({"left": left, "speed": 0.5, "end": start + 50}, abs=0.5, rel=0)
    assert seen["figures"]["speed"] == 0.5
    mesowatt.Run(tmp_path / "run").check()


def test_a_modelled_agent_draws_the_mean_of_a_real_commands_phases(start, inputs, gated):
    phases = [{"duration": 30, "watts": 20}, {"duration": 10, "watts": 100}]
    jobs = [{"name": "x", "cpu": 1, "ram": 1, "phases": phases, "cmd": "sleep 0.2"}]
    start("run", *inputs(jobs, [NODE[0] | {"watts": 100}]), "--executor", "process").ends()
    assert {line["watts"] for line in lines_of(gated.run, "power")} == {0, 40}
