"""A search's front as charts, and the page that holds them."""

from itertools import combinations, islice

from mesowatt.report import vega
from mesowatt.report.document import Document, compose
from mesowatt.report.scatter import unique_colours
from mesowatt.report.series import Row
from mesowatt.report.tables import Result
from mesowatt.report.vega import Chart, Section, Spec, quantity, slug, tooltip
from mesowatt.study.charts import axis_of, bars, interval_of, series
from mesowatt.study.search.findings import Findings

_MOST_CHARTS = 3
_FRONT, _HELD_OUT = "front", "front, held out"
_COLOURS = {"beaten": "#b8c0c9", "infeasible": "#ee6677", _FRONT: "#4477aa", _HELD_OUT: "#228833"}
_CAPTION = "Each point is a trial. Bars are 95% confidence intervals."


def document_of(findings: Findings) -> Document:
    keys = list(dict.fromkeys([*(each.key for each in findings.problem.objectives), *findings.metrics]))
    pairs = list(islice(combinations(keys, 2), _MOST_CHARTS)) or [("trial", keys[0])]
    charts = [
        _front(findings, "front" if at == 0 else f"front-{slug(x)}-{slug(y)}", x, y)
        for at, (x, y) in enumerate(pairs)
    ]
    document = compose(findings.results, {})
    document.headline, document.errors = findings.table(), []
    document.sections = [Section("Front", _CAPTION, [each for each in charts if each.rows])]
    return document


def _front(findings: Findings, name: str, across: str, up: str) -> Chart:
    def point(result: Result, role: str, number: int | None) -> list[Row]:
        if up not in result.figures or not (across in result.figures or (across == "trial" and number)):
            return []
        row: Row = {"scenario": result.label, "series": role} | interval_of("y", result.figures[up])
        row |= {"x": number} if across == "trial" else interval_of("x", result.figures[across])
        if role != _HELD_OUT:  # the search's own intervals mostly show how its replicates differ
            row |= dict.fromkeys(["x_low", "x_high", "y_low", "y_high"])
        return [row]

    rows: list[Row] = []
    for entrant in sorted(findings.entrants, key=lambda each: findings.of(each).on_front):
        verdict = findings.of(entrant)
        role = _FRONT if verdict.on_front else "beaten" if verdict.feasible else "infeasible"
        rows += point(verdict.result, role, entrant.number)
    for entrant in (*findings.front, *findings.problem.references):
        own = entrant.scenario.name
        if not entrant.number:
            rows += point(findings.of(entrant).result, f"{own} (scenario)", None)
        if unseen := findings.held_out.get(own):
            rows += point(
                unseen.result, _HELD_OUT if entrant.number else f"{own} (scenario), held out", entrant.number
            )
    if not rows:
        return Chart(name, "", [], {})
    (x, x_steps), (y, y_steps) = (
        axis_of(field, metric.title, metric.units, rows)
        for field, metric in (("x", findings.metric(across)), ("y", findings.metric(up)))
    )
    if across == "trial":
        x = quantity("x_shown", "Trial") | {"axis": {"tickMinStep": 1}}
    roles = [*_COLOURS, *(row["series"] for row in rows)]
    spare = dict(zip(dict.fromkeys(roles[len(_COLOURS) :][::-1]), vega.RUN_COLOURS[5:], strict=False))
    marks = series(unique_colours(roles, dict.fromkeys(roles, vega.INK) | spare | _COLOURS), rows)
    colour = {"color": marks["color"]}
    layers: list[Spec] = [
        interval
        | {
            "mark": {"type": "rule", "opacity": 0.35},
            "encoding": {"x": x, "y": y} | interval["encoding"] | colour,
        }
        for interval in [bars("y", y), *[bars("x", x)] * (across != "trial")]
    ]
    if len(findings.problem.objectives) == 2 and name == "front":
        step = "step-after" if findings.problem.objectives[0].sign > 0 else "step-before"
        on_front = [{"filter": {"field": "series", "equal": _FRONT}}]
        line = {"type": "line", "interpolate": step, "strokeWidth": 1}
        layers.append({"transform": on_front, "mark": line, "encoding": {"x": x, "y": y, **colour}})
    dots = {"type": "point", "filled": True, "opacity": 1, "size": 32}
    layers.append(
        {"mark": dots, "encoding": {"x": x, "y": y, **marks, "tooltip": tooltip("scenario", "x", "y")}}
    )
    title = f"{findings.metric(up).title} against {findings.metric(across).title}"
    return Chart(name, title, rows, {"transform": x_steps + y_steps, "layer": layers})
