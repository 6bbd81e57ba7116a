"""What `slurm` costs on a large site: python benchmarks/slurm.py [--jobs N] [MIX...]

100,000 jobs of 200 accounts and 600 users come to 1,000 nodes at 90% load. Priority is by Fair Tree, age, size
and QOS, every account has limits, and the timers are Slurm's defaults. The whole command is measured.
"""

import argparse
from math import exp, log
from pathlib import Path
from random import Random

from harness import Command, finished, new_folder, saved

NODES, CPUS, ACCOUNTS, USERS_EACH, LOAD = 1000, 32, 200, 3, 0.9
GOAL_S, GOAL_MB = 120, 1024
MIXES = {"whole": 0.0, "shared": 0.6}  # the share of jobs that take part of a node
CONF = f"""
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
AccountingStorageEnforce=associations,limits,qos
PriorityType=priority/multifactor
PriorityWeightFairshare=10000
PriorityWeightAge=2000
PriorityWeightJobSize=1000
PriorityWeightQOS=2000
NodeName=n[0001-{NODES}] CPUs={CPUS} RealMemory=128000
PartitionName=main Nodes=ALL Default=YES MaxTime=1-0
"""
QOS = "Name|Priority\nlow|0\nnormal|50\nhigh|100\n"


def accounts() -> str:
    random = Random(0)
    lines = ["Cluster - 'big':Fairshare=1", "Parent - 'root'"]
    lines += [f"Account - 'school{number}':Fairshare={random.randint(1, 10)}" for number in range(10)]
    for number in range(ACCOUNTS):
        lines += [
            f"Parent - 'school{number % 10}'",
            f"Account - 'a{number}':Fairshare={random.randint(1, 100)}:GrpTRES=cpu={NODES * CPUS // 2}",
            f"Parent - 'a{number}'",
            *(f"User - 'u{number}-{user}':Fairshare=1:MaxJobs=50" for user in range(USERS_EACH)),
        ]
    return "\n".join(lines)


def jobs(count: int, part_of_a_node: float) -> Path:
    """Widths (1 to 128 nodes) and run times (1 minute to 8 hours) are spread evenly over their logarithms."""
    random, entries = Random(0), []
    owners = random.choices(range(ACCOUNTS), [1 / (rank + 5) for rank in range(ACCOUNTS)], k=count)
    for number, account in enumerate(owners):
        is_small = random.random() < part_of_a_node
        cpus = 2 ** random.randint(0, 4) if is_small else CPUS
        duration = round(exp(random.uniform(log(60), log(8 * 3600))))
        entries.append(
            {
                "name": str(number),
                "user": f"u{account}-{random.randrange(USERS_EACH)}",
                "account": f"a{account}",
                "qos": random.choices(["low", "normal", "high"], [2, 7, 1])[0],
                "units": 1 if is_small else int(2 ** random.uniform(0, 7)),
                "one_unit_per_host": True,
                "cpu": cpus,
                "ram": cpus * random.choice([1000, 2000, 4000]),
                "duration": duration,
                "estimate": min(-(-duration * random.randint(1, 5) // 900) * 900, 86_400),
            }
        )
    gap_s = sum(job["units"] * job["cpu"] * job["duration"] for job in entries) / (
        LOAD * NODES * CPUS * count
    )
    submit = 0.0
    for job in entries:
        job["submit"] = round(submit := submit + random.expovariate(1 / gap_s))
    return saved(entries, "jobs.json")


def command(count: int, mix: str) -> Command:
    folder = new_folder()
    for name, text in {"slurm.conf": CONF, "accounts.cfg": accounts(), "qos.txt": QOS}.items():
        (folder / name).write_text(text)
    policy = f"slurm:accounts={folder / 'accounts.cfg'},qos={folder / 'qos.txt'}"
    options = ["--cluster", folder / "slurm.conf", "-p", policy, "--out", "run"]
    return Command(["-m", "mesowatt", "simulate", jobs(count, MIXES[mix]), *options])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mixes", nargs="*", metavar="MIX", help=f"any of {', '.join(MIXES)}; by default all")
    parser.add_argument("--jobs", type=int, default=100_000)
    chosen = parser.parse_args()
    for mix in chosen.mixes or MIXES:
        [cost] = finished(command(chosen.jobs, mix))
        missed = "  MISSED" * (cost.cpu_s > GOAL_S or cost.megabytes > GOAL_MB)
        print(
            f"{mix:8}{chosen.jobs:9,} jobs {cost.cpu_s:7.1f} CPU-s {cost.megabytes:6.0f} MB"
            f"   goal: {GOAL_S} CPU-s and {GOAL_MB} MB for 100,000{missed}",
            flush=True,
        )


if __name__ == "__main__":
    main()
