"""`mesowatt why` with each feature of a run. The times are worked by hand."""

from operator import itemgetter

import pytest

from mesowatt import Run, simulate
from mesowatt.analysis import tail
from mesowatt.analysis.why.history import History, read_history
from mesowatt.analysis.why.job import explain_job
from mesowatt.cli.times import duration
from tests.analysis.test_why import BLOCKED, FOUR, assert_reasons_cover_the_waits
from tests.framework.bench import job
from tests.power.chaos import PowerChaos
from tests.simulation.centre_chaos import CentreChaos
from tests.simulation.chaos import Chaos
from tests.simulation.digests import ELASTIC
from tests.simulation.test_progress_chaos import Watched

STRETCH = itemgetter("code", "start", "end", "detail")
A = FOUR["agents"][0]


def told(run, name):
    return [(each["code"], each["start"], each["end"], each["blockers"]) for each in run.why(name)["reasons"]]


def cluster(*agents):
    return {"agents": [A | {"name": name} | more for name, more in zip("abc", agents, strict=False)]}


def test_a_head_of_an_unrelated_partition_is_not_blamed(tmp_path):
    agents = cluster({"partitions": ["p"]}, {"partitions": ["q"]})
    jobs = [job("hog", cpu=4, partition="p"), job("head", partition="p"), job("x", partition="q", submit=10)]
    simulate(jobs, agents, policy="fcfs", out=tmp_path / "run")
    # No built-in queue leaves x waiting, so its lines are taken out: it never starts.
    lines = (tmp_path / "run/trace.jsonl").read_text().splitlines(keepends=True)
    (tmp_path / "t.jsonl").write_text(
        "".join(each for each in lines if '"job":"x"' not in each and "main.x" not in each)
    )
    assert told(Run(tmp_path / "t.jsonl"), "x") == [("policy", 10, 200, [])]


def test_a_head_of_another_partition_on_the_same_agents_is_blamed():
    jobs = [job("hog", cpu=3, partition="p"), job("head", cpu=4, partition="p"), job("x", partition="q")]
    run = simulate(jobs, cluster({"partitions": ["p", "q"]}), policy="fcfs")
    assert told(run, "x")[0] == ("priority", 0, 100, ["head"])


@pytest.mark.parametrize("scarce", [{"gpus": 1}, {"ram": 90}, {"resources": {"mic": 1}}])
def test_those_who_hold_what_is_scarce_are_blamed(scarce):
    agents = cluster({"cpus": 16, "gpus": 1, "resources": {"mic": 1}})
    run = simulate([job("busy", cpu=8), job("holder", **scarce), job("x", **scarce)], agents, policy="greedy")
    assert told(run, "x") == [("resources", 0, 100, ["holder"])]


def test_class_watts_decide_what_fits():
    jobs = [job(name, watts=10, class_to_watts={"A": 60}) for name in ("x", "y", "z")]
    options = {"watts_as_resource": True, "class_map_watts": True}
    run = simulate(jobs, cluster({"class": "A"}), policy="fcfs", **options)
    assert (told(run, "y"), told(run, "z")) == (
        [("resources", 0, 100, ["x"])],
        [("resources", 0, 200, ["x", "y"])],
    )


def test_a_group_has_room_only_if_all_its_members_have():
    jobs = [job("hog", cpu=1), job("x", cpu=2, group="g"), job("y", cpu=2, group="g")]
    run = simulate(jobs, FOUR, policy="greedy")
    assert told(run, "x") == told(run, "y") == [("resources", 0, 100, ["hog"])]


def test_unequal_parts_need_agents_of_their_own():
    jobs = [job("hog", cpu=4, host="b"), job("x", cpu=1, parts=[{"cpu": 2, "ram": 0, "gpus": 1}])]
    run = simulate(jobs, cluster({"gpus": 1}, {}), policy="fcfs")
    assert told(run, "x") == [("resources", 0, 100, ["hog"])]


def test_a_limit_is_blamed_on_all_who_used_it_up_meanwhile():
    jobs = [job("other", user="bo", duration=900)]
    jobs += [job(name, user="ann", duration=time) for name, time in (("x", 10), ("y", 50), ("z", 10))]
    assert told(simulate(jobs, FOUR, policy="easy:gate=limits:user_jobs=1"), "z") == [
        ("limit", 0, 60, ["y", "x"])
    ]


def test_a_parent_that_had_ended_is_not_blamed():
    jobs = [job("early", duration=5), job("late"), job("x", after=["early", "late"], submit=20)]
    assert told(simulate(jobs, FOUR, policy="fcfs"), "x") == [("dependency", 20, 100, ["late"])]


def test_a_victim_waits_again_for_the_job_that_stopped_it():
    jobs = [job("victim", cpu=4), job("urgent", cpu=4, priority=5, submit=30, duration=20)]
    run = simulate(jobs, FOUR, policy="easy:priority=given,preempt")
    assert (told(run, "urgent"), told(run, "victim")) == ([], [("resources", 30, 50, ["urgent"])])
    assert [each["state"] for each in run.why("victim")["attempts"]] == ["preempted", "finished"]


def test_under_conservative_a_job_that_fits_waits_for_a_reservation():
    assert told(simulate(BLOCKED, FOUR, policy="conservative"), "small")[0] == (
        "reservation",
        20,
        100,
        ["wide"],
    )


def test_a_head_that_is_not_offered_the_room_does_not_lack_it():
    run = simulate(
        [job("x", cpu=4, duration=70), job("y", cpu=4)], FOUR, policy="fcfs", allocation_interval=50
    )
    assert told(run, "y") == [("resources", 0, 70, ["x"]), ("policy", 70, 100, [])]


def test_under_slurm_a_job_that_names_no_partition_has_only_the_default(tmp_path):
    (tmp_path / "slurm.conf").write_text(
        "SelectType=select/cons_tres\nNodeName=n[1-2] CPUs=4 RealMemory=100\n"
        "PartitionName=main Nodes=n1 Default=YES\nPartitionName=spare Nodes=n2\n"
    )
    run = simulate([job("x", cpu=4), job("y", cpu=4, submit=10)], tmp_path / "slurm.conf", policy="slurm")
    assert told(run, "y")[0] == ("resources", 10, run.why("x")["end"], ["x"])


def test_a_job_for_the_cloud_waits_for_its_batch_and_its_boot():
    run = simulate([job("x")], {"elastic": ELASTIC | {"batch_interval": 30}}, policy="cheapest")
    assert told(run, "x") == [("policy", 0, 30, []), ("boot", 30, 42, [])]


def test_a_job_for_the_cloud_waits_at_the_limit_of_instances():
    elastic = ELASTIC | {"max_instances": 1, "share": False, "boot": 0, "idle_timeout": 0}
    run = simulate([job("x"), job("y")], {"elastic": elastic}, policy="cheapest")
    assert told(run, "y") == [("limit", 0, 100, [])]


def test_the_budget_gate_holds_a_job_for_the_budget():
    jobs = [job("x", watts=40), job("y", watts=40)]
    run = simulate(jobs, FOUR, policy="easy:gate=budget", capper="budget:watts=100")
    assert [each[:3] for each in told(run, "y")] == [("budget", 0, 100)]


def test_a_run_that_is_cut_short_explains_the_wait_so_far():
    answer = simulate(BLOCKED, FOUR, policy="fcfs", until=50).why("small")
    assert (answer["state"], answer["wait_s"], answer["reasons"][-1]["end"]) == ("waiting", 30, 50)


@pytest.mark.parametrize(
    ("jobs", "capper", "added"),
    [
        ([job("x", watts=100, exponent=1), job("y", watts=100, exponent=1)], None, (0, 100, 0)),
        ([job("x", watts=200, exponent=1)], None, (0, 0, 100)),
        ([job("x", watts=200, exponent=1)], "fixed:cap=0.5", (600, 0, 100)),  # 25 W of 200; at most 100
        (
            [job("x", watts=10, exponent=1, burst=0.5)],
            "fixed:cap=0.5",
            (150, 0, 0),
        ),  # half of it at a quarter
        (
            [job("x", phases=[{"duration": 50, "watts": w} for w in (10, 50)], exponent=1, duration=None)],
            "fixed:cap=0.5",
            (50, 0, 0),
        ),
    ],
)
def test_only_what_a_cap_took_is_put_down_to_caps(jobs, capper, added):
    jobs = [{key: value for key, value in each.items() if value is not None} for each in jobs]
    slowed = simulate(jobs, FOUR, policy="fcfs", capper=capper).why("x")["slowed"]
    assert (slowed["caps_s"], slowed["neighbours_s"], slowed["other_s"]) == pytest.approx(added, abs=1e-3)


def test_variation_is_no_slowing():
    slowed = simulate([job("x")], FOUR, variation=0.3).why("x")["slowed"]
    assert slowed["run_time_s"] == slowed["full_speed_s"] != 100


def test_one_job_needs_only_the_lines_up_to_its_end_and_a_growing_trace_only_its_new_ones(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(tail, "BLOCK", 700)
    run = simulate([job("x", cpu=3, inst=20)], FOUR, policy="fcfs", out=tmp_path / "run")
    text, growing = (tmp_path / "run/trace.jsonl").read_bytes(), tmp_path / "growing.jsonl"
    early = read_history(tmp_path / "run/trace.jsonl", "x-18")
    assert (early.now < 500, explain_job(early, "x-18")) == (True, run.why("x-18"))
    growing.write_bytes(text[: len(text) // 2])
    history = History(growing).read()
    assert explain_job(history, "x-1")["state"] == "waiting"
    with growing.open("r+b") as file:
        file.write(b"?" * 500 + text[500:])
    assert explain_job(history.read(), "x-1") == run.why("x-1")


@pytest.mark.system
@pytest.mark.parametrize("kind", [Chaos, CentreChaos, PowerChaos, Watched])
@pytest.mark.parametrize("seed", range(5))
def test_reasons_cover_every_wait_while_every_part_crashes(kind, seed, tmp_path):
    (trace := tmp_path / "trace.jsonl").write_bytes(b"\n".join(kind(seed).run().lines) + b"\n")
    assert_reasons_cover_the_waits(run := Run(trace))
    stretches = run.table("wait_reasons")
    for row in run.table("jobs"):
        answer = run.why(f"{row['framework']}/{row['job']}")
        own = [
            each for each in stretches if (each["framework"], each["job"]) == (row["framework"], row["job"])
        ]
        assert [*map(STRETCH, answer["reasons"])] == [*map(STRETCH, own)]
        assert answer["wait_s"] == pytest.approx(row["wait"], abs=1e-5)
        assert all(answer[key] == row[key] for key in ("state", "reason", "ready", "start", "end"))


def test_a_dated_run_is_told_in_dates_of_its_zone(mesowatt, tmp_path):
    # 1,000,000,000 s after 1970 is 01:46:40 UTC on 9 September 2001.
    row = "{} {} 0 7200 4 -1 -1 4 7200 -1 1 1 1 -1 -1 -1 -1 -1\n"
    (tmp_path / "log.swf").write_text("; UnixStartTime: 1000000000\n" + row.format(1, 0) + row.format(2, 60))
    simulate(tmp_path / "log.swf", FOUR, policy="fcfs", timezone="Europe/Berlin", out=tmp_path / "run")
    assert (
        "2 arrived at 2001-09-09 03:47:40 Europe/Berlin and waited 1 h 59 min;"
        in mesowatt("why", "run", "2").stdout
    )


def test_durations():
    assert [*map(duration, (0, 0.0002, 30.702, 3599.7, -90061))] == [
        "0 s",
        "0.0002 s",
        "30.702 s",
        "1 h",
        "-1 d 1 h 1 min",
    ]


def test_carbon_shift_tells_a_chosen_delay_from_a_full_cluster(tmp_path):
    carbon = tmp_path / "carbon.csv"
    carbon.write_text("time,g/kWh\n0,400\n200,100\n300,400\n900,400\n")
    jobs = [
        job("hog", cpu=4, duration=150),
        job("next", cpu=4, duration=30, submit=1),
        job("shifted", cpu=4, duration=100, submit=2, deadline=800),
    ]
    run = simulate(jobs, cluster({"watts": 100}), policy="carbon-shift", carbon=carbon)
    assert told(run, "next") == [("resources", 1, 150, ["hog"])]
    assert told(run, "shifted")[-1] == ("policy", 2, 200, [])
    assert run.why("shifted")["reasons"][-1]["detail"] == "it waits for cleaner power"


def test_carbon_shift_names_the_job_that_room_is_kept_for(tmp_path):
    carbon = tmp_path / "carbon.csv"
    carbon.write_text("time,g/kWh\n0,400\n100,100\n200,400\n900,400\n")
    jobs = [job("hog", cpu=2), job("due", cpu=4, deadline=200), job("long", cpu=2, duration=150, submit=1)]
    run = simulate(jobs, cluster({"watts": 100}), policy="carbon-shift", carbon=carbon)
    assert told(run, "long") == [("reservation", 1, 100, ["due"]), ("resources", 100, 200, ["due"])]
