"""The output of a real Slurm, and the kinds of log that were once misread."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace

import mesowatt
from mesowatt.formats import load_workload
from mesowatt.formats.describe import describe
from mesowatt_core import events
from tests.support import experiment_of, only, simulated, spans

SLURM = Path(__file__).parent / "data/slurm"
REPORTED = Path(__file__).parent / "data/reported"
DATED = "JobID|State|NCPUS|Submit|Start|End|Elapsed\n"


def shared_columns(jobs):
    """The exports differ in whether they have owners, the priority, and the columns that become labels."""
    return {
        name: replace(job, user="", account="", qos="", priority=0, labels={}) for name, job in jobs.items()
    }


def by_name(path):
    return {job.name: job for job in load_workload(path).jobs}


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        (
            "sacct-cancelled-pending.txt",
            {"jobs": 2, "skipped": 2, "cpu_seconds": 43_200, "recorded_mean_wait_s": 90},
        ),
        ("sacct-pipeline-in-command.txt", {"jobs": 2, "skipped": 0, "cpu_seconds": 118_800}),
        (
            "sacct-real-shapes.txt",
            {"jobs": 9, "skipped": 2, "cpu_seconds": 560 + 4 + 16 + 4 + 2 + 2 + 8 + 2 + 2},
        ),
        ("accounting.json", {"jobs": 1, "cpu_seconds": 14_400, "format": "sacct"}),
        ("swf-large-request.swf", {"jobs": 2, "cpu_seconds": 236_400}),
        ("swf-parts.swf", {"jobs": 1, "skipped": 0, "cpu_seconds": 800}),
        ("default-cpus.conf", {"cpus": 64}),
    ],
)
def test_a_reported_file_gives_its_figures(file, expected):
    facts = describe(REPORTED / file)
    assert {key: facts[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("log", "cluster", "makespan"),
    [
        ("memory-not-counted-jobs.txt", "memory-not-counted.conf", 3600),
        ("sacct-never-started.txt", "two-nodes.conf", 43_320),
    ],
)
def test_no_job_of_these_waits(log, cluster, makespan):
    run = mesowatt.simulate(REPORTED / log, REPORTED / cluster, policy="easy")
    run.check()
    assert (run.summary["max_wait_s"], run.summary["makespan_s"]) == (0, makespan)


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        (REPORTED / "sacct-no-header.txt", "sacct output needs its header line"),
        (REPORTED / "swf-parted.swf", "18 numbers separated by spaces, not by ';'"),
        (SLURM / "sacct-P-T.txt", "as --truncate does"),
        (SLURM / "sacct-default.txt", "missing the columns Submit, Start, End, Elapsed"),
        (SLURM / "sacct-fixed.txt", "line 3: AllocTRES: 'billing=4+' is clipped"),
        (SLURM / "sacct-least.txt", "no column State or End"),
        (
            SLURM / "sacct-never-eligible.txt",
            "no jobs: all 7 are dropped, the first at line 2: state PENDING",
        ),
        (SLURM / "sacctmgr-assoc.txt", "a table of sacctmgr"),
        (SLURM / "sacctmgr-qos.txt", "a table of sacctmgr"),
        (SLURM / "scontrol-config.txt", "lists no nodes"),
        (SLURM / "scontrol-partitions.txt", "lists no nodes"),
        (SLURM / "sinfo.txt", "the output of sinfo"),
        (SLURM / "sinfo-Nl.txt", "the output of sinfo"),
        (SLURM / "squeue.txt", "the output of squeue"),
        (SLURM / "sshare.txt", "the output of sshare"),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_a_file_that_cannot_be_replayed_is_refused_with_its_cause(refusal, path, cause):
    assert cause in refusal(describe, path)


@pytest.mark.parametrize("file", ["sacct-P.txt", "sacct-fixed.txt", "sacct-P-ALL.txt", "sacct-P-names.txt"])
def test_any_output_without_its_header_is_refused(write, refusal, file):
    lines = (SLURM / file).read_text(encoding="utf-8").splitlines()
    assert "needs its header line" in refusal(describe, Path(write("log", "\n".join(lines[2:]))))


@pytest.mark.parametrize("file", ["sacct-P-X.txt", "sacct-P-names.txt", "sacct-P-ALL.txt"])
def test_the_spellings_of_one_history_agree(file):
    assert shared_columns(by_name(SLURM / file)) == shared_columns(by_name(SLURM / "sacct-P.txt"))


def test_duplicates_and_json_add_the_attempts_that_were_lost():
    last, every = by_name(SLURM / "sacct-P.txt"), by_name(SLURM / "sacct-P-D.txt")
    assert shared_columns(by_name(SLURM / "sacct.json.gz")) == shared_columns(every)
    lost = {name: (job.cpus, job.duration_us / 1e6) for name, job in every.items() if last.get(name) != job}
    assert lost == {"47#1": (2000, 10), "51#1": (8000, 21)}
    assert (last["52"].duration_us, last["58"].duration_us) == (21_000_000, 11_000_000)


@pytest.mark.parametrize("file", ["sacct-P-D.txt", "sacct-fixed-no-nodes.txt"])
@pytest.mark.parametrize("cluster", ["slurm.conf", "scontrol-nodes.txt"])
def test_the_history_runs_whole_on_its_own_cluster(file, cluster):
    run = mesowatt.simulate(SLURM / file, SLURM / cluster, policy="easy")
    run.check()
    # The records that ended add up to 2,961 CPU-seconds, of which job 48's second repeats 10 s of 2 CPUs.
    # The lost attempts add 2 x 10 and 8 x 21.
    jobs, cpu_seconds = (62, 2941 + 188) if "-D" in file else (60, 2941)
    tasks = run.table("tasks")
    assert (run.summary["jobs"]["finished"], run.summary["jobs"]["unplaced"]) == (jobs, 0)
    assert sum(task["cpus"] * (task["end"] - task["start"]) for task in tasks) == pytest.approx(
        cpu_seconds, abs=0.02
    )
    assert {task["kind"] for task in tasks} == {"main", "gpu", "interactive-long"}
    assert len({task["start"] for task in tasks if task["job"].startswith("21+")}) == 1


def test_a_resized_job_gives_a_node_back_and_odd_gpus_are_not_rounded():
    tasks = only(simulated(SLURM / "sacct-P.txt", SLURM / "slurm.conf", policy="fcfs"), events.TaskLaunched)
    assert [(task.cpus, task.duration) for task in tasks if task.job == "48"] == [(2, 31), (2, 10)]
    assert [sum(task.gpu_shares) for task in tasks if task.job == "13"] == [2, 1]


def test_a_record_that_counts_from_the_resize_is_added(write):
    rows = (
        "1|RESIZING|8|2025-03-04T08:00:00|2025-03-04T08:00:00|2025-03-04T08:01:40|00:01:40\n"
        "1|COMPLETED|2|2025-03-04T08:01:40|2025-03-04T08:01:40|2025-03-04T08:05:00|00:03:20\n"
    )
    (job,) = load_workload(write("log", DATED + rows)).jobs
    assert (job.duration_us, job.cpus) == (300_000_000, 4000)  # (8 x 100 + 2 x 200) / 300


def test_memory_is_what_the_job_held():
    jobs = by_name(REPORTED / "sacct-real-shapes.txt")
    assert [jobs[name].mem / 1000 for name in "456"] == [4000, 16_000, 64_000]


@pytest.mark.parametrize("policy", ["easy", "fcfs+best-fit", "greedy", "first-fit", "bin-pack", "max-min"])
def test_a_job_of_8_and_32_cpus_fits_its_cluster(write, policy):
    cluster = write("s.conf", "NodeName=a CPUs=8 RealMemory=16000\nNodeName=b CPUs=32 RealMemory=64000")
    run = mesowatt.simulate(REPORTED / "sacct-real-shapes.txt", cluster, policy=policy)
    run.check()
    tasks = run.table("tasks")
    assert sorted((t["host"], t["cpus"], t["mem"]) for t in tasks if t["job"] == "1") == [
        ("a", 8, 1000),
        ("b", 32, 1000),
    ]
    assert len({task["start"] for task in tasks if task["job"].startswith("8+")}) == 1
    assert run.summary["jobs"]["finished"] == 9


def test_a_clipped_partition_that_may_be_two_is_refused(write, refusal):
    cluster = write(
        "s.conf", "NodeName=a\nPartitionName=interactive Nodes=a\nPartitionName=interactive-long Nodes=a"
    )
    message = refusal(experiment_of, SLURM / "sacct-fixed-no-nodes.txt", cluster)
    assert "'interacti+' may be interactive or interactive-long" in message


def test_newer_json_wraps_its_numbers(write):
    def number(value):
        return {"set": value is not None, "infinite": False, "number": value or 0}

    job = {
        "job_id": 9,
        "array": {"job_id": 7, "task_id": number(0)},
        "het": {"job_id": 0, "job_offset": number(None)},
        "state": {"current": ["CANCELLED"]},
        "time": {
            "submission": 1_741_939_200,
            "start": 1_741_939_230,
            "end": 1_741_939_290,
            "elapsed": 60,
            "limit": number(5),
        },
        "tres": {"allocated": [{"type": "cpu", "count": 4}, {"type": "gres", "name": "gpu", "count": 1}]},
    }
    pending = job | {"array": {}, "time": job["time"] | {"start": 2**32 - 2, "elapsed": 0}, "tres": {}}
    workload = load_workload(write("log.json", json.dumps({"jobs": [job, pending]})))
    assert [(j.name, j.cpus, j.gpus, j.estimate_us) for j in workload.jobs] == [("7_0", 4000, 1, 300_000_000)]
    assert workload.skipped[0].reason == "cancelled before it started"


def test_a_log_across_a_clock_change_needs_its_zone_and_then_is_right(write, refusal):
    rows = (
        "1|COMPLETED|1|2024-10-27T01:50:00|2024-10-27T02:30:00|2024-10-27T02:10:00|00:40:00\n"
        "2|COMPLETED|1|2024-10-27T02:50:00|2024-10-27T02:05:00|2024-10-27T03:05:00|01:00:00\n"
        "3|COMPLETED|1|2024-10-27T01:00:00|2024-10-27T04:00:00|2024-10-27T04:10:00|00:10:00\n"
    )
    path = write("log", DATED + rows)
    assert "--timezone" in refusal(load_workload, path)
    jobs = load_workload(path, None, "Europe/Berlin").jobs
    minutes = [(job.submit_us / 6e7, job.recorded_wait_us / 6e7, job.duration_us / 6e7) for job in jobs]
    assert minutes == [(50, 40, 40), (110, 15, 60), (0, 240, 10)]


def swf(*rows):
    """From each job's id, submit time, run time and status."""
    line = "{} {} 0 {} 2 -1 -1 2 -1 -1 {} 1 1 1 1 1 -1 -1\n"
    return "; MaxProcs: 8\n" + "".join(line.format(*row) for row in rows)


def test_swf_parts_with_no_line_for_the_whole_add_up(write):
    trace = simulated(write("log", swf((1, 0, 60, 2), (2, 5, 7, 1), (1, -1, 40, 4))))
    assert {name: span[1:] for name, span in spans(trace).items()} == {"1": (0, 100), "2": (5, 12)}


def test_swf_memory_in_bytes_is_refused_where_memory_counts(refusal):
    agents = [{"name": "n", "cpus": 64, "mem": "256GiB"}]
    assert "--set '*.mem=0'" in refusal(experiment_of, REPORTED / "swf-large-request.swf", agents)


@pytest.mark.parametrize(
    ("options", "lines"),
    [
        ({}, (2, 4, 6, 8)),
        ({"jobs": "1:2"}, (2, 4)),
        ({"jobs": "2:"}, (6, 8)),
        ({"jobs": "2:2"}, ()),
        ({"window": "15:35"}, (4, 6)),
        ({"window": "15:35", "jobs": ":1"}, (4, 6)),
    ],
)
def test_only_jobs_skipped_inside_the_range_count(write, options, lines):
    rows = (
        (1, 0, 0, 5),
        (2, 10, 9, 1),
        (3, 20, 0, 5),
        (4, 20, 9, 1),
        (5, 20, 0, 5),
        (6, 40, 9, 1),
        (7, 50, 0, 5),
    )
    skipped = only(simulated(write("log", swf(*rows)), **options), events.JobsSkipped)
    assert [(line.count, line.first_lines) for line in skipped] == [(len(lines), lines)] * bool(lines)


HOUR = "4|2025-01-06T08:00:00|2025-01-06T08:00:00|2025-01-06T09:00:00|01:00:00"


@pytest.mark.parametrize("file", ["sacct-P-D.txt", "sacct.json.gz"])
def test_a_job_that_its_limit_ended_is_marked(file):
    assert [name for name, job in by_name(SLURM / file).items() if job.timed_out] == ["4"]


@pytest.mark.parametrize(
    "lines",
    [
        ["sbatch --wrap=ls | wc|bob|main|/home/bob"],
        ["sbatch a.sh|bob|main|/home/a|b", "sbatch a.sh|bob|main|/home/bob"],
    ],
)
def test_bars_beside_a_second_free_column_keep_the_job_and_its_partition(write, lines):
    text = DATED.replace("\n", "|SubmitLine|User|Partition|WorkDir\n")
    text += "".join(f"{n}|COMPLETED|{HOUR}|{line}\n" for n, line in enumerate(lines, 1))
    assert [job.partitions for job in load_workload(write("log", text)).jobs] == [("main",)] * len(lines)


def test_the_nodes_tell_whether_a_job_ran_where_tres_are_not_kept(write):
    text = DATED.replace("\n", "|NodeList|AllocTRES\n") + f"1|CANCELLED|{HOUR}|None assigned|\n"
    text += f"2|FAILED|{HOUR.replace('T09', 'T08').replace('|01:', '|00:')}|n1|\n3|CANCELLED|{HOUR}|n1|\n"
    assert list(by_name(write("log", text))) == ["2", "3"]


def test_an_hour_of_suspension_is_no_change_of_clocks(write):
    text = DATED + f"1|COMPLETED|{HOUR.replace('T09', 'T10')}\n"
    assert by_name(write("log", text))["1"].duration_us == 3600 * 10**6
