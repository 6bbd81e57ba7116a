"""Against runs of real Slurm."""

import json

import pytest

from mesowatt.formats.slurm_conf import expand_hosts
from mesowatt_core import events
from mesowatt_framework.policies.slurm.backfill import Cycle
from tests.framework.slurm import reference as ref
from tests.framework.slurm.shadow import S, shadow
from tests.support import only, simulated

pytestmark = pytest.mark.system


@pytest.fixture
def runs(reference):
    return reference / "slurm"


@pytest.mark.parametrize("source", ["log", "submissions"])
@pytest.mark.parametrize("name", ref.SCENARIOS)
def test_waits_by_group_are_near_those_of_each_run(runs, name, source):
    folder = runs / name
    allowed = max(0.15, 1.5 * ref.own_error(folder))
    native = source == "submissions" and ref.resubmitted(folder)
    for run in ref.runs_of(folder):
        assert ref.error(native or ref.replayed(run), ref.recorded_waits(run, ref.SCENARIOS[name])) <= allowed


def test_the_command_shows_the_error_and_its_trace_passes_the_audit(runs, mesowatt, tmp_path):
    folder = runs / "limits"
    log = folder / "run-2/sacct.txt"
    mesowatt("simulate", log, "--cluster", folder / "slurm.conf", "-p", ref.policy_of(folder), "--out", "run")
    mesowatt("check", "run")
    assert json.loads((tmp_path / "run/summary.json").read_text())["by_account"]["wait_error"] <= 0.15
    assert "MaxJobs=2" in (tmp_path / "run/trace.jsonl").read_text()
    assert {path.name for path in (tmp_path / "run/inputs").iterdir()} >= {
        "slurm.conf",
        "sacctmgr.cfg",
        "qos.txt",
    }


def test_every_priority_is_that_of_sprio(runs):
    checked = []

    def look(policy, view, shot, zero):
        jobs = {entry.job.name: entry.job for entry in view.queue.entries}
        checked.extend((policy._sorted_by.priority(jobs[row["JobID"]]), int(row["Priority"])) for row in shot)

    for name in ("multifactor", "fairshare"):
        for run in ref.runs_of(runs / name):
            shadow(run, "sprio", look)
    assert len(checked) > 500
    assert [ours for ours, _ in checked] == [theirs for _, theirs in checked]


def test_fair_tree_and_usage_are_those_of_sshare(runs):
    usages = []

    def look(policy, view, shot, zero):
        tree = policy._sorted_by.tree
        for row in (row for row in shot if row["User"]):
            user = policy.site.accounts.users[row["Account"].strip(), row["User"], ""]
            assert tree.factor(user) == pytest.approx(float(row["FairShare"]), abs=1e-6)
            if view.now_us // S + zero not in ends:  # or else it is unknown which came first
                usages.append((tree.usage(user), int(row["RawUsage"])))

    for run in ref.runs_of(runs / "fairshare"):
        ends = {ref.unix(row["End"]) for row in ref.records(run).values()}
        shadow(run, "sshare", look)
    assert len(usages) > 100
    assert [ours for ours, _ in usages] == pytest.approx([theirs for _, theirs in usages], abs=1)


@pytest.mark.parametrize("name", ["backfill", "shared-nodes"])
def test_nine_in_ten_reservations_have_the_time_and_nodes_that_squeue_shows(runs, name):
    """Each is made on top of Slurm's earlier ones. Its snapshot may be of a cycle before the last start or end."""
    same = []

    def look(policy, view, shot, zero):
        controller, theirs = policy._controller, {row["JobID"]: row for row in shot}
        controller._take_news()
        nodes, plan = controller.nodes, Cycle(controller.runner, None).plan
        for request in controller.requests.in_order():
            row = theirs.get(request.entry.job.name)
            if request.entry.pending and row and row["SchedNodes"] != "(null)":
                start_us, free = plan.earliest(request, nodes.free_by(request.need, 0))
                their_us = int(ref.unix(row["ExpectedStart"]) - zero) * S
                mask = nodes.mask_of([view.pool.hosts[host] for host in expand_hosts(row["SchedNodes"])])
                same.append(abs(start_us - their_us) <= S and nodes.choose(free, request.need.nodes) == mask)
                plan.reserve(mask, their_us, request.limit_us)

    for run in ref.runs_of(runs / name):
        shadow(run, "squeue", look)
    assert sum(same) > 0.9 * len(same) > 400


def test_the_victims_are_those_that_slurm_chose(runs):
    folder = runs / "preempt-victims"
    trace = simulated(ref.workload_of(folder), folder / "slurm.conf", policy=ref.policy_of(folder))
    zero = ref.unix("2026-12-30T02:45:07")
    assert {line.job: (line.t, line.state) for line in only(trace, events.AttemptEnded)} == {
        f"j00{row['JobID']}_0": (
            ref.unix(row["End"]) - zero,
            "preempted" if row["QOS"] == "low" else "killed",
        )
        for row in ref.rows(folder / "run-1/sacct.txt")
        if row["State"] == "PREEMPTED"
    }


def test_the_jobs_that_are_refused_or_wait_for_ever_are_those_of_slurm(runs):
    folder = runs / "limits"
    trace = simulated(ref.workload_of(folder), folder / "slurm.conf", policy=ref.policy_of(folder))
    unplaced = {line.name[:4]: line.reason for line in only(trace, events.JobsUnplaced)}
    submitted, ran = ref.rows(folder / "submissions.csv", ","), ref.records(folder / "run-1")
    assert unplaced.keys() == {row["name"] for row in submitted if row["job_id_1"] not in ran}
    refused = {name for name, reason in unplaced.items() if "refuses" in reason}
    assert refused == {row["name"] for row in submitted if row["refused"]}
    assert "MaxTime=10 of partition main" in unplaced["j003"]
