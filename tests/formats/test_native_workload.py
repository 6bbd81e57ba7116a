import json

import pytest

from mesowatt.formats import load_workload, parse_workload, workload_document
from mesowatt_core.jobs import JobSpec, Shape

JOB = {"name": "a", "cpu": 1, "ram": 64}


def read(**keys):
    return parse_workload([JOB | keys]).jobs[0]


def test_elektrons_entry_is_read_in_thousandths():
    job = read(cpu=0.1, watts=63.141, class_to_watts={"A": 93.062}, inst=10, image="i", cmd="c", taskID="x")
    assert job == JobSpec(
        name="a", count=10, numbered=True, cpus=100, mem=64_000, watts=63_141,
        class_to_watts={"A": 93_062}, image="i", cmd="c",
    )  # fmt: skip


@pytest.mark.parametrize(("cpu", "cpus"), [(1.5015, 1502), (0.0005, 1), (2.0004, 2000), (1.005, 1005)])
def test_amounts_are_rounded_as_written(cpu, cpus):
    assert read(cpu=cpu).cpus == cpus


def test_only_an_entry_with_inst_is_numbered():
    assert (read().job_name(1), read(inst=1).job_name(1)) == ("a", "a-1")


def test_a_duration_is_left_open_unless_given():
    assert (read().duration_us, read(duration=0).duration_us, read(duration=1.5).duration_us) == (
        None,
        0,
        1_500_000,
    )


@pytest.mark.parametrize(
    ("ram", "mem"), [("4GiB", 4_096_000), ("512 mb", 512_000), ("1536K", 1500), ("7", 7000)]
)
def test_memory_may_have_a_unit(ram, mem):
    assert read(ram=ram).mem == mem


@pytest.mark.parametrize(
    ("gpus", "devices", "share"), [(0, 0, 1000), (0.25, 1, 250), (1, 1, 1000), (4, 4, 1000)]
)
def test_gpus_are_whole_devices_or_a_share(gpus, devices, share):
    job = read(gpus=gpus)
    assert (job.gpus, job.gpu_share) == (devices, share)


def test_the_first_shape_is_the_default():
    shapes = [{"gpus": 1, "duration": 2}, {"cpu": 4, "duration": 5}]
    (job,) = parse_workload([{"name": "a", "shapes": shapes}]).jobs
    assert job.shapes == (Shape(0, 1, 2_000_000), Shape(4000, 0, 5_000_000))
    assert (job.cpus, job.gpus, job.duration_us) == (0, 1, 2_000_000)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"cpu": -1}, "cpu: must not be negative, but is -1"),
        ({"cpu": True}, "cpu: must be a number, not true"),
        ({"cpu": "2"}, "cpu: must be a number, not '2'"),
        ({"cpu": float("nan")}, "cpu: must be a number, not nan"),
        ({"watts": float("inf")}, "watts: inf is above the limit of 1,000,000,000,000"),
        ({"cpu": 0.0004}, "cpu: 0.0004 is too small: the least amount is 0.001"),
        ({"duration": 1e-9}, "duration: 1e-09 is too small: the least time is 0.000001 s"),
        ({"ram": None}, "ram is missing"),
        ({"ram": "-4GiB"}, "ram: must not be negative, but is -4096.0"),
        ({"wats": 1}, "unknown key 'wats'; did you mean 'watts'?"),
        ({"inst": 0}, "inst: must be a whole number of 1 or more, not 0"),
        ({"inst": 2.5}, "inst: must be a whole number of 1 or more, not 2.5"),
        ({"gpus": 1.5}, "gpus: must be whole devices or a share of one, not 1.5"),
        ({"burst": 1.5}, "burst: 1.5 is above the limit of 1"),
        ({"exponent": 0}, "exponent: must be 0.1 or more, not 0"),
        ({"class_to_watts": {"A": -1}}, "class_to_watts: 'A': must not be negative, but is -1"),
        ({"shapes": [{"cpu": 1}]}, "shapes: shape 1: duration is missing"),
        ({"cmd": "\ud800"}, r"cmd: must be text, not '\ud800'"),
        ({"cpu": 0, "ram": 0}, "asks for nothing: cpu, ram, gpus or resources must be above 0"),
    ],
)
def test_a_bad_value_is_refused_with_file_entry_and_field(refusal, keys, cause):
    assert (
        refusal(parse_workload, [JOB | {"name": "z"}, JOB | keys], "w.json")
        == f"w.json: entry 2 ('a'): {cause}"
    )


def test_a_repeated_json_key_is_refused(write, refusal):
    path = write("w.json", '[{"name": "a", "cpu": 1, "ram": 1, "cpu": 2}]')
    assert refusal(load_workload, path) == "w.json: entry 1 ('a'): cpu: is given twice"


def test_a_repeated_name_is_refused(refusal):
    assert refusal(parse_workload, [JOB, JOB]) == "workload: entry 2 ('a'): name: duplicate of entry 1"


def test_a_name_that_numbering_produces_is_refused(refusal):
    message = refusal(parse_workload, [JOB | {"name": "a-10"}, JOB | {"inst": 10}])
    assert message == "workload: entry 1 ('a-10'): name: duplicate of an instance of entry 2 ('a')"


@pytest.mark.parametrize("name", ["a-11", "a-0", "a-01"])
def test_a_name_beside_the_numbering_is_allowed(name):
    assert len(parse_workload([JOB | {"name": name}, JOB | {"inst": 10}]).jobs) == 2


def test_a_billion_instances_stay_one_entry():
    assert read(inst=1_000_000_000).count == 1_000_000_000


def test_every_key_survives_writing_and_reading():
    entries = [
        JOB
        | {"inst": 1, "kind": "k", "gpus": 0.25, "gpu_models": ["T4"], "resources": {"mic": 1}, "units": 2},
        JOB
        | {"name": "b", "submit": 0.000001, "duration": 0, "estimate": 9, "class_to_duration": {"A": 1.5}},
        JOB | {"name": "c", "watts": 0, "exponent": 3.0, "contention": 0.5, "host": "n", "partition": ["p"]},
        JOB
        | {"name": "d", "gpus": 0, "duration": 7, "shapes": [{"gpus": 1, "duration": 2}], "recorded_wait": 0},
        JOB | {"name": "f", "burst": 0},
        JOB | {"name": "g", "burst": 0.000001},
        JOB | {"name": "e", "one_unit_per_host": True, "class_to_watts": {"A": 1}, "image": "i", "cmd": "c"},
    ]
    assert json.loads(json.dumps(workload_document(parse_workload(entries)))) == entries
