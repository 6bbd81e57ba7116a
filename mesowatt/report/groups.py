"""Results by user, account and QOS, of one run or of several side by side."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from mesowatt.report.metrics import METRICS, PERCENT, SECONDS, Metric, titled, unit_for
from mesowatt.report.series import Row
from mesowatt.report.tables import Cell, Estimate, Group, Result, Table, decimals_for, figure_cell

GROUPINGS = {"account": "Account", "qos": "QOS", "user": "User"}
_FIGURES = {
    "jobs": Metric("Jobs", ranks=False),
    "finished": Metric("Finished", ranks=False),
    "cpu_hours": Metric("CPU-hours", ranks=False),
    "cpu_share": Metric("CPU share", PERCENT, ranks=False),
    **{key: METRICS[key] for key in ("mean_wait_s", "max_wait_s", "mean_bounded_slowdown")},
    "deadlines_missed": METRICS["deadlines_missed"],
    "preemptions": METRICS["preemptions"],
    "recorded_mean_wait_s": Metric("Recorded wait", SECONDS, ranks=False),
    "wait_error_s": Metric("Wait error", SECONDS, ranks=False),
}
_WAITS = ("mean_wait_s", "recorded_mean_wait_s", "wait_error_s")  # in one unit, to be read across
_MOST_RUNS = 12

Samples = Mapping[int, float]  # by seed
GroupSamples = dict[Group, dict[str, Samples]]


def group_samples(summaries: Mapping[int, dict[str, Any]]) -> GroupSamples:
    """The figures that all of a scenario's runs have, since a mean over some would not be the scenario's."""
    seeds = {seed: _groups_in(summary) for seed, summary in summaries.items()}
    return {
        group: {
            key: {seed: each[group][key] for seed, each in seeds.items()}
            for key in _FIGURES
            if all(each[group].get(key) is not None for each in seeds.values())
        }
        for group in next(iter(seeds.values()), {})
        if all(group in each for each in seeds.values())
    }


def groups_of(summary: dict[str, Any]) -> dict[Group, dict[str, Estimate]]:
    return {
        group: {key: Estimate(value) for key, value in figures.items() if value is not None}
        for group, figures in _groups_in(summary).items()
    }


def add_groups(
    result: Result,
    samples: GroupSamples,
    baseline: GroupSamples,
    mean_of: Callable[[Any], Estimate],
    change_from: Callable[[Any, Any], Estimate | None],
) -> Result:
    """Give a scenario its means by group, and their changes from the baseline's."""
    for group, figures in samples.items():
        result.groups[group] = {key: mean_of(each) for key, each in figures.items()}
        base = baseline.get(group, {})
        result.group_changes[group] = {
            key: change
            for key, each in figures.items()
            if key in base and _FIGURES[key].ranks and (change := change_from(base[key], each))
        }
    return result


def _groups_in(summary: dict[str, Any]) -> dict[Group, dict[str, Any]]:
    groups: dict[Group, dict[str, Any]] = {}
    for by in GROUPINGS:
        if grouping := summary.get(f"by_{by}"):
            groups |= {(by, name): figures for name, figures in grouping["groups"].items()}
            if grouping["others"]:
                groups[by, None] = grouping["others"]
    return groups


def group_rows(results: Sequence[Result]) -> Iterator[Row]:
    """For CSV: a row for each scenario and group. `others` marks the one for all that the summary does not list."""
    for result in results:
        for group, figures in result.groups.items():
            row: Row = {
                "scenario": result.label,
                "by": group[0],
                "name": group[1],
                "others": group[1] is None,
            }
            for key, metric in _FIGURES.items():
                row[key], row[f"{key}_ci95"] = _rounded(figures.get(key))
                if metric.ranks:
                    change = result.group_changes.get(group, {}).get(key)
                    row[f"{key}_change"], row[f"{key}_change_ci95"] = _rounded(change)
            yield row


def _rounded(estimate: Estimate | None) -> list[float | None]:
    return [None if each is None else float(f"{each:.12g}") for each in estimate or (None, None)]


def group_tables(results: Sequence[Result], most_rows: int = 120) -> Iterator[Table]:
    """One for each grouping that tells jobs apart, with each group's runs on neighbouring rows."""
    shown = [each for each in results if each.groups][:_MOST_RUNS]
    for by, title in GROUPINGS.items():
        groups = list(dict.fromkeys(group for each in shown for group in each.groups if group[0] == by))
        if len(groups) < 2:
            continue
        listed = groups[: max(2, most_rows // len(shown))]
        pairs = [(group, each) for group in listed for each in shown if group in each.groups]
        rows = [[Cell(_name(group), each.label * (len(results) > 1))] for group, each in pairs]
        header = [title]
        for key, metric in _FIGURES.items():
            if not _tells_something(key, pairs):
                continue
            unit = unit_for(metric.units, _values(pairs, *(_WAITS if key in _WAITS else [key])))
            decimals = min(3, decimals_for([value / unit.size for value in _values(pairs, key)]))
            header.append(titled(metric.title, unit))
            for row, (group, each) in zip(rows, pairs, strict=True):
                change = each.group_changes.get(group, {}).get(key)
                figure = each.groups[group].get(key)
                row.append(figure_cell(figure, change, unit, decimals) if figure else Cell("-"))
        remarks = []
        if len(listed) < len(groups):
            remarks.append(f"These {len(listed)} asked for most CPU time; the view by_{by} has all.")
        if len(shown) < sum(bool(each.groups) for each in results):
            remarks.append(f"Only the first {len(shown)} scenarios are shown.")
        if _values(pairs, "wait_error_s"):
            remarks.append("The wait error is the mean wait less the recorded one.")
        yield Table(f"by-{by}", " ".join(remarks), header, rows)


def _name(group: Group) -> str:
    return "(all others)" if group[1] is None else group[1] or "(none)"


def _values(pairs: list[tuple[Group, Result]], *keys: str) -> list[float]:
    found = (each.groups[group].get(key) for group, each in pairs for key in keys)
    return [figure.value for figure in found if figure]


def _tells_something(key: str, pairs: list[tuple[Group, Result]]) -> bool:
    values = _values(pairs, key)
    if key == "finished":
        return bool(values) and values != _values(pairs, "jobs")
    return any(values) if key in ("deadlines_missed", "preemptions") else bool(values)
