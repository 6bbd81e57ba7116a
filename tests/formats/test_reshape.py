import pytest
from msgspec.structs import replace

from mesowatt.formats import parse_cluster, parse_workload
from mesowatt.formats.reshape import reshape
from mesowatt.options import Options

AGENT = {"name": "n", "cpus": 4, "mem": 1024}
CLUSTER = parse_cluster({"agents": [AGENT]})
SUBMITS = {"c": 30, "a": 10, "b": 20, "d": 40}
WORKLOAD = parse_workload([{"name": name, "cpu": 1, "ram": 5, "submit": at} for name, at in SUBMITS.items()])


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, [("c", 30), ("a", 10), ("b", 20), ("d", 40)]),
        ({"jobs": "2:3"}, [("c", 30), ("b", 20)]),
        ({"jobs": "4:"}, [("d", 40)]),
        ({"window": "20:40"}, [("c", 30), ("b", 20)]),
        ({"window": "20:", "jobs": ":1", "arrival_scale": 0.5}, [("b", 10)]),
    ],
)
def test_options_select_and_compress_arrivals(options, kept):
    jobs = reshape(WORKLOAD, CLUSTER, Options(**options)).jobs
    assert [(job.name, job.submit_us / 1e6) for job in jobs] == kept


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"jobs": "0:2"}, "--jobs 0:2: write it as FIRST:LAST, counted from 1, such as 1:1000"),
        ({"jobs": "9:"}, "--jobs 9:: keeps none of the 4 entries"),
        ({"window": "nan:1"}, "--window nan:1: write it as FROM:TO in seconds, such as 0:86400"),
        ({"window": ":5"}, "--window :5: keeps no job; they arrive from 10 to 40 s"),
        ({"arrival_scale": -1}, "--arrival-scale: must be a number of 0 or more, not -1"),
    ],
)
def test_a_bad_option_is_named(refusal, options, message):
    assert refusal(reshape, WORKLOAD, CLUSTER, Options(**options)) == message


@pytest.mark.parametrize(
    ("format", "mem", "needs"), [("swf", 0, (2000, 0)), ("swf", 9, (2000, 5000)), ("native", 0, (1000, 5000))]
)
def test_a_logs_processors_and_memory_depend_on_the_cluster(format, mem, needs):
    cluster = parse_cluster({"agents": [AGENT | {"mem": mem}], "cpus_per_swf_processor": 2})
    job = reshape(replace(WORKLOAD, format=format), cluster, Options()).jobs[0]
    assert (job.cpus, job.mem) == needs


def test_a_clipped_partition_is_completed_and_agents_outside_any_are_noted():
    cluster = parse_cluster(
        {"agents": [AGENT | {"partitions": ["interactive", "main"]}, AGENT | {"name": "new"}]}
    )
    workload = parse_workload([{"name": "a", "cpu": 1, "ram": 0, "partition": "interacti+"}])
    workload = reshape(workload, cluster, Options())
    assert workload.jobs[0].partitions == ("interactive",)
    assert workload.notes == ("agents in no partition, which take no job that names one: 1",)


def test_a_billion_jobs_run_only_until_a_given_time(refusal):
    workload = parse_workload([{"name": "a", "cpu": 1, "ram": 0, "inst": 10**9}])
    assert "above the limit of 100,000,000" in refusal(reshape, workload, CLUSTER, Options())
    assert reshape(workload, CLUSTER, Options(until=10)).jobs == workload.jobs
