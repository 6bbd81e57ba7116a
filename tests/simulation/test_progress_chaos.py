"""Pre-emption, checkpoints and phases under the faults of `chaos`, judged by what the agents really did."""

from collections import defaultdict

import pytest

from mesowatt import Policy, Slot, register
from mesowatt_agents.machine import AgentGroup
from mesowatt_core import events
from mesowatt_core.ids import parts_named
from tests.simulation import chaos
from tests.simulation.scenarios import random_agents, random_workload
from tests.support import experiment_of, only


@register("evict-at-random")
class EvictAtRandom(Policy):
    whole_pool = True

    def schedule(self, view):
        for job in view.running.values():
            assert 0 <= job.remaining_us <= 200_000_000
            if view.now_us < 90_000_000 and view.now_us > job.launched_us and view.random.random() < 0.15:
                view.preempt(job)
        for entry in view.queue:
            while entry.pending:
                slots, wanted = [], entry.job.units
                for host in view.pool:
                    if units := min(wanted, host.room(entry.job)):
                        slots.append(Slot(host, units))
                        wanted -= units
                if wanted:
                    break
                view.launch(entry, slots)


def experiment(random):
    agents, jobs = random_agents(random), random_workload(random)
    for number, job in enumerate(jobs):
        job["checkpoint"] = random.choice([0, 0, 1, 4])
        if number and random.random() < 0.3:
            job["after"] = {random.choice(["ok", "any", "notok"]): [f"k{random.randrange(number)}"]}
        if random.random() < 0.3:
            job["contention"] = {"k0": 2, "k1": 0.1}
        if random.random() < 0.5:
            job["phases"] = [
                {"duration": random.choice([1, 6])}
                | random.choice([{"watts": 5}, {"watts": 90}, {"cpu_use": 0.3}])
                for _ in range(3)
            ]
            for key in ("duration", "watts", "class_to_watts"):
                job.pop(key, None)
    options = {"retries": 1000, "fault": ["crash:at=1e11"], "variation": random.choice([0, 0.2])}
    if random.random() < 0.4:
        options["capper"] = f"budget:watts={sum(a['idle_watts'] for a in agents) + random.choice([30, 100])}"
    made = experiment_of(jobs, agents, policy="evict-at-random", **options)
    made.master.failover_timeout_us = made.master.agent_wait_us = 1000_000_000
    return made


class Watched(chaos.Chaos):
    def __init__(self, seed):
        self.present = {}
        self.really_done = {}  # by attempt: the least share that a task of it had done when it vanished
        super().__init__(seed)

    def make_experiment(self, random):
        return experiment(random)

    def check_instant(self):
        super().check_instant()
        groups = [client.machine for client in self.clients if isinstance(client.machine, AgentGroup)]
        present = {each.id: each for group in groups for each in group.runner.tasks.values()}
        for gone in [each for name, each in self.present.items() if name not in present]:
            duration_us = gone.gang.duration_us if gone.gang else gone.task.duration_us
            if duration_us and not (gone.gang and gone.gang.spread):  # whose copies lag behind the master's
                first_id, share = (
                    parts_named(gone.id)[0],
                    1 - (gone.gang or gone).progress.left_at(self.kernel.now_us) / duration_us,
                )
                self.really_done[first_id] = min(share, self.really_done.get(first_id, 1))
        self.present = present
        for node in (node for group in groups for node in group.nodes.values() if not node.tasks):
            assert not (node.load.stated or node.load.unstated)

    def check_trace(self, trace):
        super().check_trace(trace)
        launches = defaultdict(list)
        for line in only(trace, events.TaskLaunched):
            launches[line.job, line.attempt].append(line)
        done = defaultdict(float)
        for end in only(trace, events.AttemptEnded):
            tasks = launches[end.job, end.attempt]
            longest = max(task.duration for task in tasks)
            assert 0 <= end.kept <= end.work <= longest * self.really_done.get(tasks[0].task, 1) + 1e-5, end
            if end.kept:
                done[end.job] += (1 - done[end.job]) * end.kept / longest
            assert end.done == pytest.approx(done[end.job])
            self.struck[f"{end.state} with work"] += end.kept > 0


def test_no_work_is_kept_that_was_not_done():
    runs = [Watched(seed).run().struck for seed in range(20)]
    assert all(any(run[what] for run in runs) for what in ("preempted with work", "lost with work", "master"))
