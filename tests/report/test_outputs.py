"""What the commands that write files leave alone, and who may read what they write."""

import errno
import os
import stat
import tempfile
from pathlib import Path

import pytest
from typer.testing import CliRunner

from mesowatt import simulate
from mesowatt.analysis.exports import _WRITERS
from mesowatt.atomic import write_all
from mesowatt.cli.main import COMMANDS, build_app
from mesowatt.report import figures
from mesowatt_core.errors import InputError

JOBS = '[{"name": "j", "cpu": 1, "ram": 1, "watts": 40, "duration": 100, "inst": 2}]'
CLUSTER = '[[agents]]\nname = "a"\ncpus = 2\nmem = 10\nwatts = 100\nidle_watts = 50\nprice_per_hour = 1\n'
posix = pytest.mark.skipif(os.name != "posix", reason="needs permission bits")


@pytest.fixture
def public_folder():
    """Nobody else can enter pytest's own folders, which makes all that is in them private."""
    umask = os.umask(0o022)
    with tempfile.TemporaryDirectory(dir="/tmp" if os.name == "posix" else None) as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)
    os.umask(umask)


@pytest.fixture(autouse=True)
def lab(public_folder, monkeypatch):
    """A run in `run`. Drawing is slow and tested elsewhere, so each chart is an empty picture."""
    monkeypatch.chdir(public_folder)
    Path("jobs.json").write_text(JOBS)
    Path("cluster.toml").write_text(CLUSTER)
    simulate("jobs.json", "cluster.toml", out="run")
    monkeypatch.setattr(figures, "draw", lambda specs, _: [(b'<svg class="marks"/>', b"%PDF")] * len(specs))


def command(*arguments):
    assert arguments[0] in COMMANDS
    return CliRunner().invoke(build_app([arguments[0]]), arguments, catch_exceptions=False)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_an_export_replaces_any_earlier_export():
    for name in (*_WRITERS, "parquet", "tasks"):
        command("export", "run", "--format", name, "--out", "new/out[1]")
    for view in ("hosts", "queue"):
        command("export", "run", "--format", "parquet", "--view", view, "--out", "new/out[1]")

    assert os.listdir("new") == ["out[1]"]
    assert Path("new/out[1]").read_bytes().startswith(b"PAR1")


def test_no_command_replaces_a_file_of_another_kind():
    import duckdb

    simulate("jobs.json", "cluster.toml", out="other")
    duckdb.sql("COPY (SELECT 1 AS mine) TO 'mine.parquet'")
    Path("index.html").write_text("<!DOCTYPE html><title>Mine</title>")
    Path("real_schedTrace.log").write_text("[INFO]: 2017-03-04 10:00:00   a=electron-j-1\n")
    before = contents()

    for file in map(str, before):
        for name in ("export", "report"):
            with pytest.raises(InputError, match="--out"):
                command(name, "run", "--out", file)
    for file in ("cluster.toml", "other/trace.jsonl"):
        with pytest.raises(InputError, match="give another --out"):
            command("generate", "--cluster", "cluster.toml", "--force", "--out", file)
    with pytest.raises(InputError, match="one of the inputs"):
        command("calibrate", "run", "--force", "--out", "run/inputs")

    assert contents() == before


def test_the_same_workload_may_be_generated_again():
    assert [command("generate", "--out", "made.json").exit_code for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(
    "start",
    [
        *("export run --out", "report run --out", "report run --figures", "generate --out", "init"),
        *("calibrate run --out", "compare jobs.json --out", "compare jobs.json --figures"),
    ],
)
def test_an_empty_name_is_not_the_working_folder(start):
    before = contents()

    done = command(*start.split(), "")

    assert (done.exit_code, "it is empty" in done.stderr, contents()) == (2, True, before)


def test_a_full_disk_names_the_file_and_leaves_the_earlier_report_and_figures(monkeypatch):
    command("report", "run", "--figures", "figures")
    before, write = contents(), Path.write_bytes

    def fill_up(path, content):
        write(path, content[:100])
        if path.name.endswith("report.html"):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    with pytest.raises(OSError, match=r"No space left on device: 'report\.html'"):
        command("report", "run", "run", "--figures", "figures")

    assert contents() == before


@pytest.mark.parametrize("listed", [True, False])
def test_figures_replace_an_earlier_reports_and_nothing_else(listed):
    command("report", "run", "run", "--label", "x", "--label", "y", "--figures", "figures")
    if not listed:
        Path("figures/.mesowatt-figures").unlink()
    for mine in ("gantt-mine.svg", "notes.csv"):
        Path("figures", mine).write_text("mine")

    command("report", "run", "--figures", "figures")

    charts = {"allocation", "colocation", "cost", "gantt", "hourly-cost", "power", "queue", "waits"}
    expected = {f"{chart}.{suffix}" for chart in charts for suffix in ("svg", "pdf", "csv")}
    expected |= {"table.csv", "table.tex", ".mesowatt-figures", "gantt-mine.svg", "notes.csv"}
    assert set(os.listdir("figures")) == expected


def test_a_figure_that_the_user_edited_is_not_lost():
    command("report", "run", "--figures", "figures")
    Path("figures/table.tex").write_text("edited")
    before = contents()

    with pytest.raises(InputError, match=r"table\.tex: was edited"):
        command("report", "run", "--label", "other", "--figures", "figures")

    assert contents() == before


def test_warnings_stand_under_the_latex_table_as_text():
    jobs = [{"name": "a_b%", "cpu": 1, "ram": 1}]
    simulate(jobs, "cluster.toml", out="untimed")

    command("report", "untimed", "--figures", "figures")

    assert r"no duration is given for 'a\_b\%': using 60 s" in Path("figures/table.tex").read_text()
    assert "using 60 s" in Path("figures/table.csv").read_text()
    assert "using 60 s" in Path("report.html").read_text(encoding="utf-8")


@posix
@pytest.mark.parametrize(("private", "mode"), [("run/trace.jsonl", 0o600), ("run", 0o700)])
def test_what_is_made_from_a_private_run_is_private(private, mode):
    command("export", "run", "--out", "out/tasks.csv")
    assert stat.S_IMODE(Path("out/tasks.csv").stat().st_mode) == 0o644
    Path(private).chmod(mode)

    command("export", "run", "--out", "out/tasks.csv")
    command("report", "run", "--out", "out/report.html", "--figures", "out")
    command("calibrate", "run", "--out", "out")

    assert {stat.S_IMODE(path.stat().st_mode) for path in Path("out").iterdir()} == {0o600}


@posix
def test_the_study_of_a_private_workload_is_private():
    Path("jobs.json").chmod(0o600)

    command("compare", "jobs.json", "--cluster", "cluster.toml", "--out", "out", "--figures", "out/figures")

    made = [Path("out"), Path("out/runs"), *filter(Path.is_file, Path("out").rglob("*"))]
    assert {path.stat().st_mode & 0o77 for path in made} == {0}


@posix
@pytest.mark.parametrize(("source", "made"), [(0o644, 0o664), (0o640, 0o660), (0o400, 0o600)])
def test_a_replaced_file_keeps_the_permissions_that_its_source_allows(source, made):
    Path("jobs.json").chmod(source)
    Path("cluster.toml").chmod(0o664)

    write_all({Path("cluster.toml"): b"new"}, [Path("jobs.json")])

    assert stat.S_IMODE(Path("cluster.toml").stat().st_mode) == made
