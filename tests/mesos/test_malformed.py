"""Whatever is called, in whatever order and among whatever faults, the master stays up and its trace stays sound."""

import copy
import json
from base64 import b64encode
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import inspect

from mesowatt_core.machine import LOCAL
from mesowatt_core.units import micros
from mesowatt_master.mesos import schema
from tests.master.bench import spec
from tests.mesos.bench import Bench, HttpBench, amounts, ports, scalar, subscribe_call, task

AGENTS = [spec("a", watts=90_000, idle_watts=10_000), spec("b", 4, gpus=2, watts=200_000)]
ODD = [
    None,
    True,
    0,
    -1,
    0.5,
    1e308,
    -1e308,
    2**64,
    10**400,
    "",
    "NaN",
    "inf",
    "\0",
    "é" * 300,
    "*",
    [],
    {},
    [[]],
    [None],
]
WORDS = [
    "cpus",
    "mem",
    "gpus",
    "watts",
    "disk",
    "ports",
    "duration",
    "SCALAR",
    "RANGES",
    "LAUNCH",
    "*",
    "t",
    "sleep 1",
]
WORDS += ["LAUNCH_GROUP", "MULTI_ROLE"]


def assert_sound(bench):
    """All that was held comes free again, and the trace passes the audit."""
    for page in ("state", "metrics", "weights"):
        bench.get(page)
    for framework in list(bench.translator.api.frameworks.values()):
        last = bench.client(id={"value": framework.id}, suppressed_roles=["*"])
        last.call("TEARDOWN")
    bench.wait(1)
    offers = bench.client(capabilities=["GPU_RESOURCES"]).offers()
    whole = [(each.cpus / 1000, 102400, [(31000, 32000)]) for each in AGENTS]
    assert [(a["cpus"], a["disk"], a["ports"]) for a in map(amounts, offers)] == whole
    assert not bench.translator.api.tasks and not bench.translator.api.jobs
    jobs = bench.finish().summary["jobs"]
    assert jobs["submitted"] == jobs["finished"] + jobs["failed"]


def values_of(kind):
    """What the schema allows, leaning to the names that mean something. "$..." stands for an id of the run."""
    match kind:
        case inspect.StructType(cls=schema.Id):
            return st.fixed_dictionaries({"value": st.sampled_from(["$offer", "$agent", "t"]) | st.text()})
        case inspect.StructType():
            fields = {field.name: values_of(field.type) for field in kind.fields}
            required = {field.name: fields.pop(field.name) for field in kind.fields if field.required}
            return st.fixed_dictionaries(required, optional=fields)
        case inspect.UnionType():
            return values_of(kind.types[0])
        case inspect.ListType():
            return st.lists(values_of(kind.item_type), max_size=2)
        case inspect.StrType():
            return st.sampled_from(WORDS) | st.text()
        case inspect.FloatType():
            return st.floats(allow_nan=False, allow_infinity=False)
        case inspect.IntType():
            return st.integers(31000, 31005) | st.integers(kind.ge, kind.le)
        case inspect.BoolType():
            return st.booleans()
        case inspect.BytesType():
            return st.binary(min_size=16, max_size=16).map(lambda raw: b64encode(raw).decode())
    return st.just({})


def with_ids(node, ids):
    if isinstance(node, dict):
        return {key: with_ids(each, ids) for key, each in node.items()}
    return [with_ids(each, ids) for each in node] if isinstance(node, list) else ids.get(node, node)


PAYLOADS = {field.name: values_of(field.type) for field in inspect.type_info(schema.Call).fields[2:]}
CALLS = st.one_of([st.tuples(st.just(name), payload) for name, payload in PAYLOADS.items()])
TASKS = values_of(inspect.type_info(schema.TaskInfo))


@settings(max_examples=40)
@given(st.lists(TASKS, max_size=3), st.lists(CALLS, max_size=5))
def test_calls_drawn_from_the_schema(tasks, calls):
    with TemporaryDirectory() as folder:
        bench = Bench(Path(folder), AGENTS)
        client = bench.client(capabilities=["GPU_RESOURCES"])
        a, b = client.offers()
        ids = {"$offer": a["id"]["value"], "$agent": a["agent_id"]["value"]}
        client.accept(
            [b], *(task("t", b) | with_ids(each, ids) | {"agent_id": b["agent_id"]} for each in tasks)
        )
        for name, payload in calls:
            call = {"type": name.upper(), "framework_id": client.id, name: with_ids(payload, ids)}
            if name == "subscribe":
                call["framework_id"] = call[name]["framework_info"].get("id")
                bench.open(call)
            else:
                assert bench.post(call, client.stream)[0] in (200, 202, 400)
            bench.wait(0.5)
        assert_sound(bench)


def damaged(call, random):
    """The call with one value anywhere replaced, dropped or repeated."""
    call, places = copy.deepcopy(call), []

    def visit(node):
        for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
            places.append((node, key))
            visit(node[key])

    visit(call)
    node, key = random.choice(places)
    if random.random() < 0.2:
        del node[key]
    elif isinstance(node, list) and random.random() < 0.5:
        node.append(node[key])
    else:
        node[key] = random.choice(random.choice([ODD, WORDS]))
    return call


def sound_call(client, offers, random):
    offer, task_id = random.choice(offers), f"t{random.randrange(6)}"
    named = {"task_id": {"value": task_id}, "agent_id": offer["agent_id"]}
    launched = task(
        task_id,
        offer,
        random.choice(["sleep 0", "sleep 1", "sleep 7", "serve"]),
        [
            ports((31000 + random.randrange(4),) * 2),
            scalar("disk", 5),
            scalar(random.choice(["watts", "gpus"]), 1),
        ],
        labels={"watts": random.choice(["1", "900"])},
        cpus=0.5,
        kill_policy={"grace_period": {"nanoseconds": 1}},
        max_completion_time={"nanoseconds": random.choice([3, 10**6]) * 10**9},
    )
    answer = {"offer_ids": [offer["id"]], "filters": {"refuse_seconds": random.choice([0, 0, 2])}}
    accept = "ACCEPT", answer | {"operations": [{"type": "LAUNCH", "launch": {"task_infos": [launched]}}]}
    others = [
        ("DECLINE", answer),
        ("KILL", named),
        ("RECONCILE", {"tasks": [named]}),
        ("REVIVE", {"roles": []}),
    ]
    kind, payload = random.choice([accept] * 4 + others)
    if kind in ("ACCEPT", "DECLINE") and len(offers) > 1:
        offers.remove(offer)
    return {"type": kind, "framework_id": client.id, kind.lower(): payload}


def play(bench, random, rounds):
    """Returns how many tasks were launched."""
    capabilities = ["GPU_RESOURCES", "PARTITION_AWARE", "TASK_KILLING_STATE"]
    clients = [
        bench.client(capabilities=capabilities, failover_timeout=1e6, checkpoint=True),
        bench.client(capabilities=capabilities[:1], failover_timeout=1e6, checkpoint=random.random() < 0.5),
    ]
    offers, cut = {client: [{"id": {"value": "x"}, "agent_id": {"value": "y"}}] for client in clients}, set()
    for _ in range(rounds):
        client, chance, name = random.choice(clients), random.random(), random.choice("ab")
        offers[client] = client.offers() or offers[client]
        if chance < 0.7:
            call = sound_call(client, offers[client], random)
            call = damaged(call, random) if chance < 0.3 else call
            assert bench.post(call, client.stream)[0] in (202, 400)
        elif chance < 0.85:
            bench.wait(random.choice([1, 1, 6]))
        elif chance < 0.92:
            client.statuses()
        elif name in cut:
            cut.remove(name)
            random.choice([bench.heal, bench.restart_agent])(name)
        elif chance < 0.94:
            cut.add(name)
            bench.cut(name)
        elif chance < 0.99:
            client.subscribe()
        else:
            bench.restart_master()
            cut.clear()
            for each in clients:
                each.subscribe()
        bench.to_master(LOCAL)
    for name in sorted(cut):
        bench.heal(name)
    assert_sound(bench)
    return sum(type(line).__name__ == "TaskLaunched" for line in bench.trace)


def config_of(random):
    return {
        "budget_watts": random.choice([None, 100_000]),
        "allocation_interval_us": random.choice([0, micros(1)]),
        "offer_timeout_us": micros(4),
    }


@pytest.mark.parametrize("seeds", [range(6), pytest.param(range(6, 80), marks=pytest.mark.system)])
def test_seeded_calls_damage_and_faults(tmp_path, seeds):
    launched = 0
    for random in map(Random, seeds):
        launched += play(Bench(tmp_path, AGENTS, **config_of(random)), random, 400)
    assert launched > 5 * len(seeds)


def test_the_same_over_http(tmp_path):
    random = Random(0)
    bench = HttpBench(tmp_path, AGENTS, **config_of(random))
    try:
        for _ in range(100):
            call = damaged(
                subscribe_call(capabilities=["MULTI_ROLE"], roles=["a", "b"], failover_timeout=1), random
            )
            status, headers, _ = bench.request("POST", "/api/v1/scheduler", json.dumps(call).encode())
            assert status in (200, 400)
            if status == 200:
                bench.close(headers["Mesos-Stream-Id"])
        for framework in list(bench.translator.api.frameworks.values()):
            bench.client(id={"value": framework.id}).call("TEARDOWN")
        assert play(bench, random, 200)
    finally:
        bench.shut()
