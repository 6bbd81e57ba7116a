"""The runs as they are now, in Prometheus's text format."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from math import isnan

from mesowatt.explorer.instant import HEALTH, agents_at, frameworks
from mesowatt.explorer.run import Watched
from mesowatt.explorer.work import STATES_OF_JOBS
from mesowatt_core.wide import OFFERS_LINES

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_HELP = {
    "run_active": "1 while the run is in progress.",
    "run_time_seconds": "The run's own clock.",
    "power_watts": "The cluster's draw.",
    "budget_watts": "The cluster's power budget.",
    "caps_watts": "The sum of the agents' caps.",
    "rack_power_watts": "The draw of a rack that has a budget.",
    "rack_budget_watts": "A rack's power budget.",
    "energy_joules_total": "The cluster's energy since the run began.",
    "allocation_ratio": "The share of a resource that tasks hold.",
    "jobs": "Jobs by state.",
    "offers_total": "Offers by what became of them.",
    "agents": "Agents by health.",
    "agent_power_watts": "An agent's draw.",
    "agent_cpu_ratio": "The share of an agent's CPUs that tasks hold.",
    "agent_cap_ratio": "An agent's cap, as a share of its peak.",
}
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def exposition(runs: Mapping[str, Watched]) -> str:
    """A figure that is not known is left out."""
    lines = defaultdict(list)
    for label, run in runs.items():
        for name, labels, value in _samples(run):
            pairs = (f'{key}="{text.translate(_ESCAPES)}"' for key, text in ({"run": label} | labels).items())
            if not isnan(value):
                lines[name].append(f"mesowatt_{name}{{{','.join(pairs)}}} {float(value)!r}\n")
    return "".join(
        f"# HELP mesowatt_{name} {_HELP[name]}\n"
        f"# TYPE mesowatt_{name} {'counter' if name.endswith('_total') else 'gauge'}\n{''.join(samples)}"
        for name, samples in lines.items()
    )


def _samples(run: Watched) -> Iterator[tuple[str, dict[str, str], float]]:
    now = run.now
    yield "run_active", {}, run.status == "running"
    if run.loading or not run.hosts.started:
        return
    yield "run_time_seconds", {}, now
    for scope in ("", *filter(None, run.hosts.budgets)):
        for name, steps in run.power.series(scope).items():
            metric = f"{'rack_' if scope else ''}{'power' if name == 'draw' else name}_watts"
            if metric in _HELP:
                yield metric, {"rack": scope} if scope else {}, float(steps.at(now))
    if draw := run.power.series().get("draw"):
        yield "energy_joules_total", {}, draw.integral(0, now)
    for resource, steps in run.schedule.allocation.items():
        yield "allocation_ratio", {"resource": resource}, float(steps.at(now))
    for row in frameworks(run):
        for metric, states in (("jobs", STATES_OF_JOBS), ("offers_total", OFFERS_LINES)):
            for state in states:
                yield metric, {"framework": row["framework"], "state": state}, row[state]
    agents = agents_at(run, now)
    for number, health in enumerate(HEALTH[:-1]):
        yield "agents", {"health": health}, (agents["health"] == number).sum()
    for at, line in enumerate(run.hosts.lines):
        if HEALTH[agents["health"][at]] != "absent":
            yield "agent_power_watts", {"host": line.host}, agents["watts"][at]
            yield "agent_cpu_ratio", {"host": line.host}, agents["held"][at] / (line.cpus or 1)
            yield "agent_cap_ratio", {"host": line.host}, agents["cap"][at]
