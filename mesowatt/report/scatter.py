"""One metric against another, with a named point for each result."""

import colorsys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, count
from typing import NamedTuple

from mesowatt.report import vega
from mesowatt.report.metrics import METRICS, unit_for
from mesowatt.report.series import Row
from mesowatt.report.tables import Result, cost_title
from mesowatt.report.vega import Chart, Spec, coloured, converted, quantity, tooltip

AXIS_PX = 62  # for a y axis and the chart's margins
_MOST_LABELS, _MOST_IN_LEGEND = 24, 12
_LONGEST_LABEL_PX = 264
_HEIGHT = 250
_POINT_PX, _LINE_PX, _LONGEST_LEADER_PX = 6, 13, 40


@dataclass
class Scatter(Chart):
    """Its labels are placed by the pixel, so another width needs another drawing."""

    redraw: Callable[[int, int], Spec] = field(kw_only=True)

    def at_width(self, pixels: int) -> Chart:
        return Chart(
            self.name, self.title, self.rows, self.redraw(pixels - AXIS_PX, min(_HEIGHT, pixels // 2))
        )


class _Box(NamedTuple):
    left: float
    right: float
    bottom: float
    top: float

    def meets(self, other: "_Box") -> bool:
        across = self.left < other.right and other.left < self.right
        return across and self.bottom < other.top and other.bottom < self.top


def scatter(
    name: str, title: str, x: str, y: str, results: Sequence[Result], colours: dict[str, str]
) -> Chart | None:
    rows = [_point(each, x, y) for each in results if x in each.figures and y in each.figures]
    if not rows or len(results) < 2:
        return None
    domains = {
        key: padded([_bound(row, key, end) for row in rows for end in ("_low", "_high")]) for key in (x, y)
    }
    units = {key: unit_for(METRICS[key].units, domains[key]) for key in (x, y)}
    titles = {key: cost_title(results) if key == "cost" else METRICS[key].title for key in (x, y)}
    axes = {
        channel: quantity(key, titles[key], units[key], domain=domains[key], nice=False, zero=False)
        for channel, key in (("x", x), ("y", y))
    }
    transforms = [step for key in (x, y) for step in converted(units[key], key, f"{key}_low", f"{key}_high")]

    def drawing(width: int, height: int) -> Spec:
        placed = list(_places(rows, rows, domains, width, height)) if len(rows) <= _MOST_LABELS else []
        colour = coloured("run", unique_colours(colours, colours), rows)
        families = list(dict.fromkeys(row["family"] for row in rows))
        if len(placed) == len(rows):
            colour["legend"] = None
        elif len(rows) <= _MOST_IN_LEGEND:
            placed = []
        elif all(families) and 1 < len(families) <= _MOST_IN_LEGEND:
            placed, colour = [], coloured("family", unique_colours(families), rows)
        else:  # too many to name, but for the best
            colour["legend"] = None
            placed = list(_places(_best(rows, x, y)[:_MOST_LABELS], rows, domains, width, height))
        layers: list[Spec] = [
            {
                "transform": [{"filter": "isValid(datum.family)"}],
                "mark": {"type": "line", "color": "#cbd2d9", "strokeWidth": 1},
                "encoding": {"detail": {"field": "family"}},
            },
            *(
                _error_bars(channel, axes[channel], key, colour)
                for channel, key in (("x", x), ("y", y))
                if any(f"{key}_low" in row for row in rows)
            ),
            *_labels([each | {"level": each["level"] / units[y].size} for each in placed], x),
            {
                "mark": {"type": "circle", "size": 70, "opacity": 1},
                "encoding": {"color": colour, "tooltip": tooltip("run", x, y)},
            },
        ]
        return {"width": width, "height": height, "transform": transforms, "encoding": axes, "layer": layers}

    return Scatter(name, title, rows, drawing(vega.WIDTH, _HEIGHT), redraw=drawing)


def unique_colours(names: Iterable[str], wanted: dict[str, str] | None = None) -> dict[str, str]:
    """No two names share one. When the palette runs out, hues follow at the golden angle."""
    more = (colorsys.hls_to_rgb(0.381966 * n % 1, 0.3 + 0.414214 * n % 0.35, 0.6) for n in count())
    spare = chain(vega.RUN_COLOURS, ("#" + bytes(round(255 * part) for part in rgb).hex() for rgb in more))
    owners: dict[str, str] = {}
    for name in dict.fromkeys(names):
        choices = chain([wanted[name]] if wanted else [], spare)
        owners[next(colour for colour in choices if colour not in owners)] = name
    return {name: colour for colour, name in owners.items()}


def text_width(text: str) -> float:
    """In pixels, at most, in 11 px Helvetica."""
    return sum(
        4
        if each in " fijlrtI.,:;-"
        else 11.5
        if each in "mwMW@%" or not each.isascii()
        else 6.5 + 2 * each.isupper()
        for each in text
    )


def padded(values: list[float]) -> list[float]:
    low, high = min(values), max(values)
    room = 0.12 * (high - low) or 0.05 * abs(high) or 1
    return [max(low - room, 0) if low >= 0 else low - room, high + room]


def _point(result: Result, *keys: str) -> Row:
    row: Row = {"run": result.label, "family": result.family}
    for key in keys:
        value, margin = result.figures[key]
        row[key] = value
        if margin:
            row |= {f"{key}_low": value - margin, f"{key}_high": value + margin}
    return row


def _best(rows: list[Row], x: str, y: str) -> list[Row]:
    """Those that no other beats in both metrics."""
    across, up = (-1 if METRICS[key].more_is_better else 1 for key in (x, y))
    best: list[Row] = []
    for row in sorted(rows, key=lambda row: (across * row[x], up * row[y])):
        if not best or up * row[y] < up * best[-1][y]:
            best.append(row)
    return best


def _bound(row: Row, key: str, end: str) -> float:
    """That end of the interval, or the value itself if it has none."""
    return float(row[key + end] if key + end in row else row[key])


def _error_bars(channel: str, axis: Spec, key: str, colour: Spec) -> Spec:
    ends = {channel: axis | {"field": f"{key}_low_shown"}, f"{channel}2": {"field": f"{key}_high_shown"}}
    known = [{"filter": f"isValid(datum.{key}_low)"}]
    return {"transform": known, "mark": "rule", "encoding": ends | {"color": colour}}


def _places(
    named: list[Row], rows: list[Row], domains: dict[str, list[float]], width: int, height: int
) -> Iterator[Row]:
    """Each name goes as near its point as it can while covering no point, bar or name. Else it is left out."""
    (across, (first, last)), (up, (low, high)) = domains.items()

    def pixels(row: Row, end: str = "") -> tuple[float, float]:
        x, y = _bound(row, across, end), _bound(row, up, end)
        return width * (x - first) / (last - first), height * (y - low) / (high - low)

    taken = []
    for row in rows:
        (x, y), (left, bottom), (right, top) = pixels(row), pixels(row, "_low"), pixels(row, "_high")
        taken += [_Box(x - _POINT_PX, x + _POINT_PX, y - _POINT_PX, y + _POINT_PX)]
        taken += [_Box(left, right, y - 1, y + 1), _Box(x - 1, x + 1, bottom, top)]
    shifts = sorted(range(-_LONGEST_LEADER_PX, _LONGEST_LEADER_PX + 1, 2), key=abs)
    for row in named:
        (x, y), length = pixels(row), min(text_width(vega.visible(row["run"])), _LONGEST_LABEL_PX)
        sides = (-1, 1) if x > width / 2 else (1, -1)
        for shift, side in ((shift, side) for shift in shifts for side in sides):
            left, right = sorted((x + 10 * side, x + (10 + length) * side))
            box = _Box(left, right, y + shift - _LINE_PX / 2, y + shift + _LINE_PX / 2)
            inside = min(box.left, box.bottom) >= 0 and box.right <= width and box.top <= height
            if inside and not any(map(box.meets, taken)):
                taken.append(box)
                yield {"run": row["run"], "side": side, "level": low + (high - low) * (y + shift) / height}
                break


def _labels(placed: list[Row], across: str) -> list[Spec]:
    if not placed:
        return []
    found = [
        {"lookup": "run", "from": {"data": {"values": placed}, "key": "run", "fields": ["side", "level"]}},
        {"filter": "isValid(datum.side)"},
    ]
    leader = {"type": "rule", "color": vega.GREY, "strokeWidth": 0.5, "x2Offset": {"expr": "8 * datum.side"}}
    text: Spec = {"type": "text", "color": vega.INK, "limit": _LONGEST_LABEL_PX}
    text |= {"dx": {"expr": "10 * datum.side"}, "align": {"expr": "datum.side < 0 ? 'right' : 'left'"}}
    ends = {"x2": {"field": f"{across}_shown"}, "y2": {"field": "level"}}
    beside = {"text": {"field": "run"}, "y": {"field": "level", "type": "quantitative"}}
    return [
        {"transform": found, "mark": leader, "encoding": ends},
        {"transform": found, "mark": text, "encoding": beside},
    ]
