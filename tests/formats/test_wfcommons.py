import json

import pytest

import mesowatt
from mesowatt.formats import load_workload
from mesowatt_core.jobs import JobSpec, Phase

A, B, C = "split_ID01", "work_00002", "work_00003"
CURRENT = {
    "specification": {
        "tasks": [
            {"name": A, "id": A, "parents": [], "children": [B, C]},
            {"name": "work", "id": B, "parents": [A], "children": []},
            {"name": C, "id": C, "parents": [], "children": []},
        ]
    },
    "execution": {
        "executedAt": "2020-01-01T01:00:00+01:00",
        "tasks": [
            {"id": C, "runtimeInSeconds": 36, "energyInKWh": 0.001, "avgCPU": 10, "priority": -1},
            {"id": A, "runtimeInSeconds": 10, "memoryInBytes": 2**21, "command": {"program": "rm"}},
            {"id": B, "runtimeInSeconds": 20.5, "coreCount": 2, "avgCPU": 150},
        ],
        "machines": [{"nodeName": "m", "memoryInBytes": 2**30, "cpu": {"coreCount": 2}}],
    },
}
OLDER = {
    "executedAt": "20200101T000000+0000",
    "tasks": [
        {"name": A, "id": "ID01", "category": "split", "runtime": 10, "memory": 2048},
        {"name": B, "parents": [A], "runtime": 20.5, "cores": 2, "avgCPU": 150},
        {"name": C, "parents": [A], "runtimeInSeconds": 36, "avgPower": 100, "priority": -1},
    ],
    "machines": [{"nodeName": "m", "memory": 2**20, "cpu": {"count": 2}}],
}


@pytest.mark.parametrize("workflow", [CURRENT, OLDER])
def test_both_layouts_give_the_same_workflow(write, workflow):
    file = write("w.json", json.dumps({"name": "w", "workflow": workflow}))
    workload = load_workload(file)
    work = {"kind": "work", "after": {A: "ok"}}
    assert workload.jobs == (
        JobSpec(name=A, kind="split", cpus=1000, mem=2000, duration_us=10_000_000),
        JobSpec(name=B, cpus=2000, duration_us=20_500_000, phases=(Phase(20_500_000, None, 0.75),), **work),
        JobSpec(name=C, cpus=1000, duration_us=36_000_000, watts=100_000, priority=-1, **work),
    )
    assert [(agent.name, agent.cpus, agent.mem) for agent in workload.cluster.agents] == [
        ("m", 2000, 1024_000)
    ]
    assert (workload.format, workload.epoch_s) == ("wfcommons", 1_577_836_800)
    assert mesowatt.simulate(file, policy="fcfs").summary["makespan_s"] == 10 + 20.5 + 36


def test_a_workflow_that_never_ran_has_no_times_and_no_machine(write):
    workload = load_workload(
        write("w", json.dumps({"workflow": {"specification": CURRENT["specification"]}}))
    )
    assert ([job.duration_us for job in workload.jobs], workload.cluster) == ([None] * 3, None)


@pytest.mark.parametrize(
    ("tasks", "cause"),
    [
        ([], "the workflow has no tasks"),
        ([{"name": "a"}, {"name": "a"}], "task 2 ('a'): name: 'a' is given twice"),
        ([{"name": "a", "runtime": -1}], "task 'a': runtime: must not be negative, but is -1"),
        ([{"name": "a", "parents": ["x"]}], "job 'a' comes after 'x', which is not in the workload"),
        ([{"name": "a", "children": ["x"]}], "task 'a': children: 'x' is not in the workflow"),
        (
            [{"name": "a", "parents": ["b"], "children": ["b"]}, {"name": "b"}],
            "the dependencies form a cycle: 'a' after 'b' after 'a'",
        ),
    ],
)
def test_a_broken_workflow_is_refused(write, refusal, tasks, cause):
    assert refusal(load_workload, write("w", json.dumps({"workflow": {"tasks": tasks}}))) == f"w: {cause}"
