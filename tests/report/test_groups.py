"""Tables by user, account and QOS."""

import mesowatt
from mesowatt.report import write_report
from mesowatt.report.groups import add_groups, group_rows, group_samples, group_tables
from mesowatt.report.runs import document_of
from mesowatt.report.tables import Result
from mesowatt.study.statistics import change_from, mean_of

CLUSTER = {"agents": [{"name": "a", "cpus": 1, "mem": 100}]}
JOBS = [
    {"name": "long", "cpu": 1, "ram": 1, "duration": 3600, "user": "ann", "deadline": 4000},
    {"name": "short", "cpu": 1, "ram": 1, "duration": 1200, "user": "<b>bob"},
]


def test_runs_stand_side_by_side_for_each_user(tmp_path):
    runs = [mesowatt.simulate(JOBS, CLUSTER, policy=policy) for policy in ("fcfs", "sjf")]
    document = document_of(runs)
    (table,) = document.groups
    cells = [dict(zip(table.header, map(str, row), strict=True)) for row in table.rows]
    assert [
        (row["User"], row["CPU share (%)"], row["Mean wait (s)"], row["Deadlines missed"]) for row in cells
    ] == [
        ("ann (fcfs)", "75", "0", "0"),
        ("ann (sjf)", "75", "1,200", "1"),
        ("<b>bob (fcfs)", "25", "3,600", "0"),
        ("<b>bob (sjf)", "25", "0", "0"),
    ]
    assert {"Fairness", "Deadlines missed"} <= set(document.headline.header)
    assert "Pre-emptions" not in document.headline.header + table.header
    write_report(runs[:1], tmp_path / "report.html")
    assert "&lt;b&gt;bob" in (tmp_path / "report.html").read_text(encoding="utf-8")


def samples(*waits):
    return group_samples(
        {
            seed: {"by_qos": {"groups": {"": {"mean_wait_s": wait}}, "others": {"jobs": 3}}}
            for seed, wait in enumerate(waits)
        }
    )


def test_a_scenario_has_means_over_seeds_and_changes_from_the_baseline():
    result = add_groups(Result("new", {}, "unknown"), samples(10, 30), samples(20, 60), mean_of, change_from)
    named, others = group_rows([result])
    assert (named["mean_wait_s"], named["mean_wait_s_change"]) == (20, -0.5)
    assert round(named["mean_wait_s_ci95"], 1) == 127.1  # t is 12.71 for one degree of freedom
    assert (others["others"], others["jobs"]) == (True, 3)
    (table,) = group_tables([result])
    assert [str(row[0]) for row in table.rows] == ["(none)", "(all others)"]
    assert str(table.rows[0][2]) == "20 ± 127 (-50.0%)"
