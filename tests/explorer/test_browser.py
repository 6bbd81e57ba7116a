"""The page in Chromium, used as a person would. What it says is compared with SQL."""

import json
import re
import subprocess
import sys

import pytest

from mesowatt import Run, simulate
from tests.conftest import ROOT
from tests.explorer.chromium import ESCAPE, chromium
from tests.explorer.support import viewing
from tests.report.conftest import HOSTILE

pytestmark = pytest.mark.system

EXAMPLE = (ROOT / "mesowatt/example/workload.json", ROOT / "mesowatt/example/cluster.toml")
POWER, HOSTS = "[data-panel=power] .surface", "[data-panel=hosts] .surface"
UNITS = {
    "ms": 1e-3,
    "s": 1,
    "min": 60,
    "h": 3600,
    "W": 1,
    "kW": 1e3,
    "Wh": 3600,
    "kWh": 3.6e6,
    "%": 0.01,
    "": 1,
}


def amount(text):
    """Of a text such as "1 min 5 s" or "1.25 kW"."""
    parts = re.findall(r"([\d,.]+) ?([a-zA-Z%]*)", text)
    assert parts, text
    return sum(float(number.replace(",", "")) * UNITS[unit] for number, unit in parts)


def close(value):
    """As close as the page's rounding allows."""
    return pytest.approx(value, rel=0.009, abs=1e-3)


@pytest.fixture(scope="module")
def started(needs, tmp_path_factory):
    needs("chromium", "chromedriver")
    with chromium(tmp_path_factory.mktemp("downloads")) as browser:
        yield browser


@pytest.fixture
def page(started):
    started.resize(1400, 1000)
    yield started
    complaints = started.complaints()
    started.open("about:blank")
    assert complaints == []


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    runs = {
        "capped": simulate(*EXAMPLE, out=folder / "runs/capped", policy="easy", capper="budget:watts=1500"),
        "plain": simulate(*EXAMPLE, out=folder / "runs/plain", policy="top-heavy"),
    }
    with viewing(folder) as client:
        yield client, runs


def assert_figures(page, run, side=1):
    shown = dict(page.rows(f".side:nth-child({side}) .summary dl div"))
    assert shown["Finished"] == "{finished} of {submitted}".format(**run.summary["jobs"])
    keys = {
        "Makespan": "makespan_s",
        "Mean wait": "mean_wait_s",
        "Energy": "energy_j",
        "Peak power": "peak_watts",
    }
    assert {name: amount(shown[name]) for name in keys} == close({n: run.summary[k] for n, k in keys.items()})


def value_at(run, view, column, t):
    return run.query(f"SELECT {column} AS v FROM {view} WHERE t <= ? ORDER BY t DESC LIMIT 1", [t])[0]["v"]


def address(page):
    return page.evaluate("Object.fromEntries(new URLSearchParams(location.hash.slice(1)))")


def test_the_cursor_and_a_click_on_power_read_what_sql_holds(page, study):
    client, runs = study
    page.open(f"{client.url}#run=plain")
    page.settled()
    assert_figures(page, run := runs["plain"])
    for across in (0.1, 0.4, 0.7):
        page.click(POWER, across)
        page.until(lambda: page.texts("[data-part='Who drew it']"))
        page.settled()
        t = float(address(page)["at"])
        assert t == pytest.approx(across * run.summary["makespan_s"], abs=0.3)
        for series, view, column in [
            ("draw", "cluster_power", "watts"),
            ("waiting", "queue", "waiting"),
            ("running", "queue", "running"),
            ("cpus", "allocation", "cpus_ratio"),
        ]:
            assert amount(*page.texts(f"[data-series={series}]")) == close(value_at(run, view, column, t))
        drawn = run.query("SELECT host, watts FROM host_power WHERE t <= $1 AND t + seconds > $1", [t])
        shown = {row[0]: amount(row[-1]) for row in page.rows("[data-part=Hosts] tbody tr")}
        assert shown == close({row["host"]: row["watts"] for row in drawn})
        page.type(ESCAPE)
        page.settled()
        page.until(lambda: page.evaluate("document.querySelector('.uplot').clientWidth > 1300"))


def test_find_the_longest_wait_and_learn_why(page, study):
    client, runs = study
    page.open(f"{client.url}#run=plain")
    page.settled()
    page.click("#search")
    page.type("transcode")
    waits = (run := runs["plain"]).query(
        "SELECT job, wait FROM jobs WHERE kind = 'transcode' ORDER BY wait DESC"
    )
    page.until(lambda: page.texts(".jobs .legend") == [f"{len(waits)} found"])  # the columns move until then
    page.click("[data-sort=wait] button")
    page.until(lambda: page.texts("[data-sort=wait][aria-sort=descending]"))
    assert page.texts(".jobs .legend") == [f"{len(waits)} found"]
    rows = page.rows(".jobs tbody tr")
    assert [amount(row[4]) for row in rows] == close([row["wait"] for row in waits[:25]])
    page.click(".jobs tbody tr")
    page.until(lambda: page.texts(".stretches"))
    told = run.why(rows[0][0])
    reasons = page.rows("[data-part='Why it waited'] > div > dl div")
    assert sum(amount(seconds) for _, seconds in reasons) == close(told["wait_s"])
    assert [row[0] for row in page.rows("[data-part='Beside it'] tbody tr")] == [
        r["job"] for r in told["beside"]
    ]


def test_a_click_on_a_task_opens_it_and_a_link_restores_the_view_without_the_token(page, study):
    client, runs = study
    page.open(f"{client.url}#run=capped")
    page.settled()
    page.drag(HOSTS, (0.05, 0.52), (0.15, 0.98))
    view = page.until(lambda: "to" in address(page) and address(page))
    span = runs["capped"].summary["makespan_s"]
    assert [float(view["from"]) / span, float(view["to"]) / span] == pytest.approx([0.05, 0.15], abs=0.002)
    assert (view["first"], view["stop"]) == ("4", "8")
    page.settled()
    page.click(HOSTS, 0.5, 0.04)
    job = page.until(lambda: address(page).get("job"))
    [task] = runs["capped"].query("FROM tasks WHERE job = ?", [job])
    assert task["host"] == "c-01" and task["start"] < 0.1 * span < task["end"]
    page.until(lambda: page.texts("aside h2"))
    link, seen = page.evaluate("location.href"), page.texts("#range, aside h2")
    assert client.token not in link
    page.open(link)
    page.until(lambda: page.texts("#range, aside h2") == seen)
    page.click("[data-panel=hosts] figcaption > button")
    page.until((saved := page.downloads / "capped-hosts.png").exists)
    assert saved.read_bytes().startswith(b"\x89PNG") and saved.stat().st_size > 5000


def test_two_runs_of_a_study_side_by_side_and_on_a_phone(page, study):
    client, runs = study
    page.open(client.url)
    for name in runs:
        page.click(f"input[value={name}]")
    page.click("#runs .heading > button")
    page.until(lambda: len(page.texts(".jobs table")) == 2)
    for side, run in enumerate(runs.values(), 1):
        assert_figures(page, run, side)
    page.settled()
    page.mouse(page.point(POWER, 0.05))
    t = 0.05 * max(run.summary["makespan_s"] for run in runs.values())
    drawn = [value_at(run, "cluster_power", "watts", t) for run in runs.values()]
    assert list(map(amount, page.texts("[data-series=draw]"))) == close(drawn)
    page.click("#differences")
    page.until(lambda: page.texts("[data-part^='The first'] button"))
    assert page.texts("[data-part^='The first'] button") == [
        runs["capped"].diff(runs["plain"])["first"]["job"]
    ]
    page.resize(390, 800)
    page.until(lambda: page.evaluate("document.documentElement.scrollWidth") == 390)


def test_hostile_names_stay_text(page, tmp_path):
    names = HOSTILE[:-1]
    workload = [{"name": name, "user": name, "cpu": 1, "ram": 1, "duration": 9} for name in names]
    folder = tmp_path / "<img src=x> & #1"
    simulate(
        workload, {"agents": [{"name": "n", "cpus": 2, "mem": 9, "watts": 9}]}, out=folder, policy="fcfs"
    )
    trace = folder / "trace.jsonl"
    trace.write_text(trace.read_text().replace('"n"', json.dumps(names[1])))
    with viewing(folder) as client:
        page.open(client.url)
        page.settled()
        assert [row[:2] for row in page.rows(".jobs tbody tr")] == [[name, name] for name in names]
        for number, name in enumerate(names, 1):
            page.click(f".jobs tbody tr:nth-child({number}) button")
            page.until(lambda name=name: page.texts("aside h2 .name") == [name])
            page.settled()
            assert page.texts("[data-part='Where it ran'] button") == [names[1]]
            assert number < 3 or page.texts(".stretches")
        page.mouse(page.point(HOSTS, 0.1, 0.25))
        assert names[0] in page.texts("#tip")[0]
        assert page.texts("#layout :is(img, script, b:not([data-series])), #tip :is(img, b)") == []
        assert page.evaluate("document.title") == f"{folder.name} · Mesowatt"
        page.open("about:blank")


def test_a_live_run_is_followed_to_its_end(page, tmp_path):
    """Its job runs until the test lets it end."""
    wait = f"until [ -e '{tmp_path}/go' ]; do sleep 0.1; done"
    workload = [{"name": "job", "cpu": 2, "ram": 1, "inst": 3, "watts": 30, "cmd": wait}]
    cluster = {"agents": [{"name": "n", "count": 2, "cpus": 2, "mem": 9, "watts": 100, "idle_watts": 10}]}
    for name, content in (("w.json", workload), ("c.json", cluster)):
        (tmp_path / name).write_text(json.dumps(content))
    flags = ["--cluster", "c.json", "--executor", "process", "--out", "my run"]
    command = [sys.executable, "-m", "mesowatt", "run", "w.json", *flags]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as live:
        try:
            assert "to watch the run: mesowatt view 'my run'\n" in iter(live.stderr.readline, "")
            with viewing(tmp_path / "my run") as client:
                page.open(client.url)
                page.until(lambda: [row[3:5] for row in page.rows(".frameworks tbody tr")] == [["1", "2"]])
                assert page.texts(".summary .badge") == ["live"]
                page.until(lambda: page.texts("[data-series=draw]") == ["80 W"])
                so_far = Run(tmp_path / "my run").query(
                    "SELECT host, arg_max(watts, seq) AS w FROM power GROUP BY 1"
                )
                tiles = {name: amount(watts) for name, watts, *_ in page.rows(".tile")}
                assert tiles == close({row["host"]: row["w"] for row in so_far})
                assert 'mesowatt_run_active{run="my run"} 1.0' in client.authorised("/metrics")[1]
                before = page.texts("#range")
                page.until(lambda: page.texts("#range") != before)  # though the trace may be quiet
                page.click(".jobs tbody tr:last-child")
                page.until(lambda: "No room" in "".join(page.texts("aside")))
                (tmp_path / "go").touch()
                page.until(lambda: page.texts(".summary .badge, aside h2 .badge") == ["ended", "finished"])
                assert live.wait() == 0
                assert_figures(page, Run(tmp_path / "my run"))
                page.open("about:blank")
        finally:
            (tmp_path / "go").touch()


@pytest.mark.parametrize(
    ("zone", "submitted", "began"),
    [
        (None, "28 Oct 2001 00:30:00", "28 Oct 2001 02:30:00"),
        ("Europe/Berlin", "28 Oct 2001 02:30:00", "28 Oct 2001 03:30:00"),  # its clocks went back in between
        ("UTC-03:30", "27 Oct 2001 21:00:00", "27 Oct 2001 23:00:00"),
    ],
)
def test_dates_are_in_the_zone_of_the_run(page, tmp_path, zone, submitted, began):
    row = "{} 0 0 7200 1 -1 -1 1 7200 -1 1 1 1 -1 -1 -1 -1 -1\n"
    (tmp_path / "log.swf").write_text("; UnixStartTime: 1004229000\n" + row.format(1) + row.format(2))
    cluster = {"agents": [{"name": "a", "cpus": 1, "mem": 100}]}
    simulate(tmp_path / "log.swf", cluster, policy="fcfs", timezone=zone, out=tmp_path / "run")
    with viewing(tmp_path / "run") as client:
        page.open(f"{client.url}#run=run&job=2&framework=main")
        page.until(lambda: page.texts(".stretches"))
        shown = dict(page.rows("aside dl div"))
        assert (shown["Submitted"], shown["Started"]) == (submitted, began)
        assert f" {zone or 'UTC'}" in page.evaluate("document.body.innerText")
        page.open("about:blank")
