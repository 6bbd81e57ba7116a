"""Classes, objects, DataFrames and numpy's numbers as inputs, and DataFrames and HTML as outputs."""

import base64
import json
import re
import threading

import nbformat
import numpy as np
import pandas as pd
import pytest
from nbclient import NotebookClient

import mesowatt
from mesowatt import InputError
from mesowatt_framework.api.registry import everything
from tests.conftest import ROOT

JOBS = [{"name": f"j{s}", "cpu": 1, "ram": 0, "duration": s, "watts": 30} for s in (20, 30, 10)]
CLUSTER = {"agents": [{"name": "a", "cpus": 1, "mem": 1, "watts": 100, "idle_watts": 20}]}
SHORTEST, LONGEST = pytest.approx(40 / 3), pytest.approx(80 / 3)


class ByLength(mesowatt.Priority):
    sign: float = 1

    def key(self, job, view):
        return self.sign * job.duration_us


class Fcfs(mesowatt.Policy):
    """Starts only so many jobs."""

    def __init__(self, most: int = 2):
        self.most, self.started = most, []

    def schedule(self, view):
        for entry in view.queue:
            if len(self.started) < self.most and view.pool.hosts["a"].fits(entry.job):
                self.started.append(view.launch(entry, view.pool.hosts["a"]).name)


def test_each_run_gets_its_own_copy_and_the_name_is_given_back():
    policy, before = Fcfs(1), everything()
    runs = [mesowatt.simulate(JOBS, CLUSTER, policy=each) for each in (policy, policy, Fcfs, Fcfs, "fcfs")]
    assert [run.summary["jobs"]["finished"] for run in runs] == [1, 1, 2, 2, 3]
    assert runs[0].summary["frameworks"]["main"]["policy"] == "my-Fcfs"
    assert policy.started == []
    assert everything() == before


def test_a_priority_and_a_capper_as_class_or_object():
    class Half(mesowatt.Capper):
        first_cap = 0.3

    longest = ByLength()
    longest.sign = -1
    waits = [mesowatt.simulate(JOBS, CLUSTER, policy="fcfs", priority=each) for each in (ByLength, longest)]
    assert [run.summary["mean_wait_s"] for run in waits] == [SHORTEST, LONGEST]
    assert mesowatt.simulate(JOBS, CLUSTER, capper=Half()).summary["peak_watts"] == pytest.approx(36)


def test_what_is_no_policy_or_cannot_be_copied_is_refused():
    locked = Fcfs()
    locked.lock = threading.Lock()
    for given, said in (
        (ByLength, "give it as priority="),
        (print, "extends Policy"),
        (locked, "its own copy"),
    ):
        with pytest.raises(InputError, match=said):
            mesowatt.simulate(JOBS, CLUSTER, policy=given)


def test_a_plugin_does_not_take_an_objects_place(tmp_path):
    plugin = tmp_path / "plugin.py"
    plugin.write_text("import mesowatt\n@mesowatt.register('bylength')\nclass Other(mesowatt.Priority): ...")
    with pytest.raises(InputError, match="rename one"):
        mesowatt.simulate(JOBS, CLUSTER, policy="fcfs", priority=ByLength(), plugin=plugin)


def test_frames_and_numpy_go_in_and_frames_come_out():
    jobs = pd.DataFrame({"name": [1, 2], "cpu": 1, "ram": 0, "inst": [2, np.nan], "watts": 30})
    jobs["duration"] = pd.to_timedelta([10, 20], unit="s")
    carbon = pd.Series([360, 720, 720], pd.date_range("2025-01-01", periods=3, freq="20s", tz="UTC"))
    agents = pd.DataFrame(CLUSTER["agents"])
    run = mesowatt.simulate(
        jobs, agents, seed=np.int64(1), until=np.float32(99), carbon=carbon, start_time="2025-01-01"
    )
    assert run.dataframe("tasks")[["job", "end"]].values.tolist() == [["1-2", 10], ["1-1", 20], ["2", 40]]
    assert run.summary["emissions_g"] == pytest.approx(0.3)
    assert list(run.dataframe("SELECT job, wait FROM jobs WHERE wait > ?", [99]).columns) == ["job", "wait"]
    entry = {"name": np.str_("n"), "cpu": np.int32(1), "ram": np.float64(0), "duration": np.float64(2.5)}
    assert mesowatt.simulate([entry], CLUSTER).summary["makespan_s"] == 2.5


@pytest.mark.system
def test_a_run_shows_its_charts_and_escapes_names():
    name = "<script>alert(1)</script>"
    jobs = [JOBS[0] | {"name": name}, JOBS[1] | {"name": name + "2", "cpu": 9}]
    for trace, has_charts in (("plain", True), ("none", False)):
        html = mesowatt.simulate(jobs, CLUSTER, trace=trace)._repr_html_()
        pictures = [base64.b64decode(each).decode() for each in re.findall('base64,([^"]+)', html)]
        assert "&lt;script&gt;" in html and "<script" not in "".join([html, *pictures])
        assert bool(pictures) == has_charts and all("<svg" in each for each in pictures)


@pytest.mark.system
def test_a_study_of_objects_sweeps_and_resumes(tmp_path, capsys):
    study = {
        "workload": pd.DataFrame(JOBS),
        "cluster": CLUSTER,
        "scenarios": [
            {"name": "by length", "policy": "fcfs", "priority": ByLength, "priority.sign": np.array([1, -1])},
            {"name": "object", "policy": Fcfs(3)},
        ],
    }
    for _ in range(2):
        result = mesowatt.compare(study, out=tmp_path / "study")
    assert "0 to make, 3 kept" in capsys.readouterr().err
    assert sorted(result.dataframe()["mean_wait_s"]) == [SHORTEST, pytest.approx(70 / 3), LONGEST]


@pytest.mark.system
def test_the_tutorial_notebook_runs(tmp_path):
    path = ROOT / "examples/learning/tutorial.ipynb"
    assert not any(cell.get("outputs") for cell in json.loads(path.read_bytes())["cells"])
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("<img" in output.get("data", {}).get("text/html", "") for output in outputs) == 3
    assert any("The results are the same." in output.get("text", "") for output in outputs)
