"""What the charts and tables hold, for traces that are small enough to work out by hand."""

import pytest

from mesowatt.analysis.run import Run
from mesowatt.report import schedule, series
from mesowatt.report.runs import document_of
from mesowatt_core.errors import InputError
from tests.analysis.test_elektron import logs
from tests.analysis.traces import columns


def charts(*runs, labels=None):
    return {chart.name: chart for chart in document_of(runs, labels).charts}


def cells(table):
    return [dict(zip(table.header, (cell.text for cell in row), strict=True)) for row in table.rows]


def one_job(trace, seconds=10, watts=None, **agent):
    trace.agent("a", **agent, **({"watts": 200, "idle_watts": 20} if watts else {}))
    if watts:
        trace.power("a", (0, watts))
    trace.job("j", "a", 0, seconds)
    return trace.run()


def test_tasks_that_overlap_get_their_own_lanes_and_a_free_lane_is_used_again(new_trace):
    trace = new_trace()
    trace.agent("idle")
    trace.agent("busy")
    for job, start, end in (("x", 0, 5), ("y", 1, 9), ("z", 5, None)):
        trace.job(job, "busy", start, end)

    rows = charts(trace.run(12, "until"))["gantt"].rows

    assert columns(rows, "job", "start_s", "end_s", "top", "bottom") == [
        ("x", 0, 5, 1.08, 1.5),
        ("y", 1, 9, 1.5, 1.92),
        ("z", 5, 12, 1.08, 1.5),
    ]


def test_too_many_tasks_become_mean_counts_on_groups_of_hosts(new_trace, monkeypatch):
    monkeypatch.setattr(schedule, "_GRID_ROWS", 2)
    monkeypatch.setattr(schedule, "_GRID_COLUMNS", 4)
    trace = new_trace()
    for host in "abc":
        trace.agent(host)
    for job, host, start, end in (("x", "a", 0, 40), ("y", "b", 5, 25), ("z", "c", 12, 14)):
        trace.job(job, host, start, end)

    grid = schedule.by_host(trace.run(), 0, 40, most_bars=2)

    assert columns(grid.rows, "hosts", "start_s", "tasks_per_host") == [
        ("a to b", 0, 0.75),  # (10 + 5) task-seconds / 10 s / 2 hosts
        ("a to b", 10, 1),
        ("a to b", 20, 0.75),
        ("a to b", 30, 0.5),
        ("c", 10, 0.2),
    ]


def test_binned_power_keeps_the_energy_and_the_peak(new_trace, monkeypatch):
    monkeypatch.setattr(series, "MOST_STEPS", 3)
    monkeypatch.setattr(series, "BINS", 2)
    trace = new_trace()
    trace.agent("a", watts=1000)
    trace.power("a", (0, 100), (4, 900), (5, 100), (15, 200))
    trace.job("j", "a", 0, 20)

    rows = charts(trace.run())["power"].rows

    assert columns(rows, "t_s", "watts", "least", "most") == [
        (0, 180, 100, 900),  # (9 x 100 + 900) / 10
        (10, 150, 100, 200),
        (20, 150, 100, 200),
    ]


def test_a_thinned_curve_keeps_both_ends_of_a_flat_stretch(new_trace, monkeypatch):
    monkeypatch.setattr(series, "BINS", 2)

    rows = series.thinned(one_job(new_trace()), "SELECT unnest([1, 2, 3, 97, 98, 100]) AS t", "t")

    assert [row["t"] for row in rows] == [1, 3, 97, 100]


def test_power_is_shown_with_the_caps_the_budget_and_the_policy_in_force(new_trace):
    trace = new_trace(budget_watts=210)
    for host in "ab":
        trace.agent(host, watts=100, idle_watts=20)
        trace.power(host, (0, 50))
    trace.job("j", "a", 0, 10)
    trace.add("cap", 2, host="a", at=2, cap=0.5, watts=60)
    trace.add("cap", 6, host="a", at=6, cap=0.75, watts=90)
    for at, policy in ((0, "bin-pack"), (3, "bin-pack"), (7, "max-min")):
        trace.add("policy_switched", at, framework="f", at=at, policy=policy)

    rows = charts(trace.run())["power"].rows

    assert [(row["series"], row["t_s"], row.get("watts") or row["policy"]) for row in rows] == [
        *[("draw", 0, 100), ("draw", 10, 100)],
        *[("sum of caps", t, watts) for t, watts in ((0, 240), (2, 180), (6, 210), (10, 210))],
        *[("budget", 0, 210), ("budget", 10, 210)],
        *[("policy", 0, "bin-pack"), ("policy", 7, "max-min")],
    ]


@pytest.mark.parametrize(
    ("capper", "high", "low"),
    [
        ("extrema", 700, 400),
        ("prog_extrema:high=1e3", 1000, 400),
        ("progressive-extrema:low=5,window=2,high=9.5", 9.5, 5),
        ("my-extrema:high=3", None, None),
    ],
)
def test_the_thresholds_of_extrema_are_drawn_whether_given_or_defaults(new_trace, capper, high, low):
    trace = new_trace()
    trace.lines[-1]["capper"] = capper

    levels = {row["series"]: row["watts"] for row in charts(one_job(trace, watts=50))["power"].rows}

    assert (levels.get("high threshold"), levels.get("low threshold")) == (high, low)


def test_waits_colocation_allocation_and_queue(new_trace):
    trace = new_trace()
    trace.agent("a", cpus=4, mem=1000)
    for job, kind, start in (("x", "p", 0), ("y", "p", 0), ("z", "q", 2), ("w", "q", 6)):
        trace.job(job, "a", start, 10, kind=kind)

    found = charts(trace.run())

    assert columns(found["waits"].rows, "wait_s", "share_of_jobs") == [(0, 0), (0, 0.5), (2, 0.75), (6, 1)]
    assert columns(found["colocation"].rows, "kind", "other_kind", "seconds") == [
        *[("p", "p", 10), ("p", "q", 24)],  # 2 x (8 + 4)
        *[("q", "p", 24), ("q", "q", 4)],
    ]
    assert [row["ratio"] for row in found["allocation"].rows] == [0.5, 0.75, 1, 0, 0.2, 0.3, 0.4, 0]
    assert [row["count"] for row in found["queue"].rows] == [2, 1, 0, 0, 2, 3, 4, 0]


def test_unknown_energy_is_said_and_never_drawn(new_trace):
    known, unknown = one_job(new_trace("a"), watts=100), one_job(new_trace("b"))

    document = document_of([known, unknown], ["known", "dark"])

    assert columns(cells(document.headline), "Energy (J)", "Peak power (W)", "Power is") == [
        ("1,000", "100", "modelled"),
        ("unknown", "unknown", "unknown"),
    ]
    found = {chart.name: chart for chart in document.charts}
    assert columns(found["makespan-energy"].rows, "run", "makespan_s", "energy_j") == [("known", 10, 1000)]
    (power,) = (section for section in document.sections if section.title == "Power")
    assert [chart.name for chart in power.charts] == ["power-known"]
    assert power.caption.endswith("It is unknown for: dark.")


def test_runs_side_by_side_share_axes_and_colours(new_trace):
    first, second = new_trace("a"), new_trace("b")
    for trace, kinds, end in ((first, "pq", 10), (second, "rq", 30)):
        trace.agent("a")
        for kind in kinds:
            trace.job(kind, "a", 0, end)

    found = charts(first.run(), second.run(), labels=["a", "b"])

    one, other = (found[name].spec()["encoding"] for name in ("gantt-a", "gantt-b"))
    colours = [dict(zip(*each["color"]["scale"].values(), strict=True)) for each in (one, other)]
    assert colours[0]["q"] == colours[1]["q"]
    assert len({*colours[0].values(), *colours[1].values()}) == 3
    assert one["x"]["scale"]["domain"] == other["x"]["scale"]["domain"] == [0, 30]
    assert one["x"]["title"] == "Time (s)"


def test_a_long_run_is_shown_in_hours_and_its_data_stays_in_seconds(new_trace):
    gantt = charts(one_job(new_trace(), 36_000))["gantt"]

    assert gantt.spec()["encoding"]["x"]["title"] == "Time (h)"
    assert gantt.spec()["encoding"]["x"]["scale"]["domain"] == [0, 10]
    assert gantt.rows[0]["end_s"] == 36_000


def test_an_empty_and_a_cut_off_run_are_shown_with_warnings(new_trace):
    empty, cut = new_trace("empty").run(), one_job(new_trace("cut"))
    path = cut.folder / "trace.jsonl"
    path.write_bytes(path.read_bytes()[:-10])

    document = document_of([empty, Run(cut.folder)])

    assert columns(cells(document.headline), "Run", "Makespan (s)") == [
        ("first-fit (empty)", "unknown"),
        ("first-fit (cut)", "10"),
    ]
    assert "is cut off" in document.notes[0]


def test_elektrons_logs_stand_beside_a_new_run(new_trace, tmp_path):
    (tmp_path / "old").mkdir()

    document = document_of([logs(tmp_path / "old"), one_job(new_trace(), watts=100)])

    assert columns(cells(document.headline), "Run", "Jobs finished", "Energy (J)", "Power is") == [
        ("Elektron", "unknown", "265", "measured"),
        ("first-fit", "1", "1,000", "modelled"),
    ]
    found = {chart.name: chart for chart in document.charts}
    assert columns(found["gantt-elektron"].rows, "start_s", "end_s") == [(0, None), (2, None)]
    assert "allocation-elektron" not in found


def test_a_real_and_a_simulated_run_give_the_error(new_trace):
    real = one_job(new_trace("real", mode="live"), 10, 100, power="measured", executor="process")
    simulated = one_job(new_trace("simulated"), 11, 80)
    other = new_trace("other")
    other.agent("a")
    other.job("another kind", "a", 0, 5)

    (table,) = document_of([real, other.run(), simulated], ["real", "other", "model"]).errors

    assert table.caption == "Simulated: model. Real: real."
    assert [[cell.text for cell in row] for row in table.rows] == [
        ["Makespan (s)", "10", "11", "+10.0%"],
        ["Energy (J)", "1,000", "880", "-12.0%"],
        ["Peak power (W)", "100", "80", "-20.0%"],
        ["Mean run time of j (s)", "10", "11", "+10.0%"],
    ]


def test_an_emulated_live_run_is_not_passed_off_as_a_measurement(new_trace):
    runs = [one_job(new_trace("live", mode="live"), watts=100), one_job(new_trace(), watts=100)]

    (table,) = document_of(runs).errors

    assert "tasks were emulated" in table.caption
    assert "does not test the power model" in table.caption


def test_instances_and_cost(new_trace):
    runs = []
    for name, start, end in (("short", 60, 3600), ("long", 0, 7200)):
        trace = new_trace(name)
        trace.instance("i-1", 0, end, price=2)
        trace.job("j", "i-1", start, 100)
        runs.append(trace.run())

    found = charts(*runs, labels=["short", "long"])

    assert columns(found["cost-wait"].rows, "run", "mean_wait_s", "cost") == [
        ("short", 60, 2),
        ("long", 0, 4),
    ]
    assert columns(found["cost"].rows, "t_s", "cost") == [(0, 0), (3600, 2), (0, 0), (7200, 4)]
    assert columns(found["instances-long"].rows, "t_s", "count") == [(0, 1), (7200, 0)]


def test_a_packing_experiment_is_drawn_against_arrived_workload(new_trace):
    trace = new_trace(fill=1.5)
    trace.agent("a", gpus=2)
    for t, shares in ((0, [1, 0]), (1, [0, 0.5])):
        trace.job(f"j{t}", "a", t, submit=t, gpu_shares=shares, entry={"gpus": sum(shares)})
    trace.submit("too late", 2, gpus=1)

    found = charts(trace.run(3))

    assert columns(found["packing-allocation"].rows, "arrived", "allocated") == [
        (0.5, 0.5),
        (0.75, 0.75),
        (1.25, 0.75),
    ]
    assert "packing-power" not in found


def test_cores_and_devices_are_shown_only_where_they_were_named(new_trace):
    trace = new_trace()
    trace.agent("a", cpus=8, gpus=1)
    trace.job("wide", "a", 0, 5, cpus=3, cores=[2, 3, 4])
    trace.job("device", "a", 1, 4, cpus=0, gpu_shares=[1])

    rows = charts(trace.run())["cores"].rows

    assert columns(rows, "job", "resource", "top", "bottom") == [
        ("wide", "cpu", 2, 5),
        ("device", "gpu", 8, 10),
    ]
    assert "cores" not in charts(one_job(new_trace("plain")))


def test_beyond_a_dozen_runs_all_are_in_the_table_and_the_page_says_what_is_drawn(new_trace, monkeypatch):
    monkeypatch.setattr("mesowatt.report.runs.MOST_DRAWN", 1)
    run = one_job(new_trace(), watts=100)

    document = document_of([run, run], ["same", "same"])

    assert [row["Run"] for row in cells(document.headline)] == ["same", "same #2"]
    assert "The charts over time show 1 of the 2 rows." in document.remarks


def test_labels_must_match_the_runs(new_trace):
    with pytest.raises(InputError, match="there are 2 for 1"):
        document_of([one_job(new_trace())], ["a", "b"])
