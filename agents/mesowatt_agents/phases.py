"""The draw of a task with phases, which changes as its work proceeds."""

from collections.abc import Sequence

from mesowatt_agents.node import Node, Running
from mesowatt_agents.timers import Timed, Timers
from mesowatt_core.ids import later_task_id, parts_named
from mesowatt_core.jobs import Phase
from mesowatt_core.messages.agent import DemandChange
from mesowatt_core.power import mean_demand
from mesowatt_core.resources import Resources


class Phases(Timed):
    """Which phase a task or a run is in, with a timer for the next.

    `Running` adds the task's peak to its agents' loads and takes it away again. In between, this holds the loads
    at the difference that the present phase makes.
    """

    __slots__ = ("_busy", "_index", "_left_us", "_nodes", "_told", "_watts", "running")

    def __init__(self, running: Running, like: "Phases | None" = None) -> None:
        """`like` is that of the run which this task was part of."""
        task = running.task
        self.running = running
        self.due_us = None
        self._nodes = [node for node in running.nodes if node.modelled]
        self._index: int = like._index if like else -1
        self._left_us: int = like._left_us if like else task.duration_us  # of work, when this phase ends
        # What the loads hold for it: stated watts, and busy CPUs unless it leaves nothing to the agent's model.
        self._watts: int = like._watts if like else task.watts or 0
        self._busy: int | None = like._busy if like else self._peak_busy()
        self._told: dict[Node, int] = like._told if like else {}  # the demand that the master last heard of

    def next(self, unsettled: dict[Node, None]) -> None:
        self.due_us = None
        self._index += 1
        phase = self.running.task.phases[self._index]
        self._left_us -= phase.duration_us
        self._draw(phase.watts or 0, self._busy_in(phase), unsettled)

    def hold_mean(self, unsettled: dict[Node, None]) -> None:
        """For a real command, since nobody knows which phase that is in."""
        phases: Sequence[Phase] = self.running.task.phases
        if total_us := sum(phase.duration_us for phase in phases):
            watts = sum((phase.watts or 0) * phase.duration_us for phase in phases) // total_us
            busy = sum((self._busy_in(phase) or 0) * phase.duration_us for phase in phases) // total_us
            self._draw(watts, busy if any(phase.watts is None for phase in phases) else None, unsettled)

    def stop(self, unsettled: dict[Node, None]) -> None:
        self.due_us = None
        self._draw(self.running.task.watts or 0, self._peak_busy(), unsettled)

    def retime(self, now_us: int, timers: Timers) -> None:
        running, task = self.running, self.running.task
        progress, left = running.progress, float(self._left_us)
        if (gang := running.gang) is not None:  # all its tasks have done the same share of their work
            progress = gang.progress
            left = left * gang.duration_us / task.duration_us if left else 0.0
        if progress.speed and left > 0 and self._nodes and self._index + 1 < len(task.phases):
            timers.add(self, max(now_us, progress.since_us + round((progress.work - left) / progress.speed)))

    def news(self, node: Node, now_us: int) -> DemandChange | None:
        """A task that is alone has all of its agent's energy by any demand but 0, so it says nothing more."""
        running, task, told = self.running, self.running.task, self._told.get(node)
        if self._index < 0 or len(task.phases) < 2 or not (len(node.tasks) > 1 or told == 0):
            return None
        phase = task.phases[self._index]
        demand = round(mean_demand(node.spec, task.resources, [Phase(1, phase.watts, phase.cpu_use)]))
        if demand == told:
            return None
        self._told[node] = demand
        first_id, parts = parts_named(running.name)
        return DemandChange(later_task_id(first_id, parts[running.nodes.index(node)]), now_us, demand)

    def _peak_busy(self) -> int | None:
        task = self.running.task
        return task.resources.cpus if task.watts is None else None

    def _busy_in(self, phase: Phase) -> int | None:
        if phase.watts is not None:
            return None
        cpus = self.running.task.resources.cpus
        return cpus if phase.cpu_use is None else round(cpus * phase.cpu_use)

    def _draw(self, watts: int, busy: int | None, unsettled: dict[Node, None]) -> None:
        if watts == self._watts and busy == self._busy:
            return
        more_watts, more_cpus = watts - self._watts, (busy or 0) - (self._busy or 0)
        gpus = self.running.task.resources.gpus if (busy is None) != (self._busy is None) else ()
        more = Resources(more_cpus, 0, 0, tuple(-share for share in gpus) if busy is None else gpus)
        self._watts, self._busy = watts, busy
        for node in self._nodes:
            node.load.stated += more_watts
            node.load.unstated += more
            unsettled[node] = None
