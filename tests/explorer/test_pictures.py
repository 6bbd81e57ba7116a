"""Charts, the timeline and the job list, on cases worked by hand."""

import numpy as np
import pytest

from mesowatt import simulate
from mesowatt.analysis.columns import steps_of
from mesowatt.explorer import instant, jobs, timeline, work
from mesowatt.explorer.panels import panels
from mesowatt.explorer.timeline import Window
from tests.explorer.support import read_through

NODES = {"name": "n", "count": 4, "cpus": 4, "mem": 100, "watts": 100, "idle_watts": 10}
JOBS = [
    {"name": "wide", "cpu": 4, "units": 3, "duration": 10, "watts": 50, "user": "ana"},
    {"name": "small", "cpu": 1, "inst": 2, "duration": 20, "watts": 5, "user": "bo"},
    {"name": "spike", "cpu": 2, "duration": 0.001, "submit": 5.2, "watts": 80, "user": "bob"},
    {"name": "late", "cpu": 4, "duration": 10, "submit": 6, "watts": 20, "user": "ana"},
]


def watched(folder, workload, **options):
    workload = [{"ram": 1} | job for job in workload]
    return read_through(
        simulate(workload, {"agents": [NODES]}, out=folder / "r", policy="fcfs", **options).folder
    )


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """`late` starts at 10 on n-01, which crashes at 15, and again at 20 or later."""
    return watched(tmp_path_factory.mktemp("run"), JOBS, fault="crash:host=n-01,at=15,for=5", retries=1)


def drawn(run, start=0, end=19):
    told = timeline.timeline(run, Window(start, end, 0, 99, 19, 4), "user", "")
    names = [told["jobs"]["name"][at] for at in told["shapes"]["job"]]
    states = [work.STATES[at] for at in told["shapes"]["state"]]
    return set(zip(names, told["top"], told["bottom"], states, strict=True))


def test_a_wide_job_is_one_shape_and_others_are_as_high_as_their_cpus(run):
    assert drawn(run) == {
        ("wide", 0, 3, "finished"),
        ("small-2", 3, 3.25, "finished"),
        ("small-1", 3.25, 3.5, "finished"),
        ("spike", 3.5, 4, "finished"),
        ("late", 0, 1, "lost"),
    }


def test_a_task_that_finds_no_gap_is_split_between_gaps():
    assert timeline._places([(1, 2), (3, 5)], 3, 6) == [(0, 1), (2, 3), (5, 6)]
    assert timeline._places([(1, 2), (3, 5)], 3, 8) == [(5, 8)]


def test_too_many_shapes_become_a_grid_that_hides_no_loss(run, monkeypatch):
    monkeypatch.setattr(timeline, "MOST_SHAPES", 2)
    grid = timeline.timeline(run, Window(0, 16, 0, 99, 4, 2), "", "")["grid"]
    # Two hosts and four seconds to a cell, in which 250 is full.
    assert list(grid["load"]) == [250, 250, 188, 94, 188, 188, 125, 62]
    assert list(grid["marks"]) == [0, 0, 0, 3, 0, 0, 0, 0]


def test_a_peak_of_a_millisecond_survives_any_zoom(run):
    usual = 4 * 10 + 3 * 50 + 2 * 5
    draw = panels(run, 0, 20, 1)["power"]["series"]["draw"]
    assert (draw["high"][0], draw["peak_at"][0]) == (usual + 80, 5.2)
    exact = panels(run, 5, 6, 100)["power"]
    assert list(zip(exact["t"], exact["series"]["draw"]["high"], strict=True)) == [
        *((5, usual), (5.2, usual + 80), (5.201, usual), (6, usual))
    ]
    assert panels(run, 5, 6, 100, "host:n-04")["power"]["series"]["draw"]["high"].tolist() == [
        20,
        100,
        20,
        20,
    ]


def test_extremes_are_those_of_every_value_that_held():
    random = np.random.default_rng(0)
    steps = steps_of(np.unique(random.integers(0, 300, 100)), random.normal(size=300))
    steps = steps._replace(values=steps.values[: len(steps.t)])
    edges = np.arange(steps.t[0], 340, 4.0)
    each = steps.at(np.arange(edges[0], edges[-1])).reshape(-1, 4)
    assert np.array_equal(steps.extremes(edges), (each.min(axis=1), each.max(axis=1)))


def test_who_drew_the_power(run):
    told = instant.who_drew(run, 5.2, "")
    assert [(row["job"], row["watts"]) for row in told["jobs"]] == [
        *(("wide", 150), ("spike", 80), ("small-2", 5), ("small-1", 5))
    ]
    assert (told["watts"], told["idle"]) == (280, 40)
    assert [instant.HEALTH[at] for at in instant.agent_map(run, 17)["health"]] == ["away", "up", "up", "up"]


@pytest.mark.parametrize(
    ("search", "sort", "found"),
    [
        ("BO", "job", "small-1 small-2 spike"),
        ("user:bo", "-job", "small-2 small-1"),
        ("small-1", "submit", "small-1"),
        ("n-04", "run_time", "spike small-2 small-1"),
        ("host:n-03", "submit", "wide"),
        ("state:lost", "submit", "late"),
        ("ana", "-wait", "late wide"),
        ("nobody", "submit", ""),
    ],
)
def test_search_and_sort(run, search, sort, found):
    assert [row["job"] for row in jobs.listing(run, search, sort, 0)["rows"]] == found.split()


def test_pages_hold_each_job_once(run, monkeypatch):
    monkeypatch.setattr(jobs, "PAGE", 2)
    pages = [[row["job"] for row in jobs.listing(run, "", "submit", page)["rows"]] for page in (0, 1, 9)]
    assert pages == [["wide", "small-2"], ["small-1", "spike"], ["late"]]


def test_an_entry_of_a_billion_jobs_lists_those_that_ran(tmp_path):
    run = watched(tmp_path, [{"name": "j", "cpu": 4, "duration": 10, "inst": 10**9}], until=15)
    assert (run.figures["finished"], run.figures["running"], run.figures["waiting"]) == (4, 4, 10**9 - 8)
    assert jobs.listing(run, "", "submit", 0)["rows"][0]["job"] == "j-1000000000"
