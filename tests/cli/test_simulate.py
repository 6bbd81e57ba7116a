"""The command line, as a user meets it."""

import csv
import dataclasses
import hashlib
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

from mesowatt import example
from mesowatt.api import Keywords
from mesowatt.options import Options

EXAMPLE = [example.WORKLOAD, "--cluster", example.CLUSTER]


def write(path, text):
    path.write_text(text if isinstance(text, str) else json.dumps(text))
    return path.name


def test_init_gives_files_that_run_with_a_policy_of_at_most_15_lines(mesowatt, tmp_path):
    suggested = mesowatt("init", "lab").stdout.splitlines()[-1].split()[1:]
    assert "112 finished" in mesowatt(*suggested, "--out", "run").stdout
    assert len((tmp_path / "lab/policy.py").read_text().splitlines()) <= 15
    rows = list(csv.DictReader(io.StringIO(mesowatt("export", "run", "--format", "tasks").stdout)))
    assert (len(rows), rows[0]["job"], rows[0]["host"], rows[0]["state"]) == (
        112,
        "render-12",
        "a-01",
        "finished",
    )
    assert "exists" in mesowatt("init", "lab", status=2).stderr


def test_the_run_folder(mesowatt, tmp_path):
    mesowatt("simulate", *EXAMPLE, "-p", "bin-pack", "--seed", 4, "--out", "run")
    record = json.loads((tmp_path / "run/run.json").read_text())
    assert (record["format_version"], record["seed"], record["options"]["policy"]) == (3, 4, "bin-pack")
    hashes = {each["role"]: each["sha256"] for each in record["inputs"]}
    assert hashes["workload"] == hashlib.sha256(example.WORKLOAD.read_bytes()).hexdigest()
    log = [json.loads(line) for line in (tmp_path / "run/logs/framework.log").read_text().splitlines()]
    launched = [line for line in log if line["event"] == "launched"]
    assert (len(launched), launched[1]["job"], launched[1]["colocated"]) == (
        112,
        "crawl-23",
        ["main.crawl-24.1.0"],
    )
    assert any(line["event"] == "offers unused" and " needs " in line["reason"] for line in log)


def test_a_run_is_replaced_only_by_force_and_other_files_stay(mesowatt, tmp_path):
    mesowatt("simulate", *EXAMPLE, "--out", "run", "--until", 0)
    (tmp_path / "run/notes.txt").write_text("mine")
    assert "--force" in mesowatt("simulate", *EXAMPLE, "--out", "run", status=2).stderr
    copies = ["run/inputs/workload.json", "--cluster", "run/inputs/cluster.toml"]
    assert "112 finished" in mesowatt("simulate", *copies, "--out", "run", "--force").stdout
    assert (tmp_path / "run/notes.txt").read_text() == "mine"


def test_an_unplaced_job_is_a_result_with_its_name_and_reason(mesowatt, tmp_path):
    workload = write(
        tmp_path / "w.json", [{"name": "huge", "cpu": 64, "ram": 1}, {"name": "fine", "cpu": 1, "ram": 1}]
    )
    done = mesowatt("simulate", workload, "--cluster", example.CLUSTER)
    assert "'huge'" in done.stderr
    assert "it fits no agent: it needs 64 CPUs and a-01 has 20" in done.stderr
    assert done.stderr.count("--default-duration") == 1
    assert "1 finished" in done.stdout


def test_explain_narrates_offers_and_answers(mesowatt, tmp_path):
    workload = write(tmp_path / "w.json", [{"name": "j", "cpu": 2, "ram": 1, "inst": 2, "duration": 5}])
    cluster = write(tmp_path / "c.json", {"agents": [{"name": "a", "cpus": 3, "mem": 4}]})
    said = [
        " ".join(line.split())
        for line in mesowatt("simulate", workload, "--cluster", cluster, "--explain").stderr.splitlines()
    ]
    assert said[:7] == [
        "0.000 s queue 2 x j",
        "0.000 s offer a: cpus 3, mem 4",
        "0.000 s launch j-2 on a: the first in its order that fits",
        "0.000 s refuse the rest of a for 1 s: cpus 1, mem 3",
        "1.000 s offer a: cpus 1, mem 3",
        "1.000 s hold a: j needs 2 CPUs and a has 1",
        "5.000 s finished j-2",
    ]


def test_a_reader_that_leaves_during_explain_interrupts_the_run_and_the_trace_is_closed(mesowatt, tmp_path):
    workload = write(tmp_path / "w.json", [{"name": "j", "cpu": 1, "ram": 1, "inst": 50_000, "duration": 5}])
    command = [sys.executable, "-m", "mesowatt", "simulate", workload, "--explain", "--out", "run"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([*command, "--cluster", example.CLUSTER], cwd=tmp_path, **pipes) as process:
        assert b"queue    50000 x j" in process.stdout.readline()
        process.stdout.close()
    assert process.returncode == 1
    assert json.loads((tmp_path / "run/summary.json").read_text())["ended"] == "interrupted"
    mesowatt("check", "run")


def test_the_log_names_the_first_32_tasks_that_were_there_before_each_launch(mesowatt, tmp_path):
    jobs = [
        {"name": "j", "cpu": 1, "ram": 0, "inst": 50, "duration": 5},
        {"name": "wide", "cpu": 10, "ram": 0, "units": 2, "duration": 5},
    ]
    cluster = {"agents": [{"name": "a", "cpus": 60, "mem": 0}, {"name": "b", "cpus": 10, "mem": 0}]}
    files = [write(tmp_path / "w.json", jobs), "--cluster", write(tmp_path / "c.json", cluster)]
    mesowatt("simulate", *files, "-p", "fcfs", "--out", "run")
    log = [json.loads(line) for line in (tmp_path / "run/logs/framework.log").read_text().splitlines()]
    launched = [line for line in log if line["event"] == "launched"]
    ids = [f"main.j-{number}.1.0" for number in range(50, 18, -1)]
    assert [line["colocated"] for line in launched] == [ids[:before] for before in range(51)]
    assert launched[-1] == {
        "event": "launched",
        "level": "info",
        "t": 0,
        "job": "wide",
        "attempt": 1,
        "hosts": ["a", "b"],
        "colocated": ids,
    }


PLUGIN = """
from mesowatt import Policy, register

@register("mine")
class Mine(Policy):
    def schedule(self, view):
        {}
"""


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("1 / 0", "policy 'mine' raised ZeroDivisionError: division by zero"),
        (
            "for _ in range(3): view.launch(next(iter(view.queue)), view.pool.hosts['d-01'])",
            "policy 'mine' asked to launch 'render-10' on 'd-01', but it needs 4 CPUs and d-01 has 0",
        ),
    ],
)
def test_a_policy_that_breaks_is_named_with_its_own_frames_only(mesowatt, tmp_path, body, message):
    plugin = write(tmp_path / "mine.py", PLUGIN.format(body))
    error = mesowatt("simulate", *EXAMPLE, "--plugin", plugin, "-p", "mine", "--out", "run", status=1).stderr
    assert message in error
    assert error.count("File ") == error.count('File "mine.py", line 7') == 1
    assert json.loads((tmp_path / "run/trace.jsonl").read_text().splitlines()[-1])["reason"] == "error"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-p", "binpack"], "did you mean 'bin-pack'"),
        (["-p", "first-fit:sorted=1"], "unknown option 'sorted'"),
        (["-p", "first-fit:refuse=soon"], "refuse=soon"),
        (["-p", "bin-pack+best-fit"], "not a queue"),
        (["-p", "best-fit"], "fcfs+best-fit"),
        (["--until", "-1"], "--until must be 0 or more"),
        (["--until", "nan"], "--until must be 0 or more"),
        (["--until", "inf"], "--until must be at most 1e+12"),
        (["--plugin", "absent.py"], "absent.py: no such plugin file"),
        (["--capper", "budget:watts=400"], "under the cluster's idle draw of 430 W"),
    ],
)
def test_bad_options_exit_2_in_one_line_and_leave_nothing(mesowatt, tmp_path, arguments, cause):
    error = mesowatt("simulate", *EXAMPLE, *arguments, status=2).stderr
    assert cause in error
    assert (len(error.splitlines()), list(tmp_path.iterdir())) == (1, [])


def test_policies_lists_options_and_plugins(mesowatt):
    listed = {
        each["name"]: each
        for each in json.loads(mesowatt("policies", "--json", "--plugin", example.POLICY).stdout)
    }
    assert listed["longest-first"]["summary"] == "Fill each offer, starting with the jobs that run longest."
    assert listed["bin-pack"]["options"] == {"sorted_offers": "false", "refuse": "1.0"}


def test_the_python_keywords_are_the_options():
    assert [name for name in Keywords.__annotations__ if name not in ("placement", "priority", "gate")] == [
        field.name for field in dataclasses.fields(Options)
    ]


def test_a_run_of_format_version_1_opens(mesowatt):
    """The worked example of docs/models/models.md, as that format stored it. The folder must never be changed."""
    folder = Path(__file__).parent.parent / "data/run-v1"
    summary = json.loads(mesowatt("analyze", folder, "--json").stdout)
    assert (round(summary["makespan_s"], 3), round(summary["energy_j"], 1)) == (126.491, 18_973.7)
    mesowatt("check", folder)
    inputs = [folder / "inputs/workload.json", "--cluster", folder / "inputs/cluster.toml"]
    assert "126.491" in mesowatt("simulate", *inputs, "-p", "bin-pack").stdout
