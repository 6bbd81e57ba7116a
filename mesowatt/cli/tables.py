"""Results as tables on the terminal."""

import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from mesowatt.terminal import printable, warn_once

if TYPE_CHECKING:
    from mesowatt.analysis.run import Run

_RESOURCES = {"cpus": "CPUs", "mem": "memory", "gpus_touched": "GPUs touched", "gpu_share": "GPU share"}
_MOST_HOURS_PLANNED = 31 * 24  # the linear program for a year takes half a minute
_GROUPINGS = {"by_account": "account", "by_qos": "QOS", "by_user": "user"}
_DETAILS = (
    *((f"By {name} (energy above idle)", view, "") for view, name in _GROUPINGS.items()),
    ("Attempts that lost most work", "lost_work", "ORDER BY cpu_seconds DESC, t, job"),
    ("Hosts", "hosts", ""),
    ("Power classes", "classes", "WHERE EXISTS (FROM agents WHERE power_class <> '')"),
    ("Kinds (energy above idle)", "kinds", ""),
    (
        "Jobs that used most energy (above idle)",
        "job_energy",
        "WHERE energy_j > 0 ORDER BY energy_j DESC, job",
    ),
    ("Kinds that ran side by side", "kind_colocation", "WHERE other_kind IS NOT NULL"),
    (
        "Allocation over time (means)",
        "allocation_tenths",
        "WHERE coalesce(cpus_ratio, mem_ratio) IS NOT NULL",
    ),
    ("Offers", "offers", ""),
    ("Hosts at the run's end", "host_allocation", "WHERE EXISTS (FROM tasks WHERE state = 'running')"),
    ("Jobs that cost most", "job_costs", "WHERE cost > 0 ORDER BY cost DESC, job"),
    ("Savings plans that would have cost least", "best_commitments", ""),
)


def print_summary(run: "Run") -> None:
    """The summary on standard output, and the warnings on standard error."""
    summary = run.summary
    lines = [*_time_lines(summary), *_owner_lines(summary), *_power_lines(summary), *_resource_lines(summary)]
    lines.append(("Run folder", printable(str(run.folder))))
    width = max(len(label) for label, _ in lines)
    for label, text in lines:
        print(f"{label:{width}}  {text}")
    if len(summary["frameworks"]) > 1:
        names = ["framework", "policy", "submitted", "finished", "makespan_s", "mean_wait_s", "cpu_seconds"]
        rows = [{"framework": name} | each | each["jobs"] for name, each in summary["frameworks"].items()]
        print_table(names, [[row[name] for name in names] for row in rows], "Frameworks")
    sys.stdout.flush()
    for warning in run.warnings:
        warn_once(warning)


def print_details(run: "Run", most: int) -> None:
    """The tables that follow the summary. Those with no rows, and columns with no values, are left out."""
    for title, view, order in _DETAILS if most else ():
        if not _applies(view, run.summary):
            continue
        if view == "best_commitments" and _slow_to_plan(run):
            print(f"\n{title} take a while to find: mesowatt query RUN 'FROM {view}'")
            continue
        rows = run.query(f"FROM {view} {order} LIMIT {most + 1}")
        _print_rows(rows[:most], title, run.summary)
        if len(rows) > most:
            print(f"... the rest are in the view {view}")


def print_groups(summary: dict[str, Any], most: int) -> None:
    """For a run with no trace, whose summary is all that there is."""
    for key, name in _GROUPINGS.items():
        if grouping := summary.get(key):
            rows = [{key.removeprefix("by_"): group} | each for group, each in grouping["groups"].items()][
                :most
            ]
            _print_rows(rows, f"By {name} ({len(rows):,} of {grouping['count']:,})", summary)


def _applies(view: str, summary: dict[str, Any]) -> bool:
    if view in ("job_costs", "best_commitments"):
        return summary["cost"] is not None
    if view == "lost_work":
        return bool(summary["lost_cpu_seconds"])
    return view not in _GROUPINGS or bool(summary[view])


def _print_rows(rows: list[dict[str, Any]], title: str, summary: dict[str, Any]) -> None:
    if rows:
        unused = {"deadlines_missed": not summary["deadlines"], "preemptions": not summary["preemptions"]}
        names = [name for name in rows[0] if any(row[name] not in (None, "") for row in rows)]
        names = [name for name in names if not unused.get(name)]
        cells = [[row[name] for name in names] for row in rows]
        if f"by_{names[0]}" in _GROUPINGS:
            cells = [[name or "(none)", *rest] for name, *rest in cells]
        print_table(names, cells, title)


def _slow_to_plan(run: "Run") -> bool:
    hours = run.query("SELECT count_if(on_demand_cost > 0) AS n FROM hourly_cost")[0]["n"] or 0
    return hours > _MOST_HOURS_PLANNED


def print_table(
    names: Sequence[str], rows: Sequence[Sequence[Any]], title: str = "", exact: bool = False
) -> None:
    """Columns are as wide as they need to be, so that nothing is cut. Floats are rounded unless `exact`."""
    from rich.cells import cell_len

    if title:
        print(f"\n{title}")
    lines = [[_cell(value, exact) for value in row] for row in (names, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    numeric = [any(isinstance(row[at], int | float) for row in rows) for at in range(len(names))]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        gaps = [" " * (width - cell_len(text)) for text, width in zip(line, widths, strict=True)]
        cells = zip(line, gaps, numeric, strict=True)
        print("  ".join(gap + text if right else text + gap for text, gap, right in cells).rstrip())


def _cell(value: Any, exact: bool = False) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.14g}" if exact else _number(value)
    return printable(str(value)).replace("\n", "\\n")


def _number(value: float, decimals: int = 3) -> str:
    if 0 < abs(value) < 1:
        return f"{value:.4g}"
    return f"{value:,.{decimals}f}".rstrip("0").rstrip(".")


def _amount(value: float | None, unit: str = "", decimals: int = 3) -> str:
    return "unknown" if value is None else f"{_number(value, decimals)} {unit}".rstrip()


def _time_lines(summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if len(summary["frameworks"]) == 1:
        yield "Policy", _cell(next(iter(summary["frameworks"].values()))["policy"])
    always = ("submitted", "finished")
    yield (
        "Jobs",
        ", ".join(
            f"{n:,} {state}" for state, n in summary["jobs"].items() if n or (n == 0 and state in always)
        ),
    )
    yield "Makespan", _amount(summary["makespan_s"], "s")
    if plan := summary["plan"]:
        for label, prefix in (("Lower bound", ""), ("Strong lower bound", "strong_")):
            if bound := plan[f"{prefix}lower_bound_s"]:
                yield label, f"{_amount(bound, 's')} (ratio {_amount(plan[f'{prefix}ratio'])})"
    for label, prefix in (("Wait", ""), ("Recorded wait", "recorded_")):
        if (mean := summary[f"{prefix}mean_wait_s"]) is not None:
            yield (
                label,
                f"mean {_amount(mean, 's', 2)}, max {_amount(summary[f'{prefix}max_wait_s'], 's', 2)}",
            )
    if (delay := summary["mean_scheduling_delay_s"]) is not None:
        longest = _amount(summary["max_scheduling_delay_s"], "s")
        yield "Scheduling delay", f"mean {_amount(delay, 's')}, max {longest} (measured; part of the waits)"
    if summary["mean_bounded_slowdown"] is not None:
        yield "Bounded slowdown", f"mean {_amount(summary['mean_bounded_slowdown'])}"
    if summary["utilization"] is not None:
        yield "CPU utilization", f"{summary['utilization']:.2%}"


def _owner_lines(summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """A summary that was stored with no trace may be from before these figures."""
    groupings = {name: summary[key] for key, name in _GROUPINGS.items() if summary.get(key)}
    for label, key, form in (("Error from recorded", "wait_error", ".1%"), ("Fairness", "fairness", ".3f")):
        known = [f"{each[key]:{form}} by {name}" for name, each in groupings.items() if each[key] is not None]
        if known:
            what = "each group's mean wait" if key == "wait_error" else "of mean slowdowns; 1 is even"
            yield label, f"{', '.join(known)} ({what})"
    if summary.get("deadlines"):
        yield "Deadlines", f"{summary['deadlines_missed']:,} of {summary['deadlines']:,} missed"
    if summary.get("preemptions"):
        yield "Pre-emptions", f"{summary['preemptions']:,}"
    for cause, label in (("preempted", "Lost to pre-emption"), ("lost", "Lost to faults")):
        if (loss := summary.get("lost_work", {}).get(cause)) and loss["attempts"]:
            energy = "" if loss["energy_j"] is None else f", {_amount(loss['energy_j'], 'J', 1)} above idle"
            yield label, _amount(loss["cpu_seconds"], "CPU-seconds", 1) + energy


def _power_lines(summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    energy = summary["energy_j"]
    if energy is None:
        yield "Energy", "unknown"
        return
    source = "modelled and measured" if summary["power"] == "mixed" else summary["power"]
    if estimated := summary["energy_estimated_j"]:
        source += f"; {estimated / energy:.1%} estimated"
    yield "Energy", f"{_amount(energy, 'J', 1)} = {_amount(energy / 3.6e6, 'kWh')} ({source})"
    levels = [name for name in ("mean", "p95", "peak", "budget") if summary[f"{name}_watts"] is not None]
    if levels:
        yield "Power", ", ".join(f"{name} {_amount(summary[f'{name}_watts'], 'W', 1)}" for name in levels)
    if summary["emissions_g"] is not None:
        yield "Emissions", _amount(summary["emissions_g"], "g CO2e")
    if summary["energy_cost"] is not None:
        yield "Energy cost", _amount(summary["energy_cost"], decimals=4)
    if (facility := summary.get("facility_energy_j")) is not None:
        yield "Facility energy", f"{_amount(facility / 3.6e6, 'kWh')} (PUE {_amount(summary['pue'])})"
        if summary["facility_emissions_g"] is not None:
            yield "Facility emissions", _amount(summary["facility_emissions_g"], "g CO2e")
        if summary["facility_energy_cost"] is not None:
            yield "Facility energy cost", _amount(summary["facility_energy_cost"], decimals=4)
    for name, label in (("carbon", "Carbon intensity"), ("electricity", "Electricity price"), ("pue", "PUE")):
        if how := summary["tariffs"].get(name):
            yield label, _cell(how)


def _resource_lines(summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if summary["cost_is"] == "unknown":
        yield (
            "Cost",
            f"unknown; the hosts that have a price cost {_amount(summary['priced_cost'], decimals=4)}",
        )
    elif summary["cost"] is not None:
        parts = [
            f"{name.replace('_', '-')} {_amount(part, decimals=4)}"
            for name, part in summary["cost_parts"].items()
            if part
        ]
        yield (
            "Cloud bill" if summary["cost_is"] == "cloud bill" else "Cost",
            _amount(summary["cost"], decimals=4) + (f" ({', '.join(parts)})" if len(parts) > 1 else ""),
        )
    if summary["instances"]:
        yield "Instances", f"{summary['instances']:,}"
    ratios = {label: summary["allocation"][name]["ratio"] for name, label in _RESOURCES.items()}
    if any(ratios.values()):
        held = (f"{label} {ratio:.2%}" for label, ratio in ratios.items() if ratio is not None)
        yield "Allocated at the end", ", ".join(held)
        if (fragments := summary["fragmentation"]) and fragments["of_idle"] is not None:
            yield (
                "GPU fragmentation",
                f"{fragments['of_capacity']:.2%} of capacity, {fragments['of_idle']:.2%} of idle GPU",
            )
