"""How far a simulated run is from a real run of the same workload, or from a measured draw."""

from collections.abc import Iterator, Mapping, Sequence

from mesowatt.analysis.measured import Errors
from mesowatt.report.metrics import METRICS, SECONDS, Units, titled, unit_for
from mesowatt.report.profile import Profile
from mesowatt.report.tables import Cell, Estimate, Result, Table, decimals_for, percent

_MOST_KINDS = 50


def error_tables(results: Sequence[Result], profiles: Mapping[str, Profile]) -> Iterator[Table]:
    shown = [(each, profiles[each.label]) for each in results if each.label in profiles]
    simulated = [pair for pair in shown if pair[1].summary["mode"] == "virtual"]
    number = 0
    for real, profile in shown:
        if profile.summary["mode"] == "virtual" or not profile.kinds:
            continue
        alike = [pair for pair in simulated if _jobs(pair[1]) == _jobs(profile)]
        for model, other in [pair for pair in alike if pair[1].setup == profile.setup] or alike:
            number += 1
            caption = " ".join([f"Simulated: {model.label}. Real: {real.label}.", *_caveats(profile, other)])
            rows = [*_total_rows(real, model), *_kind_rows(profile, other)]
            yield Table(f"error-{number}", caption, ["Figure", "Real", "Simulated", "Error"], rows)
    for result, profile in shown:
        if profile.measured:
            number += 1
            rows = list(_draw_rows(profile.measured.errors)) if profile.measured.errors else []
            caption = f"Predicted: {result.label}. {profile.measured.about}"
            yield Table(f"error-{number}", caption, ["Figure", "Measured", "Predicted", "Error"], rows)


def _draw_rows(errors: Errors) -> Iterator[list[Cell]]:
    yield [Cell(text) for text in ("Mean absolute error of the draw", "", "", f"{100 * errors.mean:.1f}%")]
    for key, values in (("energy_j", errors.energy_j), ("peak_watts", errors.peak_watts)):
        yield _row(METRICS[key].title, METRICS[key].units, *values)


def _jobs(profile: Profile) -> dict[str, int]:
    """Calibration changes durations and watts, so a workload is known by its number of jobs of each kind."""
    return {row["kind"]: row["jobs"] for row in profile.kinds}


def _caveats(real: Profile, simulated: Profile) -> Iterator[str]:
    if real.summary["mode"] == "live":
        if not real.real_tasks:
            yield "The live run's tasks were emulated, so its times do not test the model of their speed."
        if real.setup != simulated.setup:
            yield "The two differ in policy or capper, which is part of the error."
    if real.summary["power"] in ("modelled", "mixed"):
        yield "The live run's power was not all measured, so its energy does not test the power model."
    if {real.summary["ended"], simulated.summary["ended"]} != {"complete"}:
        yield "At least one of the two did not run to its end."
    if len(real.kinds) > _MOST_KINDS:
        yield f"The first {_MOST_KINDS} of {len(real.kinds):,} kinds are listed."


def _total_rows(real: Result, simulated: Result) -> Iterator[list[Cell]]:
    for key in ("makespan_s", "energy_j", "peak_watts"):
        values = [each.figures[key].value if key in each.figures else None for each in (real, simulated)]
        yield _row(METRICS[key].title, METRICS[key].units, *values)


def _kind_rows(real: Profile, simulated: Profile) -> Iterator[list[Cell]]:
    predicted = {row["kind"]: row["mean_run_s"] for row in simulated.kinds}
    for row in real.kinds[:_MOST_KINDS]:
        yield _row(f"Mean run time of {row['kind']}", SECONDS, row["mean_run_s"], predicted[row["kind"]])


def _row(title: str, units: Units, real: float | None, simulated: float | None) -> list[Cell]:
    known = [value for value in (real, simulated) if value is not None]
    unit = unit_for(units, known)
    decimals = decimals_for([value / unit.size for value in known])
    values = [
        "unknown" if value is None else f"{value / unit.size:,.{decimals}f}" for value in (real, simulated)
    ]
    error = percent(Estimate(simulated / real - 1)) if real and simulated is not None else "unknown"
    return [Cell(text) for text in (titled(title, unit), *values, error)]
