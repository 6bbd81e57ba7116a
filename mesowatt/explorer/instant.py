"""The cluster at one instant: who drew its power, and how each agent and framework was."""

from typing import Any

import numpy as np

from mesowatt.analysis.columns import Column, or_else
from mesowatt.explorer.hosts import ABSENT, ASIDE, ASLEEP, AWAY, BANDS, STARTING
from mesowatt.explorer.jobs import describe
from mesowatt.explorer.run import Watched
from mesowatt.explorer.work import STATES_OF_JOBS
from mesowatt_core.wide import OFFERS_LINES

MOST_ROWS = 15
MOST_ON_MAP = 2500
HEALTH = (
    "up",
    *(BANDS[kind] for kind in (STARTING, ASLEEP, ASIDE, AWAY, ABSENT)),
)  # the last that holds wins


def agents_at(run: Watched, t: float) -> dict[str, Column]:
    tasks, agents, bands = run.work.tasks, run.hosts.agents, run.power.bands
    holding = np.flatnonzero((tasks["launched"] <= t) & ~(tasks["released"] <= t))
    watts, _, cap = run.power.at(t)
    health = np.zeros(len(agents), int)
    current = (bands["start"] <= t) & (bands["end"] > t)
    for number, name in enumerate(HEALTH[1:], 1):
        health[bands["host"][current & (bands["kind"] == BANDS.index(name))]] = number
    return {
        "tasks": np.bincount(tasks["host"][holding], minlength=len(agents)),
        "held": np.bincount(tasks["host"][holding], tasks["cpus"][holding], len(agents)).round(3),
        "cpus": agents["cpus"],
        "watts": watts,
        "peak": agents["idle"] + agents["watts"],
        "cap": cap,
        "health": health,
    }


def agent_map(run: Watched, t: float) -> dict[str, Any]:
    """Offers and frameworks are known only as they are now."""
    columns = agents_at(run, t)
    present = np.flatnonzero(columns["health"] != HEALTH.index("absent"))
    shown = np.sort(present[np.argsort(-columns["health"][present], kind="stable")[:MOST_ON_MAP]])
    names = [run.hosts.lines[at].host for at in shown]
    return {name: values[shown] for name, values in columns.items()} | {
        "t": t,
        "host": names,
        "present": len(present),
        "healths": HEALTH,
        "offer": [run.offers.last.get(name) if t >= run.now else None for name in names],
        "frameworks": frameworks(run),
    }


def frameworks(run: Watched) -> list[dict[str, Any]]:
    work, states = run.work, run.schedule.jobs["state"]
    numbers, width = work.texts["framework"], len(STATES_OF_JOBS)
    cells = work.entries["framework"][work.jobs["entry"]] * width + states
    counts = np.bincount(cells, minlength=(len(numbers) + 1) * width).reshape(-1, width)
    return [
        {"framework": name, "policy": line.policy, "state": run.hosts.framework_states[name]}
        | dict(zip(STATES_OF_JOBS, counts[numbers.get(name, -1)].tolist(), strict=True))
        | {state: run.offers.counts[name, state] for state in OFFERS_LINES}
        for name, line in run.hosts.frameworks.items()
    ]


def who_drew(run: Watched, t: float, scope: str) -> dict[str, Any]:
    """An agent's draw above idle is divided among its tasks by their demand, as in the view job_energy."""
    tasks, agents, members = run.work.tasks, run.hosts.agents, run.power.members(scope)
    state = agents_at(run, t)
    rows = np.flatnonzero((tasks["start"] <= t) & ~(tasks["end"] <= t) & members[tasks["host"]])
    host, gpu = tasks["host"][rows], agents["gpu_watts"]
    cpus = np.where(agents["cpus"] > 0, agents["cpus"], np.inf)
    per_cpu = (or_else(agents["watts"], agents["cpus"]) - agents["gpus"] * gpu) / cpus
    weight = or_else(
        tasks["demand"][rows], per_cpu[host] * tasks["cpus"][rows] + gpu[host] * tasks["gpus"][rows]
    )
    total = np.bincount(host, weight, len(agents))
    above_idle = np.maximum(0, state["watts"] - agents["idle"])
    jobs, job = np.unique(tasks["job"][rows], return_inverse=True)
    drawn = np.bincount(job, above_idle[host] * weight / np.where(total > 0, total, np.inf)[host], len(jobs))
    watts = state["watts"][members].sum()
    hungriest = np.flatnonzero(members)[np.argsort(-state["watts"][members], kind="stable")[:MOST_ROWS]]
    return {
        "t": t,
        "watts": watts,
        "idle": watts - drawn.sum(),
        "running": len(jobs),
        "agents": int(members.sum()),
        "limits": {
            name: float(each.at(t)) for name, each in run.power.series(scope).items() if name != "draw"
        },
        "jobs": [
            describe(run, jobs[at]) | {"watts": drawn[at]}
            for at in np.argsort(-drawn, kind="stable")[:MOST_ROWS]
        ],
        "hosts": [
            {name: values[at] for name, values in state.items()}
            | {"host": run.hosts.lines[at].host, "number": at, "health": HEALTH[state["health"][at]]}
            for at in hungriest
        ],
    }
