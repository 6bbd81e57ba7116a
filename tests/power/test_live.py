"""Telemetry, capping and `status` in runs of real processes."""

import json
import subprocess

import pytest

from mesowatt import Run
from tests.live.processes import Background, finishes, lines_of, posted, wait_for

AGENTS = [{"name": name, "cpus": 4, "mem": 1000, "watts": 150, "idle_watts": 50} for name in "ab"]


def job(name, host, watts, duration):
    """With exponent 1, a cap stretches a job and leaves its energy as it was."""
    return {
        "name": name,
        "host": host,
        "cpu": 1,
        "ram": 1,
        "watts": watts,
        "duration": duration,
        "exponent": 1,
    }


@pytest.fixture
def start_run(tmp_path):
    started = []

    def start(jobs, *flags):
        (tmp_path / "jobs.json").write_text(json.dumps(jobs))
        (tmp_path / "cluster.json").write_text(json.dumps({"agents": AGENTS}))
        arguments = ["run", "jobs.json", "--cluster", "cluster.json", "--out", "run", *flags]
        started.append(Background(tmp_path, 0, arguments))
        return started[0]

    yield start
    for command in started:
        command.process.kill()
        command.process.wait()


def caps(run):
    return [(line["host"], line["cap"]) for line in lines_of(run, "cap")]


def test_a_capper_acts_through_the_embedded_broker_and_status_shows_it(start_run, mesowatt, tmp_path):
    run = tmp_path / "run"
    command = start_run([job("hot", "b", 100, 1e6)], "--speed", 10, "--capper", "extrema:high=170,low=0")
    wait_for(lambda: caps(run))
    status = json.loads(mesowatt("status", "run", "--json").stdout)
    assert [(agent["cap"], agent["watts"]) for agent in status["agents"]][1] == (0.5, 100)

    watcher = Background(tmp_path, 1, ["status", "run", "--watch", "--interval", 0.1])
    wait_for(lambda: watcher.stdout.count("Running at") > 1)
    command.process.terminate()
    assert "50.0%" in watcher.ends().stdout


@pytest.mark.system
def test_killing_the_broker_loses_no_task_and_no_energy_and_capping_resumes(start_run, server, tmp_path):
    # Uncapped, the cluster draws 220 W; with a at half, 170 W; once "hot" has ended, 120 W.
    run = tmp_path / "run"
    (tmp_path / "password").write_text("pass word\n")
    flags = ["--broker", f"mqtt://tester@127.0.0.1:{server.port}", "--broker-password-file", "password"]
    flags += ["--speed", 20, "--capper", "extrema:high=200,low=150,window=1"]
    command = start_run([job("hot", "a", 100, 100), job("long", "b", 20, 450)], *flags)

    wait_for(lambda: caps(run))
    server.kill()
    wait_for(lambda: finishes(run))
    ended_at = lines_of(run, "job_ended")[0]["t"]
    before = caps(run)
    assert before[0] == ("a", 0.5)
    assert all(cap == 0.5 for _, cap in before)
    server.start()
    command.ends()

    assert dict(caps(run)) == dict.fromkeys(dict(before), 1)
    assert lines_of(run, "cap")[-1]["t"] > ended_at
    assert finishes(run) == {"hot": 1, "long": 1}
    Run(run).check()
    summary = Run(run).summary
    assert summary["energy_j"] == pytest.approx(100 * summary["makespan_s"] + 100 * 100 + 20 * 450, abs=1)
    assert "lost the broker" in command.stderr
    assert not any(b"pass word" in path.read_bytes() for path in run.rglob("*") if path.is_file())


@pytest.mark.system
def test_mosquitto_sub_shows_json_from_the_embedded_broker(start_run, tmp_path):
    start_run([job("hot", "a", 100, 1e6)], "--speed", 10, "--agent-processes", 2)
    broker = posted(tmp_path / "run", "broker.json")
    wait_for(lambda: lines_of(tmp_path / "run", "task_started"))
    where = ["-h", broker["host"], "-p", str(broker["port"]), "-t", f"{broker['topic']}/agents/a/+"]
    shown = subprocess.run(["mosquitto_sub", *where, "-C", "4"], capture_output=True, check=True, timeout=60)
    status, *_, second = map(json.loads, shown.stdout.splitlines())
    assert status == {"status": "online", "hosts": ["a"]}
    assert second["agents"] == [
        {"host": "a", "watts": 150, "cap": 1, "cpus": 1, "mem": 1, "gpus": 0, "tasks": 1}
    ]
