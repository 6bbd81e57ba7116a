import itertools
import json

import pytest

from mesowatt.study.api import search
from mesowatt.study.definition import define
from mesowatt.study.search.goals import read_constraints, read_objectives, undominated
from mesowatt.study.search.problem import Problem
from mesowatt.study.search.sampler import Seen, propose
from mesowatt.study.search.space import read_space
from mesowatt_core.errors import InputError
from tests.study.test_compare import table
from tests.study.test_replicates import write_log

STUDY = {"workload": "jobs.json", "cluster": "cluster.toml"}
WATTS = {"objectives": ["makespan_s", "peak_watts"], "vary": {"capper.watts": {"from": 60, "to": 100}}}


def problem(study=STUDY, **table):
    return Problem(define(study | {"search": WATTS | table}, {}))


def test_the_front_is_what_nothing_beats():
    assert undominated([(2, 2), (1, 3), (2, 3), (3, 1), (2, 2), (3, 2)]) == [1, 0, 3]


def test_objectives_have_their_natural_direction_unless_told():
    given = ["Energy-J", "utilization", "maximize mean_watts", "min: finished", "a.count"]

    assert [each.sign for each in read_objectives(given, ["a.count"])] == [1, -1, -1, 1, 1]


@pytest.mark.parametrize(
    ("text", "value", "excess"),
    [
        *(("max_wait_s <= 200", value, excess) for value, excess in ((200, 0), (250, 0.25))),
        ("max_wait_s<200", 200, 1e-9),
        ("utilization ≥ 0.5", 0.25, 0.5),
        ("deadlines_missed == 0", 3, 3),
        ("max_wait_s <= 1.25 * baseline", 150, 0.2),
    ],
)
def test_a_constraint_says_how_far_it_is_broken(text, value, excess):
    (constraint,) = read_constraints(text)

    assert constraint.excess(value, 100 if constraint.relative else 1) == pytest.approx(excess)


def explored(vary, cost, trials, seed=0):
    space, seen = read_space(vary), []
    while len(seen) < trials and (points := propose(space, seen, 4, seed, repr)):
        seen += [Seen(point, *cost(space.values(point))) for point in points]
    return [space.values(each.point) for each in seen]


def test_it_closes_in_on_the_best_feasible_point_and_follows_its_seed():
    vary = {"a.x": {"from": 0.0, "to": 1.0}}

    def cost(values):  # the least x is best, but below 0.6 it is infeasible
        return (values["a.x"],), max(0, 0.6 - values["a.x"])

    tried = [each["a.x"] for each in explored(vary, cost, 32)]

    assert sum(abs(x - 0.6) < 0.2 for x in tried[12:]) >= 14  # 8 by chance
    assert explored(vary, cost, 16) == [{"a.x": x} for x in tried[:16]] != explored(vary, cost, 16, seed=1)


def test_a_small_space_is_tried_whole_and_nothing_twice():
    vary = {"a": {"cpus": {"from": 1, "to": 4, "log": True}}, "retries": {"from": 0, "to": 10, "step": 10}}

    tried = explored(vary | {"policy": ["fcfs", "sjf"]}, lambda values: ((values["a.cpus"],), 0), 60)

    assert sorted(tuple(each.values()) for each in tried) == [
        *itertools.product([1, 2, 3, 4], [0, 10], ["fcfs", "sjf"])
    ]


def test_whole_bounds_give_fractions_only_where_the_option_takes_them(lab):
    study = STUDY | {"plugin": "plugin.py", "policy": "fcfs:priority=wide"}

    space = problem(
        study, vary={key: {"from": 1, "to": 2} for key in ("priority.scale", "policy.power")}
    ).space

    assert [each.whole for each in space.dimensions.values()] == [False, True]


def test_what_is_held_out_is_later_windows_or_new_seeds(lab):
    def replicates(study):
        found = problem(study)
        entrant = found.entrant(1, {"capper.watts": 90})
        return [
            [str(each.replicate) for each in some] for some in (entrant.trials, found.held_out(entrant)[1])
        ]

    windows = [f"window {number}, seed 0" for number in (1, 2, 3)]
    assert replicates(write_log(lab, 0, 100, 200) | {"windows": 3}) == [windows[:2], windows[2:]]
    seeds = [f"seed {number}" for number in range(7)]
    assert replicates(STUDY | {"workload": "generate:jobs=3", "seeds": 2}) == [seeds[:2], seeds[2:]]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"objectives": ["energy"]}, "did you mean 'energy_j'"),
        ({"objectives": []}, "it needs objectives"),
        ({"constraints": ["max_wait_s <= 1h"]}, "like max_wait_s <= 3600"),
        ({"constraints": ["max_wait_s <= baseline"]}, r"one of the \[\[scenarios\]\]"),
        ({"trails": 5}, "did you mean 'trials'"),
        ({"trials": 0}, ">= 1"),
        ({"vary": {"capper.watts": {"from": 9, "to": 9}}}, "vary: capper.watts: from must be below to"),
        ({"vary": {"capper.watts": {"from": 0, "to": 9, "log": True}}}, "above 0"),
        ({"vary": {"capper.watts": {"from": 1, "to": 9}}}, "budget"),
        ({"vary": {"capper.watts": 900}}, "a list of choices, or a range"),
        ({"vary": {"policy.wats": [1, 2]}}, "no policy of the study has that option"),
        ({"vary": {"policy": ["fcfs", "sfj"]}}, "unknown policy 'sfj'"),
        ({"vary": {"seed": [1, 2]}}, "cannot be varied"),
        ({"holdout": {"jobs": "1:"}}, "shares jobs with the search"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(lab, table, message):
    with pytest.raises(InputError, match=message):
        problem(**table)


def test_a_trial_that_leaves_jobs_unfinished_does_not_win(lab):
    # `once` drops the job that does not fit at once, and so ends in half the time.
    table_ = {"objectives": "makespan_s", "vary": {"policy": ["once", "fcfs"]}}

    findings = search(STUDY | {"watts_as_resource": True, "search": table_}, "out")

    assert table("out/front.csv", "policy", "makespan_s") == [("fcfs", "200")]
    assert ("once", "100", "left jobs unfinished") in table(
        "out/trials.csv", "policy", "makespan_s", "verdict"
    )
    assert "There is no unseen replicate" in " ".join(findings.remarks())


@pytest.mark.system
def test_neither_workers_nor_resuming_change_a_search(lab, mesowatt):
    (lab / "study.toml").write_text("""
        workload = "jobs.json"
        cluster = "cluster.toml"
        policy = "fcfs"
        [search]
        objectives = ["makespan_s", "peak_watts"]
        constraints = ["makespan_s <= 200"]
        trials = 16
        holdout = 0
        vary = { "capper.watts" = { from = 40, to = 100 } }
    """)

    mesowatt("search", "study.toml", "--out", "whole", "--workers", 3)
    mesowatt("search", "study.toml", "--out", "resumed", "--workers", 1, "--trials", 6)
    done = mesowatt("search", "study.toml", "--out", "resumed", "--workers", 1)

    assert "[16/16] capper.watts=" in done.stderr
    assert " 0 kept" not in done.stderr
    for name in ("front.csv", "trials.csv"):
        assert (lab / "whole" / name).read_text() == (lab / "resumed" / name).read_text()
    # The jobs ask for 160 W in all, and advance by the root of the share that the budget has above the idle 50 W.
    front = [tuple(map(float, row)) for row in table("whole/front.csv", "capper.watts", "makespan_s")]
    assert len(front) > 3
    for watts, makespan_s in front:
        assert makespan_s == pytest.approx(100 * (160 / (watts - 50)) ** 0.5, rel=1e-3)
        assert makespan_s <= 200


@pytest.mark.system
def test_a_winner_that_suits_only_the_jobs_it_saw_is_shown_up(lab):
    # The first job runs alone, and sjf then takes the short one before the long.
    for name, jobs in (("seen", [(0, 10), (1, 90), (1, 10)]), ("unseen", [(0, 10), (1, 90), (9, 10)])):
        entries = [
            {"name": f"j{n}", "cpu": 2, "ram": 1, "submit": t, "duration": d} for n, (t, d) in enumerate(jobs)
        ]
        (lab / f"{name}.json").write_text(json.dumps(entries))
    study = STUDY | {"workload": ["seen.json", "unseen.json"], "pool": "workload"}
    study["scenarios"] = [{"name": "today", "policy": "fcfs"}]
    limit = "max_wait_s <= 0.2 * baseline"

    search(
        study,
        "out",
        search={"objectives": "mean_wait_s", "constraints": limit, "vary": {"policy": ["sjf", "ljf"]}},
    )

    # 19 s against 99 s, and then against 91 s.
    names = ("policy", "max_wait_s", "holdout_max_wait_s", "holdout_verdict")
    assert table("out/front.csv", *names) == [("sjf", "19", "19", f"breaks {limit}")]


def test_a_smaller_cluster_cannot_win_by_being_given_less_work(lab):
    vary = {"a.cpus": {"from": 2, "to": 8, "step": 2}}

    with pytest.raises(InputError, match=r"a\.cpus changes the jobs too"):
        problem(STUDY | {"workload": "generate:jobs=3,load=0.5"}, vary=vary)
    same = problem(STUDY | {"workload": "generate:jobs=3,max_cpus=2,mean_gap=9"}, vary=vary)

    small, large = (same.entrant(1, {"a.cpus": cpus}).trials[0] for cpus in (2, 8))
    assert small.workload_hashes == large.workload_hashes


def test_a_trial_that_equals_one_on_the_front_is_not_beaten(lab):
    vary = {"capper.watts": [5000, 6000]}  # neither cap binds
    findings = search(STUDY | {"search": {"objectives": ["makespan_s"], "vary": vary}}, out=lab / "out")

    [best] = findings.front
    verdicts = [str(findings.of(each)) for each in findings.entrants]
    assert verdicts == ["on the front", f"equals {best.scenario.name}"]
