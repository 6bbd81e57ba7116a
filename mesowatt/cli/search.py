"""`mesowatt search`."""

import dataclasses
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mesowatt.cli.compare import DaskOption, ForceOption, WorkersOption, typed
from mesowatt.cli.options import flags_for
from mesowatt.cli.outputs import output_option
from mesowatt.cli.report import FiguresOption, WidthOption
from mesowatt.options import Options
from mesowatt.terminal import printable, warn
from mesowatt_core.errors import MesowattError

if TYPE_CHECKING:
    from mesowatt.study.search.findings import Findings

_KEPT = ("seed", "plugin")


@flags_for(
    "options", Options, without=tuple(f.name for f in dataclasses.fields(Options) if f.name not in _KEPT)
)
def search(
    context: typer.Context,
    study: Annotated[Path, typer.Argument(metavar="STUDY.toml", help="A study with a [search] table.")],
    out: Annotated[Path, output_option("DIR", "For the runs, front.csv and the report.")] = Path("search"),
    trials: Annotated[int | None, typer.Option(min=1, metavar="N", help="In place of the study's.")] = None,
    workers: WorkersOption = None,
    dask: DaskOption = None,
    force: ForceOption = False,
    figures: FiguresOption = None,
    figure_width: WidthOption = 3.33,
    *,
    options: Options,
) -> None:
    """Search for the options that give the best trade-off. The same command resumes."""
    from mesowatt.study import api

    findings = api.search(
        study,
        out,
        trials=trials,
        workers=workers,
        dask=dask,
        force=force,
        figures=figures,
        figure_width=figure_width,
        **typed(context, {name: getattr(options, name) for name in _KEPT}),
    )
    show_findings(findings, out)


def show_findings(findings: "Findings", out: Path) -> None:
    from mesowatt.cli.tables import print_table
    from mesowatt.report.tables import notes_of
    from mesowatt.study.folder import EACH_RUN, EACH_TRIAL, FRONT, REPORT

    if findings.front:
        table = findings.table()
        print_table(table.header, [[str(cell) for cell in row] for row in table.rows])
        print()
    print(*map(printable, findings.remarks()), sep="\n")
    print(printable(f"Wrote {out / FRONT}, {EACH_TRIAL}, {EACH_RUN} and {REPORT}."))
    sys.stdout.flush()
    for note in notes_of(findings.results):
        warn(note)
    if not findings.front:
        warn("no trial is feasible")
    if findings.failed_runs:
        raise MesowattError(f"{findings.failed_runs:,} of the runs failed; the same command tries them again")
