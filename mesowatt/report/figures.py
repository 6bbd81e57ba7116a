"""The report's charts and tables as files for a paper."""

import re
from collections.abc import Sequence
from pathlib import Path

import vl_convert

from mesowatt.analysis.exports.sheets import write_csv
from mesowatt.report.document import Document
from mesowatt.report.series import Row
from mesowatt.report.tables import Table, brief
from mesowatt.report.vega import visible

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
}


def write_figures(document: Document, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for chart in document.charts:
        svg = vl_convert.vegalite_to_svg(chart.spec(), allowed_base_urls=[])
        (folder / f"{chart.name}.svg").write_text(svg, encoding="utf-8")
        (folder / f"{chart.name}.pdf").write_bytes(vl_convert.svg_to_pdf(svg))
        write_rows(folder / f"{chart.name}.csv", chart.rows)
    figures = [{key: value for key, (value, _) in each.figures.items()} for each in document.results]
    rows = [
        {"run": each.label, "power": each.power} | row
        for each, row in zip(document.results, figures, strict=True)
    ]
    write_rows(folder / "table.csv", rows)
    for table in (brief(document.results), *document.errors):
        (folder / f"{table.name}.tex").write_text(latex(table), encoding="utf-8")


def write_rows(path: Path, rows: Sequence[Row]) -> None:
    """CSV with a column for each key of any row."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as out:
        write_csv(out, names, ([row.get(name) for name in names] for row in rows))


def latex(table: Table) -> str:
    columns = "".join("l" if at == table.names_at else "r" for at in range(len(table.header)))
    header = [_stacked(*re.split(r" (?=\()", title)) for title in table.header]
    rows = [
        [
            _escaped(cell.text) if kind == "l" else _stacked(*cell)
            for cell, kind in zip(row, columns, strict=True)
        ]
        for row in table.rows
    ]
    first, *rest = (" & ".join(cells) + r" \\" for cells in (header, *rows))
    lines = [r"% Needs \usepackage{booktabs}.", rf"\begin{{tabular}}{{{columns}}}", r"\toprule", first]
    return "\n".join([*lines, r"\midrule", *rest, r"\bottomrule", r"\end{tabular}", ""])


def _stacked(text: str, below: str = "") -> str:
    """A unit or a change goes on a second line, to keep the table narrow."""
    if not below:
        return _escaped(text)
    return (
        rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{_escaped(text)}\\\scriptsize {_escaped(below)}\end{{tabular}}"
    )


def _escaped(text: str) -> str:
    escaped = "".join(_LATEX.get(character, character) for character in visible(text))
    return re.sub(r"(?<![\w-])-(?=\d)", "$-$", escaped).replace("--", "-{}-")
