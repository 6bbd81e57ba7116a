import random

import pytest

from mesowatt.calibration.from_runs import calibrate_runs
from mesowatt_core import events
from tests.analysis.traces import TraceWriter
from tests.calibration.noisy import DISGUISE, write_trace
from tests.calibration.test_from_runs import real_run, unknowns
from tests.support import only, simulated, spans

NODES = [{"name": "n", "count": 2, "cpus": 8, "mem": 1000, "idle_watts": 50, "watts": 400}]
TABLES = {
    "solver": {"solver": 0.3, "stream": 1.2, "*": 0},
    "stream": {"solver": 0.1, "stream": 0.9, "*": 0.5},
    "shell": {"*": 0.4},
}
PHASES = [(10, 20), (25, 70), (15, 35)]


def mixed(count, gap, chance, noise=0.0, **kinds):
    jobs = []
    for n in range(count):
        kind, luck = chance.choice(list(TABLES)), chance.gauss(1, noise)
        job = {"name": f"{gap}-{n}", "kind": kind, "cmd": kind, "cpu": 2, "ram": 1, "submit": 5 + gap * n}
        work = {"duration": 40 * luck, "watts": 30}
        if kind in kinds:
            work = {"phases": [{"duration": s * luck, "watts": w} for s, w in kinds[kind]]}
        jobs.append(job | work | {"contention": TABLES[kind]})
    return jobs


def noisy_fit(folder, seed, **kinds):
    chance = random.Random(seed)

    def measure(line):
        reading = {"watts": line["watts"] * chance.gauss(1, 0.02)} if line["event"] == "power" else {}
        return line | DISGUISE.get(line["event"], {}) | reading

    runs = [
        write_trace(folder / f"{gap}.jsonl", mixed(count, gap, chance, 0.02, **kinds), NODES, measure)
        for count, gap in ((45, 70), (200, 14))
    ]
    result = calibrate_runs(runs)
    return result, {entry["kind"]: entry for entry in result.workload}


def test_tables_and_phases_are_recovered_through_noise_and_only_where_they_are(tmp_path):
    result, fitted = noisy_fit(tmp_path, 1, solver=PHASES)

    for kind in ("solver", "stream"):
        truth = [TABLES[kind].get(other, TABLES[kind]["*"]) for other in TABLES]
        assert [fitted[kind]["contention"][other] for other in TABLES] == pytest.approx(truth, abs=0.07)
    assert fitted["shell"]["contention"] == pytest.approx(0.4, abs=0.03)
    assert any(note.endswith("one contention: shell.") for note in result.notes)
    found = [value for phase in fitted["solver"]["phases"] for value in phase.values()]
    assert found == pytest.approx([value for phase in PHASES for value in phase], rel=0.05)
    assert [kind for kind in TABLES if "phases" in fitted[kind]] == ["solver"]


@pytest.mark.parametrize("options", [{}, {"capper": "fixed:cap=0.4"}])
def test_the_fitted_files_replay_the_run(tmp_path, options):
    chance = random.Random(2)
    crowd = [job | {"submit": job["submit"] + 900} for job in mixed(60, 14, chance, solver=PHASES)]
    jobs = mixed(12, 70, chance, solver=PHASES) + crowd
    jobs[3] |= {"after": [jobs[2]["name"]], "think_time": 90, "user": "ada", "deadline": 999}
    result = calibrate_runs([write_trace(tmp_path / "run.jsonl", jobs, NODES, **options)])
    real, replay = simulated(jobs, NODES, **options), simulated(result.workload, result.cluster, **options)

    for name, (host, *times) in spans(real).items():
        assert spans(replay)[name] == (host, *(pytest.approx(t, abs=0.1) for t in times))
    for figure in (lambda line: line.energy, lambda line: line.watts):
        ours, theirs = (max(map(figure, only(trace, events.Power))) for trace in (replay, real))
        assert ours == pytest.approx(theirs, rel=0.002)
    assert (result.workload[3]["user"], result.workload[3]["deadline"]) == ("ada", 999)


def test_neighbours_that_always_come_together_give_one_number(tmp_path):
    # Beside both, which hold half the CPUs, 10 s become 13: 1 + 0.6 x 0.5.
    trace = TraceWriter(tmp_path, mode="live")
    trace.agent("n", cpus=4, executor="process")
    trace.submit("j", count=4, numbered=True, cmd="work", duration=60)
    for kind in "ab":
        trace.submit(kind, cmd=kind, duration=60)
        trace.task(kind, "n", 100, 200, kind=kind)
    for n, (start, end) in enumerate([(0, 10), (20, 30), (110, 123), (130, 143)], 1):
        trace.task(f"j-{n}", "n", start, end, kind="j")
    trace.run()
    result = calibrate_runs([tmp_path])

    assert result.workload[0]["contention"] == 0.6
    assert ("contention by kind", "j") in unknowns(result)


def test_each_class_keeps_its_own_draw_and_equal_tasks_in_step_show_their_phases(tmp_path):
    agents = [NODES[0] | {"name": on, "count": 1, "class": on} for on in "AB"]
    job = {"name": "j", "inst": 4, "cpu": 4, "ram": 1, "submit": 10}
    job |= {"phases": [{"duration": 30, "watts": 80}, {"duration": 10, "watts": 20}]}
    job |= {"class_to_watts": {"A": 80, "B": 40}, "class_to_duration": {"A": 40, "B": 80}}
    (entry,) = calibrate_runs([write_trace(tmp_path / "run.jsonl", [job], agents)]).workload

    # An agent's two tasks start a second apart, which blurs the edge by as much.
    assert entry["phases"] == [
        pytest.approx({"duration": 45, "watts": 60}, abs=0.5),
        pytest.approx({"duration": 15, "watts": 15}, abs=0.5),
    ]
    assert entry["class_to_watts"] == pytest.approx({"A": 80, "B": 40}, abs=0.5)
    assert entry["class_to_duration"] == {"A": 40, "B": 80}


def test_phases_that_were_never_seen_alone_leave_their_mean(tmp_path):
    job = {"name": "j", "cpu": 1, "ram": 1, "submit": 20}
    job |= {"phases": [{"duration": 30, "watts": 80}, {"duration": 10, "watts": 20}]}
    other = {"name": "other", "cpu": 1, "ram": 1, "submit": 10, "duration": 100, "watts": 30}
    real = {"agent_registered": {"executor": "process"}}
    trace = write_trace(tmp_path / "r.jsonl", [other, job], NODES, lambda x: x | real.get(x["event"], {}))
    result = calibrate_runs([trace])

    assert (result.workload[1]["watts"], "phases" in result.workload[1]) == (65, False)
    assert ("phases", "j") in unknowns(result)


def each_second(folder, draw, seed):
    """One task of 60 s on an agent that idles at 40 W, under a meter with 3% of noise."""
    chance = random.Random(seed)
    readings = [(t, (40 + (draw(t - 10) if 10 <= t < 70 else 0)) * chance.gauss(1, 0.03)) for t in range(80)]
    return real_run(folder, [(10, 70)], readings, power="measured").workload[0]


def test_a_meters_readings_of_one_task_give_its_phases(tmp_path):
    entry = each_second(tmp_path, lambda t: 30 if t < 20 else 90, 1)

    assert entry["phases"] == [
        pytest.approx({"duration": 20, "watts": 30}, rel=0.05),
        pytest.approx({"duration": 40, "watts": 90}, rel=0.05),
    ]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "draw", [lambda t: 60, lambda t: 200 if t == 30 else 60, lambda t: 58 + t / 15, lambda t: 40 + t % 2 * 40]
)
def test_noise_a_stray_reading_drift_and_flicker_are_no_phases(tmp_path, draw, seed):
    assert "phases" not in each_second(tmp_path, draw, seed)
