"""Writes jobs.txt. No real Slurm ran these jobs: they are drawn at random, and Mesowatt gives them their starts.

So that a replay differs from the log, as it will from a real one, that run has something that the log does not
tell: two nodes are down for a day.
"""

import os
from datetime import datetime, timedelta
from pathlib import Path
from random import Random

import mesowatt

FIRST_DAY = datetime(2025, 3, 3, 8)
HOUR = 3600
os.chdir(Path(__file__).parent)

random, jobs, submit = Random(1), {}, 0
for number in range(1001, 1501):
    submit += round(random.expovariate(1 / 840))
    account = random.choices(["bio", "chem", "physics", "screening"], [3, 3, 2, 3])[0]
    gpus = random.choice([1, 2, 4, 4]) if account != "screening" and random.random() < 0.35 else 0
    widths = {"physics": [2, 4, 8], "screening": [1]}.get(account, [1, 1, 2, 4])
    cpus = 12 * gpus or 64
    hours = random.choice([8, 12, 24] if gpus else [1, 4, 8])
    jobs[str(number)] = {
        "name": str(number),
        "user": f"{account}{random.randint(1, 2)}",
        "account": account,
        "qos": "urgent" if account != "screening" and random.random() < 0.06 else "normal",
        "partition": "gpu" if gpus else "main",
        "units": 1 if gpus else random.choice(widths),
        "one_unit_per_host": True,
        "cpu": cpus,
        "ram": cpus * 3072,
        "gpus": gpus,
        "submit": submit,
        "duration": round(hours * HOUR * random.uniform(0.3, 1)),
        "estimate": hours * HOUR,
    }

policy, outage = "slurm:accounts=accounts.cfg,qos=qos.txt", f"crash:host=cpu0[12],at=1,for={24 * HOUR}"
run = mesowatt.simulate(list(jobs.values()), "slurm.conf", policy=policy, fault=outage)
starts = {
    row["job"]: row["start"] for row in run.query("SELECT job, max(start) AS start FROM tasks GROUP BY job")
}

lines = [
    "# Invented by invent.py. The starts are Mesowatt's own, with two nodes down for a day, and not a real Slurm's.",
    "JobID|State|Submit|Start|Elapsed|Timelimit|AllocTRES|Partition|User|Account|QOS",
]
for name, job in jobs.items():
    dates = [
        (FIRST_DAY + timedelta(seconds=round(time))).isoformat() for time in (job["submit"], starts[name])
    ]
    spans = [f"{s // HOUR:02}:{s // 60 % 60:02}:{s % 60:02}" for s in (job["duration"], job["estimate"])]
    nodes, gpus = job["units"], f",gres/gpu={job['gpus']}" * bool(job["gpus"])
    held = f"cpu={job['cpu'] * nodes}{gpus},mem={job['ram'] * nodes // 1024}G,node={nodes}"
    owner = [job[key] for key in ("partition", "user", "account", "qos")]
    lines.append("|".join([name, "COMPLETED", *dates, *spans, held, *owner]))
Path("jobs.txt").write_text("\n".join(lines) + "\n")
