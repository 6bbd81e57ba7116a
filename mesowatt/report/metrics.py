"""The figures that runs are compared by, and the units that they are shown in."""

from collections.abc import Iterable
from typing import Any, NamedTuple


class Unit(NamedTuple):
    name: str
    size: float  # in the summary's unit
    least: float = 0.0  # used for values from this on


Units = tuple[Unit, ...]

SECONDS = (Unit("s", 1), Unit("h", 3600, 36_000), Unit("days", 86_400, 100 * 86_400))
TIME_AXIS = (Unit("s", 1), Unit("h", 3600, 10_800), Unit("days", 86_400, 5 * 86_400))
JOULES = (Unit("J", 1), Unit("kJ", 1e3, 1e4), Unit("kWh", 3.6e6, 3.6e7), Unit("MWh", 3.6e9, 3.6e11))
WATTS = (Unit("W", 1), Unit("kW", 1e3, 1e5))
PERCENT = (Unit("%", 0.01),)
_GRAMS = (Unit("g CO2e", 1), Unit("kg CO2e", 1e3, 1e4))
_BARE = (Unit("", 1),)


class Metric(NamedTuple):
    title: str
    units: Units = _BARE
    path: tuple[str, ...] = ()  # in the summary, where that is not just the metric's key
    more_is_better: bool = False
    always: bool = False  # its column is shown even if no run has it
    ranks: bool = True  # or it only qualifies another figure, and gets no rank or change


METRICS = {
    "finished": Metric("Jobs finished", path=("jobs", "finished"), more_is_better=True, always=True),
    "makespan_s": Metric("Makespan", SECONDS, always=True),
    "bound_ratio": Metric("Makespan / strong bound", path=("plan", "strong_ratio")),
    "mean_wait_s": Metric("Mean wait", SECONDS),
    "max_wait_s": Metric("Max wait", SECONDS),
    "mean_scheduling_delay_s": Metric("Scheduling delay", SECONDS, ranks=False),
    "mean_bounded_slowdown": Metric("Bounded slowdown"),
    "fairness": Metric("Fairness", more_is_better=True),
    "deadlines_missed": Metric("Deadlines missed"),
    "preemptions": Metric("Pre-emptions"),
    "lost_cpu_seconds": Metric("Lost CPU time", SECONDS),
    "user_wait_error": Metric("Wait error by user", PERCENT, ("by_user", "wait_error"), ranks=False),
    "account_wait_error": Metric("Wait error by account", PERCENT, ("by_account", "wait_error"), ranks=False),
    "qos_wait_error": Metric("Wait error by QOS", PERCENT, ("by_qos", "wait_error"), ranks=False),
    "utilization": Metric("CPU use", PERCENT, more_is_better=True),
    "gpu_share": Metric("GPU allocated", PERCENT, ("allocation", "gpu_share", "ratio"), more_is_better=True),
    "fragmentation": Metric("GPU fragmented", PERCENT, ("fragmentation", "of_capacity")),
    "energy_j": Metric("Energy", JOULES, always=True),
    "energy_common_j": Metric("Energy, common span", JOULES),
    "energy_estimated_j": Metric("Estimated part of energy", JOULES, ranks=False),
    "lost_energy_j": Metric("Lost energy", JOULES),
    "facility_energy_j": Metric("Facility energy", JOULES),
    "facility_energy_common_j": Metric("Facility energy, common span", JOULES),
    "mean_watts": Metric("Mean power", WATTS),
    "p95_watts": Metric("p95 power", WATTS),
    "peak_watts": Metric("Peak power", WATTS),
    "emissions_g": Metric("Emissions", _GRAMS),
    "emissions_common_g": Metric("Emissions, common span", _GRAMS),
    "facility_emissions_g": Metric("Facility emissions", _GRAMS),
    "facility_emissions_common_g": Metric("Facility emissions, common span", _GRAMS),
    "energy_cost": Metric("Energy cost"),
    "energy_cost_common": Metric("Energy cost, common span"),
    "facility_energy_cost": Metric("Facility energy cost"),
    "facility_energy_cost_common": Metric("Facility energy cost, common span"),
    "cost": Metric("Cost"),
    "priced_cost": Metric("Priced part of cost", ranks=False),
    "instances": Metric("Instances"),
}


def figures_of(summary: dict[str, Any]) -> dict[str, float]:
    """The metrics that a run has by itself. An unknown one is left out."""
    figures = {}
    for key, metric in METRICS.items():
        value: Any = summary
        for step in metric.path or (key,):
            value = value and value.get(step)
        if value is not None:
            figures[key] = value
    if not figures.keys() & {"cost", "priced_cost"}:
        del figures["instances"]
    if not summary.get("deadlines"):
        figures.pop("deadlines_missed", None)
    if not summary["jobs"]["running"]:  # these two describe what is still held at the end
        figures.pop("gpu_share", None)
        figures.pop("fragmentation", None)
    return figures


def unit_for(units: Units, values: Iterable[float]) -> Unit:
    largest = max(map(abs, values), default=0.0)
    return [unit for unit in units if unit.least <= largest][-1]


def titled(title: str, unit: Unit) -> str:
    return f"{title} ({unit.name})" if unit.name else title
