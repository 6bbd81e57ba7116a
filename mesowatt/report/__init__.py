"""Reports: one HTML file that works offline, and figures for a paper."""

from collections.abc import Sequence
from pathlib import Path

from mesowatt.analysis.run import Run
from mesowatt.report.document import Document
from mesowatt.report.figures import write_figures
from mesowatt.report.page import write_page
from mesowatt.report.runs import document_of
from mesowatt_core.errors import InputError

__all__ = ["check_figures", "publish", "write_report"]


def write_report(
    runs: Sequence[Run], out: Path, figures: Path | None = None, labels: Sequence[str] | None = None
) -> list[str]:
    """Put runs side by side. Returns their warnings, which the page also shows."""
    if out.is_dir() or (out.is_file() and out.suffix.lower() not in (".html", ".htm")):
        raise InputError(f"{out}: exists and is not an HTML file; give --out FILE.html")
    check_figures(figures)
    document = document_of(runs, labels)
    publish(document, out, figures)
    return document.notes


def check_figures(figures: Path | None) -> None:
    if figures and figures.exists() and not figures.is_dir():
        raise InputError(f"{figures}: --figures must be a folder, and this is a file")


def publish(document: Document, out: Path, figures: Path | None) -> None:
    write_page(document, out)
    if figures:
        write_figures(document, figures)
