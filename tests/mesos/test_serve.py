"""`serve` and `--http` as users run them, with real clients."""

import importlib.util
import json
import os
import re
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import requests

from mesowatt import InputError, Run
from mesowatt.launch.options import LiveOptions
from mesowatt.launch.run import serve_cluster
from mesowatt.options import Options
from mesowatt_protos.access import Credentials
from tests.conftest import ROOT
from tests.launch.namespaces import HEAD, remote
from tests.launch.namespaces import NODES as NODES_AT
from tests.launch.processes import PATIENCE_S, finishes, lines_of, posted, wait_for
from tests.mesos.bench import amounts, scalar, subscribe_call, task

NODES = {"name": "node", "count": 2, "cpus": 8, "mem": 4096, "watts": 100, "idle_watts": 50}
ANY_PORT = ("--http", "127.0.0.1:0")


def cluster_in(folder, **more):
    (folder / "cluster.json").write_text(json.dumps({"agents": [NODES | more]}))
    return "--cluster", "cluster.json", "--out", "run"


def url_of(command):
    wait_for(lambda: "://" in command.stdout or command.process.poll() is not None)
    assert "://" in command.stdout, command.stderr
    return re.search(r"https?://\S+", command.stdout)[0]


class Plain:
    """A client that knows only the documents: it reads RecordIO by length, whatever the chunks."""

    def __init__(self, url, token=None, verify=True, **info):
        self.session, self.api, self._verify = requests.Session(), f"{url}/api/v1/scheduler", verify
        self.session.auth, self.session.trust_env = token and ("anyone", token), False
        self._stream = self._post(subscribe_call(**info), stream=True)
        self.session.headers["Mesos-Stream-Id"] = self._stream.headers["Mesos-Stream-Id"]
        self._pieces, self._buffer = self._stream.iter_content(None), b""
        self.id = self.next("SUBSCRIBED")["framework_id"]

    def _post(self, call, **more):
        answer = self.session.post(self.api, json=call, verify=self._verify, timeout=PATIENCE_S, **more)
        answer.raise_for_status()
        return answer

    def call(self, kind, payload=None):
        self._post({"type": kind, "framework_id": self.id, kind.lower(): payload})

    def next(self, kind):
        while True:
            length, newline, rest = self._buffer.partition(b"\n")
            if not newline or len(rest) < int(length):
                self._buffer += next(self._pieces)
                continue
            event, self._buffer = json.loads(rest[: int(length)]), rest[int(length) :]
            if event["type"] == kind:
                return event[kind.lower()]

    def accept(self, offer, *tasks):
        operations = [{"type": "LAUNCH", "launch": {"task_infos": list(tasks)}}]
        self.call(
            "ACCEPT", {"offer_ids": [offer["id"]], "operations": operations, "filters": {"refuse_seconds": 0}}
        )

    def next_status(self):
        status = self.next("UPDATE")["status"]
        if "uuid" in status:
            self.call("ACKNOWLEDGE", {key: status[key] for key in ("agent_id", "task_id", "uuid")})
        return status


def token_in(run):
    return (run / "live/token").read_text().strip()


@pytest.mark.system
@pytest.mark.parametrize("client", ["mesoshttp", "pymesos"])
def test_a_real_client_survives_an_agent_itself_and_the_master(start, tmp_path, client):
    if not importlib.util.find_spec(client):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            f"needs {client}; `make test-system` installs it"
        )
    run = tmp_path / "run"
    server = start("serve", *cluster_in(tmp_path), *ANY_PORT, "--allocation-interval", 0.1)
    command = [
        sys.executable,
        "-m",
        "tests.mesos.frameworks",
        client,
        url_of(server)[len("http://") :],
        tmp_path,
    ]

    def allow(tasks):
        (tmp_path / "draft").write_text(str(tasks))
        (tmp_path / "draft").replace(tmp_path / "allowed")

    def await_launches(count):
        wait_for(lambda: len(lines_of(run, "task_started")) >= count or framework.poll() is not None)

    allow(50)
    framework = subprocess.Popen(command, cwd=ROOT)
    try:
        await_launches(20)
        os.kill(
            posted(run, "pids.json")[f"agent-{lines_of(run, 'task_launched')[0]['host']}"], signal.SIGKILL
        )
        wait_for(lambda: finishes(run)["0.1"])
        allow(100)
        await_launches(80)
        framework.kill()
        framework.wait()
        framework = subprocess.Popen(command, cwd=ROOT)
        allow(160)
        await_launches(130)
        os.kill(posted(run, "pids.json")["master"], signal.SIGKILL)
        allow(200)
        assert framework.wait(PATIENCE_S) == 0
    finally:
        framework.kill()
    server.process.terminate()
    assert "Run folder" in server.ends().stdout

    finished = Counter(job.partition(".")[0] for job in finishes(run))
    assert finished.keys() == set(map(str, range(200)))
    # mesoshttp acknowledges before its callback, so being killed in between can cost it one end.
    assert finished.total() <= 200 + (client == "mesoshttp")
    seen = Counter(line["event"] for line in lines_of(run))
    assert (seen["framework_registered"], seen["master_restarted"], seen["framework_ended"]) == (1, 1, 1)
    assert seen["framework_returned"] >= 2
    Run(run).check()
    summary = json.loads((run / "summary.json").read_text())
    assert (summary["ended"], summary["jobs"]["running"], summary["jobs"]["waiting"]) == ("complete", 0, 0)


@pytest.mark.system
def test_the_drf_paper_s_allocations_with_an_outside_and_a_built_in_framework(start, tmp_path):
    (tmp_path / "b.json").write_text(
        json.dumps([{"name": "b", "cpu": 3, "ram": 1024, "inst": 9, "duration": 1e4}])
    )
    cluster = cluster_in(tmp_path, count=1, cpus=9, mem=18 * 1024)
    runner = start(
        "run", "b.json", *cluster, *ANY_PORT, "--insecure", "--outside", 1, "-p", "first-fit:refuse=0"
    )
    client = Plain(url_of(runner), name="main")
    for number in range(3):
        [offer] = client.next("OFFERS")["offers"]
        client.accept(offer, task(f"a{number}", offer, cpus=1, mem=4096))
    wait_for(lambda: len(lines_of(tmp_path / "run", "task_started")) == 5)
    state = requests.get(client.api.replace("/api/v1/scheduler", "/state"), timeout=PATIENCE_S).json()
    held = [
        (len(f["tasks"]), f["used_resources"]["cpus"], f["used_resources"]["mem"])
        for f in state["frameworks"]
    ]
    assert held == [(3, 3, 12 * 1024), (2, 6, 2 * 1024)]
    runner.process.terminate()
    assert "run has ended" in client.next("ERROR")["message"]
    runner.ends(130)
    run = Run(tmp_path / "run")
    run.check()
    assert {name: each["policy"] for name, each in run.summary["frameworks"].items()}["main#2"] == "mesos"


@pytest.mark.system
def test_real_tasks_over_tls(start, tmp_path, mesowatt):
    """Any address but loopback turns TLS on."""
    run = tmp_path / "run"
    server = start("serve", *cluster_in(tmp_path, count=1), "--http", "0.0.0.0:0", "--executor", "process")
    url = f"https://127.0.0.1:{url_of(server).rpartition(':')[2]}"
    assert url_of(server).startswith("https://") and "master.crt" in server.stdout
    with pytest.raises(requests.HTTPError, match="401"):
        Plain(url, "guess", run / "live/master.crt")
    client = Plain(url, token_in(run), run / "live/master.crt", capabilities=["TASK_KILLING_STATE"])
    [offer] = client.next("OFFERS")["offers"]
    secret = {"variables": [{"name": "WORD", "value": "hush's $HOME"}]}
    client.accept(
        offer,
        task("shell", offer, command={"value": 'echo "$WORD" > $MESOS_SANDBOX/word', "environment": secret}),
        task(
            "argv",
            offer,
            command={"shell": False, "value": "printf", "arguments": ["p", "%s|", "a b", "$x;"]},
        ),
        task("fails", offer, "exit 3", resources=[scalar("watts", 10)]),
        task(
            "stubborn",
            offer,
            "trap '' TERM; touch ready; sleep 1000",
            kill_policy={"grace_period": {"nanoseconds": 0}},
        ),
        task("nul", offer, "echo \0"),
    )
    wait_for(lambda: list(run.glob("sandboxes/*stubborn*/ready")))
    client.call("KILL", {"task_id": {"value": "stubborn"}})
    ends = {}
    while len(ends) < 5:
        if not (status := client.next_status())["state"].endswith("ING"):
            ends[status["task_id"]["value"]] = status["state"].removeprefix("TASK_")
    assert ends == {
        "shell": "FINISHED",
        "argv": "FINISHED",
        "fails": "FAILED",
        "stubborn": "KILLED",
        "nul": "ERROR",
    }
    server.process.send_signal(signal.SIGINT)
    server.ends()
    assert (run / "sandboxes/f.shell.1.0/word").read_text() == "hush's $HOME\n"
    assert (run / "sandboxes/f.argv.1.0/stdout").read_text() == "a b|$x;|"
    assert "hush" not in (run / "trace.jsonl").read_text()
    mesowatt("check", "run")
    mesowatt("report", "run")
    assert "f.shell.1.0" in mesowatt("export", "run", "--format", "colocation").stdout


@pytest.mark.system
def test_a_master_by_hand_ends_with_its_mesos_framework(start, tmp_path):
    cluster = cluster_in(tmp_path)
    master = start("master", *cluster, *ANY_PORT, "--listen", "127.0.0.1:0", "--insecure", "--speed", 20)
    client = Plain(url_of(master))
    start("agent", *cluster[:2], "--insecure", "--master", posted(tmp_path / "run", "master.json")["address"])
    offer = client.next("OFFERS")["offers"][0]
    assert amounts(offer)["watts"] == 100
    client.accept(offer, task("t", offer, "sleep 5"))
    while client.next_status()["state"] != "TASK_FINISHED":
        pass
    client.call("TEARDOWN")
    assert "1 finished" in master.ends().stdout
    Run(tmp_path / "run").check()


@pytest.mark.system
def test_credentials_made_earlier_get_a_certificate_that_clients_accept(start, tmp_path):
    (kept := Credentials.make(tls=True)).write(tmp_path / "kept")
    flags = ("--http", "0.0.0.0:0", "--listen", "127.0.0.1:0", "--credentials", "kept")
    master = start("master", *cluster_in(tmp_path), *flags)
    url = f"https://127.0.0.1:{url_of(master).rpartition(':')[2]}"
    trusted = tmp_path / re.search(r"certificate (.+)", master.stdout)[1]
    assert Plain(url, kept.token, trusted).id
    assert Credentials.read(tmp_path / "kept", with_key=True) == kept
    master.process.terminate()
    master.process.wait(PATIENCE_S)
    assert not trusted.exists()


def run_one_task(url, live):
    live = Path(live)
    client = Plain(url, token_in(live.parent), live / "master.crt")
    [offer] = client.next("OFFERS")["offers"]
    client.accept(offer, task("t", offer, "ip -o address show dev eth0"))
    assert [client.next_status()["state"] for _ in range(3)][-1] == "TASK_FINISHED"


@pytest.mark.system
def test_a_client_on_one_host_runs_a_task_on_another(testbed, start, inputs, tmp_path):
    flags = ("--http", "0.0.0.0:0", "--executor", "process", "--sandboxes", tmp_path / "boxes")
    server = start(
        "serve", *inputs([], [remote(testbed, "node1")])[1:], *flags, prefix=testbed.inside("head")
    )
    url = f"https://{HEAD}:{url_of(server).rpartition(':')[2]}"
    code = f"from {__name__} import run_one_task; run_one_task({url!r}, {str(tmp_path / 'run/live')!r})"
    subprocess.run(
        [*testbed.inside("node2"), sys.executable, "-c", code], cwd=ROOT, check=True, timeout=PATIENCE_S
    )
    server.process.terminate()
    assert "1 finished" in server.ends().stdout
    assert NODES_AT["node1"] in next(tmp_path.glob("boxes/**/stdout")).read_text()
    Run(tmp_path / "run").check()


def test_what_serve_refuses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / cluster_in(tmp_path)[1]
    for options, live, said in [
        ({}, {"insecure": True, "executor": "process"}, "emulated agents only"),
        ({"capper": "extrema:high=2,low=1"}, {}, "only a budget"),
        ({}, {"http": "http://nowhere"}, "is no address"),
        ({}, {"listen": "127.0.0.1:5050", "http": "5050"}, "both have port 5050"),
    ]:
        with pytest.raises(InputError, match=said):
            serve_cluster(path, Options(**options), LiveOptions(**{"http": "127.0.0.1:0"} | live))
    assert not (tmp_path / "runs").exists()


def test_a_master_without_http_does_not_load_its_library():
    code = "import sys, mesowatt.launch.master, mesowatt.launch.run; sys.exit('aiohttp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
