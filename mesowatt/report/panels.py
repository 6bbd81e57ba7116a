"""The charts that show one run each. They stand side by side, with the same axes and colours."""

import math
from collections.abc import Callable, Container, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from mesowatt.report import vega
from mesowatt.report.metrics import PERCENT, SECONDS, TIME_AXIS, WATTS, Unit, unit_for
from mesowatt.report.power import HIGH, LOW, MOST_RACKS
from mesowatt.report.profile import MOST_KINDS, Profile
from mesowatt.report.schedule import Schedule
from mesowatt.report.series import Row
from mesowatt.report.tables import CLOUD_BILL
from mesowatt.report.vega import Chart, Section, Spec, coloured, converted, quantity, tooltip

Drawn = tuple[list[Row], Spec]

_SHARE_X, _SHARE_Y = 5, 20  # runs share an axis unless one is this many times smaller
_MOST_OUTLINED = 2000  # more bars are so narrow that white edges would hide them
_LIMITS = {
    "sum of caps": vega.GREY,
    "budget": vega.INK,
    HIGH: "#d9730d",
    LOW: "#2f7f6f",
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
    "total": "#b5476b",
    "savings plans": "#2f7f6f",
    "on premises": "#9d7cc4",
    "electricity": "#d9730d",
    "asleep": "#3d5a80",
}
_FILLED = ["draw", "total", "electricity", "asleep"]
_CUT_SHORT = ["lost", "killed", "preempted", "failed"]
_RED = "#b3261e"
# What a page needs to read a chart of lines: the field that holds the values, and their unit.
_READINGS = {
    **dict.fromkeys(("power", "racks"), ("watts", "watts")),
    **dict.fromkeys(("queue", "instances", "sleep"), ("count", "number")),
    **dict.fromkeys(("hourly-cost", "hourly-electricity"), ("cost", "hourly")),
    "allocation": ("ratio", "share"),
}
_CAPTIONS = {
    "gantt": "Each bar is a job, in pieces where its hosts are apart or shared.",
    "cores": "Where the policy named no cores, a task is drawn on the lowest free ones.",
    "power": "The cluster's draw, idle agents included.",
    "racks": f"Each rack's draw and budget, for the {MOST_RACKS} at most that were longest over it.",
    "sleep": "Agents that are asleep.",
    "hourly-cost": "The bill for each hour of the run, after savings plans.",
    "hourly-electricity": "What the cluster's energy cost in each hour of the run.",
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
            ("racks", "Racks", self._racks, "No rack has a budget in"),
            ("sleep", "Sleep", self._asleep, "None slept in"),
            ("allocation", "Allocation", self._allocation, "It is unknown for"),
            ("queue", "Queue", self._queue, "No job arrived in"),
            ("instances", "Instances", self._instances, "There were none in"),
            ("hourly-cost", "Cost by hour", self._bill, "It is unknown for"),
            ("hourly-electricity", "Electricity by hour", self._electricity, "Not drawn for"),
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
            captions["gantt"] += (
                " Where they are too many to draw, a cell is the mean number of tasks on a host;"
            )
            captions["gantt"] += " `mesowatt report --window FROM:TO` shows the jobs of a shorter time."
        if any(row.get("state") in _CUT_SHORT for each in every for row in each.hosts.rows):
            captions["gantt"] += " A pale bar with a red edge was lost, pre-empted or killed, or failed."
        if any(each.summary["mode"] == "elektron" for each in every):
            captions["gantt"] += " Elektron's logs give only launches, which are drawn as ticks."
        if any(each.switches for each in every):
            captions["power"] += " The strip on top is the policy in force."
        return captions

    def _chart(self, name: str, label: str, drawn: Drawn) -> Chart:
        file = f"{name}-{self._slugs[label]}" if len(self._slugs) > 1 else name
        return Chart(file, label, *drawn, self._colours[label], self._reading(name, label))

    def _reading(self, name: str, label: str) -> Spec | None:
        if name == "colocation":
            return None
        profile = self._profiles[label]
        time = {"size": self._domain(label)[2].size, "epoch": profile.epoch, "run": label}
        if name not in _READINGS:
            return time | {"kind": "bars"}
        field, unit = _READINGS[name]
        lines = {"kind": "steps", "series": "series", "x": "t_s", "y": field, "unit": unit}
        return time | lines | {"exact": list(profile.exact.get(name, {}).items())}

    def _time(self, label: str, field: str, *more: str) -> tuple[Spec, list[Spec]]:
        """The time axis, and the transforms that it needs."""
        start, end, unit = self._domain(label)
        return quantity(field, "Time", unit, domain=[start, end], nice=False), converted(unit, field, *more)

    def _domain(self, label: str) -> tuple[float, float, Unit]:
        start, end = self._extents[label]
        most = _SHARE_X * (end - start)
        alike = [
            other for other in self._extents.values() if max(end, other[1]) - min(start, other[0]) <= most
        ]
        start, end = min(each[0] for each in alike), max(each[1] for each in alike)
        return start, end if end > start else start + 1, unit_for(TIME_AXIS, [end])

    def _top(self, label: str, field: str, series: Callable[[Profile], list[Row]]) -> float:
        """The top of the y axis."""
        tops = {
            name: max((float(row["most" if "most" in row else field]) for row in series(each)), default=0.0)
            for name, each in self._profiles.items()
        }
        return max(top for top in tops.values() if top <= _SHARE_Y * tops[label]) if tops[label] > 0 else 1.0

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
        elif len(colour["scale"]["domain"]) == 1 and any(row.get("hosts", 1) > 1 for row in rows):
            # Only its colour tells the pieces of a wide job from their neighbours.
            colour = {"field": "job", "scale": {"range": vega.KIND_COLOURS}, "legend": None}
        spec["encoding"] |= {"color": colour, "tooltip": tooltip(*told, "start_s", "end_s")}
        thinnest = min(row["bottom"] - row["top"] for row in rows) * height / len(bars.names)
        mark = {"type": "rect", "clip": True, "stroke": "white", "strokeWidth": min(0.6, thinnest / 8)}
        if len(rows) > _MOST_OUTLINED:
            mark["strokeWidth"] = 0
        if any(row.get("state") in _CUT_SHORT for row in rows):
            test = {"field": "state", "oneOf": _CUT_SHORT}
            looks = {
                "fillOpacity": (0.3, 1),
                "stroke": (_RED, "white"),
                "strokeWidth": (1, mark["strokeWidth"]),
            }
            for channel, (short, whole) in looks.items():
                spec["encoding"][channel] = {"condition": {"test": test, "value": short}, "value": whole}
        if all(row["end_s"] is None for row in rows):
            del spec["encoding"]["x2"]
            mark = {"type": "rule", "clip": True, "strokeWidth": 3}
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
        return profile.power + strip, layers | {
            "resolve": {"scale": {"color": "independent", "strokeDash": "independent"}}
        }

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

    def _racks(self, label: str) -> Drawn | None:
        if not (rows := self._profiles[label].racks):
            return None
        top = self._top(label, "watts", lambda each: each.racks)
        racks = vega.palette((row["rack"] for row in rows), vega.RUN_COLOURS)
        colours = {row["series"]: racks[row["rack"]] for row in rows}
        level = _Level("watts", "Power", unit_for(WATTS, [top]), top)
        return rows, self._lines(label, rows, level, colours, colours.keys() - racks.keys())

    def _asleep(self, label: str) -> Drawn | None:
        return self._counts(label, "Agents", lambda each: each.asleep)

    def _bill(self, label: str) -> Drawn | None:
        title = "Cloud bill" if self._profiles[label].summary["cost_is"] == CLOUD_BILL else "Cost"
        return self._counts(label, f"{title} of the hour", lambda each: each.bill, "cost")

    def _electricity(self, label: str) -> Drawn | None:
        return self._counts(label, "Energy cost of the hour", lambda each: each.electricity, "cost")

    def _allocation(self, label: str) -> Drawn | None:
        if not (rows := self._profiles[label].allocation):
            return None
        return rows, self._lines(label, rows, _Level("ratio", "Allocated", PERCENT[0], 1), _SERIES)

    def _queue(self, label: str) -> Drawn | None:
        return self._counts(label, "Jobs", lambda each: each.queue)

    def _instances(self, label: str) -> Drawn | None:
        return self._counts(label, "Instances", lambda each: each.instances)

    def _counts(
        self, label: str, title: str, series: Callable[[Profile], list[Row]], field: str = "count"
    ) -> Drawn | None:
        if not (rows := series(self._profiles[label])):
            return None
        level = _Level(field, title, Unit("", 1), self._top(label, field, series))
        return rows, self._lines(label, rows, level, _SERIES)

    def _lines(
        self,
        label: str,
        rows: list[Row],
        level: _Level,
        colours: dict[str, str],
        dashed: Container[str] = _LIMITS,
    ) -> Spec:
        x, transforms = self._time(label, "t_s")
        lows = [float(row["least" if "least" in row else level.field]) for row in rows]
        bottom = 1.04 * min(0, *lows)  # a price can be negative
        y = quantity(level.field, level.title, level.unit, domain=[bottom, 1.04 * level.top], nice=False)
        y["axis"] = {"tickMinStep": 1} if level.field == "count" else {}
        step = {"interpolate": "step-after", "clip": True}
        band = {
            "transform": [{"filter": "isValid(datum.most)"}, *converted(level.unit, "least", "most")],
            "mark": {"type": "area", "opacity": 0.18, **step},
            "encoding": {"y": y | {"field": "least_shown"}, "y2": {"field": "most_shown"}},
        }
        fill = {
            "transform": [{"filter": {"field": "series", "oneOf": _FILLED}}],
            "mark": {"type": "area", "opacity": 0.12, **step},
            "encoding": {"y": y | {"stack": None}},
        }
        colour = coloured("series", colours, rows, symbolType="stroke", symbolSize=300)
        names = colour["scale"]["domain"]
        # With the colour's field and legend, so that the legend's lines are dashed too.
        dashes = colour | {
            "scale": {"domain": names, "range": [[5, 3] if n in dashed else [1, 0] for n in names]}
        }
        line = {
            "mark": {"type": "line", **step},
            "params": [vega.zoom()],
            "encoding": {
                "y": y,
                "tooltip": tooltip("series", "t_s", level.field),
                "strokeDash": dashes,
            },
        }
        return {
            "height": 170,
            "transform": [
                {"filter": f"isValid(datum.{level.field})"},
                *transforms,
                *converted(level.unit, level.field),
            ],
            "encoding": {"x": x, "color": colour},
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
    """The span, and the time after it in which jobs still waited or instances were still alive."""
    alive = [after["t_s"] for row, after in pairwise(profile.instances or profile.queue) if row["count"]]
    return profile.start, max([profile.end, *alive])
