"""The commands that read a finished run: analyze, check, export and query."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from mesowatt.cli.options import JsonOption
from mesowatt.cli.outputs import output_option
from mesowatt.run_files import WHY_NO_TRACE, kept_no_trace
from mesowatt.terminal import printable, warn
from mesowatt_core.errors import InputError

RunArgument = Annotated[
    Path, typer.Argument(metavar="RUN", help="A run folder, a trace file, or a folder of Elektron's logs.")
]
_FORMATS = (
    "tasks, jobs, power, colocation, hourly-cost, parquet, perfetto, batsim, jedule, moldable-csv "
    "or elektron."
)


def analyze(
    run: RunArgument,
    as_json: JsonOption = False,
    rows: Annotated[int, typer.Option(min=0, metavar="N", help="The most rows in each table.")] = 20,
) -> None:
    """Recompute a run's summary from its trace. Tables by owner, host, class, kind and job follow it."""
    from mesowatt.analysis.run import Run
    from mesowatt.cli.tables import print_details, print_groups, print_summary

    results = Run(run)
    if as_json:
        print(json.dumps(results.summary, indent=2))
        for warning in results.warnings:
            warn(warning)
    else:
        print_summary(results)
        if not kept_no_trace(run):
            print_details(results, rows)
        elif rows:
            print_groups(results.summary, rows)
            warn(f"there are no tables: {WHY_NO_TRACE}")


def check(run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder or a trace file.")]) -> None:
    """Audit a trace. Exits with status 1 and names the first broken invariant."""
    from mesowatt.analysis.run import Run

    Run(run).check()
    print(f"{printable(str(run))}: ok, every invariant holds")


def export(
    run: RunArgument,
    format: Annotated[str, typer.Option(metavar="NAME", help=_FORMATS)] = "tasks",
    out: Annotated[Path | None, output_option("FILE", "[default: standard output]")] = None,
    view: Annotated[str | None, typer.Option(metavar="NAME", help="For parquet.  [default: tasks]")] = None,
) -> None:
    """Write a run as CSV, as Parquet, or for another tool."""
    from mesowatt.analysis import exports
    from mesowatt.analysis.exports.target import export_to
    from mesowatt.analysis.run import trace_source
    from mesowatt.analysis.summary import about_the_trace
    from mesowatt.analysis.views import open_database

    name, database = format.lower(), open_database(trace_source(run))
    if out is None:
        if name == "parquet" and sys.stdout.isatty():
            raise InputError("parquet is not text; give --out FILE")
        exports.export(database, name, sys.stdout.buffer, view)
    else:
        export_to(out, database, name, view)
    for warning in about_the_trace(database):
        warn(warning)


def query(
    run: RunArgument,
    sql: Annotated[str, typer.Argument(metavar="[SQL]", help="A SELECT over the views.")] = "SHOW TABLES",
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Ask a run a question in DuckDB's SQL. With no SQL, list the views."""
    from mesowatt.analysis.database import as_dicts
    from mesowatt.analysis.exports.sheets import write_csv
    from mesowatt.analysis.run import trace_source
    from mesowatt.analysis.summary import about_the_trace
    from mesowatt.analysis.views import open_database
    from mesowatt.cli.tables import print_table

    if as_csv and as_json:
        raise InputError("give --csv or --json, not both")
    database = open_database(trace_source(run))
    names, rows = database.ask(sql)
    if as_csv:
        write_csv(sys.stdout, names, rows)
    elif as_json:
        import msgspec

        print(msgspec.json.Encoder(decimal_format="number").encode(as_dicts((names, rows))).decode())
    else:
        print_table(names, list(rows), exact=True)
    for warning in about_the_trace(database):
        warn(warning)
