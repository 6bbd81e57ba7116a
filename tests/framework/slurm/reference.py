"""The runs of real Slurm, and how a replay of them is scored: python -m tests.framework.slurm.reference FOLDER"""

import csv
import sys
from collections import defaultdict
from datetime import UTC, datetime
from itertools import combinations
from pathlib import Path
from statistics import mean

from mesowatt_core import events
from tests.support import only, simulated

# The column of submissions.csv that makes each scenario's groups.
SCENARIOS = {
    "fifo": "account",
    "backfill": "account",
    "backfill-default": "account",
    "shared-nodes": "account",
    "multifactor": "qos",
    "fairshare": "account",
    "preempt-qos": "qos",
    "preempt-partition": "partition",
    "dependencies": "account",
    "limits": "account",
}
REQUEUE_S = 124  # from a victim's end until it is eligible: the hand-over, and Slurm's 121 s


def rows(path, separator="|"):
    with path.open() as file:
        return list(csv.DictReader(file, delimiter=separator))


def unix(date):
    return datetime.fromisoformat(date).replace(tzinfo=UTC).timestamp()


def runs_of(folder):
    return sorted(folder.glob("run-*"))


def policy_of(folder, more=""):
    return f"slurm:accounts={folder / 'sacctmgr.cfg'},qos={folder / 'qos.txt'}{more}"


def records(run):
    """The last record of each job that ran, by id."""
    ran = (row for row in rows(run / "sacct.txt") if row["AllocTRES"] and row["Start"][0].isdecimal())
    return {row["JobID"]: row for row in sorted(ran, key=lambda row: row["Start"])}


def recorded_waits(run, column):
    """By group: from Eligible to the last start."""
    title = {"account": "Account", "qos": "QOS", "partition": "Partition"}[column]
    waits = defaultdict(list)
    for row in records(run).values():
        waits[row[title]].append(unix(row["Start"]) - unix(row["Eligible"]))
    return waits


def error(ours, theirs):
    """The sum over groups of jobs x the difference in mean wait, over Slurm's total wait."""
    apart = sum(len(waits) * abs(mean(ours[group]) - mean(waits)) for group, waits in theirs.items())
    return apart / sum(map(sum, theirs.values()))


def own_error(folder):
    """The most that two runs of Slurm differ."""
    waits = [recorded_waits(run, SCENARIOS[folder.name]) for run in runs_of(folder)]
    return max(error(one, other) for one, other in combinations(waits, 2))


def waits_in(trace, groups):
    """Likewise, where `groups` has each job's group."""
    eligible = {line.name: line.submit for line in only(trace, events.JobsSubmitted)}
    eligible |= {line.name: line.at for line in only(trace, events.JobsReleased)}
    eligible |= {
        line.job: line.t + REQUEUE_S for line in only(trace, events.AttemptEnded) if line.state == "preempted"
    }
    starts = {line.job: line.t for line in only(trace, events.TaskLaunched)}
    waits = defaultdict(list)
    for job, start in starts.items():
        if job in groups:  # not an earlier attempt in a log
            waits[groups[job]].append(start - eligible[job])
    return waits


def replayed(run, more=""):
    folder = run.parent
    trace = simulated(run / "sacct.txt", folder / "slurm.conf", policy=policy_of(folder, more))
    title = {"account": "Account", "qos": "QOS", "partition": "Partition"}[SCENARIOS[folder.name]]
    return waits_in(trace, {job: row[title] for job, row in records(run).items()})


def workload_of(folder):
    """What the users submitted. Conditions that `after` cannot say are said in the nearest way."""
    jobs, tasks, singles = [], {}, []
    for row in rows(folder / "submissions.csv", ","):
        options = dict(
            option[2:].partition("=")[::2] for option in row["options"].split() if option[:2] == "--"
        )
        nodes, run = int(row["nodes"]), int(row["run"])
        job = {key: row[key] for key in ("user", "account", "qos", "partition")} | {
            "submit": int(row["submit"]) + int(options.get("begin", "+0").partition("+")[2]),
            "units": nodes,
            "one_unit_per_host": True,
            "cpu": int(row["cpus"]) / nodes,
            "ram": 100 * int(row["cpus"]) / nodes,
            "duration": run,
            "estimate": int(row["limit"]),
            "labels": {
                "nice": options.get("nice", "0"),
                "requeue": "no" if "no-requeue" in options else "yes",
            },
        }
        span, _, at_once = options.get("array", "0-0").partition("%")
        first, last = map(int, span.split("-"))
        names = tasks[row["name"]] = [f"{row['name']}_{task}" for task in range(first, last + 1)]
        for task, name in enumerate(names):
            after, think = _conditions(row, task, tasks, folder)
            if at_once and task >= int(at_once):
                after["any"].append(names[task - int(at_once)])
            if row["dependency"] == "singleton":
                after["any"] += singles
                singles.append(name)
            jobs.append(job | {"name": name, "after": dict(after)} | ({"think_time": think} if think else {}))
    return jobs


def _conditions(row, task, tasks, folder):
    """A native job cannot be made to fail, so what a parent's exit code decides is decided here."""
    submitted = {each["name"]: each for each in rows(folder / "submissions.csv", ",")}
    after, think = defaultdict(list), 0
    for condition in filter(None, row["dependency"].rpartition("?")[2].split(",")):
        kind, _, parent = condition.partition(":")
        parent, _, minutes = parent.partition("+")
        if not parent:
            continue
        fails = submitted[parent]["exit"] != "0"
        if kind == "after":  # from the parent's start
            think = max(0, 60 * int(minutes or 0) - int(submitted[parent]["run"]))
            after["any"] += (
                tasks[parent] if minutes else tasks[submitted[parent]["dependency"].partition(":")[2]]
            )
        elif fails and kind != "afterany":
            after["any" if kind == "afternotok" else "notok"] += tasks[parent]
        else:
            key = {"afterok": "ok", "aftercorr": "ok", "afterany": "any", "afternotok": "notok"}[kind]
            after[key] += tasks[parent][task : task + 1] if kind == "aftercorr" else tasks[parent]
    return after, think


def resubmitted(folder, more=""):
    jobs = workload_of(folder)
    trace = simulated(jobs, folder / "slurm.conf", policy=policy_of(folder, more))
    return waits_in(trace, {job["name"]: job[SCENARIOS[folder.name]] for job in jobs})


def main(reference, more=""):
    print(
        "| Scenario | Slurm against itself | Replayed log, by run | From the submissions |\n|---|---|---|---|"
    )
    for name, column in SCENARIOS.items():
        folder = Path(reference, name)
        theirs, native = (
            {run: recorded_waits(run, column) for run in runs_of(folder)},
            resubmitted(folder, more),
        )
        logs = ", ".join(f"{error(replayed(run, more), waits):.0%}" for run, waits in theirs.items())
        natives = ", ".join(f"{error(native, waits):.0%}" for waits in theirs.values())
        print(f"| `{name}` | {own_error(folder):.0%} | {logs} | {natives} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
