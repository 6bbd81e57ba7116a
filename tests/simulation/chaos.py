"""A seeded fault simulation of the real state machines. One number fixes the whole run.

    python -m tests.simulation.chaos FIRST_SEED LAST_SEED

All three parts crash and restart (the master in mid-write), streams break, agents cannot start tasks, and
messages are delayed and repeated. Invariants are checked after every instant, and once the faults stop
the run must complete.
"""

import dataclasses
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from random import Random

import msgspec

from mesowatt import Run
from mesowatt.simulation.driver import Simulation
from mesowatt_agents.machine import AgentGroup
from mesowatt_core import events
from mesowatt_core.ids import task_ids
from mesowatt_core.machine import MASTER, Step
from mesowatt_core.messages.agent import AgentReport, RunJob
from mesowatt_core.messages.common import State
from mesowatt_core.resources import NOTHING
from mesowatt_core.units import SECOND_US
from mesowatt_core.wide import expanded
from mesowatt_master.machine import Master
from tests.simulation.scenarios import CONSUMERS, random_agents, random_workload
from tests.support import experiment_of, only

FAULTS_STOP_US = 80 * SECOND_US
STARTS_WORK_BY_US = 60 * SECOND_US  # jobs wait 63 s for an agent that cannot start them
MUST_END_BY_US = 100_000 * SECOND_US
POLICIES = [*CONSUMERS, "fcfs", "easy", "greedy+best-fit", "sjf+balanced", "switch:by=round-robin"]
INSTANCE = {"name": "v", "cores": 4, "mem": 4096, "on_demand": 1, "spot": 0.3, "watts": 80, "idle_watts": 10}
DECODER = msgspec.json.Decoder(events.any_event_type())


def random_experiment(random):
    agents = random_agents(random)
    cluster = {"agents": agents}
    # A fault that never comes gives each agent a process of its own.
    options = {"policy": random.choice(POLICIES), "retries": 1000, "fault": ["crash:at=1e11"]}
    options |= {
        "watts_as_resource": random.random() < 0.3,
        "allocation_interval": random.choice([0, 0, 0, 1]),
    }
    idle = sum(agent["idle_watts"] for agent in agents)
    extra = random.random()
    if extra < 0.25:
        options["capper"] = f"budget:watts={idle + random.choice([30, 100, 300])}"
    elif extra < 0.35:
        options["capper"] = f"progressive-extrema:high={idle + 60},low={idle + 20}"
    elif extra < 0.5:
        cluster["elastic"] = {"types": [INSTANCE], "boot": 5, "idle_timeout": 10, "batch_interval": 0}
        cluster["elastic"] |= {"share": random.random() < 0.5, "max_instances": random.randint(1, 4)}
        options["policy"] = "cheapest"
    experiment = experiment_of(random_workload(random), cluster, **options)
    for number in range(random.choice([0, 0, 1, 2])):
        other = experiment_of(random_workload(random), agents, policy=random.choice(POLICIES), retries=1000)
        experiment.frameworks.append(
            dataclasses.replace(other.frameworks[0], name=f"f{number}", weight=number + 1)
        )
    experiment.master.expected_frameworks = len(experiment.frameworks)
    experiment.master.failover_timeout_us = experiment.master.agent_wait_us = 1000 * SECOND_US
    return experiment


class Chaos:
    def __init__(self, seed):
        self.random = random = Random(seed)
        self.experiment = self.make_experiment(random)
        self.lines = []
        self.simulation = Simulation(
            self.experiment, lambda new: self.lines.extend(map(msgspec.json.encode, new))
        )
        self.simulation.master_config.draw_is_known = False  # as in a live run
        self.kernel = self.simulation.kernel
        self.outages = self.simulation.outages
        self.clients = list(self.simulation.restarts)
        self.longest_delay_us = random.choice([0, 10_000, 2 * SECOND_US])
        self.repeat_chance = random.choice([0, 0.05, 0.3])
        self.arrival_us = {}
        self.starts = {}
        self.struck = Counter()
        for _ in range(random.choice([2, 8, 25])):
            # Whole seconds are when most else happens.
            time_us = random.choice(
                [random.randrange(1, FAULTS_STOP_US), random.randrange(1, 40) * SECOND_US]
            )
            self.kernel.at(time_us, self.strike)
        apart = Random(f"starts {seed}")
        for _ in range(apart.choice([0, 1, 4])):
            from_us, until_us = sorted(apart.sample(range(1, STARTS_WORK_BY_US), 2))
            self.kernel.at(from_us, partial(self.break_starts, apart.choice(self.clients), until_us))

    def make_experiment(self, random):
        return random_experiment(random)

    def run(self):
        while not self.simulation.outcome:
            self.disturb_streams()
            assert self.kernel.run_instant(), "the run is stuck"
            assert self.kernel.now_us < MUST_END_BY_US, "the run does not end"
            self.check_instant()
        assert self.simulation.outcome.reason == "complete", self.simulation.outcome
        self.check_trace(list(expanded(map(DECODER.decode, self.lines))))
        return self

    # Faults

    def strike(self):
        random, master = self.random, self.simulation.master
        if not self.lines:
            return  # the run has not started
        fault, client = (
            random.choice(["master", "crash", "crash", "partition", "drop"]),
            random.choice(self.clients),
        )
        self.struck[fault if fault != "crash" else f"crash {client.name.partition('-')[0]}"] += 1
        if fault == "master":
            if isinstance(master.machine, Master):
                master.machine = DyingMaster(master.machine, self)
        elif fault == "drop":
            self.kernel.disconnect(client)
            self.after_a_while(partial(self.outages.reconnect, client))
        else:
            self.after_a_while(getattr(self.outages, fault)(client))

    def break_starts(self, client, until_us):
        """The group answers launches as it does when its executor blames the host."""
        if not isinstance(group := client.machine, AgentGroup):
            return
        run_job = group._handlers[RunJob]

        def drop(job):
            if self.kernel.now_us >= until_us:
                run_job(job)
            elif job.serial > group.runner.last_serial:
                group.runner.last_serial = job.serial
                group.runner._tell(job.task_ids[:], State.DROPPED, "its disk is full")
                self.struck["failed start"] += 1

        group._handlers[RunJob] = drop

    def after_a_while(self, action):
        self.kernel.at(
            self.kernel.now_us + self.random.choice([1, 500_000, 4 * SECOND_US, 20 * SECOND_US]), action
        )

    def crash_master(self):
        master = self.simulation.master
        master.machine, master.wake_us = None, None
        master.inbox.clear()
        for client in self.clients:
            self.kernel.disconnect(client)
        self.after_a_while(self.restart_master)

    def restart_master(self):
        master = self.simulation.master
        master.machine = Master(self.simulation.master_config, map(DECODER.decode, list(self.lines)))
        self.kernel.deliver(master, MASTER, [])
        for client in self.clients:
            self.after_a_while(partial(self.outages.reconnect, client))

    def disturb_streams(self):
        for process in (self.simulation.master, *self.clients):
            for stream in process.streams.values():
                stream.carry = stream.carry or partial(self.carry, process)

    def carry(self, sender, stream, messages):
        self.note_starts(messages)
        now_us, faulty = self.kernel.now_us, self.kernel.now_us < FAULTS_STOP_US
        delay_us = self.random.randint(0, self.longest_delay_us) if faulty else 0
        self.arrival_us[stream] = max(self.arrival_us.get(stream, 0), now_us + delay_us)

        def arrive():
            if stream in sender.streams.values():
                self.kernel.deliver(stream.receiver, stream.sender_name, messages)

        for _ in range(1 + (faulty and self.random.random() < self.repeat_chance)):
            self.kernel.at(self.arrival_us[stream], arrive)

    # Invariants

    def note_starts(self, messages):
        for report in (message for message in messages if isinstance(message, AgentReport)):
            for update in (update for update in report.updates if update.state == "running"):
                for task in (task for name in update.tasks for task in task_ids(name)):
                    assert self.starts.setdefault(task, update) is update, f"{task} started twice"

    def check_instant(self):
        """On the agents themselves, where stale tasks count too."""
        for client in self.clients:
            assert not (client.machine and client.machine.failure), client.machine.failure
        groups = [client.machine for client in self.clients if isinstance(client.machine, AgentGroup)]
        for node in (node for group in groups for node in group.nodes.values()):
            held = sum(
                (each.task.resources for each in (*node.tasks.values(), *node.staged.values())), NOTHING
            )
            assert node.spec.total.covers(held), f"{node.spec.name} is overcommitted"
        if budget := self.experiment.master.budget_watts:
            draw = sum(sample.watts or 0 for group in groups for sample in group.samples(0))
            assert draw <= budget, f"{draw} mW is over the budget"

    def check_trace(self, trace):
        submitted = sum(line.count for line in only(trace, events.JobsSubmitted))
        assert submitted == sum(
            job.count for plan in self.experiment.frameworks for job in plan.workload.jobs
        )
        ended = only(trace, events.JobEnded)
        assert len({(line.framework, line.job) for line in ended}) == len(ended), "a job finished twice"
        unplaced = only(trace, events.JobsUnplaced)
        assert len(ended) + sum(line.count for line in unplaced) == submitted
        self.check_fates(trace)
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "trace.jsonl").write_bytes(b"\n".join([*self.lines, b""]))
            Run(folder).check()

    def check_fates(self, trace):
        assert {line.state for line in only(trace, events.JobEnded)} <= {"finished"}
        for line in only(trace, events.JobsUnplaced):
            assert "unreachable" not in line.reason, line
            assert "nothing more will become free" not in line.reason, line


class DyingMaster:
    """Dies in its next step, having written only some of that step's lines and sent nothing."""

    def __init__(self, master, chaos):
        self.master, self.chaos, self.dead = master, chaos, False

    def step(self, now_us, inbox=()):
        if self.dead:
            return Step()
        self.dead = True
        lines = [
            line for line in self.master.step(now_us, inbox).events if not isinstance(line, events.RunEnded)
        ]
        self.chaos.kernel.at(now_us, self.chaos.crash_master)
        return Step(events=lines[: self.chaos.random.randint(0, len(lines))])


def main(first, last, kind=Chaos):
    failed, struck = [], Counter()
    for seed in range(first, last + 1):
        try:
            struck += kind(seed).run().struck
        except Exception as error:
            if first == last:
                raise
            failed.append(seed)
            print(f"seed {seed}: {type(error).__name__}: {error}", flush=True)
    print(f"{last + 1 - first - len(failed)} seeds held, {len(failed)} failed; faults: {dict(struck)}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:3])))
