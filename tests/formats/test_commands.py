import json
from itertools import pairwise

import pytest
from typer.testing import CliRunner

from mesowatt.cli.main import build_app
from mesowatt.formats import parse_workload
from mesowatt_core.errors import InputError

SWF = """; MaxNodes: 4
1 5 -1   60 2 -1 -1 -1 -1 -1 1 1 1 1 1 1 -1 -1
2 9 -1 3600 8 -1 -1 -1 -1 -1 1 1 1 1 1 1 -1 -1
"""
CLUSTER = '[[agents]]\nname = "n"\ncount = 4\ncpus = 8\nmem = "64GiB"\nwatts = 100\nidle_watts = 20\n'


def run(*arguments):
    return CliRunner().invoke(build_app(["inspect", "generate"]), arguments, catch_exceptions=False).stdout


def test_inspect_tells_what_was_kept_and_dropped(write):
    lines = [" ".join(line.split()) for line in run("inspect", write("log", SWF)).splitlines()]
    assert {"format swf", "jobs 1", "cpu seconds 120", "agents 4"} <= set(lines)
    assert "dropped wider than the machine: 1 (8.0 core-hours; line 3)" in lines


def test_inspect_reads_dates_in_the_zone_that_is_given(write):
    times = "2025-01-06T09:00:00|2025-01-06T09:00:00|2025-01-06T09:01:00"
    log = write(
        "jobs.txt", f"JobID|Submit|Start|End|Elapsed|AllocCPUS|State\n1|{times}|00:01:00|1|COMPLETED\n"
    )

    facts = json.loads(run("inspect", log, "--json", "--timezone", "Europe/Paris"))

    assert facts["second_0"] == "2025-01-06T08:00:00+00:00"


def test_inspect_sums_a_cluster_after_overrides(write):
    facts = json.loads(run("inspect", write("c.toml", CLUSTER), "--json", "--set", "n.count=2"))
    assert [facts[key] for key in ("agents", "cpus", "mem_mib", "idle_watts", "peak_watts")] == [
        2,
        16,
        131_072,
        40,
        240,
    ]


def test_inspect_obeys_format(write):
    with pytest.raises(InputError, match="not valid JSON"):
        run("inspect", write("log", SWF), "--format", "batsim")


def test_bad_input_exits_with_2_and_one_line(write, mesowatt):
    done = mesowatt("inspect", write("w.json", '[{"name": "a", "cpu": -1, "ram": 1}]'), status=2)
    assert done.stderr == "error: w.json: entry 1 ('a'): cpu: must not be negative, but is -1\n"


@pytest.mark.parametrize("model", ["tasks", "batch", "gpu", "moldable"])
def test_generate_is_seeded_and_readable(model):
    first, again, other = (
        run("generate", "--model", model, "--jobs", "20", "--seed", seed) for seed in "112"
    )
    assert first == again != other
    assert len(parse_workload(json.loads(first)).jobs) == 20


def test_generate_reaches_the_asked_load(write):
    entries = json.loads(
        run("generate", "--jobs", "4000", "--cluster", write("c.toml", CLUSTER), "--load", "0.8")
    )
    work = sum(entry["cpu"] * entry["duration"] for entry in entries)
    assert work / (32 * entries[-1]["submit"]) == pytest.approx(0.8, rel=0.05)
    assert sum(entry["duration"] for entry in entries) / 4000 == pytest.approx(120, rel=0.07)


def test_generated_moldable_jobs_are_monotone():
    for job in parse_workload(json.loads(run("generate", "--model", "moldable", "--max-cpus", "64"))).jobs:
        for narrow, wide in pairwise(job.shapes[:-1]):
            assert wide.duration_us <= narrow.duration_us
            assert wide.cpus * wide.duration_us >= narrow.cpus * narrow.duration_us


def test_generate_keeps_an_existing_file(write):
    with pytest.raises(InputError, match="already exists"):
        run("generate", "--out", write("w.json", "mine"))
