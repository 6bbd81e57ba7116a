"""The summary is one fold over events. The SQL views must agree with it, and so must a stored trace."""

import json

import msgspec
import pytest

import mesowatt
from mesowatt import InputError, Run
from mesowatt.analysis.fold import Fold, power, tally
from mesowatt_core import events
from tests.simulation.centre_chaos import CentreChaos
from tests.simulation.chaos import Chaos
from tests.simulation.digests import CASES, trace_of
from tests.support import DATA

# Each column is a figure of the summary.
FROM_THE_VIEWS = """
SELECT * FROM
(SELECT count(*) AS submitted, count(*) FILTER (state = 'finished') AS finished,
    count(*) FILTER (state = 'failed') AS failed, count(*) FILTER (state = 'running') AS running,
    count(*) FILTER (state = 'waiting') AS waiting, count(*) FILTER (state = 'unplaced') AS unplaced,
    avg(bounded_slowdown) AS mean_bounded_slowdown, avg(recorded_wait) AS recorded_mean_wait_s FROM jobs),
(SELECT sum(wait * jobs) / sum(jobs) AS mean_wait_s, max(wait) AS max_wait_s FROM waits),
(SELECT "end" - start AS makespan_s FROM span),
(SELECT coalesce(sum(cpu_seconds), 0) AS cpu_seconds FROM kinds),
(SELECT sum(watts * seconds) AS energy_j, max(watts) AS peak_watts,
    sum(watts * seconds) / sum(seconds) AS mean_watts FROM cluster_power),
(SELECT min(watts) AS p95_watts FROM (
    SELECT watts, sum(round(seconds * 1e6)) OVER (ORDER BY watts) / sum(round(seconds * 1e6)) OVER () AS share
    FROM cluster_power) WHERE share >= 0.95),
(SELECT avg(seconds) AS mean_scheduling_delay_s FROM scheduling_delays),
(SELECT sum(total) AS cost FROM hourly_cost),
(SELECT count(*) AS instances FROM instances),
(SELECT coalesce(sum(cpus_held), 0) AS cpus, coalesce(sum(mem_held), 0) AS mem,
    coalesce(sum(gpus_touched), 0) AS gpus_touched, coalesce(sum(gpus_held), 0) AS gpu_share FROM host_allocation)"""


def agrees_with_the_views(run):
    summary = run.summary
    figures = (
        summary | summary["jobs"] | {key: each["requested"] for key, each in summary["allocation"].items()}
    )
    (expected,) = run.query(FROM_THE_VIEWS)
    if expected["makespan_s"] == 0:
        expected["energy_j"] = figures["energy_j"] and 0
    for name, value in expected.items():
        assert figures[name] == (value if value is None else pytest.approx(value, rel=1e-11, abs=1e-9)), name
    for row in run.query("SELECT framework, sum(wait * jobs) / sum(jobs) AS wait FROM waits GROUP BY ALL"):
        assert summary["frameworks"][row["framework"]]["mean_wait_s"] == pytest.approx(row["wait"])
    agrees_on_owners_and_losses(run)
    if summary["fragmentation"] and (samples := run.table("packing")):
        assert summary["fragmentation"]["of_capacity"] == pytest.approx(samples[-1]["frag_of_capacity"])


def agrees_on_owners_and_losses(run):
    summary = run.summary
    for by in ("user", "account", "qos"):
        if grouping := summary[f"by_{by}"]:
            rows = {row[by]: row for row in run.table(f"by_{by}")}
            assert len(rows) == grouping["count"]
            for name, figures in grouping["groups"].items():
                assert figures == pytest.approx({key: rows[name][key] for key in figures}, abs=1e-6)
    (counts,) = run.query(
        "SELECT count(*) FILTER (deadline_missed) AS deadlines_missed, count(deadline) AS deadlines, "
        "coalesce(sum(preemptions), 0) AS preemptions FROM jobs"
    )
    assert counts == {name: summary[name] for name in counts}
    lost = run.table("lost_work") if run._database.has("attempt_ended") else []
    for cause, figures in summary["lost_work"].items():
        rows = [row for row in lost if row["cause"] == cause]
        assert figures["attempts"] == len(rows)
        assert figures["cpu_seconds"] == pytest.approx(sum(row["cpu_seconds"] for row in rows), abs=1e-3)
        if figures["energy_j"] is not None:
            assert figures["energy_j"] == pytest.approx(
                sum(row["energy_j"] for row in rows), rel=1e-6, abs=1e-3
            )


def stored(folder, text):
    (folder / "trace.jsonl").write_bytes(text)
    return Run(folder)


def decoded(text):
    return msgspec.json.Decoder(events.any_event_type()).decode_lines(text)


@pytest.mark.parametrize("name", CASES)
def test_the_views_agree_on_every_digest_case(name, tmp_path):
    agrees_with_the_views(stored(tmp_path, trace_of(name)))


@pytest.mark.parametrize("share", [0.3, 0.6, 1])
@pytest.mark.parametrize("seed", range(6))
def test_the_views_agree_under_chaos_wherever_the_trace_stops(seed, share, tmp_path):
    lines = Chaos(seed).run().lines
    agrees_with_the_views(stored(tmp_path, b"\n".join([*lines[: int(share * len(lines))], b""])))


@pytest.mark.parametrize("seed", range(4))
def test_the_views_agree_on_owners_dependencies_and_victims_under_chaos(seed, tmp_path):
    lines = CentreChaos(seed).run().lines
    share = 0.6 if seed % 2 else 1
    agrees_with_the_views(stored(tmp_path, b"\n".join([*lines[: int(share * len(lines))], b""])))


@pytest.mark.parametrize("trace", sorted(DATA.glob("run-*/trace.jsonl")), ids=lambda path: path.parent.name)
def test_the_views_agree_on_stored_runs(trace):
    agrees_with_the_views(Run(trace))


@pytest.mark.parametrize("until", [0, 15, 25, 70, None])
def test_a_simulation_has_the_very_summary_of_its_trace(until):
    jobs = [{"name": "j", "cpu": 3, "ram": 1, "inst": 9, "duration": 20.1, "watts": 33.3}]
    cluster = {"agents": [{"name": "a", "count": 2, "cpus": 4, "mem": 8, "watts": 90, "idle_watts": 7}]}
    run = mesowatt.simulate(jobs, cluster, until=until, carbon=300, fault="crash:host=a-01,at=10,for=30")
    assert json.dumps(run.summary) == json.dumps(Run(run.folder).summary)
    agrees_with_the_views(run)


def test_the_views_agree_where_many_agents_share_a_line_of_power():
    jobs = [
        {"name": name, "cpu": 4, "ram": 1, "units": units, "duration": 20, "submit": submit}
        for name, units, submit in [("a", 40, 0), ("b", 35, 5), ("c", 80, 6)]
    ]
    cluster = {"agents": [{"name": "a", "count": 80, "cpus": 4, "mem": 8, "watts": 90, "idle_watts": 7}]}
    run = mesowatt.simulate(jobs, cluster, policy="fcfs")
    assert b"powers_changed" in (run.folder / "trace.jsonl").read_bytes()
    assert run.summary["energy_j"] == 80 * 7 * 45 + (40 + 35 + 80) * 90 * 20
    agrees_with_the_views(run)


def test_batches_and_compaction_change_nothing_and_ended_jobs_are_forgotten(monkeypatch):
    lines = decoded(trace_of("easy with faults"))
    whole, single = Fold(), Fold()
    whole.feed(lines)
    monkeypatch.setattr(tally, "_MOST_TERMS", 2)
    monkeypatch.setattr(power, "_MOST_UNPACKED", 2)
    for line in lines:
        single.feed([line])
    jobs = single._jobs
    assert not (single._tasks._held or jobs.open or jobs.single or jobs._numbered or single._lone.release())
    assert max(len(each.new) for each in jobs.total().series) <= 2
    assert single.finish() == whole.finish()


@pytest.mark.parametrize("name", CASES)
def test_the_short_cut_for_lone_jobs_changes_no_figure(name):
    lines = decoded(trace_of(name))
    short, long = Fold(), Fold()
    short.feed(lines)
    for line in lines:  # it needs a task's end and its job's in one batch
        long.feed([line])
    assert json.dumps(short.finish()) == json.dumps(long.finish())


def test_a_power_line_may_be_dated_long_before_its_neighbours(trace, monkeypatch):
    monkeypatch.setattr(power, "_MOST_UNPACKED", 0)
    for host in "ab":
        trace.agent(host, watts=100)
    trace.power("a", (0, 10), (4, 50), (8, 10))
    trace.power("b", (0, 20))
    trace.add("power", 9, host="b", at=2, watts=70)
    trace.job("j", "a", 0, 10)
    run, fold = trace.run(), Fold()
    for line in decoded((run.folder / "trace.jsonl").read_bytes()):
        fold.feed([line])
    summary = fold.finish()
    assert (summary["energy_j"], summary["peak_watts"]) == (6 * 10 + 4 * 50 + 2 * 20 + 8 * 70, 120)
    agrees_with_the_views(run)


def test_numbers_too_large_to_add_are_refused(trace):
    trace.agent("a", watts=100)
    trace.power("a", (0, 1e305), (1, 0))
    trace.job("j", "a", 0, 10)
    with pytest.raises(InputError, match="too large"):
        _ = trace.run().summary
