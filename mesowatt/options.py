"""The options of a run. The command line, study files and the Python API all use this one list."""

from dataclasses import dataclass, field
from typing import Any

DEFAULT_DURATION_S = 60.0


def option(default: Any, help: str, metavar: str | None = None, short: str | None = None) -> Any:
    """A dataclass field that `cli.options` turns into a flag of the same name."""
    return field(default=default, metadata={"help": help, "metavar": metavar, "short": short})


@dataclass(frozen=True, kw_only=True)
class Options:
    """What both drivers heed. Times are seconds of the run."""

    policy: str = option("first-fit", "NAME[:key=value,...]; see `mesowatt policies`.", "SPEC", "-p")
    plugin: tuple[str, ...] = option((), "Load policies, gates, cappers and so on from a file.", "FILE.py")
    capper: str | None = option(None, "Such as extrema:high=700,low=400 or budget:watts=900.", "SPEC")
    watts_as_resource: bool = option(False, "Jobs reserve their watts, as they do CPUs and memory.")
    class_map_watts: bool = option(False, "Reserve the watts that a job gives for the agent's class.")
    default_duration: float | None = option(None, "For jobs that give none.  [default: 60]", "S")
    exact_estimates: bool = option(False, "Policies plan with each job's duration, not its estimate.")
    until: float | None = option(None, "Stop at this time of the run.", "S")
    seed: int = option(0, "Of everything random.", "N")
    retries: int = option(3, "Further attempts for a job whose agent was lost.", "N")
    variation: float = option(
        0.0, "Vary each job's run time by this share of it (standard deviation), by seed.", "X"
    )
    explain: bool = option(False, "Narrate each offer, the decision and its reason.")
    format: str | None = option(None, "The workload's format, where it is not to be recognised.", "NAME")
    set: tuple[str, ...] = option((), "Change a cluster value: elastic.boot=60, big.count=4.", "KEY=VALUE")
    arrival_scale: float = option(1.0, "Multiply the gaps between arrivals: 0.5 doubles the load.", "X")
    jobs: str | None = option(None, "Keep these entries, counted from 1 in order of arrival.", "FIRST:LAST")
    window: str | None = option(None, "Keep the jobs submitted in these seconds.", "FROM:TO")
    join_attempts: bool = option(False, "Replay a job that a Slurm log shows pre-empted just once.")
    fill: float | None = option(None, "Packing experiment: inflate to this share of the GPUs.", "RATIO")
    fault: tuple[str, ...] = option((), "Virtual time only: crash:host=a,at=10,for=30 and so on.", "SPEC")
    carbon: str | None = option(None, "Grams of CO2 per kWh: a CSV time series or a number.", "FILE|X")
    carbon_column: str | None = option(None, "The column or region of that file to use.", "NAME")
    carbon_unit: str | None = option(None, "Its unit, where it states none: g/kWh, kg/MWh, lb/MWh.", "UNIT")
    electricity_price: str | None = option(None, "Price per kWh: a CSV time series or a number.", "FILE|X")
    price_column: str | None = option(None, "The column or region of that file to use.", "NAME")
    price_unit: str | None = option(None, "Its unit, where it states none: kWh, MWh, ct/kWh.", "UNIT")
    pue: str | None = option(
        None, "The facility's draw over the cluster's: a CSV series or a number.", "FILE|X"
    )
    pue_column: str | None = option(None, "The column of that file to use.", "NAME")
    measured: str | None = option(None, "The real cluster's draw, for the report: CSV or Parquet.", "FILE")
    measured_column: str | None = option(None, "The column of that file to use.", "NAME")
    measured_window: str | None = option(None, "Compare with it in these seconds only.", "FROM:TO")
    start_time: str | None = option(None, "The date of the run's second 0, for those series.", "DATE")
    forecast_error: float = option(0.0, "A policy sees their later values off by this share (SD).", "X")
    timezone: str | None = option(
        None, "Of dates that name none, such as Europe/Paris.  [default: UTC]", "ZONE"
    )
    allocation_interval: float = option(0.0, "Make offers only this often; Mesos uses 1.", "S")
    offer_timeout: float | None = option(None, "Rescind offers that are held this long.", "S")
    unreachable_after: float = option(5.0, "Give up on a silent agent (live: wall seconds).", "S")
    trace: str = option("plain", "How to keep it: plain, zstd or none. A study's default is zstd.", "HOW")
    log_level: str = option("info", "Of the files in logs/: debug, info, warning or error.", "LEVEL")
