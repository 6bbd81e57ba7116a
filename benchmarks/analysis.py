"""CPU time and memory of the commands that read a trace: python benchmarks/analysis.py [TASKS [COMMAND...]]

The trace is made up, with six lines a task. The default is two million lines.
"""

import heapq
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import msgspec

from mesowatt_core import events

KINDS, SLOTS, TASKS_PER_AGENT = 20, 16, 100


def made_up_run(tasks: int) -> Iterator[events.Event]:
    """Every agent keeps its slots full, until the jobs run out."""
    rng = random.Random(0)
    hosts = [f"node-{number:05}" for number in range(max(1, tasks // TASKS_PER_AGENT))]
    running: dict[str, list[str]] = {host: [] for host in hosts}
    meters = dict.fromkeys(hosts, (0.0, 0.0, 0.0))
    per_kind = tasks // KINDS

    def power(host: str, t: float) -> events.Power:
        since, watts, energy = meters[host]
        demand = 10.0 * len(running[host])
        meters[host] = (t, 60 + demand, energy + watts * (t - since))
        return events.Power(t, host, t, *meters[host][1:], demand)

    yield events.RunStarted(0, 1, "0", "virtual", 0)
    yield events.FrameworkRegistered(0, "main", "bin-pack", "*", 1)
    for host in hosts:
        yield events.AgentRegistered(0, host, SLOTS, 65536, "modelled", rng.choice("ABCD"), 200, 60)
        yield power(host, 0)
    for kind in range(KINDS):
        name = f"kind{kind}"
        yield events.JobsSubmitted(0, "main", name, name, 0, 1, 1024, per_kind, True, duration=100)
    jobs = ((f"kind{kind}", f"kind{kind}-{n}") for n in range(per_kind, 0, -1) for kind in range(KINDS))
    yield events.OffersMade(0, "main", hosts)  # and kept
    ends = [(0.0, host, "") for host in hosts for _ in range(SLOTS)]
    while ends:
        t, host, job = heapq.heappop(ends)
        if job:
            running[host].remove(f"main.{job}.1.0")
            yield events.TaskEnded(t, f"main.{job}.1.0", t, "finished")
            yield events.JobEnded(t, "main", job, "finished")
        kind, job = next(jobs, ("", ""))
        if job:
            task, beside = f"main.{job}.1.0", running[host][:]
            yield events.OffersAccepted(t, "main", [host])
            yield events.TaskLaunched(
                t, task, job, kind, "main", host, 0, 1, 1024, beside, len(beside), demand=10
            )
            yield events.TaskStarted(t, task, t)
            running[host].append(task)
            heapq.heappush(ends, (round(t + rng.uniform(10, 200), 6), host, job))
        yield power(host, t)
    yield events.RunEnded(t, "complete")


def measure(*arguments: str) -> None:
    process = subprocess.Popen([sys.executable, "-m", "mesowatt", *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    name = " ".join(word for word in arguments if os.sep not in word)
    failed = "  FAILED" if status else ""
    print(f"{name:28}{usage.ru_utime + usage.ru_stime:7.1f} CPU-s{megabytes:7.0f} MB{failed}", flush=True)


def main() -> None:
    tasks = int(sys.argv[1]) if sys.argv[1:] else 340_000
    with tempfile.TemporaryDirectory() as folder:
        trace, report = Path(folder, "trace.jsonl"), Path(folder, "report.html")
        encode = msgspec.json.Encoder().encode
        with trace.open("wb") as out:
            lines = sum(1 for event in made_up_run(tasks) if out.write(encode(event) + b"\n"))
        print(f"{tasks:,} tasks, {lines:,} lines, {trace.stat().st_size / 1e6:,.0f} MB", flush=True)
        commands = {
            "summary": ["analyze", folder, "--json"],
            "analyze": ["analyze", folder],
            "check": ["check", folder],
            "export": ["export", folder, "--format", "tasks"],
            "report": ["report", folder, "--out", str(report)],
        }
        for name in sys.argv[2:] or commands:
            measure(*commands[name])
        if report.exists():
            print(f"The report is {report.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
