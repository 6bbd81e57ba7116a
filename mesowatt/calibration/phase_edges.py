"""Finds where in its work a kind's draw changes, from the times that it had an agent to itself.

Only the edges come from here. Each phase's watts are then fitted with all the others, from every reading.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from mesowatt.calibration.observed import Draw, Machine, Task, draw_of
from mesowatt.calibration.solver import Floats
from mesowatt.calibration.timeline import Timeline

MOST_PHASES = 8
_MOST_READINGS = 2000
_IN_STEP = 0.02  # of their run time: equal tasks that start and end this close change phase together
_SHORTEST = 0.02  # of the work
_LEAST_READINGS = 3  # of a meter's, in each phase
_LEAST_STEP, _LEAST_STEP_OF_AGENT = 0.1, 0.02  # of the tasks' own draw, and of the agent's


def find_phases(timelines: Sequence[Timeline]) -> dict[Draw, Floats]:
    """For each kind that has phases, their edges as shares of its work, from 0 to 1."""
    seen: dict[tuple[Draw, Machine, int, bool], list[Floats]] = {}
    lowest: dict[Machine, float] = {}
    for timeline in timelines:
        host = timeline.host
        if not host.power_is_evidence or not len(readings := timeline.readings()):
            continue
        readings = readings[np.argsort(readings[:, 0])]
        starts = readings[:, 0].copy()
        lowest[host.machine] = min(lowest.get(host.machine, np.inf), readings[:, 2].min())
        for tasks, start, end in _undisturbed(host.tasks, host.end):
            rows = readings[np.searchsorted(starts, start - 1e-6) : np.searchsorted(starts, end)]
            rows = rows[rows[:, 1] <= end + 1e-6]
            cap = min(state.cap_watts for state in timeline.states[timeline.during(start, end)])
            if len(rows) and rows[:, 2].max() < 0.95 * cap:
                units, exact = sum(task.launch.units for task in tasks), host.agent.power == "modelled"
                key = (draw_of(tasks[0].entry), host.machine, units, exact)
                seen.setdefault(key, []).append(np.c_[(rows[:, :2] - start) / (end - start), rows[:, 2]])
    found: dict[Draw, Floats] = {}
    for (draw, machine, _, exact), parts in sorted(seen.items(), key=lambda each: -sum(map(len, each[1]))):
        if draw not in found:  # the setting with the most readings decides
            rows = np.vstack(parts)
            chosen = np.random.default_rng(0).permutation(len(rows))[:_MOST_READINGS]
            found[draw] = _edges(rows[chosen], lowest[machine], exact)
    return {draw: edges for draw, edges in found.items() if len(edges) > 2}


def _undisturbed(tasks: Sequence[Task], run_end: float) -> Iterator[tuple[list[Task], float, float]]:
    """Tasks that ran alone from start to finish, or only beside their equals and in step with them."""
    spans = [(t.start, run_end if t.end is None else t.end, t) for t in tasks if t.start is not None]
    groups: list[list[tuple[float, float, Task]]] = []
    busy_until = -np.inf
    for span in sorted(spans, key=lambda span: span[:2]):
        if span[0] >= busy_until:
            groups.append([])
        groups[-1].append(span)
        busy_until = max(busy_until, span[1])
    for group in groups:
        starts, ends, own = zip(*group, strict=True)
        start, end = max(starts), min(ends)
        in_step = max(start - min(starts), max(ends) - end) < _IN_STEP * (end - start)
        if in_step and all(task.finished and draw_of(task.entry) == draw_of(own[0].entry) for task in own):
            yield list(own), start, end


def _edges(rows: Floats, idle: float, exact: bool) -> Floats:
    """From rows of start, end and watts. Edges are added one by one, and each must be worth its price."""
    starts, ends, watts = rows.T
    mean, count = float(np.average(watts, weights=ends - starts)), len(watts)
    least_step = max(_LEAST_STEP * (mean - idle), _LEAST_STEP_OF_AGENT * mean)
    best = np.array([0.0, 1.0])
    if np.ptp(watts) < least_step:
        return best
    # Only brief readings can place an edge within one of them: any place in a long one would fit as well.
    grid = np.linspace(0, 1, 201 if not exact and np.quantile(ends - starts, 0.9) < 0.1 else 0)
    places = np.unique(np.r_[starts[:300].round(6), grid])
    places = np.r_[0, places[(places > 0) & (places < 1)]]
    # A reading is a mean, so a step within it counts by the share of the reading that follows.
    after = np.clip((ends[:, None] - places) / (ends - starts)[:, None], 0, 1)
    root = np.sqrt(np.minimum(1, (ends - starts) / np.quantile(ends - starts, 0.8)))
    columns, values = after * root[:, None], watts * root
    floor = count * (mean * (1e-6 if exact else 0.005)) ** 2
    chosen = [0]
    flat = _loss(columns, values, chosen)[0]
    least = count * np.log(flat + floor)
    for steps in range(1, min(MOST_PHASES, count, len(places))):
        chosen.append(_best_step(columns, values, chosen))
        for _ in range(2 * steps):  # an edge that was placed early may now do better elsewhere
            del chosen[1]
            chosen.append(_best_step(columns, values, chosen))
        chosen.sort()
        loss, rises = _loss(columns, values, chosen)
        edges, readings = np.r_[places[chosen], 1], -np.diff(after[:, chosen].sum(0), append=0)
        sound = (
            np.abs(rises[1:]).min() >= least_step
            and np.diff(edges).min() >= _SHORTEST
            and (exact or readings.min() >= _LEAST_READINGS - 0.01)
        )
        score = count * np.log(loss + floor) + steps * (6 + 3 * np.log(count))
        if sound and loss < flat / 2 and score < least:
            best, least = edges, score
        if loss <= floor:
            break
    return best


def _loss(columns: Floats, values: Floats, chosen: list[int]) -> tuple[float, Floats]:
    rises = np.linalg.lstsq(columns[:, chosen], values, rcond=None)[0].astype(float)
    return float(((columns[:, chosen] @ rises - values) ** 2).sum()), rises


def _best_step(columns: Floats, values: Floats, chosen: list[int]) -> int:
    """The column that explains most of what the chosen ones leave."""
    basis = np.linalg.qr(columns[:, chosen])[0]
    left = values - basis @ (basis.T @ values)
    new = (columns**2).sum(0) - ((basis.T @ columns) ** 2).sum(0)
    return int(np.argmax(np.where(new > 1e-9, (left @ columns) ** 2 / np.maximum(new, 1e-9), -1)))
