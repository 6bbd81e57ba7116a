"""A master with scripted peers: messages in, messages out."""

from collections import defaultdict

from mesowatt_core.cluster import AgentSpec
from mesowatt_core.machine import Disconnected
from mesowatt_core.messages.agent import AgentReport, Register, TaskUpdate
from mesowatt_core.messages.common import Launch, Task
from mesowatt_core.messages.scheduler import Accept, JobUpdates, Offers, Subscribe
from mesowatt_core.resources import Resources
from mesowatt_core.units import micros, milli
from mesowatt_master.config import MasterConfig
from mesowatt_master.machine import Master


def spec(name, cpus=2, mem=1024, **more):
    return AgentSpec(name=name, cpus=milli(cpus), mem=milli(mem), **more)


def launch(job, *hosts, cpus=1, mem=0, attempt=1, **more):
    need = Resources(milli(cpus), milli(mem), **more)
    return Launch(job, job, [Task(host, need, micros(100)) for host in hosts], attempt)


class Bench:
    def __init__(self, journal=(), **config):
        self.master = Master(MasterConfig(**{"expected_agents": 0} | config), journal)
        self.now_us = self.master.now_us
        self.wake_us = None
        self.trace = list(journal)
        self.mail = defaultdict(list)
        self.accepts = 0
        self.seqs = defaultdict(int)

    def send(self, peer, *messages):
        self.step([(peer, messages)])

    def step(self, inbox=()):
        step = self.master.step(self.now_us, inbox)
        self.trace += step.events
        self.wake_us = step.wake_us
        for peer, messages in step.messages.items():
            self.mail[peer] += messages

    def wait(self, seconds):
        end_us = self.now_us + micros(seconds)
        while self.wake_us is not None and self.wake_us <= end_us:
            self.now_us = self.wake_us
            self.step()
        self.now_us = end_us

    def take(self, peer, kind):
        taken = [message for message in self.mail[peer] if isinstance(message, kind)]
        self.mail[peer] = [message for message in self.mail[peer] if not isinstance(message, kind)]
        return taken

    def offers(self, framework):
        return [offer for message in self.take(framework, Offers) for offer in message.offers]

    def hosts_offered(self, framework):
        return [offer.host for offer in self.offers(framework)]

    def updates(self, framework):
        return [(u.job, u.state) for message in self.take(framework, JobUpdates) for u in message.updates]

    def subscribe(self, name, **more):
        self.send(name, Subscribe(name, **more))

    def register(self, name, cpus=2, mem=1024, **more):
        self.send(name, Register(name, [spec(name, cpus, mem, **more)]))

    def come_back(self, name, running=(), **more):
        fields = {"next_seq": self.seqs[name] + 1, "running": list(running), "restarted": False} | more
        self.send(name, Register(fields.pop("incarnation", name), [spec(name)], **fields))

    def disconnect(self, peer):
        self.send(peer, Disconnected())

    def accept(self, framework, offers, *launches, **more):
        self.accepts += 1
        self.send(framework, Accept(self.accepts, [offer.id for offer in offers], list(launches), **more))

    def report(self, agent, task, state):
        self.seqs[agent] += 1
        self.send(agent, AgentReport(self.seqs[agent], [TaskUpdate([task], state, self.now_us)]))
