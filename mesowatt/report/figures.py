"""The report's charts and tables as files for a paper."""

import io
import pickle
import re
import subprocess
import sys
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from mesowatt.analysis.exports.sheets import write_csv
from mesowatt.report.document import Document
from mesowatt.report.metrics import METRICS
from mesowatt.report.scatter import AXIS_PX, Scatter, text_width
from mesowatt.report.series import Row
from mesowatt.report.tables import Table, brief, one_cell
from mesowatt.report.vega import HEIGHT, WIDTH, Chart, Spec, visible
from mesowatt.terminal import warn
from mesowatt_core.errors import InputError, MesowattError

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # or the \\ before a row would take them
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
}
COLUMN_INCHES = 3.33  # of a page with two, at ACM and a little under IEEE's
_PIXELS_PER_INCH = 100  # so that the charts' 11 px text is 8 points
_MOST_NOTES = 12
_PLAIN_LATEX = "ßøØæÆœŒłŁ×µ°–—‘’“”…"  # beside ASCII and most accents, pdfLaTeX has these without a package


def figure_files(document: Document, inches: float = COLUMN_INCHES) -> dict[str, bytes]:
    """The contents of each file, by name."""
    return chart_files(document.charts, inches) | table_files(
        document, brief(document.results, *document.ranked_by)
    )


def chart_files(charts: Sequence[Chart], inches: float = COLUMN_INCHES) -> dict[str, bytes]:
    """If they cannot be drawn, it warns and gives only their data."""
    files = {f"{chart.name}.csv": csv_of(chart.rows) for chart in charts}
    try:
        pictures = draw([for_print(chart, round(inches * _PIXELS_PER_INCH)) for chart in charts], inches)
    except (MesowattError, OSError) as error:
        warn(f"the figures could not be drawn, so there are only their data and the tables: {error}")
        return files
    for chart, (svg, pdf) in zip(charts, pictures, strict=True):
        files |= {f"{chart.name}.svg": svg, f"{chart.name}.pdf": pdf}
    return files


def check_figures(figures: Path | None, inches: float) -> None:
    if figures and figures.exists() and not figures.is_dir():
        raise InputError(f"{figures}: --figures must be a folder, and this is a file")
    if not 2 <= inches <= 20:
        raise InputError(f"--figure-width is in inches, from 2 to 20, not {inches:g}")


def draw(specs: list[Spec], inches: float) -> list[tuple[bytes, bytes]]:
    """Each as SVG and PDF, made by another process."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("drawing.py"))]
    done = subprocess.run(command, input=pickle.dumps((specs, 72 * inches)), capture_output=True)
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
        raise MesowattError(
            said if done.returncode == 1 else "vl-convert crashed, as it does under `ulimit -v`"
        )
    pictures: list[tuple[bytes, bytes]] = pickle.loads(done.stdout)
    return pictures


def for_print(chart: Chart, pixels: int) -> Spec:
    """Laid out for that width, axes included."""
    if isinstance(chart, Scatter):
        spec = chart.at_width(pixels).spec()
    else:
        spec = chart.spec() | {"width": pixels - 10, "autosize": {"type": "fit-x"}}
        if isinstance(spec["height"], int) and spec["height"] == HEIGHT:
            spec["height"] = min(HEIGHT, pixels // 2)
    _fit_legends(spec, pixels - AXIS_PX)
    spec["config"]["axisQuantitative"]["tickCount"] = 4 if pixels < WIDTH else 6
    return spec


def _fit_legends(spec: Spec, pixels: int) -> None:
    for channel in spec.get("encoding", {}).values():
        if isinstance(channel, dict) and "columns" in (channel.get("legend") or {}):
            names = channel["scale"]["domain"]
            widths = [25 + text_width(str(name)) for name in names]
            columns = len(names) if sum(widths) <= pixels else int(pixels // max(widths))
            channel["legend"] |= {"columns": max(1, columns), "labelLimit": pixels - 20}
    for layer in spec.get("layer", ()):
        _fit_legends(layer, pixels)


def table_files(document: Document, table: Table) -> dict[str, bytes]:
    """`table` is the one for the paper. All that the page says under its own table stands under it."""
    keys = [key for key in METRICS if any(key in each.figures for each in document.results)]
    rows = [
        {"run": each.label, "power": each.power}
        | {key: each.figures[key].value if key in each.figures else None for key in keys}
        | {"cost_is": each.cost_is, "warnings": one_cell(each.notes)}
        for each in document.results
    ]
    remarks = [document.headline.caption, *(each for each in document.remarks if "charts" not in each)]
    notes = document.notes
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES - 1 :] = [f"There are {len(notes) - _MOST_NOTES + 1:,} more warnings in table.csv."]
    files = {"table.csv": csv_of(rows), "table.tex": latex(table, [" ".join(remarks), *notes]).encode()}
    others = (*document.errors, *document.groups)
    return files | {
        f"{each.name}.tex": latex(each, [each.caption], each not in document.errors).encode()
        for each in others
    }


def csv_of(rows: Sequence[Row]) -> bytes:
    """With a column for each key of any row."""
    names, out = list(dict.fromkeys(name for row in rows for name in row)), io.StringIO()
    write_csv(out, names, ([row.get(name) for name in names] for row in rows))
    return out.getvalue().encode(errors="backslashreplace")


def latex(table: Table, notes: Sequence[str] = (), details: bool = False) -> str:
    """The notes stand under the table, inside the tabular, so that they go wherever it is pasted.

    With `details`, what is said of a row stands under its name.
    """
    columns = "".join("l" if at == table.names_at else "r" for at in range(len(table.header)))
    header = [_stacked(*re.split(r"(?<=,) | (?=\()", title, maxsplit=1)) for title in table.header]
    rows = [
        [
            _stacked(*cell, side=kind) if kind == "r" or details else _escaped(cell.text)
            for cell, kind in zip(row, columns, strict=True)
        ]
        for row in table.rows
    ]
    first, *rest = (" & ".join(cells) + r" \\" for cells in (header, *rows))
    lines = [r"% Needs \usepackage{booktabs}.", rf"\begin{{tabular}}{{{columns}}}", r"\toprule", first]
    across = rf"\multicolumn{{{len(columns)}}}{{p{{0.9\linewidth}}}}"
    below = [
        rf"{across}{{\footnotesize {_escaped(' '.join(note.split()))}}} \\" for note in notes if note.strip()
    ]
    return "\n".join([*lines, r"\midrule", *rest, r"\bottomrule", *below, r"\end{tabular}", ""])


def _stacked(text: str, below: str = "", side: str = "r") -> str:
    """A unit or a change goes on a second line, to keep the table narrow."""
    if not below:
        return _escaped(text)
    return rf"\begin{{tabular}}[t]{{@{{}}{side}@{{}}}}{_escaped(text)}\\\scriptsize {_escaped(below)}\end{{tabular}}"


def _escaped(text: str) -> str:
    escaped = "".join(map(_character, visible(text)))
    return re.sub(r"(?<![\w-])-(?=\d)", "$-$", escaped).replace("--", "-{}-")


def _character(character: str) -> str:
    if character in _LATEX or character.isascii() or character in _PLAIN_LATEX:
        return _LATEX.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    if character <= "ž" and parts[0].isascii() and parts[1:] != "\N{COMBINING OGONEK}":
        return character
    # It would stop pdfLaTeX. XeLaTeX and LuaLaTeX, which have \Umathcode, can set it.
    return rf"\ifdefined\Umathcode {character}\else{{[}}U+{ord(character):04X}{{]}}\fi{{}}"
