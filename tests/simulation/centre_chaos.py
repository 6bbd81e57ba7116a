"""The fault simulation, with what a computing centre adds: owners, dependencies, limits and pre-emption.

    python -m tests.simulation.centre_chaos FIRST_SEED LAST_SEED

Beside the audit, each job's fate is worked out from its parents' fates, its lost attempts, and whether it can run at
all, which a run with no faults and no dependencies shows.
"""

import sys
from collections import Counter, defaultdict

from mesowatt import Gate, Reason, register
from mesowatt_core import events
from mesowatt_core.units import SECOND_US
from mesowatt_framework.policies.batch.fcfs import Fcfs
from tests.simulation import chaos, scenarios
from tests.simulation.scenarios import random_agents, random_workload
from tests.support import DATA, experiment_of, only, simulated

CURFEW_S = 20
# These two keep to classes of agent, and a group is only ever offered its first fit.
CONSUMERS = [name for name in scenarios.CONSUMERS if not name.endswith("heavy")]
QUEUES = ["fcfs", "easy", "greedy+best-fit", "sjf", "conservative", "slurm", "evicting", "evicting"]
LIMITS = ["user_jobs=1", "jobs=3", "account_cpus=4", "user_nodes=2", "mem=2500", "gpus=1"]


@register("evicting")
class Evicting(Fcfs):
    """Pre-empts at random, so also jobs that are starting, ending or out of touch."""

    def schedule(self, view):
        super().schedule(view)
        if view.now_us < chaos.FAULTS_STOP_US:
            view.wake_at(view.now_us - view.now_us % (3 * SECOND_US) + 3 * SECOND_US)
            for job in list(view.running.values()):
                if job.launched_us < view.now_us and view.random.random() < 0.2:
                    view.preempt(job)


@register("curfew")
class Curfew(Gate):
    def holds(self, entry, view):
        if entry.job.user == "ann" and view.now_us < CURFEW_S * SECOND_US:
            return Reason("curfew", until_us=CURFEW_S * SECOND_US)
        return None


def random_jobs(random):
    jobs = random_workload(random)
    for number, job in enumerate(jobs):
        parents = random.sample(range(number), min(number, random.choice([0, 0, 1, 1, 2])))
        after = defaultdict(list)
        for parent in parents:
            after[random.choice(["ok", "ok", "ok", "any", "any", "notok"])].append(jobs[parent]["name"])
        job |= {"user": random.choice(["ann", "bob", "cy"]), "account": random.choice("xy")}
        extras = {
            "qos": (0.6, random.choice(["high", "low"])),
            "priority": (0.7, random.randint(0, 3)),
            "deadline": (0.4, job["submit"] + random.choice([10, 60])),
            "checkpoint": (0.6, random.choice([0, 0.7, 4])),
            "after": (bool(after), dict(after)),
            "think_time": (0.4 * bool(after), random.choice([0.5, 12])),
        }
        job |= {key: value for key, (chance, value) in extras.items() if random.random() < chance}
    if random.random() < 0.2:
        pair = {"cpu": 0.5, "ram": 1, "group": "g", "user": "cy", "submit": random.choice([0, 9])}
        jobs += [pair | {"name": f"g.{n}", "duration": 9 * n, "checkpoint": 2} for n in (1, 2)]
    return jobs


def random_policy(random):
    gates = [gate for gate in ("curfew", f"limits:{random.choice(LIMITS)}") if random.random() < 0.3]
    policy, settings = random.choice([*QUEUES, random.choice(CONSUMERS)]), []
    if policy == "slurm":
        files = {"conf": "slurm.conf", "accounts": "sacctmgr.cfg", "qos": "qos.txt"}
        settings = [f"{key}={DATA / 'centre' / name}" for key, name in files.items()]
        gates = [gate for gate in gates if gate == "curfew"]  # it has limits of its own
    elif policy in QUEUES and random.random() < 0.8:
        settings.append(f"priority={random.choice(['given', 'given', 'deadline', 'fair-share'])}")
        settings += ["preempt"] * (policy != "evicting" and random.random() < 0.7)
    if gates:
        settings.append(f"gate={'+'.join(gates)}")
    return policy + ":" * bool(settings) + ",".join(settings)


class CentreChaos(chaos.Chaos):
    def make_experiment(self, random):
        self.agents, self.jobs = random_agents(random), random_jobs(random)
        self.options = {"policy": random_policy(random), "variation": random.choice([0, 0, 0.3])}
        if random.random() < 0.2:
            idle = sum(agent["idle_watts"] for agent in self.agents)
            self.options["capper"] = f"budget:watts={idle + random.choice([60, 300])}"
        self.retries = random.choice([0, 1, 1000, 1000])
        experiment = experiment_of(
            self.jobs, self.agents, retries=self.retries, fault=["crash:at=1e11"], **self.options
        )
        experiment.master.failover_timeout_us = experiment.master.agent_wait_us = 1000 * SECOND_US
        return experiment

    def check_fates(self, trace):
        (plan,) = self.experiment.frameworks
        specs = {spec.name: spec for spec in plan.workload.jobs}
        names = {name: [s.job_name(n + 1) for n in range(s.count)] for name, s in specs.items()}
        ended = {line.job: line for line in only(trace, events.JobEnded)}
        unplaced = {line.name: line.reason for line in only(trace, events.JobsUnplaced)}
        cut = only(trace, events.AttemptEnded)
        losses = Counter(line.job for line in cut if line.state == "lost")
        self.struck["pre-emption"] += sum(line.state == "preempted" for line in cut)
        self.struck["resumption"] += sum(line.kept > 0 for line in cut)
        launches, ends = defaultdict(list), {line.task: line for line in only(trace, events.TaskEnded)}
        for line in only(trace, events.TaskLaunched):
            launches[line.job].append(line)
        starts = {line.task: line.at for line in only(trace, events.TaskStarted)}
        ok = {
            name: all(job in ended and ended[job].state == "finished" for job in jobs)
            for name, jobs in names.items()
        }
        impossible = self.impossible()
        for name, spec in specs.items():
            tasks = [task for job in names[name] for task in launches[job]]
            if not all(how == "any" or ok[parent] == (how == "ok") for parent, how in spec.after.items()):
                assert name in unplaced and not tasks, f"{name} ran against its dependencies"
                continue
            if name in unplaced:
                assert name in impossible or "budget" in unplaced[name], f"{name}: {unplaced[name]}"
            earliest = CURFEW_S * (spec.user == "ann" and "curfew" in self.options["policy"])
            for job in (job for parent in spec.after for job in names[parent] if job in ended):
                if ended[job].state == "finished":
                    earliest = max(earliest, ended[job].t + spec.think_us / SECOND_US)
            assert all(task.t >= earliest - 1e-6 for task in tasks), f"{name} started before {earliest}"
            for job in names[name]:
                state = ended[job].state if job in ended else "unplaced"
                assert (state == "failed") == (losses[job] > self.retries), f"{job} is {state}"
                if state == "finished" and not (spec.class_to_duration or self.options["variation"]):
                    self.check_work(spec, launches[job], starts, ends)

    def impossible(self):
        free = [{key: job[key] for key in job.keys() - {"after", "think_time"}} for job in self.jobs]
        return {line.name for line in only(simulated(free, self.agents, **self.options), events.JobsUnplaced)}

    def check_work(self, spec, tasks, starts, ends):
        """With checkpoints its attempts together, and otherwise one of them, ran for at least its duration."""
        ran = defaultdict(float)
        for task in (task for task in tasks if task.task in starts):
            ran[task.attempt] = max(ran[task.attempt], ends[task.task].at - starts[task.task])
        seconds = (max if spec.checkpoint_us is None else sum)(ran.values())
        assert seconds >= spec.duration_us / SECOND_US - 1e-5, f"{tasks[0].job} finished with work undone"


if __name__ == "__main__":
    sys.exit(chaos.main(*map(int, sys.argv[1:3]), CentreChaos))
