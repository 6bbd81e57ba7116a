"""The page in headless Chromium."""

import os
import re
import shutil
import subprocess
from html import unescape

import pytest

from mesowatt import simulate
from mesowatt.report import write_report
from tests.analysis.test_elektron import logs
from tests.conftest import ROOT

pytestmark = pytest.mark.system

EXAMPLE = (ROOT / "mesowatt/example/workload.json", ROOT / "mesowatt/example/cluster.toml")
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --enable-logging=stderr --virtual-time-budget=60000 "
    "--window-size=1300,900 --dump-dom"
)


def drawn(page):
    """Each chart's markup, by its name, and the whole body's, once the page has drawn them without complaint."""
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [
        chromium,
        *FLAGS.split(),
        *as_root,
        f"--user-data-dir={page.parent / 'profile'}",
        page.as_uri(),
    ]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=200, check=True)
    # An error in a script is written to the console, as is any request, which the page's policy refuses.
    assert [line for line in done.stderr.splitlines() if ":CONSOLE" in line] == []
    body = done.stdout.partition('<body data-drawn="all">')[2].partition("<footer>")[0]
    return dict(re.findall(r'<div class="chart[^"]*" id="([^"]+)"(.*?)</figure>', body, re.DOTALL)), body


def texts(markup):
    return {unescape(text) for text in re.findall(r"<text[^>]*>([^<]*)</text>", markup)}


def test_every_chart_of_the_example_is_drawn_with_units(tmp_path):
    runs = [
        simulate(*EXAMPLE),
        simulate(*EXAMPLE, policy="switch:by=round-robin", capper="budget:watts=1500"),
    ]
    write_report([*runs, logs(tmp_path)], tmp_path / "report.html", labels=["a", "b", "old"])

    charts, _ = drawn(tmp_path / "report.html")

    assert {"Makespan (s)", "Energy (kJ)", "a", "b", "old"} <= texts(charts["makespan-energy"])
    assert {"Time (s)", "a-01", "d-02", "render"} <= texts(charts["gantt-a"])
    assert charts["gantt-a"].count('aria-roledescription="rect mark"') == 112
    assert {"Power, modelled (W)", "budget", "sum of caps", "bin-pack"} <= texts(charts["power-b"])
    assert "Power, measured (W)" in texts(charts["power-old"])
    assert {"Allocated (%)", "CPUs", "memory"} <= texts(charts["allocation-a"])
    assert {"Jobs", "waiting"} <= texts(charts["queue-b"])
    assert "Wait (s)" in texts(charts["waits"])
    assert "Time side by side (s)" in texts(charts["colocation-b"])


def test_hostile_names_are_drawn_as_text(hostile, tmp_path):
    run, names = hostile
    write_report([run] * 3, tmp_path / "report.html", labels=[names[1], "constructor", "__proto__"])

    charts, body = drawn(tmp_path / "report.html")

    assert set(names[:-1]) <= texts(charts["gantt-proto"])
    assert charts["gantt-proto"].count('aria-roledescription="rect mark"') == 18
    assert {"constructor", "__proto__"} <= texts(charts["makespan-energy"]) & texts(charts["waits"])
    assert not re.search("<b>|<img", re.sub(r'"[^"]*"', "", body))


def test_a_dense_run_is_drawn_from_bins(tmp_path):
    jobs = [
        {"name": f"j{n}", "cpu": 1, "ram": 1, "duration": 5 + n % 97 * 2.01, "submit": n} for n in range(5500)
    ]
    cluster = {"agents": [{"name": "n", "count": 60, "cpus": 1, "mem": 100, "watts": 100}]}
    write_report([simulate(jobs, cluster, policy="fcfs")], tmp_path / "report.html")

    charts, body = drawn(tmp_path / "report.html")

    assert "<canvas" in charts["gantt"]
    assert "Power, modelled (W)" in texts(charts["power"])
    assert {"10", "100", "1,000"} <= texts(charts["waits"])
    assert "the band their range" in body
    assert (tmp_path / "report.html").stat().st_size < 3e6
