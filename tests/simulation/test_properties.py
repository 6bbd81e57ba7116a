"""What must hold for every policy on random clusters and workloads, counted afresh from the trace."""

from collections import Counter, defaultdict
from random import Random

import msgspec
import pytest

from mesowatt import example
from mesowatt_core import events
from mesowatt_core.units import milli
from mesowatt_framework.api.registry import everything
from tests.simulation.scenarios import random_agents, random_workload
from tests.support import only, simulated

BUILT_IN = [each for each in everything() if each.maker.__module__.startswith("mesowatt_framework.")]
NAMES = {
    kind: [each.names[0] for each in BUILT_IN if each.kind == kind]
    for kind in ("policy", "queue", "placement")
}
NEED_THEIR_OWN_INPUTS = ("cheapest", "heft", "moldable-2", "moldable-1.5", "moldable-search")
NEED_THEIR_OWN_INPUTS += ("carbon-shift", "consolidate")
POLICIES = [name for name in NAMES["policy"] if name not in NEED_THEIR_OWN_INPUTS] + NAMES["queue"]
POLICIES += [f"{queue}+{placement}" for placement in NAMES["placement"] for queue in ("easy", "greedy")]
POLICIES += ["first-fit:sorted-offers,sorted-watts", "bin-pack:sorted-offers,refuse=0"]
POLICIES += ["easy:priority=shortest", "greedy+best-fit:priority=longest", "once:priority=longest"]


def amounts(line, gpus):
    named = {
        "cpus": line.cpus,
        "mem": line.mem,
        "watts": line.watts or 0,
        **line.resources,
        **dict(enumerate(gpus)),
    }
    return Counter({name: milli(amount) for name, amount in named.items()})


def assert_no_overcommit(trace):
    free, held = {}, {}
    for line in trace:
        if isinstance(line, events.AgentRegistered):
            free[line.host] = amounts(line, [1] * int(line.gpus))
        elif isinstance(line, events.TaskLaunched):
            held[line.task] = line
            free[line.host].subtract(amounts(line, line.gpu_shares))
            assert min(free[line.host].values()) >= 0
        elif isinstance(line, events.TaskEnded):
            task = held.pop(line.task)
            free[task.host].update(amounts(task, task.gpu_shares))
    assert not held


@pytest.mark.parametrize("policy", POLICIES)
def test_every_run_is_sound_and_repeatable(policy):
    for seed in range(25):
        random = Random(f"{policy} {seed}")
        workload, agents = random_workload(random), random_agents(random)
        options = {name: random.random() < 0.4 for name in ("watts_as_resource", "class_map_watts")}
        trace = simulated(workload, agents, policy=policy, seed=seed, **options)

        assert_no_overcommit(trace)
        assert set(Counter(line.task for line in only(trace, events.TaskStarted)).values()) <= {1}
        assert trace[-1] == events.RunEnded(trace[-1].t, "complete")
        finished = {line.job for line in only(trace, events.JobEnded) if line.state == "finished"}
        unplaced = only(trace, events.JobsUnplaced)
        assert len(finished) + sum(line.count for line in unplaced) == sum(e.get("inst", 1) for e in workload)
        assert not any("nothing more will become free" in line.reason for line in unplaced)
        again = simulated(workload, agents, policy=policy, seed=seed, **options)
        assert msgspec.json.encode(again) == msgspec.json.encode(trace)


@pytest.mark.parametrize("seed", range(150))
def test_the_draw_never_exceeds_a_budget(seed):
    random = Random(seed)
    workload, agents = random_workload(random), random_agents(random)
    budget = sum(agent["idle_watts"] for agent in agents) + random.choice([0.001, 3, 25.5, 80, 400])
    trace = simulated(workload, agents, policy=random.choice(POLICIES), capper=f"budget:watts={budget}")
    draws = defaultdict(int)
    for line in only(trace, events.Power):  # line by line, so even within an instant
        draws[line.host] = milli(line.watts)
        assert sum(draws.values()) <= milli(budget)
    assert trace[-1].reason == "complete"
    ended = len(only(trace, events.JobEnded)) + sum(line.count for line in only(trace, events.JobsUnplaced))
    assert ended == sum(entry.get("inst", 1) for entry in workload)


def test_on_a_large_cluster_a_budget_is_nearly_all_used_and_few_caps_change():
    random = Random(0)
    jobs = [
        {
            "name": f"j{n}",
            "cpu": 1,
            "ram": 1,
            "watts": random.randint(20, 30),
            "duration": random.randint(50, 150),
        }
        for n in range(3000)
    ]
    agents = [{"name": "n", "count": 250, "cpus": 4, "mem": 4, "watts": 200, "idle_watts": 10}]
    trace = simulated(jobs, agents, policy="fcfs", capper="budget:watts=17500")  # 15,000 W for about 25,000
    draws, totals = {}, {}
    for line in only(trace, events.Power):
        draws[line.host] = milli(line.watts)
        totals[line.at] = sum(draws.values())
        assert totals[line.at] <= 17_500_000
    assert min(total for at, total in totals.items() if at < 200) >= 17_350_000
    assert len(only(trace, events.CapApplied)) < 10 * len(jobs)  # sharing afresh each time would give 250


def test_the_trace_is_the_same_under_any_hash_seed(mesowatt, tmp_path):
    options = ["-p", "greedy+random", "--capper", "budget:watts=1200", "--fault", "crash:every=90,for=8"]
    for seed in ("1", "2"):
        inputs = [example.WORKLOAD, "--cluster", example.CLUSTER]
        mesowatt("simulate", *inputs, *options, "--out", seed, env={"PYTHONHASHSEED": seed})
    for name in ("trace.jsonl", "summary.json", "run.json"):
        assert (tmp_path / "1" / name).read_bytes() == (tmp_path / "2" / name).read_bytes()
