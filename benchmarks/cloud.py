"""CPU time of `cheapest` as the workload grows: python benchmarks/cloud.py [JOBS]

Jobs arrive ten a second and run for up to two hours, so that many thousands of instances are alive at once.
"""

import sys
import tempfile
import time
from pathlib import Path
from random import Random

import mesowatt

CATALOGUE = Path(__file__).parent.parent / "examples/cloud/prices.csv"
PREMISES = [{"name": "node", "count": 100, "cpus": 16, "mem": "64GiB"}]
SCENARIOS = {
    "no sharing": ({"share": False}, [], "cheapest"),
    "sharing": ({"share": True, "batch_interval": 0}, [], "cheapest"),
    "batches, at most 500": ({"share": True, "max_instances": 500}, [], "cheapest"),
    "100 agents under EASY": ({"share": True, "burst_after": 300}, PREMISES, "cheapest:queue=easy+best-fit"),
}


def workload(count):
    random = Random(0)
    return [
        {
            "name": f"j{number}",
            "submit": number / 10,
            "cpu": random.choice([1, 1, 1, 2, 3, 5]),
            "ram": random.randint(100, 20_000),
            "duration": random.randint(10, 7200),
        }
        for number in range(count)
    ]


def main(count=20_000):
    jobs = workload(count)
    for name, (rules, agents, policy) in SCENARIOS.items():
        cluster = {"agents": agents, "elastic": rules | {"catalogue": str(CATALOGUE)}}
        with tempfile.TemporaryDirectory() as folder:
            before = time.process_time()
            summary = mesowatt.simulate(jobs, cluster, policy=policy, out=Path(folder, "run")).summary
            seconds = time.process_time() - before
        finished, instances = summary["jobs"]["finished"], summary["instances"]
        print(f"{name:24}{finished:8,} jobs {instances:8,} instances {seconds:7.1f} CPU-s", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
