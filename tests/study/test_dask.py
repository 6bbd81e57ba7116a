"""A real scheduler and workers on loopback. The workers have mounts of their own, which hide the client's folder."""

import json
import os
import subprocess
import sys
import time

import pytest

pytestmark = pytest.mark.system

DASK = (sys.executable, "-m", "dask")
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture
def scheduler(lab, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("dask")
    hidden = (
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs none "$0" && exec "$@"',
        lab,
    )
    if sys.platform != "linux" or subprocess.run([*hidden, "test", "!", "-e", lab / "jobs.json"]).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("cannot make a mount namespace")
    contact = elsewhere / "scheduler.json"
    common = (*LOOPBACK, "--scheduler-file", contact)
    worker = [*hidden, *DASK, "worker", *common, "--nthreads", "1", "--no-nanny"]
    commands = ([*DASK, "scheduler", *common, "--port", "0"], worker, worker)
    processes = [subprocess.Popen(command, cwd=elsewhere) for command in commands]
    try:
        while not (contact.exists() and contact.read_text().endswith("}")):
            assert processes[0].poll() is None
            time.sleep(0.1)
        yield json.loads(contact.read_text())["address"]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_workers_that_share_no_folder_give_the_same_runs_as_this_machine(lab, mesowatt, scheduler):
    (lab / "inner").mkdir()
    (lab / "inner/big.toml").write_text('base = "../cluster.toml"\namend = [{ cpus = 1 }]')
    (lab / "carbon.csv").write_text("time,intensity\n0,360\n1000,360\n")
    flags = ["compare", lab / "jobs.json", "--cluster", "inner/big.toml", "--carbon", lab / "carbon.csv"]
    flags += ["--plugin", lab / "plugin.py", "-p", "mine", "-p", "fcfs+random", "-p", "mine:fate=raises"]

    there = mesowatt(*flags, "--out", "there", "--dask", scheduler, status=1)
    mesowatt(*flags, "--out", "here", status=1)

    assert "ValueError: no luck" in there.stderr
    assert json.loads((lab / "there/runs/mine-seed0/summary.json").read_text())["emissions_g"] == 2.6
    for file in ("results.csv", "runs/mine-seed0/trace.jsonl", "runs/fcfs-random-seed0/trace.jsonl"):
        assert (lab / "there" / file).read_bytes() == (lab / "here" / file).read_bytes()
    assert "1 to make, 2 kept" in mesowatt(*flags, "--out", "there", status=1).stderr
