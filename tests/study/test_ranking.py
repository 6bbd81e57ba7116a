"""The table, from outcomes that are made up."""

from pathlib import Path

import pytest

from mesowatt.report.metrics import METRICS
from mesowatt.report.tables import brief, headline
from mesowatt.study.planning import plan
from mesowatt.study.results import Comparison
from mesowatt.study.scenarios import read_study
from mesowatt.study.trial import Record
from mesowatt_core.errors import InputError


def record(makespan_s, finished=2, waiting=0, **figures):
    jobs = {"submitted": 2, "finished": finished, "running": 0, "waiting": waiting}
    summary = dict.fromkeys([*METRICS, "plan", "allocation"]) | {
        "jobs": jobs,
        "power": "modelled",
        "instances": 0,
    }
    return Record("", "", summary | {"makespan_s": makespan_s} | figures, [])


def compared(outcomes, **flags):
    seeds = len(next(iter(outcomes.values())))
    study = read_study(
        Path("jobs.json"), {"cluster": "cluster.toml", "policy": [*outcomes], "seeds": seeds} | flags
    )
    trials = plan(study)
    return Comparison(
        study, trials, {each.name: outcomes[each.scenario][each.options.seed] for each in trials}
    )


def ranks(comparison):
    return [(each.rank, each.label) for each in comparison.results]


def test_ties_share_a_rank_and_leaving_jobs_out_wins_nothing(lab):
    comparison = compared(
        {"once": [record(1, finished=1)], "fcfs": [record(9)], "sjf": [record(5)], "ljf": [record(5)]}
    )

    assert ranks(comparison) == [(1, "sjf"), (1, "ljf"), (3, "fcfs"), (4, "once")]
    assert "smaller share of its jobs ranks lower" in " ".join(comparison.remarks())


def test_unknown_energy_does_not_rank_as_none_used(lab):
    comparison = compared({"fcfs": [record(1)], "sjf": [record(2, energy_j=7)]}, rank_by="energy_j")

    assert ranks(comparison) == [(1, "sjf"), (None, "fcfs")]


def test_elastic_clusters_are_ranked_by_cost(lab):
    outcomes = {"fcfs": [record(1, cost=9, instances=1)], "sjf": [record(2, cost=3, instances=1)]}

    assert ranks(compared(outcomes)) == [(1, "sjf"), (2, "fcfs")]


def test_it_says_where_seeds_change_nothing(lab):
    comparison = compared({"fcfs": [record(10)] * 3, "sjf": [record(10), record(12), record(14)]})

    fixed, varied = comparison.scenario_rows()
    assert (fixed["makespan_s"], fixed["makespan_s_ci95"], fixed["makespan_s_change"]) == (10, None, None)
    assert (varied["makespan_s"], varied["makespan_s_change"]) == (12, 0.2)
    assert (round(varied["makespan_s_ci95"], 3), round(varied["makespan_s_change_ci95"], 4)) == (
        4.968,
        0.4968,
    )
    assert "Seeds change nothing for fcfs:" in " ".join(comparison.remarks())


def test_failed_runs_are_counted_and_left_out_of_the_means(lab):
    comparison = compared({"fcfs": ["broke"] * 2, "sjf": [record(4), "broke"]})

    assert [(each.label, each.about, each.notes, each.changes) for each in comparison.results] == [
        ("sjf", "1 of 2 runs", ["seed 1: failed: broke"], {}),
        ("fcfs", "baseline, 0 of 2 runs, failed", ["failed: broke"], {}),
    ]
    assert comparison.results[0].figures["makespan_s"] == (4, None)
    assert "No change can be given from fcfs" in " ".join(comparison.remarks())


def test_a_cloud_bill_is_named_and_never_set_against_a_total(lab):
    bill, dearer = (record(2, cost=cost, cost_is="cloud bill", instances=1) for cost in (3, 6))
    total = record(1, cost=9, cost_is="total", instances=1)

    bills = compared({"fcfs": [dearer], "sjf": [bill]})
    mixed = compared({"fcfs": [total], "sjf": [bill]}, rank_by="cost")

    assert ranks(bills) == [(1, "sjf"), (2, "fcfs")]
    assert [str(row[1]) for row in headline(bills.results, ["cost"]).rows] == ["sjf", "fcfs (baseline)"]
    assert "Cloud bill" in headline(bills.results).header
    assert ranks(mixed) == [(None, "fcfs"), (None, "sjf")]
    assert [str(row[1]) for row in headline(mixed.results, ["cost"]).rows] == ["9 (total)", "3 (cloud bill)"]
    assert "only cloud bills" in next(mixed.remarks())
    assert compared({"fcfs": [total], "sjf": [bill]}).rank_by == "makespan_s"


def test_the_priced_part_of_an_unknown_cost_is_shown_and_not_ranked(lab):
    whole = record(1, cost=9, priced_cost=9, cost_is="total")
    comparison = compared(
        {"fcfs": [whole], "sjf": [record(1, priced_cost=2, cost_is="unknown")]}, rank_by="cost"
    )

    assert ranks(comparison) == [(1, "fcfs"), (None, "sjf")]
    row = headline(comparison.results, ["cost", "priced_cost"]).rows[1]
    assert [str(cell) for cell in row[2:4]] == ["unknown", "2"]
    with pytest.raises(InputError, match="cannot rank by 'priced_cost'"):
        compared({"fcfs": [whole]}, rank_by="priced_cost")


def test_slowdown_ranks_nothing_while_jobs_are_left_waiting(lab):
    starving = record(9, finished=1, waiting=1, mean_bounded_slowdown=1)
    comparison = compared(
        {"fcfs": [record(9, mean_bounded_slowdown=4)], "sjf": [starving]}, rank_by="mean_bounded_slowdown"
    )

    assert ranks(comparison) == [(None, "fcfs"), (None, "sjf")]
    assert "mean_bounded_slowdown" not in comparison.results[1].changes
    assert "leaves out the jobs that still wait" in next(comparison.remarks())


def test_leaving_jobs_unplaced_does_not_win_by_waits(lab):
    outcomes = {"once": [record(1, finished=1, max_wait_s=0)], "fcfs": [record(2, max_wait_s=5)]}

    assert ranks(compared(outcomes, rank_by="max_wait_s")) == [(1, "fcfs"), (2, "once")]


def test_a_run_that_its_capper_sat_out_is_a_failure(lab):
    idle = record(1, capper_sat_out=True)
    idle.warnings.append("the capper missed 114 of 114 seconds")

    comparison = compared({"fcfs": [idle], "sjf": [record(2)]})

    assert ranks(comparison) == [(1, "sjf"), (None, "fcfs")]
    assert list(comparison.scenario_rows())[1]["warnings"] == "failed: the capper missed 114 of 114 seconds"


def test_an_estimate_and_a_live_delay_get_columns_only_where_there_are_some(lab):
    plain = record(1, energy_j=50, energy_estimated_j=0)
    live = record(2, energy_j=60, energy_estimated_j=20, mean_scheduling_delay_s=3)

    table = brief(compared({"fcfs": [plain], "sjf": [live]}).results)

    columns = {title: [row[at].text for row in table.rows] for at, title in enumerate(table.header)}
    assert columns["Estimated part of energy (J)"] == ["0", "20"]
    assert columns["Scheduling delay (s)"] == ["-", "3"]
    assert len(brief(compared({"fcfs": [plain]}).results).header) == len(table.header) - 2


def test_a_rank_that_the_paired_intervals_do_not_support_is_a_tie(lab):
    makespans = {
        "fcfs": (100, 200, 300),
        "sjf": (101, 199, 302),  # 0.3 ± 1.7% more than fcfs
        "ljf": (151, 264, 382),  # 65 ± 37 more than sjf, though the means are ± 250
    }

    comparison = compared({name: list(map(record, each)) for name, each in makespans.items()})

    assert ranks(comparison) == [(1, "fcfs"), (1, "sjf"), (3, "ljf")]
    assert "Scenarios tie" in " ".join(comparison.remarks())
    assert "Seeds do not redraw the workload" in " ".join(comparison.remarks())


def test_no_rank_falls_between_two_that_cannot_be_told_apart(lab):
    makespans = {"fcfs": (10, 10, 10), "sjf": (8, 12, 16), "ljf": (14, 14, 14), "easy": (30, 30, 30)}

    comparison = compared({name: list(map(record, each)) for name, each in makespans.items()})

    assert [each.rank for each in comparison.results] == [1, 1, 1, 4]


def pooled(lab, makespans, seeds=1):
    """By policy, workload and seed."""
    for at in range(3):
        (lab / f"{at}.json").write_text((lab / "jobs.json").read_text() + " " * at)
    table = {"workload": [f"{at}.json" for at in range(3)], "cluster": "cluster.toml", "pool": "workload"}
    study = read_study(table, {"policy": [*makespans], "seeds": seeds})
    trials = plan(study)
    values = {t.name: makespans[t.scenario][int(t.workload[0])][t.options.seed] for t in trials}
    return Comparison(
        study, trials, {name: record(each) if each else "broke" for name, each in values.items()}
    )


def test_the_seeds_of_a_pooled_workload_count_once(lab):
    (result,) = pooled(lab, {"fcfs": [(9, 11), (12, 12), (13, 15)]}, seeds=2).results

    assert result.figures["makespan_s"] == pytest.approx((12, 4.968), abs=1e-3)  # as of 10, 12 and 14


def test_failing_on_the_hardest_workload_wins_nothing(lab):
    comparison = pooled(lab, {"fcfs": [[10], [20], [900]], "sjf": [[11], [22], [None]]})

    assert ranks(comparison) == [(1, "fcfs"), (None, "sjf")]
    assert comparison.results[1].changes["makespan_s"].value == pytest.approx(0.1)


def test_no_rank_stands_beside_a_change_whose_interval_holds_zero(lab):
    """The differences are 10 ± 2.5, but leaving out one pair moves the ratio between 1.38 and 4.2."""
    makespans = {"fcfs": (1, 5, 50), "sjf": (10, 15, 61)}
    outcomes = {name: list(map(record, each)) for name, each in makespans.items()}

    comparison = compared(outcomes)

    change = comparison.results[1].changes["makespan_s"]
    assert change.value == pytest.approx(30 / 56) and change.margin > change.value
    assert ranks(comparison) == [(1, "fcfs"), (1, "sjf")]


def test_no_tie_stands_beside_a_change_whose_interval_leaves_out_zero(lab):
    """Each takes about twice as long, though the differences are 37 ± 136."""
    makespans = {"fcfs": (1, 10, 100), "sjf": (2, 21, 200)}

    comparison = compared({name: list(map(record, each)) for name, each in makespans.items()})

    assert ranks(comparison) == [(1, "fcfs"), (2, "sjf")]
