"""What a report says of single jobs, limits, hours and windows, for traces that can be worked out by hand."""

import shlex

import pytest
from typer.testing import CliRunner

from mesowatt import simulate
from mesowatt.analysis.run import Run
from mesowatt.cli.main import build_app
from mesowatt.report import schedule, series
from mesowatt.report.document import compose
from mesowatt.report.listings import duration, wait_tables
from mesowatt.report.origin import origin_of
from mesowatt.report.page import page_of
from mesowatt.report.profile import Room, profile_of
from mesowatt.report.runs import document_of
from mesowatt.report.window import WHOLE, Window
from mesowatt_core.errors import InputError
from tests.analysis.traces import columns
from tests.conftest import ROOT

ROOM = Room.among(1)


def wide_job(trace, name, hosts, start, end, cpus=4):
    trace.submit(name, units=len(hosts), cpus=cpus)
    for part, host in enumerate(hosts):
        trace.task(name, host, start, end, part=part, cpus=cpus)


def test_a_wide_job_counts_as_one_bar_and_is_cut_only_where_its_hosts_are_apart_or_shared(new_trace):
    trace = new_trace()
    for host in "abcde":
        trace.agent(host)
    wide_job(trace, "apart", "abce", 0, 10)
    wide_job(trace, "sharing", "ab", 10, 20, cpus=2)
    trace.job("small", "b", 12, 15)
    run = trace.run()

    bars = schedule.by_host(run, 0, 20, most_bars=3).rows

    assert columns(bars, "job", "hosts", "top", "bottom") == [
        *[("apart", 4, 0.08, 2.92), ("apart", 4, 4.08, 4.92)],
        *[("sharing", 2, 0.08, 0.92), ("sharing", 2, 1.08, 1.5), ("small", 1, 1.5, 1.92)],
    ]
    assert (bars[0]["host"], bars[0]["last_host"]) == ("a", "c")
    assert schedule.by_host(run, 0, 20, most_bars=2).hosts_per_band == 1


@pytest.fixture
def over(new_trace):
    """It draws 200, 350, 280, 200 and 330 W from seconds 0, 2, 5, 8 and 16. Its budget falls at 4 and rises at 18."""
    trace = new_trace(budget_watts=400)
    trace.lines[-1]["capper"] = "extrema:high=300,low=100"
    trace.add("budget", 0, times=[0, 4, 18], values=[400, 250, 400], within=5)
    for host, rack, watts in (("a", "r'1", 200), ("b", "r2", 100)):
        trace.agent(host, watts=500, attributes={"rack": rack})
        trace.add("budget", 0, times=[0], values=[watts], within=5, attribute="rack", rack=rack)
    trace.power("a", (0, 100), (2, 250), (5, 180), (8, 100), (16, 230))
    trace.power("b", (0, 100))
    trace.job("early", "a", 0, 3)
    trace.job("late", "b", 7, 20, submit=5)
    return trace.run()


def test_time_over_each_limit(over):
    profile = profile_of(over, ROOM)

    assert columns(profile.limits, "limit", "over_s", "share", "longest_s", "excess_watts", "excess_j") == [
        ("budget", 6, 0.3, 4, 100, 100 + 3 * 30 + 2 * 80),
        ("high threshold", 7, 0.35, 4, 50, 3 * 50 + 4 * 30),
        ("budget of rack r'1", 7, 0.35, 4, 50, 3 * 50 + 4 * 30),
        ("budget of rack r2", 0, 0, 0, 0, 0),  # at its budget is not over it
    ]
    first = [(row["t_s"], row["watts"]) for row in profile.racks if row["series"] == "rack r'1"]
    assert first == [(0, 100), (2, 250), (5, 180), (8, 100), (16, 230), (20, 230)]


def test_a_window_cuts_charts_limits_and_jobs_but_not_the_table(over):
    document = document_of([over], window=Window.parse("4.5:17"))

    (profile,) = document.profiles.values()
    found = {chart.name: chart for chart in document.charts}
    draw = [(row["t_s"], row["watts"]) for row in found["power"].rows if row["series"] == "draw"]
    assert draw == [(4.5, 350), (5, 280), (8, 200), (16, 330), (17, 330)]
    assert found["gantt"].spec()["encoding"]["x"]["scale"]["domain"] == [4.5, 17]
    assert columns(found["gantt"].rows, "job") == columns(profile.jobs.rows, "job") == [("late",)]
    assert columns(profile.limits[:1], "over_s", "share") == [(4.5, 4.5 / 12.5)]
    assert document.results[0].figures["makespan_s"].value == 20
    assert b"show 4.5 s to 17 s" in page_of(document)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("5", "write it as FROM:TO"),
        ("9:3", "must end after"),
        (":0", "must end after"),
        ("30:", "nothing happens"),
    ],
)
def test_a_window_that_shows_nothing_is_refused(over, text, said):
    with pytest.raises(InputError, match=said):
        document_of([over], window=Window.parse(text))


def test_the_steps_behind_bins_are_kept_while_there_is_room(over, monkeypatch):
    monkeypatch.setattr(series, "MOST_STEPS", 3)
    roomy, full = series.Sampler(over, WHOLE, 5), series.Sampler(over, WHOLE, 4)

    for sampler in (roomy, full):
        assert "most" in sampler.steps("power", "FROM cluster_power", "watts", {"watts": "draw"})[0]

    assert roomy.exact["power"] == {"draw": ([0, 2, 5, 8, 16, 20], [200, 350, 280, 200, 330, 330])}
    assert not full.exact["power"]


def test_the_bill_and_the_electricity_of_each_hour(new_trace):
    trace = new_trace()
    trace.agent("a", watts=5000, price_per_hour=2)
    trace.power("a", (0, 1000), (5400, 3000))
    trace.add("tariff", 0, name="electricity", times=[0, 1800], values=[0.2, 0.4])
    trace.job("j", "a", 0, 9000)

    profile = profile_of(trace.run(), ROOM)

    assert columns(profile.bill, "t_s", "cost") == [(0, 2), (3600, 2), (7200, 1), (10_800, 1)]
    assert [row["cost"] for row in profile.electricity] == pytest.approx([0.3, 0.8, 0.6, 0.6])


@pytest.fixture(scope="module")
def queued():
    """`wide` needs both CPUs. `small` would fit beside `first`, but may not overtake."""
    jobs = [
        {"name": name, "cpu": cpu, "ram": 1, "duration": seconds, "submit": submit}
        for name, cpu, seconds, submit in (("first", 1, 100, 0), ("wide", 2, 50, 10), ("small", 1, 5, 30))
    ]
    return simulate(jobs, {"agents": [{"name": "a", "cpus": 2, "mem": 10}]}, policy="fcfs")


def test_the_longest_waits_have_their_reasons_and_the_jobs_to_blame(queued):
    totals, longest = wait_tables(profile_of(queued, ROOM), 1)

    assert [[cell.text.replace("\xa0", " ") for cell in row] for row in longest.rows] == [
        ["small", "30 s", "2 min", "priority 1 min 10 s, resources 50 s", "wide"],
        ["wide", "10 s", "1 min 30 s", "resources 1 min 30 s", "first"],
    ]
    assert [[cell.text for cell in row] for row in totals.rows] == [
        ["resources", "2", "2 min 20 s", "66.7%"],
        ["priority", "1", "1 min 10 s", "33.3%"],
    ]


def test_the_page_says_what_a_large_run_lacks(queued):
    results = document_of([queued], ["run"]).results
    profile = profile_of(queued, ROOM._replace(jobs=2, explained_tasks=2))

    page = page_of(compose(results, {"run": profile})).decode()

    assert columns(profile.jobs.rows, "job") == [("small",), ("wide",)]
    assert "Of the 3 jobs, only the 2 that waited longest are listed." in page
    assert "too large to derive its reasons" in page


def test_the_command_on_the_page_makes_the_same_run(tmp_path):
    example = [ROOT / "mesowatt/example" / name for name in ("workload.json", "cluster.toml")]
    options = {"policy": "bin-pack", "seed": 3, "variation": 0.2, "watts_as_resource": True, "until": 30.0}
    run = simulate(*example, set=["*.sleep_after=5", "a.count=1"], out=tmp_path / "first", **options)

    origin = origin_of(run)
    _, *words = shlex.split(origin.command)
    CliRunner().invoke(build_app(["simulate", "run"]), [*words, "--out", str(tmp_path / "again")])

    assert "--retries" not in words
    assert [each.role for each in origin.inputs] == ["workload", "cluster"]
    assert (tmp_path / "again/trace.jsonl").read_bytes() == (tmp_path / "first/trace.jsonl").read_bytes()
    (tmp_path / "first/run.json").write_text("{")
    assert origin_of(Run(tmp_path / "first")) is None


def test_a_run_of_pythons_data_is_given_no_command(tmp_path):
    jobs, cluster = [{"name": "j", "cpu": 1, "ram": 1}], {"agents": [{"name": "a", "cpus": 2, "mem": 10}]}

    origin = origin_of(simulate(jobs, cluster, policy="fcfs", out=tmp_path))

    assert (origin.is_whole, origin.command) == (False, "--policy fcfs")


def test_the_time_axis_leaves_out_a_server_that_stays_idle(new_trace):
    trace = new_trace()
    trace.agent("a")
    trace.job("j", "a", 0, 10)

    (gantt,) = (each for each in document_of([trace.run(9000)]).charts if each.name == "gantt")

    assert gantt.spec()["encoding"]["x"]["scale"]["domain"] == [0, 10]


def test_durations_are_rounded_to_two_units():
    assert [duration(each) for each in (0, 0.00004, 10, 59.96, 3599.6, 3690, 86_399, 90_000)] == [
        *("0 s", "0.00004 s", "10 s", "1 min", "1 h", "1 h 2 min", "1 d", "1 d 1 h")
    ]
