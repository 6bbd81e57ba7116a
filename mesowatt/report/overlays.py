"""The charts that show all runs at once."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from mesowatt.report.metrics import PERCENT, TIME_AXIS, WATTS, unit_for
from mesowatt.report.profile import Profile
from mesowatt.report.scatter import scatter
from mesowatt.report.series import Row
from mesowatt.report.tables import CLOUD_BILL, Result
from mesowatt.report.vega import Chart, Section, Spec, coloured, converted, quantity, tooltip

_LONG_WAIT_S = 2000
_NEARLY_FULL = 0.8


def sections(
    results: Sequence[Result], profiles: Mapping[str, Profile], colours: dict[str, str]
) -> Iterator[Section]:
    def rows(series: Callable[[Profile], list[Row]]) -> list[Row]:
        return [{"run": label} | row for label, each in profiles.items() for row in series(each)]

    if packing := rows(lambda each: each.packing):
        caption = "The state after each arrival. Workload and allocation are shares of the cluster's GPUs."
        yield Section("Packing", caption, list(_packing(packing, colours)))
        return  # nothing ends in a packing experiment, and its clock only counts arrivals
    bills = [each for each in results if each.cost_is == CLOUD_BILL]
    totals = [each for each in results if each.cost_is != CLOUD_BILL]
    apart = any("cost" in each.figures for each in totals)
    costs = [("cost", "Cost", totals), ("cloud-bill" if apart else "cost", "Cloud bill", bills)]
    spent = rows(lambda each: each.spending)
    charts = [
        *(
            scatter(f"{name}-wait", f"{title} against wait", "mean_wait_s", "cost", some, colours)
            for name, title, some in costs
        ),
        scatter("makespan-energy", "Makespan against energy", "makespan_s", "energy_j", results, colours),
        _waits(rows(lambda each: each.waits), colours),
        *(_spending(name, title, some, spent, colours) for name, title, some in costs),
    ]
    caption = "A job that still waits at a run's end counts with its time so far."
    if any(figure.margin for each in results for figure in each.figures.values()):
        caption += " Bars are 95% confidence intervals."
    if any(charts):
        yield Section("Overview", caption, [chart for chart in charts if chart])


def _curves(
    rows: list[Row], x: Spec, y: Spec, transforms: list[Spec], colours: dict[str, str], **mark: object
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
        x["axis"] = {"values": [0, *(10**power for power in range(1, 13))], "format": ",.0f", "tickCount": 13}
    y = quantity("share_of_jobs", "Jobs that waited no longer", PERCENT[0], domain=[0, 1])
    # Each curve rises from the axis, or one whose jobs all waited alike would be a mere point.
    firsts = {row["run"]: row | {"share_of_jobs": 0} for row in reversed(rows)}
    rows = [*reversed(firsts.values()), *rows]
    spec = _curves(rows, x, y, converted(PERCENT[0], "share_of_jobs"), colours, interpolate="step-after")
    reading: Spec = {"kind": "steps", "series": "run", "x": "wait_s", "y": "share_of_jobs", "unit": "share"}
    reading |= {"size": 1, "across": "Jobs that waited at most", "across_unit": "duration"}
    return Chart("waits", "Distribution of waits", rows, spec, reading=reading)


def _spending(
    name: str, title: str, results: Sequence[Result], rows: list[Row], colours: dict[str, str]
) -> Chart | None:
    labels = {each.label for each in results}
    if not (rows := [row for row in rows if row["run"] in labels]):
        return None
    unit = unit_for(TIME_AXIS, (row["t_s"] for row in rows))
    x, y = quantity("t_s", "Time", unit), quantity("cost", f"{title} so far, at list prices")
    x["scale"] |= {"zero": False, "nice": False}
    spec = _curves(rows, x, y, converted(unit, "t_s"), colours, clip=True)
    reading = {
        "kind": "slopes",
        "series": "run",
        "x": "t_s",
        "y": "cost",
        "unit": "number",
        "size": unit.size,
    }
    return Chart(name, f"{title} over time", rows, spec, reading=reading)


def _packing(rows: list[Row], colours: dict[str, str]) -> Iterator[Chart]:
    watts = unit_for(WATTS, (row["watts"] or 0 for row in rows))
    late = [row for row in rows if row["arrived"] >= _NEARLY_FULL]
    for name, title, samples, field, axis, unit in (
        ("allocation", "Allocation against arrived workload", rows, "allocated", "GPU allocated", PERCENT[0]),
        ("late", "Allocation as the cluster fills up", late, "allocated", "GPU allocated", PERCENT[0]),
        ("fragmentation", "Fragmentation", rows, "frag_of_capacity", "GPU fragmented", PERCENT[0]),
        ("power", "Power", rows, "watts", "Power", watts),
    ):
        known = [row for row in samples if row[field] is not None]
        if known := [{key: row[key] for key in ("run", "arrived", field)} for row in known]:
            x = quantity("arrived", "Arrived workload", PERCENT[0], zero=samples is rows, nice=False)
            y = quantity(field, axis, unit, zero=samples is rows)
            spec = _curves(known, x, y, converted(PERCENT[0], "arrived") + converted(unit, field), colours)
            reading = {"kind": "slopes", "series": "run", "x": "arrived", "y": field, "size": PERCENT[0].size}
            reading |= {
                "unit": "watts" if unit is watts else "share",
                "across": "Arrived",
                "across_unit": "share",
            }
            yield Chart(f"packing-{name}", title, known, spec, reading=reading)
