"""Digests of whole traces, which hold each policy family to its decisions from one version to the next.

    python -m tests.simulation.digests          store them again, and name those that changed
    python -m tests.simulation.digests NAME     print one trace, to compare with another version's

A commit that changes a digest says why, and CHANGELOG.md says so too if a result moved.
"""

import dataclasses
import json
import sys
from hashlib import sha256
from pathlib import Path
from random import Random

import msgspec

from mesowatt.simulation.driver import Simulation
from tests.support import DATA, experiment_of

STORED = DATA / "digests.json"
EXAMPLES = Path(__file__).parents[2] / "examples"

AGENTS = [
    {"name": "a", "count": 2, "class": "A", "cpus": 8, "mem": 8192, "watts": 200, "idle_watts": 60},
    {"name": "b", "class": "B", "cpus": 8, "mem": 4096, "watts": 150, "idle_watts": 50},
    {"name": "c", "class": "C", "cpus": 4, "mem": 8192, "watts": 90, "idle_watts": 30},
    {"name": "d", "count": 2, "class": "D", "cpus": 4, "mem": 4096, "watts": 60, "idle_watts": 20},
]
SLEEPERS = [agent | {"sleep_after": 5, "sleep_watts": 4, "wake_time": 3} for agent in AGENTS]
GPU_AGENTS = [agent | {"gpus": 2, "gpu_model": "T4" if agent["cpus"] == 8 else "A10"} for agent in AGENTS]
PARTITIONED = [agent | {"partitions": ["big" if agent["cpus"] == 8 else "small"]} for agent in AGENTS]
TYPES = [
    {"name": "m.small", "cores": 2, "mem": 4096, "on_demand": 0.1, "spot": 0.04, "watts": 40},
    {"name": "m.large", "cores": 8, "mem": 16384, "on_demand": 0.38, "spot": 0.15, "watts": 150},
]
ELASTIC = {"types": TYPES, "boot": 12, "idle_timeout": 20, "batch_interval": 0, "share": True}
FAULTS = ["crash:host=a-01,at=25,for=30", "partition:host=d-*,every=70,for=15"]
BUDGET = "budget:watts=560"


def jobs(seed, units=(1,), **choices):
    """Forty entries that keep the cluster full. Each further keyword lists the values of one key."""
    random = Random(seed)
    entries = []
    for number in range(40):
        duration = random.choice([4, 10, 25, 60])
        entry = {
            "name": f"j{number}",
            "inst": random.randint(1, 3),
            "cpu": random.choice([0.5, 1, 2, 3]),
            "ram": random.choice([128, 512, 1500]),
            "watts": random.choice([10, 25, 45]),
            "duration": duration,
            "estimate": duration * random.choice([1, 1, 3]),
            "submit": random.randrange(90),
            "units": random.choice(units),
        }
        entry |= {key: random.choice(values) for key, values in choices.items()}
        entries.append({key: value for key, value in entry.items() if value is not None})
    return entries


NARROW = jobs(1, contention=[0, 0, 0.4])
WIDE = jobs(2, units=(1, 1, 2, 5, 9), watts=[None])
UNEVEN = jobs(3, units=(1, 3, 6), contention=[0, 0.5], class_to_duration=[None, {"D": 70}])
ON_GPUS = jobs(4, gpus=[None, 0.25, 0.5, 1, 2])
IN_PARTITIONS = jobs(5, units=(1, 2, 4), watts=[None], partition=["big", "small"])


def shared(policies, workload, **options):
    first, *others = (experiment_of(workload, AGENTS, policy=policy, **options) for policy in policies)
    for number, other in enumerate(others, 2):
        first.frameworks.append(dataclasses.replace(other.frameworks[0], name=f"f{number}", weight=number))
    first.master.expected_frameworks = len(first.frameworks)
    return first


def _cases():
    def add(name, workload, cluster, **options):
        cases[name] = lambda: experiment_of(workload, cluster, **options)

    cases = {}
    for policy in ("first-fit", "bin-pack", "max-min", "max-greedy-mins", "top-heavy", "bottom-heavy"):
        add(policy, NARROW, AGENTS, policy=policy, watts_as_resource=policy.startswith("max"))
    for by in ("task-dist", "round-robin", "random"):
        add(f"switch by {by}", NARROW, AGENTS, policy=f"switch:by={by}")
    for policy in ("fcfs", "sjf+best-fit", "ljf+balanced", "once", "greedy+random", "easy", "easy+weighted"):
        add(policy, WIDE, AGENTS, policy=policy)
    for placement in ("fgd", "pwr", "pwr-fgd", "lean", "dot-product", "gpu-packing", "gpu-clustering"):
        add(placement, ON_GPUS, GPU_AGENTS, policy=f"greedy+{placement}")
    add("easy on gpus", ON_GPUS, GPU_AGENTS, policy="easy+gpu-best-fit")
    add("fgd filling", ON_GPUS, GPU_AGENTS, policy="once+fgd", fill=1.3)
    add("easy in partitions", IN_PARTITIONS, PARTITIONED, policy="easy")
    for policy in ("moldable-2", "heft", "heft:order=ratio,mode=par"):
        add(policy, EXAMPLES / "moldable/workload.json", EXAMPLES / "moldable/cluster.toml", policy=policy)
    for policy, workload in (("bin-pack", NARROW), ("easy", WIDE), ("greedy", UNEVEN)):
        add(f"{policy} with faults", workload, AGENTS, policy=policy, fault=FAULTS)
        add(f"{policy} under a budget", workload, AGENTS, policy=policy, capper=BUDGET)
        add(f"{policy} on sleepers", workload, SLEEPERS, policy=policy, arrival_scale=8)
    add("greedy at uneven speeds", UNEVEN, AGENTS, policy="greedy")
    add("a budget with faults", NARROW, AGENTS, policy="max-min", capper=BUDGET, fault=FAULTS)
    add("extrema", NARROW, AGENTS, policy="bin-pack", capper="extrema:high=600,low=450")
    add("paced offers", NARROW, AGENTS, policy="top-heavy", allocation_interval=1, offer_timeout=10)
    add("instances", NARROW, {"elastic": ELASTIC}, policy="cheapest")
    hybrid = {"agents": AGENTS[2:], "elastic": ELASTIC | {"burst_after": 10, "max_instances": 4}}
    add("bursting", NARROW, hybrid, policy="cheapest:queue=easy")
    add("bursting with faults", NARROW, hybrid, policy="cheapest", fault=["crash:host=c,at=20,for=40"])
    interrupted = {"elastic": ELASTIC | {"spot_interruptions_per_hour": 30}}
    add("spot interruptions", NARROW, interrupted, policy="cheapest")
    cases["sharing"] = lambda: shared(["first-fit", "bin-pack", "greedy"], NARROW)
    cases["sharing with wide jobs"] = lambda: shared(["easy", "fcfs"], WIDE)
    cases["sharing with faults"] = lambda: shared(["max-min", "easy"], NARROW, fault=FAULTS)
    return cases


CASES = _cases()


def trace_of(name):
    lines = []
    Simulation(CASES[name](), lines.extend).run()
    # Neither a release nor the reasons given for waiting change a decision.
    lines[0].version, lines[0].format_version = "", 2
    lines = [line for line in lines if type(line).__name__ != "JobWaiting"]
    return msgspec.json.Encoder().encode_lines(lines)


def digest_of(name):
    return sha256(trace_of(name)).hexdigest()[:16]


def store():
    before = json.loads(STORED.read_text()) if STORED.exists() else {}
    after = {name: digest_of(name) for name in CASES}
    STORED.write_text(json.dumps(after, indent=2) + "\n")
    print("changed:", ", ".join(name for name in after if after[name] != before.get(name)) or "none")


if __name__ == "__main__":
    sys.stdout.buffer.write(trace_of(sys.argv[1])) if sys.argv[1:] else store()
