"""The public `Simulation`, in which the caller is the policy."""

import threading

import pytest

import mesowatt
from mesowatt import InputError, MesowattError, Simulation

JOBS = [{"name": name, "cpu": 1, "ram": 0, "duration": 10, "watts": 30} for name in "xyz"]
CLUSTER = {"agents": [{"name": "a", "cpus": 1, "mem": 1, "watts": 100, "idle_watts": 20}]}


def start_what_fits(view):
    host = view.pool.hosts["a"]
    for entry in view.queue:
        if host.fits(entry.job):
            view.launch(entry, host)


def test_the_caller_schedules_and_sees_power_and_progress(tmp_path):
    simulation, seen, threads = Simulation(JOBS, CLUSTER, out=tmp_path / "run"), {}, threading.active_count()
    for view in simulation.passes():
        start_what_fits(view)
        if view.now_us == 0:
            view.wake_at(4e6)
        seen[view.now_us / 1e6] = view.energy_j, [job.remaining_us for job in view.running.values()]
        assert threading.active_count() <= threads
    assert seen[4] == (200, [6_000_000])
    assert (simulation.summary["mean_wait_s"], simulation.summary["energy_j"]) == (10, 1500)
    assert mesowatt.Run(tmp_path / "run").summary == simulation.summary
    simulation.run.check()
    with pytest.raises(MesowattError, match="runs once"):
        simulation.passes()


def test_a_gate_holds_jobs_back_from_the_caller():
    class NotBefore(mesowatt.Gate):
        def holds(self, entry, view):
            return mesowatt.Reason("policy", until_us=5_000_000) if view.now_us < 5e6 else None

    simulation = Simulation(JOBS, CLUSTER, gate=NotBefore)
    for view in simulation.passes():
        start_what_fits(view)
    assert simulation.summary["mean_wait_s"] == 15


def test_leaving_the_loop_ends_the_run_as_interrupted():
    simulation = Simulation(JOBS, CLUSTER)
    for view in simulation.passes():
        if view.now_us:
            break
        start_what_fits(view)
    assert (simulation.summary["ended"], simulation.summary["jobs"]["finished"]) == ("interrupted", 1)


def test_the_callers_own_error_reaches_the_caller_and_frees_the_folder(tmp_path):
    simulation = Simulation(JOBS, CLUSTER, out=tmp_path)
    with pytest.raises(ZeroDivisionError):
        for view in simulation.passes():
            print(1 / view.now_us)
    assert simulation.summary["ended"] == "interrupted"
    assert mesowatt.simulate(JOBS, CLUSTER, out=tmp_path, force=True).summary["ended"] == "complete"


def test_there_is_no_summary_while_it_runs_and_two_can_take_turns():
    with Simulation(JOBS, CLUSTER) as one, Simulation(JOBS[:1], CLUSTER) as other:
        views = one.passes()
        next(views)
        for view in other.passes():
            start_what_fits(view)
        with pytest.raises(MesowattError, match="no result until"):
            _ = one.summary
    assert (one.summary["ended"], other.summary["makespan_s"]) == ("interrupted", 10)
    with pytest.raises(InputError, match="takes no policy"):
        Simulation(JOBS, CLUSTER, policy="easy")
