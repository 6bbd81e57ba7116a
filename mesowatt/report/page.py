"""The report as one HTML file, which holds its own scripts and data."""

import functools
import re
from base64 import b64encode
from hashlib import sha256
from importlib import resources
from typing import Any

import jinja2
import msgspec
import vl_convert
from markupsafe import Markup, escape

from mesowatt.report.document import Document
from mesowatt.report.listings import over_limits, wait_tables
from mesowatt.report.scatter import Scatter, text_width
from mesowatt.report.series import Row
from mesowatt.report.tables import Table
from mesowatt.report.vega import HEIGHT, Chart, visible
from mesowatt_core.version import VERSION

_SCRIPTS = ("format.js", "zoom.js", "pointing.js", "jobs.js", "report.js")
_PHONE_PX = 320
_AXIS_AND_LEGEND_PX = 75


def page_of(document: Document) -> bytes:
    ours = "\n".join(map(_asset, _SCRIPTS))
    script = f"{_vega() if document.charts else ''}\n;(() => {{\n{ours}}})();"
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    environment.filters |= {"chart": _chart, "height": _height, "parts": _parts, "prose": _prose}
    profiles = document.profiles
    waits = {label: list(wait_tables(each, at)) for at, (label, each) in enumerate(profiles.items(), 1)}
    jobs = [
        {"run": label, "colour": document.colours[label], "epoch": each.epoch}
        | _packed(visible(each.jobs.rows))
        for label, each in profiles.items()
        if each.jobs.rows
    ]
    page = environment.from_string(_asset("report.html")).render(
        document=document,
        window=next((each.window for each in profiles.values() if not each.window.is_whole), None),
        in_colour=bool(profiles) or any("run" in row for chart in document.charts for row in chart.rows[:1]),
        limits=over_limits(profiles),
        waits={label: tables for label, tables in waits.items() if tables},
        jobs=jobs and _json(jobs),
        version=VERSION,
        style=_asset("report.css"),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )
    return page.encode()


def _chart(chart: Chart) -> Markup:
    """A scatter's names are placed by the pixel, so it has a second drawing for a phone."""
    spec = chart.spec()
    narrow = chart.at_width(_PHONE_PX).spec() | {"data": None} if isinstance(chart, Scatter) else None
    data = _packed(spec.pop("data")["values"])
    return _json({"spec": spec, "narrow": narrow, "reading": visible(chart.reading)} | data)


def _packed(rows: list[Row]) -> Row:
    """With each column's name once, and a column that is the same in all rows as one value."""
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: [row.get(name) for row in rows] for name in names}
    return {
        "count": len(rows),
        "columns": {name: all_ if len(set(all_)) > 1 else all_[:1] for name, all_ in columns.items()},
    }


def _json(value: Any) -> Markup:
    """JSON that cannot end the script element that holds it."""
    return Markup(
        msgspec.json.Encoder(decimal_format="number").encode(value).decode().replace("<", "\\u003c")
    )


def _height(chart: Chart) -> int:
    """About what it will take, so that the page moves little as charts are drawn."""
    return int(chart.drawing.get("height", HEIGHT)) + _AXIS_AND_LEGEND_PX


def _parts(table: Table, pixels: int) -> list[range]:
    """The columns after the names, in as few runs of about equal width as fit in so many pixels."""
    first = table.names_at + 1
    if table.prose_from:
        return [range(first, len(table.header))]
    widths = {
        at: 20
        + max(
            _widest([*re.split(r" (?!\w+\))", title), *(row[at].text for row in table.rows)]) * 13 / 11,
            _widest([row[at].detail for row in table.rows]),
        )
        for at, title in enumerate(table.header[first:], first)
    }

    def filled(most: float) -> list[range]:
        starts, used = [first], 0.0
        for at, width in widths.items():
            if used and used + width > most:
                starts, used = [*starts, at], 0
            used += width
        return list(map(range, starts, [*starts[1:], len(table.header)]))

    fewest = len(filled(pixels))
    return next(parts for most in (*range(50, pixels, 20), pixels) if len(parts := filled(most)) == fewest)


def _widest(texts: list[str]) -> float:
    return max(map(text_width, texts), default=0)


def _prose(text: str) -> Markup:
    """With `mesowatt ...` as code."""
    return Markup(re.sub("`(mesowatt [^`]*)`", r"<code>\1</code>", str(escape(visible(text)))))


def _asset(name: str) -> str:
    return (resources.files(__package__) / "assets" / name).read_text(encoding="utf-8")


@functools.cache
def _vega() -> str:
    return vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;")
