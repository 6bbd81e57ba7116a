"""A user's Priority orders every queue: its head, and the jobs that may pass the head."""

import json

import pytest

from mesowatt import InputError, Placement, PolicyError, Priority, QueuePolicy, register
from tests.framework.batch.runs import agent, job, starts, unplaced
from tests.framework.batch.test_easy_oracle import plain_schedule, scenario
from tests.framework.cloud.rented import cluster
from tests.support import simulated, spans

SECOND_US = 1_000_000
NODE = [agent("a", 4)]


@pytest.fixture(autouse=True)
def priorities(own_registry):
    @register("by-name")
    class ByName(Priority):
        def key(self, job, view):
            return job.name

    @register("aging")
    class Aging(Priority):
        """The highest ratio of wait to duration, as of the last whole period."""

        period: int = 10

        def key(self, job, view):
            period_us = self.period * SECOND_US
            return -(view.now_us // period_us * period_us - job.submit_us) / job.duration_us

        def refresh_at(self, view):
            return (view.now_us // (self.period * SECOND_US) + 1) * self.period * SECOND_US


# One CPU is free until 100 s. By name, `a` is the head, and `c` comes before `d` for that CPU.
CONTEST = [
    job("running", 3, 100),
    job("d", 1, 60, submit=1),
    job("c", 1, 60, submit=1),
    job("b", 4, 10, submit=1),
    job("a", 4, 10, submit=1),
]


@pytest.mark.parametrize(
    ("queue", "expected"),
    [
        ("easy", {"c": 1, "a": 100, "b": 110, "d": 120}),
        ("greedy", {"c": 1, "d": 61, "a": 121, "b": 131}),
        ("fcfs", {"a": 100, "b": 110, "c": 120, "d": 120}),
        ("once", {"c": 1}),
    ],
)
def test_a_priority_orders_each_queue(queue, expected):
    assert starts(CONTEST, NODE, f"{queue}:priority=by-name") == {"running": 0} | expected


def test_a_priority_orders_the_queue_inside_cheapest():
    started = starts(CONTEST, cluster(NODE, burst_after=1000), "cheapest:queue=easy:priority=by-name")
    assert started == {"running": 0, "c": 1, "a": 100, "b": 110, "d": 120}


def test_a_priority_orders_a_users_queue():
    @register("mine")
    class Mine(QueuePolicy):
        def schedule(self, view):
            for entry in view.queue:
                if slots := self.placement.place(entry.job, view):
                    view.launch(entry, slots)

    assert starts(CONTEST, NODE, "mine:priority=by-name") == {
        "running": 0,
        "c": 1,
        "d": 61,
        "a": 121,
        "b": 131,
    }


def test_a_users_queue_keeps_its_own_option_called_priority():
    @register("mine")
    class Mine(QueuePolicy):
        priority: int = 0

        def schedule(self, view):
            for entry in view.queue:
                view.give_up(entry, f"got {self.priority + 1}")

    assert unplaced(simulated([job("j")], NODE, policy="mine:priority=4")) == {"j": "got 5"}


@pytest.mark.parametrize("policy", ["fcfs:priority=", "easy:priority=", "cheapest:queue=easy:priority="])
def test_stale_keys_are_renewed_though_nothing_else_happens(policy):
    # (t - 25) / 90 passes (t - 1) / 200 after 44.6 s. Till then `small` would delay `wide`, so EASY holds it too.
    jobs = [job("running", 3, 100), job("wide", 4, 200, submit=1), job("small", 1, 90, submit=25)]
    machines = cluster(NODE, burst_after=1000) if "cheapest" in policy else NODE
    assert starts(jobs, machines, f"{policy}aging") == {"running": 0, "small": 50, "wide": 140}
    assert starts(jobs, machines, f"{policy}aging:period=15") == {"running": 0, "small": 45, "wide": 135}


@pytest.mark.parametrize("queue", ["easy", "greedy"])
@pytest.mark.parametrize(
    ("priority", "key", "every"),
    [
        ("by-name", lambda job, now: job["name"], None),
        ("shortest", lambda job, now: job["duration"], None),
        ("aging", lambda job, now: -(now // 10 * 10 - job["submit"]) / job["duration"], 10),
    ],
)
@pytest.mark.parametrize("seed", range(2))
def test_a_long_queue_is_scheduled_as_the_plain_rule_says(queue, priority, key, every, seed):
    jobs, agents = scenario(seed, 130, wide=1)
    expected = plain_schedule(jobs, agents, queue == "easy", key, every)
    assert spans(simulated(jobs, agents, policy=f"{queue}:priority={priority}")) == expected
    assert expected != plain_schedule(jobs, agents, queue == "easy")


def test_a_run_whose_queue_is_stuck_ends_though_keys_keep_going_stale():
    jobs = [job("waits", 4, submit=1), job("holds", 3, 1000)]
    trace = simulated(jobs, NODE, policy="easy:priority=aging", fault=["crash:host=a,at=5"])
    assert set(unplaced(trace)) == {"waits", "holds"}


def run_with(**methods):
    register("mine")(type("Mine", (Priority,), {"key": lambda self, job, view: 0} | methods))
    simulated(CONTEST, NODE, policy="easy:priority=mine")


@pytest.mark.parametrize(
    ("method", "answer", "message"),
    [
        ("key", lambda job, view: 1 / 0, "raised ZeroDivisionError"),
        ("key", lambda job, view: None, "returned None for 'running', which cannot be put in order"),
        ("key", lambda job, view: (1, float("nan")), "cannot be put in order"),
        ("key", lambda job, view: job, "cannot be put in order"),
        (
            "key",
            lambda job, view: 1 if job.submit_us else "x",
            "cannot be compared with the 'x' of 'running'",
        ),
        ("refresh_at", lambda view: view.nothing, "raised AttributeError"),
        ("refresh_at", lambda view: "soon", "returned 'soon', not a time"),
        ("refresh_at", lambda view: True, "returned True, not a time"),
    ],
)
def test_a_faulty_priority_is_named_with_its_own_frames(method, answer, message):
    with pytest.raises(PolicyError, match=message) as caught:
        run_with(**{method: staticmethod(answer)})
    assert str(caught.value).startswith("policy 'easy:priority=mine' ")
    assert "test_priorities.py" in str(caught.value)
    assert "mesowatt_framework" not in str(caught.value)


def test_an_unknown_priority_is_refused():
    with pytest.raises(InputError, match=r"unknown priority 'shortst'.*shortest"):
        simulated(CONTEST, NODE, policy="easy:priority=shortst")


def test_priorities_are_listed(mesowatt):
    listed = {each["name"]: each for each in json.loads(mesowatt("policies", "--json").stdout)}
    assert listed["arrival"]["kind"] == "priority"
    assert listed["sjf"]["options"] == {"priority": "shortest", "preempt": "false"}


def test_a_placement_may_have_an_option_called_priority():
    @register("by-resource")
    class ByResource(Placement):
        priority: str = "cpus"

        def rank(self, job, view):
            return sorted(view.pool, key=lambda host: getattr(host.free, self.priority))

    agents = [agent("a", 1), agent("b", 2, mem=8)]
    assert spans(simulated([job("j")], agents, policy="easy+by-resource:priority=mem"))["j"][0] == "b"
