"""The page in headless Chromium, with a real mouse and keyboard."""

import base64
import os
import shutil
import subprocess

import pytest

from mesowatt import simulate
from mesowatt.report import write_report
from tests.analysis.test_elektron import logs
from tests.conftest import ROOT
from tests.explorer.chromium import chromium

pytestmark = pytest.mark.system

EXAMPLE = (ROOT / "mesowatt/example/workload.json", ROOT / "mesowatt/example/cluster.toml")
BARS = '[aria-roledescription="rect mark"]'


def need(program):
    if not shutil.which(program):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not on PATH")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    need("chromedriver")
    with chromium(tmp_path_factory.mktemp("downloads")) as started:
        yield started


@pytest.fixture
def show(browser):
    def drawn(page, width=1400, link=""):
        browser.resize(width, 1000)
        browser.open(page.as_uri() + link)
        browser.until(lambda: browser.evaluate("document.body.dataset.drawn"))
        return browser

    yield drawn
    # An error in a script is written to the console, as is any request, which the page's policy refuses.
    assert browser.complaints() == []


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """The page of three runs, and the second of them."""
    folder = tmp_path_factory.mktemp("example")
    tariffs = {"carbon": "300", "electricity_price": "0.3", "pue": "1.3"}
    runs = [
        simulate(*EXAMPLE, capper="extrema:high=1500,low=900", **tariffs),
        simulate(*EXAMPLE, policy="switch:by=round-robin", capper="budget:watts=1500", **tariffs),
    ]
    write_report([*runs, logs(folder)], folder / "report.html", labels=["a", "b", "old"])
    return folder / "report.html", runs[1]


def texts(browser, chart):
    return set(browser.texts(f"#{chart} text"))


def place(browser, chart, share, down=0.5):
    """A point of the plot, by shares of its size."""
    browser.point(f"#{chart}")
    box = browser.evaluate(
        "document.querySelector(arguments[0]).getBoundingClientRect()", f"#{chart} .root > g > .background"
    )
    return round(box["x"] + share * box["width"]), round(box["y"] + down * box["height"])


def told(browser, where):
    """The title and the lines that appear there."""

    def pointed():  # scrolling, which may still be under way, hides them
        browser.mouse((where[0], where[1] + 1), where)
        return not browser.evaluate("document.getElementById('tip').hidden")

    browser.until(pointed, 10)
    return browser.texts("#tip b")[0], dict(browser.rows("#tip tr"))


def seconds(clock):
    if clock.endswith(" s"):
        return float(clock[:-2])
    days, _, time = clock.rpartition(" d ")
    return sum(
        float(n) * size for n, size in zip([days or 0, *time.split(":")], (86_400, 3600, 60, 1), strict=True)
    )


def values_near(run, view, column, t, slack):
    """The page rounds the time that it names."""
    found = run.query(
        f"SELECT {column} AS v FROM {view} WHERE t <= ? AND t + seconds >= ?", [t + slack, t - slack]
    )
    return [pytest.approx(row["v"], rel=1e-3) for row in found]


def figure(text):
    return float(text.split()[0].replace(",", "").rstrip("%"))


def zoomed(browser):
    browser.until(lambda: browser.evaluate("document.body.ariaBusy") == "false")
    return [seconds(each) for each in browser.texts("#zoom output")[0].split(" to ") if each]


def test_every_chart_of_the_example_is_drawn_with_units(show, example):
    page = show(example[0])

    assert {"Makespan (s)", "Energy (kJ)", "a", "b", "old"} <= texts(page, "makespan-energy")
    assert {"Time (s)", "a-01", "d-02", "render"} <= texts(page, "gantt-a")
    assert len(page.texts(f"#gantt-a {BARS}")) == 112
    assert {"Power, modelled (W)", "budget", "sum of caps", "bin-pack"} <= texts(page, "power-b")
    assert "Power, measured (W)" in texts(page, "power-old")
    assert {"Allocated (%)", "CPUs", "memory"} <= texts(page, "allocation-a")
    assert {"Jobs", "waiting"} <= texts(page, "queue-b")
    assert "Wait (s)" in texts(page, "waits")
    assert "Time side by side (s)" in texts(page, "colocation-b")
    script = "[...document.querySelectorAll(arguments[0])].map(e => e.getAttribute('stroke-dasharray'))"
    assert page.evaluate(script, "#power-a .role-legend-symbol path") == ["1,0", "5,3", "5,3", "5,3"]


def test_values_under_the_pointer_are_those_of_the_views(show, example):
    page, run = show(example[0]), example[1]

    for share in (0.1, 0.45):
        title, lines = told(page, place(page, "power-b", share))
        assert figure(lines["draw"]) in values_near(run, "cluster_power", "watts", seconds(title), 0.05)
        assert lines["budget"] == "1,500 W"
    title, lines = told(page, place(page, "queue-b", 0.2, 0.05))
    assert figure(lines["running"]) in values_near(run, "queue", "running", seconds(title), 0.05)

    title, lines = told(page, page.point(f"#gantt-b {BARS}"))
    (task,) = run.query("FROM tasks WHERE job = ?", [title.removeprefix("Job ")])
    assert (lines["Host"], seconds(lines["End"])) == (task["host"], round(task["end"], 1))

    title, lines = told(page, page.point('#makespan-energy [aria-roledescription="circle"]:nth-child(2)'))
    assert (title, list(lines)) == ("b", ["Makespan (s)", "Energy (kJ)"])
    assert figure(lines["Energy (kJ)"]) == pytest.approx(run.summary["energy_j"] / 1000, rel=1e-5)


def test_one_zoom_moves_every_chart_and_a_double_click_undoes_it(show, example):
    page, run = show(example[0]), example[1]
    ends = [place(page, "power-a", share) for share in (0.2, 0.4)]
    wanted = [seconds(told(page, each)[0]) for each in ends]

    page.mouse(ends[0], "pointerDown", ends[1], "pointerUp")

    assert zoomed(page) == wanted
    title, lines = told(page, place(page, "allocation-b", 0.5))
    assert seconds(title) == pytest.approx(sum(wanted) / 2, abs=0.3)
    assert figure(lines["CPUs"]) in values_near(
        run, "allocation", "round(100 * cpus_ratio, 1)", seconds(title), 0.05
    )
    page.mouse(place(page, "queue-a", 0.5), *["pointerDown", "pointerUp"] * 2)
    assert zoomed(page) == []
    assert seconds(told(page, place(page, "power-a", 0.2))[0]) == wanted[0]


@pytest.mark.parametrize("width", [390, 1400])
def test_a_link_lands_on_its_section_and_no_text_is_cut(show, example, width):
    page = show(example[0], width, "#section-5")

    top = "document.querySelector(arguments[0]).getBoundingClientRect().top"
    assert 0 <= page.evaluate(top, "#section-5") <= 10
    page.click('nav a[href="#limits"]')
    assert 0 <= page.evaluate(top, "#limits") <= 10
    cut = """[...document.querySelectorAll(".chart text")].filter(
        e => e.getBoundingClientRect().right > e.closest(".chart").getBoundingClientRect().right + 1
    ).map(e => e.textContent)"""
    assert page.evaluate(cut) == []
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_every_column_is_on_portrait_a4(show, example):
    need("pdftotext")
    page = show(example[0])

    printed = page.devtools("Page.printToPDF", paperWidth=8.27, paperHeight=11.69, pageRanges="1")

    pdf = base64.b64decode(printed["data"])
    words = subprocess.run(
        ["pdftotext", "-", "-"], input=pdf, capture_output=True, check=True
    ).stdout.decode()
    cells = page.texts("main > section:first-child .on-screen td")
    assert len(cells) > 50
    assert set(cells) <= set(words.split())


def test_hostile_names_are_shown_as_text(show, hostile, tmp_path):
    run, names = hostile
    write_report(
        [run] * 3, tmp_path / "report.html", labels=[names[1], "constructor", "__proto__"], command=names[0]
    )

    page = show(tmp_path / "report.html")

    assert set(names[:-1]) <= {text.strip() for text in texts(page, "gantt-proto")}
    assert len(page.texts(f"#gantt-proto {BARS}")) == 18
    assert {"constructor", "__proto__"} <= texts(page, "makespan-energy") & texts(page, "waits")
    assert told(page, page.point(f"#gantt-proto {BARS}"))[0] == f"Job {names[0]}"
    page.click("#jobs input")
    page.type("<img")
    assert page.texts("#jobs tbody button")[0] == names[1]
    assert page.texts("main b, img, #tip b *") == []


def test_thousands_of_wide_jobs_can_be_searched_and_zoomed_to(show, reference, tmp_path):
    run = simulate(reference / "hpc/KTH-SP2-1996-2.1-cln.swf", policy="easy", jobs="1:3000")
    write_report([run], tmp_path / "report.html")
    (job,) = run.query("FROM jobs WHERE units = 100 AND run_time > 600 ORDER BY wait DESC LIMIT 1")
    page = show(tmp_path / "report.html")

    page.click("#jobs input")
    page.type(job["job"])

    found = dict(zip(page.texts("#jobs thead th"), page.rows("#jobs tbody tr")[0], strict=True))
    assert found["Job"] == job["job"]
    assert found["Wait"].endswith(f"{job['wait']:,.0f} s")
    submitted = page.evaluate("document.querySelector('#jobs tbody td:not(.prose)').firstChild.data")
    assert seconds(submitted) == job["submit"]

    page.click("#jobs tbody button")

    start, end = zoomed(page)
    assert start < job["submit"] < job["end"] < end < start + 1.3 * (job["end"] - job["submit"])
    title, lines = told(page, page.point("#gantt .outline"))
    assert (title, lines["Hosts in all"], seconds(lines["Start"])) == (
        f"Job {job['job']}",
        "100",
        job["start"],
    )
    title, lines = told(page, place(page, "queue", 0.5))  # exact, though the whole run's line is of bins
    assert figure(lines["waiting"]) in values_near(run, "queue", "waiting", seconds(title), 0.5)
    assert (tmp_path / "report.html").stat().st_size < 3e6


def test_a_dense_run_is_drawn_from_bins(show, tmp_path):
    jobs = [
        {"name": f"j{n}", "cpu": 1, "ram": 1, "duration": 5 + n % 97 * 2.01, "submit": n} for n in range(5500)
    ]
    cluster = {"agents": [{"name": "n", "count": 60, "cpus": 1, "mem": 100, "watts": 100}]}
    write_report([simulate(jobs, cluster, policy="fcfs")], tmp_path / "report.html")

    page = show(tmp_path / "report.html")

    assert page.texts("#gantt canvas")
    assert told(page, page.point("#gantt canvas", 0.5, 0.4))[1]["Mean tasks on a host"] == "1"
    assert "Power, modelled (W)" in texts(page, "power")
    assert {"10", "100", "1,000"} <= texts(page, "waits")
    assert "the band their range" in page.texts("main")[0]
    assert (tmp_path / "report.html").stat().st_size < 3e6
