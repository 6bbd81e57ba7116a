"""How many tasks a second one Mesos client can run: python benchmarks/mesos.py [AGENTS [TASKS]]

The client has one stream and up to 16 calls under way. It fills each offer with tasks of a second, and
acknowledges all three updates of each. The time runs from its subscription to its last acknowledgement.
"""

import http.client
import json
import socket
import subprocess
import sys
import tempfile
import time
from base64 import b64encode
from collections import deque
from pathlib import Path
from typing import Any

import psutil

GOAL, CONNECTIONS = 500, 16
NEEDS = [{"name": name, "type": "SCALAR", "scalar": {"value": n}} for name, n in (("cpus", 1), ("mem", 64))]


def run_tasks(address: str, token: str, tasks: int) -> None:
    headers = {
        "Host": address,
        "Content-Type": "application/json",
        "Authorization": f"Basic {b64encode(f':{token}'.encode()).decode()}",
    }
    events = http.client.HTTPConnection(address)
    hello = {"type": "SUBSCRIBE", "subscribe": {"framework_info": {"user": "me", "name": "benchmark"}}}
    events.request("POST", "/api/v1/scheduler", json.dumps(hello).encode(), headers)
    stream = events.getresponse()
    headers["Mesos-Stream-Id"] = stream.headers["Mesos-Stream-Id"]

    def next_event() -> Any:
        return json.loads(stream.read(int(stream.readline())))

    framework_id = next_event()["subscribed"]["framework_id"]

    head = "".join(["POST /api/v1/scheduler HTTP/1.1\r\n", *(f"{k}: {v}\r\n" for k, v in headers.items())])
    idle = [socket.create_connection((events.host, events.port)) for _ in range(CONNECTIONS)]
    busy: deque[socket.socket] = deque()

    def await_answer() -> None:
        idle.append(connection := busy.popleft())
        answer = b""
        while b"\r\n\r\n" not in answer and (more := connection.recv(4096)):
            answer += more
        assert answer.startswith(b"HTTP/1.1 202"), answer

    def call(kind: str, payload: object) -> None:
        body = json.dumps({"type": kind, "framework_id": framework_id, kind.lower(): payload})
        if not idle:
            await_answer()
        busy.append(idle.pop())
        busy[-1].sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())

    launched, finished = 0, set()
    while len(finished) < tasks:
        event = next_event()
        for offer in event["offers"]["offers"] if event["type"] == "OFFERS" and launched < tasks else ():
            cpus = next(each["scalar"]["value"] for each in offer["resources"] if each["name"] == "cpus")
            task = {
                "name": "t",
                "agent_id": offer["agent_id"],
                "resources": NEEDS,
                "command": {"value": "sleep 1"},
            }
            infos = [
                task | {"task_id": {"value": f"t{n}"}}
                for n in range(launched, min(tasks, launched + int(cpus)))
            ]
            launched += len(infos)
            launch = {"type": "LAUNCH", "launch": {"task_infos": infos}}
            call("ACCEPT", {"offer_ids": [offer["id"]], "operations": [launch]})
        if event["type"] == "UPDATE":
            status = event["update"]["status"]
            call("ACKNOWLEDGE", {key: status[key] for key in ("agent_id", "task_id", "uuid")})
            if status["state"] == "TASK_FINISHED":
                finished.add(status["task_id"]["value"])
    while busy:
        await_answer()


def main(agents: int = 1000, tasks: int = 20_000) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        cluster, run = Path(scratch, "cluster.json"), Path(scratch, "run")
        node = {"name": "node", "count": agents, "cpus": 4, "mem": 4096, "watts": 100, "idle_watts": 50}
        cluster.write_text(json.dumps({"agents": [node]}))
        mesowatt = [sys.executable, "-m", "mesowatt"]
        command = [*mesowatt, "serve", "--cluster", str(cluster), "--http", "127.0.0.1:0", "--out", str(run)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                address = server.stdout.readline().strip().rpartition("/")[2]
                pids = json.loads((run / "live/pids.json").read_text())
                master = psutil.Process(pids.pop("master"))
                groups = {
                    "master": [master],
                    "agents": list(map(psutil.Process, pids.values())),
                    "client": [psutil.Process()],
                }

                def cpu_s() -> dict[str, float]:
                    return {
                        name: sum(sum(p.cpu_times()[:2]) for p in group) for name, group in groups.items()
                    }

                before, began_s = cpu_s(), time.perf_counter()
                run_tasks(address, (run / "live/token").read_text().strip(), tasks)
                wall_s, after, megabytes = (
                    time.perf_counter() - began_s,
                    cpu_s(),
                    master.memory_info().rss / 2**20,
                )
            finally:
                server.terminate()
                server.communicate()
        subprocess.run([*mesowatt, "check", str(run)], check=True)
        assert json.loads((run / "summary.json").read_text())["jobs"]["finished"] == tasks
    print(
        f"{tasks:,} tasks on {agents:,} agents in {wall_s:.1f} s: {tasks / wall_s:,.0f} a second (goal {GOAL})"
    )
    print(
        "CPU ms a task:",
        ", ".join(f"{name} {(after[name] - before[name]) / tasks * 1e3:.2f}" for name in after),
    )
    print(f"The master holds {megabytes:.0f} MB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
