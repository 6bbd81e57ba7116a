"""A real scheduler and workers on loopback. The workers have mounts of their own, which hide the client's folder."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass

import pytest

from mesowatt import Priority, compare
from mesowatt.run_files import open_trace
from mesowatt.study import remote
from mesowatt.study.api import search
from mesowatt.study.runner import run_study
from mesowatt.study.scenarios import read_study
from mesowatt_core.errors import MesowattError

pytestmark = pytest.mark.system

DASK = (sys.executable, "-m", "dask")
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture
def processes():
    """The scheduler's, then the workers'."""
    return []


@pytest.fixture
def scheduler(lab, tmp_path_factory, processes):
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
    processes += [subprocess.Popen(command, cwd=elsewhere) for command in commands]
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
    for file in ("results.csv", "runs/mine-seed0/trace.jsonl.zst", "runs/fcfs-random-seed0/trace.jsonl.zst"):
        with open_trace(lab / "here" / file) as local, open_trace(lab / "there" / file) as remote:
            assert remote.read() == local.read().replace(f"{lab}/".encode(), b"")  # a worker's are relative
    assert "1 to make, 2 kept" in mesowatt(*flags, "--out", "there", status=1).stderr


def test_what_a_policy_loads_and_opens_reaches_the_workers_and_is_watched(lab, mesowatt, scheduler):
    (lab / "lib/far").mkdir(parents=True)
    (lab / "lib/far/__init__.py").write_text(
        "import os\nX = os.path.exists('order') and open('order').read()"
    )
    (lab / "order").write_text("longest")
    (lab / "beside.py").write_text(
        "import sys\nsys.path.append('lib')\nimport far\nLONGEST_FIRST = far.X == 'longest'"
    )
    jobs = [{"name": f"j{seconds}", "cpu": 2, "ram": 1, "duration": seconds} for seconds in (10, 30)]
    (lab / "jobs.json").write_text(json.dumps(jobs))
    flags = ["compare", "jobs.json", "--cluster", "cluster.toml", "--plugin", "plugin.py", "-p", "mine"]

    def outcome():
        said = mesowatt(*flags, "--out", "out", "--dask", scheduler).stderr
        return "1 kept" in said, json.loads((lab / "out/runs/mine-seed0/summary.json").read_text())[
            "max_wait_s"
        ]

    assert [outcome(), outcome()] == [(False, 30), (True, 30)]
    (lab / "order").write_text("shortest")
    assert outcome() == (False, 10)


def test_the_loss_of_the_last_worker_ends_the_comparison(lab, scheduler, processes, monkeypatch, capsys):
    from distributed import Client

    with Client(scheduler, set_as_default=False) as client:
        client.wait_for_workers(2)
    count = Client.nthreads

    def count_then_kill(client):
        threads = count(client)
        for worker in processes[1:]:
            worker.kill()
        return threads

    monkeypatch.setattr(Client, "nthreads", count_then_kill)
    monkeypatch.setattr(remote, "_WORKER_PATIENCE_S", 0)
    study = read_study(lab / "jobs.json", {"cluster": "cluster.toml"})

    with pytest.raises(MesowattError, match=r"the last Dask worker at .* is gone"):
        run_study(study, lab / "out", dask=scheduler)
    assert "has no workers left" in capsys.readouterr().err


def test_a_search_on_generated_workloads_gives_the_same_front_on_dask(lab, scheduler):
    study = {
        "workload": "generate:jobs=6,mean_gap=0,max_cpus=1",
        "cluster": "cluster.toml",
        "plugin": "plugin.py",
    }
    study |= {"policy": "fcfs:priority=wide", "set": "a.mem=64GiB"}
    study["search"] = {"objectives": "mean_wait_s", "holdout": 1, "vary": {"priority.scale": [-1, 1]}}

    there, here = search(study, "there", dask=scheduler), search(study, "here")

    assert [row["priority.scale"] for row in there.front_rows()] == [1]  # the shortest first
    assert there.front_rows() == here.front_rows()


def test_objects_reach_the_workers_with_their_state(lab, scheduler):
    @dataclass
    class Signed(Priority):
        sign: int = 1

        def key(self, job, view):
            return self.sign * job.duration_us

    jobs = [{"name": f"j{seconds}", "cpu": 2, "ram": 1, "duration": seconds} for seconds in (10, 30)]
    study = {"workload": jobs, "cluster": "cluster.toml", "policy": "fcfs"}

    result = compare(study, "out", priority=[Signed(sign=1), Signed(sign=-1)], dask=scheduler)

    assert [row["mean_wait_s"] for row in result.table("runs")] == [5, 15]
