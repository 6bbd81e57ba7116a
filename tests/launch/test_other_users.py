"""What `nobody`, a second user of the machine, can and cannot do."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from mesowatt.launch.own_credentials import own_credentials
from mesowatt_core.errors import InputError
from tests.launch.processes import lines_of, posted, wait_for

pytestmark = pytest.mark.system

NOBODY = 65534
NODE = {"name": "node", "cpus": 2, "mem": 1024}
# Python's own library may lie where only root can read it, so all is imported first.
AS_NOBODY = f"""
import os, sys, encodings.idna, encodings.latin_1, encodings.utf_8_sig, concurrent.futures.thread, structlog, zoneinfo
import mesowatt.cli.components, mesowatt.cli.status, mesowatt.cli.status_view, mesowatt.cli.tables
import mesowatt.launch.standalone, mesowatt.launch.framework, mesowatt.launch.master, mesowatt_protos.status
import mesowatt.formats.recognise, mesowatt.formats.native_workload
from mesowatt.cli.main import main
from mesowatt_framework.api.registry import build_policy
from mesowatt_protos.access import Credentials
build_policy("first-fit"), Credentials.make(tls=True), mesowatt.load_workload(os.environ["WORKLOAD"])
os.setgroups([]), os.setgid({NOBODY}), os.setuid({NOBODY})
main()
"""


class Nobody:
    def __init__(self, folder):
        self.folder, self.started = folder, []
        self.proof = folder / "proof"
        job = {"name": "theirs", "cpu": 1, "ram": 1, "duration": 1, "cmd": f"touch {self.proof}"}
        (folder / "theirs.json").write_text(json.dumps([job]))

    def start(self, *arguments):
        env = {"MESOWATT_HOME": str(self.folder / "own"), "WORKLOAD": "theirs.json"}
        command = [sys.executable, "-c", AS_NOBODY, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        self.started.append(subprocess.Popen(command, cwd=self.folder, env=os.environ | env, **pipes))
        return self.started[-1]

    def fails(self, *arguments):
        process = self.start(*arguments)
        said = process.communicate(timeout=90)[0]
        assert process.returncode in (1, 2), said
        return said

    def can_read(self, path):
        identity = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        return not subprocess.run(["cat", path], capture_output=True, cwd="/", **identity).returncode


@pytest.fixture
def nobody():
    if os.name != "posix" or os.geteuid():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs root")
    folder = Path(tempfile.mkdtemp(prefix="mesowatt-nobody-"))  # pytest's own are closed to others
    folder.chmod(0o755)
    os.chown(folder, NOBODY, NOBODY)
    yield (user := Nobody(folder))
    for process in user.started:
        process.kill()
        process.communicate()
    shutil.rmtree(folder)


def assert_is_kept_out(nobody, address, credentials):
    """Not even with the certificate, which any client is shown."""
    (guess := nobody.folder / "guess").mkdir()
    (guess / "master.crt").write_text((credentials / "master.crt").read_text())
    (guess / "token").write_text("guess")
    submit = ["framework", "theirs.json", "--name", "theirs", "--master", address, "--wait", 0]
    assert "TLS failed" in nobody.fails(*submit)
    assert "hung up" in nobody.fails(*submit, "--insecure")
    assert "token is missing or wrong" in nobody.fails(*submit, "--credentials", guess)
    assert "token is missing or wrong" in nobody.fails("status", "--master", address, "--credentials", guess)


def test_a_master_without_options_takes_only_its_users_commands(nobody, start, inputs, tmp_path, monkeypatch):
    monkeypatch.setenv("MESOWATT_HOME", str(own := nobody.folder / "roots"))
    inputs([{"name": "mine", "cpu": 1, "ram": 1, "duration": 1, "cmd": "true"}], [NODE])
    master = start("master", "--listen", "127.0.0.1:0", "--out", "run")
    address = posted(tmp_path / "run", "master.json")["address"]
    agent = start("agent", "--master", address, "--executor", "process")
    assert_is_kept_out(nobody, address, own)
    assert not nobody.can_read(own / "token")

    start("status", "--master", address).ends()
    for command in (start("framework", "jobs.json", "--master", address), agent, master):
        command.ends()
    assert [line["job"] for line in lines_of(tmp_path / "run", "task_launched")] == ["mine"]
    token = (own / "token").read_bytes().strip()
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and token in path.read_bytes()]


def test_a_default_run_takes_no_strangers_jobs(nobody, start, inputs, tmp_path):
    start("run", *inputs([{"name": "mine", "cpu": 1, "ram": 1, "duration": 1000}], [NODE]))
    wait_for(lambda: lines_of(tmp_path / "run", "task_started"))
    assert_is_kept_out(nobody, posted(tmp_path / "run", "master.json")["address"], tmp_path / "run/live")
    assert len(lines_of(tmp_path / "run", "framework_registered")) == 1


@pytest.mark.parametrize("flags", [[], ["--insecure"]])
def test_an_agent_does_not_obey_another_users_master(nobody, start, flags):
    nobody.start("master", "--listen", "127.0.0.1:0", "--out", "run", *flags)
    address = posted(nobody.folder / "run", "master.json")["address"]
    framework = nobody.start("framework", "theirs.json", "--master", address, *flags)
    assert "connected" in framework.stdout.readline()
    assert (
        "TLS failed"
        in start("agent", "--master", address, "--executor", "process", "--wait", 1).ends(1).stderr
    )
    assert not nobody.proof.exists()


def test_a_folder_for_credentials_that_another_user_made_is_refused(nobody, monkeypatch):
    monkeypatch.setenv("MESOWATT_HOME", str(planted := nobody.folder / "planted"))
    planted.mkdir(0o700)
    os.chown(planted, NOBODY, NOBODY)
    with pytest.raises(InputError, match="belongs to another user"):
        own_credentials()
    assert not list(planted.iterdir())


@pytest.mark.parametrize(
    ("command", "folder_mode", "file_mode", "is_open"),
    [
        (["simulate"], 0o755, 0o644, True),
        (["simulate"], 0o755, 0o600, False),
        (["simulate"], 0o700, 0o644, False),
        (["run", "--executor", "process"], 0o755, 0o644, True),
        (["run", "--executor", "process"], 0o755, 0o600, False),
    ],
)
def test_a_workload_gains_no_readers(nobody, start, command, folder_mode, file_mode, is_open):
    (folder := nobody.folder / "inputs").mkdir(folder_mode)
    (workload := folder / "w.json").write_text(
        '[{"name": "secret", "cpu": 1, "ram": 1, "cmd": "echo secret"}]'
    )
    workload.chmod(file_mode)
    (cluster := nobody.folder / "c.json").write_text(json.dumps({"agents": [NODE]}))
    for name in ("logs", "inputs", "sandboxes"):  # a folder that is open, and must stay so
        (nobody.folder / "run" / name).mkdir(parents=True)
    start(*command, workload, "--cluster", cluster, "--out", nobody.folder / "run").ends()
    written = [path for path in (nobody.folder / "run").rglob("*") if path.is_file()]
    assert {path.name: nobody.can_read(path) for path in written} == {path.name: is_open for path in written}
    assert {"trace.jsonl", "summary.json", "w.json", "master.log"} <= {path.name for path in written}
