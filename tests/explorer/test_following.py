"""A trace that is not there yet, grows, is cut by a restarted master, is replaced, or is damaged."""

import os

import pytest

from mesowatt.explorer.run import Watched
from mesowatt.run_files import compressing
from tests.conftest import ROOT
from tests.explorer.support import read_through

STORED = ROOT / "tests/data/run-v2"
LINES = (STORED / "trace.jsonl").read_bytes().splitlines(keepends=True)
HALF = len(LINES) // 2


@pytest.mark.parametrize("name", ["trace.jsonl", "trace.jsonl.zst"])
def test_a_run_is_followed_from_before_its_first_line_to_its_end(tmp_path, name):
    run = Watched(tmp_path)
    assert read_through(run).facts()["status"] == "waiting"
    with compressing(tmp_path / name) as file:
        whole = b"".join(LINES)
        for part, status in ((whole[:9], "waiting"), (whole[9:-99], "running"), (whole[-99:], "ended")):
            file.write(part)
            file.flush()
            assert read_through(run).facts()["status"] == status
    run.close()
    assert run.figures == read_through(STORED).figures


def test_half_a_line_that_a_restarted_master_cuts_off_is_forgotten(tmp_path):
    trace = tmp_path / "trace.jsonl"
    trace.write_bytes(b"".join(LINES[:HALF]) + b'{"event":"task_ended","t":1e9,"task":"gho')
    run = read_through(tmp_path)
    restart = b'{"event":"master_restarted","t":%r}\n' % (t := run.now)
    with trace.open("r+b") as file:
        file.truncate(file.seek(len(b"".join(LINES[:HALF]))))
        file.writelines([restart, *LINES[HALF:]])
    assert (read_through(run).figures, run.facts()["restarts"]) == (read_through(STORED).figures, [t])


def test_a_run_that_is_made_again_replaces_the_old(tmp_path):
    (trace := tmp_path / "trace.jsonl").write_bytes(b"".join(LINES))
    run = read_through(tmp_path)
    trace.write_bytes((ROOT / "tests/data/run-v1-crash/trace.jsonl").read_bytes())
    read_through(run)
    assert read_through(run).figures == read_through(ROOT / "tests/data/run-v1-crash").figures


def test_a_run_that_nothing_writes_to_has_stopped(tmp_path):
    (trace := tmp_path / "trace.jsonl").write_bytes(b"".join(LINES[:HALF]))
    os.utime(trace, (0, 0))
    facts = read_through(tmp_path).facts()
    assert (facts["status"], "has no end" in facts["notes"][-1]) == ("stopped", True)


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        (b'{"event":"task_ended","t":"soon"}\n', f"line {HALF + 1}: Expected `float`"),
        (b"\xff\xfe\n", f"line {HALF + 1}: "),
        (b'{"event":"task_started","t":1,"task":"a.b.1.0","at":1}\n', "contradict each other"),
    ],
)
def test_damage_is_named_and_no_figures_are_shown_until_it_is_mended(tmp_path, line, problem):
    (trace := tmp_path / "trace.jsonl").write_bytes(b"".join([*LINES[:HALF], line, *LINES[HALF:]]))
    run = read_through(tmp_path)
    assert (run.status, problem in run.problem, run.figures["jobs"]) == ("unreadable", True, 0)
    trace.write_bytes(b"".join(LINES))
    os.utime(trace, (0, 0))
    assert read_through(run).status == "ended"
