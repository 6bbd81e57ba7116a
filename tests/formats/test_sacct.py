import re
from pathlib import Path

import pytest

from mesowatt.formats import load_workload
from mesowatt.formats.describe import describe
from mesowatt_core.jobs import JobSpec, Part, Skipped

TIMES = "2025-03-04T08:12:05|2025-03-04T08:12:25|2025-03-04T08:22:25|00:10:00"
HEADERLESS = (
    "COMPLETED|{id}|4|1Gc|1|{constraints}|2025-03-04T08:00:00|2025-03-04T08:01:00|2025-03-04T08:02:00|00:10:00|"
    "00:00:00|2025-03-04T08:12:00|0:0|0:0|1|4||||||00:40:00|00:00:00|00:00:00|00:00:00"
)


@pytest.fixture
def read(write):
    """Reads rows that follow the given columns with a submit time, a start and 600 s."""

    def read_rows(columns, *rows):
        lines = [f"{columns}|Submit|Start|End|Elapsed", *(f"{row}|{TIMES}" for row in rows)]
        return load_workload(write("sacct.txt", "\n".join(lines)))

    return read_rows


def test_a_job_is_divided_over_its_nodes(read):
    workload = read(
        "JobID|Partition|Timelimit|AllocTRES", "7|gpu|1-00:00:00|cpu=64,gres/gpu=8,mem=128G,node=2"
    )
    assert workload.epoch_s == 1_741_075_200  # 08:00 that day
    assert workload.jobs == (
        JobSpec(
            name="7", kind="gpu", partitions=("gpu",), units=2, one_unit_per_host=True, cpus=32_000,
            mem=65_536_000, gpus=4, submit_us=725_000_000, duration_us=600_000_000,
            estimate_us=86_400_000_000, recorded_wait_us=20_000_000,
        ),
    )  # fmt: skip


def test_totals_that_do_not_divide_are_still_reported_exactly(read):
    workload = read("JobID|AllocTRES", "1|cpu=10,gres/gpu=4,node=3", "2|cpu=7001,node=3000")
    assert [(job.units, job.cpus, job.gpus, job.parts) for job in workload.jobs] == [
        (1, 3333, 2, (Part(2, 3333, 0, 1),)),
        (3000, 2333, 0, ()),
    ]
    facts = describe(Path("sacct.txt"))
    assert (facts["cpu_seconds"], facts["gpu_seconds"]) == (7011 * 600, 4 * 600)


@pytest.mark.parametrize(
    ("tres", "gpus"),
    [
        ("gres/gpu:a=2,gres/gpu=2", 2),
        ("gres/gpu:a=2,gres/gpu:b=1", 3),
        ("gres/gpumem=40G,gres/gpuutil=90", 0),
    ],
)
def test_gpus_are_counted_once(read, tres, gpus):
    assert read("JobID|AllocTRES", f"1|billing=9,cpu=1,{tres}").jobs[0].gpus == gpus


@pytest.mark.parametrize(("mem", "mib"), [("1Gc", 4096), ("3Gn", 3072), ("3G", 1536), ("100", 50), ("0n", 0)])
def test_memory_for_each_node_follows_the_suffix(read, mem, mib):
    assert read("JobID|NCPUS|NNodes|ReqMem", f"1|8|2|{mem}").jobs[0].mem == mib * 1000


def test_an_estimate_is_never_below_the_run_time(read):
    jobs = read("JobID|NCPUS|Timelimit", "1|1|00:09:00", "2|1|UNLIMITED").jobs
    assert [job.estimate_us for job in jobs] == [600_000_000, None]


def test_dropped_jobs_are_counted_by_reason_and_steps_are_not(read):
    rows = [
        "1|2|RUNNING",
        "1.0|2|CANCELLED",
        "2_1|1|CANCELLED by 5",
        "3.batch|1|FAILED",
        "4|3|RUNNING",
        "5|1|ODD",
    ]
    workload = read("JobID|NCPUS|State", *rows)
    assert [job.name for job in workload.jobs] == ["2_1"]
    assert workload.skipped == (
        Skipped(reason="state RUNNING", count=2, cpu_seconds=3000, first_lines=(2, 6)),
        Skipped(reason="unreadable line", count=1, cpu_seconds=600, first_lines=(7,)),
    )
    assert workload.notes == ("sacct.txt: line 7 is dropped: State: 'ODD' is not a known state",)


def test_a_reused_id_gets_a_name_of_its_own(read):
    assert [job.name for job in read("JobID|NCPUS|State", "1|1|FAILED", "1|2|FAILED", "1|3|FAILED").jobs] == [
        "1",
        "1#2",
        "1#3",
    ]


def test_a_job_in_two_exports_that_overlap_counts_once(read):
    workload = read("JobID|NCPUS", "1|1", "2|1", "1|1")
    assert [job.name for job in workload.jobs] == ["1", "2"]
    assert workload.skipped == (Skipped(reason="listed twice", count=1, cpu_seconds=600, first_lines=(4,)),)


def test_bars_may_stand_in_two_columns_of_free_text(read):
    jobs = read("JobID|JobName|NCPUS|Constraints|State", "1|a|b|4|x|y|FAILED", "2|a|8|x|y|z|FAILED").jobs
    assert [job.cpus for job in jobs] == [4000, 8000]


def test_a_bar_that_could_shift_a_number_drops_the_job(read):
    workload = read("JobID|JobName|NCPUS|Constraints", "1|a|7|4|x", "2|a|8|x")
    assert ([job.name for job in workload.jobs], workload.skipped[0].first_lines) == (["2"], (2,))


def test_free_text_may_hold_lines_bars_and_other_formats_words(read):
    jobs = read("JobID|SubmitLine|NCPUS", "1|a | b\n\n# c\nNodeName=x num_cores num_hosts|4", "2|d|8").jobs
    assert [job.cpus for job in jobs] == [4000, 8000]


def test_free_text_in_the_last_column_may_span_lines(write):
    text = f"JobID|NCPUS|Submit|Start|End|Elapsed|SubmitLine\n1|4|{TIMES}|a\nb | c\n42\n2|8|{TIMES}|d\n"
    workload = load_workload(write("sacct.txt", text))
    assert ([job.cpus for job in workload.jobs], workload.skipped) == ([4000, 8000], ())


def test_a_truncated_line_does_not_swallow_the_next(write):
    text = f"JobID|JobName|NCPUS|Submit|Start|End|Elapsed\n1|a\n2|b|8|{TIMES}\n"
    workload = load_workload(write("sacct.txt", text))
    assert ([job.name for job in workload.jobs], workload.skipped[0].first_lines) == (["2"], (2,))


@pytest.mark.parametrize(
    ("separator", "end"), [("|", "|"), ("^|^", ""), ("@", ""), (";", ""), (",", ""), ("\t", "")]
)
def test_any_delimiter_is_read_below_the_pasted_command(write, separator, end):
    lines = ["JobID|AllocTRES|Submit|Start|End|Elapsed", f"1|cpu=4,node=1|{TIMES}"]
    text = "".join(line.replace("|", separator) + end + "\n" for line in lines)
    (job,) = load_workload(
        write("sacct.txt", f"$ sacct -o User,JobID,AllocTRES,Submit,Start,End,Elapsed\n{text}")
    ).jobs
    assert (job.cpus, job.duration_us) == (4000, 600_000_000)


@pytest.mark.parametrize("partition", ["", "|main"])
def test_the_headerless_layout_arrives_when_eligible_despite_a_bar(write, partition):
    text = "Jobs of March" + "|" * 24 + "\n" + HEADERLESS.format(id="846_0", constraints="a|b") + partition
    workload = load_workload(write("sacct.txt", text))
    (job,) = workload.jobs
    assert (job.name, job.mem, job.submit_us, job.recorded_wait_us) == (
        "846_0",
        4_096_000,
        60_000_000,
        60_000_000,
    )
    assert (job.partitions, workload.skipped) == (("main",) if partition else (), ())


def test_fixed_width_ids_that_are_clipped_before_the_dot(write):
    def line(job, name, partition):
        return b"%-12s %10s %10s %5s 2025-03-04T08:12:05   00:10:00 FAILED \n" % (
            job,
            name.encode(),
            partition,
            b"2K",
        )

    text = (
        b"JobID           JobName  Partition NCPUS              Submit    Elapsed  State \n"
        b"------------ ---------- ---------- ----- ------------------- ---------- ------ \n"
        + line(b"12345678_10", "größe", b"main")
        + line(b"12345678_10+", "python", b"")
        + line(b"12345678_20+", "run", b"main")
        + line(b"12345678_20+", "batch", b"")
    )
    workload = load_workload(write("sacct.txt", text))
    assert [(job.name, job.cpus) for job in workload.jobs] == [
        ("12345678_10", 2_048_000),
        ("12345678_20+", 2_048_000),
    ]
    assert workload.skipped == ()


def test_a_log_with_no_usable_job_says_why(write, refusal):
    path = write("sacct.txt", "JobID|State|NCPUS|Submit|Elapsed\n1|FAILED|4|Ystday 12:00|00:10:00")
    assert refusal(load_workload, path) == (
        "sacct.txt: no jobs: all 1 are dropped, the first at line 2: "
        "Submit: 'Ystday 12:00' is not a date such as 2025-03-04T08:00:00"
    )


def test_a_command_may_have_both_bars_and_line_breaks(read):
    workload = read("JobID|NCPUS|SubmitLine", "1|2|a | b | c | d | e\nf | g\nh", "2|4|run")
    assert [(job.name, job.cpus) for job in workload.jobs] == [("1", 2000), ("2", 4000)]
    assert not workload.skipped


@pytest.mark.parametrize("day", ["45720", "45720.33", "45720,33"])
@pytest.mark.parametrize(
    "text",
    [
        "JobID|State|NCPUS|Submit|Elapsed\n1|FAILED|1|2025-03-04T08:00:00|00:10:00",
        HEADERLESS.format(id=1, constraints=""),
    ],
    ids=["header", "headerless"],
)
def test_dates_saved_as_day_numbers_are_refused(write, refusal, text, day):
    message = refusal(load_workload, write("sacct.txt", re.sub(r"2025[-\dT:]+", day, text)))
    assert f"Submit: '{day}' may mean seconds or a spreadsheet's day number" in message


def test_an_elapsed_time_saved_as_a_share_of_a_day_is_refused(write, refusal):
    path = write("sacct.txt", "JobID|State|NCPUS|Submit|Elapsed\n1|FAILED|1|2025-03-04T08:00:00|0.25")
    assert "line 2: Elapsed: '0.25' may mean seconds or a spreadsheet's share" in refusal(load_workload, path)


@pytest.mark.parametrize("qos", ['"high\n"', '"hi\ngh"', '"high"'])
@pytest.mark.parametrize("columns", ["QOS|NCPUS", "NCPUS|QOS", "JobName|QOS|NCPUS", "JobName|NCPUS|QOS"])
def test_a_quoted_cell_between_bars_reads_as_between_commas(write, columns, qos):
    rows = [
        f"{number}|{TIMES}|{columns}".replace("NCPUS", "2").replace("JobName", "x").replace("QOS", name)
        for number, name in enumerate(("low", qos, "low"), 1)
    ]
    text = "\n".join([f"JobID|Submit|Start|End|Elapsed|{columns}", *rows])
    jobs = load_workload(write("sacct.txt", text)).jobs
    assert [job.qos for job in jobs] == ["low", qos.strip('"\n'), "low"]
    assert jobs == load_workload(write("sacct.csv", text.replace("|", ","))).jobs


def test_a_quote_after_a_bar_in_a_command_is_no_quoted_cell(read):
    jobs = read("JobID|SubmitLine|QOS|NCPUS", '1|ls|"a\nb"|low|2', "2|ls|high|2").jobs
    assert [(job.name, job.qos) for job in jobs] == [("1", "low"), ("2", "high")]
