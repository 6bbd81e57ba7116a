"""The few charts that compare a study's scenarios."""

import math
from collections.abc import Iterator

from mesowatt.report import vega
from mesowatt.report.document import Document
from mesowatt.report.metrics import METRICS, PERCENT, Unit, unit_for
from mesowatt.report.scatter import padded, unique_colours
from mesowatt.report.series import Row
from mesowatt.report.tables import Estimate, cost_title, kinds_of_cost
from mesowatt.report.vega import Chart, Spec, coloured, converted, quantity, slug, tooltip
from mesowatt.study.results import Comparison

SHAPES = (
    "circle",
    "square",
    "triangle-up",
    "diamond",
    "cross",
    "triangle-down",
    "triangle-left",
    "triangle-right",
)
_MOST_METRICS, _MOST_SWEPT, _MOST_ROWS, _MOST_LINES = 3, 2, 30, 16
_ROW_PX = 16
_DASHES = "M-1.2,-0.15h1v0.3h-1zM0.2,-0.15h1v0.3h-1z"  # for the legend
_FROM_THE_REPORT = ("packing-", "makespan-energy", "cost-wait", "cloud-bill-wait")


def for_paper(comparison: Comparison, document: Document) -> list[Chart]:
    """None of them shows one run alone: `mesowatt report` draws those."""
    return comparing(comparison) + [
        each for each in document.charts if each.name.startswith(_FROM_THE_REPORT)
    ]


def comparing(comparison: Comparison) -> list[Chart]:
    if sum(bool(each.figures) for each in comparison.results) < 2:
        return []
    swept = [(key, metric) for key in _swept_keys(comparison) for metric in chief_metrics(comparison)]
    charts = [_sweep(comparison, *each) for each in swept] + [_ranking(comparison), _change(comparison)]
    return [chart for chart in charts if chart]


def caption_of(charts: list[Chart]) -> str:
    """It explains only the marks that are drawn."""
    rows = [row for chart in charts for row in chart.rows]
    has_bars = any(key.endswith("_low") and value is not None for row in rows for key, value in row.items())
    has_dashes = any(row.get("swept", 0) is None for row in rows)
    return (
        "Bars are 95% confidence intervals. " * has_bars
        + "A dashed line is a scenario to which the swept value does not apply." * has_dashes
    ).strip()


def chief_metrics(comparison: Comparison) -> list[str]:
    """The ranked one, and then of time, energy and cost the first that are known and tell scenarios apart."""
    results, ranked = comparison.results, comparison.rank_by
    costs = ["cost"] * (len(kinds_of_cost(results)) == 1)
    energy = (
        "energy_common_j" if all("energy_common_j" in e.figures for e in results if e.figures) else "energy_j"
    )
    others = [
        *costs,
        *[energy] * (ranked not in ("energy_j", "energy_common_j")),
        "mean_wait_s",
        "makespan_s",
    ]
    telling = (key for key in others if len({e.figures[key].value for e in results if key in e.figures}) > 1)
    return list(dict.fromkeys([ranked, *telling]))[:_MOST_METRICS]


def interval_of(field: str, estimate: Estimate) -> Row:
    value, margin = estimate
    ends = (value - margin, value + margin) if margin else (None, None)
    return {field: value, f"{field}_low": ends[0], f"{field}_high": ends[1]}


def axis_of(
    field: str, title: str, units: tuple[Unit, ...], rows: list[Row], *also: float
) -> tuple[Spec, list[Spec]]:
    """One that holds all the intervals, and the transforms that it needs."""
    fields = (field, f"{field}_low", f"{field}_high")
    domain = padded([*also, *(row[each] for row in rows for each in fields if row.get(each) is not None)])
    unit = unit_for(units, domain)
    return quantity(field, title, unit, domain=domain, nice=False, zero=False), converted(unit, *fields)


def bars(channel: str, axis: Spec) -> Spec:
    field = axis["field"].removesuffix("_shown")
    ends = {channel: axis | {"field": f"{field}_low_shown"}, f"{channel}2": {"field": f"{field}_high_shown"}}
    return {"transform": [{"filter": f"isValid(datum.{field}_low)"}], "mark": "rule", "encoding": ends}


def series(colours: dict[str, str], rows: list[Row]) -> Spec:
    """Shapes tell the series apart in black and white too."""
    colour = coloured("series", colours, rows)
    if len(names := colour["scale"]["domain"]) < 2:
        colour["legend"] = None
    shapes = [SHAPES[list(colours).index(name) % len(SHAPES)] for name in names]
    return {"color": colour, "shape": colour | {"scale": {"domain": names, "range": shapes}}}


def _number(value: object) -> float | None:
    try:
        number = None if isinstance(value, bool) else float(str(value))
    except ValueError:
        return None
    return number if number is not None and math.isfinite(number) else None


def _swept_keys(comparison: Comparison) -> list[str]:
    """Those with the most numbers."""
    numbers: dict[str, set[float | None]] = {}
    for each in comparison.tallies.values():
        for key, value in each.scenario.varied.items():
            numbers.setdefault(key, set()).add(_number(value))
    counts = {key: len(values - {None}) for key, values in numbers.items() if key not in ("seed", "seeds")}
    return sorted((key for key in counts if counts[key] > 1), key=lambda key: -counts[key])[:_MOST_SWEPT]


def _title(comparison: Comparison, metric: str) -> str:
    return cost_title(comparison.results) if metric == "cost" else METRICS[metric].title


def _sweep(comparison: Comparison, key: str, metric: str) -> Chart | None:
    rows = list(_points(comparison, key, metric))
    colours = unique_colours(row["series"] for row in rows)
    values = sorted({row["swept"] for row in rows} - {None})
    if (
        not values
        or len(colours) > _MOST_LINES
        or (metric == "cost" and len(kinds_of_cost(comparison.results)) > 1)
    ):
        return None
    title = _title(comparison, metric)
    y, transforms = axis_of(metric, title, METRICS[metric].units, rows)
    logarithmic = values[0] > 0 and len(values) > 2 and values[-1] >= 30 * values[0]
    x = quantity("swept", key, type="log" if logarithmic else "linear", zero=False, nice=False, padding=12)
    x["axis"] = {"format": ",~g"} | ({"values": values, "tickCount": 99} if len(values) <= 8 else {})
    marks = series(colours, rows)
    shapes, level = marks["shape"]["scale"], {row["series"] for row in rows if row["swept"] is None}
    shapes["range"] = [
        _DASHES if name in level else shape for name, shape in zip(*shapes.values(), strict=True)
    ]
    colour, on_x = {"color": marks["color"]}, [{"filter": "isValid(datum.swept)"}]
    interval, aside = bars("y", y), {}
    if any(row[f"{metric}_low"] is not None for row in rows):  # or one line's bars would hide another's
        transforms.append({"window": [{"op": "dense_rank", "as": "place"}], "sort": [{"field": "series"}]})
        gap = min(4, 20 / len(colours))
        aside = {"xOffset": {"expr": f"{gap} * (datum.place - {(len(colours) + 1) / 2})"}}
    layers = [
        {
            "transform": [{"filter": "!isValid(datum.swept)"}],
            "mark": {"type": "rule", "strokeDash": [5, 3]},
            "encoding": {"y": y, **colour},
        },
        {"transform": on_x, "mark": {"type": "line", **aside}, "encoding": {"x": x, "y": y, **colour}},
        {
            "transform": on_x + interval["transform"],
            "mark": {"type": "rule", **aside},
            "encoding": interval["encoding"] | {"x": x, **colour},
        },
        {
            "transform": on_x,
            "mark": {"type": "point", "filled": True, "opacity": 1, "size": 40, **aside},
            "encoding": {"x": x, "y": y, **marks, "tooltip": tooltip("scenario", metric)},
        },
    ]
    drawing = {"transform": transforms, "layer": layers}
    return Chart(f"{slug(metric)}-by-{slug(key)}", f"{title} against {key}", rows, drawing)


def _points(comparison: Comparison, key: str, metric: str) -> Iterator[Row]:
    """In the study's own order, so that a policy has one colour in all charts."""
    results = {each.label: each for each in comparison.results}
    for name, tally in comparison.tallies.items():
        if figure := results[name].figures.get(metric):
            scenario = tally.scenario
            swept = _number(scenario.values.get(key))
            line = name if swept is None else ", ".join(scenario.parts_without(key))
            line = line or scenario.values.get("policy", scenario.options.policy)
            yield {"scenario": name, "series": line, "swept": swept} | interval_of(metric, figure)


def _ranking(comparison: Comparison) -> Chart | None:
    metric = comparison.rank_by
    ranked = [each for each in comparison.results if each.rank]
    rows = [
        {"scenario": each.label, "rank": each.rank} | interval_of(metric, each.figures[metric])
        for each in ranked
    ]
    if len(rows) < 2:
        return None
    title = _title(comparison, metric)
    return _dots("ranking", title, rows, metric, title, METRICS[metric].units)


def _change(comparison: Comparison) -> Chart | None:
    """Paired intervals are much narrower than those of the means, and are what ties follow."""
    metric = comparison.rank_by
    known = [each for each in comparison.results if metric in each.changes]
    if not any(each.changes[metric].margin for each in known):
        return None
    rows = [{"scenario": each.label} | interval_of("change", each.changes[metric]) for each in known]
    title = f"{_title(comparison, metric)}: change from the baseline"
    chart = _dots("change", title, rows, "change", f"{_title(comparison, metric)}, change", PERCENT, 0)
    zero = {
        "transform": [{"sample": 1}],
        "mark": {"type": "rule", "color": vega.GREY},
        "encoding": {"x": {"datum": 0}},
    }
    chart.drawing["layer"].insert(0, zero)
    return chart


def _dots(
    name: str, title: str, rows: list[Row], field: str, axis: str, units: tuple[Unit, ...], *also: float
) -> Chart:
    """A row for each scenario, with its name on the axis."""
    shown = rows[:_MOST_ROWS]
    x, transforms = axis_of(field, axis, units, shown, *also)
    x["axis"] = {"tickCount": 3}
    y: Spec = {
        "field": "scenario",
        "type": "nominal",
        "scale": {"domain": [row["scenario"] for row in shown]},
    }
    y |= {"title": f"The first {len(shown)} of {len(rows):,}" if rows[_MOST_ROWS:] else None}
    y["axis"] = {"labelLimit": 200, "ticks": False, "labelPadding": 6, "grid": True}
    interval, ink = bars("x", x), {"color": {"value": vega.RUN_COLOURS[0]}, "y": y}
    dots = {"type": "circle", "size": 45, "opacity": 1}
    layers = [
        interval | {"encoding": interval["encoding"] | ink},
        {"mark": dots, "encoding": {"x": x, "tooltip": tooltip("scenario", field), **ink}},
    ]
    return Chart(
        name, title, shown, {"height": _ROW_PX * len(shown) + 8, "transform": transforms, "layer": layers}
    )
