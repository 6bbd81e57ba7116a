import json
import tomllib

import pytest

from mesowatt import simulate
from mesowatt.calibration.from_runs import calibrate_runs
from mesowatt.formats import load_cluster, load_workload, parse_cluster, parse_workload
from mesowatt_core.errors import InputError
from tests.analysis.traces import TraceWriter, columns
from tests.calibration.noisy import DISGUISE, noisy_runs, recovery_errors, write_trace

NODE = {"name": "n", "cpus": 4, "mem": 1000, "idle_watts": 50, "watts": 100}
JOB = {"name": "j", "cpu": 2, "ram": 1, "duration": 100, "watts": 80, "submit": 10}
REAL = {"executor": "process"}


def disguised(line):
    return line | DISGUISE.get(line["event"], {})


def unknowns(result):
    return {(each["constant"], subject) for each in result.undetermined() for subject in each["of"]}


def real_run(folder, spans, readings=(), **agent):
    """Tasks of the kind "j" on an agent of two CPUs, from (start, end); readings from (time, watts)."""
    trace = TraceWriter(folder, mode="live")
    trace.agent("n", cpus=2, **REAL | agent)
    trace.submit("j", count=len(spans), numbered=True, cmd="work", duration=60)
    for number, (start, end, *state) in enumerate(spans, 1):
        trace.task(f"j-{number}", "n", start, end, *state, kind="j")
    if readings:
        trace.power("n", *readings)
    trace.run()
    return calibrate_runs([folder])


def test_known_constants_are_recovered_through_noise_whatever_the_trace_declares(tmp_path):
    errors = recovery_errors(noisy_runs(tmp_path, seed=1))

    assert len(errors) == 14
    assert {name: error for name, error in errors.items() if abs(error) > 0.05} == {}


def test_contention_comes_from_tasks_alone_and_side_by_side(tmp_path):
    # Beside a task that holds half the CPUs, 10 s become 13: 1 + 0.6 x 0.5.
    result = real_run(tmp_path, [(0, 10), (20, 33), (20, 33)])

    assert columns(result.jobs, "tasks", "duration", "contention", "exponent") == [(3, 10, 0.6, None)]
    assert unknowns(result) == {("idle_watts", "n"), ("watts", "j"), ("exponent", "j")}


def test_tasks_that_always_had_neighbours_show_no_contention(tmp_path):
    spans = [(20 * pair, 20 * pair + seconds) for pair in range(200) for seconds in (12, 14)]
    result = real_run(tmp_path, spans)

    assert (result.workload[0]["duration"], "contention" in result.workload[0]) == (13, False)
    assert ("contention", "j") in unknowns(result)
    assert result.errors == [{"of": "task run time", "points": 400, "mean_%": 7.74, "worst_%": 8.33}]


def test_a_failed_task_is_a_neighbour_but_gives_no_duration(tmp_path):
    result = real_run(tmp_path, [(0, 10), (20, 35), (20, 50, "failed")])

    assert (result.jobs[0]["tasks"], result.jobs[0]["duration"], result.jobs[0]["contention"]) == (2, 10, 1)


def test_a_meters_reading_is_a_mean_over_whatever_ran_within_it(tmp_path):
    # Idle 20 W and 30 W a task. The last line has no end, so says nothing.
    readings = [(0, 20), (1, 35), (2, 50), (3, 72.5), (4, 80), (5, 50), (6, 500)]
    result = real_run(tmp_path, [(1.5, 5.5), (3.25, 5.5)], readings, power="measured")

    assert (result.workload[0]["watts"], result.cluster[0]["idle_watts"]) == pytest.approx((30, 20), abs=0.01)
    assert result.cluster[0]["watts"] == pytest.approx(60, abs=0.01)


def test_an_agent_that_was_always_equally_busy_shows_neither_idle_nor_job_watts(tmp_path):
    readings = [(second, 70) for second in range(11)]
    result = real_run(tmp_path, [(0, 10)], readings, power="measured", watts=200, idle_watts=5)

    assert {("idle_watts", "n"), ("watts", "j")} <= unknowns(result)
    assert (result.cluster[0]["idle_watts"], "watts" in result.workload[0]) == (5, False)


def test_modelled_power_beside_real_commands_is_not_fitted(tmp_path):
    result = real_run(tmp_path, [(1, 3)], [(0, 10), (1, 60), (3, 10), (4, 10)], watts=100, idle_watts=10)

    assert (result.agents, result.jobs[0]["watts"]) == ([], None)
    assert (result.cluster[0]["idle_watts"], result.cluster[0]["watts"]) == (10, 100)


def test_a_draw_at_the_agents_peak_does_not_pass_for_the_jobs_watts(tmp_path):
    result = calibrate_runs([write_trace(tmp_path / "t", [JOB | {"inst": 2}], [NODE], policy="bin-pack")])

    assert result.jobs[0]["watts"] is None
    assert {("watts", "j"), ("speed without a cap", "j"), ("exponent", "j")} <= unknowns(result)
    assert result.workload[0]["duration"] == pytest.approx(100, rel=1e-3)


def test_slowing_that_may_be_neighbours_or_the_peak_is_put_down_to_neither(tmp_path):
    runs = [
        write_trace(tmp_path / str(count), [JOB | {"inst": count, "exponent": 1}], [NODE], policy="bin-pack")
        for count in (1, 2)
    ]
    result = calibrate_runs(runs)

    assert result.jobs[0]["watts"] == 80
    assert unknowns(result) == {("contention", "j"), ("exponent", "j")}


def test_one_run_with_a_cap_and_one_without_show_the_exponent(tmp_path):
    runs = [
        write_trace(tmp_path / name, [JOB | {"exponent": 3}], [NODE], disguised, **options)
        for name, options in (("free", {}), ("capped", {"capper": "budget:watts=90"}))
    ]
    row = calibrate_runs(runs).jobs[0]

    assert (row["duration"], row["watts"], row["exponent"]) == pytest.approx((100, 80, 3), rel=1e-3)


def test_a_peak_below_the_declared_one_is_found(tmp_path):
    jobs = [JOB | {"name": f"{n}", "kind": "j", "cpu": 1, "watts": 40, "submit": 10 * n} for n in range(1, 5)]
    result = calibrate_runs([write_trace(tmp_path / "t", jobs, [NODE], disguised)])

    assert result.agents == [{"agent": "n", "idle_watts": 50, "watts": 100}]
    assert result.jobs[0]["watts"] == 40


def test_a_class_that_a_job_never_ran_on_is_named(tmp_path):
    agents = [NODE | {"class": "A"}, NODE | {"name": "other", "class": "B"}]
    result = calibrate_runs([write_trace(tmp_path / "t", [JOB], agents)])

    assert result.workload[0]["class_to_duration"] == {"A": 100}
    assert {("duration", "j on class B"), ("watts", "j on class B")} <= unknowns(result)


def test_one_kind_with_two_commands_gets_two_durations(tmp_path):
    jobs = [
        JOB | {"name": f"{s}", "kind": "nap", "cmd": f"sleep {s}", "duration": s, "watts": 1} for s in (2, 9)
    ]
    result = calibrate_runs([write_trace(tmp_path / "t", jobs, [NODE], disguised)])

    assert [entry["duration"] for entry in result.workload] == [2, 9]


def test_the_files_hold_the_runs_jobs_and_agents(tmp_path):
    agent = {"name": "g", "count": 2, "cpus": 4, "mem": 99.5, "gpus": 2, "gpu_model": "T4"}
    agent |= {"resources": {"mic": 2}, "attributes": {"rack": "r"}, "partitions": ["p"], "price_per_hour": 0}
    wide = {"name": "wide ü", "kind": "k", "inst": 3, "cpu": 0.5, "ram": 2, "units": 2, "duration": 5}
    wide |= {
        "one_unit_per_host": True,
        "partition": "p",
        "submit": 1.5,
        "estimate": 9,
        "cmd": "c",
        "image": "i",
    }
    pod = {"name": "pod-1", "cpu": 1, "ram": 0, "gpus": 0.25, "gpu_models": ["T4"], "resources": {"mic": 1}}
    jobs = [wide, pod | {"host": "g-02", "duration": 0, "watts": 3, "submit": 99}]
    files = (tmp_path / "w.json", tmp_path / "c.toml")
    calibrate_runs([write_trace(tmp_path / "t", jobs, [agent])]).write(*files)

    assert load_cluster(files[1]).agents == parse_cluster({"agents": [agent]}).agents
    assert load_workload(files[0]).jobs == parse_workload([wide | {"contention": 0}, jobs[1]]).jobs


def test_the_command_writes_files_that_predict_another_policy(tmp_path, mesowatt):
    jobs = [JOB | {"inst": 3, "watts": 40, "contention": 1}]
    simulate(jobs, {"agents": [NODE]}, policy="bin-pack", out=tmp_path / "run")
    (tmp_path / "run" / "run.json").unlink()
    printed = mesowatt("calibrate", "run", "--out", "fit").stdout
    files = (tmp_path / "fit" / "workload.json", tmp_path / "fit" / "cluster.toml")

    assert "- exponent of j: it was never measured under a cap" in printed
    assert json.loads(files[0].read_text())[0]["contention"] == 1
    assert tomllib.loads(files[1].read_text())["agents"] == [NODE]
    # Two side by side take 150 s, and the third alone 100 s.
    assert simulate(*files, policy="fcfs").summary["makespan_s"] == pytest.approx(250)
    assert "give --force" in mesowatt("calibrate", "run", "--out", "fit", status=2).stderr


def test_runs_with_nothing_to_fit_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"not a run: there is no trace\.jsonl"):
        calibrate_runs([tmp_path])
    with pytest.raises(InputError, match="no task finished"):
        real_run(tmp_path, [(0, 1, "failed")])


def test_a_simulated_agents_power_curve_is_kept(tmp_path):
    agent = {"name": "n", "cpus": 4, "mem": 9, "power_curve": [50, *range(110, 160, 5)]}
    jobs = [{"name": "j", "cpu": 1, "ram": 1, "inst": 5, "duration": 30, "submit": 5}]
    result = calibrate_runs([write_trace(tmp_path / "t", jobs, [agent], policy="fcfs")])

    assert (result.cluster[0]["power_curve"], result.workload[0]["duration"]) == (agent["power_curve"], 30)
