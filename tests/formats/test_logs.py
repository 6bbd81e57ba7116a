"""SWF, Batsim, the job CSV, Alibaba's lists and moldable instances."""

import bz2
import json

import pytest

from mesowatt.experiment.prepare import prepare
from mesowatt.formats import load_cluster, load_workload
from mesowatt.options import Options
from mesowatt_core.jobs import JobSpec, Shape, Skipped

SWF = """\
; MaxNodes: 3 (one is larger)
; MaxProcs: 10
; UnixStartTime: 843480031
1 100  5  60  6 1.5 512  4  30 2048 1 1 1 -1 -1 -1 -1 -1
2 110 -1  60  2  -1 512 -1 900   -1 1 1 1 -1 -1 -1 -1 -1
3 120  0   0  2  -1  -1  2  10   -1 5 1 1 -1 -1 -1 -1 -1
4 130  0  10 11  -1  -1 11  10   -1 1 1 1 -1 -1 -1 -1 -1
5 140  0  10 -1  -1  -1 -1  10   -1 1 1 1 -1 -1 -1 -1 -1
6 150  0 nan  1  -1  -1  1  10   -1 1 1 1 -1 -1 -1 -1 -1
7 160  0
"""
PODS = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,creation_time,deletion_time,scheduled_time\n"
JOBS = (
    "job_id,num_cores,max_mem_gb,num_hosts,submit_time,start_time,finish_time,ineligible_pend_time,run_time\n"
)


def test_swf_takes_requested_width_and_an_estimate_no_shorter_than_the_run(write):
    workload = load_workload(write("log", SWF))
    shared = {"kind": "2-8 cpus", "cpus": 1000, "duration_us": 60_000_000}
    shared |= {"user": "1", "account": "1"}
    assert workload.jobs == (
        JobSpec(
            name="1",
            units=4,
            mem=2000,
            submit_us=10**8,
            estimate_us=60_000_000,
            recorded_wait_us=5_000_000,
            **shared,
        ),
        JobSpec(name="2", units=2, mem=500, submit_us=110_000_000, estimate_us=900_000_000, **shared),
    )
    assert (workload.format, workload.epoch_s) == ("swf", 843_480_031)


def test_swf_counts_what_it_drops(write):
    assert load_workload(write("log", SWF)).skipped == (
        Skipped(reason="no run time", count=1, first_lines=(6,)),
        Skipped(reason="wider than the machine", count=1, cpu_seconds=110, first_lines=(7,)),
        Skipped(reason="no processors", count=1, first_lines=(8,)),
        Skipped(reason="unreadable line", count=2, first_lines=(9, 10)),
    )


@pytest.mark.parametrize(
    ("left_out", "cpus"), [("nothing", [4000, 3000, 3000]), ("MaxNodes", [10_000]), ("MaxProcs", [1000] * 3)]
)
def test_the_swf_header_describes_the_machine(write, left_out, cpus):
    workload = load_workload(write("log", SWF.replace(left_out, "Note")))
    assert [agent.cpus for agent in workload.cluster.agents] == cpus


def test_swf_without_a_header_has_no_machine(write):
    assert load_workload(write("log", SWF.split("\n", 3)[3])).cluster is None


def batsim(write, profiles, **job):
    jobs = [{"id": "w!1", "subtime": 0.5, "res": 2, "profile": "p"} | job]
    return write("b.json", json.dumps({"nb_res": 2, "jobs": jobs, "profiles": profiles}))


def test_a_batsim_sequence_repeats_its_parts(write):
    profiles = {
        "p": {"type": "composed", "repeat": 3, "seq": ["d", "d"]},
        "d": {"type": "delay", "delay": 0.1},
    }
    assert load_workload(batsim(write, profiles, walltime=-1)).jobs == (
        JobSpec(name="w!1", kind="p", units=2, cpus=1000, submit_us=500_000, duration_us=600_000),
    )


def test_a_batsim_job_ends_at_its_walltime(write):
    workload = load_workload(batsim(write, {"p": {"type": "delay", "delay": 50}}, walltime=20))
    assert (workload.jobs[0].duration_us, len(workload.notes)) == (20_000_000, 1)


@pytest.mark.parametrize(
    ("profiles", "cause"),
    [
        ({}, "profile 'p' is not defined"),
        ({"p": {"type": "composed", "seq": ["p"]}}, "profile 'p' contains itself"),
        ({"p": {"type": "delay", "delay": -1}}, "profile 'p': delay: must not be negative, but is -1"),
        (
            {"p" * depth: {"type": "composed", "seq": ["p" * (depth + 1)]} for depth in range(1, 99)},
            "profile 'p' is nested more than 64 deep",
        ),
    ],
)
def test_a_bad_batsim_profile_is_refused(write, refusal, profiles, cause):
    assert refusal(load_workload, batsim(write, profiles)) == f"b.json: job 1: {cause}"


def test_a_csv_job_arrives_when_eligible_and_is_divided_over_its_hosts(write):
    row = "846_0,8,3,2,2022-01-01T10:59:00,2022-01-01T11:02:00,2022-01-01T11:12:00,2:00,\n"
    workload = load_workload(write("jobs.csv", JOBS + row))
    assert workload.epoch_s == 1_641_034_800  # 11:00
    assert workload.jobs == (
        JobSpec(
            name="846_0", kind="2-8 cpus", units=2, one_unit_per_host=True, cpus=4000, mem=1_536_000,
            submit_us=60_000_000, duration_us=600_000_000, recorded_wait_us=60_000_000,
        ),
    )  # fmt: skip


def test_csv_jobs_with_impossible_times_are_dropped(write):
    rows = (
        "1,1,0,1,7200,-1,7300,,\n2,1,0,1,0,7200,7300,,\n3,2,0,1,7200,7300,7250,,5\n4,x,0,1,7200,7200,7300,,\n"
    )
    workload = load_workload(write("jobs.csv", JOBS + rows))
    assert [job.duration_us for job in workload.jobs] == [100_000_000]
    assert [(skipped.reason, skipped.cpu_seconds) for skipped in workload.skipped] == [
        ("no submit time", 100), ("finishes before it starts", 10), ("unreadable line", 0)
    ]  # fmt: skip


def test_pods_run_from_scheduling_or_else_from_creation(write):
    rows = "a,6000,12288,1,460,T4|P100|T4,10,100,30\nb,500,0,0,0,,20,50,\n"
    assert load_workload(write("pods.csv", PODS + rows)).jobs == (
        JobSpec(
            name="a", kind="shared gpu", cpus=6000, mem=12_288_000, gpus=1, gpu_share=460,
            gpu_models=("T4", "P100", "T4"), submit_us=10_000_000, duration_us=70_000_000,
            recorded_wait_us=20_000_000,
        ),
        JobSpec(name="b", kind="no gpu", cpus=500, submit_us=20_000_000, duration_us=30_000_000),
    )  # fmt: skip


def test_a_five_column_pod_list_has_no_times(write):
    (pod,) = load_workload(
        write("pods.csv", "name,cpu_milli,memory_mib,num_gpu,gpu_milli\na,1,1,8,1000")
    ).jobs
    assert (pod.gpus, pod.submit_us, pod.duration_us) == (8, 0, None)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (",1,1,0,0,,1,2,1", "name: must not be empty"),
        ("b,-1,1,0,0,,1,2,1", "cpu_milli: must not be negative, but is -1.0"),
        ("b,1,1,2,500,,1,2,1", "gpu_milli: a share cannot span devices, so 2 GPUs need 1000"),
        ("b,1,1,0,0,,1,2,3", "deletion_time is before the pod started"),
    ],
)
def test_a_bad_pod_is_refused_with_its_line(write, refusal, row, cause):
    assert (
        refusal(load_workload, write("p.csv", f"{PODS}a,1,1,0,0,,1,2,1\n{row}")) == f"p.csv: line 3: {cause}"
    )


def test_alibaba_nodes_have_device_power_where_the_model_is_known(write):
    cluster = load_cluster(
        write("n.csv", "sn,cpu_milli,memory_mib,gpu,model\na,64000,1,2,P100\nb,1000,1,1,X")
    )
    assert [(agent.idle_watts, agent.watts) for agent in cluster.agents] == [(80_000, 660_000), (0, None)]
    assert cluster.notes == ("nodes with no power model, as GPU model 'X' is unknown: 1",)


def moldable(times, gpu=2.5):
    sections = {
        "meta": {"n": 1, "m": 2, "k": 3},
        "cpudata": {"nb_p": [1, 2], "t1": times},
        "gpudata": {"t1": gpu},
    }
    return json.dumps(sections).encode()


def test_a_moldable_task_has_a_shape_for_each_width_then_the_gpu(write):
    workload = load_workload(write("p.in.bz2", bz2.compress(moldable([12, 7]))))
    assert workload.jobs[0].shapes == (
        Shape(1000, 0, 12_000_000),
        Shape(2000, 0, 7_000_000),
        Shape(0, 1, 2_500_000),
    )
    assert [(agent.cpus, agent.gpus) for agent in workload.cluster.agents] == [(2000, 3)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (moldable([12]), "cpudata: t1: ragged: has 1 times, but needs one for each of 2 cores"),
        (moldable([12, -7]), "cpudata: t1: must not be negative, but is -7"),
        (moldable([12, 7], None), "gpudata: t1 is missing"),
    ],
)
def test_bad_moldable_times_are_refused(write, refusal, content, cause):
    assert refusal(load_workload, write("p.in", content)) == f"p.in: {cause}"


def test_a_pod_list_that_was_inflated_with_copies_keeps_them(write):
    workload = load_workload(write("pods.csv", PODS + "a,1,1,0,0,,1,2,1\n" * 2))
    assert [job.name for job in workload.jobs] == ["a", "a#2"]


def test_no_swf_record_is_lost_in_silence(write):
    record = "{} 0 0 10 1 {} -1 -1 -1 -1 1 1 1 1 1 1 -1 -1".format
    lines = ["; MaxProcs: 1 024", record("a1", -1), record(2, "3,5"), record(3, -1) + record(4, -1)]
    workload = load_workload(write("log.swf", "\n".join(lines)))
    assert [job.name for job in workload.jobs] == ["a1", "2"]
    assert workload.skipped == (Skipped(reason="unreadable line", count=1, first_lines=(4,)),)
    assert workload.cluster.agents[0].cpus == 1_024_000


def test_unix_times_may_have_a_fraction(write):
    (job,) = load_workload(
        write("jobs.csv", JOBS + "1,1,1,1,1650002400.0,1650002410.0,1650002420.5,,\n")
    ).jobs
    assert (job.submit_us, job.duration_us) == (0, 10_500_000)


@pytest.mark.parametrize(
    ("rows", "cell"),
    [
        (["45730,45730,45731"], "line 2: submit_time: '45730'"),
        (["45730.33,45730.34,45730.5"], "line 2: submit_time: '45730.33'"),
        (["45730,25569,45731", "45730,0,45731"], "line 2: submit_time: '45730'"),
        (["45730,45730,45731", "45730.33,7,45731"], "line 2: submit_time: '45730'"),
        (["1741939200,1741939200,1741939260", "1741939200,1741939200,45731"], "line 3: finish_time: '45731'"),
    ],
)
def test_dates_saved_as_day_numbers_are_refused(write, refusal, rows, cell):
    path = write("jobs.csv", JOBS + "".join(f"1,1,1,1,{row},,\n" for row in rows))
    assert refusal(load_workload, path).startswith(
        f"jobs.csv: {cell} may mean seconds or a spreadsheet's day"
    )


def test_a_log_that_counts_seconds_may_pass_through_the_day_numbers(write):
    workload = load_workload(write("jobs.csv", JOBS + "1,1,1,1,45730,45730,45790,,\n2,1,1,1,10,10,30,,\n"))
    assert [(job.submit_us, job.duration_us) for job in workload.jobs] == [
        (45_730_000_000, 60_000_000), (10_000_000, 20_000_000)
    ]  # fmt: skip


def test_the_note_on_unscheduled_pods_is_for_timed_replays_only(write):
    pods = write("pods.csv", PODS + "a,1000,1,1,1000,,20,50,\n")
    nodes = write("n.csv", "sn,cpu_milli,memory_mib,gpu,model\na,64000,9,2,P100")
    assert prepare(pods, nodes, Options()).notes == [
        "pods never scheduled, which run for as long as they existed: 1"
    ]
    assert prepare(pods, nodes, Options(fill=1)).notes == []


def test_a_run_time_saved_as_a_share_of_a_day_is_refused(write, refusal):
    row = "1,1,1,1,2025-03-04T08:00:00,2025-03-04T08:00:00,2025-03-04T{},,0.25\n".format
    assert load_workload(write("jobs.csv", JOBS + row("08:00:01"))).jobs[0].duration_us == 250_000
    assert refusal(load_workload, write("jobs.csv", JOBS + row("14:00:00"))).startswith(
        "jobs.csv: line 2: run_time: '0.25' may mean seconds or a spreadsheet's share of a day"
    )
