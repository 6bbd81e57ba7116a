import pytest

from mesowatt_core.events import JobsUnplaced, TaskLaunched
from mesowatt_framework.policies.elektron import least_of_upper_group
from tests.support import ELEKTRON_CASES, cluster_of, only, rounds_of, simulated, spans


def test_there_are_a_hundred_reference_cases():
    assert len(ELEKTRON_CASES) == 100


@pytest.mark.parametrize("case", ELEKTRON_CASES, ids=lambda case: case["id"])
def test_reference_decisions_round_by_round(case):
    trace = simulated(
        case["workload"],
        cluster_of(case),
        policy=case["policy"],
        watts_as_resource=case["watts_as_resource"],
        class_map_watts=case["class_map_watts"],
        default_duration=100_000,
        until=1000,
    )
    launches = [(line.t, line.host, line.kind) for line in only(trace, TaskLaunched)]
    assert all(t == int(t) for t, _, _ in launches)
    assert rounds_of(launches) == case["rounds"]


@pytest.mark.parametrize(
    ("scores", "least_large"),
    [
        ([10, 11, 50, 52], 50),
        ([10, 20, 30], 20),  # both cuts leave 50: the lower wins
        ([7, 7, 7], 7),
        ([5], 5),
        ([1, 1, 1, 10, 19], 10),  # 0 + 40.5, against 60.75 + 0
    ],
)
def test_the_split_between_small_and_large(scores, least_large):
    assert least_of_upper_group(scores) == least_large


WORKLOAD = [
    {"name": "hot", "cpu": 1, "ram": 1, "watts": 90},
    {"name": "cool", "cpu": 1, "ram": 1, "watts": 10},
]
AGENTS = [{"name": "big", "cpus": 8, "mem": 8}, {"name": "small", "cpus": 2, "mem": 8}]


@pytest.mark.parametrize(
    ("policy", "host_of_hot"),
    [
        ("first-fit", "big"),
        ("first-fit:sorted-watts", "small"),
        ("first-fit:sorted_offers=true", "small"),
        ("first-fit-sorted-watts-sorted-offers", "big"),
        ("bin-packing", "big"),
        ("bin-pack:sorted-offers", "small"),
    ],
)
def test_sorted_variants_are_options(policy, host_of_hot):
    assert spans(simulated(WORKLOAD, AGENTS, policy=policy))["hot"][0] == host_of_hot


def test_a_kind_that_top_heavy_can_give_to_no_class_is_unplaced_with_the_reason():
    trace = simulated(WORKLOAD, [{"name": "d", "class": "D", "cpus": 8, "mem": 8}], policy="top-heavy")
    [unplaced] = only(trace, JobsUnplaced)
    assert unplaced.name == "hot"
    assert "large kind (90 W), which goes to class A or B only, and the cluster has none" in unplaced.reason
    assert trace[-1].reason == "complete"


def test_a_wide_job_spills_over_agents():
    trace = simulated([{"name": "wide", "cpu": 1, "ram": 0, "units": 10}], AGENTS, policy="first-fit")
    assert [(line.host, line.units, line.t) for line in only(trace, TaskLaunched)] == [
        ("big", 8, 0),
        ("small", 2, 0),
    ]
