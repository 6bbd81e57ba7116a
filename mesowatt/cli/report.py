"""`mesowatt report`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from mesowatt.cli.outputs import output_option

FiguresOption = Annotated[
    Path | None,
    output_option("DIR", "Also write each chart as SVG, PDF and CSV, and the table as LaTeX."),
]
WidthOption = Annotated[
    float, typer.Option(metavar="INCHES", help="Of those figures: one column of two, unless you say.")
]


def report(
    runs: Annotated[
        list[Path],
        typer.Argument(metavar="RUN...", help="Run folders, traces, or folders of Elektron's logs."),
    ],
    out: Annotated[Path, output_option("FILE.html", "The page to write.")] = Path("report.html"),
    figures: FiguresOption = None,
    figure_width: WidthOption = 3.33,
    label: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="One for each run, in order.  [default: its policy]"),
    ] = None,
    window: Annotated[
        str | None,
        typer.Option(metavar="FROM:TO", help="Draw and list only these seconds of the runs, in more detail."),
    ] = None,
) -> None:
    """Write one HTML file with runs side by side. It works offline."""
    from mesowatt.analysis.run import Run
    from mesowatt.report import write_report
    from mesowatt.terminal import printable, warn

    words = [
        "mesowatt",
        "report",
        *map(str, runs),
        *(word for name in label or () for word in ("--label", name)),
    ]
    command = shlex.join(words + (["--window", window] if window else []))
    for warning in write_report(
        [Run(path) for path in runs], out, figures, label, figure_width, window, command
    ):
        warn(warning)
    print(printable(str(out)))
