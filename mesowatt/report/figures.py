"""The report's charts and tables as files for a paper."""

import re
from collections.abc import Sequence
from pathlib import Path

import vl_convert

from mesowatt.analysis.exports.sheets import write_csv
from mesowatt.report.document import Document
from mesowatt.report.series import Row
from mesowatt.report.tables import Table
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
    for table in (document.headline, *document.errors):
        (folder / f"{table.name}.tex").write_text(latex(table), encoding="utf-8")


def write_rows(path: Path, rows: Sequence[Row]) -> None:
    """CSV with a column for each key of any row."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as out:
        write_csv(out, names, ([row.get(name) for name in names] for row in rows))


def latex(table: Table) -> str:
    header, *rows = (
        " & ".join(map(_escaped, cells)) + r" \\"
        for cells in (table.header, *([row[0].text, *map(str, row[1:])] for row in table.rows))
    )
    begin = rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}"
    lines = [
        r"% Needs \usepackage{booktabs}.",
        begin,
        r"\toprule",
        header,
        r"\midrule",
        *rows,
        r"\bottomrule",
    ]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _escaped(text: str) -> str:
    escaped = "".join(_LATEX.get(character, character) for character in visible(text))
    return re.sub(r"(?<![\w-])-(?=\d)", "$-$", escaped).replace("--", "-{}-")
