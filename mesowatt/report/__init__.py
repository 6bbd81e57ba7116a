"""Reports: one HTML file that works offline, and figures for a paper."""

from collections.abc import Sequence
from pathlib import Path

from mesowatt.analysis.run import Run
from mesowatt.analysis.sources import files_of
from mesowatt.atomic import write_all
from mesowatt.report.figures import COLUMN_INCHES, check_figures, figure_files
from mesowatt.report.folder import Update, update_for
from mesowatt.report.page import page_of
from mesowatt.report.runs import document_of
from mesowatt.report.window import Window
from mesowatt.run_files import is_report
from mesowatt.terminal import warn
from mesowatt_core.errors import InputError

__all__ = ["write_report"]


def write_report(
    runs: Sequence[Run],
    out: Path,
    figures: Path | None = None,
    labels: Sequence[str] | None = None,
    inches: float = COLUMN_INCHES,
    window: str | None = None,
    command: str = "",
) -> list[str]:
    """Put runs side by side. Returns their warnings, which the page also shows.

    `window` is FROM:TO in seconds. The page names `command` as what made it.
    """
    if out.is_dir() or (out.is_file() and out.stat().st_size and not is_report(out)):
        raise InputError(f"{out}: exists and is not an HTML file that Mesowatt wrote; give another --out")
    check_figures(figures, inches)
    document = document_of(runs, labels, Window.parse(window))
    document.command = command
    update = update_for(figures, figure_files(document, inches)) if figures else Update({}, [], [])
    sources = [file for run in runs for file in files_of(run._source)]
    write_all({**update.files, out: page_of(document)}, sources)
    for path in update.stale:
        path.unlink(missing_ok=True)
    for note in update.notes:
        warn(note)
    return document.notes
