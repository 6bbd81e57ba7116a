"""--trace plain, zstd and none, and runs that stay in memory."""

import json
import os
import pickle
import subprocess
import sys
import tempfile

import pytest
import zstandard

import mesowatt
from mesowatt import InputError, Run
from mesowatt.analysis.trace import LONGEST_LINE
from mesowatt.experiment import unsaved
from mesowatt.run_files import compressing

JOBS = [{"name": "j", "cpu": 1, "ram": 1, "inst": 400, "duration": 2, "watts": 10}]
CLUSTER = {"agents": [{"name": "a", "count": 2, "cpus": 4, "mem": 8, "watts": 90, "idle_watts": 5}]}
FILES = {"plain": ["trace.jsonl"], "zstd": ["trace.jsonl.zst"], "none": []}


def simulate(**options):
    return mesowatt.simulate(JOBS, CLUSTER, policy="fcfs", **options)


def traces(folder):
    return sorted(path.name for path in folder.glob("trace*"))


def command(folder, *words, python=()):
    argv = [sys.executable, *python, "-m", "mesowatt", *words]
    return subprocess.run(argv, cwd=folder, capture_output=True, text=True, check=False)


@pytest.fixture
def inputs(tmp_path):
    (tmp_path / "w.json").write_text(json.dumps([JOBS[0] | {"inst": 12}]))
    (tmp_path / "c.toml").write_text(
        '[[agents]]\nname = "a"\ncpus = 4\nmem = 8\nwatts = 90\nidle_watts = 5\n'
    )
    return "w.json", "--cluster", "c.toml"


@pytest.mark.parametrize("first", FILES)
@pytest.mark.parametrize("second", FILES)
def test_force_replaces_a_run_of_any_kind_by_any_other(first, second, tmp_path):
    simulate(out=tmp_path, trace=first, until=3)
    with pytest.raises(InputError, match="already holds a run"):
        simulate(out=tmp_path, trace=second)
    simulate(out=tmp_path, trace=second, force=True)
    assert traces(tmp_path) == FILES[second]
    assert Run(tmp_path).summary["energy_j"] == 400 * 2 * 10 + 2 * 5 * 100


def test_force_keeps_a_compressed_copy_that_the_user_made(tmp_path):
    simulate(out=tmp_path, until=3)
    (tmp_path / "trace.jsonl.zst").write_bytes(zstandard.compress((tmp_path / "trace.jsonl").read_bytes()))
    assert simulate(out=tmp_path, force=True).query("SELECT count(*) AS n FROM tasks") == [{"n": 400}]
    with pytest.raises(InputError, match=r"its own trace\.jsonl\.zst"):
        simulate(out=tmp_path, force=True, trace="zstd")
    assert traces(tmp_path) == ["trace.jsonl", "trace.jsonl.zst"]


@pytest.mark.parametrize("how", ["zstd", "none"])
def test_a_run_that_breaks_at_once_leaves_the_earlier_one(how, tmp_path):
    plugin = tmp_path / "broken.py"
    plugin.write_text(
        "import mesowatt\n@mesowatt.register('breaks-at-once')\nclass Broken(mesowatt.Policy):\n"
        "    def schedule(self, view):\n        raise RuntimeError\n"
    )
    before = simulate(out=tmp_path / "r", trace=how).summary
    (tmp_path / "w.json").write_text(json.dumps(JOBS))
    (tmp_path / "c.toml").write_text('[[agents]]\nname = "a"\ncpus = 4\nmem = 8\n')
    words = f"w.json --cluster c.toml --out r --force --plugin broken.py -p breaks-at-once --trace {how}"
    assert "RuntimeError" in command(tmp_path, "simulate", *words.split()).stderr
    assert Run(tmp_path / "r").summary == before


@pytest.mark.parametrize("how", FILES)
def test_what_a_private_workload_gives_is_private(how, inputs, tmp_path):
    (tmp_path / "w.json").chmod(0o600)
    folder = mesowatt.simulate(tmp_path / "w.json", CLUSTER, out=tmp_path / "r", trace=how).folder
    assert os.name != "posix" or not any(path.stat().st_mode & 0o077 for path in folder.rglob("*"))


def test_every_command_reads_a_compressed_trace_or_says_that_there_is_none(inputs, tmp_path):
    for how in ("zstd", "none"):
        assert not command(tmp_path, "simulate", *inputs, "--out", how, "--trace", how).returncode
        assert "Makespan" in command(tmp_path, "analyze", how).stdout
    for name in ("check", "query", "export", "report"):
        assert not command(tmp_path, name, "zstd").returncode
    for name in ("check", "query", "export", "report", "calibrate"):
        refused = command(tmp_path, name, "none", *["--out", "fit.toml"] * (name == "calibrate"))
        assert (refused.returncode, "--trace none" in refused.stderr) == (2, True), refused.stderr


def test_a_torn_compressed_trace_is_read_as_far_as_it_goes(tmp_path):
    plain = (simulate(out=tmp_path / "r").folder / "trace.jsonl").read_bytes()
    path, half = tmp_path / "t.zst", plain.index(b"\n", len(plain) // 2) + 1
    with compressing(path) as file:
        file.write(plain[:half])
        file.flush()
        flushed = path.stat().st_size
        file.write(plain[half:])
    whole = path.read_bytes()
    (tmp_path / "half").write_bytes(plain[:half])
    for size in (flushed, flushed + 20):
        path.write_bytes(whole[:size])
        assert Run(path).summary == Run(tmp_path / "half").summary
    path.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    with pytest.raises(InputError, match="damaged"):
        _ = Run(path).summary


def test_a_huge_expansion_meets_the_limit_on_a_line(trace):
    start = (trace.run().folder / "trace.jsonl").read_bytes()
    with compressing(path := trace.folder / "huge.zst") as file:
        for content in (start, *[b"x" * LONGEST_LINE] * 4):
            file.write(content)
    with pytest.raises(InputError, match="line 4: longer than 32 MiB"):
        _ = Run(path).summary


@pytest.mark.parametrize("how", ["plain", "zstd"])
@pytest.mark.parametrize("spills", [False, True])
def test_a_run_without_out_has_no_folder_until_one_is_needed(how, spills, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    if spills:
        monkeypatch.setattr(unsaved, "_MOST_PLAIN", 1000)
        monkeypatch.setattr(unsaved, "_MOST_IN_MEMORY", 1000)
    run, saved = simulate(trace=how), simulate(out=tmp_path / "saved", trace=how)
    assert (run.summary, run.warnings, repr(run)) == (saved.summary, [], "Run(in memory)")
    assert spills or not any(scratch.iterdir())
    copy = pickle.loads(pickle.dumps(run))
    copy.check()
    assert copy.table("tasks") == saved.table("tasks")
    assert traces(run.folder) == FILES[how]
    for name in ("run.json", "summary.json", "logs/framework.log"):
        assert (run.folder / name).read_bytes() == (saved.folder / name).read_bytes()


def test_a_run_in_memory_with_no_trace_says_so():
    run = simulate(trace="none")
    with pytest.raises(InputError, match="--trace none"):
        run.table("tasks")
    assert pickle.loads(pickle.dumps(run)).summary == run.summary


def modules_loaded(folder, *words):
    done = command(folder, *words, python=["-X", "importtime"])
    assert not done.returncode, done.stderr
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_a_summary_needs_no_heavy_library(inputs, tmp_path):
    heavy = {"msgspec", "duckdb", "zstandard"}
    assert modules_loaded(tmp_path, "simulate", *inputs, "--carbon", "3", "--out", "r") & heavy == {"msgspec"}
    assert modules_loaded(tmp_path, "analyze", "r", "--rows", "0") & {*heavy, "numpy"} == {"msgspec"}


def test_a_plain_run_loads_no_numpy(inputs, tmp_path):
    assert "numpy" not in modules_loaded(tmp_path, "simulate", *inputs)


@pytest.mark.system
@pytest.mark.parametrize("how", ["zstd", "none"])
def test_a_live_run_keeps_its_trace_as_asked(how, inputs, tmp_path):
    mesowatt.run(tmp_path / "w.json", tmp_path / "c.toml", out=tmp_path / "r", speed=50, trace=how)
    assert traces(tmp_path / "r") == FILES[how]
    assert Run(tmp_path / "r").summary["jobs"]["finished"] == 12


@pytest.mark.system
def test_a_study_gives_the_same_figures_with_no_traces_and_resumes(inputs, tmp_path):
    words = ["compare", *inputs, "-p", "first-fit", "-p", "bin-pack", "--carbon", "300"]
    assert not command(tmp_path, *words, "--out", "zstd").returncode
    for kept in (0, 2):
        done = command(tmp_path, *words, "--out", "none", "--trace", "none")
        assert (done.returncode, f"{kept} kept from before" in done.stderr) == (0, True), done.stderr
    for how in ("zstd", "none"):
        assert traces(tmp_path / how / "runs/first-fit-seed0") == FILES[how]
    assert (tmp_path / "none/results.csv").read_text() == (tmp_path / "zstd/results.csv").read_text()
