"""The table, from outcomes that are made up."""

from pathlib import Path

from mesowatt.report.metrics import METRICS
from mesowatt.study.planning import plan
from mesowatt.study.results import Comparison
from mesowatt.study.scenarios import read_study
from mesowatt.study.trial import Record


def record(makespan_s, finished=2, **figures):
    jobs = {"submitted": 2, "finished": finished, "running": 0}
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
