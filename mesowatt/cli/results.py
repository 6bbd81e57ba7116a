"""The commands that read a finished run: analyze, check, export and query."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from mesowatt.cli.options import JsonOption

RunArgument = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder, or a trace file.")]


def analyze(run: RunArgument, as_json: JsonOption = False) -> None:
    """Recompute a run's summary from its trace."""
    from mesowatt.analysis.run import Run
    from mesowatt.cli.tables import print_summary

    print(json.dumps(Run(run).summary, indent=2)) if as_json else print_summary(Run(run))


def export(run: RunArgument, format: Annotated[str, typer.Option()] = "tasks") -> None:
    """Write a run in another format."""
    from mesowatt.analysis.exports.sheets import tasks
    from mesowatt.analysis.run import Run

    tasks(Run(run)._database, sys.stdout)
