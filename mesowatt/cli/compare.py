"""`mesowatt compare`."""

import dataclasses
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mesowatt.cli.options import flags_for
from mesowatt.cli.outputs import output_option
from mesowatt.cli.report import FiguresOption, WidthOption
from mesowatt.launch.options import LiveOptions
from mesowatt.options import Options
from mesowatt.terminal import printable, warn
from mesowatt_core.errors import MesowattError

if TYPE_CHECKING:
    from mesowatt.study.results import Comparison


_MOST_GROUP_ROWS = 16

WorkersOption = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Runs at once.  [default: one for each CPU]")
]
DaskOption = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")]
ForceOption = Annotated[bool, typer.Option("--force", help="Make every run again.")]


def typed(context: typer.Context, flags: dict[str, Any]) -> dict[str, Any]:
    """Those that the command line gives, since a default must not replace a study's own key."""
    sources = {name: context.get_parameter_source(name) for name in flags}
    return {name: flags[name] for name, source in sources.items() if source and source.name == "COMMANDLINE"}


def _several(help: str, metavar: str, *names: str) -> Any:
    return typer.Option(*names, help=help, metavar=metavar)


@flags_for("live_options", LiveOptions)
@flags_for("options", Options, without=("policy", "capper", "set"))
def compare(
    context: typer.Context,
    subjects: Annotated[
        list[str],
        typer.Argument(
            metavar="WORKLOAD...|STUDY.toml",
            help="Workloads (files, or generate:model=batch,jobs=500,load=0.8), or one study file.",
        ),
    ],
    out: Annotated[Path, output_option("DIR", "For the runs, the tables and the report.")] = Path(
        "comparison"
    ),
    policy: Annotated[
        list[str] | None, _several("Repeat it for each policy.", "SPEC", "--policy", "-p")
    ] = None,
    capper: Annotated[
        list[str] | None, _several("Repeat it for each capper; none is no capper.", "SPEC")
    ] = None,
    cluster: Annotated[list[str] | None, _several("Repeat it for each cluster.", "FILE")] = None,
    set: Annotated[
        list[str] | None, _several("Cross values: elastic.boot=30,120, capper.watts=900,1200.", "KEY=A,B,C")
    ] = None,
    seeds: Annotated[
        int, typer.Option("--seeds", "--repeats", min=1, metavar="N", help="Runs of each, from --seed on.")
    ] = 1,
    windows: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Cut the log into this many, as replicates.")
    ] = None,
    warmup: Annotated[
        float, typer.Option(metavar="S", help="Run this much before each, and leave it out of the figures.")
    ] = 0,
    pool: Annotated[
        str | None, typer.Option(metavar="workload", help="Make a list of workloads the replicates.")
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="NAME", help="[default: the first scenario of each load]")
    ] = None,
    rank_by: Annotated[
        str | None, typer.Option(metavar="METRIC", help="Such as energy_common_j or mean_wait_s.")
    ] = None,
    workers: WorkersOption = None,
    dask: DaskOption = None,
    force: ForceOption = False,
    figures: FiguresOption = None,
    figure_width: WidthOption = 3.33,
    live: Annotated[bool, typer.Option("--live", help="Use real processes, as `run` does.")] = False,
    *,
    options: Options,
    live_options: LiveOptions,
) -> None:
    """Run several policies or scenarios, and rank them. Runs that are up to date are not made again."""
    from mesowatt.study import api

    flags = dataclasses.asdict(options) | dataclasses.asdict(live_options)
    flags |= {"policy": policy, "capper": capper, "cluster": cluster, "set": set, "seeds": seeds}
    flags |= {"windows": windows, "warmup": warmup, "pool": pool}
    flags |= {"baseline": baseline, "rank_by": rank_by, "live": live}
    comparison = api.compare(
        {"workload": subjects} if subjects[1:] else subjects[0],
        out,
        workers=workers,
        dask=dask,
        force=force,
        figures=figures,
        figure_width=figure_width,
        **typed(context, flags),
    )
    show_comparison(comparison, out)


def show_comparison(comparison: "Comparison", out: Path) -> None:
    from mesowatt.cli.tables import print_table
    from mesowatt.report.groups import group_tables
    from mesowatt.report.tables import brief, notes_of
    from mesowatt.study.folder import EACH_RUN, GROUPS, REPORT, RESULTS

    table = brief(comparison.results, comparison.rank_by)
    print_table(table.header, [[str(cell) for cell in row] for row in table.rows])
    for groups in group_tables(comparison.results, _MOST_GROUP_ROWS):
        print_table(
            groups.header, [[str(cell) for cell in row] for row in groups.rows], f"By {groups.name[3:]}"
        )
        if groups.caption:
            print(groups.caption)
    print("", *map(printable, comparison.remarks()), sep="\n")
    groups_too = f"{GROUPS}, " * any(each.groups for each in comparison.results)
    print(printable(f"Wrote {out / REPORT}, {groups_too}{RESULTS} and {EACH_RUN}."))
    sys.stdout.flush()
    for note in notes_of(comparison.results):
        warn(note)
    if comparison.failed_runs:
        raise MesowattError(
            f"{comparison.failed_runs:,} of the runs failed; the same command makes only those again"
        )
