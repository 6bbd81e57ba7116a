import pytest

from mesowatt.formats.tariffs import load_tariffs
from mesowatt.options import Options
from tests.support import experiment_of

EIGHT = 1_741_075_200  # 2025-03-04T08:00:00Z
HOURLY = "time,{title}\n2025-03-04 09:00,80\n2025-03-04 08:00,120\n2025-03-04 10:00,100\n"


def load(epoch_s=None, **options):
    (tariff,) = load_tariffs(Options(**options), epoch_s)
    return tariff


def total(tariff):
    """What 1 kW adds up to over the whole series."""
    ends = (*tariff.times[1:], tariff.valid_until)
    return sum(
        value * (end - at) / 3600 for at, end, value in zip(tariff.times, ends, tariff.values, strict=True)
    )


def test_constants_hold_for_ever():
    carbon, price = load_tariffs(Options(carbon="300", electricity_price="0.25"), None)
    assert (carbon.name, carbon.times, carbon.values, carbon.valid_until) == ("carbon", (0,), (300,), None)
    assert (price.name, price.values) == ("electricity", (0.25,))


@pytest.mark.parametrize(
    ("file", "column", "named", "grams"),
    [
        ("carbon-value-fourth.csv", None, "column 'value'", 500),
        ("carbon-electricity-maps.csv", None, "column 'Carbon intensity gCO₂eq/kWh (direct)'", 300),
        (
            "carbon-electricity-maps.csv",
            "life_cycle",
            "column 'Carbon intensity gCO₂eq/kWh (Life cycle)'",
            460,
        ),
    ],
)
def test_real_headers_give_the_right_column(reference, file, column, named, grams):
    tariff = load(carbon=str(reference / "files" / file), carbon_column=column)
    assert (total(tariff), named in tariff.message) == (grams, True)


@pytest.mark.parametrize(
    ("epoch_s", "start_time", "times", "values", "said"),
    [
        (
            None,
            None,
            (0, 3600, 7200),
            (120, 80, 100),
            "its first row, 2025-03-04 08:00:00 UTC, is taken as second 0",
        ),
        (EIGHT + 3600, None, (0, 3600), (80, 100), "2025-03-04 09:00:00 UTC by the workload's dates"),
        (0, "2025-03-04T10:30+01:00", (0, 1800), (80, 100), "2025-03-04 09:30:00 UTC by --start-time"),
    ],
)
def test_times_line_up_with_the_run(write, epoch_s, start_time, times, values, said):
    tariff = load(epoch_s, carbon=write("c.csv", HOURLY.format(title="g")), start_time=start_time)
    assert (tariff.times, tariff.values, tariff.valid_until) == (times, values, times[-1] + 3600)
    assert said in tariff.message


@pytest.mark.parametrize(
    ("option", "above", "title", "first"),
    [
        ("electricity_price", "", "Price (EUR/MWh)", 0.12),
        ("electricity_price", "", "price_eur_per_mwh", 0.12),
        ("electricity_price", "Day-ahead in EUR/MWh\n", "price", 0.12),
        ("electricity_price", "", "ct/kWh", 1.2),
        ("carbon", "", "kgCO2/MWh", 120),
        ("carbon", "", "kg CO2 per kWh", 120_000),
        ("carbon", "", "lbs_co2_per_mwh", 54.4310844),
    ],
)
def test_units_are_converted(write, option, above, title, first):
    assert load(**{option: write("c.csv", above + HOURLY.format(title=title))}).values[0] == first


@pytest.mark.parametrize(
    "content",
    [
        "hour,price\n0,2\n0.5,\n1,-1\n",
        "Date;Time;Price\n14.03.2025;08:00;2,0\n14.03.2025;09:00;-1,0\n",
        "MTU,Price\n14.03.2025 08:00 - 14.03.2025 09:00,2\n14.03.2025 09:00 - 14.03.2025 10:00,-1\n",
        f"timestamp,price\n{EIGHT},2\n{EIGHT + 3600},-1\n",
    ],
)
def test_time_may_be_spelt_in_several_ways(write, content):
    tariff = load(electricity_price=write("p.csv", content))
    assert (tariff.times, tariff.values) == ((0, 3600), (2, -1))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("time,a,b\n0,1,2\n", "choose the column with --carbon-column; those that hold numbers: 'a', 'b'"),
        ("time,g\n0,1\n5,-1\n", "line 3: g: must not be negative"),
        ("time,zone,g\n0,DE,1\n0,FR,2\n", "line 3: line 2 has the same time"),
        ("2025-03-04,1\n2025-03-05,2\n", "needs a header row"),
        (
            "time,g\n2020-01-01,1\n2020-01-02,1\n",
            "covers 2020-01-01 00:00:00 UTC to 2020-01-02 00:00:00 UTC, but",
        ),
    ],
)
def test_a_doubtful_series_is_refused(write, refusal, content, cause):
    assert refusal(load_tariffs, Options(carbon=write("c.csv", content)), EIGHT).startswith(f"c.csv: {cause}")


@pytest.mark.parametrize("given", ["-5", "nan", "inf"])
def test_a_bad_constant_is_refused(refusal, given):
    assert refusal(load_tariffs, Options(carbon=given), None).startswith("--carbon: ")


@pytest.mark.parametrize(
    "titles",
    ["intensity (indirect),intensity (direct)", "carbon_free,value", "co2_total_t,carbon_intensity"],
)
def test_a_column_that_only_sounds_like_the_intensity_is_passed_over(write, titles):
    assert load(carbon=write("c.csv", f"time,{titles}\n0,60,100\n3600,60,200\n")).values == (100, 200)


@pytest.mark.parametrize("other", ["end", "to", "updated_at"])
def test_a_value_holds_from_the_start_of_its_period_whatever_the_order_of_columns(write, other):
    rows = f"{other},start,value\n2025-03-04 09:00,2025-03-04 08:00,1\n2025-03-04 10:00,2025-03-04 09:00,2\n"
    assert load(EIGHT, carbon=write("c.csv", rows)).times == (0, 3600)


@pytest.mark.parametrize(
    "content",
    [
        "time,g\n45720,1\n45721,2\n",
        "Datetime (UTC),g\n45720.33,1\n45720.38,2\n",
        "date,hour,g\n45720,8,1\n45720,9,2\n",
        "time,g\n2025-03-04,1\n45721,2\n",
    ],
)
def test_a_series_dated_by_day_numbers_is_refused(write, refusal, content):
    assert "spreadsheet's day number" in refusal(load_tariffs, Options(carbon=write("c.csv", content)), None)


def test_a_day_number_is_no_start_time(refusal):
    assert "spreadsheet's day number" in refusal(load_tariffs, Options(carbon="1", start_time="45720"), None)


@pytest.mark.parametrize(("title", "last"), [("seconds", 50_400), ("time_s", 50_400), ("time", 86_400)])
def test_seconds_of_the_run_are_not_taken_for_day_numbers(write, title, last):
    assert load(carbon=write("c.csv", f"{title},g\n43200,1\n{last},2\n")).times == (43_200, last)


def test_options_of_a_series_are_said_to_be_idle_without_one():
    job, node = {"name": "j", "cpu": 1, "ram": 0, "duration": 1}, {"name": "n", "cpus": 1, "mem": 0}
    assert experiment_of([job], [node], start_time="2025-03-04", carbon=100).notes == []
    assert experiment_of([job], [node], start_time="2025-03-04").notes == [
        "--start-time changes nothing without --carbon or --electricity-price"
    ]
