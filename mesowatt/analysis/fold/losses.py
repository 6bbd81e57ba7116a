"""The work that pre-emption and lost agents threw away."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import fsum

from mesowatt.analysis.fold.common import Figures, Handlers
from mesowatt.analysis.fold.power import Power
from mesowatt.analysis.fold.shares import Shares, threes
from mesowatt_core import events, wide

Ran = tuple[events.TaskLaunched | events.TasksLaunched, float, float]  # with its start and end


class Loss:
    def __init__(self) -> None:
        self.attempts = 0
        self.cpu_us = 0
        # By agent, in threes: the start, end and weight of a stretch of a task that was for nothing.
        self.draws: dict[str, array[float]] = defaultdict(lambda: array("d"))


class Losses:
    def __init__(self, power: Power) -> None:
        self._power = power
        self.with_history = power.with_history
        self._by_cause = {"preempted": Loss(), "lost": Loss()}
        # By task, in twos: from when, and the demand of its phase.
        self._demands: dict[str, array[float]] = defaultdict(lambda: array("d"))

    def handlers(self) -> Handlers:
        return {events.DemandChanged: lambda line: self._demands[line.task].extend((line.at, line.demand))}

    def add(self, ended: events.AttemptEnded, tasks: Iterable[Ran]) -> None:
        """An attempt that ran. One that its framework killed was not wanted, so is no loss."""
        if ended.state == "killed":
            return
        loss = self._by_cause["preempted" if ended.state == "preempted" else "lost"]
        loss.attempts += 1
        for launch, start, end in tasks:
            since = min(max(start, ended.kept_at or 0), end)
            for task in self._apart(launch):
                loss.cpu_us += round(task.cpus * (end - since) * 1e6)
                if shares := self._power.shares.get(task.host):
                    loss.draws[task.host].extend(self._stretches(task, shares, since, end))

    def note_run(self, launch: events.TaskLaunched | events.TasksLaunched, start: float, end: float) -> None:
        """Of any task, once `with_history` has an agent."""
        for task in self._apart(launch):
            if shares := self.with_history.get(task.host):
                shares.tasks.extend(self._stretches(task, shares, start, end))

    def _stretches(
        self, task: events.TaskLaunched, shares: Shares, since: float, end: float
    ) -> Iterator[float]:
        """In threes, as the view `_task_weights` has them."""
        weight = shares.weight(task)
        if changes := self._demands.get(task.task):
            for at, demand in sorted(dict(zip(changes[::2], changes[1::2], strict=True)).items()):
                if at >= end:
                    break
                if at > since:
                    yield from (since, at, weight)
                since, weight = max(since, at), demand
        yield from (since, end, weight)

    def note_phases(self, launch: events.TaskLaunched | events.TasksLaunched) -> None:
        """The demand in such a launch is only a mean, so what it drew must be read from its agents' history."""
        for task in self._apart(launch):
            self._power.keep_history(events.AgentDisconnected(task.t, task.host))

    def _apart(self, launch: events.TaskLaunched | events.TasksLaunched) -> Iterable[events.TaskLaunched]:
        if isinstance(launch, events.TaskLaunched):
            return [launch]
        return wide.launches_in(launch, self._power.names)

    def figures(self, energy_is_known: bool) -> Figures:
        """Call it after the figures of power."""
        parts: dict[str, Figures] = {
            cause: {
                "attempts": loss.attempts,
                "cpu_seconds": loss.cpu_us / 1e6,
                "energy_j": self._energy(loss) if energy_is_known else None,
            }
            for cause, loss in self._by_cause.items()
        }
        energies = [part["energy_j"] for part in parts.values()]
        return {
            "lost_cpu_seconds": sum(loss.cpu_us for loss in self._by_cause.values()) / 1e6,
            "lost_energy_j": None if None in energies else sum(energies),
            "lost_work": parts,
        }

    def _energy(self, loss: Loss) -> float | None:
        terms = []
        for name, draws in loss.draws.items():
            shares = self._power.shares[name]
            if not shares.is_known_from(min(draws[::3])):
                return None
            joules = shares.joules_by()
            terms.append(fsum(weight * (joules(end) - joules(start)) for start, end, weight in threes(draws)))
        return round(fsum(terms), 6)
