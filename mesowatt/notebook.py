"""Results as a notebook shows them. The charts are pictures, so they need no script and no network."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from dataclasses import replace
from html import escape

from mesowatt.analysis.run import Run
from mesowatt.report.figures import draw, for_print
from mesowatt.report.metrics import figures_of
from mesowatt.report.runs import document_of
from mesowatt.report.tables import Estimate, Result, Table, brief
from mesowatt.report.vega import Chart, visible
from mesowatt.run_files import kept_no_trace
from mesowatt_core.errors import MesowattError

_MOST_CHARTS = 6
_PIXELS, _INCHES = 480, 5


def html_of_run(run: Run) -> str:
    if kept_no_trace(run.folder):
        summary = run.summary
        figures = {key: Estimate(value) for key, value in figures_of(summary).items()}
        label = ", ".join(each["policy"] for each in summary["frameworks"].values())
        result = Result(label, figures, summary["power"], cost_is=summary["cost_is"])
        return html_of(brief([result]), ["The run kept no trace, so it has no charts."], run.warnings, [])
    document = document_of([run])
    charts = [
        replace(chart, title=section.title) if chart.colour else chart  # those of one run bear its name
        for section in document.sections
        for chart in section.charts
    ]
    return html_of(brief([replace(document.results[0], about="")]), document.remarks, document.notes, charts)


def html_of(table: Table, remarks: Iterable[str], warnings: Iterable[str], charts: Sequence[Chart]) -> str:
    charts, warnings = charts[:_MOST_CHARTS], list(warnings)
    try:
        pictures = draw([for_print(chart, _PIXELS) for chart in charts], _INCHES) if charts else []
    except (MesowattError, OSError) as error:
        pictures, warnings = [], [*warnings, f"the charts could not be drawn: {error}"]
    rows = [_cells("th", table.header), *(_cells("td", row) for row in table.rows)]
    parts = [f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>", _cells("p", [" ".join(remarks)])]
    parts += [f"<p><b>Warning:</b> {_text(warning)}</p>" for warning in warnings]
    for chart, (svg, _) in zip(charts, pictures, strict=False):
        parts.append(
            f'<figure style="display: inline-block; margin: 0.5em">{_cells("figcaption", [chart.title])}'
            f'<img alt="{_text(chart.title)}" src="data:image/svg+xml;base64,{b64encode(svg).decode()}"></figure>'
        )
    # These classes keep MathJax from reading a name between dollar signs as TeX.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _cells(tag: str, values: Iterable[object]) -> str:
    return "".join(f"<{tag}>{_text(value)}</{tag}>" for value in values)


def _text(value: object) -> str:
    return escape(visible(str(value)))
