"""A master's status as tables or as JSON."""

import json
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import asdict
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.live import Live
from rich.text import Text

from mesowatt.terminal import printable
from mesowatt_core.messages.status import AgentStatus, Status
from mesowatt_core.resources import Resources
from mesowatt_core.units import MILLI, SECOND_US, show_milli

ROWS_WHEN_STILL = 40  # of each table; --json has them all
WIDEST_CELL = 28
HISTORY = 60
_LEVELS = "▁▂▃▄▅▆▇█"


def show(statuses: Iterable[Status], as_json: bool, watching: bool) -> None:
    console = Console()
    if as_json:
        for status in statuses:
            print(json.dumps(document(status), indent=None if watching else 2), flush=True)
    elif watching and console.is_terminal and not console.is_dumb_terminal:
        _keep_drawing(statuses, console)
    else:
        for status in statuses:
            print(*(line.plain for line in lines(status)), sep="\n", end="\n" * (1 + watching), flush=True)


def _keep_drawing(statuses: Iterable[Status], console: Console) -> None:
    draws: deque[int] = deque(maxlen=HISTORY)
    with Live(console=console, auto_refresh=False, vertical_overflow="crop") as live:
        for status in statuses:
            if status.watts is not None:
                draws.append(status.watts)
            drawn = lines(status, console.height - 2, draws if console.encoding.startswith("utf") else ())
            screen = Text("\n", no_wrap=True, overflow="crop").join(drawn)
            live.update(screen, refresh=True)


def document(status: Status) -> dict[str, Any]:
    """In seconds, watts, CPUs and MiB."""
    return {
        "t": status.now_us / SECOND_US,
        "phase": status.phase,
        "watts": _whole(status.watts),
        "budget_watts": _whole(status.budget_watts),
        "agent_count": status.agent_count,
        "expected_agents": status.expected_agents,
        "task_count": status.task_count,
        "frameworks": list(map(asdict, status.frameworks)),
        "agents": [
            {
                "host": agent.host,
                "class": agent.power_class,
                "state": agent.state,
                "tasks": agent.tasks,
                "watts": _whole(agent.watts),
                "cap": round(agent.cap, 6),
                "total": _amounts(agent.total),
                "used": _amounts(agent.used),
                "offered": _amounts(agent.offered),
            }
            for agent in status.agents
        ],
        "tasks": [
            {
                "task": task.task,
                "job": task.job,
                "host": task.host,
                "state": task.state.value,
                "launched": task.launched_us / SECOND_US,
            }
            for task in status.tasks
        ],
    }


def lines(status: Status, height: int | None = None, draws: Sequence[int] = ()) -> list[Text]:
    """With a height, agents get the room first, and tasks a quarter of it at least."""
    drawn = [_headline(status)]
    if draws:
        drawn.append(_history(draws, max(max(draws), status.budget_watts or 0, 1)))
    drawn += _frameworks(status)
    most_agents = most_tasks = ROWS_WHEN_STILL
    if height is not None:
        room = height - len(drawn) - 6  # each table has a gap, a header and a line for the rest
        most_agents = max(1, room - min(status.task_count, room // 4))
        most_tasks = max(1, room - min(most_agents, len(status.agents)))
    return drawn + _agents(status, most_agents) + _tasks(status, most_tasks)


def _headline(status: Status) -> Text:
    agents = f"{status.agent_count:,}"
    if status.agent_count < status.expected_agents:
        agents += f" of {status.expected_agents:,}"
    power = "unknown" if status.watts is None else f"{_watts(status.watts)} W"
    if status.budget_watts is not None:
        power += f" of a {_watts(status.budget_watts)} W budget"
    time = f" at {status.now_us / SECOND_US:,.1f} s" if status.phase != "waiting" else ""
    counts = f"agents {agents}   tasks {status.task_count:,}   power {power}"
    return Text(f"{status.phase.capitalize()}{time}   {counts}", "bold")


def _history(draws: Sequence[int], top: int) -> Text:
    bars = "".join(_LEVELS[min(draw * len(_LEVELS) // top, len(_LEVELS) - 1)] for draw in draws)
    return Text.assemble((bars, "cyan"), f"  0 to {_watts(top)} W")


def _frameworks(status: Status) -> list[Text]:
    rows = []
    for each in status.frameworks:
        waiting = each.submitted - each.running - each.finished - each.failed - each.unplaced
        counts = (each.offers, waiting, each.running, each.finished, each.failed, each.unplaced)
        name = each.name if each.state == "connected" else f"{each.name} ({each.state})"
        rows.append(
            ([name, each.policy, *(f"{n:,}" for n in counts)], "red" * (each.state == "disconnected"))
        )
    names = ["framework", "policy", "offers", "waiting", "running", "finished", "failed", "unplaced"]
    return _table(names, 2, rows, len(rows))


def _agents(status: Status, most: int) -> list[Text]:
    agents = status.agents
    if len(agents) > most:  # show those that most need looking at
        agents = sorted(agents, key=lambda agent: (agent.state == "connected", -(agent.watts or 0)))[:most]
    with_gpus = any(agent.total.gpus for agent in status.agents)
    names = ["agent", "class", "tasks", "CPUs", "GiB", *["GPUs"] * with_gpus, "CPUs offered", "watts", "cap"]
    return _table(names, 2, [_agent_row(agent, with_gpus) for agent in agents], len(status.agents))


def _agent_row(agent: AgentStatus, with_gpus: bool) -> tuple[list[str], str]:
    used, total, away = agent.used, agent.total, agent.state != "connected"
    cells = [
        agent.host,
        agent.power_class or "-",
        f"{agent.tasks:,}",
        f"{show_milli(used.cpus)}/{show_milli(total.cpus)}",
        "/".join(f"{each.mem / MILLI / 1024:.1f}".removesuffix(".0") for each in (used, total)),
        *[f"{show_milli(sum(used.gpus))}/{len(total.gpus)}"] * with_gpus,
        show_milli(agent.offered.cpus),
        agent.state if away else "-" if agent.watts is None else _watts(agent.watts),
        f"{agent.cap:.1%}" if agent.cap < 1 else "-",
    ]
    return cells, "red" if away else "yellow" if agent.cap < 1 else ""


def _tasks(status: Status, most: int) -> list[Text]:
    rows = [
        (
            [task.job, task.host, task.state.value, f"{(status.now_us - task.launched_us) / SECOND_US:,.1f}"],
            "",
        )
        for task in status.tasks[:most]
    ]
    return _table(["task of job", "agent", "state", "seconds"], 3, rows, status.task_count)


def _table(names: list[str], words: int, rows: list[tuple[list[str], str]], count: int) -> list[Text]:
    """Rows come with a style. The first `words` columns are set left, and the others right."""
    if not rows:
        return []
    cleaned = [(list(map(_cell, cells)), style) for cells, style in [(names, "bold"), *rows]]
    widths = [max(cell_len(cells[at]) for cells, _ in cleaned) for at in range(len(names))]
    table = [Text()]
    for cells, style in cleaned:
        padded = (
            set_cell_size(cell, width) if at < words else cell.rjust(width)
            for at, (cell, width) in enumerate(zip(cells, widths, strict=True))
        )
        table.append(Text("  ".join(padded).rstrip(), style))
    if count > len(rows):
        table.append(Text(f"... and {count - len(rows):,} more", "dim"))
    return table


def _cell(text: str) -> str:
    """A long name keeps its end, which is what tells it from the others."""
    text = printable(text).replace("\n", "\\n")
    return text if len(text) <= WIDEST_CELL else f"{text[: WIDEST_CELL - 11]}...{text[-8:]}"


def _watts(milliwatts: int) -> str:
    return f"{milliwatts / MILLI:,.1f}".removesuffix(".0")


def _whole(thousandths: int | None) -> float | None:
    return None if thousandths is None else thousandths / MILLI


def _amounts(resources: Resources) -> dict[str, float]:
    return {name: amount / MILLI for name, amount in resources.named()}
