"""The charts that show all runs at once."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from mesowatt.report import vega
from mesowatt.report.metrics import METRICS, PERCENT, TIME_AXIS, WATTS, Unit, unit_for
from mesowatt.report.profile import Profile
from mesowatt.report.series import Row
from mesowatt.report.tables import Result
from mesowatt.report.vega import Chart, Section, Spec, coloured, converted, quantity, tooltip

_MOST_LABELS = 24
_LONGEST_LABEL = 44
_HEIGHT = 250
_LETTER_PX, _LINE_PX = 6, 13
_LONG_WAIT_S = 2000


def sections(
    results: Sequence[Result], profiles: Mapping[str, Profile], colours: dict[str, str]
) -> Iterator[Section]:
    def rows(series: Callable[[Profile], list[Row]]) -> list[Row]:
        return [{"run": label} | row for label, each in profiles.items() for row in series(each)]

    if packing := rows(lambda each: each.packing):
        caption = "The state after each arrival. Workload and allocation are shares of the cluster's GPUs."
        yield Section("Packing", caption, list(_packing(packing, colours)))
        return  # nothing ends in a packing experiment, and its clock only counts arrivals
    charts = [
        _scatter("cost-wait", "Cost against wait", "mean_wait_s", "cost", results, colours),
        _scatter("makespan-energy", "Makespan against energy", "makespan_s", "energy_j", results, colours),
        _waits(rows(lambda each: each.waits), colours),
        _spending(rows(lambda each: each.spending), colours),
    ]
    caption = "Waits are those of the jobs that started."
    if any(figure.margin for each in results for figure in each.figures.values()):
        caption += " Bars are 95% confidence intervals."
    if any(charts):
        yield Section("Overview", caption, [chart for chart in charts if chart])


def _scatter(
    name: str, title: str, x: str, y: str, results: Sequence[Result], colours: dict[str, str]
) -> Chart | None:
    rows = [_point(each, x, y) for each in results if x in each.figures and y in each.figures]
    if not rows or len(results) < 2:
        return None
    domains = {
        key: _padded([row[f"{key}_{end}"] for row in rows for end in ("low", "high")]) for key in (x, y)
    }
    units = {key: unit_for(METRICS[key].units, domains[key]) for key in (x, y)}
    axes = {
        channel: quantity(key, METRICS[key].title, units[key], domain=domains[key], nice=False, zero=False)
        for channel, key in (("x", x), ("y", y))
    }
    colour = coloured("run", colours, rows) | {"legend": None}
    layers: list[Spec] = [
        {
            "transform": [{"filter": "isValid(datum.family)"}],
            "mark": {"type": "line", "color": "#cbd2d9", "strokeWidth": 1},
            "encoding": {"detail": {"field": "family"}},
        },
        _error_bars("x", axes["x"], x, colour),
        _error_bars("y", axes["y"], y, colour),
        {
            "mark": {"type": "circle", "size": 90, "opacity": 1},
            "encoding": {"color": colour, "tooltip": tooltip("run", x, y)},
        },
    ]
    if len(rows) <= _MOST_LABELS:
        layers.append(_labels(rows, domains))
    transforms = [step for key in (x, y) for step in converted(units[key], key, f"{key}_low", f"{key}_high")]
    return Chart(
        name, title, rows, {"height": _HEIGHT, "transform": transforms, "encoding": axes, "layer": layers}
    )


def _point(result: Result, *keys: str) -> Row:
    row: Row = {"run": result.label, "family": result.family}
    for key in keys:
        value, margin = result.figures[key]
        row |= {key: value, f"{key}_low": value - (margin or 0), f"{key}_high": value + (margin or 0)}
    return row


def _padded(values: list[float]) -> list[float]:
    low, high = min(values), max(values)
    room = 0.12 * (high - low) or 0.05 * abs(high) or 1
    return [max(low - room, min(low, 0)), high + room]


def _error_bars(channel: str, axis: Spec, key: str, colour: Spec) -> Spec:
    ends = {channel: axis | {"field": f"{key}_low_shown"}, f"{channel}2": {"field": f"{key}_high_shown"}}
    return {"mark": "rule", "encoding": ends | {"color": colour}}


def _labels(rows: list[Row], domains: dict[str, list[float]]) -> Spec:
    """Each point's name, on the side that has more room, moved up or down until it covers no other."""

    def pixels(row: Row) -> list[float]:
        sizes = zip(domains.items(), (vega.WIDTH, _HEIGHT), strict=True)
        return [size * (row[key] - low) / (high - low) for (key, (low, high)), size in sizes]

    taken = [(x - 4, x + 4, y) for x, y in map(pixels, rows)]
    placed = []
    for row in rows:
        (x, y), width = pixels(row), _LETTER_PX * min(len(row["run"]), _LONGEST_LABEL)
        leftwards = x > vega.WIDTH / 2
        left, right = (x - 9 - width, x - 9) if leftwards else (x + 9, x + 9 + width)
        free = (
            shift
            for shift in sorted(range(-_HEIGHT, _HEIGHT), key=abs)
            if 0 <= y + shift <= _HEIGHT
            and not any(left < b and a < right and abs(y + shift - level) < _LINE_PX for a, b, level in taken)
        )
        shift = next(free, 0)
        taken.append((left, right, y + shift))
        placed.append({"run": row["run"], "side": -1 if leftwards else 1, "shift": shift})
    style = {"dx": "9 * datum.side", "dy": "-datum.shift", "align": "datum.side < 0 ? 'right' : 'left'"}
    return {
        "transform": [
            {"lookup": "run", "from": {"data": {"values": placed}, "key": "run", "fields": ["side", "shift"]}}
        ],
        "mark": {"type": "text", "color": vega.INK, "limit": _LETTER_PX * _LONGEST_LABEL}
        | {name: {"expr": expression} for name, expression in style.items()},
        "encoding": {"text": {"field": "run"}},
    }


def _curves(
    rows: list[Row], x: Spec, y: Spec, transforms: list[Spec], colours: dict[str, str], **mark: str
) -> Spec:
    colour = coloured("run", colours, rows, symbolType="stroke")
    return {
        "transform": transforms,
        "mark": {"type": "line", **mark},
        "encoding": {"x": x, "y": y, "color": colour, "tooltip": tooltip("run")},
    }


def _waits(rows: list[Row], colours: dict[str, str]) -> Chart | None:
    if not rows:
        return None
    longest = max(row["wait_s"] for row in rows)
    x = quantity("wait_s", "Wait (s)", domain=[0, longest or 1])
    if longest > _LONG_WAIT_S:
        x = quantity("wait_s", "Wait (s, logarithmic)", type="symlog", domain=[0, longest])
        x["axis"] = {"values": [0, *(10**power for power in range(1, 13))], "format": "~s", "tickCount": 13}
    y = quantity("share_of_jobs", "Jobs that waited no longer", PERCENT[0], domain=[0, 1])
    # Each curve rises from the axis, or one whose jobs all waited alike would be a mere point.
    firsts = {row["run"]: row | {"share_of_jobs": 0} for row in reversed(rows)}
    rows = [*reversed(firsts.values()), *rows]
    spec = _curves(rows, x, y, converted(PERCENT[0], "share_of_jobs"), colours, interpolate="step-after")
    return Chart("waits", "Distribution of waits", rows, spec)


def _spending(rows: list[Row], colours: dict[str, str]) -> Chart | None:
    if not rows:
        return None
    unit = unit_for(TIME_AXIS, (row["t_s"] for row in rows))
    x, y = quantity("t_s", "Time", unit), quantity("cost", "Cost so far, at list prices")
    return Chart("cost", "Cost over time", rows, _curves(rows, x, y, converted(unit, "t_s"), colours))


def _packing(rows: list[Row], colours: dict[str, str]) -> Iterator[Chart]:
    watts = unit_for(WATTS, (row["watts"] or 0 for row in rows))
    curves: list[tuple[str, str, str, str, Unit]] = [
        ("allocation", "Allocation", "allocated", "GPU allocated", PERCENT[0]),
        ("fragmentation", "Fragmentation", "frag_of_capacity", "GPU fragmented", PERCENT[0]),
        ("power", "Power", "watts", "Power", watts),
    ]
    for name, title, field, axis, unit in curves:
        if known := [
            {key: row[key] for key in ("run", "arrived", field)} for row in rows if row[field] is not None
        ]:
            x, y = quantity("arrived", "Arrived workload", PERCENT[0]), quantity(field, axis, unit)
            spec = _curves(known, x, y, converted(PERCENT[0], "arrived") + converted(unit, field), colours)
            yield Chart(f"packing-{name}", f"{title} against arrived workload", known, spec)
