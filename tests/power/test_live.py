"""The example policy, which uses caps, sleep and carbon, on real processes."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from mesowatt import Run, simulate
from tests.launch.processes import lines_of, live
from tests.power.hosts import job, series, sleeper

POLICY = Path(__file__).parents[2] / "examples/power/policy.py"
pytestmark = pytest.mark.system


def decisions(folder):
    """By host, in order."""
    found = {"a": [], "b": []}
    for line in lines_of(folder):
        if line["event"] == "caps_wanted":
            for host, share in line["caps"].items():
                found[host].append(share)
        elif line["event"] == "sleep_requested":
            found[line["host"]].append("sleep" if line["asleep"] else "wake")
        elif line["event"] == "task_launched":
            found[line["host"]].append(line["job"])
    return found


@pytest.mark.parametrize("budget", [None, "time,watts\n0,300\n50,120\n75,300\n"])
def test_one_policy_decides_the_same_simulated_and_live(tmp_path, budget):
    jobs = [job("x", duration=60), job("y", submit=20, duration=10), job("z", submit=120, duration=10)]
    agents = [sleeper("a"), sleeper("b")]
    options = {
        "policy": "green",
        "plugin": POLICY,
        "carbon": series(tmp_path, "time,g/kWh\n0,100\n50,400\n100,100\n999,1\n"),
    }
    options["capper"] = budget and "budget:watts=" + series(tmp_path, budget, "budget.csv")
    simulated = simulate(jobs, {"agents": agents}, out=tmp_path / "simulated", **options)
    real = live(tmp_path / "live", jobs, agents, speed=15, agent_processes=2, **options)
    real.check()
    expected = {
        "a": ["x", 0.5, "sleep", 1, "wake", "z", "sleep"],
        "b": ["sleep", "wake", "y", "sleep", 0.5, 1],
    }
    for folder in (simulated.folder, real.folder):
        found = decisions(folder)
        if budget:  # a wake then follows its launch, since it must be paid for
            found, expected = (
                {host: [each for each in acts if each != "wake"] for host, acts in them.items()}
                for them in (found, expected)
            )
        assert found["b"] == expected["b"]
        assert found["a"] in (expected["a"], expected["a"][:-1])  # the run may end before the last request
    assert real.summary["energy_j"] == pytest.approx(simulated.summary["energy_j"], rel=0.1)


def test_a_host_that_is_really_stopped_is_woken_for_its_job(tmp_path):
    """The commands stop and continue the agent's process, for longer than it takes to be given up."""
    (tmp_path / "signal_host.py").write_text(
        "import contextlib, json, os, signal, sys\n"
        "pids = json.load(open('run/live/pids.json'))\n"
        "with contextlib.suppress(ProcessLookupError):  # the run may have ended\n"
        "    os.kill(pids['agent-' + sys.argv[2]], getattr(signal, sys.argv[1]))\n"
        "print(*sys.argv[1:], file=open('calls', 'a'))\n"
    )
    (tmp_path / "jobs.json").write_text(json.dumps([job("x", submit=7, duration=1, cmd="true")]))
    (tmp_path / "cluster.json").write_text(json.dumps({"agents": [sleeper("a"), sleeper("b")]}))
    command = f"{shlex.quote(sys.executable)} signal_host.py %s {{host}}"
    flags = ["--sleep-command", command % "SIGSTOP", "--wake-command", command % "SIGCONT"]
    flags += ["--executor", "process", "--unreachable-after", "2", "--carbon", "100", "--out", "run"]
    arguments = ["run", "jobs.json", "--cluster", "cluster.json", "--plugin", POLICY, "-p", "green", *flags]
    argv = [sys.executable, "-m", "mesowatt", *arguments]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0 and "dropped a stream" not in done.stderr, done.stderr
    run = Run(tmp_path / "run")
    run.check()
    assert run.summary["jobs"]["finished"] == 1
    assert lines_of(run.folder, "agent_returned") and not lines_of(run.folder, "agent_unreachable")
    calls = (tmp_path / "calls").read_text().splitlines()
    assert [call for call in calls if call.endswith("b")] == ["SIGSTOP b", "SIGCONT b"]
    assert [call for call in calls if call.endswith("a")][-1] == "SIGCONT a"
