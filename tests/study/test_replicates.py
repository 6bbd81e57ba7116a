"""Generated workloads, windows of a log, and what a study's folder keeps."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from mesowatt.formats import load_cluster
from mesowatt.formats.generate import Recipe, generate
from mesowatt.study.api import compare
from mesowatt.study.planning import plan
from mesowatt.study.scenarios import read_study, study_of
from mesowatt.study.stored import read_stored, stored_definition, storing
from mesowatt_core.errors import InputError
from tests.study.test_compare import table


def write_log(lab, *submits):
    """Each job takes the whole agent for 100 s, at 100 W."""
    shape = {"cpu": 2, "ram": 1, "watts": 50, "duration": 100}
    jobs = [shape | {"name": f"j{at}", "submit": t, "user": "ab"[at % 2]} for at, t in enumerate(submits)]
    (lab / "log.json").write_text(json.dumps(jobs))
    return {"workload": "log.json", "cluster": "cluster.toml", "policy": "fcfs"}


def test_each_seed_draws_the_workload_that_generate_gives(lab):
    comparison = compare(
        {"workload": {"jobs": np.int64(5), "load": 0.9}, "cluster": Path("cluster.toml")}, "out", seeds=2
    )

    for seed in (0, 1):
        recipe = Recipe(
            model="tasks", jobs=5, seed=seed, mean_duration=120, max_cpus=None, mean_gap=None, load=0.9
        )
        copy = lab / f"out/runs/first-fit-seed{seed}/inputs/generated.json"
        assert json.loads(copy.read_text()) == generate(recipe, load_cluster("cluster.toml"))
    assert "means over 2 generated workloads" in " ".join(comparison.remarks())


def test_windows_part_the_selected_jobs_and_each_runs_its_warm_up(lab):
    study = write_log(lab, *range(0, 1100, 100)) | {
        "jobs": "2:",
        "windows": 2,
        "warmup": 100,
        "arrival_scale": 0.5,
    }

    # The jobs arrive from 100 to 1000 s. The windows count from 200 s, and from 600 s on.
    first, second = plan(read_study(study, {}))

    assert (first.options.jobs, first.counted_from, first.arrivals) == ("2:6", 100, (2, 5))
    assert (second.options.jobs, second.counted_from, second.arrivals) == ("6:11", 300, (6, 10))


def test_a_warm_up_delays_the_jobs_after_it_but_is_in_no_figure(lab):
    # The three jobs of the warm-up run until 300 s. The others wait 150 and 200 s, and end at 400 and 500 s.
    study = write_log(lab, 0, 0, 0, 150, 200) | {"warmup": 120, "carbon": 360, "set": "a.price_per_hour=36"}

    (result,) = compare(study, "out").results

    figures = {key: each.value for key, each in result.figures.items()}
    expected = {"finished": 2, "mean_wait_s": 175, "max_wait_s": 200, "mean_bounded_slowdown": 2.75}
    expected |= {"makespan_s": 380, "utilization": 1, "energy_j": 38_000, "energy_common_j": 38_000}
    expected |= {
        "peak_watts": 100,
        "emissions_g": 3.8,
        "cost": 3.8,
        "fairness": 5.5**2 / (2 * (2.5**2 + 3**2)),
    }
    assert {key: figures[key] for key in expected} == pytest.approx(expected)
    assert sorted(table("out/groups.csv", "name", "jobs", "mean_wait_s")) == [
        ("a", "1", "200"),
        ("b", "1", "150"),
    ]


def test_a_studys_folder_holds_all_that_it_read(lab, tmp_path_factory):
    (lab / "inner").mkdir()
    (lab / "inner/study.toml").write_text(
        'workload = "../jobs.json"\nplugin = "../plugin.py"\npolicy = ["mine", "fcfs+fgd:target=../jobs.json"]\n'
        "capper.watts = [90, 95]\n"
        'scenarios = [{ name = "a" }, { name = "b", live = true, broker = "mqtt://u:secret@localhost" }]'
    )
    study = read_study(lab / "inner/study.toml", {"cluster": "cluster.toml", "seed": 3, "seeds": 2})
    before, moved = plan(study), tmp_path_factory.mktemp("elsewhere") / "out"
    (lab / "out").mkdir()
    with storing(lab / "out", "compare", study.definition, before, []):
        pass
    shutil.move(lab / "out", moved)
    for name in ("jobs.json", "cluster.toml", "plugin.py", "beside.py"):
        (lab / name).unlink()

    after = plan(study_of(stored_definition(moved)))

    assert [(t.name, t.options, [*t.inputs.values()]) for t in after] == [
        (t.name, t.options, [*t.inputs.values()]) for t in before
    ]
    assert read_stored(moved).seeds == [3, 4]
    assert "secret" not in (moved / "study.json").read_text()
    next(moved.glob("inputs/*/beside.py")).write_text("changed")
    with pytest.raises(InputError, match=r"beside\.py: this copy of an input is missing, or was changed"):
        stored_definition(moved)


def test_windows_count_the_jobs_that_are_left_once_attempts_are_joined(lab):
    (lab / "log.txt").write_text(
        "JobID|State|NCPUS|Submit|Start|End\n"
        + "".join(
            f"{job}|{state}|1|2024-01-01T0{hour}:00:00|2024-01-01T0{hour}:00:00|2024-01-01T0{hour}:10:00\n"
            for hour, (job, state) in enumerate(
                [(1, "PREEMPTED"), (1, "COMPLETED"), (2, "COMPLETED"), (3, "COMPLETED"), (4, "COMPLETED")]
            )
        )
    )
    study = {"workload": "log.txt", "cluster": "cluster.toml", "windows": 2, "join_attempts": True}

    # Four jobs arrive at 0, 2, 3 and 4 o'clock, and the second window begins at 2.
    assert [each.options.jobs for each in plan(read_study(study, {}))] == ["1:1", "2:4"]
