"""The facility's figures, and each job's part of the whole. All is worked by hand."""

import pytest

import mesowatt
from tests.analysis.test_owners import exported
from tests.analysis.traces import columns

KWH = 3.6e6
SHARED = ("emissions_g", "energy_cost", "facility_energy_j", "facility_emissions_g", "facility_energy_cost")


def two_jobs(trace, **pue):
    """Idle is 100 W. `x` adds 50 W on 1 CPU from 0 to 20, and `y` 200 W on 2 CPUs from 10 to 40."""
    trace.agent("a", watts=300, idle_watts=100)
    trace.power("a", (0, 100), (0, 150), (10, 350), (20, 300), (40, 100))
    trace.job("x", "a", 0, 20, demand=50)
    trace.job("y", "a", 10, 40, cpus=2, demand=200)
    trace.add("tariff", 0, name="carbon", times=[0, 15], values=[KWH, 2 * KWH])  # 1 g a joule, then 2
    trace.add("tariff", 0, name="pue", times=[0, 30], values=[1.5, 2], **pue)
    return trace.run()


def test_the_facility_multiplies_each_instant_by_its_pue(trace):
    summary = two_jobs(trace).summary
    assert (summary["energy_j"], summary["emissions_g"]) == (11_000, 3250 + 2 * 7750)
    assert summary["facility_energy_j"] == 1.5 * 8000 + 2 * 3000
    assert summary["facility_emissions_g"] == 1.5 * (3250 + 2 * 4750) + 2 * 2 * 3000
    assert (summary["pue"], summary["facility_energy_cost"]) == (pytest.approx(18 / 11), None)


def test_a_job_pays_for_its_own_draw_when_it_drew_and_for_idle_by_what_it_held(trace):
    """They held 20 and 60 CPU-seconds. Idle is 4,000 J and 1,500 + 5,000 g."""
    run = two_jobs(trace)
    assert columns(
        run.table("job_footprints"), "energy_j", "idle_energy_j", "idle_emissions_g", "emissions_g"
    ) == [
        (1000, 1000, 1625, 1625 + 750 + 2 * 250),
        (6000, 3000, 4875, 4875 + 1000 + 2 * 5000),
    ]
    assert columns(exported(run, "jobs"), "idle_energy_j", "facility_energy_j") == [
        ("1000", str(1500 + 6500 // 4)),
        ("3000", str(10_000 + 3 * 6500 // 4)),
    ]


def test_a_pue_that_ends_too_soon_gives_no_figure_and_a_warning(trace):
    run = two_jobs(trace, valid_until=35)
    assert (run.summary["facility_energy_j"], run.summary["energy_j"]) == (None, 11_000)
    assert "the facility's figures are unknown: the pue series does not cover" in run.warnings[0]
    assert run.table("job_footprints")[0]["facility_energy_j"] is None


JOBS = [{"name": "j", "cpu": 3, "ram": 1, "inst": 5, "duration": 20.1, "watts": 33.3},
        {"name": "late", "cpu": 1, "ram": 8, "units": 2, "duration": 7, "submit": 300}]  # fmt: skip
CLUSTER = {"agents": [{"name": "a", "count": 3, "cpus": 4, "mem": 8, "watts": 90, "idle_watts": 7}]}


def test_the_parts_add_up_with_faults_gaps_and_a_series(tmp_path):
    (tmp_path / "pue.csv").write_text("seconds;outside °C;PUE\n0;4;1,2\n33;21;1,6\n1000;9;1,3\n")
    options = {"carbon": 300, "electricity_price": 0.2, "fault": "crash:host=a-01,at=10,for=30"}
    run = mesowatt.simulate(JOBS, CLUSTER, pue=tmp_path / "pue.csv", **options)
    rows, summary = run.table("job_footprints"), run.summary
    assert 1.2 < summary["pue"] < 1.6
    assert sum(row["energy_j"] + row["idle_energy_j"] for row in rows) == pytest.approx(summary["energy_j"])
    for figure in SHARED:
        assert sum(row[figure] for row in rows) == pytest.approx(summary[figure], rel=1e-9)


def test_a_constant_pue_leaves_the_other_figures_alone():
    plain, housed = (mesowatt.simulate(JOBS, CLUSTER, carbon=300, pue=pue).summary for pue in (None, 1.25))
    assert [housed[key] for key in ("energy_j", "emissions_g")] == [plain["energy_j"], plain["emissions_g"]]
    assert housed["facility_emissions_g"] == pytest.approx(1.25 * plain["emissions_g"])
    assert plain["facility_energy_j"] is None


@pytest.mark.parametrize("pue", [0.8, 130, "nan"])
def test_an_impossible_pue_is_refused(pue):
    with pytest.raises(mesowatt.InputError, match="--pue"):
        mesowatt.simulate(JOBS, CLUSTER, pue=pue)
