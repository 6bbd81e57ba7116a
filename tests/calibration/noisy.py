"""Simulated runs made to look measured: known constants go in, and noisy traces that hide them come out."""

import json
import random

import msgspec

from mesowatt.calibration.from_runs import calibrate_runs
from tests.support import simulated

AGENTS = [
    {"name": "a", "count": 2, "class": "A", "cpus": 8, "mem": 8000, "idle_watts": 60, "watts": 200},
    {"name": "b", "count": 2, "class": "B", "cpus": 8, "mem": 8000, "idle_watts": 35, "watts": 120},
]
KINDS = {
    "solver": {
        "cpu": 2,
        "class_to_duration": {"A": 40, "B": 64},
        "class_to_watts": {"A": 45, "B": 28},
        "contention": 0.5,
        "exponent": 3,
    },
    "stream": {
        "cpu": 1,
        "class_to_duration": {"A": 25, "B": 30},
        "class_to_watts": {"A": 20, "B": 12},
        "contention": 1.2,
        "exponent": 1.5,
    },
}
# Wrong figures in the place of all that a trace declares.
DISGUISE = {
    "agent_registered": {"power": "measured", "executor": "process", "watts": 999, "idle_watts": 1},
    "jobs_submitted": {"duration": 7, "watts": 7},
    "task_launched": {"duration": 7, "demand": 7},
    "power": {"demand": 0, "energy": None},
}


def write_trace(path, workload, agents, change=lambda line: line, **options):
    lines = msgspec.to_builtins(simulated(workload, agents, **options))
    path.write_text("".join(json.dumps(change(line)) + "\n" for line in lines))
    return path


def noisy_runs(folder, seed, noise=0.03, jobs=150):
    """A light run, a full one and one under a budget. Each job's work and each reading is off by `noise`."""
    chance = random.Random(seed)

    def job(number, gap):
        kind = chance.choice(list(KINDS))
        luck = chance.gauss(1, noise)
        durations = {on: seconds * luck for on, seconds in KINDS[kind]["class_to_duration"].items()}
        entry = {"name": f"{gap}-{number}", "kind": kind, "cmd": kind, "ram": 1, "submit": 5 + gap * number}
        return entry | KINDS[kind] | {"class_to_duration": durations, "host": chance.choice("ab")}

    def measure(line):
        reading = {"watts": line["watts"] * chance.gauss(1, noise)} if line["event"] == "power" else {}
        return line | DISGUISE.get(line["event"], {}) | reading

    runs = ((60, {}), (2, {}), (3, {"capper": "budget:watts=420"}))
    return [
        write_trace(folder / f"{gap}.jsonl", [job(n, gap) for n in range(jobs)], AGENTS, measure, **options)
        for gap, options in runs
    ]


def recovery_errors(runs):
    """How far each fitted constant is from the truth, as a share of it."""
    result = calibrate_runs(runs)
    errors = {}
    for kind, truth in KINDS.items():
        fitted = next(entry for entry in result.workload if entry["kind"] == kind)
        for key in ("contention", "exponent"):
            errors[f"{key} of {kind}"] = fitted[key] / truth[key] - 1
        for key in ("class_to_duration", "class_to_watts"):
            errors |= {f"{key} {on} of {kind}": fitted[key][on] / truth[key][on] - 1 for on in "AB"}
    for fitted, truth in zip(result.cluster[::2], AGENTS, strict=True):
        errors[f"idle_watts of {truth['name']}"] = fitted["idle_watts"] / truth["idle_watts"] - 1
    return errors
