"""Charts as Vega-Lite specifications. One definition is drawn in the page, as SVG and as PDF.

Users' names only ever appear as data or as a title, never in an expression or as a field's name.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any, NamedTuple

from mesowatt.report.metrics import Unit, titled
from mesowatt.report.series import Row
from mesowatt.terminal import printable

Spec = dict[str, Any]

WIDTH, HEIGHT = 480, 220
INK, GREY = "#1f2933", "#7b8794"
# Mostly from Paul Tol's qualitative schemes, which suit colour-blind readers.
RUN_COLOURS = (
    *("#4477aa", "#ee6677", "#228833", "#ccbb44", "#66ccee", "#aa3377"),
    *("#332288", "#44aa99", "#999933", "#882255", "#ee7733", "#555555"),
)
KIND_COLOURS = (
    *("#5b8fc7", "#f2a14a", "#67b26f", "#e0696b", "#9d7cc4", "#5fc0c0", "#e3c94f", "#ec9bc0"),
    *("#a07a5f", "#a9c8ea", "#b5d67a", "#3d5a80", "#b5476b", "#2f7f6f", "#c9b8e8", "#9aa5b1"),
)

_CONFIG: Spec = {
    "font": "Helvetica, Arial, Liberation Sans, sans-serif",
    "view": {"stroke": None},
    "axis": {
        "labelColor": "#52606d",
        "labelFontSize": 11,
        "labelLimit": 130,
        "titleColor": INK,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "gridColor": "#eceff3",
        "domainColor": "#cbd2d9",
        "tickColor": "#cbd2d9",
    },
    "axisQuantitative": {"tickCount": 6},
    "legend": {
        "orient": "bottom",
        "columns": 4,
        "labelFontSize": 11,
        "labelLimit": 220,
        "titleFontWeight": "normal",
        "symbolOpacity": 1,
        "gradientThickness": 10,
        "offset": 10,
        "layout": {"bottom": {"direction": "vertical", "margin": 2}},  # side by side, two would not fit
    },
    "line": {"strokeWidth": 1.6},
}
_EDGES = {"start_s": "Start", "end_s": "End"}
_NOT_XML = re.compile("[\n\ud800-\udfff\ufffe\uffff]")
# Vega looks names up in JavaScript objects, which all have these keys. A space after one does not show.
_INHERITED = re.compile(
    r"__\w+__|constructor|hasOwnProperty|isPrototypeOf|propertyIsEnumerable|to(Locale)?String|valueOf"
)


@dataclass
class Chart:
    name: str  # of its files
    title: str
    rows: list[Row]
    drawing: Spec
    colour: str | None = None  # of the run that it shows, if it shows one
    reading: Spec | None = None  # how a page reads the values under the pointer; see assets/pointing.js

    def spec(self) -> Spec:
        whole = {"width": WIDTH, "height": HEIGHT, "config": _CONFIG, "data": {"values": self.rows}}
        spec: Spec = visible(whole | self.drawing)
        _title_tooltips(spec, self.rows)
        return spec


class Section(NamedTuple):
    title: str
    caption: str
    charts: Sequence[Chart]


def visible(value: Any) -> Any:
    """The same data, with text that Vega can draw: the characters that SVG cannot hold are spelt out."""
    if isinstance(value, str):
        spelt = _NOT_XML.sub(lambda found: ascii(found[0])[1:-1], printable(value))
        return f"{spelt} " if _INHERITED.fullmatch(spelt) else spelt
    if isinstance(value, dict):
        return {key: visible(inner) for key, inner in value.items()}
    return [visible(inner) for inner in value] if isinstance(value, list | tuple) else value


def palette(names: Iterable[str], colours: Sequence[str]) -> dict[str, str]:
    return dict(zip(dict.fromkeys(names), cycle(colours), strict=False))


def coloured(field: str, colours: dict[str, str], rows: Iterable[Row], **legend: Any) -> Spec:
    """A colour channel whose legend has just the names that are in the rows."""
    present = {row.get(field) for row in rows}
    used = {name: colour for name, colour in colours.items() if name in present}
    widths = [22 + 6 * len(name) for name in used]
    columns = len(used) if sum(widths) <= WIDTH else max(2, WIDTH // max(widths))
    return {
        "field": field,
        "type": "nominal",
        "scale": {"domain": list(used), "range": list(used.values())},
        "legend": {"title": None, "columns": columns} | legend,
    }


def quantity(field: str, title: str, unit: Unit | None = None, **scale: Any) -> Spec:
    """A position channel. The data and `domain` stay in the summary's units; the axis shows `unit`."""
    channel: Spec = {"field": field, "type": "quantitative", "title": title, "scale": scale}
    if unit:
        channel |= {"field": f"{field}_shown", "title": titled(title, unit)}
        if "domain" in scale:
            scale["domain"] = [edge / unit.size for edge in scale["domain"]]
    return channel


def converted(unit: Unit, *fields: str) -> list[Spec]:
    """The transforms that `quantity` needs when it is given a unit. An unknown value stays unknown."""
    return [
        {"calculate": f"isValid(datum.{name}) ? datum.{name} / {unit.size!r} : null", "as": f"{name}_shown"}
        for name in fields
    ]


def tooltip(*fields: str) -> list[Spec]:
    """A field that is on an axis gets that axis's title and unit, and its interval if it has one."""
    return [{"field": field} for field in fields]


def _encodings(spec: Spec) -> Iterator[Spec]:
    yield spec.get("encoding", {})
    for layer in spec.get("layer", ()):
        yield from _encodings(layer)


def _title_tooltips(spec: Spec, rows: list[Row]) -> None:
    encodings = list(_encodings(spec))
    channels = (each for encoding in encodings for each in encoding.values() if isinstance(each, dict))
    titles = {each["field"]: each["title"] for each in channels if each.get("title") and "field" in each}

    def told(field: str) -> Iterator[Spec]:
        shown, number = f"{field}_shown", {"type": "quantitative", "format": ",.6~r"}
        if field in _EDGES:
            unit = (titles.get("start_s_shown") or titles["t_s_shown"]).partition(" ")[2]
            yield {"field": shown, "title": f"{_EDGES[field]} {unit}", **number}
        elif shown in titles:
            yield {"field": shown, "title": titles[shown], **number}
            if any(row.get(f"{field}_low") is not None for row in rows):
                for end in ("low", "high"):
                    yield {"field": f"{field}_{end}_shown", "title": f"{titles[shown]}, 95% {end}", **number}
        else:
            yield {"field": field, "title": field.replace("_", " ").capitalize()}

    for encoding in encodings:
        if "tooltip" in encoding:
            encoding["tooltip"] = [line for each in encoding["tooltip"] for line in told(each["field"])]


def zoom() -> Spec:
    select = {"type": "interval", "encodings": ["x"], "zoom": "wheel![event.ctrlKey]"}
    return {"name": "zoom", "select": select, "bind": "scales"}


def slug(text: str) -> str:
    """Part of a file's name that is safe everywhere, in a shell and in LaTeX."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:80].strip("-") or "run"


def distinct(names: Iterable[str], joint: str) -> list[str]:
    """The names, with a number after each that came before."""
    taken: dict[str, None] = {}
    for name in names:
        candidate, number = name, 1
        while candidate in taken:
            number += 1
            candidate = f"{name}{joint}{number}"
        taken[candidate] = None
    return list(taken)
