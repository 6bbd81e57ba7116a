"""Allocation as Mesos's own tests pin it. A docstring names the test of Mesos that the scenario follows."""

from collections import Counter

import pytest

from mesowatt_core.events import TaskLaunched
from mesowatt_core.messages.common import State
from mesowatt_core.messages.scheduler import UNTIL_CHANGE_US, Decline, Rescind, Revive, Subscribe, Suppress
from mesowatt_core.resources import Resources
from mesowatt_core.units import SECOND_US
from tests.master.bench import Bench, launch
from tests.support import only


def decline(bench, framework, offers, **more):
    bench.send(framework, Decline([offer.id for offer in offers], **more))


def test_roles_come_before_frameworks():
    """UnreservedDRF."""
    bench = Bench()
    bench.subscribe("f1", role="r1")
    bench.register("a1", 2, 1024)
    bench.subscribe("f2", role="r2")
    bench.register("a2", 1, 512)  # r1 2/3, r2 0
    bench.register("a3", 3, 2048)  # r1 2/6, r2 1/6
    bench.subscribe("f3", role="r1")
    bench.register("a4", 4, 4096)  # r1 2/10, r2 4/10; within r1, f3 has nothing
    bench.subscribe("f4", role="r1")
    bench.register("a5", 1, 512)  # r1 5120/8192, r2 4/11
    offered = {name: bench.hosts_offered(name) for name in ("f1", "f2", "f3", "f4")}
    assert offered == {"f1": ["a1"], "f2": ["a2", "a3", "a5"], "f3": ["a4"], "f4": []}


def test_agents_are_offered_whole():
    """CoarseGrained."""
    bench = Bench(expected_frameworks=2)
    bench.register("a1")
    bench.register("a2")
    bench.subscribe("f1")
    bench.subscribe("f2")
    whole = Resources(2000, 1_024_000)
    assert [(o.host, o.resources) for name in ("f1", "f2") for o in bench.offers(name)] == [
        ("a1", whole),
        ("a2", whole),
    ]


def test_equal_shares_take_turns():
    """SameShareFairness."""
    bench = Bench(expected_frameworks=2, expected_agents=1)
    bench.subscribe("f1", role="r")
    bench.subscribe("f2", role="r")
    bench.register("a")
    served = []
    for _ in range(10):
        [(name, offers)] = [(name, offers) for name in ("f1", "f2") if (offers := bench.offers(name))]
        served.append(name)
        decline(bench, name, offers, refuse_us=0)
    assert Counter(served) == {"f1": 5, "f2": 5}


def test_a_new_weight_shares_the_agents_out_afresh():
    """UpdateWeight."""
    bench = Bench(expected_frameworks=2)
    for number in range(6):
        bench.register(f"a{number}")
    bench.subscribe("f1")
    bench.subscribe("f2")
    assert [len(bench.offers(name)) for name in ("f1", "f2")] == [3, 3]

    bench.send("f2 again", Subscribe("f2", weight=2))
    assert len(bench.take("f1", Rescind)[0].offer_ids) == 3
    first, second = bench.offers("f1"), bench.offers("f2 again")
    assert [len(first), len(second)] == [2, 4]

    returned = [
        (peer, [Decline([o.id for o in offers], 0)]) for peer, offers in (("f1", first), ("f2 again", second))
    ]
    bench.step([*returned, ("f3", [Subscribe("f3", weight=3)])])
    assert [len(bench.offers(name)) for name in ("f1", "f2 again", "f3")] == [1, 2, 3]


def paced():
    bench = Bench(allocation_interval_us=SECOND_US)
    bench.subscribe("f")
    bench.register("a")
    return bench


def test_a_filter_lasts_as_long_as_asked():
    """OfferFilter."""
    bench = paced()
    decline(bench, "f", bench.offers("f"), refuse_us=2 * SECOND_US)
    bench.wait(1)
    assert bench.hosts_offered("f") == []
    bench.wait(1)
    assert bench.hosts_offered("f") == ["a"]


def test_what_the_only_framework_refused_is_offered_to_one_that_joins():
    bench = Bench()
    bench.subscribe("first")
    bench.register("a")
    decline(bench, "first", bench.offers("first"), refuse_us=100 * SECOND_US)
    bench.subscribe("second")
    assert (bench.hosts_offered("first"), bench.hosts_offered("second")) == ([], ["a"])


def test_a_short_filter_outlasts_the_next_cycle():
    """SmallOfferFilterTimeout."""
    bench = paced()
    decline(bench, "f", bench.offers("f"), refuse_us=SECOND_US // 2)
    bench.wait(1)
    assert bench.hosts_offered("f") == []
    bench.wait(1)
    assert bench.hosts_offered("f") == ["a"]


def test_with_an_interval_freed_resources_wait_for_the_next_cycle():
    bench = paced()
    bench.accept("f", bench.offers("f"), launch("j", "a", cpus=2, mem=1024))
    bench.wait(7.25)
    bench.report("a", "f.j.1.0", State.FINISHED)
    bench.wait(0.7)
    assert bench.hosts_offered("f") == []
    bench.wait(0.05)
    assert bench.hosts_offered("f") == ["a"]


def test_crumbs_are_offered():
    """Allocatable, from which Mesowatt departs: traces hold pods with no memory."""
    bench = Bench()
    bench.subscribe("f")
    bench.register("crumb", 0.005, 16)
    assert bench.hosts_offered("f") == ["crumb"]


def test_revive_offers_at_once():
    """SuppressAndReviveOffers."""
    bench = paced()
    bench.send("f", Suppress(), Decline([offer.id for offer in bench.offers("f")], 0))
    bench.wait(1.5)
    assert bench.hosts_offered("f") == []
    bench.send("f", Revive())
    assert bench.hosts_offered("f") == ["a"]


def test_the_default_filter_is_five_seconds_and_revive_clears_it():
    bench = Bench()
    bench.subscribe("f")
    bench.register("a")
    decline(bench, "f", bench.offers("f"), refuse_us=-1)
    bench.wait(4.9)
    assert bench.offers("f") == []
    bench.wait(0.1)
    decline(bench, "f", bench.offers("f"))
    bench.send("f", Revive(keep_timed_filters=True))
    assert bench.offers("f") == []
    bench.send("f", Revive())
    assert bench.hosts_offered("f") == ["a"]


@pytest.mark.parametrize(("refuse_us", "keep_timed"), [(UNTIL_CHANGE_US, True), (100 * SECOND_US, False)])
def test_revive_clears_the_filter_of_an_agent_that_is_on_offer_to_another(refuse_us, keep_timed):
    bench = Bench()
    bench.subscribe("f")
    bench.register("a")
    bench.subscribe("g")
    decline(bench, "f", bench.offers("f"), refuse_us=refuse_us)
    held = bench.offers("g")
    bench.send("f", Revive(keep_timed_filters=keep_timed))
    decline(bench, "g", held, refuse_us=UNTIL_CHANGE_US)
    assert bench.hosts_offered("f") == ["a"]


def test_a_filter_stops_matching_once_more_is_free():
    bench = Bench()
    bench.subscribe("f")
    bench.register("a")
    bench.accept("f", bench.offers("f"), launch("j", "a"), refuse_us=UNTIL_CHANGE_US)
    bench.wait(1000)
    assert bench.offers("f") == []
    bench.report("a", "f.j.1.0", State.FINISHED)
    assert [offer.resources.cpus for offer in bench.offers("f")] == [2000]


def test_an_ignored_offer_times_out_and_a_used_one_does_not():
    """OfferTimeout and OfferNotRescindedOnceUsed."""
    bench = Bench(offer_timeout_us=30 * SECOND_US)
    bench.subscribe("f")
    bench.register("a")
    [first] = bench.offers("f")
    bench.wait(30)
    assert bench.take("f", Rescind) == [Rescind([first.id])]
    bench.accept("f", bench.offers("f"), launch("j", "a", cpus=2, mem=1024))
    bench.wait(60)
    assert bench.take("f", Rescind) == []


def test_the_example_of_the_drf_paper():
    bench = Bench(expected_frameworks=2)
    bench.register("a", 9, 18)
    bench.subscribe("A")
    bench.subscribe("B")
    needs = {"A": {"cpus": 1, "mem": 4}, "B": {"cpus": 3, "mem": 1}}
    for number in range(7):
        [(name, offers)] = [(name, offers) for name in needs if (offers := bench.offers(name))]
        if offers[0].resources.cpus >= needs[name]["cpus"] * 1000:
            bench.accept(name, offers, launch(f"j{number}", "a", **needs[name]), refuse_us=0)
        else:
            decline(bench, name, offers)
    assert [line.framework for line in only(bench.trace, TaskLaunched)] == ["A", "B", "A", "B", "A"]


def test_offers_follow_the_rank_and_then_the_name():
    bench = Bench(expected_agents=4)
    bench.subscribe("f")
    for name, rank in [("m", None), ("z", 0), ("b", None), ("y", 1)]:
        bench.register(name, rank=rank)
    assert bench.hosts_offered("f") == ["z", "y", "b", "m"]
