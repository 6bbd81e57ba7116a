"""A search's front as charts, and the page that holds them."""

from itertools import combinations, islice

from mesowatt.report.document import Document, compose
from mesowatt.report.metrics import PERCENT, Metric
from mesowatt.report.scatter import unique_colours
from mesowatt.report.series import Row
from mesowatt.report.vega import Chart, Section, Spec, quantity, slug, tooltip
from mesowatt.study.charts import axis_of, bars, interval_of, series
from mesowatt.study.search.findings import Findings
from mesowatt.study.search.judging import Verdict
from mesowatt.study.search.problem import Entrant

_MOST_PAIRS = 3
_FRONT, _TRIAL = "front", "trial"
_COLOURS = {_FRONT: "#4477aa", "beaten": "#b8c0c9", "infeasible": "#ee6677"}
_CAPTION = "Each point is a trial's mean. Bars are 95% confidence intervals of paired changes."


def document_of(findings: Findings) -> Document:
    keys = list(dict.fromkeys([*(each.key for each in findings.problem.objectives), *findings.metrics]))
    pairs = list(islice(combinations(keys, 2), _MOST_PAIRS)) or [(_TRIAL, keys[0])]
    charts = [
        _front(findings, "front" if at == 0 else f"front-{slug(x)}-{slug(y)}", x, y, held_out=False)
        for at, (x, y) in enumerate(pairs)
    ]
    charts.append(_front(findings, "front-held-out", *pairs[0], held_out=True))
    document = compose(findings.results, {})
    document.headline, document.errors = findings.table(), []
    document.sections = [Section("Front", _CAPTION, [each for each in charts if each])]
    return document


def _front(findings: Findings, name: str, across: str, up: str, held_out: bool) -> Chart | None:
    verdicts = findings.held_out if held_out else findings.verdicts
    entrants = (*findings.entrants, *findings.problem.references)
    judged = [(each, verdict) for each in entrants if (verdict := verdicts.get(each.scenario.name))]
    # The intervals of means mostly show how workloads differ, and would hide the front. Paired ones do not.
    relative = held_out and all({across, up} <= v.result.changes.keys() for each, v in judged if each.number)
    judged.sort(key=lambda pair: pair[1].on_front)  # so that it is drawn last
    rows = [row for pair in judged if (row := _point(*pair, across, up, relative))]
    if not rows:
        return None
    metrics = [findings.metric(key) for key in (across, up)]
    title = f"{metrics[1].title} against {metrics[0].title}{', held out' * held_out}"
    if relative:
        metrics = [Metric(f"{each.title}, change", PERCENT) for each in metrics]
    (x, x_steps), (y, y_steps) = (
        axis_of(field, metric.title, metric.units, rows, *[0] * relative)
        for field, metric in zip("xy", metrics, strict=True)
    )
    if across == _TRIAL:
        x = quantity("x_shown", "Trial") | {"axis": {"tickMinStep": 1}}
    roles = [*_COLOURS, *(row["series"] for row in rows)]
    marks = series(unique_colours(roles, dict.fromkeys(roles, _COLOURS[_FRONT]) | _COLOURS), rows)
    place, on_front = {"x": x, "y": y, "color": marks["color"]}, {"field": "series", "equal": _FRONT}
    layers: list[Spec] = [
        interval | {"mark": {"type": "rule", "opacity": 0.35}, "encoding": place | interval["encoding"]}
        for interval in [bars("x", x), bars("y", y)] * relative
    ]
    objectives = findings.problem.objectives
    if len(objectives) == 2 and objectives[1].key == up:
        step = "step-after" if objectives[0].sign > 0 else "step-before"
        line = {"type": "line", "interpolate": step, "strokeWidth": 1}
        layers.append({"transform": [{"filter": on_front}], "mark": line, "encoding": place})
    size = {"condition": {"test": on_front, "value": 55}, "value": 30}
    dots = place | marks | {"size": size, "tooltip": tooltip("scenario", "x", "y")}
    layers.append({"mark": {"type": "point", "filled": True, "opacity": 1}, "encoding": dots})
    return Chart(name, title, rows, {"transform": x_steps + y_steps, "layer": layers})


def _point(entrant: Entrant, verdict: Verdict, across: str, up: str, relative: bool) -> Row | None:
    result = verdict.result
    role = _FRONT if verdict.on_front or verdict.equals else "beaten" if verdict.feasible else "infeasible"
    row: Row = {"scenario": result.label, "series": role if entrant.number else f"{result.label} (scenario)"}
    figures = result.changes if relative else result.figures
    for field, key in (("x", across), ("y", up)):
        if key in figures:
            row |= interval_of(field, figures[key]) if relative else {field: figures[key].value}
        elif key == _TRIAL and entrant.number:
            row[field] = entrant.number
        else:
            return None
    return row
