"""The calibrate command."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mesowatt.analysis.sources import files_of
from mesowatt.cli.options import JsonOption
from mesowatt.cli.outputs import check_forced, output_option
from mesowatt.cli.tables import print_table
from mesowatt.options import Options
from mesowatt.terminal import printable
from mesowatt_core.errors import InputError

if TYPE_CHECKING:
    from mesowatt.calibration.result import Calibration

_ROWS_SHOWN = 80
_NAMES_SHOWN = 5


def _for_tables(help: str, metavar: str = "NAME") -> Any:
    return typer.Option(metavar=metavar, help=f"For a table: {help}")


def _for_draws(help: str, metavar: str) -> Any:
    return typer.Option(metavar=metavar, help=f"With --measured: {help}")


def calibrate(
    runs: Annotated[
        list[Path],
        typer.Argument(
            metavar="RUN...",
            help="Run folders or traces, one table of caps (CSV), or with --measured a workload.",
        ),
    ],
    out: Annotated[Path, output_option("DIR", "Where workload.json and cluster.toml go.")],
    measured: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The whole cluster's draw: a CSV series, or consumption.parquet."),
    ] = None,
    cluster: Annotated[Path | None, _for_draws("the cluster, unless the workload has one.", "FILE")] = None,
    window: Annotated[str | None, _for_draws("the seconds to fit.  [default: all]", "FROM:TO")] = None,
    measured_column: Annotated[str | None, _for_draws("its column.", "NAME")] = None,
    policy: Annotated[
        str | None,
        typer.Option("--policy", "-p", metavar="SPEC", help="With --measured: what placed the jobs."),
    ] = None,
    start_time: Annotated[str | None, _for_draws("the date of the workload's second 0.", "DATE")] = None,
    timezone: Annotated[str | None, _for_draws("of dates that name none.  [default: UTC]", "ZONE")] = None,
    cap_column: Annotated[str | None, _for_tables("the cap, in watts.")] = None,
    time_column: Annotated[str | None, _for_tables("the run time, in seconds.")] = None,
    power_column: Annotated[str | None, _for_tables("the mean draw, in watts.")] = None,
    series_columns: Annotated[
        str | None, _for_tables("the columns that tell jobs apart.  [default: all others]", "A,B,...")
    ] = None,
    idle_watts: Annotated[float | None, _for_tables("the idle draw, if you have measured it.", "W")] = None,
    model: Annotated[str | None, _for_tables("of slowdown.  [default: auto]", "auto|supply|burst")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace those two files.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Fit a workload and a cluster to measurements. Give real runs, times at several caps, or a cluster's draw."""
    files = (out / "workload.json", out / "cluster.toml")
    for file in files:
        if file.exists() and not force:
            raise InputError(f"{file}: already exists; choose another --out, or give --force to replace it")
    check_forced(files, [*runs, *(copy for run in runs for copy in run.glob("inputs/*"))])
    sources = [file for run in runs for file in files_of(run)]
    for_tables = {cap_column, time_column, power_column, series_columns, idle_watts, model} != {None}
    if measured is not None:
        if len(runs) != 1 or for_tables or (runs[0] / "run.json").exists():
            raise InputError("--measured needs one workload: no runs, and none of the options for a table")
        options = Options(
            policy=policy or Options.policy,
            measured=str(measured),
            measured_column=measured_column,
            start_time=start_time,
            timezone=timezone,
            log_level="error",
        )
        result, sources = _from_draw(runs[0], cluster, window, options)
    elif {cluster, window, measured_column, policy, start_time, timezone} != {None}:
        raise InputError("--cluster, --window, --policy and the options for a series need --measured FILE")
    elif runs[0].suffix in (".json", ".swf", ".parquet") and _is_table(runs[0]):
        raise InputError(f"{runs[0]}: a workload needs its cluster's draw, in --measured FILE")
    elif len(runs) == 1 and _is_table(runs[0]):
        from mesowatt.calibration.cap_table import read_cap_table
        from mesowatt.calibration.from_table import calibrate_table

        titles = {"cap": cap_column, "time": time_column, "power": power_column}
        series = (
            None if series_columns is None else [*filter(None, map(str.strip, series_columns.split(",")))]
        )
        result = calibrate_table(read_cap_table(runs[0], titles, series), model or "auto", idle_watts)
    elif for_tables:
        raise InputError(
            "the --...-column options, --idle-watts and --model need one table of caps, not runs"
        )
    else:
        from mesowatt.calibration.from_runs import calibrate_runs

        result = calibrate_runs(runs)
    result.write(*files, sources)
    if as_json:
        parts = {name: getattr(result, name) for name in ("jobs", "contention", "agents", "errors", "notes")}
        print(json.dumps(parts | {"undetermined": result.undetermined()}, indent=2))
    else:
        _print(result)
        print(printable(f"\nWrote {files[0]} and {files[1]}."))


def _from_draw(
    path: Path, cluster: Path | None, window: str | None, options: Options
) -> "tuple[Calibration, list[Path]]":
    """The result, and the files that were read."""
    from mesowatt.calibration.from_draw import calibrate_draw
    from mesowatt.experiment.prepare import prepare
    from mesowatt.formats.measured import window_of
    from mesowatt.simulation.driver import Simulation
    from mesowatt_core.events import Event, MeasuredPower
    from mesowatt_core.jobs import Workload
    from mesowatt_core.wide import expanded

    span = window_of("--window", window or ":")
    experiment = prepare(path, cluster, options)
    if len(experiment.frameworks) > 1:
        raise InputError(f"{path}: --measured takes one workload, not several frameworks")
    plan = experiment.frameworks[0]
    workload = plan.workload
    (series,) = (line for line in experiment.master.preamble if isinstance(line, MeasuredPower))

    def replay(jobs: Workload) -> Iterable[Event]:
        trace: list[Event] = []
        plan.workload = jobs
        Simulation(experiment, trace.extend).run()
        return expanded(trace)

    result = calibrate_draw(workload, experiment.cluster, series, span, replay)
    result.notes += [f"As read: {note}." for note in experiment.notes]
    return result, list(map(Path, experiment.inputs))


def _is_table(path: Path) -> bool:
    if not path.exists():
        raise InputError(f"{path}: no such run folder, trace or table")
    if not path.is_file():
        return not path.is_dir()
    with path.open("rb") as file:
        return file.read(1) != b"{"


def _print(result: "Calibration") -> None:
    tables = {
        "Fitted jobs (- is not fitted)": result.jobs,
        "Fitted contention": result.contention,
        "Fitted agents": result.agents,
    }
    for title, rows in (*tables.items(), ("Error of the fit", result.errors)):
        if rows:
            print_table(list(rows[0]), [list(row.values()) for row in rows[:_ROWS_SHOWN]], title)
        if len(rows) > _ROWS_SHOWN:
            print(f"and {len(rows) - _ROWS_SHOWN:,} more; --json lists them all")
    if unknown := result.undetermined():
        print("\nNot determined, so left at the default or as declared")
    for each in unknown:
        more = len(each["of"]) - _NAMES_SHOWN
        names = ", ".join(each["of"][:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
        print(printable(f"- {each['constant']} of {names}: {each['because']}.\n  {each['settled_by']}"))
    if result.notes:
        print(printable("\n" + "\n".join(result.notes)))
