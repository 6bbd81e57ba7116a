"""Offers and launches: calls in, events and trace lines out."""

import pytest

from mesowatt_core import events
from mesowatt_core.units import FOREVER_US, micros
from mesowatt_master.mesos.durations import emulated_duration_us
from tests.master.bench import spec
from tests.mesos.bench import amounts, ports, scalar, task
from tests.support import only

POWERED = spec("a", 4, 4096, watts=100_000, idle_watts=50_000, power_class="7")


# Offers


def test_an_offer_has_what_elektron_expects(direct):
    attributes = {"rack": "r1", "level": "10", "keys": "[1-5, 7-7]"}
    agent = spec(
        "a", 4, 4096, watts=250_500, gpus=2, power_class="7", attributes=attributes, other=(("mic", 2000),)
    )
    [offer] = direct(agent).client(role="dev", capabilities=["GPU_RESOURCES"]).offers()
    assert amounts(offer) == {
        "cpus": 4,
        "mem": 4096,
        "watts": 250.5,
        "gpus": 2,
        "mic": 2,
        "disk": 102400,
        "ports": [(31000, 32000)],
    }
    assert all(each["allocation_info"] == {"role": "dev"} for each in [offer, *offer["resources"]])
    assert offer["attributes"] == [
        {"name": "rack", "type": "TEXT", "text": {"value": "r1"}},
        {"name": "level", "type": "SCALAR", "scalar": {"value": 10}},
        {
            "name": "keys",
            "type": "RANGES",
            "ranges": {"range": [{"begin": 1, "end": 5}, {"begin": 7, "end": 7}]},
        },
        {"name": "class", "type": "TEXT", "text": {"value": "7"}},
    ]


def test_gpu_agents_go_only_to_frameworks_that_take_gpus(direct):
    bench = direct(spec("gpu", gpus=3), "plain")
    assert bench.client("without").hosts() == ["plain"]
    client = bench.client("with", capabilities=["GPU_RESOURCES"])
    [offer] = client.offers()
    client.accept([offer], *(task(f"t{n}", offer, resources=[scalar("gpus", n)], cpus=0.5) for n in (1, 2)))
    assert [line.gpu_shares for line in only(bench.trace, events.TaskLaunched)] == [(1, 0, 0), (0, 1, 1)]
    bench.finish()


@pytest.mark.parametrize("other", [(), (("disk", 102_400_000),)])
def test_ports_and_disk_are_held_until_the_task_ends(direct, other):
    bench = direct(spec("a", other=other))
    client = bench.client()
    client.launch("t", "sleep 2.5", resources=[ports((31000, 31000), (31010, 31019)), scalar("disk", 400)])
    bench.wait(1)
    [rest] = client.offers()
    assert amounts(rest) == {"cpus": 1, "mem": 992, "disk": 102000, "ports": [(31001, 31009), (31020, 32000)]}
    bench.wait(2)
    assert amounts(*client.offers()) == {
        "cpus": 1,
        "mem": 32,
        "disk": 400,
        "ports": [(31000, 31000), (31010, 31019)],
    }
    bench.finish()


@pytest.mark.parametrize(("refuse", "seconds"), [(None, 5), (-1, 5), (3, 3), (1e30, 365 * 86400)])
def test_how_long_a_filter_lasts(direct, refuse, seconds):
    bench = direct()
    client = bench.client()
    client.decline(client.offers(), refuse)
    bench.wait(seconds - 1)
    assert client.hosts() == []
    bench.wait(1)
    assert client.hosts() == ["a"]


def test_a_remainder_is_filtered_until_more_is_free(direct):
    bench = direct()
    client = bench.client()
    [offer] = client.offers()
    client.accept([offer], task("t", offer, "sleep 3.5"), refuse=100)
    bench.wait(3)
    assert client.hosts() == []
    bench.wait(1)
    assert amounts(*client.offers())["cpus"] == 2


def test_without_an_interval_an_unfiltered_decline_still_waits_for_a_cycle(direct):
    bench = direct(allocation_interval_us=0)
    client = bench.client()
    client.decline(client.offers())
    assert client.hosts() == []
    bench.wait(1)
    assert client.hosts() == ["a"]


def test_suppression_outlasts_the_coming_and_going_of_others(direct):
    bench = direct()
    quiet = bench.client("quiet", suppressed_roles=["*"])
    other = bench.client("other")
    assert other.hosts() == ["a"]
    other.call("TEARDOWN")
    bench.wait(3)
    assert quiet.hosts() == []
    quiet.subscribe(suppressed_roles=[])
    assert quiet.hosts() == ["a"]


def test_each_role_of_a_framework_has_a_share_of_its_own(direct):
    bench = direct("a", "b")
    client = bench.client(capabilities=["MULTI_ROLE"], roles=["x", "y"])
    offers = client.offers()
    assert sorted(offer["allocation_info"]["role"] for offer in offers) == ["x", "y"]
    client.call("SUPPRESS", {"roles": ["x"]})
    client.decline(offers)
    bench.wait(1)
    offers = client.offers()
    assert [offer["allocation_info"]["role"] for offer in offers] == ["y", "y"]
    client.accept(offers[:1], task("t", offers[0]))
    info = {
        "id": client.id,
        "user": "ada",
        "name": "f",
        "roles": ["z"],
        "capabilities": [{"type": "MULTI_ROLE"}],
    }
    client.call("UPDATE_FRAMEWORK", {"framework_info": info}, status=200)
    assert client.take("RESCIND") == [{"offer_id": offers[1]["id"]}]
    bench.wait(1)
    assert {offer["allocation_info"]["role"] for offer in client.offers()} == {"z"}
    client.call("TEARDOWN")
    assert bench.finish().summary["jobs"]["failed"] == 1


# Launches


@pytest.mark.parametrize(
    ("change", "said"),
    [
        *[
            ({"task_id": {"value": bad}}, "ID")
            for bad in ("", "x" * 256, ".", "..", "a/b", "a\\b", "a\tb", "good")
        ],
        ({"agent_id": {"value": "other"}}, "invalid agent"),
        ({"resources": []}, "no resources"),
        ({"resources": [scalar("cpus", 1.001)]}, "more resources"),
        ({"resources": [scalar("cpus", 0.00001)]}, "invalid resources"),
        ({"resources": [scalar("cpus", -1)]}, "invalid resources"),
        ({"resources": [scalar("cpus", "NaN")]}, "invalid resources"),
        ({"resources": [scalar("cpus", 1), scalar("gpus", 0.5)]}, "gpus"),
        ({"resources": [scalar("cpus", 1), scalar("unheard", 1)]}, "unheard"),
        ({"resources": [scalar("cpus", 1), scalar("disk", 1e6)]}, "disk"),
        ({"resources": [scalar("cpus", 1), ports((80, 80))]}, "ports outside"),
        ({"resources": [scalar("cpus", 1), ports((31000, 31001))]}, "port 31000"),
        ({"resources": [scalar("cpus", 1, role="dev")]}, "reservations are not supported"),
        ({"resources": [scalar("disk", 1, disk={"persistence": {"id": "v"}})]}, "volume"),
        ({"resources": [scalar("cpus", 1, allocation_info={"role": "dev"})]}, "another role"),
        ({"command": None}, "CommandInfo or ExecutorInfo"),
        ({"executor": {}}, "CommandInfo or ExecutorInfo"),
        ({"command": None, "executor": {}}, "Custom executors"),
        ({"kill_policy": {"grace_period": {"nanoseconds": -1}}}, "non-negative"),
        ({"labels": {"labels": [{"key": "duration", "value": "soon"}]}}, "'duration' must be a number"),
    ],
)
def test_an_invalid_task_gets_an_error_and_the_others_go_on(direct, change, said):
    bench = direct()
    client = bench.client()
    [offer] = client.offers()
    good = task("good", offer, resources=[ports((31000, 31000))])
    client.accept([offer], good, task("bad", offer) | change, task("last", offer))
    error, *rest = client.statuses()
    assert (error["state"], error["reason"], error["source"]) == (
        "TASK_ERROR",
        "REASON_TASK_INVALID",
        "SOURCE_MASTER",
    )
    assert said in error["message"] and "uuid" not in error
    assert [each["task_id"]["value"] for each in rest if each["state"] == "TASK_RUNNING"] == ["good", "last"]
    assert bench.finish().summary["jobs"]["submitted"] == 2


def test_offers_that_are_used_foreign_or_of_two_agents_launch_nothing(direct):
    bench = direct("a", "b", "c")
    client, other = bench.client(), bench.client("other")
    a, b, c = client.offers()
    other.accept([c], task("t", c))
    client.accept([a, b], task("t", a))
    client.accept([a], task("t", a))
    client.accept([], task("t", a))
    assert (other.states(), client.states()) == (["LOST"], ["LOST"] * 3)
    client.accept([c], task("t", c))
    assert client.states() == ["STARTING", "RUNNING"]
    bench.finish()


def test_what_is_not_supported_is_refused_with_the_reason(direct):
    client = direct().client()
    [offer] = client.offers()
    for kind in ("RESERVE", "CREATE"):
        payload = {"offer_ids": [offer["id"]], "operations": [{"type": kind}]}
        assert "no reservations, volumes" in client.call("ACCEPT", payload, status=400)
    group = {
        "type": "LAUNCH_GROUP",
        "launch_group": {"executor": {}, "task_group": {"tasks": [task("t", offer)]}},
    }
    client.call("ACCEPT", {"offer_ids": [offer["id"]], "operations": [group]})
    [status] = client.statuses()
    assert (status["state"], status["reason"]) == ("TASK_ERROR", "REASON_TASK_GROUP_INVALID")


@pytest.mark.parametrize(
    ("command", "seconds"),
    [
        ("sleep 5", 5),
        ("/bin/sleep .25", 0.25),
        ("echo hi && sleep 2m; sleep 1.5", 121.5),
        ("sh -c 'sleep 3'", 3),
        *[(endless, None) for endless in ("./serve", "nosleep 3", "sleep infinity", "sleep 1; sleep $N", "")],
        ("while true; do echo hi; sleep 1; done", None),
        ("bash -ec 'while true; do sleep 1; done'", None),
        (f"sleep {38 / 3}", 12.666667),
        ("sleep 1e3", 1000),
        ("sleep 5e-05", 0.00005),
        ("sleep 1m 30s", 90),
        ('exec sleep "4" 2>/dev/null >&2 # or sleep 9', 4),
        ("echo 'will sleep 10 s' && echo sleep 10; sleep 10", 10),
        ("./work --note 'sleep 7'\nsleep \\\n 2", 2),
        ("sleep 5 & sleep 7 & wait; sleep 1", 8),
        ("sleep 100 & sleep 7", 7),
        ("sleep 2$N", None),
        ("sleep $((2 * 3))", None),
    ],
)
def test_the_duration_of_an_emulated_command(command, seconds):
    assert emulated_duration_us(command) == (FOREVER_US if seconds is None else micros(seconds))


def test_tasks_last_and_draw_as_they_say(direct):
    bench = direct(POWERED)
    client = bench.client()
    [offer] = client.offers()
    client.accept(
        [offer],
        task("label", offer, "sleep 99", labels={"duration": "10", "watts": "30"}),
        task(
            "argv",
            offer,
            resources=[scalar("watts", 20)],
            command={"shell": False, "value": "sleep", "arguments": ["s", "4"]},
        ),
        task("silent", offer, "sleep 2"),
    )
    bench.wait(12)
    assert client.states().count("FINISHED") == 3
    run = bench.finish()
    assert run.summary["energy_j"] == 50 * 10 + 30 * 10 + 20 * 4 + 25 * 2  # a quarter of the CPUs draws 25 W
    assert (run.summary["ended"], run.summary["makespan_s"]) == ("complete", 10)
    assert only(bench.trace, events.TaskLaunched)[2].colocated == ["f.label.1.0", "f.argv.1.0"]


def test_a_budget_holds(direct):
    bench = direct(POWERED, budget_watts=75_000)
    client = bench.client()
    client.launch("t", "sleep 10", labels={"watts": "100"})
    assert client.states() == ["STARTING", "RUNNING"]
    bench.wait(19.5)  # a quarter of its power gives half its speed
    assert client.states() == []
    bench.wait(1)
    assert client.states() == ["FINISHED"]
    client.launch("never", "sleep 1", labels={"watts": "1000"})
    [status] = client.statuses()
    assert status["state"] == "TASK_LOST" and "budget of 75 W" in status["message"]
    summary = bench.finish().summary
    assert (summary["peak_watts"], summary["jobs"]["failed"], summary["jobs"]["waiting"]) == (75, 1, 0)


def test_a_task_that_a_falling_budget_stops_is_gone_and_not_dropped(direct):
    falling = events.BudgetSet(0, (0, 10), (100, 51), 0)
    bench = direct(POWERED, budget_watts=100_000, budgets=(falling,))
    client = bench.client(capabilities=["PARTITION_AWARE"])
    client.launch("t", "sleep 100", labels={"watts": "40"})
    assert client.states() == ["STARTING", "RUNNING"]
    bench.wait(11)
    told = client.unanswered()
    assert [(each["state"], each["reason"]) for each in told] == [("TASK_GONE", "REASON_CONTAINER_PREEMPTED")]
    bench.restart_master()
    client.subscribe()
    assert client.statuses() == told
    assert bench.finish().summary["jobs"]["failed"] == 1


def test_an_emulated_task_passes_its_health_check(direct):
    bench = direct()
    client = bench.client()
    client.launch("t", health_check={"type": "COMMAND", "command": {"value": "true"}})
    bench.restart_master()
    client.subscribe()
    told = [(each["state"], each.get("healthy")) for each in client.statuses()]
    assert told == [("TASK_STARTING", None), ("TASK_RUNNING", None), ("TASK_RUNNING", True)]
    client.call("RECONCILE", {})
    assert client.unanswered()[0]["healthy"] is True
    assert bench.get("state")["frameworks"][0]["tasks"][0]["statuses"][-1]["healthy"] is True
    bench.finish()


@pytest.mark.parametrize(("executor", "field"), [("process", "health_check"), ("emulated", "check")])
def test_a_check_that_nothing_would_run_is_refused(direct, executor, field):
    bench = direct(expected_agents=0)
    bench.add_agent(spec("a"), executor)
    client = bench.client()
    client.launch("t", **{field: {"type": "TCP", "tcp": {"port": 80}}})
    [status] = client.statuses()
    assert status["state"] == "TASK_ERROR" and "check" in status["message"]


@pytest.mark.parametrize(
    ("container", "arguments"),
    [
        ({"type": "DOCKER", "docker": {"image": "alpine"}}, ["30"]),
        (
            {"type": "MESOS", "mesos": {"image": {"type": "DOCKER", "docker": {"name": "alpine"}}}},
            ["s", "30"],
        ),
    ],
)
def test_each_containerizer_s_image_and_arguments(direct, container, arguments):
    bench = direct(expected_agents=0)
    bench.add_agent(spec("a"), "process")
    command = {"shell": False, "value": "sleep", "arguments": arguments}
    bench.client().launch("t", command=command, container=container)
    [job] = only(bench.trace, events.JobsSubmitted)
    assert (job.image, job.cmd) == ("alpine", "sleep 30")


def test_an_agent_of_whole_cores_rounds_up(direct):
    bench = direct(spec("a", cpu_step=1000, consumable_mem=False))
    client = bench.client()
    [offer] = client.offers()
    client.accept([offer], *(task(f"t{n}", offer, cpus=0.1) for n in range(3)))
    assert sorted(client.states()) == ["ERROR", "RUNNING", "RUNNING", "STARTING", "STARTING"]
    bench.finish()


def test_ids_may_be_reused_and_odd(direct):
    bench = direct()
    client = bench.client("=odd <name>.1")
    ids = ["t", "t#2", "t", "t", "é 😀.1.0", "'\"<&,-1", "x" * 255]
    for task_id in ids:
        client.launch(task_id, "sleep 0.5")
        bench.wait(1)
        assert [(s["task_id"]["value"], s["state"]) for s in client.statuses()][2:] == [
            (task_id, "TASK_FINISHED")
        ]
    jobs = bench.finish().query("SELECT job FROM jobs WHERE state = 'finished' ORDER BY start")
    assert [row["job"] for row in jobs] == ["t", "t#2", "t#3", "t#4", *ids[4:]]


def test_killed_and_endless_tasks_give_no_false_figures(direct):
    bench = direct(POWERED)
    client = bench.client()
    [offer] = client.offers()
    client.accept(
        [offer], task("killed", offer, "sleep 100"), task("endless", offer), task("done", offer, "sleep 20")
    )
    bench.wait(5)
    client.kill("killed")
    bench.wait(25)
    assert [state for state in client.states() if not state.endswith("ING")] == ["KILLED", "FINISHED"]
    run = bench.finish()
    summary = run.summary
    assert {state: n for state, n in summary["jobs"].items() if n} == {
        "submitted": 3,
        "finished": 1,
        "failed": 1,
        "running": 1,
    }
    assert (summary["cpu_seconds"], summary["ended"]) == (5 + 30 + 20, "interrupted")
    assert summary["mean_wait_s"] is summary["mean_bounded_slowdown"] is None
    assert run.query("SELECT count(wait) + count(bounded_slowdown) AS n FROM jobs") == [{"n": 0}]
    rows = {row["job"]: (row["state"], row["end"]) for row in run.query("FROM tasks")}
    assert rows == {"killed": ("killed", 5), "endless": ("running", None), "done": ("finished", 20)}
