"""How much of the possible saving `carbon-shift` gets on 200 jobs, and whether it misses a deadline.

    python benchmarks/power_policies.py [SEEDS [POLICY...]]

Each instance but a rush is built around a schedule that meets every deadline, so it is feasible. Times are whole hours.
The bound is a time-indexed linear programme, solved by HiGHS, which knows all arrivals, pools the nodes' CPUs and may
split a job among starts. The saving is in the jobs' own emissions, from those under `easy`.
The policy's constants were chosen on seeds from 100 on.
"""

import math
import sys
import tempfile
import time
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import highspy

import mesowatt

HOUR, NODES, CPUS = 3600, 4, 8
CLUSTER = {"agents": [{"name": "n", "count": NODES, "cpus": CPUS, "mem": 64, "watts": 200, "idle_watts": 0}]}
EDF = "easy:priority=deadline"
Job = dict[str, Any]


class Case(NamedTuple):
    load: float
    slack: int  # the most hours by which a job's window reaches past its known place, on each side
    at_once: bool  # whether all jobs arrive at second 0
    within: int = 0  # if given, they arrive within that many hours, and each has an hour more of slack
    is_rush: bool = False  # see `rush`


CASES = [Case(load, slack, False) for slack in (12, 3) for load in (0.3, 0.6, 0.8)]
CASES += [Case(load, 12, True) for load in (0.3, 0.6, 0.8)]
CASES += [Case(load, 12, False, 48) for load in (0.3, 0.6)]
CASES += [Case(load, 24, False, hours, True) for hours, load in ((24, 0.5), (24, 0.8), (48, 0.3), (48, 0.5))]


def instance(case: Case, seed: int, count: int = 200) -> tuple[list[Job], list[float]]:
    """The jobs, and an invented intensity for each hour."""
    if case.is_rush:
        return rush(case.load, case.within, seed, count)
    random = Random(f"{tuple(case)[:3]} {seed}")
    sizes = [(random.choice([1, 2, 4, 8]), random.randint(1, 4)) for _ in range(count)]
    span = math.ceil(sum(cpus * hours for cpus, hours in sizes) / (NODES * CPUS * case.load))
    used = [[0] * (span + 4 * count) for _ in range(NODES)]
    jobs = []
    for number, (cpus, hours) in enumerate(sorted(sizes, reverse=True)):
        starts = [*random.sample(range(span), span), *range(span, span + 4 * count)]
        start, node = next((t, n) for t in starts for n in used if max(n[t : t + hours]) + cpus <= CPUS)
        node[start : start + hours] = [busy + cpus for busy in node[start : start + hours]]
        submit = 0 if case.at_once else max(0, start - random.randint(0, case.slack))
        deadline = start + hours + random.randint(0, case.slack)
        if case.within:
            submit, deadline = random.randint(0, min(start, case.within)), deadline + 1
        times = {"duration": hours * HOUR, "submit": submit * HOUR, "deadline": deadline * HOUR}
        jobs.append(
            {"name": f"j{number}", "cpu": cpus, "ram": 1, "watts": cpus * random.randint(10, 25)} | times
        )
    random.shuffle(jobs)
    return jobs, intensity(random, max(job["deadline"] for job in jobs) // HOUR + 48)


def rush(load: float, hours: int, seed: int, count: int = 200) -> tuple[list[Job], list[float]]:
    """Jobs of 1 to 4 CPUs that arrive evenly over those hours, with 2 to 24 h of slack. Not feasible by design."""
    random, jobs = Random(seed), []
    longest = max(1, round(load * hours * NODES * CPUS / count - 1))
    for number in range(count):
        cpus, length, submit = (
            random.choice([1, 1, 2, 2, 4]),
            random.randint(1, longest),
            random.randrange(hours),
        )
        watts, deadline = cpus * random.randint(10, 25), submit + length + random.randint(2, 24)
        times = {"duration": length * HOUR, "submit": submit * HOUR, "deadline": deadline * HOUR}
        jobs.append({"name": f"j{number}", "cpu": cpus, "ram": 1, "watts": watts} | times)
    return jobs, intensity(random, hours + longest + 72)


def intensity(random: Random, hours: int) -> list[float]:
    phase = random.uniform(0, 24)
    day = [300 + 150 * math.sin((hour + phase) * math.tau / 24) for hour in range(hours)]
    return [round(value + random.uniform(-40, 40)) for value in day]


def least_grams(jobs: list[Job], carbon: list[float], exact: bool = False) -> float:
    """Row j says that job j runs once, and the rows after those limit each hour's CPUs.

    `exact` keeps each job whole and on one node, which is slow for more than a few dozen.
    """
    pools = NODES if exact else 1
    solver = highspy.Highs()
    solver.setOptionValue("output_flag", False)
    for least, most in [(1, 1)] * len(jobs) + [(0, NODES * CPUS // pools)] * len(carbon) * pools:
        solver.addRow(least, most, 0, [], [])
    for number, job in enumerate(jobs):
        hours = job["duration"] // HOUR
        for start in range(job["submit"] // HOUR, job["deadline"] // HOUR - hours + 1):
            grams = job["watts"] / 1000 * sum(carbon[start : start + hours])
            for pool in range(pools):
                rows = [number, *(len(jobs) + hour * pools + pool for hour in range(start, start + hours))]
                solver.addCol(grams, 0, 1, len(rows), rows, [1] + [job["cpu"]] * hours)
                if exact:
                    solver.changeColIntegrality(solver.getNumCol() - 1, highspy.HighsVarType.kInteger)
    solver.run()
    assert solver.getModelStatus() == highspy.HighsModelStatus.kOptimal
    return float(solver.getObjectiveValue())


def outcome(jobs: list[Job], carbon: list[float], policy: str) -> tuple[float, int]:
    """Grams, and deadlines missed."""
    with tempfile.TemporaryDirectory() as folder:
        series = Path(folder, "carbon.csv")
        series.write_text(
            "time,g/kWh\n" + "".join(f"{at * HOUR},{value}\n" for at, value in enumerate(carbon))
        )
        summary = mesowatt.simulate(jobs, CLUSTER, policy=policy, carbon=str(series), trace="none").summary
    assert summary["jobs"]["finished"] == len(jobs)
    return summary["emissions_g"], summary["deadlines_missed"]


def main(seeds: int, policies: list[str]) -> None:
    print(
        "load slack arrivals  policy                     possible  of that: mean  least  missed   EDF's  CPU s"
    )
    for case in CASES:
        instances = [instance(case, seed) for seed in range(seeds)]
        known = [
            (least_grams(*each), outcome(*each, "easy")[0], outcome(*each, EDF)[1]) for each in instances
        ]
        possible = sum(1 - bound / easy for bound, easy, _ in known) / seeds
        arrivals = "at once" if case.at_once else f"in {case.within} h" if case.within else "spread"
        for policy in policies[:1] if case.at_once else policies:
            began = time.process_time()
            found = [outcome(*each, policy) for each in instances]
            shares = [
                (easy - grams) / (easy - bound)
                for (bound, easy, _), (grams, _) in zip(known, found, strict=True)
            ]
            print(
                f"{case.load:4} {case.slack:5} {arrivals:9} {policy:26} {possible:8.1%}"
                f" {sum(shares) / seeds:14.1%} {min(shares):6.1%} {sum(missed for _, missed in found):7}"
                f" {sum(missed for *_, missed in known):7} {(time.process_time() - began) / seeds:6.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main(
        int(sys.argv[1]) if sys.argv[1:] else 3,
        sys.argv[2:] or ["carbon-shift", "carbon-shift:notice=172800"],
    )
