"""Conservative backfilling: by hand, and against a restatement that looks at every second."""

from random import Random

import pytest

from mesowatt import InputError
from mesowatt_core import events
from mesowatt_framework.policies.batch.profile import AgentProfile
from tests.framework.batch.runs import agent, hosts, job, starts
from tests.support import only, simulated, spans

NODES = [agent("n", 1, count=4)]
BOTH = pytest.mark.parametrize(
    "agents", [NODES, [agent("n", 4), agent("odd", 0.5)]], ids=["counted", "by agent"]
)


@BOTH
def test_a_job_that_easy_would_start_waits_if_it_would_delay_the_second(agents):
    jobs = [job("a", units=3), job("b", units=2), job("c", units=4), job("d", duration=30)]
    assert starts(jobs, agents, "easy") == {"a": 0, "b": 10, "c": 30, "d": 0}
    assert starts(jobs, agents, "conservative") == {"a": 0, "b": 10, "c": 20, "d": 30}
    assert starts(jobs, agents, "conservative:depth=1") == starts(jobs, agents, "easy")


@BOTH
def test_an_early_end_moves_jobs_up_and_an_overrun_keeps_their_order(agents):
    rest = [job("b", units=4), job("c", units=2), job("d", units=3)]
    for estimate in (100, 1):
        began = starts([job("a", units=3, estimate=estimate, duration=5), *rest], agents, "conservative")
        assert began == {"a": 0, "b": 5, "c": 15, "d": 25}


def restated(jobs, size, depth=None):
    """One pool of (CPUs, memory). Returns each job's start, and what it was first promised."""
    started, booked, promised = {}, {}, {}

    def earliest(one, now):
        held = [(each, booked[each["name"]]) for each in jobs if each["name"] in booked and each is not one]
        held += [(each, started[each["name"]]) for each in running]
        used = {}
        for each, start in [*held]:
            for second in range(start, start + each["estimate"]):
                used.setdefault(second, []).append(each)

        def fits(second):
            present = [one, *used.get(second, ())]
            return all(
                sum(each[what] * each["units"] for each in present) <= most
                for what, most in zip(("cpu", "ram"), size, strict=True)
            )

        return next(s for s in range(now, 10**4) if all(map(fits, range(s, s + one["estimate"]))))

    now = 0
    while len(started) < len(jobs):
        ends = {
            each["name"]: started[each["name"]] + each["duration"] for each in jobs if each["name"] in started
        }
        while now in ends.values() or any(each["submit"] == now for each in jobs):
            running = [e for e in jobs if e["name"] in started and started[e["name"]] + e["duration"] > now]
            waiting = [each for each in jobs if each["submit"] <= now and each["name"] not in started]
            before = None
            while before != booked:
                before = dict(booked)
                for each in waiting:
                    if each["name"] in booked:
                        booked[each["name"]] = earliest(each, now)
            for each in waiting[:depth]:
                if each["name"] not in booked:
                    booked[each["name"]] = promised[each["name"]] = earliest(each, now)
            due = [name for name, start in booked.items() if start == now]
            if not due and depth:
                for each in waiting[depth:]:
                    if earliest(each, now) == now:
                        started[each["name"]] = now
                        running.append(each)
                break
            for name in due:
                started[name] = booked.pop(name)
            if not due:
                break
        now += 1
    return started, promised


def random_jobs(random, count, **draws):
    jobs = []
    for number in range(count):
        duration = random.randint(1, 8)
        times = {"submit": random.randint(0, 15), "estimate": duration + random.choice([0, 0, 2, 7])}
        jobs.append(job(f"j{number}", duration=duration) | times | {k: draw() for k, draw in draws.items()})
    return sorted(jobs, key=lambda each: each["submit"])


@pytest.mark.parametrize("depth", [None, 2])
@pytest.mark.parametrize("counted", [True, False])
def test_it_starts_jobs_when_the_restatement_does(counted, depth):
    for seed in range(25):
        random = Random(seed)
        if counted:
            agents, size = [agent("n", 2, count=3)], (6, 3072)
            jobs = random_jobs(random, 12, units=lambda: random.randint(1, 6))  # noqa: B023
        else:
            agents, size = [agent("n", 6)], (6, 1024)
            draws = {"cpu": lambda: random.randint(1, 6), "ram": lambda: random.randint(1, 900)}  # noqa: B023
            jobs = random_jobs(random, 12, units=lambda: 1, **draws)
        expected, promised = restated(jobs, size, depth)
        assert starts(jobs, agents, f"conservative:depth={depth}" if depth else "conservative") == expected, (
            seed
        )
        assert all(expected[name] <= promise for name, promise in promised.items())


@pytest.mark.parametrize("placement", ["first-fit", "best-fit", "random", "weighted"])
def test_on_unequal_agents_no_job_starts_later_than_it_was_first_booked(placement, monkeypatch):
    promised, book = {}, AgentProfile.book

    def note(profile, booking, not_before_us):
        book(profile, booking, not_before_us)
        promised.setdefault(booking.job.name, booking.start_us / 1e6)

    monkeypatch.setattr(AgentProfile, "book", note)
    agents = [agent("a", 4, gpus=2), agent("b", 3, gpus=1), agent("c", 2, exclusive=True), agent("d", 4)]
    for seed in range(6):
        random = Random(seed)
        draws = {
            "cpu": lambda: random.randint(1, 2),  # noqa: B023
            "units": lambda: random.randint(1, 3),  # noqa: B023
            "gpus": lambda: random.choice([0, 0, 0.5, 1]),  # noqa: B023
        }
        jobs = random_jobs(random, 20, **draws)
        promised.clear()
        began = starts(jobs, agents, f"conservative+{placement}")
        assert len(began) == len(promised) == len(jobs)
        assert all(began[name] <= promise for name, promise in promised.items()), seed


def test_the_placement_chooses_among_the_agents_that_no_booking_needs():
    agents = [agent("big", 4), agent("middle", 3), agent("small", 2)]
    assert hosts([job("x")], agents, "conservative+best-fit") == {"x": ["small"]}
    jobs = [job("a", 2, host="big"), job("head", 4), job("long", 2, duration=99)]
    assert hosts(jobs, agents, "conservative")["long"] == ["middle"]


def test_a_job_of_higher_priority_is_booked_ahead_of_those_that_came_sooner():
    jobs = [job("a", units=4), job("b", units=4), job("urgent", units=4, priority=1, submit=3)]
    assert starts(jobs, NODES, "conservative:priority=given") == {"a": 0, "urgent": 10, "b": 20}


def test_a_short_job_uses_an_agent_only_if_its_class_is_fast_enough():
    agents = [agent("slow", 2, **{"class": "S"}), agent("fast", 2, **{"class": "F"})]
    jobs = [job("a", host="slow"), job("b", host="fast"), job("head", 2, units=2)]
    jobs.append(job("x", class_to_duration={"S": 11, "F": 10}))
    assert spans(simulated(jobs, agents, policy="conservative"))["x"] == ("fast", 0, 10)


def test_a_job_that_needs_an_absent_agent_is_safe_whenever_that_returns():
    jobs = [job("wide", units=4, submit=10), job("long", duration=50, submit=11)]
    began = starts(jobs, NODES, "conservative", fault="crash:host=n-01,at=1,for=19")
    assert began == {"wide": 20, "long": 30}


def test_the_trace_says_why_the_first_job_waits():
    trace = simulated([job("a", units=3), job("b", units=2), job("c", units=4)], NODES, policy="conservative")
    lines = [(line.name, line.at, line.code, line.behind) for line in only(trace, events.JobWaiting)]
    assert lines == [("b", 0, "resources", "reservation"), ("c", 10, "resources", "reservation")]


def test_a_depth_below_one_is_refused():
    with pytest.raises(InputError, match="depth must be 1 or more"):
        starts([job("a")], NODES, "conservative:depth=0")
