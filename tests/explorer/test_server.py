"""The command, its guards and its metrics."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import suppress
from urllib.parse import urlencode

import pytest

from mesowatt import InputError, Run, simulate
from mesowatt.explorer import browser, catalogue
from mesowatt.explorer.server import Server
from mesowatt_protos.access import Address
from tests.conftest import ROOT
from tests.explorer.support import Client, viewing

STORED = ROOT / "tests/data/run-v2"
ODD = 'a "host"\\\nname'


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    """At its end two jobs of 30 W run and one waits, on a host that idles at 10 W."""
    workload = [{"name": "j", "cpu": 1, "ram": 1, "inst": 3, "duration": 100, "watts": 30}]
    cluster = {"agents": [{"name": "n", "cpus": 2, "mem": 8, "watts": 100, "idle_watts": 10}]}
    folder = tmp_path_factory.mktemp("runs") / "stopped"
    simulate(workload, cluster, out=folder, policy="fcfs", until=50, capper="budget:watts=90")
    trace = folder / "trace.jsonl"
    trace.write_text(trace.read_text().replace('"n"', json.dumps(ODD)))
    return folder


@pytest.fixture(scope="module")
def served(stopped):
    server = Server([stopped], Address("127.0.0.1", 0))
    with browser.serving(server):
        yield server, Client(server.url)


def test_nothing_of_a_run_is_given_without_the_token(served):
    _, client = served
    status, _, headers = client.get(f"/?token={client.token}")
    assert (status, headers["Referrer-Policy"]) == (200, "no-referrer")
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    cookie = headers["Set-Cookie"].partition(";")[0]
    assert client.token not in cookie
    assert client.get("/", Cookie=cookie)[0] == 200
    assert client.get("/")[0] == client.get("/?token=%C3%A9")[0] == 401
    for path in ("/metrics", "/api/runs", "/api/frame?run=stopped", "/other"):
        for headers in ({}, {"Cookie": cookie}, {"Authorization": f"Bearer {cookie.partition('=')[2]}"}):
            assert client.get(path, **headers)[0] == 401


def test_other_sites_and_names_are_refused_even_with_the_token(served):
    _, client = served
    path = f"/api/runs?token={client.token}"
    assert client.get(path, Host="localhost:9")[0] == 200  # as through a tunnel
    assert client.get(path, Host="rebound.example")[0] == 403
    assert client.get(path, Origin="http://127.0.0.1:1")[0] == 403


def test_the_address_that_a_browser_is_started_with_works_once(served):
    server, client = served
    path = server.url_for_one_use.removeprefix(client.origin)
    assert client.token not in path
    assert [client.get(path)[0] for _ in range(2)] == [200, 401]


def test_only_the_given_runs_and_the_assets_can_be_read(served):
    _, client = served
    for name in (STORED, "../stopped"):
        assert "has no run called" in client.ask("facts", run=name)["error"]
    assert (
        client.authorised("/assets/..%2Fserver.py")[0]
        == client.authorised("/api/query?run=stopped")[0]
        == 404
    )
    assert "cannot be sorted" in client.ask("jobs", run="stopped", sort="1; DROP TABLE jobs")["error"]
    assert client.authorised("/api/frame?run=stopped&from=nan")[0] == 400
    odd = {"from": 9, "to": -9, "columns": 10**9, "first": 7, "stop": 2, "scope": "x", "colour": "y"}
    assert client.ask("frame", run="stopped", **odd)["timeline"]["labels"] == [[0, ODD]]


def test_metrics(served):
    lines = served[1].authorised("/metrics")[1].splitlines()
    assert {
        'mesowatt_run_active{run="stopped"} 0.0',
        'mesowatt_power_watts{run="stopped"} 70.0',
        'mesowatt_budget_watts{run="stopped"} 90.0',
        'mesowatt_energy_joules_total{run="stopped"} 3500.0',
        'mesowatt_jobs{run="stopped",framework="main",state="running"} 2.0',
        'mesowatt_jobs{run="stopped",framework="main",state="waiting"} 1.0',
        'mesowatt_allocation_ratio{run="stopped",resource="mem"} 0.25',
        r'mesowatt_agent_power_watts{run="stopped",host="a \"host\"\\\nname"} 70.0',
    } <= set(lines)


def test_a_study_lists_its_runs_and_gains_those_that_begin(tmp_path):
    (tmp_path / ".mesowatt-study").touch()
    catalogue.check(tmp_path)
    runs = catalogue.Catalogue([tmp_path])
    assert runs.listing()["runs"] == []
    (tmp_path / "runs/easy").mkdir(parents=True)
    for name in ("run.json", "summary.json"):
        (tmp_path / "runs/easy" / name).write_bytes((STORED / name).read_bytes())
    [row] = runs.listing()["runs"]
    assert (row["name"], row["makespan_s"]) == (
        "easy",
        json.loads((STORED / "summary.json").read_text())["makespan_s"],
    )


def test_runs_of_one_name_are_told_apart(tmp_path):
    assert catalogue.Catalogue([tmp_path / "a/run", tmp_path / "b/run"]).first_shown == ["a/run", "b/run"]


def test_what_is_no_run_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "_GRACE_S", 0)
    (tmp_path / "notes.txt").write_text("hello")
    workload, cluster = [{"name": "j", "cpu": 1, "ram": 1}], {"agents": [{"name": "n", "cpus": 1, "mem": 1}]}
    simulate(workload, cluster, out=tmp_path / "deep/bare", trace="none")
    cases = {
        "gone": "no such run",
        ".": "not a run folder",
        "notes.txt": "not a Mesowatt",
        "deep/bare": "--trace none",
    }
    for name, problem in cases.items():
        with pytest.raises(InputError, match=problem):
            catalogue.check(tmp_path / name)


@pytest.mark.system
def test_the_command_answers_as_why_and_diff_do(stopped, mesowatt):
    with viewing(STORED, stopped) as client:
        assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=\w{48}", client.url)
        run = Run(STORED)
        job = run.query("SELECT job, framework FROM jobs ORDER BY wait DESC")[0]
        assert client.ask("why", run="run-v2", **job) == run.why(job["job"])
        assert "no job" in client.ask("why", run="run-v2", job="' OR true --", framework="main")["error"]
        assert client.ask("waits", run="run-v2") == run.table("wait_totals")
        assert client.ask("diff", run="run-v2", other="stopped") == run.diff(Run(stopped))
        taken = mesowatt("view", stopped, "--listen", client.origin.removeprefix("http://"), status=2)
        assert "the port is in use" in taken.stderr


def test_it_stays_on_loopback_unless_told_otherwise(mesowatt):
    refused = mesowatt("view", STORED, "--listen", "0.0.0.0:0", status=2)
    assert (refused.stdout, "ssh -L" in refused.stderr) == ("", True)


@pytest.mark.system
def test_prometheus_scrapes_it(stopped, tmp_path, needs):
    needs("prometheus", "promtool")
    with viewing(stopped) as client, socket.create_server(("127.0.0.1", 0)) as spare:
        subprocess.run(
            ["promtool", "check", "metrics"], input=client.authorised("/metrics")[1], text=True, check=True
        )
        target = {"targets": [client.origin.removeprefix("http://")]}
        job = {"job_name": "m", "authorization": {"credentials": client.token}, "static_configs": [target]}
        (tmp_path / "p.yml").write_text(
            json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]})
        )
        address = f"127.0.0.1:{spare.getsockname()[1]}"
        spare.close()
        flags = ["--config.file=p.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
        query = urlencode({"query": "{__name__=~'mesowatt_(agent_)?power_watts'}"})
        with subprocess.Popen(["prometheus", *flags], cwd=tmp_path, stderr=subprocess.DEVNULL) as prometheus:
            try:
                found, deadline = [], time.monotonic() + 90
                while not found:
                    assert time.monotonic() < deadline and prometheus.poll() is None
                    time.sleep(0.2)
                    with suppress(OSError):
                        status, text, _ = Client(f"http://{address}/").get(f"/api/v1/query?{query}")
                        found = status == 200 and json.loads(text)["data"]["result"]
            finally:
                prometheus.terminate()
    assert {(each["metric"].get("host"), each["value"][1]) for each in found} == {(None, "70"), (ODD, "70")}


@pytest.mark.system
@pytest.mark.skipif(sys.platform != "linux", reason="it needs a terminal and a script")
def test_the_demo_opens_a_browser_at_a_terminal_and_ends_once_the_page_has_gone(tmp_path):
    (opener := tmp_path / "browser").write_text(
        f"""#!{sys.executable}
import sys, urllib.request
get = urllib.request.build_opener(urllib.request.ProxyHandler({{}})).open
page = get(sys.argv[1]).url
open({str(tmp_path / "seen")!r}, "wb").write(get(page.replace("/?", "/api/runs?")).read())"""
    )
    opener.chmod(0o700)
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "mesowatt", "demo", "--out", "shown", "--speed", "50"]
    subprocess.run(
        command,
        cwd=tmp_path,
        stdout=theirs,
        env=os.environ | {"BROWSER": str(opener)},
        check=True,
        timeout=200,
    )
    assert "Watch it at http://127.0.0.1:" in os.read(ours, 10_000).decode()
    os.close(ours), os.close(theirs)
    assert json.loads((tmp_path / "seen").read_text())["shown"] == ["shown"]
