"""Behaviours that Mesos's own tests pin, under their names there, over HTTP."""

from collections import Counter

import pytest

from mesowatt_core.units import micros
from tests.master.bench import spec
from tests.mesos.bench import amounts, task

AWARE_OR_NOT = pytest.mark.parametrize("capabilities", [["PARTITION_AWARE"], []])


def test_unreserved_drf(over_http):
    bench = over_http()
    f1 = bench.client("f1", role="role1")
    assert f1.hosts() == ["a"]
    f2 = bench.client("f2", role="role2")
    bench.add("b", 1, 512)
    bench.add("c", 3, 2048)
    f3 = bench.client("f3", role="role1")
    bench.add("d", 4, 4096)
    f4 = bench.client("f4", role="role1")
    bench.add("e", 1, 512)
    assert [each.hosts() for each in (f1, f2, f3, f4)] == [[], ["b", "c", "e"], ["d"], []]


def test_coarse_grained(over_http):
    bench = over_http("a", "b")
    one, two = bench.client("one", role="role1"), bench.client("two", role="role2")
    one.decline(one.offers())
    bench.wait(1)
    for client in (one, two):
        [offer] = client.offers()
        assert (amounts(offer)["cpus"], amounts(offer)["mem"]) == (2, 1024)


def test_same_share_fairness(over_http):
    bench = over_http()
    clients, offered = [bench.client("one"), bench.client("two")], Counter()
    for _ in range(10):
        for client in clients:
            offered[client] += len(offers := client.offers())
            client.decline(offers)
        bench.wait(1)
    assert list(offered.values()) == [5, 5]


def test_update_weight(over_http):
    bench = over_http(*"abcdef")
    clients = [bench.client("one", role="role1"), bench.client("two", role="role2")]
    clients[0].decline(clients[0].offers())
    bench.wait(1)
    held = [client.offers() for client in clients]
    assert list(map(len, held)) == [3, 3]

    bench.set_weights(role2=2)
    for client, offers in zip(clients, held, strict=True):
        assert [each["offer_id"] for each in client.take("RESCIND")] == [offer["id"] for offer in offers]
    bench.wait(1)
    held = [client.offers() for client in clients]
    assert list(map(len, held)) == [2, 4]

    bench.set_weights(role3=3)
    assert not clients[0].take("RESCIND")  # nobody has that role yet
    for client, offers in zip(clients, held, strict=True):
        client.decline(offers)
    clients.append(bench.client("three", role="role3"))
    assert [len(client.offers()) for client in clients] == [1, 2, 3]
    assert bench.get("weights") == [{"role": "role2", "weight": 2}, {"role": "role3", "weight": 3}]


def test_offer_filter(over_http):
    bench = over_http()
    client = bench.client()
    client.decline(client.offers(), refuse=2)
    bench.wait(1)
    assert client.hosts() == []
    bench.wait(1)
    assert client.hosts() == ["a"]


def test_small_offer_filter_timeout(over_http):
    bench = over_http()
    high = bench.client("high", role="role1")
    low = bench.client("low", role="role2")
    bench.add("b")
    assert high.hosts() == ["a"]
    low.decline(low.offers(), refuse=0.1)
    bench.wait(1)
    offers = high.offers()
    assert (low.hosts(), [each["hostname"] for each in offers]) == ([], ["b"])
    high.decline(offers)
    bench.wait(1)
    assert (low.hosts(), high.hosts()) == (["b"], [])


def test_allocatable(over_http):
    bench = over_http(spec("neither", 0.005, 16), spec("cpu", 0.01, 16), spec("mem", 0.005, 32))
    assert bench.client().hosts() == ["cpu", "mem"]


def test_suppress_and_revive_offers(over_http):
    bench = over_http()
    client = bench.client()
    client.decline(client.offers())
    client.call("SUPPRESS")
    bench.wait(1.5)
    assert client.hosts() == []
    client.call("REVIVE")
    assert client.hosts() == ["a"]


def test_launch_combined_offer(over_http):
    bench = over_http()
    client = bench.client()
    client.launch("first", "sleep 1.5")
    bench.wait(2)
    offers = client.offers()
    assert [amounts(offer)["cpus"] for offer in offers] == [1, 1]
    assert client.states() == ["STARTING", "RUNNING", "FINISHED"]
    client.accept(offers, task("both", offers[0], cpus=2))
    assert client.states() == ["STARTING", "RUNNING"]
    bench.finish()


@AWARE_OR_NOT
def test_launch_duplicate_offer(over_http, capabilities):
    bench = over_http()
    client = bench.client(capabilities=capabilities)
    [offer] = client.offers()
    client.accept([offer, offer], task("t", offer), refuse=100)
    [status] = client.unanswered()
    assert status["state"] == ("TASK_DROPPED" if capabilities else "TASK_LOST")
    assert (status["reason"], status["source"]) == ("REASON_INVALID_OFFERS", "SOURCE_MASTER")
    assert "uuid" not in status
    bench.wait(1)
    assert (client.hosts(), client.take("RESCIND")) == (["a"], [])  # used up, and with no filter


def test_offer_timeout(over_http):
    bench = over_http(offer_timeout_us=micros(30))
    client = bench.client()
    for _ in range(3):
        [offer] = client.offers()
        bench.wait(29)
        assert not client.take("RESCIND")
        bench.wait(1)
        assert client.take("RESCIND") == [{"offer_id": offer["id"]}]


def test_offer_not_rescinded_once_used(over_http):
    bench = over_http(offer_timeout_us=micros(30))
    client = bench.client()
    client.launch("t", cpus=2, mem=1024)
    bench.wait(60)
    assert not client.take("RESCIND")


def until_running(client):
    """Acknowledges TASK_STARTING, and returns the TASK_RUNNING that follows."""
    client.acknowledge(*client.unanswered())
    [running] = client.unanswered()
    assert running["state"] == "TASK_RUNNING"
    return running


def test_retry_status_update(over_http):
    bench = over_http()
    client = bench.client()
    client.launch("t")
    running = until_running(client)
    for wait_s in (10, 20, 40, 80, 160, 320, 600, 600):
        bench.wait(wait_s - 0.5)
        assert client.unanswered() == []
        bench.wait(0.5)
        assert client.unanswered() == [running]
    client.acknowledge(running)
    bench.wait(1000)
    assert client.unanswered() == []


def test_reconcile_status_update_task_state(over_http):
    bench = over_http()
    client = bench.client()
    client.launch("t", "sleep 2", cpus=2, mem=1024)
    running = until_running(client)
    bench.wait(3)
    assert client.reconcile("t") == client.reconcile() == ["RUNNING"]
    assert amounts(client.offers()[0])["cpus"] == 2  # freed, though its end has not been sent
    client.acknowledge(running)
    assert client.states() == ["FINISHED"]


def test_recovered_agent(over_http):
    bench = over_http()
    client = bench.client(failover_timeout=100)
    agent_id = client.launch("t")["agent_id"]
    client.states()
    bench.restart_master(agents_return=False)
    client.subscribe()
    assert (
        client.reconcile("t")
        == client.reconcile("other")
        == client.reconcile("other", agent_id=agent_id)
        == []
    )
    bench.heal("a")
    assert client.reconcile("t", "other") == ["RUNNING", "LOST"]


@AWARE_OR_NOT
def test_reregister_slave(over_http, capabilities):
    bench = over_http()
    client = bench.client(capabilities=capabilities)
    agent_id = client.launch("t")["agent_id"]
    client.states()
    bench.wait(75)
    [offer] = client.offers()
    bench.cut("a", silent_s=75)
    [status] = client.unanswered()
    assert status["state"] == ("TASK_UNREACHABLE" if capabilities else "TASK_LOST")
    assert status["reason"] == "REASON_AGENT_REMOVED"
    assert type(status["unreachable_time"]["nanoseconds"]) is int
    assert client.take("FAILURE") == [{"agent_id": agent_id}]
    assert client.take("RESCIND") == [{"offer_id": offer["id"]}]
    assert bench.get("metrics")["master/cpus_total"] == 0

    bench.heal("a")
    [status] = client.unanswered()
    assert (status["state"], status["reason"]) == ("TASK_RUNNING", "REASON_AGENT_REREGISTERED")
    assert client.reconcile("t") == ["RUNNING"]
    assert client.offers()[0]["agent_id"] == agent_id
    bench.finish()
