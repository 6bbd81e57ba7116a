"""Traces that are torn, damaged, newer or saved again; and users' SQL."""

import json
import pickle

import pytest

from mesowatt.analysis.run import Run
from mesowatt_core.errors import InputError


@pytest.fixture
def path(trace):
    trace.agent("a")
    trace.offers(0, "a", "made", "accepted")
    trace.job("x", "a", 0, 10)
    trace.job("y", "a", 0, 20)
    return trace.run().folder / "trace.jsonl"


def rewrite(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))
    return Run(path)


def test_a_torn_trace_is_analysed_up_to_the_tear(path):
    data = path.read_bytes()
    path.write_bytes(data[: data.rindex(b"task_ended") + 20])
    run = Run(path)

    assert (run.summary["jobs"]["finished"], run.summary["jobs"]["running"], run.summary["makespan_s"]) == (
        1,
        1,
        10,
    )
    assert run.warnings == [
        f"{path}: line 14 is cut off; the results go up to the line before it",
        "the run has not ended, or its master crashed; the results go up to 10 s",
        "the bounded slowdown is that of the 1 job that finished",
    ]


def test_a_trace_saved_by_another_program_gives_the_same_summary(path):
    expected = Run(path).summary
    lines = [json.dumps(json.loads(line), sort_keys=True) for line in path.read_text().splitlines()]
    path.write_bytes(b"\xef\xbb\xbf" + "\r\n\r\n".join(lines).encode())
    run = Run(path)

    assert (run.summary, run.warnings, run.check()) == (expected, [], None)


def test_a_newer_format_is_refused_by_name(path):
    with pytest.raises(InputError, match=r"format version 7 .* is newer than version 3"):
        rewrite(path, b'"format_version":1', b'"format_version":7').table("tasks")


def test_unknown_events_are_passed_over_with_a_warning(path):
    run = rewrite(path, b'{"event":"run_ended"', b'{"event":"comet","t":20}\n{"event":"run_ended"')

    assert run.warnings == [f"{path}: passed over unknown events: comet"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"at":10,', b"", "line 12: Object missing required field `at`"),
        (b'"at":10,', b'"at":"soon",', r"line 12: Expected `float`, got `str` - at `\$.at`"),
        (b'"at":10,', b'"at":10,,', "line 12: JSON is malformed"),
        (b'{"event":"task_ended","t":10', b"\xff", "line 12: "),
        (b'"run_started"', b'"hello"', "not a Mesowatt trace"),
    ],
)
def test_a_bad_line_is_named(path, old, new, message):
    with pytest.raises(InputError, match=message):
        rewrite(path, old, new).table("tasks")


def test_a_folder_that_holds_no_run_is_named(tmp_path):
    with pytest.raises(InputError, match="not a run folder"):
        Run(tmp_path)


def test_a_run_can_be_sent_to_another_process_and_leaves_no_scratch_files(path):
    run = Run(path)
    scratch = run._database.scratch
    copy = pickle.loads(pickle.dumps(run))
    del run

    assert not scratch.exists()
    assert copy.summary["makespan_s"] == 20


def test_sql_reaches_views_and_events_in_any_letter_case(path):
    run = Run(path)

    assert run.query('select job from Tasks, "span" s where tasks.end = s.end and host = ?', ["a"]) == [
        {"job": "y"}
    ]
    assert run.query("SELECT count(*) AS n FROM events WHERE event = 'task_started'") == [{"n": 2}]
    assert {"tasks", "power"} < {view["name"] for view in run.query("show tables")}


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("FROM taks", "no view 'taks'; did you mean 'tasks'"),
        ("SELECT nope FROM tasks", 'column "nope" not found'),
        ("SELECT end FROM tasks", "in double quotes"),
        ("SELECT host::INT FROM tasks", "Could not convert"),
        ("DELETE FROM tasks", "only reads"),
        ("FROM tasks; DROP TABLE tasks", "only reads"),
    ],
)
def test_bad_sql_gets_a_plain_message(path, sql, message):
    with pytest.raises(InputError, match=message):
        Run(path).query(sql)
