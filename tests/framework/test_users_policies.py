"""Policies as people write them, slips included."""

import re
from typing import ClassVar

import numpy as np
import pytest

from mesowatt import OfferPolicy, Placement, Policy, PolicyError, Slot, register
from mesowatt_core import events
from mesowatt_framework import registry
from mesowatt_framework.queue import Order
from tests.conftest import ROOT
from tests.support import only, simulated, spans

JOBS = [{"name": "j", "cpu": 1, "ram": 1, "inst": 2, "duration": 10}]
AGENTS = [{"name": "a", "cpus": 2, "mem": 2}]


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    registry.everything()
    monkeypatch.setattr(registry, "_registered", dict(registry._registered))


def run_with(schedule):
    register("mine")(type("Mine", (Policy,), {"schedule": lambda self, view: schedule(view)}))
    return simulated(JOBS, AGENTS, policy="mine")


def test_floats_and_numpy_numbers_become_plain_ones():
    def schedule(view):
        if not view.now_us:
            view.wake_at(5e6)
            view.record(score=np.float64(2))
        for entry in view.queue if view.woken else ():
            view.launch(entry, [Slot(view.pool.hosts["a"], np.int64(1))])

    trace = run_with(schedule)
    assert spans(trace) == {"j-2": ("a", 5, 15)}
    assert type(only(trace, events.PolicyFigures)[0].figures["score"]) is float
    assert type(only(trace, events.TaskLaunched)[0].units) is int


def test_a_policys_numpy_question_leaves_later_launches_plain():
    def schedule(view):
        host = view.pool.hosts["a"]
        for entry in view.queue if host.free else ():
            host.need(entry.job, np.int64(1))
            view.launch(entry, host)

    register("mine")(type("Mine", (Policy,), {"schedule": lambda self, view: schedule(view)}))
    trace = simulated([{"name": "j", "cpu": 1.237, "ram": 0.611, "duration": 10}], AGENTS, policy="mine")
    assert type(only(trace, events.TaskLaunched)[0].cpus) is float


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda view: view.launch(next(iter(view.queue)), "a"), "give the Host"),
        (lambda view: view.refuse("a", 5), "give a Host"),
        (lambda view: view.record(x=float("nan")), "not a finite number"),
        (lambda view: view.wake_at(0), "not after the present"),
    ],
)
def test_a_slip_is_named(slip, message):
    with pytest.raises(PolicyError, match=f"policy 'mine' .*{message}"):
        run_with(slip)


def test_a_missing_method_or_return_is_named():
    register("empty")(type("Empty", (OfferPolicy,), {}))
    register("silent")(type("Silent", (Placement,), {"rank": lambda self, job, view: None}))
    with pytest.raises(PolicyError, match="has no method consider"):
        simulated(JOBS, AGENTS, policy="empty")
    with pytest.raises(PolicyError, match="returned None"):
        simulated(JOBS, AGENTS, policy="fcfs+silent")


def test_annotated_state_is_not_an_option_and_is_fresh_for_each_run():
    @register("stateful")
    class Stateful(OfferPolicy):
        KEPT: ClassVar[int] = 1
        most: int = 9
        seen: list = []
        order: Order

        def prepare(self, view):
            self.order = view.queue.ordered()

        def consider(self, offer):
            if len(self.seen) < self.most and offer.spread(self.order):
                self.seen.append(offer.host)

    for _ in range(2):
        assert list(spans(simulated(JOBS, AGENTS, policy="stateful:most=1"))) == ["j-2"]


def test_a_policy_can_kill_a_job():
    def schedule(view):
        for job in list(view.running.values()):
            view.kill(job)
        for entry in view.queue if view.grown else ():
            view.launch(entry, view.pool.hosts["a"])
            view.wake_at(view.now_us + 3e6)

    ended = [(line.job, line.t, line.state) for line in only(run_with(schedule), events.JobEnded)]
    assert ended == [("j-2", 3, "failed"), ("j-1", 6, "failed")]


@pytest.mark.parametrize(
    ("policy", "starts"), [("longest-first", [0, 0]), ("easy+coolest", [0, 0]), ("at-most:jobs=1", [0, 10])]
)
def test_the_policies_in_the_docs_work(tmp_path, policy, starts):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/policies.md").read_text(encoding="utf-8"), re.S)
    (tmp_path / "docs.py").write_text("\n".join(blocks))
    trace = simulated(JOBS, AGENTS, plugin=tmp_path / "docs.py", policy=policy)
    assert [start for _, start, _ in spans(trace).values()] == starts
