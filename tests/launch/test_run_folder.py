"""What --force replaces and when, a folder that is in use, and signals."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import mesowatt as api
from mesowatt.cli.demo import demo
from mesowatt.run_files import is_report
from tests.launch.processes import is_alive, lines_of, posted, wait_for

JOB = {"name": "job", "cpu": 1, "ram": 1, "duration": 0.1, "cmd": "echo made > result"}
NODE = {"name": "node", "cpus": 1, "mem": 10}
posix = pytest.mark.skipif(os.name != "posix", reason="signals, shells and file modes")


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): (path.is_file() and path.read_bytes(), path.stat().st_mode)
        for path in [folder, *folder.rglob("*")]
    }


def simulate(out, **options):
    return api.simulate([JOB], {"agents": [NODE]}, out=out, **options)


def plant(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine")
    return names


def test_force_leaves_the_users_files_in_a_folder_of_format_1(tmp_path):
    run = shutil.copytree(Path(__file__).parent.parent / "data/run-v1", tmp_path / "run")
    mine = plant(
        run, "inputs/raw.csv", "inputs/cluster.toml", "logs/lab.log", "report.html", "sandboxes/a/stdout"
    )
    assert simulate(run, force=True).summary["makespan_s"] == 0.1
    assert {(run / name).read_text() for name in mine} == {"mine"}
    assert sorted(path.name for path in (run / "inputs").iterdir()) == [
        "cluster-from-python.json",
        "cluster.toml",
        "raw.csv",
        "workload-from-python.json",
    ]
    assert not list(run.glob(".*"))


@pytest.mark.parametrize("name", ["run.json", "trace.jsonl", "summary.json", "logs/master.log", "inputs"])
def test_a_users_file_with_one_of_our_names_is_never_replaced(tmp_path, name):
    plant(tmp_path, name, "report.html")
    before = contents(tmp_path)
    with pytest.raises(api.InputError, match="which Mesowatt did not write"):
        simulate(tmp_path, force=True)
    assert contents(tmp_path) == before


@posix
def test_force_removes_our_report_and_task_output_but_no_other_file_of_a_sandbox(mesowatt, inputs, tmp_path):
    arguments, run = inputs([JOB], [NODE]), tmp_path / "run"
    mesowatt("run", *arguments, "--executor", "process")
    mesowatt("report", "run", "--out", "run/report.html")
    assert is_report(run / "report.html")
    mesowatt("simulate", *arguments, "--force")
    assert [path.name for path in run.glob("sandboxes/*/*")] == ["result"]
    assert not {"report.html", "logs/agent-node.log"} & contents(run).keys()


def test_the_demo_does_not_overwrite_a_users_report(mesowatt, tmp_path):
    plant(tmp_path, "run/report.html")
    assert "its own report.html" in mesowatt("demo", "--out", "run", "--force", status=2).stderr


@posix
@pytest.mark.parametrize(
    ("flags", "node", "status"),
    [
        (["--executor", "process", "--wrapper", "dokcer run {cmd}"], {}, 2),
        (["--executor", "process", "--power-meter", "rapl", "--powercap-root", "absent"], {}, 2),
        ([], {"ssh": True, "ssh_options": ["-F", "none", "-o", "ProxyCommand=false"]}, 1),
    ],
)
def test_a_run_that_cannot_start_leaves_the_earlier_one_whole(
    mesowatt, inputs, tmp_path, flags, node, status
):
    if node and not shutil.which("ssh"):
        pytest.skip("needs ssh")
    simulate(tmp_path / "run")
    before = contents(tmp_path / "run")
    mesowatt(
        "run", *inputs([JOB], [NODE | node]), "--force", "--listen", "127.0.0.1:0", *flags, status=status
    )
    assert contents(tmp_path / "run") == before


@posix
@pytest.mark.parametrize("how", ["terminate", "kill"])
def test_a_master_that_is_stopped_while_it_waits_loses_no_earlier_run(start, tmp_path, how):
    simulate(run := tmp_path / "run")
    before = contents(run)
    master = start("master", "--listen", "127.0.0.1:0", "--out", "run", "--force")
    posted(run, "master.json")
    getattr(master.process, how)()
    master.process.wait()
    with pytest.raises(api.InputError, match="already holds a run"):
        simulate(run)
    assert contents(run) | {".": None} == before | {".": None}


@pytest.mark.parametrize("command", [["simulate", "w.json"], ["run", "w.json"], ["master"], ["demo"]])
def test_an_empty_out_is_refused(mesowatt, tmp_path, command):
    assert "--out is empty" in mesowatt(*command, "--out", "", status=2).stderr
    with pytest.raises(api.InputError, match="--out is empty"):
        simulate("")
    assert not list(tmp_path.iterdir())


@posix
def test_a_folder_is_locked_until_the_last_child_of_a_killed_run_has_gone(start, inputs, tmp_path):
    command, run = start("run", *inputs([JOB | {"duration": 1000}], [NODE])), tmp_path / "run"
    wait_for(lambda: lines_of(run, "task_started"))
    pids = posted(run, "pids.json")
    assert "is in use" in start("master", "--resume", "run").ends(2).stderr
    os.kill(pids["agent-node"], signal.SIGSTOP)
    try:
        command.process.kill()
        wait_for(lambda: not is_alive(pids["master"]))
        with pytest.raises(api.InputError, match="is in use"):
            simulate(run, force=True)
    finally:
        os.kill(pids["agent-node"], signal.SIGKILL)
    wait_for(lambda: not any(map(is_alive, pids.values())))
    assert simulate(run, force=True).summary["ended"] == "complete"


ON_A_TERMINAL = "import os, sys; os.login_tty(0); os.execv(sys.executable, [sys.executable, *sys.argv[1:]])"
ENDLESS = """
import mesowatt, pathlib
@mesowatt.register("endless")
class Endless(mesowatt.Policy):
    def schedule(self, view):
        pathlib.Path("begun").touch()
        view.wake_at(view.now_us + 1_000_000)
"""


@posix
@pytest.mark.parametrize("how", ["close the terminal", "terminate"])
@pytest.mark.parametrize("command", ["simulate", "run", "master"])
def test_a_run_that_is_cut_short_has_a_closed_trace_and_a_summary(command, how, start, inputs, tmp_path):
    (tmp_path / "endless.py").write_text(ENDLESS)
    arguments, policy = inputs([JOB], [NODE]), ["--plugin", "endless.py", "-p", "endless"]
    arguments = ["--listen", "127.0.0.1:0", "--out", "run"] if command == "master" else [*arguments, *policy]
    window, terminal = os.openpty()
    line = [sys.executable, "-c", ON_A_TERMINAL, "-m", "mesowatt", command, *arguments]
    with open(window, "rb") as screen, subprocess.Popen(line, cwd=tmp_path, stdin=terminal) as process:
        os.close(terminal)
        try:
            if command == "master":
                contact = ["--master", posted(tmp_path / "run", "master.json")["address"]]
                start("agent", *contact)
                start("framework", "jobs.json", *contact, *policy)
            wait_for((tmp_path / "begun").exists)
            if how == "terminate":
                process.terminate()
            else:
                screen.close()
                process.send_signal(signal.SIGHUP)  # the shell's, after the kernel's
            assert process.wait(90) == 130
        finally:
            process.kill()
    assert lines_of(tmp_path / "run")[-1]["reason"] == "interrupted"
    assert json.loads((tmp_path / "run/summary.json").read_text())["ended"] == "interrupted"


@posix
def test_the_demos_report_is_as_private_as_its_workload(tmp_path, monkeypatch):
    (workload := tmp_path / "w.json").write_text(json.dumps([JOB]))
    workload.chmod(0o600)
    monkeypatch.setattr("mesowatt.example.WORKLOAD", workload)
    plant(tmp_path, "run/notes.txt")
    demo(out=tmp_path / "run")
    assert (tmp_path / "run/report.html").stat().st_mode & 0o777 == 0o600
