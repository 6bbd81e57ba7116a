import json
import random
import tomllib

import duckdb
import numpy as np
import pytest

from mesowatt import Run, simulate
from mesowatt.cli.calibrate import calibrate
from mesowatt.formats import load_workload
from mesowatt.formats.measured import load_measured
from mesowatt.options import Options
from mesowatt.report.runs import document_of
from mesowatt_core.errors import InputError

CURVE = [58.4, 98, 109, 118, 128, 140, 153, 170, 189, 205, 222]  # SPECpower's for an IBM x3550
NODES = {"name": "n", "count": 4, "cpus": 10, "mem": 100}
LINE = NODES | {"idle_watts": 50, "watts": 100}


def files(folder, jobs, agents, name="given"):
    (folder / "w.json").write_text(json.dumps(jobs))
    (folder / f"{name}.json").write_text(json.dumps({"agents": agents}))
    return folder / "w.json", folder / f"{name}.json"


def phased_jobs(count=120, gap=100, **more):
    chance = random.Random(1)
    return [
        {"name": f"j{n}", "kind": "j", "cpu": chance.choice([5, 10]), "ram": 1, "submit": gap * n}
        | {
            "phases": [
                {"duration": chance.randint(30, 120), "cpu_use": chance.random() ** 0.5} for _ in "abc"
            ]
        }
        | more
        for n in range(count)
    ]


def metered(folder, jobs, agents, change=lambda t, watts: watts):
    """A meter's means over each 20 s of a simulated run."""
    steps = simulate(*files(folder, jobs, agents, "true"), out=folder / "truth").table("cluster_power")
    each_second = np.repeat([step["watts"] for step in steps], [round(step["seconds"]) for step in steps])
    means = each_second[: len(each_second) // 20 * 20].reshape(-1, 20).mean(1)
    rows = [f"{20 * n},{change(20 * n, watts) / 1000}" for n, watts in enumerate(means)]
    (folder / "meter.csv").write_text("\n".join(["time,power (kW)", *rows]))


def fitted(folder, jobs, agents, capsys, out="fit", **options):
    workload, cluster = files(folder, jobs, agents)
    capsys.readouterr()
    calibrate([workload], folder / out, folder / "meter.csv", cluster, as_json=True, **options)
    entries = tomllib.loads((folder / out / "cluster.toml").read_text())["agents"]
    return [entry["power_curve"][::10] for entry in entries], json.loads(capsys.readouterr().out)


def test_a_curve_is_recovered_from_shared_nodes_and_nothing_outside_the_window_counts(tmp_path, capsys):
    chance, jobs = random.Random(2), phased_jobs()

    def measure(t, watts):
        return watts * chance.gauss(1, 0.002) * (1 if t < 9000 else 1.25)

    metered(tmp_path, jobs, [NODES | {"power_curve": CURVE}], measure)
    (curve,), result = fitted(tmp_path, jobs, [NODES], capsys, window=":9000")
    inside, outside = result["errors"]

    assert curve == pytest.approx(CURVE, rel=0.02)
    assert (inside["points"], inside["mean_%"]) == (450, pytest.approx(0.16, abs=0.05))
    assert [outside[key] for key in ("mean_%", "energy_%")] == pytest.approx([20, -20], abs=0.2)
    assert load_workload(tmp_path / "fit/workload.json").jobs == load_workload(tmp_path / "w.json").jobs


def test_noise_does_not_bend_a_line(tmp_path, capsys):
    chance, jobs = random.Random(3), phased_jobs()
    metered(tmp_path, jobs, [LINE], lambda t, watts: watts * chance.gauss(1, 0.05))
    (curve,), _ = fitted(tmp_path, jobs, [NODES], capsys)

    assert np.diff(curve, 2) == pytest.approx(0, abs=0.003)
    assert (curve[0], curve[-1]) == pytest.approx((50, 150), rel=0.02)


def test_sorts_of_agent_get_their_own_curves_beside_sleep_and_jobs_with_watts(tmp_path, capsys):
    jobs = phased_jobs(60, 150)
    jobs = [job | {"host": "ab"[n % 2]} for n, job in enumerate(jobs)]
    jobs.append(
        {"name": "own", "cpu": 1, "ram": 1, "host": "a", "submit": 9500, "duration": 500, "watts": 40}
    )
    a = LINE | {"name": "a", "count": 2, "class": "A", "sleep_after": 60, "sleep_watts": 5}
    b = LINE | {"name": "b", "count": 2, "class": "B"}
    metered(tmp_path, jobs, [a, b | {"watts": 240}])
    curves, result = fitted(tmp_path, jobs, [a, b], capsys)

    assert [watts for curve in curves for watts in curve[::10]] == pytest.approx([50, 150, 50, 290], rel=1e-3)
    assert result["errors"][0]["mean_%"] == 0


def test_jobs_start_when_their_log_says_and_unseen_loads_are_named(tmp_path, capsys):
    jobs = [{"name": f"j{n}", "cpu": 5, "ram": 1, "submit": 400 * n, "duration": 100} for n in range(5)]
    waits = [0, 60, 200, 20, 140]
    metered(tmp_path, [j | {"submit": j["submit"] + w} for j, w in zip(jobs, waits, strict=True)], [LINE])
    logged = [job | {"recorded_wait": wait} for job, wait in zip(jobs, waits, strict=True)]
    (curve,), result = fitted(tmp_path, logged, [NODES], capsys)

    assert curve == pytest.approx(range(50, 151, 10))
    assert [each["of"] for each in result["undetermined"]] == [["the agents"], ["loads above 50%"]]


@pytest.mark.parametrize(("window", "message"), [(None, "does not rise"), ("0:100", "and 5 lie within")])
def test_readings_that_show_nothing_are_refused(tmp_path, capsys, window, message):
    jobs = phased_jobs(10)
    (tmp_path / "meter.csv").write_text("time,watts\n" + "".join(f"{20 * n},300\n" for n in range(50)))
    with pytest.raises(InputError, match=message):
        fitted(tmp_path, jobs, [NODES], capsys, window=window)
    assert not (tmp_path / "fit").exists()


def series_in(path, epoch_s=None, **options):
    series = load_measured(Options(measured=str(path), **options), epoch_s)
    return series.times, series.watts


def test_gaps_and_readings_of_nothing_are_left_out(tmp_path):
    rows = {t: 100 for t in range(0, 130, 10) if t not in (30, 40)} | {70: 0}
    (tmp_path / "m.csv").write_text("time,power\n" + "".join(f"{t},{w}\n" for t, w in rows.items()))

    assert series_in(tmp_path / "m.csv", measured_window="20:90") == (
        (20, 30, 50, 60, 70, 80, 90),
        (100, 0, 100, 100, 0, 100),
    )


def test_a_first_row_with_no_value_is_still_second_0(tmp_path):
    rows = "2025-03-14 08:00,\n2025-03-14 08:01,5\n2025-03-14 08:02,7\n"
    (tmp_path / "m.csv").write_text("time,watts\n" + rows)

    assert series_in(tmp_path / "m.csv") == ((60, 120, 180), (5, 7))


def parquet(path, rows):
    duckdb.sql(f"FROM (VALUES {rows}) t(timestamp, power_draw)").write_parquet(str(path))
    return path


def test_a_parquet_row_is_for_the_time_before_it(tmp_path):
    plain = parquet(tmp_path / "a", "(60000, 7), (30000, 5)")
    dated = parquet(tmp_path / "b", "(TIMESTAMP '2022-10-07 00:01:00', 7), ('2022-10-07 00:00:30', 5)")

    assert series_in(plain) == series_in(dated, start_time="2022-10-07T00:00:00") == ((0, 30, 60), (5, 7))
    with pytest.raises(InputError, match="--start-time"):
        series_in(dated)
    with pytest.raises(InputError, match="several readings have one timestamp"):
        series_in(parquet(tmp_path / "c", "(1000, 7), (1000, 5), (2000, 1)"))


def errors_in(document):
    (table,) = document.errors
    return [[cell.text for cell in row[1:]] for row in table.rows]


def test_the_report_shows_predicted_beside_measured(tmp_path):
    # The run draws 300 W for 30 s and then 250 W for 10 s, so its means are 300 W and 275 W.
    jobs = [
        {"name": "a", "cpu": 5, "ram": 1, "duration": 30},
        {"name": "b", "cpu": 5, "ram": 1, "duration": 40},
    ]
    (tmp_path / "m.csv").write_text("time,watts\n0,250\n20,275\n40,999\n")
    run = simulate(*files(tmp_path, jobs, [LINE]), out=tmp_path / "run", measured=tmp_path / "m.csv")
    run.check()
    (tmp_path / "m.csv").unlink()
    document = document_of([Run(run.folder)])
    (chart,) = (chart for chart in document.charts if chart.name == "power")

    assert [row[2] for row in errors_in(document)] == ["10.0%", "+9.5%", "+9.1%"]
    assert [(row["t_s"], row["watts"]) for row in chart.rows if row["series"] == "measured"] == [
        *((0, 250), (20, 275), (40, 275))
    ]


@pytest.mark.system
@pytest.mark.timeout(900)
def test_three_days_of_surf_predict_the_next_four(tmp_path, reference):
    surf, three_days = reference / "power/surf", 3 * 86400
    measured = duckdb.read_parquet(str(surf / "consumption.parquet")).select("timestamp, power_draw")
    measured.filter(f"timestamp <= {three_days * 1000}").write_parquet(str(tmp_path / "first.parquet"))
    calibrate([surf], tmp_path / "fit", tmp_path / "first.parquet")
    run = simulate(tmp_path / "fit/workload.json", tmp_path / "fit/cluster.toml", out=tmp_path / "run")
    draw = run.query(
        "SELECT list(t ORDER BY t) AS t, list(seconds * watts ORDER BY t) AS j FROM cluster_power"
    )
    ends, watts = np.array(measured.filter(f"timestamp > {three_days * 1000}").fetchall()).T
    so_far = np.cumsum([0, *draw[0]["j"][:-1]])
    before, after = (np.interp(ends / 1000 - back, draw[0]["t"], so_far) for back in (30, 0))
    replayed = (after - before) / 30
    mean, energy = np.mean(np.abs(replayed / watts - 1)), replayed.sum() / watts.sum() - 1
    print(f"mean {mean:.2%}, energy {energy:+.2%}, peak {replayed.max() / watts.max() - 1:+.2%}")

    assert len(watts) == 11_519
    assert mean < 0.02
    assert abs(energy) < 0.01
