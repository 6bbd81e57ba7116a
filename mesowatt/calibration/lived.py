"""What slowed each finished job: its supply and its neighbours, spell by spell."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mesowatt.calibration.class_power import Throttle
from mesowatt.calibration.observed import HostRun, Task, Work, work_of
from mesowatt.calibration.solver import Floats, Indexes
from mesowatt.calibration.timeline import State, Timeline

_INSTANT_S = 1e-7  # stands for no time at all, and rounds to it
_MOST_KINDS = 12  # of neighbour that are told apart


class Group(NamedTuple):
    """Jobs that did equal work on the same classes."""

    work: Work
    classes: tuple[tuple[str, float], ...]  # each with its declared duration, as a share of the longest


class Lived(NamedTuple):
    """The spells of a finished task, or of a coupled job's tasks together.

    The arrays after `spell` have a value for each task that may have been the slowest in a spell.
    """

    group: Group
    members: list[Task]
    edges: Floats  # of its spells
    seconds: Floats
    spell: Indexes
    supply: Floats
    others: (
        Floats  # the share of the agent's CPUs that other tasks held: a column for each kind, then the rest
    )
    length: Floats  # the task's duration, as a share of the longest
    assumed: bool  # some of its supply rests on watts that were not fitted


class _Track(NamedTuple):
    task: Task
    power_class: str
    edges: Floats  # of its spells
    supply: Floats
    others: Floats
    assumed: bool


def neighbour_kinds(hosts: Sequence[HostRun]) -> list[str]:
    """Those that held the most CPU time."""
    held: Counter[str] = Counter()
    for host in hosts:
        for task in host.tasks:
            if task.start is not None and task.entry.kind != "*":
                seconds = (host.end if task.end is None else task.end) - task.start
                held[task.entry.kind] += round(1000 * task.launch.cpus * seconds)
    return sorted(kind for kind, _ in held.most_common(_MOST_KINDS))


def lived_by_kind(
    timelines: Sequence[Timeline], throttles: Mapping[State, Throttle], neighbours: Sequence[str]
) -> dict[str, list[Lived]]:
    together: dict[object, list[_Track]] = {}
    for timeline in timelines:
        for track in _tracks(timeline, throttles, neighbours):
            entry, launch = track.task.entry, track.task.launch
            key = (id(entry), launch.job, launch.attempt) if entry.coupled else id(launch)
            together.setdefault(key, []).append(track)
    kinds: dict[str, list[Lived]] = {}
    for tracks in together.values():
        lived = _alone(tracks[0]) if len(tracks) == 1 else _coupled(tracks)
        kinds.setdefault(tracks[0].task.entry.kind, []).append(lived)
    return kinds


def _tracks(timeline: Timeline, throttles: Mapping[State, Throttle], kinds: Sequence[str]) -> list[_Track]:
    agent, free = timeline.host.agent, Throttle(1.0, False)
    known = throttles if timeline.host.power_is_evidence else {}
    supply, assumed = np.array([known.get(state, free) for state in timeline.states]).T
    columns = {kind: at for at, kind in enumerate(kinds)}
    changes = np.zeros((len(timeline.edges), len(kinds) + 1))
    for task in timeline.host.tasks:
        if task.start is not None:
            end = max(task.start, timeline.host.end if task.end is None else task.end)
            first, last = np.searchsorted(timeline.edges, (task.start, end))
            changes[first, columns.get(task.entry.kind, -1)] += task.launch.cpus
            changes[last, columns.get(task.entry.kind, -1)] -= task.launch.cpus
    held = changes.cumsum(0)
    tracks = []
    for task in timeline.host.tasks:
        if task.finished and task.start is not None and task.end is not None:
            end = max(task.end, task.start + _INSTANT_S)
            spells = timeline.during(task.start, end)
            edges = np.r_[task.start, timeline.edges[spells][1:], end]
            others = held[spells].copy()
            others[:, columns.get(task.entry.kind, -1)] -= task.launch.cpus
            others = np.maximum(0, others.round(3)) / agent.cpus
            tracks.append(
                _Track(task, agent.power_class, edges, supply[spells], others, bool(assumed[spells].any()))
            )
    return tracks


def _alone(track: _Track) -> Lived:
    group, spells = Group(work_of(track.task.entry), ((track.power_class, 1.0),)), len(track.supply)
    slowing = (track.supply, track.others, np.ones(spells))
    return Lived(
        group, [track.task], track.edges, np.diff(track.edges), np.arange(spells), *slowing, track.assumed
    )


def _coupled(tracks: list[_Track]) -> Lived:
    """Its run time cannot tell its classes apart, so their durations keep the declared proportions."""
    durations = {track.power_class: track.task.launch.duration or _INSTANT_S for track in tracks}
    longest = max(durations.values())
    lengths = {on: round(durations[on] / longest, 9) for on in sorted(durations)}
    edges = np.unique(np.concatenate([track.edges for track in tracks]))
    rows = np.empty((0, 3 + tracks[0].others.shape[1]))
    distinct = {(t.power_class, t.edges.tobytes(), t.supply.tobytes(), t.others.tobytes()): t for t in tracks}
    for track in distinct.values():
        own = np.searchsorted(track.edges, edges[:-1], "right") - 1
        runs = (own >= 0) & (own < len(track.supply))  # real commands start and end apart
        own = np.where(runs, own, 0)
        supply, others = np.where(runs, track.supply[own], 1), track.others[own] * runs[:, None]
        length = np.full(len(own), lengths[track.power_class])
        rows = _slowest(np.vstack([rows, np.column_stack([np.arange(len(own)), supply, length, others])]))
    spell, supply, length = rows[:, :3].T
    return Lived(
        Group(work_of(tracks[0].task.entry), tuple(lengths.items())),
        [track.task for track in tracks],
        edges,
        np.diff(edges),
        spell.astype(np.intp),
        supply,
        rows[:, 3:],
        length,
        any(track.assumed for track in tracks),
    )


def _slowest(rows: Floats) -> Floats:
    """Of rows of spell, supply, length and others, drops those that the row before is at least as slow as."""
    spell, supply, length = rows[:, :3].T
    rows = rows[np.lexsort((*rows[:, 3:].T, -rows[:, 3:].sum(1), supply, length, spell))]
    more = np.diff(rows, axis=0)
    kept: Floats = rows[np.r_[True, (more[:, 0] != 0) | (more[:, 2] != 0) | (more[:, 3:] > 0).any(1)]]
    return kept
