"""The seeded fault simulation, with moving budgets, racks, sleep and a policy's caps.

python -m tests.power.chaos FIRST_SEED LAST_SEED
"""

import dataclasses
import sys
import tempfile
from bisect import bisect_right
from collections import defaultdict
from pathlib import Path

from mesowatt import Policy, register
from mesowatt_agents.machine import AgentGroup
from mesowatt_core import events
from mesowatt_core.power import least_supplied
from mesowatt_core.units import SECOND_US, milli
from mesowatt_master.power.scopes import budgets_in, is_under
from tests.power.hosts import series
from tests.simulation import chaos
from tests.simulation.scenarios import random_agents, random_workload
from tests.support import experiment_of, only

WITHIN_S = 1  # less than messages may take, so that leases are needed
SHEDDING_S = 8  # a kill, its report and a request to sleep, each delayed by up to 2 s
QUEUES = ["fcfs", "easy", "greedy+best-fit", "conservative"]
GATED = ["easy:gate=budget", "conservative:gate=budget:supply=0.5", "bin-pack:gate=budget"]


@register("meddling")
class Meddling(Policy):
    """Runs a queue, and caps hosts, wakes them and puts them to sleep at random."""

    queue: str = "fcfs"
    whole_pool = True

    def prepare(self, view):
        self.part, self.acts_left = view.subview(lambda host: True, self.queue), 60

    def schedule(self, view):
        for entry in view.queue:
            self.part.show(entry)
        self.meddle(view)
        self.part.schedule()
        self.meddle(view)

    def meddle(self, view):
        assert view.energy_j >= 0 and (view.budget is None or view.headroom is not None)
        host, act = view.random.choice(list(view.pool)), view.random.random()
        self.acts_left -= 1
        if self.acts_left < 0:
            return
        if act < 0.3:
            view.set_cap(host, view.random.choice([0, 0.5, 0.8, 1]))
        elif act < 0.5:
            view.wake(host)
        elif not host.jobs:
            view.sleep(host)


def budget_steps(random, agents):
    """From the least that these agents can be held to, up to more than they can use."""
    idle = sum(agent["idle_watts"] for agent in agents)
    least = sum(agent.get("sleep_watts", agent["idle_watts"]) for agent in agents)
    levels = [least, least + 30, idle + 1, idle + 30, idle + 100, idle + 400]
    times = sorted(random.sample(range(1, 90), random.choice([0, 2, 6])))
    return [*((time, random.choice(levels)) for time in [0, *times]), (120, idle + random.choice([60, 400]))]


def random_policy(random):
    return random.choice([*chaos.POLICIES[-6:], *(f"meddling:queue={queue}" for queue in QUEUES * 2), *GATED])


class PowerChaos(chaos.Chaos):
    def make_experiment(self, random):
        agents = random_agents(random)
        for agent in agents:
            agent["attributes"] = {"rack": random.choice(["r1", "r2"])}
            agent.pop("sleep_after", None)
            agent |= {"sleep_watts": agent["idle_watts"] // 10, "wake_time": random.choice([0.5, 2])}
            if (kind := random.random()) < 0.4:
                agent["sleep_after"] = random.choice([0, 3])
            elif kind < 0.6:
                del agent["sleep_watts"], agent["wake_time"]
        options = {"policy": random_policy(random), "retries": 1000, "fault": ["crash:at=1e11"]}
        with tempfile.TemporaryDirectory() as folder:
            if (kind := random.random()) < 0.85:
                options["capper"] = self.budget_spec(random, agents, Path(folder))
            elif kind < 0.92:
                options["capper"] = "fixed:cap=0.8"
            experiment = experiment_of(random_workload(random), agents, **options)
        if random.random() < 0.3:
            other = experiment_of(random_workload(random), agents, policy=random_policy(random), retries=1000)
            experiment.frameworks.append(dataclasses.replace(other.frameworks[0], name="other"))
        experiment.master.expected_frameworks = len(experiment.frameworks)
        experiment.master.failover_timeout_us = experiment.master.agent_wait_us = 1000 * SECOND_US
        self.budgets = budgets_in(experiment.master, experiment.cluster.agents)
        self.whole_since_s = 0  # since when the master has been in touch with every agent
        self.demands = defaultdict(lambda: ([], []))  # by host: as the master has them, and the agent
        return experiment

    def budget_spec(self, random, agents, folder):
        def file(name, title, under):
            rows = "".join(f"{time},{watts}\n" for time, watts in budget_steps(random, under))
            return series(folder, f"time,{title}\n{rows}", name)

        spec = f"budget:watts={file('all.csv', 'watts', agents)},within={WITHIN_S}"
        rack = agents[0]["attributes"]
        if (kind := random.random()) < 0.4:
            under = [agent for agent in agents if agent["attributes"] == rack]
            return f"{spec},racks={file('rack.csv', rack['rack'], under)}"
        return f"{spec},racks={sum(agent['idle_watts'] for agent in agents) + 20}" if kind < 0.6 else spec

    def run(self):
        for budget in self.budgets:  # an instant at each deadline, even if nothing else is due then
            for time in budget.times:
                for later in (WITHIN_S, SHEDDING_S):
                    self.kernel.at(round((time + later) * SECOND_US), lambda: None)
        super().run()
        return self

    def check_instant(self):
        """On the agents themselves. Caps must hold in time whatever happens, and the rest if they can be told."""
        config = self.experiment.master
        config.budget_watts, highest = None, config.budget_watts
        super().check_instant()
        config.budget_watts = highest
        now_s, master = self.kernel.now_us / SECOND_US, self.simulation.master.machine
        if not (isinstance(master, chaos.Master) and master.started) or master.state.absent or self.is_cut():
            self.whole_since_s = now_s
        groups = [client.machine for client in self.clients if isinstance(client.machine, AgentGroup)]
        nodes = [node for group in groups for node in group.nodes.values()]
        assert not any(node.asleep and (node.tasks or node.staged) for node in nodes), "a sleeper has a task"
        counted = master.state.agents if isinstance(master, chaos.Master) else {}
        for node in nodes:
            for holder in filter(None, (node, counted.get(node.spec.name))):
                self.demands[node.spec.name][holder is node].append((now_s, holder.load.demand(node.spec)))
        for budget in self.budgets:
            draw = least = 0
            for node in (node for node in nodes if is_under(node.spec, budget)):
                draw += (watts := node.sample(0).watts or 0)
                least += min(watts, node.spec.idle_watts + least_supplied(self.recent_demand(node, now_s)))
            if draw > self.highest(budget, now_s - WITHIN_S, now_s):
                assert draw <= least, f"{draw} mW is over the budget {budget.rack!r} at {now_s}"
                if now_s - self.whole_since_s >= SHEDDING_S:
                    assert draw <= self.highest(budget, now_s - SHEDDING_S, now_s), (
                        f"nothing was shed by {now_s}"
                    )

    def recent_demand(self, node, now_s):
        """The deepest cap that the master gives is for tasks that may still be on their way, or being killed."""
        most = 0
        for steps in self.demands[node.spec.name]:
            del steps[: max(0, bisect_right(steps, (now_s - SHEDDING_S,)) - 1)]
            most = max(most, max((demand for _, demand in steps), default=0))
        return most

    def is_cut(self):
        streams = [client.streams.get("master") for client in self.clients]
        return any(stream is None or stream.carry == self.outages._carry_when_cut for stream in streams)

    def highest(self, budget, since_s, now_s):
        first, last = (bisect_right(budget.times, round(each, 6)) - 1 for each in (since_s, now_s))
        return milli(max(budget.values[max(0, first) : last + 1]))

    def check_trace(self, trace):
        """The audit knows of no delayed messages, so it is given the time that they may take."""
        self.lines = [
            line.replace(b'"within":%d.0' % WITHIN_S, b'"within":%d' % SHEDDING_S) for line in self.lines
        ]
        for kind in (events.SleepChanged, events.PreemptionRequested, events.LaunchHeld, events.PowerRefused):
            self.struck[kind.__name__] += len(only(trace, kind))
        self.struck["lapsed"] += sum(line.lapsed for line in only(trace, events.CapApplied))
        super().check_trace(trace)


if __name__ == "__main__":
    sys.exit(chaos.main(*map(int, sys.argv[1:3]), PowerChaos))
