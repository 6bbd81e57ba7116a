"""Owners, dependencies, deadlines and phases: in the native format, and under the options that reshape."""

import json

import pytest
from msgspec.structs import replace

from mesowatt.experiment.fill import fill
from mesowatt.formats import parse_cluster, parse_workload, workload_document
from mesowatt.formats.describe import describe
from mesowatt.formats.generate import Recipe, generate
from mesowatt.formats.reshape import reshape
from mesowatt.options import Options
from mesowatt_core.jobs import JobSpec, Phase, Workload

CLUSTER = parse_cluster({"agents": [{"name": "n", "cpus": 4, "mem": 1024, "gpus": 4}]})
PHASES = [{"duration": 30, "watts": 80}, {"duration": 0.5, "cpu_use": 0.25}, {"duration": 2, "watts": 90}]


def job(name, **keys):
    return {"name": name, "cpu": 1, "ram": 1} | keys


RICH = [
    job(
        "a", inst=2, user="ann", account="lab", priority=-2.5, phases=PHASES, contention={"b": 0.5, "*": 0.1}
    ),
    job("b", user="bo", qos="low", labels={"x": "y"}, deadline=90, checkpoint=0, timed_out=True, priority=3),
    job("c", user="ann", after={"any": ["a"], "notok": ["b"]}, think_time=5, contention={"a": 1}),
]


def test_every_key_comes_back_as_it_was_written():
    workload = parse_workload(RICH)
    assert workload_document(workload) == RICH
    first = workload.jobs[0]
    assert (first.duration_us, first.watts, first.phases[1]) == (
        32_500_000,
        90_000,
        Phase(500_000, None, 0.25),
    )
    assert (first.contention, first.contention_by_kind) == (0.1, {"b": 0.5})


def test_a_number_may_stand_for_a_name():
    (read,) = parse_workload([job("a", user=1007, qos=2, labels={"nice": -5, "requeue": False})]).jobs
    assert (read.user, read.qos, read.labels) == ("1007", "2", {"nice": "-5", "requeue": "false"})


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"phases": []}, "phases: must not be empty"),
        ({"phases": [{"duration": 0}]}, "phases: phase 1: duration: must be above 0, not 0"),
        ({"phases": [{"duration": 1, "cpu_use": 50}]}, "cpu_use: 50 is above the limit of 1"),
        ({"phases": [{"duration": 1, "cpu_use": 1, "watts": 3}]}, "give watts or cpu_use, not both"),
        ({"phases": [{"duration": 10**11}] * 2}, "add up to more than the limit of 100,000,000,000 s"),
        ({"phases": PHASES, "duration": 5}, "so leave out duration"),
        ({"phases": PHASES, "watts": 5}, "so leave out watts"),
        ({"phases": PHASES, "shapes": [{"cpu": 1, "duration": 1}]}, "so leave out shapes"),
        ({"phases": PHASES, "parts": [{"cpu": 1, "ram": 1, "duration": 1}]}, "a duration of its own"),
        ({"priority": "high"}, "priority: must be a number, not 'high'"),
        ({"priority": -1e300}, "is below the limit of -1,000,000,000,000"),
        ({"user": ["a"]}, "user: must be text, not ['a']"),
        ({"think_time": 5}, "so it needs after"),
        ({"after": {"okay": ["b"]}}, "unknown key 'okay'; did you mean 'ok'?"),
        ({"after": {"ok": ["b"], "notok": ["b"]}}, "'b' cannot be both ok and notok"),
        ({"contention": {"b": -1}}, "contention: 'b': must not be negative, but is -1"),
    ],
)
def test_a_key_that_makes_no_sense_is_named(refusal, keys, cause):
    message = refusal(parse_workload, [job("a", **keys)])
    assert message.startswith("workload: entry 1 ('a'): ")
    assert message.endswith(cause)


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ([job("a", after=["a"])], "job 'a' comes after itself"),
        (
            [job("prepare"), job("b", after=["prepar"])],
            "job 'b' comes after 'prepar', which is not in the workload; did you mean 'prepare'?",
        ),
        (
            [job("a", inst=3), job("b", after=["a-2"])],
            "job 'b' comes after 'a-2', but only a whole entry can be awaited: name 'a', or split it",
        ),
        (
            [job("a", group="g"), job("b", group="g", after=["a"])],
            "job 'b' comes after 'a', but they start together, as group 'g'",
        ),
        (
            [job("x", after=["a"]), job("a", after=["b"]), job("b", after={"any": ["a"]})],
            "the dependencies form a cycle: 'a' after 'b' after 'a'",
        ),
        (
            [job("a", group="g", after=["c"]), job("b", group="g"), job("c", after=["b"])],
            "the dependencies form a cycle: 'a' after 'c' after 'b', grouped with 'a'",
        ),
    ],
)
def test_dependencies_that_cannot_be_met_are_refused(refusal, entries, cause):
    assert refusal(parse_workload, entries) == f"workload: {cause}"


def test_a_deep_workload_that_was_built_in_python_is_checked(refusal):
    """It has more paths than could ever be walked one by one."""
    count = 5000
    jobs = [
        JobSpec(name=str(n), cpus=1, after={str(m): "ok" for m in (n + 1, n + 2) if m < count})
        for n in range(count)
    ]
    assert len(reshape(Workload(jobs=tuple(jobs)), CLUSTER, Options()).jobs) == count
    jobs[-1] = replace(jobs[-1], after={"0": "ok"})
    message = refusal(reshape, Workload(jobs=tuple(jobs)), CLUSTER, Options())
    assert message.startswith("workload: the dependencies form a cycle: '0' after ")
    assert len(message) < 200


@pytest.mark.parametrize("options", [{"window": "5:"}, {"jobs": "2:"}])
def test_a_parent_that_is_left_out_frees_its_children(options):
    entries = [job("a"), job("b", submit=5, after=["a"], think_time=9), job("c", submit=6, after=["a", "b"])]
    cut = reshape(parse_workload(entries), CLUSTER, Options(**options))
    assert [(each.after, each.think_us) for each in cut.jobs] == [({}, 0), ({"b": "ok"}, 0)]
    assert cut.notes == ("jobs that do not wait for a parent, as --window or --jobs leaves it out: 2",)


def test_a_deadline_moves_with_its_arrival():
    workload = parse_workload([job("a", submit=100, deadline=130)])
    (moved,) = reshape(workload, CLUSTER, Options(arrival_scale=0.5)).jobs
    assert (moved.submit_us, moved.deadline_us) == (50_000_000, 80_000_000)


def test_likely_slips_are_noted():
    workload = parse_workload([job("a", submit=100, deadline=30, contention={"a": 1, "io": 1})])
    assert reshape(workload, CLUSTER, Options()).notes == (
        "contention names kinds that no job of its workload has: ['io']",
        "a deadline is a second of the run, and is before the job arrives for ['a']",
    )


def test_jobs_that_never_end_wait_for_nothing():
    filled, _ = fill(parse_workload([entry | {"gpus": 1} for entry in RICH]), CLUSTER, 1, 0)
    assert sorted(each.user for each in filled.jobs) == ["ann", "ann", "ann", "bo"]
    assert not any(each.after or each.phases or each.deadline_us for each in filled.jobs)


def test_inspect_counts_them(write):
    facts = describe(write("w.json", json.dumps(RICH)))
    expected = {"commonest_users": {"ann": 3, "bo": 1}, "accounts": 1, "jobs_with_deadline": 1}
    expected |= {"jobs_with_parents": 1, "dependencies": 2, "jobs_with_phases": 2, "phases": 3}
    assert {key: facts[key] for key in expected} == expected


def test_generated_owners_and_deadlines_change_nothing_else():
    same = {
        "model": "batch",
        "jobs": 60,
        "seed": 1,
        "mean_duration": 9,
        "max_cpus": None,
        "mean_gap": None,
        "load": None,
    }
    rich = generate(Recipe(**same, users=3, accounts=2, priorities=2, deadline_slack=2))
    owners = {(entry.pop("user")[-1], entry.pop("account")[-1]) for entry in rich}
    assert owners == {("1", "1"), ("2", "2"), ("3", "1")}
    assert {entry.pop("priority") for entry in rich} == {0, 1}
    for entry in rich:
        assert entry.pop("deadline") == pytest.approx(entry["submit"] + 3 * entry["duration"], abs=0.0011)
    assert rich == generate(Recipe(**same))
