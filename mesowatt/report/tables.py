"""Tables of text, which the page, the terminal and LaTeX each lay out in their own way."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mesowatt.report.metrics import METRICS, Unit, titled, unit_for

CLOUD_BILL = "cloud bill"
_BRIEF = (
    *("makespan_s", "bound_ratio", "mean_wait_s", "mean_scheduling_delay_s", "gpu_share"),
    *("energy_j", "energy_common_j", "energy_estimated_j", "p95_watts", "peak_watts"),
    *("emissions_g", "emissions_common_g", "energy_cost", "energy_cost_common", "cost", "priced_cost"),
    *("fairness", "deadlines_missed", "preemptions", "lost_cpu_seconds"),
    *("facility_energy_j", "facility_energy_common_j", "facility_emissions_g", "facility_emissions_common_g"),
    *("facility_energy_cost", "facility_energy_cost_common"),
)
_UNLESS_ZERO = ("energy_estimated_j", "preemptions", "lost_cpu_seconds", "lost_energy_j")

Group = tuple[str, str | None]  # user, account or qos, and its name; None stands for all that are not listed


class Estimate(NamedTuple):
    value: float
    margin: float | None = None  # half of the 95% confidence interval


@dataclass
class Result:
    """A row of the headline table: one run, or the mean of a scenario's runs."""

    label: str
    figures: dict[str, Estimate]
    power: str  # modelled, measured, mixed or unknown
    about: str = ""
    rank: int | None = None
    changes: dict[str, Estimate] = field(default_factory=dict)  # from the baseline; 0.1 is 10% more
    family: str | None = None  # the results of one family differ in one value, and are joined by a line
    notes: list[str] = field(default_factory=list)
    cost_is: str | None = None  # total, cloud bill or unknown
    groups: dict[Group, dict[str, Estimate]] = field(default_factory=dict)
    group_changes: dict[Group, dict[str, Estimate]] = field(default_factory=dict)


class Cell(NamedTuple):
    text: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.text} ({self.detail})" if self.detail else self.text


class Table(NamedTuple):
    name: str
    caption: str
    header: list[str]
    rows: list[list[Cell]]
    names_at: int = 0  # the column that holds names; the others hold figures
    prose_from: int | None = None  # or, from this one on, words


def headline(results: Sequence[Result], keys: Collection[str] = METRICS.keys(), caption: str = "") -> Table:
    """A row for each result, and a column for each of these metrics that some result has."""
    header = ["Run"]
    rows = [[Cell(each.label, each.about)] for each in results]
    for key, metric in METRICS.items():
        values = [each.figures[key].value for each in results if key in each.figures]
        if key not in keys or not _is_shown(key, values, results):
            continue
        unit = unit_for(metric.units, values)
        header.append(titled(cost_title(results) if key == "cost" else metric.title, unit))
        decimals = decimals_for([value / unit.size for value in values])
        mixed = key == "cost" and len(kinds_of_cost(results)) > 1
        for row, each in zip(rows, results, strict=True):
            cell = _cell(each, key, unit, decimals)
            if mixed and key in each.figures:
                cell = Cell(cell.text, ", ".join(filter(None, (each.cost_is, cell.detail))))
            row.append(cell)
    for row, each in zip(rows, results, strict=True):
        row.append(Cell(each.power))
    if not any(each.rank for each in results):
        return Table("table", caption, [*header, "Power is"], rows)
    rows = [[Cell(str(each.rank or "")), *row] for row, each in zip(rows, results, strict=True)]
    return Table("table", caption, ["Rank", *header, "Power is"], rows, names_at=1)


def _is_shown(key: str, values: list[float], results: Sequence[Result]) -> bool:
    partly_priced = any(each.cost_is == "unknown" for each in results)
    if key == "priced_cost":
        return partly_priced
    if key in _UNLESS_ZERO:
        return any(values)
    return bool(values) or METRICS[key].always or (key == "cost" and partly_priced)


def kinds_of_cost(results: Sequence[Result]) -> set[str | None]:
    """A total and a cloud bill cover different things, so they are never ranked or drawn together."""
    return {each.cost_is for each in results if "cost" in each.figures}


def cost_title(results: Sequence[Result]) -> str:
    return "Cloud bill" if kinds_of_cost(results) == {CLOUD_BILL} else "Cost"


def span_remarks(spans: Iterable[float | None]) -> list[str]:
    """`spans` has the common span of each workload."""
    known = [span for span in spans if span is not None]
    if not known:
        return []
    which = f"{round(known[0], 3):,.12g} s" if len(known) == 1 else f"there are {len(known):,} workloads"
    return [
        "Energy is over each run's own span. For the common span, a run is carried on, idle or asleep, "
        f"to the longest of its workload ({which})."
    ]


def one_cell(notes: Iterable[str]) -> str:
    return " | ".join(notes)


def brief(results: Sequence[Result], *also: str) -> Table:
    """With few enough columns for a terminal or a paper."""
    finished = {each.figures["finished"].value for each in results if "finished" in each.figures}
    return headline(results, {*_BRIEF, *also, *["finished"] * (len(finished) > 1)})


def notes_of(results: Sequence[Result]) -> list[str]:
    """Each note once, after the names of the results that have it, unless all do."""
    labels = defaultdict(list)
    for result in results:
        for note in result.notes:
            labels[note].append(result.label)
    return [
        note if len(some) == len(results) else f"{'; '.join(some)}: {note}" for note, some in labels.items()
    ]


def decimals_for(values: Sequence[float]) -> int:
    """Enough for four digits of the largest value, and for two of the least."""
    sizes = [math.floor(math.log10(abs(value))) for value in values if value]
    if all(float(value).is_integer() for value in values):
        return 0
    return min(9, max(0, 3 - max(sizes), 1 - min(sizes)))


def percent(change: Estimate) -> str:
    if abs(change.value) < 1e-12 and change.margin is None:
        return "same"
    decimals = _showing(100 * change.value, 1)
    return f"{100 * change.value:+,.{decimals}f}{_margin(change.margin, 0.01, decimals)}%"


def _cell(result: Result, key: str, unit: Unit, decimals: int) -> Cell:
    if key not in result.figures:
        return Cell("-" if key == "mean_scheduling_delay_s" else "unknown")  # a simulation has none
    return figure_cell(result.figures[key], result.changes.get(key), unit, decimals)


def figure_cell(figure: Estimate, change: Estimate | None, unit: Unit, decimals: int) -> Cell:
    value, margin = figure
    text = f"{value / unit.size:,.{decimals}f}{_margin(margin, unit.size, decimals)}"
    return Cell(text, percent(change) if change else "")


def _margin(margin: float | None, size: float, decimals: int) -> str:
    return f" ± {margin / size:,.{_showing(margin / size, decimals)}f}" if margin else ""


def _showing(value: float, decimals: int) -> int:
    """At least these decimals, and as many as it takes for the value not to read as 0."""
    return max(decimals, -math.floor(math.log10(abs(value)))) if value else decimals
