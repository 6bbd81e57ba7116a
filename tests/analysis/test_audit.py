"""Each invariant is proved with a sound trace that is then damaged in that one way."""

import pytest

from mesowatt_core.errors import MesowattError
from tests.analysis.traces import TraceWriter


def sound(folder, **run):
    trace = TraceWriter(folder, **run)
    trace.agent("a", watts=100, idle_watts=50, gpus=2, gpu_model="T4", resources={"mic": 1})
    trace.power("a", (0, 50), (0, 80), (10, 150), (20, 120), (30, 50))
    trace.offers(0, "a", "made", "accepted")  # what is left is kept
    trace.offers(10, "a", "accepted")
    trace.offers(21, "a", "made", "declined")
    trace.job("x", "a", 0, 20, cpus=2, watts=30, gpu_shares=[0.5, 0], cores=[0, 1], resources={"mic": 1})
    trace.job("y", "a", 10, 30, submit=5, cpus=2, watts=70, gpu_shares=[0.5, 0], cores=[2, 3])
    return trace


def line(trace, event, t):
    return [each for each in trace.lines if (each["event"], each["t"]) == (event, t)][-1]


def change(event, t, **fields):
    return lambda trace: line(trace, event, t).update(fields)


def repeat(event, t, **fields):
    return lambda trace: trace.lines.append(line(trace, event, t) | fields)


def remove(*lines):
    return lambda trace: [trace.lines.remove(line(trace, event, t)) for event, t in lines]


DAMAGE = {
    "overcommit: task f.y.1.0 brings cpus on a to 4.001 of 4": change("task_launched", 10, cpus=2.001),
    "overcommit: .* mem": change("task_launched", 10, mem=901),
    "overcommit: .* watts": change("task_launched", 10, watts=71),
    "overcommit: .* mic": change("task_launched", 10, resources={"mic": 1}),
    "overcommit: .* GPU 0 on a to 1.1 of 1": change("task_launched", 10, gpu_shares=[0.6, 0]),
    "overcommit: .* GPU 2": change("task_launched", 10, gpu_shares=[0, 0, 0.1]),
    "overcommit: .* core 1": change("task_launched", 10, cores=[1, 2]),
    "overcommit: .* core 4": change("task_launched", 10, cores=[3, 4]),
    "misplaced: agent b": change("task_launched", 10, host="b"),
    "misplaced: .* pinned": change("jobs_submitted", 5, pin="b"),
    "misplaced: .* GPU model": change("jobs_submitted", 5, gpu_models=["A10"]),
    "started twice: attempt 1 of job y": repeat("task_launched", 10),
    "started twice: attempt 2 .* alive": repeat("task_launched", 10, attempt=2, task="f.y.2.0"),
    "started twice: .* after it ended": lambda trace: trace.task("x", "a", 25, attempt=2),
    "started twice: task f.y.1.0 starts again": repeat("task_started", 10),
    "started before submission: job y is launched at 10": change("jobs_submitted", 5, submit=11),
    "started before submission: job y has not": remove(("jobs_submitted", 5)),
    "finished twice: job y": repeat("job_ended", 30),
    "finished twice: task f.y.1.0": repeat("task_ended", 30),
    "finished twice: .* given up": lambda trace: trace.add(
        "attempt_ended", 25, framework="f", job="y", state="lost", reason=""
    ),
    "missing end: job y is finished": remove(("task_ended", 30)),
    "missing end: .* job y never ended": remove(("job_ended", 30)),
    "missing end: .* task f.y.1.0 never ended": remove(("task_ended", 30), ("job_ended", 30)),
    "missing end: .* jobs waiting: 1": lambda trace: trace.submit("forgotten"),
    "time runs backwards: .* starts at 9": change("task_started", 10, at=9),
    "time runs backwards: .* ends at 9": change("task_ended", 30, at=9),
    "time runs backwards: news": change("task_ended", 30, at=31),
    "time runs backwards: the power of a": change("power", 20, at=9),
    "energy does not add up: a counts 2300 J at 20.0, but its power lines give 2200 J": change(
        "power", 10, watts=140
    ),
    "energy does not add up: a counts 2300 J .* 1600 J": remove(("power", 10)),
    "energy does not add up: a draws 60 W": change("power", 30, watts=60),
    "energy does not add up: .* no power line": remove(*[("power", t) for t in (0, 0, 10, 20, 30)]),
    "energy does not add up: a ends with no task, but a demand of 70 W": remove(("power", 30)),
    "lines disagree: the co-located tasks of f.y.1.0": change("task_launched", 10, colocated_count=0),
    "lines disagree: .* not those that a holds": change("task_launched", 10, colocated=["f.z.1.0"]),
    "lines disagree: task f.y.1.0 holds 1 cpus, not 2": change("task_launched", 10, cpus=1),
    "lines disagree: the run starts again": repeat("run_started", 0),
    "lines disagree: framework f is registered again": repeat("framework_registered", 0),
    "lines disagree: x is submitted by f, which has not": remove(
        ("framework_registered", 0), ("offers_made", 0), ("offers_accepted", 0)
    ),
    "lines disagree: the trace goes on after": lambda trace: trace.add("run_ended", 31, reason="complete"),
    "lines disagree: the last power line of a is repeated": repeat("power", 10),
    "lines disagree: b is offered, but is not in the cluster": change("offers_made", 21, hosts=["b"]),
    "lines disagree: these offers are those of g": change("offers_made", 21, framework="g"),
    "lines disagree: a is offered again": change("offers_made", 21, hosts=["a", "a"]),
    "line 6: lines disagree: a is not on offer to f": remove(("offers_made", 0)),
    "lines disagree: b is not on offer to f": change("offers_declined", 21, hosts=["b"]),
    "line 22: lines disagree: a is not on offer": lambda trace: trace.offers(
        22, "a", "rescinded", "declined"
    ),
    "lines disagree: task f.y.1.0 is launched on a, whose offer": remove(("offers_accepted", 10)),
    "lines disagree: task f.x.1.0 is launched on a, whose offer": change("offers_accepted", 0, hosts=[]),
    "lines disagree: the accept before this line launched nothing": repeat("offers_accepted", 10),
    "line 12: budget exceeded: the cluster draws 150 W at 10": change("run_started", 0, budget_watts=149.9),
}


def test_a_sound_trace_passes(tmp_path):
    assert sound(tmp_path, budget_watts=150).run().check() is None


@pytest.mark.parametrize("message", DAMAGE)
def test_damage_is_named(tmp_path, message):
    trace = sound(tmp_path)
    DAMAGE[message](trace)

    with pytest.raises(MesowattError, match=message):
        trace.run().check()


def test_a_new_master_has_no_offers_out_and_may_hear_a_power_line_again(tmp_path):
    trace = sound(tmp_path)
    trace.offers(30, "a", "made", "accepted")  # it stops before it has written the launch
    trace.add("master_restarted", 30)
    trace.add("agent_returned", 30, host="a")
    repeat("power", 30)(trace)
    trace.offers(31, "a", "made", "declined")
    assert trace.run().check() is None
    trace.offers(31, "a", "declined")

    with pytest.raises(MesowattError, match="a is not on offer to f"):
        trace.run().check()


def test_a_line_out_of_order_is_named_on_the_command_line(tmp_path, mesowatt):
    sound(tmp_path).run(end=29)

    assert (
        "line 24: time runs backwards: t falls from 30.0 to 29.0" in mesowatt("check", ".", status=1).stderr
    )


def test_a_trace_that_lost_its_first_line_is_broken_rather_than_bad_input(tmp_path, mesowatt):
    trace = sound(tmp_path)
    del trace.lines[0]
    trace.run()

    assert "line 1: time runs backwards" in mesowatt("check", ".", status=1).stderr


def test_the_stored_summary_must_have_the_energy_of_the_trace(tmp_path):
    run = sound(tmp_path).run()
    (tmp_path / "summary.json").write_text('{"energy_j": 3500}')  # 10 s each at 80, 150 and 120 W
    run.check()
    (tmp_path / "summary.json").write_text('{"energy_j": 3400}')

    with pytest.raises(MesowattError, match="energy does not add up: it has 3400 J, and the trace 3500 J"):
        run.check()


def test_a_trace_with_no_end_fails(tmp_path):
    with pytest.raises(MesowattError, match="missing end: the trace stops without run_ended"):
        sound(tmp_path).run(reason=None).check()


def test_jobs_that_never_end_may_outlive_a_complete_run(trace):
    trace.agent("a")
    trace.offers(0, "a", "made", "accepted")
    trace.job("pod", "a", 0)

    assert trace.run().check() is None


@pytest.mark.parametrize(("seconds", "passes"), [(0.4, True), (0.6, False)])
def test_live_clocks_may_differ_by_fifty_milliseconds_of_wall_time(tmp_path, seconds, passes):
    trace = TraceWriter(tmp_path, mode="live", speed=10, budget_watts=100)
    trace.agent("a", watts=100)
    trace.agent("b", watts=100)
    trace.power("a", (0, 0), (0, 100), (5 + seconds, 0))
    trace.power("b", (0, 0), (5, 100))

    if passes:
        assert trace.run().check() is None
    else:
        with pytest.raises(MesowattError, match="budget exceeded"):
            trace.run().check()
