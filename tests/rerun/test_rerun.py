import json
import shutil
from pathlib import Path

import pytest
import typer
from msgspec.structs import replace

import mesowatt
from mesowatt import InputError
from mesowatt.cli.rerun import rerun
from mesowatt.experiment import run_folder
from mesowatt.rerun.study import _differing
from tests.conftest import ROOT
from tests.formats import test_opendc as opendc
from tests.support import DATA

JOBS = [{"name": f"j{s}", "cpu": 2, "ram": 0, "duration": s, "watts": 30} for s in (20, 30, 10)]
CLUSTER = {"agents": [{"name": "a", "cpus": 2, "mem": 1, "watts": 100, "idle_watts": 20}]}
SAME = "The results are the same."
PLUGIN = """
import pathlib, mesowatt, beside
pathlib.Path({mark!r}).touch()

@mesowatt.register("signed")
class Signed(mesowatt.Priority):
    def key(self, job, view):
        return beside.SIGN * job.duration_us
"""


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    (tmp_path / "in/work").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def again(capsys):
    def run(folder="run", out="again", **flags):
        capsys.readouterr()
        rerun(Path(folder), Path(out), **flags)
        return capsys.readouterr().out

    return run


def write(name, content):
    path = Path("in", name).absolute()
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def edit(change, file="run/run.json"):
    record = json.loads(Path(file).read_bytes())
    change(record)
    Path(file).write_text(json.dumps(record))


def nested_inputs():
    """Files that name others, by absolute and relative paths."""
    nodes = write("nodes.conf", "NodeName=a CPUs=2 RealMemory=100\n")
    base = write("slurm.conf", f"ClusterName=c\nInclude {nodes}\nPartitionName=p Nodes=a Default=YES\n")
    write("cluster.toml", f"base = '{base}'\n[[amend]]\nname = 'a'\nwatts = 100\nidle_watts = 20\n")
    write("jobs.json", JOBS)
    write("work/jobs.json", [JOBS[0] | {"duration": 7}])
    both = {"one": Path("in/jobs.json").absolute(), "two": "work/jobs.json"}
    write("all.toml", "".join(f"[[frameworks]]\nname = '{k}'\nworkload = '{v}'\n" for k, v in both.items()))
    write("pue.csv", "time,pue\n0,1.2\n30,1.5\n900,1.5\n")
    budget = write("budget.csv", "time,watts\n0,40\n30,90\n900,90\n")
    return {"policy": "fcfs", "capper": f"budget:watts={budget}"}


def test_from_a_moved_folder_with_the_originals_gone(again, monkeypatch, tmp_path):
    options = nested_inputs()
    with monkeypatch.context() as patch:
        patch.chdir("in/work")
        mesowatt.simulate("../all.toml", "../cluster.toml", pue="../pue.csv", out=tmp_path / "run", **options)
    shutil.rmtree("in")
    Path("run").rename("moved")
    assert SAME in again("moved")
    assert Path("again/trace.jsonl").read_bytes() == Path("moved/trace.jsonl").read_bytes()
    assert Path("again/run.json").read_bytes() == Path("moved/run.json").read_bytes()


def test_slurms_files(again):
    site = shutil.copytree(ROOT / "examples/planner", Path("in/site").absolute())
    policy = f"slurm:accounts={site}/accounts.cfg,qos=in/site/qos.txt"
    mesowatt.simulate(
        site / "jobs.txt", site / "site.toml", policy=policy, jobs="1:20", out="run", trace="none"
    )
    shutil.rmtree("in")
    assert SAME in again()


def test_an_opendc_folder_with_its_own_machine(again, tmp_path):
    opendc.store(tmp_path / "in/tasks.parquet", opendc.TITLES, "(1, 0, 9000, 2, 2000, 1)")
    opendc.store(tmp_path / "in/fragments.parquet", "id, duration, cpu_usage", "(1, 9000, 500)")
    write(
        "topology.json", opendc.topology(opendc.HOST | {"powerModel": {"modelType": "linear"} | opendc.POWER})
    )
    assert mesowatt.simulate(tmp_path / "in", out="run", trace="none").summary["energy_j"]
    shutil.rmtree("in")
    assert SAME in again()


def test_data_from_python_and_not_the_file_that_it_came_from(again):
    read = mesowatt.load_workload(write("jobs.json", JOBS))
    shutil.rmtree("in")
    run = mesowatt.simulate(replace(read, jobs=read.jobs[1:]), CLUSTER, set="a.cpus=4", trace="none")
    assert SAME in again(run.folder)
    assert mesowatt.Run("again").summary["makespan_s"] == 30


@pytest.mark.parametrize("name", ["run-v1", "run-v1-crash", "run-v2", "run-v3"])
def test_earlier_formats(again, name):
    said = again(DATA / name)
    assert mesowatt.Run("again").summary["makespan_s"] == mesowatt.Run(DATA / name).summary["makespan_s"]
    # In format 1 a wide job's tasks ended one by one: this run's first at 125 s, where both now end at 225 s.
    assert ("cpu_seconds: 345.0 before, 445.0 now" if name == "run-v1-crash" else SAME) in said
    assert ("mean_bounded_slowdown: 1.0 before" in said) == (name == "run-v1")


def test_it_says_what_differs_and_why(again):
    mesowatt.simulate(JOBS, CLUSTER, policy="fcfs", out="run")
    edit(lambda record: record.update(version="0.0.1") or record["options"].update(policy="sjf"))
    said = again()
    assert "first at 0 s, j10: nothing before, launched on a now" in said
    assert "max_wait_s: 50.0 before, 30.0 now" in said
    assert "another version of Mesowatt made it (0.0.1" in said
    with pytest.raises(typer.Exit) as ended:
        again(force=True, exit_code=True)
    assert ended.value.exit_code == 1


def test_a_scenario_is_compared_with_itself_when_the_ranking_changes():
    before = [{"scenario": "a", "makespan_s": "1"}, {"scenario": "b", "makespan_s": "2"}]
    now = [before[1], before[0] | {"makespan_s": "3"}]
    assert list(_differing("t", before, now)) == ["t, line 2 (a): makespan_s: 1.0 before, 3.0 now"]


def test_a_study_that_has_only_its_runs(again):
    shutil.copytree(DATA / "run-v2", "run/runs/old-seed0")
    makespan = mesowatt.Run(DATA / "run-v2").summary["makespan_s"]
    Path("run/results.csv").write_text("scenario,baseline\nold,old\n")
    Path("run/runs.csv").write_text(
        "scenario,seed,folder,error,makespan_s,finished\n"
        f"old,0,runs/old-seed0,,{makespan},999\nbroken,0,runs/broken-seed0,no luck,,\n"
    )
    (difference,) = json.loads(again(as_json=True))["differences"]
    assert "(old, seed 0): finished: 999.0 before" in difference
    edit(lambda record: record["options"].update(plugin=["mine.py"]), "run/runs/old-seed0/run.json")
    with pytest.raises(InputError, match="Nothing was run"):
        again(out="third")


def test_a_plugin_needs_consent_and_brings_its_modules(again, mesowatt, tmp_path):
    mark = tmp_path / "ran"
    write("beside.py", "SIGN = -1")
    plugin = write("plugin.py", PLUGIN.format(mark=str(mark)))
    files = (write("jobs.json", JOBS), "--cluster", write("cluster.json", CLUSTER), "--plugin", plugin)
    mesowatt("simulate", *files, "-p", "fcfs:priority=signed", "--out", "run")
    shutil.rmtree("in")
    mark.unlink()
    with pytest.raises(InputError, match=r"would run the plugin plugin\.py(?s:.*)--trust"):
        again()
    assert not mark.exists() and not Path("again").exists()
    assert SAME in mesowatt("rerun", "run", "--out", "again", "--trust").stdout
    assert mark.exists()


@pytest.mark.parametrize(
    "options",
    [
        {"executor": "process"},
        {"executor": "process", "sleep_command": "true", "wake_command": "true"},
        {"broker": "mqtt://127.0.0.1:1"},
        {"broker_password_file": "password"},
        {"listen": "127.0.0.1:0"},
        {},
    ],
)
def test_a_live_run_reaches_out_only_with_consent(again, options):
    remote = {} if options else {"ssh": True, "name": "localhost", "ssh_command": "false"}
    mesowatt.simulate(JOBS, [CLUSTER["agents"][0] | remote], out="run")
    edit(lambda record: record.update(mode="live") or record["options"].update(options))
    with pytest.raises(InputError, match="Nothing was run"):
        again()


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda r, outside: r["inputs"][0].update(copy=str(outside)), "outside the folder"),
        (lambda r, outside: r["inputs"][0].update(copy="../in/jobs.json"), "outside the folder"),
        (lambda r, outside: r["inputs"][0].update(path="/../../x.json"), "leads out of"),
        (lambda r, outside: r["inputs"][0].update(path="json.py"), "Nothing was run"),
        (lambda r, outside: r.update(inputs=r["inputs"][1:]), "No such file"),
        (
            lambda r, outside: r["options"].update(
                policy=f"fcfs+fgd:target={outside.with_name('other.json')}"
            ),
            "No such",
        ),
        (lambda r, outside: r["options"].update(seed="x"), "seed"),
        (lambda r, outside: r["options"].update(played_by_caller=True), "cannot store"),
    ],
)
def test_a_folder_cannot_name_what_lies_outside_it(again, change, said):
    jobs = write("jobs.json", JOBS)
    write("other.json", JOBS)
    mesowatt.simulate(jobs, CLUSTER, out="run")
    edit(lambda record: change(record, jobs))
    with pytest.raises(InputError, match=said):
        again()


def test_an_input_that_was_too_large_is_known_by_its_hash(again, monkeypatch):
    monkeypatch.setattr(run_folder, "_LARGEST_COPY", 10)
    jobs = write("jobs.json", JOBS)
    mesowatt.simulate(jobs, CLUSTER, out="run", trace="none")
    with pytest.raises(InputError, match="too large"):
        again()
    assert SAME in again(input=[jobs.rename("renamed")])
    with pytest.raises(InputError, match="overlaps"):
        again(out="run", force=True)


@pytest.mark.system
def test_a_study(again):
    study = {"workload": "in/all.toml", "cluster": Path("in/cluster.toml").absolute(), "pue": "in/pue.csv"}
    assert not mesowatt.compare(study | nested_inputs(), "study").failed_runs
    shutil.rmtree("in")
    Path("study").rename("run")
    assert SAME in again()
    table = Path("run/results.csv")
    table.write_text(table.read_text().replace(",1,", ",2,", 1))
    assert "2.0 before, 1.0 now" in again(force=True)
    edit(
        lambda record: record["study"].update(scenarios=[{"name": "s", "live": True, "a.ssh": "true"}]),
        "run/study.json",
    )
    with pytest.raises(InputError, match="SSH"):
        again(out="third")


@pytest.mark.system
def test_a_live_run_of_an_object(mesowatt_object, mesowatt):
    assert "--trust" in mesowatt("rerun", "run", "--out", "again", status=2).stderr
    said = mesowatt("rerun", "run", "--out", "again", "--trust").stdout
    assert "a live run takes real time" in said and "first at" not in said


@pytest.fixture
def mesowatt_object():
    class Longest(mesowatt.Priority):
        def key(self, job, view):
            return -job.duration_us

    mesowatt.run(JOBS, CLUSTER, policy="fcfs", priority=Longest(), speed=100, out="run")


@pytest.mark.system
def test_a_study_without_its_definition_keeps_what_it_was_ranked_by(again):
    study = {"workload": write("jobs.json", JOBS), "cluster": write("cluster.json", CLUSTER)}
    mesowatt.compare(study | {"policy": ["fcfs", "sjf"], "rank_by": "energy_common_j"}, "study")
    Path("study/study.json").unlink()

    again("study")

    assert b"Ranked by energy over the common span" in Path("again/report.html").read_bytes()
