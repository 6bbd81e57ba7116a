"""Dependencies, limits and requeues: a sound trace, and the same damaged in one way."""

import pytest

from mesowatt_core.errors import MesowattError
from tests.analysis.test_audit import change, line, remove, repeat
from tests.analysis.traces import TraceWriter

LIMIT = {"jobs": 2, "cpus": 2, "mem": 200, "gpus": 1, "nodes": 1}


def sound(folder):
    """`low` runs at half speed from 20 s, so has done 35 s of its 100 when it is pre-empted at 50 s, and keeps 30."""
    trace = TraceWriter(folder)
    trace.agent("a", gpus=2)
    trace.add("limit_set", 0, framework="f", name="each", most=LIMIT, per="user", qos_names=["q"])
    trace.offers(0, "a", "made")
    for t in (0, 2, 3, 15, 60):
        trace.offers(t, "a", "accepted")
    ann, gpu = {"user": "ann", "qos": "q"}, {"gpu_shares": [0.5, 0]}
    trace.submit("low", duration=100, checkpoint=10, **ann)
    trace.task("low", "a", 0, 50, "killed", duration=100, **gpu)
    trace.add("speed_changed", 20, task="f.low.1.0", at=20, speed=0.5, work_left=80)
    trace.add("preemption_requested", 49, framework="f", job="low")
    ended = {"state": "preempted", "reason": "", "work": 35, "kept": 30, "done": 0.3, "kept_at": 40}
    trace.add("attempt_ended", 50, framework="f", job="low", **ended)
    trace.task("low", "a", 60, 130, duration=70, attempt=2)
    trace.add("job_ended", 130, framework="f", job="low", state="finished", attempt=2)
    trace.job("parent", "a", 2, 10, submit=2, entry={"user": "bob", "qos": "q"})
    trace.job("other", "a", 3, 30, submit=3, entry={"user": "ann"})
    trace.add("jobs_released", 15, framework="f", name="child", at=15)
    after = {"after": {"parent": "ok"}, "think_time": 5}
    trace.job("child", "a", 15, 25, submit=1, entry=ann | after, **gpu)
    return trace


def lower(**most):
    return change("limit_set", 0, most=LIMIT | most)


def give_up(trace):
    trace.lines = [each for each in trace.lines if each["t"] < 60]
    reason = "it was lost, and --retries 0 allows no further attempt"
    trace.add("job_ended", 51, framework="f", job="low", state="failed", reason=reason)


def elsewhere(trace):
    trace.agent("b", gpus=2)
    line(trace, "task_launched", 15)["host"] = "b"


DAMAGE = {
    "dependency broken: job child is launched at 15.0, before": remove(("jobs_released", 15)),
    "dependency broken: child is released again": repeat("jobs_released", 15),
    "dependency broken: .* before all of other": change("jobs_submitted", 1, after={"other": "any"}),
    "dependency broken: .* before all of nobody": change("jobs_submitted", 1, after={"nobody": "ok"}),
    "dependency broken: .* needs parent to end notok": change("jobs_submitted", 1, after={"parent": "notok"}),
    "dependency broken: .* needs parent to end ok": change("job_ended", 10, state="failed"),
    "dependency broken: .* to end ok": change("jobs_submitted", 2, timed_out=True),
    "dependency broken: child is released at 15.0, .* give 16": change("jobs_submitted", 1, think_time=6),
    "dependency broken: child is released at 15.0, .* give 14": change("jobs_submitted", 1, think_time=4),
    r"limit exceeded: job child brings jobs to 2 of 1 \(each for user 'ann'\)": lower(jobs=1),
    "limit exceeded: job child brings cpus to 2 of 1.5": lower(cpus=1.5),
    "limit exceeded: job child brings mem to 200 of 199": lower(mem=199),
    "limit exceeded: job child brings gpus to 1 of 0.9": lower(gpus=0.9),
    "limit exceeded: job child brings nodes to 2 of 1": elsewhere,
    "limit exceeded: job child brings jobs to 3": change("limit_set", 0, qos_names=[]),
    r"limit exceeded: job other brings jobs to 3 of 2 \(each\)": change("limit_set", 0, per="", qos_names=[]),
    "limit exceeded: job child brings jobs to 2 of 1": lambda trace: line(trace, "limit_set", 0).update(
        t=12, most={"jobs": 1}
    ),
    "requeued wrongly: job low was pre-empted, but uses a retry": change("attempt_ended", 50, state="lost"),
    "requeued wrongly: job low has used up --retries 0": give_up,
    "requeued wrongly: .* did 36 s of work, but had time for 35 s": change("attempt_ended", 50, work=36),
    "requeued wrongly: .* did 35 s of work, but had time for 34 s": change("task_ended", 50, at=48),
    "requeued wrongly: .* keeps 35 s .* checkpoint was at 30": change("attempt_ended", 50, kept=35),
    "requeued wrongly: .* checkpoint of 30 s at 39": change("attempt_ended", 50, kept_at=39),
    "requeued wrongly: .* keeps 20 s": change("attempt_ended", 50, kept=20),
    "requeued wrongly: .* leaves 0.35 of the job done": change("attempt_ended", 50, done=0.35),
    "requeued wrongly: .* does not say what work": change("attempt_ended", 50, work=None),
    "requeued wrongly: .* has no checkpoints": change("jobs_submitted", 0, checkpoint=None),
    "requeued wrongly: job low goes on for 100 s, but 70 s were": change("task_launched", 60, duration=100),
    "requeued wrongly: job low goes on for 65 s": change("task_launched", 60, duration=65),
    "started twice: attempt 2 of job low .* alive": remove(("attempt_ended", 50)),
}


def test_a_sound_trace_passes(tmp_path):
    assert sound(tmp_path).run().check() is None


@pytest.mark.parametrize("message", DAMAGE)
def test_damage_is_named(tmp_path, message):
    trace = sound(tmp_path)
    DAMAGE[message](trace)
    with pytest.raises(MesowattError, match=message):
        trace.run().check()
