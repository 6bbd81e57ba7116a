import json
from statistics import fmean

import pytest

from mesowatt.calibration.cap_table import read_cap_table
from mesowatt.calibration.from_table import calibrate_table
from mesowatt_core.errors import InputError
from tests.calibration.gpus import USUAL, held_out_errors, run_times

# Idle 40 W, 160 W more when free, exponent 2: supplies of 1/16, 1/4, 9/16 and 1.
BY_SUPPLY = "cap,time,power\n50,400,50\n80,200,80\n130,133.3333,130\n250,100,200\n"


def calibrated(folder, text, titles=USUAL, series=None, **options):
    (folder / "t.csv").write_text(text)
    return calibrate_table(read_cap_table(folder / "t.csv", titles, series), **options)


@pytest.mark.parametrize(("gpu", "mean", "worst"), [("v100", 3.0, 16), ("rtx6000", 3.1, 15)])
def test_caps_left_out_are_predicted_as_well_as_by_the_reference(reference, tmp_path, gpu, mean, worst):
    errors = held_out_errors(reference / "power" / f"summary_power_{gpu}.csv", tmp_path)

    assert 100 * fmean(errors) <= mean
    assert round(100 * max(errors)) <= worst  # the reference gives whole per cents


def test_a_table_that_follows_the_default_model_gives_back_its_constants(tmp_path):
    result = calibrated(tmp_path, BY_SUPPLY)
    (job,) = result.workload

    assert (job["duration"], job["watts"], job["exponent"]) == pytest.approx((100, 160, 2), rel=0.01)
    assert "burst" not in job
    assert result.cluster[0]["idle_watts"] == pytest.approx(40, rel=0.01)
    assert run_times(result, 97.6) == {"job": pytest.approx(166.67, rel=0.01)}  # a supply of 0.36


def test_slowing_at_caps_above_the_mean_draw_is_put_down_to_bursts(tmp_path):
    # A fifth of the time in bursts, exponent 1, 200 W above idle: 80 + 20 / supply seconds.
    text = "cap,time,power\n100,160,90\n150,120,110\n210,105,118\n250,100,120\n"
    result = calibrated(tmp_path, text, idle_watts=50)

    assert (result.workload[0]["burst"], result.workload[0]["exponent"]) == pytest.approx((0.2, 1), rel=1e-3)
    assert run_times(result, 130) == {"job": pytest.approx(130, rel=1e-3)}
    assert "burst" not in calibrated(tmp_path, text, model="supply").workload[0]


def test_a_job_that_no_cap_touched_keeps_the_default_exponent(tmp_path):
    result = calibrated(tmp_path, "cap,time,power\n100,10,60\n150,10,60\n200,10,60\n")

    assert result.workload == [{"name": "job", "cpu": 1, "ram": 1, "duration": 10, "watts": 60}]
    assert [each["constant"] for each in result.undetermined()] == ["idle_watts", "exponent"]


def test_a_table_as_a_spreadsheet_saves_it_reads_the_same_and_repeats_are_averaged(tmp_path):
    text = (
        "Measured in May\r\n\r\nTry;Limit (W);Secs;Draw\r\n1;250;99,5;201\r\n;;;\r\n2;250;100,5;199\r\n"
        "1;130;133,3333;130\r\n1;80;3:20;80\r\n1;50;400;50\r\n"
    )
    result = calibrated(tmp_path, text, {"cap": "limit (w)", "time": "Secs", "power": "DRAW"}, series=[])

    assert result.workload == calibrated(tmp_path, BY_SUPPLY).workload


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a,b\n1,2\n", {}, "name them with --cap-column"),
        ("cap,secs,power\n1,2,1\n", {}, "no column 'time' for --time-column; it has cap, secs, power"),
        (BY_SUPPLY, {"series": ["nam"]}, "no column 'nam' for --series-columns"),
        (BY_SUPPLY, {"titles": USUAL | {"power": "cap"}}, "three different columns"),
        (BY_SUPPLY, {"idle_watts": 60}, "--idle-watts: must be from 0 to 49.999"),
        (BY_SUPPLY, {"model": "bursts"}, "did you mean 'burst'"),
        (BY_SUPPLY + "90,,90\n", {}, "line 6: time is missing"),
        (BY_SUPPLY + "90,0,90\n", {}, "line 6: time: .*above 0"),
        ("cap,time,power\n", {}, "no rows below the header"),
        ("cap,time,power\n0.5,2,90\n1,1,180\n", {}, "must both be in watts"),
        ("cap,time,power,joules\n90,2,90,180\n200,1,170,170\n", {}, "told apart by joules; --series-columns"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(tmp_path, text, options, message):
    with pytest.raises(InputError, match=message):
        calibrated(tmp_path, text, **options)


def test_the_command_takes_the_columns_by_name(tmp_path, mesowatt):
    rows = [f"{net},{row}" for net in ("a", "b") for row in BY_SUPPLY.split()[1:]]
    (tmp_path / "t.csv").write_text("\n".join(["net,w,s,p", *rows]))
    flags = ["--cap-column", "w", "--time-column", "s", "--power-column", "p", "--idle-watts", 40]
    found = json.loads(mesowatt("calibrate", "t.csv", "--out", "fit", "--json", *flags).stdout)

    assert [(job["job"], job["duration"], job["exponent"]) for job in found["jobs"]] == [
        ("a", 100, 2),
        ("b", 100, 2),
    ]
    assert sorted(file.name for file in (tmp_path / "fit").iterdir()) == ["cluster.toml", "workload.json"]
