import json
import signal
import socket
from collections import defaultdict
from pathlib import Path

import pytest

import mesowatt
from mesowatt.formats import parse_cluster
from mesowatt.launch.commands import groups
from mesowatt.launch.options import LiveOptions
from mesowatt.launch.run import run_live
from mesowatt.options import Options
from tests.launch.processes import finishes, is_alive, lines_of, live, posted, wait_for
from tests.support import ELEKTRON_CASES, cluster_of

EXAMPLE = Path(mesowatt.__file__).parent / "example"
NODE = {"name": "node", "cpus": 2, "mem": 1024, "watts": 100, "idle_watts": 50}
JOB = {"name": "job", "cpu": 1, "ram": 64, "duration": 1}
LONG_JOB = JOB | {"duration": 1000}
# The longest case of each policy runs in `make test-system`, and the first of them in `make test` too.
SAMPLE = {case["policy"]: case for case in sorted(ELEKTRON_CASES, key=lambda case: len(case["rounds"]))}
SAMPLE = [
    pytest.param(c, id=c["id"], marks=[pytest.mark.system] * (n > 0)) for n, c in enumerate(SAMPLE.values())
]


@pytest.mark.system
def test_elektrons_sample_agrees_with_virtual_time(reference, start, tmp_path):
    workload, cluster = reference / "elektron/workload_sample.json", EXAMPLE / "cluster.toml"
    flags = ["--policy", "top-heavy", "--watts-as-resource", "--class-map-watts"]
    command = start("run", workload, "--cluster", cluster, *flags, "--speed", 10, "--out", "run")
    wait_for(lambda: lines_of(tmp_path / "run"))
    pids = posted(tmp_path / "run", "pids.json")

    assert "20 submitted, 20 finished" in command.ends().stdout
    assert len(set(pids.values())) == 10  # a master, a framework and eight agents
    assert not any(map(is_alive, pids.values()))
    assert not (tmp_path / "run/live").exists()
    mesowatt.Run(tmp_path / "run").check()
    real = json.loads((tmp_path / "run/summary.json").read_text())
    virtual = mesowatt.simulate(
        workload, cluster, policy="top-heavy", watts_as_resource=True, class_map_watts=True
    )
    for figure in ("makespan_s", "energy_j"):
        assert real[figure] == pytest.approx(virtual.summary[figure], rel=0.05)


@pytest.mark.parametrize("case", SAMPLE)
def test_reference_decisions_put_the_same_tasks_on_the_same_hosts(case, tmp_path):
    options = {key: case[key] for key in ("policy", "watts_as_resource", "class_map_watts")}
    until = 2 * len(case["rounds"]) + 15
    live(tmp_path, case["workload"], cluster_of(case), default_duration=100_000, until=until, **options)

    launched, expected = defaultdict(list), defaultdict(list)
    for line in lines_of(tmp_path, "task_launched"):
        launched[line["host"]].append(line["kind"])
    for hosts in case["rounds"]:
        for host, kinds in hosts.items():
            expected[host] += kinds
    assert launched == expected


def test_ctrl_c_leaves_a_readable_trace_and_no_process(start, inputs, tmp_path):
    command = start("run", *inputs([LONG_JOB], [NODE]))
    wait_for(lambda: lines_of(tmp_path / "run", "task_started"))
    pids = posted(tmp_path / "run", "pids.json")
    command.process.send_signal(signal.SIGINT)

    assert "interrupted; the run so far is in run" in command.ends(130).stderr
    assert not any(map(is_alive, pids.values()))
    assert lines_of(tmp_path / "run")[-1]["reason"] == "interrupted"
    assert json.loads((tmp_path / "run/summary.json").read_text())["jobs"]["running"] == 1


def test_the_children_end_when_run_is_killed(start, inputs, tmp_path):
    command = start("run", *inputs([LONG_JOB], [NODE]))
    wait_for(lambda: lines_of(tmp_path / "run", "task_started"))
    pids = posted(tmp_path / "run", "pids.json")
    command.process.kill()

    wait_for(lambda: not any(map(is_alive, pids.values())))
    assert lines_of(tmp_path / "run")[-1]["reason"] == "interrupted"


def test_a_policy_that_raises_is_named_once_with_the_users_frames(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import mesowatt\n"
        "@mesowatt.register('live-broken')\n"
        "class Broken(mesowatt.Policy):\n"
        "    def schedule(self, view):\n"
        "        1 / 0\n"
    )
    with pytest.raises(mesowatt.MesowattError) as raised:
        live(tmp_path / "run", [JOB], [NODE], policy="live-broken", plugin=tmp_path / "mine.py")
    assert str(raised.value).count("policy 'live-broken'") == 1
    assert "mine.py" in str(raised.value)
    assert lines_of(tmp_path / "run")[-1]["reason"] == "error"


def test_several_frameworks_each_get_a_process_and_results(tmp_path):
    (tmp_path / "jobs.json").write_text(json.dumps([JOB | {"inst": 3}]))
    entries = (f'[[frameworks]]\nname = "{name}"\nworkload = "jobs.json"\n' for name in ("one", "-two /"))
    (tmp_path / "both.toml").write_text("".join(entries))
    run = live(tmp_path / "run", tmp_path / "both.toml", [NODE])

    finished = {name: each["jobs"]["finished"] for name, each in run.summary["frameworks"].items()}
    assert finished == {"one": 3, "-two /": 3}
    run.check()


def test_an_elastic_cluster_gets_a_process_for_its_instances(tmp_path):
    kind = {"name": "small", "cores": 1, "mem": 1024, "on_demand": 0.1}
    elastic = {"boot": 2, "idle_timeout": 1, "batch_interval": 0, "types": [kind]}
    run = live(tmp_path, [JOB | {"inst": 2}], {"elastic": elastic}, policy="cheapest")
    assert (run.summary["jobs"]["finished"], run.summary["instances"]) == (2, 2)
    run.check()


def test_a_job_that_fits_nowhere_is_unplaced_and_explain_narrates(tmp_path, capfd):
    run = live(tmp_path, [JOB, JOB | {"name": "huge", "cpu": 9}], [NODE], explain=True)
    assert (finishes(tmp_path), run.summary["jobs"]["unplaced"]) == ({"job": 1}, 1)
    assert "node" in capfd.readouterr().err


def test_a_port_in_use_is_refused_before_anything_is_written(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        options = LiveOptions(listen=f"127.0.0.1:{taken.getsockname()[1]}")
        with pytest.raises(mesowatt.InputError, match="the port is in use"):
            run_live(
                EXAMPLE / "workload.json", EXAMPLE / "cluster.toml", Options(), options, tmp_path / "run"
            )
    assert not (tmp_path / "run").exists()


def test_scripted_faults_are_for_virtual_time(tmp_path):
    with pytest.raises(mesowatt.InputError, match="--fault is for `simulate`"):
        live(tmp_path, [JOB], [NODE], fault="crash:host=node,at=1")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"speed": 0}, "--speed"),
        ({"speed": float("nan")}, "--speed"),
        ({"speed": 2, "executor": "process"}, "must be 1 with --executor process"),
        ({"agent_processes": 0}, "--agent-processes"),
        ({"restarts": -1}, "--restarts"),
    ],
)
def test_bad_options_are_named(given, message):
    with pytest.raises(mesowatt.InputError, match=message):
        LiveOptions(**given)


@pytest.mark.parametrize(
    ("agents", "asked", "sizes"), [(16, None, [1] * 16), (17, None, [4, 4, 4, 5]), (3, 9, [1] * 3)]
)
def test_up_to_sixteen_agents_get_a_process_each_and_more_share(agents, asked, sizes, monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 4)
    assert list(map(len, groups(parse_cluster({"agents": [NODE | {"count": agents}]}), asked))) == sizes


def test_a_wide_job_on_two_processes_ends_together_at_the_pace_of_the_slower(tmp_path):
    """A quarter of its demand halves the speed on b, so 10 s of work take 20 s on both."""
    agents = [NODE | {"name": "a"}, NODE | {"name": "b", "watts": 25}]
    wide = JOB | {"units": 2, "one_unit_per_host": True, "watts": 100, "duration": 10}
    live(tmp_path, [wide], agents, agent_processes=2)

    starts = [line["at"] for line in lines_of(tmp_path, "tasks_started")]
    first, second = [line["at"] for line in lines_of(tmp_path, "tasks_ended")]
    assert first == second
    assert min(starts) + 20 - 1e-5 <= first <= max(starts) + 20 + 1e-5


def test_a_fast_run_measures_how_much_of_its_waits_is_its_own_delay(tmp_path):
    """In virtual time no job would wait, so the whole wait is delay."""
    run = live(tmp_path, [JOB | {"inst": 2, "submit": 50}], [NODE], speed=100, policy="fcfs")
    assert run.summary["mean_scheduling_delay_s"] == pytest.approx(run.summary["mean_wait_s"], abs=1e-5)
    assert run.summary["mean_wait_s"] > 0
