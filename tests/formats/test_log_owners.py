"""What logs say of owners, attempts and preceding jobs."""

from pathlib import Path

import pytest

import mesowatt
from mesowatt.formats import load_workload, parse_cluster
from mesowatt.formats.reshape import reshape
from mesowatt.options import Options

DATA = Path(__file__).parent / "data"
DAY = "2025-01-06T09:"


def by_name(path):
    return {job.name: job for job in load_workload(path).jobs}


def swf(*rows):
    """Each is a number, submit time, wait, run time, preceding job and think time."""
    lines = ("{} {} {} {} 1 -1 -1 1 -1 -1 1 7 08 -1 2.0 1 {} {}\n".format(*row) for row in rows)
    return "; MaxProcs: 4\n" + "".join(lines)


@pytest.mark.parametrize(("file", "makespan_s"), [("swf-chain.swf", 900), ("swf-think-time.swf", 250)])
def test_a_job_follows_its_preceding_job(file, makespan_s):
    assert mesowatt.simulate(DATA / "reported" / file, policy="fcfs").summary["makespan_s"] == makespan_s


def test_swf_owners_and_a_wait_that_counts_from_the_release(write):
    child = by_name(write("a.swf", swf((1, 0, 5, 10, -1, -1), (2, 0, 30, 10, 1, 4))))["2"]
    assert (child.user, child.account, child.qos, child.after) == ("7", "8", "2", {"1": "any"})
    assert child.recorded_wait_us == (30 - 5 - 10 - 4) * 10**6


def test_a_preceding_job_that_is_dropped_or_absent_loses_no_child(write):
    rows = [(1, 3, 0, 10, 0, 0), (2, 3, 0, -1, 1, 4), (3, 5, 0, 10, 2, 6), (4, 5, 0, 10, 99, 6)]
    rows += [(1, 7, 0, 10, -1, -1), (5, -1, -1, 10, 1, -1)]
    workload = load_workload(write("a.swf", swf(*rows)))
    assert [(job.name, job.submit_us / 1e6, [*job.after], job.think_us / 1e6) for job in workload.jobs] == [
        ("1", 3, [], 0),
        ("3", 5, ["1"], 10),
        ("4", 5, [], 0),
        ("1#2", 7, [], 0),
        ("5", 7, ["1#2"], 0),
    ]
    assert workload.notes[-1].endswith("not in the file, which wait for none: 1")


def test_swf_cycles_are_refused(write, refusal):
    message = refusal(load_workload, write("a.swf", swf((1, 0, 0, 9, 2, 0), (2, 0, 0, 9, 1, 0))))
    assert message == "a.swf: the dependencies form a cycle: '1' after '2' after '1'"


def test_sacct_gives_the_same_owners_as_text_and_as_json():
    text, json = (by_name(DATA / "slurm" / file) for file in ("sacct-P-ALL.txt", "sacct.json.gz"))
    first = text["1"]
    assert (first.user, first.account, first.qos, first.priority) == ("slurm", "physics", "normal", 1000)
    assert first.labels == {"name": "job.sh", "cluster": "ref", "group": "slurm"}
    assert json["1"] == first
    for name, job in text.items():
        assert (json[name].user, json[name].account, json[name].qos) == (job.user, job.account, job.qos)


def sacct(titles, *cells):
    times = f"COMPLETED|1|{DAY}00:00|{DAY}00:30|{DAY}01:00|{DAY}02:00"
    rows = (f"{number}|{times}|{each}\n" for number, each in enumerate(cells, 1))
    return f"JobID|State|NCPUS|Submit|Eligible|Start|End|{titles}\n" + "".join(rows)


@pytest.mark.parametrize(
    ("command", "labels", "deadline_s"),
    [
        ("sbatch -N2 -t 5 --nice=300 --no-requeue a.sh", {"nice": "300", "requeue": "no"}, None),
        ("sbatch --nice a.sh --no-requeue --deadline=now+5", {"nice": "100"}, None),
        (f"sbatch --deadline {DAY}30:00 a.sh", {}, 1800),
        ("sbatch --deadline=now+2hours --wrap='a --nice=3'", {}, 7200),
        ("sbatch --deadline=teatime --nice=x a.sh", {}, None),
    ],
)
def test_the_submit_line_gives_what_has_no_column(write, command, labels, deadline_s):
    (job,) = load_workload(write("log", sacct("SubmitLine", command))).jobs
    assert job.labels == {"held": "30"} | labels
    assert job.deadline_us == (deadline_s and deadline_s * 10**6)


def test_a_bar_in_free_text_does_not_shift_the_owner(write):
    log = sacct("JobName|User|Account|Comment", "a|ann|lab|x", "a|b|ann|lab|x", "a|ann|lab|x|y")
    jobs = load_workload(write("log", log)).jobs
    assert [(job.labels["name"], job.user, job.account) for job in jobs] == [
        (name, "ann", "lab") for name in ("a", "a|b", "a")
    ]


ATTEMPTS = f"""JobID|State|NCPUS|Submit|Eligible|Start|End
4|PREEMPTED|1|{DAY}00:00|{DAY}00:10|{DAY}00:15|{DAY}00:35
5|PREEMPTED|1|{DAY}00:20|{DAY}00:20|{DAY}00:20|{DAY}00:35
4|PREEMPTED|1|{DAY}00:36|{DAY}02:37|{DAY}02:40|{DAY}02:50
4|COMPLETED|1|{DAY}02:51|{DAY}04:52|{DAY}05:00|{DAY}06:00
6|PENDING|1|{DAY}07:00|{DAY}07:00|Unknown|Unknown
"""


@pytest.mark.parametrize(
    ("join", "expected"),
    [
        (False, {"4#1": (10, 5, 20), "5": (20, 0, 15), "4#2": (157, 3, 10), "4": (292, 8, 60)}),
        (True, {"5": (20, 0, 15), "4": (10, 300 - 10 - 20 - 10, 60)}),
    ],
)
def test_attempts_are_jobs_unless_they_are_joined(write, join, expected):
    cluster = parse_cluster({"agents": [{"name": "n", "cpus": 4, "mem": 1}]})
    workload = load_workload(write("log", ATTEMPTS))
    jobs = reshape(workload, cluster, Options(join_attempts=join, window="0:")).jobs
    times = {job.name: (job.submit_us, job.recorded_wait_us, job.duration_us) for job in jobs}
    assert {name: tuple(us / 1e6 for us in each) for name, each in times.items()} == expected
    assert [job.name for job in jobs if job.labels.get("requeue") == "no"] == ["5"]


def test_the_job_csv_and_pod_lists_give_what_they_have(write):
    titles = "job_id,num_cores,max_mem_gb,num_hosts,submit_time,start_time,finish_time,queue,project\n"
    rows = "".join(f"{name},1,1,1,{DAY}00:00,{DAY}00:00,{DAY}01:00,q,{name}\n" for name in ("chip", "None"))
    jobs = load_workload(write("jobs.csv", titles + rows)).jobs
    assert [(job.account, job.qos) for job in jobs] == [("chip", "q"), ("", "q")]
    pods = write("pods.csv", "name,cpu_milli,memory_mib,num_gpu,gpu_milli,qos\np,1,1,0,0,LS\n")
    assert by_name(pods)["p"].qos == "LS"
