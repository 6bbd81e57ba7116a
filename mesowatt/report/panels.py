"""The charts that show one run each. They stand side by side, with the same axes and colours."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from mesowatt.report import vega
from mesowatt.report.metrics import PERCENT, SECONDS, TIME_AXIS, WATTS, Unit, unit_for
from mesowatt.report.profile import MOST_KINDS, Profile
from mesowatt.report.schedule import Schedule
from mesowatt.report.series import Row
from mesowatt.report.vega import Chart, Section, Spec, coloured, converted, quantity, tooltip

Drawn = tuple[list[Row], Spec]

_SHARE_X, _SHARE_Y = 5, 20  # runs share an axis unless one is this many times smaller
_LIMITS = {
    "sum of caps": vega.GREY,
    "budget": vega.INK,
    "high threshold": "#d9730d",
    "low threshold": "#2f7f6f",
}
_SERIES = {
    "CPUs": "#3d5a80",
    "memory": "#e08e2b",
    "GPUs touched": "#9d7cc4",
    "GPU share": "#2f7f6f",
    "waiting": "#b5476b",
    "running": "#52606d",
    "on demand": "#3d5a80",
    "spot": "#e08e2b",
}
_CAPTIONS = {
    "gantt": "Each bar is a task, coloured by its kind.",
    "cores": "Where the policy named no cores, a task is drawn on the lowest free ones.",
    "power": "The cluster's draw, idle agents included.",
    "allocation": "What tasks hold, as a share of the cluster.",
    "queue": "Jobs that wait, and jobs that run.",
    "instances": "Elastic instances alive.",
    "colocation": f"How long pairs of tasks shared a host, for up to {MOST_KINDS} kinds.",
}
_BINNED = " Where steps are too many to draw, the line is their mean over time and the band their range."


class _Level(NamedTuple):
    """The y axis of a chart over time."""

    field: str
    title: str
    unit: Unit
    top: float


class Panels:
    def __init__(self, profiles: Mapping[str, Profile], colours: Mapping[str, str]) -> None:
        self._profiles, self._colours = profiles, colours
        self._slugs = dict(zip(profiles, vega.distinct(map(vega.slug, profiles), "-"), strict=True))
        self._extents = {label: _extent(each) for label, each in profiles.items()}
        every = profiles.values()
        self._kinds = vega.palette((row["kind"] for each in every for row in each.kinds), vega.KIND_COLOURS)
        policies = (row["policy"] for each in every for row in each.switches)
        self._policies = vega.palette(policies, vega.KIND_COLOURS)
        self._sets = vega.palette(
            sorted(row["label"] for each in every for row in each.cores.rows), vega.KIND_COLOURS
        )

    def sections(self) -> Iterator[Section]:
        captions = self._captions()
        for name, title, draw, lack in (
            ("gantt", "Tasks by host", self._by_host, "No task started in"),
            ("cores", "Tasks by core and device", self._by_core, "Not drawn for"),
            ("power", "Power", self._power, "It is unknown for"),
            ("allocation", "Allocation", self._allocation, "It is unknown for"),
            ("queue", "Queue", self._queue, "No job arrived in"),
            ("instances", "Instances", self._instances, "There were none in"),
            ("colocation", "Co-location", self._colocation, "None is known in"),
        ):
            drawn = {label: draw(label) for label in self._profiles}
            if charts := [self._chart(name, label, each) for label, each in drawn.items() if each]:
                caption = captions[name] + _BINNED * any(
                    "most" in row for each in charts for row in each.rows
                )
                if lacking := [label for label, each in drawn.items() if not each]:
                    caption += f" {lack}: {'; '.join(lacking)}."
                yield Section(title, caption, charts)

    def _captions(self) -> dict[str, str]:
        every, captions = self._profiles.values(), dict(_CAPTIONS)
        if any(each.hosts.hosts_per_band for each in every):
            captions["gantt"] += " Where they are too many to draw, a cell is the mean number on a host."
        if any(each.summary["mode"] == "elektron" for each in every):
            captions["gantt"] += " Elektron's logs give only launches, which are drawn as ticks."
        if any(each.switches for each in every):
            captions["power"] += " The strip on top is the policy in force."
        return captions

    def _chart(self, name: str, label: str, drawn: Drawn) -> Chart:
        file = f"{name}-{self._slugs[label]}" if len(self._slugs) > 1 else name
        return Chart(file, label, *drawn, self._colours[label])

    def _time(self, label: str, field: str, *more: str) -> tuple[Spec, list[Spec]]:
        """The time axis, and the transforms that it needs."""
        start, end = self._extents[label]
        most = _SHARE_X * (end - start)
        alike = [
            other for other in self._extents.values() if max(end, other[1]) - min(start, other[0]) <= most
        ]
        start, end = min(each[0] for each in alike), max(each[1] for each in alike)
        unit = unit_for(TIME_AXIS, [end])
        axis = quantity(field, "Time", unit, domain=[start, end if end > start else start + 1], nice=False)
        return axis, converted(unit, field, *more)

    def _top(self, label: str, field: str, series: Callable[[Profile], list[Row]]) -> float:
        """The top of the y axis."""
        tops = {
            name: max((float(row["most" if "most" in row else field]) for row in series(each)), default=0.0)
            for name, each in self._profiles.items()
        }
        return max(top for top in tops.values() if top <= _SHARE_Y * tops[label]) or 1.0

    def _by_host(self, label: str) -> Drawn | None:
        hosts = self._profiles[label].hosts
        if hosts.hosts_per_band is None:
            height = min(520, max(120, 34 * len(hosts.names)))
            return self._bars(label, hosts, "Host", height, ("job", "kind", "host", "state"))
        rows, spec = self._rectangles(label, hosts, "Host", 300)
        most = max(
            row.get("tasks_per_host", 0) for each in self._profiles.values() for row in each.hosts.rows
        )
        what = "Launches" if self._profiles[label].summary["mode"] == "elektron" else "Tasks"
        spec["encoding"] |= {
            "color": quantity("tasks_per_host", f"{what} per host", scheme="blues", domain=[0, most]),
            "tooltip": tooltip("hosts", "tasks_per_host", "start_s", "end_s"),
        }
        overlap = {"x2Offset": 1, "y2Offset": 1}  # or seams would show between the cells
        return rows, spec | {"mark": {"type": "rect", "clip": True, **overlap}}

    def _by_core(self, label: str) -> Drawn | None:
        cores = self._profiles[label].cores
        height = min(520, max(160, 9 * len(cores.names)))
        told = ("job", "kind", "host", "resource", "first", "count", "label")
        return self._bars(label, cores, "Core or device", height, told)

    def _bars(
        self, label: str, bars: Schedule, title: str, height: int, told: tuple[str, ...]
    ) -> Drawn | None:
        if not bars.rows:
            return None
        rows, spec = self._rectangles(label, bars, title, height)
        colour = coloured("kind", self._kinds, rows, symbolType="square")
        if len(colour["scale"]["domain"]) == 1 and all(row.get("label") for row in rows):
            colour = coloured("label", self._sets, rows, symbolType="square")  # a planner's sets
        if len(set(colour["scale"]["range"])) < len(colour["scale"]["domain"]):
            colour["legend"] = None  # the colours repeat
        spec["encoding"] |= {"color": colour, "tooltip": tooltip(*told, "start_s", "end_s")}
        thinnest = min(row["bottom"] - row["top"] for row in rows) * height / len(bars.names)
        mark = {"type": "rect", "clip": True, "stroke": "white", "strokeWidth": min(0.6, thinnest / 8)}
        if all(row["end_s"] is None for row in rows):
            del spec["encoding"]["x2"]
            mark = {"type": "rule", "strokeWidth": 3}
        return rows, spec | {"mark": mark}

    def _rectangles(self, label: str, schedule: Schedule, title: str, height: int) -> Drawn:
        x, transforms = self._time(label, "start_s", "end_s")
        names = schedule.names
        firsts = [at for at, name in enumerate(names) if at == 0 or name != names[at - 1]]
        middles = [(at + after) / 2 for at, after in zip(firsts, [*firsts[1:], len(names)], strict=True)]
        ticks = [middles[0]]
        for middle in middles:
            if (middle - ticks[-1]) * height / len(names) >= 14:
                ticks.append(middle)
        axis = {"values": ticks, "labelExpr": "names[floor(datum.value)]", "grid": False, "ticks": False}
        y = quantity("top", title, domain=[0, len(names)], reverse=True, nice=False)
        y["axis"] = axis | {"tickCount": len(names), "labelPadding": 6, "labelOverlap": False}
        shown = {math.floor(tick) for tick in ticks}
        labels = {"name": "names", "value": {str(at): names[at] for at in sorted(shown)}}
        return schedule.rows, {
            "height": height,
            "params": [labels, vega.zoom()],
            "transform": transforms,
            "encoding": {"x": x, "x2": {"field": "end_s_shown"}, "y": y, "y2": {"field": "bottom"}},
        }

    def _power(self, label: str) -> Drawn | None:
        profile = self._profiles[label]
        if not profile.power:
            return None
        top = self._top(label, "watts", lambda each: each.power) * (1.08 if profile.switches else 1)
        title, unit = f"Power, {profile.summary['power']}", unit_for(WATTS, [top])
        colours = {"draw": self._colours[label], "measured": vega.INK} | _LIMITS
        lines = self._lines(label, profile.power, _Level("watts", title, unit, top), colours)
        ends = [*(row["t_s"] for row in profile.switches[1:]), profile.end]
        strip = [
            {"series": "policy", **row, "end_s": max(end, row["t_s"])}
            for row, end in zip(profile.switches, ends, strict=False)
        ]
        if not strip:
            return profile.power, lines
        layers = {"height": lines.pop("height"), "layer": [lines, self._strip(label, strip)]}
        return profile.power + strip, layers | {"resolve": {"scale": {"color": "independent"}}}

    def _strip(self, label: str, rows: list[Row]) -> Spec:
        x, transforms = self._time(label, "t_s", "end_s")
        return {
            "transform": [{"filter": "datum.series === 'policy'"}, *transforms],
            "mark": {"type": "rect", "clip": True, "y": 0, "y2": 9},
            "encoding": {
                "x": x,
                "x2": {"field": "end_s_shown"},
                "color": coloured("policy", self._policies, rows, symbolType="square"),
                "tooltip": tooltip("policy", "t_s", "end_s"),
            },
        }

    def _allocation(self, label: str) -> Drawn | None:
        if not (rows := self._profiles[label].allocation):
            return None
        return rows, self._lines(label, rows, _Level("ratio", "Allocated", PERCENT[0], 1), _SERIES)

    def _queue(self, label: str) -> Drawn | None:
        return self._counts(label, "Jobs", lambda each: each.queue)

    def _instances(self, label: str) -> Drawn | None:
        return self._counts(label, "Instances", lambda each: each.instances)

    def _counts(self, label: str, title: str, series: Callable[[Profile], list[Row]]) -> Drawn | None:
        if not (rows := series(self._profiles[label])):
            return None
        level = _Level("count", title, Unit("", 1), self._top(label, "count", series))
        return rows, self._lines(label, rows, level, _SERIES)

    def _lines(self, label: str, rows: list[Row], level: _Level, colours: dict[str, str]) -> Spec:
        x, transforms = self._time(label, "t_s")
        y = quantity(level.field, level.title, level.unit, domain=[0, 1.04 * level.top], nice=False)
        y["axis"] = {"tickMinStep": 1}
        step = {"interpolate": "step-after", "clip": True}
        band = {
            "transform": [{"filter": "isValid(datum.most)"}, *converted(level.unit, "least", "most")],
            "mark": {"type": "area", "opacity": 0.18, **step},
            "encoding": {"y": y | {"field": "least_shown"}, "y2": {"field": "most_shown"}},
        }
        fill = {
            "transform": [{"filter": "datum.series === 'draw'"}],
            "mark": {"type": "area", "opacity": 0.12, **step},
            "encoding": {"y": y | {"stack": None}},
        }
        dashed = {"condition": {"test": {"field": "series", "oneOf": list(_LIMITS)}, "value": [5, 3]}}
        line = {
            "mark": {"type": "line", **step},
            "params": [vega.zoom()],
            "encoding": {
                "y": y,
                "tooltip": tooltip("series", "t_s", level.field),
                "strokeDash": dashed | {"value": [1, 0]},
            },
        }
        return {
            "height": 170,
            "transform": [
                {"filter": f"isValid(datum.{level.field})"},
                *transforms,
                *converted(level.unit, level.field),
            ],
            "encoding": {"x": x, "color": coloured("series", colours, rows, symbolType="stroke")},
            "layer": [band if any("most" in row for row in rows) else fill, line],
        }

    def _colocation(self, label: str) -> Drawn | None:
        if not (rows := self._profiles[label].colocation):
            return None
        present = {row["kind"] for row in rows}
        kinds = [kind for kind in self._kinds if kind in present]
        most = max(row["seconds"] for each in self._profiles.values() for row in each.colocation)
        unit = unit_for(SECONDS, [most])
        place = {"type": "nominal", "scale": {"domain": kinds, "paddingInner": 0.06}}
        shade = quantity("seconds", "Time side by side", unit, scheme="blues", domain=[0, most], type="sqrt")
        return rows, {
            "height": max(120, 22 * len(kinds)),
            "transform": converted(unit, "seconds"),
            "mark": "rect",
            "encoding": {
                "x": place | {"field": "other_kind", "title": "Kind", "axis": {"labelAngle": -30}},
                "y": place | {"field": "kind", "title": "Kind"},
                "color": shade,
                "tooltip": tooltip("kind", "other_kind", "seconds"),
            },
        }


def _extent(profile: Profile) -> tuple[float, float]:
    """The span, and the time after it in which jobs still arrived or instances were still alive."""
    alive = [row["t_s"] for row in profile.instances or profile.queue]
    return profile.start, max([profile.end, *alive])
