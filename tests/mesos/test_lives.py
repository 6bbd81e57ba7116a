"""Updates, kills, failures and restarts: calls in, events and trace lines out."""

from base64 import b64decode, b64encode

import pytest

from mesowatt_core import events
from mesowatt_core.machine import LOCAL
from mesowatt_core.messages.local import Exited, Spawned
from mesowatt_core.units import micros
from tests.master.bench import spec
from tests.mesos.bench import amounts, ports, scalar, task
from tests.support import only

POWERED = spec("a", 4, 4096, watts=100_000, idle_watts=50_000, power_class="7")
WHOLE_LIFE = ["STARTING", "RUNNING", "FINISHED"]


# Updates and kills


def test_only_the_right_acknowledgement_brings_the_next_update(direct):
    client = direct().client()
    client.launch("t")
    [starting] = client.unanswered()
    assert len(b64decode(starting["uuid"])) == 16 and starting["timestamp"] == 1e9
    client.acknowledge(starting | {"uuid": b64encode(bytes(16)).decode()})
    client.acknowledge(starting | {"agent_id": {"value": "other"}})
    assert client.unanswered() == []
    client.acknowledge(starting)
    client.acknowledge(starting)
    assert [each["state"] for each in client.unanswered()] == ["TASK_RUNNING"]


def test_a_client_that_is_only_behind_gets_no_repeats(direct):
    bench = direct()
    client = bench.client()
    [offer] = client.offers()
    client.accept([offer], *(task(name, offer, cpus=0.5) for name in ("missed", "read", "not yet")))
    missed, read, not_yet = client.unanswered()
    bench.wait(9.9)
    client.acknowledge(read)
    client.unanswered()
    bench.wait(0.1)
    assert client.unanswered() == [missed]
    bench.wait(10)
    assert not_yet in client.unanswered()


def test_reconciling_unknown_tasks(direct):
    bench = direct("a", "b")
    aware, unaware = bench.client(capabilities=["PARTITION_AWARE"]), bench.client("old")
    a, b = (offer["agent_id"] for offer in aware.offers())
    bench.wait(9)
    bench.cut("b", silent_s=9)
    for agent_id, state in ((a, "GONE"), (b, "UNREACHABLE"), ({"value": "x"}, "UNKNOWN"), (None, "UNKNOWN")):
        assert aware.reconcile("t", agent_id=agent_id) == [state]
        assert unaware.reconcile("t", agent_id=agent_id) == ["LOST"]
    aware.kill("t")
    assert aware.states() == ["UNKNOWN"]


def real_task(direct, capabilities=(), **more):
    bench = direct(expected_agents=0)
    bench.add_agent(spec("a"), executor="process")
    client = bench.client(capabilities=capabilities)
    client.launch("t", **more)
    return bench, client, bench.to_executors.pop().task_id


def test_a_kill_has_the_grace_of_the_call_or_the_task_or_three_seconds(direct):
    def policy(seconds):
        return {"grace_period": {"nanoseconds": str(seconds * 10**9)}}

    bench, client, task_id = real_task(direct, ["TASK_KILLING_STATE"], kill_policy=policy(20))
    bench.to_agent("a", LOCAL, Spawned(task_id))
    client.kill("t")
    client.kill("t", kill_policy=policy(1))
    assert [kill.grace_us for kill in bench.to_executors] == [micros(20), micros(1)]
    assert client.states() == ["STARTING", "RUNNING", "KILLING"]
    bench.to_agent("a", LOCAL, Exited(task_id, 0))
    assert client.states() == ["KILLED"]

    bench, client, task_id = real_task(direct)
    client.kill("t")
    assert [kill.grace_us for kill in bench.to_executors] == [micros(3)]
    bench.to_agent("a", LOCAL, Exited(task_id, None))
    assert [(s["state"], s["reason"]) for s in client.statuses()] == [
        ("TASK_KILLED", "REASON_TASK_KILLED_DURING_LAUNCH")
    ]
    bench.finish()


def test_a_task_fails_at_its_max_completion_time_even_after_a_restart(direct):
    bench = direct()
    client = bench.client()
    client.launch("t", max_completion_time={"nanoseconds": 7 * 10**9})
    client.states()
    bench.wait(3)
    bench.restart_master()
    client.subscribe()
    bench.wait(4)
    [status] = client.statuses()
    assert (status["state"], status["reason"]) == ("TASK_FAILED", "REASON_MAX_COMPLETION_TIME_REACHED")
    assert bench.finish().summary["cpu_seconds"] == 7


# Failures


def test_a_closed_connection_loses_only_tasks_that_are_not_checkpointed(direct):
    bench = direct()
    plain, kept = (
        bench.client("plain", capabilities=["PARTITION_AWARE"]),
        bench.client("kept", checkpoint=True),
    )
    plain.launch("t", resources=[ports((31000, 31000))])
    bench.wait(1)
    kept.launch("t")
    plain.states(), kept.states()
    bench.cut("a")
    assert [(s["state"], s["reason"]) for s in plain.statuses()] == [
        ("TASK_LOST", "REASON_AGENT_DISCONNECTED")
    ]
    kept.kill("t")
    assert kept.states() == []
    bench.heal("a")
    assert (plain.states(), kept.states()) == ([], ["KILLED"])
    assert bench.get("slaves")["slaves"][0]["used_resources"] == {"cpus": 0, "mem": 0, "disk": 0, "gpus": 0}
    assert bench.finish().summary["jobs"]["failed"] == 2


@pytest.mark.parametrize(
    ("capabilities", "away_s", "states"),
    [([], 1, ["LOST"]), ([], 9, ["LOST"]), (["PARTITION_AWARE"], 9, ["UNREACHABLE", "DROPPED"])],
)
def test_a_restarted_agent_has_lost_its_tasks(direct, capabilities, away_s, states):
    bench = direct()
    client = bench.client(capabilities=capabilities, checkpoint=True)
    client.launch("t")
    client.states()
    bench.cut("a")
    bench.wait(away_s)
    bench.restart_agent("a")
    assert client.states() == states
    client.launch("t", "sleep 1")
    bench.wait(1)
    assert client.states() == WHOLE_LIFE
    jobs = bench.finish().summary["jobs"]
    assert (jobs["finished"], jobs["failed"], jobs["waiting"]) == (1, 1, 0)


def test_a_task_that_stays_unreachable_does_not_count_as_running_to_the_end(direct):
    bench = direct()
    client = bench.client(checkpoint=True)
    client.launch("t")
    bench.cut("a")
    bench.wait(1000)
    summary = bench.finish().summary
    assert (summary["cpu_seconds"], summary["jobs"]["failed"], summary["jobs"]["running"]) == (5, 1, 0)


@pytest.mark.parametrize("failover_s", [0, 30])
def test_a_framework_that_stays_away_is_removed_with_its_tasks(direct, failover_s):
    bench = direct()
    client, other = bench.client(failover_timeout=failover_s), bench.client("other", suppressed_roles=["*"])
    client.launch("t", cpus=2, mem=1024)
    client.hang_up()
    client.call("REVIVE", status=403 if failover_s else 400)
    bench.wait(100)
    other.call("REVIVE")
    assert amounts(*other.offers())["cpus"] == 2
    bench.restart_master()
    client.subscribe()
    assert (
        client.take("ERROR") == [{"message": "Framework has been removed"}] and client.stream in bench.ended
    )
    assert bench.finish().summary["cpu_seconds"] == 2 * failover_s


def test_failing_over(direct):
    bench = direct()
    client = bench.client(failover_timeout=3600)
    client.launch("t", "sleep 100")
    bench.wait(1)
    [starting], [old_offer], old_stream = client.unanswered(), client.offers(), client.stream
    client.subscribe()
    assert (
        client.take("ERROR", old_stream) == [{"message": "Framework failed over"}]
        and old_stream in bench.ended
    )
    assert bench.post({"type": "REVIVE", "framework_id": client.id}, old_stream)[0] == 400
    assert (client.unanswered(), client.take("RESCIND")) == ([starting], [])
    client.accept([old_offer], task("u", old_offer))
    assert client.states() == ["LOST"]
    client.hang_up()
    bench.wait(3000)  # well past the time that our own frameworks get
    client.subscribe()
    assert client.states() == WHOLE_LIFE
    bench.finish()


def test_a_restarted_master_keeps_ids_ports_weights_and_unacknowledged_updates(direct):
    bench = direct()
    bench.set_weights(dev=3)
    client = bench.client(role="dev")
    [offer] = client.offers()
    client.accept(
        [offer],
        *(task(name, offer, "sleep 0.5", cpus=0.5) for name in ("told", "untold")),
        task("web", offer, resources=[ports((31000, 31999)), scalar("disk", 100)]),
    )
    bench.wait(1)
    while pending := [
        s
        for s in client.unanswered()
        if (s["task_id"]["value"], s["state"]) != ("untold", "TASK_FINISHED") or not (last := s)
    ]:
        for status in pending:
            client.acknowledge(status)
    [before], framework_id, old_stream = client.offers(), client.id, client.stream

    bench.restart_master()
    assert bench.post({"type": "REVIVE", "framework_id": client.id}, old_stream)[0] == 403
    bench.wait(100)  # its failover timeout of 0 does not count against it
    client.subscribe()
    assert client.id == framework_id
    assert client.unanswered() == [last]
    [after] = client.offers()
    assert after["agent_id"] == before["agent_id"] and after["id"] not in (before["id"], offer["id"])
    assert amounts(after) == {"cpus": 1, "mem": 992, "disk": 102300, "ports": [(32000, 32000)]}
    assert client.reconcile("told", "untold", "web") == ["LOST", "FINISHED", "RUNNING"]
    assert bench.client("new").id != framework_id
    assert bench.get("weights") == [{"role": "dev", "weight": 3}]
    bench.finish()


def test_a_trace_may_stop_at_any_line(direct):
    bench = direct()
    client = bench.client(failover_timeout=100)
    client.launch("t", "sleep 1", resources=[ports((31000, 31000))])
    bench.wait(2)
    client.states()
    client.launch("t")
    client.kill("t")
    client.states()
    whole = bench.trace
    for length in range(whole.index(only(whole, events.FrameworkRegistered)[0]) + 1, len(whole)):
        bench.trace = whole[:length]
        bench.restart_master(agents_return=False)
        bench.restart_agent("a")
        client.subscribe()
        client.states()
        assert client.reconcile() == []
        assert amounts(*client.offers())["ports"] == [(31000, 32000)]
        jobs = bench.finish().summary["jobs"]
        assert jobs["submitted"] == jobs["finished"] + jobs["failed"]


@pytest.mark.parametrize(
    ("info", "said"),
    [
        ({"roles": ["a"]}, "MULTI_ROLE"),
        ({"role": "a", "capabilities": ["MULTI_ROLE"]}, "MULTI_ROLE"),
        ({"role": "a b"}, "invalid"),
        ({"suppressed_roles": ["other"]}, "Suppressed roles"),
        ({"failover_timeout": 1e300}, "failover_timeout"),
        ({"id": {"value": "a/b"}}, "Invalid framework ID"),
    ],
)
def test_a_refused_subscription_gets_one_error(direct, info, said):
    bench = direct()
    client = bench.client(**info)
    [event] = bench.events[client.stream]
    assert said in event["error"]["message"] and client.stream in bench.ended


def test_a_run_can_wait_for_mesos_frameworks_and_ends_with_the_last(direct):
    bench = direct("a", "b", expected_frameworks=2, serves=False)
    bench.client("early").hang_up()
    one = bench.client("twin")
    assert one.id and one.hosts() == []
    two = bench.client("twin")
    one.launch("t")
    two.call("TEARDOWN")
    assert bench.translator.master.outcome is None
    one.call("TEARDOWN")
    one.call("REVIVE", status=503)
    run = bench.finish()
    assert (run.summary["ended"], list(run.summary["frameworks"])) == ("complete", ["twin", "twin#2"])
    assert run.query("SELECT state FROM tasks") == [{"state": "killed"}]


def test_state_and_metrics(direct):
    bench = direct(POWERED, "b")
    client = bench.client()
    a, b = client.offers()
    web = task("web", a, resources=[ports((31000, 31001)), scalar("watts", 10)])
    client.accept([a], web, task("short", a, "sleep 1"), task("", a), refuse=100)
    bench.wait(1.5)
    client.states()
    state = bench.get("state")
    slave, [framework] = state["slaves"][0], state["frameworks"]
    used = {"cpus": 1, "mem": 32, "disk": 0, "gpus": 0, "watts": 10, "ports": "[31000-31001]"}
    assert (slave["id"], slave["attributes"], slave["used_resources"]) == (
        a["agent_id"]["value"],
        {"class": "7"},
        used,
    )
    assert slave["resources"] == {
        "cpus": 4,
        "mem": 4096,
        "disk": 102400,
        "gpus": 0,
        "watts": 100,
        "ports": "[31000-32000]",
    }
    assert state["slaves"][1]["offered_resources"] == state["slaves"][1]["resources"]
    assert (framework["id"], framework["role"], framework["used_resources"]) == (
        client.id["value"],
        "*",
        used,
    )
    assert framework["offers"][0]["slave_id"] == b["agent_id"]["value"]
    [running], [short] = framework["tasks"], framework["completed_tasks"]
    assert (running["id"], running["slave_id"], running["state"]) == ("web", slave["id"], "TASK_RUNNING")
    assert short["statuses"][-1] == {"state": "TASK_FINISHED", "timestamp": 1e9 + 1}
    expected = {
        "cpus_total": 6,
        "cpus_used": 1,
        "cpus_percent": 1 / 6,
        "slaves_active": 2,
        "frameworks_connected": 1,
    }
    expected |= {"tasks_running": 1, "tasks_finished": 1, "tasks_error": 1, "tasks_lost": 0, "elected": 1}
    metrics = bench.get("metrics")
    assert {name: metrics[f"master/{name}"] for name in expected} == expected
    client.call("TEARDOWN")
    [gone] = bench.get("state")["completed_frameworks"]
    assert [each["state"] for each in gone["completed_tasks"]] == ["TASK_FINISHED", "TASK_KILLED"]


def test_why_tells_where_a_task_ran_and_claims_no_wait(direct):
    bench = direct()
    client = bench.client()
    bench.wait(2)
    client.launch("short", "sleep 10")
    bench.wait(3)
    client.launch("long")
    bench.wait(20)
    told = bench.finish().why("short")
    assert (told["wait_s"], told["reasons"], told["start"], told["end"]) == (None, [], 2, 12)
    assert [(each["job"], each["seconds"]) for each in told["beside"]] == [("long", 7)]
